"""What must hold of any match or weighting, with no R at hand."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pyimpl as pi
from pyimpl import errors
from pyimpl.propensity.score_search import match_on_scores
from pyimpl.propensity.sorting import order_and_ties
from r_reference.strategies import cohort, seeds
from r_reference.suite import matchit_inputs
from r_reference.suite.matchit import call_matchit

pytestmark = pytest.mark.filterwarnings("ignore:there are too few:pyimpl.errors.DataWarning")
quick = settings(max_examples=40, deadline=None)
FORMULA = "treat ~ age + educ + race + married + re74"


@pytest.fixture
def lalonde():
    return pi.datasets.load("lalonde")


def pairs_of(matched):
    units, places = np.nonzero(matched.match_matrix >= 0)
    return matched.focal_rows[units], matched.match_matrix[units, places]


@quick
@given(st.one_of(matchit_inputs.on_scores(), matchit_inputs.on_covariates()))
def test_every_pair_obeys_every_restriction(given):
    options, data = given["options"] | {"like_r": False}, given["data"]
    try:
        matched = call_matchit(**given | {"options": options})
    except errors.DataError as error:
        assert "no units were matched" in str(error)
        return
    units, partners = pairs_of(matched)
    assert (matched.treat[units] != matched.treat[partners]).all()
    assert len(set(zip(units, partners, strict=True))) == len(units)
    assert np.bincount(partners).max() <= options.get(
        "reuse_max", 999 if "replace" in options else 1
    )
    assert_array_equal(np.flatnonzero(matched.weights), np.union1d(units, partners))
    assert not matched.weights[matched.discarded].any()
    for name, width in matched.caliper.items():
        values = data[name].to_numpy() if name else matched.distance
        gaps = np.abs(values[units] - values[partners])
        assert (gaps <= width if width >= 0 else gaps > -width).all()
    for name in ("group", "flag"):
        same = data[name].to_numpy()[units] == data[name].to_numpy()[partners]
        assert same.all() or name not in options.get("exact", "")
        assert not same.any() or name != options.get("antiexact")


@quick
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), max_size=40))
def test_the_packed_sort_is_a_stable_sort(numbers):
    values = np.array(numbers, float)
    values = np.concatenate([np.nextafter(values, 1), values, -values, values])
    order, tied = order_and_ties(values)
    assert_array_equal(order, np.argsort(values, kind="stable"))
    assert_array_equal(tied, values[order] == np.append(values[order], np.nan)[1:])


@quick
@given(seeds(), st.sampled_from([3, 20, 10**6]), st.sampled_from([0, 0.1, np.inf]))
def test_the_array_form_agrees_with_the_general_search(seed, steps, caliper):
    data = cohort(seed, 60).assign(everyone=1)
    score = np.random.RandomState(seed).randint(0, steps, 60) / steps
    quick_way = match_on_scores(score, data["treat"].to_numpy() == 1, caliper)
    if (quick_way >= 0).any():
        options = {"caliper": float(caliper), "std_caliper": False, "exact": "everyone"}
        general = pi.matchit("treat ~ x", data, distance=score, **options)
        assert_array_equal(general.match_matrix[:, 0], quick_way)


@pytest.mark.parametrize("method", ["nearest", "optimal"])
@pytest.mark.parametrize("options", [{}, {"ratio": 2, "exact": "flag"}, {"estimand": "ATC"}])
def test_the_tree_agrees_with_a_full_matrix(method, options):
    data, formula = cohort(3, 700), "treat ~ x + z + score"
    by_name = pi.matchit(formula, data, method=method, distance="mahalanobis", **options)
    table = pi.mahalanobis_dist(formula, data)
    by_table = pi.matchit(formula, data, method=method, distance=table, **options)
    assert_array_equal(by_name.match_matrix, by_table.match_matrix)


@pytest.mark.parametrize("on_line", [True, False])
@pytest.mark.parametrize("width", [0.02, -1.0])
def test_tied_and_restricted_searches_agree_with_trying_every_control(on_line, width):
    random = np.random.RandomState(1)
    z, treat = random.normal(size=1500), random.uniform(size=1500) < 0.45
    data = {
        "treat": treat,
        "a": np.round(z),
        "b": random.randint(0, 2, 1500) * (not on_line),
        "z": z,
    }
    options = {"caliper": {"z": width}, "std_caliper": False, "m_order": "data"}
    distance = data["a"] if on_line else "euclidean"
    matched = pi.matchit("treat ~ a + b", data, distance=distance, **options)
    rank, free = data["a"].argsort(kind="stable").argsort(), ~treat
    for unit, found in zip(matched.focal_rows, matched.match_matrix[:, 0], strict=True):
        apart, places = np.abs(z - z[unit]), rank - rank[unit]
        rows = np.flatnonzero(free & (apart <= width if width > 0 else apart > -width))
        gaps = sum((data[name][rows] - data[name][unit]) ** 2 for name in "ab")
        lateness = (2 * np.abs(places) + (places > 0))[rows]
        best = rows[np.lexsort((lateness if on_line else -lateness, gaps))[:1]]
        assert [found] == (best.tolist() or [-1])
        free[best] = False


def test_weights_of_many_values_and_of_few_give_the_same_balance():
    data = cohort(1, 3000, weighting="counts").sort_values("treat")
    nudged = data["w"] * (1 + 1e-13 * np.arange(3000) / 3)
    few, many = (
        pi.matchit("treat ~ x + flag", data, method=None, distance="euclidean", s_weights=w)
        .summary()
        .sum_all
        for w in ("w", nudged)
    )
    assert_allclose(few, many, rtol=1e-7)
    treated = data[data["treat"] == 1]
    assert few.loc["x", "Means Treated"] == pytest.approx(
        np.average(treated["x"], weights=treated["w"])
    )


@pytest.mark.parametrize("weights", [[1, 2, 1, 0], [1, 2, 1]])
def test_an_exact_survey_fit_is_refused(weights):
    data = pd.DataFrame({"y": [1, 4, 2, 8], "x": [0, 1, 2, 5]})[: len(weights)]
    with pytest.raises(errors.DataError, match="fits them exactly"):
        pi.svyglm("y ~ x + I(x^2)", data, weights=weights)


@quick
@given(seeds(), st.integers(1, 3), st.sampled_from(["ATT", "ATC"]))
def test_the_sweep_finds_the_same_optimum_as_an_assignment_solver(seed, ratio, estimand):
    data = cohort(seed, 50)
    score, totals = data["x"].round(1).to_numpy(), []
    for distance in (score, np.abs(score[:, None] - score)):
        options = {"method": "optimal", "ratio": ratio, "estimand": estimand}
        units, partners = pairs_of(pi.matchit("treat ~ x", data, distance=distance, **options))
        totals.append(np.abs(score[units] - score[partners]).sum())
    assert totals[0] == pytest.approx(totals[1])


@pytest.mark.parametrize("link", ["logit", "probit", "linear.logit"])
@pytest.mark.parametrize("n", [301, 1543])
def test_identical_rows_get_identical_scores(link, n):
    data = cohort(n, n, ties=True)
    matched = pi.matchit("treat ~ poly(x, 2) + z * flag + group", data, link=link)
    rows = data.assign(e=matched.distance).groupby(["x", "z", "flag", "group"], observed=True)
    assert rows.size().max() > 1
    assert (rows["e"].nunique() == 1).all()


def test_units_of_measurement_change_nothing():
    data = cohort(1, 200)
    first, second = (
        pi.matchit("treat ~ x + z", frame, distance="mahalanobis")
        for frame in (data, data.assign(x=data["x"] * 1e-11))
    )
    assert_array_equal(first.match_matrix, second.match_matrix)
    assert_allclose(
        first.summary().sum_matched.iloc[:, 2:], second.summary().sum_matched.iloc[:, 2:]
    )


def test_like_r_changes_only_the_pair_distance_of_equal_means(lalonde):
    matched = pi.matchit(FORMULA, lalonde, caliper=0.2)
    ours, theirs = (matched.summary(interactions=True, like_r=r).sum_matched for r in (False, True))
    unequal = ours["Std. Mean Diff."].abs() > 1e-7
    assert_allclose(ours[unequal], theirs[unequal])
    assert_allclose(ours.iloc[:, :-1], theirs.iloc[:, :-1], atol=1e-7)


def test_the_largest_ecdf_gap_of_a_long_column_is_kolmogorovs():
    from scipy.stats import ks_2samp

    data = matchit_inputs.registry(5000, 1).round(2)
    found = pi.matchit("treat ~ x1", data, method=None).summary().sum_all.loc["x1", "eCDF Max"]
    arms = [values for _, values in data.groupby("treat")["x1"]]
    assert found == pytest.approx(ks_2samp(*arms, method="asymp").statistic, abs=1e-12)


def test_overlap_weights_balance_the_means_exactly(lalonde):
    weighted = pi.propensity_weights(FORMULA, lalonde, estimand="ATO")
    assert weighted.summary().sum_matched["Std. Mean Diff."].drop("distance").abs().max() < 1e-7
    table = weighted.table_one()
    assert table.after["smd"].max() < 1e-7 < 1 < table.before["smd"].max()


def test_intervals_cover_a_known_effect():
    random, covered = np.random.RandomState(0), []
    for _ in range(200):
        x = random.normal(size=400)
        treat = random.logistic(size=400) < 0.5 * x - 1
        data = {"treat": treat, "x": x, "y": treat + 2 * x + random.normal(size=400)}
        matched = pi.matchit("treat ~ x", data, caliper=0.05)
        low, high = pi.treatment_effect(matched, "y").estimates.select(["MD"]).interval()
        covered.append(low[0] < 1 < high[0])
    # Ignoring the pairs would cover every time.
    assert 0.90 <= np.mean(covered) <= 0.99


def test_results_do_not_share_the_users_data(lalonde):
    score, before = lalonde["age"].to_numpy(float), lalonde.copy()
    matched = pi.matchit(FORMULA, lalonde, distance=score, s_weights="educ")
    frame, table = matched.match_data(), matched.summary().sum_all
    pi.treatment_effect(matched, "re78", adjust_for_score=True)
    pd.testing.assert_frame_equal(lalonde, before)
    lalonde["age"] = 0
    pd.testing.assert_frame_equal(matched.match_data(), frame)
    pd.testing.assert_frame_equal(matched.summary().sum_all, table)
    assert not (matched.weights.flags.writeable or matched.match_matrix.flags.writeable)


def test_missing_outcomes_are_counted(lalonde):
    data = lalonde.assign(re78=lalonde["re78"].mask(lalonde.index < 3))
    assert pi.treatment_effect(pi.matchit(FORMULA, data), "re78").n_dropped == 3
    assert pi.table_one(data, treatment="treat", variables=["re78"]).before["missing"][1] == 3


BAD_DATA = {
    "both groups": lambda d: d[d["treat"] == 1],
    "no rows": lambda d: d[:0],
    "age": lambda d: d.assign(age=d["age"].mask(d.index == 5)),
    "infinite": lambda d: d.assign(age=np.inf),
    "text": lambda d: d.assign(age=d["age"].astype(str)),
    "coded 0/1": lambda d: d.assign(treat=d["treat"] + 1),
    "'yes'": lambda d: d.assign(treat=np.where(d["treat"], "yes", "no")),
    "did you mean": lambda d: d.rename(columns={"age": "Age"}),
}


@pytest.mark.parametrize("adjust", ["matchit", "propensity_weights"])
@pytest.mark.parametrize("message", BAD_DATA)
def test_bad_data_are_refused_by_name(lalonde, adjust, message):
    with pytest.raises(errors.PyimplError, match=message):
        getattr(pi, adjust)(FORMULA, BAD_DATA[message](lalonde))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exact": "treat"}, "no units were matched"),
        ({"caliper": {"treat": 0.1}}, "no units were matched"),
        ({"discard": np.ones(614, bool)}, "no units were matched"),
        ({"discard": np.ones(614, bool), "method": "optimal"}, "no units were matched"),
        ({"discard": np.ones(614, bool), "distance": "mahalanobis"}, "no units were matched"),
        ({"discard": np.ones(614, bool), "method": "subclass"}, "no units were matched"),
        ({"method": "exact", "caliper": 0.2}, "does not use caliper"),
        ({"method": "full"}, "not ported"),
        ({"unit_id": "age"}, "does not support"),
        ({"estimand": "ATE"}, "estimand"),
        ({"ratio": 1.5}, "whole number"),
        ({"distance": "mahalanobis", "caliper": 0.2}, "no score"),
        ({"distance": "mahalanobis", "link": "probit"}, "link"),
        ({"distance": np.ones((3, 3))}, "185 by 429"),
        ({"distance": pd.Series(np.arange(614.0), np.arange(1, 615))}, "line up"),
        ({"caliper": {"race": 1}}, "numeric"),
        ({"caliper": np.nan}, "finite"),
        ({"exact": ["raec"]}, "did you mean 'race'"),
        ({"s_weights": -np.ones(614)}, "negative"),
        ({"method": "cem", "cutpoints": {"agee": 3}}, "did you mean 'age'"),
        ({"method": "subclass", "min_n": 50}, "not enough units"),
    ],
)
def test_bad_options_are_refused_by_name(lalonde, options, message):
    with pytest.raises(errors.PyimplError, match=message):
        pi.matchit(FORMULA, lalonde, **options)


def test_an_effect_that_the_data_cannot_identify_is_refused(lalonde):
    weighted = pi.propensity_weights(FORMULA, lalonde.assign(copy=lalonde["treat"]))
    with pytest.raises(errors.FitError, match="not identified"):
        pi.treatment_effect(weighted, "re78 ~ treat + copy")
    with pytest.raises(errors.ArgumentError, match="treat on its right"):
        pi.treatment_effect(weighted, "re78 ~ age")
    repeated = pi.treatment_effect(weighted, "re78 ~ treat + age + I(2 * age)").tidy()
    pd.testing.assert_frame_equal(
        repeated, pi.treatment_effect(weighted, "re78 ~ treat + age").tidy()
    )


def test_a_group_without_events_has_ratios_of_zero_and_no_interval(lalonde):
    data = lalonde.assign(event=(lalonde["re78"] > 0) & (lalonde["treat"] == 0), never=0)
    matched = pi.matchit(FORMULA, data)
    with pytest.warns(errors.SeparationWarning):
        rows = pi.treatment_effect(matched, "event").tidy().set_index("term")
    assert rows.loc[["EY1", "RR", "OR"], "estimate"].tolist() == [0, 0, 0]
    assert rows.loc[["RR", "OR"], ["p_value", "conf_low", "conf_high"]].isna().all(axis=None)
    risk = matched.match_data(group="control")["event"].mean()
    assert rows.loc["RD", "estimate"] == pytest.approx(-risk)
    with pytest.raises(errors.DataError, match="never is 0 for every unit"):
        pi.treatment_effect(matched, "never")


@pytest.mark.parametrize("adjust", [pi.matchit, pi.propensity_weights])
def test_a_treatment_may_have_a_space_in_its_name(lalonde, adjust):
    spaced = adjust("`in trial` ~ educ", lalonde.rename(columns={"treat": "in trial"}))
    pd.testing.assert_frame_equal(
        pi.treatment_effect(spaced, "re78 ~ `in trial` * age").tidy(),
        pi.treatment_effect(adjust("treat ~ educ", lalonde), "re78 ~ treat * age").tidy(),
    )


def test_a_labelled_distance_matrix_must_be_in_the_order_of_the_data(lalonde):
    bare = pi.mahalanobis_dist(FORMULA, lalonde)
    labelled = pd.DataFrame(bare, lalonde.index[:185], lalonde.index[185:])
    first, second = (pi.matchit(FORMULA, lalonde, distance=table) for table in (bare, labelled))
    assert_array_equal(first.match_matrix, second.match_matrix)
    for shuffled in labelled.iloc[::-1], labelled.iloc[:, ::-1]:
        with pytest.raises(errors.DataError, match="another order"):
            pi.matchit(FORMULA, lalonde, distance=shuffled)


def test_table_one_takes_awkward_names_and_refuses_wrong_ones():
    data = {"treat": [1, 1, 1, 0, 0], "n": ["", "", "a", "", "a"]}
    printed = pi.table_one(data, treatment="treat").formatted()
    assert printed["Variable"].tolist() == ["n", "n", ""]
    assert printed["Treated"].tolist() == ["3", "2 (66.7)", "1 (33.3)"]
    assert printed["SMD"][1] == f"{pi.smd_from_proportions(2 / 3, 1 / 2):.3f}"
    with pytest.raises(errors.DataError, match="no column 'wt'"):
        pi.table_one(data, treatment="treat", weights="wt")


def test_a_large_assignment_is_refused_before_it_is_built():
    with pytest.raises(errors.LimitError, match="distances"):
        pi.matchit("treat ~ x + z", cohort(1, 30_000), method="optimal", distance="euclidean")


def test_the_plots_draw_the_samples_own_numbers(lalonde):
    matched = pi.matchit(FORMULA, lalonde, caliper=0.2)
    after = matched.summary().sum_matched
    assert_allclose(
        matched.plot().collections[-1].get_offsets()[:, 0], after["Std. Mean Diff."].abs()
    )
    heights = [patch.get_data().values.sum() for patch in matched.plot("histogram").patches]
    assert_allclose(heights, [1, 1, -1, -1])
    panels = matched.plot("ecdf").axes
    assert [panel.get_xlabel() for panel in panels] == ["age", "educ", "re74"]
    treated, control = (line.get_ydata() for line in panels[0].lines[1::2])
    assert np.abs(treated - control).max() == pytest.approx(after.loc["age", "eCDF Max"])
    effects = pi.treatment_effect(matched, "re78 > 0 ~ treat").plot()
    assert [label.get_text() for label in effects.get_yticklabels()] == ["RR", "OR"]
    plt.close("all")


def test_labels_stay_text_in_notebooks(lalonde):
    data = lalonde.assign(race=lalonde["race"].cat.rename_categories({"black": "<b>"}))
    matched = pi.matchit(FORMULA, data, method="subclass")
    for result in (matched.summary(subclass=True), matched.table_one()):
        assert "&lt;b&gt;" in result._repr_html_()
        assert "<b>" in repr(result)
