"""Regression on weighted, clustered rows, with design-based standard errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.design.matrix import Design, build_design
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Estimates, Floats, Inferential
from pyimpl.models.families import Family, as_family
from pyimpl.models.fits import GlmFit, Prediction
from pyimpl.models.glm import fit_design
from pyimpl.models.sandwich import cluster_totals, influence, outer_sum
from pyimpl.propensity.sorting import Integers
from pyimpl.propensity.survey_variance import (
    Strata,
    read_replicates,
    read_strata,
    replicate_covariance,
)


@dataclass(frozen=True, eq=False, repr=False)
class SurveyFit(Inferential):
    """The result of ``svyglm``. ``model`` is the fit with the same design-based ``estimates``."""

    estimates: Estimates
    model: GlmFit
    n_clusters: int
    n_dropped: int

    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "link",
        se_fit: bool = True,
        total: float | None = None,
    ) -> Any:
        """As for ``glm``. With ``total``, a population's size, each row of ``newdata`` holds that
        population's sums of the covariates, and the prediction is its sum of the response.
        """
        model = self.model
        if total is None:
            return model.predict(newdata, type=type, se_fit=se_fit)
        checks.choice(type, "type", ("link", "response"))
        if newdata is None or model.family.link != "identity" or model.offset is not None:
            raise ArgumentError("total needs newdata, the identity link and no offset")
        x = model.design.rebuild(newdata).x.copy()
        x[:, : int(model.design.has_intercept)] = checks.positive(total, "total")
        sums = x @ np.nan_to_num(self.estimates.estimate)
        sums[model.undetermined(x)] = np.nan
        errors = np.sqrt(np.einsum("ij,ij->i", *model.quadratic_halves(x))) + 0 * sums
        return Prediction(sums, errors) if checks.flag(se_fit, "se_fit") else sums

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
    strata: Any = None,
    fpc: Any = None,
    repweights: Any = None,
    scale: float | None = None,
    rscales: Any = None,
    mse: bool = False,
    degf: float | None = None,
    family: str | Family = "gaussian",
    link: str | None = None,
    **others: Any,
) -> SurveyFit:
    """R's ``svyglm(formula, svydesign(~cluster, weights = ~weights, data = data), family)``.

    The covariance is G / (G − 1) times the outer sum of the G clusters' centred influences
    (Lumley 2004, "Analysis of complex survey samples"), and intervals use t on G − p degrees of
    freedom. Without ``cluster``, each row is one. The weights are taken as known.

    Args:
        strata, fpc: As in ``svydesign``: that sum is taken within each stratum, and multiplied by
            the share of its clusters that were not sampled. Each further stratum costs a degree
            of freedom.
        repweights, scale, rscales, mse: As in ``svrepdesign(type = "other")``, in place of a
            design: the covariance is the spread of refits with each replicate's full weights.
        degf: The replicates' degrees of freedom; by default their rank less 1.

    >>> from pyimpl.datasets import load
    >>> fit = svyglm("low ~ smoke", load("birthwt"), weights="lwt", family="quasibinomial")
    >>> fit.estimates.df.tolist()
    [187.0, 187.0]
    """
    checks.no_others("svyglm", others)
    design = build_design(formula, data)
    frame, (rows, columns) = design.data, design.x.shape
    if columns > rows:
        raise DataError(f"the model has {columns} columns, but only {rows} rows")
    given = np.ones(len(frame)) if weights is None else frames.weights(weights, "weights", frame)
    chosen = as_family(family, link)
    if repweights is not None:
        if weights is None or any(each is not None for each in (cluster, strata, fpc)):
            raise ArgumentError("repweights needs weights, and replaces cluster, strata and fpc")
        replicates = read_replicates(frame, repweights)
        model: GlmFit = fit_design(
            design, family=chosen, weights=(given / given.mean())[design.rows]
        )
        covariance = replicate_covariance(model, replicates, scale, rscales, mse)
        units = (
            np.linalg.matrix_rank(replicates, rtol=1e-8)
            if degf is None
            else checks.positive(degf, "degf") + 1
        )
        return _result(model, covariance, units, len(replicates))
    if mse or any(each is not None for each in (scale, rscales, degf)):
        raise ArgumentError("scale, rscales, mse and degf go with repweights")
    codes = None if cluster is None else frames.group_codes(cluster, "cluster", frame)[0]
    is_simple = strata is None and fpc is None
    layout = None if is_simple else read_strata(frame, codes, strata, fpc)
    return fit_survey(design, chosen, given, codes, layout)


def fit_survey(
    design: Design,
    family: Family,
    weights: Floats,
    codes: Integers | None,
    strata: Strata | None = None,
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
    if strata is None:
        overall = totals.sum(axis=1)
        spread = outer_sum(totals) - np.outer(overall, overall) / sampled
        return _result(model, spread * sampled / (sampled - 1), present, present)
    of_unit = of_row = strata.codes[design.rows]
    if codes is not None:
        met, first = np.unique(codes, return_index=True)
        totals, of_unit = totals[:, met], of_row[first]
    free = present - len(np.unique(of_row[weights > 0])) + 1
    return _result(model, strata.covariance(totals, of_unit), free, present)


def _result(model: GlmFit, covariance: Floats, free: Any, units: Any) -> SurveyFit:
    if model.df_residual < 1:
        raise DataError(
            f"the model has {model.rank} columns for {model.nobs} weighted rows, so it fits them "
            "exactly and leaves nothing to estimate standard errors from"
        )
    df = free - model.rank if free > model.rank else np.nan
    estimates = Estimates(
        model.design.names, model.estimates.estimate, model.blanked(covariance), df=df
    )
    fit = replace(model, estimates=estimates, supplied_covariance=True)
    return SurveyFit(estimates, fit, int(units), model.design.n_dropped)
