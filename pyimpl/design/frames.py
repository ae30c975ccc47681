"""The door for data: any frame becomes pandas, and any column becomes a checked array.

Where a function takes ``value``, it is a column's name in ``data`` or one value per row.
The arrays returned may be views of the caller's data: never write to them.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design.checks import shape, suggestion
from pyimpl.design.levels import as_factor, factorize
from pyimpl.errors import ArgumentError, DataError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Sums of squares of numbers between this and its inverse neither overflow nor vanish.
SQUARABLE = 1e140

# pandas takes as long to hand over one column as to copy this many numbers.
_CELLS_PER_CALL = 5000
# Asking for the columns' types costs as much as reading four, and is in vain if one is text.
_FEW_COLUMNS = 9
_NUMBERS_IN_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def as_frame(data: Any, name: str = "data") -> pd.DataFrame:
    """A pandas, polars or Arrow frame, or a dict of columns, as pandas. Pandas is not copied."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, Mapping):
        aligned(**{str(key): value for key, value in data.items()})
        frame = pd.DataFrame({key: vector(value, str(key)) for key, value in data.items()})
        indexes = (value.index for value in data.values() if isinstance(value, pd.Series))
        frame.index = next(indexes, frame.index)
    else:
        from pyimpl.design.foreign import foreign_frame

        frame = foreign_frame(data, name)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"{name} has more than one column named {repeated!r}")
    if len(frame) == 0:
        raise DataError(f"{name} has no rows")
    return frame


def column(data: pd.DataFrame, name: str) -> pd.Series:
    """A column by name; a misspelt name gets a suggestion."""
    try:
        return data[name]
    except KeyError:
        hint = suggestion(name, data.columns)
        raise DataError(f"the data have no column {name!r}{hint}") from None


def double_columns(data: pd.DataFrame, names: Collection[str]) -> dict[str, Floats]:
    """Those of the named columns that hold numbers, if it is quicker to read them all at once."""
    labels = data.columns
    if len(names) < _FEW_COLUMNS or (len(data) + 100) * len(labels) > _CELLS_PER_CALL * len(names):
        return {}
    kinds = [each.kind if isinstance(each, np.dtype) else "O" for each in data.dtypes.values]
    if not set(kinds).issubset("fiub"):
        return {}
    block = np.ascontiguousarray(data.to_numpy(np.float64).T)
    places = {name: labels.get_loc(name) for name in names if name in labels}
    return {name: block[place] for name, place in places.items() if kinds[place] != "b"}


