"""Greedy nearest-neighbour matching: from the options to a search and an order of turns."""

from __future__ import annotations

import math

import numpy as np

from pyimpl.design import checks
from pyimpl.design.matrix import Design
from pyimpl.estimates import Floats
from pyimpl.propensity.calipers import ON_DISTANCE, Calipers, linear_slopes
from pyimpl.propensity.covariates import Variables, code_columns, strata_of
from pyimpl.propensity.greedy import Index, match_by_distance, match_in_order
from pyimpl.propensity.line_search import build_line
from pyimpl.propensity.problem import Grouping, Problem, arm_sizes, sets_of
from pyimpl.propensity.ratios import allot, read_ratio
from pyimpl.propensity.score_search import match_on_scores
from pyimpl.propensity.searches import Rules
from pyimpl.propensity.sorting import Flags, Integers, members_of, ranks, stable_order
from pyimpl.propensity.table_search import build_table
from pyimpl.propensity.tree_search import build_tree
from pyimpl.rng.stream import Seed, as_stream

ORDERS = ("data", "random", "closest", "farthest")
_SCORE_ORDERS = ("largest", "smallest")
_UNLIMITED = 2**31 - 1
# Codes that differ by more than a half are different.
_MUST_DIFFER = -0.5


def match_nearest(
    problem: Problem,
    *,
    exact: Variables | None = None,
    mahvars: Design | None = None,
    antiexact: Variables | None = None,
    caliper: Calipers | None = None,
    replace: bool = False,
    reuse_max: int | None = None,
    m_order: str | None = None,
    ratio: float = 1,
    min_controls: int | None = None,
    max_controls: int | None = None,
) -> Grouping:
    """Each focal unit in turn takes the nearest control that the restrictions leave it."""
    focal, score = problem.focal, problem.score
    replace = checks.flag(replace, "replace")
    reuse = _UNLIMITED if replace else 1
    if reuse_max is not None:
        reuse = min(checks.count(reuse_max, "reuse_max"), _UNLIMITED)
    asked = read_ratio(ratio, min_controls, max_controls, len(focal))
    wanted = allot(asked, problem)
    order = _read_order(m_order, problem)

    stratum = strata_of(exact, len(focal))
    shared = problem.shared_strata(stratum)
    supply, demand = arm_sizes(stratum, focal)
    if reuse < len(wanted):
        problem.warn_if_short(reuse * supply, demand, asked.mean)
    else:
        order = "data"
    coordinates = problem.coordinates(mahvars)
    calipers = caliper or Calipers({}, {})
    reach = calipers.widths.get(ON_DISTANCE, math.inf)

    plain = not (exact or antiexact or calipers.values or problem.discarded.any())
    plain &= order == "largest" and reuse == asked.most == 1 and reach >= 0
    if plain and score is not None and coordinates is None:
        matches = match_on_scores(score, focal, reach)[:, None]
        return Grouping(sets_of(matches, focal), matches)

    if coordinates is not None and coordinates.shape[1] == 1 and score is None:
        score, coordinates = coordinates[:, 0], None
    active = ~problem.discarded & shared[stratum]
    room = np.where(active & ~focal, reuse, 0)
    if not room.any():
        return Grouping(None, np.full((len(wanted), 1), -1))
    rules = _rules(stratum, room, calipers, antiexact)
    index: Index
    if coordinates is not None:
        if score is not None and reach < math.inf:
            rules = _limit(rules, score, reach)
        rules = _rank_for_tree(rules, coordinates, len(calipers.values), shared, problem.like_r)
        index = build_tree(coordinates, rules)
    elif score is not None:
        index, rules = _line(score, reach, rules, calipers, problem.like_r)
    else:
        table = problem.focal_table
        assert table is not None
        within = table <= reach if reach >= 0 else table > -reach
        index = build_table(np.where(within, table, np.inf), focal)

    # MatchIt walks one line across the strata, but solves other distances stratum by stratum.
    blocks = stratum if coordinates is not None or score is None else np.zeros_like(stratum)
    turns = turn_order(order, score, focal, active, blocks, problem.seed)
    rivals = arm_sizes(blocks, focal)[1, blocks[focal]]
    matches = take_turns(index, rules, focal, turns, order, wanted, reuse >= rivals)
    return Grouping(sets_of(matches, focal) if reuse == 1 else None, matches)


