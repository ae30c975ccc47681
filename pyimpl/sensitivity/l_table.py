"""The L-table of an observed effect, from a publication or from a fitted result."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.design.matrix import Design
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Floats, frozen
from pyimpl.propensity.effects import TreatmentEffect
from pyimpl.rng.stream import Seed
from pyimpl.sensitivity import observed
from pyimpl.sensitivity.bivariate import biserial_factor
from pyimpl.sensitivity.latent_model import MODELS, LatentModel
from pyimpl.sensitivity.simulation import InterpolatedSurface, LTableGrid, simulate_grid
from pyimpl.sensitivity.table import LTable, correlations

_LABELS = np.arange(-9, 10) / 10
_MEASURES = {"logistic": "OR", "probit": "probit coefficient", "linear": "difference"}
_MODEL_OF_LINK = {"logit": "logistic", "probit": "probit", "identity": "linear"}
_MODEL_OF_TERM = {"OR": "logistic", **dict.fromkeys(["RD", "MD", "ATE"], "linear")}


def l_table(
    estimate: Any,
    *,
    conf_int: Any = None,
    p_treatment: float | None = None,
    p_outcome: float | None = None,
    sd_outcome: float | None = None,
    model: str | None = None,
    term: str | None = None,
    labels: str = "biserial",
    level: float = 0.95,
    rho_tu: Any = None,
    rho_yu: Any = None,
    as_published: bool = False,
    grid: LTableGrid | None = None,
    seed: Seed = None,
) -> LTable:
    """What an effect would be if an unmeasured confounder U were adjusted for.

    Duan et al., "Addressing unmeasured confounding bias with a prior knowledge guided approach".
    The latent outcome, the latent treatment and U are trivariate normal. The paper simulates
    from that model; by default this computes its large-sample limit.

    Args:
        estimate: An odds ratio (``model="logistic"``, the default), a probit coefficient
            ("probit") or a difference in risks or means ("linear"). Or a fitted result, of which
            ``term`` names the effect; it supplies what it knows of the other inputs.
        conf_int, level: The published interval, and its level.
        p_treatment, p_outcome: The shares treated, and with the outcome.
        sd_outcome: In place of ``p_outcome``, the SD of a continuous outcome.
        labels: What correlations with a binary variable mean: "biserial" (with its latent normal)
            or "point-biserial" (Pearson's, with the 0/1 variable itself).
        rho_tu, rho_yu: The table's columns and rows; by default -0.9 to 0.9 by 0.1.
        as_published: Run the paper's simulation, on ``grid`` and from ``seed``.

    >>> table = l_table(0.759, conf_int=(0.707, 0.814), p_treatment=0.457, p_outcome=0.251)
    >>> round(table.locate(rho_tu=0.586, rho_yu=0.055).estimate, 7)
    0.6271723
    """
    labels = checks.choice(labels, "labels", ("biserial", "point-biserial"))
    level = checks.probability(level, "level")
    if observed.estimates_of(estimate) is None:
        model = checks.choice("logistic" if model is None else model, "model", MODELS)
        value, limits = observed.published(estimate, conf_int, term, ratio=model == "logistic")
    else:
        model, value, limits, known = _from_result(estimate, term, conf_int, model, level)
        p_treatment = known.get("p_treatment") if p_treatment is None else p_treatment
        if p_outcome is None and sd_outcome is None:
            p_outcome, sd_outcome = known.get("p_outcome"), known.get("sd_outcome")
    if p_treatment is None or (p_outcome is None) == (sd_outcome is None):
        raise ArgumentError("give p_treatment, and either p_outcome or sd_outcome")
    if p_outcome is None and model != "linear":
        raise ArgumentError(f"a {model} model has a binary outcome, so it needs p_outcome")
    p_treatment = checks.probability(p_treatment, "p_treatment")
    p_outcome = None if p_outcome is None else checks.probability(p_outcome, "p_outcome")
    spread = math.nan if sd_outcome is None else checks.positive(sd_outcome, "sd_outcome")
    effects = (value, *(limits or ()))
    latent = [
        LatentModel.explaining(model, each, p_treatment, p_outcome, spread) for each in effects
    ]
    if math.isnan(latent[0].rho_yt):
        raise ArgumentError(
            f"an effect of {value:g} is impossible for this outcome with {p_treatment:.1%} treated"
        )
    common = _MEASURES[model], effects, level, labels, latent[0].rho_yt

    if not checks.flag(as_published, "as_published"):
        if grid is not None or seed is not None:
            raise ArgumentError(
                "grid and seed belong to as_published=True; the exact form needs neither"
            )
        factors = [
            1.0 if labels == "biserial" or p is None else float(biserial_factor(p))
            for p in (p_treatment, p_outcome)
        ]
        exact = tuple(_ExactSurface(each, *factors) for each in latent)
        return LTable(*common, _axis(rho_tu, "rho_tu"), _axis(rho_yu, "rho_yu"), exact)

    if model != "logistic" or p_outcome is None:
        raise ArgumentError("the published procedure is for an odds ratio")
    if not isinstance(grid, LTableGrid) or rho_tu is not None or rho_yu is not None:
        raise ArgumentError(
            "as_published=True takes its correlations from grid=LTableGrid(rho_tu=..., rho_yu=...)"
        )
    centre = latent[0].rho_yt if grid.rho_yt is None else grid.rho_yt
    simulated = simulate_grid(grid, centre, p_treatment, p_outcome, seed)
    surfaces = tuple(InterpolatedSurface.around(each, simulated, grid, labels) for each in effects)
    return LTable(*common, surfaces[0].rho_tu, surfaces[0].rho_yu, surfaces, simulated)


@dataclass(frozen=True)
class _ExactSurface:
    """The latent model behind labels that are each a fixed multiple of its correlations."""

    model: LatentModel
    per_tu: float
    per_yu: float

    def __call__(self, rho_tu: float, rho_yu: float) -> float:
        return self.model.adjusted(rho_tu * self.per_tu, rho_yu * self.per_yu)


def _axis(values: Any, name: str) -> Floats:
    return frozen(_LABELS if values is None else np.unique(correlations(values, name)))


def _from_result(
    result: Any, term: str | None, conf_int: Any, model: str | None, level: float
) -> tuple[str, float, observed.Limits, dict[str, float]]:
    estimates = observed.estimates_of(result)
    assert estimates is not None
    usual = next(
        (
            name
            for name, kind in _MODEL_OF_TERM.items()
            if name in estimates.names and model in (None, kind)
        ),
        "",
    )
    chosen = observed.one_term(estimates, term, conf_int, usual)
    name, is_log = chosen.names[0], chosen.scale[0] == "log"
    fit = observed.model_of(result)
    own = _MODEL_OF_TERM.get(name) if fit is None else _MODEL_OF_LINK.get(fit.family.link)
    if own is None or model not in (None, own):
        known = (
            f"the effect of a {own} model"
            if own
            else "no odds ratio, probit coefficient or difference"
        )
        raise ArgumentError(
            f"{name} is {known}; otherwise pass its estimate and conf_int as numbers"
        )
    value, limits = observed.reported(chosen, level, exponentiate=own == "logistic" and not is_log)
    if isinstance(result, TreatmentEffect):
        return own, value, limits, _margins(result.fit.model, result.treatment)
    if fit is None:
        return own, value, limits, {}
    observed.check_contrast(fit, name)
    _check_overall(fit.design, name)
    return own, value, limits, _margins(fit, name)


def _check_overall(design: Design, name: str) -> None:
    own = next(term for term in design.terms if name in design.names[term.columns])
    for term in design.terms:
        if len(term.variables) > 1 and set(own.variables) <= set(term.variables):
            raise ArgumentError(
                f"the model has {term.label}, so {name} is not the whole sample's effect; "
                "pass the result of treatment_effect"
            )


def _margins(fit: Any, treatment: str) -> dict[str, float]:
    """The weighted share treated, and the outcome's share or SD, among the rows fitted."""
    design, weights = fit.design, fit.prior_weights / fit.prior_weights.sum()
    if treatment in design.names:
        column = design.x[:, design.names.index(treatment)]
    else:
        column = design.values(treatment)
    treated = frames.binary(column, f"the treatment {treatment}")
    mean = float(weights @ fit.y)
    known = {"p_treatment": float(weights @ treated)}
    if "binomial" in fit.family.name or np.isin(fit.y, (0, 1)).all():
        return known | {"p_outcome": mean}
    return known | {"sd_outcome": math.sqrt(weights @ (fit.y - mean) ** 2)}
