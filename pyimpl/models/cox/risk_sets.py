"""Who is at risk at each event time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.design.frames import Floats, Integers
from pyimpl.errors import DataError
from pyimpl.models.cox import anchors

_TIME_TOLERANCE = float(np.sqrt(np.finfo(float).eps))
_SMALLEST_TIMES = 1e-4


class Ranges:
    """Ranges [first, last) of the positions 0 to ``size`` - 1. Values run along the last axis."""

    def __init__(self, first: Integers, last: Integers, size: int) -> None:
        self.first, self.last, self.size = first, last, size
        self._filed = anchors.arrange(first, last, size)

    def at_positions(self, values: Floats) -> Floats:
        """For each position, the sum of the values of the ranges that cover it."""
        totals = np.zeros((*values.shape[:-1], self.size))
        anchors.add_to_positions(*self._filed, _table(values), _table(totals))
        return totals

    def over_ranges(self, values: Floats) -> Floats:
        """For each range, the sum of the values of its positions."""
        totals = np.zeros((*values.shape[:-1], len(self.first)))
        anchors.sum_over_ranges(*self._filed, _table(values), _table(totals))
        return totals


def _table(values: Floats) -> Floats:
    table = np.ascontiguousarray(values if values.ndim == 2 else values[None])
    return table if table.flags.writeable else table.copy()


def dense_ranks(values: NDArray, *, timefix: bool = False) -> tuple[Integers, NDArray]:
    """Each value's place among the distinct values, and those values in order.

    ``timefix`` joins neighbours that differ by rounding error, as R's ``aeqSurv`` does.
    """
    order = values.argsort()
    ordered = values[order]
    is_new = np.ones(len(values), dtype=bool)
    np.greater(ordered[1:], ordered[:-1], out=is_new[1:])
    if timefix:
        gaps = np.diff(ordered)
        size = np.abs(ordered[is_new]).mean()
        if size < _SMALLEST_TIMES and (is_new[1:] & (gaps <= _TIME_TOLERANCE)).any():
            raise DataError(
                "the times are so small that timefix would join distinct ones; "
                "use a finer unit, or pass timefix=False"
            )
        is_new[1:] = gaps > _TIME_TOLERANCE * max(1.0, size)
    ranks, places = np.empty(len(values), dtype=np.int64), is_new.astype(np.int64)
    places[:1] = 0
    ranks[order] = places.cumsum(out=places)
    return ranks, ordered[is_new]


def _ranks_of_ends(start: Floats | None, stop: Floats, timefix: bool) -> tuple[Integers, Floats]:
    """``dense_ranks`` of the stops and then the starts. Most starts repeat the stop before."""
    if start is None:
        return dense_ranks(stop, timefix=timefix)
    rows, fresh = len(stop), np.flatnonzero(start != np.append(np.nan, stop[:-1]))
    found, distinct = dense_ranks(np.concatenate([stop, start[fresh]]), timefix=timefix)
    ranks = np.concatenate([found[:rows], [0], found[: rows - 1]])
    ranks[rows + fresh] = found[rows:]
    return ranks, distinct


class RiskSets(Ranges):
    """Rows (start, stop] as ranges of the event times, which are listed stratum by stratum.

    Attributes:
        times, time_strata: The distinct event times, and the stratum of each.
        cases: The rows that end in an event, in the order of ``times``.
        case_times: Each case's position in ``times``.
        stop: Each row's end, after ``timefix``.
    """

    def __init__(
        self,
        start: Floats | None,
        stop: Floats,
        event: NDArray[np.bool_],
        strata: Integers | None = None,
        *,
        timefix: bool = False,
    ) -> None:
        rows = len(stop)
        ranks, distinct = _ranks_of_ends(start, stop, timefix)
        self.stop: Floats = distinct[ranks[:rows]] if timefix else stop
        if start is not None and (ranks[rows:] == ranks[:rows]).any():
            raise DataError(
                "an interval is no longer than rounding error; drop it, or pass timefix=False"
            )
        if strata is not None:
            ranks, distinct = dense_ranks(ranks + np.resize(strata, len(ranks)) * len(distinct))
        cases = event.nonzero()[0]
        is_event_time = np.zeros(len(distinct), dtype=bool)
        is_event_time[ranks[cases]] = True
        passed = is_event_time.cumsum()[ranks]
        last = passed[:rows]

        self.cases = cases[last[cases].argsort()]
        self.case_times = last[self.cases] - 1
        size = int(np.count_nonzero(is_event_time))
        self.times = np.empty(size)
        self.times[self.case_times] = self.stop[self.cases]
        self.time_strata = np.zeros(size, dtype=np.int64)
        first = np.zeros(rows, dtype=np.int64) if start is None else passed[rows:]
        if strata is not None:
            self.time_strata[self.case_times] = strata[self.cases]
            if start is None:
                first = self.time_strata.searchsorted(np.arange(strata.max() + 1))[strata]
        super().__init__(first, last, size)

    def covering(self, start: Floats, stop: Floats, strata: Integers) -> Ranges:
        """Other intervals (start, stop], as ranges of their strata's event times."""
        keys = lexical(self.time_strata, self.times)
        first, last = (keys.searchsorted(lexical(strata, end), "right") for end in (start, stop))
        return Ranges(first, last, self.size)


def lexical(groups: Integers, times: Floats) -> NDArray[np.complex128]:
    """Keys that sort and search by group, then by time: numpy orders complex numbers so."""
    keys = np.empty(len(groups), dtype=np.complex128)
    keys.real, keys.imag = groups, times
    return keys
