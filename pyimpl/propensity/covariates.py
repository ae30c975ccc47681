"""Covariates by name, and as the columns that balance, distances and strata are made from."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.levels import as_factor, label
from pyimpl.design.matrix import Design, build_design
from pyimpl.design.syntax import quoted
from pyimpl.errors import ArgumentError, LimitError
from pyimpl.estimates import Floats, frozen
from pyimpl.propensity.sorting import Integers

Variables = dict[str, Any]
"""Doubles, logicals or a categorical, by R's label for the variable."""

Columns = dict[str, Floats]

MOST_CELLS = 500_000_000


def variables_of(design: Design) -> Variables:
    """The right-hand side's variables, copied from the user's data."""
    if not design.levels and all(len(term.variables) == 1 for term in design.terms):
        columns = design.x.T[int(design.has_intercept) :]
        columns.flags.writeable = False
        return dict(zip(design.names[int(design.has_intercept) :], columns, strict=True))
    return {name: _own(values) for name, values in design.model_columns().items()}


def one_sided(given: str | Sequence[str], argument: str, data: pd.DataFrame) -> Design:
    """The design of a one-sided formula, or of names; no value may be missing."""
    design = build_design(_formula(given, argument, data), data, na_action="fail")
    if design.response is not None or not design.terms:
        raise ArgumentError(f"{argument} must be names, or a formula such as '~ a + b'")
    return design


def expand(variables: Variables) -> Columns:
    """All the columns of ``expanded``, by name."""
    return dict(expanded(variables))


def expanded(variables: Variables) -> Iterator[tuple[str, Floats]]:
    """A column per number or logical, and one for every level of a factor."""
    sizes = [len(x) * len(getattr(x, "categories", "1")) for x in variables.values()]
    if sum(sizes) > MOST_CELLS:
        raise LimitError(f"a column for every level would take more than {MOST_CELLS:,} cells")
    for name, values in variables.items():
        if isinstance(values, pd.Categorical):
            for code, level in enumerate(values.categories):
                yield name + label(level), (values.codes == code).astype(float)
        else:
            yield name + "TRUE" * (values.dtype == bool), np.asarray(values, float)


def read_additional(given: Any, data: pd.DataFrame, columns: Mapping[str, Floats]) -> Columns:
    """``columns``, then those of further variables: names, a formula's terms, or a frame."""
    if not isinstance(given, str | list | tuple):
        frame = frames.as_frame(given, "addlvariables")
        frames.aligned(**{"the data": data, "addlvariables": frame})
        given, data = list(frame.columns), frame
    added = dict(columns)
    for block in _term_columns(one_sided(given, "addlvariables", data), expand):
        added |= {name: x for name, x in block.items() if name not in added}
    return added


def main_effect_columns(variables: Variables) -> Floats:
    """Indicators are divided by √2, so that two levels of a factor lie one unit apart."""
    blocks = [_spaced({name: values}) for name, values in variables.items()]
    return _side_by_side(blocks)


def distance_columns(design: Design) -> Floats:
    """As ``main_effect_columns``, for a design's terms."""
    if design.terms and not design.levels:
        return design.x[:, int(design.has_intercept) :]
    return _side_by_side(_term_columns(design, _spaced))


def _term_columns(design: Design, coded: Callable[[Variables], Columns]) -> list[Columns]:
    variables, blocks = variables_of(design), []
    for at, term in enumerate(design.terms):
        factors = []
        for name in term.variables:
            rest, parts = set(term.variables) - {name}, _parts(name, variables)
            # R codes a factor by plain indicators where the rest of its term is not in the model.
            if rest and not any(rest <= set(other.variables) for other in design.terms[:at]):
                factors.append(expand({key: _as_levels(x) for key, x in parts.items()}))
            else:
                factors.append(coded(parts))
        blocks.append(_products(factors))
    return blocks


def code_columns(variables: Variables) -> list[Integers]:
    """Each variable's values, numbered in R's order."""
    return [
        x.codes.astype(np.int64) if isinstance(x, pd.Categorical) else pd.factorize(x, sort=True)[0]
        for x in variables.values()
    ]


def strata_of(variables: Variables | None, n: int) -> Integers:
    """A number for each combination of values, in R's order with the first variable slowest."""
    return group_rows(code_columns(variables), sort=True) if variables else np.zeros(n, np.int64)


def group_rows(columns: Iterable[Any], *, sort: bool = False) -> Integers:
    """A number from 0 for each distinct row."""
    codes: Any = 0
    size = 1
    for column in columns:
        more, distinct = pd.factorize(column, sort=sort)
        if size * len(distinct) >= 2**62:
            codes, found = pd.factorize(codes, sort=sort)
            size = len(found)
        codes, size = codes * len(distinct) + more, size * len(distinct)
    return pd.factorize(codes, sort=sort)[0]


def _own(values: Any) -> Any:
    return values.copy() if isinstance(values, pd.Categorical) else frozen(values, values.dtype)


def _formula(given: Any, argument: str, data: pd.DataFrame) -> str:
    if isinstance(given, str) and "~" in given:
        return given
    names = [given] if isinstance(given, str) else given
    if not (
        len(checks.shape(names, argument)) == 1
        and len(names)
        and all(isinstance(name, str) for name in names)
    ):
        raise ArgumentError(f"{argument} must be names, or a formula such as '~ a + b'")
    for name in names:
        frames.column(data, name)
    return "~ " + " + ".join(map(quoted, names))


def _parts(name: str, variables: Variables) -> Variables:
    """A variable, or the columns into which a matrix such as ``poly(x, 2)`` was split."""
    if name in variables:
        return {name: variables[name]}
    return {key: x for key, x in variables.items() if key.startswith(name)}


def _as_levels(values: Any) -> Any:
    return as_factor(values) if values.dtype == bool else values


def _spaced(variables: Variables) -> Columns:
    return {
        key: x * (1 / math.sqrt(2) if isinstance(values, pd.Categorical) else 1.0)
        for name, values in variables.items()
        for key, x in expanded({name: values})
    }


def _products(blocks: Sequence[Mapping[str, Floats]]) -> Columns:
    """One column from each block, multiplied; the first block varies fastest."""
    choices = (chosen[::-1] for chosen in product(*(block.items() for block in blocks[::-1])))
    return {
        ":".join(name for name, _ in chosen): math.prod(x for _, x in chosen)  # type: ignore[misc]
        for chosen in choices
    }


def _side_by_side(blocks: Sequence[Mapping[str, Floats]]) -> Floats:
    if not blocks:
        raise ArgumentError("this distance needs covariates on the right of the formula")
    return np.column_stack([x for block in blocks for x in block.values()])
