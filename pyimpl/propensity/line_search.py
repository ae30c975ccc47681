"""The nearest free controls on a score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.propensity.score_search import follow
from pyimpl.propensity.searches import ZERO, Rules, is_allowed, keep_nearest
from pyimpl.propensity.sorting import Integers, by_code
from pyimpl.propensity.tree_search import Tree, build_tree, search_ranks

# After so many forbidden controls in a row, asking the tree is quicker than walking on.
_LONGEST_WALK = 100


class Line(NamedTuple):
    """The controls' ``rows`` by stratum and score, with -1 at both ends.

    ``slot`` is a control's place in ``rows``, and for any other unit that of the next control.
    Where there are limited columns, ``tree`` leads past long runs of forbidden controls.
    """

    score: Floats
    reach: float
    rows: Integers
    slot: Integers
    down: Integers
    up: Integers
    tree: Tree | None


def build_line(score: Floats, reach: float, rules: Rules) -> Line:
    """``reach`` is the largest difference in score allowed."""
    order = np.empty_like(rules.rank)
    order[rules.rank] = np.arange(len(order))
    order = by_code(rules.stratum, order)
    free = rules.room[order] > 0
    rows = np.concatenate([[-1], order[free], [-1]])
    slot = np.empty_like(order)
    slot[order] = np.cumsum(free) + ~free
    links = np.arange(len(rows))
    tree = build_tree(rules.rank[:, None] / len(order), rules) if rules.limited.size else None
    return Line(np.array(score), float(reach), rows, slot, links, links.copy(), tree)


@kernel(allocates=False)
def _next_allowed(
    line: Line, tree: Tree | None, rules: Rules, unit: int, taken: Integers, slot: int, step: int
) -> int:
    """The first slot from here on whose control the unit may take, or 0."""
    links, refused = line.up if step > 0 else line.down, 0
    while True:
        slot = follow(links, slot)
        row = line.rows[slot]
        if row < 0 or rules.stratum[row] != rules.stratum[unit]:
            return 0
        if rules.room[row] == 0:
            links[slot] = slot + step
            continue
        if abs(line.score[row] - line.score[unit]) > line.reach:
            return 0
        if is_allowed(rules, unit, row, taken):
            return slot
        slot += step
        refused += 1
        if tree is not None and refused == _LONGEST_WALK:
            here = rules.rank[row]
            first, last = (here, len(rules.rank)) if step > 0 else (ZERO, here)
            if not search_ranks(tree, rules, unit, taken, first, last, ZERO + 1):
                return 0
            slot = line.slot[tree.found[0]]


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
    rank, tree = rules.rank, line.tree
    low = high = rank[unit]
    below, above = line.slot[unit] - 1, line.slot[unit]
    for j in range(len(taken) + 1):
        row = taken[j] if j < len(taken) else lost
        if row >= 0 and rank[row] < low:
            low, below = rank[row], line.slot[row] - 1
        elif row >= 0 and rank[row] > high:
            high, above = rank[row], line.slot[row] + 1
    down, up = ZERO - 1, ZERO + 1
    below = _next_allowed(line, tree, rules, unit, taken, below, down)
    above = _next_allowed(line, tree, rules, unit, taken, above, up)
    count = from_below = ZERO
    while below or above:
        lower, upper = line.rows[below], line.rows[above]
        downwards = above == 0 or (below > 0 and low - rank[lower] <= rank[upper] - high)
        row = lower if downwards else upper
        gap = abs(line.score[row] - line.score[unit])
        nearer = 0
        for j in range(count):
            nearer += gaps[j] < gap
        if nearer < wanted:
            found[count], gaps[count] = row, gap
            count += 1
            from_below += downwards
        done = nearer >= wanted or (from_below if downwards else count - from_below) == wanted
        if downwards:
            below = 0 if done else _next_allowed(line, tree, rules, unit, taken, below - 1, down)
        else:
            above = 0 if done else _next_allowed(line, tree, rules, unit, taken, above + 1, up)
    return keep_nearest(found, gaps, count, wanted)
