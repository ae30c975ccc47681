"""Sums over overlapping ranges of positions, by additions alone.

A running total that adds each range where it begins and subtracts it where it ends loses small
terms that follow large ones. Here each range is instead filed under an anchor, the position
inside it with the most trailing zero bits. Ranges that share an anchor are nested on either
side of it, so one cumulative sum to the left and one to the right serve them all. The cost is
the number of ranges, plus at most size × log2(size).

The sums take tables with a row for each position, or for each range in filed order.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.design.frames import Floats, Integers


class Filing(NamedTuple):
    """Ranges in order of anchor and then of last position, with the empty ones at the end.

    Attributes:
        places: Where each range was filed.
        ends: The first and last position of each filed range that is not empty.
        anchors: Per anchor in use: its position, the end of its ranges in the filed order, and
            the lowest and highest position that they cover.
    """

    places: Integers
    ends: NDArray[np.uint32]
    anchors: Integers


def file_ranges(first: Integers, last: Integers, size: int) -> Filing:
    """File the ranges [first, last) of the positions 0 to ``size`` - 1."""
    places, ends = np.empty(len(first), np.int64), np.empty((len(first), 2), np.uint32)
    return Filing(places, ends, _arrange(first, last, size, places, ends, np.empty_like(ends)))


@kernel(inline=True)
def _anchor(first: Any, last: Any, size: int) -> Any:
    """``size`` for an empty range."""
    free = (first - 1) ^ (last - 1)
    for shift in (1, 2, 4, 8, 16, 32):
        free |= free >> shift
    return (last - 1) & ~(free >> 1) if first < last else size


@kernel
def _arrange(
    first: Integers,
    last: Integers,
    size: int,
    places: Integers,
    ends: NDArray[np.uint32],
    queue: NDArray[np.uint32],
) -> Integers:
    """Two counting sorts, the first of them into ``queue``."""
    slot, turn = np.zeros(size + 2, np.uint32), np.zeros(size + 2, np.uint32)
    for i in range(len(first)):
        slot[_anchor(first[i], last[i], size) + 1] += 1
        turn[last[i] + 1] += 1
    used = 0
    for position in range(size):
        used += slot[position + 1] > 0
        slot[position + 1] += slot[position]
        turn[position + 1] += turn[position]
    for i in range(len(first)):
        k = turn[last[i]]
        turn[last[i]] += 1
        queue[k, 0], queue[k, 1] = i, first[i]
    done = 0
    for end in range(size + 1):
        while done < turn[end]:
            anchor = _anchor(np.int64(queue[done, 1]), end, size)
            j = places[queue[done, 0]] = slot[anchor]
            ends[j, 0], ends[j, 1] = queue[done, 1], max(end - 1, 0)
            slot[anchor] += 1
            done += 1
    anchors = np.empty((used, 4), np.int64)
    a, begin = 0, np.int64(0)
    for position in range(size):
        if slot[position] > begin:
            low = high = position
            for j in range(begin, np.int64(slot[position])):
                low, high = min(low, ends[j, 0]), max(high, ends[j, 1])
            begin = np.int64(slot[position])
            anchors[a, 0], anchors[a, 1], anchors[a, 2], anchors[a, 3] = position, begin, low, high
            a += 1
    return anchors


@kernel
def add_to_positions(
    filing: Filing, values: Floats, factors: Floats, totals: Floats, tips: Floats
) -> None:
    """Add ``factors[j] * values[j]`` to ``totals[k]`` for each position k of each range j.

    ``tips`` is scratch space of the totals' shape, which must hold zeros and is left so.
    """
    ends, anchors, width = filing.ends, filing.anchors, values.shape[1]
    running, begin = np.empty(width), np.uint64(0)
    for a in range(len(anchors)):
        anchor, end = np.uint64(anchors[a, 0]), np.uint64(anchors[a, 1])
        for j in range(begin, end):
            factor, low, high = factors[j], ends[j, 0], ends[j, 1]
            for q in range(width):
                tips[high, q] += factor * values[j, q]
            for q in range(width if low < anchor else 0):
                tips[low, q] += factor * values[j, q]
        begin = end
        # Inwards from the lowest position to the anchor's neighbour, then from the highest.
        for side in range(2):
            running[:] = 0.0
            for position in range(anchors[a, 2 + side], anchors[a, 0] - side, 1 - 2 * side):
                k = np.uint64(position)
                for q in range(width):
                    running[q] += tips[k, q]
                    tips[k, q] = 0.0
                    totals[k, q] += running[q]


@kernel
def sum_over_ranges(filing: Filing, values: Floats, totals: Floats, reach: Floats) -> None:
    """Set ``totals[j]`` to the sum of ``values[k]`` over the positions k of range j.

    ``reach`` is scratch space of the values' shape.
    """
    ends, anchors, width = filing.ends, filing.anchors, values.shape[1]
    running, begin = np.empty(width), np.uint64(0)
    for a in range(len(anchors)):
        anchor, end = np.uint64(anchors[a, 0]), np.uint64(anchors[a, 1])
        for side in range(2):
            running[:] = 0.0
            step = 2 * side - 1
            for position in range(anchors[a, 0] - 1 + side, anchors[a, 2 + side] + step, step):
                k = np.uint64(position)
                for q in range(width):
                    running[q] += values[k, q]
                    reach[k, q] = running[q]
        for j in range(begin, end):
            low, high = ends[j, 0], ends[j, 1]
            for q in range(width):
                totals[j, q] = (reach[low, q] if low < anchor else 0.0) + reach[high, q]
        begin = end
    totals[np.int64(begin) :] = 0.0
