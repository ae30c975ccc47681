"""Robust and clustered covariances, against R's sandwich package."""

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
    FULL_RANK,
    KINDS,
    LALONDE,
    as_cases,
    calm_cohorts,
    fit_model,
    model,
    models,
    wide_model,
)
from r_reference.suite.regression_peers import statsmodels_sandwich
from r_reference.suite.regression_shapes import SIZES, in_shapes, shaped_model
from r_reference.tolerances import Close

_HC_TYPES = ("HC0", "HC1", "HC2", "HC3", "HC4", "HC4m", "HC5")
_FILES = ("glm.R", "sandwich.R")


def _size(r: Values) -> Any:
    spread = np.sqrt(np.abs(np.diagonal(r["covariance"])))
    if "rounding" not in r:
        return np.outer(spread, spread)
    spread = np.maximum(spread, np.sqrt(np.asarray(r["model_variance"])))
    return np.outer(spread, spread) * max(1, r["rounding"] / 300) ** 2


_TOLERANCES = {
    "covariance": Close(
        1e-9,
        scale=_size,
        reason="rounding, relative to the two standard errors; R multiplies cross-products, so "
        "its error grows with the square of the design's condition number once that passes 300",
    )
}
_CONDITIONS = CONDITIONS | {"full leverage": Condition(r="hat values", python="leverage 1")}


def _estimated(covariance: pd.DataFrame, fit: pi.GlmFit) -> Values:
    return {"covariance": covariance.loc[~fit.aliased, ~fit.aliased]}


def _robust(type: str = "HC3", like_r: bool = False, **inputs: Any) -> Values:
    fit = fit_model(**inputs)
    return _estimated(pi.vcov_hc(fit, type=type, like_r=like_r), fit)


def _clustered(cluster: Any, like_r: bool = False, **inputs: Any) -> Values:
    options = {name: inputs.pop(name) for name in ("type", "cadjust", "fix") if name in inputs}
    fit = fit_model(**inputs)
    names = np.atleast_1d(cluster).tolist()
    return _estimated(pi.vcov_cl(fit, cluster=names, like_r=like_r, **options), fit)


def _robust_cases() -> list[Case]:
    earnings = model(f"re78 ~ treat + {EARNINGS}", LALONDE)
    zeros = model("score ~ treat", cohort(1, 40, weighting="zeros"), weights="w", type="HC0")
    lone = pd.DataFrame({"y": [1.0, 3, 2, 6, 4], "g": [*"aaaab"]})
    return as_cases(
        {f"lalonde-{type}": earnings | {"type": type} for type in _HC_TYPES}
        | {
            "birthwt": model(f"low ~ {BIRTH}", BIRTHWT, "binomial", link="probit", type="HC3"),
            "aliased": model("low ~ smoke + I(-smoke) + age", BIRTHWT, "binomial", type="HC1"),
            "constant-variance": earnings | {"type": "const"},
            "gamma": model("bwt ~ smoke + lwt", BIRTHWT, "Gamma", type="HC3"),
            "full-leverage": model("y ~ g", lone, type="HC0"),
            "zero-weights": zeros,
            "zero-weights-like-r": zeros | {"type": "HC1", "like_r": True},
        }
    )


