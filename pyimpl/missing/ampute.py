"""Make complete data incomplete, by a chosen mechanism."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from pyimpl.design import checks, frames
from pyimpl.design.elementwise import ARITHMETIC
from pyimpl.errors import ArgumentError, DataError, DataWarning, UnsupportedError
from pyimpl.estimates import Displayed, Floats, frozen
from pyimpl.missing.variables import read_variables
from pyimpl.rng.stream import RStream, Seed, as_stream

# The log-odds of going missing, before its shift, from the centred score.
_SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "RIGHT": lambda score: score,
    "LEFT": lambda score: -score,
    "MID": lambda score: 0.75 - np.abs(score),
    "TAIL": lambda score: np.abs(score) - 0.75,
}
_CALIBRATION_DRAWS = 10_000
_LARGEST_SHIFT = 8.0


@dataclass(frozen=True, eq=False, repr=False)
class Amputed(Displayed):
    """Data with gaps, and how they were made.

    Attributes:
        prop: The share of rows that was meant to lose values.
        patterns, weights: Patterns by columns. A pattern's 0 marks a value that goes missing.
        cand: Each row's pattern, counted from 0.
        scores: Each row's standardised weighted sum; NaN under MCAR.
        probability: Each row's chance of losing its pattern's values.
        incomplete: The rows that lost them.
    """

    mech: str
    prop: float
    patterns: NDArray[np.int64]
    freq: Floats
    weights: Floats
    type: tuple[str, ...]
    cand: NDArray[np.int64]
    scores: Floats
    probability: Floats
    incomplete: NDArray[np.bool_]
    _amp: pd.DataFrame

    @property
    def amp(self) -> pd.DataFrame:
        """The data with their gaps."""
        return self._amp.copy()

    def _heading(self) -> str:
        return (
            f"{self.mech} amputation: {self.incomplete.mean():.1%} of {len(self.cand)} rows are "
            f"incomplete, for a target of {self.prop:.1%}"
        )

    def _table(self) -> pd.DataFrame:
        count = len(self.patterns)
        return pd.DataFrame(
            {
                "missing": [
                    ", ".join(map(str, self._amp.columns[row == 0])) for row in self.patterns
                ],
                "candidates": np.bincount(self.cand, minlength=count),
                "incomplete": np.bincount(self.cand[self.incomplete], minlength=count),
            }
        )


def ampute(
    data: Any,
    prop: float = 0.5,
    *,
    patterns: ArrayLike | None = None,
    freq: ArrayLike | None = None,
    mech: str = "MAR",
    weights: ArrayLike | None = None,
    std: bool = True,
    cont: bool = True,
    type: str | Sequence[str] | None = None,
    bycases: bool = True,
    seed: Seed = None,
    like_r: bool = False,
    **others: Any,
) -> Amputed:
    """Remove values from complete data: R's ``set.seed(seed); ampute(data, prop)``.

    Each row is assigned a pattern, and loses that pattern's values with probability
    expit(f(s) + b). Here s is the row's standardised weighted sum, f is s (RIGHT), -s (LEFT),
    0.75 - |s| (MID) or |s| - 0.75 (TAIL), and b would give the share ``prop`` were s normal.
    Schouten, Lugtig and Vink (2018), "Generating missing values for simulation purposes".

    Args:
        prop: The share of incomplete rows, or of missing cells if ``bycases`` is false. Above 1
            it is a percentage.
        patterns: Patterns by columns, with 0 for missing. By default, one pattern a column.
        freq: How often each pattern is assigned; by default equally.
        mech: MCAR, or MAR or MNAR, which differ only in their default weights: 1 on the columns
            that a pattern keeps, or on those that it removes.
        std: Standardise the columns before weighting them.
        like_r: Where a pattern's rows have a constant column, standardise no column; and if a
            pattern's only row scores zero, apply the pattern to every row.

    >>> import pyimpl as pi
    >>> births = pi.datasets.load("birthwt")[["age", "lwt", "bwt"]]
    >>> len(births) - len(ampute(births, 0.3, seed=1).amp.dropna())
    68
    """
    checks.no_others("ampute", others)
    checks.choice(checks.flag(cont, "cont"), "cont", [True], r_only=[False])
    checks.choice(mech, "mech", ("MCAR", "MAR", "MNAR"))
    std, like_r = checks.flag(std, "std"), checks.flag(like_r, "like_r")
    frame = frames.as_frame(data)
    numbers = _complete_numbers(frame)
    kept = _patterns(patterns, frame.columns, mech)
    shares = _frequencies(freq, len(kept))
    prop = _share_of_rows(prop, checks.flag(bycases, "bycases"), kept, shares)
    weighting = _weights(weights, kept, frame.columns, mech)
    types = _types(type, len(kept))

    stream = as_stream(seed)
    assigned = stream.sample_indices(len(kept), len(frame), replace=True, prob=shares)
    target = prop if mech == "MCAR" else _rounded(prop)
    shifts = {} if mech == "MCAR" else _calibrate(types, target, stream)
    scores, chance = np.full(len(frame), np.nan), np.full(len(frame), target)
    gaps = np.zeros(numbers.shape, dtype=bool)
    for pattern, shape in enumerate(types):
        rows = np.flatnonzero(assigned == pattern)
        if len(rows) == 0:
            _warn(f"no row was assigned to pattern {pattern}")
            continue
        if mech != "MCAR":
            own = _scores(numbers.take(rows, axis=1), weighting[pattern], std, like_r)
            scores[rows] = own
            if like_r and own.tolist() == [0]:
                gaps[~kept[pattern]] = True
                continue
            if _varies(own):
                chance[rows] = special.expit(_SHAPES[shape](own - own.mean()) + shifts[shape])
            else:
                _warn(f"the rows of pattern {pattern} score the same, so they go missing at random")
        lost = rows[stream.rbinom(len(rows), 1, chance[rows]) == 1]
        gaps[np.flatnonzero(~kept[pattern])[:, None], lost] = True
    return Amputed(
        mech, prop, frozen(kept, np.int64), frozen(shares), frozen(weighting), types,
        frozen(assigned, np.int64), frozen(scores), frozen(chance), frozen(gaps.any(axis=0), bool),
        _blanked(frame, gaps),
    )  # fmt: skip


def _complete_numbers(frame: pd.DataFrame) -> Floats:
    """Columns by rows, with categories counted from 1."""
    variables = read_variables(frame)
    for variable in variables:
        if len(variable.missing):
            raise DataError(f"ampute needs complete data, but {variable.name!r} has missing values")
    return np.array([each.values + (each.levels is not None) for each in variables])


def _by_columns(values: Any, name: str, columns: pd.Index) -> Floats:
    """A matrix with one column for each of the data's, from a frame, rows or one flat list."""
    if isinstance(values, pd.Series) and not isinstance(values.index, pd.RangeIndex):
        values = values.to_frame().T
    if isinstance(values, pd.DataFrame) and not isinstance(values.columns, pd.RangeIndex):
        if not values.columns.is_unique or set(values.columns) != set(columns):
            raise ArgumentError(f"the columns of {name} must be those of the data")
        values = values[columns]
    matrix = np.array(values, dtype=object)
    width = len(columns)
    if not (matrix.shape[1:] == (width,) or (matrix.ndim == 1 and matrix.size % width == 0)):
        raise ArgumentError(f"{name} must have {width} values in each row, one for each column")
    return frames.numeric(matrix.ravel(), name).reshape(-1, width)


