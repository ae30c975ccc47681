"""A frame's columns as numbers, the way that imputation and amputation see them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyimpl.design import frames
from pyimpl.design.levels import as_factor, collation_key, label
from pyimpl.design.polynomials import polynomial_contrasts
from pyimpl.errors import DataError
from pyimpl.estimates import Floats, frozen

Kind = Literal["numeric", "logical", "text", "factor", "ordered"]


@dataclass(frozen=True, eq=False)
class Variable:
    """One column. Where there are ``levels``, ``values`` counts them from 0. NaN is missing."""

    name: Hashable
    kind: Kind
    values: Floats
    levels: pd.Index | None = None

    @cached_property
    def missing(self) -> np.ndarray:
        return np.flatnonzero(np.isnan(self.values))

    @cached_property
    def observed(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    @property
    def classes(self) -> int:
        """How many values a categorical or logical column can take; 0 for numbers."""
        return 2 * (self.kind == "logical") if self.levels is None else len(self.levels)

    @cached_property
    def collated(self) -> np.ndarray:
        """The codes of the levels, in the alphabetical order of their labels."""
        keys = [collation_key(label(level)) for level in self._labels]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))

    @property
    def _labels(self) -> list[Any]:
        return [] if self.levels is None else self.levels.tolist()

    @cached_property
    def column_names(self) -> list[str]:
        """The names of its columns in a design."""
        if self.levels is None:
            return [str(self.name)]
        if self.kind == "ordered":
            return [f"{self.name} (degree {degree})" for degree in range(1, self.classes)]
        return [f"{self.name} ({label(level)})" for level in self._labels[1:]]

    @cached_property
    def _contrasts(self) -> Floats:
        """Design columns by levels, and a last column of NaN for a missing value."""
        size = self.classes
        coding = polynomial_contrasts(size)[0].T if self.kind == "ordered" else np.eye(size)[1:]
        return np.column_stack([coding, np.full(size - 1, np.nan)])

    def expanded(self, values: Floats) -> Floats:
        """Its rows of a transposed design, under R's default contrasts."""
        if self.levels is None:
            return values[None, :]
        return self._contrasts.take(np.fmin(values, self.classes).astype(np.intp), axis=1)

    def decoded(self, values: Floats) -> Any:
        """Numbers turned back into an array of the column's own kind."""
        if self.levels is not None:
            codes = np.fmax(values, -1).astype(np.intp)
            factor = pd.Categorical.from_codes(codes, self.levels, ordered=self.kind == "ordered")
            return np.asarray(factor) if self.kind == "text" else factor
        if self.kind == "logical":
            gaps = np.isnan(values)
            return pd.arrays.BooleanArray(values == 1, gaps) if gaps.any() else values == 1
        return values.copy()


def read_variables(frame: pd.DataFrame) -> list[Variable]:
    """Every column of the frame, of which there must be at least two."""
    if frame.shape[1] < 2:
        raise DataError(f"the data need at least two columns; they have {frame.shape[1]}")
    return [_read(name, frames.unwrapped(column)) for name, column in frame.items()]


def _read(name: Hashable, values: Any) -> Variable:
    if frames.holds_numbers(values):
        is_logical = pd.api.types.infer_dtype(values, skipna=True) == "boolean"
        numbers = frozen(frames.numeric(values, f"column {name!r}", missing=True))
        frames.refuse_huge(numbers, [f"column {name!r}"])
        return Variable(name, "logical" if is_logical else "numeric", numbers)
    kind: Kind
    if isinstance(values, pd.Categorical):
        kind = "ordered" if values.ordered else "factor"
    elif pd.api.types.infer_dtype(values, skipna=True) == "string":
        kind = "text"
    else:
        raise DataError(
            f"column {name!r} must hold numbers, logicals, text or categories, and only one of "
            f"them; it has type {values.dtype}"
        )
    factor = as_factor(values, drop=False)
    levels = factor.categories
    if kind == "text" and len(levels) and pd.to_numeric(levels, errors="coerce").notna().all():
        raise DataError(
            f"column {name!r} holds numbers as text, such as {levels[0]!r}; "
            "convert it to numbers or to a categorical"
        )
    return Variable(name, kind, frozen(np.where(factor.codes < 0, np.nan, factor.codes)), levels)


def varies(variance: Any, mean: Any) -> Any:
    """Whether a variance is more than the rounding error of a constant, in any units."""
    return variance > (1e-13 * mean) ** 2
