"""R's default random stream, draw for draw."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, UnsupportedError
from pyimpl.rng import binomial, gamma, noncentral, normal, poisson, sampling, twister, weighted
from pyimpl.rng.twister import BLOCK, POSITION, ROUNDING, STATE_SIZE, Words

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
SampleKind = Literal["Rejection", "Rounding"]

_TABULATED_ABOVE = 300
_LARGEST_SEED = 2**31 - 1
# R's limit on a population; beyond it doubles soon stop counting exactly.
_LARGEST_COUNT = 4_500_000_000_000_000
# The head of .Random.seed for Mersenne-Twister with Inversion, under each sample kind.
_KIND_CODES = {"Rejection": 10403, "Rounding": 403}


class RStream:
    """The numbers that R draws after ``set.seed(seed, sample.kind = sample_kind)``.

    The generator is R's default: the Mersenne Twister, with normals by inversion. ``"Rounding"``
    is how ``sample`` worked before R 3.6. Without a seed, the system picks one. Parameters may be
    vectors, and are recycled as in R. One that would make R return NA raises instead.

    >>> RStream(1).runif(2).round(7)
    array([0.2655087, 0.3721239])
    >>> RStream(1).sample(10, 4)
    array([9, 4, 7, 1])
    """

    state: Words
    """What the kernels of ``pyimpl.rng`` take, and advance in place."""

    def __init__(self, seed: int | None = None, *, sample_kind: SampleKind = "Rejection") -> None:
        if sample_kind not in tuple(_KIND_CODES):
            raise ArgumentError(
                f"sample_kind must be 'Rejection' or 'Rounding'; got {sample_kind!r}"
            )
        self.state = np.zeros(STATE_SIZE, np.uint32)
        self.state[ROUNDING] = sample_kind == "Rounding"
        self.set_seed(secrets.randbelow(_LARGEST_SEED) if seed is None else seed)

    def set_seed(self, seed: int) -> None:
        """``set.seed(seed)``, which keeps the sample kind."""
        twister.reseed(self.state, _whole("seed", seed, -_LARGEST_SEED, _LARGEST_SEED))

    @property
    def sample_kind(self) -> SampleKind:
        return "Rounding" if self.state[ROUNDING] else "Rejection"

    @property
    def random_seed(self) -> NDArray[np.int32]:
        """R's ``.Random.seed`` at this point of the stream."""
        head = [_KIND_CODES[self.sample_kind], self.state[POSITION]]
        return np.concatenate([np.array(head, np.int32), self.state[:BLOCK].view(np.int32)])

    @classmethod
    def from_random_seed(cls, random_seed: ArrayLike) -> RStream:
        """Continue from R's ``.Random.seed``."""
        # R shows the word 0x80000000 as NA.
        values = np.nan_to_num(_as_floats("random_seed", random_seed), nan=-(2.0**31))
        kinds = {code: kind for kind, code in _KIND_CODES.items()}
        if len(values) != BLOCK + 2 or values[0] not in kinds:
            raise UnsupportedError(
                "random_seed must be the 626 integers of R's Mersenne-Twister with Inversion"
            )
        words = np.clip(values[2:], -(2**31), 2**31 - 1).astype(np.int32)
        if (words != values[2:]).any() or not words.any():
            raise ArgumentError("random_seed must hold 32-bit integers, not all of them zero")
        state = np.zeros(STATE_SIZE, np.uint32)
        state[:BLOCK] = words.view(np.uint32)
        state[POSITION] = _whole("the position in random_seed", values[1], 0, BLOCK)
        state[ROUNDING] = kinds[values[0]] == "Rounding"
        twister.temper(state)
        return cls.from_state(state)

    @classmethod
    def from_state(cls, state: Words) -> RStream:
        """Continue from a copy of another stream's ``state``."""
        if np.shape(state) != (STATE_SIZE,):
            raise ArgumentError(f"a state has {STATE_SIZE} words; got shape {np.shape(state)}")
        stream = cls.__new__(cls)
        stream.state = np.array(state, np.uint32)
        return stream

    def copy(self) -> RStream:
        """An independent stream that will draw the same numbers as this one."""
        return self.from_state(self.state)

    __copy__ = copy

    def __repr__(self) -> str:
        return f"<RStream, sample kind {self.sample_kind}, next uniform {self.copy().runif(1)[0]}>"

    def skip(self, n: int) -> None:
        """Pass over ``n`` uniforms, much faster than drawing them. A normal uses two."""
        twister.skip(self.state, _whole("n", n))

    def runif(self, n: int, min: ArrayLike = 0.0, max: ArrayLike = 1.0) -> Floats:
        """``runif(n, min, max)``."""
        low = _parameter("min", min, n, lowest=-np.inf)
        width = _parameter("max - min", _parameter("max", max, n, lowest=-np.inf) - low, n)
        return self._shifted(twister.fill_uniform, n, low, width)

    def rnorm(self, n: int, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Floats:
        """``rnorm(n, mean, sd)``."""
        location = _parameter("mean", mean, n, lowest=-np.inf)
        return self._shifted(normal.fill_normal, n, location, _parameter("sd", sd, n))

    def rexp(self, n: int, rate: ArrayLike = 1.0) -> Floats:
        """``rexp(n, rate)``."""
        out = np.empty(_whole("n", n))
        scale = _reciprocal("rate", rate, n)
        gamma.fill_exponential(self.state, out)
        out *= scale
        return out

    def rgamma(
        self,
        n: int,
        shape: ArrayLike,
        rate: ArrayLike | None = None,
        *,
        scale: ArrayLike | None = None,
    ) -> Floats:
        """``rgamma(n, shape, rate)`` or ``rgamma(n, shape, scale = )``; the default is 1."""
        if scale is None:
            scale = _reciprocal("rate", 1.0 if rate is None else rate, n)
        elif rate is not None:
            raise ArgumentError("give rate or scale, not both")
        out = np.empty(_whole("n", n))
        shapes, scales = _parameter("shape", shape, n), _parameter("scale", scale, n)
        gamma.fill_gamma(self.state, _plain(shapes), _plain(scales), out)
        return out

    def rchisq(self, n: int, df: ArrayLike, ncp: ArrayLike | None = None) -> Floats:
        """``rchisq(n, df, ncp)``."""
        degrees = _parameter("df", df, n)
        if ncp is None:
            return self.rgamma(n, degrees / 2, scale=2.0)
        out = np.empty(_whole("n", n))
        shifts = _parameter("ncp", ncp, n, highest=_LARGEST_COUNT)
        noncentral.fill_chi_squared(self.state, _each(degrees, out), _each(shifts, out), out)
        return out

    def rbinom(self, n: int, size: ArrayLike, prob: ArrayLike, *, like_r: bool = False) -> Integers:
        """``rbinom(n, size, prob)``.

        An overflow makes R's draws too spread out when the variance is above about 1e8 and the
        size below 2^31. Only ``like_r=True`` repeats that.
        """
        out = np.empty(_whole("n", n))
        sizes = _parameter("size", size, n, highest=_LARGEST_COUNT)
        chances = _parameter("prob", prob, n, highest=1.0)
        if (sizes == 1).all():
            binomial.fill_bernoulli(self.state, _each(chances, out), out)
            return out.astype(np.int64)
        if (fractions := sizes[sizes != np.floor(sizes)]).size:
            raise ArgumentError(f"size must hold whole numbers; got {fractions[0]}")
        if len(out) > _TABULATED_ABOVE and len(sizes) == len(chances) == 1:
            trials, rarer = int(sizes[0]), min(chances[0], 1 - chances[0])
            if trials < binomial.HUGE_SIZE and 0 < trials * rarer < binomial.INVERTED_BELOW:
                counts = self._inverted(len(out), binomial.inversion_table(trials, rarer))
                return trials - counts if chances[0] > 0.5 else counts
        sizes, chances = _each(sizes, out), _each(chances, out)
        binomial.fill_binomial(self.state, sizes, chances, bool(like_r), out)
        if (huge := out < 0).any():
            from scipy.stats import binom

            out[huge] = binom.isf(-out[huge], sizes[huge], chances[huge])
        return out.astype(np.int64)

    def rpois(self, n: int, lambda_: ArrayLike) -> Integers:
        """``rpois(n, lambda)``."""
        out = np.empty(_whole("n", n), np.int64)
        means = _parameter("lambda_", lambda_, n, highest=_LARGEST_COUNT)
        if (
            len(out) > _TABULATED_ABOVE
            and len(means) == 1
            and 0 < means[0] < poisson.INVERTED_BELOW
        ):
            return self._inverted(len(out), poisson.inversion_table(means[0]))
        poisson.fill_poisson(self.state, _each(means, out), out)
        return out

    def sample(
        self,
        values: int | ArrayLike,
        size: int | None = None,
        *,
        replace: bool = False,
        prob: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """``sample(values, size, replace, prob)``. A bare number n stands for 1, ..., n.

        A sequence always stands for its items, even if it has only one.
        """
        items = checks.rectangular(values, "values")
        if items.ndim == 0:
            n = _whole("values", items.item())
            drawn = self.sample_indices(n, size, replace=replace, prob=prob)
            return np.add(drawn, 1, out=drawn)
        if items.ndim > 1:
            raise ArgumentError(f"values must be one-dimensional; got shape {items.shape}")
        return items[self.sample_indices(len(items), size, replace=replace, prob=prob)]

    def sample_indices(
        self,
        n: int,
        size: int | None = None,
        *,
        replace: bool = False,
        prob: ArrayLike | None = None,
    ) -> Integers:
        """``sample.int(n, size, replace, prob) - 1``: positions counted from 0."""
        n = _whole("n", n)
        size = n if size is None else _whole("size", size)
        if not isinstance(replace, bool | np.bool_):
            raise ArgumentError(f"replace must be True or False; got {replace!r}")
        if size > n and (n == 0 or not replace):
            raise ArgumentError(f"cannot draw {size} of {n} items with replace={replace}")
        if prob is None:
            return sampling.draw_equally(self.state, n, size, replace)
        weights = _as_floats("prob", prob)
        if len(weights) != n:
            raise ArgumentError(f"prob must have one value for each of {n} items")
        return sampling.draw_weighted(self.state, _parameter("prob", weights, n), size, replace)

    def _inverted(self, n: int, cumulative: Floats) -> Integers:
        out = np.empty(n, np.int64)
        weighted.fill_by_inversion(self.state, cumulative, out)
        return out

    def _shifted(
        self, fill: Callable[[Words, Floats], None], n: int, location: Floats, scale: Floats
    ) -> Floats:
        """location + scale * draw, where a scale of zero consumes no draw."""
        out = np.empty(_whole("n", n))
        if not scale.all():
            varies, out = _each(scale, out) != 0, _each(location, out).copy()
            scales = _each(scale, out)[varies]
            out[varies] = self._shifted(fill, len(scales), out[varies], scales)
            return out
        fill(self.state, out)
        if scale.size != 1 or scale[0] != 1:
            out *= scale
        if location.size != 1 or location[0] != 0:
            out += location
        return out


Seed: TypeAlias = int | RStream | None


def as_stream(seed: Seed) -> RStream:
    """The stream behind a ``seed=`` argument: one to continue, or a new one."""
    return seed if isinstance(seed, RStream) else RStream(seed)


def _whole(name: str, value: Any, lowest: int = 0, highest: int = _LARGEST_COUNT) -> int:
    is_number = type(value) is int or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_number and lowest <= value <= highest and value == int(value)):
        raise ArgumentError(
            f"{name} must be a whole number from {lowest:,} to {highest:,}; got {value!r}"
        )
    return int(value)


def _as_floats(name: str, value: ArrayLike) -> Floats:
    array = checks.rectangular(value, name)
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        raise ArgumentError(f"{name} must be a number or a vector of numbers; got {value!r:.60}")
    return array.astype(np.float64, copy=False).reshape(-1)


def _parameter(
    name: str, value: ArrayLike, n: int, *, lowest: float = 0.0, highest: float = np.inf
) -> Floats:
    """A finite parameter within its range: one value, or recycled to n of them."""
    values = _as_floats(name, value)
    if len(values) == 1:
        extremes = [values.item()]
    elif _whole("n", n) == 0:
        return values[:0]
    elif len(values) == 0:
        raise ArgumentError(f"{name} is empty")
    else:
        values = values[: int(n)]
        extremes = [values.min(), values.max()]
        if len(values) < n:
            values = np.tile(values, -(-int(n) // len(values)))[: int(n)]
    for extreme in extremes:
        if not (lowest <= extreme <= highest and abs(extreme) < np.inf):
            raise ArgumentError(
                f"{name} must be finite and lie in [{lowest:g}, {highest:g}]; got {extreme}"
            )
    return values


def _reciprocal(name: str, value: ArrayLike, n: int) -> Floats:
    values = _parameter(name, value, n)
    if not values.all():
        raise ArgumentError(f"{name} must be positive; got 0")
    return 1 / values


def _each(values: Floats, out: NDArray[Any]) -> Floats:
    """One value for each draw."""
    return _plain(values) if len(values) == len(out) else np.full(len(out), values[0])


def _plain(values: Floats) -> Floats:
    """The one layout that the kernels are compiled for."""
    return values if values.flags.carray else values.copy()
