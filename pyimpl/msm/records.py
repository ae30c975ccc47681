"""From long tables of health records to a cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.frames import Floats
from pyimpl.design.levels import as_factor, label
from pyimpl.errors import ArgumentError, DataError
from pyimpl.msm.clock import rounded
from pyimpl.msm.cohort import Cohort, as_cohort
from pyimpl.msm.prescriptions import OVERLAP_RULES, Supplies
from pyimpl.msm.record_tables import Moments, Register, optional_table, prescribed_doses

# A covariate's changes, in order, and the value that each one sets.
Changes = tuple[Moments, NDArray[Any]]


def build_cohort(
    subjects: Any,
    *,
    prescriptions: Any,
    outcomes: Any,
    visits: Any = None,
    onsets: Any = None,
    measurements: Any = None,
    id: str = "id",
    doses: Sequence[Any] | None = None,
    washout: float = 0.0,
    min_length: float | None = None,
    max_length: float | None = None,
    overlap: str = "latest",
    outside: str = "error",
    time_scale: str = "calendar",
    outcomes_at_visits: bool = True,
) -> Cohort:
    """Cut each subject's follow-up into rows at every visit, outcome and change.

    Times are all dates or all numbers. Durations are in days with dates, and otherwise in the
    times' own unit. Every table has the column ``id``, and also:

    - ``subjects``: ``entry``, ``exit`` and any baseline covariates; follow-up is (entry, exit];
    - ``prescriptions``: ``start``, ``dose``, and ``stop`` or ``length``; a start is a visit;
    - ``outcomes`` and ``visits``: ``time``;
    - ``onsets``: ``time`` and ``covariate``, which names a 0/1 column that is 1 from then on;
    - ``measurements``: ``time`` and numeric columns, whose values are carried forward.

    Args:
        doses: No treatment, then the doses in rising order. Text doses need it.
        washout: An outcome this soon after the previous one continues its episode. The subject
            is not at risk of a new episode meanwhile.
        min_length, max_length: Bounds on each prescription. An unknown length gets the minimum.
        overlap: A new prescription replaces the running one (``"latest"``); does so too, but a
            refill of the same dose adds to the supply (``"extend"``); yields to a higher running
            dose (``"highest"``); or is refused (``"error"``).
        outside: ``"drop"`` counts and leaves out visits and outcomes outside follow-up.
        time_scale: ``"calendar"`` keeps late entry; ``"follow_up"`` starts everyone at 0.
        outcomes_at_visits: Whether each recorded outcome is also a visit.

    >>> cohort = build_cohort(
    ...     {"id": ["a"], "entry": [0], "exit": [100]},
    ...     prescriptions={"id": ["a"], "start": [10], "length": [30], "dose": ["low"]},
    ...     outcomes={"id": ["a"], "time": [70]},
    ... )
    >>> cohort.rows["stop"].tolist(), cohort.rows["dose"].tolist()
    ([10.0, 40.0, 70.0, 100.0], ['none', 'low', 'none', 'none'])
    """
    washout = checks.number(washout, "washout", low=0)
    checks.choice(overlap, "overlap", OVERLAP_RULES)
    checks.choice(outside, "outside", ("error", "drop"))
    checks.choice(time_scale, "time_scale", ("calendar", "follow_up"))
    checks.flag(outcomes_at_visits, "outcomes_at_visits")
    register = Register(subjects, id)
    prescribed = frames.as_frame(prescriptions, "prescriptions")
    levels = prescribed_doses(prescribed, doses)
    supplies = register.supplies(prescribed, levels, _bounds(min_length, max_length), overlap)

    attended = register.moments(optional_table(visits, "visits"), "visits")
    # A visit at entry belongs to the baseline.
    attended = attended.where(attended.time != register.entry[attended.subject])
    found = register.moments(optional_table(outcomes, "outcomes"), "outcomes")
    dropped = {
        "visits outside follow-up": _count_outside(register, attended, "a visit", outside),
        "outcomes outside follow-up": _count_outside(register, found, "an outcome", outside),
    }
    recorded = Moments.union(found)
    clear_from = rounded(recorded.time + washout, register.scale)
    episodes, recoveries = _episodes(recorded, clear_from)
    repeats = register.within(found).sum() - register.within(episodes).sum()
    dropped["outcomes within an episode's washout"] = int(repeats)
    is_late = supplies.start > register.exit[supplies.subject]
    dropped["prescriptions after follow-up"] = int(is_late.sum())
    attended = Moments.union(
        attended, Moments(supplies.subject, supplies.start), *[recorded] * outcomes_at_visits
    )
    changes = _onsets(register, onsets)
    measured = _measurements(register, measurements)

    cuts = [attended, episodes, recoveries, _dose_changes(supplies)]
    cuts += [moments for moments, _ in (*changes.values(), *measured.values())]
    begins, ends = _rows(register, cuts)
    origin = register.entry[begins.subject] if time_scale == "follow_up" else 0.0
    as_dose = pd.CategoricalDtype(list(levels), ordered=True)
    columns = {
        id: register.ids[begins.subject],
        "start": rounded(begins.time - origin, register.scale),
        "stop": rounded(ends.time - origin, register.scale),
        "dose": pd.Categorical.from_codes(supplies.dose_after(*begins), dtype=as_dose),
        "visit": attended.include(ends).astype(np.int64),
        "new_dose": pd.Categorical.from_codes(supplies.dose_after(*ends), dtype=as_dose),
        "event": episodes.include(ends).astype(np.int64),
        "at_risk": 1 * (np.append(clear_from, -np.inf)[recorded.latest(begins)] <= begins.time),
    }
    rows = pd.DataFrame(columns | _covariates(register, begins, changes, measured, set(columns)))
    return replace(as_cohort(rows, id=id, doses=levels), clock=register.clock, dropped=dropped)


def _bounds(shortest: float | None, longest: float | None) -> tuple[float | None, float | None]:
    for name, bound in (("min_length", shortest), ("max_length", longest)):
        if bound is not None:
            checks.positive(bound, name)
    if shortest and longest and shortest > longest:
        raise ArgumentError(f"min_length ({shortest}) is above max_length ({longest})")
    return shortest, longest


def _count_outside(register: Register, moments: Moments, what: str, policy: str) -> int:
    is_outside = ~register.within(moments)
    if policy == "error":
        register.refuse(
            is_outside,
            moments.subject,
            lambda at: (
                f"has {what} at {register.clock.show(moments.time[at])}, outside the follow-up "
                f"{register.span(moments.subject[at])}; outside='drop' leaves such records out"
            ),
        )
    return int(is_outside.sum())


def _episodes(recorded: Moments, clear_from: Floats) -> tuple[Moments, Moments]:
    """Where each episode begins, and where the subject is next at risk."""
    subject, time = recorded
    is_break = np.ones(len(time) + 1, dtype=bool)
    is_break[1:-1] = (subject[1:] != subject[:-1]) | (time[1:] > clear_from[:-1])
    return recorded.where(is_break[:-1]), Moments(subject, clear_from).where(is_break[1:])


def _dose_changes(supplies: Supplies) -> Moments:
    edges = Moments.union(
        Moments(supplies.subject, supplies.start), Moments(supplies.subject, supplies.stop)
    )
    return edges.where(np.diff(supplies.dose_after(*edges), prepend=0) != 0)


def _onsets(register: Register, onsets: Any) -> dict[str, Changes]:
    if (table := optional_table(onsets, "onsets")) is None:
        return {}
    moments = register.moments(table, "onsets")
    covariate = as_factor(frames.vector("covariate", "covariate", table), drop=False)
    register.refuse(covariate.codes < 0, moments.subject, lambda _: "has an onset of no covariate")
    changes = {}
    for code, name in enumerate(covariate.categories):
        each = Moments.union(moments.where(covariate.codes == code))
        earliest = each.where(np.diff(each.subject, prepend=-1) != 0)
        changes[label(name)] = earliest, np.ones(len(earliest.time), dtype=np.int64)
    return changes


def _measurements(register: Register, measurements: Any) -> dict[str, Changes]:
    if (table := optional_table(measurements, "measurements")) is None:
        return {}
    moments = register.moments(table, "measurements")
    order = moments.keys().argsort(kind="stable")
    changes = {}
    for name in table.columns.drop([register.id, "time"]):
        values = frames.numeric(table[name], f"{name!r} in measurements", missing=True)
        known = order[~np.isnan(values[order])]
        changes[name] = moments.where(known), values[known]
    return changes


def _rows(register: Register, cuts: list[Moments]) -> tuple[Moments, Moments]:
    everyone = np.arange(len(register.ids))
    edges = Moments.union(
        Moments(everyone, register.entry),
        Moments(everyone, register.exit),
        *(moments.where(register.within(moments)) for moments in cuts),
    )
    begins = (edges.subject[1:] == edges.subject[:-1]).nonzero()[0]
    return edges.where(begins), edges.where(begins + 1)


def _covariates(
    register: Register,
    begins: Moments,
    onsets: dict[str, Changes],
    measured: dict[str, Changes],
    reserved: set[str],
) -> dict[str, Any]:
    """Before a covariate's first record, the subjects' column of that name holds, if any."""
    baseline = register.table.drop(columns=[register.id, "entry", "exit"])
    clashes = (reserved & {*baseline, *onsets, *measured}) | (onsets.keys() & measured.keys())
    if clashes:
        raise DataError(f"the rows already have a column {min(clashes)!r}; rename the covariate")
    columns = {name: frames.unwrapped(baseline[name])[begins.subject] for name in baseline}
    for name, (moments, values) in (onsets | measured).items():
        before: Any = 0 if name in onsets else np.nan
        if name in columns:
            before = frames.numeric(columns[name], f"{name!r} in subjects", missing=True)
        at = moments.latest(begins)
        columns[name] = np.where(at < 0, before, np.append(values, 0)[at])
    return columns
