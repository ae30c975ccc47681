"""The variable-metric minimiser behind R's ``optim(method = "BFGS")`` and nnet.

It is algorithm 21 of Nash (1990), "Compact Numerical Methods for Computers". It stops well short
of the exact minimum, so a port that must give R's digits has to take the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyimpl.errors import FitError
from pyimpl.estimates import Floats

Objective = Callable[[Floats], tuple[float, Floats]]
"""From the parameters to the value and its gradient."""

_SHRINK = 0.2
_SUFFICIENT_FALL = 1e-4
# A step is too small to count once it vanishes when added to this.
_RESOLUTION = 10.0


class Minimum(NamedTuple):
    parameters: Floats
    value: float
    converged: bool
    iterations: int


def minimize_bfgs(
    objective: Objective,
    start: Floats,
    *,
    maxit: int = 100,
    reltol: float = 2.0**-26,
    abstol: float = -math.inf,
) -> Minimum:
    """``optim(start, fn, gr, method = "BFGS")``. nnet has ``reltol=1e-8, abstol=1e-4``.

    >>> found = minimize_bfgs(lambda x: ((x[0] - 3) ** 2, 2 * (x - 3)), np.zeros(1))
    >>> found.parameters.round(6).item(), found.converged
    (3.0, True)
    """
    point = np.array(start, dtype=np.float64)
    identity = np.eye(len(point))
    with np.errstate(all="ignore"):
        value, gradient = objective(point)
        if not math.isfinite(value):
            raise FitError("the objective is not finite at the starting values")
        inverse_hessian, updates, iterations = identity, 0, 1
        while maxit > 0:
            direction = -(inverse_hessian @ gradient)
            step, reached, new_gradient = _backtrack(objective, point, value, gradient, direction)
            stalled = reached <= abstol or abs(reached - value) <= reltol * (abs(value) + reltol)
            point, value = point + step, reached
            if stalled and updates == 0:
                return Minimum(point, value, iterations < maxit, iterations)
            curvature = 0.0
            # After a stall the search restarts with the gradient from before it, as R's does.
            if not stalled:
                change, gradient = new_gradient - gradient, new_gradient
                curvature = float(step @ change)
                iterations += 1
            if iterations >= maxit:
                break
            if curvature > 0 and updates < 2 * len(point):
                inverse_hessian = _updated(inverse_hessian, step, change, curvature)
                updates += 1
            else:
                inverse_hessian, updates = identity, 0
    return Minimum(point, value, maxit == 0, iterations)


def _backtrack(
    objective: Objective, point: Floats, value: float, gradient: Floats, direction: Floats
) -> tuple[Floats, float, Floats]:
    """The first of ever shorter steps that meets Armijo's condition, or no step at all."""
    slope, length, here = float(direction @ gradient), 1.0, (_RESOLUTION + point).tobytes()
    while -math.inf < slope < 0:
        step = length * direction
        trial = point + step
        if (_RESOLUTION + trial).tobytes() == here:
            break
        reached, new_gradient = objective(trial)
        if math.isfinite(reached) and reached <= value + slope * length * _SUFFICIENT_FALL:
            return step, reached, new_gradient
        length *= _SHRINK
    return np.zeros(len(point)), value, gradient


def _updated(inverse_hessian: Floats, step: Floats, change: Floats, curvature: float) -> Floats:
    """H + (1 + y'Hy / s'y) ss' / s'y - (Hys' + sy'H) / s'y, for step s and gradient change y."""
    image = inverse_hessian @ change
    half = step[:, None] * ((0.5 * (1 + image @ change / curvature) * step - image) / curvature)
    return inverse_hessian + (half + half.T)
