"""Harrell's concordance: how often a case has a higher risk than one who outlasts it."""

from __future__ import annotations

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.design.frames import Floats, Integers
from pyimpl.models.cox.risk_sets import Ranges, RiskSets, dense_ranks
from pyimpl.models.sandwich import outer_sum


def concordance(
    risk_sets: RiskSets, risk: Floats, weights: Floats, clusters: Integers | None
) -> tuple[float, float]:
    """C and its standard error. A pair counts by the product of its weights; tied risks by half."""
    cases, case_times, first = risk_sets.cases, risk_sets.case_times, risk_sets.first
    last = risk_sets.last.copy()
    last[cases] -= 1
    ranks = dense_ranks(risk)[0]
    ends, end_ranks = np.concatenate([first, last]), np.tile(ranks, 2)
    case_weights = weights[cases]

    # Each row's concordant less discordant pairs: as the survivor, then as the case.
    below = _net_below(case_times + 1, ranks[cases], case_weights, ends, end_ranks)
    net = below[: len(risk)] - below[len(risk) :]
    entries = np.concatenate([weights, -weights])
    net[cases] += _net_below(ends, end_ranks, entries, case_times, ranks[cases])
    survivors = Ranges(first, last, risk_sets.size)
    pairs = survivors.over_ranges(np.bincount(case_times, case_weights).astype(float))
    pairs[cases] += survivors.at_positions(weights)[case_times]

    total = weights @ pairs / 2
    if total == 0:
        return np.nan, np.nan
    somers_d = weights @ net / 2 / total
    influence = weights * (net - somers_d * pairs) / (2 * total)
    return float((somers_d + 1) / 2), float(np.sqrt(outer_sum(influence[None], clusters)[0, 0]))


def _net_below(
    times: Integers, ranks: Integers, weights: Floats, asked_times: Integers, asked_ranks: Integers
) -> Floats:
    """Among items up to each asked time, the weight of lower ranks less that of higher ones."""
    order = np.concatenate([2 * times, 2 * asked_times + 1]).argsort()
    all_ranks = np.concatenate([ranks, asked_ranks])
    found = np.empty(len(asked_times))
    _sweep(order, all_ranks, weights, np.zeros(all_ranks.max() + 2), found)
    return found


@kernel
def _sweep(order: Integers, ranks: Integers, weights: Floats, tree: Floats, found: Floats) -> None:
    """Entries past the weights are questions, answered from a Fenwick tree."""
    total = 0.0
    for entry in order:
        if entry < len(weights):
            total += weights[entry]
            node = ranks[entry] + 1
            while node < len(tree):
                tree[node] += weights[entry]
                node += node & -node
        else:
            net = -total
            for node in (ranks[entry], ranks[entry] + 1):
                while node > 0:
                    net += tree[node]
                    node -= node & -node
            found[entry - len(weights)] = net
