"""Weights from propensity scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.design.splines import quantiles
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import frozen
from pyimpl.propensity import scores
from pyimpl.propensity.covariates import variables_of
from pyimpl.propensity.samples import PropensityWeights

# The density of each target population, relative to the sample's, at a score e.
_TILTS = {
    "ATE": lambda e: 1.0,
    "ATT": lambda e: e,
    "ATC": lambda e: 1 - e,
    "ATM": lambda e: np.minimum(e, 1 - e),
    "ATO": lambda e: e * (1 - e),
}


def propensity_weights(
    formula: str,
    data: Any,
    *,
    estimand: str = "ATE",
    link: str = "logit",
    distance: Any = None,
    stabilize: bool = False,
    trim: float | tuple[float, float] | None = None,
    discard: Any = "none",
    s_weights: Any = None,
) -> PropensityWeights:
    """Weight each unit by h(e) / P(its own treatment), where e is its propensity score.

    Li, Morgan and Zaslavsky (2018), "Balancing covariates via propensity score weighting". In R,
    e is ``fitted(glm(formula, binomial, data))``.

    Args:
        estimand: Sets h(e): 1 for the ATE, e for the ATT, 1 − e for the ATC, min(e, 1 − e) for
            matching weights (ATM) and e(1 − e) for overlap weights (ATO).
        distance: Your own scores in place of the model's: a column's name, or one per row.
        stabilize: Multiply ATE weights by the share of the unit's own group.
        trim: Cap the weights at this quantile, such as 0.99, or between two, ``(0.01, 0.99)``.
            The ATT and the ATC leave their target group's weights of 1 alone.
        discard: Give no weight to units with scores outside ``(low, high)``; or as in ``matchit``.
        s_weights: Sampling weights, for the model, the summary and effects.

    >>> from pyimpl.datasets import load
    >>> formula = "treat ~ age + educ + race + married + nodegree + re74 + re75"
    >>> float(propensity_weights(formula, load("lalonde"), estimand="ATM").weights.sum().round(4))
    220.7627
    """
    estimand = checks.choice(str(estimand).upper(), "estimand", _TILTS)
    if checks.flag(stabilize, "stabilize") and estimand != "ATE":
        raise ArgumentError(f"stabilize is for the ATE; got estimand={estimand!r}")
    checks.choice(link, "link", scores.LINKS if distance is None else ["logit"])
    design, treated = scores.read_treatment(formula, data)
    sampling = scores.read_sampling_weights(s_weights, design.data, treated)
    if distance is None:
        score, model = scores.fit_scores(design, link, sampling, like_r=False)
    else:
        score, model = frames.numeric(distance, "distance", design.data), None
    if not 0 < score.min() <= score.max() < 1:
        raise DataError(
            f"propensity scores lie strictly between 0 and 1; these run from {score.min():g} "
            f"to {score.max():g}"
        )

    if isinstance(discard, tuple | list) and len(discard) == 2:
        low, high = _limits(discard, "discard")
        discarded = (score < low) | (score > high)
    else:
        discarded = scores.find_discarded(discard, score, treated, design)
    kept = ~discarded
    if treated[kept].all() or not treated[kept].any():
        raise DataError("discard leaves no treated units, or no controls")
    weights = _TILTS[estimand](score) / np.where(treated, score, 1 - score) * kept
    if stabilize:
        share = np.average(treated, weights=kept * (1.0 if sampling is None else sampling))
        weights *= np.where(treated, share, 1 - share)
    untrimmed = weights.copy()
    if trim is not None:
        free = kept & {"ATT": ~treated, "ATC": treated}.get(estimand, True)
        if len(checks.shape(trim, "trim")) == 0:
            trim = (0, checks.number(trim, "trim, the upper quantile,", low=0.5, high=1))
        caps = quantiles(weights[free], np.array(_limits(trim, "trim")))
        weights[free] = weights[free].clip(*caps)

    return PropensityWeights(
        data=design.data,
        treatment=scores.treatment_name(design),
        treat=frozen(treated, np.int64),
        method="weighting",
        estimand=estimand,
        weights=frozen(weights),
        s_weights=None if sampling is None else frozen(sampling),
        distance=frozen(score),
        model=model,
        discarded=frozen(discarded, bool),
        variables=variables_of(design),
        like_r=False,
        n_trimmed=int(np.count_nonzero(weights != untrimmed)),
    )


def _limits(pair: Any, name: str) -> tuple[float, float]:
    values = [checks.probability(value, name, strict=False) for value in pair]
    if len(values) != 2 or values[0] >= values[1]:
        raise ArgumentError(f"{name} must be a lower limit and then a higher one; got {pair!r}")
    return values[0], values[1]
