"""R's kinds of vector, as expressions see them, and the conversions between them.

Numbers are 1-D float64 arrays, with NaN for NA. Logicals are bool arrays, or ``TRISTATE`` arrays
of 0, 1 and NaN when some are missing. A scalar is a vector of length one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import frames
from pyimpl.design.frames import Floats
from pyimpl.design.levels import coded, collation_key, label, used_codes
from pyimpl.design.tables import categorical
from pyimpl.errors import DataError, FormulaError, LimitError

TRISTATE = np.float32
MAX_COLUMNS = 10_000
MAX_CELLS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Factor:
    """Codes into ``levels``, -1 where missing. Text is a factor too, with collated levels."""

    codes: NDArray[Any]
    levels: tuple[str, ...]
    ordered: bool = False
    is_text: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Factor:
        return Factor(self.codes[rows], self.levels, self.ordered, self.is_text)

    def lookup(self, per_level: Any, missing: Any) -> NDArray[Any]:
        """For each element, the entry of its level."""
        return np.array([*per_level, missing]).take(self.codes)

    def with_levels(self, levels: Sequence[str]) -> Factor:
        """The same labels among other levels; a label that is not among them becomes missing."""
        if tuple(levels) == self.levels:
            return self
        position = {level: at for at, level in enumerate(levels)}
        codes = self.lookup([position.get(level, -1) for level in self.levels], -1)
        return Factor(codes, tuple(levels), self.ordered, self.is_text)

    def renamed(self, labels: Sequence[str]) -> Factor:
        """New labels for the levels; levels that get the same label merge."""
        named = Factor(self.codes, tuple(labels), self.ordered, self.is_text)
        return named.with_levels(tuple(dict.fromkeys(labels)))

    def used_levels(self) -> list[str]:
        return list(compress(self.levels, used_codes(self.codes, len(self.levels)).tolist()))

    def compact(self) -> Factor:
        return self.with_levels(self.used_levels())

    def after(self, levels: Sequence[str]) -> Factor:
        """Coded with ``levels`` first, then any others that occur."""
        return self.with_levels(list(dict.fromkeys([*levels, *self.used_levels()])))


@dataclass(frozen=True, eq=False)
class Matrix:
    """Named columns of numbers, such as a spline basis."""

    values: Floats
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Matrix:
        return Matrix(self.values[rows], self.names)


# An array, a Factor, a Matrix, or None for NULL. Functions check the kind as they run, as R's do.
Value: TypeAlias = Any


def from_column(values: Any, name: str) -> Value:
    """An array from ``frames.vector`` as the R vector that it stands for."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return values if values.dtype.kind == "b" else values.astype(np.float64, copy=False)
    if isinstance(values, pd.Categorical):
        return labelled(values)
    if frames.holds_numbers(values):
        floats = frames.as_floats(values)
        is_boolean = values.dtype.kind in "bO" and pd.api.types.infer_dtype(values) == "boolean"
        return logical(floats != 0, np.isnan(floats)) if is_boolean else floats
    if (
        not isinstance(values.dtype, pd.StringDtype)
        and pd.api.types.infer_dtype(values) != "string"
    ):
        kinds = " and ".join(sorted({type(each).__name__ for each in values[~pd.isna(values)]}))
        raise DataError(f"column {name!r} holds {kinds}; convert it to numbers, text or categories")
    factor = labelled(values)
    return Factor(factor.codes, factor.levels, is_text=True)


def labelled(values: Any) -> Factor:
    """Any numpy or pandas array as a factor with R's labels."""
    if isinstance(values, pd.Categorical):
        codes, ordered = values.codes, values.ordered
        categories = values.categories.tolist()
    else:
        (codes, categories), ordered = coded(values), False
    return Factor(codes, (), bool(ordered)).renamed([label(each) for each in categories])


