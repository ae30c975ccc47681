"""R's functions that build vectors, matrices and factors, or reduce a vector to a summary."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyimpl.design import checks
from pyimpl.design.elementwise import Function
from pyimpl.design.frames import Floats
from pyimpl.design.levels import coded
from pyimpl.design.splines import quantiles
from pyimpl.design.values import (
    TRISTATE,
    Factor,
    Matrix,
    Value,
    check_size,
    common_length,
    factor_of,
    is_logical,
    kind_of,
    numbers,
    scalar,
    stretched,
    strings,
    text,
)
from pyimpl.errors import DataError, FormulaError, LimitError

MAX_SEQUENCE = 100_000


def _combine(*values: Value) -> Value:
    values = tuple(value for value in values if value is not None)
    if any(isinstance(value, Factor) for value in values):
        return text(*(string for value in values for string in strings(value)))
    joined = np.concatenate([numbers(value) for value in values] or [np.empty(0)])
    return joined.astype(TRISTATE) if values and all(map(is_logical, values)) else joined


def _sequence(from_: Value, to: Value, by: Value = None, length_out: Value = None) -> Floats:
    start, stop = scalar(from_), scalar(to)
    if length_out is not None:
        size = checks.count(scalar(length_out), "length.out", maximum=MAX_SEQUENCE)
        return np.linspace(start, stop, size)
    step = math.copysign(1, stop - start) if by is None else scalar(by)
    if step == 0 or (stop - start) / step < 0:
        raise FormulaError("the step does not lead from the start to the end")
    if (stop - start) / step >= MAX_SEQUENCE:
        raise LimitError(f"a sequence may have {MAX_SEQUENCE:,} elements")
    steps = start + np.arange(int((stop - start) / step + 1e-10) + 1) * step
    return np.minimum(steps, stop) if step > 0 else np.maximum(steps, stop)


def _element(x: Value, at: Value) -> Value:
    size = common_length(x)
    if isinstance(x, Matrix) or is_logical(at) or not np.isin(numbers(at) - 1, range(size)).all():
        raise FormulaError(f"an index needs a vector, and positions from 1 to {size}")
    return x[at.astype(np.intp) - 1]


def bind_columns(names: Sequence[str], *values: Value) -> Matrix:
    """R's ``cbind``."""
    length = common_length(*values)
    columns: list[Floats] = []
    labels: list[str] = []
    for name, value in zip(names, values, strict=True):
        value = stretched(value, length)
        columns += list(value.values.T) if isinstance(value, Matrix) else [numbers(value)]
        labels += value.names if isinstance(value, Matrix) else [name]
    if not columns:
        raise FormulaError("at least one column is needed")
    check_size(length, len(columns))
    labels = labels if any(labels) else [str(at + 1) for at in range(len(labels))]
    return Matrix(np.array(columns).T, tuple(labels))


def _row_sums(mean: bool, x: Value, na_rm: Value = False) -> Floats:
    if not isinstance(x, Matrix):
        raise FormulaError(f"a matrix is needed, not {kind_of(x)}")
    counted = ~np.isnan(x.values) if scalar(na_rm) else np.ones(x.values.shape, dtype=bool)
    sums = x.values.sum(axis=1, where=counted)
    return np.asarray(sums / counted.sum(axis=1) if mean else sums)


def _survival(time: Value, time2: Value = None, event: Value = None) -> Matrix:
    """The status may be 0/1, logical, or 1/2 where 2 is the event."""
    *times, status = [numbers(each) for each in (time, time2, event) if each is not None]
    if not times:
        times, status = [status], np.ones(1)
    if (status == 2).any():
        status = status - 1
    if not ((status == 0) | (status == 1) | np.isnan(status)).all():
        raise DataError("the status in Surv() must be coded 0/1, FALSE/TRUE or 1/2")
    if len(times) == 1:
        return bind_columns(["time", "status"], *times, status)
    common_length(*times)
    start = np.where(times[0] >= times[1], np.nan, times[0])
    return bind_columns(["start", "stop", "status"], start, times[1], status)


