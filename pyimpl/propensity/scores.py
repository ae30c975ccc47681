"""Propensity scores, and the units that lie outside their common range."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.matrix import Design, build_design
from pyimpl.design.syntax import quoted
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Floats
from pyimpl.models.families import as_family
from pyimpl.models.fits import GlmFit
from pyimpl.models.glm import fit_design
from pyimpl.propensity.sorting import Flags

LINKS = ("logit", "probit", "cloglog", "log")
LINEAR_LINKS = tuple(f"linear.{link}" for link in LINKS)


class Scores(NamedTuple):
    values: Floats
    model: GlmFit


def read_treatment(formula: str, data: Any) -> tuple[Design, Flags]:
    """The design of ``treatment ~ covariates``, which may have no missing values, and the arms."""
    design = build_design(formula, data, na_action="fail")
    if design.response is None:
        raise ArgumentError(f"the formula {formula!r} needs the treatment to the left of ~")
    return design, frames.binary(design.response, f"the treatment {design.response_name}") == 1


def treatment_name(design: Design) -> str:
    """The treatment's column, without a formula's backticks; or else the expression for it."""
    written = str(design.response_name)
    if not written.startswith("`"):
        return written
    columns = (name for name in design.data.columns if isinstance(name, str))
    return next((name for name in columns if quoted(name) == written), written)


def read_sampling_weights(s_weights: Any, data: pd.DataFrame, treated: Flags) -> Floats | None:
    if s_weights is None:
        return None
    if isinstance(s_weights, str) and s_weights.startswith("~"):
        s_weights = s_weights[1:].strip()
    weights = frames.weights(s_weights, "s_weights", data)
    if not (weights[treated].any() and weights[~treated].any()):
        raise DataError("s_weights is zero throughout one of the two groups")
    return weights


def fit_scores(design: Design, link: str, s_weights: Floats | None, like_r: bool) -> Scores:
    """Fitted probabilities; with a link such as ``linear.logit``, the linear predictor."""
    name = "binomial" if s_weights is None else "quasibinomial"
    family = as_family(name, link.removeprefix("linear."))
    model: GlmFit = fit_design(design, family=family, weights=s_weights, like_r=like_r)
    return Scores(model.linear_predictors if link in LINEAR_LINKS else model.fitted_values, model)


def refit_scores(
    design: Design, first: Scores, kept: Flags, link: str, s_weights: Floats | None, like_r: bool
) -> Scores:
    """The kept units get scores from a model of them alone; the others keep theirs."""
    remaining, _ = read_treatment(design.formula, design.data[kept])
    second = fit_scores(remaining, link, None if s_weights is None else s_weights[kept], like_r)
    values = first.values.copy()
    values[kept] = second.values
    return Scores(values, second.model)


def find_discarded(discard: Any, score: Floats | None, treated: Flags, design: Design) -> Flags:
    """By name, the units of those groups beyond the other group's scores; or a flag per row."""
    if not isinstance(discard, str):
        return frames.binary(discard, "discard", design.data, both=False) == 1
    checks.choice(discard, "discard", ("none", "treated", "control", "both"))
    discarded = np.zeros(len(treated), bool)
    if discard == "none":
        return discarded
    if score is None:
        raise ArgumentError(f"discard={discard!r} needs a score; give a flag per row instead")
    for name, other in (("treated", score[~treated]), ("control", score[treated])):
        if discard in (name, "both"):
            discarded |= (score < other.min()) | (score > other.max())
    return discarded
