"""The L-table's model: outcome, treatment and confounder as one trivariate normal.

The treatment is its latent variable cut at a threshold, and so is a binary outcome. The observed
effect fixes their correlation; the adjusted effect is the large-sample limit of the treatment's
coefficient once the confounder U joins the regression.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pyimpl.models.irls import FAILED, NONE, irls
from pyimpl.models.links import BINOMIAL, LOGIT, PROBIT
from pyimpl.sensitivity.bivariate import (
    both_from_odds_ratio,
    correlation_giving,
    density,
    joint_cdf,
)

MODELS = ("logistic", "probit", "linear")
_REACH = 8.0
_FINEST = 0.004
_COLUMNS = np.arange(3)


@dataclass(frozen=True)
class LatentModel:
    """``p_outcome`` is None for a continuous outcome, whose SD is ``sd_outcome``."""

    kind: str
    effect: float
    p_treatment: float
    p_outcome: float | None
    sd_outcome: float
    rho_yt: float

    @staticmethod
    def explaining(
        kind: str, effect: float, p_treatment: float, p_outcome: float | None, sd_outcome: float
    ) -> LatentModel:
        """The model whose unadjusted odds ratio, probit coefficient or difference is ``effect``.

        If no model has that effect, ``rho_yt`` is NaN and no correlations are feasible.
        """
        p, variance = p_treatment, p_treatment * (1 - p_treatment)
        if p_outcome is None:
            rho = effect * variance / (sd_outcome * density(special.ndtri(p)))
        else:
            if kind == "logistic":
                both = both_from_odds_ratio(effect, p, p_outcome)
            elif kind == "probit":
                both = _both_from_probit(effect, p, p_outcome)
            else:
                both = p * p_outcome + effect * variance
            possible = max(p + p_outcome - 1, 0) < both < min(p, p_outcome)
            rho = correlation_giving(both, p, p_outcome) if possible else 1.0
        rho = float(rho) if abs(rho) < 1 else math.nan
        return LatentModel(kind, effect, p, p_outcome, sd_outcome, rho)

    def feasible_rho_yu(self, rho_tu: float) -> tuple[float, float]:
        """The open interval in which the three correlations are positive definite."""
        reach = math.sqrt((1 - self.rho_yt**2) * max(1 - rho_tu**2, 0))
        return self.rho_yt * rho_tu - reach, self.rho_yt * rho_tu + reach

    def adjusted(self, rho_tu: float, rho_yu: float) -> float:
        """The effect adjusted for U; NaN where the correlations are infeasible."""
        low, high = self.feasible_rho_yu(rho_tu)
        if not low < rho_yu < high:
            return math.nan
        if self.kind == "linear" or self.p_outcome is None:
            return self._least_squares(rho_tu, rho_yu)
        coefficient = self._by_quadrature(rho_tu, rho_yu, self.p_outcome)
        return float(np.exp(coefficient)) if self.kind == "logistic" else coefficient

    def _least_squares(self, rho_tu: float, rho_yu: float) -> float:
        per_rho_tu, per_rho_yu = self._covariances_per_rho
        with_treatment, variance = rho_tu * per_rho_tu, self.p_treatment * (1 - self.p_treatment)
        return float(
            (self.effect * variance - rho_yu * per_rho_yu * with_treatment)
            / (variance - with_treatment**2)
        )

    @cached_property
    def _covariances_per_rho(self) -> tuple[float, float]:
        """U's covariances with the treatment and the outcome, over its latent correlations."""
        p_outcome = self.p_outcome
        outcome = self.sd_outcome if p_outcome is None else density(special.ndtri(p_outcome))
        return float(density(special.ndtri(self.p_treatment))), float(outcome)

    def _by_quadrature(self, rho_tu: float, rho_yu: float, p_outcome: float) -> float:
        """Fit the outcome's chance in each arm at each of a grid of values of U."""
        left_t, left_y = math.sqrt(1 - rho_tu**2), math.sqrt(1 - rho_yu**2)
        partial = (self.rho_yt - rho_tu * rho_yu) / (left_t * left_y)
        if not abs(partial) < 1:
            return math.nan
        # The trapezoid rule converges geometrically once its step resolves the sharpest turn.
        # Gauss-Hermite nodes are too far apart for that at high correlations.
        apart = abs(rho_tu / left_t - math.copysign(1, partial) * rho_yu / left_y)
        turn = min(left_t, left_y, math.sqrt(1 - partial**2) * 2 / max(apart, 1))
        step = max(0.25 * turn, _FINEST)
        u = step * np.arange(-(_REACH // step), _REACH // step + 1)
        a = (special.ndtri(self.p_treatment) + rho_tu * u) / left_t
        b = (special.ndtri(p_outcome) + rho_yu * u) / left_y
        both = joint_cdf(a, b, partial)
        arm = special.ndtr(np.concatenate([-a, a]))
        events = np.concatenate([special.ndtr(b) - both, both])
        risk = np.clip(events / np.maximum(arm, 1e-300), 0, 1)
        design = np.ones((3, 2 * len(u)))
        design[1, : len(u)], design[2] = 0, np.tile(u, 2)
        weights = arm * density(design[2])
        link = LOGIT if self.kind == "logistic" else PROBIT
        beta = np.zeros(3)
        for _ in range(200):
            # One step a call, since a small change in deviance leaves only half of the digits.
            fit = irls(design, risk, weights, NONE, _COLUMNS, beta, BINOMIAL, link, False, 1e-8, 1)
            change, beta = abs(fit.coefficients - beta).max(), fit.coefficients
            if fit.status == FAILED or not np.isfinite(change):
                break
            if change < 1e-10 * (1 + abs(beta).max()):
                return float(beta[1])
        return math.nan


def _both_from_probit(coefficient: float, p_treatment: float, p_outcome: float) -> float:
    from scipy.optimize import brentq

    def excess(intercept: float) -> float:
        risks = special.ndtr([intercept, intercept + coefficient])
        return float(risks @ [1 - p_treatment, p_treatment] - p_outcome)

    reach = 40 + abs(coefficient)
    return float(
        p_treatment * special.ndtr(brentq(excess, -reach, reach, xtol=1e-15) + coefficient)
    )
