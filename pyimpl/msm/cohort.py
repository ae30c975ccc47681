"""A cohort as counting-process rows, and its cumulative exposure to each dose."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.frames import Floats, Integers
from pyimpl.design.levels import coded, label
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError
from pyimpl.estimates import Displayed
from pyimpl.models.cox.risk_sets import lexical
from pyimpl.msm.clock import Clock

Flags = NDArray[np.bool_]
NO_DOSE = "none"
MAX_DOSES = 50


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Displayed):
    """Rows (start, stop] that tile each subject's follow-up, by subject and then by time.

    Attributes:
        rows: The rows with their covariates. The arrays below hold what the methods read.
        doses: The levels that ``dose`` and ``new_dose`` index. The first is no treatment.
        subject: Each row's position in ``ids``.
        new_dose: The dose set by the visit that ends a row, or -1.
        at_risk: Whether an outcome can occur during the row.
        dropped: Counts of the records that were left out, by reason.
    """

    rows: pd.DataFrame
    ids: pd.Index
    doses: tuple[Any, ...]
    clock: Clock
    subject: Integers
    start: Floats
    stop: Floats
    dose: Integers
    new_dose: Integers
    visit: Flags
    event: Flags
    at_risk: Flags
    dropped: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray):
                vars(self)[name] = own = value.copy()
                own.flags.writeable = False

    @property
    def exposure_names(self) -> list[str]:
        return [f"cumulative_{label(dose)}" for dose in self.doses[1:]]

    def exposure(self, latency: float = 0.0) -> pd.DataFrame:
        """At each row's end, the time spent on each dose from entry up to ``latency`` before.

        With dates, ``latency`` is in days and the exposure in years.
        """
        lagged = self.stop - checks.number(latency, "latency", low=0)
        row = lexical(self.subject, self.start).searchsorted(lexical(self.subject, lagged)) - 1
        amounts = self.exposure_within(row, lagged)
        amounts[:, (row < 0) | (self.subject[row] != self.subject)] = 0.0
        ends = {"id": self.ids[self.subject], "stop": self.stop}
        return pd.DataFrame(ends | dict(zip(self.exposure_names, amounts, strict=True)))

    def exposure_within(self, row: Integers, times: Floats) -> Floats:
        """Active doses by times: the exposure up to each time, if the row's dose holds to then."""
        on_dose = self.dose == np.arange(1, len(self.doses))[:, None]
        earlier = self.sum_of_earlier(on_dose * (self.stop - self.start)).take(row, axis=1)
        since = on_dose.take(row, axis=1) * (times - self.start[row])
        return (earlier + since) / self.clock.exposure_unit

    def sum_of_earlier(self, values: Floats) -> Floats:
        """Along the last axis, the sum over the subject's earlier rows."""
        totals = np.zeros(values.shape)
        np.cumsum(values[..., :-1], axis=-1, out=totals[..., 1:])
        rows_each = np.bincount(self.subject)
        totals -= totals.take(rows_each.cumsum() - rows_each, axis=-1).repeat(rows_each, axis=-1)
        return totals

    def _heading(self) -> str:
        return f"Cohort of {len(self.ids):,} subjects in {len(self.start):,} rows"

    def _table(self) -> pd.DataFrame:
        def by_dose(values: NDArray[Any]) -> NDArray[Any]:
            return np.bincount(self.dose, values, len(self.doses))

        return pd.DataFrame(
            {
                "dose": list(map(label, self.doses)),
                "person_time": by_dose(self.stop - self.start) / self.clock.exposure_unit,
                "visits": by_dose(self.visit).astype(int),
                "outcomes": by_dose(self.event).astype(int),
            }
        )

    def _notes(self) -> Sequence[str]:
        notes = [f"Left out: {count:,} {reason}" for reason, count in self.dropped.items() if count]
        if self.clock.origin is not None:
            notes.append("Times are in days; person-time and exposure are in years")
        return notes


