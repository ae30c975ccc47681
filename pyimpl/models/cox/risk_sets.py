"""Who is at risk at each event time."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.design.frames import Floats, Integers
from pyimpl.errors import DataError
from pyimpl.models.cox import anchors

_TIME_TOLERANCE = float(np.sqrt(np.finfo(float).eps))
_SMALLEST_TIMES = 1e-4


class Ranges:
    """Ranges [first, last) of the positions 0 to ``size`` - 1. Values run along the last axis."""

    def __init__(self, first: Integers, last: Integers, size: int) -> None:
        self.first, self.last, self.size = first, last, size
        self.filing = anchors.file_ranges(first, last, size)

    def filed(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values by range along the first axis, in filed order."""
        arranged = np.empty(values.shape, values.dtype)
        arranged[self.filing.places] = values
        return arranged

    def at_positions(self, values: Floats) -> Floats:
        """For each position, the sum of the values of the ranges that cover it."""
        table = self.filed(np.atleast_2d(values).T)
        totals, scratch = np.zeros((2, self.size, table.shape[1]))
        anchors.add_to_positions(self.filing, table, np.ones(len(table)), totals, scratch)
        return np.ascontiguousarray(totals.T).reshape(*values.shape[:-1], self.size)

    def over_ranges(self, values: Floats) -> Floats:
        """For each range, the sum of the values of its positions."""
        table = np.array(np.atleast_2d(values).T, order="C")
        totals = np.empty((len(self.first), table.shape[1]))
        anchors.sum_over_ranges(self.filing, table, totals, np.empty_like(table))
        found = np.ascontiguousarray(totals.take(self.filing.places, axis=0).T)
        return found.reshape(*values.shape[:-1], len(self.first))


def dense_ranks(values: NDArray[Any], *, timefix: bool = False) -> tuple[Integers, NDArray[Any]]:
    """Each value's place among the distinct values, and those values in order.

    ``timefix`` joins neighbours that differ by rounding error, as R's ``aeqSurv`` does.
    """
    order = values.argsort()
    ordered = values.take(order)
    is_new = np.ones(len(values), dtype=bool)
    np.greater(ordered[1:], ordered[:-1], out=is_new[1:])
    distinct = ordered.compress(is_new)
    if timefix:
        size = np.abs(distinct).sum() / len(distinct)
        apart = distinct[1:] - distinct[:-1] > _TIME_TOLERANCE * max(1.0, size)
        if not apart.all():
            if size < _SMALLEST_TIMES:
                raise DataError(
                    "the times are so small that timefix would join distinct ones; "
                    "use a finer unit, or pass timefix=False"
                )
            is_new[is_new.nonzero()[0][1:]] = apart
            distinct = ordered.compress(is_new)
    ranks = np.empty(len(values), dtype=np.int64)
    _count_off(order, is_new, ranks)
    return ranks, distinct


@kernel(allocates=False)
def _count_off(order: Integers, is_new: NDArray[np.bool_], ranks: Integers) -> None:
    rank = -1
    for k in range(len(order)):
        rank += is_new[k]
        ranks[np.uint64(order[k])] = rank


def _ranks_of_ends(start: Floats | None, stop: Floats, timefix: bool) -> tuple[Integers, Floats]:
    """``dense_ranks`` of the stops and then the starts."""
    if start is None:
        return dense_ranks(stop, timefix=timefix)
    rows, repeats = len(stop), start[1:] == stop[:-1]
    if np.count_nonzero(repeats) < rows / 4:
        return dense_ranks(np.concatenate([stop, start]), timefix=timefix)
    # In split follow-up most starts repeat the stop before, and need no sorting.
    fresh = np.concatenate([[True], ~repeats]).nonzero()[0]
    found, distinct = dense_ranks(np.concatenate([stop, start[fresh]]), timefix=timefix)
    ranks = np.concatenate([found[:rows], [0], found[: rows - 1]])
    ranks[rows + fresh] = found[rows:]
    return ranks, distinct


class RiskSets(Ranges):
    """Rows (start, stop] as ranges of the event times, which are listed stratum by stratum.

    Attributes:
        times, time_strata: The distinct event times, and the stratum of each.
        event: Whether each row ends in an event.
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
        self.event = event
        self.stop: Floats = distinct.take(ranks[:rows]) if timefix else stop
        if start is not None and (ranks[rows:] == ranks[:rows]).any():
            raise DataError(
                "an interval is no longer than rounding error; drop it, or pass timefix=False"
            )
        count, keys = len(distinct), None
        if strata is not None:
            ranks, keys = dense_ranks(ranks + np.resize(strata, len(ranks)) * count)
        is_event_time = np.zeros(count if keys is None else len(keys), dtype=bool)
        is_event_time[ranks[:rows].compress(event)] = True
        at = is_event_time.nonzero()[0]
        self.time_strata, at = np.divmod(at if keys is None else keys[at], count)
        self.times: Floats = distinct[at]
        passed = is_event_time.cumsum().take(ranks)
        if start is not None:
            first = passed[rows:]
        elif strata is None:
            first = np.zeros(rows, dtype=np.int64)
        else:
            first = self.time_strata.searchsorted(np.arange(strata.max() + 1))[strata]
        super().__init__(first, passed[:rows], len(at))

    @cached_property
    def cases(self) -> Integers:
        """The rows that end in an event, in the order of ``times``."""
        cases = self.event.nonzero()[0]
        return cases[self.last[cases].argsort()]

    @cached_property
    def case_times(self) -> Integers:
        """Each case's position in ``times``."""
        return self.last[self.cases] - 1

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
