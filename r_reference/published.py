"""Published cells, kept as printed in a CSV file."""

from __future__ import annotations

import csv
import io
from pathlib import Path

from r_reference.files import reading
from r_reference.tables import Place

_COLUMNS = ("row", "column", "published")


def read_published(path: Path) -> dict[Place, str]:
    """Each cell's printed text by its row and column, in the file's order."""
    with reading(Path(path), "published table") as text:
        lines = [[cell.strip() for cell in line] for line in csv.reader(io.StringIO(text))]
        header, *rows = filter(any, lines)
        header = [name.lower() for name in header]
        if not set(_COLUMNS) <= set(header):
            raise ValueError(f"its header must name the columns {', '.join(_COLUMNS)}")
        cells: dict[Place, str] = {}
        for line in rows:
            if len(line) != len(header):
                raise ValueError(f"the line {','.join(line)!r} does not have {len(header)} cells")
            row, column, printed = (line[header.index(name)] for name in _COLUMNS)
            if (row, column) in cells:
                raise ValueError(f"the cell {row} | {column} stands twice")
            cells[row, column] = printed
        return cells
