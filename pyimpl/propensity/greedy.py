"""The turns of greedy matching. Every unit gets its first control before any gets a second.

``focal`` lists the rows that seek controls, and ``matches`` has a row of -1 for each, to fill.
"""

from __future__ import annotations

import heapq
from typing import Any

import numpy as np
from numba.extending import overload

from pyimpl.compiled import kernel
from pyimpl.propensity.line_search import Line, search_line
from pyimpl.propensity.searches import Rules
from pyimpl.propensity.sorting import Integers
from pyimpl.propensity.table_search import Table, search_table
from pyimpl.propensity.tree_search import Tree, search_tree

Index = Line | Tree | Table
_SEARCHES: dict[type, Any] = {Line: search_line, Tree: search_tree, Table: search_table}


def _search(index: Index, *arguments: Any) -> int:
    return int(_SEARCHES[type(index)](index, *arguments))


@overload(_search)
def _compile_search(index: Any, *arguments: Any) -> Any:
    """Chosen by type, so that a call compiles only the search that it uses."""
    search = _SEARCHES[index.instance_class]

    def chosen(index: Any, *arguments: Any) -> Any:
        return search(index, *arguments)

    return chosen


@kernel
def match_in_order(
    index: Index,
    rules: Rules,
    focal: Integers,
    order: Integers,
    wanted: Integers,
    per_turn: Integers,
    matches: Integers,
) -> None:
    """Units choose in the given order, ``per_turn`` controls at a time."""
    found, gaps = np.empty(len(rules.room), np.int64), np.empty(len(rules.room))
    for turn in range(matches.shape[1]):
        for i in order:
            if turn >= wanted[i] or matches[i, turn] >= 0 or (turn and matches[i, turn - 1] < 0):
                continue
            most = min(per_turn[i], wanted[i] - turn)
            count = _search(index, rules, focal[i], matches[i], np.int64(-1), most, found, gaps)
            for j in range(count):
                matches[i, turn + j] = found[j]
                rules.room[found[j]] -= 1


@kernel
def match_by_distance(
    index: Index,
    rules: Rules,
    focal: Integers,
    order: Integers,
    wanted: Integers,
    sign: int,
    matches: Integers,
) -> None:
    """The unit whose nearest control is closest (``sign`` 1) or farthest (-1) chooses next.

    One that loses its control queues again: ahead of its equals if closest, else behind them.
    """
    found, gaps = np.empty(len(rules.room), np.int64), np.empty(len(rules.room))
    one = np.int64(1)
    queue: list[Any] = [(0.0, one, one, one)]
    queue.pop()
    for turn in range(matches.shape[1]):
        entries = 0
        while entries < len(order) or queue:
            if entries < len(order):
                i, place, lost = order[entries], entries, np.int64(-1)
                entries += 1
                if turn >= wanted[i] or (turn and matches[i, turn - 1] < 0):
                    continue
            else:
                _, _, i, lost = heapq.heappop(queue)
                if rules.room[lost] > 0:
                    matches[i, turn] = lost
                    rules.room[lost] -= 1
                    continue
                place = -sign * entries
                entries += 1
            if _search(index, rules, focal[i], matches[i], lost, one, found, gaps):
                heapq.heappush(queue, (sign * gaps[0], place, i, found[0]))
