"""What imputation, amputation and pooling must do on any data, and what they must refuse."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import pyimpl as pi
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError, UnsupportedError
from pyimpl.estimates import Estimates
from r_reference.suite.mice import incomplete

KINDS = ["number", "count", "binary", "logical", "nominal", "ordinal"]


def mixed(**options):
    data = incomplete(1, 80, KINDS, **options)
    text = data["nominal4"].astype(object).sample(frac=1, random_state=1).to_numpy()
    return data.assign(text=text, count1=data["count1"].astype("Int64")).set_axis(range(160, 0, -2))


def numbers():
    return incomplete(1, 40, ["number"] * 3, complete=1).set_axis(["a", "b", "c"], axis=1)


def test_only_gaps_change_and_they_get_possible_values():
    data = mixed()
    imputed = pi.mice(data, 2, maxit=2, seed=1)
    pd.testing.assert_frame_equal(data, mixed())
    assert list(imputed.method.values()) == [
        "pmm",
        "pmm",
        "logreg",
        "logreg",
        "polyreg",
        "polr",
        "polyreg",
    ]
    for chain, completed in enumerate(imputed):
        assert completed.index.equals(data.index)
        assert completed["ordinal5"].dtype == data["ordinal5"].dtype
        for name, column in data.items():
            seen = column.notna()
            assert completed[name][seen].tolist() == column[seen].tolist()
            assert set(completed[name][~seen]) <= set(column[seen])
            assert imputed.imp[name][chain].to_dict() == completed[name][~seen].to_dict()


def test_the_result_is_its_own_and_can_be_stacked_shown_and_pickled():
    data = numbers()
    imputed = pi.mice(data, 3, seed=1)
    first = imputed.complete(0)
    data.iloc[:] = 0.0
    handed_out = imputed.complete(0)
    handed_out.iloc[:] = 0.0
    assert pickle.loads(pickle.dumps(imputed)).complete(0).equals(first)
    assert imputed.complete("long").groupby(".imp").size().tolist() == [40] * 3
    assert imputed.complete("all")[2].equals(imputed.complete(2))
    assert "3 imputations of 40 rows" in repr(imputed)


def test_polars_and_a_reordered_predictor_matrix_change_nothing():
    data = numbers()
    matrix = pd.DataFrame(np.tril(np.ones((3, 3))), data.columns, data.columns)
    shuffled = matrix.loc[["c", "a", "b"], ["b", "c", "a"]]
    other = pi.mice(pl.from_pandas(data), predictor_matrix=shuffled, seed=1)
    assert (
        pi.mice(data, predictor_matrix=matrix.to_numpy(), seed=1)
        .complete()
        .equals(other.complete())
    )


@pytest.mark.parametrize("factor", [1e-9, 1e-3, 1e9])
def test_a_predictors_units_do_not_change_regression_draws(factor):
    data = numbers()
    plain, rescaled = (
        pi.mice(data.assign(a=unit * data["a"]), method="norm", seed=1).imp["b"].to_numpy()
        for unit in (1, factor)
    )
    assert rescaled == pytest.approx(plain, abs=1e-9)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 1e5), (0, 1e-7)])
def test_classes_follow_a_predictor_in_awkward_units(origin, unit, ordered):
    stream = pi.RStream(1)
    x = stream.rnorm(600)
    codes = np.digitize(x + stream.rnorm(600, sd=0.3), [-0.5, 0.5])
    y = pd.Categorical.from_codes(np.where(np.arange(600) < 200, -1, codes), list("abc"), ordered)
    filled = pi.mice({"x": origin + unit * x, "y": y}, 1, maxit=1, seed=1).complete()["y"]
    # Ignoring x would get a third of them right.
    assert (filled.cat.codes == codes)[:200].mean() > 0.65


def test_a_labelled_pattern_goes_by_its_labels():
    data = pi.datasets.load("marks")
    pattern = pd.Series([0, 1, 1, 1, 1], data.columns[::-1])
    gaps = pi.ampute(data, patterns=pattern, seed=1).amp.isna().any()
    assert gaps.index[gaps].tolist() == [data.columns[-1]]


def test_intervals_cover_where_complete_cases_do_not():
    stream, covered, naive = pi.RStream(1), [], []
    for _ in range(150):
        x = stream.rnorm(100)
        data = pd.DataFrame({"x": x, "y": x + stream.rnorm(100)})
        gappy = pi.ampute(data, 0.4, patterns=[1, 0], seed=stream).amp
        imputed = pi.mice(gappy, method="norm", maxit=1, seed=stream)
        means = [
            Estimates(["mean"], [d["y"].mean()], [[d["y"].var() / 100]], df=99) for d in imputed
        ]
        low, high = pi.pool(means).estimates.interval()
        covered.append(low[0] < 0 < high[0])
        naive.append(abs(gappy["y"].mean()) < 2 * gappy["y"].sem())
    assert 0.9 <= np.mean(covered) < 1
    assert np.mean(naive) < 0.7


def test_matching_within_each_imputation_pools():
    data = pi.ampute(pi.datasets.load("lalonde"), 0.2, patterns=[1, 0] + [1] * 7, seed=1).amp
    effects = [
        pi.treatment_effect(pi.matchit("treat ~ age + educ + race", each), "re78")
        for each in pi.mice(data, 3, maxit=1, seed=1)
    ]
    pooled, each = pi.pool(effects), [effect.estimates for effect in effects]
    assert pooled.estimates.estimate == pytest.approx(np.mean([e.estimate for e in each], axis=0))
    assert (pooled.between.diagonal() > 0).any() and "fmi" in repr(pooled)


def test_what_cannot_be_imputed_is_reported():
    data = numbers().assign(empty=np.nan, one=1.0, copy=lambda d: d["b"] * 2)
    with pytest.warns(DataWarning, match="logged_events has 3 entries"):
        imputed = pi.mice(data, seed=1)
    causes = imputed.logged_events.set_index("dep")["meth"].to_dict()
    assert causes == {"empty": "constant", "one": "constant", "copy": "collinear"}
    assert imputed.unimputed == {"empty": 40, "copy": data["b"].isna().sum()}
    with pytest.warns(DataWarning, match="'c' keeps missing values"):
        imputed = pi.mice(numbers(), method={"b": ""}, seed=1)
    assert imputed.unimputed["c"] == numbers()[["b", "c"]].isna().all(axis=1).sum()


def test_a_column_stays_missing_if_every_gap_has_one_in_a_predictor():
    data = numbers()
    data["c"] = data["c"].fillna(0).mask(data["b"].isna())
    with pytest.warns(DataWarning, match="'c' keeps missing values"):
        imputed = pi.mice(data, method={"b": ""}, seed=1)
    assert imputed.unimputed["c"] == data["b"].isna().sum()
    assert np.isnan(imputed.chain_mean["c"]).all()


def test_more_columns_than_rows_sheds_predictors():
    data = pd.DataFrame(np.random.RandomState(1).normal(size=(8, 12)))
    data.iloc[0, 0] = np.nan
    with pytest.warns(DataWarning, match="without"):
        assert pi.mice(data, seed=1).complete()[0].isin(data[0].dropna()).all()


def test_the_plot_draws_every_chain():
    imputed = pi.mice(numbers(), 3, maxit=4, seed=1)
    figure = imputed.plot()
    assert [len(ax.lines) for ax in figure.axes] == [3] * 4
    assert figure.axes[3].lines[2].get_ydata()[-1] == pytest.approx(imputed.imp["c"][2].std())
    plt.close(figure)
    with pytest.raises(ArgumentError, match="variables"):
        imputed.plot(["a"])


@pytest.mark.parametrize("mech", ["MCAR", "MAR", "MNAR"])
def test_amputation_reaches_its_share_by_its_mechanism(mech):
    data = pd.DataFrame(np.random.RandomState(1).normal(size=(20_000, 2)), columns=["x", "y"])
    gaps = pi.ampute(data, 0.3, patterns=[1, 0], mech=mech, seed=1).amp["y"].isna()
    assert gaps.mean() == pytest.approx(0.3, abs=0.015)
    assert (data[gaps].mean().abs() > 0.1).tolist() == [mech == "MAR", mech == "MNAR"]


def test_amputation_blanks_each_rows_pattern_in_every_kind_of_column():
    data = mixed(share=0).assign(whole=np.arange(80), flag=np.arange(80) % 2 == 0)
    before = data.copy()
    amputed = pi.ampute(data, 0.9, seed=1)
    expected = (amputed.patterns[amputed.cand] == 0) & amputed.incomplete[:, None]
    assert np.array_equal(amputed.amp.isna(), expected) and expected.any(axis=0).all()
    assert amputed.amp.to_numpy()[~expected].tolist() == data.to_numpy()[~expected].tolist()
    pd.testing.assert_frame_equal(data, before)
    assert "MAR amputation" in repr(amputed)


@pytest.mark.parametrize("function", [pi.mice, pi.ampute])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.iloc[:0], "no rows"),
        (lambda d: d[["a"]], "two columns"),
        (lambda d: d.set_axis(["a", "a", "c"], axis=1), "more than one column"),
        (lambda d: d.assign(a=np.inf), "'a' has 40 infinite"),
        (lambda d: d.assign(a=d["a"].astype(str)), "numbers as text"),
        (lambda d: d.assign(a=[1, "x"] * 20), "only one of them"),
        (lambda d: d.assign(a=pd.date_range("2020", periods=40)), "'a' must hold"),
    ],
)
def test_bad_data_are_named(function, change, cause):
    with pytest.raises(DataError, match=cause):
        function(change(numbers().fillna(0)))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"m": 0}, ArgumentError, "m must"),
        ({"method": "cart"}, UnsupportedError, "cart"),
        ({"method": {"b": "~ I(a^2)"}}, UnsupportedError, "passive"),
        ({"method": {"B": "norm"}}, ArgumentError, "did you mean 'b'"),
        ({"method": ["pmm"]}, ArgumentError, "each of 3"),
        ({"method": "logreg"}, DataError, "two categories"),
        ({"method": "polr"}, DataError, "ordered"),
        ({"predictor_matrix": np.full((3, 3), 2)}, ArgumentError, "only 0 and 1"),
        ({"visit_sequence": ["z"]}, ArgumentError, "not a column"),
        ({"where": None}, UnsupportedError, "where"),
    ],
)
def test_bad_options_of_mice_are_named(options, error, cause):
    with pytest.raises(error, match=cause):
        pi.mice(numbers(), **options)


def test_an_identifier_is_refused_as_a_predictor():
    with pytest.raises(LimitError, match="'id' has 80 categories"):
        pi.mice(mixed().assign(id=[f"p{i}" for i in range(80)]))
    with pytest.raises(LimitError, match="3,000 columns"):
        pi.mice({"id": pd.Categorical(range(3000)), "y": [np.nan, *np.arange(2999) % 7]})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prop": -0.1}, "prop must"),
        ({"patterns": [0, 1]}, "3 values in each row"),
        ({"patterns": [0, 1, 2]}, "only 0"),
        ({"patterns": [1, 1, 1]}, "only ones"),
        ({"patterns": [0, 0, 0]}, "only zeros"),
        ({"freq": [1, 1]}, "each of 3 patterns"),
        ({"weights": [1, 1, 1]}, "one row for each"),
        ({"weights": np.eye(3), "mech": "MCAR"}, "no effect"),
        ({"type": "right"}, "type must"),
        ({"bycases": False}, "cannot remove"),
        ({"cont": False}, "not ported"),
    ],
)
def test_bad_options_of_ampute_are_named(options, cause):
    with pytest.raises(ArgumentError, match=cause):
        pi.ampute(numbers().fillna(0), **options)


def test_ampute_needs_complete_data():
    with pytest.raises(DataError, match="'b' has missing"):
        pi.ampute(numbers())


def test_pool_refuses_what_it_cannot_combine():
    x, z = (Estimates([name], [1], [[1]]) for name in "xz")
    with pytest.raises(ArgumentError, match="at least two"):
        pi.pool([x])
    with pytest.raises(DataError, match="different terms"):
        pi.pool([x, z])
    with pytest.raises(DataError, match="as a ratio"):
        pi.pool([x, Estimates(["x"], [1], [[1]], scale="log")])
    with pytest.raises(ArgumentError, match="analyse each"):
        pi.pool(pi.mice(numbers(), seed=1))


@pytest.mark.parametrize("option", ["visit_sequence", "default_method"])
def test_a_number_is_not_a_list_of_names(option):
    with pytest.raises(ArgumentError, match=option):
        pi.mice(numbers(), **{option: 5})
