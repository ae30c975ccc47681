"""A fitted generalised linear model, and what follows from it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pyimpl.design import checks, frames, tables
from pyimpl.design.evaluate import evaluate
from pyimpl.design.matrix import Design
from pyimpl.errors import ArgumentError, DataWarning
from pyimpl.estimates import Estimates, Floats, critical_value, frozen, zeroed
from pyimpl.models.families import Family, log_likelihood
from pyimpl.models.irls import FAILED, fit_arrays
from pyimpl.models.links import GAUSSIAN, IDENTITY, fill_unit_deviances
from pyimpl.models.means import mean_slopes, means
from pyimpl.models.regression import Prediction as Prediction
from pyimpl.models.regression import Regression

Covariance: TypeAlias = ArrayLike | pd.DataFrame | Callable[[Any], Any]
_BLOCK = 4096


@dataclass(frozen=True, eq=False, repr=False)
class GlmFit(Regression):
    """The result of ``glm``. Arrays have one value for each row used, which ``design.rows`` lists.

    ``unbounded`` names the terms that separation leaves without a finite estimate. ``offset`` is
    the formula's plus ``extra_offset``, which came as an argument. ``root @ root.T`` is the
    covariance before scaling by the dispersion, with zeros for aliased terms.
    """

    estimates: Estimates
    design: Design
    family: Family
    y: Floats
    prior_weights: Floats
    trials: Floats | None
    offset: Floats | None
    extra_offset: Floats | None
    offset_column: str | None
    linear_predictors: Floats
    fitted_values: Floats
    working_weights: Floats
    root: Floats
    deviance: float
    dispersion: float
    rank: int
    nobs: int
    iterations: int
    converged: bool
    unbounded: tuple[str, ...]
    supplied_covariance: bool = False
    chosen: NDArray[np.bool_] | None = None
    pads: bool = False

    @property
    def aliased(self) -> NDArray[np.bool_]:
        return np.isnan(self.estimates.estimate)

    @property
    def unscaled_covariance(self) -> Floats:
        return self.blanked(self.root @ self.root.T)

    @property
    def separated(self) -> bool:
        return bool(self.unbounded)

    @property
    def df_residual(self) -> int:
        return self.nobs - self.rank

    @property
    def df_null(self) -> int:
        return self.nobs - self.design.has_intercept

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        weights = self.prior_weights
        if self.design.has_intercept and self.offset is None:
            mean = np.average(self.y, weights=weights)
            if self.family.code != GAUSSIAN and np.ptp(self.y[weights > 0]) == 0:
                return 0.0
            return float(weights @ self._unit_deviances(np.full(len(self.y), mean)))
        null = fit_arrays(
            np.ones((int(self.design.has_intercept), len(self.y))),
            self.y,
            family=self.family.code,
            link=self.family.link_code,
            weights=weights,
            offset=self.offset,
            repeats=True,  # a mild start, from which the iteration does not run away
            epsilon=1e-12,
            max_iterations=50,
        )
        return np.nan if null.status == FAILED else null.deviance

    @cached_property
    def log_likelihood(self) -> float:
        mu = self.fitted_values
        return log_likelihood(self.family, self.y, mu, self.prior_weights, self.trials)

    @property
    def aic(self) -> float:
        return 2 * (self.rank + (not self.family.fixed_dispersion) - self.log_likelihood)

    @property
    def score_residuals(self) -> Floats:
        """Times a row of the design, that row's score, before division by the dispersion."""
        return self.working_weights * self._residuals("working")

    def residuals(self, type: str = "deviance") -> Floats:
        """Deviance, pearson, working or response residuals."""
        checks.choice(
            type, "type", ("deviance", "pearson", "working", "response"), r_only=["partial"]
        )
        return self.padded(self._residuals(type))

    def _residuals(self, type: str) -> Floats:
        mu = self.fitted_values
        raw = self.y - mu
        if type == "deviance":
            squares = np.maximum(self.prior_weights * self._unit_deviances(mu.copy()), 0)
            return np.copysign(np.sqrt(squares), raw)
        if type == "pearson":
            return raw * np.sqrt(self.prior_weights / self.family.variance(mu))
        if type == "working":
            raw /= mean_slopes(self.family.link_code, self.linear_predictors)
        return raw

    def hatvalues(self) -> Floats:
        """Each row's leverage; zero where its weight is."""
        leverage = np.empty(len(self.y))
        for rows, whitened in self.whitened_blocks():
            np.einsum("ji,ji->i", whitened, whitened, out=leverage[rows])
        leverage *= self.working_weights
        return leverage

    def whitened_blocks(self) -> Iterator[tuple[slice, Floats]]:
        """The transposed design in coordinates where X'WX is the identity, a few rows at a time."""
        for rows in _blocks(len(self.y)):
            yield rows, self.root.T @ self.design.x[rows].T

    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "link",
        se_fit: bool = False,
        offset: Any = None,
        like_r: bool = False,
    ) -> Any:
        """The linear predictor or, with ``type="response"``, the mean; R's ``predict``.

        Returns an array, or with ``se_fit`` a ``Prediction``. A row with a missing value gives
        NaN. So does a row that aliased terms leave undetermined, where R and ``like_r=True`` take
        their coefficients as zero. ``offset`` is needed if the fit was given one as an array.
        """
        checks.choice(type, "type", ("link", "response"), r_only=["terms"])
        if newdata is None:
            if offset is not None:
                raise ArgumentError("offset goes with newdata; the fitted rows keep their own")
            design, eta = self.design, self.linear_predictors.copy()
        else:
            frame = frames.as_frame(newdata, "newdata")
            design = self.design.rebuild(frame, like_r=checks.flag(like_r, "like_r"))
            eta = design.x @ zeroed(self.estimates.estimate)
            for part in (design.offset, self.extra_offset_for(frame, offset)):
                eta += 0 if part is None else part
            if (unknown := self.undetermined(design.x)).any():
                message = f"aliased terms leave {unknown.sum()} predictions undetermined"
                warnings.warn(message, DataWarning, stacklevel=2)
                eta[unknown & (not like_r)] = np.nan
        link, missing = self.family.link_code if type == "response" else IDENTITY, np.isnan(eta)
        predicted = means(link, eta)
        predicted[missing] = np.nan
        pad = self.padded if newdata is None else np.asarray
        if not checks.flag(se_fit, "se_fit"):
            return pad(predicted)
        error = np.empty(len(eta))
        for rows in _blocks(len(eta)):
            np.einsum("ij,ij->i", *self.quadratic_halves(design.x[rows]), out=error[rows])
        np.sqrt(error, out=error)
        if link != IDENTITY:
            error *= np.abs(mean_slopes(link, eta))
        error[missing] = np.nan
        return Prediction(pad(predicted), pad(error))

    def with_vcov(self, vcov: Covariance) -> Self:
        """The same fit with another covariance, or a function of the fit such as ``vcov_hc``.

        Its table, predictions and margins all use that covariance, as ``lmtest::coeftest`` would.
        """
        old = self.estimates
        matrix = aligned_covariance(vcov(self) if callable(vcov) else vcov, old)
        estimates = Estimates(old.names, old.estimate, matrix, df=old.df)
        return replace(self, estimates=estimates, supplied_covariance=True)

    def quadratic_halves(self, rows: Floats) -> tuple[Floats, Floats]:
        """Matrices a and b with ``a @ b.T`` the covariance of ``rows @ coefficients``."""
        if self.supplied_covariance:
            return rows @ without_aliased(self.estimates), rows
        half = rows @ self.root
        return half * self.dispersion, half

    def undetermined(self, rows: Floats) -> NDArray[np.bool_]:
        """Which of ``rows @ coefficients`` depend on the choice among aliased terms."""
        aliased = self.aliased
        if not aliased.any():
            return np.zeros(len(rows), dtype=bool)
        x = self.design.x
        whitened = (x @ self.root).T * self.working_weights
        recipe = self.root @ (whitened @ x[:, aliased])
        recipe += self.root @ (whitened @ (x[:, aliased] - x @ recipe))
        # Rounding in the recipe scales with the columns, whatever the row.
        sizes = np.abs(x).max(axis=0)
        reach = np.max(np.abs(rows) / np.where(sizes > 0, sizes, np.inf), axis=1, keepdims=True)
        gap = np.abs(rows[:, aliased] - rows @ recipe)
        return (gap > 1e-7 * reach * sizes[aliased]).any(axis=1)

    def extra_offset_for(self, frame: pd.DataFrame, offset: Any = None) -> Floats | None:
        """What the ``offset`` argument adds on other data."""
        if offset is None and self.extra_offset is not None and self.offset_column is None:
            raise ArgumentError(
                "the fit was given its offset as an array, which says nothing of other data; "
                "write it in the formula as offset(...), or name its column"
            )
        offset = self.offset_column if offset is None else offset
        return None if offset is None else frames.numeric(offset, "offset", frame, missing=True)

    def labelled(self, matrix: Floats) -> pd.DataFrame:
        """A square matrix with the terms' names on both sides."""
        return tables.square(matrix, self.estimates.names)

    def blanked(self, matrix: Floats) -> Floats:
        """A square matrix with NaN for the aliased terms."""
        aliased = self.aliased
        return frozen(np.where(aliased | aliased[:, None], np.nan, matrix))

    def _unit_deviances(self, mu: Floats) -> Floats:
        unit = np.empty(len(mu))
        fill_unit_deviances(self.family.code, False, self.y, mu, unit)
        return unit

    def _heading(self) -> str:
        return f"glm, {self.family.name} ({self.family.link}): {self.design.formula}"

    def _summary(self) -> str:
        return f"deviance {self.deviance:.6g} on {self.df_residual} degrees of freedom"

    def _notes(self) -> Sequence[str]:
        dropped = f" ({self.n_dropped} dropped for missing values)" if self.n_dropped else ""
        return [f"{self.nobs} rows{dropped}; {self._summary()}", *self.cautions()]

    def cautions(self) -> list[str]:
        """What a reader of this fit's numbers should know."""
        aliased = list(compress(self.estimates.names, self.aliased))
        notes = {
            f"Aliased, so not estimated: {', '.join(aliased)}": bool(aliased),
            f"Separation leaves no finite estimate of {', '.join(self.unbounded)}": self.separated,
            f"Not converged after {self.iterations} iterations": not self.converged,
            "Standard errors come from a supplied covariance": self.supplied_covariance,
        }
        return [note for note, applies in notes.items() if applies]


