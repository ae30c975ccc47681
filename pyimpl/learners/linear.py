"""The mean, and generalised linear models with main terms or all pairwise products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import FitError, LimitError
from pyimpl.estimates import Floats
from pyimpl.learners.codings import Coding
from pyimpl.learners.interface import Fitted, Training, by_column, varying_columns
from pyimpl.models.irls import FAILED, fit_arrays
from pyimpl.models.links import BINOMIAL, GAUSSIAN, IDENTITY, LOGIT, inverse_link
from pyimpl.models.stepwise import Columns, select_by_aic
from pyimpl.rng.stream import RStream

MOST_TERMS = 5_000
MOST_CELLS = 1_000_000_000


def codes(training: Training) -> tuple[int, int]:
    """The family and its canonical link, as the kernels know them."""
    return (BINOMIAL, LOGIT) if training.is_binomial else (GAUSSIAN, IDENTITY)


@dataclass(frozen=True, eq=False)
class _Terms:
    """An intercept, the chosen columns less their centres, and products of pairs of those.

    Centring leaves the predictions as they are, and lets the fit take its faster route.
    """

    columns: NDArray[np.int64]
    centres: Floats
    pairs: list[tuple[int, int]]

    @classmethod
    def of(cls, x: Floats, products: bool) -> _Terms:
        columns = varying_columns(x)
        p = len(columns)
        size = 1 + p + products * p * (p - 1) // 2
        if size > MOST_TERMS or size * len(x) > MOST_CELLS:
            raise LimitError(
                f"{p} columns give {size:,} terms on {len(x):,} rows; the limits are "
                f"{MOST_TERMS:,} terms and {MOST_CELLS:,} cells"
            )
        pairs = list(combinations(range(1, p + 1), 2)) if products else []
        return cls(columns, (np.ones(len(x)) @ x)[columns] / len(x), pairs)

    def design(self, x: Floats) -> Floats:
        mains = 1 + len(self.columns)
        xt = np.empty((mains + len(self.pairs), len(x)))
        xt[0] = 1.0
        np.subtract(by_column(x)[self.columns], self.centres[:, None], out=xt[1:mains])
        for row, (first, second) in enumerate(self.pairs, mains):
            np.multiply(xt[first], xt[second], out=xt[row])
        return xt

    def by_covariate(self, covariates: Sequence[int]) -> tuple[list[Columns] | None, list[Columns]]:
        """The design's rows for each term of R's formula, and the terms that each is a product of.

        ``covariates`` names each column's covariate. The first list is None where every row is a
        term of its own.
        """
        owners = [-1, *(covariates[column] for column in self.columns.tolist())]
        mains = [tuple(rows) for _, rows in groupby(range(len(owners)), owners.__getitem__)]
        margins: list[Columns] = [() for _ in mains]
        if len(mains) == len(owners):
            return None, [*margins, *self.pairs]
        row_of = {pair: row for row, pair in enumerate(self.pairs, len(owners))}
        crossed = list(combinations(range(1, len(mains)), 2)) if self.pairs else []
        products = [tuple(row_of[i, j] for j in mains[b] for i in mains[a]) for a, b in crossed]
        return [*mains, *products], [*margins, *crossed]

    def in_formula_order(self, covariates: Sequence[int]) -> _Terms:
        """With the products term by term, as in R, so that the same ones are aliased."""
        groups, _ = self.by_covariate(covariates)
        mains = 1 + len(self.columns)
        pairs = [self.pairs[row - mains] for rows in groups or () for row in rows if row >= mains]
        return self if groups is None else _Terms(self.columns, self.centres, pairs)


@dataclass(frozen=True, eq=False)
class _LinearModel:
    terms: _Terms
    coefficients: Floats
    link: int

    def __call__(self, x: Floats) -> Floats:
        return inverse_link(self.link, self.coefficients @ self.terms.design(x))[0]


@dataclass(frozen=True)
class _Constant:
    value: float

    def __call__(self, x: Floats) -> Floats:
        return np.full(len(x), self.value)


def fit_mean(training: Training, new_x: Floats, stream: RStream) -> Fitted:
    """``SL.mean``: the weighted mean."""
    training.require_weight("the mean")
    return Fitted.at(new_x, _Constant(training.weights @ training.y / training.weights.sum()))


def fit_glm(training: Training, new_x: Floats, stream: RStream, *, products: bool) -> Fitted:
    """``SL.glm`` and ``SL.glm.interaction``. An aliased column counts for nothing."""
    training.require_weight("glm")
    family, link = codes(training)
    coding = _coding(training, products)
    covariates, training = coding.owners(training.x.shape[1]), coding.expand(training)
    terms = _Terms.of(training.x, products)
    if products and coding.tables:
        terms = terms.in_formula_order(covariates)
    fit = fit_arrays(terms.design(training.x), training.y, family=family, weights=training.weights)
    if products and np.isnan(fit.coefficients[: 1 + len(terms.columns)]).any():
        # Centred products would bring an aliased column back in, where new rows could tell.
        terms = _Terms(terms.columns, np.zeros(len(terms.columns)), terms.pairs)
        xt = terms.design(training.x)
        fit = fit_arrays(xt, training.y, family=family, weights=training.weights)
    if fit.status == FAILED:
        raise FitError("glm found no coefficients with a finite deviance")
    model = _LinearModel(terms, _without_aliased(fit.coefficients), link)
    return Fitted.at(new_x, coding.before(model))


def fit_step(
    training: Training, new_x: Floats, stream: RStream, *, products: bool, k: float = 2.0
) -> Fitted:
    """``SL.step`` and ``SL.step.interaction``, from the main terms. As in R, weights are unused."""
    family, link = codes(training)
    coding = _coding(training, products)
    x = coding(training.x)
    terms = _Terms.of(x, products)
    xt = terms.design(x)
    groups, margins = terms.by_covariate(coding.owners(training.x.shape[1]))
    mains = tuple(range(margins.count(())))
    chosen, fit = select_by_aic(xt, training.y, family, mains, margins, k, groups)
    coefficients = np.zeros(len(xt))
    coefficients[list(chosen)] = _without_aliased(fit.coefficients)
    return Fitted.at(new_x, coding.before(_LinearModel(terms, coefficients, link)))


def _coding(training: Training, products: bool) -> Coding:
    return Coding.for_products(training) if products else Coding.with_intercept(training.factors)


def _without_aliased(coefficients: Floats) -> Floats:
    return np.where(np.isnan(coefficients), 0.0, coefficients)
