"""The multinomial logit likelihood, on arrays.

Class 0 is the reference. Coefficients have shape (classes - 1, columns), or are that flattened.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats, read_only
from pyimpl.models.elementary import exp, log
from pyimpl.models.glm import LM_EPSILON
from pyimpl.models.irls import fit_arrays
from pyimpl.models.links import GAUSSIAN
from pyimpl.models.newton import Expansion, Maximum, maximize
from pyimpl.models.triangles import add_cross_products, dot

# Beyond this nnet's logistic unit is exactly 0 or 1, and being wrong costs a fixed loss.
_SATURATION = 15.0
_LOG_IMPOSSIBLE = float(np.log(1e-80))
_WIDE, _MOST_INFLATION = 24, 1e4
_BLOCK = 512
# Rows of a table that lie a power of two apart would compete for the same lines of the cache.
_WIDTH = _BLOCK + 8
_NO_INFORMATION = np.empty((0, 0))


def class_counts(codes: NDArray[np.integer], classes: int, weights: Floats | None = None) -> Floats:
    """Rows by classes, holding each row's weight in the column of its class."""
    counts = (codes == np.arange(classes)[:, None]).astype(np.float64)
    return (counts if weights is None else counts * weights).T


def class_probabilities(coefficients: Floats, x: Floats, offset: Floats | None = None) -> Floats:
    """Rows by classes. ``offset`` is rows by (classes - 1)."""
    slopes = np.array(coefficients, dtype=np.float64, order="C").reshape(-1, x.shape[1])
    probabilities = np.empty((len(slopes) + 1, len(x)))
    _fill_probabilities(slopes, read_only(x.T), _by_class(offset), probabilities)
    return probabilities.T


def _by_class(offset: Floats | None) -> Floats:
    return read_only(np.empty((0, 0)) if offset is None else offset.T)


class Multinomial:
    """The likelihood of ``counts`` (rows by classes, weights folded in) given ``x``.

    ``decay`` adds that multiple of the sum of squared coefficients to the loss.
    """

    def __init__(
        self, x: Floats, counts: Floats, *, decay: float = 0.0, offset: Floats | None = None
    ) -> None:
        self.columns, self.counts, self.offset = (
            read_only(x.T),
            read_only(counts.T),
            _by_class(offset),
        )
        self.decay = float(decay)
        self.size = (len(self.counts) - 1) * len(self.columns)

    def loss(self, coefficients: Floats) -> tuple[float, Floats]:
        """The penalised negative log-likelihood, and its flat gradient."""
        return self._evaluate(coefficients, False, _NO_INFORMATION)

    def nnet_loss(self, coefficients: Floats) -> tuple[float, Floats]:
        """``loss`` as nnet computes it for a factor: with two classes, extreme logits saturate."""
        return self._evaluate(coefficients, len(self.counts) == 2, _NO_INFORMATION)

    def expand(self, coefficients: Floats) -> Expansion:
        """The penalised log-likelihood with its score and information."""
        information = np.empty((self.size, self.size))
        loss, gradient = self._evaluate(coefficients, False, information)
        return Expansion(-loss, -gradient, information, information.diagonal())

    def _evaluate(
        self, coefficients: Floats, saturates: bool, information: Floats
    ) -> tuple[float, Floats]:
        loss, gradient = _penalised_loss(
            coefficients.flatten(), self.columns, self.counts, self.offset, self.decay, saturates,
            information,
        )  # fmt: skip
        # nnet takes an offset for a column whose coefficient is held at 1, and penalises that too.
        return loss + self.decay * len(self.offset), gradient


@kernel
def _softmax(
    slopes: Floats, columns: Floats, offset: Floats, low: int, chances: Floats, logs: Floats
) -> int:
    """Write the probabilities of the block of rows from ``low``, and their logs; count the rows.

    Both tables have one spare row after the classes.
    """
    classes, rows = len(slopes) + 1, min(_BLOCK, columns.shape[1] - low)
    highest, total = logs[classes], chances[classes]
    for i in range(rows):
        logs[0, i] = highest[i] = total[i] = 0.0
    for k in range(1, classes):
        logit = logs[k]
        for i in range(rows):
            logit[i] = offset[k - 1, low + i] if len(offset) else 0.0
        for j in range(len(columns)):
            column, slope = columns[j][low:], slopes[k - 1, j]
            for i in range(rows):
                logit[i] += slope * column[i]
        for i in range(rows):
            highest[i] = logit[i] if logit[i] > highest[i] else highest[i]
    for k in range(classes):
        for i in range(rows):
            logs[k, i] -= highest[i]
            chances[k, i] = exp(logs[k, i])
            total[i] += chances[k, i]
    for i in range(rows):
        highest[i] = log(total[i])
    for k in range(classes):
        for i in range(rows):
            chances[k, i] /= total[i]
            logs[k, i] -= highest[i]
    return rows


@kernel
def _fill_probabilities(slopes: Floats, columns: Floats, offset: Floats, out: Floats) -> None:
    chances, logs = np.empty((len(out) + 1, _WIDTH)), np.empty((len(out) + 1, _WIDTH))
    for low in range(0, out.shape[1], _BLOCK):
        rows = _softmax(slopes, columns, offset, low, chances, logs)
        for k in range(len(out)):
            here = out[k][low:]
            for i in range(rows):
                here[i] = chances[k, i]


