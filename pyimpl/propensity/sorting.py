"""Stable orders of doubles, several times faster than an indirect sort."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def ranks(values: Floats, stratum: Integers | None = None) -> Integers:
    """Each unit's place in the stable ascending order, stratum after stratum."""
    order = stable_order(values)
    if stratum is not None:
        order = by_code(stratum, order)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def by_code(codes: Integers, rows: Integers) -> Integers:
    """The rows by rising code, and otherwise in the order given."""
    if not codes.any():
        return rows
    bits = len(rows).bit_length()
    keys = codes[rows] << bits | np.arange(len(rows))
    keys.sort()
    return rows[keys & ((1 << bits) - 1)]


def members_of(codes: Integers) -> list[Integers]:
    """The positions that hold each code, from 0."""
    return np.split(by_code(codes, np.arange(len(codes))), np.cumsum(np.bincount(codes))[:-1])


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
