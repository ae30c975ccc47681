"""TMLE beside regression and propensity methods, on a user's data with missing values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Estimates, Inferential
from pyimpl.missing.mice import mice
from pyimpl.missing.pool import pool
from pyimpl.rng.stream import RStream, Seed, as_stream
from pyimpl.targeted.result import TmleResult
from pyimpl.targeted.rivals import CALIPER, LIBRARIES, Plan, Rivals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MISSING_IN_A_PREDICTOR = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class TmleComparison(Inferential):
    """One odds ratio for each method. Covariances between methods are unknown, and hold NaN.

    Attributes:
        tmle_fits: For each TMLE method, its fit to each completed data set.
        m: The number of imputations; 0 if no covariate was missing.
        n, n_missing, n_dropped: The rows used, those of them without an outcome, and the rows
            left out for want of a treatment.
    """

    estimates: Estimates
    tmle_fits: Mapping[str, tuple[TmleResult, ...]]
    m: int
    n: int
    n_missing: int
    n_dropped: int
    as_published: bool

    def ensemble_weights(self, method: str | None = None) -> pd.DataFrame:
        """The learners' mean weights in a TMLE method's models; by default, the last method's."""
        method = list(self.tmle_fits)[-1] if method is None else method
        fits = self.tmle_fits[checks.choice(method, "method", self.tmle_fits)]
        return (
            pd.concat([fit.ensemble_weights() for fit in fits]).groupby(level=0, sort=False).mean()
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """A forest plot of the odds ratios."""
        from pyimpl.plots.forest import forest_plot

        return forest_plot(self, ax=ax, xlabel="Odds ratio")

    def _heading(self) -> str:
        return f"Odds ratios: {self.n} rows, {self.n_missing} outcomes missing"

    def _notes(self) -> Sequence[str]:
        notes = [
            (self.m, f"Covariates imputed {self.m} times; pooled by Rubin's rules"),
            (self.n_dropped, f"{self.n_dropped} rows dropped for a missing treatment"),
            (self.as_published, "As published: the first four odds ratios are conditional"),
        ]
        return [note for applies, note in notes if applies]


def compare_tmle(
    data: Any,
    *,
    outcome: str,
    treatment: str,
    covariates: Sequence[str],
    treatment_covariates: Sequence[str] | None = None,
    libraries: Mapping[str, Sequence[Any]] = LIBRARIES,
    m: int = 5,
    caliper: float = CALIPER,
    as_published: bool = False,
    seed: Seed = None,
) -> TmleComparison:
    """The odds ratio of a 0/1 outcome by each method in Tables 1 and 2 of Sciannameo et al. (2022).

    Missing covariates are imputed ``m`` times by ``mice``, and the log odds ratios are pooled by
    Rubin's rules. The outcome informs the imputation but is not itself filled in: TMLE under IPW
    weights for its absence, and the other methods use the complete cases. R has no single call.

    Args:
        covariates: The columns of the outcome model, and by default of the propensity score.
        treatment_covariates: Other columns for the score. TMLE sees both sets.
        libraries: For each TMLE method's name, its learners.
        caliper: For matching, in standard deviations of the score's logit.
        as_published: Report the treatment's coefficient in each logistic model, and run TMLE with
            in-sample predictions and bounds of 0.025 and 0.975. By default every odds ratio is
            marginal, and all of TMLE's predictions are out-of-fold.

    >>> from pyimpl import datasets
    >>> compared = compare_tmle(
    ...     datasets.load("birthwt"), outcome="low", treatment="smoke", covariates=["age", "lwt"],
    ...     libraries={"TMLE": ["SL.glm"]}, seed=1,
    ... )
    >>> compared.estimates.names
    ('LR', 'PS matching', 'PS covariate', 'IPTW', 'TMLE (CC)', 'TMLE (IPW)')
    """
    if not isinstance(libraries, Mapping) or not libraries:
        raise ArgumentError("libraries must map at least one name to a list of learners")
    for_outcome = _names(covariates, "covariates")
    for_treatment = for_outcome
    if treatment_covariates is not None:
        for_treatment = _names(treatment_covariates, "treatment_covariates")
    caliper, m = checks.positive(caliper, "caliper"), checks.count(m, "m", minimum=2)
    as_published = checks.flag(as_published, "as_published")
    plan = Plan(outcome, treatment, for_outcome, for_treatment, caliper, as_published)
    frame = frames.as_frame(data)
    used = _used_rows(frame, plan)
    stream = as_stream(seed)
    completed = _completed(used, outcome, m, stream)

    analyses = [Rivals(plan, one, stream) for one in completed]
    found = [
        {name: run() for name, run in (rivals.classical() | rivals.targeted(libraries)).items()}
        for rivals in analyses
    ]
    pooled = found[0]
    if len(found) > 1:
        pooled = {name: pool([each[name] for each in found]).estimates for name in pooled}
    covariance = np.full((len(pooled), len(pooled)), np.nan)
    np.fill_diagonal(covariance, [one.covariance.item() for one in pooled.values()])
    values, df = zip(
        *((one.estimate.item(), one.df.item()) for one in pooled.values()), strict=True
    )
    return TmleComparison(
        estimates=Estimates(list(pooled), values, covariance, df=df, scale="log"),
        tmle_fits={
            name: tuple(rivals.tmle_fits[name] for rivals in analyses)
            for name in analyses[0].tmle_fits
        },
        m=m if len(completed) > 1 else 0,
        n=len(used),
        n_missing=int(used[outcome].isna().sum()),
        n_dropped=len(frame) - len(used),
        as_published=as_published,
    )


def _names(given: Any, name: str) -> list[str]:
    names = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(one, str) for one in names) or len(set(names)) < len(names):
        raise ArgumentError(f"{name} must name one or more different columns; got {given!r}")
    return names


def _used_rows(frame: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """The analysis's columns, on the rows whose treatment is known."""
    covariates = list(dict.fromkeys([*plan.outcome_covariates, *plan.treatment_covariates]))
    if len({plan.outcome, plan.treatment, *covariates}) < len(covariates) + 2:
        raise ArgumentError(
            "the outcome, the treatment and the covariates must be different columns"
        )
    columns = {name: frames.unwrapped(frames.column(frame, name)) for name in covariates}
    for name, role in ((plan.treatment, "treatment"), (plan.outcome, "outcome")):
        columns[name] = frames.binary(name, role, frame, missing=True)
    return pd.DataFrame(columns).dropna(subset=plan.treatment, ignore_index=True)


def _completed(used: pd.DataFrame, outcome: str, m: int, stream: RStream) -> list[pd.DataFrame]:
    """Impute, and then delete the imputed outcomes. A mostly missing covariate predicts nothing."""
    gaps = used.isna().mean().drop(outcome)
    if not gaps.any():
        return [used]
    predictors = pd.DataFrame(1 - np.eye(used.shape[1]), used.columns, used.columns)
    predictors[gaps.index[gaps >= _MOST_MISSING_IN_A_PREDICTOR]] = 0.0
    imputed = mice(used, m, predictor_matrix=predictors, seed=stream)
    if left := [name for name in imputed.unimputed if name != outcome]:
        raise DataError(
            f"covariate {left[0]!r} cannot be imputed: it is empty, constant or collinear"
        )
    return [one.assign(**{outcome: used[outcome]}) for one in imputed]
