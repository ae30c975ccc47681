"""Recompute a published table and judge each cell."""

from __future__ import annotations

import sys
from dataclasses import replace

from r_reference import ledger
from r_reference.compare import compare_values
from r_reference.errors import ParityError, StoredFileError, UsageError, described
from r_reference.published import WORDS, as_number, read_published
from r_reference.results import Check, Comparison, Verdict, any_evidence
from r_reference.suites import Suite
from r_reference.tables import Computed, Place, Table, TableRun, Unavailable
from r_reference.tolerances import Close, MonteCarlo, Printed


def reproduce(suite: Suite, table: Table, run: TableRun | None = None) -> Check:
    """Compare every published cell, in reading order, with its recomputed value."""
    run = run or TableRun()
    as_published = run.replicates is None and run.seed is None
    if not (as_published or table.simulated):
        raise UsageError(f"{table.name} is not simulated, so it takes no replicates or seed")
    published = read_published(table.published)
    notes = [] if as_published else [_departure(run)]
    try:
        computed = table.compute(replace(run, note=notes.append))
    except (ParityError, OSError):
        raise
    except (Exception, SystemExit) as error:  # The port may fail in any way.
        if isinstance(error.__cause__, OSError):  # A full disk says nothing about the numbers.
            raise StoredFileError(str(error)) from error
        fault = f"the table could not be computed: {described(error)}"
        return suite.check(table, faults=[fault], notes=notes)
    entries = suite.entries_for(table)
    comparisons = [
        ledger.explain(compare_cell(place, text, computed.get(place)), entries, in_table=True)
        for place, text in published.items()
    ]
    faults = [
        f"{row} | {column} is computed but not published"
        for row, column in computed
        if (row, column) not in published
    ]
    ran = [c for c in comparisons if c.verdict is not Verdict.NOT_RUN]
    if ran and not any_evidence(ran):
        faults.append("no value was compared: every cell is missing")
    if as_published:  # A short run may lack the power to show a known difference.
        faults += ledger.unwitnessed(entries, comparisons, in_table=True)
    return suite.check(table, comparisons=comparisons, faults=faults, notes=notes)


def _departure(run: TableRun) -> str:
    """Kept with the verdict, since few replicates agree with almost anything."""
    options = {"--replicates": run.replicates, "--seed": run.seed}
    given = " ".join(f"{name} {value}" for name, value in options.items() if value is not None)
    return f"Not the published run: {given}. Cells agree only within this run's Monte Carlo error."


def compare_cell(place: Place, printed: str, cell: Computed | Unavailable | None) -> Comparison:
    row, column = place
    if cell is None:
        return Comparison(row, column, Verdict.DIFFERS, reference=printed, mismatch="not computed")
    if isinstance(cell, Unavailable):
        return Comparison(row, column, Verdict.NOT_RUN, reference=printed, reason=cell.reason)
    expected: float | str = printed
    tolerance = cell.tolerance
    number = as_number(printed)
    if not isinstance(cell.value, str):
        expected = WORDS.get(printed, printed)
    if number and not isinstance(cell.value, str):
        sign, digits = number
        expected = float(digits)
        rounding = 0.0 if sign else 0.5 * 10.0 ** int(digits.as_tuple().exponent)
        if isinstance(tolerance, Printed) and tolerance.decimals is not None:
            rounding = 0.5 * 10.0**-tolerance.decimals
        if (sign == "<" and cell.value < expected) or (sign == ">" and cell.value > expected):
            expected = cell.value
        if isinstance(tolerance, Printed | MonteCarlo):
            spread = cell.spread if 0 < cell.spread < float("inf") else 0.0
            slack = spread * (tolerance.z if isinstance(tolerance, MonteCarlo) else 1)
            allowed = (rounding + slack) * (1 + 1e-12)
            tolerance = Close(0, allowed, reason=tolerance.reason)
    (found,) = compare_values({"cell": cell.value}, {"cell": expected}, {"cell": tolerance})
    if isinstance(expected, str) and not isinstance(cell.value, str):
        unread = f"the published {printed!r} is no plain number, such as -1234.5, <0.001 or NA"
        found = replace(found, mismatch=unread)
    if found.absolute and isinstance(expected, float):
        relative = found.absolute / abs(expected) if expected else sys.float_info.max
        found = replace(found, relative=min(relative, sys.float_info.max))
    shown = cell.value if isinstance(cell.value, str) else repr(float(cell.value))
    found = replace(found, port_checksum="", reference_checksum="")  # A cell is shown whole.
    return replace(
        found, case=row, output=column, port=shown, reference=printed, tolerance=str(cell.tolerance)
    )