def as_cohort(rows: Any, *, id: str = "id", doses: Sequence[Any] | None = None) -> Cohort:
    """Check counting-process rows, in any order, and make a cohort of them.

    The columns are ``id``; ``start`` and ``stop``, as numbers or dates; the ``dose`` and the
    covariates that hold during the row; and ``visit`` and ``event``, 0 or 1 at its end. Optional
    are ``new_dose``, the dose that a visit sets (otherwise the next row's), and ``at_risk``,
    0 where no outcome can occur. ``doses`` lists the levels with no treatment first. By default
    that is ``"none"``, the lowest number, or the first of categories that were put in order.

    >>> rows = {"id": [7, 7], "start": [0, 2], "stop": [2, 5], "dose": [0, 1],
    ...         "visit": [1, 1], "event": [0, 1]}
    >>> as_cohort(rows).exposure(latency=1)["cumulative_1"].tolist()
    [0.0, 2.0]
    """
    if isinstance(rows, Cohort):
        if id != "id" or doses is not None:
            raise ArgumentError("this is already a cohort, so its id and doses cannot be given")
        return rows
    frame = frames.as_frame(rows, "rows")
    clock = Clock.starting_at(frame, "start")
    start, stop = (clock.read(frame, end, "rows") for end in ("start", "stop"))
    subject, ids = subject_codes(frame, id, "rows")
    same_subject = subject[1:] == subject[:-1]
    if (subject[1:] < subject[:-1]).any() or (same_subject & (start[1:] < start[:-1])).any():
        order = np.lexsort((start, subject))
        frame, start, stop, subject = frame.take(order), start[order], stop[order], subject[order]
    frame = frame.reset_index(drop=True)
    start = _joined(start, stop, subject)
    if clock.origin is not None:
        frame = frame.assign(start=start, stop=stop)

    def flags(name: str) -> Flags:
        return frames.binary(name, name, frame, both=False) == 1

    visit = flags("visit")
    held = frames.vector("dose", "dose", frame)
    chosen = frames.vector("new_dose", "new_dose", frame) if "new_dose" in frame else None
    levels = _levels(held, held if chosen is None else chosen[visit], doses)
    dose = dose_codes(held, levels, "dose")
    new_dose = np.full(len(dose), -1)
    if chosen is None:
        followed = (visit[:-1] & (subject[1:] == subject[:-1])).nonzero()[0]
        new_dose[followed] = dose[followed + 1]
    else:
        new_dose[visit] = dose_codes(chosen[visit], levels, "new_dose")
    at_risk = flags("at_risk") if "at_risk" in frame else np.ones(len(dose), dtype=bool)
    arrays = (subject, start, stop, dose, new_dose, visit, flags("event"), at_risk)
    cohort = Cohort(frame, ids, levels, clock, *arrays)
    _check_histories(cohort)
    return cohort


def subject_codes(table: pd.DataFrame, id: str, name: str) -> tuple[Integers, pd.Index]:
    """Each row's position among the distinct ids, and those ids."""
    codes, ids = pd.factorize(frames.vector(id, "id", table))
    if codes.min() < 0:
        raise DataError(f"{id!r} in {name} has {(codes < 0).sum()} missing values")
    return codes.astype(np.int64, copy=False), pd.Index(ids)


def checked_doses(doses: Sequence[Any]) -> tuple[Any, ...]:
    """Distinct levels: no treatment, then at least one dose."""
    levels = tuple(doses) if len(checks.shape(doses, "doses")) == 1 else ()
    if len(levels) > MAX_DOSES:
        raise LimitError(f"at most {MAX_DOSES} dose levels are allowed; group these {len(levels)}")
    if len(levels) < 2 or len(set(levels)) < len(levels):
        raise DataError(f"doses needs distinct levels, no treatment and then others; got {doses}")
    return levels


