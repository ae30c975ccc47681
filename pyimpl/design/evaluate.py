"""Evaluate R expressions over columns, and differentiate them. Nothing reaches Python's eval."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.design.builders import BUILDERS, SUMMARIES, bind_columns, strata
from pyimpl.design.elementwise import ARITHMETIC, GENERIC, IDENTITIES, Function
from pyimpl.design.syntax import Node, parse, shortened
from pyimpl.design.transforms import TRANSFORMS
from pyimpl.design.values import (
    TRISTATE,
    Matrix,
    Value,
    common_length,
    exported,
    from_column,
    numbers,
    scalar,
    stretched,
    text,
)
from pyimpl.errors import FormulaError, PyimplError, UnsupportedError

_FUNCTIONS: dict[str, Function] = {
    **{name: rules[0] for name, rules in ARITHMETIC.items()},
    **GENERIC,
    **BUILDERS,
    **SUMMARIES,
    **TRANSFORMS,
}
_CONSTANTS = {"TRUE": True, "FALSE": False, "NA": TRISTATE(np.nan), "Inf": np.inf, "NaN": np.nan}
# Unlike the constants, these give way to a column of the same name.
PREDEFINED = {"T": True, "F": False, "pi": np.pi}


def evaluate(expression: str, data: Any) -> Any:
    """An R expression's value on a frame or a dict of columns, as a numpy or pandas array.

    >>> evaluate("ifelse(x > 1, x^2, -1)", {"x": [1, 2, 3]}).tolist()
    [-1.0, 4.0, 9.0]
    """
    frame = frames.as_frame(data)
    return exported(Scope(lambda name: read_column(frame, name)).evaluate(parse(expression)))


def read_column(frame: Any, name: str) -> Value:
    """What a name stands for, given the data."""
    if name in PREDEFINED and name not in frame.columns:
        return np.array([PREDEFINED[name]])
    return from_column(frames.unwrapped(frames.column(frame, name)), name)


class Scope:
    """Evaluates with ``lookup`` for names.

    ``learned`` keeps each transform and summary as first computed, under its expression's text.
    Passing it on to another scope is what makes ``scale(x)`` mean the same on new data.
    """

    def __init__(self, lookup: Callable[[str], Value], learned: dict[str, Any] | None = None):
        self.lookup = lookup
        self.learned = {} if learned is None else learned

    def evaluate(self, node: Node) -> Value:
        """The value of a whole expression; an error quotes it."""
        if node.kind == "name":
            return self.lookup(node.head)
        try:
            with np.errstate(all="ignore"):
                return self.value(node)
        except PyimplError as error:
            raise type(error)(f"in {shortened(node.text)}: {error}") from None

    def value(self, node: Node) -> Value:
        if node.kind == "name":
            return self.lookup(node.head)
        if node.kind == "number":
            return np.array([float(node.head)])
        if node.kind == "string":
            return text(node.head)
        if node.kind == "constant":
            return None if node.head == "NULL" else np.array([_CONSTANTS[node.head]])
        if node.kind == "sum":
            return _total(node.tags, map(self.value, node.arguments))
        return self.call(node)

    def call(self, node: Node) -> Value:
        name = node.head
        if name == "if":
            return self.value(self._branch(node))
        if name in ("cbind", "strata"):
            # cbind names a column only after a tag or a bare name.
            names = [
                tag or (each.head if each.kind == "name" else each.text * (name == "strata"))
                for tag, each in zip(node.tags, node.arguments, strict=True)
            ]
            build = strata if name == "strata" else bind_columns
            return build(names, *map(self.value, node.arguments))
        if name not in TRANSFORMS and name not in SUMMARIES:
            return self._apply(node)
        if name in SUMMARIES:
            if node.text not in self.learned:
                self.learned[node.text] = self._apply(node)
            return self.learned[node.text]
        x = self.value(matched(node)[1]["x"])
        if node.text not in self.learned:
            options = {
                key: self.value(each) for key, each in matched(node)[1].items() if key != "x"
            }
            self.learned[node.text] = TRANSFORMS[name](x, **options)
        return self.learned[node.text](x)

    def slope(self, node: Node, name: str) -> Value:
        """The derivative with respect to a column, or None where it is zero throughout.

        What was learned from the data stays fixed. At a kink the two sides are averaged.
        """
        if name not in node.symbols or node.calls(*SUMMARIES):
            return None
        if node.kind == "name":
            return np.ones(1)
        if node.calls("if"):
            return self.slope(self._branch(node), name)
        if node.calls(*IDENTITIES, "as.numeric", "as.double"):
            return self.slope(node.arguments[0], name)
        if node.calls(*TRANSFORMS):
            return self._transform_slope(node, name)
        slopes = [self.slope(argument, name) for argument in node.arguments]
        if all(slope is None for slope in slopes):
            return None
        if node.kind == "sum":
            return _total(node.tags, (np.zeros(1) if each is None else each for each in slopes))
        if node.calls("cbind"):
            values = map(self.value, node.arguments)
            parts = [_flat(v) if s is None else s for s, v in zip(slopes, values, strict=True)]
            return bind_columns(node.tags, *parts)
        by_argument = dict(zip(node.arguments, slopes, strict=True))
        # A branch that is not taken may have no finite slope.
        parts = [
            np.where(partial == 0, 0, partial * numbers(by_argument[argument]))
            for argument, partial in self._partials(node, by_argument)
        ]
        return _total("+" * len(parts), parts) if parts else None

    def _partials(self, node: Node, slopes: Mapping[Node, Value]) -> list[tuple[Node, Value]]:
        """Each argument that has a slope, with the call's partial derivative in it."""
        unnamed, named = matched(node)
        if node.calls("pmin", "pmax"):
            extreme = self.value(node)
            hits = {each: self.value(each) == extreme for each in unnamed}
            ties = sum(hits.values())
            return [(each, hit / ties) for each, hit in hits.items() if slopes[each] is not None]
        if node.calls("ifelse"):
            taken = numbers(GENERIC["as.logical"](self.value(named["test"])))
            shares = [(named["yes"], taken), (named["no"], 1 - taken)]
            return [(each, share) for each, share in shares if slopes[each] is not None]
        if node.calls(*ARITHMETIC):
            values = [numbers(self.value(each)) for each in named.values()]
            rules = zip(named.values(), ARITHMETIC[node.head][1:], strict=False)
            return [(each, rule(*values)) for each, rule in rules if slopes[each] is not None]
        if node.calls(*GENERIC, "interaction", "strata"):
            return []
        raise UnsupportedError(f"{shortened(node.text)} has no analytic derivative")

    def _transform_slope(self, node: Node, name: str) -> Value:
        transform, x = self.learned[node.text], matched(node)[1]["x"]
        if not hasattr(transform, "slope") or (inner := self.slope(x, name)) is None:
            return None
        outer = transform.slope(self.value(x))
        if isinstance(outer, Matrix):
            return Matrix(outer.values * inner[:, None], outer.names)
        return outer * inner

    def _branch(self, node: Node) -> Node:
        test = self.value(node.arguments[0])
        if common_length(test) != 1:
            raise FormulaError("if takes a single condition; use ifelse() for columns")
        return node.arguments[1 if scalar(test) else 2]

    def _apply(self, node: Node) -> Value:
        unnamed, named = matched(node)
        values = {key: self.value(argument) for key, argument in named.items()}
        if node.head in ARITHMETIC:
            values = {key: numbers(value) for key, value in values.items()}
            common_length(*values.values())
        return _FUNCTIONS[node.head](*map(self.value, unnamed), **values)


