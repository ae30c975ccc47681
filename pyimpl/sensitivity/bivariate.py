"""The standard bivariate normal distribution, and what cutting it at a threshold leaves."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from pyimpl.design import checks
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Floats

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_NEAR_ZERO = 1e-100


def density(x: Any) -> Any:
    return np.exp(-0.5 * x * x) / _ROOT_TWO_PI


def chance_between(low: Any, high: Any) -> Any:
    """P(low < X < high), from the nearer tail, which keeps the digits of a small chance."""
    side = np.where(low > 0, -1.0, 1.0)
    return side * (special.ndtr(side * high) - special.ndtr(side * low))


def rare_rectangle(x_limits: Floats, y_limits: Floats, rho: float) -> float:
    """The chance of a rectangle, to a relative precision that ``joint_cdf`` lacks in the tails."""
    from scipy.integrate import quad

    (low, high), spread = y_limits, math.sqrt((1 - rho) * (1 + rho))

    def along(x: float) -> float:
        return density(x) * chance_between((low - rho * x) / spread, (high - rho * x) / spread)

    return float(quad(along, *x_limits, epsabs=0, epsrel=1e-11, full_output=True)[0])


def joint_cdf(h: Any, k: Any, rho: float) -> Floats:
    """P(X < h, Y < k), to an absolute 1e-16, by Owen's (1956) T function. Needs |rho| < 1."""
    # The formula divides by each limit, and is continuous as one comes down to zero.
    h, k = h + (h == 0) * _NEAR_ZERO, k + (k == 0) * _NEAR_ZERO
    spread = math.sqrt((1 - rho) * (1 + rho))
    wedges = special.owens_t(h, (k / h - rho) / spread) + special.owens_t(k, (h / k - rho) / spread)
    return 0.5 * (special.ndtr(h) + special.ndtr(k) - ((h < 0) != (k < 0))) - wedges


def joint_density(h: Any, k: Any, rho: float) -> Any:
    spread = math.sqrt((1 - rho) * (1 + rho))
    return density(h) * density((k - rho * h) / spread) / spread


def correlation_giving(both: float, p1: float, p2: float) -> float:
    """The latent correlation at which events of chances p1 and p2 share the chance ``both``."""
    h, k = float(special.ndtri(p1)), float(special.ndtri(p2))
    # In the angle asin(rho) the slope is bounded, so Newton's method is safe inside a bracket.
    low, angle, high = -math.pi / 2, 0.0, math.pi / 2
    for _ in range(100):
        rho = math.sin(angle)
        if abs(rho) == 1:
            break
        excess = float(joint_cdf(h, k, rho)) - both
        low, high = (low, angle) if excess > 0 else (angle, high)
        slope = float(joint_density(h, k, rho)) * math.cos(angle)
        step = excess / slope if slope else math.inf
        if abs(step) < 1e-9:
            return math.sin(angle - step)
        angle = angle - step if low < angle - step < high else (low + high) / 2
    return math.sin(angle)


def both_from_odds_ratio(odds_ratio: float, p1: float, p2: float) -> float:
    """The chance of both events, in the 2 by 2 table with this odds ratio and these margins."""
    # The ratio as two parts of at most 1, and the form of the root that does not cancel.
    above, below = min(odds_ratio, 1), min(1 / odds_ratio, 1)
    linear = below + (p1 + p2) * (above - below)
    root = math.sqrt(max(linear**2 - 4 * above * (above - below) * p1 * p2, 0))
    if linear < 0:
        return (linear - root) / (2 * (above - below))
    return 2 * above * p1 * p2 / (linear + root)


def biserial_factor(p: Any) -> Any:
    """The biserial correlation over the point-biserial, for a binary variable of mean p."""
    return np.sqrt(p * (1 - p)) / density(special.ndtri(p))


def tetrachoric_from_odds_ratio(odds_ratio: float, p1: float, p2: float) -> float:
    """The tetrachoric correlation of two binary variables, from their odds ratio and means.

    >>> round(tetrachoric_from_odds_ratio(0.759, 0.457, 0.251), 6)
    -0.101253
    """
    p1, p2 = checks.probability(p1, "p1"), checks.probability(p2, "p2")
    both = both_from_odds_ratio(checks.positive(odds_ratio, "odds_ratio"), p1, p2)
    return correlation_giving(both, p1, p2)


def biserial_from_point_biserial(r: float, p: float) -> float:
    """r √(p(1 − p)) / φ(Φ⁻¹(p)), where r is Pearson's correlation with a binary variable of mean p.

    >>> round(biserial_from_point_biserial(0.586, 0.457), 4)
    0.736
    """
    factor = float(biserial_factor(checks.probability(p, "p")))
    if abs(checks.number(r, "r")) * factor > 1:
        raise ArgumentError(
            f"a normal variable's correlation with a binary one of mean {p:g} is at most "
            f"{1 / factor:.4f} in size; got {r:g}"
        )
    return r * factor
