"""The arrays behind every sandwich covariance: each row's influence, and its outer sum."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats, read_only


def influence(xt: Floats, bread: Floats, score_residuals: Floats) -> Floats:
    """Each observation's effect on the coefficients, as a column; zero for aliased terms."""
    values = np.nan_to_num(bread) @ xt
    values *= score_residuals
    return values


def cluster_totals(
    values: Floats, codes: NDArray[np.int64], weights: Floats | None = None
) -> Floats:
    """The sums, weighted if asked, of the columns of ``values`` that share a code."""
    if codes.min() < 0 or len(codes) != values.shape[1]:
        raise ValueError("each column needs a code of zero or more")
    totals = np.zeros((len(values), codes.max() + 1))
    factors = np.empty(0) if weights is None else weights
    _add_by_code(read_only(values), read_only(codes, np.int64), read_only(factors), totals)
    return totals


@kernel(allocates=False)
def _add_by_code(values: Floats, codes: NDArray[np.int64], weights: Floats, totals: Floats) -> None:
    # Taking a few rows at a time keeps their codes in cache, and lets the sums overlap.
    for low in range(0, len(values), 8):
        for i in range(len(codes)):
            weight = weights[i] if len(weights) else 1.0
            for j in range(np.uint64(low), np.uint64(min(low + 8, len(values)))):
                totals[j, np.uint64(codes[i])] += weight * values[j, i]


def outer_sum(values: Floats, codes: NDArray[np.int64] | None = None) -> Floats:
    """The sum of each column's outer product; of each cluster's total, given ``codes``.

    >>> outer_sum(np.array([[1.0, 2.0, 3.0]]), np.array([0, 0, 1]))
    array([[18.]])
    """
    totals = values if codes is None else cluster_totals(values, codes)
    return totals @ totals.T
