"""R's model frame: a formula's variables evaluated on the data, and the rows that are complete."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.elementwise import parsed_number
from pyimpl.design.evaluate import PREDEFINED, Scope, read_column
from pyimpl.design.syntax import Node
from pyimpl.design.tables import PANDAS_3
from pyimpl.design.terms import Formula
from pyimpl.design.values import (
    Factor,
    Matrix,
    Value,
    factor_of,
    from_column,
    is_logical,
    is_missing,
    kind_of,
    labelled,
    logical,
)
from pyimpl.errors import DataError, DataWarning, FormulaError

Mask = NDArray[np.bool_]


class Columns(dict[str, Value]):
    """The data's columns as R vectors, each converted when first read."""

    def __init__(self, frame: pd.DataFrame, expected: Collection[str]) -> None:
        super().__init__(frames.double_columns(frame, expected))
        self.frame = frame

    def __missing__(self, name: str) -> Value:
        self[name] = read_column(self.frame, name)
        return self[name]

    def is_data(self, name: str) -> bool:
        return name not in PREDEFINED or name in self.frame.columns


def snapshot(data: Any, name: str = "data") -> pd.DataFrame:
    """The data with text for column names, unaffected by whatever the caller does to it later."""
    frame = frames.as_frame(data, name)
    if frame.columns.inferred_type != "string":
        frame = frames.as_frame(frame.set_axis([str(each) for each in frame.columns], axis=1), name)
    # From pandas 3 on, a shallow copy is safe from later edits of the original.
    return frame.copy(deep=not PANDAS_3)


def usable_terms(model: Formula, set_aside: list[str]) -> list[tuple[str, ...]]:
    """The terms that get columns."""
    terms = list(filterfalse(set(set_aside).issuperset, model.terms))
    if model.response and (model.response.text,) in terms:
        message = (
            f"the response {model.response.text} is on the right-hand side too, and was dropped"
        )
        warnings.warn(message, DataWarning, stacklevel=3)
        terms.remove((model.response.text,))
    for label, node in model.variables.items():
        if not node.calls("Surv", "cluster"):
            continue
        if node.calls("Surv") or label not in set_aside:
            raise FormulaError(f"{label} cannot be a predictor in this model")
        if any(label in term and len(term) > 1 for term in model.terms):
            raise FormulaError(f"{label} cannot be part of an interaction")
    return terms


def evaluated(
    model: Formula,
    wanted: list[str],
    extras: Mapping[str, Any],
    columns: Columns,
    learned: dict[str, dict[str, Any]],
    na_action: str,
) -> tuple[dict[str, Value], NDArray[np.int64] | None]:
    """The response and the wanted variables on the complete rows, and those rows if not all."""
    nodes = ({model.response.text: model.response} if model.response else {}) | model.variables
    needed = {*wanted, model.response.text} if model.response else set(wanted)
    values, gaps = {}, {name: np.asarray(pd.isna(value)) for name, value in extras.items()}
    doubtful, length = [], len(columns.frame)
    for label, node in nodes.items():
        if label not in needed and node.kind == "name":
            gaps[label] = frames.column(columns.frame, node.head).isna().to_numpy()
            continue
        learned[label], is_bare = {}, node.kind == "name"
        value = (
            columns[node.head]
            if is_bare
            else Scope(columns.__getitem__, learned[label]).evaluate(node)
        )
        if value is None or len(value) != length or not node.symbols:
            raise FormulaError(f"{label} must give one value for each row of the data")
        if not _is_clean(value):
            gaps[label] = is_missing(value)
            if not is_bare:
                _warn_if_undefined(node, gaps[label], columns)
            doubtful += [label] * (label in needed)
        if label in needed:
            values[label] = value
    rows = _complete_rows(gaps, na_action)
    if rows is not None:
        values = {label: value[rows] for label, value in values.items()}
    for label in doubtful:
        refuse_infinite(label, values[label])
    return values, rows