def aligned(**values: Any) -> None:
    """Refuse vectors and frames whose lengths, or whose pandas indexes, differ. None is skipped."""
    given: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            given |= {f"{name}[{key!r}]": each for key, each in value.items()}
        elif value is not None:
            given[name] = value
    lengths = {name: _length(value, name) for name, value in given.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise DataError(f"the numbers of rows differ: {counts}")
    indexed = [item for item in given.items() if isinstance(item[1], pd.Series | pd.DataFrame)]
    for name, value in indexed[1:]:
        if not value.index.equals(indexed[0][1].index):
            raise DataError(
                f"the index of {name} does not line up with that of {indexed[0][0]}; "
                "reindex it, or pass .to_numpy() to pair the rows by position"
            )


def vector(value: Any, name: str, data: pd.DataFrame | None = None) -> Any:
    """One value per row, of any type: a 1-D numpy array or a pandas array."""
    if isinstance(value, str):
        if data is None:
            raise ArgumentError(f"{name} is the name {value!r}, but there are no data to look in")
        return unwrapped(column(data, value))
    if type(value) is np.ndarray and value.ndim == 1 and (data is None or len(value) == len(data)):
        return value
    if data is not None:
        aligned(**{"the data": data, name: value})
    if isinstance(value, pd.Series | pd.Index):
        return unwrapped(value)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return value
    if type(value).__module__.partition(".")[0] in ("polars", "pyarrow"):
        from pyimpl.design.foreign import foreign_vector

        return foreign_vector(value)
    if isinstance(value, np.ma.MaskedArray) and value.ndim == 1:
        return unwrapped(pd.Series(value))
    # pandas infers a list's type without turning numbers and NaN into text.
    array = unwrapped(pd.Series(value)) if isinstance(value, list | tuple) else np.asarray(value)
    if isinstance(value, list | tuple) and array.dtype == object:
        if not {list, np.ndarray}.isdisjoint(map(type, value)):
            raise ArgumentError(f"{name} must have one value per row; got nested lists")
    elif array.ndim != 1:
        raise ArgumentError(f"{name} must have one value per row; got shape {array.shape}")
    return array


def on_rows(value: Any, name: str, data: pd.DataFrame, rows: Integers) -> Any:
    """A ``vector`` for some ``rows`` of the data, given for just those or for all."""
    if len(rows) == len(data):
        return vector(value, name, data)
    if not isinstance(value, str) and shape(value, name) == rows.shape:
        return vector(value, name, data.iloc[rows, :0])
    return vector(value, name, data)[rows]


def unwrapped(series: pd.Series | pd.Index) -> Any:
    """The numpy or pandas array behind a series, without a copy."""
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def holds_numbers(values: Any) -> bool:
    """Whether an array from ``vector`` holds numbers or logicals, whatever its storage."""
    if values.dtype == object:
        return pd.api.types.infer_dtype(values, skipna=True) in _NUMBERS_IN_OBJECTS
    return values.dtype.kind in "fiub"


def as_floats(values: Any) -> Floats:
    """An array that ``holds_numbers`` as doubles, with NaN where missing."""
    if not isinstance(values, np.ndarray):
        return np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    return np.asarray(values, dtype=np.float64)


def is_moderate(values: NDArray[np.floating]) -> bool:
    """A quick check that nothing is missing, infinite or near ``SQUARABLE``."""
    flat = values if values.ndim == 1 else values.ravel("K")
    return math.sqrt(np.vdot(flat, flat)) < SQUARABLE


def numeric(
    value: Any, name: str, data: pd.DataFrame | None = None, *, missing: bool = False
) -> Floats:
    """Finite doubles. With ``missing=True``, missing values pass as NaN."""
    values, name = vector(value, name, data), _described(value, name)
    if len(values) == 0:
        raise DataError(f"{name} has no rows")
    if not holds_numbers(values):
        example = next(iter(values[~pd.isna(values)][:1].tolist()), None)
        raise DataError(f"{name} must be numeric; it has type {values.dtype}, such as {example!r}")
    floats = as_floats(values)
    if not is_moderate(floats) and not np.isfinite(floats).all():
        if np.isinf(floats).any():
            raise DataError(f"{name} has {np.isinf(floats).sum()} infinite values")
        if not missing:
            raise DataError(f"{name} has {np.isnan(floats).sum()} missing values")
    return floats


def binary(
    value: Any,
    name: str,
    data: pd.DataFrame | None = None,
    *,
    missing: bool = False,
    both: bool = True,
) -> Floats:
    """Doubles that are 0 or 1, from numbers or logicals; ``both`` requires some of each.

    Other codings, such as 1/2 or yes/no, are refused: which one means treated would be a guess.
    """
    values, name = vector(value, name, data), _described(value, name)
    if isinstance(values, pd.Categorical):
        values = np.asarray(values)
    floats = numeric(values, name, missing=missing) if holds_numbers(values) else None
    if floats is not None:
        ones, zeros = np.count_nonzero(floats == 1), np.count_nonzero(floats == 0)
        if ones + zeros == len(floats) or ones + zeros + np.isnan(floats).sum() == len(floats):
            if both and not (ones or zeros):
                raise DataError(f"{name} has only missing values")
            if both and not (ones and zeros):
                raise DataError(f"{name} needs both groups; it has {zeros} zeros and {ones} ones")
            return floats
    found = pd.unique(values[~pd.isna(values)])[:5].tolist()
    raise DataError(f"{name} must be coded 0/1 or False/True; its values include {found}")


def weights(
    value: Any, name: str = "weights", data: pd.DataFrame | None = None, *, missing: bool = False
) -> Floats:
    """Finite weights, none negative and not all zero."""
    floats = numeric(value, name, data, missing=missing)
    if (floats < 0).any():
        raise DataError(f"{_described(value, name)} has {(floats < 0).sum()} negative values")
    if not (floats > 0).any():
        lack = "only missing values" if np.isnan(floats).all() else "no positive value"
        raise DataError(f"{_described(value, name)} has {lack}")
    return floats


def refuse_huge(columns: Floats, names: Sequence[str]) -> None:
    """Refuse a vector, or a matrix's column, whose sums of squares could overflow."""
    if is_moderate(columns):
        return
    sizes = np.fmax.reduce(np.abs(columns).reshape(len(columns), -1), initial=0)
    if sizes.max() > SQUARABLE:
        raise DataError(f"{names[sizes.argmax()]} has values of size {sizes.max():.0e}; rescale it")


def group_codes(
    value: Any,
    name: str,
    data: pd.DataFrame | None = None,
    *,
    rows: NDArray[Any] | None = None,
    sort: bool = False,
) -> tuple[Integers, int]:
    """Codes 0 to k - 1 for the clusters or strata among ``rows``, and k.

    Groups are numbered as they first appear, or with ``sort`` in R's order of levels.
    """
    values = vector(value, name, data)
    values = values if rows is None else values[rows]
    if sort:
        factor = as_factor(values)
        codes, groups = factor.codes, factor.categories
    else:
        codes, groups = factorize(values)
    if (codes < 0).any():
        raise DataError(f"{_described(value, name)} has {(codes < 0).sum()} missing values")
    return codes.astype(np.int64, copy=False), len(groups)


def _described(value: Any, name: str) -> str:
    return f"{name} ({value!r})" if isinstance(value, str) and value != name else name


def _length(value: Any, name: str) -> int:
    try:
        return len(value)
    except TypeError:
        raise ArgumentError(f"{name} must have one value per row; got {value!r}") from None
