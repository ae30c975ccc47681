"""The simulation of the Q statistic in section 3.3 of the triangulation paper (Table 3)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from pyimpl.design import checks
from pyimpl.errors import FitError
from pyimpl.estimates import Estimates, Floats
from pyimpl.resampling.montecarlo import monte_carlo
from pyimpl.resampling.replicates import Replicates
from pyimpl.rng.indices import fill_indices
from pyimpl.rng.stream import RStream
from pyimpl.studies.triangulation import resamples as rows
from pyimpl.studies.triangulation.cohorts import EFFECT, Patients, draw_patients, find_scenario
from pyimpl.studies.triangulation.performance import Running, published_recipes, starting_stream
from pyimpl.triangulation.heterogeneity import heterogeneity
from pyimpl.triangulation.stages import Stages

RUNS = RESAMPLES = 500
SCENARIOS = (1, 2, 3, 5)
METHODS = ("CaT", "CF", "DiD")

Picks = NDArray[np.uint16]


def simulate_q(
    scenario: int,
    runs: int = RUNS,
    *,
    resamples: int = RESAMPLES,
    departures: bool = False,
    seed: int | None = None,
    running: Running | None = None,
) -> Replicates:
    """Each run's Q for each pair of CaT, CF and DiD, under names such as ``"CaT, CF"``.

    ``departures`` adds Q with one convention changed, under names such as ``"CaT, CF; GLS
    centre"``: CF's resamples with their own Z, or without Y0; the GLS centre; or the bootstrap's
    means in place of the estimates.
    """
    resamples = checks.count(resamples, "resamples", minimum=len(METHODS), maximum=10**5)
    name = f"Q scenario {scenario}{' with departures' * departures}"
    return monte_carlo(
        partial(_statistics, scenario, departures),
        runs,
        draw=partial(draw_run, scenario, resamples),
        seed=starting_stream(3, scenario, seed),
        threads=True,
        **(running or Running()).options(name),
    )


def draw_run(scenario: int, resamples: int, stream: RStream) -> tuple[Patients, Picks]:
    """A cohort, and the patients in each of its resamples."""
    patients = draw_patients(find_scenario(3, scenario), EFFECT, stream)
    n = len(patients.x)
    picks, picked = np.empty((resamples, n), np.uint16), np.empty(n, np.int64)
    for row in picks:
        fill_indices(stream.state, n, picked)
        row[:] = picked
    return patients, picks


def resampled(
    scenario: int, patients: Patients, picks: Picks, variants: Sequence[tuple[bool, bool]]
) -> list[Floats]:
    """For each variant of ``resamples.refit``, the resamples by ``METHODS``."""
    z = [rows.Z] * (find_scenario(3, scenario).z_on_y1 != 0)
    found = rows.refit(
        np.array([np.ones(len(patients.x)), *patients]),
        picks,
        np.array([rows.ONE, rows.W1, rows.Z]),
        np.array([rows.ONE, rows.W1, *z, rows.X]),
        np.array([rows.ONE, rows.W0, *z, rows.X]),
        np.array(variants),
    )
    if failed := np.isnan(found).any(axis=1).sum():
        raise FitError(f"{failed} resamples have no estimate")
    return [found[:, [0, 2 + at, 1]] for at in range(len(variants))]


def _statistics(scenario: int, departures: bool, drawn: tuple[Patients, Picks]) -> dict[str, float]:
    stages, recipes = Stages(drawn[0].cohort()), published_recipes(3, scenario)
    original = np.array([stages.effect(recipes[method]).estimate for method in METHODS])
    with_prior = scenario != 2
    variants = [(True, with_prior)] + [(False, with_prior), (True, False)] * departures
    draws, *others = resampled(scenario, *drawn, variants)
    statistics = _pairwise("", original, draws)
    if departures:
        statistics |= _pairwise("; resampled Z", original, others[0])
        statistics |= _pairwise("; no Y0", original, others[1])
        statistics |= _pairwise("; GLS centre", original, draws, as_published=False)
        statistics |= _pairwise("; bootstrap means", draws.mean(axis=0), draws)
    return statistics


def _pairwise(
    suffix: str, estimates: Floats, draws: Floats, *, as_published: bool = True
) -> dict[str, float]:
    joint = Estimates(METHODS, estimates, np.cov(draws.T))
    return {
        ", ".join(pair) + suffix: heterogeneity(joint, pair, as_published=as_published).statistic
        for pair in combinations(METHODS, 2)
    }
