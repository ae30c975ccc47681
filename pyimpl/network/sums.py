"""The loops over rows and over cells. Weights are counts of rows."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Codes = NDArray[np.int32]
Integers = NDArray[np.int64]
Rows = NDArray[np.uint32]

_BLOCK = 512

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
def fill_gaps(codes: Codes, size: int) -> tuple[int, int]:
    """Turn -1 into 0 in place. Returns how many there were, and how many levels occur."""
    seen, found, gaps = np.zeros(size), 0, 0
    for code in codes:
        if code >= 0 and seen[code] == 0:
            seen[code] = 1
            found += 1
            if found == size:
                break
    for i in range(len(codes)):
        gaps += codes[i] < 0
        codes[i] = max(codes[i], 0)
    return gaps, found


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


@kernel(reorder=True)
def moments(
    values: Floats, slots: Integers, cells: Codes, size: int, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """By cell: the total weight, the means, and the lower triangle of centred cross-products."""
    k = len(slots)
    rows, ends = _rows_by_cell(cells, size, weights)
    totals, means, products = np.zeros(size), np.zeros((k, size)), np.zeros((size, k, k))
    block, counts = np.empty((k, _BLOCK)), np.empty(_BLOCK)
    shifts, start = np.empty(k), 0
    for cell in range(size):
        # Each block is centred on its own means, then merged (Chan, Golub and LeVeque 1979).
        while start < ends[cell]:
            chosen = rows[start : min(start + _BLOCK, ends[cell])]
            start += len(chosen)
            total = 0.0
            for i in range(len(chosen)):
                counts[i] = weights[chosen[i]]
                total += counts[i]
            share = total / (totals[cell] + total)
            for a in range(k):
                column, first, mean = values[slots[a]], block[a], 0.0
                for i in range(len(chosen)):
                    first[i] = column[chosen[i]]
                for i in range(len(chosen)):
                    mean += counts[i] * first[i]
                mean /= total
                for i in range(len(chosen)):
                    first[i] -= mean
                shifts[a] = mean - means[a, cell]
                means[a, cell] += share * shifts[a]
                for b in range(a + 1):
                    second, product = block[b], totals[cell] * share * shifts[a] * shifts[b]
                    for i in range(len(chosen)):
                        product += counts[i] * first[i] * second[i]
                    products[cell, a, b] += product
            totals[cell] += total
    return totals, means, products


@kernel
def _rows_by_cell(cells: Codes, size: int, weights: Floats) -> tuple[Rows, Rows]:
    """The rows of positive weight, sorted by cell, and where each cell's end."""
    rows, ends = np.empty(len(cells), np.uint32), np.zeros(size + 1, np.uint32)
    if size == 1:
        kept = 0
        for i in range(len(cells)):
            rows[np.uint32(kept)] = i
            kept += weights[i] > 0
        ends[0] = kept
        return rows, ends
    # Rows of no weight go to one more cell, which costs less than a branch.
    keys = np.empty(len(cells), np.uint32)
    for i in range(len(cells)):
        keys[i] = cells[i] if weights[i] > 0 else size
    for key in keys:
        ends[key] += 1
    start = 0
    for cell in range(size + 1):
        ends[cell], start = start, start + ends[cell]
    for i in range(len(cells)):
        rows[ends[keys[i]]] = i
        ends[keys[i]] += 1
    return rows, ends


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
def normal_logliks(products: Floats, totals: Floats, out: Floats) -> None:
    """Of each column's regressions on those before it, one in each cell, after ``eliminate``.

    Variances are the unbiased ones. Adds to ``out`` twice the log-likelihoods without their
    constant (row 0), and the numbers of exact fits (row 1), whose variance is held at a floor.
    """
    for cell in range(len(totals)):
        for column in range(products.shape[1] * (totals[cell] > 0)):
            df, squares = totals[cell] - column - 1, products[cell, column, column]
            is_exact = df <= 0 or squares == 0
            out[0, column] -= totals[cell] * math.log(CONSTANT if is_exact else squares / df) + df
            out[1, column] += is_exact


@kernel
def regressions(
    totals: Floats, means: Floats, products: Floats, centre: Floats, scale: Floats, aliased: float
) -> tuple[Floats, Floats]:
    """By cell, in the data's units: the last column's coefficients on the rest, and its deviation.

    ``aliased`` stands for the slope of a column that earlier ones determine. Empty cells get NaN.
    """
    eliminate(products, totals)
    k = len(means) - 1
    coefficients, sd = np.zeros((k + 1, len(totals))), np.zeros(len(totals))
    slopes = np.zeros(k)
    for cell in range(len(totals)):
        intercept = centre[k] + scale[k] * means[k, cell]
        for j in range(k - 1, -1, -1):
            left, pivot = products[cell, k, j], products[cell, j, j]
            for later in range(j + 1, k):
                left -= products[cell, later, j] * slopes[later]
            slopes[j] = left / pivot if pivot > 0 else 0.0
            slope = slopes[j] * scale[k] / scale[j]
            intercept -= slope * (centre[j] + scale[j] * means[j, cell])
            coefficients[j + 1, cell] = slope if pivot > 0 else aliased
        coefficients[0, cell] = intercept
        if totals[cell] > k + 1:
            sd[cell] = scale[k] * math.sqrt(products[cell, k, k] / (totals[cell] - k - 1))
        elif totals[cell] == 0:
            sd[cell] = np.nan
            for j in range(k + 1):
                coefficients[j, cell] = np.nan
    return coefficients, sd


@kernel(allocates=False)
def standardise(column: Floats) -> tuple[float, float, int]:
    """Map the range onto [-1, 1] in place, NaN to 0. Gives the centre, scale and count of NaN."""
    low, high, gaps = np.inf, -np.inf, 0
    for value in column:
        low = value if value < low else low
        high = value if value > high else high
        gaps += value != value
    centre, scale = low + (high - low) / 2, (high - low) / 2 if high > low else 1.0
    for i in range(len(column)):
        column[i] = (column[i] - centre) * (1 / scale) if column[i] == column[i] else 0.0
    return centre, scale, gaps
