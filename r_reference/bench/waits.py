"""Time the harness as users wait for it: whole commands, calls to R, and a second worker."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from r_reference.bench.timings import Wait
from r_reference.bridge import RSession, shared_session
from r_reference.errors import ParityError
from r_reference.pairs import Pair
from r_reference.suites import Suite
from r_reference.tables import Table

_RUNS = 5
_COLUMNS = 10

_Job = tuple[str, Callable[[], object]]


def wait_jobs(
    suites: Sequence[Suite],
    items: Sequence[Pair | Table],
    references: Sequence[str],
    patience: float,
) -> Iterator[tuple[str, Callable[[], Wait]]]:
    """The items' commands, or without items the general ones. ``references`` name the suites."""
    jobs = (
        [job for item in items for job in _item_jobs(item, references)]
        if items
        else _general_jobs(suites, references)
    )
    for name, call in jobs:
        yield name, partial(_median_wait, name, call, patience)


def _median_wait(name: str, call: Callable[[], object], patience: float) -> Wait:
    runs: list[float] = []
    while not runs or (len(runs) < _RUNS and sum(runs) < patience):
        started = time.perf_counter()
        call()
        runs.append(time.perf_counter() - started)
    return Wait(name, statistics.median(runs))


def _general_jobs(suites: Sequence[Suite], references: Sequence[str]) -> Iterator[_Job]:
    yield "import pandas, scipy.stats", partial(_python, "-c", "import pandas, scipy.stats")
    for script in filter(None, (suite.first_use for suite in suites)):
        yield "a small analysis, as a whole process", partial(_python, "-c", script)
        yield "the same on a cold compile cache", partial(_cold, script)
    yield "--help", partial(_python, "-m", "r_reference", "--help")
    yield "verify", partial(_rparity, references, "verify")
    yield "report", partial(_rparity, references, "report", "--output", "{}/report.html")
    yield "starting R", _start_r
    for rows in (100, 1_000_000):
        frame = pd.DataFrame(np.random.default_rng(1).random((rows, _COLUMNS))).add_prefix("x")
        call = partial(shared_session().value, "function(data) nrow(data)", data=frame)
        call()
        yield f"a live call with {rows:,} rows of {_COLUMNS} columns", call


def _item_jobs(item: Pair | Table, references: Sequence[str]) -> Iterator[_Job]:
    """A pair is fuzzed; a simulated table is reproduced with one worker and with two."""
    if isinstance(item, Pair) and item.strategy is not None:
        command = ["fuzz", item.name, "--examples", "100", "--seed", "1"]
        yield " ".join(command), partial(_rparity, references, *command, "--reproducers", "{}")
    elif isinstance(item, Table) and item.simulated:
        for jobs in "12":
            command = ["reproduce", item.name, "--jobs", jobs]
            yield " ".join(command), partial(_rparity, references, *command)


def _start_r() -> None:
    with RSession() as session:
        session.versions()


def _cold(script: str) -> None:
    with tempfile.TemporaryDirectory() as empty:
        _python("-c", script, variables={"NUMBA_CACHE_DIR": empty})


def _rparity(references: Sequence[str], *arguments: str) -> None:
    """``{}`` in an argument stands for a folder that is thrown away."""
    with tempfile.TemporaryDirectory() as scratch:
        placed = [each.replace("{}", scratch) for each in arguments]
        _python("-m", "r_reference", *placed, *(f"--suite={each}" for each in references))


def _python(*arguments: str, variables: Mapping[str, str] | None = None) -> None:
    finished = subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, **(variables or {})},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        output = (finished.stdout + finished.stderr).strip()[-500:]
        raise ParityError(f"`python {' '.join(arguments)}` failed, so it is not timed: {output}")
