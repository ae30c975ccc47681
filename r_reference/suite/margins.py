"""Average marginal effects, against R's margins package and against symbolic derivatives."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Condition, Pair, Values
from r_reference.strategies import cohort
from r_reference.suite.common import tool
from r_reference.suite.glm import (
    AIRQUALITY,
    BIRTH,
    BIRTHWT,
    CONDITIONS,
    EARNINGS,
    KINDS,
    LALONDE,
    ROUNDING,
    WARPBREAKS,
    amplified,
    as_cases,
    calm_cohorts,
    fit_model,
    model,
    models,
    timed_in_r,
    wide_model,
)
from r_reference.suite.regression_peers import statsmodels_margins
from r_reference.suite.regression_shapes import in_shapes, shaped_model
from r_reference.tolerances import Close

_FILES = ("glm.R", "margins.R")
_MODEL_INPUTS = ("formula", "data", "family", "link", "weights")
_KINDS = (
    *KINDS[:2],
    ("score", "gaussian", "identity"),
    ("y", "binomial", "probit"),
    ("y", "binomial", "cloglog"),
)
_SPLINES = "low ~ splines::ns(lwt, df = 3) + stats::poly(age, 2) * smoke"


def _margins(newdata: Any = None, robust: str | None = None, **inputs: Any) -> Values:
    fit = fit_model(**{name: inputs.pop(name) for name in _MODEL_INPUTS if name in inputs})
    vcov = None if robust is None else partial(pi.vcov_hc, type=robust)
    effects = pi.margins(fit, newdata, vcov=vcov, **inputs)
    table = effects.tidy()
    keys = [
        " | ".join([term, *(f"{v:g}" if isinstance(v, float) else v for v in setting)])
        for term, setting in zip(effects.terms, effects.settings, strict=True)
    ]
    return {name: pd.Series(table[name].to_numpy(), keys) for name in ("estimate", "std_error")}


def _effect_size(r: Values) -> Any:
    return np.fmax(r["estimate"].abs(), r["std_error"])


def _above_noise(rtol: float, reason: str) -> Close:
    return Close(
        rtol,
        reason=f"{reason}; or ten times R's measured noise, where that is larger",
        scale=lambda r: r.get("noise", 0) / rtol,
    )


def _badly_scaled() -> dict[str, dict[str, Any]]:
    return {
        name: model("y ~ treat + x", cohort(5, 120, scaling=scaling), "binomial", link="logit")
        for name, scaling in (("calendar-year", "year"), ("tiny-units", "tiny"))
    } | {"dollars": model("treat ~ age + re74", LALONDE, "binomial", link="logit")}


def _option_cases() -> dict[str, dict[str, Any]]:
    low = model(f"low ~ {BIRTH}", BIRTHWT, "binomial")
    days = pd.DataFrame({"Wind": [4.0, 9, np.nan, 15], "Temp": [60.0, 70, 80, 90]})
    mixed = cohort(4, 60, missing=True)
    return {
        "birthwt": low,
        "link-scale": model("low ~ smoke * log(age)", BIRTHWT, "binomial", type="link"),
        "robust": low | {"robust": "HC1", "variables": ["smoke", "race"]},
        "at": model(
            "low ~ smoke * age", BIRTHWT, "binomial", at={"smoke": [0, 1], "age": [20, 30]}
        ),
        "at-level": model(
            "breaks ~ wool * tension", WARPBREAKS, "poisson", at={"wool": ["A", "B"]}
        ),
        "at-outside": model("low ~ age", BIRTHWT, "binomial", at={"age": 60}),
        **{f"change-{name}": low | {"change": name} for name in ("minmax", "iqr", "sd")},
        "change-0-1": low | {"change": [0, 1], "variables": "smoke"},
        "text": model("y ~ z + arm", mixed.assign(arm=[*"bAca"] * 15), "binomial"),
        "lm": model("Ozone ~ Wind * Temp", AIRQUALITY),
        **{
            name.lower().replace(".", "-"): model("lwt ~ smoke * age", BIRTHWT, name)
            for name in ("Gamma", "inverse.gaussian")
        },
        "other-data": model("Ozone ~ Wind * Temp", AIRQUALITY, "gaussian", newdata=days),
        "incomplete-data": model("y ~ x + group + flag", mixed, "binomial")
        | {"newdata": mixed[["x", "group", "flag"]]},
    }


def _like_r_cases() -> list[Case]:
    cases = _option_cases() | _badly_scaled()
    cases["lalonde"] = model(f"treat ~ {EARNINGS}", LALONDE, "binomial")
    cases["splines"] = model(_SPLINES, BIRTHWT, "binomial")
    cases["wide-step"] = model("low ~ age + smoke", BIRTHWT, "binomial", eps=1e-3)
    cases["aliased"] = model("low ~ age + I(2 * age) + smoke", BIRTHWT, "binomial")
    return as_cases({name: inputs | {"like_r": True} for name, inputs in cases.items()})


def _analytic_cases() -> list[Case]:
    aliased = model("low ~ age + I(2 * age) + smoke", BIRTHWT, "binomial")
    refused = {
        "poly": model("low ~ poly(age, 2)", BIRTHWT, "binomial"),
        "offset": model("ftv ~ smoke + offset(log(age))", BIRTHWT, "poisson"),
    }
    return as_cases(_option_cases() | _badly_scaled() | {"aliased": aliased} | refused)


def _symbolic_cases() -> list[Case]:
    formula = "low ~ smoke * age + I(age^2) + log(lwt)"
    links = ("logit", "probit", "cloglog")
    years = model("y ~ x + I(x^2)", cohort(5, 120, scaling="year"), "binomial", link="logit")
    return as_cases(
        _badly_scaled()
        | {f"birthwt-{link}": model(formula, BIRTHWT, "binomial", link=link) for link in links}
        | {"calendar-year-squared": years}
        | {"gamma": model("lwt ~ smoke * age", BIRTHWT, "Gamma", link="inverse")}
        | {
            "inverse-gaussian": model(
                "lwt ~ smoke * age", BIRTHWT, "inverse.gaussian", link="1/mu^2"
            )
        }
    )


def _with_options(*sides: str, **fixed: Any) -> st.SearchStrategy[Values]:
    options = st.sampled_from(
        [
            {},
            {"type": "link"},
            {"variables": "treat", "change": [0, 1]},
            {"change": "sd"},
            {"change": "iqr"},
            {"at": {"treat": [0, 1]}},
            {"robust": "HC0"},
        ]
    )
    fits = models(*_KINDS, sides=sides, data=calm_cohorts(90), offsets=False)
    return st.builds(lambda inputs, chosen: inputs | chosen | fixed, fits, options)


def _step_stays_finite(inputs: Values) -> bool:
    """On a squared income, R's step in the coefficient overflows a log link."""
    squared = inputs["link"] == "log" and "I(x^2)" in inputs["formula"]
    return not squared or inputs["data"]["x"].max() < 1e4


