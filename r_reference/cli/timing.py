"""The command that times pairs."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Annotated

import typer

from r_reference.cli.common import JsonFile, Patterns, Suites, Without, chosen_pairs, with_progress
from r_reference.errors import RError, UsageError, WorkerError

commands = typer.Typer()
_FORMAT = 1


@commands.command()
def bench(
    patterns: Patterns = None,
    small: Annotated[
        bool, typer.Option("--small", help="Only each benchmark's first size.")
    ] = False,
    size: Annotated[
        int | None, typer.Option(min=1, help="This size instead of the declared ones.")
    ] = None,
    patience: Annotated[
        float, typer.Option(min=0, help="CPU seconds after which a side is not repeated.")
    ] = 20.0,
    without: Without = None,
    json_file: JsonFile = None,
    suites: Suites = None,
) -> None:
    """Time the port beside R and its peers. Fails if answers differ, not if a target is missed."""
    from r_reference.bench import Timing
    from r_reference.bench import bench as time_one
    from r_reference.bridge import shared_session
    from r_reference.files import write_atomically
    from r_reference.report.terminal import show_timings
    from r_reference.results import python_versions
    from r_reference.sides import MissingPackageError

    jobs = [
        (suite, pair, benchmark, each)
        for suite, pair in chosen_pairs(suites, patterns, without)
        for benchmark in pair.benchmarks
        for each in ([size] if size else benchmark.sizes[: 1 if small else None])
    ]
    if not jobs:
        raise UsageError("no selected pair has a benchmark")
    timings = []
    for suite, pair, benchmark, each in with_progress(jobs, [job[1].name for job in jobs]):
        try:
            timings.append(
                time_one(suite, pair, benchmark, each, shared_session(), patience=patience)
            )
        except (MissingPackageError, RError, WorkerError) as error:
            timings.append(Timing(pair.name, each, benchmark.target, problem=f"not run: {error}"))
    show_timings(timings)
    if json_file is not None:
        document = {
            "format": _FORMAT,
            "versions": python_versions(),
            "timings": [*map(asdict, timings)],
        }
        write_atomically(json_file, json.dumps(document, indent=1) + "\n")
    raise typer.Exit(int(any(timing.problem for timing in timings)))
