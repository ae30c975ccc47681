"""Cox's partial likelihood, on arrays whose last axis runs over rows or times.

At an event time with d tied cases, Efron's approximation takes d steps. Step j = 0 ... d - 1
has the cases' mean weight, and leaves a share j / d of each case out of the risk set.
Breslow's is one step with their total weight.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyimpl.design.frames import Floats, Integers
from pyimpl.models.cox.risk_sets import RiskSets
from pyimpl.models.newton import Expansion, Maximum, maximize


class Steps:
    """The steps of the baseline hazard, for cases listed in order of their event ``times``."""

    def __init__(self, times: Integers, weights: Floats, *, efron: bool) -> None:
        ties = np.bincount(times)
        self.begins = ties.cumsum() - ties
        self.total_weights = np.bincount(times, weights).astype(np.float64, copy=False)
        self.are_shared = efron and len(ties) < len(times)
        self.times = times
        self.weights = self.total_weights
        if self.are_shared:
            self.weights = (self.total_weights / ties)[times]
            self.left_out = (np.arange(len(times)) - self.begins[times]) / ties[times]

    def per_time(self, values: Floats) -> Floats:
        """Sum over each time's steps."""
        return np.add.reduceat(values, self.begins, axis=-1) if self.are_shared else values


def standardize(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns less their mean and over their standard deviation; then those two."""
    centre = columns.mean(axis=1)
    centred = np.subtract(columns, centre[:, None], order="C")
    spread = np.sqrt(np.einsum("ij,ij->i", centred, centred) / columns.shape[1])
    spread[spread == 0] = 1.0
    centred /= spread[:, None]
    return centred, centre, spread


class PartialLikelihood:
    """The likelihood of ``columns`` (terms by rows). It works on them standardised."""

    def __init__(
        self,
        risk_sets: RiskSets,
        columns: Floats,
        weights: Floats | None = None,
        offset: Floats | None = None,
        *,
        efron: bool = True,
    ) -> None:
        cases = risk_sets.cases
        self.risk_sets, self.weights = risk_sets, weights
        self.columns, self.centre, self.spread = standardize(columns)
        self.offset_centre = 0.0 if offset is None else float(offset.mean())
        self.offset = None if offset is None else offset - self.offset_centre
        self.case_weights = np.ones(len(cases)) if weights is None else weights[cases]
        self.case_total = self.columns.take(cases, axis=1) @ self.case_weights
        self.steps = Steps(risk_sets.case_times, self.case_weights, efron=efron)
        self._latest: tuple[Floats, Hazard] | None = None

    def maximize(self, start: Floats | None = None, **control: Any) -> Maximum:
        """The maximum, in standardised coefficients. ``start`` is on the data's scale."""
        scaled = np.zeros(len(self.spread)) if start is None else start * self.spread
        return maximize(self.expand, scaled, **control)

    def hazard(self, coefficients: Floats) -> Hazard:
        """The risk sets' sums at standardised coefficients."""
        if self._latest is None or not (self._latest[0] == coefficients).all():
            self._latest = coefficients, Hazard(self, coefficients)
        return self._latest[1]

    def expand(self, coefficients: Floats) -> Expansion:
        """The information is Σ_rows w r Λ x x' - Σ_steps w m m', where m is the mean x at risk."""
        hazard, step_weights = self.hazard(coefficients), self.steps.weights
        raw = (self.columns * (hazard.weighted_risk * hazard.exposure)) @ self.columns.T
        weighted_means = hazard.means * step_weights
        return Expansion(
            hazard.loglik,
            self.case_total - weighted_means.sum(axis=1),
            raw - weighted_means @ hazard.means.T,
            raw.diagonal(),
        )


class Hazard:
    """The fitted model at given coefficients, relative to a row at the columns' centre.

    Attributes:
        risk: Each row's relative risk.
        totals, means, increments: Per step, the weighted risk and mean columns of the risk set,
            and the rise in the baseline hazard.
        exposure: The baseline hazard that each row lives through.
    """

    def __init__(self, likelihood: PartialLikelihood, coefficients: Floats) -> None:
        self.risk_sets, self.steps = risk_sets, steps = likelihood.risk_sets, likelihood.steps
        self.columns = likelihood.columns
        predictor = coefficients @ self.columns
        if likelihood.offset is not None:
            predictor += likelihood.offset
        self.risk = np.exp(predictor)
        weights = likelihood.weights
        self.weighted_risk = self.risk if weights is None else self.risk * weights
        moments = np.empty((len(coefficients) + 1, len(predictor)))
        moments[0] = self.weighted_risk
        np.multiply(self.columns, self.weighted_risk, out=moments[1:])
        sums = risk_sets.at_positions(moments)
        if steps.are_shared:
            of_cases = steps.per_time(moments.take(risk_sets.cases, axis=1))
            sums = sums.take(steps.times, axis=1)
            sums -= steps.left_out * of_cases.take(steps.times, axis=1)
        self.totals = sums[0]
        self.means = sums[1:] / self.totals
        self.increments = steps.weights / self.totals
        self.exposure = self.lived_through(self.increments)
        self.loglik = float(
            likelihood.case_weights @ predictor[risk_sets.cases]
            - steps.weights @ np.log(self.totals)
        )

    def lived_through(self, values: Floats) -> Floats:
        """Per row, the sum of the steps' values, by the share of it that is at risk in each."""
        totals = self.risk_sets.over_ranges(self.steps.per_time(values))
        if self.steps.are_shared:
            spared = self.steps.per_time(values * self.steps.left_out)
            totals[..., self.risk_sets.cases] -= spared.take(self.steps.times, axis=-1)
        return totals

    def martingale(self) -> Floats:
        """Observed less expected events."""
        residuals = -self.risk * self.exposure
        residuals[self.risk_sets.cases] += 1
        return residuals

    def schoenfeld(self) -> Floats:
        """Each case's columns less the mean of its risk set."""
        means = self.steps.per_time(self.means * self.steps.weights) / self.steps.total_weights
        own = self.columns.take(self.risk_sets.cases, axis=1)
        return own - means.take(self.risk_sets.case_times, axis=1)

    def score_residuals(self) -> Floats:
        """Each row's integral of (x - mean x) against its martingale."""
        residuals = self.lived_through(self.means * self.increments)
        residuals -= self.columns * self.exposure
        residuals *= self.risk
        residuals[:, self.risk_sets.cases] += self.schoenfeld()
        return residuals
