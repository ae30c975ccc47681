"""What a recording depends on, and whether that has changed since."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from r_reference import codec
from r_reference.pairs import Case, Dataset, Outcome, Pair
from r_reference.recordings import Recording
from r_reference.suites import Suite

GENERATED = "example-"
"""The prefix of recorded cases that the strategy made."""
FOUND = "fuzz-"
"""The prefix of recorded cases that fuzzing found."""
_FILE = "file:"
_TEXT_OR_COMMENT = re.compile(r"""((["'`])(?:\\.|[^\\])*?\2)|#[^\n]*""", re.DOTALL)
_OPENS = re.compile(
    r"\b(?:source|load|dget|fread|read[\w.]*)\("
    r"""(?:[^()]*?\bfile\s*=|\s*\w+\s*=)?\s*(["'])(.+?)\1"""
)


def stamped(
    suite: Suite,
    pair: Pair,
    versions: Mapping[str, str],
    cases: Sequence[tuple[Case, Outcome]],
    files_before: Collection[tuple[Path, int]] = (),
) -> Recording:
    """R's outcomes, with the checksums of the code and data behind them.

    ``files_before`` is ``opened_by(pair)`` before R ran. What R has written since is no input.
    """
    datasets = _dataset_checksums(suite, [case for case, _ in cases])
    for path, _ in sorted(opened_by(pair).intersection(files_before)):
        place = Path(os.path.relpath(path, Path(suite.folder).resolve())).as_posix()
        datasets[_FILE + place] = _file_checksum(path)
    return Recording(pair.name, pair.r_function.checksum, versions, datasets, cases)


def opened_by(pair: Pair) -> set[tuple[Path, int]]:
    """The files that the R code names as in ``source("model.R")``, and those that these name.

    Each comes with the time of its last change.
    """
    found: set[Path] = set()
    pending = [pair.r_function.source]
    while pending:
        for _, name in _OPENS.findall(_TEXT_OR_COMMENT.sub(r"\1", pending.pop())):
            is_file = os.path.isfile(name)  # noqa: PTH113 (Path's raises on an overlong name)
            if is_file and (path := Path(name).resolve()) not in found:
                found.add(path)
                if path.suffix.lower() == ".r":
                    pending.append(path.read_text(encoding="utf-8", errors="replace"))
    return {(path, path.stat().st_mtime_ns) for path in found}


def _file_checksum(path: Path) -> str:
    """The same for either line ending, which git may change on checkout."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while lines := file.readlines(2**20):
            digest.update(b"".join(lines).replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _dataset_checksums(suite: Suite, cases: Sequence[Case]) -> dict[str, str]:
    names = {v.name for case in cases for v in case.inputs.values() if isinstance(v, Dataset)}
    return {name: codec.checksum(suite.dataset(name)) for name in sorted(names)}


def staleness(suite: Suite, pair: Pair, recording: Recording) -> str:
    """Why the recording no longer stands for the pair; empty if it does."""
    if recording.pair != pair.name:
        return f"it belongs to {recording.pair}"
    if recording.r_code != pair.r_function.checksum:
        return "the R code has changed"
    if set(recording.versions) != {"R", *pair.packages}:
        return "the R packages have changed"
    cases = [case for case, _ in recording.cases]
    for name, checksum in _dataset_checksums(suite, cases).items():
        if recording.datasets.get(name) != checksum:
            return f"the data set {name} has changed"
    for name, checksum in recording.datasets.items():
        # A replay needs none of R's files, so one that is absent proves nothing.
        path = Path(suite.folder, name.removeprefix(_FILE))
        if name.startswith(_FILE) and path.is_file() and _file_checksum(path) != checksum:
            return f"{path.name}, which the R code reads, has changed"
    recorded = {case.id: case for case in cases}
    for case in pair.named_cases():
        if case.id not in recorded:
            return f"case {case.id} is not in it"
        if not _same_inputs(
            *(codec.encode(dict(sorted(c.inputs.items()))) for c in (case, recorded.pop(case.id)))
        ):
            return f"the inputs of case {case.id} have changed"
    if removed := [name for name in recorded if not name.startswith((GENERATED, FOUND))]:
        return f"case {removed[0]} is no longer declared"
    return ""


def _same_inputs(declared: Any, recorded: Any) -> bool:
    """Equal but for last bits, in which computed inputs vary between platforms."""
    if declared == recorded:
        return True
    if isinstance(declared, dict) and isinstance(recorded, dict):
        return list(declared) == list(recorded) and _same_inputs(
            [*declared.values()], [*recorded.values()]
        )
    if isinstance(declared, list) and isinstance(recorded, list):
        return len(declared) == len(recorded) and all(map(_same_inputs, declared, recorded))
    if isinstance(declared, float) and isinstance(recorded, float):
        return abs(declared - recorded) <= 1e-12 * abs(recorded)
    return False
