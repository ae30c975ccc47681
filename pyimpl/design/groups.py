"""Numbering the distinct values of a long column, as identifiers and codes need."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.compiled import kernel


def factorize(values: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """``pd.factorize``. Whole numbers in a narrow range index a table, in place of hashing."""
    low, high = float(values.min()), float(values.max())
    if -(2**52) < low <= high < 2**52 and int(high) - int(low) < 4 * len(values):
        numbers = values.astype(np.float64, order="C", copy=False).view()
        numbers.setflags(write=False)
        codes, table = np.empty(len(values), np.intp), np.zeros(int(high) - int(low) + 1, np.uint32)
        firsts = np.empty(min(len(values), len(table)), np.intp)
        if count := _number(numbers, low, table, codes, firsts):
            return codes, values[firsts[:count]]
    return pd.factorize(values)


@kernel(allocates=False)
def _number(
    values: NDArray[np.float64],
    low: float,
    table: NDArray[np.uint32],
    codes: NDArray[np.intp],
    firsts: NDArray[np.intp],
) -> int:
    """Returns how many values there are, or 0 if one is not whole."""
    count = 0
    for i in range(len(values)):
        if values[i] != np.floor(values[i]) or low != np.floor(low):
            return 0
        slot = np.uint64(values[i] - low)
        if table[slot] == 0:
            firsts[count] = i
            count += 1
            table[slot] = count
        codes[i] = table[slot] - 1
    return count
