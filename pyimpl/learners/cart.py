"""``SL.rpart``: one tree, pruned by cost and complexity (Breiman et al., 1984).

A branch is *worth* the risk that it removes per split, once the weaker branches within it are gone.
It stays if that exceeds the cost of a split, ``cp`` times the root's risk.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.learners.cart_splits import UNSEEN, Sample, Sides, best_cut, divide, summarise
from pyimpl.learners.cart_surrogates import rank_surrogates
from pyimpl.learners.interface import Fitted, Training, by_column
from pyimpl.learners.orderings import ROW_BITS, median_sort, sorted_keys
from pyimpl.rng.stream import RStream

_MOST_SURROGATES = 5


class _Rule(NamedTuple):
    """Sends a row to side 0 or 1: by its level, or else by whether it reaches the threshold."""

    column: int
    threshold: float = 0.0
    side_above: int = 1
    side_of_level: Sides | None = None

    def sides(self, x: Floats, rows: NDArray[np.int64]) -> Sides:
        values = x[:, self.column][rows]
        if self.side_of_level is not None:
            return self.side_of_level[values.astype(np.int64)]
        above = values >= self.threshold
        return (above if self.side_above else ~above).view(np.uint8)


@dataclass(slots=True, eq=False)
class _Branch:
    """A node and all beneath it, which is ``splits`` splits that leave the risk ``remaining``.

    The first of ``rules`` that knows a row's level places it. A row that none knows joins the
    child with more ``rows``, or stays here if the two are equal.
    """

    rows: int
    mean: float
    risk: float
    remaining: float
    worth: float
    splits: int = 0
    rules: tuple[_Rule, ...] = ()
    children: tuple[_Branch, ...] = ()

    def __call__(self, x: Floats) -> Floats:
        means, pending = np.empty(len(x)), [(self, np.arange(len(x)))]
        for node, rows in pending:
            if not node.children or not len(rows):
                means[rows] = node.mean
                continue
            sides = node.rules[0].sides(x, rows)
            if node.rules[0].side_of_level is not None:
                unplaced = (sides == UNSEEN).nonzero()[0]
                for rule in node.rules[1:]:
                    if len(unplaced):
                        sides[unplaced] = found = rule.sides(x, rows[unplaced])
                        unplaced = unplaced[found == UNSEEN]
                first, second = (child.rows for child in node.children)
                sides[unplaced] = UNSEEN if first == second else second > first
                means[rows[unplaced]] = node.mean
            pending += [(node.children[side], rows.compress(sides == side)) for side in (0, 1)]
        return means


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
    grower = _Grower(training, cp, minsplit, bucket, like_r)
    return Fitted.at(new_x, grower.grow(grower.root, 0, maxdepth, np.inf))


def _weakest_link(risk: float, children: tuple[_Branch, ...]) -> tuple[float, int]:
    """The risk and the splits left beneath a node when it is next to be pruned.

    Children go first, the weaker before the stronger, while they are worth less than the whole.
    """
    lower, higher = children
    weaker, stronger = (lower, higher) if lower.worth < higher.worth else (higher, lower)
    stages = (
        (weaker.remaining + stronger.remaining, 1 + weaker.splits + stronger.splits, weaker),
        (weaker.risk + stronger.remaining, 1 + stronger.splits, stronger),
    )
    for remaining, splits, next_to_go in stages:
        if (risk - remaining) / splits <= next_to_go.worth:
            return remaining, splits
    return weaker.risk + stronger.risk, 1


class _Grower:
    def __init__(
        self, training: Training, cp: float, minsplit: int, bucket: int, like_r: bool
    ) -> None:
        xt, y, w = by_column(training.x), training.y.copy(), training.weights.copy()
        self.minsplit, self.bucket, self.largest_gain = minsplit, bucket, 0.0
        self.ordered = {factor.column for factor in training.factors if factor.kind == "ordered"}
        self.distortion: list[float] = []
        priors = np.empty((0, 2))
        if training.is_binomial:
            priors, masses = _class_priors(y, w)
            self.distortion = np.minimum(masses, 1.0).tolist() if like_r else [1.0, 1.0]
        levels, keys = training.level_counts("unordered", "text"), np.empty(xt.shape, np.uint64)
        in_order = np.arange(len(y), dtype=np.uint64)
        for j, count in enumerate(levels.tolist()):
            if count:
                keys[j] = xt[j].astype(np.uint64) << ROW_BITS | in_order
            else:
                sorted_keys(xt[j], median_sort, keys[j])
        self.sample = Sample(
            xt, keys, levels, y, w, priors, not w.all(),
            side_of_row=np.empty(len(y), np.uint8),
            side_of_level=np.empty(levels.max(), np.uint8),
            spare=np.empty(len(y) + 1, np.uint64),
        )  # fmt: skip
        summary = summarise(in_order, y, w, priors)
        self.cost = cp * summary[0]
        self.root = self._leaf(len(y), *summary)

    def _leaf(self, rows: int, risk: float, first: float, second: float) -> _Branch:
        if self.distortion:
            zeros, ones = first * self.distortion[0], second * self.distortion[1]
            first = ones / (zeros + ones)
        return _Branch(rows, first, risk, risk, self.cost)

    def grow(self, leaf: _Branch, start: int, depth: int, allowance: float) -> _Branch:
        """The pruned branch that replaces a leaf, whose rows stand from ``start`` on.

        R saves work by a guess at the most that a branch can be worth, the ``allowance``, which
        shrinks by the cost of a split at each level. The guess is no true bound, so it shapes the
        tree: the side with the lower mean grows first, and what it gains limits the other.
        """
        if leaf.rows < self.minsplit or depth == 0 or min(leaf.risk, allowance) <= self.cost:
            return leaf
        stop = start + leaf.rows
        column, threshold, rising, self.largest_gain = best_cut(
            self.sample, start, stop, self.bucket, leaf.risk, self.largest_gain
        )
        if column < 0:
            return leaf
        rule, mimics = self._rule(column, threshold, int(rising), self.sample.side_of_level), None
        if rule.side_of_level is not None and UNSEEN in rule.side_of_level.tobytes():
            mimics = rank_surrogates(self.sample, start, stop, column)
        middle, end, front, back = divide(self.sample, start, stop, column)
        if middle == start:
            return leaf
        halves = (
            (self._leaf(middle - start, *front), start),
            (self._leaf(end - middle, *back), middle),
        )
        low_half, high_half = halves if rising else halves[::-1]
        lower = self.grow(*low_half, depth - 1, min(leaf.risk, allowance) - self.cost)
        gain = max(leaf.risk - lower.risk, (leaf.risk - lower.remaining) / (lower.splits + 1))
        children = lower, self.grow(*high_half, depth - 1, min(gain, allowance) - self.cost)

        remaining, splits = _weakest_link(leaf.risk, children)
        worth = (leaf.risk - remaining) / splits
        if worth <= self.cost:
            return _Branch(leaf.rows, leaf.mean, leaf.risk, leaf.risk, worth)
        rules = (rule, *self._surrogates(*mimics)) if mimics else (rule,)
        return _Branch(leaf.rows, leaf.mean, leaf.risk, remaining, worth, splits, rules, children)

    def _surrogates(
        self, order: NDArray[np.int64], thresholds: Floats, above: Sides, tables: Sides
    ) -> list[_Rule]:
        best = order[:_MOST_SURROGATES].tolist()
        return [self._rule(j, thresholds[j], above[j], tables[j]) for j in best]

    def _rule(self, column: int, threshold: float, side_above: int, table: Sides) -> _Rule:
        if count := self.sample.levels[column]:
            return _Rule(column, side_of_level=table[:count].copy())
        # An ordered level that lies on the threshold goes down, where a number would go up.
        return _Rule(column, threshold + 0.25 * (column in self.ordered), side_above)


def _class_priors(y: Floats, w: Floats) -> tuple[Floats, Floats]:
    """``Sample.priors``, summed as R sums them, and each class's weight."""
    masses = np.array([w * (1 - y), w * y])
    if (w == np.floor(w)).all() and w.sum() < 2**53:
        # Whole numbers add up exactly, in any order and precision.
        wide = narrow = masses.sum(axis=1)
        total = wide.sum()
    else:
        wide = np.cumsum(masses, axis=1, dtype=np.longdouble)[:, -1].astype(np.float64)
        narrow, total = masses.cumsum(axis=1)[:, -1], w.cumsum()[-1]
    prior, share = wide / wide.sum(), narrow / total
    share[share == 0] = 1.0
    return np.array([prior / share, prior / (prior.sum() * share)]), wide
