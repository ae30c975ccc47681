"""Stabilised weights for visits in continuous time, and for the doses that they set."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.levels import label
from pyimpl.design.matrix import build_design
from pyimpl.design.syntax import quoted
from pyimpl.errors import ArgumentError, DataError, DataWarning, FitError, FormulaError
from pyimpl.estimates import Displayed, Estimates, Floats, frozen
from pyimpl.models.cox.likelihood import PartialLikelihood
from pyimpl.models.cox.model import hazard_ratios, warn_of_trouble
from pyimpl.models.cox.risk_sets import RiskSets
from pyimpl.models.multinom import class_estimates
from pyimpl.models.multinomial import class_counts, class_probabilities, fit_multinomial
from pyimpl.msm.cohort import Cohort, as_cohort
from pyimpl.msm.paths import Paths
from pyimpl.propensity.balance import effective_sample_size

Terms = str | Sequence[str]
"""The right-hand side of an R formula, or columns' names."""

_AT_ROW_END = frozenset({"stop", "visit", "new_dose", "event"})
_QUANTILES = {
    "min": 0.0,
    "q05": 0.05,
    "q25": 0.25,
    "median": 0.5,
    "q75": 0.75,
    "q95": 0.95,
    "max": 1,
}


@dataclass(frozen=True, eq=False)
class Columns:
    """Named columns of a model matrix, as terms by rows."""

    names: tuple[str, ...]
    values: Floats

    def __add__(self, other: Columns) -> Columns:
        return Columns(self.names + other.names, np.concatenate([self.values, other.values]))

    def rows(self, chosen: Any) -> Columns:
        return Columns(self.names, self.values.take(chosen, axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class PointProcessWeights(Displayed):
    """The result of ``point_process_weights``.

    ``models`` holds the coefficients of the visit and dose models, each ``observed`` (with the
    confounders) and ``experimental`` (without). The log weights are at each row's end.
    """

    cohort: Cohort
    baseline: Columns
    models: Mapping[str, Estimates]
    paths: Paths
    log_visit_weights: Floats
    log_dose_weights: Floats

    def to_frame(self) -> pd.DataFrame:
        """The weights at the end of each of the cohort's rows, its visit included."""
        return pd.DataFrame(
            {
                "id": self.cohort.ids[self.cohort.subject],
                "stop": self.cohort.stop,
                "visit_weight": np.exp(self.log_visit_weights),
                "dose_weight": np.exp(self.log_dose_weights),
                "weight": np.exp(self.log_visit_weights + self.log_dose_weights),
            }
        )

    def at(self, time: float) -> pd.Series:
        """The weight of each subject under follow-up at a time."""
        cohort, time = self.cohort, checks.number(time, "time")
        rows = ((cohort.start < time) & (time <= cohort.stop)).nonzero()[0]
        logs = self.paths.curves_at(np.array([time]))[:, 0] @ self.paths.lines[:, rows]
        logs += self.paths.jumps[rows] * (cohort.stop[rows] == time)
        return pd.Series(np.exp(logs), index=cohort.ids[cohort.subject[rows]], name="weight")

    def summary(self, times: Any = 6) -> pd.DataFrame:
        """The weights' distribution at given times, or at that many evenly spaced ones.

        The mean should stay near 1. ``ess`` is the effective sample size, (Σw)² / Σw².
        """
        if len(checks.shape(times, "times")) == 0:
            span = self.cohort.start.min(), self.cohort.stop.max()
            times = np.linspace(*span, checks.count(times, "times", maximum=10_000) + 1)[1:]
        lines = []
        for time in frames.numeric(times, "times"):
            weights = self.at(time).to_numpy()
            lines.append([time, len(weights)])
            if len(weights):
                lines[-1] += [effective_sample_size(weights), weights.mean()]
                lines[-1] += list(np.quantile(weights, list(_QUANTILES.values())))
        names = ["time", "subjects", "ess", "mean", *_QUANTILES]
        return pd.DataFrame([dict(zip(names, line, strict=False)) for line in lines], columns=names)

    def plot(self, ax: Any = None) -> Any:
        """The weights' mean, median and spread over time."""
        from pyimpl.plots.weight_paths import weights_over_time

        return weights_over_time(self.summary(80), ax, in_days=self.cohort.clock.origin is not None)

    def _heading(self) -> str:
        return f"Stabilised visit and dose weights of {len(self.cohort.ids):,} subjects"

    def _table(self) -> pd.DataFrame:
        return self.summary()


def point_process_weights(
    cohort: Any,
    *,
    confounders: Terms,
    baseline: Terms | None = None,
    dose_terms: Terms | None = None,
    as_published: bool = False,
) -> PointProcessWeights:
    """The likelihood ratio of each subject's visits and doses: randomised (E) over observed (O).

    log w(t) = ∫ (r_O dΛ_O - r_E dΛ_E) + Σ over visits up to t of log(r_E dΛ_E p_E / r_O dΛ_O p_O).

    These are equations 16 and 17 of "Continuous-Time Causal Inference With Marked Point Process
    Weights". r and Λ come from ``coxph(Surv(start, stop, visit) ~ ..., ties = "breslow")``, and
    p from ``multinom(new_dose ~ ...)`` on the visits. Every model holds ``baseline``. The O models
    add ``confounders``, and the O visit model adds the dose held. Both dose models hold
    ``dose_terms``, such as ``"bs(stop, df = 3)"``, and the dose held, which
    ``as_published=True`` leaves out of them.

    >>> from pyimpl import simulate_point_process
    >>> weights = point_process_weights(simulate_point_process(5000, seed=1), confounders="x")
    >>> round(float(weights.at(6).mean()), 1)
    1.0
    """
    cohort = as_cohort(cohort)
    checks.flag(as_published, "as_published")
    if not cohort.visit.any():
        raise DataError("there are no visits, so there is nothing to weight")
    stable = baseline_columns(cohort, baseline)
    full = term_columns(cohort, {"baseline": baseline, "confounders": confounders}, _AT_ROW_END)
    doses = tuple(map(label, cohort.doses))
    held = Columns(
        tuple(f"dose{dose}" for dose in doses[1:]), class_counts(cohort.dose, len(doses)).T[1:]
    )
    models: dict[str, Estimates] = {}

    risk_sets = RiskSets(cohort.start, cohort.stop, cohort.visit)
    lines = np.empty((3, len(cohort.start)))
    curves = np.zeros((3, risk_sets.size + 1))
    visit_jumps, drift = np.zeros((2, len(cohort.start)))
    for at, sign, side, columns in (
        (1, 1, "observed", full + held),
        (2, -1, "experimental", stable),
    ):
        models[f"visit, {side}"], risk, increments = _visit_model(risk_sets, columns, side)
        lines[at], curves[at, 1:] = sign * risk, increments.cumsum()
        drift += lines[at] * (curves[at, risk_sets.last] - curves[at, risk_sets.first])
        intensities = risk[risk_sets.cases] * increments[risk_sets.case_times]
        visit_jumps[risk_sets.cases] -= sign * np.log(intensities)

    shared = term_columns(cohort, {"dose_terms": dose_terms}, _AT_ROW_END - {"stop"})
    shared = shared if as_published else shared + held
    dose_jumps = _dose_jumps(cohort, {"observed": full, "experimental": stable}, shared, models)

    gains = np.array([drift + visit_jumps, dose_jumps])
    earlier = cohort.sum_of_earlier(gains)
    at_start = (lines[1:] * curves[1:].take(risk_sets.first, axis=1)).sum(axis=0)
    lines[0], curves[0] = earlier.sum(axis=0) - at_start, 1.0
    paths = Paths(lines, visit_jumps + dose_jumps, risk_sets.times, curves)
    return PointProcessWeights(cohort, stable, models, paths, *map(frozen, earlier + gains))


def baseline_columns(cohort: Cohort, baseline: Terms | None) -> Columns:
    """The terms that the weights do not balance, and that the outcome model therefore holds."""
    columns = term_columns(cohort, {"baseline": baseline}, _AT_ROW_END | {"dose"})
    follows = cohort.subject[1:] == cohort.subject[:-1]
    varies = ((columns.values[:, 1:] != columns.values[:, :-1]) & follows).any(axis=1)
    if varies.any():
        warnings.warn(
            f"the baseline term {columns.names[varies.argmax()]} changes within subjects; if "
            "treatment can affect it, it belongs in confounders",
            DataWarning,
            stacklevel=3,
        )
    return columns


def term_columns(
    cohort: Cohort, parts: Mapping[str, Terms | None], forbidden: frozenset[str]
) -> Columns:
    """The model matrix, without an intercept, of the sum of some arguments' terms."""
    sides = []
    for name, terms in parts.items():
        if terms is None and name != "confounders":
            continue
        if isinstance(terms, list | tuple | pd.Index | np.ndarray):
            terms = " + ".join(quoted(str(term)) for term in terms) or "1"
        if not isinstance(terms, str):
            raise ArgumentError(f"{name} must be terms such as 'x + z', or names; got {terms!r}")
        sides.append(f"({terms.strip().removeprefix('~')})")
    if not sides:
        return Columns((), np.empty((0, len(cohort.start))))
    design = build_design("~ " + " + ".join(sides), cohort.rows, na_action="fail", intercept=False)
    if design.offset is not None or any(name.startswith("strata(") for name in design.levels):
        raise FormulaError(f"{' and '.join(parts)} cannot hold offset() or strata()")
    if used := forbidden.intersection(design.data_variables):
        raise FormulaError(
            f"{list(parts)[-1]} cannot use {min(used)!r}: the analysis itself models it"
        )
    frames.refuse_huge(design.x, design.names)
    return Columns(design.names, design.x.T)


def _visit_model(
    risk_sets: RiskSets, columns: Columns, side: str
) -> tuple[Estimates, Floats, Floats]:
    """The coefficients, each row's relative risk, and Breslow's increments."""
    likelihood = PartialLikelihood(risk_sets, columns.values, efron=False)
    maximum = likelihood.maximize(iter_max=50)
    if not maximum.converged:
        raise FitError(f"the {side} visit model did not converge; simplify its terms")
    warn_of_trouble(maximum, columns.names, f"the {side} visit model")
    hazard = likelihood.hazard(maximum.coefficients)
    estimates = hazard_ratios(columns.names, maximum, maximum.covariance, likelihood.spread)
    return estimates, hazard.risk, hazard.increments


def _dose_jumps(
    cohort: Cohort, sides: Mapping[str, Columns], shared: Columns, models: dict[str, Estimates]
) -> Floats:
    """log(p_E / p_O) of the dose that each row's visit sets. The fits are added to ``models``."""
    jumps, rows = np.zeros(len(cohort.start)), (cohort.new_dose >= 0).nonzero()[0]
    given, chosen = np.unique(cohort.new_dose[rows], return_inverse=True)
    if len(given) < 2:
        return jumps
    counts, classes = class_counts(chosen, len(given)), [label(cohort.doses[at]) for at in given]
    intercept, chances = Columns(("(Intercept)",), np.ones((1, len(rows)))), []
    for side, own in sides.items():
        columns = intercept + own.rows(rows) + shared.rows(rows)
        maximum = fit_multinomial(columns.values.T, counts)
        if not maximum.converged:
            raise FitError(f"the {side} dose model did not converge; simplify its terms")
        models[f"dose, {side}"] = class_estimates(classes, columns.names, maximum)
        chances.append(class_probabilities(maximum.coefficients, columns.values.T))
    observed, experimental = chances
    if (never := (observed < 1e-8) & (experimental > 1e-4)).any():
        warnings.warn(
            f"positivity fails: dose {classes[never.any(axis=0).argmax()]} is never set at some "
            "values of the confounders, so no weight can stand in for it there",
            DataWarning,
            stacklevel=3,
        )
    taken = np.arange(len(rows)), chosen
    jumps[rows] = np.log(experimental[taken] / observed[taken])
    return jumps
