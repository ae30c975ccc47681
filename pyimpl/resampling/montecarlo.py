"""The engine behind every simulation study and bootstrap."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, FitError, LimitError
from pyimpl.resampling.checkpoints import Checkpoint, Progress
from pyimpl.resampling.replicates import Replicates, Tally
from pyimpl.resampling.workers import Task, run_tasks
from pyimpl.rng.stream import RStream, Seed, as_stream

MAX_REPLICATES = 10_000_000
_SECONDS_BETWEEN_SAVES = 2.0
# However long a run grows, it works this many times longer than it saves.
_WORK_PER_SAVE = 20


def monte_carlo(
    analyse: Callable[[Any], Any],
    replicates: int,
    *,
    draw: Callable[[RStream], Any] | None = None,
    seed: Seed | Sequence[int] = None,
    jobs: int = 1,
    checkpoint: Path | str | None = None,
    progress: bool = False,
    label: str = "",
    depends_on: str = "",
    threads: bool = False,
) -> Replicates:
    """Repeat an analysis on random data. The result never depends on ``jobs``.

    With ``draw``, a replicate is ``analyse(draw(stream))`` and all draws continue one stream, as
    in R's ``set.seed(seed); replicate(n, analyse(draw()))``. Without it, a replicate is
    ``analyse(stream)`` on a stream of its own, which suits an analysis that is itself random.
    Those streams' seeds are drawn from ``seed``, or given as a list.

    Args:
        analyse: Returns a result with estimates, a number, or a dict by name of numbers,
            ``(estimate, std_error)`` pairs or one-term results. A dict may hold functions without
            arguments that give these, so that one method can fail alone. A ``FitError``,
            ``DataError``, ``LinAlgError`` or non-finite estimate counts as a failure. Warnings
            are counted, not shown.
        jobs: Workers; -1 is one per core. Inside ``joblib.parallel_config(backend="dask")``,
            any value but 1 uses the cluster.
        checkpoint: A file that is saved every few seconds, and resumed if it exists. A finished
            run can be extended by asking for more replicates.
        label: Names the progress bar, and ties a checkpoint to this run.
        depends_on: Any text that stands for the run's inputs. A checkpoint must have the same.
        threads: Prefer threads to processes, for an analysis that releases the GIL.

    >>> def mean(x):
    ...     return {"mean": (x.mean(), x.std(ddof=1) / 10)}
    >>> run = monte_carlo(mean, 400, draw=lambda stream: stream.rnorm(100), seed=1)
    >>> bool(0.92 < run.performance(0.0).loc["mean", "coverage"] < 0.98)
    True
    """
    replicates, jobs = _checked_sizes(replicates, jobs)
    if not callable(analyse) or not (draw is None or callable(draw)):
        raise ArgumentError("analyse and draw must be functions")
    if checkpoint is not None and seed is None:
        raise ArgumentError("a run with a checkpoint needs a seed, or it could not be resumed")
    source = _OwnStreams(_seeds(seed, replicates)) if draw is None else _OneStream(draw, seed)
    tally, file = Tally(), None
    if checkpoint is not None:
        identity = {"label": label, "seed": source.fingerprint(), "input": depends_on}
        file = Checkpoint(Path(checkpoint), identity)
        tally = _resume(file, source, analyse, replicates)
        file.save(Progress(tally.result(), source.stream))

    done = len(tally.rows)
    batches = run_tasks(
        analyse, source.tasks(done, replicates), replicates - done, jobs=jobs, threads=threads
    )
    next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
    with closing(batches), progress_bar(label, done, replicates, shown=progress) as show:
        for attempts, stream in batches:
            for made in attempts:
                tally.add(made)
            show(len(tally.rows), len(tally.failures))
            if file and (started := time.monotonic()) > next_save:
                file.save(Progress(tally.result(), stream))
                pause = max(_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * (time.monotonic() - started))
                next_save = time.monotonic() + pause
    result = tally.result()
    if file:
        file.save(Progress(result, source.stream))
    if not result.names:
        raise FitError(f"all {replicates} replicates failed, as in {result.failures[0].reason}")
    return result


def _checked_sizes(replicates: int, jobs: int) -> tuple[int, int]:
    replicates = checks.count(replicates, "replicates")
    if replicates > MAX_REPLICATES:
        raise LimitError(f"a run holds at most {MAX_REPLICATES:,} replicates; got {replicates:,}")
    return replicates, -1 if jobs == -1 else checks.count(jobs, "jobs (or -1 for all cores)")


@dataclass
class _OwnStreams:
    seeds: list[int]
    stream = None

    def fingerprint(self) -> str:
        return f"own streams from {self.seeds[0]}"

    def probes(self, done: int) -> dict[int, Task]:
        return {at: (RStream(self.seeds[at]), None) for at in (0, done - 1)}

    def tasks(self, start: int, stop: int) -> Iterator[Task]:
        return ((RStream(seed), None) for seed in self.seeds[start:stop])


class _OneStream:
    """Draws happen in order in this process; only the analyses travel to workers."""

    def __init__(self, draw: Callable[[RStream], Any], seed: Any) -> None:
        self.draw, self.stream = draw, as_stream(seed)

    def fingerprint(self) -> str:
        return hashlib.sha256(np.array(self.stream.random_seed, dtype="<i8").tobytes()).hexdigest()

    def probes(self, done: int) -> dict[int, Task]:
        return {0: (self.draw(self.stream.copy()), None)}

    def tasks(self, start: int, stop: int) -> Iterator[Task]:
        return ((self.draw(self.stream), self.stream.copy()) for _ in range(start, stop))


def _seeds(seed: Any, count: int) -> list[int]:
    """Distinct seeds, the first of which do not depend on how many are asked for."""
    if isinstance(seed, Sequence | np.ndarray) and not isinstance(seed, str):
        if len(seed) != count or len(set(seed)) != count:
            raise ArgumentError(f"{count} replicates need {count} distinct seeds")
        return list(seed)
    stream = as_stream(seed)
    seeds: dict[int, None] = {}
    while len(seeds) < count:
        drawn = stream.runif(count - len(seeds)) * (2**31 - 1)
        seeds.update(dict.fromkeys(drawn.astype(np.int64).tolist()))
    return list(seeds)


def _resume(
    file: Checkpoint, source: _OwnStreams | _OneStream, analyse: Callable[[Any], Any], wanted: int
) -> Tally:
    saved = file.load()
    if saved is None or not len(saved.replicates):
        return Tally()
    stored = saved.replicates
    if len(stored) > wanted:
        raise file.refusal(f"holds {len(stored)} replicates, more than the {wanted} asked for")
    # Code cannot be compared, but its results can: redo a replicate that the file holds.
    for at, task in source.probes(len(stored)).items():
        redone = Tally()
        redone.names = list(stored.names)
        [([made], _)] = run_tasks(analyse, iter([task]), 1, jobs=1, threads=False)
        redone.add(made)
        again = redone.result()
        if again.names != stored.names or not np.allclose(
            again.values[0], stored.values[at], rtol=1e-7, atol=0, equal_nan=True
        ):
            raise file.refusal(f"belongs to another analysis: replicate {at} now differs")
    if source.stream is not None:
        if saved.stream is None:
            raise file.refusal("is damaged: it lacks the random stream")
        source.stream.state[:] = saved.stream.state
    return Tally(stored)


@contextmanager
def progress_bar(
    label: str, done: int, total: int, *, shown: bool
) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the numbers finished and failed."""
    if not shown:
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[failures]}"),
    )
    with progress.Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task(label or "Replicates", total=total, completed=done, failures="")
        yield lambda finished, failures: bar.update(
            task, completed=finished, failures=f"{failures} failures" if failures else ""
        )
