"""Rerun the paper's simulations with one thing changed, where its text, code and tables differ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyimpl.models.links import LOGIT
from pyimpl.resampling.montecarlo import monte_carlo
from pyimpl.resampling.replicates import Replicates
from pyimpl.rng.stream import RStream
from pyimpl.studies.triangulation.cohorts import (
    EFFECT,
    SCENARIOS,
    SEEDS,
    Patients,
    Scenario,
    draw_patients,
)
from pyimpl.studies.triangulation.performance import (
    REPLICATES,
    Running,
    estimate_all,
    published_recipes,
    starting_stream,
)
from pyimpl.triangulation.influence import sandwich
from pyimpl.triangulation.instruments import preference_instrument
from pyimpl.triangulation.recipes import Recipe, recipe
from pyimpl.triangulation.stages import Stages, average_effect


def simulate_departures(running: Running, replicates: int = REPLICATES) -> list[Replicates]:
    """Runs on the authors' streams, whose terms are named for what was changed."""

    def run(
        scenario: Scenario,
        stream: RStream,
        changes: dict[str, Recipe],
        more: Callable[[Patients], dict[str, Any]] | None = None,
        effect: float = EFFECT,
    ) -> Callable[[Running], Replicates]:
        draw = partial(draw_patients, scenario, effect)
        study = partial(monte_carlo, partial(_analyse, changes, more), replicates, draw=draw)
        return partial(_started, partial(study, seed=stream), next(iter(changes)))

    third, fourth, stream = SCENARIOS[3], SCENARIOS[4], starting_stream
    plain, augmented = published_recipes(3, 1), published_recipes(4, 1)
    application = partial(recipe, binary=True, link=LOGIT, conventions="application")
    first_scenario = {
        "contrast of 1 and 0": replace(plain["CaT"], published=False),
        "logistic IV": application("IV"),
        "logistic CF": replace(application("CF"), published=False),
        "mean model SE": plain["CaT"],
    }
    section_4 = {
        "Y0 in POA-CF": published_recipes(4, 2)["POA-CF"],
        "first stage without Y0": application("POA-IV"),
    }
    as_in_appendix = replace(third[1], noise=False, logistic=False)
    calls = [
        run(third[1], stream(3, 1), first_scenario, _beyond_recipes),
        run(third[1], stream(3, 1), {"matched patients": application("PSM")}),
        run(third[2], stream(3, 2), {"usual MCSE of the MSE": plain["DiD"]}),
        run(as_in_appendix, stream(3, 1), {"data of Appendix 1": plain["IV"]}),
        run(third[8], stream(4, 3), {"data of scenario 8": augmented["POA-IV"]}),
        run(fourth[2], stream(4, 2), {"Y0 in CF": augmented["CF"]}),
        run(fourth[3], stream(4, 3), section_4),
        run(fourth[1], RStream(SEEDS[1]), {"first thousand cohorts": augmented["CaT"]}),
        run(fourth[1], stream(4, 1), {"Y0 in POA-IV": augmented["POA-IV"]}, effect=0.0),
    ]
    return running.each(calls, "departures")


def _started(study: Callable[..., Replicates], name: str, running: Running) -> Replicates:
    return study(**running.options(name))


def _analyse(
    changes: dict[str, Recipe],
    more: Callable[[Patients], dict[str, Any]] | None,
    patients: Patients,
) -> dict[str, Any]:
    found = estimate_all(changes, patients)
    return found | more(patients) if more else found


def _beyond_recipes(patients: Patients) -> dict[str, Any]:
    recipes, stages, n = published_recipes(3, 1), Stages(patients.cohort()), len(patients.x)
    did, iv = stages.effect(recipes["DiD"]).outcome, stages.effect(recipes["IV"])
    variance = sandwich([iv], n, np.arange(n) // 100).item()
    unchanging = Stages(patients._replace(w1=patients.w0).cohort())
    return {
        # The last column marks the treated in the study period.
        "DiD contrast in the treated": average_effect(did, did.xt[-1], derivative=False)[0],
        "SE of both stages by practice": (iv.estimate, variance**0.5),
        "prior covariate in both periods": unchanging.effect(recipes["DiD"]).estimate,
        "last prescription as Z": lambda: _by_last_prescription(patients, recipes["IV"]),
    }


def _by_last_prescription(patients: Patients, iv: Recipe) -> float:
    order = np.arange(len(patients.x))
    rows = {"x": patients.x, "practice": order // 100, "order": order}
    kept = preference_instrument(rows, treatment="x", cluster="practice", time="order")
    cohort = patients.cohort().take(kept["order"].to_numpy())
    return (
        Stages(replace(cohort, instrument=kept["preference"].to_numpy(float))).effect(iv).estimate
    )
