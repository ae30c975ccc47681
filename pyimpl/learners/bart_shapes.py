"""The shapes of BART's trees: their prior, and the moves of Chipman, George and McCulloch (1998).

All trees share one array, ``rules[t, node]`` = (column, cut), with column LEAF for a leaf.
``nodes[t]`` holds the number of a tree's nodes and then the nodes, parents before children.
A move edits a copy of a tree in a spare slot. Cut k sends bins above k to the right.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Rules = NDArray[np.int64]
NodeLists = NDArray[np.int64]

CUTS = 100
LEAF = -1
SLOTS = 256
"""A label is one byte, so a tree is at most 7 levels deep."""
SPLITTABLE, TWIGS, BRANCHES, GRANDPARENTS = range(4)


@kernel(allocates=False)
def copy_shape(rules: Rules, nodes: NodeLists, source: int, target: int) -> None:
    nodes[target, 0] = nodes[source, 0]
    for i in range(1, nodes[source, 0] + 1):
        node = nodes[target, i] = nodes[source, i]
        rules[target, node, 0] = rules[source, node, 0]
        rules[target, node, 1] = rules[source, node, 1]


@kernel
def descends_from(node: int, ancestor: int) -> bool:
    """Whether a node lies in the branch that starts at ``ancestor``, which includes itself."""
    while node > ancestor:
        node >>= 1
    return node == ancestor


@kernel(allocates=False)
def open_cuts(rules: Rules, t: int, node: int, column: int) -> tuple[int, int]:
    """The first and last cut of a column that a node's ancestors leave it."""
    low, high = 0, CUTS - 1
    while node > 1:
        if rules[t, node >> 1, 0] == column:
            cut = rules[t, node >> 1, 1]
            low, high = (max(low, cut + 1), high) if node & 1 else (low, min(high, cut - 1))
        node >>= 1
    return low, high


@kernel(allocates=False)
def open_columns(rules: Rules, t: int, node: int, p: int) -> int:
    """How many columns still have a cut. Each is closed by one ancestor, and never cut below it."""
    while node > 1:
        low, high = open_cuts(rules, t, node, rules[t, node >> 1, 0])
        p -= low > high
        node >>= 1
    return p


@kernel(allocates=False)
def prior(rules: Rules, nodes: NodeLists, t: int, p: int, growth: Floats) -> float:
    """The prior probability of a tree; 0 if one of its cuts is out of its node's reach."""
    probability = 1.0
    for i in range(1, nodes[t, 0] + 1):
        node = nodes[t, i]
        column, choices = rules[t, node, 0], open_columns(rules, t, node, p)
        if column == LEAF:
            probability *= 1 - growth[node] if choices > 0 else 1.0
            continue
        low, high = open_cuts(rules, t, node, column)
        if not low <= rules[t, node, 1] <= high:
            return 0.0
        probability *= growth[node] / (choices * (high - low + 1))
    return probability


@kernel(allocates=False)
def find(rules: Rules, nodes: NodeLists, t: int, kind: int, p: int, found: NodeLists) -> int:
    """List the leaves that can split, or the branches with no, any or some branch beneath."""
    count = 0
    for i in range(1, nodes[t, 0] + 1):
        node = nodes[t, i]
        if rules[t, node, 0] == LEAF:
            wanted = kind == SPLITTABLE and 2 * node < SLOTS
            wanted = wanted and (p > 7 or open_columns(rules, t, node, p) > 0)
        else:
            is_twig = (rules[t, 2 * node, 0] == LEAF) & (rules[t, 2 * node + 1, 0] == LEAF)
            wanted = (kind == BRANCHES) | (kind == (TWIGS if is_twig else GRANDPARENTS))
        found[count] = node
        count += wanted
    return count


@kernel(allocates=False)
def _draw_column(rules: Rules, t: int, node: int, p: int, u: float) -> int:
    choices = open_columns(rules, t, node, p)
    wanted = int(u * choices)
    if choices == p:
        return wanted
    for column in range(p):
        low, high = open_cuts(rules, t, node, column)
        wanted -= low <= high
        if wanted < 0:
            return column
    return p - 1


@kernel(allocates=False)
def redraw_rule(
    rules: Rules, nodes: NodeLists, t: int, node: int, p: int, u: float, v: float
) -> bool:
    """Draw a column, then a cut that suits the rules above and below; False if there is none."""
    column = _draw_column(rules, t, node, p, u)
    low, high = open_cuts(rules, t, node, column)
    for i in range(1, nodes[t, 0] + 1):
        other = nodes[t, i]
        if other > node and rules[t, other, 0] == column:
            if descends_from(other, 2 * node):
                low = max(low, rules[t, other, 1] + 1)
            elif descends_from(other, 2 * node + 1):
                high = min(high, rules[t, other, 1] - 1)
    rules[t, node, 0], rules[t, node, 1] = column, low + int(v * (high - low + 1))
    return low <= high


@kernel(allocates=False)
def rule_chance(rules: Rules, t: int, node: int, p: int) -> float:
    """The chance that a leaf, when it splits, draws the rule that this node has."""
    low, high = open_cuts(rules, t, node, rules[t, node, 0])
    return 1.0 / (open_columns(rules, t, node, p) * (high - low + 1))


@kernel(allocates=False)
def add_children(rules: Rules, nodes: NodeLists, t: int, node: int) -> None:
    for child in range(2 * node, 2 * node + 2):
        nodes[t, 0] += 1
        nodes[t, nodes[t, 0]], rules[t, child, 0] = child, LEAF


@kernel(allocates=False)
def remove_children(rules: Rules, nodes: NodeLists, t: int, node: int) -> None:
    kept = 0
    for i in range(1, nodes[t, 0] + 1):
        nodes[t, kept + 1] = other = nodes[t, i]
        kept += other >> 1 != node
    nodes[t, 0], rules[t, node, 0] = kept, LEAF


@kernel(allocates=False)
def swap_rules(rules: Rules, t: int, node: int, u: float) -> None:
    """Exchange a node's rule with a child's, or with both children's if theirs is the same."""
    left, right = 2 * node, 2 * node + 1
    twins = rules[t, left, 0] == rules[t, right, 0] and rules[t, left, 1] == rules[t, right, 1]
    child = left if rules[t, right, 0] == LEAF or (rules[t, left, 0] != LEAF and u < 0.5) else right
    for part in range(2):
        above = rules[t, node, part]
        rules[t, node, part] = rules[t, child, part]
        rules[t, child, part] = rules[t, child ^ twins, part] = above
