"""Three ways to find a unit's nearest free controls: on a line, in a tree, or in a table.

Each writes rows and distances, nearest first, into ``found`` and ``gaps``, and returns how many.
``taken`` holds the unit's earlier matches, padded with -1. ``lost`` is a control that it had
picked before another unit took it, or -1. Each search settles ties as MatchIt does for that kind
of distance.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.propensity.score_search import Flags, Integers, follow

# numba compiles a callee once more for every literal that it is passed.
_ZERO: Any = np.int64(0)


class Rules(NamedTuple):
    """Who may be matched to whom. All but ``widths`` have a row per unit.

    Partners share a ``stratum``. In each ``limited`` column they differ by at most the
    stratum's width, or by more than its size if it is negative. ``room`` counts the uses that a
    control has left. ``rank`` is the place in the sorted order that settles ties.
    """

    stratum: Integers
    limited: Floats
    widths: Floats
    room: Integers
    rank: Integers


class Line(NamedTuple):
    """The controls' ``rows`` by stratum and score, with -1 at both ends.

    ``slot`` is a control's place in ``rows``, and for any other unit that of the next control.
    """

    score: Floats
    reach: float
    rows: Integers
    slot: Integers
    down: Integers
    up: Integers


class Tree(NamedTuple):
    """A k-d tree of the controls. Node i has children 2i and 2i + 1; ``rows`` lists each leaf.

    The boxes from ``low`` to ``high`` span the coordinates, the limited columns and the stratum.
    """

    coordinates: Floats
    rows: Integers
    points: Floats
    low: Floats
    high: Floats
    spent: Flags
    pending: Integers
    bounds: Floats


class Table(NamedTuple):
    """``distances[slot[unit], j]`` leads to control ``rows[j]``; infinity forbids the pair."""

    distances: Floats
    rows: Integers
    slot: Integers


@kernel(allocates=False)
def _allowed(rules: Rules, unit: int, control: int, taken: Integers) -> bool:
    stratum = rules.stratum[unit]
    allowed = rules.stratum[control] == stratum
    for j in range(rules.limited.shape[1]):
        gap, width = (
            abs(rules.limited[unit, j] - rules.limited[control, j]),
            rules.widths[stratum, j],
        )
        allowed &= gap <= width if width >= 0 else gap > -width
    for j in range(len(taken)):
        allowed &= taken[j] != control
    return allowed


@kernel(allocates=False)
def _sift(found: Integers, gaps: Floats, top: int, size: int, row: int, gap: float) -> None:
    """Put an entry into the hole at ``top`` of a max-heap, by Floyd's bottom-up method."""
    hole = top
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and gaps[child + 1] >= gaps[child]
        found[hole], gaps[hole] = found[child], gaps[child]
        hole = child
    while hole > top and gaps[(hole - 1) // 2] < gap:
        parent = (hole - 1) // 2
        found[hole], gaps[hole] = found[parent], gaps[parent]
        hole = parent
    found[hole], gaps[hole] = row, gap


@kernel(allocates=False)
def _keep_nearest(found: Integers, gaps: Floats, count: int, wanted: int) -> int:
    """Sort the nearest to the front. A surplus goes through a heap, which is what orders ties."""
    if count <= wanted:
        for end in range(1, count):
            at = end
            while at > 0 and gaps[at - 1] > gaps[at]:
                found[at - 1], found[at] = found[at], found[at - 1]
                gaps[at - 1], gaps[at] = gaps[at], gaps[at - 1]
                at -= 1
        return count
    root = _ZERO
    for at in range(wanted // 2 - 1, -1, -1):
        _sift(found, gaps, at, wanted, found[at], gaps[at])
    for at in range(wanted, count):
        if gaps[at] < gaps[0]:
            _sift(found, gaps, root, wanted, found[at], gaps[at])
    for last in range(wanted - 1, 0, -1):
        row, gap = found[last], gaps[last]
        found[last], gaps[last] = found[0], gaps[0]
        _sift(found, gaps, root, last, row, gap)
    return wanted


@kernel(allocates=False)
def _next_free(line: Line, rules: Rules, links: Integers, slot: int, step: int, unit: int) -> int:
    """The first slot from here on that has room and is within the unit's reach, or 0."""
    while True:
        slot = follow(links, slot)
        row = line.rows[slot]
        if row < 0 or rules.stratum[row] != rules.stratum[unit]:
            return 0
        if rules.room[row] > 0:
            return slot if abs(line.score[row] - line.score[unit]) <= line.reach else 0
        links[slot] = slot + step


@kernel(allocates=False)
def search_line(
    line: Line,
    rules: Rules,
    unit: int,
    taken: Integers,
    lost: int,
    wanted: int,
    found: Integers,
    gaps: Floats,
) -> int:
    """Meets the controls by their number of places from the span already covered, lower first."""
    rank = rules.rank
    low = high = rank[unit]
    below, above = line.slot[unit] - 1, line.slot[unit]
    for j in range(len(taken) + 1):
        row = taken[j] if j < len(taken) else lost
        if row >= 0 and rank[row] < low:
            low, below = rank[row], line.slot[row] - 1
        elif row >= 0 and rank[row] > high:
            high, above = rank[row], line.slot[row] + 1
    down, up = _ZERO - 1, _ZERO + 1
    below = _next_free(line, rules, line.down, below, down, unit)
    above = _next_free(line, rules, line.up, above, up, unit)
    count = from_below = _ZERO
    while below or above:
        lower, upper = line.rows[below], line.rows[above]
        downwards = above == 0 or (below > 0 and low - rank[lower] <= rank[upper] - high)
        row = lower if downwards else upper
        gap = abs(line.score[row] - line.score[unit])
        nearer = 0
        for j in range(count):
            nearer += gaps[j] < gap
        if nearer < wanted and _allowed(rules, unit, row, taken):
            found[count], gaps[count] = row, gap
            count += 1
            from_below += downwards
        done = nearer >= wanted or (from_below if downwards else count - from_below) == wanted
        if downwards:
            below = 0 if done else _next_free(line, rules, line.down, below - 1, down, unit)
        else:
            above = 0 if done else _next_free(line, rules, line.up, above + 1, up, unit)
    return _keep_nearest(found, gaps, count, wanted)


@kernel(allocates=False)
def _distance_to_box(tree: Tree, rules: Rules, unit: int, node: int) -> float:
    """A lower bound on the squared distance; infinite if the node can hold no partner."""
    low, high, stratum = tree.low, tree.high, rules.stratum[unit]
    possible = (not tree.spent[node]) & (low[node, -1] <= stratum) & (stratum <= high[node, -1])
    size = tree.coordinates.shape[1]
    for j in range(rules.limited.shape[1]):
        value, width = rules.limited[unit, j], rules.widths[stratum, j]
        gap = max(low[node, size + j] - value, value - high[node, size + j])
        possible &= (width < 0) | (gap <= width)
    total = 0.0
    for j in range(size):
        value = tree.coordinates[unit, j]
        gap = max(low[node, j] - value, value - high[node, j], 0.0)
        total += gap * gap
    return total if possible else np.inf


@kernel(inline=True)
def _lateness(rank: Integers, unit: int, control: int) -> int:
    """When a walk outwards from the unit, by turns down and up, would meet the control."""
    places = rank[control] - rank[unit]
    return 2 * abs(places) + (places > 0)


@kernel(allocates=False)
def search_tree(
    tree: Tree,
    rules: Rules,
    unit: int,
    taken: Integers,
    lost: int,
    wanted: int,
    found: Integers,
    gaps: Floats,
) -> int:
    """By squared Euclidean distance. Among ties, the control most places away comes first."""
    leaves, leaf_size, size = tree.points.shape
    pending, bounds, points, rank = tree.pending, tree.bounds, tree.points, rules.rank
    pending[0], bounds[0] = 1, 0.0
    depth, count, worst = 1, 0, np.inf
    while depth:
        depth -= 1
        node = pending[depth]
        if bounds[depth] > worst or bounds[depth] == np.inf:
            continue
        if node < leaves:
            first = _distance_to_box(tree, rules, unit, 2 * node)
            second = _distance_to_box(tree, rules, unit, 2 * node + 1)
            pending[depth], bounds[depth] = 2 * node + (first <= second), max(first, second)
            pending[depth + 1], bounds[depth + 1] = pending[depth] ^ 1, min(first, second)
            depth += 2
            continue
        spent = True
        for i in range(leaf_size):
            row = tree.rows[node - leaves, i]
            if row < 0:
                continue
            spent = False
            gap = 0.0
            for j in range(size):
                difference = tree.coordinates[unit, j] - points[node - leaves, i, j]
                gap += difference * difference
            if gap > worst:
                continue
            if rules.room[row] == 0:
                tree.rows[node - leaves, i] = -1
            elif _allowed(rules, unit, row, taken):
                at, lateness = count, _lateness(rank, unit, row)
                while at > 0 and (
                    gaps[at - 1] > gap
                    or (gaps[at - 1] == gap and _lateness(rank, unit, found[at - 1]) < lateness)
                ):
                    found[at], gaps[at] = found[at - 1], gaps[at - 1]
                    at -= 1
                found[at], gaps[at] = row, gap
                count = min(count + 1, wanted)
                worst = gaps[count - 1] if count == wanted else np.inf
        while spent and node > 1:
            tree.spent[node] = True
            spent = tree.spent[node ^ 1]
            node //= 2
    return count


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
    count, worst = _ZERO, -np.inf
    for j in range(len(distances)):
        row, gap = table.rows[j], distances[j]
        if gap == np.inf or (count >= wanted and gap > worst) or rules.room[row] == 0:
            continue
        if _allowed(rules, unit, row, taken):
            found[count], gaps[count] = row, gap
            count += 1
            worst = max(worst, gap)
    return _keep_nearest(found, gaps, count, wanted)