def take_turns(
    index: Index,
    rules: Rules,
    focal: Flags,
    turns: Integers,
    order: str,
    wanted: Integers,
    unrivalled: Flags,
) -> Integers:
    """The match matrix. A unit that no other can deprive takes all its controls in one turn."""
    rows, matches = np.flatnonzero(focal), np.full((len(wanted), wanted.max()), -1)
    if order in ("closest", "farthest"):
        match_by_distance(
            index, rules, rows, turns, wanted, 1 if order == "closest" else -1, matches
        )
    else:
        match_in_order(index, rules, rows, turns, wanted, np.where(unrivalled, wanted, 1), matches)
    return matches


def turn_order(
    order: str, score: Floats | None, focal: Flags, active: Flags, blocks: Integers, seed: Seed
) -> Integers:
    """The active units, numbered among the focal ones. A random order is drawn block by block."""
    active = active[focal]
    if score is not None and order in _SCORE_ORDERS:
        turns = stable_order(-score[focal] if order == "largest" else score[focal])
        return turns[active[turns]]
    if order != "random":
        return np.flatnonzero(active)
    stream, shuffled = as_stream(seed), []
    for members in members_of(blocks[focal]):
        places = np.flatnonzero(active[members])
        if len(places) == 1:
            # R's sample() takes a single number k for 1:k, and spends k draws on it.
            stream.sample_indices(places[0] + 1, places[0] + 1)
        elif len(places):
            places = places[stream.sample_indices(len(places), len(places))]
        shuffled.append(members[places])
    return np.concatenate(shuffled)


def _read_order(m_order: str | None, problem: Problem) -> str:
    if problem.score is None:
        return checks.choice("data" if m_order is None else m_order, "m_order", ORDERS)
    default = "smallest" if problem.estimand == "ATC" else "largest"
    return checks.choice(default if m_order is None else m_order, "m_order", _SCORE_ORDERS + ORDERS)


def unrestricted(stratum: Integers, room: Integers, rank: Integers) -> Rules:
    return Rules(stratum, np.empty((len(room), 0)), np.empty((stratum.max() + 1, 0)), room, rank)


def _rules(
    stratum: Integers, room: Integers, calipers: Calipers, antiexact: Variables | None
) -> Rules:
    """The covariates' calipers come first among the limited columns."""
    rules = unrestricted(stratum, room, np.arange(len(room)))
    for name, values in calipers.values.items():
        rules = _limit(rules, values, calipers.widths[name])
    for codes in code_columns(antiexact or {}):
        rules = _limit(rules, codes.astype(float), _MUST_DIFFER)
    return rules


def _limit(rules: Rules, values: Floats, width: float) -> Rules:
    widths = np.column_stack([rules.widths, np.full(len(rules.widths), width)])
    return rules._replace(limited=np.column_stack([rules.limited, values]), widths=widths)


def _line(
    score: Floats, reach: float, rules: Rules, calipers: Calipers, like_r: bool
) -> tuple[Index, Rules]:
    # MatchIt also applies a covariate's caliper to a score that is linear in it, sign and all.
    free = reach == math.inf
    for name, values in calipers.values.items() if like_r else ():
        width, slope = calipers.widths[name], linear_slopes(values, score[:, None])[0]
        if slope and (free or (reach > slope * width if width >= 0 else reach < slope * width)):
            reach = slope * width
    if reach < 0:
        rules, reach = _limit(rules, score, reach), math.inf
    rules = rules._replace(rank=ranks(score))
    return build_line(score, reach, rules), rules


def _rank_for_tree(
    rules: Rules, coordinates: Floats, calipers: int, shared: Flags, like_r: bool
) -> Rules:
    """Ties go by the first coordinate, or by the first that is linear in a limited covariate.

    MatchIt moves such a caliper onto the coordinate, where rounding can drop a pair that is
    exactly a caliper apart.
    """
    key = coordinates[:, 0].copy()
    for stratum, rows in enumerate(members_of(rules.stratum) if calipers else ()):
        if not shared[stratum]:
            continue
        columns = [j for j in range(calipers) if rules.widths[stratum, j] >= 0]
        slopes = np.array(
            [linear_slopes(rules.limited[rows, j], coordinates[rows]) for j in columns]
        )
        if slopes.any():
            axis, at = np.argwhere(slopes.T)[0]
            key[rows] = coordinates[rows, axis]
            if like_r:
                rules.limited[rows, columns[at]] = key[rows]
                rules.widths[stratum:, columns[at]] *= slopes[at, axis]
    return rules._replace(rank=ranks(key, rules.stratum))
