"""Bayesian backfitting for a sum of trees (Chipman, George and McCulloch, 2010).

The moves, their frequencies and their acceptance rules are those of dbarts.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners import bart_rows as rows
from pyimpl.learners import bart_shapes as shapes
from pyimpl.learners.bart_rows import Bytes, Singles
from pyimpl.learners.bart_shapes import BRANCHES, GRANDPARENTS, LEAF, SPLITTABLE, TWIGS

# One node of a kept tree. Each tree starts at its root, and lists parents before children.
KEPT = np.dtype([("value", np.float32), ("column", np.int16), ("cut", np.uint8), ("id", np.uint8)])
Kept = NDArray[np.void]
UNIFORMS_PER_TREE = 5
_RESIZE, _SWAP = 0.5, 0.1


class Chain(NamedTuple):
    """The data and the trees. Slot ``ntree``, the last of each tree's array, holds proposals.

    ``found`` is room for a list of nodes, and ``sums`` for each leaf's weight and weighted sum,
    in the current tree and in the proposed one.
    """

    bins: Bytes
    weights: Singles
    residuals: Singles
    growth: Floats
    rules: shapes.Rules
    nodes: shapes.NodeLists
    labels: Bytes
    values: Singles
    priors: Floats
    found: shapes.NodeLists
    sums: Floats


@kernel
def _birth_chance(splittable: int, size: int) -> float:
    return 0.0 if splittable == 0 else 1.0 if size == 1 else 0.5


@kernel(allocates=False)
def _propose(
    rules: shapes.Rules, nodes: shapes.NodeLists, t: int, p: int, u: Floats, found: shapes.NodeLists
) -> tuple[int, float]:
    """Put a changed tree in the spare slot. Return the node, and the ratio of the proposals."""
    spare, size, at = len(nodes) - 1, nodes[t, 0], UNIFORMS_PER_TREE * t
    move, pick = u[at], u[at + 1]
    if move >= _RESIZE:
        swapping = move < _RESIZE + _SWAP
        count = shapes.find(rules, nodes, t, GRANDPARENTS if swapping else BRANCHES, p, found)
        if count == 0:
            return 0, 0.0
        node = found[int(pick * count)]
        shapes.copy_shape(rules, nodes, t, spare)
        if swapping:
            shapes.swap_rules(rules, spare, node, u[at + 2])
            return node, 1.0
        return node, 1.0 * shapes.redraw_rule(rules, nodes, spare, node, p, u[at + 2], u[at + 3])

    shapes.copy_shape(rules, nodes, t, spare)
    leaves = shapes.find(rules, nodes, t, SPLITTABLE, p, found)
    is_birth = move < _RESIZE * _birth_chance(leaves, size)
    if is_birth:
        node, small, large = found[int(pick * leaves)], t, spare
        shapes.redraw_rule(rules, nodes, spare, node, p, u[at + 2], u[at + 3])
        shapes.add_children(rules, nodes, spare, node)
        twigs = shapes.find(rules, nodes, spare, TWIGS, p, found)
        later_leaves = shapes.find(rules, nodes, spare, SPLITTABLE, p, found)
    else:
        twigs = shapes.find(rules, nodes, t, TWIGS, p, found)
        if twigs == 0:
            return 0, 0.0
        node, small, large = found[int(pick * twigs)], spare, t
        shapes.remove_children(rules, nodes, spare, node)
        later_leaves, leaves = leaves, shapes.find(rules, nodes, spare, SPLITTABLE, p, found)
    grow = _birth_chance(leaves, nodes[small, 0]) / leaves
    grow *= shapes.rule_chance(rules, large, node, p)
    shrink = (1 - _birth_chance(later_leaves, nodes[large, 0])) / twigs
    return node, shrink / grow if is_birth else grow / shrink


@kernel(allocates=False)
def _add_tree(
    rules: shapes.Rules,
    nodes: shapes.NodeLists,
    labels: Bytes,
    values: Singles,
    t: int,
    sign: float,
    residuals: Singles,
) -> float:
    """Add a tree less the value of its last leaf, which is returned, to be added to every row."""
    last = values[t, nodes[t, nodes[t, 0]]]
    for i in range(1, nodes[t, 0]):
        leaf = nodes[t, i]
        if rules[t, leaf, 0] == LEAF:
            rows.add_to_leaf(labels, t, leaf, sign * (values[t, leaf] - last), residuals)
    return sign * last


@kernel(allocates=False)
def sweep(chain: Chain, u: Floats, normals: Floats, variance: float, precision: float) -> int:
    """Update each tree's shape and then its leaves. Return the number of normals used.

    ``precision`` is that of a leaf's prior. While a tree is in hand, the residuals are those of
    the other trees, up to one ``shift`` for all rows: that spares a pass for one leaf.
    """
    bins, w, residuals, growth, rules, nodes, labels, values, priors, found, sums = chain
    p, n = bins.shape
    spare, used, shift, prior_mass = len(nodes) - 1, 0, 0.0, precision * variance
    for t in range(spare):
        shift += _add_tree(rules, nodes, labels, values, t, 1.0, residuals)
        for i in range(1, nodes[t, 0] + 1):
            leaf = nodes[t, i]
            if rules[t, leaf, 0] == LEAF:
                mass, total = rows.leaf_sums(labels, t, leaf, w, residuals)
                sums[0, leaf, 0], sums[0, leaf, 1] = mass, total + shift * mass

        node, odds = _propose(rules, nodes, t, p, u, found)
        prior = shapes.prior(rules, nodes, spare, p, growth) if odds > 0 else 0.0
        if prior > 0:
            rows.send_to_root(labels, spare, n)
            for i in range(1, nodes[spare, 0] + 1):
                k = nodes[spare, i]
                if rules[spare, k, 0] != LEAF:
                    rows.send_down(labels, spare, k, bins, rules[spare, k, 0], rules[spare, k, 1])
            # The evidence of a leaf is sqrt(m0 / (m0 + m)) exp(s² / (2 σ² (m0 + m))).
            odds, gain, narrowing = odds * prior / priors[t], 0.0, 1.0
            for new in range(2):
                tree = spare if new else t
                for i in range(1, nodes[tree, 0] + 1):
                    leaf = nodes[tree, i]
                    if rules[tree, leaf, 0] != LEAF or not shapes.descends_from(leaf, node):
                        continue
                    if new:
                        mass, total = rows.leaf_sums(labels, spare, leaf, w, residuals)
                        sums[1, leaf, 0], sums[1, leaf, 1] = mass, total + shift * mass
                        odds = odds if mass > 0 else 0.0
                    mass, total = prior_mass + sums[new, leaf, 0], sums[new, leaf, 1]
                    gain += (2 * new - 1) * total * total / mass
                    narrowing *= prior_mass / mass if new else mass / prior_mass
            odds *= math.sqrt(narrowing) * math.exp(min(gain / (2 * variance), 500.0))
            if u[UNIFORMS_PER_TREE * t + 4] < odds:
                shapes.copy_shape(rules, nodes, spare, t)
                rows.copy_labels(labels, spare, t, n)
                priors[t] = prior
                for i in range(1, nodes[t, 0] + 1):
                    leaf = nodes[t, i]
                    if shapes.descends_from(leaf, node):
                        sums[0, leaf, 0], sums[0, leaf, 1] = sums[1, leaf, 0], sums[1, leaf, 1]

        for i in range(1, nodes[t, 0] + 1):
            leaf = nodes[t, i]
            if rules[t, leaf, 0] == LEAF:
                mass = prior_mass + sums[0, leaf, 0]
                noise = math.sqrt(variance / mass) * normals[used]
                values[t, leaf] = sums[0, leaf, 1] / mass + noise
                used += 1
        shift += _add_tree(rules, nodes, labels, values, t, -1.0, residuals)
    for i in range(n):
        residuals[i] += np.float32(shift)
    return used


@kernel(allocates=False)
def keep(chain: Chain, kept: Kept) -> None:
    """Write every tree's nodes, one after another."""
    count = 0
    for t in range(len(chain.nodes) - 1):
        for i in range(1, chain.nodes[t, 0] + 1):
            node, entry = chain.nodes[t, i], kept[count]
            entry["value"], entry["id"] = chain.values[t, node], node
            entry["column"], entry["cut"] = chain.rules[t, node, 0], chain.rules[t, node, 1]
            count += 1


@kernel(allocates=False)
def evaluate(kept: Kept, bins: Bytes, labels: Bytes, total: Singles) -> None:
    """Write the sum of one draw's trees for every row."""
    n, top = len(total), len(labels) - 1
    for i in range(n):
        total[i] = 0
    for k in range(len(kept)):
        entry = kept[k]
        # Adding 0 widens the fields, so that the passes are compiled for one type.
        node, column, cut = entry["id"] + 0, entry["column"] + 0, entry["cut"] + 0
        if node == 1:
            rows.send_to_root(labels, top, n)
        if column == LEAF:
            rows.add_to_leaf(labels, top, node, float(np.float64(entry["value"])), total)
        else:
            rows.send_down(labels, top, node, bins, column, cut)
