"""The simulations of sections 3 and 4 of the triangulation paper (Tables 2, 4, 9 and 10)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.models.links import LOGIT
from pyimpl.resampling.montecarlo import monte_carlo, progress_bar
from pyimpl.resampling.replicates import Replicates
from pyimpl.resampling.whole_runs import in_workers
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

T = TypeVar("T")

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

    def each(self, calls: Sequence[Callable[[Running], T]], label: str) -> list[T]:
        """Workers take whole calls, since drawing on one stream is a third of their cost."""
        if self.jobs == 1:
            return [call(self) for call in calls]
        alone, finished = Running(checkpoints=self.checkpoints), []
        with (
            in_workers([partial(call, alone) for call in calls], self.jobs) as results,
            progress_bar(label, 0, len(calls), shown=self.progress) as show,
        ):
            for result in results:
                finished.append(result)
                show(len(finished), 0)
        return finished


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


def simulate_section(
    section: int, replicates: int, *, seed: int | None, running: Running
) -> dict[int, tuple[Replicates, Replicates]]:
    """Each scenario's replicates with a true effect of 0.1, and those with none."""
    # In section 3 the second run continues the first one's stream; in section 4 it repeats it.
    chains = [(EFFECT, 0.0)] if section == 3 else [(EFFECT,), (0.0,)]
    calls = [
        partial(_simulate_chain, section, scenario, effects, replicates, seed)
        for scenario in SCENARIOS[section]
        for effects in chains
    ]
    runs = [run for chain in running.each(calls, f"section {section}") for run in chain]
    return dict(zip(SCENARIOS[section], zip(runs[::2], runs[1::2], strict=True), strict=True))


def _simulate_chain(
    section: int,
    scenario: int,
    effects: Sequence[float],
    replicates: int,
    seed: int | None,
    running: Running,
) -> list[Replicates]:
    recipes, stream = published_recipes(section, scenario), starting_stream(section, scenario, seed)
    if section == 4 and scenario != 2 and not any(effects):
        # The printed type 1 errors need this, though neither text nor code has it.
        recipes["POA-IV"] = replace(recipes["POA-IV"], terms=("covariates", "instrument", "fitted"))
    return [
        monte_carlo(
            partial(estimate_all, recipes),
            replicates,
            draw=partial(draw_patients, find_scenario(section, scenario), effect),
            seed=stream,
            **running.options(f"section {section} scenario {scenario} effect {effect:g}"),
        )
        for effect in effects
    ]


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
