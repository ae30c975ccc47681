"""Python values as R vectors, exactly or not at all."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from r_reference import values
from r_reference.errors import TransferError
from r_reference.wire import NA_INTEGER, Kind, RVector

_NA_REAL = np.uint64(0x7FF0_0000_0000_07A2)
_EPOCH = dt.date(1970, 1, 1)


def to_r(value: Any) -> RVector | None:
    value = values.native(value)
    if value is None:
        return None
    if isinstance(value, pd.DataFrame):
        return _matrix(value) if values.is_matrix(value) else _frame(value)
    if isinstance(value, pd.Series):
        return _with(_column(values.storage(value)), names=_text(values.text_labels(value.index)))
    if isinstance(value, pd.Index):
        return _column(values.storage(value))
    if isinstance(value, np.ndarray):
        shape = _integers(value.shape) if value.ndim > 1 else None
        return _with(_column(value.ravel(order="F")), dim=shape)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _column(value)
    if isinstance(value, Mapping):
        return _named_list([str(key) for key in value], list(value.values()), to_r)
    if isinstance(value, list | tuple | range):
        if value and all(map(values.is_scalar, value)) and _object_kind(value) != "mixed":
            return _objects(np.array(value, dtype=object))
        return RVector(Kind.LIST, [to_r(element) for element in value])
    if values.is_scalar(value):
        return _column(np.array([value], dtype=object if isinstance(value, str) else None))
    raise TransferError(f"a {type(value).__name__} has no form in R")


def _with(vector: RVector, **attributes: RVector | None) -> RVector:
    given = {name.rstrip("_"): value for name, value in attributes.items() if value is not None}
    return RVector(vector.kind, vector.data, vector.attributes | given)


def _text(labels: Sequence[str | None] | None) -> RVector | None:
    return None if labels is None else RVector(Kind.CHARACTER, list(labels))


def _integers(numbers: Any) -> RVector:
    return RVector(Kind.INTEGER, np.asarray(numbers, np.int32))


def _named_list(names: list[str], elements: list[Any], convert: Any) -> RVector:
    converted = []
    for name, element in zip(names, elements, strict=True):
        try:
            converted.append(convert(element))
        except TransferError as error:
            raise TransferError(f"{name}: {error}") from None
    return _with(RVector(Kind.LIST, converted), names=_text(names))


def _frame(frame: pd.DataFrame) -> RVector:
    names = [str(name) for name in frame.columns]
    columns = _named_list(names, [values.storage(column) for _, column in frame.items()], _column)
    labels = values.text_labels(frame.index) if frame.index.is_unique else None
    rows = _text(labels) or _integers([NA_INTEGER, -len(frame)] if len(frame) else [])
    return _with(columns, class_=_text(["data.frame"]), **{"row.names": rows})


def _matrix(frame: pd.DataFrame) -> RVector:
    labels = [_text(values.text_labels(axis)) for axis in frame.axes]
    return _with(
        _column(frame.to_numpy().ravel(order="F")),
        dim=_integers(frame.shape),
        dimnames=RVector(Kind.LIST, labels) if any(labels) else None,
    )


def _column(column: Any) -> RVector:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _factor(column)
    if dtype.kind == "b" or (dtype.kind == "i" and dtype.itemsize == 4):
        missing = np.asarray(pd.isna(column))
        numbers = np.full(len(column), NA_INTEGER, np.int32)
        numbers[~missing] = np.asarray(column[~missing], np.int32)
        # The lowest 32-bit integer is R's NA, so it can only cross as a double.
        if (numbers[~missing] != NA_INTEGER).all():
            return RVector(Kind.LOGICAL if dtype.kind == "b" else Kind.INTEGER, numbers)
    if dtype.kind in "iu":
        # R's integers have 32 bits and overflow to NA, so wider ones cross as doubles.
        present = np.asarray(column[~np.asarray(pd.isna(column))])
        _check_exact(present[(present > 2**53) | (present < -(2**53))])
    if dtype.kind in "iuf":
        return _doubles(values.doubles(column))
    if dtype.kind == "M":
        return _times(column)
    if dtype.kind == "m":
        seconds = _doubles(np.asarray(column / np.timedelta64(1, "s"), np.float64))
        return _with(seconds, class_=_text(["difftime"]), units=_text(["secs"]))
    return _objects(np.asarray(column, dtype=object))


def _check_exact(integers: Any) -> None:
    for integer in map(int, integers):
        if abs(integer) >= 2**1023 or int(float(integer)) != integer:
            raise TransferError(f"no double equals the integer {integer}; send it as text")


def _doubles(numbers: Any) -> RVector:
    if (missing := np.isnan(numbers)).any():
        bits = np.where(missing & ~values.is_r_nan(numbers), _NA_REAL, numbers.view(np.uint64))
        numbers = bits.view(np.float64)
    return RVector(Kind.DOUBLE, numbers)


def _factor(column: pd.Categorical) -> RVector:
    labels = [values.level_label(level) for level in column.categories]
    if len(set(labels)) < len(labels):
        raise TransferError(f"two levels would have the same label in R: {labels}")
    codes = column.codes.astype(np.int32)
    return _with(
        _integers(np.where(codes < 0, NA_INTEGER, codes + 1)),
        levels=_text(labels),
        class_=_text(["ordered", "factor"] if column.ordered else ["factor"]),
    )


def _times(column: Any) -> RVector:
    if column.dtype == np.dtype("M8[D]"):
        return _objects(column.astype(object))
    times = pd.DatetimeIndex(column)
    # Whole seconds and their fraction apart, since nanoseconds since 1970 do not fit a double.
    whole, part = divmod(times.asi8, np.timedelta64(1, "s") // np.timedelta64(1, times.unit))
    seconds = whole + part * (np.timedelta64(1, times.unit) / np.timedelta64(1, "s"))
    return _with(
        _doubles(np.where(times.isna(), np.nan, seconds)),
        class_=_text(["POSIXct", "POSIXt"]),
        tzone=_text([str(times.tz or "UTC")]),
    )


def _object_kind(elements: Any) -> str:
    kind = infer_dtype([element for element in elements if not _is_missing(element)])
    if kind in {"integer", "floating", "mixed-integer-float"}:
        return "number"
    known = {"string", "boolean", "date", "datetime", "timedelta", "empty"}
    return kind if kind in known else "mixed"


def _is_missing(element: Any) -> bool:
    return values.is_scalar(element) and bool(pd.isna(element))


def _objects(column: Any) -> RVector:
    elements = values.with_none(column)
    kind = "string" if infer_dtype(column) == "string" else _object_kind(elements)
    if kind == "empty" and any(isinstance(element, float) for element in column):
        kind = "number"
    match kind:
        case "string":
            return RVector(Kind.CHARACTER, elements)
        case "boolean" | "empty":
            return _column(pd.array(elements, dtype="boolean"))
        case "number":
            _check_exact(number for number in elements if isinstance(number, int | np.integer))
            return _doubles(np.array([None if x is pd.NA else x for x in column], np.float64))
        case "date":
            days = [np.nan if day is None else (day - _EPOCH).days for day in elements]
            return _with(_doubles(np.array(days, np.float64)), class_=_text(["Date"]))
        case "datetime" | "timedelta":
            return _column(values.storage(pd.Series(elements)))
    types = sorted({type(element).__name__ for element in elements if element is not None})
    raise TransferError(f"a column of {' and '.join(types)} values has no form in R")
