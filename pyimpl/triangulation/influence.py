"""Standard errors from the stacked estimating equations of every stage.

The first stage solves Σ a·A = 0 for α, the outcome model solves Σ r·B(α) = 0 for β, and the
effect is θ = Σ w·m(β, α). A and B are a patient's regressors, and a and r the derivatives of
the log-likelihoods in the linear predictors. With H₁ and H₂ the observed informations, and
u = H₂⁻¹ ∂θ/∂β, a patient's influence on θ is

    w·(m − θ) + r·uᵀB + a·AᵀH₁⁻¹c,    where c = ∂/∂α Σ (w·m + r·uᵀB).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.models.links import IDENTITY, inverse_link
from pyimpl.models.sandwich import outer_sum
from pyimpl.triangulation.cohort import Rows
from pyimpl.triangulation.stages import Effect, Stage


def sandwich(effects: Sequence[Effect], n: int, clusters: Rows | None) -> Floats:
    """The joint covariance of effects on the same n patients, with HC1's correction."""
    by_patient = np.zeros((len(effects), n))
    units = n if clusters is None else _distinct(clusters)
    for row, effect in zip(by_patient, effects, strict=True):
        if effect.matching is None:
            # DiD has each patient once in each period.
            _influence(effect).reshape(-1, n).sum(axis=0, out=row)
            row *= np.sqrt(_correction(units))
        else:
            rows = effect.matching.rows
            matched = len(rows) if clusters is None else _distinct(clusters[rows])
            row[rows] = np.sqrt(_correction(matched)) * _influence(effect)
    return outer_sum(by_patient, clusters)


def with_pairs(covariance: Floats, effects: Sequence[Effect], clusters: Rows | None) -> Floats:
    """Cluster a matched estimate by its pairs too, keeping its correlations.

    Pairs cut across clusters, so the variance is the two-way one, but never below either alone.
    """
    scale = np.ones(len(effects))
    for at, effect in enumerate(effects):
        if effect.matching is None or not covariance[at, at] > 0:
            continue
        influence = _influence(effect)
        pairs = np.tile(np.arange(len(influence) // 2), 2)
        variance = by_pair = clustered_variance(influence, pairs)
        if clusters is not None:
            crossed = clusters[effect.matching.rows] * len(pairs) + pairs
            by_both = clustered_variance(influence, np.unique(crossed, return_inverse=True)[1])
            by_cluster = covariance[at, at]
            variance = max(by_pair + by_cluster - by_both, by_pair, by_cluster)
        scale[at] = np.sqrt(variance / covariance[at, at])
    return covariance * np.outer(scale, scale)


def effective_clusters(sizes: Rows) -> float:
    """How many equal clusters would tell as much about a variance as these do; at least two."""
    return max(float(sizes.sum() ** 2 / (sizes @ sizes)), 2.0)


def clustered_variance(influence: Floats, codes: Rows | None) -> float:
    """The sum of squared cluster totals, times G/(G − 1)."""
    correction = _correction(len(influence) if codes is None else _distinct(codes))
    return correction * outer_sum(influence[None], codes).item()


def coefficient_influence(stage: Stage) -> Floats:
    """Each row's influence on the last coefficient."""
    last = np.eye(len(stage.xt))[-1]
    return _inflation(stage) * stage.derivatives[0] * (_solve(stage, last) @ stage.xt)


def _distinct(codes: Rows) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _correction(groups: int) -> float:
    return groups / (groups - 1) if groups > 1 else np.nan


def _influence(effect: Effect) -> Floats:
    stage = effect.outcome
    beta = np.nan_to_num(stage.fit.coefficients)
    score, curvature = stage.derivatives
    direction = _solve(stage, effect.gradient)
    leverage = direction @ stage.xt
    influence = score * leverage
    # How the weighted contrast moves with the rest of the linear predictor.
    contrast_slope: Floats | float = 0.0
    if stage.link != IDENTITY:
        weights = effect.weights / effect.weights.sum()
        untreated = stage.fit.eta - beta[-1] * stage.xt[-1]
        mean0, slope0 = inverse_link(stage.link, untreated)
        mean1, slope1 = inverse_link(stage.link, untreated + beta[-1])
        influence += weights * (mean1 - mean0 - effect.estimate)
        contrast_slope = weights * (slope1 - slope0)
    if first := effect.first:
        slopes = effect.fitted_slopes.items()
        on_predictor = sum(beta[row] * slope for row, slope in slopes)
        on_leverage = sum(direction[row] * slope for row, slope in slopes)
        by_fitted = (contrast_slope - curvature * leverage) * on_predictor + score * on_leverage
        by_coefficient = first.xt @ (by_fitted * inverse_link(first.link, first.fit.eta)[1])
        influence += first.derivatives[0] * (_solve(first, by_coefficient) @ first.xt)
    return _inflation(stage) * influence


def _inflation(stage: Stage) -> float:
    """HC1's allowance for the fitted coefficients; ``_correction`` supplies the rest of it."""
    return np.sqrt((len(stage.y) - 1) / (len(stage.y) - stage.fit.rank))


def _solve(stage: Stage, vector: Floats) -> Floats:
    """H⁻¹ times a vector."""
    left, right = stage.inverse_information
    return left @ (right @ vector)
