"""Optimal weights over the risk sets, found a block of outcome times at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyimpl.design.frames import Floats, Integers
from pyimpl.msm.optimal import decile_ranks, shrinkage, truncation_limit
from pyimpl.msm.paths import Stretches

BLOCK_SIZE = 1 << 20
_SKETCH_STRIDE = 1024


def tempering(stretches: Stretches, weighting: str, xi: float, per_risk_set: bool) -> Floats:
    """Limit, scale and floor by outcome times: a weight w becomes floor + scale × min(w, limit)."""
    changes = np.empty((3, len(stretches.times)))
    changes[0], changes[1], changes[2] = np.inf, 1.0, 0.0
    if weighting == "truncated":
        changes[0] = (_limits if per_risk_set else _pooled_limit)(stretches, xi)
    elif weighting == "projected":
        means, norms = _spreads(stretches, per_risk_set)
        changes[1] = shrinkage(norms, xi)
        changes[2] = (1 - changes[1]) * means
    return changes


def _blocks(stretches: Stretches) -> Iterator[tuple[Floats, Integers]]:
    """Log weights, times by stretches, infinite where not at risk; and the risk sets' sizes."""
    counts, first, last = stretches.at_risk(), stretches.first, stretches.last
    height = max(1, BLOCK_SIZE // (2 * counts.max()))
    begin = 0
    while begin < len(counts):
        end = min(begin + height, len(counts))
        while True:
            present = ((first < end) & (last > begin)).nonzero()[0]
            if len(present) * (end - begin) <= BLOCK_SIZE or end - begin == 1:
                break
            end = (begin + end) // 2
        logs = stretches.curves[:, begin:end].T @ stretches.lines.take(present, axis=1)
        positions = np.arange(begin, end)[:, None]
        np.putmask(logs, (positions < first[present]) | (positions >= last[present]), np.inf)
        yield logs, counts[begin:end]
        begin = end


def _limits(stretches: Stretches, xi: float) -> Floats:
    limits = []
    for logs, counts in _blocks(stretches):
        logs.sort(axis=1)
        chosen = logs[np.arange(len(counts))[:, None], decile_ranks(counts)]
        limits.append(truncation_limit(np.exp(chosen), counts, xi))
    return np.concatenate(limits)


def _pooled_limit(stretches: Stretches, xi: float) -> Floats:
    total = stretches.at_risk().sum(keepdims=True)
    ranks = decile_ranks(total)
    if total <= BLOCK_SIZE:
        chosen = np.sort(np.concatenate(list(_sorted_blocks(stretches))))[ranks]
    else:
        chosen = _order_statistics(stretches, ranks.ravel()).reshape(ranks.shape)
    return truncation_limit(np.exp(chosen), total, xi)


def _sorted_blocks(stretches: Stretches) -> Iterator[Floats]:
    for logs, _ in _blocks(stretches):
        values = logs[logs < np.inf]
        values.sort()
        yield values


def _order_statistics(stretches: Stretches, ranks: Integers) -> Floats:
    """Exact order statistics of all the log weights, in two passes.

    Every 1,024th value of each sorted block places any rank to within 1,024 per block. The
    second pass counts the values up to each such bracket, and keeps only those inside it.
    """
    samples = [values[::_SKETCH_STRIDE].copy() for values in _sorted_blocks(stretches)]
    sketch = np.concatenate([[-np.inf], np.sort(np.concatenate(samples)), [np.inf]])
    lows = sketch[ranks // _SKETCH_STRIDE]
    highs = sketch[np.minimum(ranks // _SKETCH_STRIDE + len(samples) + 1, len(sketch) - 1)]
    passed = np.zeros(len(ranks), dtype=np.int64)
    inside: list[list[Floats]] = [[] for _ in ranks]
    for values in _sorted_blocks(stretches):
        begins = values.searchsorted(lows, "right")
        passed += begins
        for kept, begin, end in zip(inside, begins, values.searchsorted(highs), strict=True):
            kept.append(values[begin:end].copy())
    found = []
    for low, high, kept, rank in zip(lows, highs, inside, ranks - passed, strict=True):
        bracket = np.concatenate([[low], np.sort(np.concatenate(kept)), [high]])
        found.append(bracket[np.clip(rank + 1, 0, len(bracket) - 1)])
    return np.array(found)


def _spreads(stretches: Stretches, per_risk_set: bool) -> tuple[Floats, Floats]:
    """The mean weight, and the norm of the weights' distances from it."""
    parts = []
    for logs, counts in _blocks(stretches):
        is_at_risk = logs < np.inf
        weights = np.exp(logs, out=logs)
        block_means = weights.sum(axis=1, where=is_at_risk) / counts
        deviations = np.where(is_at_risk, weights - block_means[:, None], 0.0)
        parts.append([counts, block_means, np.einsum("ij,ij->i", deviations, deviations)])
    sizes, means, squares = np.concatenate(parts, axis=1)
    if per_risk_set:
        return means, np.sqrt(squares)
    pooled = sizes @ means / sizes.sum()
    return pooled, np.sqrt(squares.sum() + sizes @ (means - pooled) ** 2)
