"""A cubic smoothing spline of given degrees of freedom, with the knots of R's gam package."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.learners import smoother_bands as bands
from pyimpl.models.brent import minimize_on_interval

# Distinct values, and the knots that they get; between these the log of the knots is linear.
_KNOT_SCHEDULE = ((50, 50), (200, 100), (800, 140), (3200, 200))


@dataclass(frozen=True, eq=False)
class Spline:
    """A cubic spline on [low, low + width], continued by straight lines."""

    knots: Floats
    coefficients: Floats
    low: float
    width: float

    def __call__(self, x: Floats) -> Floats:
        unit = (x - self.low) / self.width
        inside = np.clip(unit, 0.0, 1.0)
        first, basis = _local_basis(self.knots, inside)
        t, c = self.knots, self.coefficients
        slope = np.where(unit < 0, 3 * (c[1] - c[0]) / t[4], 3 * (c[-1] - c[-2]) / (1 - t[-5]))
        return (c[first[:, None] + np.arange(4)] * basis).sum(axis=1) + slope * (unit - inside)


class Smoother:
    """Smooths responses against one covariate. Call ``weigh`` first, and when weights change."""

    def __init__(self, x: Floats, df: float) -> None:
        values, self.places = np.unique(x, return_inverse=True)
        if len(values) < 4:
            raise FitError("a smooth term needs 4 values that differ in their first 6 digits")
        self.df, self.low, self.width = df, float(values[0]), float(values[-1] - values[0])
        self.points = (values - self.low) / self.width
        count = _knot_count(len(values))
        inner = self.points[np.arange(count) * (len(values) - 1) // (count - 1)]
        self.knots = np.concatenate([np.zeros(3), inner, np.ones(3)])
        self.first, self.basis = _local_basis(self.knots, self.points)
        self.roughness = np.zeros((count + 2, 4))
        bands.fill_roughness(self.knots, self.roughness)
        self.factor, self.coefficients = np.empty((count + 2, 4)), np.empty(count + 2)
        self.fitted, self.standard = np.empty((2, len(values)))
        self.inner_roughness = float(self.roughness[2:-3, 0].sum())

    def weigh(self, weights: Floats) -> None:
        """Search for the penalty whose smoother matrix has trace df + 1.

        As in R, the penalty left in force is the last one tried; ``settle`` moves to the best,
        and ``rewind`` moves back.
        """
        self.weights, self.gram = weights, np.zeros(self.factor.shape)
        if not bands.weigh(
            self.first, self.basis, self.points, self.places, weights, self.gram, self.standard
        ):
            raise FitError("a smooth term has one value among the rows with weight")
        self.unit = float(self.gram[2:-3, 0].sum()) / self.inner_roughness
        self.best = minimize_on_interval(self._miss, -1.5, 2.0, absolute=1e-4, relative=2e-8)
        self.last_tried = self.spar

    def settle(self) -> None:
        self._miss(self.best)

    def rewind(self) -> None:
        self._miss(self.last_tried)

    def update(self, unexplained: Floats, spare: Floats, bend: Floats, total: Floats) -> float:
        """One step of backfitting; see ``refit_bend``."""
        return bands.refit_bend(
            self.first, self.basis, self.factor, self.places, self.weights, self.standard,
            self.coefficients, self.fitted, unexplained, spare, bend, total,
        )  # fmt: skip

    def spline(self, response: Floats) -> Spline:
        bands.smooth(
            self.first, self.basis, self.factor, self.places, self.weights, response,
            self.coefficients, self.fitted,
        )  # fmt: skip
        return Spline(self.knots, self.coefficients.copy(), self.low, self.width)

    def _miss(self, spar: float) -> float:
        self.spar, penalty = spar, self.unit * 16.0 ** (6 * spar - 2)
        trace = bands.factorise(self.gram, self.roughness, penalty, self.factor)
        if math.isnan(trace):
            raise FitError("a smoothing spline is singular: its knots are spaced too unevenly")
        return 3 + (self.df + 1 - trace) ** 2


def six_digits(x: Floats) -> Floats:
    """R's ``signif(x, 6)``."""
    places = 5 - np.floor(np.log10(np.where(x == 0, 1.0, np.abs(x))))
    up, down = 10.0 ** np.clip(places, 0, 300), 10.0 ** np.maximum(-places, 0)
    return np.rint(x * up / down) * down / up


def _knot_count(distinct: int) -> int:
    if distinct < _KNOT_SCHEDULE[0][0]:
        return distinct
    for (start, fewest), (stop, most) in pairwise(_KNOT_SCHEDULE):
        if distinct < stop:
            low, high = math.log(fewest) / math.log(2), math.log(most) / math.log(2)
            return int(2.0 ** (low + (high - low) * (distinct - start) / (stop - start)))
    return int(np.float32(200) + np.float32(distinct - 3200) ** np.float32(0.2))


def _local_basis(knots: Floats, x: Floats) -> tuple[bands.Integers, Floats]:
    first, basis = np.searchsorted(knots[4:-4], x, side="right"), np.empty((len(x), 4))
    bands.fill_basis(knots, first, x, basis)
    return first, basis
