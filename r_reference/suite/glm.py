"""glm, lm, their predictions and their residuals, against R's stats package."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Condition, Dataset, Pair, RFunction, Values
from r_reference.strategies import WEIGHTINGS, cohort, cohorts, wide_cohort
from r_reference.suite import regression_peers as peers
from r_reference.suite.common import tool
from r_reference.suite.regression_shapes import ANY_OUTCOME, in_shapes, shaped_model
from r_reference.tolerances import Close, Exact, Magnitude, Tolerance

LALONDE, BIRTHWT = Dataset("lalonde"), Dataset("birthwt")
WARPBREAKS, AIRQUALITY = Dataset("warpbreaks"), Dataset("airquality")
BIRTH = "age + lwt + factor(race) + smoke + ht + ui"
EARNINGS = "age + I(age^2) + educ + race + married + re74"
FULL_RANK = ("treat + x + z", "treat * x + group", "x + I(x^2) + flag", "poly(age, 2) + treat * z")
SIDES = (*FULL_RANK, "0 + group + x", "1", "z + treat + I(z + 2 * treat) + x", "group * treat")

ROUNDING = (
    "the same iteration, so only rounding differs; the bound grows with the condition number of "
    "R's design, and with separation, from 1,000 on and to at most 1e-4"
)
CONDITIONS = {
    "separation": Condition(
        r="fitted (probabilities|rates) numerically",
        python="SeparationWarning",
        one_sided="R looks for extreme fitted values, which separation neither needs nor implies",
    ),
    "no convergence": Condition(r="glm.fit: algorithm did not converge", python="did not converge"),
    "fractional counts": Condition(r="non-integer", python="not whole numbers"),
    "cut steps": Condition(r="step size truncated|stopped at boundary", python="steps were cut"),
    "zero weights": Condition(
        r="observations with zero weight", one_sided="the port leaves them out without remark"
    ),
    "no valid start": Condition(r="valid (set of|starting)", python="no valid coefficients"),
    "bad response": Condition(
        r="y values must be|(negative|non-positive) values", python="DataError: a .* resp"
    ),
}


def amplified(size: Magnitude) -> Magnitude:
    """A size, enlarged where R's own rounding error is."""
    return lambda r: size(r) * max(1, r.get("rounding", 1) / 1e3)


def close(size: Magnitude, rtol: float = 1e-10) -> Close:
    return Close(rtol, reason=ROUNDING, scale=amplified(size))


def _own_size(name: str, floor: float = 0.0) -> Close:
    return close(lambda r: np.maximum(np.abs(r[name]), floor))


_TOLERANCES: dict[str, Tolerance] = {
    "coefficients": close(lambda r: np.fmax(r["coefficients"].abs(), r["std_error"])),
    "p_value": Close(
        1e-7,
        atol=1e-300,
        reason="a p-value's relative error is its statistic's times the statistic squared",
        scale=amplified(lambda r: r["p_value"]),
    ),
    "fitted": close(lambda r: np.abs(r["fitted"]).max()),
    "null_deviance": Close(1e-8, atol=1e-9, reason="with an offset, R iterates for it to 1e-8"),
    **{name: _own_size(name) for name in ("std_error", "dispersion", "sigma")},
    **{name: _own_size(name, 1.0) for name in ("deviance", "aic", "r_squared", "adj_r_squared")},
    **{name: Exact() for name in ("rank", "df_*", "iterations", "converged")},
}


def fit_model(formula: str, data: Any, family: str | None = None, **options: Any) -> pi.GlmFit:
    if family is None:
        return pi.lm(formula, data, **options)
    return pi.glm(formula, data, family=family, **options)


def _table(**model: Any) -> Values:
    fit = fit_model(**model)
    table = fit.tidy()
    return {
        output: dict(zip(fit.estimates.names, table[column].tolist(), strict=True))
        for output, column in (("coefficients", "estimate"), ("std_error", "std_error"))
    }


