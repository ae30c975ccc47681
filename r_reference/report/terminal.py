"""A run as tables for the terminal. Users' text is never read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from r_reference.results import Check, Verdict, format_digits, format_number, tally

if TYPE_CHECKING:
    from r_reference.explain import Explanation

_COLOURS = {
    Verdict.AGREES: "green",
    Verdict.KNOWN: "yellow",
    Verdict.DIFFERS: "bold red",
    Verdict.NOT_RUN: "magenta",
}
_SHOWN_PROBLEMS = 10


def console(*, stderr: bool = False) -> Console:
    found = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not found.is_terminal:
        found.width = 200
    return found


def grid(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A plain table. A heading that begins with ``>`` aligns its column right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(
            heading.lstrip(">"), justify="right" if heading[0] == ">" else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(
            *(Text(str(cell), _COLOURS[cell] if isinstance(cell, Verdict) else "") for cell in row)
        )
    return table


def show_pairs(checks: Sequence[Check], *, verbose: bool = False) -> None:
    out = console()
    out.print(
        grid(["pair", "verdict", ">cases", ">values", ">digits", "ledger"], map(_pair_row, checks))
    )
    for check in checks:
        if verbose:
            out.print(f"\n{check.name}", style="bold")
            out.print(
                grid(
                    [
                        "output",
                        "verdict",
                        ">digits",
                        "tolerance",
                        "worst case",
                        "place",
                        "port",
                        "R",
                    ],
                    _worst_rows(check),
                )
            )
        _show_details(out, check, verbose)
    out.print(
        "\ndigits: the fewest shared with R among the outputs that agree, on each tolerance's scale"
    )
    out.print(f"pairs: {tally(check.verdict for check in checks)}", style="bold")


def _pair_row(check: Check) -> list[object]:
    known = {entry for found in check.comparisons for entry in found.discrepancies}
    return [
        check.name,
        check.verdict,
        check.case_count,
        f"{check.value_count:,}",
        format_digits(check.digits),
        min(known) if len(known) == 1 else f"{len(known)} entries" if known else "",
    ]


def _worst_rows(check: Check) -> Iterable[list[object]]:
    for c in check.worst_by_output():
        if c.digits is not None:
            yield [
                c.output,
                c.verdict,
                format_digits(c.digits),
                c.tolerance,
                c.case,
                c.place,
                c.port,
                c.reference,
            ]


def _show_details(out: Console, check: Check, verbose: bool) -> None:
    lines = check.problems()
    if not verbose and len(lines) > _SHOWN_PROBLEMS:
        lines[_SHOWN_PROBLEMS:] = [f"and {len(lines) - _SHOWN_PROBLEMS} more; --verbose shows all"]
    lines += [
        f"R has drifted from its recording: {c.case}: {c.output}: {c.describe()}"
        for c in check.drift
    ]
    if verbose:
        lines += [
            f"known: {c.case}: {c.output}: {c.describe()}" for c in check.having(Verdict.KNOWN)
        ]
    if lines or verbose:
        lines += check.notes
    if lines:
        out.print(f"\n{check.name}: {check.verdict}", style=_COLOURS[check.verdict])
        out.print("\n".join(f"  {line}" for line in lines))


def show_table(check: Check) -> None:
    """Published beside computed, cell by cell."""
    out = console()
    out.print(f"\n{check.name}: {check.title}", style="bold")
    rows = (
        [c.case, c.output, c.reference, format_number(c.port), c.verdict, c.remark]
        for c in check.comparisons
    )
    if check.comparisons:
        out.print(grid(["row", "column", ">published", ">computed", "verdict", "note"], rows))
    for line in [*check.notes, *check.faults]:
        out.print(line)
    out.print(f"{check.name} cells: {tally(c.verdict for c in check.comparisons)}", style="bold")


def show_scripts(check: Check) -> None:
    """Two scripts' variables, led by the first that diverges."""
    out = console()
    for first in check.having(Verdict.DIFFERS)[:1]:
        out.print(f"First to diverge: {first.output} (R's {first.case})", style="bold red")
        out.print(f"  Python against R: {first.describe()}\n")
    if check.comparisons:
        rows = (
            [c.output, c.case, c.verdict, format_digits(c.digits), c.describe() or c.remark]
            for c in check.comparisons
        )
        out.print(grid(["variable", "set in R on", "verdict", ">digits", "note"], rows))
    for fault in filter(None, [*check.faults, check.not_run]):
        out.print(fault, style="bold red")
    out.print(f"variables: {tally(c.verdict for c in check.comparisons)}", style="bold")


def show_translation(checks: Sequence[Check]) -> None:
    """Each of a script's calls, with its Python form and verdict."""
    out = console()
    for check in checks:
        out.print(check.name, style="bold")
        if check.title:
            out.print(f"  {check.title}")
        digits = "" if check.digits is None else f", {format_digits(check.digits)} digits"
        out.print(
            f"  {check.verdict}{digits if check.passed else ''}", style=_COLOURS[check.verdict]
        )
        for line in [*check.problems()[:_SHOWN_PROBLEMS], *check.notes]:
            out.print(f"    {line}")
    calls = [check.verdict for check in checks if check.kind == "call"]
    share = f" ({calls.count(Verdict.AGREES) / len(calls):.1%} agree)" if calls else ""
    out.print(f"\ncalls: {tally(calls)}{share}", style="bold")


def show_explanation(name: str, explanation: Explanation) -> None:
    out = console()
    first = explanation.gaps[0]
    out.print(f"{name}, case {explanation.case}: first diverges in {first.stage}", style="bold")
    if explanation.agreeing_stages:
        out.print(f"Agreeing before it: {', '.join(explanation.agreeing_stages)}")
    for gap in explanation.gaps:
        found = gap.comparison
        out.print(
            f"\n{found.output} ({gap.stage}): {found.verdict} {', '.join(found.discrepancies)}"
        )
        out.print(f"  port against R: {found.describe()}")
        for varied, spread in gap.spread.items():
            out.print(f"  R against itself, over {varied}: largest change {spread:.2g}")
        out.print(f"  {gap.reading}")
