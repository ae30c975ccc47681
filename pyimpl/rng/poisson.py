"""Poisson draws: inversion below a mean of 10, and from there on algorithm PD.

Ahrens and Dieter (1982), "Computer generation of Poisson deviates from modified normal
distributions".
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.rng.gamma import laplace
from pyimpl.rng.inversion import CHUNK, invert_together
from pyimpl.rng.normal import normal, polynomial
from pyimpl.rng.twister import Words, uniform

# (log(1 + v) - v) / v^2 for |v| <= 1/4, highest power first.
_LOG_SERIES = (0.125006, -0.1384794, 0.1421878, -0.1661269, 0.2000118, -0.2500068, 0.3333333, -0.5)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
_FACTORIALS = tuple(float(math.factorial(count)) for count in range(10))
_LARGEST_INVERTED = 35
INVERTED_BELOW = 10.0


@kernel(allocates=False)
def poisson(state: Words, mean: float) -> int:
    """One draw of ``rpois``. A mean of zero consumes no uniform."""
    if mean == 0.0:
        return 0
    if mean < INVERTED_BELOW:
        return _invert(state, mean, math.exp(-mean))
    sd = math.sqrt(mean)
    count = math.floor(mean + sd * normal(state))
    if count >= math.floor(mean - 1.1484):
        return count
    if count >= 0:
        u, gap = uniform(state), mean - count
        if 6.0 * mean * mean * u >= gap * gap * gap:
            return count
        if (1.0 - u) * _rounded_normal_mass(mean, count) <= _mass(mean, count):
            return count
    # What the rounded normal lacks is drawn under a Laplace hat.
    while True:
        step, u = laplace(state)
        if 1.8 + step > -0.6744:
            count = math.floor(mean + sd * (1.8 + step))
            excess = _mass(mean, count) - _rounded_normal_mass(mean, count)
            if 0.1069 / mean * u <= excess * math.exp(abs(step)):
                return count


@kernel(allocates=False)
def _invert(state: Words, mean: float, mass_at_zero: float) -> int:
    """Below a mean of 10, no uniform lies beyond the count of 35."""
    u, count, mass, cumulative = uniform(state), 0, mass_at_zero, mass_at_zero
    while u > cumulative:
        count += 1
        mass = mass * mean / count
        cumulative += mass
    return count


def inversion_table(mean: float) -> NDArray[np.float64]:
    """The cumulative probabilities that inversion walks through, for many draws of one mean."""
    ratios = mean / np.arange(1, _LARGEST_INVERTED + 1)
    return np.cumsum(np.cumprod([math.exp(-mean), *ratios]))


@kernel
def _mass(mean: float, count: int) -> float:
    if count < len(_FACTORIALS):
        return math.exp(-mean) * mean**count / _FACTORIALS[count]
    stirling = 1.0 / (12.0 * count)
    stirling -= 4.8 * stirling * stirling * stirling
    v = (mean - count) / count
    if abs(v) <= 0.25:
        exponent = count * v * v * polynomial(_LOG_SERIES, v)
    else:
        exponent = count * math.log(1.0 + v) - (mean - count)
    return _NORMAL_PEAK / math.sqrt(count) * math.exp(exponent - stirling)


@kernel
def _rounded_normal_mass(mean: float, count: int) -> float:
    """The normal probability of [count, count + 1), by a Hermite series about its middle."""
    z2 = (0.5 - (mean - count)) ** 2 / mean
    second = 1.0 / (24.0 * mean)
    fourth = 0.3 * second * second
    sixth = second * fourth / 7.0
    series = (
        1.0
        + second * (z2 - 1.0)
        + fourth * ((z2 - 6.0) * z2 + 3.0)
        + sixth * (((z2 - 15.0) * z2 + 45.0) * z2 - 15.0)
    )
    return _NORMAL_PEAK / math.sqrt(mean) * math.exp(-0.5 * z2) * series


@kernel
def fill_poisson(state: Words, mean: NDArray[np.float64], out: NDArray[np.int64]) -> None:
    """``rpois(len(out), mean)``, with one mean for each draw."""
    pending, places = np.zeros((5, CHUNK)), np.empty(CHUNK, np.uint64)
    for start in range(0, len(out), CHUNK):
        size = 0
        for i in range(np.uint64(start), np.uint64(min(start + CHUNK, len(out)))):
            if 0.0 < mean[i] < INVERTED_BELOW:
                places[size], pending[0, size] = i, uniform(state)
                pending[1, size], pending[2, size] = math.exp(-mean[i]), mean[i]
                size += 1
            else:
                out[i] = poisson(state, mean[i])
        invert_together(pending, size)
        for at in range(size):
            out[places[at]] = pending[4, at]
