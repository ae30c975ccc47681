"""Whether a likelihood keeps rising as some coefficients run off to infinity.

It does when a direction moves some rows' means towards their responses of 0 or 1, and leaves all
other rows alone. That is a question of linear feasibility, which the size of a coefficient or of
a fitted value cannot settle. The fit serves only to shortlist the rows.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.estimates import Floats
from pyimpl.models.irls import CONVERGED, IrlsFit
from pyimpl.models.links import BINOMIAL, IDENTITY, LOG, POISSON

Flags = NDArray[np.bool_]

_RANK_TOLERANCE = 1e-11
_MARGIN = 1e-6
# Rows with a smaller share of the information can be lost in the rounding of a sum over all rows.
_FAINT = 1e-10


def unbounded_columns(
    xt: Floats,
    y: Floats,
    weights: Floats,
    mu: Floats,
    fit: IrlsFit,
    family: int,
    link: int,
    epsilon: float = 1e-8,
) -> Flags:
    """For each column of a fit on all of ``xt``, whether it has no finite estimate."""
    unbounded = np.zeros(len(xt), dtype=bool)
    if family not in (BINOMIAL, POISSON) or link == IDENTITY or fit.rank == 0:
        return unbounded
    misfit = np.subtract(y, mu)
    np.abs(misfit, out=misfit)
    if fit.status == CONVERGED:
        # Each iteration takes a fixed share off a separated row's deviance, so little is left.
        misfit *= weights
        rows = np.flatnonzero(misfit < 10 * epsilon * (fit.deviance + 0.1))
    else:
        rows = np.flatnonzero(misfit < 0.5)
    at_bound = (y[rows] == 0) | ((y[rows] == 1) & (family == BINOMIAL and link != LOG))
    rows = rows[at_bound & (weights[rows] > 0)]
    if len(rows) < len(y) / 16 and _lack_leverage(xt, rows, fit):
        return unbounded
    # The shortlist grows with the deviance, until in a large sample it holds most rows.
    if fit.status == CONVERGED and _keep_their_signs(xt, y, weights, mu, fit, family)[rows].all():
        rows = rows[misfit[rows] < _FAINT * fit.working_weights.sum()]
    if _lack_leverage(xt, rows, fit):
        return unbounded

    kept = ~np.isnan(fit.coefficients)
    others = weights > 0
    lengths = np.linalg.norm(xt[kept][:, others], axis=1)
    x = xt[kept].T / lengths
    others[rows] = False
    free = _null_space(x[others])
    if free.size:
        towards_response = (2 * y[rows, None] - 1) * (x[rows] @ free)
        separated = _separable(towards_response, (fit.coefficients[kept] * lengths) @ free)
        if separated.any():
            others[rows[~separated]] = True
            unbounded[kept] = np.linalg.norm(_null_space(x[others]), axis=1) > 1e-8
    return unbounded


def _lack_leverage(xt: Floats, rows: NDArray[np.intp], fit: IrlsFit) -> bool:
    """Rows that have a direction to themselves have leverages that sum to 1 or more."""
    return bool(np.sum((fit.root.T @ xt[:, rows]) ** 2 @ fit.working_weights[rows]) < 0.5)


def _keep_their_signs(
    xt: Floats, y: Floats, weights: Floats, mu: Floats, fit: IrlsFit, family: int
) -> Flags:
    """The rows whose scores one more Newton step would change by under a half.

    The changed scores are orthogonal to every column. So no direction can favour some rows and
    leave the rest alone, if all of those rows keep their signs.
    """
    variance = mu * (1 - mu) if family == BINOMIAL else mu
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = (y - mu) * np.sqrt(weights * fit.working_weights / variance)
    change = (fit.root @ (fit.root.T @ (xt @ scores))) @ xt * fit.working_weights
    return np.abs(change) < 0.5 * np.abs(scores)


def _null_space(x: Floats) -> Floats:
    if len(x) == 0:
        return np.eye(x.shape[1])
    _, values, directions = np.linalg.svd(np.linalg.qr(x, mode="r"))
    return directions[np.count_nonzero(values > _RANK_TOLERANCE) :].T


def _separable(z: Floats, guess: Floats) -> Flags:
    """The rows that some d with z d >= 0 everywhere makes positive."""
    lengths = np.linalg.norm(z, axis=1)
    movable = lengths > 100 * _RANK_TOLERANCE
    if (z @ guess > _MARGIN * lengths * np.linalg.norm(guess))[movable].all():
        return movable
    from scipy.optimize import linprog

    basis, values, _ = np.linalg.svd(z[movable], full_matrices=False)
    z = basis[:, values > _RANK_TOLERANCE]
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    found = np.zeros(len(z), dtype=bool)
    # Rows once found need no constraint: more of their own direction restores them.
    while not found.all():
        rest = z[~found]
        best = linprog(-rest.sum(axis=0), A_ub=-rest, b_ub=np.zeros(len(rest)), bounds=(-1, 1))
        if not best.success or not (positive := rest @ best.x > _MARGIN).any():
            break
        found[~found] = positive
    movable[movable] = found
    return movable
