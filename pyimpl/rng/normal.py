"""Normal draws by inversion, with Wichura's (1988) quantile function, algorithm AS 241."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.rng.twister import Words, fill_uniform, uniform

# Wichura's rational approximations: numerator and denominator, highest power first.
# fmt: off
_CENTRE = (
    (2509.0809287301226727, 33430.575583588128105, 67265.770927008700853, 45921.953931549871457,
     13731.693765509461125, 1971.5909503065514427, 133.14166789178437745, 3.387132872796366608),
    (5226.495278852854561, 28729.085735721942674, 39307.89580009271061, 21213.794301586595867,
     5394.1960214247511077, 687.1870074920579083, 42.313330701600911252, 1.0),
)
_TAIL = (
    (7.7454501427834140764e-4, 0.0227238449892691845833, 0.24178072517745061177,
     1.27045825245236838258, 3.64784832476320460504, 5.7694972214606914055,
     4.6303378461565452959, 1.42343711074968357734),
    (1.05075007164441684324e-9, 5.475938084995344946e-4, 0.0151986665636164571966,
     0.14810397642748007459, 0.68976733498510000455, 1.6763848301838038494,
     2.05319162663775882187, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.71155556874348757815e-5, 0.0012426609473880784386,
     0.026532189526576123093, 0.29656057182850489123, 1.7848265399172913358,
     5.4637849111641143699, 6.6579046435011037772),
    (2.04426310338993978564e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5,
     7.868691311456132591e-4, 0.0148753612908506148525, 0.13692988092273580531,
     0.59983220655588793769, 1.0),
)
# fmt: on
_HALF_CENTRE = 0.425
_CHUNK = 512


@kernel
def polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Horner's rule, from the highest power down."""
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = total * x + coefficients[i]
    return total


@kernel
def _central_quantile(p: float) -> float:
    offset = p - 0.5
    r = 0.180625 - offset * offset
    return offset * polynomial(_CENTRE[0], r) / polynomial(_CENTRE[1], r)


@kernel
def _tail_distance(log_tail: float) -> float:
    r = math.sqrt(-log_tail)
    if r <= 5.0:
        return polynomial(_TAIL[0], r - 1.6) / polynomial(_TAIL[1], r - 1.6)
    return polynomial(_FAR_TAIL[0], r - 5.0) / polynomial(_FAR_TAIL[1], r - 5.0)


@kernel
def normal_quantile(p: float) -> float:
    """``qnorm(p)`` for 0 < p < 1, bit for bit."""
    if abs(p - 0.5) <= _HALF_CENTRE:
        return _central_quantile(p)
    return math.copysign(_tail_distance(math.log(min(p, 1.0 - p))), p - 0.5)


@kernel
def joined(coarse: float, fine: float) -> float:
    """One uniform has only 32 bits, too few for the tails, so R joins two."""
    return (np.int32(2.0**27 * coarse) + fine) * 2.0**-27


@kernel(allocates=False)
def normal(state: Words) -> float:
    """One draw of ``rnorm``."""
    coarse = uniform(state)
    return normal_quantile(joined(coarse, uniform(state)))


@kernel
def fill_normal(state: Words, out: NDArray[np.float64]) -> None:
    """``rnorm(len(out))``."""
    uniforms, p = np.empty(2 * _CHUNK), np.empty(_CHUNK)
    for start in range(0, len(out), _CHUNK):
        target = out[start : start + _CHUNK]
        fill_uniform(state, uniforms[: 2 * len(target)])
        for i in range(len(target)):
            p[i] = joined(uniforms[2 * i], uniforms[2 * i + 1])
        fill_quantiles(p, target)


@kernel
def fill_quantiles(p: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """``normal_quantile`` of the first ``len(out)`` probabilities.

    Each step is a loop of its own without branches, so that all but the logarithm vectorise.
    """
    tails, tail_at, in_tails = np.empty(len(out)), np.empty(len(out), np.uint32), 0
    for i in range(len(out)):
        out[i] = _central_quantile(p[i])
    for i in range(len(out)):
        tail_at[np.uint64(in_tails)] = i
        in_tails += abs(p[i] - 0.5) > _HALF_CENTRE
    for i in range(in_tails):
        tails[i] = math.log(min(p[tail_at[i]], 1.0 - p[tail_at[i]]))
    for i in range(in_tails):
        tails[i] = _tail_distance(tails[i])
    for i in range(in_tails):
        out[tail_at[i]] = math.copysign(tails[i], p[tail_at[i]] - 0.5)
