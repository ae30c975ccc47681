"""Places in sorted values, without the cache misses of a search through all of them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.design.frames import Floats, Integers
from pyimpl.estimates import read_only
from pyimpl.models.cox.risk_sets import dense_ranks


def count_up_to(times: Floats, asked: Floats) -> Integers:
    """``times.searchsorted(asked, "right")``, for one or more finite times.

    >>> count_up_to(np.array([1.0, 2.0, 5.0]), np.array([2.0, 0.0, 9.0]))
    array([2, 0, 3])
    """
    found = np.empty(len(asked), np.int64)
    _search_cells(read_only(times), read_only(asked), np.zeros(len(times) + 2, np.uint32), found)
    return found


@kernel(allocates=False)
def _search_cells(
    times: Floats, asked: Floats, starts: NDArray[np.uint32], found: Integers
) -> None:
    """Equal cells span the times, and each search stays inside one."""
    first, last, cells = times[0], times[-1], len(times)
    span = max(last - first, 1e-300)
    for time in times:
        starts[int((time - first) / span * cells) + 1] += 1
    for cell in range(cells + 1):
        starts[cell + 1] += starts[cell]
    for i in range(len(asked)):
        cell = int((min(max(asked[i], first), last) - first) / span * cells)
        low, high = np.int64(starts[cell]), np.int64(starts[cell + 1])
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if times[middle] <= asked[i] else (low, middle)
        found[i] = low


def key_ranks(keys: Integers) -> tuple[Integers, Integers]:
    """``dense_ranks`` of keys from 0 up; by a table, where they are close together."""
    if (largest := keys.max()) > 8 * len(keys):
        return dense_ranks(keys)
    present = np.zeros(largest + 1, dtype=bool)
    present[keys] = True
    return present.cumsum(dtype=np.int32).take(keys) - np.int64(1), present.nonzero()[0]
