"""The proportional-odds model, logit P(Y <= k) = cut_k - x'b, on arrays.

McCullagh (1980), "Regression models for ordinal data". The fit starts and stops where
``MASS::polr`` does.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.models.bfgs import minimize_bfgs
from pyimpl.models.irls import CONVERGED, fit_arrays

# The outer cuts lie this far from the linear predictor, in place of infinity.
_FAR = 100.0


@dataclass(frozen=True, eq=False)
class ProportionalOdds:
    """Slopes, NaN where aliased, and the increasing cuts between the classes."""

    slopes: Floats
    cuts: Floats
    deviance: float
    converged: bool

    def cumulative(self, xt: Floats) -> Floats:
        """P(Y <= k) for every class but the last: classes by rows."""
        return special.expit(self.cuts[:, None] - np.nan_to_num(self.slopes) @ xt[1:])


def fit_proportional_odds(
    xt: Floats, codes: NDArray[np.int64], classes: int, weights: Floats
) -> ProportionalOdds:
    """Fit classes 0, 1, ... on a transposed design whose first row is the intercept.

    >>> fit = fit_proportional_odds(np.ones((1, 4)), np.array([0, 1, 1, 2]), 3, np.ones(4))
    >>> fit.cuts.round(3)  # the logits of 1/4 and 3/4
    array([-1.099,  1.099])
    """
    if classes < 3:
        raise FitError("a proportional-odds model needs at least three classes")
    # The start is a logistic fit at the middle cut, with the others spaced as for equal classes.
    middle = classes // 2
    halves = fit_arrays(xt, codes >= middle, weights=weights)
    if halves.status != CONVERGED:
        raise FitError("the logistic fit that starts the proportional-odds model did not converge")
    spacing = special.logit(np.arange(1, classes) / classes)
    cuts = spacing - spacing[middle - 1] - halves.coefficients[0]
    slopes = halves.coefficients[1:]
    kept = ~np.isnan(slopes)
    likelihood = _Likelihood(xt[1:][kept], codes, classes, weights)
    start = np.concatenate([slopes[kept], cuts[:1], np.log(np.diff(cuts))])
    found = minimize_bfgs(likelihood.loss, start)
    slopes[kept], gaps = likelihood.split(found.parameters)
    return ProportionalOdds(slopes, np.cumsum(gaps), 2 * found.value, found.converged)


class _Likelihood:
    """Its parameters are the slopes, the first cut, and the logs of the gaps to the later cuts."""

    def __init__(self, xt: Floats, codes: NDArray[np.int64], classes: int, weights: Floats) -> None:
        # With the rows in class order, each cut applies to one run of them.
        order = np.argsort(codes.astype(np.uint16), kind="stable")
        self.xt, self.weights = xt.take(order, axis=1), weights[order]
        self.counts = np.bincount(codes, minlength=classes)
        self.above = (codes[order] > np.arange(classes - 1)[:, None]).astype(np.float64)
        self.cuts = np.array([-np.inf, *np.zeros(classes - 1), np.inf])
        self.own = (codes[order] == np.arange(classes - 1)[:, None]).astype(np.float64)

    def split(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The slopes; and the first cut followed by the gaps."""
        width = len(self.xt)
        gaps = parameters[width:].copy()
        gaps[1:] = np.exp(gaps[1:])
        return parameters[:width], gaps

    def loss(self, parameters: Floats) -> tuple[float, Floats]:
        """The negative log-likelihood and its gradient."""
        slopes, gaps = self.split(parameters)
        self.cuts[1:-1] = gaps.cumsum()
        eta = slopes @ self.xt
        upper_odds = np.exp(np.maximum(eta - self.cuts[1:].repeat(self.counts), -_FAR))
        lower_odds = np.exp(np.minimum(eta - self.cuts[:-1].repeat(self.counts), _FAR))
        upper, lower = 1 / (1 + upper_odds), 1 / (1 + lower_odds)
        mass = upper - lower
        if not mass.min() > 0:
            return np.inf, parameters
        scale = self.weights / mass
        upper_pull = upper_odds * upper * upper * scale
        pull = upper_pull - lower_odds * lower * lower * scale
        # A gap moves both cuts of the classes above it, and the upper cut of its own.
        by_gap = -(self.above @ pull + self.own @ upper_pull)
        by_gap[1:] *= gaps[1:]
        # The last bits of the loss decide the optimiser's last step, and R sums in long doubles.
        loss = -float((self.weights * np.log(mass)).sum(dtype=np.longdouble))
        return loss, np.concatenate([self.xt @ pull, by_gap])
