"""A reproduced table as CSV, one line per cell."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence

from r_reference.results import Check


def cells_as_csv(checks: Sequence[Check]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["row", "column", "published", "computed", "verdict"])
    for check in checks:
        for cell in check.comparisons:
            row = cell.case if len(checks) == 1 else f"{check.name}: {cell.case}"
            writer.writerow(
                map(_inert, [row, cell.output, cell.reference, cell.port, cell.verdict])
            )
    return text.getvalue()


def _inert(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gets the quote that keeps it text."""
    try:
        float(cell)
    except ValueError:
        return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
    return cell