@dataclass(frozen=True, eq=False, repr=False)
class LmFit(GlmFit):
    """The result of ``lm``."""

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.dispersion))

    @property
    def r_squared(self) -> float:
        """The share of the variation explained; about zero if there is no intercept, as in R."""
        if self.rank == self.design.has_intercept:
            return 0.0
        return 1 - self.deviance / self.null_deviance if self.null_deviance else np.nan

    @property
    def adj_r_squared(self) -> float:
        if self.df_residual == 0:
            return np.nan
        return 1 - (1 - self.r_squared) * self.df_null / self.df_residual

    def residuals(self, type: str = "working") -> Floats:
        """As for ``glm``, but by default not scaled by the weights, as in R."""
        return super().residuals(type)

    def predict(
        self,
        newdata: Any = None,
        *,
        interval: str = "none",
        level: float = 0.95,
        weights: Any = None,
        se_fit: bool = False,
        **options: Any,
    ) -> Any:
        """As for ``glm``; with an ``interval``, the fit is a frame of ``fit``, ``lwr`` and ``upr``.

        A confidence interval is fit ± t se. A prediction interval adds sigma² / w to se², where w
        is ``weights`` (values, a column, or ``"~ expression"``) or, without new rows, the fit's.
        """
        checks.choice(interval, "interval", ("none", "confidence", "prediction"))
        level = checks.probability(level, "level")
        if weights is not None and interval != "prediction":
            raise ArgumentError("weights apply only to interval='prediction'")
        if interval == "none":
            return super().predict(newdata, se_fit=se_fit, **options)
        fit, error = super().predict(newdata, se_fit=True, **options)
        variance = error**2
        if interval == "prediction":
            with np.errstate(divide="ignore"):
                variance += self.dispersion / self._future_weights(newdata, weights, len(fit))
        reach = critical_value(level, float(self.df_residual)) * np.sqrt(variance)
        table = tables.table({"fit": fit, "lwr": fit - reach, "upr": fit + reach})
        return Prediction(table, error) if checks.flag(se_fit, "se_fit") else table

    def _future_weights(self, newdata: Any, weights: Any, rows: int) -> Floats | float:
        if weights is None:
            if newdata is None:
                return self.padded(self.prior_weights)
            if "weights" in self.design.extras:
                message = "the fit is weighted, and new rows are taken to have weight 1"
                warnings.warn(f"{message}; pass weights", DataWarning, stacklevel=3)
            return 1.0
        if isinstance(weights, int | float):
            return checks.positive(weights, "weights")
        frame = self.design.data if newdata is None else frames.as_frame(newdata, "newdata")
        if isinstance(weights, str) and weights.startswith("~"):
            weights = evaluate(weights[1:], frame)
        if newdata is not None:
            return frames.weights(weights, "weights", frame, missing=True)
        if checks.shape(weights, "weights") == (rows,) != (len(frame),):
            return frames.weights(weights, "weights", missing=True)
        return self.padded(
            frames.weights(weights, "weights", frame, missing=True)[self.design.rows]
        )

    def _heading(self) -> str:
        return f"lm: {self.design.formula}"

    def _summary(self) -> str:
        return (
            f"residual SD {self.sigma:.4g} on {self.df_residual} degrees of freedom; "
            f"R-squared {self.r_squared:.4g}"
        )


