"""Covariates as points whose Euclidean distances are the Mahalanobis or scaled ones.

Sums run in extended precision, as R's do: where two controls are equally far from a unit, the
last bit of the coordinates decides between them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design.frames import SQUARABLE
from pyimpl.errors import DataError
from pyimpl.estimates import Floats
from pyimpl.propensity.covariates import group_rows
from pyimpl.propensity.sorting import Flags

METRICS = ("mahalanobis", "robust_mahalanobis", "scaled_euclidean", "euclidean")
# MatchIt takes any smaller difference for none.
NEGLIGIBLE = math.sqrt(np.finfo(float).eps)
_SINGULAR = 1e-8
_BAND = 8


def transform(
    x: Floats,
    metric: str,
    treated: Flags | None,
    weights: Floats | None,
    discarded: Flags,
    *,
    like_r: bool = False,
) -> Floats:
    """Variances come from the undiscarded units, pooled within the groups if there are groups."""
    columns = np.ascontiguousarray(x.T)
    low, high = columns.min(axis=1), columns.max(axis=1)
    size = np.maximum(-low, high)
    unit = 1.0 if like_r else np.minimum(size, 1)
    with np.errstate(over="ignore"):
        varies = high - low > NEGLIGIBLE * unit
    if not varies.any():
        return np.zeros((len(x), 1))
    x, kept = np.ascontiguousarray(columns[varies].T), ~discarded
    if metric == "euclidean":
        return measurable(x)
    # The other metrics have no units, and a power of two changes no digit.
    if (extreme := _is_extreme(size[varies])).any():
        x = np.ldexp(x, -np.frexp(size[varies])[1] * extreme)
    groups = np.zeros(kept.sum(), bool) if treated is None else treated[kept]
    weights = None if weights is None else weights[kept]
    with np.errstate(divide="ignore", invalid="ignore"):
        if metric == "scaled_euclidean":
            return _finite(x / np.sqrt(_pooled_variances(x.compress(kept, 0), groups, weights)))
        if metric == "mahalanobis":
            x = x - (_total(x) / len(x)).astype(float)
            x /= np.sqrt(_total(x * x).astype(float) / (len(x) - 1))
            return whiten(x, _pooled_covariance(x.compress(kept, 0), groups, weights))
        ranks = np.zeros_like(x)
        ranks[kept] = pd.DataFrame(x[kept]).rank()
        # Every column gets the variance of untied ranks, so that ties do not inflate its weight.
        covariance = _covariance(ranks[kept], weights)
        factor = math.sqrt(len(groups) * (len(groups) + 1) / 12) / np.sqrt(np.diag(covariance))
        return whiten(ranks, covariance * np.outer(factor, factor))


def measurable(points: Floats) -> Floats:
    """Refuse points whose squared distances a double cannot hold."""
    if _is_extreme(size := max(-points.min(), points.max())):
        raise DataError(f"covariates of size {size:.3g} cannot be squared; rescale them")
    return points


def _is_extreme(size: Any) -> Any:
    return (size > SQUARABLE) | ((size > 0) & (size < 1 / SQUARABLE))


def mean(x: Floats) -> Any:
    """R's mean of a vector, or of each column: a second pass corrects the first."""
    columns, ones = _extended(x), np.ones(len(x), np.longdouble)
    first = np.dot(columns, ones) / len(x)
    columns -= first[..., None]
    return (first + np.dot(columns, ones) / len(x)).astype(float)


def _total(x: Floats) -> Any:
    # A dot product adds in row order, as R does, and is the quickest loop on long doubles.
    return np.dot(_extended(x), np.ones(len(x), np.longdouble))


def _extended(x: Floats) -> Any:
    return x.T.astype(np.longdouble, order="C")


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise DataError(
            "the covariates cannot be scaled: one does not vary within the groups, "
            "or too few units remain"
        )
    return values


def _covariance(x: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        centred = _extended(x)
        centred -= mean(x)[:, None]
        covariance = np.empty((len(centred), len(centred)))
        # Long doubles have no BLAS, so the half that symmetry gives is worth skipping.
        for start in range(0, len(centred), _BAND):
            band = np.dot(centred[start : start + _BAND], centred[start:].T) / (len(x) - 1)
            covariance[start : start + _BAND, start:] = band
            covariance[start:, start : start + _BAND] = band.T
        return covariance
    share = weights / weights.sum()
    centred = (x - share @ x) * np.sqrt(share)[:, None]
    return centred.T @ centred / (1 - share @ share)


def _within(x: Floats, groups: Flags, weights: Floats | None, *, refine: bool) -> Floats:
    """Deviations from the mean of each unit's group."""
    deviations = np.empty_like(x)
    for rows in filter(np.any, (groups, ~groups)):
        part = x.compress(rows, 0)
        if weights is not None:
            centre = weights[rows] @ part / weights[rows].sum()
        else:
            centre = mean(part) if refine else _total(part).astype(float) / len(part)
        deviations[rows] = part - centre
    return deviations


def _residual_df(groups: Flags) -> int:
    return len(groups) - int(groups.any()) - int(not groups.all())


def _pooled_covariance(x: Floats, groups: Flags, weights: Floats | None) -> Floats:
    covariance = _covariance(_within(x, groups, weights, refine=True), weights)
    return covariance * (len(x) - 1) / _residual_df(groups) if weights is None else covariance


def _pooled_variances(x: Floats, groups: Flags, weights: Floats | None) -> Floats:
    """A column of zeros and ones gets p(1 − p), without a correction for degrees of freedom."""
    squares = _within(x, groups, weights, refine=False) ** 2
    binary = ((x == 0) | (x == 1)).all(axis=0)
    if weights is None:
        return _total(squares).astype(float) / np.where(binary, len(x), _residual_df(groups))
    share = weights / weights.sum()
    return share @ squares / np.where(binary, 1, 1 - share @ share)


def _condition(covariance: Floats) -> float:
    sizes = np.abs(np.linalg.eigvalsh(covariance))
    return float(sizes.max() / sizes.min()) if sizes.all() else math.inf


def whiten(x: Floats, covariance: Floats) -> Floats:
    """x R′, where R′R is the inverse covariance; a factor's levels make that singular."""
    from scipy.linalg.lapack import dpstrf

    # Ranks have large variances, so rounding alone can lift a singular determinant past the bar.
    if np.linalg.det(_finite(covariance)) > _SINGULAR and _condition(covariance) < 1e13:
        inverse = np.linalg.inv(covariance)
    else:
        u, values, vt = np.linalg.svd(covariance)
        kept = values > _SINGULAR * values[0]
        inverse = vt[kept].T @ (values[kept, None] ** -1 * u[:, kept].T)
    factor, pivots, rank, _ = dpstrf(inverse)
    # Rows past the rank are LAPACK's leftovers. MatchIt keeps them, and errs with two factors.
    root = np.triu(factor)[: max(rank, 1), np.argsort(pivots)]
    # BLAS may round equal rows differently, so each distinct row is multiplied once.
    if np.diff(np.sort(x[:, 0])).all():
        return x @ root.T
    codes = group_rows(x.T)
    example = np.empty(codes.max() + 1, np.intp)
    example[codes] = np.arange(len(x))
    return (x[example] @ root.T)[codes]
