"""polars and Arrow data as pandas. Numbers are not copied, and labels stay out of Python."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pyimpl.design.levels import as_factor
from pyimpl.design.tables import categorical, table
from pyimpl.errors import ArgumentError, DataError

# polars needs pyarrow to reach pandas directly.
_HAS_ARROW = find_spec("pyarrow") is not None


def foreign_frame(data: Any, name: str) -> pd.DataFrame:
    """Any frame that narwhals knows; a lazy one is collected."""
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"{name} has more than one column of the same name: {error}") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise ArgumentError(
            f"{name} must be a pandas, polars or Arrow frame, or a dict of columns; "
            f"got {type(data).__name__}"
        )
    if frame.implementation.is_polars():
        return table({each.name: _from_polars(each) for each in frame.to_native().get_columns()})
    return table({each.name: _from_series(each) for each in frame.iter_columns()})


def foreign_vector(value: Any) -> Any:
    """A series as a numpy or pandas array."""
    series = nw.from_native(value, series_only=True, pass_through=True)
    return _from_series(series) if isinstance(series, nw.Series) else np.asarray(value)


def _from_polars(native: Any) -> Any:
    """Wrapping a column of numbers would take longer than reading it."""
    return native.to_numpy() if native.dtype.is_numeric() else foreign_vector(native)


def _from_series(series: nw.Series[Any]) -> Any:
    dtype = series.dtype
    if dtype == nw.Boolean and series.null_count():
        truths = series.fill_null(False).to_numpy()
        return pd.arrays.BooleanArray(np.array(truths), np.array(series.is_null().to_numpy()))
    if dtype == nw.String and _HAS_ARROW and len(series) > 500:
        return series.to_pandas().values
    if dtype not in (nw.Enum, nw.Categorical):
        return series.to_numpy()
    if series.implementation.is_pyarrow():
        return series.to_native().to_pandas().array
    if isinstance(dtype, nw.Enum):
        levels = list(dtype.categories)
    else:
        # A polars Categorical has no order of its own, so it is collated like text.
        levels = as_factor(series.unique().to_list()).categories.tolist()
        series = series.cast(nw.Enum(levels))
    codes = series.to_native().to_physical().cast(int).fill_null(-1).to_numpy()
    return categorical(codes, tuple(levels))