def _patterns(patterns: ArrayLike | None, columns: pd.Index, mech: str) -> NDArray[np.bool_]:
    if patterns is None:
        return ~np.eye(len(columns), dtype=bool)
    matrix = _by_columns(patterns, "patterns", columns)
    if not np.isin(matrix, (0, 1)).all():
        raise ArgumentError("patterns must hold only 0, for missing, and 1")
    if matrix.all(axis=1).any():
        raise UnsupportedError("a pattern of only ones removes nothing; drop it and lower prop")
    if mech == "MAR" and not matrix.any(axis=1).all():
        raise ArgumentError("a pattern of only zeros leaves nothing for MAR to depend on")
    return matrix == 1


def _frequencies(freq: Any, count: int) -> Floats:
    shares = (
        np.ones(count)
        if freq is None
        else frames.weights(np.atleast_1d(checks.rectangular(freq, "freq")), "freq")
    )
    if len(shares) != count:
        raise ArgumentError(f"freq must have one value for each of {count} patterns")
    return shares / shares.sum()


def _share_of_rows(prop: float, bycases: bool, kept: NDArray[np.bool_], shares: Floats) -> float:
    prop = checks.number(prop, "prop", low=0, high=100)
    prop = prop / 100 if prop > 1 else prop
    if bycases:
        return prop
    rows = float(prop * (shares / (~kept).mean(axis=1)).sum())
    if rows > 1 + 1e-12:
        raise ArgumentError(f"these patterns cannot remove a share {prop:g} of all cells")
    return min(rows, 1.0)


