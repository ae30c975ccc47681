"""A node's parameter at one time point, with time indices and constants worked out.

What is left reads columns row by row, so its parents are known before anything is drawn.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.elementwise import ARITHMETIC, GENERIC
from pyimpl.design.evaluate import PREDEFINED, Scope, matched
from pyimpl.design.syntax import Node, branching, parse, symbol
from pyimpl.design.values import Matrix, Value, from_column, is_logical, numbers, scalar
from pyimpl.errors import ArgumentError, FormulaError, UnsupportedError
from pyimpl.simulate.nodes import MAX_COLUMNS, column_name

Data = Mapping[str, NDArray[Any]]
Rows = slice | NDArray[np.intp]
Reader = Callable[[Rows], NDArray[Any]]

_ROW_WISE = {*ARITHMETIC, *GENERIC, "if", "cbind", "rowSums", "rowMeans"}
# In a node these work within each row, across their arguments.
_ACROSS = {"c": "cbind", "sum": "rowSums", "mean": "rowMeans", "min": "pmin", "max": "pmax"}
_FIRST_SUBJECT = "first subject"


@dataclass(frozen=True)
class Context:
    """What a name can mean: the current time, a constant, or a node with its time points."""

    time: int | None
    constants: Mapping[str, Sequence[float]]
    times: Mapping[str, Sequence[int | None]]
    like_r: bool


class _RowScope(Scope):
    def __init__(self, data: Data, rows: Rows) -> None:
        super().__init__(lambda name: from_column(data[name][rows], name))
        self.data = data

    def call(self, node: Node) -> Value:
        if node.head == _FIRST_SUBJECT:
            return _RowScope(self.data, slice(1)).value(node.arguments[0])
        return super().call(node)


@dataclass(frozen=True, eq=False)
class Expression:
    tree: Node

    @property
    def parents(self) -> tuple[str, ...]:
        return self.tree.symbols

    def reader(self, data: Data, n: int) -> Reader:
        """A function from some rows to the value there: a vector, a matrix, or one for all."""

        def read(rows: Rows) -> NDArray[Any]:
            value = _RowScope(data, rows).evaluate(self.tree)
            if isinstance(value, Matrix):
                return value.values[:, 0] if len(value.names) == 1 else value.values
            return value if is_logical(value) and value.dtype == np.bool_ else numbers(value)

        return read


@dataclass(frozen=True, eq=False)
class PythonFunction:
    """``fixed`` arguments are known already; the others name a column, or one for each time."""

    function: Callable[..., Any]
    fixed: Mapping[str, Any]
    columns: Mapping[str, Mapping[int | None, str]]
    by_category: bool = False

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(name for by_time in self.columns.values() for name in by_time.values())

    def reader(self, data: Data, n: int) -> Reader:
        arguments = dict(self.fixed)
        for key, by_time in self.columns.items():
            history = {time: np.broadcast_to(data[name], n) for time, name in by_time.items()}
            arguments[key] = history.get(None, history)
        value = np.atleast_1d(checks.rectangular(self.function(**arguments), "a function's value"))
        if self.by_category and value.ndim == 1 and len(value) > 1:
            # Its length cannot tell subjects from categories, since there may be as many of each.
            if self.parents:
                raise ArgumentError(
                    "a function of other nodes must return probs as a matrix, with a row for "
                    "each subject and a column for each category"
                )
            value = value[None]
        if not frames.holds_numbers(value) or len(value) not in (1, n):
            raise ArgumentError(
                f"a function must return 1 or {n} numbers, or rows of numbers; "
                f"got {value.dtype} of shape {value.shape}"
            )
        floats = frames.as_floats(value)
        return lambda rows: floats if len(floats) == 1 else floats[rows]


Equation = Expression | PythonFunction


def equation(
    value: Any, context: Context, drawn: Mapping[str, Any], *, by_category: bool = False
) -> Equation:
    """A parameter as ``node`` takes it. ``drawn`` holds the columns that come before it."""
    if callable(value):
        return replace(_python_function(value, context, drawn), by_category=by_category)
    if isinstance(value, list | tuple | np.ndarray) and checks.shape(value, "a parameter"):
        parts = [_resolved(_tree(each), context) for each in value]
        return Expression(branching("cbind", "the list", parts))
    return Expression(_resolved(_tree(value), context))


def _tree(value: Any) -> Node:
    if isinstance(value, str):
        return parse(value)
    is_logical_value = isinstance(value, bool | np.bool_)
    return _literal(checks.number(int(value) if is_logical_value else value, "a parameter"))


def _literal(value: float) -> Node:
    return Node("number", repr(float(value)), f"{value:g}")


def _python_function(
    function: Callable[..., Any], context: Context, drawn: Mapping[str, Any]
) -> PythonFunction:
    fixed: dict[str, Any] = {}
    columns = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "t" and context.time is not None:
            fixed[name] = context.time
        elif name in context.times:
            every = {time: column_name(name, time) for time in context.times[name]}
            columns[name] = {t: c for t, c in every.items() if t is None or c in drawn}
        elif name in context.constants:
            values = context.constants[name]
            fixed[name] = values[0] if len(values) == 1 else np.array(values)
        elif parameter.default is parameter.empty:
            columns[name] = {None: name}
    return PythonFunction(function, fixed, columns)


def _resolved(node: Node, context: Context) -> Node:
    if node.kind == "name":
        return _name(node, context)
    if node.kind == "call" and not node.arguments:
        raise FormulaError(f"{node.text} needs an argument")
    if not node.arguments:
        return node
    first = node.arguments[0]
    if node.calls("[") and first.kind == "name" and first.head in context.times:
        times = [
            checks.count(t, "a time", minimum=-(2**31))
            for t in _fixed(node.arguments[1], context).tolist()
        ]
        return _side_by_side(node, [symbol(column_name(first.head, time)) for time in times])
    if node.calls("[", ".", ":", "seq"):
        values = _fixed(first if node.head == "." else node, context)
        return _side_by_side(node, [_literal(value) for value in values])
    if node.calls("rep") and len(node.arguments) == 2 and not any(node.tags):
        values, repeats = (_fixed(each, context) for each in node.arguments)
        repeats = checks.count(scalar(repeats), "the times of rep", maximum=MAX_COLUMNS)
        return _side_by_side(node, [_literal(value) for value in np.tile(values, repeats)])
    if node.calls("if", "ifelse") and (taken := _taken_branch(node, context)):
        return taken
    if node.calls("%in%"):
        table = [_literal(value) for value in _fixed(node.arguments[1], context)]
        return branching("%in%", node.text, [_resolved(first, context), branching("c", "", table)])
    arguments = [_resolved(each, context) for each in node.arguments]
    if node.calls(*_ACROSS):
        return _across(node, arguments)
    if node.kind == "call" and node.head not in _ROW_WISE:
        hint = checks.suggestion(node.head, sorted(filter(str.isidentifier, _ROW_WISE)))
        raise UnsupportedError(f"{node.head} cannot be used in a node{hint}")
    if node.head not in ("cbind", "rowSums", "rowMeans"):
        wide = [each for each in arguments if each.calls("cbind")]
        if wide:
            return _column_by_column(node, arguments, wide)
    return branching(node.head, node.text, arguments, node.tags, node.kind)


def _taken_branch(node: Node, context: Context) -> Node | None:
    """The branch of a condition that is the same for all; the other may read a time before 0."""
    test, yes, no = node.arguments if node.head == "if" else matched(node)[1].values()
    if any(name in context.times for name in test.symbols):
        return None
    taken = _resolved(yes if scalar(_fixed(test, context)) else no, context)
    # R's ifelse returns as many values as its test has, so everyone gets the first subject's.
    is_cut_short = context.like_r and node.head == "ifelse"
    return branching(_FIRST_SUBJECT, node.text, [taken]) if is_cut_short else taken


def _name(node: Node, context: Context) -> Node:
    name = node.head
    if name == "t" and context.time is not None:
        return _literal(context.time)
    if name in context.times:
        if None not in context.times[name]:
            raise FormulaError(f"{name} varies over time, so it needs an index, as in {name}[t]")
        return node
    if name in context.constants:
        return _side_by_side(node, [_literal(value) for value in context.constants[name]])
    return _literal(PREDEFINED[name]) if name in PREDEFINED else node


def _fixed(node: Node, context: Context) -> Any:
    """The value of something that may depend on the time and the constants, but on no node."""

    def lookup(name: str) -> Any:
        known = {**PREDEFINED, **context.constants, "t": context.time}
        if known.get(name) is None:
            raise FormulaError(f"{name} is not a constant, nor the time of a time-varying node")
        return np.atleast_1d(np.array(known[name], dtype=np.float64))

    return numbers(Scope(lookup).evaluate(node))


def _side_by_side(node: Node, parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else branching("cbind", node.text, parts)


def _across(node: Node, arguments: list[Node]) -> Node:
    if any(node.tags) and node.head != "c":
        raise UnsupportedError(f"in a node, {node.head}() takes no named arguments")
    parts = [p for each in arguments for p in (each.arguments if each.calls("cbind") else [each])]
    if node.calls("sum", "mean"):
        parts = [branching("cbind", node.text, parts)]
    return branching(_ACROSS[node.head], node.text, parts)


def _column_by_column(node: Node, arguments: list[Node], wide: list[Node]) -> Node:
    """An operation on several time points, such as ``L[0:t] > 0``, is one for each of them."""
    if len({len(each.arguments) for each in wide}) > 1:
        raise FormulaError(f"the parts of {node.text} have different numbers of columns")
    columns = [
        [each.arguments[at] if each in wide else each for each in arguments]
        for at in range(len(wide[0].arguments))
    ]
    parts = [branching(node.head, node.text, each, node.tags, node.kind) for each in columns]
    return branching("cbind", node.text, parts)
