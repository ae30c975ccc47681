"""Averages of a fitted mean and of its slope, each with its gradient in the coefficients.

The kernels share their arguments. ``xt``, ``columns`` and ``link`` are as in ``irls``; ``beta``
and ``eta`` come from its fit, and an aliased coefficient counts as zero. ``weights`` weight the
average. A variable touches the coefficients at ``positions``, and ``values`` has one row for each
of those: a value per observation, or a single value for all. ``shift`` is what the offset adds:
empty, or a value per observation.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.models.links import CLOGLOG, INVERSE, LOG, LOGIT, PROBIT, fill_means
from pyimpl.models.triangles import dot

_BLOCK = 1024


@kernel
def _add_multiple(total: Floats, factor: float, values: Floats, low: int) -> None:
    if math.isnan(factor):
        return
    if len(values) == 1:
        constant = factor * values[0]
        for i in range(len(total)):
            total[i] += constant
    else:
        here = values[low:]
        for i in range(len(total)):
            total[i] += factor * here[i]


@kernel(reorder=True)
def _weighted_sum(weights: Floats, values: Floats, low: int) -> float:
    if len(values) != 1:
        return dot(weights, values[low:])
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    return total * values[0]


@kernel
def _relative_curvature(link: int, eta: float, mu: float) -> float:
    """The mean's second derivative over its first."""
    if link == LOGIT:
        return 1.0 - 2.0 * mu
    if link == PROBIT:
        return -eta
    if link >= INVERSE:
        return (-2.0 if link == INVERSE else -1.5) / eta
    return 1.0 if link in (LOG, CLOGLOG) else 0.0


@kernel
def average_slope(
    xt: Floats,
    columns: NDArray[np.int64],
    beta: Floats,
    eta: Floats,
    weights: Floats,
    link: int,
    positions: NDArray[np.int64],
    values: Floats,
    shift: Floats,
) -> tuple[float, Floats]:
    """The average derivative of the mean, where ``values`` are the derivatives of the columns."""
    gradient = np.zeros(len(columns))
    work = np.empty((3, _BLOCK))
    average = weight = 0.0
    for low in range(0, len(eta), _BLOCK):
        eta_here, weights_here = eta[low : low + _BLOCK], weights[low : low + _BLOCK]
        rows = len(eta_here)
        mu, slope, rate = work[0][:rows], work[1][:rows], work[2][:rows]
        for i in range(rows):
            rate[i] = shift[low + i] if len(shift) else 0.0
        for k in range(len(positions)):
            _add_multiple(rate, beta[positions[k]], values[k], low)
        fill_means(link, eta_here, mu, slope)
        for i in range(rows):
            slope[i] *= weights_here[i]
            mu[i] = _relative_curvature(link, eta_here[i], mu[i])
        for i in range(rows if link == CLOGLOG else 0):
            mu[i] -= math.exp(min(eta_here[i], 4.0))  # beyond this, the slope is at its floor
        average += dot(slope, rate)
        for i in range(rows):
            rate[i] *= slope[i] * mu[i]
            mu[i] = 1.0
        weight += dot(weights_here, mu)
        for j in range(len(columns)):
            gradient[j] += dot(rate, xt[columns[j]][low:])
        for k in range(len(positions)):
            gradient[positions[k]] += _weighted_sum(slope, values[k], low)
    for j in range(len(columns)):
        gradient[j] /= weight
    return average / weight, gradient


@kernel
def average_prediction(
    xt: Floats,
    columns: NDArray[np.int64],
    beta: Floats,
    eta: Floats,
    weights: Floats,
    link: int,
    positions: NDArray[np.int64],
    values: Floats,
    shift: Floats,
) -> tuple[float, Floats]:
    """The average of the mean, with the columns at ``positions`` set to ``values``."""
    gradient, source = np.zeros(len(columns)), np.full(len(columns), -1)
    for k in range(len(positions)):
        source[positions[k]] = k
    work = np.empty((3, _BLOCK))
    average = weight = 0.0
    for low in range(0, len(eta), _BLOCK):
        eta_here, weights_here = eta[low : low + _BLOCK], weights[low : low + _BLOCK]
        rows = len(eta_here)
        mu, slope, moved = work[0][:rows], work[1][:rows], work[2][:rows]
        for i in range(rows):
            moved[i] = eta_here[i] + (shift[low + i] if len(shift) else 0.0)
        for k in range(len(positions)):
            _add_multiple(moved, -beta[positions[k]], xt[columns[positions[k]]], low)
            _add_multiple(moved, beta[positions[k]], values[k], low)
        fill_means(link, moved, mu, slope)
        average += dot(weights_here, mu)
        for i in range(rows):
            slope[i] *= weights_here[i]
            mu[i] = 1.0
        weight += dot(weights_here, mu)
        for j in range(len(columns)):
            if source[j] < 0:
                gradient[j] += dot(slope, xt[columns[j]][low:])
            else:
                gradient[j] += _weighted_sum(slope, values[source[j]], low)
    for j in range(len(columns)):
        gradient[j] /= weight
    return average / weight, gradient


@kernel
def delta_variance(gradient: Floats, covariance: Floats) -> float:
    """g'Vg over the coefficients that are not aliased; NaN if there are none."""
    total, terms = 0.0, 0
    for j in range(len(gradient)):
        for k in range(len(gradient)):
            if not math.isnan(covariance[j, k]):
                total += gradient[j] * covariance[j, k] * gradient[k]
                terms += 1
    return total if terms else np.nan
