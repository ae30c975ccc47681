"""``SL.rpart``: one tree, pruned by cost and complexity as it grows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.learners.cart_splits import split_node, summarise
from pyimpl.learners.interface import Fitted, Training, by_column
from pyimpl.learners.orderings import STACK_SIZE, median_sort, ranked
from pyimpl.learners.trees import NODE, Nodes, add_predictions
from pyimpl.rng.stream import RStream


@dataclass(slots=True)
class _Branch:
    """A node. ``worth`` is the fall in risk per split of the branch that is kept beneath it."""

    risk: float
    value: float
    worth: float
    leaf_risk: float
    splits: int = 0
    column: int = 0
    threshold: float = 0.0
    children: tuple[_Branch, ...] = ()


@dataclass(frozen=True, eq=False)
class _Tree:
    nodes: Nodes

    def __call__(self, x: Floats) -> Floats:
        total = np.zeros(len(x))
        add_predictions(self.nodes, np.array([0, len(self.nodes)]), by_column(x), total)
        return total


def fit_tree(
    training: Training,
    new_x: Floats,
    stream: RStream,
    *,
    cp: float = 0.01,
    minsplit: int = 20,
    minbucket: int | None = None,
    maxdepth: int = 30,
    like_r: bool = False,
) -> Fitted:
    """The weighted mean of each leaf.

    R's class shares are distorted when a class's weights sum to under 1, because it divides by
    that sum or by 1, whichever is larger. ``like_r`` does the same.
    """
    training.require_weight("rpart")
    if training.x.shape[1] == 0:
        raise FitError("rpart needs at least one column")
    if training.is_binomial:
        training.require_two_classes("rpart")
    bucket = max(round(minsplit / 3), 1) if minbucket is None else minbucket
    grower = _Grower(training, minsplit, bucket, like_r)
    root = grower.leaf(*summarise(grower.unsorted, grower.y, grower.w, grower.priors))
    grower.cost = cp * root.risk
    grower.grow(root, 0, len(training.y), maxdepth, root.risk)

    # R sends a value that equals the threshold up, so the stored one is the number just below.
    queue, nodes = [root], []
    for node in queue:
        edge = np.nextafter(node.threshold, -np.inf)
        nodes.append((edge, node.column, len(queue)) if node.children else (node.value, 0, 0))
        queue.extend(node.children)
    return Fitted.at(new_x, _Tree(np.array(nodes, NODE)))


class _Grower:
    def __init__(self, training: Training, minsplit: int, bucket: int, like_r: bool) -> None:
        self.xt, self.y, self.w = by_column(training.x), training.y.copy(), training.weights.copy()
        self.minsplit, self.bucket = minsplit, bucket
        self.some_weightless = not self.w.all()
        self.keys = ranked(self.xt)
        self.unsorted = self.keys[0].copy()
        pending = np.empty(STACK_SIZE, np.int64)
        for column in self.keys:
            median_sort(column, pending)
        self.goes_right = np.empty(len(self.y), np.uint8)
        self.cost = self.largest_gain = 0.0
        self.priors, self.distortion = np.empty((0, 2)), [1.0, 1.0]
        if training.is_binomial:
            masses = np.array([self.w * (1 - self.y), self.w * self.y])
            wide = np.cumsum(masses, axis=1, dtype=np.longdouble)[:, -1].astype(np.float64)
            prior, share = wide / wide.sum(), masses.cumsum(axis=1)[:, -1] / self.w.cumsum()[-1]
            share[share == 0] = 1.0
            self.priors = np.array([prior / share, prior / (prior.sum() * share)])
            if like_r:
                self.distortion = np.minimum(wide, 1.0).tolist()

    def leaf(self, risk: float, first: float, second: float) -> _Branch:
        if len(self.priors):
            zeros, ones = first * self.distortion[0], second * self.distortion[1]
            first = ones / (zeros + ones)
        return _Branch(risk, first, self.cost, risk)

    def grow(self, node: _Branch, start: int, stop: int, depth: int, ceiling: float) -> None:
        """Split a leaf, unless ``ceiling``, R's guess at the most it can be worth, is too low."""
        hope = min(node.risk, ceiling)
        if stop - start < self.minsplit or hope <= self.cost or depth == 0:
            return
        column, threshold, middle, rising, self.largest_gain, below, above = split_node(
            self.xt, self.keys, start, stop, self.y, self.w, self.priors, self.some_weightless,
            self.bucket, node.risk, self.largest_gain, self.goes_right,
        )  # fmt: skip
        if column < 0 or middle == start:
            return
        spans = [(start, middle), (middle, stop)][:: 1 if rising else -1]
        children = self.leaf(*below), self.leaf(*above)
        lower, higher = children if rising else children[::-1]
        self.grow(lower, *spans[0], depth - 1, hope - self.cost)
        hope = max((node.risk - lower.leaf_risk) / (lower.splits + 1), node.risk - lower.risk)
        self.grow(higher, *spans[1], depth - 1, min(hope, ceiling) - self.cost)

        # A child worth less than its parent would be pruned first, so it counts as a leaf.
        left_over, splits = lower.leaf_risk + higher.leaf_risk, lower.splits + higher.splits + 1
        weaker, stronger = (lower, higher) if higher.worth > lower.worth else (higher, lower)
        if (node.risk - left_over) / splits > weaker.worth:
            left_over, splits = weaker.risk + stronger.leaf_risk, stronger.splits + 1
            if (node.risk - left_over) / splits > stronger.worth:
                left_over, splits = weaker.risk + stronger.risk, 1
        node.worth = (node.risk - left_over) / splits
        if node.worth > self.cost:
            node.leaf_risk, node.splits = left_over, splits
            node.column, node.threshold, node.children = column, threshold, children
