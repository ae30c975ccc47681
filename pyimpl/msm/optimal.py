"""Optimal probability weights: the nearest weights whose spread is at most ξ."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.design.frames import Floats, Integers

_DECILES = np.arange(11) / 10


def optimal_weights(
    weights: Any, *, xi: float = 0.001, method: str = "projection", by: Any = None
) -> Floats:
    """Solve: minimise ‖u - w‖ subject to ‖u - m‖² ≤ ξ and u ≥ 0, where m is the mean of w.

    These are equations 11 to 13 of "Continuous-Time Causal Inference With Marked Point Process
    Weights". Their exact solution is u = m + min(1, √ξ / ‖w - m‖) (w - m), which is never
    negative. In R: CVXR's ``Problem(Minimize(p_norm(w - u, 2)), list(sum_squares(u - m) <= xi,
    u >= 0))``. Every u lies within √ξ of m, so a small ξ all but removes the weighting.

    ``method="deciles"`` solves the problem for the 11 deciles of w instead, and truncates w at
    the largest solution. ``by`` labels groups, such as risk sets, that are treated apart.

    >>> optimal_weights([0.0, 1.0, 2.0], xi=0.5)
    array([0.5, 1. , 1.5])
    """
    values = frames.weights(weights)
    xi = checks.number(xi, "xi", low=0)
    checks.choice(method, "method", ("projection", "deciles"))
    if by is None and method == "projection":
        mean = values.mean()
        deviations = values - mean
        deviations *= shrinkage(_norm(deviations), xi)
        return np.maximum(deviations + mean, 0.0, out=deviations)

    groups = np.zeros(len(values), dtype=np.int64)
    if by is not None:
        frames.aligned(weights=weights, by=by)
        groups = frames.group_codes(by, "by")[0]
    counts = np.bincount(groups)
    if method == "deciles":
        ordered = np.sort(values) if by is None else values[np.lexsort((values, groups))]
        ranks = decile_ranks(counts) + (counts.cumsum() - counts)[:, None]
        return np.minimum(values, truncation_limit(ordered[ranks], counts, xi)[groups])
    frames.refuse_huge(values, ["weights"])
    means = (np.bincount(groups, values) / counts)[groups]
    scales = shrinkage(np.sqrt(np.bincount(groups, (values - means) ** 2)), xi)[groups]
    return scales * values + (1 - scales) * means


def shrinkage(norms: Any, xi: float) -> Any:
    """The share of their distance from the mean that weights keep, given that distance's norm."""
    radius = math.sqrt(xi)
    return np.divide(radius, norms, out=np.ones(np.shape(norms)), where=norms > radius)


def decile_ranks(counts: Integers) -> Integers:
    """For samples of these sizes, the order statistics below and above the deciles: (2, k, 11)."""
    positions = (counts[:, None] - 1) * _DECILES
    return np.array([np.floor(positions), np.ceil(positions)]).astype(np.int64)


def truncation_limit(order_statistics: Floats, counts: Integers, xi: float) -> Floats:
    """Each sample's largest optimal decile, from its values at ``decile_ranks`` (R's type 7)."""
    below, above = order_statistics
    deciles = below + ((counts[:, None] - 1) * _DECILES % 1) * (above - below)
    mean = deciles.mean(axis=1)
    deviations = deciles - mean[:, None]
    return mean + shrinkage(np.hypot.reduce(deviations, axis=1), xi) * deviations[:, -1]


def _norm(values: Floats) -> float:
    with np.errstate(over="ignore"):
        squares = float(values @ values)
    return math.sqrt(squares) if math.isfinite(squares) else float(np.hypot.reduce(values))
