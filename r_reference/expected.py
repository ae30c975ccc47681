"""Expected values that R once wrote to a CSV file, as the reference of a port."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from r_reference import values
from r_reference.errors import UsageError
from r_reference.published import read_published, row_labels
from r_reference.tables import Computed, Place, Table, TableRun
from r_reference.tolerances import Close, Exact, Printed


def expected_csv(
    name: str, python: Callable[[], Any], path: str | Path, tolerance: Exact | Close | Printed
) -> Table:
    """A table whose cells ``python()`` must give, as a frame, a series or a dictionary.

    Rows align by name where the file has row names or a first column of distinct names, and
    otherwise by position; columns align by name. Under ``Printed()``, each cell must round to
    the digits in the file.
    """

    def compute(_: TableRun) -> dict[Place, Computed]:
        result = values.native(python())
        if not isinstance(result, pd.DataFrame):
            columns = {column for _, column in read_published(Path(path))}
            if len(columns) > 1:
                raise UsageError(f"{path} has several columns, so {name} must return a frame")
            result = pd.Series(result).to_frame(*columns)
        return {place: Computed(value, tolerance) for place, value in _cells(result).items()}

    return Table(
        name, title=f"expected values in {Path(path).name}", published=Path(path), compute=compute
    )


def _cells(frame: pd.DataFrame) -> dict[Place, float | str]:
    labels = values.text_labels(frame.index)
    if labels is None and frame.shape[1] > 1:
        labels = row_labels([str(cell) for cell in frame.iloc[:, 0]])
        frame = frame if labels is None else frame.iloc[:, 1:]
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
