"""The arrays behind every sandwich covariance: each row's influence, and its outer sum."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.estimates import Floats


def influence(xt: Floats, bread: Floats, score_residuals: Floats) -> Floats:
    """Each observation's effect on the coefficients, as a column; zero for aliased terms."""
    values = np.nan_to_num(bread) @ xt
    values *= score_residuals
    return values


def cluster_totals(values: Floats, codes: NDArray[np.int64]) -> Floats:
    """The sums of the columns of ``values`` that share a code."""
    totals = [np.bincount(codes, weights=row) for row in values]
    return np.array(totals, dtype=np.float64).reshape(len(values), codes.max() + 1)


def outer_sum(values: Floats, codes: NDArray[np.int64] | None = None) -> Floats:
    """The sum of each column's outer product; of each cluster's total, given ``codes``.

    >>> outer_sum(np.array([[1.0, 2.0, 3.0]]), np.array([0, 0, 1]))
    array([[18.]])
    """
    totals = values if codes is None else cluster_totals(values, codes)
    return totals @ totals.T
