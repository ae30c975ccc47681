"""From terms to columns: which factors get contrasts, what the columns are called and hold."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.design.frames import Floats
from pyimpl.design.polynomials import polynomial_contrasts
from pyimpl.design.values import Factor, Matrix, Value, check_size, factor_of
from pyimpl.errors import DataError

Coding = Literal["numbers", "treatment", "polynomial", "indicators"]
INTERCEPT = "(Intercept)"


class Term(NamedTuple):
    """A main effect or interaction: its variables' labels, how each is coded, and its columns."""

    label: str
    variables: tuple[str, ...]
    codings: tuple[Coding, ...]
    columns: slice


def choose_codings(
    terms: Sequence[tuple[str, ...]],
    variables: Mapping[str, Value],
    *,
    intercept: bool,
    contrasts: bool,
) -> dict[tuple[str, ...], tuple[Coding, ...]]:
    """R's rule: a factor gets contrasts where the rest of its term lies within an earlier term.

    Without an intercept, the first factor of all gets an indicator for every level.
    """
    holders: dict[str, set[int]] = {}
    needs_constant = not intercept
    chosen = {}
    for position, term in enumerate(terms):
        codings: list[Coding] = []
        for label in term:
            value = variables[label]
            if not isinstance(value, Factor):
                codings.append("numbers")
                continue
            rest = [holders.get(other, set()) for other in term if other != label]
            if needs_constant or not contrasts or (rest and not set.intersection(*rest)):
                codings.append("indicators")
            else:
                codings.append("polynomial" if value.ordered else "treatment")
            needs_constant = False
        for label in term:
            holders.setdefault(label, set()).add(position)
        chosen[term] = tuple(codings)
    return chosen


def lay_out(
    coded_terms: Sequence[tuple[tuple[str, ...], tuple[Coding, ...]]],
    variables: Mapping[str, Value],
    *,
    intercept: bool,
    rows: int,
) -> tuple[tuple[Term, ...], tuple[str, ...]]:
    """The terms with their places, and the columns' names. A term's first variable runs fastest."""
    names = [INTERCEPT] * intercept
    terms = []
    for labels, codings in coded_terms:
        start = len(names)
        if len(labels) == 1:
            names += _names(labels[0], variables[labels[0]], codings[0])
        else:
            parts = [_names(a, variables[a], b) for a, b in zip(labels, codings, strict=True)]
            check_size(rows, start + math.prod(map(len, parts)))
            names += [":".join(reversed(cell)) for cell in product(*reversed(parts))]
        check_size(rows, len(names))
        terms.append(Term(":".join(labels), labels, codings, slice(start, len(names))))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"two columns of the design would be named {twice!r}; rename a variable")
    return tuple(terms), tuple(names)


def fill(out: Floats, term: Term, variables: Mapping[str, Value]) -> None:
    """Write a term's columns into ``out``."""
    if len(term.variables) == 1:
        _fill_main_effect(out, variables[term.label], term.codings[0])
        return
    parts = [_columns(variables[a], b) for a, b in zip(term.variables, term.codings, strict=True)]
    for at, cell in enumerate(product(*reversed(parts))):
        target = out[:, at]
        target[:] = cell[-1]
        for factor in cell[-2::-1]:
            target *= factor


def _fill_main_effect(out: Floats, value: Value, coding: Coding) -> None:
    if coding == "numbers":
        out[:] = value.values if isinstance(value, Matrix) else value[:, None]
        return
    factor = factor_of(value)
    if coding == "polynomial":
        for column, scores in zip(
            out.T, polynomial_contrasts(len(factor.levels))[0].T, strict=True
        ):
            column[:] = scores.take(factor.codes)
    else:
        levels = np.arange(coding == "treatment", len(factor.levels), dtype=np.int16)
        out.T[:] = levels[:, None] == factor.codes
    if factor.codes.min(initial=0) < 0:
        out[factor.codes < 0] = np.nan


def _names(label: str, value: Value, coding: Coding) -> list[str]:
    if coding == "numbers":
        is_wide = isinstance(value, Matrix) and len(value.names) > 1
        return [label + name for name in value.names] if is_wide else [label]
    if coding == "polynomial":
        return [label + name for name in polynomial_contrasts(len(value.levels))[1]]
    return [label + level for level in value.levels[coding == "treatment" :]]


def _columns(value: Value, coding: Coding) -> list[NDArray[Any]]:
    if coding == "numbers":
        return list(value.values.T) if isinstance(value, Matrix) else [value]
    columns = np.empty((len(_names("", factor_of(value), coding)), len(value)))
    _fill_main_effect(columns.T, value, coding)
    return list(columns)
