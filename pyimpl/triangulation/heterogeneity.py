"""Cochran's Q for correlated estimates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Displayed, Estimates, Floats, Inferential

# A contrast whose variance is below this share of its terms' variances is rounding error.
_NO_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Heterogeneity(Displayed):
    """A test that several estimates share one target.

    Attributes:
        statistic, df: Q and its degrees of freedom.
        covariance_df: The degrees of freedom of the covariance; if infinite, Q is taken as χ².
        pooled: The common value that Q measures distances from; a ratio, for ratios.
    """

    terms: tuple[str, ...]
    statistic: float
    df: int
    covariance_df: float
    pooled: float

    @property
    def p_value(self) -> float:
        if np.isinf(self.covariance_df):
            return float(special.chdtrc(self.df, self.statistic))
        return float(special.fdtrc(self.df, self._denominator_df, self.statistic / self._per_f))

    def critical_value(self, alpha: float = 0.05) -> float:
        """The Q above which a test at level ``alpha`` rejects."""
        alpha = checks.probability(alpha, "alpha")
        if np.isinf(self.covariance_df):
            return float(special.chdtri(self.df, alpha))
        return float(self._per_f * special.fdtri(self.df, self._denominator_df, 1 - alpha))

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row. ``similar`` means that the test does not reject, which proves no agreement."""
        row = {
            "terms": ", ".join(self.terms),
            "statistic": self.statistic,
            "df": self.df,
            "critical_value": self.critical_value(alpha),
            "p_value": self.p_value,
            "similar": self.statistic <= self.critical_value(alpha),
        }
        return pd.DataFrame([row])

    @property
    def _denominator_df(self) -> float:
        return self.covariance_df - self.df + 1

    @property
    def _per_f(self) -> float:
        return self.df * self.covariance_df / self._denominator_df

    def _heading(self) -> str:
        return "Heterogeneity (Q)"

    def _table(self) -> pd.DataFrame:
        return self.tidy()


def heterogeneity(
    estimates: Estimates | Inferential,
    terms: Sequence[str] | None = None,
    *,
    as_published: bool = False,
) -> Heterogeneity:
    """Test whether estimates b with covariance Σ share a target: Q = (b − c)ᵀ Σ⁻¹ (b − c).

    By default c = 1ᵀΣ⁻¹b / 1ᵀΣ⁻¹1, which makes Q a χ² on one degree of freedom fewer than there
    are estimates, whatever their correlation. If Σ has finite degrees of freedom, Q is referred
    to Hotelling's T². Estimates that always coincide count once.

    ``as_published`` gives equation 9 of Güdemann and others, "Triangulating Instrumental
    Variable, confounder adjustment and Difference-in-Difference methods": c weights by inverse
    variance alone. That Q is never smaller, and rejects too often under correlation.

    >>> round(heterogeneity(Estimates(["a", "b"], [1, 4], [[4, 2], [2, 9]])).statistic, 9)
    1.0
    """
    whole = getattr(estimates, "estimates", estimates)
    if not isinstance(whole, Estimates):
        raise ArgumentError(f"heterogeneity needs estimates; got {type(estimates).__name__}")
    chosen = whole.select(chosen_terms(whole, terms))
    b, covariance = chosen.estimate, chosen.covariance
    if len(set(chosen.scale)) > 1:
        raise ArgumentError(
            "ratios and differences cannot share a target; choose terms of one kind"
        )
    if not (np.isfinite(b).all() and np.isfinite(covariance).all() and chosen.std_error.min() > 0):
        raise DataError("Q needs finite estimates, positive variances and all their covariances")
    if checks.flag(as_published, "as_published"):
        (statistic, df, pooled), covariance_df = _equation_9(b, covariance), np.inf
    else:
        (statistic, df, pooled), covariance_df = _generalised(b, covariance), chosen.df.min()
    if covariance_df < df:
        raise DataError(
            f"a covariance with {covariance_df:.3g} degrees of freedom cannot compare "
            f"{df + 1} estimates; choose fewer, or use more clusters or resamples"
        )
    pooled = np.exp(pooled) if chosen.scale[0] == "log" else pooled
    return Heterogeneity(chosen.names, float(statistic), df, float(covariance_df), float(pooled))


def chosen_terms(estimates: Estimates, terms: Sequence[str] | None) -> Sequence[str]:
    """``terms``, or all of them; Q needs two or more."""
    names = estimates.names if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if len(set(names)) < max(len(names), 2):
        raise ArgumentError(f"Q compares two or more distinct estimates; got {list(names)}")
    return estimates.select(names).names


def _generalised(b: Floats, covariance: Floats) -> tuple[float, int, float]:
    """Q through the differences from the most precise estimate, which needs no inverse of Σ."""
    variances = np.diagonal(covariance)
    base = int(variances.argmin())
    identity = np.eye(len(b))
    contrasts = np.delete((identity - identity[base]) / np.sqrt(variances)[:, None], base, axis=0)
    whitening = _whitening(contrasts @ covariance @ contrasts.T, contrasts @ b) @ contrasts
    if not len(whitening):
        raise DataError("these estimates always coincide, so there is nothing to test")
    distances = whitening @ b
    pooled = b[base] - covariance[base] @ whitening.T @ distances
    return distances @ distances, len(whitening), pooled


def _equation_9(b: Floats, covariance: Floats) -> tuple[float, int, float]:
    spread = np.sqrt(np.diagonal(covariance))
    pooled = np.average(b, weights=spread**-2)
    whitening = _whitening(covariance / np.outer(spread, spread), (b - pooled) / spread)
    if len(whitening) < len(b):
        raise DataError("equation 9 needs a covariance that can be inverted")
    distances = whitening @ ((b - pooled) / spread)
    return float(distances @ distances), len(b) - 1, pooled


def _whitening(covariance: Floats, observed: Floats) -> Floats:
    """Rows that make a vector of about unit variances into independent standard normals."""
    variances, directions = np.linalg.eigh(covariance)
    varies = variances > _NO_VARIANCE
    if variances.min() < -1e-8:
        raise DataError("the covariance is not positive semi-definite")
    if (np.abs(observed @ directions[:, ~varies]) > 1e-4).any():
        raise DataError("the covariance is singular in a direction where the estimates differ")
    return (directions[:, varies] / np.sqrt(variances[varies])).T
