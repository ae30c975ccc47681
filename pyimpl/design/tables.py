"""pandas objects from arrays that need no checks. pandas' own checks cost more than a small fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PANDAS_3 = int(pd.__version__.partition(".")[0]) >= 3
# Longer lists of labels are seldom asked for twice, and would fill the cache.
_MOST_CACHED = 1000
# Shorter columns of doubles are copied into one block, which pandas handles faster.
_MOST_JOINED = 2000

if PANDAS_3:
    from pandas.api.internals import create_dataframe_from_blocks


def labels(names: Sequence[str]) -> pd.Index:
    """``pd.Index(names)`` for text."""
    # Before pandas 3, an edit through one view of an index would reach all the others.
    is_cached = PANDAS_3 and len(names) <= _MOST_CACHED
    return _labels(tuple(names)).view() if is_cached else pd.Index(list(names))


def categorical(codes: NDArray[Any], levels: tuple[str, ...], ordered: bool = False) -> Any:
    """Valid codes into distinct labels, -1 where missing."""
    dtype = pd.CategoricalDtype(labels(levels), ordered)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def table(columns: Mapping[str, Any]) -> pd.DataFrame:
    """``pd.DataFrame(columns, copy=False)``, for arrays of one length or lists or tuples of text.

    >>> table({"term": ("a", "b"), "estimate": np.array([1.0, 2.0])}).shape
    (2, 2)
    """
    arrays = [
        labels(each).values.copy() if isinstance(each, (list, tuple)) else each
        for each in columns.values()
    ]
    lengths = set(map(len, arrays))
    if not (PANDAS_3 and len(lengths) == 1 and all(map(_is_plain, arrays))):
        return pd.DataFrame(dict(zip(columns, arrays, strict=True)), copy=False)
    rows, blocks, joined = lengths.pop(), [], []
    for place, each in enumerate(arrays):
        if type(each) is not np.ndarray:
            blocks.append((each, np.array([place])))
        elif each.dtype.char == "d" and rows <= _MOST_JOINED:
            joined.append(place)
        else:
            blocks.append((each[None], np.array([place])))
    if joined:
        blocks.append((np.array([arrays[place] for place in joined]), np.array(joined)))
    index = pd.RangeIndex.from_range(range(rows))
    return create_dataframe_from_blocks(blocks, index, labels(tuple(columns)))


def square(matrix: NDArray[Any], names: Sequence[str]) -> pd.DataFrame:
    """A copy of a square matrix, with the names on both sides."""
    return pd.DataFrame(matrix, index=labels(names), columns=labels(names), copy=True)


def _is_plain(array: Any) -> bool:
    """Whether pandas would store the array as it is."""
    if type(array) is np.ndarray:
        return array.ndim == 1 and array.dtype.kind in "fiub"
    return isinstance(array, (pd.Categorical, pd.arrays.ArrowStringArray, pd.arrays.StringArray))


@lru_cache(maxsize=256)
def _labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(names))
