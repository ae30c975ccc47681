"""R's functions that learn from the data: knots, centres, breaks, levels.

Each takes R's arguments and returns a transform of ``x``, which new data then reuse.
A smooth transform has a ``slope`` too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pyimpl.design import checks, splines
from pyimpl.design.elementwise import Function
from pyimpl.design.frames import Floats
from pyimpl.design.polynomials import PolynomialBasis, polynomial_basis
from pyimpl.design.values import (
    MAX_COLUMNS,
    Factor,
    Matrix,
    Value,
    factor_of,
    is_logical,
    numbers,
    scalar,
    strings,
)
from pyimpl.errors import DataError, FormulaError


@dataclass(frozen=True, eq=False)
class _Expansion:
    basis: PolynomialBasis | splines.SplineBasis

    def __call__(self, x: Value) -> Value:
        return _numbered(self.basis(numbers(x)))

    def slope(self, x: Value) -> Value:
        return _numbered(self.basis.slope(numbers(x)))


@dataclass(frozen=True, eq=False)
class _Scaling:
    centre: float
    spread: float

    def __call__(self, x: Value) -> Floats:
        return (numbers(x) - self.centre) / self.spread

    def slope(self, x: Value) -> Floats:
        return np.array([1 / self.spread])


@dataclass(frozen=True, eq=False)
class _Levels:
    """``closed`` levels were listed by the user, so any other value is missing, not new."""

    levels: list[str]
    labels: list[str]
    ordered: bool
    closed: bool

    def __call__(self, x: Value) -> Factor:
        factor = factor_of(x)
        factor = factor.with_levels(self.levels) if self.closed else factor.after(self.levels)
        factor = factor.renamed([*self.labels, *factor.levels[len(self.labels) :]])
        return replace(factor, ordered=self.ordered, is_text=False)


@dataclass(frozen=True, eq=False)
class _Bins:
    """Without ``labels``, the result is each bin's number."""

    breaks: Floats
    labels: list[str] | None
    right: bool
    include_lowest: bool
    ordered: bool

    def __call__(self, x: Value) -> Value:
        floats, last = numbers(x), len(self.breaks) - 2
        codes = np.searchsorted(self.breaks, floats, side="left" if self.right else "right") - 1
        codes[codes > last] = -1
        if self.include_lowest:
            codes[floats == self.breaks[0 if self.right else -1]] = 0 if self.right else last
        if self.labels is None:
            return np.where(codes < 0, np.nan, codes + 1)
        return Factor(codes, (), self.ordered).renamed(self.labels)


def _numbered(columns: Floats) -> Value:
    count = columns.shape[1]
    return columns[:, 0] if count == 1 else Matrix(columns, tuple(map(str, range(1, count + 1))))


def _poly(x: Value, degree: Value = 1, *, raw: Value = False) -> _Expansion:
    highest = checks.count(scalar(degree), "degree", maximum=splines.MAX_DEGREE)
    return _Expansion(polynomial_basis(numbers(x), highest, raw=bool(scalar(raw))))


def _spline_options(df: Value, knots: Value, intercept: Value, boundary: Value) -> dict[str, Any]:
    return {
        "df": None if df is None else scalar(df),
        "knots": None if knots is None else numbers(knots),
        "intercept": bool(scalar(intercept)),
        "boundary_knots": None if boundary is None else numbers(boundary),
    }


def _ns(
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> _Expansion:
    options = _spline_options(df, knots, intercept, boundary_knots)
    return _Expansion(splines.natural_basis(numbers(x), **options))


def _bs(
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> _Expansion:
    options = _spline_options(df, knots, intercept, boundary_knots)
    return _Expansion(splines.b_spline_basis(numbers(x), degree=scalar(degree), **options))


def _scale(x: Value, center: Value = True, scale: Value = True) -> _Scaling:
    known = numbers(x)[~np.isnan(numbers(x))]
    if not len(known) or np.isinf(known).any():
        raise DataError("scale() needs finite values")
    centre, spread = scalar(center), scalar(scale)
    if centre and (center is True or is_logical(center)):
        # The second pass makes the mean of a constant exact.
        centre = known.mean() + (known - known.mean()).mean()
    if scale is True or is_logical(scale):
        spread = np.sqrt(((known - centre) ** 2).sum() / max(1, len(known) - 1)) if spread else 1
    if spread == 0:
        raise DataError("scale() cannot divide by zero: the variable is constant")
    return _Scaling(centre, spread)


def _factor(x: Value, levels: Value = None, labels: Value = None, ordered: Value = None) -> _Levels:
    factor = factor_of(x)
    found = factor.used_levels() if levels is None else strings(levels)
    if len(set(found)) < len(found):
        raise FormulaError("a level is listed twice")
    names = found if labels is None else strings(labels)
    if len(names) == 1 < len(found):
        names = [f"{names[0]}{number}" for number in range(1, len(found) + 1)]
    if len(names) != len(found):
        raise FormulaError(f"{len(found)} levels cannot take {len(names)} labels")
    is_ordered = factor.ordered if ordered is None else bool(scalar(ordered))
    return _Levels(found, names, is_ordered, closed=levels is not None)


def _as_factor(x: Value) -> _Levels:
    if isinstance(x, Factor) and not x.is_text:
        return _Levels(list(x.levels), list(x.levels), x.ordered, closed=False)
    return _factor(x)


def _cut(
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
    dig_lab: Value = 3,
    ordered_result: Value = False,
) -> _Bins:
    edges = np.sort(numbers(breaks))
    if len(edges) == 1:
        edges = _even_breaks(numbers(x), scalar(breaks))
    if not (len(edges) > 1 and (edges[1:] > edges[:-1]).all()):
        raise DataError("the breaks of cut() are not unique")
    is_right, lowest = bool(scalar(right)), bool(scalar(include_lowest))
    names: list[str] | None
    if labels is None:
        digits = checks.count(scalar(dig_lab), "dig.lab", maximum=22)
        names = _interval_labels(edges, digits, is_right, lowest)
    else:
        names = None if is_logical(labels) and not scalar(labels) else strings(labels)
    if names is not None and len(names) != len(edges) - 1:
        raise FormulaError(f"{len(edges) - 1} intervals cannot take {len(names)} labels")
    return _Bins(edges, names, is_right, lowest, bool(scalar(ordered_result)))


def _even_breaks(x: Floats, intervals: float) -> Floats:
    count = checks.count(intervals, "the number of intervals", minimum=2, maximum=MAX_COLUMNS)
    low, high = np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)
    if not 0 < high - low < np.inf:
        raise DataError("cut() into equal intervals needs finite values that vary")
    edges = np.linspace(low, high, count + 1)
    edges[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    return edges


def _interval_labels(edges: Floats, fewest_digits: int, right: bool, lowest: bool) -> list[str]:
    for digits in range(fewest_digits, max(12, fewest_digits) + 1):
        shown = [f"{edge + 0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(shown)) == len(shown):
            break
    else:
        return [f"Range_{number}" for number in range(1, len(edges))]
    if shown[0] == "-Inf" and shown[-1] == "Inf":
        shown[-1] = " Inf"
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(shown)]
    if lowest:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels


TO_FACTOR: dict[str, Function] = {
    "factor": _factor,
    "as.factor": _as_factor,
    "ordered": partial(_factor, ordered=True),
    "as.ordered": lambda x: _factor(x, ordered=True),
}
TRANSFORMS: dict[str, Function] = {
    **TO_FACTOR,
    "poly": _poly,
    "ns": _ns,
    "bs": _bs,
    "scale": _scale,
    "cut": _cut,
}