def _describe(**model: Any) -> Values:
    fit = fit_model(**model)
    table = fit.tidy().set_index("term")
    own = ["null_deviance", "df_null", "dispersion", "iterations", "converged"]
    if "family" not in model:
        own = ["sigma", "r_squared", "adj_r_squared"]
    return {
        "coefficients": table["estimate"],
        "std_error": table["std_error"],
        "p_value": table["p_value"][~fit.aliased],
        "fitted": fit.fitted_values,
        **{name: getattr(fit, name) for name in ["deviance", "aic", "rank", "df_residual", *own]},
    }


def _predict(newdata: Any, type: str, **model: Any) -> Values:
    return fit_model(**model).predict(newdata, type=type, se_fit=True)._asdict()


def _residuals(**model: Any) -> Values:
    fit = fit_model(**model)
    kinds = ("deviance", "pearson", "working", "response")
    return {kind: fit.residuals(kind) for kind in kinds} | {"leverage": fit.hatvalues()}


def model(formula: str, data: Any, family: str | None = None, **options: Any) -> dict[str, Any]:
    """A model's inputs; of a frame, only the columns that they mention."""
    if isinstance(data, pd.DataFrame):
        mentioned = f"{formula} {options.get('weights')} {options.get('offset')} site"
        words = "".join(c if c.isalnum() else " " for c in mentioned).split()
        data = data[[name for name in data if name in words]]
    given = {"formula": formula, "data": data, "family": family} | options
    return {name: value for name, value in given.items() if value is not None}


def models(
    *kinds: tuple[str, str | None, str | None],
    sides: tuple[str, ...] = SIDES,
    data: st.SearchStrategy[pd.DataFrame] | None = None,
    offsets: bool = True,
) -> st.SearchStrategy[dict[str, Any]]:
    """Models of any of the (response, family, link) kinds, on awkward cohorts."""

    def build(kind: Any, side: str, frame: pd.DataFrame, weights: Any, offset: Any) -> Any:
        response, family, link = kind
        formula = f"{response} ~ {side}" + (" + offset(log(time))" if offset == "formula" else "")
        frame = frame.assign(shift=np.round(np.log(frame["time"]) / 2, 2))
        column = "shift" if offset == "argument" else None
        return model(formula, frame, family, link=link, weights=weights, offset=column)

    return st.builds(
        build,
        st.sampled_from(kinds),
        st.sampled_from(sides),
        cohorts(weightings=(*WEIGHTINGS, "zeros")) if data is None else data,
        st.sampled_from([None, "w"]),
        st.sampled_from([None, "formula", "argument"] if offsets else [None]),
    )


def calm_cohorts(rows: int = 60) -> st.SearchStrategy[pd.DataFrame]:
    """For what is computed from a fit: no weight so large that R's iteration runs away."""
    return cohorts(rows, rows + 50, weightings=("unit", "counts", "fractions"), rare_level=False)


def wide_model(response: str, family: str | None = None) -> Callable[[int], dict[str, Any]]:
    formula = f"{response} ~ " + " + ".join(f"x{j}" for j in range(1, 11))
    return lambda n: model(formula, wide_cohort(n), family)


