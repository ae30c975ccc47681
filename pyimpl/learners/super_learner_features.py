"""Covariates in any form, as the numeric matrix that learners take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.levels import as_factor
from pyimpl.errors import ArgumentError, DataError, LimitError
from pyimpl.estimates import Floats
from pyimpl.learners.interface import Factor, Kind

_MOST_LEVELS = 1000
_TRUTHS = pd.Index([False, True])


def covariate_frame(data: Any, name: str) -> pd.DataFrame:
    """A frame as it is; an array's columns are named ``W1``, ``W2``, ... for ``name="w"``."""
    if isinstance(data, pd.Series):
        data = data.to_frame(name.upper() if data.name is None else data.name)
    elif isinstance(data, np.ndarray | list | tuple):
        if len(checks.shape(data, name)) not in (1, 2):
            raise ArgumentError(f"{name} must be a vector or a matrix; got shape {np.shape(data)}")
        data = pd.DataFrame(data, copy=False)
        numbers = range(1, data.shape[1] + 1) if data.shape[1] > 1 else [""] * data.shape[1]
        data.columns = [f"{name.upper()}{number}" for number in numbers]
    frame = frames.as_frame(data, name)
    if frame.shape[1] == 0:
        raise DataError(f"{name} has no columns")
    return frame


@dataclass(frozen=True, eq=False)
class Features:
    """How columns become numbers. A factor's are its values' positions among its ``levels``."""

    columns: tuple[Any, ...]
    factors: tuple[Factor, ...]
    levels: dict[Any, pd.Index]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Features:
        columns, factors, found = tuple(frame.columns.tolist()), [], {}
        for place, (column, dtype) in enumerate(zip(columns, frame.dtypes.tolist(), strict=True)):
            if dtype.kind not in "fiu" and (levels := _levels(frame[column], column)) is not None:
                factors.append(Factor(place, len(levels), _kind(dtype, levels)))
                found[column] = levels
        return cls(columns, tuple(factors), found)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """n by p, with each column contiguous."""
        xt = np.empty((len(self.columns), len(frame)))
        doubles = frames.double_columns(frame, self.columns)
        for row, column in zip(xt, self.columns, strict=True):
            if column not in self.levels:
                numbers = (
                    doubles[column]
                    if column in doubles
                    else frames.unwrapped(frames.column(frame, column))
                )
                row[:] = frames.numeric(numbers, f"covariate {column!r}")
                continue
            values = frames.column(frame, column)
            row[:] = codes = _codes(values, self.levels[column])
            if (codes < 0).any():
                found = values[codes < 0].iloc[0]
                problem = "missing values" if pd.isna(found) else f"the new level {found!r}"
                raise DataError(f"covariate {column!r} has {problem}")
        return xt.T

    def new_matrix(self, data: Any, name: str) -> Floats:
        """``matrix`` for other rows: a frame's columns go by name, and an array's by position."""
        frame = covariate_frame(data, name)
        if isinstance(data, np.ndarray | list | tuple):
            if frame.shape[1] != len(self.columns):
                raise DataError(f"{name} has {frame.shape[1]} columns; x had {len(self.columns)}")
            frame = frame.set_axis(self.columns, axis="columns")
        return self.matrix(frame)


def _kind(dtype: Any, levels: pd.Index) -> Kind:
    if levels is _TRUTHS:
        return "logical"
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordered" if dtype.ordered else "unordered"
    return "text"


def _codes(values: pd.Series, levels: pd.Index) -> Any:
    array = values.array
    if isinstance(array, pd.Categorical) and array.categories.equals(levels):
        return array.codes
    return levels.get_indexer(values)


def _levels(values: pd.Series, column: Any) -> pd.Index | None:
    """A factor's levels, used or not; None for numbers, however they are stored."""
    if pd.api.types.infer_dtype(values, skipna=True) == "boolean":
        return _TRUTHS
    if frames.holds_numbers(frames.unwrapped(values)) or values.dtype.kind in "mM":
        return None
    levels = as_factor(frames.unwrapped(values), drop=False).categories
    is_text = not isinstance(values.dtype, pd.CategoricalDtype)
    if is_text and pd.to_numeric(levels, errors="coerce").notna().all():
        raise DataError(
            f"covariate {column!r} holds numbers as text; make it numeric or categorical"
        )
    if len(levels) > _MOST_LEVELS:
        raise LimitError(
            f"covariate {column!r} has {len(levels)} levels; the limit is {_MOST_LEVELS}"
        )
    return levels
