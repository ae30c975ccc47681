"""Triangulation on tables of counts, where every estimator has a closed form."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi
from pyimpl.errors import DataError, DataWarning
from pyimpl.estimates import Estimates


def expand(columns, cells):
    """Each cell is its columns' values, then its patients and how many of them have y = 1."""
    rows = [(*values, int(i < events)) for *values, n, events in cells for i in range(n)]
    return pd.DataFrame(rows, columns=[*columns, "y"])


def only(result):
    return result.estimates.estimate.item(), result.estimates.std_error.item()


CRUDE = expand("x", [(1, 1966, 96), (0, 4033, 43)])  # the case study's counts
P1, P0 = 96 / 1966, 43 / 4033


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("estimator", [pi.as_treated, pi.corrected_as_treated])
def test_without_covariates_the_effect_is_the_difference_of_two_proportions(estimator, link):
    variance = (P1 * (1 - P1) / 1966 + P0 * (1 - P0) / 4033) * 5999 / 5997
    found = only(estimator(CRUDE, outcome="y", treatment="x", link=link))
    assert found == approx((P1 - P0, math.sqrt(variance)), rel=1e-5)


def test_the_published_derivative_understates_the_case_studys_crude_difference():
    log_odds_ratio = math.log(P1 / (1 - P1) / (P0 / (1 - P0)))
    slope = (1966 * P1 * (1 - P1) + 4033 * P0 * (1 - P0)) / 5999
    found = only(pi.corrected_as_treated(CRUDE, outcome="y", treatment="x", as_published=True))[0]
    assert found == approx(log_odds_ratio * slope, rel=1e-7)
    assert (round(100 * found, 2), round(100 * (P1 - P0), 2)) == (3.48, 3.82)


def test_cat_standardises_over_everyone():
    # The odds ratio is 3 in both strata, so the model fits the four risks exactly.
    data = expand("wx", [(0, 0, 40, 4), (0, 1, 20, 5), (1, 0, 20, 5), (1, 1, 120, 60)])
    found = pi.corrected_as_treated(data, outcome="y", treatment="x", covariates="w")
    assert only(found)[0] == approx(0.3 * (0.25 - 0.1) + 0.7 * (0.5 - 0.25))


TRIAL = expand("zx", [(0, 0, 80, 16), (0, 1, 20, 8), (1, 0, 30, 9), (1, 1, 70, 35)])


def wald(data):
    """The ratio of equation 3, and its HC1 standard error by the usual IV formula."""
    z = data["z"] - data["z"].mean()
    ratio = (z @ data["y"]) / (z @ data["x"])
    error = data["y"] - ratio * data["x"]
    n = len(data)
    spread = math.sqrt(((z * (error - error.mean())) ** 2).sum() * n / (n - 2))
    return ratio, spread / abs(z @ data["x"])


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_iv_is_the_wald_ratio_with_its_usual_standard_error(link):
    found = pi.instrumental_variable(TRIAL, outcome="y", treatment="x", instrument="z", link=link)
    assert wald(TRIAL)[0] == approx((0.44 - 0.24) / (0.7 - 0.2))
    assert only(found) == approx(wald(TRIAL), rel=1e-6)


def test_f_is_the_squared_wald_statistic_of_the_first_stage():
    found = pi.instrumental_variable(
        TRIAL, outcome="y", treatment="x", instrument="z", as_published=True
    )
    by_woolf = math.log(70 * 80 / (30 * 20)) ** 2 / (1 / 70 + 1 / 80 + 1 / 30 + 1 / 20)
    assert found.first_stage["f_statistic"].item() == approx(by_woolf, rel=1e-4)


@pytest.mark.parametrize("open_arm", [0, 1])
def test_an_instrument_that_rules_out_treatment_in_one_arm_is_strong_and_usable(open_arm):
    data = expand("zx", [(1 - open_arm, 0, 100, 20), (open_arm, 0, 40, 6), (open_arm, 1, 60, 30)])
    data["w"] = np.random.RandomState(1).normal(size=200)
    roles = {"outcome": "y", "treatment": "x", "instrument": "z", "family": "gaussian"}
    result = pi.triangulate(data, **roles, methods=["IV", "CF"], replicates=0)
    assert result.estimates.estimate == approx([(0.36 - 0.2) / 0.6] * 2, rel=1e-6)
    assert result.estimates.std_error == approx([wald(data)[1]] * 2, rel=5e-3)
    assert result.first_stage["f_statistic"].item() > 100
    adjusted = pi.triangulate(data, **roles, covariates="w", methods=["IV", "CF"], replicates=0)
    assert adjusted.estimates.estimate[1] == approx(adjusted.estimates.estimate[0], abs=0.01)


