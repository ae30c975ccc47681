"""The chained-equations sampler, in the order in which R's mice draws."""

from __future__ import annotations

import numpy as np

from pyimpl.errors import DataError, FitError
from pyimpl.estimates import Floats
from pyimpl.missing.categorical import impute_logreg, impute_polr, impute_polyreg
from pyimpl.missing.linear import impute_norm, impute_pmm
from pyimpl.missing.loops import Positions, gather
from pyimpl.missing.plan import Event, Plan
from pyimpl.missing.task import Task, usable_predictors
from pyimpl.missing.variables import Variable
from pyimpl.rng.stream import RStream

_IMPUTERS = {
    "pmm": impute_pmm,
    "norm": impute_norm,
    "logreg": impute_logreg,
    "polyreg": impute_polyreg,
    "polr": impute_polr,
    "sample": lambda task: task.stream.sample(task.y, task.wanted.shape[1], replace=True),
}


class Chains:
    """``m`` chains that share one transposed design, and take turns to write their values in it.

    ``draws`` holds, by the position of each imputed variable, an array of chains by missing rows.
    The chains start from observed values, drawn at random.
    """

    def __init__(
        self,
        variables: list[Variable],
        plan: Plan,
        m: int,
        stream: RStream,
        *,
        donors: int,
        like_r: bool,
    ) -> None:
        self.variables, self.plan, self.m = variables, plan, m
        self.stream, self.donors, self.like_r = stream, donors, like_r
        self.events = list(plan.events)
        self.visits = [at for at in plan.visits if plan.methods[at]]
        self.draws: dict[int, Floats] = {}
        for at in self.visits:
            variable = variables[at]
            seen = variable.values[variable.observed]
            starts = stream.sample(seen, m * len(variable.missing), replace=True)
            self.draws[at] = starts.reshape(m, -1)

        used = np.flatnonzero(plan.predictors[self.visits].any(axis=0)).tolist()
        blocks = [variables[at].expanded(variables[at].values) for at in used]
        self.design = np.concatenate([np.ones((1, len(variables[0].values))), *blocks])
        self.names = np.array(["", *(name for at in used for name in variables[at].column_names)])
        owners = np.repeat(used, [len(block) for block in blocks]).astype(np.intp)
        self.own_rows = {at: 1 + np.flatnonzero(owners == at)[:, None] for at in self.visits}
        self.model_rows = {
            at: np.flatnonzero([True, *plan.predictors[at, owners]]) for at in self.visits
        }
        # Reused by every step: fresh memory of this size costs as much as the step itself.
        self.room = np.empty((2, self.design.size))
        self.has_gaps = any(len(variables[at].missing) and at not in self.draws for at in used)

    def advance(self, iteration: int) -> None:
        """One pass over the variables, in each chain."""
        for chain in range(self.m):
            for at in self.draws:
                self._write(at, chain)
            for at in self.visits:
                try:
                    self._impute(at, chain, iteration)
                except FitError as error:
                    raise FitError(f"cannot impute {self.variables[at].name!r}: {error}") from error
                self._write(at, chain)

    def _write(self, at: int, chain: int) -> None:
        variable, rows = self.variables[at], self.own_rows[at]
        if len(rows):
            self.design[rows, variable.missing] = variable.expanded(self.draws[at][chain])

    def _impute(self, at: int, chain: int, iteration: int) -> None:
        variable, method, rows = self.variables[at], self.plan.methods[at], self.model_rows[at]
        observed, fillable = self._usable_rows(variable, rows)
        draws, targets = self.draws[at][chain], variable.missing[fillable]
        if len(targets) == 0:
            draws[:] = np.nan
            return
        known, centred = self.room[:, : len(rows) * len(observed)].reshape(2, len(rows), -1)
        gather(self.design, rows, observed, known)
        y = variable.values[observed]
        usable = np.append(True, usable_predictors(known[1:], y, centred, self.like_r))
        if not usable.all():
            dropped = ", ".join(self.names[rows[~usable]])
            self.events.append(Event(iteration, chain, variable.name, method, f"without {dropped}"))
            rows, known = rows[usable], known[usable]
        wanted = np.empty((len(rows), len(targets)))
        gather(self.design, rows, targets, wanted)
        task = Task(
            variable, draws, self.design, rows, known, y, wanted,
            self.stream, self.donors, self.like_r,
        )  # fmt: skip
        filled = _IMPUTERS[method](task)
        draws[:] = np.nan
        draws[fillable] = filled

    def _usable_rows(
        self, variable: Variable, rows: Positions
    ) -> tuple[Positions, np.ndarray | slice]:
        """The rows to fit to, and which missing ones to fill: a gap in a predictor bars a row."""
        if not self.has_gaps:
            return variable.observed, slice(None)
        complete = ~np.isnan(self.design[rows]).any(axis=0)
        observed = variable.observed[complete[variable.observed]]
        fillable = complete[variable.missing]
        if len(observed) < 2 and fillable.any():
            raise DataError(
                f"cannot impute {variable.name!r}: its predictors keep gaps in too many rows; "
                "give them a method, or take them out of predictor_matrix"
            )
        return observed, fillable
