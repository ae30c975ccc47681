"""A fitted Cox model: its tests, residuals and baseline hazard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyimpl.design import checks, frames
from pyimpl.design.frames import Floats, Integers
from pyimpl.design.matrix import Design
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Estimates, frozen
from pyimpl.models.cox import predictions
from pyimpl.models.cox.likelihood import Hazard, PartialLikelihood
from pyimpl.models.cox.risk_sets import lexical
from pyimpl.models.newton import TOLER_CHOL, Maximum
from pyimpl.models.regression import Regression
from pyimpl.models.sandwich import cluster_totals, outer_sum
from pyimpl.models.sweep import invert

_RESIDUALS = ("martingale", "deviance", "score", "schoenfeld", "dfbeta", "dfbetas", "scaledsch")


@dataclass(frozen=True, eq=False, repr=False)
class CoxFit(Regression):
    """The result of ``coxph``. Arrays have a value for each row used, which ``design.rows`` lists.

    ``maximum`` and ``start`` are in the standardised columns of ``likelihood``.
    """

    estimates: Estimates
    design: Design
    ties: str
    robust: bool
    strata: pd.Categorical | None
    clusters: Integers | None
    chosen: NDArray[np.bool_] | None
    pads: bool
    likelihood: PartialLikelihood
    maximum: Maximum
    start: Floats

    @property
    def naive_var(self) -> Floats:
        """The inverse information, with zeros for aliased terms."""
        spread = self.likelihood.spread
        return self.maximum.covariance / spread / spread[:, None]

    @property
    def loglik(self) -> tuple[float, float]:
        """At the starting values and at the estimate."""
        return self.maximum.initial_loglik, self.maximum.loglik

    @property
    def n(self) -> int:
        return len(self.design.rows)

    @property
    def nevent(self) -> int:
        return len(self.likelihood.rows.cases)

    @property
    def iterations(self) -> int:
        return self.maximum.iterations

    @property
    def converged(self) -> bool:
        """Whether the iteration reached a finite maximum."""
        return self.maximum.converged and not self.maximum.infinite.any()

    @property
    def aic(self) -> float:
        return 2 * (int((~self.maximum.aliased).sum()) - self.maximum.loglik)

    @cached_property
    def weights(self) -> Floats:
        prior = self.likelihood.weights
        return frozen(np.ones(self.n) if prior is None else prior)

    @cached_property
    def stratum(self) -> Integers:
        """Each row's position among the categories of ``strata``."""
        return frozen(np.zeros(self.n) if self.strata is None else self.strata.codes, np.int64)

    @cached_property
    def means(self) -> Floats:
        """R's reference row: 0 for a column of -1, 0 and 1, otherwise its mean.

        R weights that mean for right-censored data only.
        """
        x, is_right_censored = self.design.x, self.design.response.shape[1] == 2
        means = np.average(x, axis=0, weights=self.weights) if is_right_censored else x.mean(axis=0)
        return frozen(np.where((x == np.sign(x)).all(axis=0), 0.0, means))

    @property
    def linear_predictors(self) -> Floats:
        """(x - means)'β, plus the offset."""
        offset = 0.0 if self.design.offset is None else self.design.offset
        return predictions.row_sums((self.design.x - self.means) * self.slopes) + offset

    @property
    def slopes(self) -> Floats:
        """The coefficients, with numbers in place of NaN."""
        return self.maximum.coefficients / self.likelihood.spread

    @property
    def hazard(self) -> Hazard:
        return self.likelihood.hazard(self.maximum.coefficients)

    @cached_property
    def concordance(self) -> tuple[float, float]:
        """Harrell's C, and its standard error by the infinitesimal jackknife."""
        from pyimpl.models.cox.concordance import concordance

        risk_sets = self.likelihood.risk_sets
        return concordance(risk_sets, self.linear_predictors, self.weights, self.clusters)

    def tests(self, *, like_r: bool = False) -> pd.DataFrame:
        """The tests that R's ``summary`` prints, of all coefficients against their start.

        R's robust score test forgets the offset; ``like_r=True`` does so too.
        """
        maximum, spread = self.maximum, self.likelihood.spread
        covariance = np.nan_to_num(self.estimates.covariance) * spread * spread[:, None]
        statistics = {
            "likelihood ratio": 2 * (maximum.loglik - maximum.initial_loglik),
            "wald": _quadratic(maximum.coefficients - self.start, covariance),
            "score": maximum.score_test,
        }
        if self.robust:
            rows = self.likelihood.rows
            rows = rows._replace(offset=np.empty(0)) if checks.flag(like_r, "like_r") else rows
            null = Hazard(self.likelihood.risk_sets, rows, self.start)
            scores = null.score_residuals(self.weights, self.clusters)
            scores[maximum.aliased] = 0
            statistics["robust score"] = _quadratic(scores.sum(axis=1), outer_sum(scores))
        df, values = int((~maximum.aliased).sum()), np.array(list(statistics.values()))
        columns = {"statistic": values, "df": df, "p_value": special.chdtrc(df, values.clip(0))}
        return pd.DataFrame(columns, index=list(statistics))

    def residuals(
        self, type: str = "martingale", *, collapse: Any = None, weighted: bool | None = None
    ) -> Floats:
        """R's ``residuals.coxph``: one value, or one per term, for each row.

        Schoenfeld's have a row for each event instead, by stratum and time. ``collapse`` sums
        the rows that share a label, in the labels' order. Only dfbeta(s) are weighted by default.
        """
        checks.choice(type, "type", _RESIDUALS, r_only=["partial"])
        is_influence = type.startswith("dfbeta")
        is_weighted = is_influence if weighted is None else checks.flag(weighted, "weighted")
        weights = self.weights if is_weighted else np.ones(self.n)
        if type in ("schoenfeld", "scaledsch"):
            checks.no_others("a Schoenfeld residual", {} if collapse is None else {"collapse": 0})
            return self._schoenfeld(weights, scaled=type == "scaledsch")
        if type in ("martingale", "deviance"):
            values = np.array([self.hazard.martingale() * weights, self.design.response[:, -1]])
        else:
            values = self.hazard.score_residuals(weights) * self.likelihood.spread[:, None]
            values = self.naive_var @ values if is_influence else values
        if collapse is not None:
            data, rows = self.design.data, self.design.rows
            codes = frames.group_codes(collapse, "collapse", data, rows=rows, sort=True)[0]
            values = cluster_totals(values, codes)
        with np.errstate(divide="ignore", invalid="ignore"):
            if type == "dfbetas":
                values = values / np.sqrt(self.naive_var.diagonal())[:, None]
            elif type == "deviance":
                excess, events = values
                squares = -2 * (excess + special.xlogy(events, events - excess))
                values = np.sign(excess) * np.sqrt(squares)
        found = values[0] if type == "martingale" else values.T
        return self.padded(found) if collapse is None else found

    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "lp",
        se_fit: bool = False,
        reference: str | None = None,
        like_r: bool = False,
    ) -> Any:
        """R's ``predict.coxph``: lp, risk, expected, survival or terms; (fit, se_fit) on request.

        ``reference`` is the row of relative risk 1: the ``"strata"`` means (the default), the
        ``"sample"`` means (the default for terms) or ``"zero"``. ``like_r=True`` gives R's
        standard errors of risks and of expected counts on (start, stop], and its expected counts
        for new data with an offset, which are all wrong.
        """
        return predictions.predict(self, newdata, type, se_fit, reference, like_r)

    def basehaz(self, *, centered: bool = True) -> pd.DataFrame:
        """The cumulative hazard at each row's end, for a row at ``means`` or else at zero.

        As in R, that row has the mean offset.
        """
        likelihood, risk_sets = self.likelihood, self.likelihood.risk_sets
        shift = self.slopes @ (self.means * checks.flag(centered, "centered") - likelihood.centre)
        if self.design.offset is not None:
            shift += np.average(self.design.offset, weights=self.weights) - likelihood.offset_centre
        keys = np.unique(lexical(self.stratum, risk_sets.stop))
        strata = keys.real.astype(np.int64)
        spans = risk_sets.covering(np.full(len(keys), -np.inf), keys.imag, strata)
        cumulative = spans.over_ranges(self.hazard.increments)
        table = pd.DataFrame({"hazard": cumulative * np.exp(shift), "time": keys.imag})
        if self.strata is not None:
            table["strata"] = pd.Categorical.from_codes(strata, self.strata.categories)
        return table

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """A forest plot of the hazard ratios."""
        from pyimpl.plots.forest import forest_plot

        return forest_plot(self, ax=ax, level=level, xlabel="Hazard ratio")

    def _schoenfeld(self, weights: Floats, *, scaled: bool) -> Floats:
        risk_sets = self.likelihood.risk_sets
        values = self.hazard.schoenfeld() * weights[risk_sets.cases]
        values = values.T[np.lexsort((risk_sets.cases, risk_sets.case_times))]
        values *= self.likelihood.spread
        return values @ self.naive_var * self.nevent + self.slopes if scaled else values

    def _heading(self) -> str:
        return f"Cox model, hazard ratios: {self.design.formula}"

    def _notes(self) -> Sequence[str]:
        errors = "robust" if self.robust else "model-based"
        notes = [f"{self.n:,} rows, {self.nevent:,} events; {errors} standard errors of the log"]
        if self.n_dropped:
            notes.append(f"{self.n_dropped:,} rows dropped for missing values")
        if not self.converged:
            notes.append("The fit did not reach a finite maximum")
        return notes


def basehaz(fit: CoxFit, *, centered: bool = True) -> pd.DataFrame:
    """The cumulative baseline hazard of a Cox model, as R's ``survival::basehaz`` gives it.

    >>> from pyimpl import coxph
    >>> basehaz(coxph("Surv(t, d) ~ 1", {"t": [1, 2], "d": [1, 1]}))["hazard"].tolist()
    [0.5, 1.5]
    """
    if not isinstance(fit, CoxFit):
        raise ArgumentError(f"fit must be a result of coxph; got {type(fit).__name__}")
    return fit.basehaz(centered=centered)


def _quadratic(values: Floats, covariance: Floats) -> float:
    return float(values @ invert(covariance, TOLER_CHOL * covariance.diagonal()) @ values)
