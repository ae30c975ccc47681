"""How a forest divides a factor's levels in two. A set of levels is the bits of a number."""

from __future__ import annotations

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.orderings import ROW_BITS, quick_sort, rank_of, row_of

MOST_LEVELS = 53
"""A set must fit in the digits of a double."""
_MOST_FOR_ALL_SUBSETS = 10
_NO_WEIGHT = 1e-5


@kernel(allocates=False)
def rank_among(values: Floats, value: float) -> int:
    """How many of the values are smaller."""
    smaller = 0
    for i in range(len(values)):
        smaller += values[i] < value
    return smaller


@kernel(allocates=False)
def levels_reaching(values: Floats, threshold: float) -> int:
    """The set of the levels whose value is at least the threshold."""
    chosen = 0
    for level in range(len(values)):
        chosen |= int(values[level] >= threshold) << level
    return chosen


@kernel
def _purity(
    left_0: float, left_1: float, left: float, right_0: float, right_1: float, right: float
) -> float:
    """Σ n² / n over both sides; -1 if one is empty."""
    if min(left, right) <= _NO_WEIGHT:
        return -1.0
    return (left_0 * left_0 + left_1 * left_1) / left + (
        right_0 * right_0 + right_1 * right_1
    ) / right


@kernel
def _among_all_subsets(tally: Floats, zeros: float, ones: float) -> tuple[float, int]:
    """The last level always goes right. Each subset's sums extend those of a smaller one."""
    sums, best, best_left = np.zeros((1 << (len(tally) - 1), 2)), -1.0, 0
    for level in range(len(tally) - 1):
        for smaller in range(1 << level):
            subset = smaller + (1 << level)
            sums[subset, 0] = a = sums[smaller, 0] + tally[level, 0]
            sums[subset, 1] = b = sums[smaller, 1] + tally[level, 1]
            purity = _purity(a, b, a + b, zeros - a, ones - b, zeros + ones - (a + b))
            if purity > best:
                best, best_left = purity, subset
    return best, (1 << len(tally)) - 1 - best_left


@kernel
def _in_order_of_shares(tally: Floats, zeros: float, ones: float) -> tuple[float, int]:
    """Only cuts in the order of class 0's share, which is 0 for a level that is absent."""
    count = len(tally)
    shares, keys = np.zeros(count), np.empty(count, np.uint64)
    for level in range(count):
        if tally[level, 0] > 0:
            shares[level] = tally[level, 0] / (tally[level, 0] + tally[level, 1])
    for level in range(count):
        keys[level] = np.uint64(rank_among(shares, shares[level])) << ROW_BITS | np.uint64(level)
    quick_sort(keys)
    left_0, left_1, left, right, best, threshold = 0.0, 0.0, 0.0, zeros + ones, -1.0, 0.0
    for i in range(count - 1):
        a, b = tally[row_of(keys[i]), 0], tally[row_of(keys[i]), 1]
        left_0, left_1, left = left_0 + a, left_1 + b, left + (a + b)
        zeros, ones, right = zeros - a, ones - b, right - (a + b)
        purity = _purity(left_0, left_1, left, zeros, ones, right)
        if purity > best and rank_of(keys[i]) != rank_of(keys[i + 1]):
            best, threshold = purity, 0.5 * (shares[row_of(keys[i])] + shares[row_of(keys[i + 1])])
    return best, levels_reaching(shares, threshold)


@kernel
def purest_subset(tally: Floats, zeros: float, ones: float) -> tuple[float, int]:
    """From each level's weight by class: the best purity, and the levels that go right."""
    if len(tally) <= _MOST_FOR_ALL_SUBSETS:
        return _among_all_subsets(tally, zeros, ones)
    return _in_order_of_shares(tally, zeros, ones)
