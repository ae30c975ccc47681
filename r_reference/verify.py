"""Check a pair on its recorded cases, against the recording or against R now."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from r_reference import codec, ledger, recordings
from r_reference.bridge import RSession
from r_reference.compare import compare_outcomes
from r_reference.errors import RError, StoredFileError, TransferError, WorkerError
from r_reference.pairs import Case, Dataset, Outcome, Pair
from r_reference.recordings import Recording
from r_reference.results import Check, Comparison, Verdict
from r_reference.sides import MissingPackageError, judge, r_versions, run_r, vacuous
from r_reference.suites import Suite

GENERATED = "example-"
"""The prefix of recorded cases that the strategy made."""
FOUND = "fuzz-"
"""The prefix of recorded cases that fuzzing found."""


def verify(suite: Suite, pair: Pair, session: RSession | None = None) -> Check:
    """Replay a pair's recording; with a session, ask R again instead."""
    path = suite.recording_path(pair)
    try:
        recording = recordings.load(path) if path.exists() else None
    except StoredFileError as error:
        return replace(suite.blank_check(pair), faults=[str(error)])
    if recording is not None and (stale := staleness(suite, pair, recording)):
        return replace(
            suite.blank_check(pair),
            faults=[f"stale recording: {stale}; run `rparity record {pair.name}`"],
        )
    if session is not None:
        return _live(suite, pair, recording, session)
    if recording is None:
        return replace(
            suite.blank_check(pair), not_run=f"no recording; run `rparity record {pair.name}`"
        )
    return _judge_all(suite, pair, recording.cases, dict(recording.versions))


def _live(suite: Suite, pair: Pair, recording: Recording | None, session: RSession) -> Check:
    try:
        versions = r_versions(session, pair)
    except MissingPackageError as error:
        return replace(suite.blank_check(pair), not_run=str(error))
    recorded = {case.id: outcome for case, outcome in recording.cases} if recording else {}
    answered, faults, drift = [], [], []
    for case in [case for case, _ in recording.cases] if recording else pair.named_cases():
        try:
            outcome = run_r(session, pair, suite.resolve(case.inputs))
        except (WorkerError, RError, TransferError) as error:
            faults.append(f"{case.id}: {error}")
            continue
        answered.append((case, outcome))
        if case.id in recorded:
            moved = compare_outcomes(pair, case.id, outcome, recorded[case.id], port_is_r=True)
            drift += [c for c in moved if c.verdict is Verdict.DIFFERS and not _same_text(c)]
    return _judge_all(suite, pair, answered, versions, faults, drift)


def _same_text(comparison: Comparison) -> bool:
    """R repeating an undeclared warning or error has not drifted."""
    return comparison.output in {"warnings", "error"} and comparison.port == comparison.reference


def _judge_all(
    suite: Suite,
    pair: Pair,
    cases: Sequence[tuple[Case, Outcome]],
    versions: dict[str, str],
    faults: Sequence[str] = (),
    drift: Sequence[Comparison] = (),
) -> Check:
    comparisons = [c for case, outcome in cases for c in judge(suite, pair, case, outcome)]
    faults = faults or vacuous(pair, comparisons) + ledger.unwitnessed(
        suite.entries_for(pair), comparisons
    )
    return replace(
        suite.blank_check(pair),
        comparisons=comparisons,
        faults=faults,
        drift=drift,
        versions=versions,
    )


def dataset_checksums(suite: Suite, cases: Sequence[Case]) -> dict[str, str]:
    names = {v.name for case in cases for v in case.inputs.values() if isinstance(v, Dataset)}
    return {name: codec.checksum(codec.encode(suite.dataset(name))) for name in sorted(names)}


def staleness(suite: Suite, pair: Pair, recording: Recording) -> str:
    """Why the recording no longer stands for the pair; empty if it does."""
    if recording.pair != pair.name:
        return f"it belongs to {recording.pair}"
    if recording.r_code != pair.r_function.checksum:
        return "the R code has changed"
    if set(recording.versions) != {"R", *pair.packages}:
        return "the R packages have changed"
    cases = [case for case, _ in recording.cases]
    for name, checksum in dataset_checksums(suite, cases).items():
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
