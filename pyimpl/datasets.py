"""Public data sets that ship with the package.

Each is a CSV file beside a TOML file that holds its credit and its factors' levels.
"""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from pyimpl.errors import ArgumentError

_PACKAGE = Path(__file__).parent
# A wheel carries the fixtures inside the package; a checkout keeps them beside it.
FIXTURES = (_PACKAGE if (_PACKAGE / "fixtures").is_dir() else _PACKAGE.parent) / "fixtures"
_FOLDER = FIXTURES / "datasets"


def names() -> list[str]:
    """The data sets that ``load`` knows."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a data set, with R's factors as categorical columns.

    >>> load("lalonde").shape
    (614, 9)
    """
    levels = _description(name).get("levels", {})
    types = {column: pd.CategoricalDtype(labels) for column, labels in levels.items()}
    path = _FOLDER / f"{name}.csv"
    frame = pd.read_csv(path, dtype=types)
    # The parsers of pandas' versions differ in the last bit; Python's own is exact.
    decimals = frame.select_dtypes(float).columns
    return frame.assign(**pd.read_csv(path, usecols=decimals, dtype=object).astype(float))


def credit(name: str) -> str:
    """Who collected the data, and where this copy comes from."""
    return str(_description(name)["credit"])


def _description(name: str) -> dict[str, Any]:
    if name not in names():
        raise ArgumentError(f"no data set is named {name!r}; choose from {', '.join(names())}")
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
