"""Check a pair on its recorded cases, against the recording or against R now."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from r_reference import ledger, recordings
from r_reference.bridge import RSession
from r_reference.compare import compare_outcomes
from r_reference.errors import NO_ANSWER, MissingPackageError, StoredFileError
from r_reference.pairs import Case, Outcome, Pair
from r_reference.recordings import Recording
from r_reference.results import Check, Comparison, Verdict
from r_reference.sides import concluded, judge, r_versions, run_r
from r_reference.staleness import staleness
from r_reference.suites import Suite


def verify(suite: Suite, pair: Pair, session: RSession | None = None) -> Check:
    """Replay a pair's recording; with a session, ask R again instead."""
    path = suite.recording_path(pair)
    try:
        recording = recordings.load(path) if path.exists() else None
    except StoredFileError as error:
        return suite.check(pair, faults=[str(error)])
    if recording is not None and (stale := staleness(suite, pair, recording)):
        return suite.check(
            pair,
            faults=[f"stale recording: {stale}; run `rparity record {pair.name}`"],
        )
    if session is not None:
        return _live(suite, pair, recording, session)
    if recording is None:
        return suite.check(pair, not_run=f"no recording; run `rparity record {pair.name}`")
    return _judge_all(suite, pair, recording.cases, versions=dict(recording.versions))


def _live(suite: Suite, pair: Pair, recording: Recording | None, session: RSession) -> Check:
    try:
        versions = r_versions(session, pair)
    except MissingPackageError as error:
        return suite.check(pair, not_run=str(error))
    recorded = {case.id: outcome for case, outcome in recording.cases} if recording else {}
    answered, faults, drift = [], [], []
    for case in [case for case, _ in recording.cases] if recording else pair.named_cases():
        try:
            outcome = run_r(session, pair, suite.resolve(case.inputs))
        except NO_ANSWER as error:
            faults.append(f"{case.id}: {error}")
            continue
        answered.append((case, outcome))
        if case.id in recorded:
            moved = compare_outcomes(pair, case.id, outcome, recorded[case.id], port_is_r=True)
            drift += [c for c in moved if c.verdict is Verdict.DIFFERS and not _same_text(c)]
    return _judge_all(suite, pair, answered, faults, versions=versions, drift=drift)


def _same_text(comparison: Comparison) -> bool:
    """R repeating an undeclared warning or error has not drifted."""
    return comparison.output in {"warnings", "error"} and comparison.port == comparison.reference


def _judge_all(
    suite: Suite,
    pair: Pair,
    cases: Sequence[tuple[Case, Outcome]],
    faults: Sequence[str] = (),
    **more: Any,
) -> Check:
    comparisons = [c for case, outcome in cases for c in judge(suite, pair, case, outcome)]
    faults = faults or ledger.unwitnessed(suite.entries_for(pair), comparisons)
    return concluded(suite, pair, comparisons, faults, **more)
