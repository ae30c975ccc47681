"""Translations of R's random draws, regressions, sandwiches, margins and latent correlations."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from r_reference import Close, Exact, RFunction
from r_reference.pairs import Values
from r_reference.suite.common import tool
from r_reference.suite.translating import PI, VALUE, Arguments, function, keywords, leading, stream
from r_reference.translations import Invoke, RCode, Translation

_FILE = "translate_models.R"
_SAME_STEPS = "the same steps, so only rounding differs"
# These only choose which pieces R keeps in the fit, or what it prints.
_STORAGE = ("model", "x", "y", "qr", "trace")


def _largest(name: str) -> Close:
    return Close(
        1e-8, reason=_SAME_STEPS, scale=lambda r: np.nanmax(np.abs(np.asarray(r[name], float)))
    )


FIT_TOLERANCES = {
    "coefficients": Close(1e-8, reason=_SAME_STEPS, scale=lambda r: r["std_error"]),
    "*": Close(1e-8, reason=_SAME_STEPS),
}


def coefficients(fit: Any) -> Values:
    found = fit.estimates
    return {
        "coefficients": pd.Series(found.estimate, found.names),
        "std_error": pd.Series(found.std_error, found.names),
    }


def _draw(name: str, arguments: Arguments) -> Invoke:
    source, (first,) = stream(arguments), leading(arguments, "x" if name == "sample" else "n")
    if name != "sample" and np.ndim(first):
        first = len(first)
    return Invoke(source, name, [first], keywords(arguments))


def _fit(name: str, arguments: Arguments) -> Invoke:
    arguments |= arguments.pop("control", None) or {}
    action = arguments.get("na.action")
    if isinstance(action, RCode | str):
        arguments["na.action"] = getattr(action, "text", action).rpartition("na.")[2]
    return function(name, "formula", "data", unused=_STORAGE)(arguments)


def _predict(arguments: Arguments) -> Invoke:
    (fit,) = leading(arguments, "object")
    return Invoke(fit, "predict", [], keywords(arguments))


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


_RHO = RFunction(
    "function(value, arguments) list(rho = unname(if (is.list(value)) value$rho else value))"
)
_EARLY_STOP = {
    "rho": Close(
        2e-3,
        reason="with ML or std.err, polycor's optimiser stops this far short",
        scale=lambda _: 1,
    )
}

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
        Translation(
            f"stats::{name}",
            partial(_fit, name),
            tool("fit_outputs", _FILE),
            lambda fit: {**coefficients(fit), "deviance": fit.deviance},
            FIT_TOLERANCES,
            columns=["weights", "offset", "subset"],
            formula=True,
        )
        for name in ("glm", "lm")
    ),
    Translation(
        "stats::predict",
        _predict,
        tool("prediction_outputs", _FILE),
        lambda found: found._asdict() if isinstance(found, tuple) else {"fit": found},
        {"fit": _largest("fit"), "se_fit": _largest("se_fit")},
        on="lm",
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
                    reason=_SAME_STEPS,
                    scale=lambda r: np.outer(*[np.diag(r["value"]) ** 0.5] * 2),
                )
            },
        )
        for r_name, name in (("vcovHC", "vcov_hc"), ("vcovCL", "vcov_cl"))
    ),
    Translation(
        "margins::margins",
        function("margins", "model", like_r=True),
        tool("margins_outputs", _FILE),
        _effects,
        {
            "estimate": Close(1e-8, reason=_SAME_STEPS, scale=lambda r: r["std_error"]),
            "std_error": Close(1e-4, reason="R's two nested differences magnify rounding error"),
        },
    ),
    Translation(
        "polycor::polychor", _polychor, _RHO, lambda found: {"rho": found.estimate}, _EARLY_STOP
    ),
    Translation(
        "polycor::polyserial",
        function("polyserial", "x", "y", unused=("thresholds",)),
        _RHO,
        lambda found: {"rho": found.estimate},
        _EARLY_STOP,
    ),
]
