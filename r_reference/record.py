"""Run R on a pair's cases and store what it says."""

from __future__ import annotations

from collections.abc import Sequence

from r_reference import codec, recordings
from r_reference.bridge import RSession
from r_reference.errors import StoredFileError, UsageError
from r_reference.files import sole_writer
from r_reference.fuzz import for_examples
from r_reference.pairs import Case, Pair, Values
from r_reference.recordings import Recording
from r_reference.sides import r_versions, run_r
from r_reference.staleness import FOUND, GENERATED, opened_by, stamped
from r_reference.suites import Suite

# Hypothesis begins with its simplest inputs, so a wider draw is thinned out.
_DRAWN_PER_KEPT = 4


def record(suite: Suite, pair: Pair, session: RSession, *, add: Sequence[Case] = ()) -> Recording:
    """Record the named cases, examples of the strategy, and every case that fuzzing found."""
    path = suite.recording_path(pair)
    with sole_writer(path):  # Or one run would drop the case that another has just added.
        recording = _ask_r(suite, pair, session, add)
        recordings.save(recording, path)
    return recording


def _ask_r(suite: Suite, pair: Pair, session: RSession, add: Sequence[Case]) -> Recording:
    versions = r_versions(session, pair)
    named = [Case(case.id, recordings.as_replayed(case.inputs)) for case in pair.named_cases()]
    by_id = {case.id: case for case in [*named, *_examples(pair), *_found(suite, pair), *add]}
    # A named case keeps its id, even one such as "example-1".
    cases = list((by_id | {case.id: case for case in named}).values())
    if not cases:
        raise UsageError(f"pair {pair.name} has no cases and no strategy")
    files = opened_by(pair)
    outcomes = [(case, run_r(session, pair, suite.resolve(case.inputs))) for case in cases]
    return stamped(suite, pair, versions, outcomes, files)


def _examples(pair: Pair) -> list[Case]:
    if pair.strategy is None or not pair.recorded_examples:
        return []
    drawn: dict[str, Values] = {}

    def keep(inputs: Values) -> None:
        drawn[codec.checksum(inputs)] = inputs

    for_examples(pair, keep, pair.recorded_examples * _DRAWN_PER_KEPT, seed=0)
    step = max(len(drawn) // pair.recorded_examples, 1)
    kept = list(drawn.values())[::-step][: pair.recorded_examples]
    return [Case(f"{GENERATED}{number}", inputs) for number, inputs in enumerate(kept, 1)]


def _found(suite: Suite, pair: Pair) -> list[Case]:
    """The old recording's cases that nothing else could make again."""
    path = suite.recording_path(pair)
    if not path.exists():
        return []
    try:
        return [case for case, _ in recordings.load(path).cases if case.id.startswith(FOUND)]
    except StoredFileError as error:
        raise StoredFileError(f"{error}. Restore or delete the file first") from error
