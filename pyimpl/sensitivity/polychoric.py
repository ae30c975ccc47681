"""The correlation of two normal variables that are each seen only as ordered categories."""

from __future__ import annotations

import math
import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from pyimpl.design import checks, frames
from pyimpl.design.levels import as_factor
from pyimpl.errors import (
    ArgumentError,
    DataError,
    DataWarning,
    LimitError,
    SeparationWarning,
    UnsupportedError,
)
from pyimpl.estimates import Floats
from pyimpl.models.brent import minimize_on_interval
from pyimpl.sensitivity.bivariate import density, joint_cdf, joint_density
from pyimpl.sensitivity.correlation import (
    LatentCorrelation,
    cut_influence,
    cuts_of,
    information,
    maximise,
)

MOST_CATEGORIES = 100
# A cell's chance is a difference of numbers near 1, so a smaller one has too few digits.
_LEAST_CHANCE = 1e-13


def polychor(
    x: Any,
    y: Any = None,
    *,
    ml: bool = False,
    std_err: bool = False,
    maxcor: float = 0.9999,
    correct: float = 0.0,
    like_r: bool = False,
) -> LatentCorrelation:
    """The polychoric correlation of a table of counts, or of two ordinal variables.

    The thresholds come from the margins, and rho then maximises the likelihood (Olsson 1979,
    "Maximum likelihood estimation of the polychoric correlation coefficient"). In R,
    ``polycor::polychor(x, y)``. The standard error allows for the estimated thresholds.

    Args:
        ml: Maximise over the thresholds too.
        std_err: Give polycor's standard error, which takes the two-step thresholds as known.
        maxcor: The largest size of the estimate.
        correct: Count an empty cell as this much. With 0, a table that has no discordant pairs,
            or no concordant ones, gives ±``maxcor``, no standard error, and a warning.
        like_r: Stop the two-step search where R's ``optimise`` does, up to 4e-5 from the top.

    >>> round(polychor([[40, 10], [20, 30]]).estimate, 7)
    0.6070728
    """
    ml, std_err = checks.flag(ml, "ml"), checks.flag(std_err, "std_err")
    maxcor = checks.probability(maxcor, "maxcor")
    if checks.flag(like_r, "like_r") and (ml or std_err):
        raise UnsupportedError("like_r follows R's search only without ml and std_err")
    counts, n_dropped = _read_table(x, y)
    n = float(counts.sum())
    table = _Table(np.where(counts == 0, checks.number(correct, "correct", low=0), counts))
    at = np.concatenate([[0.0], *map(cuts_of, table.margins)])
    if (side := table.perfect_side()) and not like_r:
        at[0], variance = side, math.nan
    elif like_r:
        at[0] = table.search_like_r(at, maxcor)
        variance = (
            math.nan
            if side
            else table.two_step_variance(at, information(table.likelihood, at, 1)[0])
        )
    else:
        at, curvature = maximise(table.likelihood, at, 1)
        if ml:
            at, curvature = maximise(table.likelihood, at, len(at))
        if ml or std_err:
            variance = np.linalg.inv(curvature[:, : len(curvature)])[0, 0]
        else:
            variance = table.two_step_variance(at, curvature[0])
    if side:
        warnings.warn(
            f"empty cells put the likelihood's maximum at {side}, with no standard error; "
            "correct=0.5 fills them",
            SeparationWarning,
            stacklevel=2,
        )
    rho = float(np.clip(at[0], -maxcor, maxcor))
    return LatentCorrelation.of("polychoric", rho, variance, table.cuts(at), n, n_dropped)


def tetrachoric(x: Any, y: Any = None, *, correct: float = 0.5) -> LatentCorrelation:
    """``polychor`` for two binary variables, where an empty cell counts as ``correct``.

    In R, ``psych::tetrachoric(table)``.

    >>> round(tetrachoric([[40, 0], [20, 30]]).estimate, 4)
    0.9239
    """
    found = polychor(x, y, correct=correct)
    if (shape := tuple(len(cuts) + 1 for cuts in found.thresholds)) != (2, 2):
        raise DataError(
            f"a tetrachoric correlation needs a 2 by 2 table; got {shape}. Use polychor"
        )
    return replace(found, kind="tetrachoric")


def ordinal_codes(values: Any, name: str) -> Any:
    """Each value's rank among the categories, in R's order of levels; -1 where it is missing."""
    factor = as_factor(frames.vector(values, name))
    if len(factor.categories) > MOST_CATEGORIES:
        raise LimitError(
            f"{name} has {len(factor.categories)} categories; the limit is {MOST_CATEGORIES}"
        )
    return factor.codes.astype(np.int64)


