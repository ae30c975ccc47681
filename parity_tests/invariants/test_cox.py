"""Properties of coxph and multinom, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi
from pyimpl import errors
from pyimpl.models.cox.risk_sets import Ranges
from r_reference.strategies import survival_cohort

DATA = survival_cohort(3, 120, late_entry=True, tied_times=True, weighting="counts")
MODEL = "Surv(start, stop, event) ~ treat + z"


def test_range_sums_keep_small_terms_beside_huge_ones():
    random = np.random.RandomState(0)
    first, last = np.sort(random.randint(0, 70, (2, 40)), axis=0)
    covers = (first[:, None] <= np.arange(69)) & (np.arange(69) < last[:, None])
    values = 10.0 ** random.uniform(-100, 100, 69)
    ranges = Ranges(first, last, 69)
    np.testing.assert_allclose(ranges.at_positions(values[:40]), values[:40] @ covers, rtol=1e-14)
    np.testing.assert_allclose(ranges.over_ranges(values), covers @ values, rtol=1e-14)


def test_splitting_rows_changes_nothing():
    middle = (DATA["start"] + DATA["stop"]) / 2
    split = pd.concat([DATA.assign(stop=middle, event=0), DATA.assign(start=middle)])
    whole, parts = (pi.coxph(MODEL, data, cluster="site") for data in (DATA, split))
    assert parts.estimates.estimate == approx(whole.estimates.estimate)
    assert parts.estimates.covariance == approx(whole.estimates.covariance)


def test_whole_weights_are_repeated_rows_under_breslow():
    repeated = pi.coxph(MODEL, DATA.loc[DATA.index.repeat(DATA["w"])], ties="breslow")
    weighted = pi.coxph(MODEL, DATA, weights="w", ties="breslow")
    assert weighted.estimates.covariance == approx(repeated.estimates.covariance)


@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9])
def test_a_constant_column_is_aliased(constant):
    fit = pi.coxph(MODEL + " + c", DATA.assign(c=constant), cluster="site")
    assert fit.coefficients.isna().tolist() == [False, False, True]
    assert fit.coefficients[:2].tolist() == approx(pi.coxph(MODEL, DATA).coefficients.tolist())


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_an_infinite_coefficient_is_flagged_in_any_unit(unit):
    with pytest.warns(errors.SeparationWarning, match="fits c$"):
        fit = pi.coxph(MODEL + " + c", DATA.assign(c=DATA["event"] * unit), iter_max=50)
    assert not fit.converged
    assert "finite maximum" in repr(fit)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("stop ~ z", {}, {}, "must be Surv"),
        (MODEL + " + zz", {}, {}, "zz"),
        (MODEL + " + tt(age)", {}, {}, "not ported"),
        (MODEL, {"event": 0}, {}, "no events"),
        (MODEL, {"event": DATA["event"] * 3}, {}, "status"),
        (MODEL, {"z": np.inf}, {}, "infinite"),
        (MODEL, {"stop": np.inf}, {}, "infinite"),
        (MODEL, {"z": np.nan}, {}, "missing"),
        (MODEL, {"w": -1}, {"weights": "w"}, "above zero"),
        (MODEL, {}, {"weights": DATA["w"][::-1]}, "line up"),
        (MODEL, {"site": 1}, {"cluster": "site"}, "two or more clusters"),
        (MODEL, {"z": DATA["treat"]}, {"singular_ok": False}, "singular: z"),
        (MODEL, {"stop": DATA["start"] + 1e-12}, {}, "rounding error"),
        ("Surv(stop * 1e-9, event) ~ z", {}, {}, "finer unit"),
        (MODEL, {}, {"ties": "exact"}, "not ported"),
        (MODEL, {}, {"init": [0]}, "init needs"),
        (MODEL, {}, {"init": [0, 1e4]}, "overflows"),
        (MODEL, {}, {"subset": "age > 200"}, "selects no row"),
        (MODEL, {}, {"istate": "site"}, "istate"),
    ],
)
def test_coxph_names_what_is_wrong(formula, change, options, message):
    with pytest.raises(errors.PyimplError, match=message):
        pi.coxph(formula, DATA.assign(**change), **options)


def test_predictions_for_gaps_and_unknown_strata():
    fit = pi.coxph(MODEL + " + strata(group) + strata(flag)", DATA)
    new = DATA.head(3).assign(z=[0, np.nan, 0], group=["low", "low", None])
    for type in ("lp", "expected"):
        assert np.isnan(fit.predict(new, type=type)).tolist() == [False, True, True]
    with pytest.raises(errors.DataError, match="stratum 'other"):
        fit.predict(new.assign(group="other"))
    assert len(fit.plot().get_yticklabels()) == 2


def test_two_classes_are_logistic_regression():
    formula = "y ~ x + z + offset(time / 3)"
    logistic = pi.glm(formula, DATA, family="binomial").coefficients
    assert pi.multinom(formula, DATA).coefficients.iloc[0].tolist() == approx(logistic.tolist())


@pytest.mark.parametrize("formula", ["group ~ z + treat", "y ~ z + treat + I(2 * z)"])
def test_decay_gives_the_errors_and_rank_of_rs_optimiser_run_to_the_end(formula):
    exact = pi.multinom(formula, DATA, decay=2)
    like_r = pi.multinom(formula, DATA, decay=2, like_r=True, reltol=0, maxit=1000)
    assert exact.estimates.estimate == approx(like_r.estimates.estimate, abs=1e-6)
    assert exact.estimates.std_error == approx(like_r.estimates.std_error, rel=1e-5)
    assert exact.edf == pi.multinom(formula, DATA).edf


def test_a_subset_counts_only_its_own_incomplete_rows():
    gaps = DATA.assign(z=DATA["z"].where(DATA.index % 10 > 0))
    assert pi.coxph(MODEL, gaps, subset=DATA.index < 60).n_dropped == 6


def test_multinom_flags_separation_and_an_unfinished_search():
    with pytest.warns(errors.SeparationWarning):
        assert pi.multinom("group ~ I(group == 'mid')", DATA).separated
    with pytest.warns(errors.ConvergenceWarning):
        assert not pi.multinom("group ~ age", DATA, like_r=True, maxit=2).converged


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("group ~ 0 + I(0 * z)", {}, "not zero"),
        ("~ z", {}, "needs a response"),
        ("I(0 * z) ~ x", {}, "two or more classes"),
        ("cbind(z, x) ~ age", {}, "none negative"),
        ("group ~ offset(z)", {}, "offset"),
        ("group ~ z", {"reltol": 1e-3}, "like_r"),
        ("group ~ z", {"weights": "z"}, "negative"),
        ("z ~ factor(age)", {}, "coefficients"),
    ],
)
def test_multinom_names_what_is_wrong(formula, options, message):
    with pytest.raises(errors.PyimplError, match=message):
        pi.multinom(formula, DATA, **options)
