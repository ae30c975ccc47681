"""One-to-one greedy matching on a score, from arrays: the form that resampling loops call.

Treated units choose in descending order of score, ties in row order. Each takes the nearest free
control; among equally near ones, that fewest places away in the sorted order, then the lower.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.propensity.sorting import Flags, Integers, stable_order


def match_on_scores(score: Floats, treated: Flags, caliper: float = np.inf) -> Integers:
    """For each treated row in turn, its control's row, or -1. Scores must be finite.

    ``caliper`` is the largest difference allowed, in the score's own units.

    >>> match_on_scores(np.array([0.5, 0.9, 0.1, 0.8]), np.array([True, True, False, False]))
    array([2, 3])
    """
    order = stable_order(score)
    partner = np.full(len(order), -1)
    room = np.empty((4, len(order) + 2), np.int32)
    _pair_sorted(score.take(order), treated.take(order), order, float(caliper), room, partner)
    return partner.compress(treated)


@kernel(inline=True)
def follow(links: Any, slot: int) -> int:
    """The end of a chain of links past used controls, shortening it on the way."""
    while links[slot] != slot:
        links[slot] = links[links[slot]]
        slot = links[slot]
    return slot


@kernel(allocates=False)
def _pair_sorted(
    score: Floats, treated: Flags, rows: Integers, caliper: float, room: Any, partner: Integers
) -> None:
    """Write each treated unit's control into ``partner``, by row. The scores ascend."""
    size = len(score)
    # Controls fill slots 1 to ``slots``; the slot at either end stands for none.
    position, slots_before, down, up = room[0], room[1], room[2], room[3]
    slots = 0
    for at in range(size):
        slots_before[at] = slots
        position[slots + 1] = at
        slots += not treated[at]
    for slot in range(slots + 2):
        down[slot] = up[slot] = slot

    end = size
    while end > 0:
        start = end - 1
        while start > 0 and score[start - 1] == score[start]:
            start -= 1
        for at in range(start, end):
            if not treated[at]:
                continue
            below, above = follow(down, slots_before[at]), follow(up, slots_before[at] + 1)
            gap_below = score[at] - score[position[below]] if below > 0 else np.inf
            gap_above = score[position[above]] - score[at] if above <= slots else np.inf
            gap = min(gap_below, gap_above)
            if gap > caliper or gap == np.inf:
                continue
            if gap_below == gap_above:
                slot = below if at - position[below] <= position[above] - at else above
            else:
                slot = below if gap_below < gap_above else above
            partner[rows[at]] = rows[position[slot]]
            down[slot], up[slot] = slot - 1, slot + 1
        end = start
