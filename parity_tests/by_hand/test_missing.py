"""Pooling, matching, amputation and the ordinal fit, on cases solved by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pyimpl as pi
from pyimpl.errors import DataWarning
from pyimpl.estimates import Estimates
from pyimpl.missing.loops import ranked_neighbours
from pyimpl.models.bfgs import minimize_bfgs
from pyimpl.models.polr import fit_proportional_odds


def test_rubins_rules():
    fits = [Estimates(["x"], [value], [[v]], df=9) for value, v in ((1, 3), (2, 4), (3, 5))]
    row = pi.pool(fits).pooled.iloc[0]
    # W = 4, B = 1, T = 16/3 and L = 1/4; the two df are 2 / L^2 = 32 and (3/4) 9 (10/12) = 45/8.
    df = 1 / (1 / 32 + 8 / 45)
    expected = [2, 4, 1, 16 / 3, df, 1 / 3, 1 / 4, (1 / 3 + 2 / (df + 3)) / (4 / 3)]
    assert row[
        ["estimate", "ubar", "b", "t", "df", "riv", "lambda", "fmi"]
    ].tolist() == pytest.approx(expected)
    assert pi.pool(fits, dfcom=np.inf).estimates.df[0] == pytest.approx(32)


def test_ratios_pool_as_logs_with_their_covariance_and_by_name():
    scales = {"RD": "identity", "OR": "log"}
    one = Estimates(["RD", "OR"], [0, np.log(2)], np.eye(2), scale=list(scales.values()))
    other = Estimates(["OR", "RD"], [np.log(8), 2], np.eye(2), scale=["log", "identity"])
    pooled = pi.pool([one, other])
    assert pooled.tidy()["estimate"].tolist() == pytest.approx([1, 4])
    assert pooled.estimates.covariance[0, 1] == pytest.approx(1.5 * 2 * np.log(2))


def test_neighbours_are_ranked_by_nearness_and_ties_go_up():
    donors = np.array([0.0, 1, 3, 7])

    def by_rank(target):
        return ranked_neighbours(donors, np.full(4, target), np.arange(4)).tolist()

    assert by_rank(2.0) == [2, 1, 0, 3]
    assert by_rank(-5.0) == [0, 1, 2, 3]
    assert by_rank(9.0) == [3, 2, 1, 0]


def test_an_exact_line_is_imputed_exactly():
    data = pd.DataFrame({"a": [0.0, 0, 1, 1, 2, 2, 1.9], "b": [0.0, 2, 0, 2, 0, 2, 0.1]})
    data["y"] = (1 + data["a"] - data["b"]).mask(data.index == 6)
    assert pi.mice(data, method="norm", seed=1).imp["y"].iloc[0].tolist() == pytest.approx(
        [2.8] * 5
    )
    assert pi.mice(data, donors=1, seed=1).imp["y"].iloc[0].tolist() == [3] * 5


def test_proportional_odds_recovers_a_table_that_it_fits_exactly():
    # Cumulative odds of 1/3 and 3 at x = 0 become 1/9 and 1 at x = 1.
    xt = np.array([[1.0] * 6, [0, 0, 0, 1, 1, 1]])
    counts = np.array([25.0, 50, 25, 10, 40, 50])
    fit = fit_proportional_odds(xt, np.array([0, 1, 2] * 2), 3, counts)
    assert [*fit.slopes, *fit.cuts] == pytest.approx(np.log([3, 1 / 3, 3]), abs=1e-4)
    assert fit.deviance == pytest.approx(-2 * counts @ np.log(counts / 100))


def rosenbrock(x):
    return optimize.rosen(x), optimize.rosen_der(x)


def test_the_minimiser_finds_rosenbrocks_minimum_or_says_that_it_has_not():
    start = np.array([-1.2, 1])
    assert minimize_bfgs(rosenbrock, start).parameters == pytest.approx([1, 1], abs=1e-6)
    assert not minimize_bfgs(rosenbrock, start, maxit=5).converged


@pytest.mark.live
@pytest.mark.parametrize("maxit", [2, 7, 20])
def test_the_minimiser_takes_optims_steps(r, maxit):
    expected = r.value(
        """function(maxit) optim(
          c(-1.2, 1), function(x) 100 * (x[2] - x[1]^2)^2 + (1 - x[1])^2,
          function(x) c(-400 * x[1] * (x[2] - x[1]^2) - 2 * (1 - x[1]), 200 * (x[2] - x[1]^2)),
          method = "BFGS", control = list(maxit = maxit))$par""",
        maxit=maxit,
    )
    found = minimize_bfgs(rosenbrock, np.array([-1.2, 1]), maxit=maxit)
    assert found.parameters == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("shape", "log_odds"),
    [("RIGHT", [-1, 0, 1]), ("LEFT", [1, 0, -1]), ("MID", [-1, 0, -1]), ("TAIL", [1, 0, 1])],
)
def test_amputation_odds_follow_the_standardised_score(shape, log_odds):
    data = pd.DataFrame({"x": [10.0, 20, 30], "y": [5.0, 1, 2]})
    amputed = pi.ampute(data, patterns=[1, 0], type=shape, seed=1)
    found = special.logit(amputed.probability)
    assert amputed.scores.tolist() == [-1, 0, 1]
    assert found - found[1] == pytest.approx(log_odds)


def test_a_constant_column_leaves_the_other_weights_alone():
    data = pd.DataFrame({"x": [1.0, 2, 3], "z": [300.0, 200, 100], "one": 1.0, "y": [5.0, 1, 2]})
    call = {"patterns": [1, 1, 1, 0], "weights": [2, 1, 1, 0], "seed": 1}
    assert pi.ampute(data, **call).scores.tolist() == [-1, 0, 1]
    assert pi.ampute(data, **call, like_r=True).scores.tolist() == [1, 0, -1]


def test_a_pattern_reaches_only_its_own_rows():
    data = pd.DataFrame({"a": [0.0] * 7, "b": np.arange(7.0)})
    with pytest.warns(DataWarning, match="score the same"):
        amputed = pi.ampute(data, freq=[0.85, 0.15], seed=5)
    assert np.bincount(amputed.cand).tolist() == [6, 1]
    assert amputed.amp["b"][amputed.cand == 0].notna().all()
