"""A project's settings: the nearest ``[tool.rparity]`` table in a ``pyproject.toml``."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path

from r_reference.errors import UsageError
from r_reference.files import read_text, reading, write_atomically

_EXAMPLE = '''"""Parity with R. `pytest --parity=record` records; `pytest` replays."""

import numpy as np
from hypothesis import strategies as st

from r_reference import Close, Pair


def spread(x):
    return {"mean": np.mean(x), "sd": np.std(x, ddof=1)}


test_spread = Pair(
    "spread",
    spread,
    "list(mean = mean(x), sd = sd(x))",
    Close(1e-12, reason="sums in another order"),
    cases={"primes": {"x": [2, 3, 5, 7]}},
    strategy=st.fixed_dictionaries({"x": st.lists(st.integers(1, 100), min_size=2)}),
)
'''
_EXAMPLE_PATH = "tests/test_parity.py"
_TABLE = f'[tool.rparity]\nsuites = ["{_EXAMPLE_PATH}"]\nr-packages = []\n'


@dataclass(frozen=True)
class Settings:
    """``suites`` are relative to ``root``; ``r_packages`` are for ``rparity setup`` to add."""

    root: Path
    suites: tuple[str, ...] = ()
    r_packages: tuple[str, ...] = ()


def settings() -> Settings:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (table := _table_in(folder / "pyproject.toml")) is not None:
            return Settings(folder, (*table.get("suites", ()),), (*table.get("r-packages", ()),))
    return Settings(here)


def _table_in(path: Path) -> dict[str, list[str]] | None:
    if not path.is_file():
        return None
    with reading(path, "settings in") as text:
        table = tomllib.loads(text).get("tool", {}).get("rparity")
        for key, names in (table or {}).items():
            is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
            if key not in {"suites", "r-packages"} or not is_list:
                raise ValueError(
                    f"[tool.rparity] takes the lists suites and r-packages; got {key} = {names!r}"
                )
        return table


def write_example(folder: Path) -> list[Path]:
    """Add a first parity test and its settings to a project. Returns the files written."""
    test, pyproject = folder / _EXAMPLE_PATH, folder / "pyproject.toml"
    if test.exists():
        raise UsageError(f"{test} exists already")
    if _table_in(pyproject) is not None:
        raise UsageError(f"{pyproject} has a [tool.rparity] table already")
    before = read_text(pyproject, "settings in") if pyproject.exists() else ""
    write_atomically(test, _EXAMPLE)
    write_atomically(pyproject, f"{before.rstrip()}\n\n{_TABLE}".lstrip("\n"))
    return [test, pyproject]
