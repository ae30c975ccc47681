"""The simulation of "Continuous-Time Causal Inference With Marked Point Process Weights"."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import pandas as pd

from pyimpl.design import checks
from pyimpl.estimates import Estimates
from pyimpl.msm.cohort import as_cohort
from pyimpl.msm.model import msm_coxph
from pyimpl.msm.weights import point_process_weights
from pyimpl.resampling.montecarlo import monte_carlo
from pyimpl.resampling.replicates import Replicates
from pyimpl.rng.stream import RStream, Seed
from pyimpl.simulate.point_process import simulate_point_process

SUBJECTS = 200
# The covariate's coefficient in the visit and dose models, by scenario.
CONFOUNDING = {1: 0.5, 2: 1.0}
WEIGHTINGS = {"unweighted": "none", "stabilized": "stabilized", "optimized": "truncated"}
DOSES = {"low dose": "cumulative_1", "high dose": "cumulative_2"}


def confounded(scenario: int, n: int = SUBJECTS, *, seed: Seed = None) -> pd.DataFrame:
    """Rows from the observational regime of the paper's Table 1."""
    strength = CONFOUNDING[checks.choice(scenario, "scenario", CONFOUNDING)]
    eta = (-3.0, strength, 0.5, 0.5)
    return simulate_point_process(n, eta=eta, phi1=(strength, strength), seed=seed)


def unconfounded(n: int = SUBJECTS, *, seed: Seed = None) -> pd.DataFrame:
    """Rows from its experimental regime, where nothing affects visits or doses."""
    return simulate_point_process(n, eta=(-3.0, 0.0, 0.0, 0.0), phi1=(0.0, 0.0), seed=seed)


def large_sample_truth(n: int = 2_000_000, *, seed: Seed = None) -> Estimates:
    """The marginal effects, from one large unconfounded cohort.

    >>> large_sample_truth(20_000, seed=1).names
    ('cumulative_1', 'cumulative_2')
    """
    return msm_coxph(unconfounded(n, seed=seed), weighting="none").estimates


def analyse(rows: pd.DataFrame) -> dict[str, Any]:
    """The three estimators of both doses, as calls that can each fail alone."""
    cohort = as_cohort(rows, doses=[0, 1, 2])
    weights = cache(partial(point_process_weights, cohort, confounders="x", as_published=True))

    @cache
    def fit(weighting: str) -> Estimates:
        given = cohort if weighting == "none" else weights()
        return msm_coxph(given, weighting=weighting).estimates

    def effect(weighting: str, term: str) -> tuple[float, float]:
        estimates = fit(weighting)
        at = estimates.names.index(term)
        return estimates.estimate[at], estimates.std_error[at]

    return {
        f"{estimator} {dose}": partial(effect, weighting, term)
        for estimator, weighting in WEIGHTINGS.items()
        for dose, term in DOSES.items()
    }


def simulation(scenario: int, replicates: int = 1000, **options: Any) -> Replicates:
    """Log hazard ratios of repeated cohorts. The options are those of ``monte_carlo``.

    >>> simulation(2, 2, seed=1).names[0]
    'unweighted low dose'
    """

    def replicate(stream: RStream) -> dict[str, Any]:
        return analyse(confounded(scenario, seed=stream))

    return monte_carlo(replicate, replicates, label=f"Scenario {scenario}", **options)
