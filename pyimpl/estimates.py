"""Named estimates with their covariance, and the Wald inference that every result shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from pyimpl.design import checks, tables
from pyimpl.errors import ArgumentError

Floats = NDArray[np.float64]
Scale = Literal["identity", "log"]


def frozen(values: ArrayLike, dtype: Any = np.float64) -> NDArray[Any]:
    """A read-only copy, for the fields of a result."""
    array = np.array(values, dtype=dtype)
    array.setflags(write=False)
    return array


def read_only(values: ArrayLike, dtype: Any = np.float64) -> NDArray[Any]:
    """A contiguous read-only view, so that a kernel compiles for one type of array."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.setflags(write=False)
    return view


def _filled(shape: int | tuple[int, int], values: ArrayLike) -> Floats:
    array = np.empty(shape)
    array[:] = values
    array.setflags(write=False)
    return array


def critical_value(level: float, df: ArrayLike = np.inf) -> Floats:
    """The two-sided t quantile at a confidence level; the normal one where df is infinite."""
    if not (isinstance(level, (float, Real)) and 0 < level < 1):
        raise ArgumentError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
    return _by_df(special.ndtri, special.stdtrit, df, (1 + level) / 2)


def two_sided_p(statistic: ArrayLike, df: ArrayLike = np.inf) -> Floats:
    """The two-sided p-value of a t statistic; of a z statistic where df is infinite."""
    return 2 * _by_df(special.ndtr, special.stdtr, df, -np.abs(statistic))


def _by_df(normal: np.ufunc, student: np.ufunc, df: Any, values: Any) -> Floats:
    if isinstance(df, float):
        return np.asarray(normal(values) if df == np.inf else student(df, values))
    return np.where(np.isinf(df), normal(values), student(df, values))


def zeroed(values: Floats) -> Floats:
    """With zeros for the NaN of aliased terms."""
    return np.where(np.isnan(values), 0.0, values)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Estimates:
    """Estimates on the scale where they are taken as normal, with their full covariance.

    A term whose ``scale`` is ``"log"`` holds the log of a ratio, and ``tidy`` reports the ratio.
    ``df`` is infinite for z inference. ``bounds`` holds, per term, the lowest and highest value
    that a reported confidence limit can take. An aliased term holds NaN.

    >>> Estimates(["OR"], [np.log(2)], [[0.04]], scale="log").tidy()["conf_low"].round(3).item()
    1.351
    """

    names: tuple[str, ...]
    estimate: Floats
    covariance: Floats
    df: Floats
    scale: tuple[Scale, ...]
    bounds: Floats

    def __init__(
        self,
        names: Sequence[str],
        estimate: ArrayLike,
        covariance: ArrayLike,
        *,
        df: ArrayLike = np.inf,
        scale: Scale | Sequence[Scale] = "identity",
        bounds: ArrayLike = (-np.inf, np.inf),
    ) -> None:
        if isinstance(names, str) or not hasattr(names, "__len__"):
            raise ArgumentError(f"names must be a list with a name for each term; got {names!r}")
        size = len(names)
        scales = (scale,) * size if isinstance(scale, str) else tuple(scale)
        if checks.shape(estimate, "estimate") != (size,) or checks.shape(
            covariance, "covariance"
        ) != (size, size):
            raise ArgumentError(
                f"{size} names need {size} estimates and a {size} by {size} covariance; "
                f"got shapes {np.shape(estimate)} and {np.shape(covariance)}"
            )
        if len(scales) != size or not set(scales) <= {"identity", "log"}:
            raise ArgumentError(f"scale must be 'identity' or 'log' for each term; got {scale!r}")
        vars(self).update(
            names=tuple(names),
            estimate=frozen(estimate),
            covariance=frozen(covariance),
            df=_filled(size, df),
            scale=scales,
            bounds=_filled((size, 2), bounds),
        )

    @property
    def std_error(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.diagonal(self.covariance))

    def select(self, names: Sequence[str]) -> Estimates:
        """The named terms, in the order given."""
        if unknown := [name for name in names if name not in self.names]:
            raise ArgumentError(f"no term is named {unknown[0]!r}; the terms are {self.names}")
        at = [self.names.index(name) for name in names]
        return Estimates(
            names,
            self.estimate[at],
            self.covariance[np.ix_(at, at)],
            df=self.df[at],
            scale=[self.scale[i] for i in at],
            bounds=self.bounds[at],
        )

    def reported(self, values: Floats) -> Floats:
        """One value per term, taken from the working scale to the reported one."""
        if "log" not in self.scale:
            return np.array(values)
        is_ratio = "identity" not in self.scale or [scale == "log" for scale in self.scale]
        with np.errstate(over="ignore"):
            return np.exp(values, out=np.array(values), where=is_ratio)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Lower and upper Wald limits, on the reported scale."""
        low, high = self._limits(level, self.std_error)
        return low, high

    def tidy(self, level: float = 0.95, *, limits: tuple[Any, Any] | None = None) -> pd.DataFrame:
        """One row per term. A ratio's ``std_error`` is its log's. ``limits`` replace Wald's."""
        with np.errstate(divide="ignore", invalid="ignore"):
            std_error = np.sqrt(self.covariance.diagonal())
            statistic = self.estimate / std_error
        ends = np.empty((2, len(statistic)))
        ends[0], ends[1] = limits or self._limits(level, std_error)
        return tables.table(
            {
                "term": self.names,
                "estimate": self.reported(self.estimate),
                "std_error": std_error,
                "statistic": statistic,
                "p_value": two_sided_p(statistic, self._shared_df()),
                "conf_low": ends[0],
                "conf_high": ends[1],
            }
        )

    def _shared_df(self) -> float | Floats:
        """One number where it serves every term."""
        distinct = set(self.df.tolist())
        return distinct.pop() if len(distinct) == 1 else self.df

    def _limits(self, level: float, std_error: Floats) -> Floats:
        half_width = critical_value(level, self._shared_df()) * std_error
        ends = self.reported(np.array([self.estimate - half_width, self.estimate + half_width]))
        return np.minimum(np.maximum(ends, self.bounds[:, 0]), self.bounds[:, 1])

    def __repr__(self) -> str:
        return _as_text(self.tidy())


class Displayed:
    """Terminal and notebook views of a result: a heading, a table, then notes.

    A subclass is a ``@dataclass(frozen=True, eq=False, repr=False)``.
    """

    def _heading(self) -> str:
        return type(self).__name__

    def _table(self) -> pd.DataFrame:
        raise NotImplementedError

    def _notes(self) -> Sequence[str]:
        return ()

    def __repr__(self) -> str:
        return "\n".join([self._heading(), _as_text(self._table()), *self._notes()])

    def _repr_html_(self) -> str:
        table = self._table().to_html(index=False, float_format=_short, max_rows=_SHOWN_ROWS)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        return f"<p><strong>{escape(self._heading())}</strong></p>{table}{notes}"


class Inferential(Displayed):
    """A result that holds ``estimates``."""

    estimates: Estimates

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """The estimates with standard errors, tests and confidence limits."""
        return self.estimates.tidy(level)

    def _table(self) -> pd.DataFrame:
        return self.tidy()


_SHOWN_ROWS = 100
_short = "{:.5g}".format


def _as_text(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format=_short, max_rows=_SHOWN_ROWS)
