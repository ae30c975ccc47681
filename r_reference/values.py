"""The Python forms of R's values that numpy and pandas do not have."""

from __future__ import annotations

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_NAN_BITS = 0x7FF8_0000_004E_614E

NAN = float(np.uint64(_NAN_BITS).view(np.float64))
"""R's NaN. Every other NaN means "missing" in pandas, and so stands for R's NA."""

SCALARS = (str, bool, int, float, np.generic, dt.date, dt.timedelta)


def is_r_nan(numbers: Any) -> NDArray[np.bool_]:
    """Where numbers are R's NaN, as opposed to its NA."""
    return np.asarray(np.asarray(numbers, np.float64).view(np.uint64) == _NAN_BITS)


def doubles(column: Any) -> NDArray[np.float64]:
    """A numeric column as doubles. A nullable column has NA already, so its NaN is R's NaN."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isnan(numbers) & ~np.asarray(column.isna()), NAN, numbers)


def matrix(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark a frame to reach R as a matrix with dimnames, rather than as a data frame."""
    marked = frame.copy(deep=False)
    marked.attrs["r_class"] = "matrix"
    return marked


def is_matrix(frame: pd.DataFrame) -> bool:
    return bool(frame.attrs.get("r_class") == "matrix")


def text_labels(index: pd.Index) -> list[str] | None:
    """An axis's names. Only text counts: an integer index is a position, not a name."""
    return index.tolist() if len(index) and index.inferred_type == "string" else None


def is_scalar(value: object) -> bool:
    return value is None or value is pd.NA or isinstance(value, SCALARS)


def native(value: Any) -> Any:
    """A frame from another library, such as polars or Arrow, as pandas; masked cells as missing."""
    if isinstance(value, np.ma.MaskedArray):
        gap = np.nan if value.dtype.kind in "iuf" else np.array(None)
        return np.where(np.ma.getmaskarray(value), gap, value.data)
    foreign = hasattr(value, "__arrow_c_stream__") and hasattr(value, "to_pandas")
    return value.to_pandas() if foreign else value


def storage(column: pd.Series | pd.Index) -> Any:
    """The numpy or extension array that holds a column."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def with_none(column: Any) -> list[Any]:
    """A column as a list, with None for every kind of missing value."""
    return list(np.where(pd.isna(column), np.array(None), np.asarray(column, dtype=object)))


def level_label(level: Any) -> str:
    """A category as a factor's level, which is always text."""
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def index_keys(index: pd.Index) -> list[str] | None:
    """An index spelt as R would spell it, unless it only counts the rows."""
    is_position = isinstance(index, pd.RangeIndex) and index.step > 0
    return None if is_position else [level_label(key) for key in index]
