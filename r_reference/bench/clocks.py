"""CPU time and peak memory of one call, measured alike in Python and in R."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from threadpoolctl import threadpool_limits

from r_reference.bridge import Reply, RSession
from r_reference.errors import RError
from r_reference.pairs import Outcome, RFunction, Values
from r_reference.sides import named

_MIN_RUNS, _MAX_RUNS = 3, 5
_ENOUGH_SECONDS = 0.5
# Short calls are timed in a loop this long, since R's own clock counts milliseconds.
_BATCH_SECONDS = 0.04
# A first call this long cannot be mostly loading packages.
_LONGEST_WARM_UP = 20.0
_R_TIMEOUT = 3600.0

# R compiles a function on its second call, which must not count against it.
_R_BATCH = """f(...); f(...)
  started <- proc.time()
  for (i in seq_len({count})) f(...)
  sum((proc.time() - started)[1:2])"""
# A cons cell has 56 bytes, and a vector cell 8.
_R_PEAK = """before <- gc(reset = TRUE)[, "used"]
  f(...)
  sum((gc()[, "max used"] - before) * c(56, 8))"""


@contextlib.contextmanager
def one_quiet_thread() -> Iterator[None]:
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def python_seconds(call: Callable[[], object], patience: float) -> float:
    def batch(count: int) -> float:
        started = time.process_time()
        for _ in range(count):
            call()
        return time.process_time() - started

    return _median_seconds(batch, batch(1), patience)


def python_peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@dataclass(frozen=True)
class RCall:
    """An R function on given inputs. Its time and memory leave out moving the data."""

    session: RSession
    function: RFunction
    inputs: Values
    packages: Sequence[str]

    @property
    def outcome(self) -> Outcome:
        return Outcome(named(self._first.value), self._first.warnings)

    def seconds(self, patience: float) -> float:
        def batch(count: int) -> float:
            if count == 1:
                return self._run(self.function).cpu_seconds
            return float(self._around(_R_BATCH.format(count=count)))

        return _median_seconds(batch, self._first.cpu_seconds, patience)

    def peak_bytes(self) -> int:
        """How far R's heap rose, with the garbage that it held but without C's own memory."""
        return int(self._around(_R_PEAK))

    @cached_property
    def _first(self) -> Reply:
        return self._run(self.function)

    def _around(self, body: str) -> float:
        code = f"(function(f) function(...) {{\n{body}\n}})({{\n{self.function.code}\n}})"
        return self._run(RFunction(code, files=self.function.files)).value

    def _run(self, function: RFunction) -> Reply:
        reply = self.session.call(function, self.inputs, packages=self.packages, timeout=_R_TIMEOUT)
        if reply.error is not None:
            raise RError(reply.error)
        return reply


def _median_seconds(batch: Callable[[int], float], first: float, patience: float) -> float:
    """The first call warms up, and counts only if it is too slow to repeat."""
    if first >= max(patience, _LONGEST_WARM_UP):
        return first
    second = batch(1)
    count = math.ceil(_BATCH_SECONDS / max(second, 1e-6))
    runs = [second] if count == 1 else [batch(count)]
    while sum(runs) < patience and len(runs) < _MAX_RUNS:
        if len(runs) >= _MIN_RUNS and sum(runs) > _ENOUGH_SECONDS:
            break
        runs.append(batch(count))
    return statistics.median(runs) / count
