"""The compiled loops of chained equations. Designs are transposed: one row a predictor."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Positions = NDArray[np.int64]


@kernel
def predict(xt: Floats, coefficients: Floats) -> Floats:
    """x'b, with the same arithmetic for every row. BLAS would split the ties of equal rows."""
    out = np.zeros(xt.shape[1])
    for j in range(len(xt)):
        for i in range(len(out)):
            out[i] += coefficients[j] * xt[j, i]
    return out


@kernel
def ranked_neighbours(donors: Floats, targets: Floats, ranks: Positions) -> Positions:
    """For each target, the place of the donor that has the given rank in nearness to it.

    ``donors`` ascend, ranks count from 0, and of two equally near donors the higher is first.
    """
    # All the binary searches advance together, so that none waits for its own last comparison.
    chosen, span = np.zeros(len(targets), np.int64), len(donors)
    while span > 0:
        half = (span + 1) // 2
        for i in range(len(targets)):
            chosen[i] += half * (donors[np.uint64(chosen[i] + half - 1)] < targets[i])
        span -= half
    for i in range(len(targets)):
        target, below, above = targets[i], chosen[i] - 1, chosen[i]
        for _ in range(ranks[i] + 1):
            goes_down = above == len(donors) or (
                below >= 0 and target - donors[below] < donors[above] - target
            )
            chosen[i] = below if goes_down else above
            below -= goes_down
            above += not goes_down
    return chosen


@kernel
def gather(design: Floats, rows: Positions, columns: Positions, out: Floats) -> None:
    """``out[:] = design[rows][:, columns]``, without the copies."""
    for j in range(len(rows)):
        source = design[rows[j]]
        for i in range(len(columns)):
            out[j, i] = source[np.uint64(columns[i])]


@kernel(reorder=True)
def describe(design: Floats, rows: Positions) -> Floats:
    """The mean, SD, least and greatest value of each of the rows, NaN left out: 4 by rows."""
    out = np.empty((4, len(rows)))
    for j in range(len(rows)):
        x = design[rows[j]]
        count, total, least, greatest = 0, 0.0, math.inf, -math.inf
        for i in range(len(x)):
            count += x[i] == x[i]
            total += x[i] if x[i] == x[i] else 0.0
        mean, squares = total / count, 0.0
        for i in range(len(x)):
            squares += (x[i] - mean) ** 2 if x[i] == x[i] else 0.0
        for i in range(len(x)):
            least = x[i] if x[i] < least else least
            greatest = x[i] if x[i] > greatest else greatest
        out[0, j], out[1, j] = mean, math.sqrt(squares / (count - 1))
        out[2, j], out[3, j] = least, greatest
    return out
