"""Tests of conditional independence between columns of one sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from pyimpl.design import checks
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Floats
from pyimpl.network import mixed, sums, tables
from pyimpl.network.variables import Variables

TESTS = {
    "discrete": ("mi", "mi-adf", "mi-sh", "x2", "x2-adf", "jt"),
    "continuous": ("cor", "zf", "mi-g"),
    "mixed": ("mi-cg",),
}
_PERMUTED = ("mi", "x2", "jt", "cor", "zf", "mi-g")
_R_ONLY = (
    *(f"{kind}-{test}" for kind in ("mc", "smc") for test in _PERMUTED),
    *("sp-mi", "sp-x2", "mi-g-sh", "custom-test"),
)
# R takes a precision or a sum of squares below this as zero, whatever the units.
_R_ZERO = math.sqrt(np.finfo(float).eps)


def choose_test(test: str | None, variables: Variables) -> str:
    """The named test if it suits the data, or by default the one that bnlearn picks."""
    suited = TESTS[variables.kind]
    if test is None:
        return "jt" if all(variables.ordered) else suited[0]
    checks.choice(test, "test", [name for each in TESTS.values() for name in each], r_only=_R_ONLY)
    if test == "jt" and not all(variables.ordered):
        raise ArgumentError("test 'jt' may only be used when every column is an ordered factor")
    if test not in suited:
        raise ArgumentError(
            f"test {test!r} may not be used with {variables.kind} data; choose {', '.join(suited)}"
        )
    return test


class Tester:
    """One test, on rows that each count ``weights`` times. Each call uses its complete rows."""

    def __init__(self, variables: Variables, test: str, weights: Floats, like_r: bool) -> None:
        self.variables, self.test, self.weights, self.like_r = variables, test, weights, like_r

    def __call__(self, x: int, y: int, given: Sequence[int]) -> tuple[float, float, float]:
        """The statistic, its degrees of freedom (NaN if it has none) and the p-value."""
        variables, test = self.variables, self.test
        weights = variables.complete((x, y, *given), self.weights)
        if test in TESTS["continuous"]:
            return self._gaussian(x, y, given, weights)
        if test == "mi-cg":
            if not (given or variables.levels[x] or variables.levels[y]):
                return self._gaussian(x, y, given, weights)
            return _chi_squared(*self._mixed.likelihood_ratio(x, y, given, weights))
        counts = variables.counts((x, y, *given), weights)
        nx, ny = len(variables.levels[x]), len(variables.levels[y])
        if test == "jt":
            return _normal(tables.jonckheere(counts.reshape(-1, ny, nx), self.like_r))
        return _chi_squared(*tables.chi_squared(counts, nx, ny, test))

    def _gaussian(
        self, x: int, y: int, given: Sequence[int], weights: Floats
    ) -> tuple[float, float, float]:
        r, n = self._partial_correlation(x, y, given, weights)
        df = n - len(given) - 2
        if self.test == "cor":
            if df < 1:
                return 0.0, 0.0, 1.0
            t = abs(r) * math.sqrt(df / (1 - r * r)) if abs(r) < 1 else math.inf
            return r, df, 2 * float(special.stdtr(df, -t))
        if self.test == "zf":
            z = math.atanh(r) if abs(r) < 1 else math.copysign(math.inf, r)
            return _normal(z * math.sqrt(df - 1), df - 1) if df > 1 else (0.0, 0.0, 1.0)
        return _chi_squared(-n * math.log1p(-r * r) if abs(r) < 1 else math.inf, 1)

    def _partial_correlation(
        self, x: int, y: int, given: Sequence[int], weights: Floats
    ) -> tuple[float, float]:
        """It is 0 where the given columns determine x or y. Also returns the number of rows."""
        variables, columns = self.variables, (*given, x, y)
        slots = variables.slots(columns)
        if weights is self.weights:
            totals, products = self._totals, self._products.take(slots, 0).take(slots, 1)[None]
        else:
            totals, _, products = variables.moments(columns, (), weights)
        whole_y = products[0, -1, -1]
        sums.eliminate(products, totals)
        (xx, _), (xy, left_y) = products[0, -2:, -2:].tolist()
        n = float(totals[0])
        yy = left_y + xy * xy / xx if xx else 0.0
        if yy <= max(sums.EXPLAINED * whole_y, sums.CONSTANT * n):
            return 0.0, n
        r = xy / math.sqrt(xx * yy)
        if self.like_r:
            squares = np.array([xx, yy]) * variables.scale[slots[-2:]] ** 2
            if given and squares.max() * (1 - r * r) * _R_ZERO > n - 1:
                return 0.0, n
            if not given and squares.min() < _R_ZERO:
                return 0.0, n
        return max(-1.0, min(r, 1.0)), n

    @cached_property
    def _mixed(self) -> mixed.MixedTest:
        return mixed.MixedTest(self.variables, self.weights, self.like_r)

    @cached_property
    def _totals(self) -> Floats:
        return np.array([self.weights.sum()])

    @cached_property
    def _products(self) -> Floats:
        values, weights = self.variables.values, self.weights
        centred = values - (values @ weights / self._totals)[:, None]
        centred *= np.sqrt(weights)
        return np.asarray(centred @ centred.T)


def _chi_squared(statistic: float, df: float) -> tuple[float, float, float]:
    return statistic, df, float(special.chdtrc(df, statistic)) if statistic > 0 else 1.0


def _normal(z: float, df: float = math.nan) -> tuple[float, float, float]:
    return z, df, math.erfc(abs(z) / math.sqrt(2))
