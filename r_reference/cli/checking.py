"""Commands that check pairs and tables."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from r_reference.cli.common import (
    JsonFile,
    Patterns,
    Suites,
    Verbose,
    Without,
    chosen_pairs,
    each_pair,
    finish,
    one_pair,
)
from r_reference.errors import NO_ANSWER, MissingPackageError, UsageError

commands = typer.Typer()


@commands.command()
def verify(
    patterns: Patterns = None,
    live: Annotated[
        bool, typer.Option("--live", help="Ask R now, and report where it drifted.")
    ] = False,
    without: Without = None,
    verbose: Verbose = False,
    json_file: JsonFile = None,
    suites: Suites = None,
) -> None:
    """Run the Python side on every recorded case, against R's outcome."""
    from r_reference.bridge import shared_session
    from r_reference.report.terminal import show_pairs
    from r_reference.verify import verify as verify_pair

    session = shared_session() if live else None
    chosen = chosen_pairs(suites, patterns, without)
    checks = [verify_pair(suite, pair, session) for suite, pair in each_pair(chosen)]
    show_pairs(checks, verbose=verbose)
    finish("verify --live" if live else "verify", checks, json_file)


@commands.command()
def fuzz(
    patterns: Patterns = None,
    examples: Annotated[int, typer.Option(min=1, help="Inputs to try for each pair.")] = 100,
    seed: Annotated[int | None, typer.Option(help="Repeat an earlier run.")] = None,
    reproducers: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Where failing cases go. Default: the cache folder."),
    ] = None,
    without: Without = None,
    verbose: Verbose = False,
    json_file: JsonFile = None,
    suites: Suites = None,
) -> None:
    """Try fresh hypothesis inputs against R, and shrink a failure to a reproducer."""
    from r_reference.bridge import shared_session
    from r_reference.environment import reproducer_folder
    from r_reference.fuzz import fuzz as fuzz_pair
    from r_reference.report.terminal import show_pairs

    folder = reproducers or reproducer_folder()
    checks = [
        fuzz_pair(suite, pair, shared_session(), examples=examples, seed=seed, reproducers=folder)
        for suite, pair in each_pair(chosen_pairs(suites, patterns, without))
    ]
    show_pairs(checks, verbose=verbose)
    finish("fuzz", checks, json_file)


@commands.command()
def record(
    patterns: Patterns = None,
    add: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="A reproducer from fuzz, to keep as a case of its pair."),
    ] = None,
    without: Without = None,
    suites: Suites = None,
) -> None:
    """Run R on each pair's cases, and store the inputs and its outcomes."""
    from r_reference import recordings
    from r_reference.bridge import shared_session
    from r_reference.record import record as record_pair

    added = []
    if add is not None:
        if patterns:
            raise UsageError("a reproducer names its own pair, so --add takes no pattern")
        reproducer = recordings.load(add)
        patterns, added = [reproducer.pair], [case for case, _ in reproducer.cases]
    chosen = chosen_pairs(suites, patterns, without)
    if add is not None:
        chosen = [one_pair(chosen, reproducer.pair)]
    failed = False
    for suite, pair in each_pair(chosen):
        try:
            cases = record_pair(suite, pair, shared_session(), add=added).cases
        except (MissingPackageError, *NO_ANSWER) as error:
            failed = True
            print(f"{pair.name}: not recorded: {error}")
        else:
            refusals = [outcome.error for _, outcome in cases if outcome.error is not None]
            print(f"{pair.name}: recorded {len(cases)} cases, of which R refused {len(refusals)}")
            if len(refusals) == len(cases) and pair.tolerance_by_output:
                failed = True
                print(f"{pair.name}: R gave no value to compare: {refusals[0]}")
    raise typer.Exit(int(failed))


@commands.command()
def reproduce(
    tables: Annotated[
        list[str], typer.Argument(help="Tables such as triangulation/2, or a group.")
    ],
    replicates: Annotated[
        int | None, typer.Option(min=2, help="A quick run, judged by Monte Carlo error.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Another seed, judged by Monte Carlo error.")
    ] = None,
    jobs: Annotated[
        int, typer.Option(min=1, help="Workers. The result does not depend on it.")
    ] = 1,
    checkpoint: Annotated[
        Path | None, typer.Option(file_okay=False, help="A folder from which a killed run resumes.")
    ] = None,
    csv_file: Annotated[
        Path | None,
        typer.Option("--csv", dir_okay=False, help="Write one line per cell to this file."),
    ] = None,
    without: Without = None,
    json_file: JsonFile = None,
    suites: Suites = None,
) -> None:
    """Recompute a paper's table, and show published beside computed."""
    from r_reference.discovery import load_suites
    from r_reference.files import write_atomically
    from r_reference.report.spreadsheet import cells_as_csv
    from r_reference.report.terminal import console, show_table
    from r_reference.reproduce import reproduce as reproduce_table
    from r_reference.suites import select
    from r_reference.tables import Table, TableRun

    chosen = select(load_suites(suites or ()), Table, tables, without or ())
    run = TableRun(replicates, seed, jobs, checkpoint, progress=console(stderr=True).is_terminal)
    # In a group, the options of a simulation are meant for its simulated tables.
    any_simulated = any(table.simulated for _, table in chosen)
    checks = []
    for suite, table in chosen:
        checks.append(
            reproduce_table(suite, table, run if table.simulated or not any_simulated else None)
        )
        show_table(checks[-1])
    if csv_file is not None:
        write_atomically(csv_file, cells_as_csv(checks))
    finish("reproduce", checks, json_file)


@commands.command("list")
def list_checks(patterns: Patterns = None, without: Without = None, suites: Suites = None) -> None:
    """List the pairs and the tables."""
    from r_reference.discovery import load_suites
    from r_reference.pairs import Pair
    from r_reference.report.terminal import console, grid
    from r_reference.suites import select
    from r_reference.tables import Table

    kinds: tuple[type[Pair | Table], ...] = Pair, Table
    rows = []
    for suite, item in select(load_suites(suites or ()), kinds, patterns or (), without or ()):
        if isinstance(item, Pair):
            recorded = suite.recording_path(item).exists()
            kind, about = "pair" if recorded else "pair, unrecorded", item.r_call
        else:
            kind, about = "table", item.title
        rows.append([item.name, kind, len(suite.entries_for(item)) or "", about])
    console().print(grid(["name", "kind", ">ledger", "R call or title"], rows))
