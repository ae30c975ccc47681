"""Statistics of contingency tables of x by y, one table for each stratum."""

from __future__ import annotations

import math

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.network import sums

# The tests with adjusted degrees of freedom find nothing with fewer rows for each cell.
_ROWS_PER_CELL = 5


def chi_squared(counts: Floats, nx: int, ny: int, test: str) -> tuple[float, float]:
    """G² or X², and the degrees of freedom. In ``counts``, x varies fastest and then y."""
    if test == "mi-sh":
        counts = _shrunk(counts)
    deviance, pearson, adjusted_df = sums.table_statistics(counts, nx, ny)
    statistic = pearson if test.startswith("x2") else deviance
    if test.endswith("-adf"):
        return statistic if counts.sum() >= _ROWS_PER_CELL * len(counts) else 0.0, adjusted_df
    return statistic, (nx - 1) * (ny - 1) * (len(counts) // (nx * ny))


def _shrunk(counts: Floats) -> Floats:
    """James-Stein shrinkage towards the uniform table (Hausser and Strimmer 2009)."""
    n = counts.sum()
    if n <= 1:
        return np.zeros_like(counts)
    shares, uniform = counts / n, 1 / len(counts)
    variance, distance = (1 - shares @ shares) / (n - 1), ((shares - uniform) ** 2).sum()
    if variance >= distance:
        return np.ones_like(counts)
    return np.asarray(n * (shares + variance / distance * (uniform - shares)))


def jonckheere(tables: Floats, like_r: bool) -> float:
    """The z of the Jonckheere-Terpstra test: Kendall's S over its error, summed over strata."""
    tables = tables[tables.sum(axis=(1, 2)) > 1]
    ny, nx = tables.shape[1:]
    score = (tables * (_signs(ny) @ tables @ _signs(nx).T)).sum()
    n = tables.sum(axis=(1, 2))
    pairs, triples = n * (n - 1), n * (n - 1) * (n - 2)
    (x_pairs, x_triples), (y_pairs, y_triples) = (_untied(tables.sum(axis), n) for axis in (1, 2))
    variance = x_pairs * y_pairs / (2 * pairs) + x_triples * y_triples / (
        9 * np.maximum(triples, 1)
    )
    # R's formula is 0/0 in a stratum of two rows, and R then counts its score but no variance.
    total = variance[n > 2].sum() if like_r else variance.sum()
    return float(score / 2 / math.sqrt(total)) if total > 0 else 0.0


def _signs(size: int) -> Floats:
    steps = np.arange(size, dtype=float)
    return np.sign(steps[:, None] - steps)


def _untied(margins: Floats, n: Floats) -> tuple[Floats, Floats]:
    """The ordered pairs, and the ordered triples, of rows that are not all in one level."""
    pairs = margins * (margins - 1)
    return n * (n - 1) - pairs.sum(1), n * (n - 1) * (n - 2) - (pairs * (margins - 2)).sum(1)
