"""Calipers as the user gives them, turned into widths in each variable's own units."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Floats
from pyimpl.propensity.coordinates import mean
from pyimpl.propensity.problem import Problem

ON_DISTANCE = ""
_LINEAR = 1e-9


class Calipers(NamedTuple):
    """``widths`` by variable, the distance's under ``ON_DISTANCE``; and the covariates' values."""

    widths: dict[str, float]
    values: dict[str, Floats]


def read_calipers(caliper: Any, std_caliper: Any, problem: Problem) -> Calipers:
    """A standardised caliper counts standard deviations among the undiscarded units."""
    given = dict(caliper) if isinstance(caliper, Mapping | pd.Series) else {ON_DISTANCE: caliper}
    calipers = Calipers({}, {})
    for (name, width), standard in zip(given.items(), _flags(std_caliper, given), strict=True):
        if width is None or (isinstance(width, float) and width == math.inf):
            continue
        width = checks.number(width, "caliper")
        values = _limited_values(name, standard, problem)
        if values is not None and name != ON_DISTANCE:
            calipers.values[name] = values
        if values is not None and standard:
            kept = values[~problem.discarded]
            width *= math.sqrt(kept.var(ddof=1, dtype=np.longdouble))
        calipers.widths[name] = width
    return calipers


def linear_slopes(x: Floats, columns: Floats) -> Floats:
    """For each column that is a + b·x, that b; for any other, 0."""
    dx, dy = (x - mean(x))[:, None], columns - mean(columns)
    products, squares = np.cumsum(dx * dy, axis=0)[-1], np.cumsum(dx * dx)[-1]
    if squares < _LINEAR:
        return np.zeros(columns.shape[1])
    slopes = products / squares
    is_linear = np.abs(dx * slopes - dy).max(axis=0) <= _LINEAR
    return np.where(is_linear & (np.abs(products) >= _LINEAR) & (np.abs(slopes) > 1e-10), slopes, 0)


def _flags(std_caliper: Any, given: Mapping[str, Any]) -> list[bool]:
    if isinstance(std_caliper, str) or not isinstance(std_caliper, Sequence | np.ndarray):
        std_caliper = [std_caliper] * len(given)
    if len(std_caliper) != len(given):
        raise ArgumentError(
            f"std_caliper needs one value, or one for each of {len(given)} calipers"
        )
    return [checks.flag(value, "std_caliper") for value in std_caliper]


def _limited_values(name: str, standard: bool, problem: Problem) -> Floats | None:
    data = problem.design.data
    if name != ON_DISTANCE:
        in_formula = name in problem.variables and name not in data.columns
        values = problem.variables[name] if in_formula else frames.vector(name, "caliper", data)
        return frames.numeric(values, f"{name}, which has a caliper,")
    if problem.metric is not None:
        raise ArgumentError(
            f"distance={problem.metric!r} gives no score to put a caliper on; "
            "name the covariates, as in caliper={'age': 0.2}, or use mahvars"
        )
    if problem.table is not None and standard:
        raise ArgumentError("a caliper on a distance matrix needs std_caliper=False")
    return problem.score
