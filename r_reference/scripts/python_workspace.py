"""Run a Python script in this process, and store what its named variables hold.

Usage: ``python -m r_reference.scripts.python_workspace SCRIPT FILE``, where the JSON file lists
the wanted names and is replaced by the answer.
"""

from __future__ import annotations

import ast
import json
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import pandas as pd

from r_reference import codec, values
from r_reference.errors import TransferError, described

_MAX_DEPTH = 10


def spelling(name: str) -> str:
    """What R's ``my.Fit`` and Python's ``my_fit`` have in common."""
    return name.replace(".", "_").lower()


def describe(value: Any, depth: int = 0) -> dict[str, Any]:
    """The forms of ``describe`` in ``workspace.R``, encoded."""
    if (fit := _as_fit(value)) is not None:
        return {"fit": codec.encode(fit)}
    is_nested = isinstance(value, list | tuple) and not all(map(values.is_scalar, value))
    if (isinstance(value, Mapping) or is_nested) and depth < _MAX_DEPTH:
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {"parts": {str(key): describe(part, depth + 1) for key, part in items}}
    try:
        return {"data": codec.encode(value)}
    except (TransferError, RecursionError):
        if isinstance(value, pd.DataFrame):  # One odd column must not hide the others.
            return describe(dict(value.items()), depth)
        return {"other": type(value).__name__}


def _as_fit(value: Any) -> dict[str, Any] | None:
    """Coefficients and standard errors of pyimpl's, statsmodels' and lifelines' fits."""
    if isinstance(value, pd.DataFrame | pd.Series | type | ModuleType):
        return None
    estimates: Any = getattr(value, "estimates", None)
    if hasattr(estimates, "std_error"):
        parts = {"coefficients": estimates.estimate, "std_error": estimates.std_error}
        return {name: pd.Series(part, index=estimates.names) for name, part in parts.items()}
    for estimate, std_error in ("params", "bse"), ("params_", "standard_errors_"):
        if hasattr(value, estimate) and hasattr(value, std_error):
            return {
                "coefficients": getattr(value, estimate),
                "std_error": getattr(value, std_error),
            }
    return None


def _run(script: Path) -> dict[str, Any]:
    tree = ast.parse(script.read_bytes(), str(script))
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(script)
    sys.argv, sys.path[0] = [str(script)], str(script.parent)
    in_main = _watch_main(tree, script)
    try:
        exec(compile(tree, str(script), "exec", dont_inherit=True), vars(main))
    except SystemExit as stop:
        frames = traceback.extract_tb(stop.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(script)]
        scopes = [node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.FunctionDef)]
        closing = {line for scope in scopes for line in _closing_lines(scope.body)}
        if stop.code or not closing.issuperset(lines):
            raise RuntimeError(f"it exits on line {lines[-1]}") from None
    # After `total = main()`, the result is the top-level variable, not main's own of that name.
    return {name: value for frame in in_main for name, value in frame.f_locals.items()} | vars(main)


def _watch_main(tree: ast.Module, script: Path) -> list[FrameType]:
    """A list that gets the frame of the script's ``main()``, where many ports keep results."""
    frames: list[FrameType] = []

    def watch(frame: FrameType, *_: object) -> None:
        if (frame.f_code.co_qualname, frame.f_code.co_filename) == ("main", str(script)):
            frames.append(frame)
            sys.settrace(None)

    if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in tree.body):
        sys.settrace(watch)
    return frames


def _closing_lines(body: list[ast.stmt]) -> list[int]:
    """Where a block may exit and leave nothing undone. In a loop, something always may be."""
    match body[-1:]:
        case [ast.If() as last]:
            return _closing_lines(last.body) + _closing_lines(last.orelse)
        case [ast.With() | ast.Try() as last]:
            return _closing_lines(getattr(last, "orelse", None) or last.body)
        case [ast.Expr() | ast.Raise() | ast.Return() as last]:
            return list(range(last.lineno, (last.end_lineno or last.lineno) + 1))
    return []


def _main(script: Path, file: Path) -> None:
    wanted = set(map(spelling, json.loads(file.read_text(encoding="utf-8"))))
    answer: dict[str, Any]
    try:
        variables = {
            name: describe(value) if spelling(name) in wanted else {"other": type(value).__name__}
            for name, value in list(_run(script).items())
            if not (name.startswith("_") or callable(value) or isinstance(value, ModuleType))
        }
        answer = {"variables": variables}
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == str(script)]
        answer = {"error": f"{''.join(lines[-1:])}{described(error)}"}
    file.write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
