"""Exact and coarsened exact matching."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError
from pyimpl.propensity.coarsening import coarsen
from pyimpl.propensity.coordinates import METRICS, transform
from pyimpl.propensity.covariates import Variables, group_rows, main_effect_columns
from pyimpl.propensity.line_search import build_line
from pyimpl.propensity.nearest import ORDERS, take_turns, turn_order, unrestricted
from pyimpl.propensity.problem import Grouping, Problem, sets_of
from pyimpl.propensity.sorting import Integers, ranks
from pyimpl.propensity.tree_search import build_tree

_R_ONLY_METRICS = ("maximum", "manhattan", "canberra", "binary", "minkowski")


def match_exact(problem: Problem) -> Grouping:
    """Units with the same values of all the covariates form a set."""
    return Grouping(_shared_sets(problem, problem.variables))


def match_cem(
    problem: Problem,
    *,
    cutpoints: Any = "sturges",
    grouping: Mapping[str, Sequence[Any]] | None = None,
    k2k: bool = False,
    k2k_method: str | None = "mahalanobis",
    m_order: str | None = None,
) -> Grouping:
    """Exact matching on binned covariates; ``k2k`` then pairs units off within each stratum."""
    binned = coarsen(problem.variables, cutpoints, grouping or {}, like_r=problem.like_r)
    sets = _shared_sets(problem, binned)
    if not checks.flag(k2k, "k2k"):
        if m_order is not None or k2k_method != "mahalanobis":
            raise ArgumentError("with method='cem', m_order and k2k_method need k2k=True")
        return Grouping(sets)

    metric = checks.choice(k2k_method, "k2k_method", (*METRICS, None), r_only=_R_ONLY_METRICS)
    order = checks.choice("data" if m_order is None else m_order, "m_order", ORDERS)
    focal, active = problem.focal, sets >= 0
    if metric is None:
        points = np.zeros((len(sets), 1))
    else:
        x, weights = main_effect_columns(problem.variables), problem.s_weights
        points = transform(
            x, metric, problem.treated, weights, problem.discarded, like_r=problem.like_r
        )
    rules = unrestricted(sets + 1, (active & ~focal).astype(np.int64), ranks(points[:, 0]))
    index = build_line(points[:, 0], np.inf, rules) if metric is None else build_tree(points, rules)
    turns = turn_order(order, None, focal, active, np.zeros_like(sets), problem.seed)
    wanted = np.ones(focal.sum(), np.int64)
    matches = take_turns(index, rules, focal, turns, order, wanted, wanted == 0)
    return Grouping(sets_of(matches, focal), matches)


def _shared_sets(problem: Problem, variables: Variables) -> Integers:
    """The strata that hold both groups, numbered as they appear in the first row's group."""
    if not variables:
        raise ArgumentError("exact matching needs covariates on the right of the formula")
    stratum = group_rows(variables.values())
    shared = problem.shared_strata(stratum)
    met = pd.unique(stratum[(problem.treated == problem.treated[0]) & shared[stratum]])
    numbers = np.full(len(shared), -1)
    numbers[met] = np.arange(len(met))
    return numbers[stratum]
