"""``SL.glmnet``: the lasso or elastic net, with its penalty chosen by cross-validation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyimpl.errors import FitError, LimitError
from pyimpl.estimates import Floats
from pyimpl.learners.codings import Coding
from pyimpl.learners.interface import Fitted, Training, by_column
from pyimpl.learners.lasso_paths import least_squares_path, logistic_path
from pyimpl.learners.linear import MOST_TERMS
from pyimpl.rng.stream import RStream

# Cross-validation scores no probability nearer to 0 or 1 than 1e-5.
_SCORED_LOGIT = math.log(1e5 - 1)
_SCORED_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Lasso:
    """The fit at the chosen ``penalty``, and the cross-validated deviance of all ``penalties``."""

    intercept: float
    coefficients: Floats
    penalty: float
    penalties: Floats
    risks: Floats
    is_binomial: bool
    coding: Coding

    def __call__(self, x: Floats) -> Floats:
        eta = self.intercept + self.coding(x) @ self.coefficients
        return special.expit(eta) if self.is_binomial else eta


def fit_lasso(training: Training, new_x: Floats, stream: RStream, **options: Any) -> Fitted:
    """``SL.glmnet``."""
    return Fitted.at(new_x, cross_validated_lasso(training, stream, **options))


def draws_alone(training: Training, stream: RStream) -> NDArray[np.int64]:
    """The shuffle that deals rows into folds, which is all that the lasso draws."""
    return stream.sample_indices(len(training.y), len(training.y))


def cross_validated_lasso(
    training: Training,
    stream: RStream,
    *,
    alpha: float = 1.0,
    nfolds: int = 10,
    nlambda: int = 100,
    usemin: bool = True,
) -> Lasso:
    """``coef(cv.glmnet(x, y, weights, family), s = "lambda.min")``, or at ``lambda.1se``.

    It minimises deviance / (2 Σ w) + λ Σ (α |b| + (1 − α) b² / 2) over standardised columns. Each
    fold follows a path of its own, which is then interpolated at the full data's penalties.
    """
    folds = draws_alone(training, stream) % nfolds
    coding = Coding.without_intercept(training.factors)
    training = coding.expand(training)
    n, p = training.x.shape
    if p < 2:
        raise FitError("glmnet needs at least 2 columns")
    if p > MOST_TERMS and not training.is_binomial:
        raise LimitError(f"the least-squares lasso takes {MOST_TERMS:,} columns at most; got {p:,}")
    xt, y, w = by_column(training.x), training.y, training.weights
    penalties, path = _path(Training(xt.T, y, w, training.family), alpha, nlambda)

    losses = np.zeros((n if n < 3 * nfolds else nfolds, len(penalties)))
    for fold in range(min(nfolds, n)):
        used, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        rest = Training(xt.take(used, axis=1).T, y[used], w[used], training.family)
        fits = _interpolated(*_path(rest, alpha, nlambda), penalties)
        for rows in np.array_split(held_out, 1 + len(held_out) // _SCORED_ROWS):
            loss = _deviances(fits[:, 0] + training.x[rows] @ fits[:, 1:].T, y[rows], training)
            if len(losses) == nfolds:
                losses[fold] += w[rows] @ loss
            else:
                losses[rows] = w[rows, None] * loss

    # The spread of the risk is taken between folds, or between rows if folds are tiny.
    masses = np.bincount(folds, w, nfolds) if len(losses) == nfolds else w
    risks = losses.sum(axis=0) / w.sum()
    best = int(np.argmin(risks))
    if not usemin:
        means = losses[masses > 0, best] / masses[masses > 0]
        variance = np.average((means - risks[best]) ** 2, weights=masses[masses > 0])
        best = int(np.argmax(risks <= risks[best] + math.sqrt(variance / (len(masses) - 1))))
    return Lasso(
        path[best, 0],
        path[best, 1:],
        penalties[best],
        penalties,
        risks,
        training.is_binomial,
        coding,
    )


def _path(training: Training, alpha: float, nlambda: int) -> tuple[Floats, Floats]:
    """Falling penalties, and for each the intercept and coefficients on the data's scale."""
    n, p = training.x.shape
    training.require_weight("glmnet")
    if training.is_binomial:
        training.require_two_classes("glmnet", at_least=2)
    if not training.weights.all():
        training = training.rows(training.weights > 0)
    raw, y, w = training.x.T, training.y.copy(), training.weights / training.weights.sum()
    varying = np.flatnonzero((raw != raw[:, :1]).any(axis=1))
    if not len(varying) or np.ptp(y) == 0:
        raise FitError("glmnet needs an outcome and a column that vary among rows with weight")
    xt = np.empty((1 + len(varying), len(y)))
    xt[0], columns, centres = 1.0, xt[1:], (raw @ w)[varying]
    np.subtract(raw if len(varying) == p else raw[varying], centres[:, None], out=columns)
    weighted = columns * w
    scales = np.sqrt(np.vecdot(weighted, columns))

    mean = float(w @ y)
    spread = 1.0 if training.is_binomial else math.sqrt(w @ (y - mean) ** 2)
    gradient = weighted @ (y - mean) / (scales * spread)
    ratio = 0.01 if n < p else 1e-4
    penalties = np.abs(gradient).max() / max(alpha, 1e-3) * ratio ** np.linspace(0, 1, nlambda)
    standard = np.zeros((nlambda, len(xt)))
    if training.is_binomial:
        standard[0, 0] = special.logit(mean)
        columns /= scales[:, None]
        count = logistic_path(xt, y, w, penalties, alpha, standard)
    else:
        standard[:, 0] = mean
        gram = weighted @ columns.T / np.outer(scales, scales)
        count = least_squares_path(gram, gradient, penalties, alpha, standard)
    slopes, path = standard[:count, 1:] * (spread / scales), np.zeros((count, 1 + p))
    path[:, 0], path[:, 1 + varying] = standard[:count, 0] - slopes @ centres, slopes
    return penalties[:count] * spread, path


def _interpolated(penalties: Floats, path: Floats, wanted: Floats) -> Floats:
    place = np.interp(-wanted, -penalties, np.arange(len(penalties), dtype=np.float64))
    before = place.astype(np.int64)
    after = np.minimum(before + 1, len(path) - 1)
    return path[before] + (place - before)[:, None] * (path[after] - path[before])


def _deviances(eta: Floats, y: Floats, training: Training) -> Floats:
    if not training.is_binomial:
        return (y[:, None] - eta) ** 2
    against = np.clip(eta * (1 - 2 * y[:, None]), -_SCORED_LOGIT, _SCORED_LOGIT)
    return 2 * np.log1p(np.exp(against))
