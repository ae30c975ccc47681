"""What each estimator fits, under the library's defaults and under the authors' conventions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pyimpl.models.links import IDENTITY

Conventions = Literal["default", "simulation", "application"]

NEEDS = {
    "aT": (),
    "CaT": (),
    "PSM": ("covariates",),
    "IV": ("instrument",),
    "CF": ("instrument",),
    "DiD": ("prior_outcome",),
    "POA-IV": ("instrument", "prior_outcome"),
    "POA-CF": ("instrument", "prior_outcome"),
}
"""The methods in the order of their results, and the columns that each needs."""


@dataclass(frozen=True)
class Recipe:
    """One estimator's models. Each has an intercept, and the term of interest comes last.

    A term is a field of ``Cohort``, or one of: ``product`` (prior outcome × instrument),
    ``fitted`` (the first stage's mean), ``residual`` (treatment − fitted) and
    ``residual_by_instrument``.

    Attributes:
        terms, link: Of the outcome model.
        treatment_terms, treatment_link: Of the first stage, or of the propensity score.
        published: The effect is a derivative, and its SE is that of the outcome model alone.
    """

    method: str
    terms: tuple[str, ...]
    link: int
    treatment_terms: tuple[str, ...]
    treatment_link: int
    published: bool

    @property
    def two_stage(self) -> bool:
        return "instrument" in NEEDS[self.method]


def recipe(
    method: str,
    *,
    binary: bool,
    link: int,
    conventions: Conventions = "default",
    adjust_for_instrument: bool = False,
    adjust_for_prior_outcome: bool = False,
) -> Recipe:
    """The models of ``method``. ``link`` serves the treatment, and the outcome if ``binary``."""
    z = ("instrument",) * adjust_for_instrument
    y0 = ("prior_outcome",) * adjust_for_prior_outcome
    # The authors' simulations adjust only the second stage, and depart from their equation 12.
    first_y0 = () if conventions == "simulation" else y0
    second_y0 = y0 if conventions == "simulation" else ("prior_outcome",)
    # Their application leaves the prior outcome's main effect out of equation 10.
    main_y0 = () if conventions == "application" else ("prior_outcome",)
    standard = ("covariates", *first_y0, "instrument")
    augmented = ("covariates", *main_y0, "instrument", "product")
    controls = ("residual", "residual_by_instrument", "treatment")
    adjusted = ("covariates", *z, *y0, "treatment")
    treatment_terms, terms = {
        "aT": ((), ("treatment",)),
        "CaT": ((), adjusted),
        "PSM": (("matching_covariates", *z, *y0), adjusted),
        "IV": (standard, ("covariates", *y0, "fitted")),
        "CF": (standard, ("covariates", *y0, *controls)),
        "DiD": ((), ("covariates", *z, "treatment")),
        "POA-IV": (augmented, ("covariates", "instrument", "prior_outcome", "fitted")),
        "POA-CF": (augmented, ("covariates", "instrument", *second_y0, *controls)),
    }[method]
    linear = not binary or method in _LINEAR[conventions]
    outcome_link = IDENTITY if linear else link
    return Recipe(method, terms, outcome_link, treatment_terms, link, conventions != "default")


_LINEAR = {
    "default": ("aT", "IV", "DiD", "POA-IV"),
    "simulation": ("aT", "IV", "CF"),
    "application": ("aT",),
}
