"""Follow-up cut where a weight's line or the lagged dose changes, and weighted sums over it."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pyimpl.design.frames import Floats, Integers
from pyimpl.errors import LimitError
from pyimpl.models.cox.risk_sets import Ranges
from pyimpl.msm import streaming
from pyimpl.msm.cohort import Cohort
from pyimpl.msm.lookup import count_up_to, key_ranks
from pyimpl.msm.paths import Stretches, coverage

MAX_WEIGHTS = 20_000_000_000
# Levels that differ by less than this can share a curve without overflow.
_LEVEL_BAND = 100.0


def check_work(weights: int) -> None:
    """Refuse a fit whose every pass would evaluate too many weights."""
    if weights > MAX_WEIGHTS:
        raise LimitError(
            f"each iteration would evaluate {weights:,} weights, past the limit of "
            f"{MAX_WEIGHTS:,}; round the times, or use stabilized weights of categorical covariates"
        )


class Segments:
    """Ranges [first, last) of outcome times over which exposure is linear in time.

    Attributes:
        row, subject: Where each lies in the cohort.
        dose: The dose ``latency`` earlier, whose exposure is therefore rising.
        exposure: Active doses by segments, at each one's last time.
        cases: The segment that ends in each outcome, in order of time.
    """

    def __init__(self, cohort: Cohort, stretches: Stretches, latency: float) -> None:
        times, width = stretches.times, len(stretches.times) + 1
        offsets = cohort.subject[stretches.row] * width
        begins, ends = offsets + stretches.first, offsets + stretches.last
        spells = np.flatnonzero(
            np.diff(cohort.subject * len(cohort.doses) + cohort.dose, prepend=-1)
        )
        switches = cohort.subject[spells] * width
        switches += count_up_to(times, cohort.start[spells] + latency)

        cuts = np.sort(np.concatenate([begins, switches]), kind="stable")
        stretch = begins.searchsorted(cuts, "right") - 1
        until = np.minimum(np.append(cuts[1:], ends[-1]), ends[stretch])
        kept = ((stretch >= 0) & (cuts < until)).nonzero()[0]
        cuts, until, stretch = cuts[kept], until[kept], stretch[kept]
        self.row, self.lines = stretches.row[stretch], stretches.lines.take(stretch, axis=1)
        self.subject = cohort.subject[self.row]
        self.first, self.last = cuts - offsets[stretch], until - offsets[stretch]

        spell = switches.searchsorted(cuts, "right") - 1
        source = spells[spell]
        has_begun = (spell >= 0) & (cohort.subject[source] == self.subject)
        last_times = times[self.last - 1]
        self.dose = cohort.dose[source] * has_begun
        self.exposure = cohort.exposure_within(source, last_times - latency) * has_begun
        cases = (cohort.event[self.row] & (cohort.stop[self.row] == last_times)).nonzero()[0]
        self.cases = cases[self.last[cases].argsort()]


class WeightedSums:
    """Sums of weight × value between segments and outcome times, kept apart by lagged dose.

    Segments with the same dose and relative risks have weights in a fixed ratio. Each such group
    is summed into disjoint pieces, so a weight is evaluated once per group and time. Tempered
    weights are in a fixed ratio only where they are equal.
    """

    def __init__(
        self, segments: Segments, curves: Floats, changes: Floats, doses: int, *, tempered: bool
    ) -> None:
        self.curves, self.doses = np.concatenate([curves[1:], changes]), doses
        lines = segments.lines.copy()
        if not tempered:
            lines[0] = np.round(lines[0] / _LEVEL_BAND) * _LEVEL_BAND
        self.ratios = np.exp(segments.lines[0] - lines[0])
        group = segments.dose
        for line in lines + 0.0:
            if line.min() < line.max():
                codes, distinct = pd.factorize(line)
                group = pd.factorize(group * len(distinct) + codes)[0]

        offsets = group * (curves.shape[1] + 1)
        keys = np.concatenate([offsets + segments.first, offsets + segments.last])
        ranks, edges = key_ranks(keys)
        self.ranges = Ranges(ranks[: len(group)], ranks[len(group) :], len(edges))
        is_covered = coverage(self.ranges.first, self.ranges.last, len(edges) - 1) > 0
        member = np.zeros(group.max() + 1, dtype=np.int64)
        member[group] = np.arange(len(group))
        owner, position = np.divmod(edges, curves.shape[1] + 1)
        last = position.copy()
        last[:-1][is_covered] = position[1:][is_covered]
        check_work(int((last - position).sum()))
        self.spans = np.array([position, last, segments.dose[member[owner]]])
        self.lines = lines.take(member[owner], axis=1)

    def at_times(self, values: Floats) -> Floats:
        """From values by segments to doses by values by times."""
        totals = np.zeros((self.doses, len(values), self.curves.shape[1]))
        of_pieces = self.ranges.at_positions(values * self.ratios)
        streaming.add_to_times(self.spans, self.lines, self.curves, of_pieces, totals)
        return totals

    def over_times(self, values: Floats) -> Floats:
        """From doses by values by times to values by segments."""
        totals = np.empty((values.shape[1], self.ranges.size))
        values = np.ascontiguousarray(values)
        streaming.sum_over_times(self.spans, self.lines, self.curves, values, totals)
        return self.ranges.over_ranges(totals) * self.ratios

    def weights(self, lines: Floats, times: Integers) -> Floats:
        """The weight of each line at its own outcome time."""
        observed, experimental, limit, scale, floor = self.curves.take(times, axis=1)
        stabilized = np.exp(lines[0] + lines[1] * observed + lines[2] * experimental)
        return floor + scale * np.minimum(stabilized, limit)
