"""Risks and best cuts for one classification or regression tree (Breiman et al., 1984).

A cut is scored from three sums on each side. For classes they are the weight and its parts in
class 0 and class 1; for means, the weight and the weighted excess over the node's mean.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.orderings import ONE, Keys, rank_of, row_of, split_in_order

Sides = NDArray[np.uint8]
Sums = tuple[float, float, float]

UNSEEN = 2
"""The side of a level that has no weight in a node."""
# Gains this far below the largest met so far are taken for rounding error.
_NEGLIGIBLE = 1e-10
# Times a node's weight or its loss, this exceeds the rounding error in the loss.
_ROUNDING = 1e-8


class Sample(NamedTuple):
    """A tree's data, and room to work in. A node is the same stretch of every column's ``keys``.

    The keys of a column with ``levels`` keep the order of the rows; the others are sorted.
    ``priors`` is empty for means. For classes it has two rows: the factor on each class's weight in
    the risk, and that in the Gini index. Both are 1 but for rounding, which decides ties.
    """

    xt: Floats
    keys: Keys
    levels: NDArray[np.int64]
    y: Floats
    w: Floats
    priors: Floats
    some_weightless: bool
    side_of_row: Sides
    side_of_level: Sides
    spare: Keys


class _Criterion(NamedTuple):
    """The Gini index with a factor on each class, or else the squares about ``mean``."""

    is_gini: bool
    on_zeros: float
    on_ones: float
    mean: float


@kernel(allocates=False)
def _total_and_weight(keys: Keys, y: Floats, w: Floats) -> tuple[float, float]:
    total = weight = 0.0
    for i in range(len(keys)):
        row = row_of(keys[i])
        total, weight = total + y[row] * w[row], weight + w[row]
    return total, weight


@kernel(allocates=False)
def summarise(keys: Keys, y: Floats, w: Floats, priors: Floats) -> Sums:
    """A node's risk, then its weight in each class; or its risk, mean and weight."""
    total, weight = _total_and_weight(keys, y, w)
    mean, rest = total / weight, 0.0
    for i in range(len(keys)):
        row = row_of(keys[i])
        rest += (1 - y[row] if len(priors) else (y[row] - mean) * (y[row] - mean)) * w[row]
    if len(priors):
        return min(rest * priors[0, 0], total * priors[0, 1]), rest, total
    return rest, mean, weight


@kernel
def _terms(by: _Criterion, y: float, w: float) -> Sums:
    if by.is_gini:
        return (by.on_ones if y else by.on_zeros) * w, (1 - y) * w, y * w
    return w, (y - by.mean) * w, 0.0


@kernel
def _plus(a: Sums, b: Sums) -> Sums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def _minus(a: Sums, b: Sums) -> Sums:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _gini(mass: float, size: float) -> float:
    share = mass / size
    return size * (share * (1.0 - share))


@kernel
def _loss(by: _Criterion, low: Sums, high: Sums) -> float:
    """The Gini index of the two sides, or minus the squares between them."""
    if not by.is_gini:
        return -(low[1] * low[1] / low[0] + low[1] * low[1] / high[0])
    of_zeros = _gini(by.on_zeros * low[1], low[0]) + _gini(by.on_zeros * high[1], high[0])
    return of_zeros + _gini(by.on_ones * low[2], low[0]) + _gini(by.on_ones * high[2], high[0])


@kernel
def _might_beat(by: _Criterion, low: Sums, high: Sums, least: float, slack: float) -> bool:
    """Whether the loss could be below ``least``, judged without dividing and within a ``slack``."""
    scaled = -low[1] * low[1] * (low[0] + high[0])
    if by.is_gini:
        scaled = 2 * (low[1] * low[2] * high[0] + high[1] * high[2] * low[0])
    return (scaled <= (least + slack) * low[0] * high[0]) | (high[0] <= _ROUNDING * low[0])


@kernel
def _rises(by: _Criterion, low: Sums, high: Sums) -> bool:
    if by.is_gini:
        return by.on_ones * low[2] / low[0] < by.on_ones * high[2] / high[0]
    return low[1] < 0


@kernel(allocates=False)
def _uncut(keys: Keys, y: Floats, w: Floats, priors: Floats) -> tuple[_Criterion, Sums, float]:
    """The criterion, the sums and the loss of a whole node, added up in one column's order."""
    if not len(priors):
        total, weight = _total_and_weight(keys, y, w)
        return _Criterion(False, 1.0, 1.0, total / weight), (weight, 0.0, 0.0), 0.0
    by, sums = _Criterion(True, priors[1, 0], priors[1, 1], 0.0), (0.0, 0.0, 0.0)
    for i in range(len(keys)):
        sums = _plus(sums, _terms(by, y[row_of(keys[i])], w[row_of(keys[i])]))
    return by, sums, _gini(by.on_zeros * sums[1], sums[0]) + _gini(by.on_ones * sums[2], sums[0])


