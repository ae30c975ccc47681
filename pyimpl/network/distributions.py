"""A node's fitted distribution given its parents: to read, and to draw from."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import tables
from pyimpl.errors import ArgumentError, FitError
from pyimpl.estimates import Displayed, Floats
from pyimpl.rng.stream import RStream


@dataclass(frozen=True, eq=False, repr=False)
class _Conditional(Displayed):
    """Combinations of the discrete parents' levels are numbered with the first varying fastest."""

    family: ClassVar[str]
    name: str
    parents: tuple[str, ...]
    parent_levels: Mapping[str, tuple[str, ...]]
    n_dropped: int

    def draw(self, stream: RStream, n: int, **parents: Any) -> NDArray[Any]:
        """As a node of a DAG, whose actions may set a parent to anything."""
        for parent, codes in zip(self.parents, parents.values(), strict=True):
            size = len(self.parent_levels.get(parent, ()))
            if size and not np.isin(codes, range(size)).all():
                raise ArgumentError(f"its parent {parent} must be coded 0 to {size - 1}")
        return self.drawn_given(stream, n, list(parents.values()))

    @abstractmethod
    def drawn_given(self, stream: RStream, n: int, values: Sequence[Any]) -> NDArray[Any]:
        """``values`` follow ``parents``, with valid codes for the discrete ones."""

    def _cells(self, n: int, values: Sequence[Any], estimates: Floats) -> NDArray[np.intp]:
        """Each row's combination, which must have an estimate."""
        cells, stride = np.zeros(n, np.intp), 1
        for parent, codes in zip(self.parents, values, strict=True):
            if parent in self.parent_levels:
                cells += stride * codes.astype(np.intp, copy=False)
                stride *= len(self.parent_levels[parent])
        lacking = np.isnan(estimates)
        if lacking.any() and len(unseen := cells[lacking[cells]]):
            levels = dict(zip(self.parent_levels, self._combinations()[unseen[0]], strict=True))
            raise FitError(
                f"no fitted row of {self.name} has the parents' levels {levels}; "
                "merge rare levels, drop an arc, or for discrete data fit with method='bayes'"
            )
        return cells

    def _combinations(self) -> list[tuple[str, ...]]:
        return [levels[::-1] for levels in product(*reversed([*self.parent_levels.values()]))]

    def _by_combination(self, values: Floats, columns: list[str]) -> pd.DataFrame:
        keys = pd.DataFrame(self._combinations(), columns=list(self.parent_levels))
        return pd.concat([keys, pd.DataFrame(values.T, columns=columns)], axis=1)

    def to_frame(self) -> pd.DataFrame:
        """The parameters, in a row for each combination of the discrete parents' levels."""
        return self._table()

    def _heading(self) -> str:
        given = f" given {', '.join(self.parents)}" * bool(self.parents)
        return f"{self.name}{given} ({self.family})"


@dataclass(frozen=True, eq=False, repr=False)
class DiscreteNode(_Conditional):
    """``prob`` has an axis for the node's levels, then one for each parent's."""

    family = "multinomial"
    levels: tuple[str, ...]
    ordered: bool
    prob: Floats

    @property
    def nparams(self) -> int:
        return self.prob.size - self.prob[0].size

    def drawn_given(self, stream: RStream, n: int, values: Sequence[Any]) -> NDArray[Any]:
        """Codes from 0: each is the number of cumulative probabilities below one uniform."""
        columns = self._columns
        cells, uniforms = self._cells(n, values, columns[0]), stream.runif(n)
        codes = np.zeros(n, np.int64)
        for edges in columns[:-1].cumsum(axis=0):
            codes += edges.take(cells) < uniforms
        return codes

    def labelled(self, drawn: NDArray[Any]) -> Any:
        return tables.categorical(drawn, self.levels, self.ordered)

    @property
    def _columns(self) -> Floats:
        return self.prob.reshape(len(self.levels), -1, order="F")

    def _table(self) -> pd.DataFrame:
        return self._by_combination(self._columns, [f"{self.name}={each}" for each in self.levels])


@dataclass(frozen=True, eq=False, repr=False)
class GaussianNode(_Conditional):
    """``coefficients`` has a row for each of ``terms`` and, like ``sd``, a column per cell."""

    family = "normal"
    coefficients: Floats
    sd: Floats

    @property
    def terms(self) -> tuple[str, ...]:
        return ("(Intercept)", *(name for name in self.parents if name not in self.parent_levels))

    @property
    def nparams(self) -> int:
        return self.coefficients.size + self.sd.size

    def drawn_given(self, stream: RStream, n: int, values: Sequence[Any]) -> NDArray[Any]:
        """One normal for each row. An aliased parent adds nothing."""
        cells, known = self._cells(n, values, self.sd), ~np.isnan(self.coefficients)
        intercepts, *slopes = np.where(known, self.coefficients, 0)
        by_name, mean = dict(zip(self.parents, values, strict=True)), intercepts.take(cells)
        for term, slope in zip(self.terms[1:], slopes, strict=True):
            mean += slope.take(cells) * by_name[term]
        return stream.rnorm(n, mean, self.sd.take(cells))

    def labelled(self, drawn: NDArray[Any]) -> Any:
        return drawn

    def _table(self) -> pd.DataFrame:
        return self._by_combination(np.vstack([self.coefficients, self.sd]), [*self.terms, "sd"])
