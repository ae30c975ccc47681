"""Spread replicates over joblib's workers, and get them back in order."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator
from functools import cache
from itertools import islice
from typing import Any

from threadpoolctl import ThreadpoolController

from pyimpl.resampling.attempts import Attempt, attempt, collecting_warnings
from pyimpl.rng.stream import RStream

Task = tuple[Any, RStream | None]
"""What a replicate analyses, and the shared stream once that was drawn."""

Finished = tuple[list[Attempt], RStream | None]

# A batch must outlast the cost of sending it, yet keep little drawn data in memory.
_SECONDS_PER_BATCH = {"processes": 0.15, "threads": 0.02}


def run_tasks(
    analyse: Callable[[Any], Any], tasks: Iterator[Task], count: int, *, jobs: int, threads: bool
) -> Generator[Finished]:
    """Batches of attempts in order, each with the stream after its last task."""
    with _one_blas_thread(), collecting_warnings():
        # The first replicate runs here, so that the workers find its kernels compiled.
        for given, stream in tasks if jobs == 1 else islice(tasks, 1):
            yield [attempt(analyse, given)], stream
        if jobs != 1:
            yield from _in_parallel(
                analyse, tasks, count - 1, jobs, "threads" if threads else "processes"
            )


def _in_parallel(
    analyse: Callable[[Any], Any], tasks: Iterator[Task], count: int, jobs: int, prefer: str
) -> Generator[Finished]:
    import joblib

    # Without max_nbytes=None, large arrays reach workers read-only and numba compiles anew.
    pool = joblib.Parallel(
        jobs, prefer=prefer, return_as="generator", batch_size=1, max_nbytes=None
    )
    shares = 4 * joblib.effective_n_jobs(jobs)
    analysis_seconds = _SECONDS_PER_BATCH[prefer]

    def batches() -> Iterator[Any]:
        left, size = count, 1
        while left > 0:
            started = time.perf_counter()
            batch = list(islice(tasks, size))
            seconds = analysis_seconds + (time.perf_counter() - started) / size
            left -= size
            yield joblib.delayed(_run_batch)(analyse, [given for given, _ in batch], batch[-1][1])
            size = max(1, min(int(_SECONDS_PER_BATCH[prefer] / seconds), left // shares))

    for attempts, stream, seconds in pool(batches()):
        analysis_seconds = seconds / len(attempts)
        yield attempts, stream


def _run_batch(
    analyse: Callable[[Any], Any], batch: list[Any], stream: RStream | None
) -> tuple[list[Attempt], RStream | None, float]:
    started = time.perf_counter()
    with _one_blas_thread(), collecting_warnings():
        attempts = [attempt(analyse, given) for given in batch]
    return attempts, stream, time.perf_counter() - started


def _one_blas_thread() -> Any:
    """The order of a BLAS sum, and so its last bit, depends on the number of threads."""
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
