"""Refit without each cluster in turn. With few clusters, the sandwich's intervals are too short."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyimpl.errors import DataError, FitError
from pyimpl.estimates import Floats
from pyimpl.triangulation.cohort import Cohort, Rows
from pyimpl.triangulation.recipes import Recipe
from pyimpl.triangulation.stages import Effect, Stages, average_effect, outcome_stage

FEW_CLUSTERS = 50
"""Below this many, the jackknife replaces the sandwich."""


def jackknife(
    cohort: Cohort, recipes: Sequence[Recipe], effects: Sequence[Effect], clusters: Rows
) -> Floats:
    """The covariance (G − 1)/G · Σ (θ₋g − θ)(θ₋g − θ)ᵀ. Matched patients stay matched."""
    count = clusters.max() + 1
    changes = np.empty((len(effects), count))
    for left_out in range(count):
        kept = clusters != left_out
        stages = Stages(cohort.take(np.flatnonzero(kept)))
        for at, (recipe, effect) in enumerate(zip(recipes, effects, strict=True)):
            try:
                changes[at, left_out] = _without(kept, stages, recipe, effect) - effect.estimate
            except (FitError, DataError) as error:
                raise FitError(
                    f"{recipe.method} rests on one cluster, so it has no clustered standard "
                    f"error. Without that cluster, {error}"
                ) from error
    return changes @ changes.T * (count - 1) / count


def _without(kept: np.ndarray, stages: Stages, recipe: Recipe, effect: Effect) -> float:
    if effect.matching is None:
        return stages.effect(recipe).estimate
    rows, whole = np.flatnonzero(kept[effect.matching.rows]), effect.outcome
    stage = outcome_stage(recipe, whole.xt.take(rows, axis=1), whole.y[rows])
    return average_effect(stage, effect.weights[rows], derivative=False)[0]
