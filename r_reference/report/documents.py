"""The reviewer's report, and the manual's pages that derive from a suite."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from markupsafe import Markup

from r_reference.ledger import is_witness
from r_reference.results import (
    ALL_DIGITS,
    Check,
    Comparison,
    Run,
    Verdict,
    format_digits,
    format_number,
    tally,
)
from r_reference.suites import Suite

_PAGES = ("parity.md", "discrepancies.md", "phrasebook.md")


def _as_markdown(value: Any) -> str:
    """Every value is text in Markdown, as autoescaping makes it in HTML."""
    if isinstance(value, Markup):
        return str(value)
    # An underscore inside a word, and a bracket that opens no link, are plain already.
    special = r"[\\`*<|~$&#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(str(value).split()))


def _code(text: str) -> Markup:
    """A code span, inside a table's cell."""
    text = " ".join(text.split()).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return Markup(f"{fence}{padding}{text}{padding}{fence}" if text else "")


def _bound(bound: dict[str, float]) -> str:
    return " and ".join(f"{limit:g} {kind}" for kind, limit in bound.items()) or "no size"


def _render(template: str, **context: Any) -> str:
    is_html = template.endswith(".html")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__.rpartition(".")[0]),
        autoescape=is_html,
        finalize=None if is_html else _as_markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(digits=format_digits, number=format_number, code=_code, bound=_bound)
    return environment.get_template(f"{template}.jinja").render(**context).rstrip() + "\n"


def as_report(run: Run, *, markdown: bool = False) -> str:
    """One self-contained document."""
    tables = [check for check in run.checks if check.kind == "table"]
    others = [check for check in run.checks if check.kind != "table"]
    return _render(
        "report.md" if markdown else "report.html",
        run=run,
        tally=tally,
        all_digits=ALL_DIGITS,
        pairs=[check for check in others if check.comparisons],
        tables=[check for check in tables if check.comparisons],
        failed=[check for check in run.checks if check.verdict is Verdict.DIFFERS],
        not_run=[line for check in run.checks for line in _not_run(check)],
        ledger=[
            (entry, _witnesses(check, entry)) for check in run.checks for entry in check.ledger
        ],
        scatter=_scatter,
    )


def _not_run(check: Check) -> list[tuple[str, str]]:
    left: dict[str, list[str]] = {}
    for found in check.having(Verdict.NOT_RUN):
        left.setdefault(found.reason, []).append(found.output)
    lines = [
        (
            check.name,
            f"{len(outputs)} cells: {reason}"
            if check.kind == "table"
            else f"{', '.join(outputs)}: {reason}",
        )
        for reason, outputs in left.items()
    ]
    return [(check.name, check.not_run), *lines] if check.not_run else lines


def _witnesses(check: Check, entry: dict[str, Any]) -> list[Comparison]:
    return [
        found
        for found in check.comparisons
        if entry["id"] in found.discrepancies
        and is_witness(entry["witness"], found, in_table=check.kind == "table")
    ]


@dataclass(frozen=True)
class _Scatter:
    """Cells as points in the unit square, on one inverse hyperbolic sine scale for both axes."""

    points: Sequence[tuple[float, float, Comparison]]
    low: float
    high: float


def _scatter(check: Check) -> _Scatter | None:
    cells = []
    for cell in check.comparisons:
        try:
            values = float(cell.reference), float(cell.port)
        except ValueError:
            continue
        if all(map(math.isfinite, values)):
            cells.append((*values, cell))
    numbers = {number for cell in cells for number in cell[:2]}
    if len(cells) < 2 or len(numbers) < 2:
        return None
    low, high = min(numbers), max(numbers)

    def place(number: float) -> float:
        return (math.asinh(number) - math.asinh(low)) / (math.asinh(high) - math.asinh(low))

    return _Scatter([(place(x), place(y), cell) for x, y, cell in cells], low, high)


def manual_pages(suites: Sequence[Suite]) -> dict[str, str]:
    """The parity table, the discrepancies and the phrasebook, by file name."""
    context = {
        "pairs": [(pair, suite.entries_for(pair)) for suite in suites for pair in suite.pairs],
        "tables": [(table, suite.entries_for(table)) for suite in suites for table in suite.tables],
    }
    return {page: _render(page, **context) for page in _PAGES}
