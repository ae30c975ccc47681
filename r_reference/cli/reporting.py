"""Commands that turn results and suites into documents."""

from __future__ import annotations

from dataclasses import astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from r_reference.cli.common import Suites, with_progress
from r_reference.errors import UsageError

if TYPE_CHECKING:
    from r_reference.results import Check, Run

commands = typer.Typer()

Results = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A file from --json.")]
_FORMS = (".html", ".md", ".xml", ".json")


@commands.command()
def report(
    results: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, dir_okay=False, help="Files from --json. Default: verify now."),
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            dir_okay=False,
            help="A file: .html, .md, .xml for JUnit, or .json. Default: parity-report.html.",
        ),
    ] = None,
    tables: Annotated[
        list[str] | None, typer.Option("--table", help="A simulated table to reproduce as well.")
    ] = None,
    suites: Suites = None,
) -> None:
    """Write one self-contained report for a reviewer, or JUnit XML for CI."""
    from r_reference.files import write_atomically
    from r_reference.report.documents import as_report
    from r_reference.report.junit import as_junit
    from r_reference.results import Run, tally

    outputs = outputs or [Path("parity-report.html")]
    if unknown := [path for path in outputs if path.suffix.lower() not in _FORMS]:
        raise UsageError(f"{unknown[0]} must end in one of {', '.join(_FORMS)}")
    if results and tables:
        raise UsageError(
            "--table runs a table now; with result files, add one from `rparity reproduce --json`"
        )
    run, unselected = (
        (Run.joined([*map(Run.load, results)]), [])
        if results
        else _run_now(suites or [], tables or [])
    )
    shown = replace(run, checks=[*run.checks, *unselected])
    for path in outputs:
        match path.suffix.lower():
            case ".json":
                run.save(path)
            case ".xml":
                write_atomically(path, as_junit(run))
            case form:
                write_atomically(path, as_report(shown, markdown=form == ".md"))
        print(f"Wrote {path}")
    print(f"checks: {tally(check.verdict for check in shown.checks)}")
    raise typer.Exit(0 if run.passed else 1)


def _run_now(references: list[str], patterns: list[str]) -> tuple[Run, list[Check]]:
    """Every pair and quick table, and apart from them what was not asked for and did not run.

    That is the simulations, and the tables whose every cell is declared ``Unavailable``.
    """
    from r_reference.discovery import load_suites
    from r_reference.reproduce import reproduce
    from r_reference.results import Run, Verdict
    from r_reference.suites import select
    from r_reference.tables import Table
    from r_reference.verify import verify

    suites = load_suites(references)
    asked = {table.name for _, table in select(suites, Table, patterns)} if patterns else set()
    items = [(suite, item) for suite in suites for item in suite.items]
    checks: list[Check] = []
    unselected: list[Check] = []
    for suite, item in with_progress(items, [item.name for _, item in items]):
        if not isinstance(item, Table):
            checks.append(verify(suite, item))
        elif item.name in asked or not item.simulated:
            check = reproduce(suite, item)
            private = check.comparisons and check.verdict is Verdict.NOT_RUN
            (unselected if private and item.name not in asked else checks).append(check)
        else:
            reason = f"a simulation, which runs with --table {item.name}"
            unselected.append(suite.check(item, not_run=reason))
    return Run("report", checks), unselected


@commands.command()
def diff(old: Results, new: Results) -> None:
    """Show what moved between two result files, and whether R or Python moved."""
    from r_reference.changes import changes, version_changes
    from r_reference.report.terminal import console, grid
    from r_reference.results import Run

    before, after = Run.load(old), Run.load(new)
    out = console()
    for name, (was, now) in version_changes(before, after).items():
        out.print(f"{name}: {was} -> {now}")
    if found := changes(before, after):
        out.print(
            grid(["check", "case", "output", "moved", "before", "after"], map(astuple, found))
        )
    moved = sum(change.moved != "added" for change in found)
    out.print(f"{moved} moved or removed, {len(found) - moved} added", style="bold")
    raise typer.Exit(int(moved > 0))


@commands.command()
def docs(
    folder: Annotated[Path, typer.Argument(file_okay=False)],
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; fail if a page is stale.")
    ] = False,
    suites: Suites = None,
) -> None:
    """Write the parity table, the discrepancy page and the phrasebook from the suite."""
    from r_reference.discovery import load_suites
    from r_reference.files import write_atomically
    from r_reference.report.documents import manual_pages

    pages = {folder / name: text for name, text in manual_pages(load_suites(suites or ())).items()}
    stale = [
        path
        for path, text in pages.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    ]
    for path in stale:
        if not check:
            write_atomically(path, pages[path])
        print(f"{path} is stale; run `rparity docs {folder}`" if check else f"Wrote {path}")
    raise typer.Exit(int(check and bool(stale)))
