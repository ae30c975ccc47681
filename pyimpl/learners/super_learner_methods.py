"""How out-of-fold predictions are scored, and turned into ensemble weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from pyimpl.errors import FitError
from pyimpl.estimates import Floats

_LOGIT_TRIM = 0.001
# Two learners that fit the same model differ by rounding alone.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Method:
    """``loss`` and ``solve`` take (predictions n by k, y, weights); ``combine`` applies weights."""

    loss: Callable[[Floats, Floats], Floats]
    solve: Callable[[Floats, Floats, Floats], Floats]
    combine: Callable[[Floats, Floats], Floats]


def nonnegative_least_squares(x: Floats, y: Floats) -> Floats:
    """Minimise |y - x b| over b >= 0, by the active-set method of Lawson and Hanson.

    Equal columns make the answer a choice, and ``tmle`` refits only the chosen ones. So the
    candidates queue as in their *Solving Least Squares Problems*, whose program R runs.

    >>> nonnegative_least_squares(np.array([[1.0, 0], [0, 1]]), np.array([2.0, -1]))
    array([2., 0.])
    """
    size = x.shape[1]
    triangle = np.asarray(np.linalg.qr(np.column_stack([x, y]), mode="r"))
    x, y = triangle[:, :size], triangle[:, size]
    noise = _ROUNDING * np.linalg.norm(x, axis=0) * np.linalg.norm(y)
    solution = np.zeros(size)
    active: list[int] = []
    waiting = list(range(size))
    for _ in range(10 * size + 1):
        gain = (x.T @ (y - x @ solution))[waiting]
        if not (gain > noise[waiting]).any():
            return solution
        gain[gain <= noise[waiting]] = -np.inf
        place = int(np.argmax(gain >= gain.max() - noise[waiting]))
        waiting[0], waiting[place] = waiting[place], waiting[0]
        active.append(waiting.pop(0))
        while active:
            free = np.linalg.lstsq(x[:, active], y)[0]
            if (free > 0).all():
                solution[active] = free
                break
            # Go towards the free solution until a weight reaches zero, and drop that column.
            current = solution[active]
            reach = np.divide(current, current - free, out=np.full(len(free), 2.0), where=free <= 0)
            solution[active] = current + reach.min() * (free - current)
            waiting.insert(0, active.pop(int(reach.argmin())))
            solution[waiting[0]] = 0.0
    raise FitError("the search for ensemble weights did not end")


def _squared_error(predictions: Floats, y: Floats) -> Floats:
    return (predictions - y[:, None]) ** 2


def _least_squares(predictions: Floats, y: Floats, weights: Floats) -> Floats:
    root = np.sqrt(weights)
    return nonnegative_least_squares(root[:, None] * predictions, root * y)


def _log_loss(predictions: Floats, y: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return -np.log(np.where(y[:, None] == 1, predictions, 1 - predictions))


def _trimmed_logit(predictions: Floats) -> Floats:
    return special.logit(np.clip(predictions, _LOGIT_TRIM, 1 - _LOGIT_TRIM))


def _likelihood(predictions: Floats, y: Floats, weights: Floats) -> Floats:
    """Logistic regression on the logits with no negative slope, by constrained Newton steps."""
    logits = _trimmed_logit(predictions)
    slopes = np.zeros(logits.shape[1])
    for _ in range(50):
        eta = logits @ slopes
        mean = special.expit(eta)
        variance = np.maximum(mean * (1 - mean), 1e-10)
        last, slopes = (
            slopes,
            _least_squares(logits, eta + (y - mean) / variance, weights * variance),
        )
        if np.abs(slopes - last).max() < 1e-9:
            break
    return slopes


def _mean_of_logits(predictions: Floats, weights: Floats) -> Floats:
    return special.expit(_trimmed_logit(predictions) @ weights)


METHODS = {
    "method.NNLS": Method(_squared_error, _least_squares, np.matmul),
    "method.NNloglik": Method(_log_loss, _likelihood, _mean_of_logits),
}
