"""The simulations of sections 3 and 4 of the triangulation paper (Tables 2, 4, 9 and 10)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.models.links import LOGIT
from pyimpl.resampling.montecarlo import monte_carlo, progress_bar
from pyimpl.resampling.replicates import Replicates
from pyimpl.rng.stream import RStream
from pyimpl.studies.triangulation.cohorts import (
    EFFECT,
    SCENARIOS,
    SEEDS,
    Patients,
    draw_patients,
    find_scenario,
)
from pyimpl.triangulation.recipes import Recipe, recipe
from pyimpl.triangulation.stages import Stages

REPLICATES = 1000
METHODS = {3: ("CaT", "IV", "CF", "DiD"), 4: ("CaT", "IV", "CF", "DiD", "POA-IV", "POA-CF")}
_UNIFORMS_PER_COHORT = 75_050


@dataclass(frozen=True)
class Running:
    """How to run a study. ``checkpoints`` is a folder, which gets a file for each run."""

    jobs: int = 1
    checkpoints: Path | None = None
    progress: bool = False

    def options(self, name: str) -> dict[str, Any]:
        folder = self.checkpoints
        return {
            "jobs": self.jobs,
            "checkpoint": folder and Path(folder) / f"triangulation-{name.replace(' ', '-')}.zip",
            "progress": self.progress,
            "label": name,
        }


def published_recipes(section: int, scenario: int) -> dict[str, Recipe]:
    """The models that the authors' code fits in a scenario."""
    with_instrument = find_scenario(section, scenario).z_on_y1 != 0
    with_prior = section == 4 and scenario == 2
    return {
        method: recipe(
            method,
            binary=True,
            link=LOGIT,
            conventions="simulation",
            adjust_for_instrument=with_instrument,
            # Their CF has the test the wrong way round.
            adjust_for_prior_outcome=with_prior != (section == 4 and method == "CF"),
        )
        for method in METHODS[section]
    }


def starting_stream(section: int, scenario: int, seed: int | None = None) -> RStream:
    """Where a scenario's first replicate begins. Another ``seed`` serves scenario 1, and so on."""
    stream = RStream(SEEDS[scenario] if seed is None else seed + scenario - 1)
    if section == 4:
        # The printed tables come from the second thousand cohorts of each stream.
        stream.skip(REPLICATES * _UNIFORMS_PER_COHORT)
    return stream


def simulate_scenario(
    section: int,
    scenario: int,
    replicates: int = REPLICATES,
    *,
    seed: int | None = None,
    running: Running | None = None,
) -> tuple[Replicates, Replicates]:
    """The replicates with a true effect of 0.1, and those with none."""
    recipes, stream = published_recipes(section, scenario), starting_stream(section, scenario, seed)

    def run(effect: float, source: RStream) -> Replicates:
        name = f"section {section} scenario {scenario} effect {effect:g}"
        return monte_carlo(
            partial(estimate_all, dict(recipes)),
            replicates,
            draw=partial(draw_patients, find_scenario(section, scenario), effect),
            seed=source,
            **(running or Running()).options(name),
        )

    if section == 3:
        return run(EFFECT, stream), run(0.0, stream)
    with_effect = run(EFFECT, stream.copy())
    if scenario != 2:
        # The printed type 1 errors need this, though neither text nor code has it.
        recipes["POA-IV"] = replace(recipes["POA-IV"], terms=("covariates", "instrument", "fitted"))
    return with_effect, run(0.0, stream)


def simulate_section(
    section: int, replicates: int, *, seed: int | None, running: Running
) -> dict[int, tuple[Replicates, Replicates]]:
    """Every scenario. Workers take whole scenarios, since drawing is half of a replicate's cost."""
    scenarios = SCENARIOS[section]
    simulate = partial(simulate_scenario, section, replicates=replicates, seed=seed)
    if running.jobs == 1:
        return {scenario: simulate(scenario, running=running) for scenario in scenarios}
    from joblib import Parallel, delayed

    alone = partial(delayed(simulate), running=Running(checkpoints=running.checkpoints))
    results = Parallel(running.jobs, return_as="generator")(map(alone, scenarios))
    finished = []
    with progress_bar(f"section {section}", 0, len(scenarios), shown=running.progress) as show:
        for runs in results:
            finished.append(runs)
            show(len(finished), sum(len(run.failures) for pair in finished for run in pair))
    return dict(zip(scenarios, finished, strict=True))


def estimate_all(recipes: Mapping[str, Recipe], patients: Patients) -> dict[str, Any]:
    """Each method's estimate and model-based standard error; one can fail alone."""
    stages = Stages(patients.cohort())

    def estimate(one: Recipe) -> tuple[float, float]:
        effect = stages.effect(one)
        return effect.estimate, effect.model_std_error

    return {name: partial(estimate, one) for name, one in recipes.items()}


def authors_mse_spread(estimates: Floats) -> Floats:
    """√S times the authors' Monte Carlo SE of the MSE, for each column.

    They subtract the MSE from squared deviations about the mean, where the usual formula has
    squared errors about the truth.
    """
    mse = np.nanmean((estimates - EFFECT) ** 2, axis=0)
    excess = (estimates - np.nanmean(estimates, axis=0)) ** 2 - mse
    return np.sqrt(np.nansum(excess**2, axis=0) / (np.isfinite(estimates).sum(axis=0) - 1))