def _x_is_badly_scaled(inputs: Values, _: Values) -> bool:
    x = inputs["data"].get("x")
    return x is not None and not 0.1 < x.abs().max() < 100


_logistic = partial(shaped_model, "y", family="binomial")
# R predicts every row twice for each effect and coefficient, so it cannot take more rows.
_SHAPES = {
    "ties": (200, 10_000),
    "rare outcome": (2000, 10_000),
    "missing values": (200, 10_000),
    "polars": (200, 10_000),
}
_BROAD = {"wide": (1000, 4000), "many levels": (4000,)}
_SHARED: dict[str, Any] = {
    "recorded_examples": 4,
    "context": ["rounding", "noise"],
    "conditions": CONDITIONS
    | {
        "outside the data": Condition(r="outside observed data", python="outside its range"),
        "no change": Condition(python="moves nothing", one_sided="R reports the zero in silence"),
        "aliased": Condition(r="rank-deficient", one_sided="the effects here are all determined"),
    },
}

PAIRS = [
    Pair(
        "margins/like-r",
        _margins,
        tool("margins_table", *_FILES),
        {
            "estimate": Close(1e-9, atol=1e-15, reason=ROUNDING, scale=amplified(_effect_size)),
            "std_error": _above_noise(1e-5, "two nested differences magnify rounding error"),
        },
        cases=_like_r_cases,
        strategy=_with_options(
            "treat * x + group",
            "treat + x + I(x^2) + flag",
            "treat * log(age) + z",
            "treat + stats::poly(z, 2) + sqrt(time)",
            like_r=True,
        ).filter(_step_stays_finite),
        packages=["margins", "sandwich"],
        benchmarks=[
            Benchmark(
                partial(_logistic, "plain"),
                [200, 10_000],
                python=partial(_margins, like_r=True),
                r=tool("timed_margins", *_FILES),
            )
        ],
        r_call="summary(margins::margins(fit))",
        python_call="pi.margins(fit, like_r=True).tidy()",
        **_SHARED,
    ),
    Pair(
        "margins/analytic",
        _margins,
        tool("margins_table", *_FILES),
        {
            "estimate": Close(
                1e-5,
                reason="R's central difference errs by its step squared: 1e-6 on standard scales",
                scale=_effect_size,
            ),
            "std_error": _above_noise(
                1e-4, "R's gradient is a forward difference, with its step's error and rounding"
            ),
        },
        cases=_analytic_cases,
        strategy=_with_options(
            "treat + x + group", "treat * z + I(z^2) + flag", "treat * log(age)"
        ),
        packages=["margins", "sandwich"],
        situations={"x is badly scaled": _x_is_badly_scaled},
        benchmarks=[
            Benchmark(
                wide_model("y", "binomial"),
                [200, 200_000],
                target=500,
                label="with the fit",
                r=tool("timed_margins", *_FILES),
                peers={
                    "statsmodels": statsmodels_margins,
                    "marginaleffects": tool("timed_marginaleffects", *_FILES),
                },
            ),
            *in_shapes(_logistic, _SHAPES, r=timed_in_r("timed_effects")),
            *in_shapes(partial(_logistic, variables="x1"), _BROAD, r=timed_in_r("timed_effects")),
        ],
        r_call='summary(margins::margins(fit, variables = "treat", at = list(age = c(30, 50))))',
        python_call='pi.margins(fit, variables="treat", at={"age": [30, 50]}).tidy()',
        **_SHARED,
    ),
    Pair(
        "margins/symbolic",
        _margins,
        tool("symbolic_margins", *_FILES),
        {"*": Close(1e-10, reason=ROUNDING, scale=amplified(_effect_size))},
        cases=_symbolic_cases,
        strategy=models(
            *_KINDS,
            sides=("treat * x + z", "x + I(x^2) + treat", "treat * log(age) + sqrt(time)"),
            data=calm_cohorts(90),
            offsets=False,
        ),
        r_call='mean(eval(D(fitted_mean, "x"), data))',
        python_call="pi.margins(fit).tidy()",
        **_SHARED,
    ),
]
