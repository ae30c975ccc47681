"""Regression on weighted, clustered rows, with design-based standard errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.design.matrix import Design, build_design
from pyimpl.errors import DataError
from pyimpl.estimates import Estimates, Floats, Inferential
from pyimpl.models.families import Family, as_family
from pyimpl.models.fits import GlmFit
from pyimpl.models.glm import fit_design
from pyimpl.models.sandwich import cluster_totals, influence, outer_sum
from pyimpl.propensity.score_search import Integers


@dataclass(frozen=True, eq=False, repr=False)
class SurveyFit(Inferential):
    """The result of ``svyglm``. ``model`` is the fit with the same design-based ``estimates``."""

    estimates: Estimates
    model: GlmFit
    n_clusters: int
    n_dropped: int

    def _heading(self) -> str:
        return f"Weighted {self.model.family.name} regression: {self.model.design.formula}"

    def _notes(self) -> Sequence[str]:
        return [
            f"{self.model.nobs} rows in {self.n_clusters} independent units; "
            f"{self.n_dropped} dropped for missing values"
        ]


def svyglm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    cluster: Any = None,
    family: str | Family = "gaussian",
    link: str | None = None,
    **others: Any,
) -> SurveyFit:
    """R's ``svyglm(formula, svydesign(~cluster, weights = ~weights, data = data), family)``.

    The covariance is G / (G − 1) times the outer sum of the G clusters' centred influences
    (Lumley 2004, "Analysis of complex survey samples"), and intervals use t on G − p degrees of
    freedom. Without ``cluster``, each row is one. The weights are taken as known.

    >>> from pyimpl.datasets import load
    >>> fit = svyglm("low ~ smoke", load("birthwt"), weights="lwt", family="quasibinomial")
    >>> fit.estimates.df.tolist()
    [187.0, 187.0]
    """
    checks.no_others("svyglm", others)
    design = build_design(formula, data)
    frame = design.data
    given = np.ones(len(frame)) if weights is None else frames.weights(weights, "weights", frame)
    codes = None if cluster is None else frames.group_codes(cluster, "cluster", frame)[0]
    return fit_survey(design, as_family(family, link), given, codes)


def fit_survey(
    design: Design, family: Family, weights: Floats, codes: Integers | None
) -> SurveyFit:
    """``weights`` and ``codes`` cover every row: an incomplete one still counts towards G."""
    sampled = len(weights) if codes is None else int(codes.max()) + 1
    weights = (weights / weights.mean())[design.rows]
    codes = None if codes is None else codes[design.rows]
    present = np.count_nonzero(weights if codes is None else np.bincount(codes, weights))
    if present < 2:
        raise DataError("standard errors need at least two clusters with complete, weighted rows")
    model: GlmFit = fit_design(design, family=family, weights=weights)
    totals = influence(design.x.T, model.unscaled_covariance, model.score_residuals)
    totals = totals if codes is None else cluster_totals(totals, codes)
    overall = totals.sum(axis=1)
    covariance = (
        (outer_sum(totals) - np.outer(overall, overall) / sampled) * sampled / (sampled - 1)
    )
    aliased = np.isnan(model.estimates.estimate)
    covariance[aliased], covariance[:, aliased] = np.nan, np.nan
    df = present - model.rank if present > model.rank else np.nan
    estimates = Estimates(design.names, model.estimates.estimate, covariance, df=df)
    return SurveyFit(estimates, replace(model, estimates=estimates), int(present), design.n_dropped)
