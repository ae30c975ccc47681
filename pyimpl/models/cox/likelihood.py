"""Cox's partial likelihood, on arrays whose last axis runs over rows or times."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pyimpl.design.frames import Floats, Integers
from pyimpl.estimates import read_only
from pyimpl.models.cox import sums
from pyimpl.models.cox.risk_sets import RiskSets
from pyimpl.models.newton import Expansion, Maximum, maximize


def standardize(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns less their mean and over their standard deviation; then those two."""
    centre, spread = sums.centre_and_spread(read_only(columns))
    centred = np.subtract(columns, centre[:, None], order="C")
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
        self.risk_sets, self.weights = risk_sets, weights
        filing, columns = risk_sets.filing, read_only(columns)
        self.centre, self.spread = sums.centre_and_spread(columns)
        self.offset_centre = 0.0 if offset is None else float(offset.mean())
        x = np.empty((columns.shape[1], len(columns) + 1))
        sums.file_columns(columns, self.centre, self.spread, filing.places, x)
        prior = np.ones(len(x)) if weights is None else risk_sets.filed(weights)
        cases = risk_sets.filed(risk_sets.event).nonzero()[0]
        times = filing.ends[:, 1].take(cases).astype(np.intp)
        self.rows = sums.Rows(
            x,
            prior,
            np.empty(0) if offset is None else risk_sets.filed(offset - self.offset_centre),
            cases,
            np.bincount(times) if efron else np.ones(risk_sets.size, np.int64),
            np.bincount(times, prior.take(cases)).astype(np.float64, copy=False),
        )
        self._latest: tuple[bytes, Hazard] | None = None

    def maximize(self, start: Floats | None = None, **control: Any) -> Maximum:
        """The maximum, in standardised coefficients. ``start`` is on the data's scale."""
        scaled = np.zeros(len(self.spread)) if start is None else start * self.spread
        return maximize(lambda at: self.hazard(at).expansion, scaled, **control)

    def hazard(self, coefficients: Floats) -> Hazard:
        """The risk sets' sums at standardised coefficients."""
        latest = self._latest
        if latest is None or latest[0] != coefficients.tobytes():
            # Letting go of the old sums first lets the new ones have their memory.
            self._latest = latest = None
            latest = coefficients.tobytes(), Hazard(self.risk_sets, self.rows, coefficients)
            self._latest = latest
        return latest[1]


class Hazard:
    """The fitted model at given coefficients, relative to a row at the columns' centre."""

    def __init__(self, risk_sets: RiskSets, rows: sums.Rows, coefficients: Floats) -> None:
        self.risk_sets, self._rows = risk_sets, rows
        count, by_time = len(rows.x), (risk_sets.size, rows.x.shape[1])
        self._sums = sums.Sums(
            np.empty(count),
            np.empty(count),
            np.zeros(by_time),
            np.zeros(by_time),
            np.empty((sums.SCATTER + 1, risk_sets.size)),
        )
        self.expansion = Expansion(
            *sums.expand(risk_sets.filing, rows, coefficients.copy(), self._sums, np.empty(count))
        )

    @cached_property
    def risk(self) -> Floats:
        """Each row's relative risk."""
        return self._sums.risk.take(self.risk_sets.filing.places)

    @cached_property
    def exposure(self) -> Floats:
        """The baseline hazard that each row lives through."""
        return self._sums.exposure.take(self.risk_sets.filing.places)

    @property
    def increments(self) -> Floats:
        """The rise in the baseline hazard at each event time."""
        return self._sums.rates[sums.RISE]

    def increment_moments(self) -> Floats:
        """Per time, the rise in the hazard: over the total risk, alone, and times the mean x."""
        _, _, means, gaps, rates = self._sums
        drift = rates[sums.RISE] * means.T + rates[sums.TILTED_RISE] * gaps.T
        return np.vstack([rates[sums.NOISE], drift])

    def martingale(self) -> Floats:
        """Observed less expected events."""
        return self.risk_sets.event - self.risk * self.exposure

    def schoenfeld(self) -> Floats:
        """Each case's columns less the mean of its risk set."""
        risk_sets = self.risk_sets
        own = self._rows.x[risk_sets.filing.places[risk_sets.cases]]
        return (own - self._sums.means[risk_sets.case_times]).T[1:]

    def score_residuals(
        self, weights: Floats | None = None, groups: Integers | None = None
    ) -> Floats:
        """Each row's integral of (x - mean x) against its martingale; or each group's total."""
        filing, (count, width) = self.risk_sets.filing, self._rows.x.shape
        residuals = np.empty((count, width))
        sums.fill_score_residuals(filing, self._rows, self._sums, residuals)
        factors = read_only(np.ones(count) if weights is None else weights)
        groups = read_only(np.arange(count) if groups is None else groups, np.int64)
        totals = np.zeros((groups.max() + 1, width - 1))
        sums.add_by_group(residuals, factors, filing.places, groups, totals)
        return totals.T
