"""``SL.randomForest``: R's trees for R's seed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import FitError, LimitError
from pyimpl.estimates import Floats
from pyimpl.learners.forest_classes import Ballot, grow_voting_trees
from pyimpl.learners.forest_levels import MOST_LEVELS
from pyimpl.learners.forest_means import Grove, grow_averaging_trees
from pyimpl.learners.interface import Fitted, Training, by_column, varying_columns
from pyimpl.learners.orderings import STACK_SIZE, quick_sort, sorted_keys
from pyimpl.learners.trees import NODE, Nodes, add_predictions
from pyimpl.rng.stream import RStream

MOST_ROWS_TIMES_TREES = 500_000_000
# Trees grow in batches, which bounds the room set aside for their nodes and lets Ctrl-C through.
_BATCH_NODES = 2**19
_Batch = tuple[Nodes, NDArray[np.int64]]


@dataclass(frozen=True, eq=False)
class _Forest:
    batches: list[_Batch]
    ntree: int
    levels: NDArray[np.int64]
    centre: float = 0.0

    def __call__(self, x: Floats) -> Floats:
        xt, total = by_column(x), np.zeros(len(x))
        for nodes, starts in self.batches:
            add_predictions(nodes, starts, xt, self.levels, total)
        return total / self.ntree + self.centre


def fit_forest(
    training: Training,
    new_x: Floats,
    stream: RStream,
    *,
    ntree: int = 1000,
    mtry: int | None = None,
    nodesize: int | None = None,
) -> Fitted:
    """The share of trees that vote for 1, or the mean over trees.

    As in R, weights are unused, and text is cut in alphabetical order.
    """
    n, p = training.x.shape
    if n * ntree > MOST_ROWS_TIMES_TREES:
        raise LimitError(
            f"{ntree:,} trees on {n:,} rows pass the limit of {MOST_ROWS_TIMES_TREES:,} for the "
            "product; lower ntree"
        )
    if p == 0:
        raise FitError("a random forest needs at least one column")
    if (most := training.level_counts("unordered").max()) > MOST_LEVELS:
        raise FitError(f"a random forest takes factors of up to {MOST_LEVELS} levels; got {most}")
    if training.is_binomial:
        tried = min(mtry or math.isqrt(p), p)
        return _classify(training, new_x, stream, ntree, tried, nodesize or 1)
    tried = min(mtry or max(p // 3, 1), p)
    return Fitted.at(new_x, _regress(training, stream, ntree, tried, nodesize or 5))


def _regress(training: Training, stream: RStream, ntree: int, mtry: int, nodesize: int) -> _Forest:
    n, p = training.x.shape
    centre, idle = _extended_mean(training.y), stream.state.copy()
    levels, room = training.level_counts("unordered"), max(n, MOST_LEVELS)
    grove = Grove(
        ranks=np.empty((p, n), np.uint32),
        values=np.empty((p, room)),
        levels=levels,
        codes=by_column(training.x),
        means=np.empty((p, MOST_LEVELS)),
        y=training.y - centre,
        members=np.empty(n, np.uint32),
        keys=np.empty(n, np.uint64),
        pending=np.empty(STACK_SIZE, np.int64),
        tally=np.zeros((room, 2)),
        present=np.zeros(n // 64 + 1, np.uint64),
    )
    for j, column in enumerate(grove.codes):
        values, grove.ranks[j] = np.unique(column, return_inverse=True)
        grove.values[j, : len(values)] = values

    def grow(nodes: Nodes, starts: NDArray[np.int64]) -> None:
        grow_averaging_trees(stream.state, idle, grove, mtry, nodesize, nodes, starts)

    return _Forest(_in_batches(grow, n, ntree), ntree, levels, centre)


def _classify(
    training: Training, new_x: Floats, stream: RStream, ntree: int, mtry: int, nodesize: int
) -> Fitted:
    training.require_two_classes("a random forest")
    if not len(varying_columns(training.x)):
        raise FitError("a random forest of classes needs a column that varies")
    n, labels = len(training.y), training.y.astype(np.uint8)
    xt, keys = (
        by_column(np.concatenate([training.x, new_x])),
        np.empty(training.x.T.shape, np.uint64),
    )
    for values, column in zip(xt, keys, strict=True):
        sorted_keys(values[:n], quick_sort, column)
    # R's weight for a class is 1 but for rounding, which decides ties between cuts.
    counts = np.bincount(labels)
    lead, voted = np.zeros(xt.shape[1], np.int64), np.zeros(xt.shape[1], np.uint8)
    levels = training.level_counts("unordered")
    ballot = Ballot(xt, levels, keys, labels, counts / n * n / counts, lead, voted)

    def grow(nodes: Nodes, starts: NDArray[np.int64]) -> None:
        if grow_voting_trees(stream.state, ballot, mtry, nodesize, nodes, starts):
            raise FitError("31 bootstrap samples in a row held only one outcome class")

    forest = _Forest(_in_batches(grow, n, ntree), ntree, levels)
    return Fitted((lead[n:] + ntree) / (2 * ntree), forest)


def _in_batches(
    grow: Callable[[Nodes, NDArray[np.int64]], None], n: int, ntree: int
) -> list[_Batch]:
    step = min(max(_BATCH_NODES // (2 * n), 1), ntree)
    room, batches = np.empty(2 * n * step, NODE), []
    for done in range(0, ntree, step):
        starts = np.empty(min(step, ntree - done) + 1, np.int64)
        grow(room, starts)
        batches.append((room[: starts[-1]].view(np.uint8).copy().view(NODE), starts))
    return batches


def _extended_mean(values: Floats) -> float:
    """R's ``mean`` to the last bit: two passes, each summed in order in extended precision."""
    wide = values.astype(np.longdouble)
    rough = np.cumsum(wide)[-1] / len(wide)
    return float(rough + np.cumsum(wide - rough)[-1] / len(wide))
