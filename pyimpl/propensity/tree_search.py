"""The nearest free controls in space, by a k-d tree whose boxes shrink as controls are used up.

A box also spans the controls' ranks, so the search need not visit each of many tied controls.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.propensity.searches import ZERO, Rules, is_allowed
from pyimpl.propensity.sorting import Integers

_LARGEST_LEAF = 32
# A node's children are CHILD and the next, or it is a leaf and has 0. Its points are START to END.
_PARENT, _CHILD, _START, _END = range(4)
# The last columns of a point.
_STRATUM, _RANK, _ROW = -3, -2, -1


class Tree(NamedTuple):
    """A control's point holds its coordinates, limited columns, stratum, rank and row.

    ``boxes[node]`` has the least and the greatest of each, among the node's points. The other
    arrays are room for one search.
    """

    coordinates: Floats
    points: Floats
    nodes: Integers
    boxes: Floats
    pending: Integers
    bounds: Floats
    found: Integers
    gaps: Floats


def build_tree(coordinates: Floats, rules: Rules) -> Tree:
    """Cuts each node in the middle of its widest column, which keeps equal values together."""
    rows = np.flatnonzero(rules.room)
    parts = coordinates, rules.limited, rules.stratum, rules.rank
    stacked = np.column_stack([*(part.take(rows, axis=0) for part in parts), rows])
    points = np.ascontiguousarray(stacked, np.float64)
    # A column counts as wide where cutting it rules much out: strata first, then tight limits.
    widths = rules.widths.max(axis=0)
    spans = np.maximum([np.ptp(column) for column in rules.limited.T], 1e-100)
    limited = np.where(widths < 0, -8 * widths / spans / spans, 0.5 / np.maximum(widths, 1e-100))
    scale = np.concatenate([np.ones(coordinates.shape[1]), limited, [1e150, 1e-300]])
    nodes = np.zeros((2 * len(rows), 4), np.int64)
    count, depth = _divide(points, scale, nodes)
    tree = Tree(
        np.array(coordinates, order="C"), points, nodes[:count].copy(),
        np.empty((count, 2, points.shape[1])), np.empty(depth + 2, np.int64), np.empty(depth + 2),
        np.empty(len(rows) + 1, np.int64), np.empty(len(rows) + 1),
    )  # fmt: skip
    _fit_boxes(tree)
    return tree


@kernel(allocates=False)
def _span(points: Floats, start: int, end: int, box: Floats) -> None:
    for j in range(points.shape[1]):
        box[0, j], box[1, j] = np.inf, -np.inf
    for i in range(start, end):
        for j in range(points.shape[1]):
            value = points[i, j]
            box[0, j] = value if value < box[0, j] else box[0, j]
            box[1, j] = value if value > box[1, j] else box[1, j]


@kernel(inline=True)
def _swap(points: Floats, a: int, b: int) -> None:
    for j in range(points.shape[1]):
        points[a, j], points[b, j] = points[b, j], points[a, j]


@kernel
def _divide(points: Floats, scale: Floats, nodes: Integers) -> tuple[int, int]:
    """Reorder the points and fill in the nodes. Returns their number, and the tree's depth."""
    box = np.empty((2, points.shape[1]))
    nodes[0, _END] = len(points)
    count, deepest, pending = 1, 0, [(ZERO, ZERO)]
    while pending:
        node, depth = pending.pop()
        start, end, deepest = nodes[node, _START], nodes[node, _END], max(deepest, depth)
        if end - start <= _LARGEST_LEAF:
            continue
        _span(points, start, end, box)
        axis, widest = 0, 0.0
        for j in range(len(scale)):
            width = (box[1, j] - box[0, j]) * scale[j]
            if width > widest:
                axis, widest = j, width
        cut = min(box[0, axis] / 2 + box[1, axis] / 2, np.nextafter(box[1, axis], -np.inf))
        cut, middle = max(cut, box[0, axis]), start
        for i in range(start, end):
            goes_left = points[i, axis] <= cut
            _swap(points, i, middle)
            middle += goes_left
        nodes[node, _CHILD] = count
        nodes[count, _START], nodes[count, _END] = start, middle
        nodes[count + 1, _START], nodes[count + 1, _END] = middle, end
        for child in (count + 1, count):
            nodes[child, _PARENT] = node
            pending.append((child, depth + 1))
        count += 2
    return count, deepest


@kernel(allocates=False)
def _fit_box(tree: Tree, node: int) -> None:
    boxes, child = tree.boxes, tree.nodes[node, _CHILD]
    if child == 0:
        _span(tree.points, tree.nodes[node, _START], tree.nodes[node, _END], boxes[node])
        return
    for j in range(boxes.shape[2]):
        boxes[node, 0, j] = min(boxes[child, 0, j], boxes[child + 1, 0, j])
        boxes[node, 1, j] = max(boxes[child, 1, j], boxes[child + 1, 1, j])


@kernel(allocates=False)
def _fit_boxes(tree: Tree) -> None:
    for node in range(len(tree.nodes) - 1, -1, -1):
        _fit_box(tree, node)


