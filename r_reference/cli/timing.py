"""The command that times pairs, tables and the harness."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Annotated, Any

import typer

from r_reference.cli.common import JsonFile, Patterns, Suites, Without, with_progress
from r_reference.errors import UsageError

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
    label: Annotated[
        str, typer.Option(help="Only pairs' benchmarks whose label matches, such as 'wide*'.")
    ] = "*",
    growth: Annotated[
        bool, typer.Option("--growth", help="Time the port alone, at ten times its large size.")
    ] = False,
    harness: Annotated[
        bool,
        typer.Option(
            "--harness",
            help="Time whole commands instead: start-up, verify, report and live calls; with "
            "patterns, fuzz for a pair, and one worker against two for a table.",
        ),
    ] = False,
    patience: Annotated[
        float, typer.Option(min=0, help="Seconds after which a side is not repeated.")
    ] = 20.0,
    without: Without = None,
    json_file: JsonFile = None,
    suites: Suites = None,
) -> None:
    """Time pairs and tables beside R and peers. Fails if answers differ, not on a missed target."""
    from r_reference.bench.jobs import Choice, growth_jobs, timing_jobs
    from r_reference.bench.waits import wait_jobs
    from r_reference.discovery import load_suites
    from r_reference.files import write_atomically
    from r_reference.pairs import Pair
    from r_reference.report.timings import show_growth, show_timings, show_waits
    from r_reference.results import python_versions
    from r_reference.suites import select
    from r_reference.tables import Table

    if harness and (growth or small or size or label != "*"):
        raise UsageError("--harness takes none of --growth, --small, --size and --label")
    loaded = load_suites(suites or ())
    chosen = select(loaded, (Pair, Table), patterns or (), without or ())
    choice = Choice(chosen, label, small, size, patience)
    found: list[Any]
    if harness:
        items = [item for _, item in chosen] if patterns else []
        key, found = "waits", _run(wait_jobs(loaded, items, suites or (), patience))
        show_waits(found)
    elif growth:
        key, found = "growth", _run(growth_jobs(choice))
        show_growth(found)
    else:
        key, found = "timings", _run(timing_jobs(choice))
        show_timings(found)
    if json_file is not None:
        document = {"format": _FORMAT, "versions": python_versions(), key: [*map(asdict, found)]}
        write_atomically(json_file, json.dumps(document, indent=1) + "\n")
    raise typer.Exit(int(key == "timings" and any(timing.problem for timing in found)))


def _run(jobs: Iterable[tuple[str, Callable[[], Any]]]) -> list[Any]:
    listed = list(jobs)
    if not listed:
        raise UsageError("nothing that is selected has such a benchmark")
    return [measure() for _, measure in with_progress(listed, [name for name, _ in listed])]
