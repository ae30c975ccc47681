"""How a call to an R function becomes a Python call, which can be both run and printed."""

from __future__ import annotations

import importlib
import keyword
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from r_reference.errors import ParityError
from r_reference.pairs import RFunction, Values
from r_reference.tolerances import Tolerance

_LONGEST_LITERAL = 12


class UntranslatedError(ParityError):
    """The port has no form for this call."""


@dataclass(frozen=True)
class RCode:
    """An argument that cannot leave R, such as a function: its source and its class."""

    text: str
    r_class: str


@dataclass(frozen=True)
class Module:
    """``import name as alias``."""

    name: str
    alias: str


@dataclass(frozen=True)
class Result:
    """What an earlier call of the script returned."""

    variable: str


@dataclass(frozen=True)
class Invoke:
    """``receiver.attribute(*arguments, **keywords)``; without ``arguments``, just the attribute."""

    receiver: Module | Result | Invoke
    attribute: str
    arguments: Sequence[Any] | None = ()
    keywords: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Translation:
    """One R function's counterpart.

    Attributes:
        r: The function, as ``package::name``.
        python: From R's arguments by their full names to the call. Formulas and families arrive as
            text, earlier results as ``Result``, and with ``random`` R's state as ``.Random.seed``.
            Raises ``UntranslatedError`` for what it cannot express.
        r_outputs: ``function(value, arguments)``, giving a named list of vectors and frames.
        outputs: The same outputs from the Python call's result.
        r_inputs: ``function(arguments, value)`` from the files of ``r_outputs``, which restates the
            arguments as plain lists and vectors. An error in it means "not ported".
        optional: Outputs that R has only for some calls, and that are compared when it has them.
        pages: The help topics, as ``package/topic``, where they are not just the function's own.
        columns: Arguments that R evaluates within ``data``. A column arrives as its name.
        quoted: Arguments that R does not evaluate. They arrive as their source text.
        formula: Whether variables that the formula finds outside ``data`` join it.
        on: For a generic such as ``predict``, the class to intercept, and then only on the
            results of intercepted calls.
        unsupported: Matches the port's refusals (``ClassName: text``) that mean "not ported".
    """

    r: str
    python: Callable[[dict[str, Any]], Invoke | list[Invoke]]
    r_outputs: RFunction
    outputs: Callable[[Any], Values]
    tolerances: Mapping[str, Tolerance]
    _: KW_ONLY
    context: Sequence[str] = ()
    optional: Sequence[str] = ()
    r_inputs: str | None = None
    pages: Sequence[str] = ()
    columns: Sequence[str] = ()
    quoted: Sequence[str] = ()
    formula: bool = False
    random: bool = False
    on: str | None = None
    unsupported: str = r"^(Unsupported|Formula|Limit)\w*Error|unexpected keyword argument"

    @property
    def key(self) -> str:
        return f"{self.r}.{self.on}" if self.on else self.r

    @property
    def topics(self) -> Sequence[str]:
        return self.pages or [self.key.replace("::", "/")]


def python_name(r_name: str) -> str:
    """``m.order`` is ``m_order``, and ``lambda`` is ``lambda_``."""
    name = r_name.lower().replace(".", "_")
    return f"{name}_" if keyword.iskeyword(name) else name


def evaluate(node: Any, results: Values) -> Any:
    """Make the call. No text is ever run as code."""
    match node:
        case Module(name):
            return importlib.import_module(name)
        case Result(variable):
            return results[variable]
        case Invoke(receiver, attribute, arguments, keywords):
            found = getattr(evaluate(receiver, results), attribute)
            if arguments is None:
                return found
            return found(*evaluate(list(arguments), results), **evaluate(dict(keywords), results))
        case list() | tuple():
            return type(node)(evaluate(part, results) for part in node)
        case dict():
            return {key: evaluate(part, results) for key, part in node.items()}
    return node


@dataclass
class Printer:
    """Writes calls as source. ``name_input`` gives the source of a value too large to write out."""

    name_input: Callable[[Any, str], str]
    imports: set[str] = field(default_factory=set)
    needs: set[str] = field(default_factory=set)

    def source(self, node: Any, hint: str = "input") -> str:
        match node:
            case Module(name, alias):
                self.imports.add(f"import {name} as {alias}")
                return alias
            case Result(variable):
                self.needs.add(variable)
                return variable
            case RCode(text, r_class):
                raise UntranslatedError(
                    f"{hint} = {text[:60]} is a {r_class}, which cannot leave R"
                )
            case Invoke(receiver, attribute, None):
                return f"{self.source(receiver)}.{attribute}"
            case Invoke(receiver, attribute, arguments, keywords):
                parts = [self.source(part, attribute) for part in arguments or ()]
                for name, part in keywords.items():
                    if not name.isidentifier() or keyword.iskeyword(name):
                        raise UntranslatedError(f"the argument {name} has no Python name")
                    parts.append(f"{name}={self.source(part, name)}")
                return f"{self.source(receiver)}.{attribute}({', '.join(parts)})"
            case list():
                return f"[{', '.join(self.source(part, hint) for part in node)}]"
            case tuple():
                return f"({''.join(f'{self.source(part, hint)}, ' for part in node)})"
            case dict():
                items = (f"{self.source(k)}: {self.source(v, hint)}" for k, v in node.items())
                return f"{{{', '.join(items)}}}"
            case float() if not math.isfinite(node):
                return f"float('{node}')"
            case None | bool() | int() | float() | str():
                return repr(node.item() if isinstance(node, np.generic) else node)
        return self.name_input(node, hint)


def simplified(value: Any) -> Any:
    """A value as a person would type it: whole numbers as integers, short vectors as lists."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= _LONGEST_LITERAL:
        return [simplified(element) for element in value.tolist()]
    if isinstance(value, pd.Series) and isinstance(value.index, pd.RangeIndex):
        # R pairs a vector with a frame's rows by position, whatever their names.
        return value.array
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        else value
    )
