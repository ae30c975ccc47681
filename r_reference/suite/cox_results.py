"""All that a Cox model reports; and, where the ledger finds R wrong, the definitions."""

from __future__ import annotations

from typing import Any

from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds, survival_cohort
from r_reference.suite.common import tool
from r_reference.suite.glm import model
from r_reference.suite.glm_results import numbers

_FILES = ("survival.R", "survival_results.R")
_SAME_STEPS = Close(1e-8, 1e-10, reason="both take the same Newton steps, so only rounding differs")


def _summary(level: float, **call: Any) -> Values:
    fit = pi.coxph(**call)
    tests, hazard = fit.tests(), pi.basehaz(fit)
    return {
        "table": numbers(fit.tidy(level)),
        "vcov": fit.vcov.to_numpy(),
        "aic": fit.aic,
        "df": tests["df"].to_numpy(),
        "p_values": tests["p_value"].to_numpy(),
        "dropped": fit.n_dropped,
        "means": fit.means,
        "linear_predictors": fit.linear_predictors,
        "dfbetas": fit.residuals("dfbetas").ravel("F"),
        "unweighted_dfbeta": fit.residuals("dfbeta", weighted=False).ravel("F"),
        "weighted_martingale": fit.residuals(weighted=True),
        "weighted_schoenfeld": fit.residuals("schoenfeld", weighted=True).ravel("F"),
        "strata": "; ".join(hazard["strata"].unique()) if "strata" in hazard else "",
    }


_CALLS: dict[str, dict[str, Any]] = {
    "fractional-weights": {"formula": "Surv(stop, event) ~ x + treat", "weights": "w"},
    "intervals": {
        "formula": "Surv(start, stop, event) ~ x + I(treat - flag) + strata(group)",
        "weights": "w",
        "cluster": "site",
    },
    "subset": {"formula": "Surv(stop, event == 1) ~ x + z + strata(flag)", "subset": "z > -1"},
    "all-events": {"formula": "Surv(stop) ~ x + z + offset(z^2)"},
}


def _call(name: str, seed: int = 4) -> Values:
    data = survival_cohort(
        seed, 30, late_entry=True, tied_times=True, missing=True, weighting="fractions"
    )
    return model(data=data, level=0.8, **_CALLS[name])


def _defined(**call: Any) -> Values:
    fit = pi.coxph(**call, ties="breslow", cluster="site")
    expected, expected_error = fit.predict(call["data"], type="expected", se_fit=True)
    return {
        "coefficients": fit.coefficients,
        "expected": expected,
        "expected_error": expected_error,
        "risk_error": fit.predict(type="risk", se_fit=True).se_fit,
        "robust_score": fit.tests().loc["robust score", "statistic"],
    }


def _with_offset(seed: int) -> Values:
    data = survival_cohort(seed, 48, late_entry=True, tied_times=True, weighting="fractions")
    data["group"] = data["group"].cat.set_categories(["none", "low", "mid", "high"])
    return model("Surv(start, stop, event) ~ z + group + offset(log(time))", data, weights="w")


PAIRS = [
    Pair(
        "coxph/summary",
        _summary,
        tool("cox_summary", *_FILES),
        dict.fromkeys(["df", "dropped", "strata"], Exact()) | {"*": _SAME_STEPS},
        cases=lambda: {name: _call(name) for name in _CALLS},
        strategy=st.builds(_call, st.just("all-events"), seeds()),
        recorded_examples=0,
        packages=["survival"],
        r_call="summary(fit, conf.int = 0.8); AIC(fit)",
        python_call="fit.tidy(0.8); fit.tests(); fit.aic",
    ),
    Pair(
        "coxph/definitions",
        _defined,
        tool("cox_definitions", *_FILES),
        _SAME_STEPS,
        cases=lambda: {"offset-and-empty-level": _with_offset(1)},
        strategy=seeds().map(_with_offset),
        recorded_examples=0,
        r_call="expected events, errors and the robust score test, written out in R on a coxph",
        python_call='fit.predict(type="expected", se_fit=True); fit.tests()',
        packages=["survival"],
    ),
]
