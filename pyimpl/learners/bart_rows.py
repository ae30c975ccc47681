"""Passes over the rows of a sum of trees, in single precision so that they run wide.

Nodes are numbered as in a heap: the root is 1, and node k has children 2k and 2k + 1. A row's
label is the number of its leaf. Covariates are bins: how many cut points lie below the value.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel

Bytes = NDArray[np.uint8]
Singles = NDArray[np.float32]

# Rows are padded to a multiple of this, with weight zero, so that no loop has a remainder.
LANES = 64
_ZERO = np.float32(0)


@kernel(allocates=False)
def send_to_root(labels: Bytes, at: int, size: int) -> None:
    for i in range(size):
        labels[np.uint64(at), i] = 1


@kernel(allocates=False)
def copy_labels(labels: Bytes, source: int, target: int, size: int) -> None:
    for i in range(size):
        labels[np.uint64(target), i] = labels[np.uint64(source), i]


@kernel(allocates=False)
def send_down(labels: Bytes, at: int, node: int, bins: Bytes, column: int, cut: int) -> None:
    """Move the rows of a node to its children."""
    t, j = np.uint64(at), np.uint64(column)
    parent, left, right, edge = (
        np.uint8(node),
        np.uint8(2 * node),
        np.uint8(2 * node + 1),
        np.uint8(cut),
    )
    for i in range(bins.shape[1]):
        child = right if bins[j, i] > edge else left
        labels[t, i] = child if labels[t, i] == parent else labels[t, i]


@kernel(reorder=True, allocates=False)
def leaf_sums(
    labels: Bytes, at: int, leaf: int, w: Singles, values: Singles
) -> tuple[float, float]:
    """A leaf's weight, and its weighted sum of the values."""
    t, wanted, mass, total = np.uint64(at), np.uint8(leaf), _ZERO, _ZERO
    for i in range(len(w)):
        weight, value = w[i], values[i]
        inside = weight if labels[t, i] == wanted else _ZERO
        mass += inside
        total += inside * value
    return float(np.float64(mass)), float(np.float64(total))


@kernel(allocates=False)
def add_to_leaf(labels: Bytes, at: int, leaf: int, amount: float, values: Singles) -> None:
    t, wanted, step = np.uint64(at), np.uint8(leaf), np.float32(amount)
    for i in range(len(values)):
        values[i] += step if labels[t, i] == wanted else _ZERO
