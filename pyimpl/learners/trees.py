"""A forest's trees as flat arrays, and the leaves that rows fall into."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.learners.orderings import Rows

# A leaf has no child and holds its prediction in ``value``. Any other node sends a row to
# ``child`` if the row's ``column`` is at most ``value``, and otherwise to the node after that.
# For a column with ``levels``, ``value`` is the set of those that go to the second node.
NODE = np.dtype([("value", np.float64), ("column", np.uint32), ("child", np.uint32)])
Nodes = NDArray[np.void]


@kernel(allocates=False)
def descend(
    tree: Nodes, xt: Floats, levels: NDArray[np.int64], rows: Rows, count: int, reached: Rows
) -> None:
    """Write the leaf of each of the first ``count`` rows into ``reached[row]``, using up ``rows``.

    All rows go down a level at a time, so that none waits for another or for a branch.
    """
    for i in range(count):
        reached[rows[i]] = 0
    any_factor = False
    for j in range(len(levels)):
        any_factor |= levels[j] > 0
    count = count if tree[0]["child"] else 0
    while count:
        unfinished = np.uint64(0)
        for i in range(count):
            row = rows[i]
            node = tree[reached[row]]
            value = xt[node["column"], row]
            second = value > node["value"]
            if any_factor and levels[node["column"]]:
                second = int(node["value"]) >> int(value) & 1 > 0
            below = np.uint32(node["child"] + second)
            reached[row] = below
            rows[unfinished] = row
            unfinished += np.uint64(tree[below]["child"] != 0)
        count = int(np.int64(unfinished))


@kernel
def add_predictions(
    nodes: Nodes, starts: NDArray[np.int64], xt: Floats, levels: NDArray[np.int64], total: Floats
) -> None:
    """Add the prediction of each tree, ``nodes[starts[t]:starts[t + 1]]``, for every row."""
    rows, reached = np.empty(len(total), np.uint32), np.empty(len(total), np.uint32)
    for t in range(len(starts) - 1):
        tree = nodes[starts[t] : starts[t + 1]]
        for i in range(len(total)):
            rows[i] = i
        descend(tree, xt, levels, rows, len(total), reached)
        for i in range(len(total)):
            total[i] += tree[reached[i]]["value"]
