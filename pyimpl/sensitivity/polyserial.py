"""The correlation of a normal variable with another that is seen only as ordered categories."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.errors import DataError, DataWarning, FitError
from pyimpl.estimates import Floats
from pyimpl.sensitivity.bivariate import chance_between, density
from pyimpl.sensitivity.categories import ordinal_codes
from pyimpl.sensitivity.correlation import (
    MAXCOR,
    LatentCorrelation,
    Likelihood,
    cut_influence,
    cuts_of,
    maximise,
)

Codes = NDArray[np.int64]
# Stands for an infinite threshold, whose product with a zero density would be NaN.
_FAR = 1e6


def polyserial(
    x: Any, y: Any, *, ml: bool = False, std_err: bool = False, maxcor: float = MAXCOR
) -> LatentCorrelation:
    """The polyserial correlation of a number ``x`` with ordered categories ``y``.

    By default it is cov(x, rank of y) / (sd(x) Σ φ(thresholds)), with divisors n (Olsson, Drasgow
    and Dorans 1982, "The polyserial correlation coefficient"), and its standard error comes by the
    delta method. In R, ``polycor::polyserial(x, y)``.

    Args:
        std_err: As in R, this changes the estimator: rho maximises the likelihood at the margins'
            thresholds, and the standard error takes those as known.
        ml: Maximise over the thresholds too.
        maxcor: The largest size of the estimate; the formula can pass 1.

    >>> round(polyserial(range(1, 11), [0, 0, 1, 0, 0, 1, 0, 1, 1, 1]).estimate, 7)
    0.7417916
    """
    maxcor = checks.probability(maxcor, "maxcor")
    z, codes, n_dropped = _read(x, y)
    rho, variance, cuts = _by_moments(z, codes)
    if checks.flag(ml, "ml") | checks.flag(std_err, "std_err"):
        ranks = codes[np.lexsort((codes, z))], codes[np.lexsort((codes, -z))]
        if any((np.diff(order) >= 0).all() for order in ranks):
            raise FitError("x separates the categories of y, so the likelihood has no maximum")
        start = np.array([np.clip(rho, -0.9, 0.9), *cuts])
        at, curvature = maximise(_likelihood(z, codes), start, len(start) if ml else 1)
        rho, cuts, variance = at[0], at[1:], np.linalg.inv(curvature[:, : len(curvature)])[0, 0]
    return LatentCorrelation.of(
        "polyserial", _admissible(rho, maxcor), variance, [cuts], len(z), n_dropped
    )


def biserial(x: Any, y: Any) -> LatentCorrelation:
    """The biserial correlation of a number ``x`` with a binary ``y``; ``psych::biserial(x, y)``.

    It divides by the standard deviation with n − 1, so it is √((n − 1) / n) times ``polyserial``.

    >>> round(biserial(range(1, 11), [0, 0, 1, 0, 0, 1, 0, 1, 1, 1]).estimate, 7)
    0.7037253
    """
    z, codes, n_dropped = _read(x, y)
    if codes.max() > 1:
        raise DataError(f"y has {codes.max() + 1} categories, not 2; use polyserial")
    rho, variance, cuts = _by_moments(z, codes)
    shrink = 1 - 1 / len(z)
    rho = _admissible(rho * math.sqrt(shrink), 1.0)
    return LatentCorrelation.of("biserial", rho, variance * shrink, [cuts], len(z), n_dropped)


def _read(x: Any, y: Any) -> tuple[Floats, Codes, int]:
    """The complete rows: x standardised, and y as ranks from 0."""
    frames.aligned(x=x, y=y)
    numbers, codes = frames.numeric(x, "x", missing=True), ordinal_codes(y, "y")
    frames.refuse_huge(numbers, ["x"])
    seen = (codes >= 0) & ~np.isnan(numbers)
    if n_dropped := int(len(seen) - seen.sum()):
        numbers, codes = numbers[seen], codes[seen]
        if not (counts := np.bincount(codes)).all():
            codes = (np.cumsum(counts > 0) - 1)[codes]
    if not codes.any():
        raise DataError("y needs at least 2 categories with observations")
    if numbers.min() == numbers.max():
        raise DataError("x is constant")
    centred = numbers - numbers.mean()
    return centred / math.sqrt(centred @ centred / (len(centred) - 1)), codes, n_dropped


def _admissible(rho: float, largest: float) -> float:
    if abs(rho) > largest:
        warnings.warn(
            f"the estimate {rho:.4f} is cut to {largest:g} in size", DataWarning, stacklevel=3
        )
    return float(min(max(rho, -largest), largest))


def _by_moments(z: Floats, codes: Codes) -> tuple[float, float, Floats]:
    n, counts = len(z), np.bincount(codes).astype(float)
    z = z * math.sqrt(n / (n - 1))
    cuts = cuts_of(counts)
    height = density(cuts).sum()
    slope = (np.arange(len(counts)) - np.arange(len(counts)) @ counts / n) / height
    product = z * slope[codes]
    rho = product.mean()
    by_category = rho * (cut_influence(counts) @ cuts / height - 0.5)
    influence = product - 0.5 * rho * z * z + by_category[codes]
    return float(rho), float(influence @ influence / n**2), cuts


def _likelihood(z: Floats, codes: Codes) -> Likelihood:
    def likelihood(at: Floats) -> tuple[float, Floats]:
        rho, cuts = at[0], np.array([-_FAR, *at[1:], _FAR])
        if not abs(rho) < 1 or (np.diff(cuts) <= 0).any():
            return -math.inf, np.full(len(at), np.nan)
        spread = math.sqrt(1 - rho * rho)
        low, high = (cuts[codes] - rho * z) / spread, (cuts[codes + 1] - rho * z) / spread
        chance = chance_between(low, high)
        if not chance.min() > 0:
            return -math.inf, np.full(len(at), np.nan)
        up, down = density(high) / chance / spread, density(low) / chance / spread
        by_rho = (up @ high - down @ low) * rho / spread - (up - down) @ z
        by_cut = np.bincount(codes, up)[:-1] - np.bincount(codes, down)[1:]
        return float(np.log(chance).sum()), np.array([by_rho, *by_cut])

    return likelihood
