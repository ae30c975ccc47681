"""Trees of a regression forest (Breiman, 2001), drawing what R's randomForest draws.

R sorts a node's rows for every column that it tries, and draws a uniform whenever a cut equals or
beats the best so far. Here rows are tallied by rank instead. Only where two cuts are so close that
rounding decides between them are the rows sorted and summed in R's order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.forest_levels import levels_reaching, rank_among
from pyimpl.learners.orderings import ONE, ROW_BITS, Keys, Rows, rank_of, row_of, singleton_sort
from pyimpl.learners.trees import Nodes
from pyimpl.rng.twister import Words, fill_uniform, skip, uniform

Integers = NDArray[np.int64]
# Times (rows * largest |y|)², this exceeds the rounding error in the fall of a sum of squares.
_ROUNDING = 1e-14


class Grove(NamedTuple):
    """The data of a forest, as ``values[column, ranks[column, row]]``, and room to work in.

    ``members`` holds the bootstrap sample, node by node. ``tally`` and ``present`` rest at zero.
    A column with ``levels`` has ``codes``; its values are the levels' ``means`` in a node.
    """

    ranks: Rows
    values: Floats
    levels: Integers
    codes: Floats
    means: Floats
    y: Floats
    members: Rows
    keys: Keys
    pending: Integers
    tally: Floats
    present: Keys


@kernel(allocates=False)
def _score_levels(grove: Grove, column: int, start: int, size: int) -> None:
    """Give a node's rows their level's mean as their value. An absent level's mean is 0."""
    tally, codes, members = grove.tally, grove.codes[column], grove.members[start : start + size]
    means = grove.means[column, : grove.levels[column]]
    for row in members:
        tally[np.uint32(codes[row]), 0] += 1.0
        tally[np.uint32(codes[row]), 1] += grove.y[row]
    for level in range(len(means)):
        means[level] = tally[level, 1] / max(tally[level, 0], 1.0)
    for level in range(len(means)):
        if tally[level, 0]:
            tally[level, 1] = rank = rank_among(means, means[level])
            grove.values[column, rank] = means[level]
    for row in members:
        grove.ranks[column, row] = tally[np.uint32(codes[row]), 1]
    for level in range(len(means)):
        tally[level, 0] = tally[level, 1] = 0.0


@kernel(allocates=False)
def _sort(grove: Grove, column: int, start: int, size: int) -> None:
    """Key a node's rows by rank and by place in the tree, and sort them as R does."""
    for i in range(size):
        place = np.uint64(start + i)
        grove.keys[i] = np.uint64(grove.ranks[column, grove.members[place]]) << ROW_BITS | place
    singleton_sort(grove.keys, size, grove.pending)


@kernel(allocates=False)
def _exact_cut(
    state: Words, grove: Grove, column: int, start: int, size: int
) -> tuple[float, float]:
    """The largest fall in the sum of squares, and its threshold: NaN if no cut was chosen."""
    y, members, keys, mean = grove.y, grove.members, grove.keys, 0.0
    for seen in range(size):
        mean = (seen * mean + y[members[start + seen]]) / (seen + 1)
    _sort(grove, column, start, size)
    best, threshold, ties, left, right = 0.0, np.nan, 1, 0.0, size * mean
    whole = right * right / size
    for i in range(size - 1):
        value = y[members[row_of(keys[i])]]
        left, right = left + value, right - value
        below, above = rank_of(keys[i]), rank_of(keys[i + 1])
        fall = left * left / (i + 1) + right * right / (size - i - 1) - whole
        if below != above and fall >= best:
            ties = 2 if fall > best else ties + 1
            if uniform(state) < 1.0 / ties or fall > best:
                best = fall
                threshold = (grove.values[column, below] + grove.values[column, above]) / 2
    return best, threshold


@kernel(allocates=False)
def _cut(
    state: Words, grove: Grove, column: int, start: int, size: int, mean: float, slack: float
) -> tuple[float, float]:
    """As ``_exact_cut``, but the fall is good only to within ``slack``; -1 for a constant."""
    tally, present, j = grove.tally, grove.present, np.uint64(column)
    lowest, highest = np.uint32(len(tally)), np.uint32(0)
    for i in range(start, start + size):
        rank = grove.ranks[j, grove.members[np.uint64(i)]]
        lowest, highest = min(lowest, rank), max(highest, rank)
    if lowest == highest:
        return -1.0, np.nan
    if highest - lowest > 1024 * size:
        return _exact_cut(state, grove, column, start, size)
    for i in range(start, start + size):
        row = grove.members[np.uint64(i)]
        rank = grove.ranks[j, row]
        tally[rank, 0] += 1.0
        tally[rank, 1] += grove.y[row] - mean
        present[np.uint32(rank >> 6)] |= ONE << np.uint64(rank & 63)

    best, rows, excess, fall, nearest, records = 0.0, 0.0, 0.0, -np.inf, np.inf, 0
    previous = below = above = np.uint64(0)
    for word in range(np.int64(lowest >> 6), np.int64(highest >> 6) + 1):
        bits, present[word] = present[word], 0
        while bits:
            level = np.uint64(64 * word) + np.uint64(trailing_zeros(bits))  # type: ignore[call-arg]
            bits &= bits - ONE
            better, nearest = fall > best, min(nearest, abs(fall - best))
            best, records = max(best, fall), records + better
            below, above = (previous, level) if better else (below, above)
            rows, excess, previous = rows + tally[level, 0], excess + tally[level, 1], level
            tally[level, 0] = tally[level, 1] = 0.0
            fall = excess * excess * size / (rows * (size - rows))
    if nearest <= slack:
        return _exact_cut(state, grove, column, start, size)
    skip(state, records)
    return best, (grove.values[j, below] + grove.values[j, above]) / 2