def _relevel(x: Value, ref: Value) -> Factor:
    if not isinstance(x, Factor) or x.ordered:
        raise FormulaError("only an unordered factor can be releveled; wrap it in factor()")
    if not isinstance(ref, Factor):
        ref = text(x.levels[checks.count(scalar(ref), "ref", maximum=len(x.levels)) - 1])
    first = strings(ref)
    if len(first) != 1 or first[0] not in x.levels:
        raise FormulaError(f"ref must be one existing level{checks.suggestion(first, x.levels)}")
    return replace(x.with_levels(list(dict.fromkeys([*first, *x.levels]))), is_text=False)


def _crossed(factors: Sequence[Factor], name: Callable[[list[str]], str]) -> Factor:
    """One level per combination that occurs; the first factor varies slowest."""
    if not factors:
        raise FormulaError("at least one variable is needed")
    length = common_length(*factors)
    if len(factors) == 1:
        alone = factors[0].compact()
        return Factor(alone.codes, ()).renamed([name([level]) for level in alone.levels])
    codes = np.array([stretched(factor, length).codes for factor in factors], dtype=np.int64)
    known = (codes >= 0).all(axis=0)
    codes, cell = codes[:, known], np.zeros(known.sum(), dtype=np.int64)
    for factor, row in zip(factors, codes, strict=True):
        cell, cells = coded(cell * len(factor.levels) + row)
    crossed, examples = np.full(length, -1), np.empty(len(cells), dtype=np.int64)
    crossed[known], examples[cell] = cell, np.arange(len(cell))
    rows = codes[:, examples].T.tolist()
    labels = [name([f.levels[at] for f, at in zip(factors, row, strict=True)]) for row in rows]
    return Factor(crossed, ()).renamed(labels)


def _interaction(*values: Value, sep: Value = None, drop: Value = False) -> Factor:
    # Empty cells go whatever `drop` says, as they do from R's model frame.
    joint = "." if sep is None else "".join(strings(sep))
    return _crossed([factor_of(each) for each in values[::-1]], lambda row: joint.join(row[::-1]))


def strata(names: Sequence[str], *values: Value) -> Factor:
    """R's ``survival::strata``, whose labels name the variables unless all are factors or text."""
    factors = [factor_of(value) for value in values]
    if not all(isinstance(value, Factor) for value in values):
        factors = [
            factor.renamed([f"{name}={level}" for level in factor.levels])
            for name, factor in zip(names, factors, strict=True)
        ]
    return _crossed(factors, ", ".join)


BUILDERS: dict[str, Function] = {
    "c": _combine,
    ":": _sequence,
    "seq": _sequence,
    "[": _element,
    "rowSums": partial(_row_sums, False),
    "rowMeans": partial(_row_sums, True),
    "Surv": _survival,
    "relevel": _relevel,
    "interaction": _interaction,
}


def _summary(reduce: Callable[[Floats], Any], x: Value, *, na_rm: Value = False) -> Floats:
    floats = numbers(x)
    floats = floats[~np.isnan(floats)] if scalar(na_rm) else floats
    return np.atleast_1d(reduce(floats) if len(floats) else np.nan)


def _pooled(reduce: Callable[[Floats], Any], *values: Value, na_rm: Value = False) -> Floats:
    return _summary(reduce, _combine(*values), na_rm=na_rm)


def _variance(x: Floats) -> float:
    return float(x.var(ddof=1)) if len(x) > 1 else np.nan


def _quantile(x: Value, probs: Value = None, na_rm: Value = False) -> Floats:
    levels = np.linspace(0, 1, 5) if probs is None else numbers(probs)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise FormulaError("probs must lie from 0 to 1")
    if not scalar(na_rm) and np.isnan(numbers(x)).any():
        raise DataError("quantile() needs na.rm = TRUE where values are missing")
    return _summary(lambda known: quantiles(known, levels), x, na_rm=True)


SUMMARIES: dict[str, Function] = {
    "mean": partial(_summary, np.mean),
    "median": partial(_summary, np.median),
    "var": partial(_summary, _variance),
    "sd": partial(_summary, lambda x: np.sqrt(_variance(x))),
    "sum": partial(_pooled, np.sum),
    "min": partial(_pooled, np.min),
    "max": partial(_pooled, np.max),
    "range": partial(_pooled, lambda x: np.array([x.min(), x.max()])),
    "quantile": _quantile,
}
