"""Matches, weights and balance small enough to work out on paper."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyimpl as pi


def on_line(treat, score, **options):
    data = pd.DataFrame({"treat": treat, "x": np.array(score, float)})
    return pi.matchit("treat ~ x", data, distance=data["x"], **options)


def test_the_largest_score_chooses_first():
    # 6 takes 5, which leaves 4 with 0.
    assert on_line([1, 1, 0, 0], [4, 6, 5, 0]).match_matrix.tolist() == [[3], [2]]
    assert on_line([1, 1, 0, 0], [4, 6, 5, 0], m_order="data").match_matrix.tolist() == [[2], [3]]


def test_a_tie_goes_to_the_control_fewest_places_away_then_to_the_lower():
    assert on_line([0, 0, 1, 0], [1, 1, 2, 3]).match_matrix.tolist() == [[1]]
    # Row 1 chooses first: row 0 is next to it, and row 3 two places up.
    assert on_line([0, 1, 1, 0], [1, 2, 2, 3]).match_matrix.tolist() == [[0], [3]]


def test_a_caliper_includes_its_edge_and_a_negative_one_excludes_it():
    assert on_line([1, 0, 0], [0, 2, 3], caliper=2, std_caliper=False).match_matrix.item() == 1
    assert on_line([1, 0, 0], [0, 2, 3], caliper=-2, std_caliper=False).match_matrix.item() == 2


def test_a_reused_control_weighs_the_sum_of_its_shares():
    matched = on_line([1, 1, 0, 0, 0], [1, 3, 0, 2, 4], ratio=2, replace=True)
    assert_allclose(matched.weights, [1, 1, 0.75, 1.5, 0.75])
    assert matched.subclass is None
    assert matched.get_matches()["weights"].tolist() == [1, 0.5, 0.5, 1, 0.5, 0.5]


def test_optimal_matching_beats_greedy_matching():
    # Greedy pays 1 + 6; the best is 2 + 3.
    treat, score = [1, 1, 0, 0], [5, 2, 4, 8]
    assert on_line(treat, score).match_matrix.tolist() == [[2], [3]]
    assert on_line(treat, score, method="optimal").match_matrix.tolist() == [[3], [2]]


def test_a_variable_ratio_respects_its_minimum():
    matched = on_line([1] * 3 + [0] * 8, range(11), ratio=2.4, min_controls=2, max_controls=4)
    assert sorted((matched.match_matrix >= 0).sum(axis=1)) == [2, 2, 3]


@pytest.mark.parametrize(
    ("estimand", "weights"),
    [("ATT", [1, 0.5, 0.5, 1, 1, 2, 0]), ("ATE", [3, 1.5, 1.5, 1.5, 1.5, 3, 0])],
)
def test_exact_strata_weigh_each_group_up_to_the_target(estimand, weights):
    data = {"treat": [1, 0, 0, 1, 1, 0, 0], "g": list("aaabbbc")}
    matched = pi.matchit("treat ~ g", data, method="exact", estimand=estimand, normalize=False)
    assert_allclose(matched.weights, weights)


def test_q2_splits_at_the_median():
    data = {"treat": [1, 0] * 3, "x": [1, 2, 3, 10, 20, 30]}
    matched = pi.matchit("treat ~ x", data, method="cem", cutpoints="q2")
    assert matched.sets.tolist() == [0, 0, 0, 1, 1, 1]


def test_the_balance_table():
    # Pairs (0, 3) and (4, 1): equal means, a treated SD of √8, and a control at 10 left out.
    data = {"treat": [1, 1, 0, 0, 0], "x": [0, 4, 3, 1, 10]}
    summary = pi.matchit("treat ~ x", data, distance=[1, 5, 2, 6, 20]).summary()
    sd = math.sqrt(8)
    assert_allclose(summary.sum_matched.loc["x"], [2, 2, 0, 4, 1 / 5, 1 / 2, 3 / sd])
    before = [2, 14 / 3, -8 / 3 / sd, 24 / 67, 7 / 30, 1 / 2, np.nan]
    assert_allclose(summary.sum_all.loc["x"], before)
    assert summary.nn["Control"].tolist() == [3, 3, 2, 2, 1, 0]


def test_mahalanobis_distance_with_two_factors_is_that_of_their_dummies():
    data = pi.datasets.load("lalonde").iloc[::5]
    x = pd.get_dummies(data[["age", "race", "married"]], drop_first=True).to_numpy(float)
    treated = data["treat"].to_numpy() == 1
    within = np.vstack([x[arm] - x[arm].mean(axis=0) for arm in (treated, ~treated)])
    gaps = x[treated, None] - x[~treated]
    inverse = np.linalg.inv(within.T @ within / (len(x) - 2))
    expected = np.sqrt(np.einsum("ijk,kl,ijl->ij", gaps, inverse, gaps))
    found = pi.mahalanobis_dist("treat ~ age + race + factor(married)", data)
    assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"estimand": "ATE"}, [5, 1.25, 2, 5]),
        ({"estimand": "ATE", "stabilize": True}, [1.25, 0.9375, 1.5, 3.75]),
        ({"estimand": "ATT"}, [1, 0.25, 1, 4]),
        ({"estimand": "ATC"}, [4, 1, 1, 1]),
        ({"estimand": "ATM"}, [1, 0.25, 1, 1]),
        ({"estimand": "ATO"}, [0.8, 0.2, 0.5, 0.8]),
        ({"estimand": "ATT", "trim": 0.75}, [1, 0.25, 1, 2.5]),
        ({"discard": (0.1, 0.6)}, [5, 1.25, 2, 0]),
    ],
)
def test_propensity_weights(options, weights):
    data = {"treat": [1, 0, 0, 0], "e": [0.2, 0.2, 0.5, 0.8]}
    assert_allclose(
        pi.propensity_weights("treat ~ 1", data, distance="e", **options).weights, weights
    )


def test_the_multi_category_smd_is_a_quadratic_form():
    p, q = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.3, 0.6])
    spread = (np.diag(p + q) - np.outer(p, p) - np.outer(q, q))[1:, 1:] / 2
    expected = math.sqrt((p - q)[1:] @ np.linalg.solve(spread, (p - q)[1:]))
    assert pi.smd_from_counts([5, 3, 2, 0], [2, 6, 12, 0]) == pytest.approx(expected)
    assert pi.smd_from_counts([3, 0], [0, 4]) == math.inf


def test_a_paired_risk_difference_has_the_paired_standard_error():
    # The pairs differ by 1, 1, 0, 0 and -1.
    data = {"treat": [1, 0] * 5, "y": [1, 0, 1, 0, 1, 1, 0, 0, 0, 1]}
    matched = pi.matchit("treat ~ 1", data, distance=np.arange(10) // 2)
    table = pi.treatment_effect(matched, "y").tidy().set_index("term")
    assert_allclose(table["estimate"], [0.6, 0.4, 0.2, 1.5, 2.25], rtol=1e-7)
    assert table.loc["RD", "std_error"] == pytest.approx(math.sqrt(0.7 / 5), rel=1e-5)
