"""The targeting step: tilt the outcome model until it solves the efficient score equations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from pyimpl.design.frames import Integers
from pyimpl.errors import DataError, FitError
from pyimpl.estimates import Floats
from pyimpl.models import irls
from pyimpl.models.means import mean_slopes
from pyimpl.models.means import means as inverse_link
from pyimpl.targeted.regression import FAMILIES, fit_canonical
from pyimpl.targeted.sample import Sample

Bounds = tuple[float, float]

# A standard error that is off by less than this costs at most 2.5 points of coverage.
_NOTABLE_STRETCH = 1.1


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
        y = np.clip(sample.y, *qbounds)
        low, high = np.nanmin(y), np.nanmax(y)
        if low == high:
            raise DataError(f"y does not vary once it is clipped to qbounds, {qbounds}")
        y -= low
        y /= high - low
        limits = (min(alpha, 1 - alpha), max(alpha, 1 - alpha))
        return cls(np.fmax(y, 0.0, out=y), low, high - low, qbounds, limits, "binomial")

    @classmethod
    def as_measured(cls, sample: Sample, qbounds: Bounds | None, family: str) -> Outcome:
        limits = qbounds or (-np.inf, np.inf)
        return cls(np.nan_to_num(sample.y), 0.0, 1.0, limits, limits, family)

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
        if self.family == "poisson":
            return np.log(means)
        odds = 1 - means
        return np.log(np.divide(means, odds, out=odds), out=odds)


@dataclass(frozen=True, eq=False)
class Arms:
    """What targeting needs. Each field is 2 by n: the control arm, then the treated one.

    ``eta`` is the initial prediction on the link scale. ``chance`` is the probability of being
    observed in that arm, ``g`` is the same within its bounds, and ``seen`` is 1 for rows that were.
    """

    eta: Floats
    chance: Floats
    g: Floats
    seen: Floats

    def take(self, rows: Integers) -> Arms:
        return Arms(self.eta[:, rows], self.chance[:, rows], self.g[:, rows], self.seen[:, rows])


@dataclass(frozen=True, eq=False)
class Targeted:
    """Each arm's tilt, and its targeted predictions and mean on the original scale.

    ``stretch`` is the ``bound_stretch`` of each arm.
    """

    epsilon: Floats
    qstar: Floats
    means: Floats
    stretch: Floats


def target(outcome: Outcome, arms: Arms, weights: Floats, gwt: float, like_r: bool) -> Targeted:
    """Regress the outcome on 1(A = a) / g_a, with the initial predictions as an offset.

    Unless ``gwt`` is 0, the covariate is 1(A = a), and the weights are multiplied by gwt / g_a.
    """
    clever = arms.seen / arms.g
    counted = np.add(*(gwt * clever if gwt else arms.seen))
    counted *= weights
    family, link = FAMILIES[outcome.family]
    offset = np.where(arms.seen[1] == 1, arms.eta[1], arms.eta[0])
    fit = fit_canonical(arms.seen if gwt else clever, outcome.y, family, counted, offset, like_r)
    if fit.status == irls.FAILED:
        raise FitError("the targeting regression could not be fitted")
    epsilon = np.where(np.isnan(fit.coefficients), 0.0, fit.coefficients)
    eta = np.divide(epsilon[:, None], 1.0 if gwt else arms.g, out=clever)
    eta += arms.eta
    stretch = np.ones(2)
    if (arms.chance != arms.g).any():
        pull = mean_slopes(link, eta.ravel()).reshape(eta.shape) * weights
        stretch = bound_stretch(pull if gwt else pull / arms.g, arms.chance, arms.g)
    qstar = outcome.original(inverse_link(link, eta.ravel()).reshape(eta.shape))
    return Targeted(epsilon, qstar, qstar @ weights / len(weights), stretch)


def bound_stretch(pull: Floats, chance: Floats, bounded: Floats) -> Floats:
    """How much further a residual moves each arm's mean than its bounded weight says.

    ``pull`` is the derivative of a row's part of the mean in the tilt. The tilt is fitted to the
    rows that are seen, whose weights 1 / bounded add up to only chance / bounded of a row each.
    So by the delta method the residuals count Σ pull / Σ pull chance / bounded times. A factor
    within a tenth of 1 is taken as 1, which keeps R's variance wherever that is nearly right.
    """
    fitted_to = np.vecdot(pull, chance / bounded)
    stretch = np.divide(pull.sum(axis=1), fitted_to, out=np.ones(len(pull)), where=fitted_to > 0)
    return np.where((stretch > _NOTABLE_STRETCH) | (stretch < 1 / _NOTABLE_STRETCH), stretch, 1.0)


def contrasts(means: Floats, ratios: bool) -> dict[str, float]:
    """The effects that follow from the two arms' means. Ratios are logs."""
    control, treated = means
    values = {"EY1": treated, "EY0": control, "ATE": treated - control}
    if ratios:
        with np.errstate(divide="ignore", invalid="ignore"):
            values["RR"] = np.log(treated / control)
            values["OR"] = special.logit(treated) - special.logit(control)
    return values


def arm_curves(
    outcome: Outcome, arms: Arms, fit: Targeted, weights: Floats, stretched: bool
) -> Floats:
    """The influence curve of each arm's mean."""
    curves = outcome.original(outcome.y) - fit.qstar
    curves *= arms.seen
    curves /= arms.g
    if stretched:
        curves *= fit.stretch[:, None]
    curves += fit.qstar
    curves -= fit.means[:, None]
    curves *= weights
    return curves


def contrast_curves(
    by_arm: Floats, means: Floats, ratios: bool, uncentred: Floats | None
) -> dict[str, Floats]:
    """The influence curves of ``contrasts``, by the delta method.

    R leaves the means in the log odds ratio's curve, multiplied by the ``uncentred`` weights.
    """
    control, treated = by_arm
    curves = {"EY1": treated, "EY0": control, "ATE": treated - control}
    if ratios:
        with np.errstate(divide="ignore", invalid="ignore"):
            odds_slopes = np.array([-1, 1]) / (means * (1 - means))
            curves["RR"] = (np.array([-1, 1]) / means) @ by_arm
            curves["OR"] = odds_slopes @ by_arm
        if uncentred is not None:
            curves["OR"] += uncentred * (odds_slopes @ means)
    return curves
