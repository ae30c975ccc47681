"""Links and variance functions over runs of rows, bounded where R bounds them."""

from __future__ import annotations

import math

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.models.elementary import exp, log

GAUSSIAN, BINOMIAL, POISSON, GAMMA, INVERSE_GAUSSIAN = range(5)
IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, INVERSE_SQUARE = range(7)

EPSILON = 2.0**-52
_LOGIT_LIMIT = 30.0
_PROBIT_LIMIT = 8.125890664701906  # the normal quantile of 1 - EPSILON
_LOG_3 = math.log(3)
_ROOT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@kernel
def fill_means(link: int, eta: Floats, mu: Floats, slope: Floats) -> None:
    """Write the mean and its derivative for each linear predictor."""
    if link == LOGIT:
        for i in range(len(eta)):
            odds = exp(eta[i])
            odds = EPSILON if eta[i] < -_LOGIT_LIMIT else odds
            odds = 1 / EPSILON if eta[i] > _LOGIT_LIMIT else odds
            mu[i] = odds / (1.0 + odds)
            slope[i] = odds / ((1.0 + odds) * (1.0 + odds))
    elif link == LOG:
        for i in range(len(eta)):
            mean = exp(eta[i])
            mu[i] = slope[i] = EPSILON if mean < EPSILON else mean
    elif link == PROBIT:
        for i in range(len(eta)):
            tail = 0.5 * math.erfc(min(abs(eta[i]), _PROBIT_LIMIT) * _ROOT_HALF)
            mu[i] = 1.0 - tail if eta[i] > 0 else tail
            slope[i] = max(_NORMAL_PEAK * math.exp(-0.5 * eta[i] * eta[i]), EPSILON)
    elif link == CLOGLOG:
        for i in range(len(eta)):
            hazard = math.exp(min(eta[i], 700.0))
            mu[i] = max(min(-math.expm1(-hazard), 1 - EPSILON), EPSILON)
            slope[i] = max(hazard * math.exp(-hazard), EPSILON)
    elif link != IDENTITY:
        for i in range(len(eta)):
            mean = 1.0 / (eta[i] if link == INVERSE else math.sqrt(eta[i]))
            slope[i] = -mean / eta[i] * (1.0 if link == INVERSE else 0.5)
            mu[i] = mean
    else:
        for i in range(len(eta)):
            mu[i] = eta[i]
            slope[i] = 1.0


@kernel
def inverse_link(link: int, eta: Floats) -> tuple[Floats, Floats]:
    """The means, and their derivatives with respect to the linear predictor."""
    mu, slope = np.empty(len(eta)), np.empty(len(eta))
    fill_means(link, eta, mu, slope)
    return mu, slope


@kernel
def fill_start(
    family: int, link: int, repeats: bool, y: Floats, weights: Floats, eta: Floats
) -> None:
    """Write R's first linear predictor: the link of the response, pulled off its bounds."""
    if family == BINOMIAL:
        for i in range(len(y)):
            trials = 1.0 if repeats else weights[i]
            eta[i] = (trials * y[i] + 0.5) / (trials + 1.0)
    else:
        shift = 0.1 if family == POISSON else 0.0
        for i in range(len(y)):
            eta[i] = 0.1 if family > POISSON and y[i] == 0 else y[i] + shift
    plain = 0
    for i in range(len(y)):
        plain += (eta[i] == 0.25) | (eta[i] == 0.75)
    if link == LOGIT and plain == len(y):
        for i in range(len(y)):
            eta[i] = math.copysign(_LOG_3, eta[i] - 0.5)
    elif link == LOGIT:
        for i in range(len(y)):
            eta[i] = log(eta[i] / (1.0 - eta[i]))
    elif link != IDENTITY:
        for i in range(len(y)):
            if link == PROBIT:
                eta[i] = _normal_quantile(eta[i])
            elif link >= INVERSE:
                eta[i] = 1.0 / (eta[i] if link == INVERSE else eta[i] * eta[i])
            else:
                eta[i] = math.log(eta[i] if link == LOG else -math.log1p(-eta[i]))


@kernel
def _normal_quantile(p: float) -> float:
    """Newton's method on the log of the nearer tail, which is concave."""
    if p == 0.25 or p == 0.75:
        return math.copysign(0.6744897501960817, p - 0.5)
    target, z = min(p, 1.0 - p), 0.0
    for _ in range(50):
        tail = 0.5 * math.erfc(z * _ROOT_HALF)
        step = math.log(tail / target) * tail / (_NORMAL_PEAK * math.exp(-0.5 * z * z))
        z += step
        if abs(step) < 1e-9:
            break
    return math.copysign(z, p - 0.5)


@kernel
def fill_working(
    family: int,
    y: Floats,
    weights: Floats,
    mu: Floats,
    slope: Floats,
    working: Floats,
    score: Floats,
) -> None:
    """Write the working weights, and their products with the working residuals."""
    if family > POISSON:
        for i in range(len(y)):
            factor = weights[i] * slope[i] / (mu[i] * mu[i] * (1.0 if family == GAMMA else mu[i]))
            working[i] = factor * slope[i]
            score[i] = factor * (y[i] - mu[i])
        return
    for i in range(len(y)):
        variance = mu[i] * (1.0 - mu[i]) if family == BINOMIAL else mu[i]
        factor = weights[i] * slope[i] / (1.0 if family == GAUSSIAN else variance)
        working[i] = factor * slope[i]
        score[i] = factor * (y[i] - mu[i])


@kernel
def fill_unit_deviances(family: int, binary: bool, y: Floats, mu: Floats, unit: Floats) -> None:
    """Write each row's deviance before weighting; NaN where the mean is out of range."""
    if family == GAUSSIAN:
        for i in range(len(y)):
            unit[i] = (y[i] - mu[i]) * (y[i] - mu[i])
    elif family == POISSON:
        for i in range(len(y)):
            half = y[i] * log(y[i] / mu[i]) - (y[i] - mu[i])
            unit[i] = 2.0 * half if mu[i] > 0 else np.nan
    elif family > POISSON:
        for i in range(len(y)):
            gap = (y[i] - mu[i]) / mu[i]
            whole = 2.0 * (gap - math.log(y[i] / mu[i])) if family == GAMMA else gap * gap / y[i]
            unit[i] = whole if mu[i] > 0 else np.nan
    elif binary:
        for i in range(len(y)):
            half = -log(mu[i] if y[i] > 0 else 1.0 - mu[i])
            unit[i] = 2.0 * half if (mu[i] > 0) & (mu[i] < 1) else np.nan
    else:
        # This log is finite at zero, so a zero factor removes its term.
        for i in range(len(y)):
            half = y[i] * log(y[i] / mu[i]) + (1.0 - y[i]) * log((1.0 - y[i]) / (1.0 - mu[i]))
            unit[i] = 2.0 * half if (mu[i] > 0) & (mu[i] < 1) else np.nan
