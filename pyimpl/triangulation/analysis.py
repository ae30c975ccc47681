"""Run every estimator that a cohort allows, and bootstrap them jointly."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError, DataError, DataWarning, SeparationWarning
from pyimpl.estimates import Estimates, frozen
from pyimpl.models.links import LOGIT, PROBIT
from pyimpl.resampling.bootstrap import bootstrap_rows
from pyimpl.rng.stream import Seed
from pyimpl.triangulation.cohort import Cohort, Covariates, Rows, read_cohort
from pyimpl.triangulation.influence import effective_clusters, sandwich, with_pairs
from pyimpl.triangulation.instruments import WEAK_BELOW, first_stage_f
from pyimpl.triangulation.jackknife import FEW_CLUSTERS, jackknife
from pyimpl.triangulation.recipes import NEEDS, Conventions, Recipe, recipe
from pyimpl.triangulation.results import Triangulation
from pyimpl.triangulation.stages import Effect, Stages

_LINKS = {"logit": LOGIT, "probit": PROBIT}
# From about this size a resample spends nearly all its time in kernels, where threads run freely.
_ROWS_FOR_THREADS = 20_000


def triangulate(
    data: Any,
    *,
    outcome: Any,
    treatment: Any,
    covariates: Covariates | None = None,
    instrument: Any = None,
    prior_outcome: Any = None,
    prior_covariates: Covariates | None = None,
    matching_covariates: Covariates | None = None,
    cluster: Any = None,
    methods: Sequence[str] | None = None,
    family: Literal["binomial", "gaussian"] | None = None,
    link: Literal["logit", "probit"] = "logit",
    adjust_for_instrument: bool = False,
    adjust_for_prior_outcome: bool = False,
    as_published: bool | Literal["application"] = False,
    replicates: int = 500,
    seed: Seed = None,
    jobs: int = 1,
    checkpoint: Path | str | None = None,
    progress: bool = False,
) -> Triangulation:
    """Estimate E[Y(1)] − E[Y(0)] by methods that rest on different assumptions.

    The methods are those of Güdemann and others, "Triangulating Instrumental Variable, confounder
    adjustment and Difference-in-Difference methods for comparative effectiveness research in
    observational data". In R they are calls of ``glm``, ``margins`` and ``matchit``. Standard
    errors cover both stages and clustering, and do not depend on the bootstrap, which serves
    ``heterogeneity()`` and ``correlation()``. All methods use the same complete rows.

    Args:
        covariates: Column names, or a formula such as ``"age + ns(bmi, 3)"``.
        prior_covariates, matching_covariates: For DiD's prior period, and for PSM's score. By
            default they are ``covariates``.
        methods: Any of aT, CaT, PSM, IV, CF, DiD, POA-IV and POA-CF. By default, all but aT that
            the given columns allow.
        family: Of the outcome. By default binomial if it is coded 0/1, else gaussian.
        link: Of every binomial model.
        adjust_for_instrument: Add the instrument to CaT, PSM and DiD.
        adjust_for_prior_outcome: Add the prior outcome to CaT, PSM, IV and CF.
        as_published: True gives the conventions of the authors' simulations, and "application"
            those of their case study. Both report a derivative, with the outcome model's own SE.
        replicates: Resamples of the patients, or of the clusters; 0 skips the bootstrap.
        seed, jobs, checkpoint, progress: As in ``monte_carlo``.

    >>> from pyimpl.studies.triangulation.cohorts import triangulation_cohort
    >>> result = triangulate(triangulation_cohort(seed=1), outcome="y1", treatment="x",
    ...     covariates=["w1"], instrument="z", cluster="practice", replicates=50, seed=1)
    >>> result.estimates.names
    ('CaT', 'PSM', 'IV', 'CF')
    >>> result.heterogeneity(["CaT", "IV"]).df
    1
    """
    frame = frames.as_frame(data)
    if checks.count(replicates, "replicates", minimum=0) == 1:
        raise ArgumentError("replicates must be 0, to skip the bootstrap, or 2 or more")
    if outcome is None or treatment is None:
        raise ArgumentError("outcome and treatment must each be a column's name, or its values")
    if prior_covariates is not None and prior_outcome is None:
        raise ArgumentError("prior_covariates needs prior_outcome=")
    cohort, rows = read_cohort(
        frame,
        {
            "outcome": outcome,
            "treatment": treatment,
            "instrument": instrument,
            "prior_outcome": prior_outcome,
        },
        {
            "covariates": covariates,
            "prior_covariates": prior_covariates,
            "matching_covariates": matching_covariates,
        },
    )
    clusters = _clusters(cluster, frame, rows, cohort)
    adjustments = {"instrument": adjust_for_instrument, "prior_outcome": adjust_for_prior_outcome}
    for role, wanted in adjustments.items():
        if checks.flag(wanted, f"adjust_for_{role}") and getattr(cohort, role) is None:
            raise ArgumentError(f"adjust_for_{role} needs {role}=")
    names, binary = _methods(methods, cohort), _is_binary(family, cohort)
    conventions = _conventions(as_published)
    if binary and "DiD" in names:
        frames.binary(cohort.prior_outcome, "the prior_outcome of a binary outcome")
    recipes = [
        recipe(
            name,
            binary=binary,
            link=_LINKS[checks.choice(link, "link", _LINKS)],
            conventions=conventions,
            adjust_for_instrument=bool(adjust_for_instrument),
            adjust_for_prior_outcome=bool(adjust_for_prior_outcome),
        )
        for name in names
    ]

    stages = Stages(cohort)
    effects = [stages.effect(one) for one in recipes]
    _warn_of_separation(recipes, effects)
    strengths = _strengths(recipes, stages, clusters)
    estimates = _estimates(cohort, recipes, effects, clusters)
    resampled = None
    if replicates and len(names) > 1:
        resampled = bootstrap_rows(
            partial(_resample, cohort, recipes),
            len(cohort),
            replicates=replicates,
            clusters=clusters,
            original=estimates,
            data=[values for values in vars(cohort).values() if values is not None],
            seed=seed,
            jobs=jobs,
            checkpoint=checkpoint,
            progress=progress,
            threads=len(cohort) >= _ROWS_FOR_THREADS,
        )
    return Triangulation(
        estimates=estimates,
        populations=tuple(map(_population, recipes, effects)),
        strengths=strengths,
        bootstrap=resampled,
        n=len(cohort),
        n_dropped=len(frame) - len(cohort),
        n_matched=sum(len(effect.matching.rows) for effect in effects if effect.matching),
        cluster_sizes=None if clusters is None else frozen(np.bincount(clusters), np.int64),
        binary=binary,
        as_published=conventions != "default",
    )


def _resample(cohort: Cohort, recipes: Sequence[Recipe], rows: Rows) -> dict[str, Any]:
    stages = Stages(cohort.take(rows))
    return {one.method: lambda one=one: stages.effect(one).estimate for one in recipes}


def _conventions(as_published: object) -> Conventions:
    if isinstance(as_published, str):
        checks.choice(as_published, "as_published", (True, False, "application"))
        return "application"
    return "simulation" if checks.flag(as_published, "as_published") else "default"


def _methods(methods: Sequence[str] | None, cohort: Cohort) -> list[str]:
    has = {
        "covariates": len(cohort.matching_covariates) > 0,
        "instrument": cohort.instrument is not None,
        "prior_outcome": cohort.prior_outcome is not None,
    }
    if methods is None:
        return [name for name in NEEDS if name != "aT" and all(map(has.get, NEEDS[name]))]
    names = list(methods) if pd.api.types.is_list_like(methods) else [str(methods)]
    for name in names:
        if lacking := [r for r in NEEDS[checks.choice(name, "a method", NEEDS)] if not has[r]]:
            raise ArgumentError(f"{name} needs {lacking[0]}=")
    if not names or len(set(names)) < len(names):
        raise ArgumentError(f"methods must name one or more methods, each once; got {names}")
    return names


def _is_binary(family: str | None, cohort: Cohort) -> bool:
    y = cohort.outcome
    if checks.choice(family, "family", (None, "binomial", "gaussian")) == "gaussian":
        return False
    if family is None and not ((y == y.min()) | (y == y.max())).all():
        return False
    frames.binary(y, "outcome, unless family='gaussian',")
    return True


def _clusters(cluster: Any, frame: pd.DataFrame, rows: Rows, cohort: Cohort) -> Rows | None:
    if cluster is None:
        return None
    codes, _ = frames.group_codes(cluster, "cluster", frame, rows=rows)
    # A lone cluster's residuals sum to zero, so its share of the variance would vanish.
    for role in ("treatment", "instrument"):
        values = getattr(cohort, role)
        for end in () if values is None else (values.min(), values.max()):
            if np.ptp(codes[values != end]) == 0:
                raise DataError(f"one cluster holds every patient whose {role} is not {end:g}")
    return codes


def _estimates(
    cohort: Cohort, recipes: Sequence[Recipe], effects: Sequence[Effect], clusters: Rows | None
) -> Estimates:
    names, point = [one.method for one in recipes], [effect.estimate for effect in effects]
    if recipes[0].published:
        # The authors' models say nothing about the covariance of two estimates.
        covariance = np.full((len(effects), len(effects)), np.nan)
        np.fill_diagonal(covariance, [effect.model_std_error**2 for effect in effects])
        return Estimates(names, point, covariance)
    units = len(cohort) if clusters is None else effective_clusters(np.bincount(clusters))
    if clusters is not None and clusters.max() + 1 < FEW_CLUSTERS:
        covariance = jackknife(cohort, recipes, effects, clusters)
    else:
        covariance = sandwich(effects, len(cohort), clusters)
    return Estimates(names, point, with_pairs(covariance, effects, clusters), df=units - 1)


def _strengths(
    recipes: Sequence[Recipe], stages: Stages, clusters: Rows | None
) -> tuple[tuple[str, str, float], ...]:
    found = []
    for term, instrument in (("instrument", "Z"), ("product", "Y0 × Z")):
        users = [one for one in recipes if one.two_stage and one.treatment_terms[-1] == term]
        if users:
            methods = " and ".join(one.method for one in users)
            f = first_stage_f(stages.first_stage(users[0]), clusters, published=users[0].published)
            found.append((methods, instrument, f))
            if f < WEAK_BELOW:
                warnings.warn(
                    f"the instrument of {methods} is weak (F = {f:.3g}, below {WEAK_BELOW:g}), "
                    "so the estimate may be biased and its interval too short",
                    DataWarning,
                    stacklevel=3,
                )
    return tuple(found)


def _warn_of_separation(recipes: Sequence[Recipe], effects: Sequence[Effect]) -> None:
    for one, effect in zip(recipes, effects, strict=True):
        if effect.outcome.last_is_infinite():
            warnings.warn(
                f"{one.method}'s treatment coefficient is infinite, as when an arm has no events; "
                "its estimate and interval are unreliable",
                SeparationWarning,
                stacklevel=3,
            )


def _population(one: Recipe, effect: Effect) -> str:
    if effect.matching:
        return "matched" if one.published else ("untreated", "treated")[effect.matching.focal]
    return "treated" if one.method == "DiD" else "all"