def exported(value: Value) -> Any:
    """A value as numpy or pandas holds it."""
    if isinstance(value, Factor):
        return categorical(value.codes, value.levels, value.ordered)
    if isinstance(value, Matrix):
        return value.values
    if is_logical(value) and value.dtype == TRISTATE:
        return pd.arrays.BooleanArray(value == 1, np.isnan(value))
    return value


def text(*strings: str) -> Factor:
    return collated(Factor(np.arange(len(strings)), ()).renamed(strings))


def collated(factor: Factor) -> Factor:
    """A factor's labels as text."""
    in_order = factor.with_levels(sorted(factor.levels, key=collation_key))
    return replace(in_order, ordered=False, is_text=True)


def logical(truths: NDArray[np.bool_], unknown: NDArray[np.bool_]) -> Value:
    return np.where(unknown, TRISTATE(np.nan), truths) if unknown.any() else truths


def is_logical(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.char != "d"


def is_missing(value: Value) -> NDArray[np.bool_]:
    if isinstance(value, Factor):
        return value.codes < 0
    if isinstance(value, Matrix):
        return np.asarray(np.isnan(value.values).any(axis=1))
    return np.isnan(value if isinstance(value, np.ndarray) else numbers(value))


def numbers(value: Value) -> Floats:
    """Numbers, or logicals as 0 and 1."""
    if isinstance(value, np.ndarray):
        return value.astype(np.float64, copy=False)
    raise FormulaError(f"numbers are needed, not {kind_of(value)}")


def factor_of(value: Value) -> Factor:
    """R's ``as.factor``."""
    if isinstance(value, Factor):
        return value
    if is_logical(value):
        is_known = value.dtype.kind == "b"
        codes = value.astype(np.int8) if is_known else np.where(np.isnan(value), -1, value == 1)
        return Factor(codes, ("FALSE", "TRUE"))
    return labelled(numbers(identifiers(value)))


def identifiers(x: Value) -> Value:
    """Refuse numbers so long that two different groups could be taken for one."""
    if isinstance(x, np.ndarray) and ((np.abs(x) >= 1e15) & np.isfinite(x)).any():
        raise DataError("numbers of over 15 digits cannot name groups; convert them to text")
    return x


def strings(value: Value) -> list[str]:
    """The labels of an option such as ``levels = c(3, 1, 2)``, without the missing ones."""
    factor = factor_of(value)
    return [factor.levels[code] for code in factor.codes if code >= 0]


def scalar(value: Value) -> float:
    """An option that is one number."""
    floats = numbers(np.array([float(value)]) if isinstance(value, int | float) else value)
    if len(floats) != 1 or not math.isfinite(floats[0]):
        raise FormulaError("an option needs exactly one finite number")
    return float(floats[0])


def kind_of(value: Value) -> str:
    if isinstance(value, Factor):
        return "text" if value.is_text else "a factor"
    if isinstance(value, Matrix):
        return f"a matrix of {len(value.names)} columns"
    return "NULL" if value is None else "logicals" if is_logical(value) else "numbers"


def common_length(*values: Value) -> int:
    """Only scalars are recycled: anything else is far more often a slip than a wish."""
    if any(value is None for value in values):
        raise FormulaError("a vector is needed, not NULL")
    lengths = {len(value) for value in values} - {1}
    if len(lengths) > 1:
        raise FormulaError(f"vectors of lengths {sorted(lengths)} cannot be combined")
    return lengths.pop() if lengths else 1


def stretched(value: Value, length: int) -> Value:
    """A scalar repeated to ``length``."""
    if value is None or len(value) not in (1, length):
        got = "NULL" if value is None else len(value)
        raise FormulaError(f"one value is needed for each of {length} rows; got {got}")
    return value if len(value) == length else value[np.zeros(length, dtype=np.intp)]


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise LimitError(
            f"a design may have {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells; this one would "
            f"have {rows:,} rows and {columns:,} columns. Is an identifier being used as a factor?"
        )
