"""A formula and data become R's model matrix, which can be rebuilt and differentiated."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames, modelframe
from pyimpl.design.coding import Term, choose_codings, fill, lay_out
from pyimpl.design.evaluate import Scope, matched
from pyimpl.design.frames import Floats, Integers
from pyimpl.design.levels import as_factor
from pyimpl.design.syntax import Node
from pyimpl.design.terms import expand
from pyimpl.design.transforms import TO_FACTOR
from pyimpl.design.values import (
    Factor,
    Matrix,
    Value,
    collated,
    exported,
    is_logical,
    kind_of,
    numbers,
    stretched,
)
from pyimpl.errors import DataError


@dataclass(frozen=True, eq=False)
class Change:
    """What one data variable does to a design: ``values`` for the ``columns`` that it reaches.

    Where all rows are bound to be alike, ``values`` is one row, broadcast.
    """

    columns: Integers
    values: Floats
    offset: Floats | None


@dataclass(frozen=True, eq=False)
class _Recipe:
    """The variables behind the columns and the offset, and what each learned from the data."""

    nodes: dict[str, Node]
    learned: dict[str, dict[str, Any]]
    offsets: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A model matrix with R's columns and names, and all that is needed to build it again.

    Attributes:
        x: The matrix, column-major.
        terms: In R's order, without the intercept.
        response: None, numbers (logicals as 0/1), a matrix, or a categorical.
        rows: The positions in ``data`` of the matrix's rows.
        extras: The arrays that ``build_design`` was given, on those rows.
        specials: For each special function, the values of its calls.
    """

    formula: str
    x: Floats
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    has_intercept: bool
    response: Any
    response_name: str | None
    offset: Floats | None
    rows: Integers
    extras: dict[str, Any]
    specials: dict[str, list[Any]]
    data: pd.DataFrame
    _recipe: _Recipe
    _columns: dict[str, Value]
    _variables: dict[str, Value]
    _overrides: dict[str, Any]

    def __repr__(self) -> str:
        return f"Design({self.formula!r}: {len(self.x)} rows, {len(self.names)} columns)"

    @property
    def n_dropped(self) -> int:
        return len(self.data) - len(self.rows)

    @property
    def assign(self) -> Integers:
        """For each column its term's number, from 1; 0 for the intercept."""
        widths = [term.columns.stop - term.columns.start for term in self.terms]
        return np.repeat(np.arange(len(widths) + 1), [int(self.has_intercept), *widths])

    @property
    def data_variables(self) -> tuple[str, ...]:
        """The data's columns that the matrix and the offset depend on."""
        labels = self.data.columns
        return tuple(name for name in self._columns if name in labels or name in self._overrides)

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        factors = self._variables.items()
        return {label: value.levels for label, value in factors if isinstance(value, Factor)}

    def to_frame(self) -> pd.DataFrame:
        """The matrix with its column names and the data's index."""
        return pd.DataFrame(self.x, index=self.data.index[self.rows], columns=list(self.names))

    def model_frame(self) -> pd.DataFrame:
        """``model_columns`` as a frame with the data's index."""
        return pd.DataFrame(self.model_columns(), index=self.data.index[self.rows])

    def model_columns(self) -> dict[str, Any]:
        """The variables of the terms, by label. A matrix is split into its columns."""
        columns: dict[str, Any] = {}
        for label, value in self._variables.items():
            if isinstance(value, Matrix):
                columns |= {label + name: value.values[:, j] for j, name in enumerate(value.names)}
            elif label not in self._recipe.offsets:
                if isinstance(value, Factor) and value.levels == ("FALSE", "TRUE"):
                    # It may be a logical, which became a factor only for the matrix.
                    value = self._evaluate(label, self._columns)
                columns[label] = exported(stretched(value, len(self.x)))
        return columns

    def values(self, name: str) -> Any:
        """A column of the data on this design's rows."""
        if name in self._overrides:
            return stretched(self._overrides[name], len(self.x))
        values = frames.vector(name, name, self.data)
        return values[self.rows] if self.n_dropped else values

    def discrete_levels(self, name: str) -> list[Any] | None:
        """A column's values in R's order if the formula takes it as a factor, otherwise None."""
        column = self._column(name)
        if is_logical(column):
            return [False, True]
        if isinstance(column, Factor) and column.is_text and not self._overrides:
            return collated(column).used_levels()
        nodes = (node for node in self._recipe.nodes.values() if name in node.symbols)
        calls = (part for node in nodes for part in node.walk())
        converted = (matched(call)[1]["x"] for call in calls if call.calls(*TO_FACTOR))
        if isinstance(column, Factor) or any(
            x.kind == "name" and x.head == name for x in converted
        ):
            return as_factor(self.values(name)).categories.tolist()
        return None

    def rebuild(
        self, newdata: Any = None, *, at: Mapping[str, Any] | None = None, like_r: bool = False
    ) -> Design:
        """The same columns for ``newdata`` or this design's rows, with ``at`` overriding columns.

        No row is dropped: a missing value gives NaN. Whatever was learned from the data is kept.
        R keeps it only for an outermost ``poly``, ``ns``, ``bs`` or ``scale``, and works out
        ``I(x - mean(x))`` afresh from the new rows; ``like_r=True`` does the same.
        """
        base = self
        if newdata is not None:
            data = modelframe.snapshot(newdata, "newdata")
            base = replace(self, data=data, rows=np.arange(len(data)), extras={}, _overrides={})
        overrides = {name: base._override(name, value) for name, value in (at or {}).items()}
        fresh = overrides
        if newdata is not None:
            read = [name for name in self.data_variables if name not in overrides]
            numeric = [name for name in read if not isinstance(self._columns[name], Factor)]
            fresh = frames.double_columns(data, numeric) | overrides
            fresh |= {name: frames.vector(name, name, data) for name in read if name not in fresh}
        columns = self._columns | self._conformed(fresh)
        variables = self._variables | self._recomputed(set(fresh), columns, len(base.rows), like_r)
        return replace(
            base,
            x=_matrix(self.terms, variables, len(base.rows), self.has_intercept),
            response=None,
            offset=_offset(self._recipe.offsets, variables, len(base.rows)),
            specials={},
            _columns=columns,
            _variables=variables,
            _overrides=base._overrides | overrides,
        )

    def changed(self, name: str, value: Any) -> Change:
        """The columns that a data variable reaches, and the offset, once it is set to ``value``."""
        override = self._override(name, value)
        columns = self._columns | self._conformed({name: override})
        terms = self._reached(name)
        is_alone = all(
            self._recipe.nodes[label].symbols == (name,)
            for term in terms
            for label in term.variables
        )
        length = 1 if is_alone and len(override) == 1 and not self._recipe.offsets else len(self.x)
        variables = self._variables | self._recomputed({name}, columns, length, False)
        offset = _offset(self._recipe.offsets, variables, length)
        return self._change(terms, length, lambda out, term: fill(out, term, variables), offset)

    def derivative(self, name: str) -> Change:
        """The exact derivative, in a data variable, of the columns it reaches and of the offset."""
        if isinstance(self._column(name), Factor):
            raise DataError(f"{name} is {kind_of(self._column(name))}, so it has no derivative")
        with np.errstate(all="ignore"):
            found = {
                label: self._scope(label, self._columns).slope(node, name)
                for label, node in self._recipe.nodes.items()
                if name in node.symbols and not isinstance(self._variables[label], Factor)
            }
        slopes = {label: slope for label, slope in found.items() if slope is not None}

        def product_rule(out: Floats, term: Term) -> None:
            moving = [label for label in term.variables if label in slopes]
            if not moving:
                out[:] = 0
            for count, label in enumerate(moving):
                part = np.empty_like(out) if count else out
                fill(part, term, self._variables | {label: slopes[label]})
                if count:
                    out += part

        offsets = [label for label in self._recipe.offsets if label in slopes]
        terms = self._reached(name)
        is_constant = all(
            len(term.variables) == 1 and len(slopes.get(term.label, [0])) == 1 for term in terms
        )
        offset = _offset(offsets, slopes, len(self.x))
        return self._change(terms, 1 if is_constant else len(self.x), product_rule, offset)

    def _reached(self, name: str) -> list[Term]:
        reached = {label for label, node in self._recipe.nodes.items() if name in node.symbols}
        return [term for term in self.terms if not reached.isdisjoint(term.variables)]

    def _change(
        self,
        terms: list[Term],
        length: int,
        write: Callable[[Floats, Term], None],
        offset: Floats | None,
    ) -> Change:
        places = [range(term.columns.start, term.columns.stop) for term in terms]
        values = np.empty((length, sum(map(len, places))), order="F")
        start = 0
        for term, place in zip(terms, places, strict=True):
            write(values[:, start : start + len(place)], term)
            start += len(place)
        values = np.broadcast_to(values, (len(self.x), values.shape[1]))
        return Change(np.array([j for place in places for j in place], np.int64), values, offset)

    def _column(self, name: str) -> Value:
        if name not in self._columns:
            hint = checks.suggestion(name, self.data_variables)
            raise DataError(f"the model has no variable {name!r}{hint}")
        return self._columns[name]

    def _override(self, name: str, value: Any) -> Any:
        if name not in self.data:
            self._column(name)
        if isinstance(value, (str, float, int)):
            return np.array([value], dtype=object if isinstance(value, str) else None)
        values = frames.vector([value] if len(checks.shape(value, name)) == 0 else value, name)
        if len(values) not in (1, len(self.rows)):
            raise DataError(f"{name} needs one value, or {len(self.rows)}; got {len(values)}")
        if isinstance(value, pd.Series) and len(values) > 1:
            frames.aligned(**{"the rows": pd.Series(0, self.data.index[self.rows]), name: value})
        return values

    def _conformed(self, fresh: Mapping[str, Any]) -> dict[str, Value]:
        return {
            name: modelframe.like_column(values, self._columns[name], name)
            for name, values in fresh.items()
            if name in self._columns
        }

    def _recomputed(
        self, changed: set[str], columns: Mapping[str, Value], length: int, like_r: bool
    ) -> dict[str, Value]:
        variables = {}
        for label, node in self._recipe.nodes.items():
            if not changed.isdisjoint(node.symbols):
                value = self._evaluate(label, columns, like_r)
                value = modelframe.like_variable(label, value, self._variables[label])
                variables[label] = stretched(value, length)
                modelframe.refuse_infinite(label, value)
        return variables

    def _evaluate(self, label: str, columns: Mapping[str, Value], like_r: bool = False) -> Value:
        return self._scope(label, columns, like_r).evaluate(self._recipe.nodes[label])

    def _scope(self, label: str, columns: Mapping[str, Value], like_r: bool = False) -> Scope:
        learned = self._recipe.learned[label]
        if like_r:
            is_kept = self._recipe.nodes[label].calls("poly", "ns", "bs", "scale")
            learned = {label: learned[label]} if is_kept else {}
        return Scope(columns.__getitem__, learned)


