"""Double robustness and coverage, with confounding and outcomes missing at random."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import pyimpl as pi

REPLICATES = 400
RIGHT_Q, WRONG_Q = {"qform": "Y ~ A * x + z"}, {"qform": "Y ~ A"}
RIGHT_G = {"gform": "A ~ x + z", "g_deltaform": "Delta ~ A + x"}
WRONG_G = {"gform": "A ~ 1", "g_deltaform": "Delta ~ 1"}
ENSEMBLES = {
    f"{model}_sl_library": ["SL.mean", "SL.glm.interaction"] for model in ("q", "g", "g_delta")
}
MODELS = {
    "both right": RIGHT_Q | RIGHT_G,
    "only Q right": RIGHT_Q | WRONG_G,
    "only g right": WRONG_Q | RIGHT_G,
    "both wrong": WRONG_Q | WRONG_G,
    "ensembles": ENSEMBLES | dict.fromkeys(["v_q", "v_g", "v_delta"], 5),
}


def propensity(x, z):
    return expit(-0.7 + 0.8 * x + 0.5 * z)


def risk(a, x, z):
    return expit(-0.8 + 0.7 * a + x + 0.5 * a * x + 0.7 * z)


def truth():
    """By quadrature, over x uniform on (-1, 1) and z a fair coin."""
    nodes, mass = np.polynomial.legendre.leggauss(30)
    x, z, mass = np.tile(nodes, 2), np.repeat([0, 1], 30), np.tile(mass, 2) / 4
    y1, y0, g = mass @ risk(1, x, z), mass @ risk(0, x, z), propensity(x, z)
    effect = risk(1, x, z) - risk(0, x, z)
    return {
        "EY1": y1,
        "EY0": y0,
        "ATE": y1 - y0,
        "ATT": np.average(effect, weights=mass * g),
        "ATC": np.average(effect, weights=mass * (1 - g)),
        "RR": y1 / y0,
        "OR": np.exp(logit(y1) - logit(y0)),
    }


@cache
def performance(models, replicates=REPLICATES, like_r=False):
    def analyse(stream):
        x, z = stream.runif(1000, -1, 1), stream.rbinom(1000, 1, 0.5)
        a = stream.rbinom(1000, 1, propensity(x, z))
        seen = stream.rbinom(1000, 1, expit(2 - 2 * a + 0.6 * x))
        y = np.where(seen, stream.rbinom(1000, 1, risk(a, x, z)), np.nan)
        w = pd.DataFrame({"x": x, "z": z})
        options = {"family": "binomial", "seed": stream, "like_r": like_r, **MODELS[models]}
        return pi.tmle(y, a, w, delta=seen, **options)

    found = pi.monte_carlo(analyse, replicates, seed=1).performance(truth(), log=True)
    assert not found["failed"].any()
    return found


@pytest.mark.parametrize("models", ["both right", "only Q right", "only g right", "ensembles"])
def test_one_right_model_is_enough(models):
    found = performance(models)
    assert (found["bias"].abs() < 3.5 * found["bias_mcse"]).all(), found["bias"]


def test_rs_effect_on_the_controls_is_not_doubly_robust_with_missing_outcomes():
    found = performance("only g right", 100, like_r=True).loc["ATC"]
    assert abs(found["bias"]) > 3.5 * found["bias_mcse"]


def test_two_wrong_models_are_biased():
    found = performance("both wrong").loc[["ATE", "RR", "OR"]]
    assert (found["bias"] > 20 * found["bias_mcse"]).all()
    assert (found["coverage"] < 0.7).all()


@pytest.mark.parametrize("models", ["both right", "ensembles"])
def test_intervals_cover_the_truth_95_times_in_100(models):
    allowed = 3 * np.sqrt(0.95 * 0.05 / REPLICATES)
    assert (performance(models)["coverage"] - 0.95).abs().max() < allowed


def coverage_with_few_treated(share, replicates=REPLICATES, **options):
    """Of ATE, ATT and ATC, with right models and about ``share`` of 1,000 subjects treated."""

    def chance(x):
        return expit(logit(share) - 0.25 + 0.7 * x)

    def analyse(stream):
        x = stream.rnorm(1000)
        a = stream.rbinom(1000, 1, chance(x))
        y = stream.rbinom(1000, 1, expit(-0.3 + 0.6 * a + 0.7 * x))
        models = {"qform": "Y ~ A + W", "gform": "A ~ W", "family": "binomial"}
        return pi.tmle(y, a, x, **models, **options, seed=stream).estimates.select(list(effects))

    x, mass = np.polynomial.hermite_e.hermegauss(40)
    effect = expit(0.3 + 0.7 * x) - expit(-0.3 + 0.7 * x)
    shares = {"ATE": 1, "ATT": chance(x), "ATC": 1 - chance(x)}
    effects = {term: np.average(effect, weights=mass * part) for term, part in shares.items()}
    return pi.monte_carlo(analyse, replicates, seed=1).performance(effects)["coverage"]


def test_allowing_for_the_bound_restores_coverage_with_few_treated():
    assert coverage_with_few_treated(0.02)["ATE"] > 0.9
    assert coverage_with_few_treated(0.02, adjust_for_bound=False)["ATE"] < 0.82
