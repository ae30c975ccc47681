"""Heteroskedasticity-consistent and clustered covariances of a fit, as R's sandwich package.

Everything is worked out in coordinates where the bread is the identity, so that nearly collinear
columns cost no more precision than they do in the fit.
"""

from __future__ import annotations

import warnings
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.evaluate import evaluate
from pyimpl.design.terms import expand
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError, UnsupportedError
from pyimpl.estimates import Floats
from pyimpl.models.fits import GlmFit, LmFit
from pyimpl.models.sandwich import cluster_totals, outer_sum

Codes = NDArray[np.int64]

MOST_CLUSTER_VARIABLES = 8
_FULL_LEVERAGE = 1 - 2.0**-26
_PLAIN = ("HC", "HC0", "HC1")


def vcov_hc(fit: GlmFit, *, type: str = "HC3", like_r: bool = False, **others: Any) -> pd.DataFrame:
    """The covariance B (sum of c_i s_i s_i') B; R's ``sandwich::vcovHC(fit, type)``.

    B is (X'WX)^-1 and s_i a row's score. With leverage h_i, c_i is 1 (HC0), n / (n - k) (HC1) or
    a power of 1 / (1 - h_i): 1 (HC2), 2 (HC3), or one that grows with h_i (HC4, HC4m, HC5).
    ``"const"`` gives every row the same squared residual, their sum over n - k.
    Rows of zero weight count for nothing; with ``like_r=True`` they shrink the result, as in R.

    >>> from pyimpl.datasets import load
    >>> from pyimpl.models.glm import lm
    >>> fit = lm("breaks ~ wool", load("warpbreaks"))
    >>> fit.with_vcov(vcov_hc).estimates.std_error.round(3).tolist()
    [3.109, 3.604]
    """
    checks.no_others("vcov_hc", others)
    checks.choice(type, "type", ("const", *_PLAIN, "HC2", "HC3", "HC4", "HC4m", "HC5"))
    n = _rows_counted(fit, type, like_r)
    leverage = fit.hatvalues()
    if full := np.count_nonzero(leverage > _FULL_LEVERAGE):
        warnings.warn(
            f"{full} rows have leverage 1: their residuals are zero whatever their variance, "
            "so the covariance leaves that variance out",
            DataWarning,
            stacklevel=2,
        )
    residuals = fit.score_residuals
    if type == "const":
        if (fit.working_weights != fit.working_weights[0]).any():
            raise UnsupportedError("type 'const' needs rows of equal weight; use the fit's vcov")
        residuals[:] = np.sqrt(residuals @ residuals / fit.df_residual)
    elif type not in _PLAIN:
        power = _leverage_power(type, leverage * n / max(fit.rank, 1))
        residuals *= _discounted(leverage, power / 2)
    meat = np.zeros_like(fit.root)
    for rows, whitened in fit.whitened_blocks():
        whitened *= residuals[rows]
        meat += outer_sum(whitened)
    meat *= n / (n - fit.rank) if type == "HC1" else 1
    return fit.labelled(fit.blanked(_wrapped(fit, meat, n)))


def vcov_cl(
    fit: GlmFit,
    *,
    cluster: Any = None,
    type: str | None = None,
    cadjust: bool = True,
    fix: bool = False,
    like_r: bool = False,
    **others: Any,
) -> pd.DataFrame:
    """The sandwich of the clusters' total scores; R's ``sandwich::vcovCL(fit, cluster)``.

    Args:
        cluster: A column's name or one value per row; for clustering in several ways, a list of
            names, a frame or a formula such as ``"~ firm + year"``. By default, the rows.
        type: HC0 (the default for ``glm``); HC1 (for ``lm``), which multiplies by
            (n - 1) / (n - k); or HC2 or HC3, which divide each cluster's residuals by the root
            of I - H or by I - H, for its block H of the hat matrix. HC3 is the jackknife;
            for ``glm``, that of one step from the fit.
        cadjust: Multiply by G / (G - 1), for G clusters.
        fix: Set negative eigenvalues, which several ways of clustering can give, to zero.
        like_r: Count rows of zero weight and a factor's unused levels, and for HC2 and HC3 apply
            the hat matrix to residuals that are already weighted, as R does.

    >>> from pyimpl.datasets import load
    >>> from pyimpl.models.glm import lm
    >>> fit = lm("Temp ~ Wind", load("airquality"))
    >>> vcov_cl(fit, cluster="Month").shape
    (2, 2)
    """
    checks.no_others("vcov_cl", others)
    default = "HC1" if isinstance(fit, LmFit) else "HC0"
    type = checks.choice(default if type is None else type, "type", (*_PLAIN, "HC2", "HC3"))
    n = _rows_counted(fit, type, like_r)
    cadjust = checks.flag(cadjust, "cadjust")
    used = slice(None) if n == len(fit.y) else fit.prior_weights > 0
    columns = fit.design.x.T[:, used]
    residuals, working = fit.score_residuals[used], fit.working_weights[used]
    ways = [_codes(fit, values, used, like_r) for values in _cluster_columns(fit, cluster)]
    meat = np.zeros_like(fit.root)
    for size in range(1, len(ways) + 1):
        for chosen in combinations(ways, size):
            codes, groups = chosen[0]
            for other, count in chosen[1:]:
                codes, groups = frames.group_codes(codes * count + other, "cluster")
            factor = groups / (groups - 1) if cadjust else 1.0
            if type in _PLAIN:
                totals = fit.root.T @ cluster_totals(columns, codes, residuals)
            else:
                whitened, power = fit.root.T @ columns, 0.5 if type == "HC2" else 1.0
                totals = _adjusted_totals(whitened, residuals, working, codes, power, like_r)
                factor *= (groups - 1) / groups
            meat -= (-1) ** size * factor * outer_sum(totals)
    covariance = _wrapped(fit, meat * ((n - 1) / (n - fit.rank) if type == "HC1" else 1), n)
    if checks.flag(fix, "fix") and (np.linalg.eigvalsh(meat) < 0).any():
        values, vectors = np.linalg.eigh(covariance)
        covariance = outer_sum(vectors * np.sqrt(np.maximum(values, 0)))
    return fit.labelled(fit.blanked(covariance))


