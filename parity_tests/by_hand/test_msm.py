"""Weights, exposures and cohorts small enough to work out on paper."""

from math import exp, sqrt

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi


def test_visit_weight_is_the_ratio_of_two_likelihoods():
    rows = pd.DataFrame({"id": [1, 2, 3], "stop": [1, 2, 3], "x": [1, 0, 1]})
    rows = rows.assign(start=0, dose=0, visit=1, event=0)
    weights = pi.point_process_weights(pi.as_cohort(rows, doses=[0, 1]), confounders="x")
    r = 1 / sqrt(2)
    # At time 1 the observed intensity is r or 1 over 2r + 1, and the experimental one is 1/3.
    high, low = r / (2 * r + 1), 1 / (2 * r + 1)
    expected = [exp(high - 1 / 3) / (3 * high), exp(low - 1 / 3), exp(high - 1 / 3)]
    assert weights.at(0.5).tolist() == approx([1, 1, 1])
    assert weights.at(1).tolist() == approx(expected)
    assert weights.to_frame()["weight"][0] == approx(expected[0])


def test_dose_weight_is_the_marginal_over_the_conditional_share():
    rows = pd.DataFrame({"id": range(6), "x": [0, 0, 0, 1, 1, 1], "new_dose": [0, 0, 1, 0, 1, 1]})
    rows = rows.assign(start=0, stop=1, dose=0, visit=1, event=0)
    table = pi.point_process_weights(rows, confounders=["x"]).to_frame()
    assert table["dose_weight"].tolist() == approx([0.75, 0.75, 1.5, 1.5, 0.75, 0.75])
    assert table["visit_weight"].tolist() == approx([1] * 6)


def test_exposure_is_read_at_each_outcome_time():
    # With latency 1, the treated subject's exposure is 1 at time 2 and 2 at time 3. The likelihood
    # r / (r + 1) × 1 / (r² + 1) is greatest where 2r³ + r² = 1.
    rows = pd.DataFrame(
        {
            "id": [1, 1, 2],
            "start": [0, 2, 0],
            "stop": [2, 4, 3],
            "dose": [1, 1, 0],
            "event": [1, 0, 1],
        }
    )
    fit = pi.msm_coxph(rows.assign(visit=0), weighting="none", latency=1)
    r = fit.tidy()["estimate"].item()
    assert 2 * r**3 + r**2 == approx(1)


def test_projection_and_truncation():
    assert pi.optimal_weights([1, 1, 1, 5], xi=3) == approx([1.5, 1.5, 1.5, 3.5])
    assert pi.optimal_weights([1, 1, 1, 5], xi=13) == approx([1, 1, 1, 5])
    assert pi.optimal_weights([0, 2, 5, 9], xi=0.5, by=list("aabb")) == approx([0.5, 1.5, 6.5, 7.5])
    # The deciles are 0 to 10, whose sum of squares is 110, so the largest moves to 5 + 5 / 2.
    truncated = pi.optimal_weights(np.arange(11), xi=110 / 4, method="deciles")
    assert truncated == approx(np.minimum(np.arange(11), 7.5))


def one_subject(prescriptions, outcomes=(), **options):
    return pi.build_cohort(
        {"id": ["a"], "entry": [0], "exit": [100]},
        prescriptions=pd.DataFrame(prescriptions, columns=["start", "length", "dose"]).assign(
            id="a"
        ),
        outcomes=pd.DataFrame({"id": "a", "time": outcomes}),
        doses=["none", "low", "high"],
        **options,
    )


@pytest.mark.parametrize(
    ("overlap", "low", "high"), [("latest", 30, 10), ("extend", 40, 10), ("highest", 25, 30)]
)
def test_overlapping_prescriptions(overlap, low, high):
    supplies = [(10, 30, "high"), (20, 10, "low"), (60, 15, "low"), (65, 15, "low")]
    if overlap == "highest":
        supplies[1] = (20, 25, "low")
    exposure = one_subject(supplies, overlap=overlap).exposure().iloc[-1]
    assert (exposure["cumulative_low"], exposure["cumulative_high"]) == (low, high)


def test_lengths_are_bounded_and_exposure_lags():
    supplies = [(0, 1, "low"), (20, None, "low"), (60, 500, "high")]
    cohort = one_subject(supplies, min_length=10, max_length=30)
    assert cohort.rows["stop"].tolist() == [10, 20, 30, 60, 90, 100]
    lagged = cohort.exposure(latency=15)
    assert lagged["cumulative_low"].tolist() == [0, 5, 10, 20, 20, 20]
    assert lagged["cumulative_high"].tolist() == [0, 0, 0, 0, 15, 25]


def test_washout_joins_outcomes_into_episodes():
    cohort = one_subject([(0, 100, "low")], [-5, 10, 40, 61, 83], washout=21, outside="drop")
    rows = cohort.rows
    assert rows.loc[rows["event"] == 1, "stop"].tolist() == [40, 83]
    assert rows.loc[rows["at_risk"] == 1, ["start", "stop"]].to_numpy().tolist() == [
        [31, 40],
        [82, 83],
    ]
    assert list(cohort.dropped.values()) == [0, 1, 2, 0]


def test_dates_give_days_and_exposure_in_years():
    day = pd.Timestamp
    cohort = pi.build_cohort(
        {
            "id": [1, 2],
            "entry": [day("2015-01-01"), day("2015-02-01")],
            "exit": [day("2019-01-01")] * 2,
        },
        prescriptions={
            "id": [1],
            "start": [day("2015-01-01")],
            "stop": [day("2019-01-01")],
            "dose": [10],
        },
        outcomes=None,
    )
    assert cohort.rows[["start", "stop"]].to_numpy().tolist() == [[0, 1461], [31, 1461]]
    assert cohort.exposure()["cumulative_10"].tolist() == [4, 0]
