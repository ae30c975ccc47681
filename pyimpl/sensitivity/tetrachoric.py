"""The correlation of two normal variables that are each seen only as above or below a cut."""

from __future__ import annotations

import math
import warnings
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.design import checks, frames
from pyimpl.errors import DataError, DataWarning, LimitError
from pyimpl.estimates import Floats
from pyimpl.sensitivity.bivariate import correlation_giving, joint_cdf, joint_density
from pyimpl.sensitivity.categories import ordinal_codes, read_table
from pyimpl.sensitivity.correlation import MAXCOR, LatentCorrelation
from pyimpl.sensitivity.polychoric import polychor, search_like_r

MOST_ITEMS = 200
_LEAST_EIGENVALUE = 1e-12
# A cell with a smaller share needs polychor's integration, which keeps its digits.
_RARE = 1e-7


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
    counts, n_dropped = read_table(x, y)
    if counts.shape != (2, 2):
        raise DataError(
            f"a tetrachoric correlation needs a 2 by 2 table; got {counts.shape}. "
            "Use polychor, or for columns of items tetrachoric_matrix"
        )
    n = float(counts.sum())
    are_shares = n < 1 + 1e-9
    counts = np.where(
        counts == 0, checks.number(correct, "correct", low=0) * (not are_shares), counts
    )
    rho, variance = _solved(counts)
    shares = counts[0].sum() / counts.sum(), counts[:, 0].sum() / counts.sum()
    if checks.flag(like_r, "like_r"):
        rho = _searched(counts, *shares)
    cuts = special.ndtri(shares)[:, None]
    return LatentCorrelation.of(
        "tetrachoric", rho, math.nan if are_shares else variance, list(cuts), n, n_dropped
    )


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
    correct, like_r = checks.number(correct, "correct", low=0), checks.flag(like_r, "like_r")
    tables = _cross_tables(frame)
    matrix = np.eye(len(tables))
    lower_shares = [tables[i, i, 0, 0] / tables[i, i].sum() for i in range(len(tables))]
    tables[tables == 0] = correct
    for i, j in combinations(range(len(tables)), 2):
        matrix[i, j] = matrix[j, i] = (
            _searched(tables[i, j], lower_shares[i], lower_shares[j])
            if like_r
            else _solved(tables[i, j])[0]
        )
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


def _cross_tables(frame: pd.DataFrame) -> Floats:
    """Items by items by the 2 by 2 counts of their complete rows."""
    names = [f"the item {name!r}" for name in frame.columns]
    codes = np.array(
        [ordinal_codes(column, names[at]) for at, (_, column) in enumerate(frame.items())]
    )
    if (many := codes.max(axis=1) > 1).any():
        raise DataError(
            f"{names[many.argmax()]} has over 2 categories, so no 2 by 2 table; use polychor"
        )
    marks = np.concatenate([codes == 0, codes == 1], dtype=float)
    tables = (marks @ marks.T).reshape(2, len(codes), 2, len(codes)).transpose(1, 3, 0, 2).copy()
    if len(lacking := np.argwhere(~tables.sum(axis=3).all(axis=2))):
        at, beside = min(lacking, key=lambda pair: pair[0] != pair[1])
        where = "" if at == beside else f" where {names[beside]} is known"
        raise DataError(f"{names[at]} needs at least 2 categories with observations{where}")
    return tables


def _solved(counts: Floats) -> tuple[float, float]:
    """The correlation that fits the table exactly, and its variance by the delta method."""
    n = float(counts.sum())
    shares = counts.ravel() / n
    if shares.min() < _RARE:
        found = polychor(counts)
        return found.estimate, found.std_error**2
    both, first_only, second_only, _ = shares.tolist()
    rho = correlation_giving(both, both + first_only, both + second_only)
    h, k = special.ndtri([both + first_only, both + second_only]).tolist()
    # How the chance of both moves with each margin, at a fixed correlation.
    by_first, by_second = special.ndtr(np.array([k - rho * h, h - rho * k]) / math.sqrt(1 - rho**2))
    slopes = np.array([1 - by_first - by_second, -by_first, -by_second, 0])
    variance = shares @ (slopes - shares @ slopes) ** 2 / (n * joint_density(h, k, rho) ** 2)
    return min(max(rho, -MAXCOR), MAXCOR), float(variance)


def _searched(counts: Floats, first: float, second: float) -> float:
    """R's estimate, when each variable's lower category has the given share."""
    h, k = special.ndtri([first, second]).tolist()
    margins, signs = np.array([0, first, second, 1 - first - second]), np.array([1, -1, -1, 1])
    return search_like_r(counts, lambda rho: margins + signs * joint_cdf(h, k, rho), 1.0)
