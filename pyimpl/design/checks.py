"""Checks of arguments. Each returns the value, or names the argument and what it allows."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import ArgumentError, UnsupportedError

T = TypeVar("T")


def choice(value: T, name: str, allowed: Collection[T], *, r_only: Collection[T] = ()) -> T:
    """One of ``allowed``. ``r_only`` lists what R accepts and the port does not."""
    if isinstance(value, str) or shape(value, name) == ():
        if value in list(allowed):
            return value
        if value in list(r_only):
            raise UnsupportedError(f"{name}={value!r} is not ported; choose {_listed(allowed)}")
    raise ArgumentError(f"{name} must be one of {_listed(allowed)}; got {value!r}")


def flag(value: object, name: str) -> bool:
    """True or False. Text such as ``"FALSE"`` is refused, since Python takes it as true."""
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def count(value: object, name: str, *, minimum: int = 1, maximum: float = math.inf) -> int:
    """A whole number in a closed range; ``1e6`` counts as one."""
    real = _real(value)
    if not (math.isfinite(real) and real == int(real) and minimum <= real <= maximum):
        span = f"of {minimum} or more" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise ArgumentError(f"{name} must be a whole number {span}; got {value!r}")
    return int(value)  # type: ignore[call-overload]


def number(
    value: object,
    name: str,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    strict: bool = False,
) -> float:
    """A finite number from ``low`` to ``high``; ``strict`` leaves out both ends."""
    real = _real(value)
    if math.isfinite(real) and (low < real < high if strict else low <= real <= high):
        return real
    above, below = ("above", "below") if strict else ("at least", "at most")
    limits = [f" {word} {end:g}" for word, end in ((above, low), (below, high)) if abs(end) < 1e308]
    raise ArgumentError(f"{name} must be a finite number{' and'.join(limits)}; got {value!r}")


def positive(value: object, name: str) -> float:
    """A finite number above zero."""
    return number(value, name, low=0, strict=True)


def probability(value: object, name: str, *, strict: bool = True) -> float:
    """A number between 0 and 1; the ends are allowed only with ``strict=False``."""
    return number(value, name, low=0, high=1, strict=strict)


def rectangular(value: object, name: str) -> NDArray[Any]:
    """The value as an array. Nested lists must have rows of one length."""
    try:
        return np.asarray(value)
    except ValueError:
        raise ArgumentError(f"{name} is ragged: its rows differ in length") from None


def shape(value: Any, name: str) -> tuple[int, ...]:
    """The shape of a ``rectangular`` value; an array or a frame is not converted."""
    return tuple((value if hasattr(value, "shape") else rectangular(value, name)).shape)


def no_others(function: str, arguments: Mapping[str, object]) -> None:
    """Refuse the keyword arguments that a port has no use for."""
    if arguments:
        raise UnsupportedError(f"{function} does not support {_listed(arguments)}")


def suggestion(name: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known one, or the first few."""
    labels = [str(label) for label in known]
    by_lower_case = {label.lower(): label for label in labels}
    if close := get_close_matches(str(name).lower()[:100], by_lower_case, n=1):
        return f"; did you mean {by_lower_case[close[0]]!r}?"
    return f"; there are {_listed(labels[:12])}{', ...' * (len(labels) > 12)}" if labels else ""


def _real(value: object) -> float:
    is_number = isinstance(value, (float, int, Real)) and not isinstance(value, bool)
    return float(value) if is_number else math.nan  # type: ignore[arg-type]


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(repr, values))
