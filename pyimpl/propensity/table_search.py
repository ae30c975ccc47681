"""The nearest free controls by a matrix of distances."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.propensity.searches import ZERO, Rules, is_allowed, keep_nearest
from pyimpl.propensity.sorting import Flags, Integers


class Table(NamedTuple):
    """``distances[slot[unit], j]`` leads to control ``rows[j]``; infinity forbids the pair."""

    distances: Floats
    rows: Integers
    slot: Integers


def build_table(distances: Floats, focal: Flags) -> Table:
    """``distances`` has a row per focal unit and a column per other unit."""
    return Table(np.array(distances, order="C"), np.flatnonzero(~focal), np.cumsum(focal) - 1)


@kernel(allocates=False)
def search_table(
    table: Table,
    rules: Rules,
    unit: int,
    taken: Integers,
    lost: int,
    wanted: int,
    found: Integers,
    gaps: Floats,
) -> int:
    """Meets the controls in row order."""
    distances = table.distances[table.slot[unit]]
    count, worst = ZERO, -np.inf
    for j in range(len(distances)):
        row, gap = table.rows[j], distances[j]
        if gap == np.inf or (count >= wanted and gap > worst) or rules.room[row] == 0:
            continue
        if is_allowed(rules, unit, row, taken):
            found[count], gaps[count] = row, gap
            count += 1
            worst = max(worst, gap)
    return keep_nearest(found, gaps, count, wanted)
