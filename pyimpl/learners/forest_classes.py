"""Trees of a two-class random forest (Breiman, 2001), drawing what R's randomForest draws.

R takes a uniform for every cut that equals or beats the best so far, for every leaf, and for every
tally of votes after every tree. Most cannot affect the result, so they are counted as ``owed`` and
skipped when a uniform is next needed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.forest_levels import purest_subset
from pyimpl.learners.orderings import ONE, Keys, rank_of, row_of, split_in_order
from pyimpl.learners.trees import Nodes, descend
from pyimpl.rng.twister import Words, fill_uniform, skip, uniform

Integers = NDArray[np.int64]
_MOST_RESAMPLES = 31


class Ballot(NamedTuple):
    """The data of a forest, and its running votes.

    ``xt`` holds the training rows and then the new ones. ``lead`` is each row's votes for class 1
    less those for class 0, from trees that did not train on it; ``voted`` marks rows with any.
    ``levels`` is 0 for a column that is cut in order.
    """

    xt: Floats
    levels: Integers
    sorted_keys: Keys
    labels: NDArray[np.uint8]
    class_weights: Floats
    lead: Integers
    voted: NDArray[np.uint8]


@kernel(allocates=False)
def _resample(state: Words, ballot: Ballot, draws: Floats, mass: Floats, totals: Floats) -> bool:
    """Draw a bootstrap sample that holds both classes, as each row's mass in its class."""
    n = len(draws)
    for _ in range(_MOST_RESAMPLES):
        fill_uniform(state, draws)
        for i in range(n):
            mass[i, 0] = mass[i, 1] = 0.0
        zeros = ones = 0.0
        for i in range(n):
            row = np.uint32(draws[i] * n)
            label = ballot.labels[row]
            weight = ballot.class_weights[label]
            mass[row, label] += weight
            zeros += weight * (1 - label)
            ones += weight * label
        if zeros > 0 and ones > 0:
            totals[0, 0], totals[0, 1] = zeros, ones
            return True
    return False


@kernel
def _best_subset(
    members: Keys, codes: Floats, count: int, mass: Floats, zeros: float, ones: float
) -> tuple[float, int]:
    tally = np.zeros((count, 2))
    for key in members:
        row = row_of(key)
        tally[np.uint32(codes[row]), 0] += mass[row, 0]
        tally[np.uint32(codes[row]), 1] += mass[row, 1]
    return purest_subset(tally, zeros, ones)


@kernel(inline=True)
def _best_cut(
    state: Words,
    xt: Floats,
    levels: Integers,
    keys: Keys,
    mass: Floats,
    start: int,
    stop: int,
    zeros: float,
    ones: float,
    mtry: int,
    columns: Integers,
) -> tuple[int, int]:
    """The cut that maximises Σ n² / n over both sides.

    Returns its column, and the last position on the left or the levels that go right.
    """
    p = len(columns)
    for i in range(p):
        columns[i] = i
    best, best_column, best_at = -1.0, -1, -1
    for remaining in range(p, p - mtry, -1):
        pick = np.uint64(remaining * uniform(state))
        j = np.uint64(columns[pick])
        columns[pick] = columns[remaining - 1]
        if levels[j]:
            purity, subset = _best_subset(keys[p, start:stop], xt[j], levels[j], mass, zeros, ones)
            if purity > best:
                best, best_column, best_at = purity, int(np.int64(j)), subset
            continue
        key = keys[j, np.uint64(start)]
        last_rank = rank_of(keys[j, np.uint64(stop - 1)])
        left_0 = left_1 = left_size = left_square = 0.0
        right_0, right_1 = zeros, ones
        right_size, right_square = zeros + ones, zeros * zeros + ones * ones
        ties, owed, at = 1, 0, np.uint64(start)
        while rank_of(key) != last_rank:
            a, b = mass[row_of(key), 0], mass[row_of(key), 1]
            left_square += a * (2 * left_0 + a) + b * (2 * left_1 + b)
            right_square += a * (a - 2 * right_0) + b * (b - 2 * right_1)
            left_0, left_1, left_size = left_0 + a, left_1 + b, left_size + (a + b)
            right_0, right_1, right_size = right_0 - a, right_1 - b, right_size - (a + b)
            at += ONE
            key, previous = keys[j, at], key
            if rank_of(key) == rank_of(previous):
                continue
            purity = left_square / left_size + right_square / right_size
            if purity == best:
                skip(state, owed)
                ties, owed = ties + 1, 0
                if uniform(state) < 1.0 / ties:
                    best_column, best_at = int(np.int64(j)), int(np.int64(at)) - 1
                continue
            better = purity > best
            best = max(best, purity)
            owed += better
            ties = 2 if better else ties
            best_column = int(np.int64(j)) if better else best_column
            best_at = int(np.int64(at)) - 1 if better else best_at
        skip(state, owed)
    return best_column, best_at


