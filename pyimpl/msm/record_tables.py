"""Reading and checking the long tables of a cohort's records."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyimpl.design import frames
from pyimpl.design.frames import Floats, Integers
from pyimpl.design.levels import as_factor
from pyimpl.errors import ArgumentError, DataError
from pyimpl.models.cox.risk_sets import lexical
from pyimpl.msm.clock import Clock, rounded
from pyimpl.msm.cohort import NO_DOSE, Flags, checked_doses, dose_codes, name_subject, subject_codes
from pyimpl.msm.prescriptions import Supplies


class Moments(NamedTuple):
    """Points in subjects' histories."""

    subject: Integers
    time: Floats

    @classmethod
    def union(cls, *parts: Moments) -> Moments:
        """The distinct moments, by subject and then by time."""
        keys = np.unique(np.concatenate([part.keys() for part in parts]))
        return cls(keys.real.astype(np.int64), keys.imag.copy())

    def keys(self) -> Any:
        return lexical(self.subject, self.time)

    def where(self, chosen: Any) -> Moments:
        return Moments(self.subject[chosen], self.time[chosen])

    def latest(self, asked: Moments) -> Integers:
        """In sorted moments, the subject's last one at or before each asked, or -1."""
        at = self.keys().searchsorted(asked.keys(), "right") - 1
        return np.where(np.append(self.subject, -1)[at] == asked.subject, at, -1)

    def include(self, asked: Moments) -> Flags:
        """Which of the asked are among these sorted moments."""
        return np.append(self.time, np.nan)[self.latest(asked)] == asked.time


NO_MOMENTS = Moments(np.empty(0, dtype=np.int64), np.empty(0))


class Register:
    """The subjects and their follow-up, against which the other tables are read."""

    def __init__(self, subjects: Any, id: str) -> None:
        self.table, self.id = frames.as_frame(subjects, "subjects"), id
        codes, self.ids = subject_codes(self.table, id, "subjects")
        self.refuse(codes != np.arange(len(codes)), codes, lambda _: "is listed more than once")
        self.clock = Clock.starting_at(self.table, "entry")
        ends = [self.clock.read(self.table, end, "subjects") for end in ("entry", "exit")]
        self.scale = float(np.abs(ends).max()) or 1.0
        self.entry, self.exit = (rounded(end, self.scale) for end in ends)
        self.refuse(self.exit <= self.entry, codes, lambda at: f"has no follow-up: {self.span(at)}")

    def refuse(self, faults: Flags, subject: Integers, problem: Callable[[int], str]) -> None:
        name_subject(faults, subject, self.ids, problem)

    def span(self, subject: int) -> str:
        return f"({self.clock.show(self.entry[subject])}, {self.clock.show(self.exit[subject])}]"

    def within(self, moments: Moments) -> Flags:
        """Which moments fall in their subject's follow-up, (entry, exit]."""
        subject, time = moments
        return (self.entry[subject] < time) & (time <= self.exit[subject])

    def moments(self, table: pd.DataFrame | None, name: str, column: str = "time") -> Moments:
        """A table's rows, as subjects and times."""
        if table is None:
            return NO_MOMENTS
        codes, ids = subject_codes(table, self.id, name)
        subject = self.ids.get_indexer(ids)[codes]
        name_subject(subject < 0, codes, ids, lambda _: f"is in {name} but not in subjects")
        return Moments(subject, rounded(self.clock.read(table, column, name), self.scale))

    def supplies(
        self,
        table: pd.DataFrame,
        doses: tuple[Any, ...],
        lengths: tuple[float | None, float | None],
        overlap: str,
    ) -> Supplies:
        """Prescriptions with their lengths bounded and their overlaps resolved."""
        subject, start = self.moments(table, "prescriptions", "start")

        def refuse(faults: Flags, problem: str) -> None:
            self.refuse(
                faults,
                subject,
                lambda at: f"has a prescription on {self.clock.show(start[at])} {problem}",
            )

        shortest, longest = lengths
        length = self._stated_lengths(table, start)
        refuse(length < 0, "that ends before it starts")
        if shortest is None:
            refuse(np.isnan(length), "with no stop and no length; min_length would supply one")
        length = np.minimum(np.fmax(length, shortest or 0.0), longest or np.inf)
        dose = dose_codes(frames.vector("dose", "dose", table), doses, "dose in prescriptions")
        refuse(dose == 0, f"of {doses[0]!r}, but the first of doses stands for no treatment")

        supplies = Supplies(subject, start, rounded(start + length, self.scale), dose).in_order()
        if overlap == "error":
            subject, start = supplies.subject, supplies.start
            refuse(supplies.overlap_next(), "that overlaps the next one")
        if overlap == "extend":
            supplies = replace(supplies, stop=rounded(supplies.queued().stop, self.scale))
        return supplies if overlap == "highest" else supplies.superseded()

    def _stated_lengths(self, table: pd.DataFrame, start: Floats) -> Floats:
        """From the stop where there is one, and otherwise from the length."""
        if "stop" not in table and "length" not in table:
            raise DataError("prescriptions needs a column 'stop' or 'length'")
        length = np.full(len(start), np.nan)
        if "length" in table:
            stated = table["length"]
            if stated.dtype.kind == "m" and self.clock.origin is not None:
                stated = stated / pd.Timedelta(days=1)
            length = frames.numeric(stated, "'length' in prescriptions", missing=True)
        if "stop" in table:
            stop = self.clock.read(table, "stop", "prescriptions", missing=True)
            length = np.where(np.isnan(stop), length, rounded(stop, self.scale) - start)
        return length


def optional_table(table: Any, name: str) -> pd.DataFrame | None:
    """A table of records as pandas; None when there are none."""
    if isinstance(table, Mapping):
        is_empty = not any(map(np.size, table.values()))
    else:
        is_empty = table is None or getattr(table, "shape", (1,))[0] == 0
    return None if is_empty else frames.as_frame(table, name)


def prescribed_doses(table: pd.DataFrame, doses: Sequence[Any] | None) -> tuple[Any, ...]:
    """No treatment, then the doses in rising order."""
    if doses is not None:
        return checked_doses(doses)
    values = frames.vector("dose", "dose", table)
    found = as_factor(values).categories.tolist()
    is_text = any(isinstance(dose, str) for dose in found)
    if is_text and len(found) > 1 and not getattr(values, "ordered", False):
        raise ArgumentError(
            f"pass doses=[{NO_DOSE!r}, ...] to put the doses {found[:9]} in rising order"
        )
    reference = NO_DOSE if is_text else 0
    return checked_doses([reference, *(dose for dose in found if dose != reference)])
