"""The result of multiple imputation."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks
from pyimpl.estimates import Displayed, Floats
from pyimpl.missing.plan import Event
from pyimpl.missing.variables import Variable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Imputed(Displayed):
    """``m`` completed versions of a data set. Iterating gives each in turn.

    Attributes:
        method: By column; empty where nothing was imputed.
        chain_mean, chain_var: By imputed column, an array of iterations by chains, for the imputed
            values alone. Categories count from 1, as in R.
    """

    m: int
    maxit: int
    method: Mapping[Hashable, str]
    chain_mean: Mapping[Hashable, Floats]
    chain_var: Mapping[Hashable, Floats]
    _data: pd.DataFrame
    _variables: Sequence[Variable]
    _draws: Mapping[int, Floats]
    _predictors: NDArray[np.bool_]
    _events: Sequence[Event]

    @property
    def data(self) -> pd.DataFrame:
        """The incomplete data."""
        return self._data.copy()

    @property
    def imp(self) -> dict[Hashable, pd.DataFrame]:
        """By imputed column, its imputed values: one row a gap, one column an imputation."""
        return {
            (variable := self._variables[at]).name: pd.DataFrame(
                dict(enumerate(map(variable.decoded, draws))), self._data.index[variable.missing]
            )
            for at, draws in sorted(self._draws.items())
        }

    @property
    def predictor_matrix(self) -> pd.DataFrame:
        """A row for each variable, with 1 under those that predict it."""
        return pd.DataFrame(self._predictors.astype(int), self._data.columns, self._data.columns)

    @property
    def logged_events(self) -> pd.DataFrame:
        """What was left out (``out``), by iteration, imputation, variable and method or cause."""
        events = pd.DataFrame(list(self._events), columns=Event._fields)
        return events.astype({"it": "Int64", "im": "Int64"})

    @property
    def unimputed(self) -> dict[Hashable, int]:
        """The columns that still have gaps, and how many."""
        gaps = {
            variable.name: int(np.isnan(self._draws[at]).any(axis=0).sum())
            if at in self._draws
            else len(variable.missing)
            for at, variable in enumerate(self._variables)
        }
        return {name: count for name, count in gaps.items() if count}

    @overload
    def complete(self, action: int | Literal["long"] = 0) -> pd.DataFrame: ...
    @overload
    def complete(self, action: Literal["all"]) -> list[pd.DataFrame]: ...
    def complete(self, action: int | str = 0) -> pd.DataFrame | list[pd.DataFrame]:
        """One completed data set, counted from 0: ``complete(0)`` is R's ``complete(imp, 1)``.

        ``"all"`` lists them. ``"long"`` stacks them, with the imputation's number in ``.imp`` and
        the row's label in ``.id``.
        """
        if isinstance(action, str):
            checks.choice(
                action, "action", ("all", "long"), r_only=("broad", "repeated", "stacked")
            )
            if action == "all":
                return list(self)
            rows = list(self._data.index)
            labelled = [each.assign(**{".imp": i, ".id": rows}) for i, each in enumerate(self)]
            return pd.concat(labelled, ignore_index=True)
        chain = checks.count(action, "action", minimum=0, maximum=self.m - 1)
        completed = self._data.copy()
        for at, draws in self._draws.items():
            variable = self._variables[at]
            values = variable.values.copy()
            values[variable.missing] = draws[chain]
            completed.isetitem(at, variable.decoded(values))
        return completed

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (self.complete(chain) for chain in range(self.m))

    def plot(self, variables: Sequence[Hashable] | None = None) -> Figure:
        """The mean and SD of the imputed values by iteration. Converged chains mingle."""
        from pyimpl.plots.missing import plot_chains

        return plot_chains(self, variables)

    def _heading(self) -> str:
        return f"{self.m} imputations of {len(self._data)} rows, after {self.maxit} iterations"

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "variable": list(self.method),
                "missing": [len(variable.missing) for variable in self._variables],
                "method": list(self.method.values()),
                "predictors": self._predictors.sum(axis=1)
                * [bool(each) for each in self.method.values()],
            }
        )

    def _notes(self) -> list[str]:
        notes = [f"{name} keeps {count} missing values" for name, count in self.unimputed.items()]
        return notes + [f"{len(self._events)} events are in logged_events"] * bool(self._events)
