"""Balance statistics for covariate columns, as MatchIt defines them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pyimpl.design import frames
from pyimpl.errors import DataError
from pyimpl.estimates import Floats, read_only
from pyimpl.propensity import moments
from pyimpl.propensity.coordinates import NEGLIGIBLE
from pyimpl.propensity.sorting import Flags, Integers, order_and_ties

STATISTICS = (
    "Means Treated",
    "Means Control",
    "Std. Mean Diff.",
    "Var. Ratio",
    "eCDF Mean",
    "eCDF Max",
    "Std. Pair Dist.",
)


class Column:
    """A covariate's values, sorted at most once."""

    def __init__(self, values: Floats, binary: bool | None = None) -> None:
        self.values = read_only(values)
        self.binary = is_binary(self.values) if binary is None else binary

    @cached_property
    def ordering(self) -> tuple[Integers, Flags]:
        return order_and_ties(self.values)


def is_binary(values: Floats) -> bool:
    return values[0] in (0, 1) and bool(((values == 0) | (values == 1)).all())


class Arm(NamedTuple):
    """One group's weighted mean and variance; ``spread`` is the latter before any correction."""

    mean: float
    spread: float
    variance: float


class Weighting:
    """A weight per unit, as each unit's share of its own group. The treated group comes first."""

    def __init__(self, weights: Floats, treated: Flags) -> None:
        self.signed, self.totals = moments.signed_shares(weights, treated)
        self.too_small = (
            max(np.count_nonzero(self.signed > 0), np.count_nonzero(self.signed < 0)) < 2
        )
        # A group's mean share is the sum of its squared shares.
        squares = moments.arm_moments(read_only(self.signed), self.signed)[:, 0]
        self.corrections = 1 - np.abs(squares)

    @cached_property
    def coded(self) -> tuple[Any, Floats]:
        return moments.encoded(self.signed)

    def arms(self, column: Column) -> list[Arm]:
        """The variance is p(1 − p) for a binary column, and otherwise unbiased."""
        found = moments.arm_moments(column.values, self.signed)
        return [
            Arm(mean, spread, spread if column.binary else spread / correction)
            for (mean, spread), correction in zip(found, self.corrections, strict=True)
        ]

    def pooled_sd(self, column: Column, arms: list[Arm]) -> float:
        """The SD within groups, to which each contributes by its total weight."""
        parts = np.array(self.totals) / sum(self.totals)
        spread = parts @ [arm.spread for arm in arms]
        correction = 1 - parts**2 @ (1 - self.corrections)
        return math.sqrt(spread if column.binary else spread / correction)


@dataclass(frozen=True)
class Partners:
    """Who is compared with whom: each focal unit with its matches, or else all within a set."""

    treated: Flags
    focal: Flags
    sets: Integers | None
    matches: Integers | None

    @cached_property
    def _pairs(self) -> tuple[Integers, Integers]:
        assert self.matches is not None
        used = self.matches >= 0
        return np.flatnonzero(self.focal).repeat(used.sum(axis=1)), self.matches[used]

    def mean_distance(self, column: Column) -> float:
        x = column.values
        if self.matches is not None:
            return moments.distance_within_pairs(x, *self._pairs)
        if self.sets is None:
            return math.nan
        order, _ = column.ordering
        return moments.distance_within_sets(x, order, self.treated, self.sets, self.sets.max() + 1)


def standard_deviation(
    column: Column, arms: list[Arm], estimand: str, whole: tuple[Weighting, Column], like_r: bool
) -> float:
    """What an SMD divides by: the target group's SD, or the root of the mean of both variances.

    Where that is nothing, the pooled SD of the ``whole`` sample stands in.
    """
    targets = {"ATT": arms[:1], "ATC": arms[1:]}.get(estimand, arms)
    sd = math.sqrt(sum(arm.variance for arm in targets) / len(targets))
    if NEGLIGIBLE <= sd < math.inf:
        return sd
    weighting, values = whole
    pooled = weighting.pooled_sd(values, weighting.arms(values))
    return sd if not like_r and NEGLIGIBLE * pooled < sd < math.inf else pooled


def compare(
    column: Column,
    weighting: Weighting,
    arms: list[Arm],
    sd: float,
    pair_distance: float,
    like_r: bool,
) -> list[float]:
    """A row of ``STATISTICS``."""
    treated, control = arms
    gap = np.float64(treated.mean - control.mean)
    # MatchIt standardises nothing in a row whose means agree, not even the pair distance.
    if abs(gap) <= NEGLIGIBLE if like_r else gap == sd == 0:
        sd = 1.0
    elif weighting.too_small and abs(gap) > NEGLIGIBLE:
        sd = pair_distance = math.nan
    if pair_distance > (1e-8 if like_r else 0):
        pair_distance = np.float64(pair_distance) / sd
    ratio = mean_gap = max_gap = math.nan
    if column.binary:
        mean_gap = max_gap = abs(gap)
    elif not (weighting.too_small or math.isnan(gap)):
        ratio = np.float64(treated.variance) / control.variance
        mean_gap, max_gap = moments.ecdf_gaps(*column.ordering, *weighting.coded)
    return [treated.mean, control.mean, gap / sd, ratio, mean_gap, max_gap, pair_distance]


def products(columns: Mapping[str, Floats], *, keep_all: bool) -> Iterator[tuple[str, Floats]]:
    """Squares and two-way products, without those that are zero or repeat their first factor."""
    items = list(columns.items())
    for i, (name, first) in enumerate(items):
        for other, second in items[i:]:
            product = first * second
            if keep_all or (product.any() and (product != first).any()):
                yield (f"{name}²" if name == other else f"{name} * {other}"), product


def percent_reduction(before: Floats, after: Floats, *, log_ratio: bool) -> Floats:
    """For the columns of ``STATISTICS`` after the means."""
    before, after = np.abs(before[:, 2:]), np.abs(after[:, 2:])
    at_zero = before == 0
    fixed = np.where(after == 0, 0, np.where(after > 0, -np.inf, np.nan))
    for values in (before, after) if log_ratio else ():
        values[:, 1] = np.abs(np.log(values[:, 1]))
    return np.where(at_zero, fixed, 100 * (before - after) / before)


def effective_sample_size(weights: ArrayLike) -> float:
    """Kish's (Σw)² / Σw²: the number of equally weighted units that would be as precise.

    >>> effective_sample_size([1, 1, 2])
    2.6666666666666665
    """
    values = frames.numeric(weights, "weights")
    frames.refuse_huge(values, ["weights"])
    if values.min() < 0:
        raise DataError(f"weights has {np.count_nonzero(values < 0)} negative values")
    return float(values.sum() ** 2 / (values @ values)) if values.any() else 0.0
