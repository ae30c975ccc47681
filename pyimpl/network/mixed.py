"""The likelihood-ratio test for data whose continuous columns are normal within each cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyimpl.estimates import Floats
from pyimpl.network import sums, tables
from pyimpl.network.variables import Variables

# An exact fit is put down to chance in a cell with no more spare rows than this.
_FEW_ROWS = 4
_MOST_REMEMBERED = 100_000


class _Fit(NamedTuple):
    """Each column given those before it and the cell: see ``sums.normal_logliks``."""

    logliks: list[float]
    exact: list[float]
    weights: Floats


class MixedTest:
    """The tests of one search share many regressions, so those on all the rows are remembered."""

    def __init__(self, variables: Variables, weights: Floats, like_r: bool) -> None:
        self.variables, self.weights, self.like_r = variables, weights, like_r
        self._known: dict[tuple[int, ...], _Fit] = {}

    def likelihood_ratio(
        self, x: int, y: int, given: Sequence[int], weights: Floats
    ) -> tuple[float, float]:
        """Twice the log of the ratio, and the number of parameters that independence removes."""
        levels, (factors, numbers) = self.variables.levels, self.variables.split(given)
        if levels[x] and levels[y]:
            return self._two_factors(x, y, factors, numbers, weights)
        if levels[y]:
            x, y = y, x
        df = self.variables.size(factors)
        if levels[x]:
            columns, cells = [*numbers, y], [x, *factors]
            df *= (len(levels[x]) - 1) * (len(numbers) + 2)
        else:
            columns, cells = [*numbers, x, y], factors
        full = self._fit(columns, cells, weights, drop_sparse=not self.like_r)
        reduced = self._fit([*numbers, y], factors, full.weights)
        if self.like_r and (full.exact[-1] or reduced.exact[-1]):
            return 0.0 if given or reduced.exact[-1] else np.inf, df
        return full.logliks[-1] - reduced.logliks[-1], df

    def _two_factors(
        self, x: int, y: int, factors: list[int], numbers: list[int], weights: Floats
    ) -> tuple[float, float]:
        """p(x, y, g | z) p(g | z) against p(x, g | z) p(y, g | z), for continuous columns g."""
        variables, k, numbers = self.variables, len(numbers), numbers[::-1]
        nx, ny = len(variables.levels[x]), len(variables.levels[y])
        normal_parameters = k * (k + 3) // 2
        if numbers and not self.like_r:
            full = self._fit(numbers, [x, y, *factors], weights, drop_sparse=True)
            weights = full.weights
        statistic, df = tables.chi_squared(
            variables.counts([x, y, *factors], weights), nx, ny, "mi"
        )
        if not numbers:
            return statistic, df
        with_y, neither = (self._fit(numbers, [*cells, *factors], weights) for cells in ([y], []))
        if self.like_r:
            # R's terms for x cancel, so it adds a test of y against g, whatever x is.
            on_x = self._fit(numbers, [x], weights)
            statistic += sum(_gain(on_x, neither, at) - _gain(on_x, with_y, at) for at in range(k))
            strata = bool(factors) * variables.size(factors)
            return statistic, df + strata * normal_parameters * (ny - 1)
        with_x = self._fit(numbers, [x, *factors], weights)
        statistic += (
            sum(full.logliks) - sum(with_x.logliks) - sum(with_y.logliks) + sum(neither.logliks)
        )
        return statistic, df * (1 + normal_parameters)

    def _fit(
        self, columns: list[int], factors: list[int], weights: Floats, drop_sparse: bool = False
    ) -> _Fit:
        key = (*columns, *sorted(factors))
        known = self._known.get(key) if weights is self.weights else None
        if known and not (drop_sparse and any(known.exact)):
            return known
        totals, _, products = self.variables.moments(columns, factors, weights)
        sums.eliminate(products, totals)
        fit = _Fit(*_logliks(products, totals), weights)
        if weights is self.weights and len(self._known) < _MOST_REMEMBERED:
            self._known[key] = fit
        if not (drop_sparse and any(fit.exact)):
            return fit
        distinct_rows = self.variables.counts(factors, np.sign(weights))
        exact = (products.diagonal(0, 1, 2) == 0).any(axis=1)
        sparse = exact & (distinct_rows <= len(columns) + _FEW_ROWS)
        weights = weights * ~sparse[self.variables.cells(factors)[0]]
        return _Fit(*_logliks(products, totals * ~sparse), weights)


def _logliks(products: Floats, totals: Floats) -> tuple[list[float], list[float]]:
    out = np.zeros((2, products.shape[1]))
    sums.normal_logliks(products, totals, out)
    logliks, exact = out.tolist()
    return logliks, exact


def _gain(first: _Fit, second: _Fit, column: int) -> float:
    is_exact = first.exact[column] or second.exact[column]
    return 0.0 if is_exact else first.logliks[column] - second.logliks[column]
