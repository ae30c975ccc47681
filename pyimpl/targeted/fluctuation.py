"""The targeting step: tilt the outcome model until it solves the efficient score equations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from pyimpl.design.frames import Integers
from pyimpl.errors import DataError, FitError
from pyimpl.estimates import Floats
from pyimpl.models import irls, links
from pyimpl.targeted.regression import FAMILIES, fit_canonical
from pyimpl.targeted.sample import Sample

Bounds = tuple[float, float]
Rows = Integers | slice


@dataclass(frozen=True, eq=False)
class Outcome:
    """The outcome on its working scale: ``low + width * y`` is on the original one.

    ``y`` is 0 where it is missing. ``limits`` bound the initial predictions on the working scale,
    and ``qbounds`` on the original one. ``family`` is that of the targeting regression.
    """

    y: Floats
    low: float
    width: float
    qbounds: Bounds
    limits: Bounds
    family: str

    @classmethod
    def on_unit_interval(cls, sample: Sample, qbounds: Bounds | None, alpha: float) -> Outcome:
        """Clip to ``qbounds``, then map the range that is left to [0, 1]."""
        if qbounds is None:
            seen = sample.y[sample.delta == 1]
            least, most = seen.min(), seen.max()
            qbounds = (least - 0.01 * abs(least), most + 0.01 * abs(most))
        clipped = np.clip(sample.y, *qbounds)
        low, high = np.nanmin(clipped), np.nanmax(clipped)
        if low == high:
            raise DataError(f"y does not vary once it is clipped to qbounds, {qbounds}")
        y = _without_nan((clipped - low) / (high - low))
        limits = (min(alpha, 1 - alpha), max(alpha, 1 - alpha))
        return cls(y, low, high - low, qbounds, limits, "binomial")

    @classmethod
    def as_measured(cls, sample: Sample, qbounds: Bounds | None, family: str) -> Outcome:
        limits = qbounds or (-np.inf, np.inf)
        return cls(_without_nan(sample.y.copy()), 0.0, 1.0, limits, limits, family)

    def working(self, means: Floats) -> Floats:
        """Predictions on the original scale, taken to the working one."""
        return (np.clip(means, *self.qbounds) - self.low) / self.width

    def original(self, means: Floats) -> Floats:
        return means if (self.low, self.width) == (0, 1) else self.low + self.width * means

    def link(self, means: Floats) -> Floats:
        if self.family == "gaussian":
            return means
        if self.family == "poisson" and (means <= 0).any():
            raise DataError("the predictions of a poisson outcome must be positive")
        return np.log(means / (1 - means) if self.family == "binomial" else means)


def _without_nan(values: Floats) -> Floats:
    values[np.isnan(values)] = 0.0
    return values


@dataclass(frozen=True, eq=False)
class Arms:
    """What targeting needs. Each field is 2 by n: the control arm, then the treated one.

    ``eta`` is the initial prediction on the link scale, ``g`` the bounded probability of being
    observed in that arm, and ``seen`` is 1 for the rows that were.
    """

    eta: Floats
    g: Floats
    seen: Floats

    def take(self, rows: Rows) -> Arms:
        return Arms(self.eta[:, rows], self.g[:, rows], self.seen[:, rows])


@dataclass(frozen=True, eq=False)
class Targeted:
    """Each arm's tilt, targeted predictions, mean and influence curve, on the original scale."""

    epsilon: Floats
    qstar: Floats
    means: Floats
    curves: Floats


def target(
    outcome: Outcome, arms: Arms, rows: Rows, weights: Floats, gwt: float, like_r: bool
) -> Targeted:
    """Regress the outcome on 1(A = a) / g_a, with the initial predictions as an offset.

    Unless ``gwt`` is 0, the covariate is 1(A = a), and the weights are multiplied by gwt / g_a.
    """
    arms, y = arms.take(rows), outcome.y[rows]
    clever = arms.seen / arms.g
    control, treated = gwt * clever if gwt else arms.seen
    family, link = FAMILIES[outcome.family]
    offset = np.where(arms.seen[1] == 1, arms.eta[1], arms.eta[0])
    covariates = arms.seen if gwt else clever
    fit = fit_canonical(covariates, y, family, weights * (control + treated), offset, like_r)
    if fit.status == irls.FAILED:
        raise FitError("the targeting regression could not be fitted")
    epsilon = np.nan_to_num(fit.coefficients)
    eta = arms.eta + (epsilon[:, None] if gwt else epsilon[:, None] / arms.g)
    qstar = outcome.original(links.inverse_link(link, eta.ravel())[0].reshape(eta.shape))
    means = qstar @ weights / len(weights)
    curves = outcome.original(y) - qstar
    curves *= clever
    curves += qstar
    curves -= means[:, None]
    curves *= weights
    return Targeted(epsilon, qstar, means, curves)


def contrasts(means: Floats, ratios: bool) -> dict[str, float]:
    """The effects that follow from the two arms' means. Ratios are logs."""
    control, treated = means
    values = {"EY1": treated, "EY0": control, "ATE": treated - control}
    if ratios:
        with np.errstate(divide="ignore", invalid="ignore"):
            values["RR"] = np.log(treated / control)
            values["OR"] = special.logit(treated) - special.logit(control)
    return values


def contrast_curves(fit: Targeted, ratios: bool, uncentred: Floats | None) -> dict[str, Floats]:
    """The influence curves of ``contrasts``, by the delta method.

    R leaves the means in the log odds ratio's curve, multiplied by the ``uncentred`` weights.
    """
    control, treated = fit.curves
    curves = {"EY1": treated, "EY0": control, "ATE": treated - control}
    if ratios:
        with np.errstate(divide="ignore", invalid="ignore"):
            odds_slopes = np.array([-1, 1]) / (fit.means * (1 - fit.means))
            curves["RR"] = (np.array([-1, 1]) / fit.means) @ fit.curves
            curves["OR"] = odds_slopes @ fit.curves
        if uncentred is not None:
            curves["OR"] += uncentred * (odds_slopes @ fit.means)
    return curves
