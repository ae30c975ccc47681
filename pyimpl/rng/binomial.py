"""Binomial draws: inversion below a mean of 30, and from there on algorithm BTPE.

Kachitvichyanukul and Schmeiser (1988), "Binomial random variate generation".
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.rng.inversion import CHUNK, LARGEST_INVERTED, invert_together
from pyimpl.rng.twister import Words, as_uniform, next_words, uniform

# From this size on R inverts the distribution function, which is left to the caller.
HUGE_SIZE = 2**31 - 1
INVERTED_BELOW = 30.0
# Up to this size rounding cannot leave a uniform beyond the masses' sum, to be drawn again.
_SUMS_TO_ONE = 10_000
_RUN = 512

_Hat = tuple[float, float, float, float, float, float, float, float]


@kernel
def _succeeds(u: float, p: float) -> bool:
    """R draws the rarer outcome, and gives it the upper end of the uniform."""
    return (u >= 1.0 - min(p, 1.0 - p)) != (p > 0.5)


@kernel(allocates=False)
def bernoulli(state: Words, p: float) -> int:
    """One draw of ``rbinom(size = 1)``. A certain outcome consumes no uniform."""
    if p <= 0.0 or p >= 1.0:
        return np.int64(p >= 1.0)  # type: ignore[return-value]
    return np.int64(_succeeds(uniform(state), p))  # type: ignore[return-value]


@kernel
def fill_bernoulli(state: Words, p: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """``rbinom(len(out), 1, p)``, with one probability for each draw."""
    done = 0
    while done < len(out):
        chances, target = p[done : done + _RUN], out[done : done + _RUN]
        size, certain = len(target), 0
        for i in range(size):
            certain += (chances[i] <= 0.0) | (chances[i] >= 1.0)
        if certain:
            for i in range(size):
                target[i] = bernoulli(state, chances[i])
        else:
            words = next_words(state, size)
            size = len(words)
            for i in range(size):
                target[i] = _succeeds(as_uniform(words[i]), chances[i])
        done += size


@kernel(allocates=False)
def binomial(state: Words, size: int, p: float) -> int:
    """One draw of ``rbinom``, for a size below ``HUGE_SIZE``."""
    if size == 0 or p == 0.0:
        return 0
    if p == 1.0:
        return size
    rarer = min(p, 1.0 - p)
    if size * rarer < INVERTED_BELOW:
        count = _invert(state, size, rarer)
    else:
        count = _reject(state, size, rarer, _hat(size, rarer), np.bool_(False))  # type: ignore[arg-type]
    return size - count if p > 0.5 else count


@kernel
def fill_binomial(
    state: Words,
    size: NDArray[np.float64],
    p: NDArray[np.float64],
    like_r: bool,
    out: NDArray[np.float64],
) -> None:
    """``rbinom(len(out), size, p)``. A draw of huge size is left as minus its uniform."""
    pending, places = np.empty((5, CHUNK)), np.empty(CHUNK, np.uint64)
    known, hat = (0.0, 0.0), _hat(100, 0.5)
    for start in range(0, len(out), CHUNK):
        count = 0
        for i in range(np.uint64(start), np.uint64(min(start + CHUNK, len(out)))):
            n, rarer = size[i], min(p[i], 1.0 - p[i])
            if n >= HUGE_SIZE and rarer > 0.0:
                out[i] = -uniform(state)
            elif n * rarer >= INVERTED_BELOW:
                if known != (n, rarer):
                    known, hat = (n, rarer), _hat(int(n), rarer)
                drawn = _reject(state, int(n), rarer, hat, like_r)
                out[i] = n - drawn if p[i] > 0.5 else drawn
            elif n * rarer > 0.0 and n <= _SUMS_TO_ONE:
                places[count], pending[0, count] = i, uniform(state)
                pending[1, count], odds = _mass_at_zero(int(n), rarer), rarer / (1.0 - rarer)
                pending[2, count], pending[3, count] = odds * (n + 1), odds
                count += 1
            else:
                out[i] = binomial(state, int(n), p[i])
        invert_together(pending, count)
        for at in range(count):
            i = places[at]
            out[i] = size[i] - pending[4, at] if p[i] > 0.5 else pending[4, at]


@kernel
def _mass_ratio(n: int, odds: float, count: int) -> float:
    """P(count) / P(count - 1)."""
    return odds * (n + 1) / count - odds


@kernel(allocates=False)
def _invert(state: Words, n: int, p: float) -> int:
    odds = p / (1.0 - p)
    mass_at_zero = _mass_at_zero(n, p)
    while True:
        left, mass = uniform(state), mass_at_zero
        for count in range(LARGEST_INVERTED + 1):
            if left < mass:
                return count
            left -= mass
            mass *= _mass_ratio(n, odds, count + 1)


def inversion_table(n: int, p: float) -> NDArray[np.float64]:
    """The highest uniform that inverts to each count, for many draws of one distribution."""
    ratios = [_mass_ratio(n, p / (1 - p), k + 1) for k in range(min(n, LARGEST_INVERTED))]
    return np.nextafter(np.cumsum(np.cumprod([_mass_at_zero(n, p), *ratios])), 0)


@kernel
def _mass_at_zero(n: int, p: float) -> float:
    """By repeated squaring, whose rounding shows at large sizes. numba's own gives up at 2^16."""
    mass, square = 1.0, 1.0 - p
    while n:
        mass *= square if n & 1 else 1.0
        square *= square
        n >>= 1
    return mass


