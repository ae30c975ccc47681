"""What the translations from R's calls to pyimpl's share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from r_reference.pairs import Pair, RFunction, Values
from r_reference.tolerances import Close, Tolerance
from r_reference.translations import Invoke, Module, UntranslatedError, python_name

PI = Module("pyimpl", "pi")
VALUE = RFunction("function(value, arguments) list(value = value)")
SAME_STEPS = "the same steps, so only rounding differs"
Arguments = dict[str, Any]


def stream(arguments: Arguments) -> Invoke:
    """R's random state at the call."""
    return Invoke(Invoke(PI, "RStream", None), "from_random_seed", [arguments.pop(".Random.seed")])


def keywords(arguments: Arguments, *unused: str) -> Arguments:
    """R's arguments by their Python names, less NULLs and those that cannot change a number."""
    named = {"seed": stream(arguments)} if ".Random.seed" in arguments else {}
    if isinstance(arguments.get("seed"), int):
        named = {}
    kept = {
        name: value for name, value in arguments.items() if value is not None and name not in unused
    }
    return {python_name(name): value for name, value in kept.items()} | named


def leading(arguments: Arguments, *names: str) -> list[Any]:
    if lacking := [name for name in names if name not in arguments]:
        raise UntranslatedError(f"a call without {lacking[0]}")
    return [arguments.pop(name) for name in names]


def function(
    name: str, *positional: str, unused: tuple[str, ...] = (), **fixed: Any
) -> Callable[[Arguments], Invoke]:
    """The translation of a function whose port keeps R's arguments."""
    return lambda arguments: Invoke(
        PI, name, leading(arguments, *positional), keywords(arguments, *unused) | fixed
    )


def method(name: str, receiver: str, *unused: str, **fixed: Any) -> Callable[[Arguments], Invoke]:
    """The translation of a function that the port has as a method of its first argument."""

    def call(arguments: Arguments) -> Invoke:
        (earlier,) = leading(arguments, receiver)
        return Invoke(earlier, name, [], keywords(arguments, *unused) | fixed)

    return call


def listed(value: Any) -> list[Any]:
    """An R vector of any length, which may be NULL."""
    return [] if value is None else np.atleast_1d(value).tolist()


def tolerances_of(pairs: Sequence[Pair], name: str) -> Mapping[str, Tolerance]:
    return next(pair.tolerance_by_output for pair in pairs if pair.name == name)


def largest(name: str, rtol: float = 1e-8) -> Close:
    """For values that may be near zero, and take the size of the largest among them."""
    return Close(
        rtol, reason=SAME_STEPS, scale=lambda r: np.nanmax(np.abs(np.asarray(r[name], float)))
    )


def fit_tolerances(rtol: float) -> dict[str, Close]:
    return {
        "coefficients": Close(rtol, reason=SAME_STEPS, scale=lambda r: r["std_error"]),
        "*": Close(rtol, reason=SAME_STEPS),
    }


def coefficients(fit: Any) -> dict[str, Any]:
    found = fit.estimates
    return {
        "coefficients": pd.Series(found.estimate, found.names),
        "std_error": pd.Series(found.std_error, found.names),
    }


def predictions(found: Any) -> Values:
    """Predictions by position, with their standard errors if they have them."""
    parts = found if isinstance(found, tuple) else [found]
    return dict(zip(["fit", "se_fit"], map(np.asarray, parts), strict=False))


PREDICTION_TOLERANCES = {"fit": largest("fit"), "se_fit": largest("se_fit")}
