"""The loops over rows and over cells. Weights are counts of rows."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Codes = NDArray[np.int32]
Integers = NDArray[np.int64]

# A column is a function of earlier ones when they leave this share of its sum of squares.
EXPLAINED = 1e-11
# A column that spans [-1, 1] is constant in a cell where its variance is below this.
CONSTANT = 1e-24


@kernel
def combine(codes: Codes, slots: Integers, sizes: Integers) -> Codes:
    """The number of each row's cell; the first factor varies fastest."""
    cells = np.zeros(codes.shape[1], np.int32)
    stride = 1
    for j in range(len(slots)):
        column, step = codes[slots[j]], np.int32(stride)
        for i in range(len(cells)):
            cells[i] += column[i] * step
        stride *= sizes[j]
    return cells


@kernel
def count_distinct(codes: Codes, size: int) -> int:
    """How many of 0, ..., size - 1 occur."""
    seen, found = np.zeros(size), 0
    for code in codes:
        if code >= 0 and seen[code] == 0:
            seen[code] = 1
            found += 1
            if found == size:
                break
    return found


@kernel
def tabulate(cells: Codes, size: int, weights: Floats) -> Floats:
    counts = np.zeros(size)
    for i in range(len(cells)):
        counts[np.uint32(cells[i])] += weights[i]
    return counts


@kernel
def table_statistics(counts: Floats, nx: int, ny: int) -> tuple[float, float, float]:
    """Of tables of x by y, one after another: G², X², and the df of their non-empty margins."""
    rows, columns = np.zeros(nx), np.zeros(ny)
    deviance = pearson = df = 0.0
    for start in range(0, len(counts), nx * ny):
        total, used_x, used_y = 0.0, 0, 0
        for i in range(nx):
            rows[i] = 0.0
        for j in range(ny):
            columns[j] = 0.0
            for i in range(nx):
                rows[i] += counts[start + j * nx + i]
                columns[j] += counts[start + j * nx + i]
            total += columns[j]
            used_y += columns[j] > 0
        if total == 0:
            continue
        for i in range(nx):
            used_x += rows[i] > 0
            for j in range(ny):
                count, margins = counts[start + j * nx + i], rows[i] * columns[j]
                if count > 0:
                    deviance += 2 * count * math.log(count * total / margins)
                if margins > 0:
                    pearson += (count * total - margins) ** 2 / (margins * total)
        df += (used_x - 1) * (used_y - 1)
    return deviance, pearson, df


@kernel
def moments(
    values: Floats, slots: Integers, cells: Codes, size: int, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """By cell: the total weight, the means, and the lower triangle of centred cross-products."""
    k = len(slots)
    totals = tabulate(cells, size, weights)
    means, products = np.zeros((k, size)), np.zeros((size, k, k))
    for a in range(k):
        first, mean = values[slots[a]], means[a]
        for i in range(len(cells)):
            mean[np.uint32(cells[i])] += weights[i] * first[i]
        for cell in range(size):
            mean[cell] /= max(totals[cell], 1.0)
        for b in range(a + 1):
            second, other, product = values[slots[b]], means[b], np.zeros(size)
            for i in range(len(cells)):
                at = np.uint32(cells[i])
                product[at] += weights[i] * (first[i] - mean[at]) * (second[i] - other[at])
            for cell in range(size):
                products[cell, a, b] = product[cell]
    return totals, means, products


@kernel(allocates=False)
def eliminate(products: Floats, totals: Floats) -> None:
    """Gaussian elimination of each cell's lower triangle, in place.

    Entry (a, b) becomes the cross-product of the residuals of columns a and b on the columns
    before b. A column that earlier ones determine gets zeros.
    """
    k = products.shape[1]
    for cell in range(len(products)):
        for b in range(k):
            least = max(EXPLAINED * products[cell, b, b], CONSTANT * totals[cell])
            for a in range(b, k):
                for earlier in range(b):
                    pivot = products[cell, earlier, earlier]
                    if pivot > 0:
                        ratio = products[cell, b, earlier] / pivot
                        products[cell, a, b] -= ratio * products[cell, a, earlier]
            if products[cell, b, b] <= least:
                for a in range(b, k):
                    products[cell, a, b] = 0.0


@kernel(allocates=False)
def normal_loglik(products: Floats, totals: Floats, column: int) -> tuple[float, int]:
    """Of regressions of a column on those before it, one in each cell, after ``eliminate``.

    Variances are the unbiased ones. Returns twice the log-likelihood without its constant, and
    the number of exact fits, whose variance is held at a floor.
    """
    twice, exact = 0.0, 0
    for cell in range(len(totals)):
        if totals[cell] > 0:
            df, squares = totals[cell] - column - 1, products[cell, column, column]
            is_exact = df <= 0 or squares == 0
            exact += is_exact
            twice -= totals[cell] * math.log(CONSTANT if is_exact else squares / df) + df
    return twice, exact