@kernel
def _hat(n: int, p: float) -> _Hat:
    """A triangle, two parallelograms above it and two exponential tails."""
    q = 1.0 - p
    peak = n * p + p
    mode = int(peak)
    centre = mode + 0.5
    radius = int(2.195 * math.sqrt(n * p * q) - 4.6 * q) + 0.5
    left, right = centre - radius, centre + radius
    height = 0.134 + 20.5 / (15.3 + mode)
    left_slope, right_slope = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    left_rate = left_slope * (1.0 + 0.5 * left_slope)
    right_rate = right_slope * (1.0 + 0.5 * right_slope)
    body = radius * (1.0 + height + height)
    body_and_left = body + height / left_rate
    area = body_and_left + height / right_rate
    return centre, radius, height, left_rate, right_rate, body, body_and_left, area


@kernel(allocates=False)
def _reject(state: Words, n: int, p: float, hat: _Hat, like_r: bool) -> int:
    centre, radius, height, left_rate, right_rate, body, body_and_left, area = hat
    left, right, mode = centre - radius, centre + radius, int(centre)
    while True:
        u = uniform(state) * area
        v = uniform(state)
        if u <= radius:
            return int(centre - radius * v + u)
        if u <= body:
            x = left + (u - radius) / height
            level = v * height + 1.0 - abs(centre - x) / radius
        elif u <= body_and_left:
            x = left + math.log(v) / left_rate
            level = v * (u - body) * left_rate
        else:
            x = right - math.log(v) / right_rate
            level = v * (u - body_and_left) * right_rate
        count = int(x)
        possible = 0 <= count <= n and 0.0 < level <= 1.0
        if possible and _under_mass(n, p, mode, count, level, like_r):
            return count


@kernel
def _under_mass(n: int, p: float, mode: int, count: int, level: float, like_r: bool) -> bool:
    """Whether level <= P(count) / P(mode)."""
    q = 1.0 - p
    variance = n * p * q
    gap = abs(count - mode)
    if gap <= 20 or gap >= variance / 2 - 1:
        ratio = 1.0
        for step in range(min(count, mode) + 1, max(count, mode) + 1):
            factor = _mass_ratio(n, p / q, step)
            ratio = ratio * factor if count > mode else ratio / factor
        return level <= ratio
    log_level = math.log(level)
    # R squares the gap in 32 bits, which overflows past 46,340 and fattens the tails.
    gaussian = (np.int32(-gap * gap) if like_r else -gap * gap) / (2.0 * variance)
    slack = gap / variance * ((gap * (gap / 3.0 + 0.625) + 1 / 6) / variance + 0.5)
    if abs(log_level - gaussian) > slack:
        return log_level < gaussian
    mode_up, mode_down = mode + 1.0, n - mode + 1.0
    count_up, count_down = count + 1.0, n - count + 1.0
    return log_level <= (
        (mode + 0.5) * math.log(mode_up / count_up)
        + (n - mode + 0.5) * math.log(mode_down / count_down)
        + (count - mode) * math.log(count_down * p / (count_up * q))
        + _stirling_error(mode_up)
        + _stirling_error(mode_down)
        # The published algorithm, and R 4.5 with it, adds these two where Stirling subtracts.
        + _stirling_error(count_up)
        + _stirling_error(count_down)
    )


@kernel
def _stirling_error(x: float) -> float:
    s = 1.0 / (x * x)
    return (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188)))) / x
