"""Covariates in any form, as the numeric matrix that learners take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.levels import as_factor, label
from pyimpl.errors import ArgumentError, DataError, LimitError
from pyimpl.estimates import Floats

_MOST_LEVELS = 1000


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
    """How columns become numbers. ``coded`` has each factor's levels, and how many to skip."""

    columns: tuple[Any, ...]
    coded: dict[Any, tuple[pd.Index, int]]

    @classmethod
    def of(cls, frame: pd.DataFrame, *, intercept: bool = True) -> Features:
        """Indicators as in R's ``~ .``; or as in ``~ . - 1``, where the first factor keeps all."""
        coded: dict[Any, tuple[pd.Index, int]] = {}
        for column, dtype in frame.dtypes.items():
            if dtype.kind not in "fiu" and (levels := _levels(frame[column], column)) is not None:
                coded[column] = (levels, int(intercept or bool(coded)))
        return cls(tuple(frame.columns), coded)

    @property
    def names(self) -> tuple[str, ...]:
        names = []
        for column in self.columns:
            levels, skipped = self.coded.get(column, ([""], 0))
            names += [f"{column}{label(level)}" for level in levels[skipped:]]
        return tuple(names)

    @property
    def factors(self) -> tuple[range, ...]:
        """The matrix's columns for each factor that has any."""
        spans, stop = [], 0
        for column in self.columns:
            levels, skipped = self.coded.get(column, ([""], 0))
            start, stop = stop, stop + len(levels) - skipped
            if column in self.coded and stop > start:
                spans.append(range(start, stop))
        return tuple(spans)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """n by p, with each column contiguous."""
        parts: list[Any] = []
        for column in self.columns:
            values = frames.column(frame, column)
            if column not in self.coded:
                parts.append(frames.numeric(values, f"covariate {column!r}"))
                continue
            levels, skipped = self.coded[column]
            codes = levels.get_indexer(values)
            if (codes < 0).any():
                found = values[codes < 0].iloc[0]
                problem = "missing values" if pd.isna(found) else f"the new level {found!r}"
                raise DataError(f"covariate {column!r} has {problem}")
            parts += [codes == code for code in range(skipped, len(levels))]
        return np.array(parts, dtype=np.float64).reshape(len(parts), len(frame)).T

    def new_matrix(self, data: Any, name: str) -> Floats:
        """``matrix`` for other rows: a frame's columns go by name, and an array's by position."""
        frame = covariate_frame(data, name)
        if isinstance(data, np.ndarray | list | tuple):
            if frame.shape[1] != len(self.columns):
                raise DataError(f"{name} has {frame.shape[1]} columns; x had {len(self.columns)}")
            frame = frame.set_axis(self.columns, axis="columns")
        return self.matrix(frame)


def _levels(values: pd.Series, column: Any) -> pd.Index | None:
    """A factor's levels, used or not; None for numbers, however they are stored."""
    if pd.api.types.infer_dtype(values, skipna=True) == "boolean":
        return pd.Index([False, True])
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