def _weights(weights: Any, kept: NDArray[np.bool_], columns: pd.Index, mech: str) -> Floats:
    if weights is None:
        return (kept != (mech == "MNAR")) * float(mech != "MCAR")
    if mech == "MCAR":
        raise ArgumentError("weights have no effect under MCAR; leave them out")
    matrix = _by_columns(weights, "weights", columns)
    if len(matrix) != len(kept):
        raise ArgumentError(f"weights must have one row for each of {len(kept)} patterns")
    return matrix


def _types(types: str | Sequence[str] | None, count: int) -> tuple[str, ...]:
    given = np.atleast_1d("RIGHT" if types is None else checks.rectangular(types, "type")).tolist()
    if len(given) not in (1, count):
        raise ArgumentError(f"type must be one name, or one for each of {count} patterns")
    return tuple(checks.choice(name, "type", _SHAPES) for name in given) * (count // len(given))


def _scores(columns: Floats, weights: Floats, std: bool, like_r: bool) -> Floats:
    spread = _varies(columns)
    if std and (spread.all() or not like_r):
        columns, weights = _standardised(columns[spread]), weights[spread]
    # Not a matrix product, under which equal rows can get unequal sums.
    total = (weights[:, None] * columns).sum(axis=0)
    return _standardised(total) if _varies(total) else total


def _varies(values: Floats) -> Any:
    return values.min(axis=-1) < values.max(axis=-1)


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred**2).sum(axis=-1, keepdims=True) / (values.shape[-1] - 1))


def _rounded(value: float) -> float:
    """R's ``round(value, 3)``. Midpoints often tie, and Python breaks ties in another way."""
    return float(ARITHMETIC["round"][0](np.float64(value), 3))


def _calibrate(types: tuple[str, ...], target: float, stream: RStream) -> dict[str, float]:
    normals = _standardised(stream.rnorm(_CALIBRATION_DRAWS))
    return {shape: _shift(_SHAPES[shape](normals), target) for shape in dict.fromkeys(types)}


def _shift(log_odds: Floats, target: float) -> float:
    """Bisect until the mean probability rounds to the target, rounding each midpoint too."""

    def share(shift: float) -> float:
        return _rounded(special.expit(log_odds + shift).mean())

    low, high = -_LARGEST_SHIFT, _LARGEST_SHIFT
    least, most = share(low), share(high)
    if not least <= target <= most:
        _warn(f"prop can only range from {least:g} to {most:g} here, so {target:g} is out of reach")
        return low if target < least else high
    for _ in range(100):
        middle = _rounded((high - low) / 2 + low)
        reached = share(middle)
        if reached == target:
            return middle
        low, high = (middle, high) if reached < target else (low, middle)
    return (low + high) / 2


def _blanked(frame: pd.DataFrame, gaps: NDArray[np.bool_]) -> pd.DataFrame:
    blanked = frame.copy()
    for at in np.flatnonzero(gaps.any(axis=1)):
        values = frames.unwrapped(frame.iloc[:, at])
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
            values = np.where(gaps[at], np.nan, values)
        else:
            values = pd.array(values, "boolean" if values.dtype == bool else values.dtype)
            values[gaps[at]] = None
        blanked.isetitem(at, values)
    return blanked


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