def _rows_counted(fit: GlmFit, type: str, like_r: bool) -> int:
    if not isinstance(fit, GlmFit):
        raise ArgumentError(f"fit must come from glm or lm; got {fit.__class__.__name__}")
    if fit.df_residual == 0:
        raise DataError("the fit has as many coefficients as rows, so its residuals say nothing")
    n = len(fit.y) if checks.flag(like_r, "like_r") else fit.nobs
    if n > fit.nobs and type not in _PLAIN:
        raise UnsupportedError(f"with zero weights, R's {type} gives rows the wrong leverages")
    return n


def _wrapped(fit: GlmFit, meat: Floats, n: int) -> Floats:
    covariance = fit.root @ meat @ fit.root.T * (fit.nobs / n) ** 2
    return (covariance + covariance.T) / 2


def _leverage_power(type: str, relative: Floats) -> Floats | float:
    """The power of 1 / (1 - h), given the leverages over their mean."""
    if type == "HC4":
        return np.minimum(relative, 4)
    if type == "HC4m":
        return np.minimum(relative, 1) + np.minimum(relative, 1.5)
    if type == "HC5":
        return np.minimum(relative, max(4, 0.7 * relative.max())) / 2
    return 1.0 if type == "HC2" else 2.0


def _discounted(leverage: Floats, power: Floats | float) -> Floats:
    """(1 - h)^-power, and zero at full leverage, where there is no residual to inflate."""
    full = leverage > _FULL_LEVERAGE
    return np.where(full, 0.0, np.where(full, 1.0, 1 - leverage) ** -power)


def _adjusted_totals(
    whitened: Floats, residuals: Floats, working: Floats, codes: Codes, power: float, like_r: bool
) -> Floats:
    """Clusters' scores under (I - H)^-power, worked on k by k matrices and not on H itself."""

    def products(weights: Floats | float) -> Floats:
        return np.array([cluster_totals(whitened, codes, row * weights) for row in whitened]).T

    def apply(values: Floats, totals: Floats) -> Floats:
        return np.einsum("gij,gj->gi", vectors, values * np.einsum("gji,jg->gi", vectors, totals))

    if len(whitened) == 0:
        return cluster_totals(whitened, codes)
    leverage, vectors = np.linalg.eigh(products(working))
    totals = cluster_totals(whitened, codes, residuals)
    if not like_r:
        return apply(_discounted(leverage, power), totals).T
    # ((1 - h)^-power - 1) / h, in a form that is exact at h = 0.
    excess = _discounted(leverage, 1.0)
    if power < 1:
        root = _discounted(leverage, 0.5)
        excess /= 1 + root
    change = apply(excess, cluster_totals(whitened, codes, residuals * working))
    return totals + np.einsum("gij,gj->ig", products(1.0), change)


def _cluster_columns(fit: GlmFit, cluster: Any) -> list[Any]:
    if cluster is None:
        return [np.arange(len(fit.y))]
    if isinstance(cluster, str) and cluster.startswith("~"):
        data = fit.design.data
        return _counted(
            [evaluate(label, data) for label in expand(cluster, data.columns).variables]
        )
    is_text = isinstance(cluster, list | tuple) and all(isinstance(name, str) for name in cluster)
    if isinstance(cluster, pd.DataFrame):
        columns = [values for _, values in cluster.items()]
    elif is_text and len(cluster) not in (len(fit.y), len(fit.design.data)):
        columns = list(cluster)
    else:
        columns = [cluster]
    return _counted(columns)


def _counted(columns: list[Any]) -> list[Any]:
    if not columns:
        raise ArgumentError("cluster is empty")
    if len(columns) > MOST_CLUSTER_VARIABLES:
        raise LimitError(f"cluster has more than {MOST_CLUSTER_VARIABLES} variables")
    return columns


def _codes(fit: GlmFit, values: Any, used: Any, like_r: bool) -> tuple[Codes, int]:
    """A clustering of the rows in use, from one of all the data's rows or of the fitted ones."""
    values = frames.on_rows(values, "cluster", fit.design.data, fit.design.rows)
    codes, groups = frames.group_codes(values[used], "cluster")
    if groups < 2:
        raise DataError("cluster has one group; a clustered covariance needs two or more")
    if like_r and isinstance(values, pd.Categorical):
        groups = len(values.categories)
    return codes, groups
