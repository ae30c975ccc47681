"""The correlation of two normal variables that are each seen only as ordered categories."""

from __future__ import annotations

import math
import sys
import warnings
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.design import checks, frames
from pyimpl.design.elementwise import parsed_number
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
from pyimpl.sensitivity.bivariate import (
    chance_between,
    density,
    joint_cdf,
    joint_density,
    rare_rectangle,
)
from pyimpl.sensitivity.correlation import (
    LatentCorrelation,
    cut_influence,
    cuts_of,
    information,
    maximise,
)

MOST_CATEGORIES = 100
MOST_ITEMS = 200
_LEAST_EIGENVALUE = 1e-12
# A cell's chance is a difference of numbers near 1, so a smaller one has too few digits.
_RARE = 1e-7
_LEAST_CHANCE = 1e-290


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


def tetrachoric(
    x: Any, y: Any = None, *, correct: float = 0.5, like_r: bool = False
) -> LatentCorrelation:
    """``polychor`` for two binary variables, where an empty cell counts as ``correct``.

    In R, ``psych::tetrachoric(table)``. Without ``y``, ``x`` is a 2 by 2 table, its four cells, or
    three shares: of the first trait, of the second, and of both. Shares have no standard error,
    and their empty cells stay empty. ``like_r`` stops the search where R does.

    >>> round(tetrachoric([[40, 0], [20, 30]]).estimate, 4)
    0.9239
    >>> round(tetrachoric([1 / 2, 1 / 2, 1 / 3]).estimate, 7)
    0.5
    """
    if y is None and checks.shape(x, "x") == (3,):
        first, second, both = (checks.probability(share, "a share", strict=False) for share in x)
        x = [both, second - both, first - both, 1 - first - second + both]
        if min(x) < -1e-15:
            raise DataError(
                f"no table has the shares {first:g} and {second:g}, with {both:g} in both"
            )
        x = np.maximum(x, 0)
    if y is None and np.shape(x) == (4,):
        x = np.reshape(x, (2, 2), order="F")
    counts, n_dropped = _read_table(x, y)
    if counts.shape != (2, 2):
        raise DataError(
            f"a tetrachoric correlation needs a 2 by 2 table; got {counts.shape}. "
            "Use polychor, or for columns of items tetrachoric_matrix"
        )
    are_shares = counts.sum() < 1 + 1e-9
    correct = checks.number(correct, "correct", low=0) * (not are_shares)
    found = polychor(counts, correct=correct)
    rho, variance = found.estimate, math.nan if are_shares else found.std_error**2
    if checks.flag(like_r, "like_r"):
        rho = _searched(counts, correct, np.concatenate(found.thresholds))
    return LatentCorrelation.of("tetrachoric", rho, variance, found.thresholds, found.n, n_dropped)


def tetrachoric_matrix(
    x: Any, *, correct: float = 0.5, smooth: bool = True, like_r: bool = False
) -> pd.DataFrame:
    """The correlations of binary columns, each pair on its complete rows; ``psych::tetrachoric``.

    With ``smooth``, a matrix that is not positive definite has its eigenvalues raised to just above
    zero. Each pair has its own thresholds; with ``like_r``, as in R, each column has.
    ``attrs["n_incomplete"]`` counts the rows that some pair leaves out.

    >>> items = {"a": [0, 0, 0, 1, 1, 1], "b": [0, 0, 1, 0, 1, 1]}
    >>> round(float(tetrachoric_matrix(items).loc["a", "b"]), 7)
    0.5
    """
    frame = frames.as_frame(pd.DataFrame(x) if isinstance(x, np.ndarray) else x, "x")
    if frame.shape[1] > MOST_ITEMS:
        raise LimitError(f"x has {frame.shape[1]} columns; the limit is {MOST_ITEMS}")
    items = [column for _, column in frame.items()]
    matrix = np.eye(len(items))
    for i, j in combinations(range(len(items)), 2):
        rho = tetrachoric(items[i], items[j], correct=correct).estimate
        if checks.flag(like_r, "like_r"):
            margins = (_read_table(items[k], items[k])[0].diagonal() for k in (i, j))
            cuts = np.concatenate([*map(cuts_of, margins)])
            rho = _searched(_read_table(items[i], items[j])[0], correct, cuts)
        matrix[i, j] = matrix[j, i] = rho
    values, vectors = np.linalg.eigh(matrix)
    if checks.flag(smooth, "smooth") and values[0] < 2.0**-52:
        warnings.warn(
            "the matrix was not positive definite, and is smoothed", DataWarning, stacklevel=2
        )
        root = vectors * np.sqrt(
            np.where(values < _LEAST_EIGENVALUE, 100 * _LEAST_EIGENVALUE, values)
        )
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        matrix = root @ root.T
    result = pd.DataFrame(matrix, frame.columns, frame.columns)
    result.attrs["n_incomplete"] = int(frame.isna().any(axis=1).sum())
    return result


def _searched(counts: Floats, correct: float, cuts: Floats) -> float:
    table = _Table(np.where(counts == 0, correct, counts))
    return table.search_like_r(np.array([0.0, *cuts]), 1.0)


def ordinal_codes(values: Any, name: str) -> Any:
    """Each value's rank among the categories, in R's order of levels; -1 where it is missing."""
    values = frames.vector(values, name)
    if len(values) == 0:
        raise DataError(f"{name} has no rows")
    factor = as_factor(values)
    if len(factor.categories) > MOST_CATEGORIES:
        raise LimitError(
            f"{name} has {len(factor.categories)} categories; the limit is {MOST_CATEGORIES}"
        )
    levels = factor.categories.tolist()
    if math.inf in levels or -math.inf in levels:
        raise DataError(f"{name} has infinite values")
    if not isinstance(values, pd.Categorical) and all(isinstance(each, str) for each in levels):
        spelt = np.array([parsed_number(level) for level in levels])
        # Text sorts "10" before "2".
        if np.isfinite(spelt).all() and (np.diff(spelt) <= 0).any():
            raise DataError(f"{name} holds numbers as text, which sort out of order; convert it")
    return factor.codes.astype(np.int64)


def _read_table(x: Any, y: Any) -> tuple[Floats, int]:
    if y is None:
        if len(checks.shape(x, "x")) != 2:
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


def _edges(cuts: Floats) -> Floats:
    return np.array([-np.inf, *cuts, np.inf])


def _threshold_slopes(ratios: Floats, cuts: Floats, other_cuts: Floats, rho: float) -> Floats:
    """Raising a row's threshold moves chance into each of its cells from the next row's."""
    limits = (_edges(other_cuts) - rho * cuts[:, None]) / math.sqrt(1 - rho * rho)
    moved = chance_between(limits[:, :-1], limits[:, 1:])
    return density(cuts) * (moved * (ratios[:-1] - ratios[1:])).sum(axis=1)


def _differences(grid: Floats) -> Floats:
    return grid[1:, 1:] - grid[:-1, 1:] - grid[1:, :-1] + grid[:-1, :-1]
