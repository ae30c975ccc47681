"""Published or expected cells, kept as text in a CSV file as R or a spreadsheet saves it."""

from __future__ import annotations

import csv
import io
import math
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from r_reference.files import reading
from r_reference.tables import Place

WORDS = {"": math.nan, "NA": math.nan, "NaN": math.nan, "Inf": math.inf, "-Inf": -math.inf}
WORDS |= {word.lower(): WORDS[word] for word in ("NaN", "Inf", "-Inf")}  # As Python writes them.
_NUMBER = re.compile(r"([<>]?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)")
_LONG_FORM = ("row", "column", "published")
_DECIMAL_COMMA = re.compile(r"[<>]?\s*[-−+]?\d*,\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[<>]?\s*[-−+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-−+]?[1-9]\d{0,2},\d{3}")


def read_published(path: Path) -> dict[Place, str]:
    """Each cell's text by its row and column, in the file's order."""
    return read_with_row_names(path)[0]


def read_with_row_names(path: Path) -> tuple[dict[Place, str], list[str]]:
    """The cells, and the rows' names. Where the file gives none, the cells' rows count from 1."""
    with reading(Path(path), "table") as text:
        separator, (header, *rows) = _split(text)
        lowered = [name.lower() for name in header]
        if set(_LONG_FORM) <= set(lowered):
            triples = [[row[lowered.index(name)] for name in _LONG_FORM] for row in rows]
            names = list(dict.fromkeys(row for row, _, _ in triples))
        else:
            triples, names = _unfold(header, rows)
        cells: dict[Place, str] = {}
        for row, column, printed in triples:
            if (row, column) in cells:
                raise ValueError(f"the cell {row} | {column} stands twice")
            cells[row, column] = printed
        return _with_decimal_points(cells, separator), names


def _split(text: str) -> tuple[str, list[list[str]]]:
    """The separator, and the lines from the header on, all of one length."""
    text = re.sub(r"\Asep=.\n", "", text)  # A hint to Excel.
    readings = {
        separator: [
            cells
            for line in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            if any(cells := [cell.strip() for cell in line])
        ]
        for separator in "\t;,"
    }
    # A comma may be a decimal mark, so it separates only where nothing else splits the last line.
    separator = next((s for s, lines in readings.items() if lines and _is_split(lines[-1])), ",")
    lines = readings[separator]
    width = max((at for line in lines for at, cell in enumerate(line, 1) if cell), default=0)
    while _is_title(lines, width):
        del lines[0]
    if len(lines) < 2:
        raise ValueError("it needs a header and at least one row")
    if len(lines[0]) + 1 == len(lines[1]):  # R's write.table gives the row names no heading.
        lines[0].insert(0, "")
    for line in lines:
        if len(line) != len(lines[0]):
            raise ValueError(
                f"the line {separator.join(line)!r} has {len(line)} cells, "
                f"and the header {len(lines[0])}"
            )
    filled = [at for at in range(len(lines[0])) if any(line[at] for line in lines)]
    lines = [[line[at] for at in filled] for line in lines]
    _check_header(lines)
    return separator, lines


def _check_header(lines: Sequence[Sequence[str]]) -> None:
    header, first, *rest = lines
    if "" in header[1:]:
        raise ValueError(
            f"column {header.index('', 1) + 1} has no heading in {header}; "
            "the header must be one line that names each column"
        )
    if len(header) == 1 and rest and not _is_number(first[0]) and _is_number(rest[-1][0]):
        raise ValueError(
            f"both {header[0]!r} and {first[0]!r} stand above its numbers; keep one heading"
        )


def _is_split(line: Sequence[str]) -> bool:
    """A semicolon inside quoted text is no separator: splitting there strands a quote each side."""
    return len(line) > 1 and sum(cell.count('"') % 2 for cell in line) < 2


def _is_title(lines: Sequence[Sequence[str]], width: int) -> bool:
    """Whether the first line is one, in a table of ``width`` columns."""
    if len(lines) < 3 or any(lines[0][1:]):
        return False
    # Alone above two columns, it could also be write.table's heading of the second.
    return width > 2 or (width == 2 and not _is_number(lines[1][:2][-1]))


def as_number(text: str) -> tuple[str, Decimal] | None:
    """A cell such as ``0.050`` or ``<0.001``: its sign of inequality, if any, and its digits."""
    match = _NUMBER.fullmatch(text.replace("−", "-"))
    if not match or Decimal(match[2]).adjusted() > sys.float_info.max_10_exp:
        return None
    return match[1], Decimal(match[2])


def _is_number(text: str) -> bool:
    return bool(text) and (text in WORDS or as_number(text.replace(",", ".")) is not None)


def row_labels(first_column: Sequence[str]) -> list[str] | None:
    """A first column of distinct names labels the rows. So do groups such as <65 and >65."""
    distinct = len(set(first_column)) == len(first_column) and all(first_column)
    are_groups = all(cell.startswith(("<", ">")) for cell in first_column)
    are_names = are_groups or not all(map(_is_number, first_column))
    return list(first_column) if distinct and are_names else None


def _unfold(header: list[str], rows: list[list[str]]) -> tuple[list[list[str]], list[str]]:
    """A row, a column and a text for each cell; and the rows' names, if they have any."""
    numbers: list[str] = []
    if not header[0] and all(row[0].isdigit() for row in rows):  # Row numbers, or groups 4, 6, 8
        header, numbers, rows = header[1:], [row[0] for row in rows], [row[1:] for row in rows]
    first = [row[0] for row in rows]
    labels = (row_labels(first) if len(header) > 1 else None) if header[0] else first
    start = 0 if labels is None else 1
    names = labels or (numbers if len(set(numbers)) == len(rows) else [])
    triples = [
        [label, column, cell]
        for label, row in zip(names or map(str, range(1, len(rows) + 1)), rows, strict=True)
        for column, cell in zip(header[start:], row[start:], strict=True)
    ]
    return triples, names


def _with_decimal_points(cells: dict[Place, str], separator: str) -> dict[Place, str]:
    commas = [text for text in cells.values() if _DECIMAL_COMMA.fullmatch(text)]
    points = [text for text in cells.values() if _DECIMAL_POINT.fullmatch(text)]
    if commas and (points or (separator != ";" and all(map(_THOUSANDS.fullmatch, commas)))):
        raise ValueError(
            f"in {commas[0]!r} the comma could mark decimals or thousands; "
            "save all numbers with a decimal point and no thousands separator"
        )
    return {
        place: text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
        for place, text in cells.items()
    }
