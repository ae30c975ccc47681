"""Factors as columns of numbers, for the learners that cannot split a set of levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyimpl.design.polynomials import MAX_ORDERED_LEVELS, polynomial_contrasts
from pyimpl.estimates import Floats
from pyimpl.learners.interface import Factor, Kind, Model, Training


@dataclass(frozen=True, eq=False)
class Coding:
    """For each factor's column, a table with one row a new column and one column a level."""

    tables: Mapping[int, Floats]

    @classmethod
    def with_intercept(cls, factors: Sequence[Factor]) -> Coding:
        """An indicator for each level but the first, which spans what R's ``~ .`` does."""
        return cls({factor.column: np.eye(factor.levels)[1:] for factor in factors})

    @classmethod
    def without_intercept(cls, factors: Sequence[Factor]) -> Coding:
        """R's ``~ . - 1``: the first factor keeps all its levels; ordered ones get polynomials."""
        tables = {factor.column: np.eye(factor.levels) for factor in factors[:1]}
        return cls(
            tables | {column: _contrasts(count, kind) for column, count, kind in factors[1:]}
        )

    @classmethod
    def for_products(cls, training: Training) -> Coding:
        """R's own contrasts of the levels in use, which decide the mean of a pair never seen."""
        tables = {}
        for column, count, kind in training.factors:
            used = np.unique(training.x[:, column]).astype(np.int64)
            tables[column] = np.zeros((len(used) - 1, count))
            tables[column][:, used] = _contrasts(len(used), kind)
        return cls(tables)

    @classmethod
    def of_levels_in_use(cls, training: Training) -> Coding:
        """An indicator for each level that occurs; of two levels, only for the second."""
        tables = {}
        for factor in training.factors:
            used = np.unique(training.x[:, factor.column]).astype(np.int64)
            tables[factor.column] = np.eye(factor.levels)[used if len(used) > 2 else used[1:]]
        return cls(tables)

    def owners(self, count: int) -> list[int]:
        """For each new column, which of the ``count`` covariates it comes from."""
        widths = [len(self.tables[j]) if j in self.tables else 1 for j in range(count)]
        return [j for j, width in enumerate(widths) for _ in range(width)]

    def __call__(self, x: Floats) -> Floats:
        if not self.tables:
            return x
        xt, start = np.empty((len(self.owners(x.shape[1])), len(x))), 0
        for j, values in enumerate(x.T):
            if (table := self.tables.get(j)) is None:
                xt[start], start = values, start + 1
                continue
            block, start = xt[start : start + len(table)], start + len(table)
            table.take(values.astype(np.int64), axis=1, out=block, mode="clip")
        return xt.T

    def expand(self, training: Training) -> Training:
        return replace(training, x=self(training.x), factors=()) if self.tables else training

    def before(self, model: Model) -> Model:
        """From a model of the new columns, one of the covariates."""
        return _Coded(self, model) if self.tables else model


def _contrasts(count: int, kind: Kind) -> Floats:
    if kind == "ordered" and count <= MAX_ORDERED_LEVELS:
        return polynomial_contrasts(count)[0].T
    return np.eye(count)[1:]


@dataclass(frozen=True, eq=False)
class _Coded:
    coding: Coding
    model: Model

    def __call__(self, x: Floats) -> Floats:
        return self.model(self.coding(x))