@kernel(allocates=False)
def _gather(
    keys: Keys,
    codes: Floats,
    subset: int,
    start: int,
    stop: int,
    flags: NDArray[np.uint8],
    spare: Keys,
) -> int:
    """Move the members whose level goes right to the end, and return the last on the left."""
    members, last = len(keys) - 1, stop - 1
    for i in range(start, stop):
        row = row_of(keys[members, i])
        flags[row] = right = subset >> int(codes[row]) & 1
        last -= right
    split_in_order(keys, members, start, stop, flags, spare)
    return last


@kernel(allocates=False)
def _label_leaves(state: Words, tree: Nodes, size: int, totals: Floats) -> None:
    owed = 0
    for node in range(size):
        if tree[node]["child"] == 0:
            zeros, ones = totals[node, 0], totals[node, 1]
            tree[node]["value"] = ones > zeros
            owed += 1 + (ones > zeros)
            if ones == zeros:
                skip(state, owed)
                tree[node]["value"], owed = uniform(state) < 1.0 / 3, 0
    skip(state, owed)


@kernel
def grow_voting_trees(
    state: Words, ballot: Ballot, mtry: int, node_size: int, nodes: Nodes, starts: Integers
) -> int:
    """Grow ``len(starts) - 1`` trees into ``nodes``. Return 0, or 1 if resampling failed."""
    xt, levels, sorted_keys, _, _, lead, voted = ballot
    p, n = sorted_keys.shape
    any_factor = False
    for j in range(p):
        any_factor |= levels[j] > 0
    # With factors, one more row of keys lists each node's members in the order of R's sums.
    keys, spare = np.empty((p + 1, n + 1), np.uint64), np.empty(n + 1, np.uint64)
    draws, mass, totals = np.empty(n), np.empty((n, 2)), np.empty((2 * n, 2))
    spans, columns = np.empty((2 * n, 2), np.int64), np.empty(p, np.int64)
    flags, is_open = np.empty(n, np.uint8), np.empty(2 * n, np.uint8)
    rows, reached = np.empty(len(lead) + 1, np.uint32), np.empty(len(lead), np.uint32)
    unseen = np.empty(len(lead) + 1, np.uint32)
    starts[0] = grown = 0
    while grown < len(starts) - 1:
        if not _resample(state, ballot, draws, mass, totals):
            return 1
        count = 0
        for i in range(n):
            flags[i] = mass[i, 0] + mass[i, 1] > 0
            unseen[np.uint64(count)] = i
            keys[p, np.uint64(i - count)] = i
            count += flags[i] == 0
        for j in range(p):
            kept = np.uint64(0)
            for i in range(0 if levels[j] else n):
                keys[j, kept] = key = sorted_keys[j, i]
                kept += flags[row_of(key)]

        tree = nodes[starts[grown] :]
        spans[0, 0], spans[0, 1], is_open[0], size, node = 0, n - count, 1, 1, -1
        while node + 1 < size:
            node += 1
            tree[node]["child"] = tree[node]["column"] = 0
            if not is_open[node]:
                continue
            start, stop = spans[node, 0], spans[node, 1]
            column, last = _best_cut(
                state,
                xt,
                levels,
                keys,
                mass,
                start,
                stop,
                totals[node, 0],
                totals[node, 1],
                mtry,
                columns,
            )
            if column < 0:
                continue
            listing = p if levels[column] else column
            if levels[column]:
                tree[node]["value"] = last
                last = _gather(keys, xt[column], last, start, stop, flags, spare)
            else:
                below = xt[column, row_of(keys[column, last])]
                tree[node]["value"] = 0.5 * (below + xt[column, row_of(keys[column, last + 1])])
                for i in range(start, stop if any_factor else start):
                    keys[p, i] = keys[column, i]
            tree[node]["column"], tree[node]["child"] = column, size
            for side in range(2):
                low, high = (last + 1, stop) if side else (start, last + 1)
                zeros = ones = 0.0
                for i in range(low, high):
                    row = row_of(keys[np.uint64(listing), np.uint64(i)])
                    zeros, ones, flags[row] = zeros + mass[row, 0], ones + mass[row, 1], side
                spans[size, 0], spans[size, 1] = low, high
                totals[size, 0], totals[size, 1] = zeros, ones
                is_open[size] = (high - low > node_size) & (zeros > 0) & (ones > 0)
                size += 1
            for j in range(p if is_open[size - 1] | is_open[size - 2] else 0):
                # A column that is constant here is never cut below, so its order can lapse.
                is_cut = j != column and not levels[j]
                if is_cut and rank_of(keys[j, start]) != rank_of(keys[j, stop - 1]):
                    split_in_order(keys, j, start, stop, flags, spare)
        _label_leaves(state, tree, size, totals)
        if size == 1:
            continue
        grown += 1
        starts[grown] = starts[grown - 1] + size

        for i in range(n, len(lead)):
            unseen[count] = i
            count += 1
        for i in range(count):
            rows[i] = unseen[i]
        descend(tree, xt, levels, rows, count, reached)
        for i in range(count):
            row = unseen[i]
            lead[row] += 2 * int(tree[reached[row]]["value"]) - 1
            voted[row] = 1
        owed = 0
        for i in range(len(lead)):
            owed += voted[i] * (1 + (lead[i] >= 0))
        skip(state, owed)
    return 0
