"""Least squares by an upper triangle that takes in one block of rows at a time.

A block holds one variable per row. The triangle has one column more than it has rows: the last
is the right-hand side. It is built from cross-products, which is fast, or by Householder
reflections, which stay accurate when columns are nearly collinear.
"""

from __future__ import annotations

import math

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

_NEGLIGIBLE = 1e-280


@kernel(reorder=True)
def dot(a: Floats, b: Floats) -> float:
    """The inner product, summed in whatever order is fastest."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(reorder=True)
def add_cross_products(gram: Floats, block: Floats, weights: Floats) -> None:
    """Add X'WX, and X' times the block's last variable, which is already weighted."""
    size = len(gram)
    # Two columns against two share their loads. An odd last column pairs with itself.
    for j in range(0, size, 2):
        j2 = min(j + 1, size - 1)
        aa = ab = bb = ra = rb = 0.0
        for i in range(len(weights)):
            a, b = block[j, i], block[j2, i]
            wa = weights[i] * a
            aa += wa * a
            ab += wa * b
            bb += weights[i] * b * b
            ra += a * block[size, i]
            rb += b * block[size, i]
        gram[j, j] += aa
        gram[j, size] += ra
        if j2 > j:
            gram[j, j2] += ab
            gram[j2, j2] += bb
            gram[j2, size] += rb
        for k in range(j + 2, size, 2):
            k2 = min(k + 1, size - 1)
            ac = ad = bc = bd = 0.0
            for i in range(len(weights)):
                wa, wb = weights[i] * block[j, i], weights[i] * block[j2, i]
                ac += wa * block[k, i]
                ad += wa * block[k2, i]
                bc += wb * block[k, i]
                bd += wb * block[k2, i]
            gram[j, k] += ac
            gram[j2, k] += bc
            if k2 > k:
                gram[j, k2] += ad
                gram[j2, k2] += bd


@kernel
def cholesky(gram: Floats) -> None:
    """Turn cross-products into their triangle, in place. A singular one yields NaN or infinity."""
    for j in range(len(gram)):
        pivot = math.sqrt(gram[j, j])
        for k in range(j, gram.shape[1]):
            gram[j, k] /= pivot
        for i in range(j + 1, len(gram)):
            for k in range(i, gram.shape[1]):
                gram[i, k] -= gram[j, i] * gram[j, k]


@kernel(reorder=True)
def reflect_in(triangle: Floats, block: Floats, rows: int) -> None:
    """Take the first ``rows`` observations of a block into the triangle, destroying the block."""
    for j in range(len(triangle)):
        square = 0.0
        for i in range(rows):
            square += block[j, i] * block[j, i]
        if square < _NEGLIGIBLE:
            continue
        corner = triangle[j, j]
        diagonal = -math.copysign(math.sqrt(corner * corner + square), corner)
        lead = corner - diagonal
        triangle[j, j] = diagonal
        for k in range(j + 1, triangle.shape[1]):
            product = lead * triangle[j, k]
            for i in range(rows):
                product += block[j, i] * block[k, i]
            multiple = product / (diagonal * lead)
            triangle[j, k] += multiple * lead
            for i in range(rows):
                block[k, i] += multiple * block[j, i]


@kernel
def column_square(triangle: Floats, j: int) -> float:
    """The squared length of a column, which the reduction to a triangle leaves unchanged."""
    total = 0.0
    for i in range(j + 1):
        total += triangle[i, j] * triangle[i, j]
    return total


@kernel
def drop_aliased(triangle: Floats, current: Floats, tolerance: float, block: Floats) -> None:
    """Zero the row of each column that earlier ones explain to within ``tolerance`` of its length.

    The right-hand side is that of a step from ``current``, so it takes over what a dropped column
    contributed. ``block`` is scratch space.
    """
    size = len(triangle)
    for j in range(size):
        if abs(triangle[j, j]) > tolerance * math.sqrt(column_square(triangle, j)):
            continue
        for i in range(j + 1):
            triangle[i, size] += triangle[i, j] * current[j]
        for k in range(size + 1):
            block[k, 0] = triangle[j, k] if k > j else 0.0
            triangle[j, k] = 0.0
        reflect_in(triangle, block, int(np.int64(1)))  # a literal would compile a second copy


@kernel
def invert(triangle: Floats, inverse: Floats) -> float:
    """Write the inverse, with zeros for dropped columns; return the summed variance inflation."""
    size = len(triangle)
    inflation = 0.0
    for j in range(size - 1, -1, -1):
        for k in range(size):
            inverse[j, k] = 1.0 if k == j else 0.0
        for i in range(j + 1, size):
            for k in range(i, size):
                inverse[j, k] -= triangle[j, i] * inverse[i, k]
        scale = 1.0 / triangle[j, j] if triangle[j, j] != 0 else 0.0
        variance = 0.0
        for k in range(j, size):
            inverse[j, k] *= scale
            variance += inverse[j, k] * inverse[j, k]
        inflation += variance * column_square(triangle, j) if scale != 0 else np.inf
    return inflation
