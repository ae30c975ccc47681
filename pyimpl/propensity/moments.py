"""One covariate's means, variances, eCDF gaps and pair distances, each in a single pass or two."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats, read_only
from pyimpl.propensity.sorting import Flags, Integers

_BLOCK = 1024
_MOST_CODES = 32


def signed_shares(weights: Floats, treated: Flags) -> tuple[Floats, list[float]]:
    """Each unit's share of its own group, negative for a control; and the two groups' totals."""
    signed = np.empty(len(weights))
    return signed, list(_divide_by_arm(read_only(weights), read_only(treated, bool), signed))


@kernel(reorder=True, allocates=False)
def _divide_by_arm(weights: Floats, treated: Flags, signed: Floats) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(weights)):
        first += weights[i] * treated[i]
        second += weights[i] * (not treated[i])
    for i in range(len(weights)):
        signed[i] = weights[i] / (first if treated[i] else -second) if weights[i] else 0.0
    return first, second


def encoded(signed: Floats) -> tuple[Any, Floats]:
    """A byte for each unit and the table that decodes it, or else None and the shares themselves.

    A match has few distinct shares, and their codes stay in the cache where they would not.
    """
    codes, table = np.empty(len(signed), np.uint8), np.empty(_MOST_CODES)
    return (codes, table) if _encode(signed, codes, table) else (None, signed)


@kernel(allocates=False)
def _encode(values: Floats, codes: Any, table: Floats) -> bool:
    size = 0
    for i in range(len(values)):
        code = size
        for known in range(size):
            code = known if table[known] == values[i] else code
        if code == size:
            if size == len(table):
                return False
            table[size] = values[i]
            size += 1
        codes[i] = code
    return True


@kernel(reorder=True)
def arm_moments(x: Floats, signed: Floats) -> Floats:
    """The mean and the mean squared deviation of the treated (row 0), and of the controls.

    Working from one member's value makes both exact for a constant. Each block is centred on its
    own mean, then merged, so that the column is fetched once.
    """
    moments, totals, origins = np.zeros((2, 2)), np.zeros(2), np.full(2, np.nan)
    for start in range(0, len(x), _BLOCK):
        values, shares = x[start : start + _BLOCK], signed[start : start + _BLOCK]
        for arm in range(2):
            sign, first = 1.0 - 2 * arm, 0
            while totals[arm] == 0 and first < len(values) and not sign * shares[first] > 0:
                first += 1
            if first == len(values):
                continue
            origin = origins[arm] = origins[arm] if totals[arm] else values[first]
            total = shift = spread = 0.0
            for i in range(len(values)):
                share = sign * shares[i] if sign * shares[i] > 0 else 0.0
                total += share
                shift += share * (values[i] - origin if share else 0.0)
            if total == 0:
                continue
            shift /= total
            for i in range(len(values)):
                deviation = (values[i] - origin) - shift if sign * shares[i] > 0 else 0.0
                spread += sign * shares[i] * deviation * deviation
            step, part = shift - moments[arm, 0], total / (totals[arm] + total)
            moments[arm, 0] += part * step
            moments[arm, 1] += spread + totals[arm] * part * step * step
            totals[arm] += total
    for arm in range(2):
        moments[arm, 0] += origins[arm]
        moments[arm, 1] /= totals[arm]
    return moments


@kernel
def ecdf_gaps(order: Integers, tied: Flags, codes: Any, table: Floats) -> tuple[float, float]:
    """The mean and the largest gap between the two groups' eCDFs, over the distinct values."""
    gap = total = largest = 0.0
    distinct, shares = 0, np.empty(_BLOCK)
    for start in range(0, len(order), _BLOCK):
        rows, continues = order[start : start + _BLOCK], tied[start : start + _BLOCK]
        # A loop that only fetches lets many cache misses overlap.
        for at in range(len(rows)):
            row = np.uint64(rows[at])
            shares[at] = table[row] if codes is None else table[codes[row]]
        for at in range(len(rows)):
            gap += shares[at]
            if not continues[at]:
                distinct += 1
                total += abs(gap)
                largest = max(largest, abs(gap))
    return total / distinct, largest


@kernel(reorder=True, allocates=False)
def distance_within_pairs(x: Floats, first: Integers, second: Integers) -> float:
    total = 0.0
    for i in range(len(first)):
        total += abs(x[np.uint64(first[i])] - x[np.uint64(second[i])])
    return total / len(first)


@kernel
def distance_within_sets(
    x: Floats, order: Integers, treated: Flags, sets: Integers, size: int
) -> float:
    """The mean of |x₁ − x₀| over all treated-control pairs within sets, in one pass."""
    # Per set: the last value met, then by group the count and their total distance from it.
    state = np.zeros((size, 5))
    total = pairs = 0.0
    for row in order:
        at = sets[row]
        if at < 0:
            continue
        step, state[at, 0] = x[row] - state[at, 0], x[row]
        state[at, 3] += step * state[at, 1]
        state[at, 4] += step * state[at, 2]
        own = int(treated[row])
        state[at, 1 + own] += 1
        pairs += state[at, 2 - own]
        total += state[at, 4 - own]
    return total / pairs
