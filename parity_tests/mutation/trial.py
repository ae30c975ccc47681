"""Try one mutant: does ``rparity verify`` fail, and if not, does any other input show it?"""

from __future__ import annotations

import pickle
import signal
import time
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

from parity_tests.mutation.baseline import Baseline, PairRun, Reach, load_suite
from parity_tests.mutation.dependents import Definition
from parity_tests.mutation.isolation import Watchdog, in_child, plant
from parity_tests.mutation.mutants import Mutant
from r_reference.compare import compare_values
from r_reference.pairs import Outcome, Pair
from r_reference.results import Check, Verdict
from r_reference.sides import run_port
from r_reference.suites import Suite
from r_reference.tolerances import Close
from r_reference.verify import verify

_ROUNDING = {"*": Close(1e-8, atol=1e-10, reason="rounding")}
_SEARCH_SECONDS = 3


class Fate(StrEnum):
    DIFFERS = "differs"
    CRASHES = "crashes"
    HANGS = "hangs"
    SURVIVES = "survives"


class Finding(NamedTuple):
    """``evidence`` is what caught the mutant, or for a survivor an input that shows it, if any."""

    fate: Fate
    evidence: str = ""
    reached: bool = True


def try_mutant(mutant: Mutant, stale: Collection[Definition], baseline: Baseline) -> Finding:
    def reaches(reach: Reach) -> bool:
        ran = reach.lines.get(mutant.path, set())
        return not (ran.isdisjoint(mutant.lines) and reach.kernels.isdisjoint(stale))

    def promise(run: PairRun) -> tuple[bool, bool, float]:
        return not reaches(run.verified), mutant.path not in run.verified.lines, run.seconds

    # What runs on import, such as a constant or a default, may matter to any pair.
    everywhere = reaches(baseline.imported)
    ordered = sorted(baseline.pairs, key=promise)
    verified = [run for run in ordered if everywhere or reaches(run.verified)]
    explored = [run for run in ordered if reaches(run.explored)]
    explored += [run for run in verified if not reaches(run.explored)]
    if not explored:
        return Finding(Fate.SURVIVES, reached=False)

    def work() -> Iterator[Finding]:
        plant(mutant, stale)
        yield from _findings(verified, explored)

    findings, code = in_child(work)
    last = findings[-1]._replace(reached=bool(verified))
    hung = code == -signal.SIGPROF and last.fate is Fate.CRASHES
    return last._replace(fate=Fate.HANGS) if hung else last


def _findings(verified: list[PairRun], explored: list[PairRun]) -> Iterator[Finding]:
    """The last finding counts. So each step first yields what holds if the process dies in it."""
    watchdog = Watchdog()
    watchdog.allow(20)
    yield Finding(Fate.CRASHES, "the import")
    try:
        suite = load_suite()
        pairs = {pair.name: pair for pair in suite.pairs}
        for run in verified:
            watchdog.allow(_patience(run))
            yield Finding(Fate.CRASHES, run.name)
            check = verify(suite, pairs[run.name])
            if not check.passed:
                yield Finding(_fate(check), f"{run.name}: {check.problems()[0]}")
                return
    except Exception:
        return
    stop = time.process_time() + _SEARCH_SECONDS
    for run in explored:
        watchdog.allow(3 * _patience(run))
        yield Finding(Fate.SURVIVES, f"{run.name}: an unrecorded example crashes or hangs")
        if change := _first_change(suite, pairs[run.name], run):
            yield Finding(Fate.SURVIVES, f"{run.name}: {change}")
            return
        if time.process_time() > stop:
            break
    yield Finding(Fate.SURVIVES)


def _patience(run: PairRun) -> float:
    return 8 + 10 * run.seconds


def _fate(check: Check) -> Fate:
    differences = check.having(Verdict.DIFFERS)
    only_errors = differences and all(each.output == "error" and each.port for each in differences)
    return Fate.CRASHES if only_errors else Fate.DIFFERS


def _first_change(suite: Suite, pair: Pair, run: PairRun) -> str:
    for case, before in pickle.loads(run.answers):
        if change := _change(run_port(pair.python, suite.resolve(case.inputs)), before):
            return f"{case.id}: {change}"
    return ""


def _change(after: Outcome, before: Outcome) -> str:
    if before.error is not None:
        return ""
    if after.error is not None:
        return after.error
    comparisons = compare_values(after.values, before.values, _ROUNDING)
    changed = [each for each in comparisons if each.verdict is Verdict.DIFFERS]
    return f"{changed[0].output}: {changed[0].describe()}" if changed else ""
