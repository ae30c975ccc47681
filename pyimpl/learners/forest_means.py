"""Trees of a regression forest (Breiman, 2001), drawing what R's randomForest draws."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.orderings import (
    ROW_BITS,
    STACK_SIZE,
    Keys,
    Rows,
    rank_of,
    row_of,
    singleton_sort,
)
from pyimpl.learners.trees import Nodes
from pyimpl.rng.twister import Words, fill_uniform, skip, uniform

Integers = NDArray[np.int64]


@kernel(allocates=False)
def _running_mean(y: Floats, members: Rows, start: int, stop: int) -> float:
    mean = 0.0
    for seen in range(stop - start):
        mean = (seen * mean + y[members[np.uint64(start + seen)]]) / (seen + 1)
    return mean


@kernel(allocates=False)
def _gather(ranks: Keys, column: int, members: Rows, start: int, size: int, keys: Keys) -> bool:
    """Key a node's rows by a column and by their place in the tree; say whether it varies."""
    differences = np.uint64(0)
    for i in range(size):
        place = np.uint64(start + i)
        keys[i] = ranks[np.uint64(column), members[place]] << ROW_BITS | place
        differences |= keys[i] ^ keys[0]
    return bool(rank_of(differences) != 0)


@kernel(allocates=False)
def _best_cut(
    state: Words, keys: Keys, size: int, y: Floats, members: Rows, total: float
) -> tuple[float, int]:
    """The largest fall in the sum of squares along sorted keys, and the last key on its left."""
    best, best_at, ties, owed = 0.0, -1, 1, 0
    left, right, whole = 0.0, total, total * total / size
    for i in range(size - 1):
        value = y[members[row_of(keys[i])]]
        left, right = left + value, right - value
        if rank_of(keys[i]) == rank_of(keys[i + 1]):
            continue
        fall = left * left / (i + 1) + right * right / (size - i - 1) - whole
        if fall == best:
            skip(state, owed)
            ties, owed = ties + 1, 0
            best_at = i if uniform(state) < 1.0 / ties else best_at
            continue
        better = fall > best
        best, owed = max(best, fall), owed + better
        ties, best_at = (2, i) if better else (ties, best_at)
    skip(state, owed)
    return best, best_at


@kernel
def grow_averaging_trees(
    state: Words,
    xt: Floats,
    ranks: Keys,
    y: Floats,
    mtry: int,
    node_size: int,
    nodes: Nodes,
    starts: Integers,
) -> None:
    """Grow ``len(starts) - 1`` trees into ``nodes``."""
    p, n = xt.shape
    draws, keys, pending = np.empty(n), np.empty(n, np.uint64), np.empty(STACK_SIZE, np.int64)
    sample, members, spare = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n, np.uint32)
    spans, columns = np.empty((2 * n, 2), np.int64), np.empty(p, np.int64)
    starts[0] = 0
    for t in range(len(starts) - 1):
        fill_uniform(state, draws)
        for i in range(n):
            sample[i] = members[i] = np.uint32(draws[i] * n)
        tree = nodes[starts[t] :]
        spans[0, 0], spans[0, 1], count, node = 0, n, 1, -1
        while node + 1 < count:
            node += 1
            start, stop = spans[node, 0], spans[node, 1]
            size, mean = stop - start, _running_mean(y, members, start, stop)
            tree[node]["value"], tree[node]["column"], tree[node]["child"] = mean, 0, 0
            if node > 0 and size <= node_size:
                continue
            for j in range(p):
                columns[j] = j
            # A column with no gainful cut inherits the threshold of the one before, and can win.
            best, column, threshold, latest, ties, tried = 0.0, -1, 0.0, 0.0, 1, 0
            for remaining in range(p, p - mtry, -1):
                pick = int(uniform(state) * remaining)
                tried, columns[pick] = columns[pick], columns[remaining - 1]
                if not _gather(ranks, tried, members, start, size, keys):
                    continue
                singleton_sort(keys, size, pending)
                fall, at = _best_cut(state, keys, size, y, members, size * mean)
                if at >= 0:
                    below, above = members[row_of(keys[at])], members[row_of(keys[at + 1])]
                    latest = (xt[tried, below] + xt[tried, above]) / 2.0
                if fall >= best:
                    ties = 2 if fall > best else ties + 1
                    if uniform(state) < 1.0 / ties or fall > best:
                        best, column, threshold = fall, tried, latest
            if column < 0:
                continue

            left = right = 0
            for i in range(start, stop):
                row = members[np.uint64(i)]
                members[np.uint64(start + left)] = spare[np.uint64(right)] = row
                goes_right = xt[np.uint64(column), row] > threshold
                left, right = left + (not goes_right), right + goes_right
            for i in range(right):
                members[np.uint64(start + left + i)] = spare[i]
            if left == 0:
                # R fills an empty left child with a stray row: the bootstrap draw whose number
                # is the place of the least value in the last column tried.
                _gather(ranks, tried, members, start, size, keys)
                singleton_sort(keys, size, pending)
                members[start] = sample[row_of(keys[0])]
                for i in range(size - 1):
                    members[start + 1 + i] = spare[i]
            middle = start + min(max(left, 1), size - 1)
            tree[node]["value"], tree[node]["column"] = threshold, column
            tree[node]["child"] = count
            spans[count, 0], spans[count, 1] = start, middle
            spans[count + 1, 0], spans[count + 1, 1] = middle, stop
            count += 2
        starts[t + 1] = starts[t] + count