def _blocks(rows: int) -> list[slice]:
    return [slice(low, low + _BLOCK) for low in range(0, rows, _BLOCK)]


def without_aliased(estimates: Estimates) -> Floats:
    """The covariance, with zeros for the terms that have no estimate."""
    aliased = np.isnan(estimates.estimate)
    return np.where(aliased | aliased[:, None], 0.0, estimates.covariance)


def aligned_covariance(vcov: Any, estimates: Estimates) -> Floats:
    """A supplied covariance in the terms' order. A frame aligns by name; aliased terms may lack."""
    kept = ~np.isnan(estimates.estimate)
    names = [name for name, is_kept in zip(estimates.names, kept, strict=True) if is_kept]
    if isinstance(vcov, pd.DataFrame):
        for labels in (vcov.index, vcov.columns):
            if not (labels.is_unique and set(names) <= set(labels) <= set(estimates.names)):
                raise ArgumentError(f"vcov must be labelled {names}; got {list(labels)}")
        vcov = vcov.loc[names, names]
    given = checks.rectangular(vcov, "vcov")
    if given.shape == (len(kept), len(kept)):
        given = given[np.ix_(kept, kept)]
    if given.shape != (len(names), len(names)) or given.dtype.kind not in "fiu":
        raise ArgumentError(
            f"vcov must be a {len(kept)} by {len(kept)} matrix of numbers; got shape {given.shape}"
        )
    if not np.isfinite(given).all() or (np.diagonal(given) < 0).any():
        raise ArgumentError("vcov must be finite, with no negative variance")
    spread = np.sqrt(np.diagonal(given))
    if (np.abs(given - given.T) > 1e-3 * np.outer(spread, spread)).any():
        raise ArgumentError("vcov must be symmetric")
    matrix = np.full((len(kept), len(kept)), np.nan)
    matrix[np.ix_(kept, kept)] = given
    return matrix
