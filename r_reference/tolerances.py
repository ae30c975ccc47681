"""How near two numbers must be, and why."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from r_reference.errors import UsageError

Magnitude = Callable[[Mapping[str, Any]], Any]
"""From the reference's outputs to a number, or to an array laid out as the compared output."""


def _check(reason: str, **sizes: float) -> None:
    if not reason.strip():
        raise UsageError("a tolerance needs a reason")
    for name, size in sizes.items():
        if not 0 <= size < math.inf:
            raise UsageError(f"{name} must be finite and not negative; got {size!r}")


@dataclass(frozen=True)
class Exact:
    """Every element is equal."""

    reason: str = "no rounding is involved"

    def __post_init__(self) -> None:
        _check(self.reason)

    def __str__(self) -> str:
        return "exact"


@dataclass(frozen=True)
class Close:
    """|port - reference| <= atol + rtol * max(|reference|, scale).

    ``scale`` gives an element that may be near zero its natural size, such as a coefficient's
    standard error: ``scale=lambda r: r["std_error"]``. It sees only the reference's outputs, so
    a port cannot loosen its own check.
    """

    rtol: float
    atol: float = 0.0
    _: KW_ONLY
    reason: str
    scale: Magnitude | None = None

    def __post_init__(self) -> None:
        _check(self.reason, rtol=self.rtol, atol=self.atol)

    def __str__(self) -> str:
        return f"rtol {self.rtol:g}" + (f", atol {self.atol:g}" if self.atol else "")


@dataclass(frozen=True)
class MonteCarlo:
    """|port - reference| <= z standard errors of that difference.

    In a pair, ``std_error`` reads it from the reference's outputs. In a table it is the cell's
    ``spread``, and the rounding of the printed value is allowed on top.
    """

    z: float
    _: KW_ONLY
    reason: str
    std_error: Magnitude | None = None

    def __post_init__(self) -> None:
        _check(self.reason, z=self.z)

    def __str__(self) -> str:
        return f"{self.z:g} Monte Carlo SEs"


@dataclass(frozen=True)
class Printed:
    """The port's value rounds to the reference. A table's cells know their own ``decimals``."""

    decimals: int | None = None
    _: KW_ONLY
    reason: str = "the reference is rounded for print"

    def __post_init__(self) -> None:
        _check(self.reason)

    def __str__(self) -> str:
        return "as printed" if self.decimals is None else f"{self.decimals} decimals"


Tolerance = Exact | Close | MonteCarlo | Printed
