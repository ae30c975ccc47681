"""Give each worker whole runs of one of the library's own studies."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def in_workers(runs: Sequence[Callable[[], T]], jobs: int) -> Iterator[Iterator[T]]:
    """The runs' results in order, as they finish.

    A forked worker starts at once, with its parent's kernels loaded, where a fresh one takes two
    seconds. Forking is safe only on Linux, without other threads, and for code that is known to
    use no thread pool; a user's analysis therefore never comes here.
    """
    import joblib

    if sys.platform != "linux" or threading.active_count() > 1:
        yield joblib.Parallel(jobs, return_as="generator")(joblib.delayed(run)() for run in runs)
        return
    workers = min(joblib.effective_n_jobs(jobs), len(runs))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _end_with_parent)
    try:
        futures = [pool.submit(run) for run in runs]
        yield (future.result() for future in futures)
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    """A worker that outlived a killed run would go on writing its checkpoints."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
