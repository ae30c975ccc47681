"""What an L-table reports, its inputs from fitted results, and E-values, against plain R."""

from __future__ import annotations

from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Dataset, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool

_BY_GLM = Close(
    1e-6, reason="R's glm stops on the deviance, which leaves half the digits", scale=lambda _: 1
)


def _located(found: Any) -> Any:
    row = found.tidy().iloc[0]
    return np.array(
        [*row[["estimate", "std_error", "conf_low", "conf_high"]], *found.interval(0.8)]
    )


def _worked_example(estimate: float, conf_int: Any) -> Values:
    from pyimpl.studies.l_table import LOOK_UP, worked_example

    return {"located": _located(worked_example(estimate, conf_int).locate(**LOOK_UP))}


def _linear(estimate: float, rho_tu: Any, rho_yu: Any, **options: Any) -> Values:
    table = pi.l_table(estimate, model="linear", **options)
    return {
        "table": table.table.to_numpy(),
        "located": _located(table.locate(rho_tu=rho_tu[0], rho_yu=rho_yu[1])),
        "range": table.plausible_range(rho_tu=rho_tu, rho_yu=rho_yu).to_numpy(),
        "boundary": table.null_boundary().to_numpy()[:, 1:],
    }


def _linear_call(estimate: float, p_treatment: float, **options: Any) -> Values:
    return {
        "estimate": estimate,
        "conf_int": estimate + abs(estimate) * np.array([-0.4, 0.5]),
        "p_treatment": p_treatment,
        "rho_tu": np.array([0.05, 0.6]),
        "rho_yu": np.array([0.02, 0.15]),
        **options,
    }


def _from_regression(formula: str, data: Any, model: str, weights: str, **level: float) -> Values:
    link = {"logistic": "logit", "probit": "probit"}.get(model)
    fit = pi.glm(
        formula, data, family=f'binomial("{link}")' if link else "gaussian", weights=weights
    )
    options: Values = {"term": fit.estimates.names[1], **level}
    table = pi.l_table(fit, **options)
    found = {"located": _located(table.locate(rho_tu=0.4, rho_yu=0.2))}
    if model == "logistic":
        found["e_value"] = pi.e_value(fit, rare=False, **options).tidy()["e_value"].to_numpy()
        found["boundary"] = table.null_boundary(0.6).to_numpy()[0, 1:]
    return found


def _regression(formula: str, model: str, **level: float) -> Values:
    return {
        "formula": formula,
        "data": Dataset("birthwt"),
        "model": model,
        "weights": "race",
        **level,
    }


def _from_effects(data: Any) -> Values:
    effect = pi.treatment_effect(pi.propensity_weights("smoke ~ age", data, estimand="ATM"), "low")
    tables = pi.l_table(effect), pi.l_table(effect.estimates, p_treatment=0.3, p_outcome=0.2)
    hazards = pi.e_value(pi.coxph("Surv(bwt, low) ~ smoke", data), rare=False)
    return {
        "adjusted": np.array([table.evaluate(0.4, 0.2).item() for table in tables]),
        "of_odds": pi.e_value(effect, term="OR", rare=False).estimate,
        "of_hazards": np.array([hazards.estimate, hazards.limit]),
    }


def _most_births(seed: int) -> Values:
    return {"data": pi.datasets.load("birthwt").sample(160, random_state=seed, ignore_index=True)}


def _e_values(**call: Any) -> Values:
    found = pi.e_value(**call)
    return {"e_value": found.tidy()["e_value"].to_numpy(), "risk_ratio": found.risk_ratio}


def _e_call(estimate: float, width: float, **options: Any) -> Values:
    return {"estimate": estimate, "conf_int": estimate * np.array([1 / width, width]), **options}


def _analysis(formula: str, data: Any, **options: Any) -> Values:
    return {"table": pi.confounding_analysis(formula, data, **options).table.iloc[:, 1:].to_numpy()}


def _analysis_call(formula: str, rho_yu: dict[str, float], **options: Any) -> Values:
    births = pi.datasets.load("birthwt")[["smoke", "age", "lwt", "low", "ui"]].astype(float)
    births.loc[::20, "ui"] = np.nan
    chosen = {"outcomes": list(rho_yu), "rho_tu": 0.3, "rho_yu": rho_yu}
    return {"formula": formula, "data": births, **chosen, **options}


_EXAMPLE_IN_R = """function(estimate, conf_int) list(located = look_up(
  estimate, conf_int, "logistic", 0.586, 0.055, p_treatment = 0.457, p_outcome = 0.251
))"""

