"""The likelihood-ratio test for data whose continuous columns are normal within each cell."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.network import sums, tables
from pyimpl.network.variables import Variables

# An exact fit is put down to chance in a cell with no more spare rows than this.
_FEW_ROWS = 4


def likelihood_ratio(
    variables: Variables, x: int, y: int, given: Sequence[int], weights: Floats, like_r: bool
) -> tuple[float, float]:
    """Twice the log of the ratio, and the number of parameters that independence removes."""
    factors, numbers = variables.split(given)
    strata = variables.size(factors)
    if variables.levels[x] and variables.levels[y]:
        return _two_factors(variables, x, y, factors, numbers, weights, like_r)
    if variables.levels[y]:
        x, y = y, x
    if variables.levels[x]:
        columns, cells = [*numbers, y], [x, *factors]
        df = (len(variables.levels[x]) - 1) * strata * (len(numbers) + 2)
    else:
        columns, cells, df = [*numbers, x, y], factors, strata
    full = _Regressions(variables, columns, cells, weights, drop_sparse=not like_r)
    reduced = _Regressions(variables, [*numbers, y], factors, full.weights)
    (above, exact), (below, exact_below) = full.loglik(-1), reduced.loglik(-1)
    if like_r and (exact or exact_below):
        return 0.0 if given or exact_below else math.inf, df
    return above - below, df


class _Regressions:
    """In each cell, every column regressed on those before it."""

    def __init__(
        self,
        variables: Variables,
        columns: Sequence[int],
        factors: Sequence[int],
        weights: Floats,
        drop_sparse: bool = False,
    ) -> None:
        self.weights, self.width = weights, len(columns)
        self.totals, _, self.products = variables.moments(columns, factors, weights)
        sums.eliminate(self.products, self.totals)
        if drop_sparse:
            exact = (self.products.diagonal(0, 1, 2) == 0).any(axis=1) & (self.totals > 0)
            if exact.any():
                distinct_rows = variables.counts(factors, np.sign(weights))
                sparse = exact & (distinct_rows <= self.width + _FEW_ROWS)
                self.totals[sparse] = 0
                self.weights = weights * ~sparse[variables.cells(factors)]

    def loglik(self, column: int) -> tuple[float, int]:
        return sums.normal_loglik(self.products, self.totals, column % self.width)

    def joint_loglik(self) -> float:
        return sum(self.loglik(column)[0] for column in range(self.width))


def _two_factors(
    variables: Variables,
    x: int,
    y: int,
    factors: list[int],
    numbers: list[int],
    weights: Floats,
    like_r: bool,
) -> tuple[float, float]:
    """p(x, y, g | z) p(g | z) against p(x, g | z) p(y, g | z), for continuous columns g."""
    nx, ny, k = len(variables.levels[x]), len(variables.levels[y]), len(numbers)
    normal_parameters = k * (k + 3) // 2

    def counted(weights: Floats) -> tuple[float, float]:
        return tables.chi_squared(variables.counts([x, y, *factors], weights), nx, ny, "mi")

    def fitted(cells: list[int], weights: Floats) -> _Regressions:
        return _Regressions(variables, numbers[::-1], cells, weights)

    if not numbers:
        return counted(weights)
    if like_r:
        # R's terms for x cancel, so it adds a test of y against g, whatever x is.
        statistic, df = counted(weights)
        on_x, on_z, on_y = (fitted(cells, weights) for cells in ([x], factors, [y, *factors]))
        for column in range(k):
            statistic += _gain(on_x, on_z, column) - _gain(on_x, on_y, column)
        return statistic, df + bool(factors) * variables.size(factors) * normal_parameters * (
            ny - 1
        )
    full = _Regressions(variables, numbers[::-1], [x, y, *factors], weights, drop_sparse=True)
    statistic, df = counted(full.weights)
    with_x, with_y, neither = (
        fitted([*cells, *factors], full.weights).joint_loglik() for cells in ([x], [y], [])
    )
    statistic += full.joint_loglik() - with_x - with_y + neither
    return statistic, df * (1 + normal_parameters)


def _gain(first: _Regressions, second: _Regressions, column: int) -> float:
    (above, exact), (below, exact_below) = first.loglik(column), second.loglik(column)
    return 0.0 if exact or exact_below else above - below
