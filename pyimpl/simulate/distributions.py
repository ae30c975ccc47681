"""The distributions that a node can name: each as R draws it, and as a quantile function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyimpl.design.frames import Floats
from pyimpl.errors import ArgumentError
from pyimpl.rng.stream import RStream

# simcausal takes probabilities whose sum is this near to one as complete.
SUM_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Distribution:
    """``draw(stream, n, ...)`` follows R's stream; ``invert(u, ...)`` rises with a uniform u.

    ``defaults`` lists the parameters, with None for those that must be given.
    """

    draw: Callable[..., NDArray[Any]]
    invert: Callable[..., NDArray[Any]]
    defaults: Mapping[str, float | None]


def _within(name: str, values: Floats, high: float = np.inf) -> Floats:
    for extreme in (values.min(), values.max()):
        if not (0 <= extreme <= high and extreme < np.inf):
            raise ArgumentError(f"{name} must be finite and lie in [0, {high:g}]; got {extreme}")
    return values


def _constant(n: int, const: NDArray[Any]) -> NDArray[Any]:
    return np.broadcast_to(const, n)


def _category(u: Floats, probs: Floats) -> NDArray[np.int64]:
    """From 0. What the probabilities leave over is one more category; an excess is scaled away."""
    probs = _within("probs", probs.reshape(len(probs), -1), 1 + SUM_TOLERANCE)
    cumulative = np.cumsum(probs, axis=1)
    total = cumulative[:, -1:]
    cumulative = cumulative / np.where(total > 1 + SUM_TOLERANCE, total, 1)
    last = probs.shape[1] - (total[:, 0] >= 1 - SUM_TOLERANCE)
    return np.minimum((cumulative < u[:, None]).sum(axis=1), last)


def _count_quantile(family: str, u: Floats, *parameters: Floats) -> NDArray[np.int64]:
    # Imported here to keep it out of every start-up.
    from scipy import stats

    counts = getattr(stats, family).ppf(u, *parameters)
    if np.isnan(counts).any():
        raise ArgumentError("a parameter is outside its range")
    return np.asarray(counts, dtype=np.int64)


def _categorical(first: int) -> Distribution:
    return Distribution(
        lambda stream, n, probs: _category(stream.runif(n), probs) + first,
        lambda u, probs: _category(u, probs) + first,
        {"probs": None},
    )


def _gamma_quantile(u: Floats, shape: Floats, rate: Floats) -> Floats:
    standard = special.gammaincinv(_within("shape", shape), u)
    return np.where(shape == 0, 0, standard) / _within("rate", rate)


DISTRIBUTIONS = {
    "rbern": Distribution(
        lambda stream, n, prob: stream.rbinom(n, 1, prob),
        lambda u, prob: (u > 1 - _within("prob", prob, 1)).astype(np.int64),
        {"prob": None},
    ),
    "rnorm": Distribution(
        RStream.rnorm,
        lambda u, mean, sd: mean + _within("sd", sd) * special.ndtri(u),
        {"mean": 0, "sd": 1},
    ),
    "runif": Distribution(
        RStream.runif,
        lambda u, min, max: min + _within("max - min", max - min) * u,
        {"min": 0, "max": 1},
    ),
    "rbinom": Distribution(
        RStream.rbinom,
        lambda u, size, prob: _count_quantile("binom", u, size, _within("prob", prob, 1)),
        {"size": None, "prob": None},
    ),
    "rpois": Distribution(
        RStream.rpois,
        lambda u, lambda_: _count_quantile("poisson", u, _within("lambda_", lambda_)),
        {"lambda_": None},
    ),
    "rexp": Distribution(
        RStream.rexp, lambda u, rate: -np.log1p(-u) / _within("rate", rate), {"rate": 1}
    ),
    "rgamma": Distribution(RStream.rgamma, _gamma_quantile, {"shape": None, "rate": 1}),
    "rconst": Distribution(
        lambda stream, n, const: _constant(n, const),
        lambda u, const: _constant(len(u), const),
        {"const": None},
    ),
    "rcat.b0": _categorical(0),
    "rcat.b1": _categorical(1),
}
