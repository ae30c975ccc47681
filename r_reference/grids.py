"""An output as an array with optional names on each axis, ready to align with its twin."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from r_reference import values

_NUMERIC = {"integer", "floating", "mixed-integer-float", "boolean", "empty"}


class MismatchError(Exception):
    """Two outputs cannot be laid side by side."""


@dataclass(frozen=True)
class Grid:
    """``cells`` are doubles, or else text with None for missing.

    ``keys`` spell an index of numbers or booleans as R would, in case its twin has them as names.
    After alignment, ``lacking`` marks the cells whose names it does not have.
    """

    cells: NDArray[Any]
    labels: tuple[list[str] | None, ...]
    levels: list[str] | None = None
    keys: tuple[list[str] | None, ...] = ()
    lacking: NDArray[np.bool_] | np.bool_ = np.False_
    mismatch: str = ""

    @property
    def is_text(self) -> bool:
        return bool(self.cells.dtype == object)

    @property
    def missing(self) -> NDArray[np.bool_]:
        return np.asarray(pd.isna(self.cells))

    def place(self, flat_position: int) -> str:
        if self.cells.size == 1 and not any(self.labels):
            return ""
        position = np.unravel_index(flat_position, self.cells.shape)
        parts = [
            names[i] if names else str(i) for names, i in zip(self.labels, position, strict=True)
        ]
        return f"[{', '.join(parts)}]"

    def show(self, flat_position: int) -> str:
        return repr(self.cells.item(flat_position))


def as_grid(value: Any) -> Grid:
    if value is None:
        return Grid(np.empty(0), (None,))
    if isinstance(value, pd.DataFrame):
        labels = tuple(map(_labels, value.axes))
        columns = [_cells(values.storage(column)) for _, column in value.items()]
        cells = np.column_stack(columns) if columns else np.empty(value.shape)
        return Grid(cells, labels, keys=tuple(map(_keys, value.axes)))
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        value = pd.Series(value)
    if isinstance(value, pd.Series):
        is_factor = isinstance(value.dtype, pd.CategoricalDtype)
        if is_factor:
            value = value.cat.rename_categories(values.level_label)
        levels = list(value.cat.categories) if is_factor else None
        return Grid(
            _cells(values.storage(value)), (_labels(value.index),), levels, (_keys(value.index),)
        )
    is_array = hasattr(value, "__array__")
    array = np.atleast_1d(np.asarray(value) if is_array else np.array(value, dtype=object))
    return Grid(_cells(array.ravel()).reshape(array.shape), (None,) * array.ndim)


def _labels(index: pd.Index) -> list[str] | None:
    if isinstance(index, pd.MultiIndex):
        return [", ".join(map(str, key)) for key in index]
    # Names with a gap, or held as categories, are still names.
    has_text = index.dtype.kind == "O" and any(isinstance(label, str) for label in index)
    return [str(label) for label in index] if has_text else None


def _keys(index: pd.Index) -> list[str] | None:
    return values.index_keys(index) if _labels(index) is None else None


def _cells(column: Any) -> NDArray[Any]:
    if column.dtype.kind in "biuf":
        return values.doubles(column)
    elements = values.with_none(pd.Index(column) if column.dtype.kind in "Mm" else column)
    if infer_dtype(elements) in _NUMERIC or all(element is None for element in elements):
        return np.array(elements, dtype=np.float64)
    return np.array([_as_text(element) for element in elements], dtype=object)


def _as_text(element: Any) -> str | None:
    if element is None or isinstance(element, str):
        return element
    if isinstance(element, dt.date):
        time = pd.Timestamp(element)
        return str(time.tz_convert(None) if time.tz else time)
    if isinstance(element, dt.timedelta):
        return str(pd.Timedelta(element))
    raise MismatchError(f"a {type(element).__name__} cannot be compared here")


def aligned(port: Grid, reference: Grid) -> Grid:
    """The port's output in the reference's layout: by name where both have names.

    Unlike names or levels go into ``mismatch``, and what both sides have is laid out all the same.
    Otherwise a ledger entry for one missing term would excuse any error in the others.
    """
    if port.cells.size == reference.cells.size == 0 and not any(port.labels + reference.labels):
        return replace(reference, cells=port.cells.reshape(reference.cells.shape))
    port = _with_keys_as_names(port, reference)
    if port.cells.ndim != reference.cells.ndim:
        port = _reshaped(port, reference)
    cells, lacking, mismatches = port.cells, np.zeros(reference.cells.shape, bool), []
    for axis, (ours, theirs) in enumerate(zip(port.labels, reference.labels, strict=True)):
        if ours is not None and theirs is not None and ours != theirs:
            order, mismatch = _order(ours, theirs)
            cells = cells.take(order, axis=axis)
            lacking.swapaxes(0, axis)[order < 0] = True
            mismatches.append(mismatch)
    if cells.shape != reference.cells.shape:
        raise MismatchError(_shapes(port, reference))
    if None not in (port.levels, reference.levels) and port.levels != reference.levels:
        mismatches.append(f"the port's levels are {port.levels}, not {reference.levels}")
    mismatch = "; ".join(filter(None, mismatches))
    return Grid(cells, reference.labels, lacking=lacking, mismatch=mismatch)


def _with_keys_as_names(port: Grid, reference: Grid) -> Grid:
    """Groups 8, 4, 6 are names where R has just those names, as from ``table`` or ``tapply``."""
    named = [sorted(names) for names in reference.labels if names] if any(port.keys) else []
    labels = list(port.labels)
    for axis, keys in enumerate(port.keys):
        if keys and sorted(keys) in named:
            labels[axis] = keys
    return replace(port, labels=tuple(labels))


def _shapes(port: Grid, reference: Grid) -> str:
    return f"the port's shape is {port.cells.shape}, not {reference.cells.shape}"


def _reshaped(port: Grid, reference: Grid) -> Grid:
    """R does not tell a vector from a matrix of one row or one column."""
    ours, theirs = port.cells.shape, reference.cells.shape
    if [size for size in ours if size != 1] != [size for size in theirs if size != 1]:
        raise MismatchError(_shapes(port, reference))
    long = iter(names for names, size in zip(port.labels, ours, strict=True) if size != 1)
    labels = tuple(next(long) if size != 1 else None for size in theirs)
    ours_named, theirs_named = (
        {n for axis in g.labels for n in axis or ()} for g in (port, reference)
    )
    if port.cells.size == 1 and ours_named and theirs_named and not ours_named & theirs_named:
        raise MismatchError(f"the port's name is {min(ours_named)}, not {min(theirs_named)}")
    return Grid(port.cells.reshape(theirs), labels, port.levels)


def _order(ours: list[str], theirs: list[str]) -> tuple[NDArray[np.intp], str]:
    """Where each of their names stands among ours, or -1; and in words, what one side lacks."""
    lacking, extra = Counter(theirs) - Counter(ours), Counter(ours) - Counter(theirs)
    parts = [
        f"{verb} {list(names)[:5]}"
        for verb, names in (("lacks", lacking), ("adds", extra))
        if names
    ]
    mismatch = "the port " + " and ".join(parts) if parts else ""
    position = {name: i for i, name in enumerate(ours)}
    if not ours or len(position) < len(ours) or len(set(theirs)) < len(theirs):
        raise MismatchError(
            mismatch or "names repeat and come in another order, so they cannot be aligned"
        )
    return np.array([position.get(name, -1) for name in theirs]), mismatch
