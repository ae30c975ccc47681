"""One covariate's means, variances, eCDF gaps and pair distances, each in a single pass or two."""

from __future__ import annotations

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.propensity.sorting import Flags, Integers

_BLOCK = 2048


@kernel(reorder=True)
def weighted_moments(x: Floats, share: Floats) -> tuple[float, float]:
    """The mean and the mean squared deviation, for shares that sum to 1.

    Working from one member's value makes both exact for a constant.
    """
    first = 0
    while first < len(x) - 1 and share[first] == 0:
        first += 1
    origin, shift, spread = x[first], 0.0, 0.0
    for i in range(len(x)):
        shift += share[i] * (x[i] - origin)
    for i in range(len(x)):
        deviation = (x[i] - origin) - shift if share[i] else 0.0
        spread += share[i] * deviation * deviation
    return origin + shift, spread


@kernel
def ecdf_gaps(order: Integers, tied: Flags, signed_share: Floats) -> tuple[float, float]:
    """The mean and the largest gap between two eCDFs, over the distinct values.

    The shares of one group are positive, and of the other negative.
    """
    gap = total = largest = 0.0
    distinct, shares = 0, np.empty(_BLOCK)
    for start in range(0, len(order), _BLOCK):
        rows, continues = order[start : start + _BLOCK], tied[start : start + _BLOCK]
        # A loop that only fetches lets many cache misses overlap.
        for at in range(len(rows)):
            shares[at] = signed_share[np.uint64(rows[at])]
        for at in range(len(rows)):
            gap += shares[at]
            if not continues[at]:
                distinct += 1
                total += abs(gap)
                largest = max(largest, abs(gap))
    return total / distinct, largest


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
