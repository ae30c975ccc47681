"""The odds-ratio estimators that Sciannameo and colleagues compare, on complete covariates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design.syntax import quoted
from pyimpl.errors import FitError
from pyimpl.estimates import Estimates
from pyimpl.learners.library import as_learner
from pyimpl.models.glm import glm
from pyimpl.propensity.effects import treatment_effect
from pyimpl.propensity.matching import matchit
from pyimpl.propensity.weighting import propensity_weights
from pyimpl.rng.stream import RStream
from pyimpl.targeted.result import TmleResult
from pyimpl.targeted.tmle import tmle

_THREE = ("SL.glm", "SL.step", "SL.glm.interaction")
LIBRARIES: Mapping[str, Sequence[Any]] = {
    "TMLE1": _THREE,
    "TMLE2": (*_THREE, "SL.step.interaction", "SL.gam", "SL.randomForest", "SL.rpart"),
}
CALIPER = 0.15
# The defaults of tmle 1.3, the release of the paper's time, beside its five folds.
_OLDER_SETTINGS: dict[str, Any] = {
    "cvqinit": False,
    "gbound": (0.025, 0.975),
    "adjust_for_bound": False,
    "alpha": 0.995,
    "prescreenw_g": False,
}


@dataclass(frozen=True)
class Plan:
    """The columns' roles and the settings. TMLE sees both sets of covariates."""

    outcome: str
    treatment: str
    outcome_covariates: Sequence[str]
    treatment_covariates: Sequence[str]
    caliper: float = CALIPER
    as_published: bool = False


class Rivals:
    """Each method gives an odds ratio. All but TMLE under IPW use the complete cases."""

    def __init__(self, plan: Plan, data: pd.DataFrame, stream: RStream) -> None:
        self.plan, self.data, self.stream = plan, data, stream
        self.complete = data[data[plan.outcome].notna()]
        self._require_events(self.complete)
        self.tmle_fits: dict[str, TmleResult] = {}
        self._outcome_model = _formula(plan.outcome, [plan.treatment, *plan.outcome_covariates])
        self._score_model = _formula(plan.treatment, plan.treatment_covariates)

    def classical(self) -> dict[str, Callable[[], Estimates]]:
        return {
            "LR": self._regression,
            "PS matching": self._matching,
            "PS covariate": partial(self._regression, with_score=True),
            "IPTW": self._weighting,
        }

    def targeted(
        self, libraries: Mapping[str, Sequence[Any]]
    ) -> dict[str, Callable[[], Estimates]]:
        return {
            f"{name} ({rows})": partial(self._tmle, f"{name} ({rows})", library, data)
            for rows, data in (("CC", self.complete), ("IPW", self.data))
            for name, library in libraries.items()
        }

    def _require_events(self, data: pd.DataFrame) -> None:
        cells = 2 * data[self.plan.treatment].to_numpy() + data[self.plan.outcome].to_numpy()
        if not np.bincount(cells.astype(np.int64), minlength=4).all():
            raise FitError("an arm lacks either events or non-events, so no odds ratio is finite")

    @cached_property
    def _weighted(self) -> Any:
        return propensity_weights(self._score_model, self.complete, estimand="ATE")

    def _regression(self, with_score: bool = False) -> Estimates:
        scores = self._weighted.distance
        if not self.plan.as_published:
            everyone = matchit(
                self._score_model, self.complete, method=None, distance=scores, estimand="ATE"
            )
            return self._marginal(everyone, with_score)
        if not with_score:
            return self._conditional(self._outcome_model, self.complete)
        name = "_" * max(map(len, self.complete.columns)) + "score"
        formula = f"{self._outcome_model} + {quoted(name)}"
        return self._conditional(formula, self.complete.assign(**{name: scores}))

    def _matching(self) -> Estimates:
        matched = matchit(
            self._score_model, self.complete, link="linear.logit", caliper=self.plan.caliper
        )
        if not self.plan.as_published:
            return self._marginal(matched)
        return self._conditional(self._outcome_model, self.complete[matched.weights > 0])

    def _weighting(self) -> Estimates:
        if not self.plan.as_published:
            return self._marginal(self._weighted)
        return _odds_ratio(treatment_effect(self._weighted, self._outcome_model).coefficients)

    def _marginal(self, sample: Any, with_score: bool = False) -> Estimates:
        effect = treatment_effect(sample, self._outcome_model, adjust_for_score=with_score)
        return effect.estimates.select(["OR"])

    def _conditional(self, formula: str, data: pd.DataFrame) -> Estimates:
        self._require_events(data)
        return _odds_ratio(glm(formula, data, family="binomial").estimates)

    def _tmle(self, name: str, library: Sequence[Any], data: pd.DataFrame) -> Estimates:
        plan = self.plan
        wanted = {*plan.outcome_covariates, *plan.treatment_covariates}
        if not plan.as_published:
            # No R call is being matched, so the fits that R discards need not be made.
            library = [
                entry
                if isinstance(entry, list | tuple)
                else replace(as_learner(entry), draws="its own")
                for entry in (library if isinstance(library, list | tuple) else [library])
            ]
        fit = self.tmle_fits[name] = tmle(
            data[plan.outcome],
            data[plan.treatment],
            data[[column for column in data.columns if column in wanted]],
            family="binomial",
            q_sl_library=library,
            g_sl_library=library,
            g_delta_sl_library=library,
            v_q=5,
            v_g=5,
            v_delta=5,
            evalatt=False,
            seed=self.stream,
            **(_OLDER_SETTINGS if plan.as_published else {"prescreenw_g": False, "cvginit": True}),
        )
        return fit.estimates.select(["OR"])


def _formula(response: str, terms: Sequence[str]) -> str:
    return f"{quoted(response)} ~ {' + '.join(map(quoted, terms))}"


def _odds_ratio(coefficients: Estimates) -> Estimates:
    """From the treatment's coefficient, which follows the intercept."""
    if not coefficients.std_error[1] > 0:
        raise FitError("the treatment's coefficient cannot be estimated")
    return Estimates(
        ["OR"],
        coefficients.estimate[1:2],
        coefficients.covariance[1:2, 1:2],
        df=coefficients.df[1],
        scale="log",
    )
