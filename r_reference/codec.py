"""Python values as JSON that keeps doubles bit for bit, NA apart from NaN, and factor levels.

Plain scalars and lists stand as themselves; every other value is an object with a ``type``.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from r_reference import files, values
from r_reference.errors import TransferError
from r_reference.pairs import Dataset

_SPECIAL = {"NA": math.nan, "NaN": values.NAN, "Inf": math.inf, "-Inf": -math.inf}


def encode(value: Any) -> Any:
    value = values.native(value)
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"type": "float", "value": _doubles(np.array([value]))[0]}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(element) for element in value]
        case tuple() | range():
            return {"type": "tuple", "items": encode(list(value))}
        case Mapping():
            return {"type": "dict", "items": [[encode(k), encode(v)] for k, v in value.items()]}
        case Dataset(name):
            return {"type": "dataset", "name": name}
        case np.ndarray():
            return {"type": "array", "shape": list(value.shape), **_column(value.ravel())}
        case pd.Series():
            index = _index(value.index)
            return {"type": "series", "index": index, **_column(values.storage(value))}
        case pd.Index() | pd.api.extensions.ExtensionArray():
            return encode(pd.Series(value))
        case pd.DataFrame():
            return {
                "type": "matrix" if values.is_matrix(value) else "frame",
                "index": _index(value.index),
                "columns": [
                    {"name": encode(name), **_column(values.storage(column))}
                    for name, column in value.items()
                ],
            }
        case _ if value is pd.NA or value is pd.NaT:
            return {"type": "missing"}
        case dt.datetime() | dt.timedelta():
            return {"type": "time", **_column(values.storage(pd.Series([value])))}
        case dt.date():
            return {"type": "date", "value": value.isoformat()}
    raise TransferError(f"a {type(value).__name__} cannot be recorded")


def checksum(value: Any) -> str:
    return files.checksum(encode(value))


def decode(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return [decode(element) for element in encoded]
    if not isinstance(encoded, dict):
        return encoded
    match encoded["type"]:
        case "float":
            return _SPECIAL[encoded["value"]]
        case "tuple":
            return tuple(decode(encoded["items"]))
        case "dict":
            return dict(decode(encoded["items"]))
        case "dataset":
            return Dataset(encoded["name"])
        case "array":
            return np.asarray(_from_column(encoded)).reshape(encoded["shape"])
        case "series":
            return pd.Series(_from_column(encoded), index=_from_index(encoded["index"]))
        case "frame" | "matrix" as kind:
            columns = dict(enumerate(map(_from_column, encoded["columns"])))
            frame = pd.DataFrame(columns, index=_from_index(encoded["index"]))
            frame.columns = pd.Index([decode(column["name"]) for column in encoded["columns"]])
            return values.matrix(frame) if kind == "matrix" else frame
        case "missing":
            return pd.NA
        case "time":
            return pd.Index(_from_column(encoded))[0]
        case "date":
            return dt.date.fromisoformat(encoded["value"])
    raise ValueError(f"no value has the type {encoded['type']!r}")


def _doubles(numbers: Any) -> list[Any]:
    # Whole numbers are written short, but for -0.0, whose sign an integer would lose.
    with np.errstate(invalid="ignore"):
        whole = (numbers == np.trunc(numbers)) & (abs(numbers) < 2**53)
    whole &= (numbers != 0) | ~np.signbit(numbers)
    written = numbers.astype(object)
    written[whole] = numbers[whole].astype(np.int64)
    written[np.isnan(numbers)] = "NA"
    written[values.is_r_nan(numbers)] = "NaN"
    written[numbers == math.inf] = "Inf"
    written[numbers == -math.inf] = "-Inf"
    return list(written)


def _column(column: Any) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = encode(column.categories.tolist())
        return {
            "dtype": "factor",
            "levels": levels,
            "ordered": bool(dtype.ordered),
            "values": column.codes.tolist(),
        }
    if dtype.kind == "f":
        return {"dtype": str(dtype), "values": _doubles(values.doubles(column))}
    if dtype.kind in "iub":
        plain = isinstance(column, np.ndarray)
        return {
            "dtype": str(dtype),
            "values": column.tolist() if plain else encode(values.with_none(column)),
        }
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _column(column.tz_convert(None).to_numpy()) | {"zone": str(dtype.tz)}
    if dtype.kind in "Mm" and isinstance(column, np.ndarray):
        return {"dtype": str(dtype), "values": column.view(np.int64).tolist()}
    elements = np.asarray(column, dtype=object)
    if infer_dtype(elements) == "string":
        return {"dtype": "text", "values": encode(values.with_none(elements))}
    return {"dtype": "object", "values": encode(elements.tolist())}


def _from_column(encoded: dict[str, Any]) -> Any:
    stored = encoded["values"]
    if not isinstance(stored, list):  # pandas would repeat a scalar to any length.
        raise ValueError("a column's values must be a list")
    if encoded["dtype"] == "factor":
        return pd.Categorical.from_codes(stored, decode(encoded["levels"]), encoded["ordered"])
    if encoded["dtype"] in {"text", "object"}:
        return np.fromiter(decode(stored), dtype=object, count=len(stored))
    dtype = pd.api.types.pandas_dtype(encoded["dtype"])
    if dtype.kind not in "fiubMm":
        raise ValueError(f"no column has the type {encoded['dtype']!r}")
    if dtype.kind == "f":
        numbers = np.array([_SPECIAL[x] if isinstance(x, str) else x for x in stored], np.float64)
        if isinstance(dtype, np.dtype):
            return numbers.astype(dtype, copy=False)
        return pd.arrays.FloatingArray(numbers, np.isnan(numbers) & ~values.is_r_nan(numbers))
    if dtype.kind in "Mm":
        times = np.array(stored, np.int64).view(dtype)
        if "zone" in encoded:
            return pd.DatetimeIndex(times, tz="UTC").tz_convert(encoded["zone"]).array
        return times
    return np.array(stored, dtype) if isinstance(dtype, np.dtype) else pd.array(stored, dtype)


def _index(index: pd.Index) -> Any:
    """The length of a default index, or else the labels."""
    is_default = index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(index)))
    return len(index) if is_default else encode(index.tolist())


def _from_index(encoded: Any) -> pd.Index:
    return pd.RangeIndex(encoded) if isinstance(encoded, int) else pd.Index(decode(encoded))