def test_did_compares_each_patients_change():
    before, change = np.array([5, 1, 9, 4, 7, 2]), np.array([1, 2, 3, 4, 6, 8])
    data = {"before": before, "after": before + change, "x": [0, 0, 0, 1, 1, 1]}
    found = pi.difference_in_differences(
        data, outcome="after", treatment="x", prior_outcome="before"
    )
    # The changes' sums of squares are 2 and 8. HC1 has 6 patients, 12 rows and 4 coefficients.
    assert only(found) == approx((4, math.sqrt((2 + 8) / 9 * 6 / 5 * 11 / 8)))


def test_poa_iv_is_a_ratio_of_double_differences():
    treated = {(0, 0): 80, (0, 1): 80, (1, 0): 120, (1, 1): 320}
    events = {(0, 0): 80, (0, 1): 60, (1, 0): 100, (1, 1): 140}
    cells = [
        cell
        for key, n in treated.items()
        for cell in ((*key, 1, n, events[key] // 2), (*key, 0, 400 - n, events[key] // 2))
    ]
    data = expand(["z", "y0", "x"], cells)
    found = pi.poa_iv(data, outcome="y", treatment="x", instrument="z", prior_outcome="y0")
    assert only(found)[0] == approx(((140 - 100) - (60 - 80)) / ((320 - 120) - (80 - 80)))


def test_psm_matches_the_smaller_arm_and_ignores_the_unmatched():
    data = pd.DataFrame(
        {
            "w": [5, 6, 8, 5.1, 6.1, 7.9, 0, 1],
            "x": [1, 1, 1, 0, 0, 0, 0, 0],
            "y": [7, 8, 10, 5.1, 6.1, 7.9, 90, -40],
        }
    )
    found = pi.matched_as_treated(data, outcome="y", treatment="x", covariates="w")
    assert (only(found)[0], found.populations) == (approx(2), ("treated",))
    data["x"] = 1 - data["x"]
    found = pi.matched_as_treated(data, outcome="y", treatment="x", covariates="w")
    assert (only(found)[0], found.populations) == (approx(-2), ("untreated",))
    with pytest.warns(DataWarning, match="fewer controls"):
        pi.matched_as_treated(data, outcome="y", treatment="x", covariates="w", as_published=True)


def test_few_clusters_get_the_jackknife():
    data = {"y": [0, 1, 0, 2, 0, 6.0], "x": [0, 1] * 3, "site": list("aabbcc")}
    found = pi.as_treated(data, outcome="y", treatment="x", cluster="site")
    # The jackknife of a mean is its usual SE, here that of the differences 1, 2 and 6.
    assert only(found) == approx((3, math.sqrt(7 / 3)))
    assert found.estimates.df == 2


def test_q_of_two_estimates():
    joint = Estimates(["a", "b"], [1, 5], [[1, 1], [1, 3]])
    test = pi.heterogeneity(joint)
    assert (test.statistic, test.df, test.pooled) == approx((4**2 / (1 + 3 - 2), 1, 1))
    assert test.p_value == approx(math.erfc(2))
    # Equation 9 centres on (1 + 5/3) / (4/3) = 2, and the inverse is [[3, -1], [-1, 1]] / 2.
    published = pi.heterogeneity(joint, as_published=True)
    assert (published.statistic, published.pooled) == approx(((3 + 6 + 9) / 2, 2))


@pytest.mark.parametrize("as_published", [False, True])
def test_q_of_independent_estimates_is_cochrans(as_published):
    joint = Estimates(list("abc"), np.log([1, 2, 4]), np.eye(3) / 9, scale="log")
    test = pi.heterogeneity(joint, list("abc"), as_published=as_published)
    assert (test.statistic, test.df, test.pooled) == approx((18 * math.log(2) ** 2, 2, 2))


def test_q_with_an_estimated_covariance_is_a_squared_t():
    test = pi.heterogeneity(Estimates(["a", "b"], [0, 3], np.eye(2) / 2, df=1))
    assert test.p_value == approx(1 - 2 * math.atan(3) / math.pi)
    assert test.critical_value(0.5) == approx(1)


def test_estimates_that_always_coincide_count_once():
    covariance = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    test = pi.heterogeneity(Estimates(list("abc"), [0, 0, 2], covariance))
    assert (test.statistic, test.df) == approx((2, 1))
    with pytest.raises(DataError, match="singular"):
        pi.heterogeneity(Estimates(list("abc"), [0, 1, 2], covariance))


def test_the_last_prescription_sets_the_preference_and_leaves():
    data = pd.DataFrame(
        {
            "gp": list("abacbab"),
            "day": pd.to_datetime([f"2020-01-0{day}" for day in (9, 2, 1, 5, 2, 3, 1)]),
            "x": [1, 1, 0, 1, 0, 0, 1],
        },
        index=list("pqrstuv"),
    )
    found = pi.preference_instrument(data, treatment="x", cluster="gp", time="day")
    assert found["preference"].to_dict() == {"q": 0, "r": 1, "u": 1, "v": 0}
    assert found.attrs["n_dropped"] == 3
    assert "preference" not in data