def _total(signs: Iterable[str], parts: Iterable[Value]) -> Value:
    total = None
    for sign, part in zip(signs, map(numbers, parts), strict=True):
        if total is None:
            total = part
        else:
            common_length(total, part)
            total = total + part if sign == "+" else total - part
    return total


def _flat(value: Value) -> Value:
    """The slope of something that does not move."""
    if isinstance(value, Matrix):
        return Matrix(np.zeros_like(value.values), value.names)
    return stretched(np.zeros(1), len(value))


@lru_cache(maxsize=4096)
def matched(node: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
    """A call's arguments matched as R does: by name, by the start of a name, then by position.

    Returns those that go to R's ``...``, and the others in the order of the parameters.
    """
    if node.head == "~":
        raise FormulaError("an expression is needed, not a formula")
    if node.head not in _FUNCTIONS:
        known = [name for name in (*_FUNCTIONS, "cbind", "strata") if name[0].isalpha()]
        raise UnsupportedError(f"{node.head} is not supported{checks.suggestion(node.head, known)}")
    parameters = _parameters(node.head)
    names = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
    takes_dots = len(names) < len(parameters)
    found: dict[str, Node] = {}
    unnamed = []
    for tag, argument in zip(node.tags, node.arguments, strict=True):
        key = tag.lower().replace(".", "_")
        hits = [key] if key in names else [name for name in names if name.startswith(key)]
        if not tag or node.head == "c":
            unnamed.append(argument)
        elif len(hits) != 1 or hits[0] in found:
            raise UnsupportedError(f"{node.head}() does not support the argument {tag!r} here")
        else:
            found[hits[0]] = argument
    for each in parameters:
        if each.name not in found and each.kind == each.POSITIONAL_OR_KEYWORD:
            if unnamed:
                found[each.name] = unnamed.pop(0)
            elif each.default is each.empty:
                raise FormulaError(f"{node.head}() needs the argument {each.name.strip('_')}")
    if unnamed and not takes_dots:
        raise UnsupportedError(f"{node.head}() does not support {len(node.arguments)} arguments")
    return tuple(unnamed), {name: found[name] for name in names if name in found}


@cache
def _parameters(function: str) -> list[inspect.Parameter]:
    return list(inspect.signature(_FUNCTIONS[function]).parameters.values())
