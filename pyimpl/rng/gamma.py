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
# An exponential needs at most k + 1 more uniforms if its fraction is at most entry k.
_POISSON = np.cumsum(np.cumprod(_LOG_2 / np.arange(1, 17)))
_NONE_UP_TO, _TWO_UP_TO, _THREE_UP_TO = (int(bound * 2**32) for bound in _POISSON[:3])
# Algorithm GD's economised series, highest power first.
_AT_ZERO = (2.424e-4, 2.4511e-4, -7.388e-5, 0.00144121, 0.00801191, 0.02083148, 0.04166669)
_NEAR_ZERO = (0.1233795, -0.1367177, 0.1423657, -0.1662921, 0.2000062, -0.250003, 0.3333333)


@kernel(allocates=False)
def exponential(state: Words) -> float:
    """One draw of ``rexp``: log 2 times a geometric count plus a minimum of uniforms."""
    word = next_word(state)
    zeros = leading_zeros(word - 1) - 32 if word else 32  # type: ignore[call-arg]
    whole = _MULTIPLES_OF_LOG_2[np.uint64(zeros)]
    fraction, bits = as_uniform(word) * (2 << zeros) - 1.0, (word << (zeros + 1)) - 2**32
    at = BLOCK + np.int64(state[POSITION])
    if bits <= _THREE_UP_TO and at + 3 <= 2 * BLOCK:
        # The common cases, by arithmetic: no branch between them could be predicted.
        two, three = bits > _NONE_UP_TO, bits > _TWO_UP_TO
        third = state[np.uint64(at + 2)] | (three - 1) & 0xFFFFFFFF
        least = as_uniform(min(state[np.uint64(at)], state[np.uint64(at + 1)], third))
        state[POSITION] += 2 * two + three
        return whole + (two * (least * _LOG_2) + (1 - two) * fraction)
    if fraction <= _LOG_2:
        return whole + fraction
    # The number of uniforms is Poisson(log 2), given that it is positive.
    least, count = uniform(state), 1
    while count < len(_POISSON) and fraction > _POISSON[count - 1]:
        least = min(least, uniform(state))
        count += 1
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
    if t >= 0.0 or _accepted(shape, s, t, uniform(state)):
        return scale * (s + 0.5 * t) ** 2
    return _after_rejection(state, shape, scale)


@kernel(inline=True)
def _accepted(shape: float, s: float, t: float, u: float) -> bool:
    """Whether to keep t. The first test is cheap, and passes most and all that are positive."""
    if (5.656854 - 12.0 * s) * u <= t * t * t:
        return True
    return s + 0.5 * t > 0.0 and math.log(1.0 - u) <= _log_quotient(shape, s, t)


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


@kernel(inline=True)
def _log_quotient(shape: float, s: float, t: float) -> float:
    """The log of the density of t over the normal one."""
    at_zero = polynomial(_AT_ZERO, 1.0 / shape) / shape
    v = t * (0.5 / s)
    near = at_zero + 0.5 * t * t * polynomial(_NEAR_ZERO, v) * v
    far = at_zero - s * t + 0.25 * t * t + (2.0 * shape - 1.0) * math.log(1.0 + v)
    is_near = abs(v) <= 0.25  # No branch on this could be predicted.
    return is_near * near + (1 - is_near) * far


@kernel(allocates=False)
def _after_rejection(state: Words, shape: float, scale: float) -> float:
    """Draw t from where its density exceeds the normal one, under a Laplace hat."""
    s = math.sqrt(shape - 0.5)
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
            # A uniform is too coarse to tell this from expm1, which is much slower.
            excess = math.exp(_log_quotient(shape, s, t)) - 1.0
            if height * u <= excess * math.exp(abs(step) - 0.5 * t * t) and excess > 0.0:
                return scale * (s + 0.5 * t) * (s + 0.5 * t)


@kernel(allocates=False)
def fill_exponential(state: Words, out: Floats) -> None:
    """``rexp(len(out))``."""
    for i in range(len(out)):
        out[i] = exponential(state)


@kernel
def fill_gamma(state: Words, shape: Floats, scale: Floats, out: Floats) -> None:
    """``rgamma(len(out), shape, scale = scale)``; a parameter has one value, or one a draw."""
    p, normals, lengths = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK, np.uint8)
    shape_step, scale_step = len(shape) > 1, len(scale) > 1
    done = 0
    while done < len(out):
        first, known = np.int64(state[POSITION]), 0
        words = state[BLOCK + first : 2 * BLOCK]
        if len(out) - done >= _WORTH_A_BLOCK and shape[done * shape_step] >= 1.0:
            known = _normals_ahead(words, p, normals, lengths)
        at = np.int64(0)
        while done < len(out):
            a, b = shape[np.uint64(done * shape_step)], scale[np.uint64(done * scale_step)]
            ahead = at < known and a >= 1.0 and b > 0.0
            done += 1
            if ahead:
                s, t = math.sqrt(a - 0.5), normals[np.uint64(at)]
                u = as_uniform(words[np.uint64(at + 2)])
                at += lengths[np.uint64(at)]
                if _accepted(a, s, t, u):
                    out[np.uint64(done - 1)] = b * (s + 0.5 * t) ** 2
                    continue
            state[POSITION] = first + at
            out[done - 1] = _after_rejection(state, a, b) if ahead else gamma(state, a, b)
            if state[POSITION] < first + at:
                break  # A new block of words has begun.
            at = np.int64(state[POSITION]) - first
        else:
            state[POSITION] = first + at


@kernel
def _normals_ahead(words: Words, p: Floats, normals: Floats, lengths: NDArray[np.uint8]) -> int:
    """The normal that starts at each word, and how many words a gamma spends on trying it.

    Most go unused. Vectorised, that is still faster than working out the others one by one.
    """
    starts = max(len(words) - 2, 0)
    for i in range(starts):
        p[i] = joined(as_uniform(words[i]), as_uniform(words[i + 1]))
        lengths[i] = 2 + (p[i] < 0.5)
    fill_quantiles(p, normals[:starts])
    return starts
