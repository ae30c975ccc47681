"""How many controls each unit is to get."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, LimitError
from pyimpl.propensity.covariates import MOST_CELLS
from pyimpl.propensity.problem import Problem
from pyimpl.propensity.sorting import Integers, stable_order


class Ratio(NamedTuple):
    """Controls per unit: on average, at least and at most."""

    mean: float
    fewest: int
    most: int


def read_ratio(ratio: float, min_controls: int | None, max_controls: int | None, n: int) -> Ratio:
    if max_controls is None:
        if min_controls is not None:
            raise ArgumentError("min_controls needs max_controls")
        whole = checks.count(ratio, "ratio", maximum=n)
        return Ratio(whole, whole, whole)
    fewest = checks.count(1 if min_controls is None else min_controls, "min_controls")
    most = checks.count(max_controls, "max_controls", maximum=n)
    mean = checks.number(ratio, "ratio, between min_controls and max_controls,")
    if not fewest < mean < most:
        raise ArgumentError(f"ratio must lie strictly between {fewest} and {most}; got {ratio!r}")
    return Ratio(mean, fewest, most)


def allot(ratio: Ratio, problem: Problem) -> Integers:
    """Under a variable ratio, the units whose scores are most like the controls' get the most.

    Ming and Rosenbaum (2000), "Substantial gains in bias reduction from matching with a variable
    number of controls".
    """
    focal, score = problem.focal, problem.score
    size, step = int(focal.sum()), ratio.most - ratio.fewest
    if size * ratio.most > MOST_CELLS:
        raise LimitError(f"the match matrix would have more than {MOST_CELLS:,} cells; lower ratio")
    if step == 0:
        return np.full(size, ratio.most)
    if score is None:
        raise ArgumentError("max_controls needs a score: it decides who gets the most controls")
    spare = round(ratio.mean * size) - ratio.fewest * size
    counts = ratio.fewest + np.clip(spare - step * np.arange(size), 0, step)
    if problem.like_r and ratio.fewest > 1:
        # MatchIt leaves out min_controls for the one unit in the middle.
        full, rest = divmod(spare + ratio.fewest, step)
        counts = np.where(np.arange(size) < full, ratio.most, ratio.fewest)
        counts[full : full + 1] = max(rest, 1)
        counts[max(full - 1, 0) : full] -= rest == 0
    sign = -1 if score[focal].mean() > score[~focal].mean() else 1
    wanted = np.empty(size, np.int64)
    wanted[stable_order(sign * score[focal])] = counts[::-1]
    return wanted
