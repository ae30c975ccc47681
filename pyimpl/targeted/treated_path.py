"""The one-step path for an effect on the treated: many small tilts of Q and g together."""

from __future__ import annotations

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.models.elementary import exp, log

STEP = 0.001
MOST_STEPS = 2000
# The rows of a state.
Q0, Q1, G1, G0 = range(4)


@kernel
def _tilt(
    state: Floats, seen0: Floats, factor1: Floats, step: float, effect: float,
    floors: tuple[float, float], low: float, high: float, tilted: Floats,
) -> None:  # fmt: skip
    """Shift each logit by a step along its clever covariate, working on the odds."""
    q0, q1, g1 = state[Q0], state[Q1], state[G1]
    next_q0, next_q1, next_g1, next_g0 = tilted[Q0], tilted[Q1], tilted[G1], tilted[G0]
    for i in range(len(g1)):
        g = g1[i] / (g1[i] + (1 - g1[i]) * exp(-step * (q1[i] - q0[i] - effect)))
        next_g1[i] = max(g, floors[0])
        next_g0[i] = max(1 - g, floors[1])
    for i in range(len(g1)):
        factor0 = exp(step * g1[i] / ((1 - g1[i]) * seen0[i]))
        next_q0[i] = min(max(q0[i] / (q0[i] + (1 - q0[i]) * factor0), low), high)
    for i in range(len(g1)):
        next_q1[i] = min(max(q1[i] / (q1[i] + (1 - q1[i]) * factor1[i]), low), high)


@kernel
def _loss(
    state: Floats, y: Floats, a: Floats, counted: Floats, weights: Floats, terms: Floats
) -> float:
    """Minus the joint log-likelihood of the outcome and the treatment."""
    q0, q1, g1, g0 = state[Q0], state[Q1], state[G1], state[G0]
    for i in range(len(y)):
        q = a[i] * q1[i] + (1 - a[i]) * q0[i]
        g = a[i] * g1[i] + (1 - a[i]) * g0[i]
        terms[i] = counted[i] * (y[i] * log(q) + (1 - y[i]) * log(1 - q)) + log(g)
    total = 0.0
    for i in range(len(y)):
        total -= weights[i] * terms[i]
    return total


@kernel
def walk(
    state: Floats, y: Floats, a: Floats, counted: Floats, weights: Floats, seen0: Floats,
    factor1: Floats, step: float, effect: float, floors: tuple[float, float],
    low: float, high: float,
) -> tuple[Floats, float, bool]:  # fmt: skip
    """The last state before the loss stops falling, its effect, and whether the loss turned.

    The weights are scaled so that those of the treated sum to 1. ``floors`` bound g1 and g0.
    ``state`` is overwritten.
    """
    tilted, terms = np.empty(state.shape), np.empty(len(y))
    loss = _loss(state, y, a, counted, weights, terms)
    # As in R, g's covariate is centred at the effect of one step earlier.
    earlier = effect
    for taken in range(1, MOST_STEPS + 1):
        _tilt(state, seen0, factor1, step, earlier, floors, low, high, tilted)
        last, loss = loss, _loss(tilted, y, a, counted, weights, terms)
        if not loss < last or taken == MOST_STEPS:
            break
        state, tilted = tilted, state
        earlier, effect = effect, 0.0
        for i in range(len(y)):
            effect += weights[i] * (state[Q1, i] - state[Q0, i]) * state[G1, i]
    return state, effect, not loss < last
