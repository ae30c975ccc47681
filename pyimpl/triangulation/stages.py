"""Fit recipes to one cohort: the first stage or the matching, then the outcome model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyimpl.errors import ConvergenceWarning, DataError, DataWarning, FitError
from pyimpl.estimates import Floats
from pyimpl.marginal.averages import average_prediction, average_slope, delta_variance
from pyimpl.models.irls import FAILED, NONE, NOT_CONVERGED, IrlsFit, irls
from pyimpl.models.links import BINOMIAL, GAUSSIAN, IDENTITY, PROBIT, inverse_link
from pyimpl.models.separation import unbounded_columns
from pyimpl.propensity.score_search import match_on_scores
from pyimpl.triangulation.cohort import Cohort, Rows
from pyimpl.triangulation.recipes import Recipe

# A residual this small on average is what the iteration leaves of an exact prediction.
_NEGLIGIBLE_RESIDUAL = 1e-6
_BLOCK = 2048
_ONE, _ZERO = np.ones((1, 1)), np.zeros((1, 1))


@dataclass(frozen=True)
class Stage:
    """A fitted model. ``xt`` has one row per column of its design."""

    xt: Floats
    y: Floats
    link: int
    fit: IrlsFit

    @property
    def family(self) -> int:
        return GAUSSIAN if self.link == IDENTITY else BINOMIAL

    @property
    def dispersion(self) -> float:
        return self.fit.deviance / (len(self.y) - self.fit.rank) if self.link == IDENTITY else 1.0

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The log-likelihood's first derivative in the linear predictor, and minus its second."""
        mean, slope = inverse_link(self.link, self.fit.eta)
        if self.link != PROBIT:
            return self.y - mean, slope
        score = (self.y - mean) * slope / (mean * (1 - mean))
        return score, np.maximum(score * (score + self.fit.eta), 0)

    @cached_property
    def inverse_information(self) -> tuple[Floats, Floats]:
        """Two factors of the observed information's inverse, with zeros for aliased columns.

        The fit's own triangle whitens the design first, so collinear columns cost no precision.
        """
        root = np.where(np.isnan(self.fit.root), 0, self.fit.root)[
            :, ~np.isnan(self.fit.coefficients)
        ]
        information = np.zeros((root.shape[1],) * 2)
        for start in range(0, len(self.y), _BLOCK):
            whitened = root.T @ self.xt[:, start : start + _BLOCK]
            information += (whitened * self.derivatives[1][start : start + _BLOCK]) @ whitened.T
        return root, np.asarray(np.linalg.lstsq(information, root.T, rcond=1e-12)[0], np.float64)

    def last_is_infinite(self) -> bool:
        """Whether separation leaves the last coefficient without a finite estimate."""
        mean, ones = inverse_link(self.link, self.fit.eta)[0], np.ones(len(self.y))
        return unbounded_columns(self.xt, self.y, ones, mean, self.fit, self.family, self.link)[-1]


@dataclass(frozen=True)
class Matching:
    """Matched patients: first those of the ``focal`` arm, then their partners in that order."""

    rows: Rows
    focal: int


@dataclass(frozen=True)
class Effect:
    """An estimate, and what its standard error needs.

    Attributes:
        gradient: Of the estimate, in the outcome model's coefficients.
        weights: Of the outcome model's rows in the average.
        fitted_slopes: By row of ``outcome.xt``, its derivative in the first stage's mean.
    """

    estimate: float
    gradient: Floats
    weights: Floats
    outcome: Stage
    first: Stage | None
    fitted_slopes: Mapping[int, Floats | float]
    matching: Matching | None

    @property
    def model_std_error(self) -> float:
        """By the delta method on the outcome model alone, as ``margins`` gives it."""
        variance = delta_variance(self.gradient, self.outcome.fit.covariance)
        return math.sqrt(max(variance, 0.0) * self.outcome.dispersion)


