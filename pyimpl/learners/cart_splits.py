"""Risks and best cuts for one classification or regression tree (Breiman et al., 1984)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.orderings import Keys, rank_of, row_of, split_in_order

Summary = tuple[float, float, float]
# Gains this far below the largest met so far are taken for rounding error.
_NEGLIGIBLE = 1e-10


@kernel(allocates=False)
def _sums(keys: Keys, y: Floats, w: Floats) -> tuple[float, float]:
    total = weight = 0.0
    for i in range(len(keys)):
        row = row_of(keys[i])
        total, weight = total + y[row] * w[row], weight + w[row]
    return total, weight


@kernel(allocates=False)
def summarise(keys: Keys, y: Floats, w: Floats, priors: Floats) -> Summary:
    """A node's risk, then its weight in each class; or its risk, mean and weight, without priors.

    ``priors`` has two rows: the factor on each class's weight in the risk, and that in the Gini
    index. Both are 1 but for rounding, which decides ties.
    """
    total, weight = _sums(keys, y, w)
    mean, rest = total / weight, 0.0
    for i in range(len(keys)):
        row = row_of(keys[i])
        rest += (1 - y[row] if len(priors) else (y[row] - mean) * (y[row] - mean)) * w[row]
    if len(priors):
        return min(rest * priors[0, 0], total * priors[0, 1]), rest, total
    return rest, mean, weight


@kernel
def _gini(mass: float, size: float) -> float:
    share = mass / size
    return size * (share * (1.0 - share))


@kernel(allocates=False)
def _class_cut(
    keys: Keys, y: Floats, w: Floats, a: float, b: float, bucket: int
) -> tuple[float, int, bool]:
    """The fall in the Gini index, the last key below the cut, and whether that side is lower."""
    low_0 = low_1 = low = high_0 = high_1 = high = 0.0
    for i in range(len(keys)):
        row = row_of(keys[i])
        high += (b if y[row] else a) * w[row]
        high_0, high_1 = high_0 + (1 - y[row]) * w[row], high_1 + y[row] * w[row]
    whole = _gini(a * high_0, high) + _gini(b * high_1, high)
    best, best_at, rising = whole, -1, True
    for i in range(len(keys) - bucket):
        row = row_of(keys[i])
        moved, zero, one = (b if y[row] else a) * w[row], (1 - y[row]) * w[row], y[row] * w[row]
        low, low_0, low_1 = low + moved, low_0 + zero, low_1 + one
        high, high_0, high_1 = high - moved, high_0 - zero, high_1 - one
        if i + 1 >= bucket and rank_of(keys[i]) != rank_of(keys[i + 1]):
            impurity = _gini(a * low_0, low) + _gini(a * high_0, high)
            impurity = impurity + _gini(b * low_1, low) + _gini(b * high_1, high)
            if impurity < best:
                best, best_at, rising = impurity, i, b * low_1 / low < b * high_1 / high
    return whole - best, best_at, rising


@kernel(allocates=False)
def _mean_cut(keys: Keys, y: Floats, w: Floats, bucket: int) -> tuple[float, int, bool]:
    """As ``_class_cut``, for the fall in the sum of squares."""
    total, high = _sums(keys, y, w)
    mean = total / high
    best, best_at, rising, low, excess = 0.0, -1, True, 0.0, 0.0
    for i in range(len(keys) - bucket):
        row = row_of(keys[i])
        low, high = low + w[row], high - w[row]
        excess += (y[row] - mean) * w[row]
        if i + 1 >= bucket and rank_of(keys[i]) != rank_of(keys[i + 1]):
            fall = excess * excess / low + excess * excess / high
            if fall > best:
                best, best_at, rising = fall, i, excess < 0
    return best, best_at, rising


@kernel
def split_node(
    xt: Floats,
    keys: Keys,
    start: int,
    stop: int,
    y: Floats,
    w: Floats,
    priors: Floats,
    some_weightless: bool,
    bucket: int,
    risk: float,
    largest_gain: float,
    goes_right: NDArray[np.uint8],
) -> tuple[int, float, int, bool, float, Summary, Summary]:
    """Find the best cut, and move the rows below it to the front of every column's keys.

    Returns the column (-1 for none), the threshold, the first position above it, whether the
    mean rises across it, the largest gain met so far, and the summary of each side.
    """
    spare = np.empty(stop - start + 1, np.uint64)
    best, column, threshold, rising = 0.0, -1, 0.0, True
    for j in range(len(keys)):
        used = keys[j, start:stop]
        if some_weightless:
            size = 0
            for key in used:
                spare[size] = key
                size += w[row_of(key)] > 0
            used = spare[:size]
        if len(used) == 0 or rank_of(used[0]) == rank_of(used[-1]):
            continue
        if len(priors):
            gain, at, rises = _class_cut(used, y, w, priors[1, 0], priors[1, 1], bucket)
        else:
            gain, at, rises = _mean_cut(used, y, w, bucket)
            gain /= risk
        largest_gain = max(largest_gain, gain)
        if gain > best and gain > largest_gain * _NEGLIGIBLE:
            best, column, rising = gain, j, rises
            threshold = (xt[j, row_of(used[at])] + xt[j, row_of(used[at + 1])]) / 2
    middle = stop
    if column >= 0:
        for i in range(start, stop):
            row = row_of(keys[column, i])
            goes_right[row] = xt[column, row] >= threshold
            middle -= goes_right[row]
        for j in range(len(keys)):
            # The first column's order serves for summaries; a constant one's is never used again.
            if j != column and (j == 0 or rank_of(keys[j, start]) != rank_of(keys[j, stop - 1])):
                split_in_order(keys, j, start, stop, goes_right, spare)
    below = summarise(keys[0, start:middle], y, w, priors)
    above = summarise(keys[0, middle:stop], y, w, priors)
    return column, threshold, middle, rising, largest_gain, below, above
