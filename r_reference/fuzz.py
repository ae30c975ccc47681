"""Try a pair on fresh hypothesis inputs against R, and shrink what fails."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase

from r_reference import codec, recordings
from r_reference.bridge import RSession
from r_reference.errors import NO_ANSWER, MissingPackageError, UsageError
from r_reference.pairs import Case, Outcome, Pair, Values
from r_reference.results import Check, Comparison, Verdict
from r_reference.sides import concluded, judge, r_versions, run_r
from r_reference.staleness import FOUND, stamped
from r_reference.suites import Suite

_SHRINK_SECONDS = 30


class _DiffersError(Exception):
    """Tells hypothesis to shrink this example."""


def for_examples(pair: Pair, test: Callable[[Values], None], count: int, seed: int) -> None:
    """Call ``test`` on the strategy's examples, each as a recording would give it back."""
    assert pair.strategy is not None

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(pair.strategy)
    def each(inputs: Any) -> None:
        if not isinstance(inputs, Mapping):
            raise UsageError(
                f"the strategy of {pair.name} must give dictionaries of named inputs, "
                "as st.fixed_dictionaries({'x': ...}) does"
            )
        test(recordings.as_replayed(inputs))

    each()


def fuzz(
    suite: Suite,
    pair: Pair,
    session: RSession,
    *,
    examples: int = 100,
    seed: int | None = None,
    reproducers: Path | None = None,
) -> Check:
    """Compare up to ``examples`` inputs. The smallest failure is saved under ``reproducers``."""
    if pair.strategy is None:
        return suite.check(pair, not_run="the pair has no strategy")
    try:
        versions = r_versions(session, pair)
    except MissingPackageError as error:
        return suite.check(pair, not_run=str(error))
    seed = secrets.randbelow(2**31) if seed is None else seed
    search = _Search(suite, pair, session)
    faults = []
    try:
        for_examples(pair, search.attempt, examples, seed)
    except (_DiffersError, hypothesis.errors.HypothesisException) as error:
        if search.failure is None:
            faults.append(f"the strategy failed: {error}")
    if search.fault:
        faults.append(search.fault)
    refused = sum(c.output == "error" for c in search.passed)
    notes = [f"seed {seed}" + (f"; {refused} examples refused" if refused else "")]
    comparisons = search.passed + search.failed
    if search.failure is not None and reproducers is not None:
        case = search.failure[0]
        path = reproducers / f"{pair.name.replace('/', '-')}-{case.id}.json"
        recordings.save(stamped(suite, pair, versions, [search.failure]), path)
        notes.append(f"reproducer: {path}")
    return concluded(suite, pair, comparisons, faults, notes=notes, versions=versions)


class _Search:
    """Keeps what passed before the first failure, then the latest and so smallest failure."""

    def __init__(self, suite: Suite, pair: Pair, session: RSession) -> None:
        self.suite, self.pair, self.session = suite, pair, session
        self.passed: list[Comparison] = []
        self.failed: list[Comparison] = []
        self.failure: tuple[Case, Outcome] | None = None
        self.stop_at = float("inf")
        self.fault = ""

    def attempt(self, inputs: Values) -> None:
        if self.fault or time.monotonic() > self.stop_at:
            raise _DiffersError  # Ends the shrinking, which must not wait for a hanging R again.
        case = Case(FOUND + codec.checksum(inputs)[:10], inputs)
        try:
            outcome = run_r(self.session, self.pair, self.suite.resolve(inputs))
        except NO_ANSWER as error:
            self.fault = f"{case.id}: {error}"
            self.failure = self.failure or (case, Outcome(error=str(error)))
            raise _DiffersError from error
        comparisons = judge(self.suite, self.pair, case, outcome)
        if any(comparison.verdict is Verdict.DIFFERS for comparison in comparisons):
            self.failed, self.failure = comparisons, (case, outcome)
            self.stop_at = min(self.stop_at, time.monotonic() + _SHRINK_SECONDS)
            raise _DiffersError
        if self.failure is None:
            self.passed += comparisons
