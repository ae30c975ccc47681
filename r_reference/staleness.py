"""What a recording depends on, and whether that has changed since."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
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
_OPENS = re.compile(
    r"""\b(?:source|load|dget|fread|read[\w.]*)\(\s*(?:\w+\s*=\s*)?["']([^"'\n]{1,255})["']"""
)


def stamped(
    suite: Suite, pair: Pair, versions: Mapping[str, str], cases: Sequence[tuple[Case, Outcome]]
) -> Recording:
    """R's outcomes, with the checksums of the code and data behind them."""
    datasets = _dataset_checksums(suite, [case for case, _ in cases])
    for path in _opened_by(pair.r_function.source):
        place = Path(os.path.relpath(path, Path(suite.folder).resolve())).as_posix()
        datasets[_FILE + place] = _file_checksum(path)
    return Recording(pair.name, pair.r_function.checksum, versions, datasets, cases)


def _opened_by(code: str) -> list[Path]:
    """The files that R code names as in ``source("model.R")``, and those that these name."""
    found: list[Path] = []
    pending = _OPENS.findall(code)
    while pending:
        path = Path(pending.pop()).resolve()
        if path.is_file() and path not in found:
            found.append(path)
            if path.suffix.lower() == ".r":
                pending += _OPENS.findall(path.read_text(encoding="utf-8", errors="replace"))
    return sorted(found)


def _file_checksum(path: Path) -> str:
    """The same for either line ending, which git may change on checkout."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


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
