"""One call from a cohort to the marginal structural Andersen-Gill model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError, DataWarning, FitError
from pyimpl.estimates import Estimates, Floats, Inferential, frozen
from pyimpl.models.cox.model import hazard_ratios, warn_of_trouble
from pyimpl.models.newton import maximize
from pyimpl.models.sandwich import outer_sum
from pyimpl.msm.cohort import Cohort, as_cohort
from pyimpl.msm.outcome import OutcomeLikelihood
from pyimpl.msm.paths import Paths, Stretches
from pyimpl.msm.segments import Segments, WeightedSums, check_work
from pyimpl.msm.tempering import tempering
from pyimpl.msm.weights import PointProcessWeights, Terms, baseline_columns, point_process_weights

WEIGHTINGS = ("stabilized", "truncated", "projected", "none")


@dataclass(frozen=True, eq=False, repr=False)
class MsmFit(Inferential):
    """The result of ``msm_coxph``. ``tidy()`` gives hazard ratios with robust inference.

    ``times``, ``at_risk``, ``mean_weights`` and ``limits`` (of truncation) describe the risk sets.
    """

    estimates: Estimates
    cohort: Cohort
    weights: PointProcessWeights | None
    weighting: str
    latency: float
    converged: bool
    times: Floats
    at_risk: Floats
    mean_weights: Floats
    limits: Floats

    @property
    def coefficients(self) -> pd.Series:
        """Log hazard ratios."""
        return pd.Series(self.estimates.estimate, index=self.estimates.names, copy=True)

    @property
    def mean_weight(self) -> float:
        """Over all members of all risk sets."""
        return float(np.average(self.mean_weights, weights=self.at_risk))

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """A forest plot of the hazard ratios."""
        from pyimpl.plots.forest import forest_plot

        return forest_plot(self, ax=ax, level=level, xlabel="Hazard ratio")

    def _heading(self) -> str:
        return f"Marginal structural Cox model, hazard ratios; weighting: {self.weighting}"

    def _notes(self) -> Sequence[str]:
        cohort, is_dated = self.cohort, self.cohort.clock.origin is not None
        return [
            f"{len(cohort.ids):,} subjects, {cohort.event.sum():,} outcomes; mean weight "
            f"{self.mean_weight:.3f}; standard errors are of the log, clustered by subject",
            f"Exposure is per {'year' if is_dated else 'unit of time'} on a dose, with a latency "
            f"of {self.latency:g}{' days' * is_dated}",
        ]


def msm_coxph(
    cohort: Any,
    *,
    confounders: Terms | None = None,
    baseline: Terms | None = None,
    latency: float = 0.0,
    weighting: str = "stabilized",
    xi: float | None = None,
    per_risk_set: bool = False,
    dose_terms: Terms | None = None,
    as_published: bool = False,
) -> MsmFit:
    """Fit hazard = λ₀(t) exp(γ'baseline + Σ θ_d A_d(t - latency)) under point process weights.

    A_d is the time spent on dose d. The weights and exposures of all who are at risk are taken at
    each outcome time: equation 10 of "Continuous-Time Causal Inference With Marked Point Process
    Weights". In R that is ``coxph(Surv(start, stop, event) ~ ..., weights = w, cluster = id,
    ties = "breslow")`` on rows split at every outcome; here those rows are never built.

    Args:
        cohort: From ``build_cohort`` or ``as_cohort``, or rows that the latter accepts; or the
            result of ``point_process_weights``, to use those weights and their baseline.
        confounders, baseline, dose_terms, as_published: As in ``point_process_weights``.
        latency: In days with dates, and otherwise in the times' unit.
        weighting: ``"truncated"`` and ``"projected"`` pass the stabilised weights through
            ``optimal_weights``, by deciles and literally, which brings confounding back.
        xi, per_risk_set: For those two: ξ (0.001), and whether to treat each risk set apart.

    A term without a finite estimate is NaN with a warning, or else stops the fit with its name.

    >>> from pyimpl import simulate_point_process
    >>> msm_coxph(simulate_point_process(2000, seed=1), confounders="x").estimates.names
    ('cumulative_1', 'cumulative_2')
    """
    latency = checks.number(latency, "latency", low=0)
    is_tempered = checks.choice(weighting, "weighting", WEIGHTINGS) in ("truncated", "projected")
    if not is_tempered and (xi is not None or checks.flag(per_risk_set, "per_risk_set")):
        raise ArgumentError("xi and per_risk_set need weighting='truncated' or 'projected'")
    xi = 0.001 if xi is None else checks.number(xi, "xi", low=0)
    cohort, weights = _weights(cohort, weighting, confounders, baseline, dose_terms, as_published)
    columns = baseline_columns(cohort, baseline) if weights is None else weights.baseline
    if not cohort.event.any() or len(cohort.ids) < 2:
        raise DataError("the model needs at least one outcome and two subjects")
    if weights is None or weighting == "none":
        stretches = Stretches.at_outcomes(cohort, Paths.flat(len(cohort.start)))
    else:
        stretches = Stretches.at_outcomes(cohort, weights.paths)
    at_risk = stretches.at_risk()
    check_work(int(at_risk.sum()) * is_tempered)

    names = (*columns.names, *cohort.exposure_names)
    with np.errstate(all="ignore"):
        changes = tempering(stretches, weighting, xi, checks.flag(per_risk_set, "per_risk_set"))
        segments = Segments(cohort, stretches, latency)
        sums = WeightedSums(
            segments, stretches.curves, changes, len(cohort.doses), tempered=is_tempered
        )
        means = sums.at_times(np.ones((1, len(segments.row)))).sum(axis=(0, 1)) / at_risk
        if not (np.isfinite(means) & (means > 0)).all():
            raise FitError("the weights overflow or vanish; simplify the confounders")
        times = stretches.times / cohort.clock.exposure_unit
        likelihood = OutcomeLikelihood(segments, sums, columns.values, times)
        maximum = maximize(likelihood.expand, np.zeros(len(names)), iter_max=50)
        if not maximum.converged:
            runaway = names[np.abs(maximum.coefficients).argmax()]
            raise FitError(f"the outcome model did not converge: too few outcomes inform {runaway}")
        influence = maximum.covariance @ likelihood.score_residuals(maximum.coefficients)
    if maximum.aliased[len(columns.names) :].all():
        raise DataError("exposure never differs within a risk set; check the doses and latency")
    warn_of_trouble(maximum, names, "the outcome model")
    spread = np.where(maximum.infinite, np.nan, likelihood.spread)
    fit = MsmFit(
        hazard_ratios(names, maximum, outer_sum(influence, segments.subject), spread),
        cohort,
        weights,
        weighting,
        latency,
        not maximum.infinite.any(),
        *map(frozen, (stretches.times, at_risk, means, changes[0])),
    )
    if weighting == "stabilized" and not 0.5 < fit.mean_weight < 2:
        message = f"the mean weight is {fit.mean_weight:.3g}, far from 1; see weights.summary()"
        warnings.warn(message, DataWarning, stacklevel=2)
    return fit


def _weights(
    given: Any,
    weighting: str,
    confounders: Terms | None,
    baseline: Terms | None,
    dose_terms: Terms | None,
    as_published: bool,
) -> tuple[Cohort, PointProcessWeights | None]:
    has_options = confounders is not None or dose_terms is not None or as_published
    if isinstance(given, PointProcessWeights):
        if has_options or baseline is not None:
            raise ArgumentError("these weights are already fitted, so their terms cannot be given")
        return given.cohort, given
    if confounders is None:
        if weighting != "none" or has_options:
            raise ArgumentError("name the confounders, or pass only weighting='none'")
        return as_cohort(given), None
    weights = point_process_weights(
        given,
        confounders=confounders,
        baseline=baseline,
        dose_terms=dose_terms,
        as_published=as_published,
    )
    return weights.cohort, weights