def dose_codes(values: Any, levels: tuple[Any, ...], name: str) -> Integers:
    """Each value's position among the levels."""
    codes, found = pd.factorize(values)
    if (codes < 0).any():
        raise DataError(f"{name} has {(codes < 0).sum()} missing values")
    if unknown := [dose for dose in found.tolist() if dose not in levels]:
        raise DataError(f"{name} holds {unknown[0]!r}, which is not among the doses {levels}")
    return np.array([levels.index(dose) for dose in found.tolist()], dtype=np.int64)[codes]


def name_subject(
    faults: Flags, subject: Integers, ids: pd.Index, problem: Callable[[int], str]
) -> None:
    """Raise for the first fault, naming its subject; ``problem`` describes a row by position."""
    if faults.any():
        at = int(faults.argmax())
        others = len(np.unique(subject[faults])) - 1
        more = f" ({others:,} more subjects have this fault)" if others else ""
        raise DataError(f"subject {ids[subject[at]]} {problem(at)}{more}")


def _joined(start: Floats, stop: Floats, subject: Integers) -> Floats:
    """A start that misses the previous row's stop by rounding error becomes that stop."""
    near = np.flatnonzero((start[1:] != stop[:-1]) & (subject[1:] == subject[:-1]))
    near = near[np.isclose(start[near + 1], stop[near], rtol=1e-13, atol=0)]
    joined = start.copy()
    joined[near + 1] = stop[near]
    return joined


def _levels(held: Any, chosen: Any, doses: Sequence[Any] | None) -> tuple[Any, ...]:
    if doses is not None:
        return checked_doses(doses)
    if isinstance(held, pd.Categorical):
        found = held.categories.tolist()
        # Alphabetical categories are what astype("category") makes, so they state no order.
        has_order = held.ordered or not held.categories.is_monotonic_increasing
    else:
        seen = [*pd.unique(held).tolist(), *pd.unique(chosen).tolist()]
        found = coded(np.array(seen, dtype=object))[1]
        has_order = False
    if found and isinstance(found[0], str) and NO_DOSE not in found and not has_order:
        raise ArgumentError(f"pass doses=[...] to say which of {found[:9]} is no treatment")
    return checked_doses(sorted(found, key=lambda dose: dose != NO_DOSE))


def _check_histories(cohort: Cohort) -> None:
    start, stop, show = cohort.start, cohort.stop, cohort.clock.show
    follows = cohort.subject[1:] == cohort.subject[:-1]

    def refuse(faults: Flags, problem: Callable[[int], str]) -> None:
        name_subject(faults, cohort.subject[: len(faults)], cohort.ids, problem)

    def span(at: int) -> str:
        return f"({show(start[at])}, {show(stop[at])}]"

    refuse(stop <= start, lambda at: f"has the empty or reversed interval {span(at)}")
    refuse(
        follows & (start[1:] < stop[:-1]),
        lambda at: f"has the overlapping intervals {span(at)} and {span(at + 1)}",
    )
    refuse(
        follows & (start[1:] > stop[:-1]),
        lambda at: f"has a gap between {span(at)} and {span(at + 1)}, where the dose is unknown",
    )
    refuse(cohort.event & ~cohort.at_risk, lambda at: f"has an event in {span(at)}, not at risk")
    refuse(
        follows & cohort.visit[:-1] & (cohort.new_dose[:-1] != cohort.dose[1:]),
        lambda at: f"gets a new_dose at {show(stop[at])} that the next row's dose contradicts",
    )
    unexplained = follows & ~cohort.visit[:-1] & (cohort.dose[:-1] == 0) & (cohort.dose[1:] > 0)
    if unexplained.any():
        warnings.warn(
            f"subject {cohort.ids[cohort.subject[unexplained.argmax()]]} starts treatment without "
            "a visit; the weights correct only for doses that visits set",
            DataWarning,
            stacklevel=3,
        )