class Stages:
    """Fits recipes to a cohort, sharing first stages between them."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._treatment_models: dict[tuple[tuple[str, ...], int], Stage] = {}

    def effect(self, recipe: Recipe) -> Effect:
        first, matching, y = None, None, self.cohort.outcome
        slopes: dict[int, Floats | float] = {}
        if recipe.two_stage:
            first = self.first_stage(recipe)
            xt, slopes = self._second_design(recipe, first)
        elif recipe.method == "DiD":
            xt, y = self._both_periods(recipe)
        else:
            xt = self.design(recipe.terms)
        if recipe.method == "PSM":
            matching = self._match(recipe)
            xt, y = xt.take(matching.rows, axis=1), y[matching.rows]
        outcome = outcome_stage(recipe, xt, y)
        weights = np.ones(len(y))
        if matching and not recipe.published:
            weights[len(y) // 2 :] = 0
        estimate, gradient = average_effect(outcome, weights, derivative=recipe.published)
        return Effect(estimate, gradient, weights, outcome, first, slopes, matching)

    def first_stage(self, recipe: Recipe) -> Stage:
        stage = self._treatment_model(recipe)
        if np.isnan(stage.fit.coefficients[-1]):
            what = "instrument" if recipe.method in ("IV", "CF") else "prior outcome × instrument"
            raise FitError(
                f"{recipe.method} cannot be estimated: the other terms of its first stage "
                f"determine the {what}"
            )
        return stage

    def design(self, terms: Sequence[str], made: Mapping[str, Floats] | None = None) -> Floats:
        """An intercept and the terms, one column a row. ``made`` supplies derived terms."""
        blocks = [made[term] if made and term in made else self._term(term) for term in terms]
        return np.vstack([np.ones(len(self.cohort)), *blocks])

    def _term(self, term: str) -> Floats:
        if term == "product":
            return self._term("prior_outcome") * self._term("instrument")
        return getattr(self.cohort, term)

    def _treatment_model(self, recipe: Recipe) -> Stage:
        key = terms, link = recipe.treatment_terms, recipe.treatment_link
        if key not in self._treatment_models:
            name = f"{recipe.method}'s model of treatment"
            self._treatment_models[key] = fit_stage(
                self.design(terms), self.cohort.treatment, link, name
            )
        return self._treatment_models[key]

    def _second_design(
        self, recipe: Recipe, first: Stage
    ) -> tuple[Floats, dict[int, Floats | float]]:
        fitted = inverse_link(first.link, first.fit.eta)[0]
        if recipe.terms[-1] == "fitted":
            return self.design(recipe.terms, {"fitted": fitted}), {-1: 1.0}
        residual, z = self.cohort.treatment - fitted, self._term("instrument")
        lowest = z.min()
        z = (z - lowest) / (z.max() - lowest)
        # Where one level of the instrument fixes the treatment, its residuals are zero but for
        # the iteration's error. A term for that error alone would absorb the instrument.
        size = np.abs(residual)
        total, upper = size.mean(), size @ z / len(z)
        any_left = float(total > _NEGLIGIBLE_RESIDUAL)
        slopes: dict[int, Floats | float] = {
            -3: -any_left,
            -2: -z * float(min(upper, total - upper) > _NEGLIGIBLE_RESIDUAL),
        }
        made = {"residual": any_left * residual, "residual_by_instrument": -slopes[-2] * residual}
        return self.design(recipe.terms, made), slopes

    def _both_periods(self, recipe: Recipe) -> tuple[Floats, Floats]:
        """Equation 7: each period has its own terms, and the last is period × treatment."""
        n = len(self.cohort)
        prior = self.design(recipe.terms, {"covariates": self.cohort.prior_covariates})
        study = self.design(recipe.terms)
        xt = np.zeros((len(prior) + len(study), 2 * n))
        xt[: len(prior) - 1, :n] = prior[:-1]
        xt[len(prior) - 1 : -2, n:] = study[:-1]
        xt[-2, :n] = xt[-2, n:] = xt[-1, n:] = self.cohort.treatment
        return xt, np.concatenate([self._term("prior_outcome"), self.cohort.outcome])

    def _match(self, recipe: Recipe) -> Matching:
        model = self._treatment_model(recipe)
        score, treated = inverse_link(model.link, model.fit.eta)[0], self.cohort.treatment == 1
        outnumbered = 2 * np.count_nonzero(treated) > len(treated)
        if outnumbered and recipe.published:
            message = "there are fewer controls than treated patients, so some stay unmatched"
            warnings.warn(message, DataWarning, stacklevel=4)
        # Matching the larger arm would pair all controls with the treated least like them.
        focal = int(recipe.published or not outnumbered)
        arm = treated if focal else ~treated
        partners = match_on_scores(score if focal else -score, arm, np.inf)
        found = partners >= 0
        return Matching(np.concatenate([np.flatnonzero(arm)[found], partners[found]]), focal)


def outcome_stage(recipe: Recipe, xt: Floats, y: Floats) -> Stage:
    stage = fit_stage(xt, y, recipe.link, f"{recipe.method}'s outcome model")
    if np.isnan(stage.fit.coefficients[-1]):
        raise FitError(
            f"{recipe.method} cannot be estimated: the other terms of its outcome model "
            f"determine the {'predicted ' * recipe.two_stage}treatment"
        )
    return stage


def fit_stage(xt: Floats, y: Floats, link: int, name: str) -> Stage:
    """R's ``glm``: gaussian under the identity link, else binomial."""
    size, n = xt.shape
    if n <= size:
        raise DataError(f"{name} has {size} columns, but only {n} rows")
    family = GAUSSIAN if link == IDENTITY else BINOMIAL
    fit = irls(xt, y, np.ones(n), NONE, np.arange(size), NONE, family, link, False, 1e-8, 25)
    if fit.status == FAILED:
        raise FitError(f"{name} cannot be fitted; rescale any column with extreme values")
    if fit.status == NOT_CONVERGED:
        warnings.warn(f"{name} did not converge", ConvergenceWarning, stacklevel=5)
    return Stage(xt, y, link, fit)


def average_effect(stage: Stage, weights: Floats, *, derivative: bool) -> tuple[float, Floats]:
    """The effect of the last column, and its gradient."""
    columns, fit = np.arange(len(stage.xt)), stage.fit
    if stage.link == IDENTITY:
        return float(fit.coefficients[-1]), (columns == columns[-1]).astype(float)
    shared = (stage.xt, columns, fit.coefficients, fit.eta, weights, stage.link, columns[-1:])
    if derivative:
        return average_slope(*shared, _ONE, NONE)
    treated, untreated = (average_prediction(*shared, value, NONE) for value in (_ONE, _ZERO))
    return treated[0] - untreated[0], treated[1] - untreated[1]
