"""One-to-one greedy matching on a score, from arrays: the form that resampling loops call.

Treated units choose in descending order of score, ties in row order. Each takes the nearest free
control; among equally near ones, that fewest places away in the sorted order, then the lower.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def stable_order(values: Floats) -> Integers:
    """Ascending, with ties in row order."""
    return order_and_ties(values)[0]


def order_and_ties(values: Floats) -> tuple[Integers, Flags]:
    """The stable order, and whether each value in it equals the next.

    Row numbers replace the values' last bits, so that a direct sort does the work of an indirect
    one, which leaves the cache. Only neighbours that agree in all other bits need a second look.
    """
    row_bits = (1 << len(values).bit_length()) - 1
    keys = np.add(values, 0.0, dtype=np.float64).view(np.int64)
    _pack(keys, row_bits)
    keys.sort()
    tied = np.empty(len(keys), bool)
    doubtful = _unpack(keys, row_bits, tied)
    if len(doubtful):
        rows = keys[doubtful]
        rows = keys[doubtful] = rows[np.argsort(values[rows], kind="stable")]
        tied[doubtful[:-1]] = values[rows[:-1]] == values[rows[1:]]
    return keys, tied


@kernel
def _pack(keys: Integers, row_bits: int) -> None:
    for row in range(len(keys)):
        # Flipping a negative double's magnitude makes its bits sort as an integer.
        bits = keys[row] ^ ((keys[row] >> 63) & 0x7FFF_FFFF_FFFF_FFFF)
        keys[row] = (bits & ~row_bits) | row


@kernel
def _unpack(keys: Integers, row_bits: int, tied: Flags) -> Integers:
    """Leaves the row numbers, and returns the places whose order is not yet certain."""
    doubtful, count, follows = np.empty(len(keys), np.int64), 0, False
    for at in range(len(keys)):
        leads = at + 1 < len(keys) and (keys[at] | row_bits) == (keys[at + 1] | row_bits)
        doubtful[count] = at
        count += leads or follows
        keys[at], tied[at], follows = keys[at] & row_bits, False, leads
    return doubtful[:count]


def match_on_scores(score: Floats, treated: Flags, caliper: float = np.inf) -> Integers:
    """For each treated row in turn, its control's row, or -1. Scores must be finite.

    ``caliper`` is the largest difference allowed, in the score's own units.

    >>> match_on_scores(np.array([0.5, 0.9, 0.1, 0.8]), np.array([True, True, False, False]))
    array([2, 3])
    """
    order = stable_order(score)
    partner = np.empty(len(order), np.int64)
    pair_sorted(score[order], treated[order], float(caliper), partner)
    by_row = np.empty_like(partner)
    by_row[order] = np.where(partner < 0, -1, order[partner])
    return by_row[treated]


@kernel(inline=True)
def follow(links: Integers, slot: int) -> int:
    """The end of a chain of links past used controls, shortening it on the way."""
    while links[slot] != slot:
        links[slot] = links[links[slot]]
        slot = links[slot]
    return slot


@kernel
def pair_sorted(score: Floats, treated: Flags, caliper: float, partner: Integers) -> None:
    """Fill ``partner`` with each unit's partner's position, or -1. The scores ascend."""
    size = len(score)
    # Controls fill slots 1 to ``slots``; the slot at either end stands for none.
    position = np.empty(size + 2, np.int64)
    slots_before = np.empty(size, np.int64)
    slots = 0
    for at in range(size):
        partner[at] = -1
        slots_before[at] = slots
        position[slots + 1] = at
        slots += not treated[at]
    down, up = np.empty(slots + 2, np.int64), np.empty(slots + 2, np.int64)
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
            partner[at], partner[position[slot]] = position[slot], at
            down[slot], up[slot] = slot - 1, slot + 1
        end = start
