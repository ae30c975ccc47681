"""Subclassification on quantiles of the score."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from pyimpl.design import checks
from pyimpl.design.splines import quantiles
from pyimpl.errors import ArgumentError, DataError, DataWarning
from pyimpl.estimates import Floats
from pyimpl.propensity.problem import Grouping, Problem, arm_sizes
from pyimpl.propensity.sorting import Integers


def match_subclass(
    problem: Problem, *, subclass: int | Sequence[float] = 6, min_n: int = 1
) -> Grouping:
    """Cuts at quantiles of the target population's scores, then tops up thin subclasses."""
    score, treated, kept = problem.score, problem.treated, ~problem.discarded
    if score is None:
        raise ArgumentError("method='subclass' needs a score: distance='glm', or one per row")
    min_n = checks.count(min_n, "min_n", minimum=0)
    target = score if problem.estimand == "ATE" else score[problem.focal]
    cuts = quantiles(target, _probabilities(subclass, len(score)))
    sets = _renumber(np.where(kept, np.searchsorted(cuts[1:-1], score, side="right"), -1))
    size = sets.max() + 1
    if size < len(cuts) - 1:
        message = f"there are only {size} subclasses, because scores are tied or discarded"
        warnings.warn(message, DataWarning, stacklevel=3)
    if min_n == 0:
        shared = np.append(problem.shared_strata(sets), False)
        return Grouping(_renumber(np.where(shared[sets], sets, -1)), q_cut=cuts)
    sizes = arm_sizes(sets, treated)
    if (sizes.sum(axis=1) < size * min_n).any():
        raise DataError(
            f"there are not enough units to put {min_n} of each group in each of {size} subclasses"
        )
    for arm, counts in zip((~treated & kept, treated & kept), sizes, strict=True):
        sets[arm] = _top_up(sets[arm], score[arm], counts, min_n)
    return Grouping(sets, q_cut=cuts)


def _probabilities(subclass: int | Sequence[float], n: int) -> Floats:
    if checks.rectangular(subclass, "subclass").size == 1:
        number = checks.count(np.ravel(subclass)[0], "subclass", minimum=2, maximum=n)
        return np.linspace(0, 1, number + 1)
    inner = [checks.probability(p, "subclass", strict=False) for p in np.ravel(subclass)]
    return np.unique([0, *inner, 1])


def _renumber(sets: Integers) -> Integers:
    used = np.bincount(sets + 1)[1:] > 0
    return np.append(np.cumsum(used) - 1, -1)[sets]


def _top_up(sets: Integers, score: Floats, counts: Integers, min_n: int) -> Integers:
    """Raise one group to ``min_n`` in every subclass, one unit at a time.

    The lowest short subclass borrows the nearest unit from the side with more to spare, where
    spare units count less the further away they are (Desai et al. 2017, "A propensity-score-based
    fine stratification approach for confounding adjustment when exposure is infrequent").
    """
    numbers = np.arange(len(counts))
    for floor in range(min_n):
        while (short := np.flatnonzero(counts <= floor)).size:
            needy = short[0]
            spare = np.maximum(counts - floor - 1, 0)
            pull = np.cumsum(spare / np.where(numbers == needy, 1, numbers - needy))[-1]
            side = 1 if pull > 0 else -1
            lender = numbers[(counts > floor) & (side * (numbers - needy) > 0)][::side][0]
            members = np.flatnonzero(sets == lender)[::-1]
            sets[members[np.argmin(side * score[members])]] = needy
            counts[needy] += 1
            counts[lender] -= 1
    return sets
