"""Rubin's rules, for any results that hold ``Estimates``."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Estimates, Floats, Inferential, frozen

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Inferential):
    """Estimates over ``m`` imputations. A ratio is pooled as its log.

    Attributes:
        within, between: The mean of the covariances, and the covariance of the estimates.
        dfcom: Each term's degrees of freedom had no data been missing.
    """

    estimates: Estimates
    m: int
    within: Floats
    between: Floats
    dfcom: Floats

    @property
    def pooled(self) -> pd.DataFrame:
        """R's table of variances, with what the missing data add to them.

        ``riv`` is the relative increase in variance, ``lambda`` its share of the total, and
        ``fmi`` the fraction of missing information.
        """
        within, between = self.within.diagonal(), self.between.diagonal()
        total, df = self.estimates.covariance.diagonal(), self.estimates.df
        with np.errstate(divide="ignore", invalid="ignore"):
            added = (1 + 1 / self.m) * between
            riv, share = added / within, added / total
            fmi = (riv + 2 / (df + 3)) / (riv + 1)
        return pd.DataFrame(
            {
                "term": list(self.estimates.names),
                "m": self.m,
                "estimate": self.estimates.estimate,
                "ubar": within,
                "b": between,
                "t": total,
                "dfcom": self.dfcom,
                "df": df,
                "riv": riv,
                "lambda": share,
                "fmi": fmi,
            }
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """A forest plot of the pooled estimates."""
        from pyimpl.plots.forest import forest_plot

        return forest_plot(self, ax=ax)

    def _heading(self) -> str:
        return f"Pooled over {self.m} imputations by Rubin's rules"

    def _table(self) -> pd.DataFrame:
        return self.tidy().join(self.pooled[["df", "fmi"]])


def pool(fits: Iterable[Any], *, dfcom: float | None = None, **others: Any) -> Pooled:
    """Combine one analysis of each imputed data set: R's ``pool(fits)``.

    The estimate is the mean, and its variance is T = W + (1 + 1/m) B, from the variances within
    and between imputations (Rubin, 1987). With L = (1 + 1/m) B / T and d = ``dfcom``, the degrees
    of freedom are given by 1/df = L^2 / (m - 1) + (d + 3) / ((1 - L) d (d + 1)) (Barnard and
    Rubin, 1999). By default d is the first fit's residual degrees of freedom: for a Cox model
    its events less its terms, and for a result without any, infinite.

    >>> fits = [Estimates(["x"], [value], [[1.0]]) for value in (1, 2, 3)]
    >>> pool(fits).pooled[["estimate", "t", "df"]].round(3).iloc[0].tolist()
    [2.0, 2.333, 6.125]
    """
    checks.no_others("pool", others)
    if not isinstance(fits, Iterable):
        raise ArgumentError("fits must be a list of results, one for each imputation")
    results = list(fits)
    m = len(results)
    if m < 2:
        raise ArgumentError(f"pooling needs at least two results; got {m}")
    each = _aligned([_estimates_of(result) for result in results])
    first = each[0]
    values = np.array([estimates.estimate for estimates in each])
    # Measuring from the first fit makes the spread of identical estimates exactly zero.
    offsets = values - values[0]
    deviations = offsets - offsets.mean(axis=0)
    between = deviations.T @ deviations / (m - 1)
    within = np.mean([estimates.covariance for estimates in each], axis=0)
    total = within + (1 + 1 / m) * between
    complete_df = _complete_df(results[0], first, dfcom)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (1 + 1 / m) * between.diagonal() / total.diagonal()
        observed_df = (1 - share) * complete_df * (1 - 2 / (complete_df + 3))
        df = 1 / (share**2 / (m - 1) + 1 / observed_df)
    estimates = Estimates(
        first.names, values.mean(axis=0), total, df=df, scale=first.scale, bounds=first.bounds
    )
    return Pooled(estimates, m, frozen(within), frozen(between), frozen(complete_df))


def _estimates_of(result: object) -> Estimates:
    estimates = getattr(result, "estimates", result)
    if not isinstance(estimates, Estimates):
        raise ArgumentError(
            f"pool takes results that have estimates, not a {type(result).__name__}; "
            "analyse each completed data set first"
        )
    return estimates


def _aligned(each: list[Estimates]) -> list[Estimates]:
    """Every result's terms in the order of the first's."""
    names = each[0].names
    for number, estimates in enumerate(each):
        if stray := sorted(set(names) ^ set(estimates.names)):
            raise DataError(
                f"results 0 and {number} have different terms, such as {stray[0]!r}; "
                "a rare level may occur in only some imputations"
            )
    each = [
        estimates if estimates.names == names else estimates.select(names) for estimates in each
    ]
    if any(estimates.scale != each[0].scale for estimates in each):
        raise DataError("some results hold a term as a ratio, and others do not")
    return each


def _complete_df(result: object, estimates: Estimates, dfcom: float | None) -> Floats:
    if dfcom is None:
        # A logistic model's own tests are z tests, but R pools it on its residual df.
        residual = getattr(result, "df_residual", math.inf)
        if hasattr(result, "nevent"):
            residual = max(result.nevent - len(estimates.names), 1)
        return np.where(np.isfinite(estimates.df), estimates.df, residual)
    df = math.inf if dfcom == math.inf else checks.number(dfcom, "dfcom", low=1)
    return np.full(len(estimates.names), df)
