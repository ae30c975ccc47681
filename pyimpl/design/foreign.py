"""polars and Arrow data as pandas. Numbers are not copied, and labels stay out of Python."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design.levels import collation_key
from pyimpl.design.tables import PANDAS_3, categorical, table
from pyimpl.errors import ArgumentError, DataError

# polars needs pyarrow to hand over text without a Python object for each row.
_HAS_ARROW = find_spec("pyarrow") is not None


def foreign_frame(data: Any, name: str) -> pd.DataFrame:
    """Any frame that narwhals knows; a lazy one is collected."""
    if _is_polars(data, "DataFrame"):
        return table({each.name: _from_polars(each) for each in data.get_columns()})
    import narwhals as nw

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
    return table({each.name: foreign_vector(each.to_native()) for each in frame.iter_columns()})


def foreign_vector(value: Any) -> Any:
    """A series as a numpy or pandas array."""
    if _is_polars(value, "Series"):
        return _from_polars(value)
    import narwhals as nw

    series = nw.from_native(value, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return np.asarray(value)
    if series.dtype == nw.Boolean and series.null_count():
        return _tristate(series)
    if series.dtype not in (nw.Enum, nw.Categorical, nw.String):
        return series.to_numpy()
    # narwhals would spell out an Arrow dictionary, and lose its missing values.
    return (series.to_native() if series.implementation.is_pyarrow() else series).to_pandas().values


def _is_polars(value: Any, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("polars"), kind, ()))


def _from_polars(series: Any) -> Any:
    """Without narwhals, which takes longer to wrap a short column than polars to read it."""
    polars, dtype = sys.modules["polars"], series.dtype
    if isinstance(dtype, polars.String) and PANDAS_3:
        # Under a legacy option of pandas, dtype="str" would turn a missing value into "None".
        text = pd.StringDtype(na_value=np.nan)
        return pd.array(series.to_arrow() if _HAS_ARROW else series.to_numpy(), dtype=text)
    if isinstance(dtype, (polars.Struct, polars.Array)):
        # As a matrix it would fit in no frame, even where nothing reads it.
        return np.fromiter(series.to_list(), object, len(series))
    if isinstance(dtype, polars.Boolean) and series.null_count():
        return _tristate(series)
    if isinstance(dtype, polars.Categorical):
        # It has no order of its own, so it is collated like text.
        dtype = polars.Enum(sorted(series.unique().drop_nulls().to_list(), key=collation_key))
        series = series.cast(dtype)
    if not isinstance(dtype, polars.Enum):
        return series.to_numpy()
    codes = series.to_physical()
    codes = codes.cast(polars.Int64).fill_null(-1) if codes.null_count() else codes
    return categorical(codes.to_numpy().astype(np.int32), tuple(dtype.categories.to_list()))


def _tristate(series: Any) -> Any:
    truths, unknown = series.fill_null(False).to_numpy(), series.is_null().to_numpy()
    return pd.arrays.BooleanArray(np.array(truths), np.array(unknown))
