"""What the three searches for a unit's nearest free controls share: on a line, in a tree or table.

Each writes rows and distances, nearest first, into ``found`` and ``gaps``, and returns how many.
``taken`` holds the unit's earlier matches, padded with -1. ``lost`` is a control that it had
picked before another unit took it, or -1. Each search settles ties as MatchIt does for that kind
of distance.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.propensity.sorting import Integers

# numba compiles a callee once more for every literal that it is passed.
ZERO: Any = np.int64(0)


class Rules(NamedTuple):
    """Who may be matched to whom. All but ``widths`` have a row per unit.

    Partners share a ``stratum``. In each ``limited`` column they differ by at most the
    stratum's width, or by more than its size if it is negative. ``room`` counts the uses that a
    control has left. ``rank`` is the place in the sorted order that settles ties.
    """

    stratum: Integers
    limited: Floats
    widths: Floats
    room: Integers
    rank: Integers


@kernel(allocates=False)
def is_allowed(rules: Rules, unit: int, control: int, taken: Integers) -> bool:
    stratum = rules.stratum[unit]
    allowed = rules.stratum[control] == stratum
    for j in range(rules.limited.shape[1]):
        gap, width = (
            abs(rules.limited[unit, j] - rules.limited[control, j]),
            rules.widths[stratum, j],
        )
        allowed &= gap <= width if width >= 0 else gap > -width
    for j in range(len(taken)):
        allowed &= taken[j] != control
    return allowed


@kernel(allocates=False)
def _sift(found: Integers, gaps: Floats, top: int, size: int, row: int, gap: float) -> None:
    """Put an entry into the hole at ``top`` of a max-heap, by Floyd's bottom-up method."""
    hole = top
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and gaps[child + 1] >= gaps[child]
        found[hole], gaps[hole] = found[child], gaps[child]
        hole = child
    while hole > top and gaps[(hole - 1) // 2] < gap:
        parent = (hole - 1) // 2
        found[hole], gaps[hole] = found[parent], gaps[parent]
        hole = parent
    found[hole], gaps[hole] = row, gap


@kernel(allocates=False)
def keep_nearest(found: Integers, gaps: Floats, count: int, wanted: int) -> int:
    """Sort the nearest to the front. A surplus goes through a heap, which is what orders ties."""
    if count <= wanted:
        for end in range(1, count):
            at = end
            while at > 0 and gaps[at - 1] > gaps[at]:
                found[at - 1], found[at] = found[at], found[at - 1]
                gaps[at - 1], gaps[at] = gaps[at], gaps[at - 1]
                at -= 1
        return count
    root = ZERO
    for at in range(wanted // 2 - 1, -1, -1):
        _sift(found, gaps, at, wanted, found[at], gaps[at])
    for at in range(wanted, count):
        if gaps[at] < gaps[0]:
            _sift(found, gaps, root, wanted, found[at], gaps[at])
    for last in range(wanted - 1, 0, -1):
        row, gap = found[last], gaps[last]
        found[last], gaps[last] = found[0], gaps[0]
        _sift(found, gaps, root, last, row, gap)
    return wanted
