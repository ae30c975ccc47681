"""Penalised cubic B-splines, whose normal equations have three bands beside the diagonal.

A band matrix holds element (i, i + d) at [i, d]. Point k is covered by the four basis functions
from ``first[k]`` on, whose values there are ``basis[k]``.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Integers = NDArray[np.int64]

# R integrates a squared line with this number in place of one third.
_THIRD = float(np.float32(0.333))


@kernel(allocates=False)
def fill_basis(knots: Floats, first: Integers, x: Floats, basis: Floats) -> None:
    """The Cox-de Boor recursion."""
    for k in range(len(x)):
        basis[k, 0] = 1.0
        for degree in range(1, 4):
            carried = 0.0
            for j in range(degree):
                low, high = knots[first[k] + 4 + j - degree], knots[first[k] + 4 + j]
                share = basis[k, j] / (high - low)
                basis[k, j] = carried + (high - x[k]) * share
                carried = (x[k] - low) * share
            basis[k, degree] = carried


@kernel(allocates=False)
def _curvature(knots: Floats, k: int, a: int) -> float:
    """At the k-th distinct knot, the second derivative of function k + a; three of them bend."""
    before, after = 3 / (knots[k + 4] - knots[k + 1]), 3 / (knots[k + 5] - knots[k + 2])
    slope = before if a == 0 else -(before + after) if a == 1 else after if a == 2 else 0.0
    return slope * (2 / (knots[k + 4] - knots[k + 2]))


@kernel(allocates=False)
def fill_roughness(knots: Floats, omega: Floats) -> None:
    """Add the bands of Ω, where c'Ωc integrates the squared second derivative, a broken line."""
    for a in range(4):
        for k in range(len(omega) - 3):
            start = _curvature(knots, k, a)
            rise = _curvature(knots, k + 1, a - 1) - start
            for b in range(a, 4):
                other_start = _curvature(knots, k, b)
                other_rise = _curvature(knots, k + 1, b - 1) - other_start
                mixed = (rise * other_start + other_rise * start) * 0.5
                piece = start * other_start + mixed + rise * other_rise * _THIRD
                omega[k + a, b - a] += (knots[k + 4] - knots[k + 3]) * piece


@kernel
def weigh(
    first: Integers, basis: Floats, points: Floats, places: Integers, row_weights: Floats,
    gram: Floats, standard: Floats,
) -> bool:  # fmt: skip
    """Add B'WB to a band matrix, and standardise the points; False if only one has weight."""
    weights = np.zeros(len(points))
    for i in range(len(places)):
        weights[np.uint64(places[i])] += row_weights[i]
    mass = centre = spread = 0.0
    for k in range(len(points)):
        mass, centre = mass + weights[k], centre + weights[k] * points[k]
    for k in range(len(points)):
        standard[k] = points[k] - centre / mass
        spread += weights[k] * standard[k] * standard[k]
    for k in range(len(points)):
        standard[k] /= np.sqrt(spread)
    for k in range(len(first)):
        for a in range(4):
            for b in range(a, 4):
                gram[first[k] + a, b - a] += weights[k] * basis[k, a] * basis[k, b]
    return spread > 0


@kernel(allocates=False)
def factorise(gram: Floats, roughness: Floats, penalty: float, factor: Floats) -> float:
    """Write U'DU = G + λΩ with D on U's unit diagonal, and return tr (G + λΩ)⁻¹ G.

    The bands of the inverse come from Takahashi's recurrence. NaN marks a singular system.
    """
    size = len(gram)
    for i in range(size):
        for d in range(4):
            factor[i, d] = gram[i, d] + penalty * roughness[i, d]
    for i in range(size):
        if not factor[i, 0] > 0:
            return np.nan
        for d in range(1, min(4, size - i)):
            multiple = factor[i, d] / factor[i, 0]
            for e in range(d, 4):
                factor[i + d, e - d] -= multiple * factor[i, e]
            factor[i, d] = multiple
    trace = s11 = s12 = s13 = s22 = s23 = s33 = 0.0
    for i in range(size - 1, -1, -1):
        a, b, c = factor[i, 1], factor[i, 2], factor[i, 3]
        s01 = -(a * s11 + b * s12 + c * s13)
        s02 = -(a * s12 + b * s22 + c * s23)
        s03 = -(a * s13 + b * s23 + c * s33)
        s00 = 1 / factor[i, 0] - (a * s01 + b * s02 + c * s03)
        trace += s00 * gram[i, 0] + 2 * (s01 * gram[i, 1] + s02 * gram[i, 2] + s03 * gram[i, 3])
        s11, s12, s13, s22, s23, s33 = s00, s01, s02, s11, s12, s22
    return trace


@kernel(allocates=False)
def smooth(
    first: Integers,
    basis: Floats,
    factor: Floats,
    places: Integers,
    weights: Floats,
    response: Floats,
    coefficients: Floats,
    fitted: Floats,
) -> None:
    """Fit the spline to rows that stand at the points ``places``; write its value at each point."""
    size = len(factor)
    for k in range(len(first)):
        fitted[k] = 0.0
    for i in range(len(places)):
        fitted[np.uint64(places[i])] += weights[i] * response[i]
    for j in range(size):
        coefficients[j] = 0.0
    for k in range(len(first)):
        for a in range(4):
            coefficients[np.uint64(first[k] + a)] += fitted[k] * basis[k, a]
    for j in range(size):
        for d in range(1, min(4, size - j)):
            coefficients[j + d] -= factor[j, d] * coefficients[j]
    for j in range(size - 1, -1, -1):
        coefficients[j] /= factor[j, 0]
        for d in range(1, min(4, size - j)):
            coefficients[j] -= factor[j, d] * coefficients[j + d]
    for k in range(len(first)):
        total = 0.0
        for a in range(4):
            total += coefficients[np.uint64(first[k] + a)] * basis[k, a]
        fitted[k] = total


@kernel(allocates=False)
def refit_bend(
    first: Integers, basis: Floats, factor: Floats, places: Integers, weights: Floats,
    points: Floats, coefficients: Floats, fitted: Floats,
    unexplained: Floats, partial: Floats, bend: Floats, total: Floats,
) -> float:  # fmt: skip
    """Smooth a term's partial residuals, and put the spline less its line in place of ``bend``.

    ``unexplained`` is the response less all lines, and ``total`` the sum of all bends. ``points``
    have weighted mean 0 and weighted sum of squares 1. The partial residuals' weighted mean joins
    the lines. Returns Σ w (change)².
    """
    for i in range(len(places)):
        partial[i] = unexplained[i] - total[i] + bend[i]
    smooth(first, basis, factor, places, weights, partial, coefficients, fitted)
    mass = mean = level = slope = moved = 0.0
    for i in range(len(places)):
        k = np.uint64(places[i])
        mass += weights[i]
        mean += weights[i] * partial[i]
        level += weights[i] * fitted[k]
        slope += weights[i] * fitted[k] * points[k]
    level, mean = level / mass, mean / mass
    for i in range(len(places)):
        k = np.uint64(places[i])
        change = fitted[k] - level - slope * points[k] - bend[i]
        bend[i] += change
        total[i] += change
        unexplained[i] -= mean
        moved += weights[i] * change * change
    return moved
