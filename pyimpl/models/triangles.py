"""Least squares by an upper triangle that takes in one block of rows at a time.

A block holds one variable per row. The triangle has one column more than it has rows: the last
is the right-hand side. It is built from cross-products, which is fast, or by Householder
reflections, which stay accurate when columns are nearly collinear.
"""

from __future__ import annotations

import math

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.design.frames import Floats, Integers

_NEGLIGIBLE = 1e-280
_WIDE = 24
# A variable is sparse in a block if at most one row in this many is not zero.
_SPARSE = 32


@kernel(reorder=True)
def dot(a: Floats, b: Floats) -> float:
    """The inner product, summed in whatever order is fastest."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def add_cross_products(gram: Floats, block: Floats, weights: Floats) -> None:
    """Add X'WX, and X' times the block's last variable, which is already weighted."""
    size, rows = len(gram), len(weights)
    if size <= _WIDE:
        _add_in_pairs(gram, block, weights)
        return
    order, dense, sparse = np.empty(size, np.int64), 0, size
    for j in range(size):
        gram[j, size] += dot(block[j][:rows], block[size])
        filled = 0
        for i in range(rows):
            filled += block[j, i] != 0
        if filled * _SPARSE > rows:
            order[dense], dense = j, dense + 1
        else:
            order[sparse - 1], sparse = j, sparse - 1
    _add_in_fours(gram, block, weights, order[:dense])
    _add_sparse(gram, block, weights, order[:dense], order[dense:])


@kernel(reorder=True)
def _add_in_pairs(gram: Floats, block: Floats, weights: Floats) -> None:
    """Two columns against two share their loads. An odd last column pairs with itself."""
    size = len(gram)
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


@kernel(reorder=True)
def _add_in_fours(gram: Floats, block: Floats, weights: Floats, dense: Integers) -> None:
    """The products among the ``dense`` variables. The last one fills up an incomplete four."""
    last = len(dense) - 1
    scaled, sums = np.empty((4, len(weights))), np.empty((4, 4))
    for j in range(0, len(dense), 4):
        for row in range(4):
            at = dense[min(j + row, last)]
            for i in range(len(weights)):
                scaled[row, i] = weights[i] * block[at, i]
        for k in range(j, len(dense), 4):
            k0, k1 = np.uint64(dense[k]), np.uint64(dense[min(k + 1, last)])
            k2, k3 = np.uint64(dense[min(k + 2, last)]), np.uint64(dense[min(k + 3, last)])
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
            for i in range(len(weights)):
                a, b, c, d = scaled[0, i], scaled[1, i], scaled[2, i], scaled[3, i]
                x0, x1, x2, x3 = block[k0, i], block[k1, i], block[k2, i], block[k3, i]
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
                c0, c1, c2, c3 = c0 + c * x0, c1 + c * x1, c2 + c * x2, c3 + c * x3
                d0, d1, d2, d3 = d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3
            sums[0, 0], sums[0, 1], sums[0, 2], sums[0, 3] = a0, a1, a2, a3
            sums[1, 0], sums[1, 1], sums[1, 2], sums[1, 3] = b0, b1, b2, b3
            sums[2, 0], sums[2, 1], sums[2, 2], sums[2, 3] = c0, c1, c2, c3
            sums[3, 0], sums[3, 1], sums[3, 2], sums[3, 3] = d0, d1, d2, d3
            for first in range(j, min(j + 4, len(dense))):
                for second in range(max(k, first), min(k + 4, len(dense))):
                    gram[dense[first], dense[second]] += sums[first - j, second - k]


@kernel
def _add_sparse(
    gram: Floats, block: Floats, weights: Floats, dense: Integers, sparse: Integers
) -> None:
    """The products of the ``sparse`` variables, which descend, such as a factor's indicators."""
    rows = len(weights)
    # Each row links the sparse variables seen so far that are not zero there.
    latest = np.full(rows, -1)
    links = np.empty((len(sparse) * (rows // _SPARSE), 2), np.int64)
    used = 0
    for j in sparse:
        for i in range(rows):
            if block[j, i] == 0:
                continue
            weighted = weights[i] * block[j, i]
            for k in dense:
                gram[min(j, k), max(j, k)] += weighted * block[k, i]
            links[used, 0], links[used, 1] = j, latest[i]
            link = latest[i] = used
            used += 1
            while link >= 0:
                gram[j, links[link, 0]] += weighted * block[links[link, 0], i]
                link = links[link, 1]


@kernel
def cholesky(gram: Floats) -> None:
    """Turn cross-products into their triangle, in place. A singular one yields NaN or infinity."""
    for j in range(len(gram)):
        pivot = math.sqrt(gram[j, j])
        for k in range(j, gram.shape[1]):
            gram[j, k] /= pivot
        for i in range(j + 1, len(gram)):
            multiple = gram[j, i]
            for at in range(np.uint64(i), np.uint64(gram.shape[1])):
                gram[i, at] -= multiple * gram[j, at]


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
            multiple = triangle[j, i]
            for at in range(np.uint64(i), np.uint64(size)):
                inverse[j, at] -= multiple * inverse[i, at]
        scale = 1.0 / triangle[j, j] if triangle[j, j] != 0 else 0.0
        variance = 0.0
        for k in range(j, size):
            inverse[j, k] *= scale
            variance += inverse[j, k] * inverse[j, k]
        inflation += variance * column_square(triangle, j) if scale != 0 else np.inf
    return inflation
