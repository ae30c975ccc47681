"""Time a paper's table, beside R where pairs stand for its replicates."""

from __future__ import annotations

from dataclasses import replace

from r_reference.bench.clocks import one_quiet_thread, python_peak_bytes, python_seconds
from r_reference.bench.pairs import AnswersDifferError, agreeing_call
from r_reference.bench.timings import Timing
from r_reference.bridge import RSession
from r_reference.errors import UsageError
from r_reference.pairs import Benchmark
from r_reference.reproduce import reproduce
from r_reference.results import Check, Verdict
from r_reference.suites import Suite
from r_reference.tables import Table, TableRun, Workload


def time_table(
    suite: Suite, table: Table, replicates: int | None, session: RSession, patience: float
) -> Timing:
    """Time ``rparity reproduce`` with one worker; ``None`` replicates means as in the paper."""
    checks: list[Check] = []

    def call() -> None:
        checks[:] = [reproduce(suite, table, TableRun(replicates=replicates))]

    with one_quiet_thread():
        seconds = python_seconds(call, patience)
        if checks[0].verdict is Verdict.DIFFERS:
            raise AnswersDifferError(checks[0].problems()[0])
        peak = python_peak_bytes(call) if seconds < patience else None
        timing = Timing(table.name, replicates, None, seconds, python_peak_bytes=peak)
        if table.benchmark is None or replicates is None:
            return timing
        work = table.benchmark.in_r(replicates)
        r_seconds = sum(_r_seconds(suite, each, session, patience) for each in work)
    last = replicates >= table.benchmark.replicates[-1]
    pairs = ", ".join(dict.fromkeys(each.pair for each in work))
    return replace(
        timing,
        target=table.benchmark.target if last else Benchmark.DEFAULT_TARGET,
        r_seconds=r_seconds,
        notes=[f"R ran a few replicates of {pairs}, and its time is scaled"],
    )


def _r_seconds(suite: Suite, work: Workload, session: RSession, patience: float) -> float:
    pair = next((pair for pair in suite.pairs if pair.name == work.pair), None)
    if pair is None:
        raise UsageError(f"a table's benchmark names {work.pair!r}, which is no pair")
    return agreeing_call(suite, pair, work.inputs, session).seconds(patience) * work.times
