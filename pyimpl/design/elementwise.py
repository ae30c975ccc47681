"""R's operators and functions that work row by row, with the derivatives of the smooth ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from pyimpl.design.frames import Floats
from pyimpl.design.values import (
    TRISTATE,
    Factor,
    Value,
    collated,
    common_length,
    factor_of,
    identifiers,
    is_logical,
    is_missing,
    logical,
    numbers,
    scalar,
    stretched,
    strings,
)
from pyimpl.errors import FormulaError

Function = Callable[..., Any]


def _plogis(q: Floats) -> Floats:
    # numpy's exp can differ from R's in the last bit, and a draw flips if that crosses one half.
    return np.asarray(special.expit(q))


def _dnorm(x: Floats) -> Floats:
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


def _power(x: Floats, y: Floats) -> Floats:
    return x * x if len(y) == 1 and y[0] == 2 else np.power(x, y)


def _round(x: Floats, digits: Any = 0) -> Floats:
    """Of the two neighbours with that many digits, the nearer as doubles; the even one on a tie."""
    unit = 10.0 ** np.clip(round(scalar(digits)), -300, 300)
    floor = np.floor(x * unit)
    down, up = floor / unit, np.ceil(x * unit) / unit
    goes_down = (x - down < up - x) | ((x - down == up - x) & (floor % 2 == 0))
    return np.where(np.abs(x * unit) < 1e15, np.where(goes_down, down, up), x)


def _log(x: Floats, base: Any = None) -> Floats:
    if base is None:
        return np.log(x)
    exact = {2.0: np.log2, 10.0: np.log10}.get(base[0]) if len(base) == 1 else None
    return exact(x) if exact else np.log(x) / np.log(base)


# Each function of numbers, then its partial derivative in each argument. A step function has none.
ARITHMETIC: dict[str, tuple[Function, ...]] = {
    "+": (lambda x: x, np.ones_like),
    "-": (lambda x: -x, lambda x: -np.ones_like(x)),
    "*": (lambda x, y: x * y, lambda x, y: y, lambda x, y: x),
    "/": (lambda x, y: x / y, lambda x, y: 1 / y, lambda x, y: -x / y**2),
    "^": (
        _power,
        lambda x, y: np.where(y, y * x ** (y - 1), 0),
        lambda x, y: special.xlogy(x**y, x),
    ),
    "%%": (lambda x, y: x % y, lambda x, y: np.ones_like(x), lambda x, y: -(x // y)),
    "%/%": (lambda x, y: x // y,),
    "log": (
        _log,
        lambda x, base=None: 1 / x if base is None else 1 / (x * np.log(base)),
        lambda x, base: -np.log(x) / (base * np.log(base) ** 2),
    ),
    "log2": (lambda x: np.log2(x), lambda x: 1 / (x * np.log(2))),
    "log10": (lambda x: np.log10(x), lambda x: 1 / (x * np.log(10))),
    "log1p": (lambda x: np.log1p(x), lambda x: 1 / (1 + x)),
    "exp": (lambda x: np.exp(x), np.exp),
    "expm1": (lambda x: np.expm1(x), np.exp),
    "sqrt": (lambda x: np.sqrt(x), lambda x: 0.5 / np.sqrt(x)),
    "abs": (lambda x: np.abs(x), np.sign),
    "sin": (lambda x: np.sin(x), np.cos),
    "cos": (lambda x: np.cos(x), lambda x: -np.sin(x)),
    "tan": (lambda x: np.tan(x), lambda x: np.cos(x) ** -2),
    "asin": (lambda x: np.arcsin(x), lambda x: (1 - x * x) ** -0.5),
    "atan": (lambda x: np.arctan(x), lambda x: 1 / (1 + x * x)),
    "tanh": (lambda x: np.tanh(x), lambda x: np.cosh(x) ** -2),
    "asinh": (lambda x: np.arcsinh(x), lambda x: (1 + x * x) ** -0.5),
    "plogis": (_plogis, lambda q: _plogis(q) * _plogis(-q)),
    "qlogis": (lambda p: np.log(p / (1 - p)), lambda p: 1 / (p * (1 - p))),
    "pnorm": (lambda q: special.ndtr(q), _dnorm),
    "qnorm": (lambda p: special.ndtri(p), lambda p: 1 / _dnorm(special.ndtri(p))),
    "dnorm": (_dnorm, lambda x: -x * _dnorm(x)),
    "sign": (lambda x: np.sign(x),),
    "floor": (lambda x: np.floor(x),),
    "ceiling": (lambda x: np.ceil(x),),
    "trunc": (lambda x: np.trunc(x),),
    "round": (_round,),
}


def _compare(test: np.ufunc, x: Value, y: Value) -> Value:
    common_length(x, y)
    if isinstance(x, Factor) or isinstance(y, Factor):
        x, y = _ranks(factor_of(x), factor_of(y), by_order=test not in (np.equal, np.not_equal))
    x, y = numbers(x), numbers(y)
    if np.isnan(x.min(initial=0) + y.min(initial=0)):
        return logical(test(x, y), np.isnan(x) | np.isnan(y))
    return test(x, y)


def _ranks(x: Factor, y: Factor, *, by_order: bool) -> tuple[Floats, Floats]:
    """Two vectors of labels as positions in one list of levels."""
    levels = tuple(dict.fromkeys(x.levels + y.levels))
    if by_order and (x.ordered or y.ordered):
        levels = x.levels if x.ordered else y.levels
        if strays := set(x.used_levels() + y.used_levels()) - set(levels):
            raise FormulaError(f"{min(strays)!r} is not a level of the ordered factor")
    elif by_order:
        raise FormulaError("only numbers and ordered factors can be compared by size")
    return _positions(x.with_levels(levels)), _positions(y.with_levels(levels))


def _positions(factor: Factor) -> Floats:
    return factor.lookup(np.arange(1.0, len(factor.levels) + 1), np.nan)


def _as_logical(x: Value) -> Value:
    return x if is_logical(x) else logical(numbers(x) != 0, np.isnan(x))


def _not(x: Value) -> Value:
    x = _as_logical(x)
    return 1 - x if x.dtype == TRISTATE else ~x


def _and(x: Value, y: Value) -> Value:
    common_length(x, y)
    x, y = _as_logical(x), _as_logical(y)
    if x.dtype == y.dtype == np.bool_:
        return x & y
    possible = (x != 0) & (y != 0)
    return logical(possible, possible & (np.isnan(x) | np.isnan(y)))


def _or(x: Value, y: Value) -> Value:
    return _not(_and(_not(x), _not(y)))


def _of_scalars(operator: Function, x: Value, y: Value) -> Value:
    if common_length(x, y) != 1:
        raise FormulaError("&& and || take single values; use & and | for columns")
    return operator(x, y)


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    common_length(test, yes, no)
    test = _as_logical(test)
    if any(isinstance(each, Factor) and not each.is_text for each in (yes, no)):
        raise FormulaError("ifelse() would return a factor's codes; wrap it in as.character()")
    if isinstance(yes, Factor) or isinstance(no, Factor):
        yes = factor_of(yes)
        no = factor_of(no).after(yes.levels)
        codes = np.where(np.isnan(test), -1, np.where(test, yes.codes, no.codes))
        return collated(Factor(codes, no.levels))
    if not (is_logical(yes) and is_logical(no)):
        yes, no = numbers(yes), numbers(no)
    chosen = np.where(test, yes, no)
    if test.dtype == TRISTATE:
        return np.where(np.isnan(test), TRISTATE(np.nan), chosen)
    return chosen


def _is_in(x: Value, table: Value) -> Value:
    common_length(x), common_length(table)
    missing_too = bool(is_missing(table).any())
    if isinstance(x, Factor) or isinstance(table, Factor):
        x, wanted = factor_of(x), set(strings(table))
        return x.lookup([level in wanted for level in x.levels], missing_too)
    return np.isin(numbers(x), numbers(table)) | (np.isnan(x) & missing_too)


def _extreme(pick: np.ufunc, *values: Value) -> Floats:
    if not values:
        raise FormulaError("at least one argument is needed")
    common_length(*values)
    return reduce(pick, map(numbers, values))


def parsed_number(text: str) -> float:
    """The number that a label spells, or NaN."""
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return np.nan


def _as_numeric(x: Value) -> Floats:
    if not isinstance(x, Factor):
        return numbers(x)
    return x.lookup(map(parsed_number, x.levels), np.nan) if x.is_text else _positions(x)


def _as_character(x: Value) -> Factor:
    return collated(factor_of(stretched(x, common_length(x))))


_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
IDENTITIES = ("(", "I", "offset")

# Functions that look at the kind of their arguments.
GENERIC: dict[str, Function] = {
    **dict.fromkeys(IDENTITIES, lambda x: x),
    **{name: partial(_compare, test) for name, test in _COMPARISONS.items()},
    "cluster": identifiers,
    "!": _not,
    "&": _and,
    "|": _or,
    "&&": partial(_of_scalars, _and),
    "||": partial(_of_scalars, _or),
    "xor": lambda x, y: _compare(np.not_equal, _as_logical(x), _as_logical(y)),
    "%in%": _is_in,
    "ifelse": _ifelse,
    "pmin": partial(_extreme, np.minimum),
    "pmax": partial(_extreme, np.maximum),
    "is.na": lambda x: is_missing(x),
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "as.logical": _as_logical,
    "as.character": _as_character,
}