@kernel(allocates=False)
def _divide(grove: Grove, column: int, threshold: float, start: int, size: int, spare: Rows) -> int:
    """Move the rows above a threshold to the end, and count the others."""
    members, j = grove.members, np.uint64(column)
    left, right = np.uint64(start), np.uint64(0)
    for i in range(start, start + size):
        members[left] = spare[right] = row = members[np.uint64(i)]
        side = np.uint64(grove.values[j, grove.ranks[j, row]] > threshold)
        left, right = left + (ONE - side), right + side
    for i in range(np.int64(right)):
        members[left + np.uint64(i)] = spare[i]
    return size - int(np.int64(right))


@kernel
def grow_averaging_trees(
    state: Words,
    idle: Words,
    grove: Grove,
    mtry: int,
    node_size: int,
    nodes: Nodes,
    starts: Integers,
) -> None:
    """Grow ``len(starts) - 1`` trees into ``nodes``. ``idle`` takes draws that R does not make."""
    (p, n), members = grove.ranks.shape, grove.members
    draws, spare = np.empty(n), np.empty(n, np.uint32)
    spans, columns = np.empty((2 * n, 2), np.int64), np.empty(p, np.int64)
    starts[0] = 0
    for t in range(len(starts) - 1):
        fill_uniform(state, draws)
        for i in range(n):
            members[i] = np.uint32(draws[i] * n)
        tree = nodes[starts[t] :]
        spans[0, 0], spans[0, 1], count, node = 0, n, 1, -1
        while node + 1 < count:
            node += 1
            start, size, total, largest = spans[node, 0], spans[node, 1], 0.0, 0.0
            for i in range(start, start + size):
                value = grove.y[members[np.uint64(i)]]
                total, largest = total + value, max(largest, abs(value))
            mean, slack = total / size, _ROUNDING * (size * largest) ** 2
            tree[node]["value"], tree[node]["column"], tree[node]["child"] = mean, 0, 0
            if node > 0 and size <= node_size:
                continue
            for j in range(p):
                columns[j] = j
            # A column with no gainful cut inherits the threshold of the one before, and can win.
            best, column, threshold, latest, ties, tried = 0.0, -1, 0.0, 0.0, 1, columns[0]
            for remaining in range(p, p - mtry, -1):
                pick = int(uniform(state) * remaining)
                tried, columns[pick] = columns[pick], columns[remaining - 1]
                if grove.levels[tried]:
                    _score_levels(grove, tried, start, size)
                fall, found = _cut(state, grove, tried, start, size, mean, slack)
                latest = latest if np.isnan(found) else found
                if min(fall, best) > 0 and abs(fall - best) <= slack:
                    fall = _exact_cut(idle, grove, tried, start, size)[0]
                    best = _exact_cut(idle, grove, column, start, size)[0]
                if fall >= best:
                    ties = 2 if fall > best else ties + 1
                    if uniform(state) < 1.0 / ties or fall > best:
                        best, column, threshold = fall, tried, latest
            if column < 0:
                continue

            left = _divide(grove, column, threshold, start, size, spare)
            if left == 0:
                # R fills an empty left child with a stray row: the bootstrap draw whose number
                # is the place of the least value in the last column tried.
                members[start] = spare[0]
                _sort(grove, tried, start, size)
                members[start] = np.uint32(draws[row_of(grove.keys[0])] * n)
                for i in range(size - 1):
                    members[start + 1 + i] = spare[i]
            left = min(max(left, 1), size - 1)
            if grove.levels[column]:
                threshold = levels_reaching(grove.means[column, : grove.levels[column]], threshold)
            tree[node]["value"], tree[node]["column"] = threshold, column
            tree[node]["child"] = count
            spans[count, 0], spans[count, 1] = start, left
            spans[count + 1, 0], spans[count + 1, 1] = start + left, size - left
            count += 2
        starts[t + 1] = starts[t] + count