def _binomial_cases() -> list[Case]:
    years = cohort(3, 120, scaling="year")
    ordered = pd.DataFrame({"x": np.arange(10.0), "y": np.repeat([0.0, 1.0], 5)})
    eventless = pd.DataFrame({"y": [0.0, 1, 0, 1, 1, 0, 0, 0], "g": [*"aaaaabbb"]})
    cases = {
        "lalonde": model(f"treat ~ {EARNINGS}", LALONDE, "binomial"),
        "birthwt": model(f"low ~ {BIRTH}", BIRTHWT, "binomial"),
        "probit": model(f"low ~ {BIRTH}", BIRTHWT, "binomial", link="probit"),
        "cloglog": model(f"low ~ {BIRTH}", BIRTHWT, "binomial", link="cloglog"),
        "log-link": model("low ~ smoke + lwt", BIRTHWT, "binomial", link="log", start=[-3, 0, 0]),
        "log-link-no-start": model(f"low ~ {BIRTH}", BIRTHWT, "binomial", link="log"),
        "factor-response": model("tension ~ breaks", WARPBREAKS, "binomial"),
        "grouped": model("cbind(breaks, 70 - breaks) ~ wool + tension", WARPBREAKS, "binomial"),
        "grouped-probit": model("cbind(breaks, 70) ~ wool", WARPBREAKS, "binomial", link="probit"),
        "calendar-year": model("y ~ x + I(x^2) + treat", years, "binomial"),
        "aliased": model("low ~ smoke + I(1 - smoke) + lwt", BIRTHWT, "binomial"),
        "complete-separation": model("y ~ x", ordered, "binomial"),
        "eventless-group": model("y ~ g", eventless, "binomial"),
        "two-iterations": model("low ~ lwt", BIRTHWT, "binomial", maxit=2),
        "loose-epsilon": model("low ~ lwt", BIRTHWT, "binomial", epsilon=1e-3),
        "weighted-groups": model("cbind(ftv, 3) ~ age", BIRTHWT, "binomial", weights="race"),
        "one-step": model("cbind(ftv, 3) ~ age", BIRTHWT, "binomial", weights="race", maxit=1),
        "runaway": model("low ~ smoke + age", BIRTHWT, "binomial", weights="lwt"),
        "fractions": model("I(time / 3) ~ z", cohort(1, 20), "binomial"),
        "fractional-weights": model("y ~ z", cohort(1, 20), "binomial", weights="time"),
        "fractional-trials": model("cbind(time, 2) ~ z", cohort(1, 20), "binomial"),
        "empty-trials": model("cbind(count, y) ~ z", cohort(1, 20), "binomial"),
        "coded-1-2": model("I(low + 1) ~ lwt", BIRTHWT, "binomial"),
    }
    return as_cases(cases)


def as_cases(inputs: dict[str, dict[str, Any]]) -> list[Case]:
    return [Case(name, values) for name, values in inputs.items()]


_SITUATIONS = {
    "R calls an observed outcome impossible": lambda _, r: r["impossible"],
    "a weight is zero": lambda given, _: not np.all(given["data"].get(given.get("weights"), 1)),
}


def _fits(name: str, cases: Any, strategy: Any, calls: tuple[str, str], **more: Any) -> Pair:
    return Pair(
        name,
        _describe,
        tool("describe_model", "glm.R"),
        _TOLERANCES,
        cases=cases,
        strategy=strategy,
        recorded_examples=5,
        conditions=CONDITIONS,
        context=["rounding", "impossible"],
        situations=_SITUATIONS,
        r_call=calls[0],
        python_call=calls[1],
        **more,
    )


def timed_in_r(function: str) -> RFunction:
    return tool(function, "glm.R", "regression_timings.R")


_TABLES: dict[str, Any] = {"python": _table, "r": tool("coefficient_table", "glm.R")}
_STATSMODELS = {"statsmodels": peers.statsmodels_table}
_GLM_PEERS = _STATSMODELS | {"fastglm": timed_in_r("timed_fastglm")}
_LOGISTIC: dict[str, Any] = _TABLES | {"peers": _GLM_PEERS | peers.SCIKIT_LEARN}


def _timed(response: str, label: str = "", **model: Any) -> Benchmark:
    inputs = partial(shaped_model, response, "plain", **model)
    return Benchmark(inputs, [200, 200_000], label=label, peers=_GLM_PEERS, **_TABLES)


def with_own_rows(response: str, rows: int, **options: Any) -> Values:
    """A plain model that predicts as many rows as it fits."""
    inputs = shaped_model(response, "plain", rows, **options)
    return {**inputs, "newdata": inputs["data"].iloc[::-1].reset_index(drop=True)}


def _calls(family: str) -> tuple[str, str]:
    return f"glm(y ~ x + g, {family}, data)", f'pi.glm("y ~ x + g", data, family="{family}")'


def _with_new_rows(inputs: dict[str, Any], type: str) -> dict[str, Any]:
    return inputs | {"newdata": inputs["data"].iloc[::7].reset_index(drop=True), "type": type}


