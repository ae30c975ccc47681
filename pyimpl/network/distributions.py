"""A node's fitted distribution given its parents: to read, and to draw from."""

from __future__ import annotations

from collections.abc import Mapping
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
from pyimpl.simulate.distributions import DISTRIBUTIONS


@dataclass(frozen=True, eq=False, repr=False)
class _Conditional(Displayed):
    """Combinations of the discrete parents' levels are numbered with the first varying fastest."""

    family: ClassVar[str]
    name: str
    parents: tuple[str, ...]
    parent_levels: Mapping[str, tuple[str, ...]]
    n_dropped: int

    def _cells(self, n: int, values: Mapping[str, Any], estimates: Floats) -> NDArray[np.intp]:
        """Each row's combination, which must have an estimate. ``values`` follow ``parents``."""
        cells, stride = np.zeros(n, np.intp), 1
        for parent, codes in zip(self.parents, values.values(), strict=True):
            if size := len(self.parent_levels.get(parent, ())):
                if not (
                    0 <= codes.min() <= codes.max() < size
                    and (codes.astype(np.intp) == codes).all()
                ):
                    raise ArgumentError(f"its parent {parent} must be coded 0 to {size - 1}")
                cells += stride * codes.astype(np.intp)
                stride *= size
        if len(unseen := cells[np.isnan(estimates)[cells]]):
            levels = dict(zip(self.parent_levels, self._combinations()[unseen[0]], strict=True))
            raise FitError(
                f"no fitted row has the parents' levels {levels}; merge rare levels, drop an arc, "
                "or for discrete data fit with method='bayes'"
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

    def draw(self, stream: RStream, n: int, **parents: Any) -> NDArray[Any]:
        """Codes from 0, one uniform for each, as ``rcat.b0`` draws them."""
        columns = self._columns
        probs = columns.T[self._cells(n, parents, columns[0])]
        return DISTRIBUTIONS["rcat.b0"].draw(stream, n, probs)

    def labelled(self, drawn: NDArray[Any]) -> Any:
        return tables.categorical(drawn.astype(int), self.levels, self.ordered)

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

    def draw(self, stream: RStream, n: int, **parents: Any) -> NDArray[Any]:
        """One normal for each row. An aliased parent adds nothing."""
        cells = self._cells(n, parents, self.sd)
        intercepts, *slopes = np.nan_to_num(self.coefficients)
        values = dict(zip(self.parents, parents.values(), strict=True))
        mean = intercepts[cells]
        for term, slope in zip(self.terms[1:], slopes, strict=True):
            mean += slope[cells] * values[term]
        return stream.rnorm(n, mean, self.sd[cells])

    def labelled(self, drawn: NDArray[Any]) -> Any:
        return drawn.copy()

    def _table(self) -> pd.DataFrame:
        return self._by_combination(np.vstack([self.coefficients, self.sd]), [*self.terms, "sd"])
