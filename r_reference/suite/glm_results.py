"""All that a glm or lm reports; and, where the ledger finds R wrong, other routes to the answer."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Condition, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import cohort, seeds
from r_reference.suite.common import tool
from r_reference.suite.glm import BIRTHWT, CONDITIONS, WARPBREAKS, fit_model, model

_FILES = ("glm.R", "glm_results.R")
_SAME = Close(1e-9, 1e-12, reason="the same iteration on a well-conditioned design")


def numbers(table: pd.DataFrame) -> Any:
    """A tidy table without its terms."""
    return table.drop(columns="term").to_numpy()


def _in_full(level: float, newdata: Any, **call: Any) -> Values:
    fit = fit_model(**call)
    kept = np.ix_(~fit.aliased, ~fit.aliased)
    supplied = fit.vcov.to_numpy() + np.diag(fit.estimates.std_error**2)
    return {
        "table": numbers(fit.tidy(level)),
        "default_table": numbers(fit.tidy()),
        "reversed_table": numbers(fit.estimates.select(fit.estimates.names[::-1]).tidy()),
        "limits": np.transpose(fit.estimates.interval()),
        "vcov": fit.vcov.to_numpy(),
        "unscaled": fit.unscaled_covariance,
        "supplied_table": numbers(fit.with_vcov(supplied[kept]).tidy()),
        "supplied_se_fit": fit.with_vcov(supplied).predict(se_fit=True).se_fit,
        "log_likelihood": fit.log_likelihood,
        "residuals": fit.residuals(),
        "predicted": fit.predict(),
        "new": fit.predict(newdata),
        "new_like_r": fit.predict(newdata, like_r=True),
        "counts": [fit.nobs, fit.n_dropped],
    }


_MODELS: dict[str, dict[str, Any]] = {
    "logistic": {"formula": "y ~ x + z", "family": "binomial"},
    "rates": {"formula": "count ~ x + offset(log(time))", "family": "poisson", "offset": "z"},
    "gamma": {"formula": "time ~ x + z", "family": "Gamma", "link": "log", "weights": "w"},
    "inverse-gaussian": {
        "formula": "I(time + 5) ~ x",
        "family": "inverse.gaussian",
        "weights": "w",
    },
    "weighted-lm": {"formula": "score ~ x + z", "weights": "w"},
    "aliased": {"formula": "score ~ x + twin + z"},
}


def _reported(name: str, seed: int = 1) -> Values:
    data = cohort(seed, 25, missing=True, weighting="fractions")
    call = model(data=data.assign(twin=50 * data["x"] + 1), **_MODELS[name])
    rows = call["data"].dropna().head(4).reset_index(drop=True)
    if "offset" in call:
        rows.loc[0, call["offset"]] = np.nan
    return call | {"level": 0.8, "newdata": rows.assign(x=rows["x"] + [0, 0, 1e-3, 1])}


def _interval(formula: str, data: pd.DataFrame, future: Any, rows: str) -> Values:
    fit = pi.lm(formula, data, weights="w", na_action="exclude")
    newdata = data if rows == "new" else None
    return {"limits": fit.predict(newdata, interval="prediction", weights=future).to_numpy()}


def _weighted(future: Any, rows: str, seed: int = 2) -> Values:
    data = cohort(seed, 12, missing=True, weighting="fractions")[["score", "x", "w", "time"]]
    return {"formula": "score ~ x", "data": data, "future": future, "rows": rows}


def _recovered(**call: Any) -> Values:
    fit = pi.glm(**call, family="binomial")
    as_r = pi.glm(**call, family="binomial", like_r=True)
    return {
        "coefficients": fit.coefficients,
        "std_error": fit.tidy().set_index("term")["std_error"],
        "deviance": fit.deviance,
        "fitted": fit.fitted_values[:5],
        "converged": fit.converged,
        "r_is_worse": as_r.deviance > fit.deviance * 1.01 and not as_r.converged,
    }


def _heavy(seed: int) -> Values:
    data = cohort(seed, 50)
    return {"formula": "y ~ z", "data": data[["y", "z"]].assign(w=data["age"] * 9), "weights": "w"}


def _unbounded(**call: Any) -> Values:
    return {"unbounded": " ".join(fit_model(**call).unbounded)}


def _separation_cases() -> dict[str, Values]:
    line = pd.DataFrame({"x": np.arange(10.0), "y": np.repeat([0.0, 1.0], 5)})
    touching = line.assign(x=[0.0, 1, 2, 3, 4, 4, 5, 6, 7, 8])
    far = line.assign(x=[0.0, 1, 2, 5, 4, 3, 6, 7, 8, 90])
    rare = "low ~ lwt + I(age > 40) + I(ptl > 2) + smoke"
    return {
        "complete": model("y ~ x", line, "binomial"),
        "touching": model("y ~ I(x - 4)", touching, "binomial"),
        "far-but-overlapping": model("y ~ x", far, "binomial"),
        "eventless-groups": model(rare, BIRTHWT, "binomial"),
        "only-events": model("I(1 - low) ~ lwt + I(age > 40)", BIRTHWT, "binomial", link="probit"),
        "unweighted-exception": model(
            "low ~ lwt + I(age > 33)", BIRTHWT, "binomial", weights="ptl"
        ),
        "aliased": model(f"{rare} + I(2 * lwt)", BIRTHWT, "binomial"),
        "no-counts": model("ptl ~ smoke + I(lwt > 220)", BIRTHWT, "poisson"),
        "counts-of-one": model("I(pmax(ptl, lwt > 220)) ~ I(lwt > 220)", BIRTHWT, "poisson"),
        "stopped-early": model(rare, BIRTHWT, "binomial", maxit=2),
        "stopped-early-touching": model("y ~ I(x - 4)", touching, "binomial", maxit=1),
        "stopped-early-overlapping": model("y ~ x", far, "binomial", maxit=1),
        "stopped-early-crossed": model(
            "I(breaks > 30) ~ wool * tension", WARPBREAKS, "binomial", maxit=1
        ),
        "stopped-early-sparse": model(
            "low ~ factor(ftv) * smoke - factor(ftv):smoke + age", BIRTHWT, "binomial", maxit=1
        ),
    }


def _sandwich(
    type: str, cluster: str | None = None, form: str | None = None, **call: Any
) -> Values:
    fit = fit_model(**call)
    if form is None:
        return {"covariance": pi.vcov_hc(fit, type=type).to_numpy()}
    given = None if cluster is None else fit.design.data[[cluster]]
    if given is not None and form != "frame":
        given = given[cluster].iloc[fit.design.rows if form == "fitted rows" else slice(None)]
    return {"covariance": pi.vcov_cl(fit, cluster=given, type=type).to_numpy()}


def _in_clusters(type: str, form: str | None, seed: int = 3, **call: Any) -> Values:
    data = cohort(
        seed, 40, missing=True, weighting="zeros", scaling=call.pop("scaling", "standard")
    )
    data["site"] = pd.Categorical(data["site"].map("s{:g}".format), [f"s{k}" for k in range(9)])
    call = {"formula": "score ~ x + z", "weights": "w"} | call
    options: dict[str, Any] = {"form": form, "cluster": None if form in (None, "rows") else "site"}
    return model(data=data, type=type, **call, **options)


def _sandwich_cases() -> dict[str, Values]:
    lone = pd.DataFrame({"y": [1.0, 3, 2, 6, 4], "g": [*"aaaab"], "w": 1.0})
    return {
        "zero-weights": _in_clusters("HC1", None),
        "zero-weights-leverage": _in_clusters("HC3", None, formula="y ~ x", family="binomial"),
        "full-leverage": model("y ~ g", lone, weights="w", type="HC2"),
        "unused-levels": _in_clusters("HC1", "series"),
        "each-row": _in_clusters("HC0", "rows"),
        "jackknife": _in_clusters("HC3", "frame"),
        "one-step-jackknife": _in_clusters("HC3", "series", formula="count ~ x", family="poisson"),
        "unweighted-logistic": model(
            "y ~ z", cohort(3, 40).assign(w=1.0), "binomial", weights="w", type="HC2"
        )
        | {"cluster": "site", "form": "series"},
        "matrix-root": _in_clusters("HC2", "fitted rows"),
        "matrix-root-on-years": _in_clusters(
            "HC2", "series", formula="score ~ x + I(x^2)", scaling="year"
        ),
    }


def _errors_product(r: Values) -> Any:
    spread = np.sqrt(np.diagonal(r["covariance"]))
    return np.outer(spread, spread)


_OWN_WARNING = "R's side takes another route, and its warnings are not those of the call"
_STOPS = "the two stop at different steps, and R's covariance lags a step behind"

PAIRS = [
    Pair(
        "glm/result",
        _in_full,
        tool("result_in_full", *_FILES),
        {"counts": Exact(), "*": _SAME},
        cases=lambda: {name: _reported(name) for name in _MODELS},
        strategy=st.builds(_reported, st.sampled_from(["gamma", "weighted-lm"]), seeds()),
        recorded_examples=0,
        conditions={"aliased": Condition(python="undetermined", one_sided=_OWN_WARNING)},
        r_call="vcov(fit); logLik(fit); nobs(fit)",
        python_call="fit.vcov; fit.log_likelihood; fit.nobs",
    ),
    Pair(
        "lm/future-weights",
        _interval,
        tool("weighted_interval", *_FILES),
        _SAME,
        cases=lambda: {
            "number": _weighted(2.5, "new"),
            "column": _weighted("time", "new"),
            "column-of-fitted-rows": _weighted("time", "fitted"),
            "values-of-fitted-rows": _weighted(np.arange(1.0, 13), "fitted"),
        },
        strategy=st.builds(_weighted, st.just("time"), st.sampled_from(["new", "fitted"]), seeds()),
        recorded_examples=0,
        r_call='predict(fit, newdata, interval = "prediction", weights = newdata$w)',
        python_call='fit.predict(newdata, interval="prediction", weights="w")',
    ),
    Pair(
        "glm/recovery",
        _recovered,
        tool("fit_from_zero", *_FILES),
        {
            "coefficients": Close(1e-5, reason=_STOPS, scale=lambda r: r["std_error"]),
            "std_error": Close(1e-4, reason=_STOPS),
            "fitted": Close(1e-6, reason=_STOPS),
            "deviance": Close(1e-12, reason="flat at the maximum, so only rounding differs"),
            "*": Exact(),
        },
        cases=lambda: {
            "birthwt": {"formula": "low ~ smoke + age", "data": BIRTHWT, "weights": "lwt"},
            "birthwt-heavier": {
                "formula": "low ~ lwt + ht + ui",
                "data": BIRTHWT,
                "weights": "bwt",
            },
        },
        strategy=seeds().map(_heavy),
        recorded_examples=0,
        r_call="glm(y ~ x, binomial, data, weights = w, start = c(0, 0))",
        python_call='pi.glm("y ~ x", data, family="binomial", weights="w")',
        conditions={"runaway": Condition(python="Convergence|Separation", one_sided=_OWN_WARNING)},
    ),
    Pair(
        "glm/separation",
        _unbounded,
        tool("unbounded_terms", *_FILES),
        Exact(),
        cases=_separation_cases,
        strategy=seeds().map(
            lambda seed: model("y ~ group + z", cohort(seed, 40, rare_level=True), "binomial")
        ),
        recorded_examples=0,
        r_call="vcov(update(fit, epsilon = 1e-10)) / vcov(fit)",
        python_call="fit.unbounded",
        conditions={
            "trouble": Condition(python="Convergence|Separation", one_sided=_OWN_WARNING),
            "zero weights": CONDITIONS["zero weights"],
        },
    ),
    Pair(
        "sandwich/definitions",
        _sandwich,
        tool("defined_sandwich", *_FILES),
        Close(
            1e-8,
            reason="rounding, relative to the two standard errors; on a year and its square, "
            "the design's condition number is a million",
            scale=_errors_product,
        ),
        cases=_sandwich_cases,
        strategy=st.builds(
            _in_clusters,
            st.sampled_from(["HC0", "HC1", "HC2", "HC3"]),
            st.sampled_from([None, "series", "frame"]),
            seeds(),
        ),
        recorded_examples=0,
        r_call="each sandwich from its definition, written out in R on the QR of glm or lm",
        python_call="pi.vcov_hc(fit); pi.vcov_cl(fit, cluster=site)",
        conditions={"full leverage": Condition(python="leverage 1", one_sided=_OWN_WARNING)},
    ),
]
