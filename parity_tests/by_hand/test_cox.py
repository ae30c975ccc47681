"""Cox and multinomial fits small enough to solve on paper. r is the hazard ratio."""

from math import log, sqrt

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi

# The likelihood is r / (2r + 1) × 1 / (r + 1), which is greatest at r² = 1/2.
THREE = pd.DataFrame({"start": 0, "time": [1, 2, 3], "event": 1, "x": [1, 0, 1]})
R = 1 / sqrt(2)
MEANS = 2 * R / (2 * R + 1), R / (R + 1)
INFORMATION = sum(mean * (1 - mean) for mean in MEANS)
STEPS = 1 / (2 * R + 1), 1 / (R + 1), 1 / R


def fit_three(response="Surv(time, event)", **options):
    return pi.coxph(f"{response} ~ x", THREE, eps=1e-14, **options)


def test_estimate_variance_and_baseline_hazard():
    fit = fit_three()
    assert fit.coefficients["x"] == approx(log(R))
    assert fit.estimates.covariance[0, 0] == approx(1 / INFORMATION)
    assert fit.loglik == approx((-log(6), log(R / (2 * R + 1) / (R + 1))))
    assert pi.basehaz(fit, centered=False)["hazard"].tolist() == approx(np.cumsum(STEPS))


def test_residuals_and_sandwich():
    fit = fit_three(robust=True)
    first, second = MEANS
    scores = [
        (1 - first) * (1 - R * STEPS[0]),
        first * STEPS[0] - second * (1 - STEPS[1]),
        -R * ((1 - first) * STEPS[0] + (1 - second) * STEPS[1]),
    ]
    assert fit.residuals() == approx(1 - np.array([R, 1, R]) * np.cumsum(STEPS))
    assert fit.residuals("score")[:, 0] == approx(scores)
    assert fit.estimates.covariance[0, 0] == approx(np.dot(scores, scores) / INFORMATION**2)


@pytest.mark.parametrize(
    ("ties", "weights", "ratio"),
    [
        ("breslow", [1, 1, 1], 2),  # r / (r + 2)²
        ("efron", [1, 1, 1], sqrt(6)),  # r / ((r + 2)(r + 3) / 2)
        ("breslow", [1, 1, 3], 4),  # r / (r + 4)²
        ("efron", [1, 1, 3], sqrt(28)),  # r / ((r + 4)(r + 7) / 2)
    ],
)
def test_tied_events_in_unsorted_rows_with_a_missing_value(ties, weights, ratio):
    data = {"time": [1, 1, 2, 1], "event": [1, 1, 0, 1], "x": [1, 0, 0, None], "w": [*weights, 1]}
    fit = pi.coxph("Surv(time, event) ~ x", data, ties=ties, weights="w")
    assert fit.tidy()["estimate"].item() == approx(ratio)
    assert fit.n_dropped == 1


def test_a_row_is_not_at_risk_at_its_own_start():
    late = pd.concat([THREE, pd.DataFrame({"start": [2], "time": 2.5, "event": 0, "x": 1})])
    assert pi.coxph("Surv(start, time, event) ~ x", late).coefficients["x"] == approx(log(R))


def test_standard_error_of_a_risk_is_the_delta_method():
    risk, error = fit_three().predict({"x": [1]}, type="risk", se_fit=True)
    assert (risk[0], error[0]) == approx((R, R / sqrt(INFORMATION)))


def test_expected_events_over_an_interval_use_only_its_own_steps():
    new = {"start": [1], "time": [2], "event": [0], "x": [0]}
    value, error = fit_three("Surv(start, time, event)").predict(new, type="expected", se_fit=True)
    assert value[0] == approx(STEPS[1])
    assert error[0] ** 2 == approx(STEPS[1] ** 2 * (1 + MEANS[1] ** 2 / INFORMATION))


def test_the_offset_stays_in_the_robust_score_test_and_in_new_data():
    data = THREE.assign(o=[log(2), 0, 0])
    fit = pi.coxph("Surv(time, event) ~ x + offset(o)", data, robust=True)
    # At r = 1 the risks are 2, 1, 1 and the score residuals are 2, -1 and -5 sixteenths.
    assert fit.tests().loc["robust score", "statistic"] == approx(16 / 30)
    assert fit.predict(data, type="expected") == approx(1 - fit.residuals())


def test_concordance_counts_pairs():
    # The second has the highest risk: it loses to the first, and beats the third.
    assert fit_three().concordance[0] == approx((0 + 0.5 + 1) / 3)


def test_saturated_multinomial_gives_the_observed_odds():
    table = pd.DataFrame({"x": [0, 1], "a": [8, 2], "b": [4, 6], "c": [2, 10]})
    fit = pi.multinom("cbind(a, b, c) ~ x", table)
    assert fit.coefficients.to_numpy() == approx(np.log([[1 / 2, 6], [1 / 4, 20]]), rel=1e-11)
    assert fit.standard_errors.loc["b", "x"] == approx(sqrt(1 / 8 + 1 / 4 + 1 / 2 + 1 / 6))
    assert list(fit.predict()) == ["a", "c"]
