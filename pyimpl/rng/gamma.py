"""Exponential and gamma draws, by the algorithms of Ahrens and Dieter.

SA: "Computer methods for sampling from the exponential and normal distributions" (1972).
GS: "Computer methods for sampling from gamma, beta, Poisson and binomial distributions" (1974).
GD: "Generating gamma variates by a modified rejection technique" (1982).
"""

from __future__ import annotations

import math

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.rng.normal import fill_quantiles, joined, normal, polynomial
from pyimpl.rng.twister import BLOCK, POSITION, Words, as_uniform, next_word, uniform

Floats = NDArray[np.float64]

_WORTH_A_BLOCK = 50
_LOG_2 = math.log(2.0)
# Summed one by one, which rounds as R does.
_MULTIPLES_OF_LOG_2 = np.cumsum([0.0] + [_LOG_2] * 32)
# Algorithm GD's economised series, highest power first.
_AT_ZERO = (2.424e-4, 2.4511e-4, -7.388e-5, 0.00144121, 0.00801191, 0.02083148, 0.04166669)
_NEAR_ZERO = (0.1233795, -0.1367177, 0.1423657, -0.1662921, 0.2000062, -0.250003, 0.3333333)


@kernel(allocates=False)
def exponential(state: Words) -> float:
    """One draw of ``rexp``: log 2 times a geometric count plus a minimum of uniforms."""
    word = next_word(state)
    zeros = leading_zeros(word - 1) - 32 if word else 32  # type: ignore[call-arg]
    whole = _MULTIPLES_OF_LOG_2[np.uint64(zeros)]
    fraction = as_uniform(word) * (2 << zeros) - 1.0
    if fraction <= _LOG_2:
        return whole + fraction
    # The number of uniforms is Poisson(log 2), given that it is positive.
    least, count, mass, cumulative = uniform(state), 1, _LOG_2, _LOG_2
    while fraction > cumulative and count < 16:
        least = min(least, uniform(state))
        count += 1
        mass *= _LOG_2 / count
        cumulative += mass
    return whole + least * _LOG_2


@kernel(allocates=False)
def laplace(state: Words) -> tuple[float, float]:
    """A standard Laplace draw, and an independent uniform left over from its sign."""
    size = exponential(state)
    signed = 2.0 * uniform(state) - 1.0
    return math.copysign(size, signed), abs(signed)


@kernel(allocates=False)
def gamma(state: Words, shape: float, scale: float) -> float:
    """One draw of ``rgamma``. A shape or scale of zero consumes no uniform."""
    if shape == 0.0 or scale == 0.0:
        return 0.0
    if shape < 1.0:
        return scale * _small_shape(state, shape)
    # The draw is (s + t / 2)^2, where t is nearly standard normal.
    s = math.sqrt(shape - 0.5)
    t = normal(state)
    root = s + 0.5 * t
    if t >= 0.0:
        return scale * (root * root)
    u = uniform(state)
    if _squeezed(s, t, u) or (root > 0.0 and math.log(1.0 - u) <= _log_quotient(shape, s, t)):
        return scale * (root * root)
    root = s + 0.5 * _excess_over_normal(state, shape, s)
    return scale * root * root


@kernel
def _squeezed(s: float, t: float, u: float) -> bool:
    """A cheap test that accepts most t, and every t that is not negative."""
    return (5.656854 - 12.0 * s) * u <= t * t * t


@kernel(allocates=False)
def _small_shape(state: Words, shape: float) -> float:
    """Reject from a power law below 1 and an exponential above it."""
    area = 1.0 + math.exp(-1.0) * shape
    while True:
        u = area * uniform(state)
        if u < 1.0:
            x = math.exp(math.log(u) / shape)
            shortfall = x
        else:
            x = -math.log((area - u) / shape)
            shortfall = (1.0 - shape) * math.log(x)
        if exponential(state) >= shortfall:
            return x


@kernel
def _log_quotient(shape: float, s: float, t: float) -> float:
    """The log of the density of t over the normal one."""
    at_zero = polynomial(_AT_ZERO, 1.0 / shape) / shape
    v = t / (2.0 * s)
    if abs(v) <= 0.25:
        return at_zero + 0.5 * t * t * polynomial(_NEAR_ZERO, v) * v
    return at_zero - s * t + 0.25 * t * t + (2.0 * shape - 1.0) * math.log(1.0 + v)


@kernel(allocates=False)
def _excess_over_normal(state: Words, shape: float, s: float) -> float:
    """Draw t from where its density exceeds the normal one, under a Laplace hat."""
    if shape <= 3.686:
        centre, spread = 0.463 + s + 0.178 * (shape - 0.5), 1.235
        height = 0.195 / s - 0.079 + 0.16 * s
    elif shape <= 13.022:
        centre, spread = 1.654 + 0.0076 * (shape - 0.5), 1.68 / s + 0.275
        height = 0.062 / s + 0.024
    else:
        centre, spread, height = 1.77, 0.75, 0.1515 / s
    while True:
        step, u = laplace(state)
        t = centre + spread * step
        if t >= -0.71874483771719:
            excess = math.expm1(_log_quotient(shape, s, t))
            if excess > 0.0 and height * u <= excess * math.exp(abs(step) - 0.5 * t * t):
                return t


@kernel(allocates=False)
def fill_exponential(state: Words, out: Floats) -> None:
    """``rexp(len(out))``."""
    for i in range(len(out)):
        out[i] = exponential(state)


@kernel
def fill_gamma(state: Words, shape: Floats, scale: Floats, out: Floats) -> None:
    """``rgamma(len(out), shape, scale = scale)``, with parameters for each draw."""
    done = 0
    while done < len(out):
        ahead = len(out) - done >= _WORTH_A_BLOCK and shape[done] >= 1.0
        normals = _normals_ahead(state) if ahead else out[:0]
        done += _finish_block(state, normals, shape[done:], scale[done:], out[done:])


@kernel
def _normals_ahead(state: Words) -> Floats:
    """The normal that starts at each word left in the block, but the last two.

    Most go unused. Vectorised, that is still faster than working out the others one by one.
    """
    words = state[BLOCK + np.int64(state[POSITION]) : 2 * BLOCK]
    starts = max(len(words) - 2, 0)
    p, normals = np.empty(starts), np.empty(starts)
    for i in range(starts):
        p[i] = joined(as_uniform(words[i]), as_uniform(words[i + 1]))
    fill_quantiles(p, normals)
    return normals


@kernel(allocates=False)
def _finish_block(state: Words, normals: Floats, shape: Floats, scale: Floats, out: Floats) -> int:
    """Draw until the stream's current block of words is used up; return how many."""
    first = position = np.int64(state[POSITION])
    for i in range(len(out)):
        if position - first < len(normals) and shape[i] >= 1.0 and scale[i] > 0.0:
            s, t = math.sqrt(shape[i] - 0.5), normals[np.uint64(position - first)]
            if _squeezed(s, t, as_uniform(state[np.uint64(BLOCK + position + 2)])):
                out[i] = scale[i] * (s + 0.5 * t) ** 2
                position += 2 + (t < 0.0)
                continue
        state[POSITION] = position
        out[i] = gamma(state, shape[i], scale[i])
        if state[POSITION] < position:
            return i + 1
        position = np.int64(state[POSITION])
    state[POSITION] = position
    return len(out)
