"""Sums over overlapping ranges of positions, by additions alone.

A running total that adds each range where it begins and subtracts it where it ends loses small
terms that follow large ones. Here each range is instead filed under an anchor, the position
inside it with the most trailing zero bits. Ranges that share an anchor are nested on either
side of it, so one cumulative sum to the left and one to the right serve them all. The cost is
the number of ranges, plus at most size × log2(size).
"""

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Integers = NDArray[np.int64]


@kernel
def arrange(first: Integers, last: Integers, size: int) -> tuple[Integers, Integers]:
    """File the non-empty ranges [first, last).

    Returns (index, first, last - 1) per range, in order of anchor; and per anchor in use its
    position, the end of its ranges in that order, and the lowest and highest position covered.
    """
    anchor_of = np.empty(len(first), np.int64)
    slot = np.zeros(size + 1, np.int64)
    for i in range(len(first)):
        if first[i] < last[i]:
            free = (first[i] - 1) ^ (last[i] - 1)
            for shift in (1, 2, 4, 8, 16, 32):
                free |= free >> shift
            anchor_of[i] = (last[i] - 1) & ~(free >> 1)
            slot[anchor_of[i] + 1] += 1
    used = 0
    for position in range(size):
        used += slot[position + 1] > 0
        slot[position + 1] += slot[position]
    ranges = np.empty((slot[size], 3), np.int64)
    for i in range(len(first)):
        if first[i] < last[i]:
            j = slot[anchor_of[i]]
            slot[anchor_of[i]] += 1
            ranges[j, 0], ranges[j, 1], ranges[j, 2] = i, first[i], last[i] - 1
    anchors = np.empty((used, 4), np.int64)
    a = begin = 0
    for position in range(size):
        if slot[position] > begin:
            low = high = position
            for j in range(begin, slot[position]):
                low, high = min(low, ranges[j, 1]), max(high, ranges[j, 2])
            begin = slot[position]
            anchors[a, 0], anchors[a, 1], anchors[a, 2], anchors[a, 3] = position, begin, low, high
            a += 1
    return ranges, anchors


@kernel
def add_to_positions(ranges: Integers, anchors: Integers, values: Floats, totals: Floats) -> None:
    """Add ``values[:, i]`` to ``totals[:, k]`` for each position k of each range i."""
    left, right = np.zeros(totals.shape[1]), np.zeros(totals.shape[1])
    for q in range(len(values)):
        value, total, begin = values[q], totals[q], np.uint64(0)
        for a in range(len(anchors)):
            anchor, end = np.uint64(anchors[a, 0]), np.uint64(anchors[a, 1])
            for j in range(begin, end):
                amount = value[np.uint64(ranges[j, 0])]
                left[np.uint64(ranges[j, 1])] += amount
                right[np.uint64(ranges[j, 2])] += amount
            begin = end
            running = left[anchor] = 0.0
            for k in range(np.uint64(anchors[a, 2]), anchor):
                running += left[k]
                left[k] = 0.0
                total[k] += running
            running = 0.0
            for position in range(anchors[a, 3], anchors[a, 0] - 1, -1):
                at = np.uint64(position)
                running += right[at]
                right[at] = 0.0
                total[at] += running


@kernel
def sum_over_ranges(ranges: Integers, anchors: Integers, values: Floats, totals: Floats) -> None:
    """Set ``totals[:, i]`` to the sum of ``values[:, k]`` over the positions k of range i."""
    left, right = np.empty(values.shape[1]), np.empty(values.shape[1])
    for q in range(len(values)):
        value, total, begin = values[q], totals[q], np.uint64(0)
        for a in range(len(anchors)):
            anchor, end = np.uint64(anchors[a, 0]), np.uint64(anchors[a, 1])
            running = left[anchor] = 0.0
            for position in range(anchors[a, 0] - 1, anchors[a, 2] - 1, -1):
                at = np.uint64(position)
                running += value[at]
                left[at] = running
            running = 0.0
            for k in range(anchor, np.uint64(anchors[a, 3] + 1)):
                running += value[k]
                right[k] = running
            for j in range(begin, end):
                amount = left[np.uint64(ranges[j, 1])] + right[np.uint64(ranges[j, 2])]
                total[np.uint64(ranges[j, 0])] = amount
            begin = end