@kernel
def _penalised_loss(
    flat: Floats,
    columns: Floats,
    counts: Floats,
    offset: Floats,
    decay: float,
    saturates: bool,
    information: Floats,
) -> tuple[float, Floats]:
    """The loss and its gradient. ``information`` is written unless it is empty."""
    classes, width = len(counts), len(columns)
    slopes, gradient = flat.reshape(classes - 1, width), 2 * decay * flat
    chances, logs = np.empty((classes + 1, _WIDTH)), np.empty((classes + 1, _WIDTH))
    pairs = classes * (classes - 1) // 2 if len(information) else 0
    grams = np.zeros((pairs, width, width + 1))
    block = np.zeros((width + 1 if pairs else 0, _WIDTH))
    loss = decay * dot(flat, flat)
    for low in range(0, columns.shape[1], _BLOCK):
        rows = _softmax(slopes, columns, offset, low, chances, logs)
        for i in range(rows if saturates else 0):
            if abs(logs[1, i] - logs[0, i]) > _SATURATION:
                certain = int(logs[1, i] > logs[0, i])
                chances[certain, i], logs[certain, i] = 1.0, 0.0
                chances[1 - certain, i], logs[1 - certain, i] = 0.0, _LOG_IMPOSSIBLE
        totals, work = chances[classes][:rows], logs[classes][:rows]
        totals[:] = 0.0
        for k in range(classes):
            seen = counts[k][low:]
            loss -= dot(logs[k][:rows], seen)
            for i in range(rows):
                totals[i] += seen[i]
        for k in range(1, classes):
            seen = counts[k][low:]
            for i in range(rows):
                work[i] = chances[k, i] * totals[i] - seen[i]
            for j in range(width):
                gradient[(k - 1) * width + j] += dot(work, columns[j][low:])
        if pairs:
            for j in range(width):
                column = columns[j][low:]
                for i in range(rows):
                    block[j, i] = column[i]
            _add_curvature(grams, block, chances, totals, work)
    for pair in range(pairs):
        a = int((math.sqrt(8 * pair + 1) - 1) / 2)
        first, second = a * width, (pair - a * (a + 1) // 2) * width
        for j in range(width):
            for k in range(width):
                value = grams[pair, min(j, k), max(j, k)] + 2 * decay * (first + j == second + k)
                information[first + j, second + k] = information[second + k, first + j] = value
    return loss, gradient


@kernel
def _add_curvature(
    grams: Floats, block: Floats, chances: Floats, totals: Floats, work: Floats
) -> None:
    """Add X' diag(n p_a (δ_ab - p_b)) X for each pair of classes a ≥ b after the first."""
    classes, pair = len(chances) - 1, 0
    for a in range(1, classes):
        for b in range(1, a + 1):
            for i in range(len(work)):
                work[i] = 0.0 if a == b else -chances[b, i]
            # The other classes' sum is 1 - p_a, without the rounding of a difference.
            for other in range(classes if a == b else 0):
                for i in range(len(work) if other != a else 0):
                    work[i] += chances[other, i]
            for i in range(len(work)):
                work[i] *= totals[i] * chances[a, i]
            add_cross_products(grams[pair], block, work)
            pair += 1


def fit_multinomial(
    x: Floats,
    counts: Floats,
    *,
    decay: float = 0.0,
    offset: Floats | None = None,
    maxit: int = 100,
) -> Maximum:
    """The exact maximum, with flat coefficients. Without ``decay``, aliased columns get 0.

    As in R, the covariance inverts the information without the penalty.
    """
    columns, basis, kept = _conditioned(x, counts.sum(axis=1))
    likelihood = Multinomial(columns, counts, offset=offset)
    others = counts.shape[1] - 1
    back, aliased = _for_each_class(basis, others), np.concatenate([~kept] * others)
    if decay:
        penalised = Multinomial(x, counts, decay=decay, offset=offset)
        found = maximize(penalised.expand, np.zeros(penalised.size), eps=1e-13, iter_max=maxit)
        # The penalty shares an effect among aliased columns, so their variance is shared too.
        to_basis = np.linalg.lstsq(likelihood.columns.T, x)[0]
        back = back if kept.all() else _for_each_class(np.linalg.pinv(to_basis), others)
        information = likelihood.expand(
            _for_each_class(to_basis, others) @ found.coefficients
        ).information
        covariance = back @ np.linalg.pinv(information, hermitian=True) @ back.T
        return replace(
            found, covariance=covariance, aliased=aliased, infinite=np.zeros_like(aliased)
        )

    found = maximize(
        likelihood.expand, np.zeros(likelihood.size), eps=1e-13, iter_max=maxit, toler_chol=1e-14
    )
    return replace(
        found,
        coefficients=back @ found.coefficients,
        covariance=back @ found.covariance @ back.T,
        aliased=aliased,
        infinite=~aliased & found.infinite.any(),
    )


def _conditioned(x: Floats, weights: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Columns x B on which Newton's steps are accurate; B; and the columns of x that it uses.

    They are orthonormal under the weights, unless scaling is enough, which keeps their zeros.
    """
    shares = weights / weights.sum()
    fit = fit_arrays(
        x.T, np.zeros(len(x)), family=GAUSSIAN, weights=shares, epsilon=LM_EPSILON, max_iterations=1
    )
    kept = ~np.isnan(fit.coefficients)
    if kept.all() and len(kept) > _WIDE:
        squares = np.einsum("ij,ij,i->j", x, x, shares)
        if squares @ fit.covariance.diagonal() < _MOST_INFLATION:
            return x * squares**-0.5, np.diag(squares**-0.5), kept
    basis = fit.root[:, kept]
    return (basis.T @ x.T).T, basis, kept


def _for_each_class(matrix: Floats, classes: int) -> Floats:
    """The block diagonal matrix with so many copies."""
    blocks = np.zeros((classes, len(matrix), classes, matrix.shape[1]))
    for k in range(classes):
        blocks[k, :, k] = matrix
    return blocks.reshape(classes * len(matrix), -1)
