"""Imputation from a Bayesian linear regression: ``norm`` and predictive mean matching.

Van Buuren (2018), "Flexible Imputation of Missing Data", algorithms 3.1 and 3.3.
"""

from __future__ import annotations

import math

import numpy as np

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.missing.loops import predict, ranked_neighbours
from pyimpl.missing.task import Task, draw_noise
from pyimpl.models.irls import fit_arrays
from pyimpl.models.links import GAUSSIAN
from pyimpl.propensity.sorting import stable_order

_RIDGE = 1e-5


def impute_norm(task: Task) -> Floats:
    """Predictions from drawn coefficients, plus normal noise of the drawn SD."""
    _, drawn, sigma = _draw_regression(task, task.y)
    return drawn @ task.wanted + sigma * task.stream.rnorm(task.wanted.shape[1])


def impute_pmm(task: Task) -> Floats:
    """The value of one of the donors whose fitted mean is nearest to the row's drawn mean."""
    y = task.y if task.variable.levels is None else class_scores(task.y, task.known)
    fitted, drawn, _ = _draw_regression(task, y)
    means, targets = predict(task.known, fitted), predict(task.wanted, drawn)
    # Donors with equal means queue in a random order.
    shuffle = task.stream.sample_indices(len(means))
    queue = shuffle[stable_order(means[shuffle])]
    ranks = task.stream.sample_indices(min(task.donors, len(means)), len(targets), replace=True)
    return task.y[queue[ranked_neighbours(means[queue], targets, ranks)]]


def _draw_regression(task: Task, y: Floats) -> tuple[Floats, Floats, float]:
    """The least-squares coefficients, and a posterior draw of them and of the residual SD."""
    fit = fit_arrays(task.known, y, family=GAUSSIAN)
    if fit.rank < len(task.known):
        raise FitError("a predictor is too large for its spread; centre it")
    df = max(len(y) - fit.rank, 1)
    sigma = math.sqrt(fit.deviance / task.stream.rchisq(1, df)[0])
    root = fit.root
    if task.like_r:
        # R judges singularity on unscaled cross-products, so large units trigger its ridge.
        products = task.known @ task.known.T
        if np.linalg.norm(products, 1) * np.linalg.norm(fit.covariance, 1) > 2.0**52:
            ridged = products + np.diag(_RIDGE * products.diagonal())
            root = np.linalg.inv(np.linalg.cholesky(ridged)).T
    return fit.coefficients, fit.coefficients + sigma * draw_noise(root, task.stream), sigma


def class_scores(codes: Floats, xt: Floats) -> Floats:
    """Standardised scores for the categories that the predictors can best predict.

    They are the second canonical variate of the indicators and the design; the first is constant.
    """
    indicators = (codes[:, None] == np.unique(codes)).astype(np.float64)
    if min(indicators.shape[1], len(xt)) < 2:
        return codes
    basis = np.linalg.qr(indicators)[0]
    directions = np.linalg.svd(basis.T @ np.linalg.qr(xt.T)[0])[0]
    scores = basis @ directions[:, 1]
    return (scores - scores.mean()) / scores.std(ddof=1)