@kernel(inline=True)
def _distance_to_box(
    tree: Tree, rules: Rules, unit: int, node: int, first: int, last: int
) -> float:
    """A lower bound on the squared distance; infinite if the node can hold no partner."""
    boxes, stratum, size = tree.boxes, rules.stratum[unit], tree.coordinates.shape[1]
    possible = (boxes[node, 0, _STRATUM] <= stratum) & (stratum <= boxes[node, 1, _STRATUM])
    possible &= (boxes[node, 0, _RANK] <= last) & (first <= boxes[node, 1, _RANK])
    for j in range(rules.limited.shape[1]):
        value, width = rules.limited[unit, j], rules.widths[stratum, j]
        below, above = value - boxes[node, 0, size + j], boxes[node, 1, size + j] - value
        possible &= -min(below, above) <= width if width >= 0 else max(below, above) > -width
    total = 0.0
    for j in range(size):
        value = tree.coordinates[unit, j]
        gap = max(boxes[node, 0, j] - value, value - boxes[node, 1, j], 0.0)
        total += gap * gap
    return total if possible else np.inf


@kernel(inline=True)
def _lateness(places: float) -> float:
    """When a walk outwards from a unit, by turns down and up, gets so many places above it."""
    return 2 * abs(places) + (places > 0)


@kernel(inline=True)
def _latest(boxes: Floats, node: int, rank: int) -> float:
    return max(_lateness(boxes[node, 0, _RANK] - rank), _lateness(boxes[node, 1, _RANK] - rank))


@kernel(allocates=False)
def _scan_leaf(
    tree: Tree,
    rules: Rules,
    unit: int,
    taken: Integers,
    first: int,
    last: int,
    wanted: int,
    node: int,
    count: int,
) -> int:
    """Merge the leaf's controls into the ``count`` found so far, dropping used ones on the way."""
    points, found, gaps, rank = tree.points, tree.found, tree.gaps, rules.rank
    start, end = tree.nodes[node, _START], tree.nodes[node, _END]
    worst = gaps[count - 1] if count == wanted else np.inf
    for i in range(end - 1, start - 1, -1):
        gap = 0.0
        for j in range(tree.coordinates.shape[1]):
            difference = tree.coordinates[unit, j] - points[np.uint64(i), j]
            gap += difference * difference
        if gap > worst or not first <= points[i, _RANK] <= last:
            continue
        row = int(points[i, _ROW])
        if rules.room[row] == 0:
            end -= 1
            _swap(points, i, end)
        elif is_allowed(rules, unit, row, taken):
            at, lateness = count, _lateness(points[i, _RANK] - rank[unit])
            while at > 0 and (
                gaps[at - 1] > gap
                or (gaps[at - 1] == gap and _lateness(rank[found[at - 1]] - rank[unit]) < lateness)
            ):
                found[at], gaps[at] = found[at - 1], gaps[at - 1]
                at -= 1
            found[at], gaps[at] = row, gap
            count = min(count + 1, wanted)
            worst = gaps[count - 1] if count == wanted else np.inf
    if end < tree.nodes[node, _END]:
        tree.nodes[node, _END] = end
        while node:
            _fit_box(tree, node)
            node = tree.nodes[node, _PARENT]
    return count


@kernel(allocates=False)
def search_ranks(
    tree: Tree, rules: Rules, unit: int, taken: Integers, first: int, last: int, wanted: int
) -> int:
    """Search the controls ranked ``first`` to ``last``, into the tree's ``found`` and ``gaps``."""
    pending, bounds, boxes, rank = tree.pending, tree.bounds, tree.boxes, rules.rank[unit]
    pending[0], bounds[0] = 0, 0.0
    depth, count, worst, earliest = 1, ZERO, np.inf, np.inf
    while depth:
        depth -= 1
        node, bound = pending[depth], bounds[depth]
        if bound > worst or (bound == worst and _latest(boxes, node, rank) <= earliest):
            continue
        child = tree.nodes[node, _CHILD]
        if child == 0:
            count = _scan_leaf(tree, rules, unit, taken, first, last, wanted, node, count)
            if count == wanted:
                worst = tree.gaps[count - 1]
                earliest = _lateness(rules.rank[tree.found[count - 1]] - rank)
            continue
        left = _distance_to_box(tree, rules, unit, child, first, last)
        right = _distance_to_box(tree, rules, unit, child + 1, first, last)
        left_first = left < right or (
            left == right and _latest(boxes, child, rank) > _latest(boxes, child + 1, rank)
        )
        pending[depth], bounds[depth] = child + left_first, max(left, right)
        pending[depth + 1], bounds[depth + 1] = child + 1 - left_first, min(left, right)
        depth += 2
    return count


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
    count = search_ranks(tree, rules, unit, taken, ZERO, len(rules.rank), wanted)
    for j in range(count):
        found[j], gaps[j] = tree.found[j], tree.gaps[j]
    return count
