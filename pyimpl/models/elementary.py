"""exp and log as straight-line arithmetic, so that the loops that call them vectorise.

They are good to about one unit in the last place. Their order of operations matters: do not
call them from a kernel compiled with ``reorder``.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import extending, types

from pyimpl.compiled import kernel

# numba's own annotations take the typing context for an argument of the call.
intrinsic: Any = extending.intrinsic

# log 2 in two parts; the first has so few bits that its whole multiples are exact.
_LOG2_HIGH = 0.693145751953125
_LOG2_LOW = 1.4286068203094173e-06
_LOG2_E = 1 / math.log(2)
# Adding this rounds to a whole number, and leaves that number in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / power for power in range(3, 23, 2))


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@intrinsic
def _bits(_typing: Any, value: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@intrinsic
def _from_bits(_typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), _reinterpret


def _polynomial(coefficients: tuple[float, ...]) -> Any:
    """Estrin's scheme, whose multiply-adds need not wait for one another; fused where possible."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (x,) = arguments

        def add_product(low: Any, high: Any, power: Any) -> Any:
            product = builder.fmul(high, power, flags=["contract"])
            return builder.fadd(low, product, flags=["contract"])

        first, second, *terms = map(x.type, coefficients)
        power = x
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [add_product(*pair, power) for pair in pairs] + terms[len(terms) // 2 * 2 :]
            power = builder.fmul(power, power)
        # The two largest terms come last, so that they are rounded once.
        return add_product(first, add_product(second, terms[0], x), x)

    @intrinsic
    def evaluate(_typing: Any, x: Any) -> Any:
        return types.float64(types.float64), emit

    return evaluate


_exp_near_zero = _polynomial(_EXP_SERIES)
_atanh_tail = _polynomial(_ATANH_SERIES)


@kernel(inline=True)
def exp(x: float) -> float:
    """e to the x. It is 0 below -708 and infinite above 709."""
    rounded = x * _LOG2_E + _ROUNDER
    power = rounded - _ROUNDER
    rest = (x - power * _LOG2_HIGH) - power * _LOG2_LOW
    value = _exp_near_zero(rest) * _from_bits((_bits(rounded) + 1023) << 52)
    value = 0.0 if x < -708.0 else value
    return np.inf if x > 709.0 else value


@kernel(inline=True)
def log(x: float) -> float:
    """The natural log of a finite x above 1e-307. At zero it is finite, about -709."""
    bits = _bits(x)
    power = (bits - _ROOT_HALF_BITS) >> 52
    excess = _from_bits(bits - (power << 52)) - 1.0
    # log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2 s = f - s f.
    s = excess / (2.0 + excess)
    square = s * s
    near_one = excess - s * (excess - square * _atanh_tail(square))
    whole = float(np.int32(power))
    return whole * _LOG2_HIGH + (near_one + whole * _LOG2_LOW)


@kernel(inline=True)
def expit(x: float) -> float:
    """The logistic function, 1 / (1 + exp(-x))."""
    return 1.0 / (1.0 + exp(-x))
