"""Time a port beside R and its peers, after checking that all give the same answer."""

from __future__ import annotations

import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from threadpoolctl import threadpool_limits

from r_reference.bridge import RSession
from r_reference.compare import compare_values
from r_reference.errors import ParityError, RError
from r_reference.pairs import Benchmark, Case, Outcome, Pair, RFunction, Values
from r_reference.results import Verdict
from r_reference.sides import judge, named, r_versions, run_port
from r_reference.suites import Suite

PEER_TARGET = 2.0
_MIN_RUNS, _MAX_RUNS = 3, 25
_ENOUGH_SECONDS = 0.5
_R_TIMEOUT = 3600.0
# A peer need only be right, not repeat R's rounding.
_PEER_DIGITS = 4


@dataclass(frozen=True)
class Timing:
    """Median CPU seconds on one thread. ``problem`` says why there are none."""

    name: str
    size: int
    target: float
    python_seconds: float | None = None
    r_seconds: float | None = None
    python_peak_bytes: int | None = None
    peer_seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problem: str = ""

    @property
    def ratio(self) -> float | None:
        return (
            self.r_seconds / self.python_seconds if self.r_seconds and self.python_seconds else None
        )

    @property
    def fastest_peer(self) -> tuple[str, float] | None:
        """The fastest correct peer, and its time as a multiple of the port's."""
        if not (self.peer_seconds and self.python_seconds):
            return None
        name = min(self.peer_seconds, key=self.peer_seconds.__getitem__)
        return name, self.peer_seconds[name] / self.python_seconds

    @property
    def met(self) -> bool:
        beats_peers = self.fastest_peer is None or self.fastest_peer[1] >= PEER_TARGET
        return self.ratio is not None and self.ratio >= self.target and beats_peers


def bench(
    suite: Suite,
    pair: Pair,
    benchmark: Benchmark,
    size: int,
    session: RSession,
    *,
    patience: float = 20.0,
) -> Timing:
    """Time one size. No side is repeated once it has taken ``patience`` seconds in all."""
    r_versions(session, pair)
    target = benchmark.target if size == benchmark.sizes[-1] else Benchmark.DEFAULT_TARGET
    timing = Timing(f"{pair.name} {benchmark.label}".strip(), size, target)
    pair = replace(pair, python=benchmark.python or pair.python, r=benchmark.r or pair.r_function)
    r_size = min(size, benchmark.r_size or size)
    r_inputs = suite.resolve(benchmark.inputs(r_size))
    clock = _Clock(session, pair, patience)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reference, r_seconds = clock.in_r(pair.r_function, r_inputs)
        for found in judge(suite, pair, Case("benchmark", r_inputs), reference):
            if found.verdict is Verdict.DIFFERS:
                return replace(timing, problem=f"{found.output} differs: {found.describe()}")
        inputs = r_inputs if r_size == size else suite.resolve(benchmark.inputs(size))
        seconds = clock.in_python(pair.python, inputs)
        peak = _peak_bytes(pair.python, inputs) if seconds < patience else None
        for name, peer in benchmark.peers.items():
            try:
                timing.peer_seconds[name] = clock.peer(peer, r_inputs, reference) * size / r_size
            except ParityError as error:
                timing.notes.append(f"peer {name} is left out: {error}")
    if r_size != size:
        timing.notes.append(f"R ran {r_size} of {size}, and its time is scaled")
    return replace(
        timing, python_seconds=seconds, r_seconds=r_seconds * size / r_size, python_peak_bytes=peak
    )


@dataclass(frozen=True)
class _Clock:
    session: RSession
    pair: Pair
    patience: float

    def median(self, once: Callable[[], float], first: float) -> float:
        """The first run warms up, and counts only if it is too slow to repeat."""
        runs: list[float] = []
        while first + sum(runs) < self.patience and len(runs) < _MAX_RUNS:
            runs.append(once())
            if len(runs) >= _MIN_RUNS and sum(runs) > _ENOUGH_SECONDS:
                break
        return statistics.median(runs or [first])

    def in_python(self, function: Callable[..., Any], inputs: Values) -> float:
        def once() -> float:
            started = time.process_time()
            function(**inputs)
            return time.process_time() - started

        return self.median(once, once())

    def in_r(self, function: RFunction, inputs: Values) -> tuple[Outcome, float]:
        def call() -> Any:
            reply = self.session.call(
                function, inputs, packages=self.pair.packages, timeout=_R_TIMEOUT
            )
            if reply.error is not None:
                raise RError(reply.error)
            return reply

        first = call()
        seconds = self.median(lambda: call().cpu_seconds, first.cpu_seconds)
        return Outcome(named(first.value), first.warnings), seconds

    def peer(
        self, peer: Callable[..., Any] | RFunction, inputs: Values, reference: Outcome
    ) -> float:
        if isinstance(peer, RFunction):
            outcome, seconds = self.in_r(peer, inputs)
        else:
            outcome = run_port(peer, inputs)
            if outcome.error is not None:
                raise ParityError(outcome.error)
            seconds = self.in_python(peer, inputs)
        shared = {name: value for name, value in reference.values.items() if name in outcome.values}
        for found in compare_values(
            outcome.values, shared, self.pair.tolerance_by_output, context=reference.values
        ):
            if found.verdict is Verdict.DIFFERS and (found.digits or 0) < _PEER_DIGITS:
                raise ParityError(f"{found.output} differs: {found.describe()}")
        return seconds


def _peak_bytes(function: Callable[..., Any], inputs: Values) -> int:
    tracemalloc.start()
    try:
        function(**inputs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
