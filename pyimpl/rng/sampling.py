"""Which of its algorithms R's ``sample.int`` uses for a call."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import ArgumentError
from pyimpl.rng import indices, weighted
from pyimpl.rng.indices import Positions
from pyimpl.rng.twister import Words

_HASHED_ABOVE = 10**7
_ALIAS_ABOVE = 200


def draw_equally(state: Words, n: int, size: int, replace: bool) -> Positions:
    """``sample.int(n, size, replace) - 1``."""
    if not replace and n > _HASHED_ABOVE and size <= n / 2:
        return _redraw_repeats(state, n, size)
    out = np.empty(size, np.int64)
    if replace or size < 2:
        indices.fill_indices(state, n, out)
    else:
        indices.fill_places(state, n, out)
        # Half the bytes are half the cache misses.
        indices.take_places(np.arange(n, dtype=np.uint32 if n < 2**32 else np.int64), out)
    return out


def _redraw_repeats(state: Words, n: int, size: int) -> Positions:
    """A small share of a large population is drawn without listing the population."""
    kept = np.empty(0, np.int64)
    while len(kept) < size:
        drawn = np.concatenate([kept, draw_equally(state, n, size - len(kept), replace=True)])
        kept = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
    return kept


def draw_weighted(
    state: Words, weights: NDArray[np.float64], size: int, replace: bool
) -> Positions:
    """``sample.int(length(weights), size, replace, weights) - 1``."""
    possible = np.count_nonzero(weights)
    if possible < (1 if replace else max(size, 1)):
        raise ArgumentError(f"prob has {possible} positive values, too few to draw {size} from")
    # R adds from left to right, and numpy's sum does not.
    p = weights / np.cumsum(weights)[-1]
    out = np.empty(size, np.int64)
    if not replace:
        weighted.fill_weighted_distinct(state, p, out)
    elif np.count_nonzero(len(p) * p > 0.1) > _ALIAS_ABOVE:
        weighted.fill_by_alias(state, p, out)
    else:
        order = weighted.descending_order(p)
        cumulative = np.cumsum(p[order])
        cumulative[-1] = 1.0
        weighted.fill_by_inversion(state, cumulative, out)
        out = order[out]
    return out
