"""The weighted Andersen-Gill likelihood of outcomes given cumulative exposure.

On a segment the covariates are z(t) = a + b t, where b depends only on the lagged dose. So the
relative risk is exp(θ'a), the segment's own, times exp(θ'b t), which a whole dose shares.
"""

from __future__ import annotations

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.models.cox.likelihood import standardize
from pyimpl.models.newton import Expansion
from pyimpl.msm.segments import Segments, WeightedSums


class OutcomeLikelihood:
    """Breslow's partial likelihood, in standardised coefficients: baseline terms, then doses."""

    def __init__(
        self, segments: Segments, sums: WeightedSums, baseline: Floats, times: Floats
    ) -> None:
        """``baseline`` is terms by rows of the cohort; ``times`` are in units of exposure."""
        self.segments, self.sums = segments, sums
        self.times = times - (times[0] + times[-1]) / 2
        at_ends = np.concatenate([baseline.take(segments.row, axis=1), segments.exposure])
        at_ends, _, self.spread = standardize(at_ends)
        self.slopes = np.zeros((sums.doses, len(at_ends)))
        self.slopes[1:, len(baseline) :] = np.diag(1 / self.spread[len(baseline) :])
        rises = self.slopes.T.take(segments.dose, axis=1) * self.times[segments.last - 1]
        self.intercepts = at_ends - rises

        cases = segments.cases
        self.case_times = segments.last[cases] - 1
        self.case_values = at_ends.take(cases, axis=1)
        self.case_weights = sums.weights(segments.lines.take(cases, axis=1), self.case_times)
        self.case_total = self.case_values @ self.case_weights
        self.event_weights = np.bincount(self.case_times, self.case_weights)

    def expand(self, coefficients: Floats) -> Expansion:
        own, shared, moments, totals, means = self._risk_sets(coefficients)
        increments = self.event_weights / totals
        expected = own * self.sums.over_times((shared * increments)[:, None])[0]
        # The sum of z z' over risk sets, in its parts a a', a b' t and b b' t².
        squares = (self.intercepts * expected) @ self.intercepts.T
        squares += (self.slopes.T * (moments[:, 0] @ (increments * self.times**2))) @ self.slopes
        cross = (moments[:, 1:] @ (increments * self.times)).T @ self.slopes
        weighted_means = means * self.event_weights
        return Expansion(
            float(coefficients @ self.case_total - self.event_weights @ np.log(totals)),
            self.case_total - weighted_means.sum(axis=1),
            squares + cross + cross.T - weighted_means @ means.T,
            squares.diagonal(),
        )

    def score_residuals(self, coefficients: Floats) -> Floats:
        """Terms by segments: the integral of weight × (z - mean z) against the martingale."""
        own, shared, _, totals, means = self._risk_sets(coefficients)
        integrands = np.ones((len(shared), len(means) + 1, len(totals)))
        integrands[:, 1:] = self.slopes[:, :, None] * self.times - means
        integrands *= (shared * (self.event_weights / totals))[:, None]
        integrals = self.sums.over_times(integrands)
        residuals = -own * (self.intercepts * integrals[0] + integrals[1:])
        observed = self.case_values - means.take(self.case_times, axis=1)
        residuals[:, self.segments.cases] += self.case_weights * observed
        return residuals

    def _risk_sets(self, coefficients: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The two factors of risk; its sums of 1 and a by dose; and its total and mean z."""
        own = np.exp(coefficients @ self.intercepts)
        shared = np.exp((self.slopes @ coefficients)[:, None] * self.times)
        moments = self.sums.at_times(np.concatenate([own[None], own * self.intercepts]))
        moments *= shared[:, None]
        sums = moments.sum(axis=0)
        means = (sums[1:] + (self.slopes.T @ moments[:, 0]) * self.times) / sums[0]
        return own, shared, moments, sums[0], means
