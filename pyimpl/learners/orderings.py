"""Sorts that leave tied values in the order that R's tree packages leave them.

Those packages add up rows in sorted order, and then compare the sums for equality. The order of
ties decides the last bit, and so which split wins and how many random numbers are drawn.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Keys = NDArray[np.uint64]
Rows = NDArray[np.uint32]

# A key holds the rank of a value above the number of its row.
ROW_BITS = np.uint64(32)
ONE = np.uint64(1)
_SHORT = 10
STACK_SIZE = 256


def sorted_keys(values: Floats, sort: Callable[[Keys], None], keys: Keys) -> None:
    """Write a column's keys in order. ``sort`` is needed only to place tied values."""
    order = np.argsort(values)
    if _fill_keys(values, order, keys):
        sort(keys)


@kernel(allocates=False)
def _fill_keys(values: Floats, order: NDArray[np.int64], keys: Keys) -> bool:
    """Sorted if no values tie; otherwise in the order of the rows, and the answer is True."""
    rank, previous, distinct = np.uint64(0), values[order[0]], 1
    keys[0] = order[0]
    while distinct < len(order) and values[order[distinct]] > values[order[distinct - 1]]:
        keys[distinct] = np.uint64(distinct) << ROW_BITS | np.uint64(order[distinct])
        distinct += 1
    if distinct == len(order):
        return False
    for row in order:
        rank, previous = rank + np.uint64(values[row] > previous), values[row]
        keys[row] = rank << ROW_BITS | np.uint64(row)
    return True


@kernel
def rank_of(key: np.uint64) -> np.uint64:
    return key >> ROW_BITS


@kernel
def row_of(key: np.uint64) -> np.uint32:
    return np.uint32(key)


@kernel(allocates=False)
def _exchange_if_above(keys: Keys, a: np.uint64, b: np.uint64) -> bool:
    first, second = keys[a], keys[b]
    above = rank_of(first) > rank_of(second)
    keys[a], keys[b] = (second, first) if above else (first, second)
    return bool(above)


@kernel(allocates=False)
def _insertion_sort(keys: Keys, low: int, high: int) -> None:
    for i in range(low + 1, high + 1):
        at = np.uint64(i)
        key = keys[at]
        while at > np.uint64(low) and rank_of(keys[at - ONE]) > rank_of(key):
            keys[at] = keys[at - ONE]
            at -= ONE
        keys[at] = key


@kernel(allocates=False)
def singleton_sort(keys: Keys, size: int, pending: NDArray[np.int64]) -> None:
    """Singleton's quicksort (CACM algorithm 347) with Peto's wandering pivot: R's "quick" sort.

    The piece at the far left is split to the end; other short pieces are finished by insertion.
    """
    fraction, low, high, depth, fresh = 0.375, 0, size - 1, 0, True
    while True:
        if high <= low or (high - low <= _SHORT and low > 0):
            _insertion_sort(keys, low, high)
            if depth == 0:
                return
            depth -= 2
            low, high = pending[depth], pending[depth + 1]
            continue
        if fresh or high - low <= _SHORT:
            fraction += 5 / 128 if fraction < 0.5898437 else -7 / 32
        fresh = False
        up, down = np.uint64(low), np.uint64(high)
        middle = np.uint64(low + int((high - low) * fraction))
        _exchange_if_above(keys, up, middle)
        if _exchange_if_above(keys, middle, down):
            _exchange_if_above(keys, up, middle)
        pivot = rank_of(keys[middle])
        while True:
            up, down = up + ONE, down - ONE
            while rank_of(keys[down]) > pivot:
                down -= ONE
            while rank_of(keys[up]) < pivot:
                up += ONE
            if up > down:
                break
            keys[up], keys[down] = keys[down], keys[up]
        left_end, right_start = np.int64(down), np.int64(up)
        if left_end - low <= high - right_start:
            pending[depth], pending[depth + 1], high = right_start, high, int(left_end)
        else:
            pending[depth], pending[depth + 1], low = low, left_end, int(right_start)
        depth += 2


@kernel
def quick_sort(keys: Keys) -> None:
    """``singleton_sort`` of a whole array."""
    singleton_sort(keys, len(keys), np.empty(STACK_SIZE, np.int64))


@kernel
def median_sort(keys: Keys) -> None:
    """Quicksort about the median of three, which moves no two equal values: rpart's order.

    The k-th key from the left that is not below the pivot trades places with the k-th from the
    right that is not above it. Listing both kinds first spares a branch for every key.
    """
    pending = np.empty(STACK_SIZE, np.int64)
    not_below, not_above = np.empty(len(keys) + 1, np.uint32), np.empty(len(keys) + 1, np.uint32)
    pending[0], pending[1], depth = 0, len(keys) - 1, 2
    while depth:
        depth -= 2
        low, high = pending[depth], pending[depth + 1]
        if high - low <= _SHORT:
            _insertion_sort(keys, low, high)
            continue
        a, b, c = rank_of(keys[low]), rank_of(keys[(low + high) // 2]), rank_of(keys[high])
        pivot = max(min(a, b), min(max(a, b), c))
        large = small = pair = np.uint64(0)
        for i in range(low, high + 1):
            rank = rank_of(keys[np.uint64(i)])
            not_below[large] = not_above[small] = i
            large, small = large + np.uint64(rank >= pivot), small + np.uint64(rank <= pivot)
        if min(large, small) > np.uint64(high - low):
            continue
        while pair < min(large, small) and not_below[pair] < not_above[small - ONE - pair]:
            _exchange_if_above(
                keys, np.uint64(not_below[pair]), np.uint64(not_above[small - ONE - pair])
            )
            pair += ONE
        # The pieces end at the last key below the pivot, and start at the first above it.
        up = np.int64(not_below[pair]) if pair < large else high
        down = np.int64(not_above[small - ONE - pair]) if pair < small else low
        if pair:
            up, down = (
                min(up, np.int64(not_above[small - pair])),
                max(down, np.int64(not_below[pair - ONE])),
            )
        while up > low and rank_of(keys[up]) >= pivot:
            up -= 1
        while down < high and rank_of(keys[down]) <= pivot:
            down += 1
        # The shorter piece goes on top, which bounds the depth.
        left_at = depth + 2 * (up - low < high - down)
        right_at = 2 * depth + 2 - left_at
        pending[left_at], pending[left_at + 1] = low, up
        pending[right_at], pending[right_at + 1] = down, high
        depth += 4


@kernel(allocates=False)
def split_in_order(
    keys: Keys, column: int, start: int, stop: int, goes_right: NDArray[np.uint8], spare: Keys
) -> None:
    """Move the rows that go right to the end of a column's stretch, each side keeping its order."""
    j, left, right = np.uint64(column), np.uint64(start), np.uint64(0)
    for i in range(start, stop):
        key = keys[j, np.uint64(i)]
        side = np.uint64(goes_right[row_of(key)])
        keys[j, left] = spare[right] = key
        left += ONE - side
        right += side
    for i in range(np.int64(right)):
        keys[j, left + np.uint64(i)] = spare[i]
