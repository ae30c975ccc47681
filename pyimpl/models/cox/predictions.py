"""Relative risks and expected events from a fitted Cox model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.design.evaluate import evaluate
from pyimpl.design.frames import Floats, Integers
from pyimpl.design.matrix import Design
from pyimpl.design.modelframe import refuse_infinite
from pyimpl.design.terms import expand
from pyimpl.errors import DataError
from pyimpl.models.cox.risk_sets import Ranges
from pyimpl.models.regression import Prediction
from pyimpl.models.sandwich import cluster_totals

if TYPE_CHECKING:
    from pyimpl.models.cox.fit import CoxFit


def predict(
    fit: CoxFit, newdata: Any, type: str, se_fit: bool, reference: str | None, like_r: bool
) -> Any:
    """See ``CoxFit.predict``."""
    checks.choice(type, "type", ("lp", "risk", "expected", "survival", "terms"))
    checks.flag(se_fit, "se_fit")
    checks.flag(like_r, "like_r")
    reference = reference or ("sample" if type == "terms" else "strata")
    checks.choice(reference, "reference", ("strata", "sample", "zero"))
    design = fit.design if newdata is None else fit.design.rebuild(newdata, like_r=like_r)
    if type in ("expected", "survival"):
        value, error = _expected(fit, design, like_r)
        if type == "survival":
            value, error = np.exp(-value), error * np.exp(-value)
    elif type == "terms":
        x = _centred(fit, design, reference)
        parts = [_linear(fit, x, term.columns) for term in design.terms]
        value, error = np.reshape(parts, (len(parts), 2, len(x))).transpose(1, 2, 0)
    else:
        value, error = _linear(fit, _centred(fit, design, reference), slice(None))
        if design.offset is not None:
            # R centres the offset exactly when it has to rebuild the model matrix.
            by_stratum = reference == "strata" and fit.strata is not None
            is_centred = se_fit or by_stratum or (reference == "zero" and fit.means.any())
            value = value + design.offset - is_centred * fit.likelihood.offset_centre
        if type == "risk":
            value = np.exp(value)
            error = error * (np.sqrt(value) if like_r else value)
    if newdata is None:
        value, error = fit.padded(value), fit.padded(error)
    if type == "terms":
        labels = [term.label for term in design.terms]
        value, error = (pd.DataFrame(each, columns=labels) for each in (value, error))
    return Prediction(value, error) if se_fit else value


def row_sums(values: Floats) -> Floats:
    """Equal rows get equal sums, which a matrix product does not promise."""
    return sum(values.T, np.zeros(len(values)))


def _linear(fit: CoxFit, x: Floats, columns: slice) -> tuple[Floats, Floats]:
    part = x[:, columns]
    covariance = np.nan_to_num(fit.estimates.covariance[columns, columns])
    return part @ fit.slopes[columns], np.sqrt(row_sums(part @ covariance * part).clip(0))


def _centred(fit: CoxFit, design: Design, reference: str) -> Floats:
    if reference == "zero":
        return design.x
    if reference == "sample" or fit.strata is None:
        return design.x - fit.means
    totals = cluster_totals(fit.design.x.T, fit.stratum, fit.weights)
    means = (totals / np.bincount(fit.stratum, fit.weights)).T
    strata = _strata(fit, design)
    return np.where(strata[:, None] < 0, np.nan, design.x - means[strata])


def _strata(fit: CoxFit, design: Design) -> Integers:
    """The rows' strata among the fit's; -1 where missing."""
    if design is fit.design:
        return fit.stratum
    if fit.strata is None:
        return np.zeros(len(design.x), dtype=np.int64)
    variables = expand(design.formula, fit.design.data.columns).variables
    terms = [label for label, node in variables.items() if node.calls("strata")]
    first, *others = (pd.Series(evaluate(term, design.data), dtype="string") for term in terms)
    labels = first.str.cat(others, sep=", ") if others else first
    codes = fit.strata.categories.get_indexer(labels)
    if (unknown := labels[(codes < 0) & labels.notna()]).size:
        raise DataError(f"newdata has the stratum {unknown.iloc[0]!r}, which the model has not")
    return codes.astype(np.int64)


def _expected(fit: CoxFit, design: Design, like_r: bool) -> tuple[Floats, Floats]:
    """The cumulative hazard over each row's follow-up, with Tsiatis's standard error."""
    likelihood, hazard, risk_sets = fit.likelihood, fit.hazard, fit.likelihood.risk_sets
    strata, is_new = _strata(fit, design), design is not fit.design
    spans: Ranges = risk_sets
    is_known = np.ones(len(strata), dtype=bool)
    if is_new:
        response = np.asarray(evaluate(str(design.response_name), design.data))
        refuse_infinite(str(design.response_name), response)
        is_known = ~np.isnan(response[:, :-1]).any(axis=1) & (strata >= 0)
        start = response[:, 0] if response.shape[1] == 3 else np.full(len(strata), -np.inf)
        spans = risk_sets.covering(start, response[:, -2], strata)

    x = (design.x - likelihood.centre) / likelihood.spread
    offset = 0.0 if design.offset is None else design.offset
    risk = np.exp(x @ fit.maximum.coefficients + offset - likelihood.offset_centre)
    if like_r and is_new and design.offset is not None:
        shift = fit.slopes @ (fit.means - likelihood.centre) - likelihood.offset_centre
        risk = (np.exp((design.x - fit.means) @ fit.slopes) + offset) * np.exp(shift)
    risk[~is_known] = np.nan
    per_time = hazard.increment_moments()
    covariance = np.nan_to_num(fit.estimates.covariance)

    def variance(ranges: Ranges) -> Floats:
        sums = ranges.over_ranges(per_time)
        gradient = (x * sums[1][:, None] - sums[2:].T) * likelihood.spread
        return sums[0] + row_sums(gradient @ covariance * gradient)

    if like_r:
        origin = risk_sets.time_strata.searchsorted(strata)
        upper, lower = (Ranges(origin, end, spans.size) for end in (spans.last, spans.first))
        variances = variance(upper) - variance(lower)
    else:
        variances = variance(spans)
    exposure = spans.over_ranges(hazard.increments) if is_new else hazard.exposure
    with np.errstate(invalid="ignore"):
        return risk * exposure, risk * np.sqrt(variances)
