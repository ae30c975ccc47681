"""Cuts in other columns that mimic a tree's cut, for rows whose level the node never saw.

A surrogate's agreement is the weight that it sends where the cut does. It counts only if that is
more than the weight of the cut's heavier side (Breiman et al., 1984).
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.cart_splits import UNSEEN, Sample, Sides
from pyimpl.learners.orderings import Keys, rank_of, row_of

_FEWEST_ROWS = 2
_LEAST_IMPROVEMENT = 1e-10


@kernel(allocates=False)
def _weigh_sides(keys: Keys, w: Floats, sides: Sides, backwards: bool) -> tuple[float, float, int]:
    """The weight on each side, and the number of rows that have any."""
    first, second, count = 0.0, 0.0, 0
    for i in range(len(keys)):
        row = row_of(keys[len(keys) - 1 - i if backwards else i])
        first, second = first + w[row] * (sides[row] == 0), second + w[row] * (sides[row] == 1)
        count += w[row] > 0
    return first, second, count


@kernel(allocates=False)
def _mimic_in_order(keys: Keys, x: Floats, w: Floats, sides: Sides) -> tuple[float, float, int]:
    """The best agreement (0 for none), its threshold, and the side of the rows above it."""
    above_0, above_1, count = _weigh_sides(keys, w, sides, True)
    below_0, below_1, passed = 0.0, 0.0, 0
    best, last, side_above = max(above_0, above_1), -1, 0
    for i in range(len(keys) - 1):
        row = row_of(keys[i])
        to_0, to_1 = w[row] * (sides[row] == 0), w[row] * (sides[row] == 1)
        below_0, above_0 = below_0 + to_0, above_0 - to_0
        below_1, above_1 = below_1 + to_1, above_1 - to_1
        passed += w[row] > 0
        falling, rising = above_0 + below_1, below_0 + above_1
        allowed = min(passed, count - passed) >= _FEWEST_ROWS
        if max(falling, rising) > best and allowed and rank_of(keys[i]) != rank_of(keys[i + 1]):
            best, last, side_above = max(falling, rising), i, int(rising > falling)
    if last < 0:
        return 0.0, 0.0, 0
    return best, (x[row_of(keys[last])] + x[row_of(keys[last + 1])]) / 2, side_above


@kernel
def _mimic_by_level(keys: Keys, w: Floats, sides: Sides, table: Sides) -> float:
    """Give each level its heavier side, and return the agreement.

    R accepts this only if at least two rows agree, and at least two do not.
    """
    mass, rows = np.zeros((len(table), 3)), np.zeros((len(table), 3), np.int64)
    for key in keys:
        row = row_of(key)
        mass[rank_of(key), sides[row]] += w[row]
        rows[rank_of(key), sides[row]] += w[row] > 0
    first = second = agreement = 0.0
    for level in range(len(table)):
        first, second = first + mass[level, 0], second + mass[level, 1]
    agreeing = others = 0
    for level in range(len(table)):
        is_tied = mass[level, 0] == mass[level, 1]
        side = int(second >= first if is_tied else mass[level, 1] > mass[level, 0])
        table[level] = side if rows[level, 0] + rows[level, 1] else UNSEEN
        agreement += mass[level, side]
        agreeing, others = agreeing + rows[level, side], others + rows[level, 1 - side]
    return agreement if min(agreeing, others) >= _FEWEST_ROWS else 0.0


@kernel
def rank_surrogates(
    sample: Sample, start: int, stop: int, column: int
) -> tuple[NDArray[np.int64], Floats, Sides, Sides]:
    """The columns that mimic the marked sides, best first; and every column's best rule.

    A rule is a threshold and the side above it, or else a side for each level.
    """
    keys, levels, w, sides, p = (
        sample.keys,
        sample.levels,
        sample.w,
        sample.side_of_row,
        len(sample.keys),
    )
    first, second, _ = _weigh_sides(keys[column, start:stop], w, sides, False)
    blind = max(first, second) / (first + second)
    order, shares, found = np.empty(p, np.int64), np.empty(p), 0
    thresholds, above = np.empty(p), np.empty(p, np.uint8)
    tables = np.empty((p, len(sample.side_of_level)), np.uint8)
    for j in range(p):
        node = keys[j, start:stop]
        if j == column or (not levels[j] and rank_of(node[0]) == rank_of(node[-1])):
            continue
        if levels[j]:
            agreement = _mimic_by_level(node, w, sides, tables[j, : levels[j]])
        else:
            agreement, thresholds[j], above[j] = _mimic_in_order(node, sample.xt[j], w, sides)
        share, at = agreement / (first + second), found
        if (share - blind) / (1 - blind) > _LEAST_IMPROVEMENT:
            while at > 0 and shares[at - 1] < share:
                order[at], shares[at] = order[at - 1], shares[at - 1]
                at -= 1
            order[at], shares[at], found = j, share, found + 1
    return order[:found], thresholds, above, tables
