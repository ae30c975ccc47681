"""Newton's method for a concave log-likelihood, with the stopping rule of R's ``coxph``."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.models.sweep import invert, solve

EPS = 1e-9
TOLER_CHOL = float(np.finfo(float).eps ** 0.75)


class Expansion(NamedTuple):
    """A log-likelihood and its first two derivatives at one point.

    ``magnitude`` holds, per parameter, the size of the sums that cancel to give the diagonal of
    the information. Information that is tiny beside it is only rounding error.
    """

    loglik: float
    score: Floats
    information: Floats
    magnitude: Floats


@dataclass(frozen=True)
class Maximum:
    """Where the iteration stopped.

    ``covariance`` is the inverse information, with zeros for ``aliased`` parameters, which stay
    at their start. ``infinite`` marks those that were still moving when the likelihood levelled.
    """

    coefficients: Floats
    covariance: Floats
    loglik: float
    initial_loglik: float
    score_test: float
    iterations: int
    converged: bool
    aliased: NDArray[np.bool_]
    infinite: NDArray[np.bool_]


@np.errstate(all="ignore")
def maximize(
    expand: Callable[[Floats], Expansion],
    start: Floats,
    *,
    eps: float = EPS,
    iter_max: int = 20,
    toler_chol: float = TOLER_CHOL,
    toler_inf: float = math.sqrt(EPS),
) -> Maximum:
    """Take Newton steps until the log-likelihood changes by at most ``eps`` of itself.

    A step that loses likelihood shrinks to a half, then a third of that, and so on. The
    parameters should be scaled so that 1 is a large effect.
    """
    best, here = start, expand(start)
    if not _is_finite(here):
        raise FitError("the likelihood overflows at the starting values; check init and offsets")
    initial_loglik = here.loglik
    floor = toler_chol * here.magnitude
    step, aliased = solve(here.information, floor, here.score)
    floor[aliased] = np.inf
    score_test = float(step @ here.score)

    iterations = setbacks = 0
    converged = bool(aliased.all())
    while iterations < iter_max and not converged:
        iterations += 1
        moved = best + step
        trial = expand(moved)
        usable = _is_finite(trial)
        level = abs(trial.loglik - here.loglik) <= eps * abs(trial.loglik)
        converged = usable and level
        if converged:
            best, here = moved, trial
        elif usable and trial.loglik >= here.loglik:
            best, here, setbacks = moved, trial, 0
            step = solve(here.information, floor, here.score)[0]
        else:
            setbacks += 1
            step = step / (setbacks + 1)

    covariance = invert(here.information, floor)
    flattened = (covariance.diagonal() == 0) & ~aliased
    moving = np.abs(covariance @ here.score) > toler_inf * (1 + np.abs(best))
    infinite = flattened | (moving & converged)
    return Maximum(
        best,
        covariance,
        here.loglik,
        initial_loglik,
        score_test,
        iterations,
        converged,
        aliased,
        infinite,
    )


def _is_finite(expansion: Expansion) -> bool:
    return math.isfinite(expansion.loglik + np.add.reduce(expansion.information, None))