PAIRS = [
    Pair(
        "ltable/worked-example",
        _worked_example,
        tool(_EXAMPLE_IN_R, "l_table.R"),
        _BY_GLM,
        cases={"paper": {"estimate": 0.759, "conf_int": np.array([0.707, 0.814])}},
        strategy=st.integers(30, 300).map(lambda percent: _e_call(percent / 100, 1.1)),
        recorded_examples=0,
        r_call="glm on the cells' chances, for the estimate and for each limit",
        python_call="pi.l_table(0.759, conf_int=(0.707, 0.814), ...).locate(...).tidy()",
    ),
    Pair(
        "ltable/linear",
        _linear,
        tool("linear_l_table", "l_table.R"),
        {
            "range": Close(0, 1e-4, reason="the port's last grid has a step of 3e-5 or less"),
            "*": Close(1e-9, 1e-10, reason="closed forms, and roots of straight lines"),
        },
        cases={
            "means": _linear_call(1.5, 0.3, sd_outcome=4.0),
            "risks": _linear_call(-0.08, 0.6, p_outcome=0.2, labels="point-biserial", level=0.9),
        },
        strategy=st.builds(
            _linear_call,
            st.sampled_from([-0.53, -0.21, 0.11, 0.37]),
            st.integers(15, 85).map(lambda percent: percent / 100),
            sd_outcome=st.sampled_from([1.0, 2.5]),
        ),
        recorded_examples=0,
        r_call="solve(covariance of T and U, their covariances with Y)",
        python_call='pi.l_table(1.5, model="linear", p_treatment=0.3, sd_outcome=4).table',
    ),
    Pair(
        "ltable/from-regression",
        _from_regression,
        tool("from_regression", "l_table.R"),
        _BY_GLM,
        cases={
            "odds-ratio": _regression("low ~ smoke + age", "logistic"),
            "odds-ratio-at-90": _regression("low ~ ui", "logistic", level=0.9),
            "probit": _regression("low ~ smoke", "probit"),
            "risk-difference": _regression("low ~ smoke + lwt", "linear"),
            "mean-difference": _regression("I(bwt / 1000) ~ factor(smoke) + lwt", "linear"),
        },
        strategy=st.builds(
            _regression,
            st.sampled_from(["low ~ smoke + lwt", "low ~ ui + age"]),
            st.sampled_from(["logistic", "probit", "linear"]),
        ),
        recorded_examples=0,
        r_call="coef, confint and weighted.mean of a glm, then the L-table",
        python_call='pi.l_table(fit, term="smoke").locate(rho_tu=0.4, rho_yu=0.2)',
    ),
    Pair(
        "ltable/from-effects",
        _from_effects,
        tool("from_effects", "l_table.R"),
        _BY_GLM,
        cases={"birthwt": {"data": Dataset("birthwt")}},
        packages=["survey", "survival"],
        strategy=seeds().map(_most_births),
        recorded_examples=0,
        r_call="svyglm or coxph, then the L-table or the E-value",
        python_call='pi.l_table(pi.treatment_effect(sample, "y")); pi.e_value(cox, rare=False)',
    ),
    Pair(
        "ltable/analysis",
        _analysis,
        tool("whole_analysis", "l_table.R"),
        _BY_GLM,
        cases=lambda: {
            "two-outcomes": _analysis_call("smoke ~ age + lwt", {"low": 0.25, "ui": -0.1}),
            "rare": _analysis_call("smoke ~ age", {"low": 0.1}, rare=True, labels="point-biserial"),
        },
        packages=["survey"],
        strategy=st.integers(-40, 40).map(lambda r: _analysis_call("smoke ~ lwt", {"ui": r / 100})),
        recorded_examples=0,
        r_call="glm, svyglm, E-values and the L-table for each outcome",
        python_call='pi.confounding_analysis("treat ~ x", d, outcomes=["y"], ...).table',
    ),
    Pair(
        "ltable/e-value",
        _e_values,
        tool("e_values", "l_table.R"),
        Close(1e-12, reason="a closed form"),
        cases={
            "defaults": {"estimate": 1.8},
            "common-odds": _e_call(0.759, 1.07, measure="OR", rare=False),
            "rare-odds": _e_call(2.5, 1.5, measure="OR", rare=True),
            "common-hazard": _e_call(3.0, 1.2, measure="HR", rare=False, true=1.5),
            "holds-the-null": _e_call(0.9, 1.3),
        },
        strategy=st.builds(
            _e_call,
            st.integers(5, 2000).map(lambda percent: percent / 100),
            st.sampled_from([1.07, 1.53, 3.1]),
            measure=st.sampled_from(["OR", "HR"]),
            rare=st.booleans(),
        ),
        recorded_examples=0,
        r_call="rr + sqrt(rr * (rr - 1))",
        python_call='pi.e_value(0.759, (0.707, 0.814), measure="OR", rare=False)',
    ),
]
