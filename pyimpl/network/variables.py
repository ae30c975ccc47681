"""A data frame as the arrays that tests and fits read."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.levels import as_factor, label
from pyimpl.design.modelframe import refuse_numbers_as_text
from pyimpl.design.values import Factor
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError
from pyimpl.estimates import Floats
from pyimpl.network import sums

MAX_NODES = 1_000
MAX_CELLS = 2**24

Codes = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Variables:
    """Columns by position. A factor has ``levels``, and row ``slot`` of ``codes``.

    A continuous column has no levels, and row ``slot`` of ``values``, where it stands as
    ``(x - centre) / scale`` in [-1, 1], so that no threshold depends on units. A missing
    cell holds 0, and is False in ``observed``.
    """

    names: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]
    ordered: tuple[bool, ...]
    slot: tuple[int, ...]
    codes: Codes
    values: Floats
    centre: Floats
    scale: Floats
    observed: dict[int, NDArray[np.bool_]]

    @property
    def n(self) -> int:
        return int(self.codes.shape[1])

    @property
    def n_incomplete(self) -> int:
        if not self.observed:
            return 0
        return int((~np.all(list(self.observed.values()), axis=0)).sum())

    @property
    def kind(self) -> str:
        if not len(self.codes):
            return "continuous"
        return "mixed" if len(self.values) else "discrete"

    def illegal(self) -> NDArray[np.bool_]:
        """The arcs from a continuous node to a discrete one, which the model cannot express."""
        discrete = np.array([bool(levels) for levels in self.levels])
        return discrete[:, None] < discrete

    def split(self, columns: Sequence[int]) -> tuple[list[int], list[int]]:
        """The discrete columns, and the continuous ones."""
        return [c for c in columns if self.levels[c]], [c for c in columns if not self.levels[c]]

    def slots(self, columns: Sequence[int]) -> NDArray[np.int64]:
        return np.array([self.slot[column] for column in columns], np.int64)

    def size(self, factors: Sequence[int]) -> int:
        """How many combinations of levels there are."""
        return math.prod([len(self.levels[factor]) for factor in factors])

    def cells(self, factors: Sequence[int], width: int = 1) -> tuple[Codes, int]:
        """Each row's combination of levels, the first factor varying fastest; and their number.

        ``width`` says how many numbers the caller will keep for each combination.
        """
        sizes = [len(self.levels[factor]) for factor in factors]
        if (size := math.prod(sizes)) * width > MAX_CELLS:
            names = ", ".join(self.names[factor] for factor in factors)
            raise LimitError(f"a table may have {MAX_CELLS:,} cells; that of {names} has more")
        return sums.combine(self.codes, self.slots(factors), np.array(sizes, np.int64)), size

    def complete(self, columns: Sequence[int], weights: Floats) -> Floats:
        """The weights, with zero for the rows that lack any of the columns."""
        for column in columns:
            if column in self.observed:
                weights = weights * self.observed[column]
        return weights

    def counts(self, factors: Sequence[int], weights: Floats) -> Floats:
        return sums.tabulate(*self.cells(factors), weights)

    def moments(
        self, columns: Sequence[int], factors: Sequence[int], weights: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """By combination of levels: the total weight, the means and the centred cross-products."""
        cells, size = self.cells(factors, len(columns) ** 2)
        return sums.moments(self.values, self.slots(columns), cells, size, weights)


def position(name: Any, names: Sequence[str], role: str) -> int:
    """Where a node stands among the names."""
    try:
        return names.index(name if isinstance(name, str) else None)
    except ValueError:
        hint = checks.suggestion(name, names)
        raise ArgumentError(f"{role} names no node: {name!r}{hint}") from None


def read_variables(data: Any, names: Sequence[str] | None = None) -> Variables:
    """Numbers are continuous; categorical, text and logical columns are discrete."""
    frame = frames.as_frame(data)
    names = tuple(frame.columns if names is None else names)
    if not names or not all(isinstance(name, str) for name in names):
        raise DataError("the data need at least one column, and text for every column's name")
    if len(names) > MAX_NODES:
        raise LimitError(f"a network may have {MAX_NODES:,} nodes; got {len(names):,}")
    columns = [_column(frames.unwrapped(frames.column(frame, name)), name) for name in names]
    factors = sum(isinstance(column, Factor) for column in columns)
    codes = np.empty((factors, len(frame)), np.int32)
    values = np.empty((len(names) - factors, len(frame)))
    centre, scale = np.empty(len(values)), np.empty(len(values))
    taken, slots, observed = [0, 0], [], {}
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        is_factor = isinstance(column, Factor)
        slot = taken[is_factor]
        taken[is_factor] += 1
        slots.append(slot)
        if isinstance(column, Factor):
            codes[slot] = column.codes
            gaps, used = sums.fill_gaps(codes[slot], len(column.levels))
        else:
            values[slot] = column
            centre[slot], scale[slot], gaps = sums.standardise(values[slot])
        if gaps == len(frame):
            raise DataError(f"{name} has no observed values")
        if gaps:
            observed[at] = column.codes >= 0 if isinstance(column, Factor) else ~np.isnan(column)
        if isinstance(column, Factor):
            _check_levels(len(column.levels), used, name)
        elif not math.isfinite(centre[slot]):
            raise DataError(f"{name} holds an infinite value")
    return Variables(
        names,
        tuple(column.levels if isinstance(column, Factor) else () for column in columns),
        tuple(isinstance(column, Factor) and column.ordered for column in columns),
        tuple(slots),
        codes,
        values,
        centre,
        scale,
        observed,
    )


def _column(values: Any, name: str) -> Factor | Floats:
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    is_factor = isinstance(values, pd.Categorical)
    if not is_factor and values.dtype.kind in "mMc":
        raise DataError(f"{name} holds {values.dtype}; convert it to numbers or to a factor")
    if not is_factor and frames.holds_numbers(values) and not _is_logical(values):
        return frames.as_floats(values)
    factor = values if is_factor else as_factor(values)
    levels = tuple(map(label, factor.categories.tolist()))
    column = Factor(factor.codes, levels, bool(factor.ordered), is_text=not is_factor)
    refuse_numbers_as_text(name, column)
    return column


def _is_logical(values: Any) -> bool:
    return values.dtype.kind in "bO" and pd.api.types.infer_dtype(values) == "boolean"


def _check_levels(levels: int, used: int, name: str) -> None:
    if levels < 2:
        raise DataError(f"{name} must have at least two levels")
    if used < levels:
        message = f"{name} has levels that no row takes; tables and degrees of freedom count them"
        warnings.warn(message, DataWarning, stacklevel=4)