def _clustered_cases() -> list[Case]:
    ozone = model("Ozone ~ Temp + Wind", AIRQUALITY, cluster="Month")
    weighted = model("bwt ~ smoke", BIRTHWT, weights="lwt", cluster="age", type="HC3")
    rates = pd.DataFrame({"y": [1, 7, 2, 9, 4, 3], "t": [1, 4, 1, 2, 5, 1]}, dtype=float)
    rates["site"] = [1.0, 1, 2, 2, 3, 3]
    years = cohort(27, 60, scaling="year", weighting="counts")
    years = model("score ~ x + I(x^2) + flag", years, weights="w", cluster="site")
    unused = model("score ~ treat", cohort(2, 40), cluster="site")
    unused["data"] = unused["data"].astype({"site": pd.CategoricalDtype(np.arange(1.0, 21))})
    unused["data"]["site"] = unused["data"]["site"].cat.rename_categories("s{:g}".format)
    return as_cases(
        {f"airquality-{type}": ozone | {"type": type} for type in _HC_TYPES[:4]}
        | {
            "two-way": ozone | {"cluster": ["Month", "Day"]},
            "two-way-fixed": model("Temp ~ Wind + Day", AIRQUALITY, cluster=["Month", "Day"])
            | {"fix": True},
            "negative-eigenvalue": model(
                "Temp ~ Wind + Day + factor(Month)", AIRQUALITY, cluster=["Month", "Day"], fix=True
            ),
            "lalonde": model(f"re78 ~ treat + {EARNINGS}", LALONDE, cluster="educ"),
            "birthwt": model(f"low ~ {BIRTH}", BIRTHWT, "binomial", cluster="age", cadjust=False),
            **{
                f"logistic-{type}": model(
                    "low ~ smoke + lwt", BIRTHWT, "binomial", cluster="age", type=type, like_r=True
                )
                for type in ("HC2", "HC3")
            },
            "rate-jackknife": model("y ~ 0 + t", rates, "poisson", link="identity")
            | {"cluster": "site", "type": "HC3", "start": [1]},
            "weighted-jackknife": weighted,
            "weighted-jackknife-like-r": weighted | {"like_r": True},
            "calendar-year-squared": years | {"type": "HC2", "like_r": True},
            "unused-levels": unused,
            "unused-levels-like-r": unused | {"like_r": True},
        }
    )


def _with_clusters(inputs: dict[str, Any], type: str, cadjust: bool, two_way: bool) -> Values:
    data = inputs["data"].assign(wave=np.arange(len(inputs["data"])) % 5.0)
    cluster = ["site", "wave"] if two_way else "site"
    options = {
        "type": type,
        "cadjust": cadjust,
        "like_r": type in ("HC2", "HC3") and ("weights" in inputs or "family" in inputs),
    }
    return inputs | {"data": data, "cluster": cluster} | options


def _matrix_root_is_stable(inputs: Values) -> bool:
    """R's clustered HC2 is noise on a year and its square, as the case of that name shows."""
    squared = inputs["type"] == "HC2" and "I(x^2)" in inputs["formula"]
    return not (squared and 1900 < inputs["data"]["x"].mean() < 2100)


_TIMED: dict[str, Any] = {"r": tool("robust_table", *_FILES)}
_WITH_PEER: dict[str, Any] = _TIMED | {"peers": {"statsmodels": statsmodels_sandwich}}
_SHAPES = {shape: SIZES[shape] for shape in ("wide", "many levels")}
_in_sites = partial(shaped_model, "y", family="binomial", cluster="site")
_MODELS = models(
    *KINDS,
    ("score", None, None),
    ("y", "quasibinomial", "probit"),
    sides=(*FULL_RANK, "z + I(2 * z) + x"),
    data=calm_cohorts(),
)
_SHARED: dict[str, Any] = {
    "recorded_examples": 5,
    "packages": ["sandwich"],
    "conditions": _CONDITIONS,
    "context": ["rounding", "model_variance", "leverage"],
}

PAIRS = [
    Pair(
        "sandwich/hc",
        _robust,
        tool("robust_covariance", *_FILES),
        _TOLERANCES,
        cases=_robust_cases,
        strategy=st.builds(lambda m, type: m | {"type": type}, _MODELS, st.sampled_from(_HC_TYPES)),
        benchmarks=[
            Benchmark(wide_model("y", "binomial"), [200, 100_000], **_TIMED),
            Benchmark(wide_model("score"), [200, 100_000], label="lm", **_WITH_PEER),
            *in_shapes(partial(shaped_model, "score"), _SHAPES, **_WITH_PEER),
        ],
        r_call='sandwich::vcovHC(fit, type = "HC3")',
        python_call='pi.vcov_hc(fit, type="HC3")',
        **_SHARED,
    ),
    Pair(
        "sandwich/clustered",
        _clustered,
        tool("clustered_covariance", *_FILES),
        _TOLERANCES,
        cases=_clustered_cases,
        strategy=st.builds(
            _with_clusters, _MODELS, st.sampled_from(_HC_TYPES[:4]), st.booleans(), st.booleans()
        ).filter(_matrix_root_is_stable),
        benchmarks=[
            Benchmark(partial(_in_sites, "plain"), [200, 100_000], **_WITH_PEER),
            *in_shapes(_in_sites, _SHAPES, **_WITH_PEER),
        ],
        r_call="sandwich::vcovCL(fit, cluster = ~site)",
        python_call='pi.vcov_cl(fit, cluster="site")',
        **_SHARED,
    ),
]
