"""The correlation of two normal variables that are each seen only as ordered categories."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from pyimpl.design import checks
from pyimpl.errors import (
    SeparationWarning,
    UnsupportedError,
)
from pyimpl.estimates import Floats
from pyimpl.models.brent import minimize_on_interval
from pyimpl.sensitivity.bivariate import (
    chance_between,
    density,
    joint_cdf,
    joint_density,
    rare_rectangle,
)
from pyimpl.sensitivity.categories import read_table
from pyimpl.sensitivity.correlation import (
    MAXCOR,
    LatentCorrelation,
    cut_influence,
    cuts_of,
    information,
    maximise,
)

# A cell's chance is a difference of numbers near 1, so a smaller one has too few digits.
_RARE = 1e-7
_LEAST_CHANCE = 1e-290


def polychor(
    x: Any,
    y: Any = None,
    *,
    ml: bool = False,
    std_err: bool = False,
    maxcor: float = MAXCOR,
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
    counts, n_dropped = read_table(x, y)
    n = float(counts.sum())
    table = _Table(np.where(counts == 0, checks.number(correct, "correct", low=0), counts))
    at = np.concatenate([[0.0], *map(cuts_of, table.margins)])
    if (side := table.perfect_side()) and not like_r:
        at[0], variance = side, math.nan
    elif like_r:
        at[0] = search_like_r(
            table.counts, lambda rho: table.chances(np.append(rho, at[1:])), maxcor
        )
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

    def seen_chances(self, at: Floats) -> Floats:
        """With all the digits of a stray observation's cell, and 1 for an empty cell."""
        chances = np.where(self.seen, self.chances(at), 1)
        for i, j in zip(*np.nonzero(chances < _RARE), strict=True):
            a, b = map(_edges, self.cuts(at))
            chances[i, j] = rare_rectangle(a[i : i + 2], b[j : j + 2], at[0])
        return chances

    def likelihood(self, at: Floats) -> tuple[float, Floats]:
        rho, (a, b) = at[0], self.cuts(at)
        if not abs(rho) < 1 or not (chances := self.seen_chances(at)).min() > _LEAST_CHANCE:
            return -math.inf, np.full(len(at), np.nan)
        ratios = self.counts / chances
        gradient: list[Any] = [
            [(_differences(ratios) * joint_density(a[:, None], b, rho)).sum()],
            _threshold_slopes(ratios, a, b, rho),
            _threshold_slopes(ratios.T, b, a, rho),
        ]
        return float(np.vdot(self.counts, np.log(chances))), np.concatenate(gradient)

    def two_step_variance(self, at: Floats, curvature: Floats) -> float:
        """The delta method on the cells' shares; ``curvature`` is rho's row of the information."""
        a, b = self.cuts(at)
        slopes = np.zeros((len(a) + 2, len(b) + 2))
        slopes[1:-1, 1:-1] = joint_density(a[:, None], b, at[0])
        scores = _differences(slopes) / self.seen_chances(at)
        by_row, by_column = (
            cut_influence(margin) @ (part / density(cuts)) / self.counts.sum()
            for margin, part, cuts in zip(self.margins, self.cuts(curvature), (a, b), strict=True)
        )
        influence = (scores - by_row[:, None] - by_column) / curvature[0]
        return float((self.counts * influence**2).sum())


def search_like_r(counts: Floats, chances: Callable[[float], Floats], maxcor: float) -> float:
    """Where R's ``optimise`` stops, given the cells' chances at each correlation."""

    def loss(rho: float) -> float:
        cells = chances(rho)
        # R takes 0 log 0 for a failure too, and gives a failure the largest loss.
        return -float(np.vdot(counts, np.log(cells))) if cells.min() > 0 else sys.float_info.max

    epsilon = sys.float_info.epsilon
    return minimize_on_interval(
        loss, -maxcor, maxcor, absolute=epsilon**0.25, relative=epsilon**0.5
    )


def _edges(cuts: Floats) -> Floats:
    return np.array([-np.inf, *cuts, np.inf])


def _threshold_slopes(ratios: Floats, cuts: Floats, other_cuts: Floats, rho: float) -> Floats:
    """Raising a row's threshold moves chance into each of its cells from the next row's."""
    limits = (_edges(other_cuts) - rho * cuts[:, None]) / math.sqrt(1 - rho * rho)
    moved = chance_between(limits[:, :-1], limits[:, 1:])
    return density(cuts) * (moved * (ratios[:-1] - ratios[1:])).sum(axis=1)


def _differences(grid: Floats) -> Floats:
    return grid[1:, 1:] - grid[:-1, 1:] - grid[1:, :-1] + grid[:-1, :-1]
