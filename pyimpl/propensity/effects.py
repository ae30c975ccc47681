"""From a matched or weighted sample to marginal effects of the treatment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.matrix import Design, build_design
from pyimpl.design.syntax import quoted
from pyimpl.errors import ArgumentError, DataError, FitError
from pyimpl.estimates import Estimates, Floats, Inferential, Scale
from pyimpl.marginal.averages import average_prediction
from pyimpl.marginal.scenes import as_kernel_values
from pyimpl.models.families import Family, as_family
from pyimpl.models.fits import GlmFit
from pyimpl.models.irls import NONE
from pyimpl.models.links import BINOMIAL, POISSON
from pyimpl.propensity.balance import is_binary
from pyimpl.propensity.samples import AdjustedSample
from pyimpl.propensity.sorting import Flags
from pyimpl.propensity.survey import SurveyFit, fit_survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHORT_OF_LIMIT = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class TreatmentEffect(Inferential):
    """Marginal ``estimates``, and the outcome model in ``fit``."""

    estimates: Estimates
    treatment: str
    estimand: str
    fit: SurveyFit

    @property
    def coefficients(self) -> Estimates:
        """The outcome model's conditional coefficients, as ``svyglm`` gives them."""
        return self.fit.estimates

    @property
    def n_dropped(self) -> int:
        return self.fit.n_dropped

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """A forest plot of the ratios; of the difference where there are none."""
        from pyimpl.plots.forest import forest_plot

        names = self.estimates.names
        return forest_plot(self.estimates.select(names[3:] or names[2:]), ax=ax)

    def _heading(self) -> str:
        return f"Marginal effects ({self.estimand}) from {self.fit.model.design.formula}"

    def _notes(self) -> Sequence[str]:
        return self.fit._notes()


def treatment_effect(
    sample: AdjustedSample,
    outcome: str,
    *,
    family: str | Family | None = None,
    link: str | None = None,
    adjust_for_score: bool = False,
) -> TreatmentEffect:
    """Fit the outcome by ``svyglm``, and average its predictions over the target population.

    EY1 and EY0 are the weighted means of the predictions with everyone treated, and untreated. A
    binary outcome adds RD = EY1 − EY0, RR and OR; a count adds the difference MD and RR; any other,
    MD. Standard errors come by the delta method, and take each set of a match without replacement
    as a cluster. In R: ``svyglm`` on ``match_data``, then ``marginaleffects::avg_comparisons``.

    Args:
        sample: From ``matchit`` or ``propensity_weights``.
        outcome: A column's name, or a formula such as ``"y ~ treat * age"``.
        family: By default quasibinomial for a 0/1 outcome, and otherwise gaussian.
        adjust_for_score: Add the score to the outcome model, as ``distance``.

    >>> from pyimpl import datasets, propensity_weights
    >>> formula = "treat ~ age + educ + race + married + nodegree + re74 + re75"
    >>> weighted = propensity_weights(formula, datasets.load("lalonde"), estimand="ATM")
    >>> odds = treatment_effect(weighted, "re78 > 0 ~ treat").estimates.select(["OR"])
    >>> odds.estimate.round(4).item(), odds.std_error.round(4).item()
    (0.3621, 0.2665)
    """
    if not isinstance(sample, AdjustedSample):
        raise ArgumentError(
            f"sample must come from matchit or propensity_weights; got {type(sample).__name__}"
        )
    weights = sample.total_weights
    rows = np.flatnonzero(weights > 0)
    design = _design(sample, outcome, rows, checks.flag(adjust_for_score, "adjust_for_score"))
    treated = sample.treat[rows][design.rows] == 1
    if treated.all() or not treated.any():
        raise DataError(f"{design.response_name} is missing throughout one of the two groups")
    if isinstance(y := design.response, np.ndarray) and y.ndim == 1 and (y == y[0]).all():
        raise DataError(f"{design.response_name} is {y[0]:g} for every unit, so it has no effects")
    partners = sample.partners()
    codes = None
    if partners.matches is not None and partners.sets is not None:
        codes = pd.factorize(partners.sets[rows])[0]
    fit = fit_survey(design, as_family(family or _usual_family(design), link), weights[rows], codes)
    in_target = {"ATT": treated, "ATC": ~treated}.get(sample.estimand, True)
    population = weights[rows][design.rows] * in_target
    estimates = _contrasts(fit.model, sample.treatment, treated, population)
    return TreatmentEffect(estimates, sample.treatment, sample.estimand, fit)


