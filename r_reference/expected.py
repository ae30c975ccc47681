"""Expected values that R once wrote to a CSV file, as the reference of a port."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from r_reference import values
from r_reference.errors import UsageError
from r_reference.published import as_number, read_with_row_names, row_labels
from r_reference.tables import Computed, Place, Table, TableRun
from r_reference.tolerances import Close, Exact, Printed


def expected_csv(
    name: str, python: Callable[[], Any], path: str | Path, tolerance: Exact | Close | Printed
) -> Table:
    """A table whose cells ``python()`` must give, as a frame, a series or a dictionary.

    Rows align by name where the file has row names or a first column of distinct names, and
    otherwise by position; columns align by name. Under ``Printed()``, each cell must round to
    the digits in the file, with the trailing zeros that R leaves out restored.
    """

    def compute(_: TableRun) -> dict[Place, Computed]:
        published, row_names = read_with_row_names(Path(path))
        result = values.native(python())
        if not isinstance(result, pd.DataFrame):
            columns = {column for _, column in published}
            if len(columns) > 1:
                raise UsageError(f"{path} has several columns, so {name} must return a frame")
            result = pd.Series(result).to_frame(*columns)
        by_cell = {}
        if isinstance(tolerance, Printed) and tolerance.decimals is None:
            by_cell = {at: replace(tolerance, decimals=n) for at, n in _decimals(published).items()}
        cells = _cells(result, row_names)
        return {at: Computed(value, by_cell.get(at, tolerance)) for at, value in cells.items()}

    return Table(
        name, title=f"expected values in {Path(path).name}", published=Path(path), compute=compute
    )


def _decimals(published: Mapping[Place, str]) -> dict[Place, int]:
    """Each number's decimals before R dropped its zeros: beside 4.25, a 2 stands for 2.00.

    A column was rounded either to its most decimals or to its most significant digits, and the
    coarser of the two counts. A column of whole numbers takes them from the whole file.
    """
    read = {at: as_number(text) for at, text in published.items()}
    numbers = {at: number[1] for at, number in read.items() if number and not number[0]}
    shapes = {at: (-int(n.as_tuple().exponent), n.as_tuple().digits) for at, n in numbers.items()}
    if not shapes or any(decimals > 0 and not digits[-1] for decimals, digits in shapes.values()):
        return {}  # A file that has a trailing zero has lost none.
    most: dict[str | None, tuple[int, int]] = {}
    for (_, column), (decimals, digits) in shapes.items():
        for group in column, None:
            before = most.get(group, (decimals, 0))
            most[group] = max(before[0], decimals), max(before[1], len(digits))
    restored = {}
    for at, number in numbers.items():
        decimals, significant = most[at[1] if most[at[1]][0] > 0 else None]
        restored[at] = min(decimals, significant - 1 - number.adjusted())
    return restored


def _cells(frame: pd.DataFrame, row_names: list[str]) -> dict[Place, float | str]:
    labels = values.text_labels(frame.index)
    keys = values.index_keys(frame.index)
    if labels is None and keys is not None and sorted(keys) == sorted(row_names):
        labels = keys
    if labels is None and frame.shape[1] > 1:
        labels = row_labels([str(cell) for cell in frame.iloc[:, 0]])
        frame = frame if labels is None else frame.iloc[:, 1:]
    if labels is None and len(frame) == len(row_names) and all(map(str.isdigit, row_names)):
        labels = row_names
    rows = labels or [str(number) for number in range(1, len(frame) + 1)]
    cells = {
        (row, str(name)): _cell(value)
        for name, column in frame.items()
        for row, value in zip(rows, values.with_none(column), strict=True)
    }
    if len(cells) < frame.size:
        raise UsageError("the port's result repeats a row or column name")
    return cells


def _cell(value: Any) -> float | str:
    if value is None:
        return float("nan")
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number else values.level_label(value)
