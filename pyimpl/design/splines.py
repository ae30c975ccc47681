"""B-spline and natural cubic spline bases, column for column as R's ``splines`` gives them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyimpl.design import checks
from pyimpl.design.frames import Floats
from pyimpl.design.values import check_size
from pyimpl.errors import ArgumentError, DataError, DataWarning

MAX_DEGREE = 25
MAX_KNOTS = 1_000


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """Fitted knots, and the combination of B-splines that makes each column."""

    knots: Floats
    boundary_knots: Floats
    degree: int
    combination: Floats
    natural: bool

    def __call__(self, x: Floats) -> Floats:
        if not self.natural:
            if ((x < self.boundary_knots[0]) | (x > self.boundary_knots[1])).any():
                _warn("bs() extrapolates to values beyond its boundary knots")
            return self._curves(x, 0)
        inside = np.clip(x, *self.boundary_knots)
        basis = self._curves(inside, 0)
        beyond = np.flatnonzero(inside != x)
        if len(beyond):
            basis[beyond] += (x - inside)[beyond, None] * self._curves(inside[beyond], 1)
        return basis

    def slope(self, x: Floats) -> Floats:
        """The derivative of each column."""
        return self._curves(np.clip(x, *self.boundary_knots) if self.natural else x, 1)

    def _curves(self, x: Floats, derivative: int) -> Floats:
        # Imported here to keep it out of every start-up.
        from scipy.interpolate import BSpline

        check_size(len(x), self.combination.shape[1])
        low, high = self.boundary_knots.repeat(self.degree + 1).reshape(2, -1)
        sequence = np.concatenate([low, self.knots, high])
        spline = BSpline.construct_fast(sequence, self.combination, self.degree)
        return np.asarray(spline(x, derivative))


def natural_basis(
    x: Floats,
    *,
    df: float | None = None,
    knots: ArrayLike | None = None,
    intercept: bool = False,
    boundary_knots: ArrayLike | None = None,
) -> SplineBasis:
    """Fit ``ns``: the cubic B-splines' combinations that have no curvature at either boundary."""
    inner, boundary = _place_knots(x, df, 1 + intercept, knots, boundary_knots)
    if (inner[:, None] == boundary).any():
        raise DataError("the interior knots of ns() fall on a boundary knot; lower df")
    kept = _kept_splines(len(inner) + 4, intercept)
    curvature = SplineBasis(inner, boundary, 3, kept, False)._curves(boundary, 2)
    # Any basis of the null space would do; Householder's is the one that R reports.
    null_space = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return SplineBasis(inner, boundary, 3, kept @ null_space, True)


def b_spline_basis(
    x: Floats,
    *,
    df: float | None = None,
    knots: ArrayLike | None = None,
    degree: float = 3,
    intercept: bool = False,
    boundary_knots: ArrayLike | None = None,
) -> SplineBasis:
    """Fit ``bs``. Beyond the boundary, the outermost polynomial pieces continue."""
    degree = checks.count(degree, "degree", maximum=MAX_DEGREE)
    inner, boundary = _place_knots(x, df, degree + intercept, knots, boundary_knots)
    if (inner[:, None] == boundary).any():
        raise DataError("the interior knots of bs() fall on a boundary knot; lower df")
    kept = _kept_splines(len(inner) + degree + 1, intercept)
    return SplineBasis(inner, boundary, degree, kept, False)


def _kept_splines(count: int, intercept: bool) -> Floats:
    return np.eye(count) if intercept else np.eye(count, count - 1, -1)


def _place_knots(
    x: Floats, df: float | None, fewest_df: int, knots: Any, boundary_knots: Any
) -> tuple[Floats, Floats]:
    known = x[~np.isnan(x)]
    if not len(known) or np.isinf(known).any():
        raise DataError("a spline needs finite values")
    ends = (known.min(), known.max()) if boundary_knots is None else boundary_knots
    boundary = np.sort(np.ravel(ends).astype(np.float64))
    if len(boundary) != 2 or not np.isfinite(boundary).all():
        raise ArgumentError(f"Boundary.knots must be two finite numbers; got {boundary_knots}")
    if boundary[0] == boundary[1]:
        raise DataError("a spline needs at least two distinct values")
    if knots is None and df is not None:
        count = checks.count(df, "df", minimum=0, maximum=MAX_KNOTS) - fewest_df
        if count < 0:
            _warn(f"df was too small for this spline; {fewest_df} was used")
        between = known[(known >= boundary[0]) & (known <= boundary[1])]
        return _quantile_knots(between, max(count, 0), boundary), boundary
    inner = np.sort(np.ravel([] if knots is None else knots).astype(np.float64))
    checks.count(len(inner), "the number of knots", minimum=0, maximum=MAX_KNOTS)
    if not ((inner >= boundary[0]) & (inner <= boundary[1])).all():
        raise DataError(f"knots must lie between the boundary knots {boundary.tolist()}")
    return inner, boundary


def _quantile_knots(x: Floats, count: int, boundary: Floats) -> Floats:
    if not count:
        return np.empty(0)
    if not len(x):
        raise DataError("no value lies between the boundary knots")
    knots = quantiles(x, np.arange(1, count + 1, dtype=np.float64) * (1 / (count + 1)))
    for end in boundary:
        on_end = knots == end
        if on_end.any() and not on_end.all():
            # R moves such knots an eighth of the way to the next one.
            others = knots[~on_end]
            knots[on_end] += (others[np.argmin(np.abs(others - end))] - end) / 8
            _warn("interior knots that fell on a boundary knot were moved inside")
    return knots


def quantiles(x: Floats, probabilities: Floats) -> Floats:
    """R's default quantiles, rounded as R rounds them, since ties with the data matter."""
    position = 1 + (len(x) - 1) * probabilities
    below, above = np.floor(position).astype(np.intp), np.ceil(position).astype(np.intp)
    ordered = np.sort(x)
    low, high, share = ordered[below - 1], ordered[above - 1], position - below
    return np.where(low == high, low, (1 - share) * low + share * high)


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
