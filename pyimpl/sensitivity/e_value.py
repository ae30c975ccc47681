"""E-values: the least confounding that could explain an effect away."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.design.tables import table
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Displayed
from pyimpl.models.cox.fit import CoxFit
from pyimpl.sensitivity import observed

_MEASURES = ("RR", "OR", "HR")


@dataclass(frozen=True, eq=False, repr=False)
class EValue(Displayed):
    """The E-value of the ``estimate``, and of the confidence ``limit`` nearer the null.

    ``limit`` is 1 if the interval holds the null, and NaN if there is no interval.
    """

    estimate: float
    limit: float
    risk_ratio: float
    measure: str

    def tidy(self) -> pd.DataFrame:
        return table(
            {"term": ["estimate", "limit"], "e_value": np.array([self.estimate, self.limit])}
        )

    def _heading(self) -> str:
        return f"E-values for the {self.measure}, taken as a risk ratio of {self.risk_ratio:.4g}"

    def _table(self) -> pd.DataFrame:
        return self.tidy()


def e_value(
    estimate: Any,
    conf_int: Any = None,
    *,
    measure: str | None = None,
    rare: bool | None = None,
    true: float = 1.0,
    term: str | None = None,
    level: float = 0.95,
) -> EValue:
    """R + √(R(R − 1)), where R is the risk ratio or its inverse, whichever passes 1.

    VanderWeele and Ding (2017), "Sensitivity analysis in observational research: introducing the
    E-value". For a common outcome R is √OR, or (1 − 0.5^√HR) / (1 − 0.5^√(1/HR)).

    Args:
        estimate: A ratio, or a fitted result, of which ``term`` names the effect.
        measure: "RR", "OR" or "HR". A result's own is known; a number is by default a risk ratio.
        rare: Whether the outcome's risk is under about 15%. Odds and hazard ratios need it.
        true: The ratio to which confounding would have to move the estimate.

    >>> round(e_value(0.759, measure="OR", rare=False).estimate, 3)
    1.56
    """
    measure = measure.upper() if isinstance(measure, str) else measure
    if (estimates := observed.estimates_of(estimate)) is None:
        measure = "RR" if measure is None else measure
        value, limits = observed.published(estimate, conf_int, term, ratio=True)
    else:
        chosen = observed.one_term(estimates, term, conf_int, measure or "RR")
        own = _measure_of(estimate, chosen.names[0])
        is_log = chosen.scale[0] == "log"
        if not (own or (is_log and measure)) or (own and measure not in (None, own)):
            raise ArgumentError(
                f"{chosen.names[0]} is {f'an {own}' if own else 'no known ratio'}; "
                f"got measure={measure!r}"
            )
        measure = own or measure
        value, limits = observed.reported(chosen, level, exponentiate=not is_log)
    measure = checks.choice(measure, "measure", _MEASURES)
    if measure != "RR" and rare is None:
        raise ArgumentError(f"an {measure} needs rare=True or rare=False: is the risk under 15%?")
    common = measure != "RR" and not checks.flag(rare, "rare")

    def risk_ratio(ratio: float) -> float:
        if common and measure == "HR":
            return math.expm1(-math.log(2) * ratio**0.5) / math.expm1(-math.log(2) * ratio**-0.5)
        return math.sqrt(ratio) if common else ratio

    def strength(ratio: float) -> float:
        shift = risk_ratio(ratio) / risk_ratio(checks.positive(true, "true"))
        shift = max(shift, 1 / shift)
        return shift + math.sqrt(shift * (shift - 1))

    at_estimate = strength(value)
    at_limit = math.nan if limits is None else strength(min(max(true, limits[0]), limits[1]))
    return EValue(at_estimate, at_limit, risk_ratio(value), str(measure))


def _measure_of(result: Any, term: str) -> str | None:
    if isinstance(result, CoxFit):
        return "HR"
    if (model := observed.model_of(result)) is not None:
        observed.check_contrast(model, term)
        return {"logit": "OR", "log": "RR"}.get(model.family.link)
    return term if term in _MEASURES else None