def build_design(
    formula: str,
    data: Any,
    *,
    extras: Mapping[str, Any] | None = None,
    na_action: str = "omit",
    specials: Collection[str] = (),
    intercept: bool = True,
    contrasts: bool = True,
) -> Design:
    """R's ``model.matrix(formula, model.frame(formula, data, drop.unused.levels = TRUE))``.

    Variables are evaluated on all rows. Then rows go where any variable, or any of ``extras``
    (columns' names, or one value per row, such as weights), is missing; then unused levels go.
    ``na_action`` may instead be ``"fail"`` or ``"pass"``. Calls to the functions named in
    ``specials`` get no columns of their own. ``intercept=False`` codes factors as if there were
    an intercept and leaves its column out, as a Cox model needs. ``contrasts=False`` gives every
    level of every factor a column.

    >>> data = {"x": [1, 2, 3, None], "g": ["b", "a", "b", "c"]}
    >>> design = build_design("~ x * g", data)
    >>> design.names, design.n_dropped
    (('(Intercept)', 'x', 'gb', 'x:gb'), 1)
    """
    checks.choice(na_action, "na_action", ("omit", "fail", "pass"))
    frame = modelframe.snapshot(data)
    model = expand(formula, frame.columns)
    set_aside = [label for label, node in model.variables.items() if node.calls(*specials)]
    terms = modelframe.usable_terms(model, set_aside)
    predictors = {label for term in terms for label in term}
    active = predictors.union(model.offsets)
    nodes = {label: node for label, node in model.variables.items() if label in active}
    given = {
        name: frames.vector(value, name, frame)
        for name, value in (extras or {}).items()
        if value is not None
    }

    columns = modelframe.Columns(frame, model.symbols)
    learned: dict[str, dict[str, Any]] = {}
    values, rows = modelframe.evaluated(
        model, [*nodes, *set_aside], given, columns, learned, na_action
    )
    read = {name: columns[name] for node in nodes.values() for name in node.symbols}
    if rows is None:
        rows = np.arange(len(frame))
    else:
        given = {name: value[rows] for name, value in given.items()}
        bare = {node.head: values[label] for label, node in nodes.items() if node.kind == "name"}
        for name, value in read.items():
            if columns.is_data(name):
                read[name] = bare[name] if name in bare else value[rows]

    variables = {label: values[label] for label in nodes}
    for label in nodes:
        if label in predictors:
            variables[label] = modelframe.as_predictor(label, values[label], contrasts=contrasts)
    has_intercept = model.intercept and intercept
    # Terms without columns still count as the margins of later ones.
    codings = choose_codings(
        model.terms,
        values | variables,
        intercept=model.intercept or not intercept,
        contrasts=contrasts,
    )
    coded = [(term, codings[term]) for term in terms]
    placed, names = lay_out(coded, variables, intercept=has_intercept, rows=len(rows))
    return Design(
        formula=model.text,
        x=_matrix(placed, variables, len(rows), has_intercept),
        names=names,
        terms=placed,
        has_intercept=has_intercept,
        response=_response(model.response, values),
        response_name=model.response.text if model.response else None,
        offset=_offset(model.offsets, variables, len(rows)),
        rows=rows,
        extras=given,
        specials={
            name: [
                _special(values[each]) for each in set_aside if model.variables[each].calls(name)
            ]
            for name in specials
        },
        data=frame,
        _recipe=_Recipe(nodes, learned, model.offsets),
        _columns=read,
        _variables=variables,
        _overrides={},
    )


def _matrix(
    terms: tuple[Term, ...], variables: Mapping[str, Value], length: int, intercept: bool
) -> Floats:
    x = np.empty((length, terms[-1].columns.stop if terms else int(intercept)), order="F")
    x[:, : int(intercept)] = 1
    for term in terms:
        if type(value := variables.get(term.label)) is np.ndarray:
            x[:, term.columns.start] = value
        else:
            fill(x[:, term.columns], term, variables)
    return x


def _offset(labels: Collection[str], variables: Mapping[str, Value], length: int) -> Floats | None:
    if not labels:
        return None
    total = np.zeros(length)
    for label in labels:
        if not isinstance(variables[label], np.ndarray):
            raise DataError(f"{label} must be numeric; it is {kind_of(variables[label])}")
        total += variables[label]
    return total


def _response(node: Node | None, values: Mapping[str, Value]) -> Any:
    if node is None:
        return None
    value = values[node.text]
    if isinstance(value, Factor):
        modelframe.refuse_numbers_as_text(node.text, value)
        return exported(value.compact())
    return value.values if isinstance(value, Matrix) else numbers(value)


def _special(value: Value) -> Any:
    return exported(value.compact() if isinstance(value, Factor) else value)
