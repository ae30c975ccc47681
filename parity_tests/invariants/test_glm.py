"""Properties of the fitting kernel, glm, lm and the sandwiches; and their bad input."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import pyimpl as pi
from pyimpl.compiled import kernel
from pyimpl.datasets import load
from pyimpl.errors import (
    ArgumentError,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FitError,
    SeparationWarning,
    UnsupportedError,
)
from pyimpl.models.elementary import exp, log
from pyimpl.models.irls import FAILED, fit_arrays
from r_reference.strategies import cohort

DATA = cohort(1, 90, weighting="counts")


@kernel
def _exp_and_log(x, exponentials, logs):
    for i in range(len(x)):
        exponentials[i] = exp(x[i])
        logs[i] = log(exponentials[i])


def test_exp_and_log_are_within_two_units_in_the_last_place():
    x = np.concatenate([np.linspace(-700, 700, 20001), np.linspace(-1, 1, 20001)])
    exponentials, logs = np.empty((2, len(x)))
    _exp_and_log(x, exponentials, logs)
    np.testing.assert_array_max_ulp(exponentials, np.exp(x), 2)
    np.testing.assert_array_max_ulp(logs, np.log(exponentials), 2)
    _exp_and_log(np.array([-np.inf, -800, 800, np.inf, np.nan]), exponentials, logs)
    assert_array_equal(exponentials[:5], [0, 0, np.inf, np.inf, np.nan])


@pytest.mark.parametrize("n", [511, 512, 513, 1300])
@pytest.mark.parametrize("centre", [0, 2000])
def test_the_kernel_solves_the_score_equations_across_blocks(n, centre):
    data = cohort(n, n, weighting="fractions")
    xt = np.array([np.ones(n), data.x + centre, data.z, data.treat, data.age])
    fit = fit_arrays(xt, data.y, weights=data.w, offset=data.time / 5, epsilon=1e-14)
    assert_allclose(fit.eta, fit.coefficients @ xt + data.time / 5, atol=1e-11)
    score = xt @ (data.w * (data.y - 1 / (1 + np.exp(-fit.eta))))
    assert np.abs(score @ fit.root).max() < 1e-9
    root = np.linalg.inv(np.linalg.qr((xt * np.sqrt(fit.working_weights)).T, mode="r"))
    assert_allclose(np.diag(fit.covariance), np.sum(root**2, axis=1), rtol=1e-11)


def test_counts_and_column_subsets_equal_the_rows_and_columns_themselves():
    xt = np.array([np.ones(90), DATA.x, DATA.z, DATA.age])
    counts = np.random.RandomState(0).poisson(1, 90)
    weighted = fit_arrays(xt, DATA.y, weights=counts, repeats=True, columns=[3, 0, 1])
    repeated = fit_arrays(np.repeat(xt[[3, 0, 1]], counts, axis=1), np.repeat(DATA.y, counts))
    assert weighted.iterations == repeated.iterations
    assert_allclose(weighted.coefficients, repeated.coefficients, rtol=1e-11)
    assert_allclose(weighted.covariance, repeated.covariance, rtol=1e-11)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_the_kernel_reports_a_column_that_it_cannot_use(value):
    fit = fit_arrays([np.ones(4), [1, value, 2, 3]], [0, 1, 1, 0])
    assert fit.status == FAILED
    assert np.isnan(fit.coefficients).all()


def test_a_runaway_is_brought_back_to_the_fit_of_repeated_rows():
    data = load("birthwt")
    fit = pi.glm("low ~ smoke + age", data, family="binomial", weights="lwt")
    repeated = pi.glm("low ~ smoke + age", data.loc[data.index.repeat(data.lwt)], family="binomial")
    assert fit.converged
    assert_allclose(fit.coefficients, repeated.coefficients, rtol=1e-7)
    with pytest.warns(ConvergenceWarning):
        as_r = pi.glm("low ~ smoke + age", data, family="binomial", weights="lwt", like_r=True)
    assert as_r.deviance > as_r.null_deviance


def _is_separated(x, y):
    signed = x * (2 * y - 1)[:, None] / np.abs(x).max(axis=0)
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(y)), bounds=(-1, 1))
    return -best.fun > 1e-7


@pytest.mark.filterwarnings("ignore::pyimpl.errors.PyimplWarning")
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_flagged_exactly_when_a_linear_programme_finds_it(link):
    flagged, truth = [], []
    for seed in range(80):
        scaling = ("standard", "income", "year", "tiny")[seed % 4]
        data = cohort(seed, 14 + seed // 2, rare_level=seed % 3 == 0, ties=True, scaling=scaling)
        fit = pi.glm("y ~ x + z + group + treat", data, family="binomial", link=link)
        flagged.append(fit.separated)
        truth.append(_is_separated(fit.design.x, fit.y))
    assert flagged == truth
    assert 10 < sum(truth) < 70


def test_one_eventless_row_is_found_among_many():
    data = cohort(2, 30_000).assign(lone=lambda d: (d.index == d.index[d["count"] == 0][0]) * 1.0)
    with pytest.warns(SeparationWarning, match="lone"):
        assert pi.glm("count ~ x + lone", data, family="poisson").unbounded == ("lone",)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_long_shortlist_is_cleared_without_factorising_the_design(link, monkeypatch):
    # A loose epsilon shortlists as many rows as the deviance of millions does.
    data = cohort(3, 3000).assign(lone=lambda d: (d.index == d.index[d["y"] == 0][0]) * 1.0)
    options = {"family": "binomial", "link": link, "epsilon": 1e-5}
    with pytest.warns(SeparationWarning, match="lone"):
        assert pi.glm("y ~ x + z + lone", data, **options).unbounded == ("lone",)
    monkeypatch.delattr("pyimpl.models.separation._null_space")
    assert not pi.glm("y ~ x + z", data, **options).separated


def test_a_small_epsilon_still_finds_aliased_columns():
    fit = pi.glm("y ~ x + z + I(x / 3 + z)", DATA, family="binomial", epsilon=1e-15)
    assert fit.aliased.tolist() == [False, False, False, True]


def test_more_columns_than_rows():
    fit = pi.lm("score ~ x * z * age * time", DATA[:5])
    assert (fit.rank, fit.df_residual) == (5, 0)
    assert_allclose(fit.fitted_values, DATA.score[:5])
    assert fit.tidy()["std_error"].isna().all()
    with pytest.raises(DataError, match="as many coefficients as rows"):
        pi.vcov_hc(fit)


def test_a_model_of_only_an_offset():
    fit = pi.glm("count ~ 0 + offset(log(time))", DATA, family="poisson")
    assert_allclose(fit.fitted_values, DATA.time)
    assert fit.tidy().empty


def test_undetermined_predictions_are_missing_whichever_column_is_dropped():
    data = {"y": [1.0, 3, 2, 5], "a": [0.0, 1, 2, 3], "b": [0.0, 1, 2, 3]}
    new = {"a": [1, 1], "b": [1, 2]}
    with pytest.warns(DataWarning, match="1 predictions"):
        for formula, as_r in (("y ~ a + b", 2.2), ("y ~ b + a", 3.3)):
            assert_allclose(pi.lm(formula, data).predict(new), [2.2, np.nan])
            assert_allclose(pi.lm(formula, data).predict(new, like_r=True), [2.2, as_r])


def test_an_offset_array_does_not_carry_to_new_rows_in_silence():
    fit = pi.glm("count ~ x", DATA, family="poisson", offset=np.log(DATA.time))
    with pytest.raises(ArgumentError, match="offset"):
        fit.predict(DATA)
    assert_allclose(fit.predict(DATA, offset=np.log(DATA.time)), fit.predict())


@pytest.mark.parametrize("type", ["HC0", "HC1", "HC2", "HC3"])
def test_rows_of_zero_weight_change_no_sandwich(type):
    data = cohort(3, 80, weighting="zeros")
    full, kept = (pi.lm("score ~ x + treat", d, weights="w") for d in (data, data[data.w > 0]))
    assert_allclose(pi.vcov_hc(full, type=type), pi.vcov_hc(kept, type=type))
    assert_allclose(*(pi.vcov_cl(fit, cluster="site", type=type) for fit in (full, kept)))


def test_clustered_hc3_is_the_jackknife():
    fit = pi.lm("score ~ x + treat", DATA, weights="w")
    refits = [pi.lm("score ~ x + treat", DATA[DATA.site != s], weights="w") for s in set(DATA.site)]
    moves = np.array([refit.coefficients - fit.coefficients for refit in refits])
    assert_allclose(pi.vcov_cl(fit, cluster="site", type="HC3"), moves.T @ moves)


def test_clusters_may_cover_all_rows_or_the_fitted_ones():
    data = cohort(4, 60, missing=True)
    fit = pi.lm("score ~ x", data)
    expected = pi.vcov_cl(pi.lm("score ~ x", data.dropna(subset="x")), cluster="site")
    for cluster in ("site", ["site"], data.site, data[["site"]], data.site[data.x.notna()]):
        assert_allclose(pi.vcov_cl(fit, cluster=cluster), expected)
    assert_allclose(pi.vcov_cl(fit, cluster=data.site.astype(str).tolist()), expected)


def test_a_fit_is_frozen_counts_its_rows_and_leaves_the_data_alone():
    data = cohort(5, 60, missing=True)
    before = data.copy()
    fit = pi.glm("y ~ x", data, family="quasibinomial", weights="w")
    pd.testing.assert_frame_equal(data, before)
    assert (fit.nobs, fit.n_dropped) == (58, 2)
    assert "2 dropped" in repr(fit)
    effects = pi.margins(fit).tidy()
    data.loc[:, ["x", "y", "w"]] = 0.0
    pd.testing.assert_frame_equal(pi.margins(pickle.loads(pickle.dumps(fit))).tidy(), effects)
    for array in (fit.y, fit.prior_weights, fit.fitted_values, fit.linear_predictors):
        assert not array.flags.writeable


def test_polars_gives_the_same_fit():
    columns = DATA[["y", "x", "flag"]]
    with warnings.catch_warnings(action="error"):
        fits = [
            pi.glm("y ~ .", frame, family="binomial(link = 'probit')")
            for frame in (columns, pl.DataFrame(columns.to_dict("list")))
        ]
    pd.testing.assert_frame_equal(fits[0].tidy(), fits[1].tidy())


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"formula": "y ~ agee"}, DataError, "did you mean 'age'"),
        ({"formula": "~ x"}, ArgumentError, "needs a response"),
        ({"formula": "I(y + 1) ~ x"}, DataError, "between 0 and 1"),
        ({"formula": "group ~ x", "family": "poisson"}, DataError, "needs numbers"),
        ({"formula": "score ~ x", "family": "poisson"}, DataError, "never negative"),
        ({"formula": "cbind(y, -1 * y) ~ x"}, DataError, "negative counts"),
        ({"formula": "score ~ x", "family": "gaussian", "link": "log"}, FitError, "supply start"),
        ({"data": DATA[:0]}, DataError, "no rows"),
        ({"data": DATA.assign(x=np.inf)}, DataError, "infinite"),
        ({"data": DATA.assign(x=np.nan)}, DataError, "no complete row"),
        ({"data": DATA.assign(x=DATA.x.astype(str))}, DataError, "numbers as text"),
        ({"data": DATA.assign(x=DATA.x * 1e200)}, DataError, "rescale"),
        ({"data": DATA.assign(x=DATA.x * 1e-200)}, DataError, "rescale"),
        ({"weights": -DATA.w}, DataError, "negative"),
        ({"weights": DATA.w[::-1]}, DataError, "line up"),
        ({"offset": [1, 2]}, DataError, "rows"),
        ({"start": [0]}, ArgumentError, "2 values"),
        ({"family": "logistic"}, ArgumentError, "family must be"),
        ({"family": "poisson", "link": "probit"}, ArgumentError, "link must be"),
        ({"family": "Gamma"}, DataError, "above zero"),
        ({"family": "poisson", "link": "sqrt"}, UnsupportedError, "sqrt"),
        ({"formula": "y ~ x + I(2 * x)", "singular_ok": False}, DataError, "singular fit"),
        ({"data": DATA.assign(y=np.resize([*"abc"], len(DATA)))}, DataError, "text with 3 values"),
        ({"maxit": 0}, ArgumentError, "maxit"),
        ({"subset": "x > Inf"}, DataError, "selects no row"),
        ({"etastart": DATA.x}, UnsupportedError, "etastart"),
    ],
)
def test_bad_input_is_refused_by_cause(changes, error, message):
    with pytest.raises(error, match=message):
        pi.glm(**{"formula": "y ~ x", "data": DATA, "family": "binomial"} | changes)


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("sight", "no column"),
        (["site", "sight"], "no column"),
        (["sight"], "no column"),
        (np.ones(90), "one group"),
        (DATA.site.where(DATA.flag), "missing"),
        (DATA.site[::-1], "line up"),
    ],
)
def test_bad_clusters_are_refused(cluster, message):
    with pytest.raises(DataError, match=message):
        pi.vcov_cl(pi.lm("score ~ x", DATA), cluster=cluster)


@pytest.mark.parametrize("type", ["HC1", "HC2", "HC3"])
def test_centring_a_calendar_year_leaves_the_other_variances_alone(type):
    data = cohort(7, 60, scaling="year", weighting="counts")
    raw, centred = (
        pi.vcov_cl(pi.lm("score ~ x + I(x^2) + flag", d, weights="w"), cluster="site", type=type)
        for d in (data, data.assign(x=data.x - 2005))
    )
    assert_allclose(raw.iloc[2:, 2:], centred.iloc[2:, 2:], rtol=1e-8)
