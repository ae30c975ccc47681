"""``SL.gam``: an additive model by local scoring and backfitting (Hastie and Tibshirani, 1990)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.learners.codings import Coding
from pyimpl.learners.interface import Fitted, Training, by_column, varying_columns
from pyimpl.learners.linear import codes
from pyimpl.learners.smoother import Smoother, Spline, six_digits
from pyimpl.models import links
from pyimpl.models.irls import fit_arrays
from pyimpl.rng.stream import RStream

_MOST_ITERATIONS = 50
_TOLERANCE = 1e-7
# Makes the least-squares kernel drop a column that others explain to 1e-7, as R's gam does.
_ALIASING_EPSILON = 1e-4


@dataclass(frozen=True, eq=False)
class _AdditiveModel:
    """A straight line in each of ``columns``, and a spline added to each of the first few."""

    columns: NDArray[np.int64]
    coefficients: Floats
    splines: list[Spline]
    link: int

    def __call__(self, x: Floats) -> Floats:
        xt = by_column(x)[self.columns]
        eta = self.coefficients[0] + self.coefficients[1:] @ xt
        for spline, values in zip(self.splines, xt, strict=False):
            eta += spline(values)
        return links.inverse_link(self.link, eta)[0]


def fit_additive(
    training: Training, new_x: Floats, stream: RStream, *, deg_gam: float = 2.0, cts_num: int = 4
) -> Fitted:
    """Smooth each column that has over ``cts_num`` values; keep the others straight.

    An ordered factor with that many is smoothed over its levels' positions.
    """
    training.require_weight("gam")
    family, link = codes(training)
    unsmoothed = [
        factor
        for factor in training.factors
        if factor.kind != "ordered" or len(np.unique(training.x[:, factor.column])) <= cts_num
    ]
    coding = Coding.with_intercept(unsmoothed)
    training = coding.expand(training)
    raw, varying = by_column(training.x), varying_columns(training.x)
    curved = np.array([len(np.unique(raw[j])) > cts_num for j in varying], dtype=bool)
    columns, count = np.concatenate([varying[curved], varying[~curved]]), int(curved.sum())
    y, prior = training.y.copy(), training.weights.copy()
    xt = np.concatenate([np.ones((1, len(y))), raw[columns]])
    xt[1 : 1 + count] = six_digits(xt[1 : 1 + count])
    smoothers = [Smoother(values, deg_gam) for values in xt[1 : 1 + count]]

    bends = np.zeros((count, len(y)))
    eta, unit = np.empty(len(y)), np.empty(len(y))
    links.fill_start(family, link, False, y, prior, eta)
    deviance = np.inf
    for iteration in range(_MOST_ITERATIONS + 1):
        mu, slope = links.inverse_link(link, eta)
        links.fill_unit_deviances(family, False, y, mu, unit)
        previous, deviance = deviance, float(prior @ unit)
        if not np.isfinite(deviance):
            raise FitError("gam found no fit with a finite deviance")
        settled = iteration > 0 and abs(previous - deviance) <= _TOLERANCE * (previous + 0.1)
        if settled or iteration == _MOST_ITERATIONS:
            break
        response, weights = eta + (y - mu) / slope, np.empty(len(y))
        links.fill_working(family, y, prior, mu, slope, weights, unit)
        coefficients, eta = _backfit(xt, response, weights, smoothers, bends)

    # R predicts from a fresh smooth of each term's partial residuals.
    splines = []
    for smoother, bend in zip(smoothers, bends, strict=True):
        smoother.rewind()
        splines.append(smoother.spline(response - eta + bend))
    return Fitted.at(new_x, coding.before(_AdditiveModel(columns, coefficients, splines, link)))


def _backfit(
    xt: Floats, response: Floats, weights: Floats, smoothers: list[Smoother], bends: Floats
) -> tuple[Floats, Floats]:
    """Fit all straight lines together, then each term's bend in turn, until the bends rest."""
    root = fit_arrays(
        xt, response, family=links.GAUSSIAN, weights=weights, epsilon=_ALIASING_EPSILON
    ).root
    basis = root.T @ xt
    projector = basis * weights
    for smoother in smoothers:
        smoother.weigh(weights)
    total, scores = bends.sum(axis=0), np.zeros(len(xt))
    spare, terms = np.empty(len(response)), list(zip(smoothers, bends, strict=True))
    residuals = response
    for sweep in range(_MOST_ITERATIONS):
        scores += projector @ (residuals - total)
        residuals = response - scores @ basis
        unexplained, moved = residuals.copy(), 0.0
        for smoother, bend in terms:
            if sweep == 1:
                smoother.settle()
            moved += smoother.update(unexplained, spare, bend, total)
        if moved <= _TOLERANCE**2 * (weights @ total**2):
            break
    return root @ scores, response - unexplained + total