def _is_clean(value: Value) -> bool:
    """A quick check that nothing is missing or infinite, which huge numbers also fail."""
    if isinstance(value, Factor):
        return bool(value.codes.min(initial=0) >= 0)
    array = value.values if isinstance(value, Matrix) else value
    return array.dtype.kind == "b" or frames.is_moderate(array)


def _complete_rows(gaps: Mapping[str, Mask], na_action: str) -> NDArray[np.int64] | None:
    """The positions to keep, given what each variable misses; None for all of them."""
    gaps = {label: gap for label, gap in gaps.items() if np.count_nonzero(gap)}
    if not gaps or na_action == "pass":
        return None
    rows = np.flatnonzero(~np.logical_or.reduce(list(gaps.values())))
    if na_action == "fail" or not len(rows):
        counts = ", ".join(f"{label} has {gap.sum()}" for label, gap in gaps.items())
        problem = "are not allowed" if na_action == "fail" else "leave no complete row"
        raise DataError(f"missing values {problem}: {counts}")
    return rows


def _warn_if_undefined(node: Node, gap: Mask, columns: Columns) -> None:
    """Rows lost to ``log(-1)`` or an unlisted level are easy to overlook, unlike missing data."""
    for name in node.symbols:
        gap = gap & ~is_missing(columns[name])
    if gap.any():
        message = f"{node.text} is undefined in {gap.sum()} rows, which count as missing"
        warnings.warn(message, DataWarning, stacklevel=4)


def refuse_infinite(label: str, value: Value) -> None:
    array = value.values if isinstance(value, Matrix) else value
    if not isinstance(array, Factor) and np.count_nonzero(np.isinf(array)):
        raise DataError(f"{label} has {np.isinf(array).sum()} infinite values")


def as_predictor(label: str, value: Value, *, contrasts: bool) -> Value:
    """Logicals and text become factors, and levels without rows go."""
    if not isinstance(value, Factor):
        return factor_of(value) if is_logical(value) else value
    factor = value.compact()
    if contrasts and len(factor.levels) < 2:
        raise DataError(f"{label} needs at least two levels; the rows used have {factor.levels}")
    refuse_numbers_as_text(label, factor)
    return factor


def refuse_numbers_as_text(label: str, factor: Factor, *, remedy: str = "") -> None:
    """R would give each number its own coefficient, which is hardly ever what was meant."""
    if not factor.is_text or len(factor.levels) < 3:
        return
    spelt = [level for level in factor.levels if not math.isnan(parsed_number(level))]
    if len(spelt) == len(factor.levels) or len(spelt) > max(10, len(factor.levels) / 2):
        remedy = remedy or f"convert it, or write as.numeric({label}) or factor({label})"
        raise DataError(f"{label} holds numbers as text, such as {spelt[0]!r}; {remedy}")


def like_column(values: Any, fitted: Value, name: str) -> Value:
    """New values for a column, as the kind of vector that the fit saw."""
    if isinstance(fitted, Factor):
        factor = labelled(values).after(fitted.levels)
        return replace(factor, ordered=fitted.ordered, is_text=fitted.is_text)
    is_categorical = isinstance(values, pd.Categorical)
    value = from_column(np.asarray(values) if is_categorical else values, name)
    if isinstance(value, Factor):
        raise DataError(f"{name} was fitted as {kind_of(fitted)}, but is now {kind_of(value)}")
    if not is_logical(fitted):
        return value.astype(np.float64, copy=False)
    if not ((value == 0) | (value == 1) | np.isnan(value)).all():
        raise DataError(f"{name} was fitted as logicals, but now holds other numbers")
    return logical(value == 1, np.isnan(value))


def like_variable(label: str, value: Value, fitted: Value) -> Value:
    """A variable on new data, coded with the levels of the fit."""
    if not isinstance(fitted, Factor):
        if isinstance(value, Factor):
            raise DataError(f"{label} was fitted as numbers, but is now {kind_of(value)}")
        return value
    factor = factor_of(value).after(fitted.levels)
    if new := factor.levels[len(fitted.levels) :]:
        hint = checks.suggestion(new[0], fitted.levels)
        raise DataError(f"{label} has the new level {new[0]!r}, which the fit never saw{hint}")
    return factor
