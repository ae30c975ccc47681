"""Find suites: in test files, in modules, and among installed packages."""

from __future__ import annotations

import importlib
import runpy
import sys
from collections.abc import Mapping, Sequence, ValuesView
from importlib import metadata
from itertools import chain
from pathlib import Path
from types import GeneratorType
from typing import Any

from r_reference.errors import UsageError, described
from r_reference.pairs import Pair
from r_reference.project import settings
from r_reference.suites import Suite
from r_reference.tables import Table
from r_reference.translations import Translation

_GROUP = "rparity.suites"
_MAX_DEPTH = 5


def load_suites(references: Sequence[str] = ()) -> list[Suite]:
    """The suites named; without any, the project's, or else all that are installed."""
    root = Path.cwd()
    if not references:
        project = settings()
        root, references = project.root, project.suites
    if not references:
        _say_none_is_named()
        return _installed()
    # A command does not have the project on its path, as `python -m` would.
    sys.path.append(str(root))
    return [suite for reference in references for suite in _load(reference, root)]


def load_translations(references: Sequence[str] = ()) -> list[Translation]:
    """Those of the suites named; without any, of all that are installed."""
    suites = load_suites(references) if references else _installed()
    return [translation for suite in suites for translation in suite.translations]


def _say_none_is_named() -> None:
    """Or the author of a port could take another package's verdicts for those of their own."""
    names = ", ".join(point.name for point in metadata.entry_points(group=_GROUP))
    print(
        f"No suite is named under [tool.rparity]; using those installed: {names}", file=sys.stderr
    )


def _installed() -> list[Suite]:
    return [point.load() for point in metadata.entry_points(group=_GROUP)]


def _load(reference: str, root: Path) -> list[Suite]:
    module, _, name = reference.partition(":")
    try:
        if reference.endswith(".py"):
            path = root / reference
            sys.path.append(str(path.parent))
            suites = suites_in(runpy.run_path(str(path)), path)
            if not any(suite.items or suite.translations for suite in suites):
                raise UsageError("no variable whose name begins with `test` holds a pair or table")
            return suites
        suite = getattr(importlib.import_module(module), name or "SUITE")
    except Exception as error:  # The user's module may fail in any way.
        raise UsageError(f"cannot load the suite {reference!r}: {described(error)}") from error
    if not isinstance(suite, Suite):
        raise UsageError(f"{reference} is a {type(suite).__name__}, not a Suite")
    return [suite]


def declared_in(value: Any, depth: int = 0) -> list[Suite | Pair | Table]:
    """What a test file's variable declares: a pair, a table, a suite, or collections of them."""
    if isinstance(value, Suite | Pair | Table):
        return [value]
    if isinstance(value, GeneratorType | map | filter | chain):
        raise UsageError("a test variable holds an iterator, which hides its pairs; make it a list")
    parts = value.values() if isinstance(value, dict) else value
    if depth == _MAX_DEPTH or not isinstance(value, dict | list | tuple | ValuesView):
        return []
    return [item for part in parts for item in declared_in(part, depth + 1)]


def suites_in(variables: Mapping[str, Any], path: Path) -> list[Suite]:
    """The suites of a test file, from its variables whose names begin with ``test``.

    Its loose pairs and tables form the first, kept in ``parity/<file name>/`` beside it.
    """
    found = [
        item
        for name, value in variables.items()
        if name.startswith("test")
        for item in declared_in(value)
    ]
    loose = Suite(
        path.parent / "parity" / path.stem,
        pairs=[item for item in found if isinstance(item, Pair)],
        tables=[item for item in found if isinstance(item, Table)],
    )
    if any(isinstance(item, Suite) and not (item.items or item.translations) for item in found):
        raise UsageError(f"a suite in {path.name} has no pairs and no tables")
    return [loose, *(item for item in found if isinstance(item, Suite))]
