"""pandas objects from arrays that need no checks. pandas' own checks cost more than a small fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PANDAS_3 = int(pd.__version__.partition(".")[0]) >= 3
# Longer lists of labels are seldom asked for twice, and would fill the caches.
_MOST_CACHED = 1000


def labels(names: Sequence[str]) -> pd.Index:
    """``pd.Index(names)`` for text."""
    return _labels(tuple(names)).view() if len(names) <= _MOST_CACHED else pd.Index(list(names))


def categorical(codes: NDArray[Any], levels: tuple[str, ...], ordered: bool = False) -> Any:
    """Valid codes into distinct labels, -1 where missing."""
    dtype = (_categories if len(levels) <= _MOST_CACHED else pd.CategoricalDtype)(levels, ordered)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def table(columns: Mapping[str, Any]) -> pd.DataFrame:
    """``pd.DataFrame(columns, copy=False)``, for arrays of one length or lists or tuples of text.

    >>> table({"term": ("a", "b"), "estimate": np.array([1.0, 2.0])}).shape
    (2, 2)
    """
    arrays = [_as_column(each) for each in columns.values()]
    lengths = {len(each) for each in arrays}
    if not (PANDAS_3 and len(lengths) == 1 and all(map(_is_plain, arrays))):
        return pd.DataFrame(dict(zip(columns, arrays, strict=True)), copy=False)
    from pandas.api.internals import create_dataframe_from_blocks

    places = np.arange(len(arrays))[:, None]
    blocks = [each[None] if isinstance(each, np.ndarray) else each for each in arrays]
    return create_dataframe_from_blocks(
        list(zip(blocks, places, strict=True)), pd.RangeIndex(lengths.pop()), labels(list(columns))
    )


def square(matrix: NDArray[Any], names: Sequence[str]) -> pd.DataFrame:
    """A copy of a square matrix, with the names on both sides."""
    return pd.DataFrame(matrix, index=labels(names), columns=labels(names), copy=True)


def _as_column(values: Any) -> Any:
    return labels(values).values.copy() if isinstance(values, list | tuple) else values


def _is_plain(array: Any) -> bool:
    """Whether pandas would store the array as it is."""
    if isinstance(array, np.ndarray):
        return array.ndim == 1 and array.dtype.kind in "fiub"
    return isinstance(array.dtype, pd.CategoricalDtype | pd.StringDtype) and not isinstance(
        array, pd.Series | pd.Index
    )


@lru_cache(maxsize=256)
def _labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(names))


@lru_cache(maxsize=256)
def _categories(levels: tuple[str, ...], ordered: bool) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(levels, ordered)
