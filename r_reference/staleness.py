"""What a recording depends on, and whether that has changed since."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from r_reference import codec
from r_reference.pairs import Case, Dataset, Outcome, Pair
from r_reference.recordings import Recording
from r_reference.suites import Suite

GENERATED = "example-"
"""The prefix of recorded cases that the strategy made."""
FOUND = "fuzz-"
"""The prefix of recorded cases that fuzzing found."""


def stamped(
    suite: Suite, pair: Pair, versions: Mapping[str, str], cases: Sequence[tuple[Case, Outcome]]
) -> Recording:
    """R's outcomes, with the checksums of the code and data behind them."""
    datasets = _dataset_checksums(suite, [case for case, _ in cases])
    return Recording(pair.name, pair.r_function.checksum, versions, datasets, cases)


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