def _design(sample: AdjustedSample, outcome: str, rows: Any, with_score: bool) -> Design:
    if not isinstance(outcome, str):
        raise ArgumentError("outcome must be a column's name or a formula")
    formula = outcome
    if "~" not in outcome:
        frames.column(sample.data, outcome)
        formula = f"{quoted(outcome)} ~ {quoted(sample.treatment)}"
    frame = sample.data.take(rows)
    frame[sample.treatment] = sample.treat[rows].astype(float)
    if with_score:
        if sample.distance is None:
            raise ArgumentError("adjust_for_score needs a sample that has scores")
        name = "distance"
        while name in frame.columns:
            name += "_"
        frame[name], formula = sample.distance[rows], f"{formula} + {name}"
    design = build_design(formula, frame)
    if design.response is None or sample.treatment not in design.data_variables:
        raise ArgumentError(
            f"the formula needs the outcome on its left and {quoted(sample.treatment)} on its right"
        )
    return design


def _usual_family(design: Design) -> str:
    response = design.response
    if isinstance(response, pd.Categorical):
        raise DataError(f"the outcome {design.response_name} must be numeric, or coded 0/1")
    return "quasibinomial" if response.ndim == 2 or is_binary(response) else "gaussian"


def _standardised_mean(
    model: GlmFit, treatment: str, value: float, population: Floats
) -> tuple[float, Floats]:
    """With its gradient in the coefficients."""
    design, beta = model.design, model.estimates.estimate
    change = design.changed(treatment, value)
    if np.isnan(beta).any():
        _check_estimable(design, change.columns, change.values, np.isnan(beta), population > 0)
    moved, offset = change.offset, design.offset
    shift = NONE if moved is None or offset is None else moved - offset
    return average_prediction(
        design.x.T, np.arange(len(beta)), np.nan_to_num(beta), model.linear_predictors, population,
        model.family.link_code, change.columns, as_kernel_values(change.values), shift,
    )  # fmt: skip


def _check_estimable(design: Design, columns: Any, values: Floats, aliased: Any, used: Any) -> None:
    """An aliased column must stay the same function of the others when the treatment is changed."""
    moved = design.x.copy()
    moved[:, columns] = values
    recipe = np.linalg.lstsq(design.x[:, ~aliased], design.x[:, aliased])[0]
    misfit = np.abs(moved[used][:, ~aliased] @ recipe - moved[used][:, aliased]).max(axis=0)
    if (broken := misfit > 1e-6 * np.maximum(np.abs(moved[:, aliased]).max(axis=0), 1e-6)).any():
        name = np.array(design.names)[aliased][broken][0]
        raise FitError(f"the effect is not identified: {name} is determined by the other terms")


def _at_its_limit(mean: float, gradient: Floats, outcomes: Floats) -> tuple[np.float64, Floats]:
    """In a group with no events, or nothing else, the fit stops just short of 0 or 1.

    A ratio would then measure only where it stopped, and look precise.
    """
    for limit in (0, 1):
        if abs(mean - limit) < _SHORT_OF_LIMIT and (outcomes == limit).all():
            return np.float64(limit), np.zeros_like(gradient)
    return np.float64(mean), gradient


def _contrasts(model: GlmFit, treatment: str, treated: Flags, population: Floats) -> Estimates:
    (m1, g1), (m0, g0) = (
        _at_its_limit(*_standardised_mean(model, treatment, value, population), model.y[arm])
        for value, arm in ((1.0, treated), (0.0, ~treated))
    )
    binary = model.family.code == BINOMIAL or is_binary(model.y)
    terms = {"EY1": (m1, g1), "EY0": (m0, g0), "RD" if binary else "MD": (m1 - m0, g1 - g0)}
    with np.errstate(divide="ignore", invalid="ignore"):
        if binary or model.family.code == POISSON:
            terms["RR"] = np.log(m1 / m0), g1 / m1 - g0 / m0
        if binary:
            odds_ratio = m1 * (1 - m0) / (m0 * (1 - m1))
            terms["OR"] = np.log(odds_ratio), g1 / (m1 * (1 - m1)) - g0 / (m0 * (1 - m0))
        jacobian = np.array([gradient for _, gradient in terms.values()])
        covariance = jacobian @ np.nan_to_num(model.estimates.covariance) @ jacobian.T
    scales: list[Scale] = ["log" if name in ("RR", "OR") else "identity" for name in terms]
    ranges = {"EY1": (0, 1), "EY0": (0, 1), "RD": (-1, 1)} if model.family.code == BINOMIAL else {}
    return Estimates(
        list(terms),
        [value for value, _ in terms.values()],
        covariance,
        df=model.estimates.df[0],
        scale=scales,
        bounds=[ranges.get(name, (-np.inf, np.inf)) for name in terms],
    )
