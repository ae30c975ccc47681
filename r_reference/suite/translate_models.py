"""Translations of R's random draws, regressions, sandwiches, margins and latent correlations."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from r_reference import Close, Exact
from r_reference.pairs import Values
from r_reference.suite import margins
from r_reference.suite.common import tool
from r_reference.suite.translating import (
    PI,
    PREDICTION_TOLERANCES,
    SAME_STEPS,
    VALUE,
    Arguments,
    coefficients,
    fit_tolerances,
    function,
    keywords,
    largest,
    leading,
    method,
    predictions,
    stream,
    tolerances_of,
)
from r_reference.translations import Invoke, Translation, UntranslatedError

_FILE = "translate_models.R"
# These only choose which pieces R keeps in the fit, or what it prints.
_STORAGE = ("model", "x", "y", "qr", "trace", "Hess")
_PREDICTIONS = tool("prediction_outputs", _FILE)


def _draw(name: str, arguments: Arguments) -> Invoke:
    source, (first,) = stream(arguments), leading(arguments, "x" if name == "sample" else "n")
    if name != "sample" and np.ndim(first):
        first = len(first)
    return Invoke(source, name, [first], keywords(arguments))


def _model(r: str, r_outputs: str, outputs: Any, tolerances: Any, **fixed: Any) -> Translation:
    return Translation(
        r,
        function(r.partition("::")[2], "formula", "data", unused=_STORAGE, **fixed),
        tool(r_outputs, _FILE),
        outputs,
        tolerances,
        r_inputs="model_inputs",
        columns=["weights", "offset", "subset", "cluster", "id"],
        formula=True,
    )


def _cox(fit: Any) -> Values:
    return coefficients(fit) | {
        "loglik": list(fit.loglik),
        "concordance": list(fit.concordance),
        "counts": [fit.n, fit.nevent],
    }


def _multinom(fit: Any) -> Values:
    found = {name: values.to_numpy() for name, values in coefficients(fit).items()}
    return found | {"deviance": fit.deviance, "edf": fit.edf}


def _classes(found: Any) -> Values:
    return {"class" if isinstance(found, pd.Categorical) else "probabilities": np.asarray(found)}


def _survey_prediction(arguments: Arguments) -> Invoke:
    return method("predict", "object")({"se.fit": True} | arguments)


def _effects(found: Any) -> Values:
    keys = [
        " | ".join([term, *(f"{v:.15g}" if isinstance(v, float) else str(v) for v in setting)])
        for term, setting in zip(found.terms, found.settings, strict=True)
    ]
    return {
        "estimate": pd.Series(found.estimates.estimate, keys),
        "std_error": pd.Series(found.estimates.std_error, keys),
    }


def _polychor(arguments: Arguments) -> Invoke:
    searched = {} if arguments.get("ML") or arguments.get("std.err") else {"like_r": True}
    return Invoke(
        PI, "polychor", leading(arguments, "x"), keywords(arguments, "thresholds") | searched
    )


def _tetrachoric(arguments: Arguments) -> Invoke:
    shape = np.shape(arguments.get("x", ()))
    if arguments.get("y") is not None:
        raise UntranslatedError("the correlations between two sets of items")
    name = "tetrachoric_matrix" if len(shape) == 2 and shape != (2, 2) else "tetrachoric"
    return function(name, "x", like_r=True)(arguments)


_CORRELATION = {
    "rho": Close(1e-9, reason="the same search, or a closed form", scale=lambda _: 1),
    "optimised": Close(
        2e-3,
        reason="with ML or std.err, polycor's optimiser stops this far short",
        scale=lambda _: 1,
    ),
    "std_error": Close(2e-3, reason="R takes its Hessian by differences, at steps of up to 1e-3"),
}
_SAME_PATH = "the same quasi-Newton steps, which magnify rounding error"

TRANSLATIONS = [
    *(
        Translation(
            f"{'base' if name == 'sample' else 'stats'}::{name}",
            partial(_draw, name),
            VALUE,
            lambda draws: {"value": draws},
            {"value": Exact("the same stream")},
            random=True,
        )
        for name in ("runif", "rnorm", "rbinom", "rexp", "rgamma", "rchisq", "rpois", "sample")
    ),
    *(
        _model(
            f"stats::{name}",
            "fit_outputs",
            lambda fit: coefficients(fit) | {"deviance": fit.deviance, "aic": fit.aic},
            fit_tolerances(1e-8),
        )
        for name in ("glm", "lm")
    ),
    _model("survival::coxph", "cox_outputs", _cox, fit_tolerances(1e-9)),
    _model(
        "nnet::multinom",
        "multinom_outputs",
        _multinom,
        {
            "coefficients": Close(5e-6, reason=_SAME_PATH, scale=lambda r: r["std_error"]),
            "std_error": Close(1e-6, reason=_SAME_PATH),
            "deviance": Close(1e-9, reason=_SAME_PATH),
            "edf": Exact(),
        },
        like_r=True,
    ),
    Translation(
        "survey::svyglm",
        function("svyglm", "formula", "data"),
        tool("survey_outputs", _FILE),
        lambda fit: coefficients(fit) | {"df": fit.estimates.df[0]},
        fit_tolerances(1e-9),
        r_inputs="survey_inputs",
        columns=["subset"],
    ),
    *(
        Translation(
            "stats::predict",
            method("predict", "object", **fixed),
            _PREDICTIONS,
            predictions,
            PREDICTION_TOLERANCES,
            on=on,
            pages=[f"{package}/predict.{on}"],
        )
        for package, on, fixed in (
            ("stats", "lm", {}),
            ("stats", "glm", {}),
            ("survival", "coxph", {"like_r": True}),
        )
    ),
    Translation(
        "stats::predict",
        _survey_prediction,
        tool("survey_prediction_outputs", _FILE),
        predictions,
        PREDICTION_TOLERANCES,
        on="svyglm",
        pages=["survey/predict.svyglm"],
    ),
    Translation(
        "stats::predict",
        method("predict", "object"),
        tool("class_outputs", _FILE),
        _classes,
        {"class": Exact(), "probabilities": Close(0, 1e-6, reason=_SAME_PATH)},
        on="multinom",
        pages=["nnet/predict.multinom"],
    ),
    *(
        Translation(
            f"stats::{name}",
            method("residuals", "object"),
            _PREDICTIONS,
            predictions,
            {"fit": largest("fit")},
            on=on,
            pages=[f"{package}/residuals.{on}"],
        )
        for name in ("residuals", "resid")
        for package, on in (("stats", "lm"), ("stats", "glm"), ("survival", "coxph"))
    ),
    Translation(
        "survival::basehaz",
        function("basehaz", "fit"),
        tool("hazard_outputs", _FILE),
        lambda found: {name: found[name].to_numpy() for name in ("time", "hazard")},
        {"time": Exact(), "hazard": Close(1e-9, reason=SAME_STEPS)},
    ),
    *(
        Translation(
            f"sandwich::{r_name}",
            function(name, "x"),
            VALUE,
            lambda found: {"value": found},
            {
                "value": Close(
                    1e-8,
                    reason=SAME_STEPS,
                    scale=lambda r: np.outer(*[np.diag(r["value"]) ** 0.5] * 2),
                )
            },
        )
        for r_name, name in (("vcovHC", "vcov_hc"), ("vcovCL", "vcov_cl"))
    ),
    *(
        Translation(
            f"margins::{name}",
            function("margins", "model", unused=("by_factor", "level"), like_r=True),
            tool("margins_outputs", "margins.R", _FILE),
            _effects,
            {
                "estimate": Close(
                    1e-8,
                    reason=SAME_STEPS,
                    scale=lambda r: r.get("std_error", 0),
                ),
                "std_error": tolerances_of(margins.PAIRS, "margins/like-r")["std_error"],
            },
            r_inputs="margins_inputs",
            context=["noise"],
            optional=["std_error"],
        )
        for name in ("margins", "margins_summary")
    ),
    *(
        Translation(
            f"polycor::{name}",
            call,
            tool("polycor_outputs", _FILE),
            lambda found: {
                "rho": found.estimate,
                "optimised": found.estimate,
                "std_error": found.std_error,
            },
            _CORRELATION,
            optional=list(_CORRELATION),
        )
        for name, call in (
            ("polychor", _polychor),
            ("polyserial", function("polyserial", "x", "y", unused=("thresholds",))),
        )
    ),
    *(
        Translation(
            f"psych::{name}",
            call,
            tool("psych_outputs", _FILE),
            lambda found: {"rho": getattr(found, "estimate", np.asarray(found))},
            {"rho": _CORRELATION["rho"]},
        )
        for name, call in (
            ("tetrachoric", _tetrachoric),
            ("biserial", function("biserial", "x", "y")),
        )
    ),
]
