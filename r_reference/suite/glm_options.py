"""glm's and lm's choices of rows, intervals and quasi variances, against R's stats package."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Condition, Pair, Values
from r_reference.strategies import cohort, cohorts
from r_reference.suite.common import tool
from r_reference.suite.glm import (
    AIRQUALITY,
    CONDITIONS,
    FULL_RANK,
    as_cases,
    calm_cohorts,
    close,
    model,
    models,
    timed_in_r,
    with_own_rows,
)
from r_reference.suite.translating import coefficients
from r_reference.tolerances import Exact

_FILES = ("glm.R", "glm_options.R")
_FAMILIES = {
    "gaussian()": "score",
    "Gamma(link = 'log')": "time",
    "quasi(link = 'log', variance = 'mu')": "count",
    "quasi(link = 'identity', variance = 'mu^2')": "I(10 + time)",
    "quasi(link = 'log', variance = 'mu^3')": "I(10 + time)",
}


def _fit_rows(**call: Any) -> Values:
    fit = pi.glm(**call)
    return {
        **coefficients(fit),
        **fit.predict(type="response", se_fit=True)._asdict(),
        "residuals": fit.residuals("pearson"),
        "dropped": fit.n_dropped,
        "covariance": pi.vcov_cl(fit, cluster="~ site + flag").to_numpy(),
    }


def _rows(data: pd.DataFrame, family: str, subset: str | None, na_action: str) -> dict[str, Any]:
    formula = f"{_FAMILIES[family]} ~ scale(age) + z"
    used = data[["score", "time", "count", "age", "z", "x", "site", "flag"]]
    call = {"formula": formula, "data": used, "family": family, "na_action": na_action}
    return call | ({"subset": subset} if subset else {})


def _interval(
    interval: str, level: float, newdata: Any = None, future: Any = None, **call: Any
) -> Values:
    limits = pi.lm(**call).predict(newdata, interval=interval, level=level, weights=future)
    return {"limits": limits.to_numpy()}


def _with_interval(call: Values, interval: str, level: float, is_new: bool) -> Values:
    new = {"newdata": call["data"].iloc[::9].reset_index(drop=True)} if is_new else {}
    return {**call, **new, "interval": interval, "level": level}


def _interval_cases() -> Any:
    days = pd.DataFrame({"Wind": [2.0, 9, 25]})
    ozone = model("Ozone ~ Wind", AIRQUALITY, weights="Temp", interval="prediction", level=0.9)
    return as_cases(
        {
            "fitted-rows": ozone,
            "new-rows": ozone | {"newdata": days},
            "new-weights": ozone | {"newdata": days, "future": "~ Wind^2"},
            "confidence": ozone | {"newdata": days, "interval": "confidence"},
        }
    )


def _largest(name: str) -> Any:
    return close(lambda r: np.nanmax(np.abs(r[name])))


PAIRS = [
    Pair(
        "glm/rows",
        _fit_rows,
        tool("fit_rows", *_FILES),
        {
            "coefficients": close(lambda r: r["std_error"]),
            "dropped": Exact(),
            **{
                name: _largest(name)
                for name in ("std_error", "residuals", "fit", "se_fit", "covariance")
            },
        },
        cases=lambda: as_cases(
            {
                f"family-{number}": _rows(
                    cohort(number, 40, missing=True), family, "z > -1", "exclude"
                )
                for number, family in enumerate(_FAMILIES)
            }
        ),
        strategy=st.builds(
            _rows,
            cohorts(60, 90, rare_level=False),
            st.sampled_from(list(_FAMILIES)),
            st.sampled_from([None, "z > -1", "x != max(x, na.rm = TRUE) & count < 4"]),
            st.sampled_from(["omit", "exclude"]),
        ),
        recorded_examples=2,
        packages=["sandwich"],
        conditions=CONDITIONS,
        context=["rounding"],
        benchmarks=[
            Benchmark(
                lambda n: _rows(cohort(1, n, missing=True), "gaussian()", "z > -1", "exclude"),
                [200, 100_000],
                r=tool("timed_rows", *_FILES),
            )
        ],
        r_call="glm(y ~ x, Gamma, data, subset = age > 50, na.action = na.exclude)",
        python_call='pi.glm("y ~ x", data, family="Gamma", subset="age > 50", na_action="exclude")',
    ),
    Pair(
        "lm/intervals",
        _interval,
        tool("predict_interval", *_FILES),
        {"limits": _largest("limits")},
        cases=_interval_cases,
        strategy=st.builds(
            _with_interval,
            models(("score", None, None), sides=FULL_RANK, data=calm_cohorts(), offsets=False),
            st.sampled_from(["confidence", "prediction"]),
            st.sampled_from([0.5, 0.95]),
            st.booleans(),
        ),
        recorded_examples=2,
        conditions={
            "unit weights": Condition(r="constant prediction variance", python="have weight 1"),
            "own rows": Condition(
                r="_future_|inversely proportional", one_sided="the manual says so"
            ),
        },
        context=["rounding"],
        benchmarks=[
            Benchmark(
                partial(with_own_rows, "score", interval="prediction", level=0.95),
                [200, 200_000],
                r=timed_in_r("timed_interval"),
            )
        ],
        r_call='predict(fit, newdata, interval = "prediction")',
        python_call='fit.predict(newdata, interval="prediction")',
    ),
]
