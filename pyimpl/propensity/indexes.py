"""Arrange the controls for each search."""

from __future__ import annotations

import math

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.propensity.score_search import Flags, Integers, stable_order
from pyimpl.propensity.searches import Line, Rules, Table, Tree

_LARGEST_LEAF = 32


def ranks(values: Floats, stratum: Integers | None = None) -> Integers:
    """Each unit's place in the stable ascending order, stratum after stratum."""
    order = stable_order(values)
    if stratum is not None:
        order = order[np.argsort(stratum[order], kind="stable")]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def build_line(score: Floats, reach: float, rules: Rules) -> Line:
    """``reach`` is the largest difference in score allowed."""
    order = np.argsort(rules.stratum * len(score) + rules.rank)
    free = rules.room[order] > 0
    rows = np.concatenate([[-1], order[free], [-1]])
    slot = np.empty_like(order)
    slot[order] = np.cumsum(free) + ~free
    links = np.arange(len(rows))
    return Line(np.array(score), float(reach), rows, slot, links, links.copy())


def build_table(distances: Floats, focal: Flags) -> Table:
    """``distances`` has a row per focal unit and a column per other unit."""
    return Table(np.array(distances, order="C"), np.flatnonzero(~focal), np.cumsum(focal) - 1)


def build_tree(coordinates: Floats, rules: Rules) -> Tree:
    """Halves every node at the median of its widest column, a level at a time."""
    controls = np.flatnonzero(rules.room)
    depth = max(math.ceil(math.log2(len(controls) / _LARGEST_LEAF)), 0)
    leaves = 2**depth
    # Copies of some controls pad the leaves to one size.
    padded = np.resize(controls, leaves * math.ceil(len(controls) / leaves))
    columns = np.vstack([coordinates[padded].T, rules.limited[padded].T, rules.stratum[padded]])
    # A column counts as wide where cutting it rules much out: strata first, then tight calipers.
    widths = rules.widths.max(axis=0)
    caliper_scale = np.where(widths < 0, 0, 0.5 / np.maximum(widths, 1e-100))
    scale = np.concatenate([np.ones(coordinates.shape[1]), caliper_scale, [1e150]])

    order = np.arange(len(padded))
    low, high = np.zeros((2, 2 * leaves, len(columns)))
    for level in range(depth + 1):
        count = 2**level
        nodes, members = slice(count, 2 * count), columns.reshape(len(columns), count, -1)
        low[nodes], high[nodes] = members.min(axis=2).T, members.max(axis=2).T
        if level < depth:
            widest = ((high[nodes] - low[nodes]) * scale).argmax(axis=1)
            size = members.shape[2]
            halves = np.argpartition(members[widest, np.arange(count)], size // 2, axis=1)
            moves = (halves + size * np.arange(count)[:, None]).ravel()
            order, columns = order[moves], columns.take(moves, axis=1)

    rows = np.where(order < len(controls), padded[order], -1).reshape(leaves, -1)
    coordinates = np.array(coordinates, order="C")
    spent = np.zeros(2 * leaves, bool)
    pending, bounds = np.empty(depth + 2, np.int64), np.empty(depth + 2)
    return Tree(coordinates, rows, coordinates[rows], low, high, spent, pending, bounds)
