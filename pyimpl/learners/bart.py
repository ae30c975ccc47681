"""``tmle.SL.dbarts2``: Bayesian additive regression trees, with the model and priors of dbarts.

The chain has dbarts's distribution but not its draws, so its answer differs from R's as one of R's
seeds differs from another.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyimpl.errors import FitError, LimitError
from pyimpl.estimates import Floats
from pyimpl.learners.bart_rows import LANES, Bytes
from pyimpl.learners.bart_sampler import KEPT, UNIFORMS_PER_TREE, Chain, Kept, evaluate, keep, sweep
from pyimpl.learners.bart_shapes import CUTS, LEAF, SLOTS
from pyimpl.learners.codings import Coding
from pyimpl.learners.interface import Fitted, Training, by_column, varying_columns
from pyimpl.learners.linear import MOST_TERMS
from pyimpl.models.irls import fit_arrays
from pyimpl.models.links import GAUSSIAN
from pyimpl.rng.gamma import gamma
from pyimpl.rng.normal import fill_normal
from pyimpl.rng.stream import RStream
from pyimpl.rng.twister import fill_uniform

MOST_KEPT_TREES = 50_000_000
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The kept draws of ``centre + scale * sum of trees``, on the probit scale or the outcome's."""

    columns: NDArray[np.int64]
    cuts: Floats
    draws: list[Kept]
    centre: float
    scale: float
    probit: bool
    bounds: tuple[float, float]

    def __call__(self, x: Floats) -> Floats:
        mean = np.zeros(len(x))
        for start in range(0, len(x), _ROWS_AT_ONCE):
            part = mean[start : start + _ROWS_AT_ONCE]
            bins = _binned(by_column(x[start : start + _ROWS_AT_ONCE])[self.columns], self.cuts)
            labels, total = _aligned((1, bins.shape[1]), np.uint8), _aligned(bins.shape[1:], "f4")
            for draw in self.draws:
                evaluate(draw, bins, labels, total)
                values = self.centre + self.scale * total[: len(part)].astype(np.float64)
                part += special.ndtr(values) if self.probit else values
        return np.clip(mean / len(self.draws), *self.bounds)


def fit_bart(
    training: Training,
    new_x: Floats,
    stream: RStream,
    *,
    k: float,
    ntree: int = 200,
    ndpost: int = 1000,
    nskip: int = 100,
    power: float = 2.0,
    base: float = 0.95,
    sigest: float | None = None,
    sigdf: float = 3.0,
    sigquant: float = 0.9,
    like_r: bool = False,
) -> Fitted:
    """The posterior mean. An outcome of zeros and ones gets the probit model, whatever the family.

    Any other gets the normal model. Under the binomial family R then passes its means through the
    normal distribution function, so that an outcome of all zeros gives 0.5; so does ``like_r``.
    """
    training.require_weight("BART")
    coding = Coding.of_levels_in_use(training)
    training = coding.expand(training)
    if not training.weights.all():
        training = training.rows(training.weights > 0)
    y, w, columns = training.y, training.weights, varying_columns(training.x)
    if not len(columns):
        raise FitError("BART needs a column that varies")
    if ntree * ndpost > MOST_KEPT_TREES or len(columns) > MOST_TERMS:
        raise LimitError(
            f"BART takes {MOST_TERMS:,} columns and {MOST_KEPT_TREES:,} for ntree * ndpost at most"
        )
    xt = by_column(training.x)[columns]
    cuts = xt.min(axis=1)[:, None] + np.outer(np.ptp(xt, axis=1) / (CUTS + 1), np.arange(CUTS) + 1)
    chain = _start(_binned(xt, cuts), w, ntree, base, power)
    residuals, n = chain.residuals[: len(y)], len(y)

    probit = set(np.unique(y).tolist()) == {0.0, 1.0}
    if probit:
        centre, scale, variance, prior_squares = 0.0, 1.0, 1.0, 0.0
        target, signed_root = 2 * y - 1, (2 * y - 1) * np.sqrt(w)
    else:
        scale = float(np.ptp(y)) or 1.0
        centre = float(y.min()) + scale / 2
        target = (y - centre) / scale
        variance = max((sigest or _residual_sd(xt, y, w)) / scale, 1e-8) ** 2
        prior_squares = variance * special.chdtri(sigdf, sigquant)
    residuals[:] = target
    precision = ntree * (k / (3.0 if probit else 0.5)) ** 2

    draws, leaves, state = [], ntree, stream.state
    u, row_u = np.empty(UNIFORMS_PER_TREE * ntree), np.empty(n)
    normals = np.empty(ntree * SLOTS // 2)
    for iteration in range(nskip + ndpost):
        fill_uniform(state, u)
        # A sweep adds at most one leaf to each tree.
        fill_normal(state, normals[: leaves + ntree])
        leaves = sweep(chain, u, normals, variance, precision)
        if iteration >= nskip:
            draws.append(np.empty(2 * leaves - ntree, KEPT))
            keep(chain, draws[-1])
        if probit:
            # Each latent value is normal about its fit, on its outcome's side of zero.
            fill_uniform(state, row_u)
            fit = target - residuals
            tail = np.maximum(row_u * special.ndtr(fit * signed_root), 1e-300)
            residuals[:] = -special.ndtri(tail) / signed_root
            target = fit + residuals
        else:
            squares = prior_squares + w @ np.square(residuals, dtype=np.float64)
            variance = float(squares / gamma(state, (sigdf + n) / 2, 2.0))

    through_normal = probit or (like_r and training.is_binomial)
    bounds = (0.0, 1.0) if training.is_binomial else (-math.inf, math.inf)
    posterior = _Posterior(columns, cuts, draws, centre, scale, through_normal, bounds)
    return Fitted.at(new_x, coding.before(posterior))


def _start(bins: Bytes, weights: Floats, ntree: int, base: float, power: float) -> Chain:
    """Every tree is one leaf, of value zero."""
    # The 8 spare places keep the trees from all mapping to the same cache lines.
    padded, slots = bins.shape[1], ntree + 1
    depths = np.floor(np.log2(np.maximum(np.arange(SLOTS), 1)))
    chain = Chain(
        bins,
        weights=_aligned((padded,), np.float32),
        residuals=_aligned((padded,), np.float32),
        growth=np.where(np.arange(SLOTS) < SLOTS // 2, base / (1 + depths) ** power, 0.0),
        rules=np.full((slots, SLOTS + 8, 2), LEAF, np.int64),
        nodes=np.ones((slots, SLOTS + 8), np.int64),
        labels=_aligned((slots, padded), np.uint8),
        values=np.zeros((slots, SLOTS + 8), np.float32),
        priors=np.full(slots, 1 - base),
        found=np.empty(SLOTS, np.int64),
        sums=np.zeros((2, SLOTS, 2)),
    )
    chain.weights[: len(weights)], chain.labels[:] = weights, 1
    return chain


def _binned(xt: Floats, cuts: Floats) -> Bytes:
    bins = _aligned((len(xt), -(-xt.shape[1] // LANES) * LANES), np.uint8)
    for row, values, edges in zip(bins, xt, cuts, strict=True):
        row[: len(values)] = np.searchsorted(edges, values)
    return bins


def _aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _residual_sd(xt: Floats, y: Floats, weights: Floats) -> float:
    design = np.concatenate([np.ones((1, len(y))), xt])
    fit = fit_arrays(design, y, family=GAUSSIAN, weights=weights)
    if fit.rank >= len(y):
        raise FitError("BART has too few rows to estimate the noise by least squares; give sigest")
    return math.sqrt(fit.deviance / (len(y) - fit.rank))
