"""The multinomial logit likelihood, on arrays.

Class 0 is the reference. Coefficients have shape (classes - 1, columns), or are that flattened.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyimpl.estimates import Floats
from pyimpl.models.newton import Expansion, Maximum, maximize

# Beyond this nnet's logistic unit is exactly 0 or 1, and being wrong costs a fixed loss.
_SATURATION = 15.0
_LOG_IMPOSSIBLE = float(np.log(1e-80))
_RANK_TOLERANCE = 1e-7


def class_counts(codes: NDArray[np.integer], classes: int, weights: Floats | None = None) -> Floats:
    """Rows by classes, holding each row's weight in the column of its class."""
    counts = (codes == np.arange(classes)[:, None]).astype(np.float64)
    return (counts if weights is None else counts * weights).T


def class_probabilities(coefficients: Floats, x: Floats, offset: Floats | None = None) -> Floats:
    """Rows by classes. ``offset`` is rows by (classes - 1)."""
    return _softmax(coefficients, x.T, offset)[0].T


def _softmax(coefficients: Floats, columns: Floats, offset: Floats | None) -> tuple[Floats, Floats]:
    """Probabilities and their logs, classes by rows."""
    slopes = coefficients.reshape(-1, len(columns))
    logits = np.empty((len(slopes) + 1, columns.shape[1]))
    logits[0] = 0
    np.matmul(slopes, columns, out=logits[1:])
    if offset is not None:
        logits[1:] += offset.T
    logits -= np.maximum.reduce(logits)
    probabilities = np.exp(logits)
    total = np.add.reduce(probabilities)
    probabilities /= total
    logits -= np.log(total)
    return probabilities, logits


class Multinomial:
    """The likelihood of ``counts`` (rows by classes, weights folded in) given ``x``.

    ``decay`` adds that multiple of the sum of squared coefficients to the loss.
    """

    def __init__(
        self, x: Floats, counts: Floats, *, decay: float = 0.0, offset: Floats | None = None
    ) -> None:
        self.columns = np.ascontiguousarray(x.T, dtype=np.float64)
        self.counts = np.ascontiguousarray(counts.T, dtype=np.float64)
        self.totals = self.counts.sum(axis=0)
        self.decay = decay
        self.offset = offset
        self.size = (len(self.counts) - 1) * len(self.columns)

    def loss(self, coefficients: Floats) -> tuple[float, Floats]:
        """The penalised negative log-likelihood, and its flat gradient."""
        return self._loss(coefficients, *_softmax(coefficients, self.columns, self.offset))

    def nnet_loss(self, coefficients: Floats) -> tuple[float, Floats]:
        """``loss`` as nnet computes it for a factor: with two classes, extreme logits saturate."""
        probabilities, logs = _softmax(coefficients, self.columns, self.offset)
        if len(logs) == 2:
            lead = logs - logs[::-1]
            certain, impossible = lead > _SATURATION, lead < -_SATURATION
            probabilities[certain], logs[certain] = 1.0, 0.0
            probabilities[impossible], logs[impossible] = 0.0, _LOG_IMPOSSIBLE
        return self._loss(coefficients, probabilities, logs)

    def expand(self, coefficients: Floats) -> Expansion:
        """The penalised log-likelihood with its score and information."""
        probabilities, logs = _softmax(coefficients, self.columns, self.offset)
        loss, gradient = self._loss(coefficients, probabilities, logs)
        others, width = len(probabilities) - 1, len(self.columns)
        blocks = np.empty((others, width, others, width))
        for a in range(others):
            expected = self.totals * probabilities[a + 1]
            for b in range(a + 1):
                share = -np.expm1(logs[a + 1]) if a == b else -probabilities[b + 1]
                blocks[a, :, b] = blocks[b, :, a] = (
                    self.columns * (expected * share)
                ) @ self.columns.T
        information = blocks.reshape(self.size, self.size)
        information.flat[:: self.size + 1] += 2 * self.decay
        return Expansion(-loss, -gradient, information, information.diagonal())

    def _loss(self, coefficients: Floats, fitted: Floats, logs: Floats) -> tuple[float, Floats]:
        gradient = ((fitted[1:] * self.totals - self.counts[1:]) @ self.columns.T).ravel()
        loss = -float(np.vdot(self.counts, logs))
        if self.decay:
            loss += self.decay * float(np.vdot(coefficients, coefficients))
            gradient += 2 * self.decay * coefficients.ravel()
        return loss, gradient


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
    # Orthonormal columns keep the steps accurate however the data are scaled.
    basis, kept = _orthonormalizer(x, counts.sum(axis=1))
    likelihood = Multinomial((basis.T @ x.T).T, counts, offset=offset)
    each_class = np.eye(counts.shape[1] - 1)
    back, aliased = np.kron(each_class, basis), np.tile(~kept, len(each_class))
    if decay:
        penalised = Multinomial(x, counts, decay=decay, offset=offset)
        found = maximize(penalised.expand, np.zeros(penalised.size), eps=1e-13, iter_max=maxit)
        # The penalty shares an effect among aliased columns, so their variance is shared too.
        to_basis = np.linalg.lstsq(likelihood.columns.T, x)[0]
        back = back if kept.all() else np.kron(each_class, np.linalg.pinv(to_basis))
        information = likelihood.expand(
            np.kron(each_class, to_basis) @ found.coefficients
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


def _orthonormalizer(x: Floats, weights: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """B such that x B has orthonormal columns under the weights, and the columns that it uses."""
    triangle: Any = np.linalg.qr(x * np.sqrt(weights / weights.sum())[:, None], mode="r")
    lengths = np.sqrt((triangle**2).sum(axis=0))
    kept = np.ones(x.shape[1], dtype=bool)
    reduced = triangle
    while True:
        pivots = np.zeros(kept.sum())
        pivots[: len(reduced)] = np.abs(reduced.diagonal())
        dependent = np.flatnonzero(kept)[pivots <= _RANK_TOLERANCE * lengths[kept]]
        if not dependent.size:
            break
        kept[dependent[0]] = False
        reduced = np.linalg.qr(triangle[:, kept], mode="r")
    basis = np.zeros((len(kept), kept.sum()))
    basis[kept] = np.linalg.inv(reduced)
    return basis, kept
