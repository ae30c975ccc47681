"""Matching that minimises the total distance between partners."""

from __future__ import annotations

import heapq
import math

import numpy as np

from pyimpl.design.matrix import Design
from pyimpl.errors import DataError, LimitError
from pyimpl.estimates import Floats
from pyimpl.propensity.covariates import Variables, code_columns, strata_of
from pyimpl.propensity.problem import Grouping, Problem, arm_sizes, sets_of
from pyimpl.propensity.ratios import Ratio, read_ratio
from pyimpl.propensity.sorting import Integers, members_of, stable_order

LARGEST_ASSIGNMENT = 100_000_000


def match_optimal(
    problem: Problem,
    *,
    exact: Variables | None = None,
    mahvars: Design | None = None,
    antiexact: Variables | None = None,
    ratio: float = 1,
    min_controls: int | None = None,
    max_controls: int | None = None,
) -> Grouping:
    """Solves each stratum exactly. Where controls run short, all of them are used."""
    focal = problem.focal
    asked = read_ratio(ratio, min_controls, max_controls, len(focal))
    stratum = np.where(problem.discarded, -1, strata_of(exact, len(focal)))
    shared = problem.shared_strata(stratum)
    supply, demand = arm_sizes(stratum, focal)
    problem.warn_if_short(supply, demand, asked.mean)
    coordinates, differing = problem.coordinates(mahvars), code_columns(antiexact or {})

    owner = np.full(len(focal), -1)
    for rows, usable in zip(members_of(stratum + 1)[1:], shared, strict=True):
        if not usable:
            continue
        seekers, controls = rows[focal[rows]], rows[~focal[rows]]
        share = len(controls) / len(seekers)
        fewest = min(asked.fewest, math.floor(share))
        quota = Ratio(min(asked.mean, share), fewest, asked.most if fewest else 1)
        on_a_line = coordinates is None and not differing and (fewest in (0, quota.most))
        if on_a_line and problem.score is not None:
            slots = np.repeat(seekers, quota.most)
            left, right = _pair_on_a_line(problem.score[slots], problem.score[controls])
            owner[controls[right]] = slots[left]
            continue
        slots_needed = len(seekers) * quota.most
        if slots_needed * max(slots_needed, len(controls)) > LARGEST_ASSIGNMENT:
            raise LimitError(
                f"optimal matching of {len(seekers)} units to {len(controls)} needs more than "
                f"{LARGEST_ASSIGNMENT:,} distances; split it with exact, or match on a score"
            )
        costs = _costs(problem, coordinates, seekers, controls)
        for codes in differing:
            costs[codes[seekers, None] == codes[controls]] = np.inf
        if np.isfinite(costs).any():
            left, right = _assign(costs, quota)
            owner[controls[right]] = seekers[left]
    matches = _match_matrix(owner, np.cumsum(focal) - 1)
    return Grouping(sets_of(matches, focal), matches)


def _costs(
    problem: Problem, coordinates: Floats | None, seekers: Integers, controls: Integers
) -> Floats:
    from scipy.spatial.distance import cdist

    if coordinates is not None:
        return cdist(coordinates[seekers], coordinates[controls])
    if problem.score is not None:
        return np.abs(problem.score[seekers, None] - problem.score[controls])
    table, focal = problem.focal_table, problem.focal
    assert table is not None
    return table[np.ix_(np.cumsum(focal)[seekers] - 1, np.cumsum(~focal)[controls] - 1)]


def _assign(costs: Floats, quota: Ratio) -> tuple[Integers, Integers]:
    """An assignment problem with a row per place to fill. Blanks fill the places left empty."""
    from scipy.optimize import linear_sum_assignment

    seekers, controls = costs.shape
    if quota.most > 1:
        costs = np.tile(costs, (quota.most, 1))
    if quota.fewest and (blanks := len(costs) - round(quota.mean * seekers)):
        price = np.full((len(costs), blanks), costs.min() - 1)
        price[: quota.fewest * seekers] = np.inf
        costs = np.hstack([costs, price])
    try:
        places, chosen = linear_sum_assignment(costs)
    except ValueError:
        raise DataError(
            "no optimal match exists: the forbidden pairs leave some units without a partner"
        ) from None
    return places[chosen < controls] % seekers, chosen[chosen < controls]


def _pair_on_a_line(first: Floats, second: Floats) -> tuple[Integers, Integers]:
    """Pair all of the shorter vector. Once its partners are chosen, sorted order is optimal."""
    if len(first) > len(second):
        return _pair_on_a_line(second, first)[::-1]
    chosen = _choose_on_a_line(first, second)
    return stable_order(first), chosen[stable_order(second[chosen])]


def _choose_on_a_line(seekers: Floats, controls: Floats) -> Integers:
    """The controls that an optimal pairing uses, in n log n steps.

    Sweeping upwards, the least cost so far is convex in the number of controls taken, with one
    slope per control passed. ``taken`` holds the smallest slopes, one per seeker passed, and
    ``spare`` the rest. A step of length g lowers the first kind by g and raises the second by g,
    so both heaps store a slope less its drift.
    """
    places = np.concatenate([controls, seekers])
    order = stable_order(places)
    taken: list[tuple[float, int]] = []
    spare: list[tuple[float, int]] = []
    owed = 0
    for unit, place in zip(order.tolist(), (places[order] - places.min()).tolist(), strict=True):
        if unit >= len(controls):
            if spare:
                key, control = heapq.heappop(spare)
                heapq.heappush(taken, (-key - 2 * place, control))
            else:
                owed += 1
        elif owed:
            owed -= 1
            heapq.heappush(taken, (-place, unit))
        else:
            key, control = heapq.heappushpop(taken, (-place, unit))
            heapq.heappush(spare, (-key - 2 * place, control))
    return np.array(sorted(control for _, control in taken))


def _match_matrix(owner: Integers, number: Integers) -> Integers:
    """From each control's focal unit to each focal unit's controls, in row order."""
    controls = np.flatnonzero(owner >= 0)
    controls = controls[np.argsort(owner[controls], kind="stable")]
    rows = number[owner[controls]]
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    matches = np.full((number[-1] + 1, columns.max(initial=0) + 1), -1)
    matches[rows, columns] = controls
    return matches