@kernel(allocates=False)
def _cut_in_order(
    keys: Keys, y: Floats, w: Floats, priors: Floats, bucket: int
) -> tuple[float, int, bool]:
    """The fall in the loss, the last key below the cut, and whether that side's mean is lower."""
    by, high, whole = _uncut(keys, y, w, priors)
    low, least, last, rising, weight = (0.0, 0.0, 0.0), whole, -1, True, high[0]
    for i in range(len(keys) - bucket):
        key = keys[np.uint64(i)]
        moved = _terms(by, y[row_of(key)], w[row_of(key)])
        low, high = _plus(low, moved), _minus(high, moved)
        slack = _ROUNDING * (weight if by.is_gini else -least)
        is_cut = (rank_of(key) != rank_of(keys[np.uint64(i) + ONE])) & (i + 1 >= bucket)
        if is_cut & _might_beat(by, low, high, least, slack) and _loss(by, low, high) < least:
            least, last, rising = _loss(by, low, high), i, _rises(by, low, high)
    return whole - least, last, rising


@kernel
def _cut_of_levels(
    keys: Keys, y: Floats, w: Floats, priors: Floats, bucket: int, sides: Sides
) -> float:
    """The fall in the loss, with side 0 for the levels of lower mean.

    The best of all subsets is a cut in the order of the levels' means, so only those are tried.
    """
    by, high, whole = _uncut(keys, y, w, priors)
    tally, rows = np.zeros((len(sides), 3)), np.zeros(len(sides), np.int64)
    for key in keys:
        terms = _terms(by, y[row_of(key)], w[row_of(key)])
        rows[rank_of(key)] += 1
        for part in range(3):
            tally[rank_of(key), part] += terms[part]
    order, means, seen = np.empty(len(sides), np.int64), np.empty(len(sides)), 0
    for level in range(len(sides)):
        sides[level] = UNSEEN
        if rows[level]:
            mean, at = tally[level, 1] / tally[level, 0], seen
            while at > 0 and means[at - 1] > mean:
                order[at], means[at] = order[at - 1], means[at - 1]
                at -= 1
            order[at], means[at], seen = level, mean, seen + 1

    low, passed, least, last, rising = (0.0, 0.0, 0.0), 0, whole, -1, True
    for i in range(seen):
        moved = tally[order[i], 0], tally[order[i], 1], tally[order[i], 2]
        low, high, passed = _plus(low, moved), _minus(high, moved), passed + rows[order[i]]
        if bucket <= passed <= len(keys) - bucket and _loss(by, low, high) < least:
            least, last, rising = _loss(by, low, high), i, _rises(by, low, high)
    for i in range(seen):
        sides[order[i]] = (i > last) == rising
    return whole - least


@kernel
def _with_weight(keys: Keys, w: Floats, spare: Keys) -> Keys:
    size = 0
    for key in keys:
        spare[size] = key
        size += w[row_of(key)] > 0
    return spare[:size]


@kernel
def best_cut(
    sample: Sample, start: int, stop: int, bucket: int, risk: float, largest_gain: float
) -> tuple[int, float, bool, float]:
    """Find a node's best cut, and mark the side of each of its rows and of a factor's levels.

    Returns the column (-1 for none), the threshold, whether side 0 has the lower mean, and the
    largest gain met so far.
    """
    xt, keys, levels, y, w, priors, some_weightless, side_of_row, side_of_level, spare = sample
    tried = np.empty(len(side_of_level), np.uint8)
    best, column, threshold, rising = 0.0, -1, 0.0, True
    for j in range(len(keys)):
        used = keys[j, start:stop]
        used = _with_weight(used, w, spare) if some_weightless else used
        if levels[j]:
            gain, at, rises = (
                _cut_of_levels(used, y, w, priors, bucket, tried[: levels[j]]),
                0,
                True,
            )
        elif len(used) and rank_of(used[0]) != rank_of(used[-1]):
            gain, at, rises = _cut_in_order(used, y, w, priors, bucket)
        else:
            continue
        gain = gain if len(priors) else gain / risk
        largest_gain = max(largest_gain, gain)
        if gain > best and gain > largest_gain * _NEGLIGIBLE:
            best, column, rising = gain, j, rises
            threshold = (xt[j, row_of(used[at])] + xt[j, row_of(used[at + 1])]) / 2
            for level in range(levels[j]):
                side_of_level[level] = tried[level]
    if column >= 0:
        values, is_factor = xt[column], levels[column] > 0
        for key in keys[column, start:stop]:
            row = row_of(key)
            side_of_row[row] = (
                side_of_level[rank_of(key)] if is_factor else values[row] >= threshold
            )
    return column, threshold, rising, largest_gain


@kernel(allocates=False)
def divide(sample: Sample, start: int, stop: int, column: int) -> tuple[int, int, Sums, Sums]:
    """Put side 0 before side 1 in every column's keys. Return where each ends, and its summary.

    Weightless rows of an unseen level join neither side.
    """
    _, keys, levels, y, w, priors, _, side_of_row, _, spare = sample
    middle, end = start, start
    for i in range(start, stop):
        side = side_of_row[row_of(keys[np.uint64(column), np.uint64(i)])]
        middle, end = middle + (side == 0), end + (side != UNSEEN)
    for j in range(len(keys)):
        # The first column's order serves for summaries; a constant one's is never used again.
        varies = j == 0 or levels[j] > 0 or rank_of(keys[j, start]) != rank_of(keys[j, stop - 1])
        if not varies or (j == column and not levels[j]):
            continue
        kept = start
        for i in range(start, stop if end < stop else start):
            keys[j, kept] = key = keys[j, i]
            kept += side_of_row[row_of(key)] != UNSEEN
        split_in_order(keys, j, start, end, side_of_row, spare)
    front = summarise(keys[0, start:middle], y, w, priors)
    return middle, end, front, summarise(keys[0, middle:end], y, w, priors)
