"""Elastic-net paths by coordinate descent (Friedman, Hastie and Tibshirani, 2010).

glmnet stops descending about 1e-4 short of the minimum, so its answer depends on the order of the
updates and on each stopping rule. Both are kept here. Columns are standardised, weights sum to 1,
and coordinates rejoin later passes in the order in which they first moved.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.models.elementary import expit, log
from pyimpl.models.triangles import dot

Integers = NDArray[np.int64]

_THRESHOLD = 1e-7
_MOST_PASSES = 100_000
_LEAST_PROBABILITY = 1e-9
_SATURATED = math.log(1 / _LEAST_PROBABILITY - 1)
# From its fifth penalty on, a path ends once it explains nearly all, or hardly any more.
_SHORTEST_PATH, _NEARLY_ALL, _HARDLY_ANY = 5, 0.999, 1e-5


@kernel
def _shrunk(pull: float, curvature: float, penalty: float, alpha: float) -> float:
    # A copy of a column in the model sits on the edge, where rounding alone would let it in.
    excess = abs(pull) - alpha * penalty
    excess = excess if excess > 1e-11 * alpha * penalty else 0.0
    return math.copysign(excess, pull) / (curvature + (1 - alpha) * penalty)


@kernel(allocates=False)
def _enrol(j: int, order: Integers, active: int) -> int:
    for i in range(active):
        if order[i] == j:
            return active
    order[active] = j
    return active + 1


@kernel
def least_squares_path(
    gram: Floats, gradient: Floats, penalties: Floats, alpha: float, path: Floats
) -> int:
    """Fill rows of ``path``, zero at first, for a standardised response; return how many."""
    p = len(gradient)
    beta, order = np.zeros(p), np.zeros(p, np.int64)
    active, passes, explained, warmed = 0, 0, 0.0, False
    for step in range(1, len(penalties)):
        before, everything = explained, not warmed
        while True:
            passes, largest = passes + 1, 0.0
            for i in range(p if everything else active):
                j = i if everything else order[i]
                updated = _shrunk(gradient[j] + beta[j], 1.0, penalties[step], alpha)
                change = updated - beta[j]
                if change != 0:
                    active = _enrol(j, order, active) if beta[j] == 0 else active
                    beta[j], largest = updated, max(largest, change * change)
                    explained += change * (2 * gradient[j] - change)
                    for k in range(p):
                        gradient[k] -= gram[j, k] * change
            if largest < _THRESHOLD and everything:
                break
            if passes > _MOST_PASSES:
                return step
            everything, warmed = largest < _THRESHOLD, True
        for j in range(p):
            path[step, j + 1] = beta[j]
        finished = explained - before < _HARDLY_ANY * explained or explained > _NEARLY_ALL
        if finished and step + 1 >= _SHORTEST_PATH:
            return step + 1
    return len(penalties)


@kernel(allocates=False)
def _linearise(
    xt: Floats, y: Floats, w: Floats, beta: Floats, mu: Floats, working: Floats, residual: Floats
) -> float:
    """Write the means, working weights and weighted residuals; return the total weight."""
    for i in range(len(y)):
        mu[i] = beta[0]
    for j in range(1, len(beta)):
        coefficient, column = beta[j], xt[j]
        for i in range(len(y) if coefficient != 0 else 0):
            mu[i] += coefficient * column[i]
    for i in range(len(y)):
        mean = 0.0 if mu[i] < -_SATURATED else expit(mu[i])
        mu[i] = 1.0 if mu[i] > _SATURATED else mean
    for i in range(len(y)):
        working[i] = w[i] * mu[i] * (1 - mu[i])
        residual[i] = w[i] * (y[i] - mu[i])
    return dot(working, xt[0])


@kernel(allocates=False)
def _half_deviance(y: Floats, w: Floats, mu: Floats, spare: Floats) -> float:
    for i in range(len(y)):
        mean = min(max(mu[i], _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
        spare[i] = log(mean if y[i] else 1 - mean)
    return -dot(w, spare)


@kernel(reorder=True, allocates=False)
def _weighted_square(column: Floats, working: Floats) -> float:
    total = 0.0
    for i in range(len(column)):
        total += working[i] * column[i] * column[i]
    return total


@kernel
def logistic_path(
    xt: Floats, y: Floats, w: Floats, penalties: Floats, alpha: float, path: Floats
) -> int:
    """As ``least_squares_path``, from the null fit in ``path[0]``. ``xt[0]`` is all ones.

    Only columns that pass the strong rule (Tibshirani et al., 2012) are tried, until one of the
    others proves to break the conditions for a minimum.
    """
    size, n = xt.shape
    beta, anchor, curvature, pull = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    mu, working, residual, spare = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    order, strong = np.zeros(size, np.int64), np.zeros(size, np.int64)
    beta[0], active, passes, explained = path[0, 0], 0, 0, 0.0
    curvature[0] = _linearise(xt, y, w, beta, mu, working, residual)
    null = _half_deviance(y, w, mu, spare)
    threshold = _THRESHOLD * null
    for j in range(1, size):
        pull[j] = abs(dot(residual, xt[j]))

    for step in range(1, len(penalties)):
        penalty = penalties[step]
        for j in range(1, size):
            strong[j] |= pull[j] > alpha * (2 * penalty - penalties[step - 1])
        unsettled = True
        while unsettled and curvature[0] > _LEAST_PROBABILITY:
            anchor[0] = beta[0]
            for j in range(1, size):
                anchor[j] = beta[j]
                curvature[j] = _weighted_square(xt[j], working) if strong[j] else 0.0
            everything = True
            while True:
                passes, largest = passes + 1, 0.0
                count = size - 1 if everything else active
                for turn in range(count + 1):
                    j = 0 if turn == count else turn + 1 if everything else order[turn]
                    if j and not strong[j]:
                        continue
                    column = xt[j]
                    force = dot(residual, column) + curvature[j] * beta[j]
                    updated = _shrunk(force, curvature[j], penalty if j else 0.0, alpha)
                    change = updated - beta[j]
                    if change != 0:
                        active = _enrol(j, order, active) if j and beta[j] == 0 else active
                        beta[j], largest = updated, max(largest, curvature[j] * change * change)
                        for i in range(n):
                            residual[i] -= change * working[i] * column[i]
                if largest < threshold and everything:
                    break
                if passes > _MOST_PASSES:
                    return step
                everything = largest < threshold
            curvature[0] = _linearise(xt, y, w, beta, mu, working, residual)
            unsettled = False
            for j in range(size):
                unsettled |= curvature[j] * (beta[j] - anchor[j]) ** 2 >= threshold
            for j in range(1, 0 if unsettled else size):
                if not strong[j]:
                    pull[j] = abs(dot(residual, xt[j]))
                    strong[j] = pull[j] > alpha * penalty
                    unsettled |= strong[j] > 0

        for j in range(size):
            path[step, j] = beta[j]
        before, explained = explained, 1 - _half_deviance(y, w, mu, spare) / null
        finished = explained - before < _HARDLY_ANY or explained > _NEARLY_ALL
        if (finished and step + 1 >= _SHORTEST_PATH) or curvature[0] <= _LEAST_PROBABILITY:
            return step + 1
    return len(penalties)
