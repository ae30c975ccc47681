"""Weights as functions of time, held without a table of subjects by times.

While a subject's covariates and dose stay the same, the log weight is
level + r_O Λ_O(t) - r_E Λ_E(t): three numbers of the subject's times three shared curves.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyimpl.design.frames import Floats, Integers
from pyimpl.msm.cohort import Cohort
from pyimpl.msm.lookup import count_up_to


@dataclass(frozen=True)
class Paths:
    """Each row's log weight.

    Attributes:
        lines: Level, r_O and -r_E, by rows.
        jumps: What the visit that ends a row adds.
        times: The visit times.
        curves: 1, Λ_O and Λ_E, before the first visit time and then at each.
    """

    lines: Floats
    jumps: Floats
    times: Floats
    curves: Floats

    @classmethod
    def flat(cls, rows: int) -> Paths:
        """Weights of 1."""
        return cls(np.zeros((3, rows)), np.zeros(rows), np.empty(0), np.ones((3, 1)))

    def curves_at(self, times: Floats) -> Floats:
        return self.curves.take(self.times.searchsorted(times, "right"), axis=1)


@dataclass(frozen=True)
class Stretches:
    """Ranges [first, last) of the outcome ``times`` over which a subject's ``lines`` are fixed.

    They are in order of subject and time, and cover exactly the risk sets.
    """

    times: Floats
    curves: Floats
    row: Integers
    first: Integers
    last: Integers
    lines: Floats

    @classmethod
    def at_outcomes(cls, cohort: Cohort, paths: Paths) -> Stretches:
        """A visit at an outcome time counts in that risk set, so it gets a stretch of its own."""
        times = np.unique(cohort.stop[cohort.event])
        last = count_up_to(times, cohort.stop)
        first, entries = np.roll(last, 1), np.flatnonzero(np.diff(cohort.subject, prepend=-1))
        first[entries] = count_up_to(times, cohort.start[entries])
        jumps_in_time = (paths.jumps != 0) & (times[last - 1] == cohort.stop)
        edges = np.column_stack([first, last - jumps_in_time, last])
        row, part = ((edges[:, :-1] < edges[:, 1:]) & cohort.at_risk[:, None]).nonzero()
        lines = paths.lines.take(row, axis=1)
        lines[0] += part * paths.jumps[row]
        return cls(
            times, paths.curves_at(times), row, edges[row, part], edges[row, part + 1], lines
        )

    def at_risk(self) -> Integers:
        """The size of each risk set."""
        return coverage(self.first, self.last, len(self.times))


def coverage(first: Integers, last: Integers, size: int) -> Integers:
    """How many of the ranges [first, last) hold each of the positions 0 to ``size`` - 1."""
    change = np.bincount(first, minlength=size + 1) - np.bincount(last, minlength=size + 1)
    return change.cumsum()[:-1]