def _prediction_cases() -> list[Case]:
    mothers = pd.DataFrame({"lwt": [90, 140, np.nan, 260], "race": [1.0, 3, 2, 2]})
    days = pd.DataFrame({"Wind": [2.0, 9, 25], "Temp": [60.0, 80, 95]})
    twins = pd.DataFrame({"y": [1.0, 3, 2, 5], "a": [0.0, 1, 2, 3], "b": [0.0, 1, 2, 3]})
    apart = pd.DataFrame({"a": [1.0, 1], "b": [1.0, 2]})
    low = model("low ~ lwt + factor(race)", BIRTHWT, "binomial", newdata=mothers)
    ozone = model("Ozone ~ poly(Wind, 2) + scale(Temp)", AIRQUALITY, newdata=days)
    return as_cases(
        {
            "birthwt-link": low | {"type": "link"},
            "birthwt-response": low | {"type": "response"},
            "airquality": ozone | {"type": "response"},
            "aliased": model("y ~ a + b", twins, newdata=apart, type="response"),
        }
    )


KINDS = (("y", "binomial", "logit"), ("count", "poisson", "log"), ("score", "gaussian", None))
_BREAKS = "breaks ~ wool * tension"

PAIRS = [
    _fits(
        "glm/binomial",
        _binomial_cases,
        models(
            *(("y", "binomial", link) for link in ("logit", "probit", "cloglog")),
            ("cbind(count, 2 + y)", "binomial", "logit"),
        ),
        _calls("binomial"),
        benchmarks=[
            Benchmark(wide_model("y", "binomial"), [200, 200_000], target=30, **_LOGISTIC),
            _timed("y", "probit", family="binomial", link="probit"),
            *in_shapes(partial(shaped_model, "y", family="binomial"), **_LOGISTIC),
        ],
    ),
    _fits(
        "glm/poisson",
        as_cases(
            {
                "warpbreaks": model(_BREAKS, WARPBREAKS, "poisson"),
                "identity": model(
                    "breaks ~ wool + tension", WARPBREAKS, "poisson", link="identity"
                ),
                "birthwt": model("ftv ~ smoke + offset(log(age))", BIRTHWT, "poisson"),
                "no-intercept": model("ftv ~ 0 + smoke + lwt", BIRTHWT, "poisson"),
                "fractions": model("time ~ z", cohort(1, 20), "poisson"),
                "nearly-whole": model("I(count + 1e-12) ~ z", cohort(1, 20), "poisson"),
                "barely-whole": model(
                    "I(count * (1 + 7e-10) + 2e-10) ~ z", cohort(1, 20), "poisson"
                ),
                "barely-fractional": model("I(count + 1.1e-9) ~ z", cohort(1, 20), "poisson"),
                "constant": model("I(0 * z + 2) ~ 1", cohort(1, 20), "poisson"),
                "negative": model("I(ftv - 1) ~ smoke", BIRTHWT, "poisson"),
            }
        ),
        models(KINDS[1]),
        _calls("poisson"),
        benchmarks=[_timed("count", family="poisson")],
    ),
    _fits(
        "glm/quasi",
        as_cases(
            {
                "warpbreaks": model(_BREAKS, WARPBREAKS, "quasipoisson"),
                "birthwt": model("low ~ smoke + age", BIRTHWT, "quasibinomial", weights="ftv"),
                "proportion": model("I(Temp / 100) ~ Wind + Ozone", AIRQUALITY, "quasibinomial"),
                "constant-variance": model(_BREAKS, WARPBREAKS, "quasi"),
            }
        ),
        models(
            ("y", "quasibinomial", "logit"),
            ("I(time / 3)", "quasibinomial", "probit"),
            ("abs(score)", "quasipoisson", "log"),
        ),
        _calls("quasibinomial"),
        benchmarks=[_timed("count", family="quasipoisson")],
    ),
    _fits(
        "glm/gaussian",
        as_cases(
            {
                "birthwt": model(f"bwt ~ {BIRTH}", BIRTHWT, "gaussian"),
                "log-link": model("Ozone ~ Temp + Wind", AIRQUALITY, "gaussian", link="log"),
                "zero-weights": model(
                    "score ~ treat", cohort(1, 30, weighting="zeros"), "gaussian", weights="w"
                ),
            }
        ),
        models(KINDS[2], ("I(age + score)", "gaussian", "log")),
        _calls("gaussian"),
        benchmarks=[_timed("score", family="gaussian")],
    ),
    _fits(
        "glm/positive",
        as_cases(
            {
                "gamma": model(_BREAKS, WARPBREAKS, "Gamma"),
                "gamma-log": model("Ozone ~ Temp + Wind", AIRQUALITY, "Gamma", link="log"),
                "gamma-weights": model(
                    "bwt ~ lwt", BIRTHWT, "Gamma", link="identity", weights="race"
                ),
                "inverse-gaussian": model(_BREAKS, WARPBREAKS, "inverse.gaussian"),
                "gaussian-inverse": model(_BREAKS, WARPBREAKS, "gaussian", link="inverse"),
                "zero": model("ftv ~ smoke", BIRTHWT, "Gamma"),
            }
        ),
        models(
            *(("I(10 + time)", "Gamma", link) for link in ("inverse", "log", "identity")),
            *(("I(10 + time)", "inverse.gaussian", link) for link in ("1/mu^2", "log")),
            data=calm_cohorts(),
            offsets=False,
        ),
        _calls("Gamma"),
        benchmarks=[_timed("cost", family="Gamma", link="log")],
    ),
    _fits(
        "lm/fit",
        as_cases(
            {
                "lalonde": model(f"re78 ~ treat + {EARNINGS}", LALONDE),
                "birthwt": model(f"bwt ~ {BIRTH}", BIRTHWT, weights="lwt"),
                "mean-only": model("score ~ 1", cohort(1, 10)),
                "saturated": model("score ~ z", cohort(1, 2)),
                "nearly-aliased": model("score ~ z + I(z + 1e-9 * age) + x", cohort(1, 20)),
                "airquality": model("Ozone ~ 0 + Solar.R + Wind", AIRQUALITY, offset="Temp"),
            }
        ),
        models(("score", None, None)),
        ("lm(y ~ x + g, data)", 'pi.lm("y ~ x + g", data)'),
        benchmarks=[
            Benchmark(wide_model("score"), [200, 200_000], peers=_STATSMODELS, **_TABLES),
            *in_shapes(partial(shaped_model, "score"), ANY_OUTCOME, peers=_STATSMODELS, **_TABLES),
        ],
    ),
    Pair(
        "glm/predict",
        _predict,
        tool("predict_model", "glm.R"),
        {
            "fit": close(lambda r: np.fmax(np.abs(r["fit"]), r["se_fit"])),
            "se_fit": _own_size("se_fit"),
        },
        cases=_prediction_cases,
        strategy=st.builds(
            _with_new_rows,
            models(*KINDS, sides=FULL_RANK, data=calm_cohorts()),
            st.sampled_from(["link", "response"]),
        ),
        recorded_examples=5,
        conditions=CONDITIONS | {"aliased": Condition(r="rank-deficient", python="undetermined")},
        context=["rounding"],
        benchmarks=[
            Benchmark(
                partial(with_own_rows, "y", family="binomial", type="response"),
                [200, 200_000],
                r=timed_in_r("timed_predict"),
            )
        ],
        r_call='predict(fit, newdata, type = "response", se.fit = TRUE)',
        python_call='fit.predict(newdata, type="response", se_fit=True)',
    ),
    Pair(
        "glm/residuals",
        _residuals,
        tool("model_residuals", "glm.R"),
        {"*": close(lambda r: np.abs(r["working"]).max() + np.abs(r["pearson"]).max(), 1e-9)},
        cases=as_cases(
            {
                "birthwt": model("low ~ smoke + lwt", BIRTHWT, "binomial", link="probit"),
                "warpbreaks": model(_BREAKS, WARPBREAKS, "poisson"),
            }
        ),
        strategy=models(*KINDS, sides=FULL_RANK, data=calm_cohorts()),
        recorded_examples=3,
        conditions=CONDITIONS,
        context=["rounding"],
        benchmarks=[
            Benchmark(wide_model("y", "binomial"), [200, 200_000], r=timed_in_r("timed_residuals"))
        ],
        r_call='residuals(fit, "pearson"); hatvalues(fit)',
        python_call='fit.residuals("pearson"); fit.hatvalues()',
    ),
]
