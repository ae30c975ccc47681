"""patsy's and formulaic's names for a model's columns, as R writes them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

_LEVEL = re.compile(r"(.+?)\[(?:T\.)?(.*)\]", re.DOTALL)
_QUOTED = re.compile(r"""Q\((['"])(.*?)\1\)""")
_CONTRASTS = {".Linear": ".L", ".Quadratic": ".Q", ".Cubic": ".C", "True": "TRUE", "False": "FALSE"}


def r_name(term: str, *, from_zero: bool = False) -> str:
    """One column's name in R. With ``from_zero``, a spline's columns count from 0, as in patsy.

    >>> [r_name(term) for term in ["Intercept", "C(cyl)[T.6]:np.log(wt)", "I(age ** 2)"]]
    ['(Intercept)', 'factor(cyl)6:log(wt)', 'I(age^2)']
    """
    if term in {"Intercept", "const"}:
        return "(Intercept)"
    return ":".join(_factor(part, from_zero) for part in _parts(term))


def r_names(named: Any, *, like: Iterable[str] = ()) -> Any:
    """A series, a frame or a list with each term renamed as R names it.

    The two languages may order an interaction's parts differently. Given R's names in ``like``,
    a term with the same parts takes R's order, and ``C(g)`` may match R's plain factor ``g``.
    """
    axes = named.axes if isinstance(named, pd.Series | pd.DataFrame) else [named := list(named)]
    from_zero = any(re.search(r"bs\(.*\)\[0\]", str(term)) for axis in axes for term in axis)
    known = {_unordered(name): name for name in like}

    def rename(term: Any) -> Any:
        if not isinstance(term, str):
            return term
        name = r_name(term, from_zero=from_zero)
        return known.get(_unordered(name), name)

    if isinstance(named, pd.DataFrame):
        return named.rename(index=rename, columns=rename)
    return named.rename(index=rename) if isinstance(named, pd.Series) else [*map(rename, named)]


def _unordered(name: str) -> frozenset[str]:
    """A term's parts, less what only R spells out: ``factor()``, backticks and ``TRUE``."""
    bare = r"^(?:as\.)?factor\((.*?)\)|`|TRUE$"
    return frozenset(re.sub(bare, r"\1", part) for part in _parts(name))


def _parts(term: str) -> list[str]:
    """Split an interaction at the colons that stand outside all brackets."""
    parts, depth = [""], 0
    for character in term:
        depth += (character in "([") - (character in ")]")
        if character == ":" and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _factor(part: str, from_zero: bool) -> str:
    variable, level = part, ""
    if match := _LEVEL.fullmatch(part):
        variable, level = match.groups()
        if from_zero and variable.startswith("bs("):
            level = str(int(level) + 1)
        level = re.sub(r"^(-?\d+)\.0$", r"\1", _CONTRASTS.get(level, level))
    variable = _QUOTED.sub(r"`\2`", variable)
    variable = re.sub(r"^C\(([^,()]+)(,.*)?\)$", r"factor(\1)", variable)
    variable = re.sub(r"\b(np|numpy)\.", "", variable)
    variable = re.sub(r"\s*\*\*\s*", "^", variable)
    variable = re.sub(r"\s*/\s*", "/", variable)
    return re.sub(r"(?<=\w)=(?!=)", " = ", variable) + level
