"""R vectors as Python values, keeping names, dimnames, levels and dates."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from r_reference import values
from r_reference.errors import TransferError
from r_reference.wire import NA_INTEGER, Kind, RVector

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 604800}


def from_r(vector: RVector | None) -> Any:
    if vector is None:
        return None
    names = _attribute(vector, "names")
    if "data.frame" in _attribute(vector, "class"):
        return _frame(vector, names)
    if vector.kind is Kind.LIST:
        return _list(vector, names)
    column = _column(vector)
    shape = [int(size) for size in _attribute(vector, "dim")]
    labels = [axis and axis.data for axis in _attribute(vector, "dimnames")]
    if len(shape) > 1:
        return _array(column, shape, labels)
    if names := names or (labels and labels[0]):
        return pd.Series(column, index=names)
    if len(column) == 1 and not isinstance(column, pd.Categorical):
        return column.tolist()[0] if column.dtype.kind not in "Mm" else pd.Index(column)[0]
    return column if isinstance(column, np.ndarray) else pd.Series(column)


def _attribute(vector: RVector, name: str) -> list[Any]:
    return list(vector.attributes[name].data) if name in vector.attributes else []


def _list(vector: RVector, names: list[str]) -> Any:
    elements = [from_r(element) for element in vector.data]
    if "names" not in vector.attributes:
        return elements
    keys = [name or str(position) for position, name in enumerate(names)]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise TransferError(f"R's list has two elements named {repeated[0]!r}")
    return dict(zip(keys, elements, strict=True))


def _frame(vector: RVector, names: list[str]) -> pd.DataFrame:
    for name, column in zip(names, vector.data, strict=True):
        if column.kind is Kind.LIST or len(_attribute(column, "dim")) > 1:
            raise TransferError(f"column {name!r} of R's data frame is a list or a matrix")
    rows = vector.attributes["row.names"]
    if rows.kind is Kind.CHARACTER:
        index = pd.Index(rows.data)
    else:
        compact = len(rows.data) == 2 and rows.data[0] == NA_INTEGER
        index = pd.RangeIndex(abs(rows.data[1]) if compact else len(rows.data))
    frame = pd.DataFrame(dict(enumerate(map(_column, vector.data))), index=index, copy=False)
    frame.columns = pd.Index(names)
    return frame


def _array(column: Any, shape: list[int], labels: list[list[str] | None]) -> Any:
    if not isinstance(column, np.ndarray):
        column = values.doubles(column) if column.dtype.kind in "ib" else np.asarray(column)
    array = column.reshape(shape, order="F")
    if not any(labels):
        return array
    if len(shape) == 2:
        return values.matrix(pd.DataFrame(array, index=labels[0], columns=labels[1]))
    axes = [names or range(size) for names, size in zip(labels, shape, strict=True)]
    return pd.Series(array.ravel(), index=pd.MultiIndex.from_product(axes))


def _column(vector: RVector) -> Any:
    classes = _attribute(vector, "class")
    if vector.kind is Kind.CHARACTER:
        return np.array(vector.data, dtype=object)
    if "factor" in classes:
        # A factor made by addNA has NA as a level, which pandas cannot hold.
        levels = ["<NA>" if label is None else label for label in _attribute(vector, "levels")]
        codes = np.where(vector.data == NA_INTEGER, 0, vector.data) - 1
        return pd.Categorical.from_codes(codes, levels, ordered="ordered" in classes)
    numbers = _numbers(vector)
    if "Date" in classes:
        return np.floor(values.doubles(numbers)).astype("M8[D]").astype(object)
    if "POSIXct" in classes:
        times = pd.DatetimeIndex(np.round(values.doubles(numbers) * 1e6).astype("M8[us]"))
        zone = [*_attribute(vector, "tzone"), ""][0]
        local = times if zone in {"", "UTC"} else times.tz_localize("UTC").tz_convert(zone)
        return values.storage(local)
    if "difftime" in classes:
        seconds = values.doubles(numbers) * _SECONDS[_attribute(vector, "units")[0]]
        return np.round(seconds * 1e6).astype("m8[us]")
    return numbers


def _numbers(vector: RVector) -> Any:
    data = vector.data.copy()
    if vector.kind is Kind.DOUBLE:
        at = np.flatnonzero(np.isnan(data))
        is_na = data[at].view(np.uint64) & 0xFFFF_FFFF == 1954
        data[at] = np.where(is_na, np.nan, values.NAN)
        return data
    missing = data == NA_INTEGER
    if vector.kind is Kind.LOGICAL:
        return pd.arrays.BooleanArray(data != 0, missing) if missing.any() else data != 0
    return pd.arrays.IntegerArray(data, missing) if missing.any() else data
