"""Whether a likelihood keeps rising as some coefficients run off to infinity.

It does when a direction moves some rows' means towards their responses of 0 or 1, and leaves all
other rows alone. That is a question of linear feasibility, which the size of a coefficient or of
a fitted value cannot settle. The fit serves only to shortlist the rows.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats, read_only
from pyimpl.models.irls import CONVERGED, IrlsFit
from pyimpl.models.links import BINOMIAL, IDENTITY, LOG, POISSON
from pyimpl.models.triangles import dot

Flags = NDArray[np.bool_]

_RANK_TOLERANCE = 1e-11
_MARGIN = 1e-6
# Rows with a smaller share of the information can be lost in the rounding of a sum over all rows.
_FAINT = 1e-10
_BLOCK = 1024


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
    xt, y, weights, mu = map(read_only, (xt, y, weights, mu))
    converged, has_ceiling = fit.status == CONVERGED, family == BINOMIAL and link != LOG

    def closer_than(limit: float) -> Flags:
        flags = np.empty(len(y), dtype=bool)
        _flag_near_bounds(y, weights, mu, limit, converged, has_ceiling, flags)
        return flags

    # Each iteration takes a fixed share off a separated row's deviance, so little is left.
    limit = 10 * epsilon * (fit.deviance + 0.1) if converged else 0.5
    listed = closer_than(limit)
    if np.count_nonzero(listed) < len(y) / 64 and _lack_leverage(xt, listed.nonzero()[0], fit):
        return unbounded
    # The shortlist grows with the deviance, until in a large sample it holds most rows.
    if converged and _keep_their_signs(xt, y, weights, mu, fit, family, listed):
        listed = closer_than(min(limit, _FAINT * fit.working_weights.sum()))
    rows = listed.nonzero()[0]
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


@kernel(allocates=False)
def _flag_near_bounds(
    y: Floats, weights: Floats, mu: Floats, limit: float, weighted: bool, has_ceiling: bool,
    flags: Flags,
) -> None:  # fmt: skip
    """Flag the rows whose response is a bound of the mean, and is fitted to within ``limit``."""
    for i in range(len(y)):
        misfit = abs(y[i] - mu[i]) * (weights[i] if weighted else 1.0)
        at_bound = (y[i] == 0) | ((y[i] == 1) & has_ceiling)
        flags[i] = at_bound & (weights[i] > 0) & (misfit < limit)


def _lack_leverage(xt: Floats, rows: NDArray[np.intp], fit: IrlsFit) -> bool:
    """Rows that have a direction to themselves have leverages that sum to 1 or more."""
    if not len(rows):
        return True
    return bool(np.sum((fit.root.T @ xt[:, rows]) ** 2 @ fit.working_weights[rows]) < 0.5)


def _keep_their_signs(
    xt: Floats, y: Floats, weights: Floats, mu: Floats, fit: IrlsFit, family: int, listed: Flags
) -> bool:
    """Whether one more Newton step would change every listed row's score by under a half.

    The changed scores are orthogonal to every column. So no direction can favour some rows and
    leave the rest alone, if all of those rows keep their signs.
    """
    data = xt, y, weights, mu, read_only(fit.working_weights), family == BINOMIAL, listed
    gradient = np.zeros(len(xt))
    reach = _largest_share(*data, gradient, False)
    step = fit.root.T @ gradient
    # No leverage exceeds 1, which bounds each change by this length times the root of its weight.
    if (step @ step) * reach < 0.25:
        return True
    return _largest_share(*data, fit.root @ step, True) < 0.25


@kernel
def _largest_share(
    xt: Floats, y: Floats, weights: Floats, mu: Floats, working: Floats, binomial: bool,
    listed: Flags, vector: Floats, is_step: bool,
) -> float:  # fmt: skip
    """Among the listed rows, the largest square of a score's relative change under a step.

    If ``vector`` is no step, it receives the gradient, and each change is the root of the weight.
    """
    scores, squares, largest = np.empty(_BLOCK), np.empty(_BLOCK), np.zeros(_BLOCK)
    for low in range(0, len(y), _BLOCK):
        seen, mean, prior = y[low : low + _BLOCK], mu[low:], weights[low:]
        weight, flags = working[low:], listed[low:]
        for i in range(len(seen)):
            variance = mean[i] * (1.0 - mean[i]) if binomial else mean[i]
            scores[i] = (seen[i] - mean[i]) * math.sqrt(prior[i] * weight[i] / variance)
            squares[i] = 0.0
        for j in range(len(xt)):
            column = xt[j][low:]
            if not is_step:
                vector[j] += dot(scores[: len(seen)], column)
            for i in range(len(seen) if is_step else 0):
                squares[i] += vector[j] * column[i]
        for i in range(len(seen)):
            square = (squares[i] * weight[i]) ** 2 if is_step else weight[i]
            share = square / (scores[i] * scores[i]) if scores[i] != 0 else np.inf
            largest[i] = share if flags[i] & (share > largest[i]) else largest[i]
    return largest.max()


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
