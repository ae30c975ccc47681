"""Run an R script and its Python port unmodified, and compare their same-named variables."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from r_reference import codec, values
from r_reference.bridge import RSession
from r_reference.compare import compare_values
from r_reference.errors import NO_ANSWER
from r_reference.files import read_text
from r_reference.pairs import RFunction
from r_reference.results import Check, Comparison, Verdict, any_evidence
from r_reference.scripts import python_workspace
from r_reference.scripts.python_workspace import spelling
from r_reference.terms import r_names
from r_reference.tolerances import Tolerance

WORKSPACE_R = Path(__file__).with_name("workspace.R")
Described = Mapping[str, Any]


class _StoppedError(Exception):
    """A script did not reach its end."""


def compare_scripts(
    r_script: Path,
    python_script: Path,
    tolerance: Tolerance,
    session: RSession,
    *,
    timeout: float,
    without: Sequence[str] = (),
) -> Check:
    """Comparisons come in the order in which R last changed each variable."""
    check = Check(
        f"{r_script.name} against {python_script.name}", "scripts", versions=session.versions()
    )
    try:
        in_r = _run_r(r_script, session, timeout)
        in_python = _run_python(python_script, [variable["name"] for variable in in_r], timeout)
    except _StoppedError as error:
        return replace(check, faults=[str(error)])
    lines = {variable["name"]: f"line {variable['line']}" for variable in in_r}
    theirs = {variable["name"]: variable["value"] for variable in in_r}
    walk = _Walk(tolerance, without)
    comparisons = [
        replace(found, case=lines.get(name, ""))
        for name, port, reference in _by_name(in_python, theirs)
        for found in walk.compare(name, port, reference)
    ]
    if walk.unchecked:
        not_run = (
            f"numbers went unchecked in {', '.join(walk.unchecked)}; "
            "assign them to plain variables, or leave them out with --without"
        )
        check = replace(check, not_run=not_run)
    if not any_evidence(comparisons):
        fault = "nothing was compared: give the results the same names in both scripts"
        check = replace(check, faults=[fault])
    return replace(check, comparisons=comparisons)


def _run_r(script: Path, session: RSession, timeout: float) -> list[dict[str, Any]]:
    inputs = {"code": read_text(script, "R script"), "directory": str(Path.cwd())}
    try:
        reply = session.call(RFunction("workspace", files=[WORKSPACE_R]), inputs, timeout=timeout)
    except NO_ANSWER as error:
        raise _StoppedError(f"{script} stopped early: {error}") from error
    if reply.error is not None:
        raise _StoppedError(f"{script} stopped early: {reply.error}")
    return list(reply.value)


def _run_python(script: Path, names: list[str], timeout: float) -> dict[str, Described]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "variables.json")
        file.write_text(json.dumps(names), encoding="utf-8")
        try:
            process = subprocess.run(
                [sys.executable, "-m", python_workspace.__name__, script.absolute(), file],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=os.environ | {"MPLBACKEND": "Agg"},
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise _StoppedError(f"{script} did not finish within {timeout:g} s") from None
        answer = json.loads(file.read_text(encoding="utf-8"))
    if answer == names:
        raise _StoppedError(f"{script} stopped early: Python quit (status {process.returncode})")
    if "error" in answer:
        raise _StoppedError(f"{script} stopped early: {answer['error']}")
    return {name: _decoded(value) for name, value in answer["variables"].items()}


def _by_name(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Pair equal names; then names that differ only in case and dots, where that is unambiguous."""
    left = {name: value for name, value in ours.items() if name not in theirs}
    for name, reference in theirs.items():
        alike = [other for other in left if spelling(other) == spelling(name)]
        rivals = [
            other for other in theirs if other not in ours and spelling(other) == spelling(name)
        ]
        if name not in ours and len(alike) == len(rivals) == 1:
            yield name, left.pop(alike[0]), reference
        else:
            yield name, ours.get(name), reference
    for name, port in left.items():
        yield name, port, None


@dataclass
class _Walk:
    """``unchecked`` gathers the names that both scripts use, but only one for plain numbers."""

    tolerance: Tolerance
    without: Sequence[str]
    unchecked: list[str] = field(default_factory=list)

    def compare(
        self, name: str, port: Described | None, reference: Described | None
    ) -> Iterator[Comparison]:
        if any(fnmatchcase(name, pattern) for pattern in self.without):
            yield Comparison("", name, Verdict.NOT_RUN, reason="left out by --without")
        elif port is None or reference is None or "other" in port or "other" in reference:
            if (reference or {}).get("other") != "function":
                yield Comparison("", name, Verdict.NOT_RUN, reason=_why_not(port, reference))
                if port and reference and (_has_numbers(port) or _has_numbers(reference)):
                    self.unchecked.append(name)
        elif (ours := _parts(port)) is not None and (theirs := _parts(reference)) is not None:
            yield from _unlike(name, ours, theirs)
            for key, own, other in _by_name(ours, theirs):
                yield from self.compare(f"{name}.{key}", own, other)
        else:
            yield from _compare_plain(name, _plain(port), _plain(reference), self.tolerance)


def _has_numbers(described: Described) -> bool:
    """Not so the text that stands for a formula or a family."""
    ((form, content),) = described.items()
    if form == "parts":
        return any(map(_has_numbers, content.values()))
    return form != "other" and not isinstance(content, str | None)


def _parts(described: Described) -> Mapping[str, Described] | None:
    """A list's elements, a fit's estimates or a frame's columns."""
    ((form, content),) = described.items()
    if form == "parts":
        return dict(content)
    is_frame = isinstance(content, pd.DataFrame) and not values.is_matrix(content)
    if form == "fit" or (is_frame and content.columns.is_unique):
        return {str(key): {"data": part} for key, part in content.items()}
    return None


def _unlike(name: str, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[Comparison]:
    """Each side may keep helpers of its own in a list or frame, but not wholly other contents."""
    mismatch = ""
    if all(key.isdigit() for key in (*ours, *theirs)) and len(ours) != len(theirs):
        mismatch = f"{len(ours)} elements against {len(theirs)}"
    elif (ours or theirs) and not {*map(spelling, ours)} & {*map(spelling, theirs)}:
        mismatch = f"no name in common: {[*ours][:5]} against {[*theirs][:5]}"
    if mismatch:
        yield Comparison("", name, Verdict.DIFFERS, mismatch=mismatch)


def _why_not(port: Described | None, reference: Described | None) -> str:
    if port is None or reference is None:
        return f"only in {'R' if port is None else 'Python'}"
    side, kind = ("R", reference["other"]) if "other" in reference else ("Python", port["other"])
    return f"{side}'s {kind} cannot be compared; assign its numbers to a variable"


def _decoded(described: Described) -> Described:
    ((form, content),) = described.items()
    if form == "parts":
        return {form: {key: _decoded(part) for key, part in content.items()}}
    return {form: codec.decode(content)}


def _plain(described: Described) -> Any:
    ((form, content),) = described.items()
    return {key: _plain(part) for key, part in content.items()} if form == "parts" else content


def _compare_plain(
    name: str, port: Any, reference: Any, tolerance: Tolerance
) -> Iterator[Comparison]:
    if all(isinstance(side, pd.Series | pd.DataFrame) for side in (port, reference)):
        labels = [label for axis in reference.axes for label in values.text_labels(axis) or ()]
        if not {label for axis in port.axes for label in axis} <= set(labels):
            port = r_names(port, like=labels)
    yield from compare_values({name: port}, {name: reference}, {"*": tolerance})