def _read_table(x: Any, y: Any) -> tuple[Floats, int]:
    if y is None:
        if np.ndim(x) != 2:
            raise ArgumentError("x must be a two-way table of counts, or y must be given")
        if max(np.shape(x)) > MOST_CATEGORIES:
            raise LimitError(
                f"a table has at most {MOST_CATEGORIES} rows and columns; got {np.shape(x)}"
            )
        counts, n_dropped = frames.weights(np.ravel(x), "the table").reshape(np.shape(x)), 0
    else:
        frames.aligned(x=x, y=y)
        rows, columns = ordinal_codes(x, "x"), ordinal_codes(y, "y")
        seen = (rows >= 0) & (columns >= 0)
        shape = rows.max(initial=0) + 1, columns.max(initial=0) + 1
        flat = np.bincount((rows * shape[1] + columns)[seen], minlength=shape[0] * shape[1])
        counts, n_dropped = flat.reshape(shape).astype(float), int((~seen).sum())
    kept = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(kept.shape) < 2:
        raise DataError("each variable needs at least 2 categories with observations")
    if y is None and kept.shape != counts.shape:
        warnings.warn("the table's empty rows and columns are left out", DataWarning, stacklevel=3)
    return kept, n_dropped


class _Table:
    """Counts, and their likelihood in (rho, row thresholds, column thresholds)."""

    def __init__(self, counts: Floats) -> None:
        self.counts = counts
        self.seen = counts > 0
        self.margins = counts.sum(axis=1), counts.sum(axis=0)

    def cuts(self, at: Floats) -> tuple[Floats, Floats]:
        return at[1 : len(self.counts)], at[len(self.counts) :]

    def perfect_side(self) -> int:
        """1 or -1 if the cells seen form a staircase, which that correlation fits exactly."""
        for side in (1, -1):
            if (np.diff(np.nonzero(self.seen[:, ::side])[1]) >= 0).all():
                return side
        return 0

    def chances(self, at: Floats) -> Floats:
        a, b = self.cuts(at)
        below = np.zeros((len(a) + 2, len(b) + 2))
        below[1:-1, 1:-1] = joint_cdf(a[:, None], b, at[0])
        below[1:-1, -1], below[-1, 1:-1], below[-1, -1] = special.ndtr(a), special.ndtr(b), 1
        return _differences(below)

    def likelihood(self, at: Floats) -> tuple[float, Floats]:
        rho, (a, b) = at[0], self.cuts(at)
        if not abs(rho) < 1 or not (chances := self.chances(at)[self.seen]).min() > _LEAST_CHANCE:
            return -math.inf, np.full(len(at), np.nan)
        ratios = np.zeros(self.counts.shape)
        ratios[self.seen] = self.counts[self.seen] / chances
        corners = _differences(ratios)
        spread = math.sqrt(1 - rho * rho)
        column = a[:, None]
        by_a = (corners * special.ndtr((b - rho * column) / spread)).sum(axis=1)
        by_b = (corners * special.ndtr((column - rho * b) / spread)).sum(axis=0)
        gradient = [
            [(corners * joint_density(column, b, rho)).sum()],
            density(a) * (by_a + ratios[:-1, -1] - ratios[1:, -1]),
            density(b) * (by_b + ratios[-1, :-1] - ratios[-1, 1:]),
        ]
        return float(self.counts[self.seen] @ np.log(chances)), np.concatenate(gradient)

    def two_step_variance(self, at: Floats, curvature: Floats) -> float:
        """The delta method on the cells' shares; ``curvature`` is rho's row of the information."""
        a, b = self.cuts(at)
        slopes = np.zeros((len(a) + 2, len(b) + 2))
        slopes[1:-1, 1:-1] = joint_density(a[:, None], b, at[0])
        scores = _differences(slopes) / np.where(self.seen, self.chances(at), 1)
        by_row, by_column = (
            cut_influence(margin) @ (part / density(cuts)) / self.counts.sum()
            for margin, part, cuts in zip(self.margins, self.cuts(curvature), (a, b), strict=True)
        )
        influence = (scores - by_row[:, None] - by_column) / curvature[0]
        return float((self.counts * influence**2).sum())

    def search_like_r(self, at: Floats, maxcor: float) -> float:
        def loss(rho: float) -> float:
            chances = self.chances(np.array([rho, *at[1:]]))
            # R takes 0 log 0 for a failure too, and gives a failure the largest loss.
            return (
                -float((self.counts * np.log(chances)).sum())
                if chances.min() > 0
                else sys.float_info.max
            )

        epsilon = sys.float_info.epsilon
        return minimize_on_interval(
            loss, -maxcor, maxcor, absolute=epsilon**0.25, relative=epsilon**0.5
        )


def _differences(grid: Floats) -> Floats:
    return grid[1:, 1:] - grid[:-1, 1:] - grid[1:, :-1] + grid[:-1, :-1]
