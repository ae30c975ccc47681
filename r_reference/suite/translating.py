"""What the translations from R's calls to pyimpl's share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from r_reference.pairs import RFunction
from r_reference.translations import Invoke, Module, UntranslatedError, python_name

PI = Module("pyimpl", "pi")
VALUE = RFunction("function(value, arguments) list(value = value)")
Arguments = dict[str, Any]


def stream(arguments: Arguments) -> Invoke:
    """R's random state at the call."""
    return Invoke(Invoke(PI, "RStream", None), "from_random_seed", [arguments.pop(".Random.seed")])


def keywords(arguments: Arguments, *unused: str) -> Arguments:
    """R's arguments by their Python names, less NULLs and those that cannot change a number."""
    named = {"seed": stream(arguments)} if ".Random.seed" in arguments else {}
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
