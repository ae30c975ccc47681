"""Standardised differences between two groups, from the figures that a Table 1 prints.

All are absolute, and divide by the mean of the two groups' variances (Austin 2009, "Balance
diagnostics for comparing the distribution of baseline covariates between treatment groups in
propensity-score matched samples").
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from pyimpl.design import checks, frames
from pyimpl.errors import DataError


def smd_from_means(mean1: float, sd1: float, mean0: float, sd0: float) -> float:
    """|mean1 − mean0| / √((sd1² + sd0²) / 2).

    >>> smd_from_means(12, 4, 10, 4)
    0.5
    """
    gap = abs(checks.number(mean1, "mean1") - checks.number(mean0, "mean0"))
    both = math.hypot(checks.number(sd1, "sd1", low=0), checks.number(sd0, "sd0", low=0))
    if both == 0:
        return math.inf if gap else 0.0
    return gap / (both / math.sqrt(2))


def smd_from_proportions(p1: float, p0: float) -> float:
    """The same for a binary variable, whose variance is p(1 − p).

    >>> round(smd_from_proportions(0.8, 0.2), 3)
    1.5
    """
    p1, p0 = checks.probability(p1, "p1", strict=False), checks.probability(p0, "p0", strict=False)
    return smd_from_means(p1, math.sqrt(p1 * (1 - p1)), p0, math.sqrt(p0 * (1 - p0)))


def smd_from_counts(counts1: ArrayLike, counts0: ArrayLike) -> float:
    """The multi-category difference √(d′S⁻¹d), from each group's count in every level.

    d holds the differences in proportion without the first level, and S is the mean of the two
    multinomial covariances (Yang and Dalton 2012, "A unified approach to measuring the effect
    size between two groups using SAS"). With Δ = Σ (p1 − p0)² / (2(p1 + p0)) over all levels,
    that equals 2√(Δ / (1 − Δ)), which needs no inverse and allows empty levels.

    >>> round(smd_from_counts([80, 20], [10, 40]), 3)
    1.5
    """
    first, second = frames.weights(counts1, "counts1"), frames.weights(counts0, "counts0")
    if len(first) != len(second):
        raise DataError(f"counts1 has {len(first)} levels and counts0 has {len(second)}")
    frames.aligned(counts1=counts1, counts0=counts0)
    used = first + second > 0
    p1, p0 = first[used] / first.sum(), second[used] / second.sum()
    apart, shared = np.sum((p1 - p0) ** 2 / (2 * (p1 + p0))), np.sum(2 * p1 * p0 / (p1 + p0))
    return 2 * math.sqrt(apart / shared) if shared else math.inf
