"""Stepwise selection by AIC in both directions, making the moves that R's ``step`` makes.

R refits every neighbour of the current model. Here a neighbour is fitted only if a lower bound on
its AIC leaves it a chance. With w the working weights, let d be the first-order change in the
linear predictor that a move causes, z² = Σ w d² and m = max |d|. For the logistic model the dual
problem shows that dropping a column raises the deviance by at least z² / (1 + m), and that adding
one lowers it by at most z² / (1 − m) if m < 1. For least squares both are exactly z².
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.models.families import Family, are_whole, log_likelihood
from pyimpl.models.irls import CONVERGED, FAILED, IrlsFit, fit_arrays
from pyimpl.models.links import BINOMIAL, LOGIT, inverse_link

Columns = tuple[int, ...]

_MOST_STEPS = 1000
# The bounds hold at the exact maximum; these allow for a fit that stopped just short of it.
_RELATIVE_SLACK, _AIC_SLACK, _STATIONARY = 0.01, 0.05, 1e-4


def select_by_aic(
    xt: Floats,
    y: Floats,
    family: int,
    start: Columns,
    margins: Sequence[Columns],
    k: float = 2.0,
    terms: Sequence[Columns] | None = None,
) -> tuple[Columns, IrlsFit]:
    """The chosen columns and their fit, for an unweighted logistic or linear model.

    ``xt`` holds one candidate column per row, the intercept first. ``margins[j]`` lists the
    columns that column j is an interaction of: it enters after them, and leaves before them.
    With ``terms``, the columns of each move together, and ``start`` and ``margins`` count terms.
    """
    search = _Search(xt, y, family, k, terms)
    model = start
    for _ in range(_MOST_STEPS):
        needed = {0}.union(*(margins[j] for j in model))
        present = set(model)
        drops = [j for j in model if j not in needed]
        adds = [
            j for j in range(len(margins)) if j not in present and present.issuperset(margins[j])
        ]
        neighbours = [tuple(i for i in model if i != j) for j in drops]
        neighbours += [tuple(sorted((*model, j), key=lambda i: len(margins[i]))) for j in adds]
        chosen = search.best_move(model, drops, adds, neighbours)
        if chosen == model:
            break
        model, previous = chosen, model
        if search.rounded_aic_rose(previous, model):
            break
    return search.columns(model), search.fit(model)


class _Search:
    def __init__(
        self, xt: Floats, y: Floats, family: int, k: float, terms: Sequence[Columns] | None
    ) -> None:
        self.xt, self.y, self.family, self.k, self.terms = xt, y, family, k, terms
        self.fractional = family == BINOMIAL and not are_whole(y, 0.0)
        self._weights = np.ones(len(y))
        self._latest: dict[Columns, IrlsFit] = {}
        self._scores: dict[Columns, tuple[float, int]] = {}

    def columns(self, model: Columns) -> Columns:
        return model if self.terms is None else tuple(j for at in model for j in self.terms[at])

    def fit(self, model: Columns) -> IrlsFit:
        if model in self._latest:
            return self._latest[model]
        columns = self.columns(model)
        fit = fit_arrays(
            self.xt, self.y, family=self.family, weights=self._weights, columns=columns
        )
        if fit.status == FAILED:
            raise FitError("a model on the stepwise path has no finite deviance")
        return fit

    def best_move(
        self, model: Columns, drops: list[int], adds: list[int], neighbours: list[Columns]
    ) -> Columns:
        """A redundant column goes first, from the right; then the first model of least AIC."""
        fit = self.fit(model)
        self._latest = {model: fit}
        if fit.rank < len(fit.coefficients):
            for smaller in reversed(neighbours[: len(drops)]):
                if self._score(smaller, -math.inf)[1] == fit.rank:
                    return smaller
        best = self._aic(fit.deviance, fit.rank), -1
        floors = self._aic_floors(model, fit, drops, adds)
        for floor, at in sorted(zip(floors, range(len(floors)), strict=True)):
            if floor > best[0] + _AIC_SLACK:
                break
            aic, rank = self._score(neighbours[at], best[0])
            if rank != fit.rank:
                best = min(best, (aic, at))
        return model if best[1] < 0 else neighbours[best[1]]

    def rounded_aic_rose(self, before: Columns, after: Columns) -> bool:
        """R ranks moves by deviance, but stops by an AIC that rounds a fractional response."""
        if not self.fractional:
            return False
        family, aics = Family("binomial", "logit"), []
        for fit in (self.fit(before), self.fit(after)):
            mu = inverse_link(LOGIT, fit.eta)[0]
            aics.append(self.k * fit.rank - 2 * log_likelihood(family, self.y, mu, self._weights))
        return aics[1] >= aics[0] + 1e-7

    def _score(self, model: Columns, to_beat: float) -> tuple[float, int]:
        if model not in self._scores:
            fit = self.fit(model)
            self._scores[model] = self._aic(fit.deviance, fit.rank), fit.rank
            if self._scores[model][0] <= to_beat:
                self._latest[model] = fit
        return self._scores[model]

    def _aic(self, deviance: float, rank: int) -> float:
        if self.family == BINOMIAL:
            return deviance + self.k * rank
        return len(self.y) * math.log(max(deviance, 1e-300)) + self.k * rank

    def _aic_floors(
        self, model: Columns, fit: IrlsFit, drops: list[int], adds: list[int]
    ) -> list[float]:
        if self.terms is not None:
            # The bounds are for moves of one column.
            return [-math.inf] * (len(drops) + len(adds))
        curved = self.family == BINOMIAL
        x, w = self.xt[list(model)], fit.working_weights
        residual = self.y - (inverse_link(LOGIT, fit.eta)[0] if curved else fit.eta)
        basis = fit.root.T @ x
        gradient = basis @ residual
        stationary = gradient @ gradient < _STATIONARY * (1 if curved else fit.deviance / len(w))
        if fit.status != CONVERGED or fit.rank < len(model) or not stationary:
            return [-math.inf] * (len(drops) + len(adds))

        at = [model.index(j) for j in drops]
        size = np.abs(fit.coefficients[at]) / fit.covariance[at, at]
        reach = size * np.abs(fit.root[at] @ basis).max(axis=1) if curved else 0.0
        rises = (1 - _RELATIVE_SLACK) * size * np.abs(fit.coefficients[at]) / (1 + reach)
        floors = [self._aic(fit.deviance + rise, fit.rank - 1) for rise in rises.tolist()]
        if not adds:
            return floors

        novel = self.xt[adds]
        novel -= (novel @ (basis * w).T) @ basis
        score = np.abs(novel @ residual)
        with np.errstate(divide="ignore", invalid="ignore"):
            size = score / (novel**2 @ w)
            reach = size * np.abs(novel).max(axis=1) if curved else 0.0 * size
            falls = np.where(reach < 1, (1 + _RELATIVE_SLACK) * size * score / (1 - reach), np.inf)
        return floors + [self._aic(fit.deviance - fall, fit.rank + 1) for fall in falls.tolist()]
