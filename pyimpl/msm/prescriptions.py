"""From prescriptions to the dose that a subject is on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pyimpl.design.frames import Floats, Integers
from pyimpl.models.cox.risk_sets import lexical
from pyimpl.msm.cohort import Flags

OVERLAP_RULES = ("latest", "extend", "highest", "error")


@dataclass(frozen=True)
class Supplies:
    """Intervals (start, stop] on a dose; doses are numbered from 1 in rising order."""

    subject: Integers
    start: Floats
    stop: Floats
    dose: Integers

    def in_order(self) -> Supplies:
        """By subject and start. Of those that start together, the highest and longest is last."""
        order = np.lexsort((self.stop, self.dose, self.start, self.subject))
        return Supplies(*(values[order] for values in vars(self).values()))

    def overlap_next(self) -> Flags:
        """Which supplies, ``in_order``, are still running when the subject's next one starts."""
        return self._next_start() < self.stop

    def queued(self) -> Supplies:
        """Make each refill of the same dose wait until the one before it is used up."""
        switches = (np.diff(self.subject, prepend=-1) != 0) | (np.diff(self.dose, prepend=-1) != 0)
        run, length = switches.cumsum(), self.stop - self.start
        supplied = pd.Series(length).groupby(run).cumsum()
        delay = (self.start - (supplied - length)).groupby(run).cummax()
        return replace(self, stop=(supplied + delay).to_numpy())

    def superseded(self) -> Supplies:
        """End each supply when the subject's next one starts."""
        return replace(self, stop=np.minimum(self.stop, self._next_start()))

    def dose_after(self, subject: Integers, times: Floats) -> Integers:
        """The highest dose in force just after each moment; 0 where there is none."""
        moments, doses = lexical(subject, times), np.zeros(len(times), dtype=np.int64)
        for dose in np.unique(self.dose):
            of_dose = self.dose == dose
            begun, ended = (
                np.sort(lexical(self.subject, ends)[of_dose]).searchsorted(moments, "right")
                for ends in (self.start, self.stop)
            )
            doses[begun > ended] = dose
        return doses

    def _next_start(self) -> Floats:
        following = np.full(len(self.start), np.inf)
        same = self.subject[1:] == self.subject[:-1]
        following[:-1][same] = self.start[1:][same]
        return following
