"""Average marginal effects that R's margins cannot give, against their definition."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import cohort, seeds
from r_reference.suite.common import tool
from r_reference.suite.glm import LALONDE, model


def _as_statsmodels(fit: pi.GlmFit) -> Any:
    """A stand-in with the attributes that are read from a statsmodels fit.

    ``verify`` has to run without statsmodels, so only the tests try the real thing.
    """
    design = fit.design
    spec = SimpleNamespace(
        terms=[
            SimpleNamespace(factors=[SimpleNamespace(expr=label) for label in term.variables])
            for term in design.terms
        ],
        encoder_state={label: ("", {"categories": each}) for label, each in design.levels.items()},
        get_model_matrix=lambda frame, output: design.rebuild(frame).to_frame().dropna(),
    )
    dropped = np.setdiff1d(np.arange(len(design.data)), design.rows)
    model = {
        "formula": design.formula,
        "family": SimpleNamespace(link=type(fit.family.link.title(), (), {})()),
        "exog": design.x,
        "exog_names": design.names,
        "offset": fit.offset,
        "data": SimpleNamespace(model_spec=spec, frame=design.data, missing_row_idx=dropped),
    }
    result = {"model": type("GLM", (), model)(), "params": fit.coefficients}
    result |= {"cov_params": lambda _: fit.vcov, "__module__": "statsmodels.stand_in"}
    return type("Result", (), result)()


def _effects(
    newdata: Any = None,
    averaging: str | None = None,
    level: float = 0.95,
    foreign: bool = False,
    **call: Any,
) -> Values:
    options = {name: call.pop(name) for name in ("at", "change", "like_r") if name in call}
    fit = pi.glm(**call)
    fitted = _as_statsmodels(fit) if foreign else fit
    effects = pi.margins(fitted, newdata, weights=averaging, **options)
    table = effects.tidy(level)
    return {
        "estimate": table["estimate"].to_numpy(),
        "covariance": effects.estimates.covariance,
        "low": table["conf_low"].to_numpy(),
        "high": table["conf_high"].to_numpy(),
        "counts": [effects.nobs, effects.n_dropped],
    }


_CALLS: dict[str, dict[str, Any]] = {
    "weighted": {"formula": "y ~ x * flag + z + group", "averaging": "w", "level": 0.8},
    "bases": {"formula": "y ~ poly(z, 2) + ns(age, 2) + scale(time)", "link": "probit"},
    "cloglog": {"formula": "y ~ x + I(x^2) + group", "link": "cloglog"},
    "aliased": {"formula": "y ~ z + I(2 * z) + x + I(x^2) + I(-x^2) + flag + I(!flag)"},
    "offset": {"formula": "count ~ z + time + offset(log(time))", "family": "poisson"},
    "offset-contrast": {
        "formula": "count ~ z + offset(log(time))",
        "family": "poisson",
        "change": [1.0, 2.5],
    },
    "offset-argument": {"formula": "y ~ x + flag", "offset": "z", "at": {"x": [-0.5, 1.0]}},
    "at-levels": {
        "formula": "time ~ z * group",
        "family": "Gamma",
        "at": {"group": ["mid", "low"]},
    },
    "weighted-like-r": {
        "formula": "score ~ flag * group",
        "family": "gaussian",
        "averaging": "w",
        "like_r": True,
    },
    "foreign": {"formula": "y ~ x * flag + I(x^3) + log(time) + group + ns(age, 2)"},
    "foreign-at": {"formula": "y ~ x * group", "offset": "z", "at": {"group": ["high"]}},
    "foreign-rows": {"formula": "y ~ x * z", "newdata": True},
    "foreign-contrast": {"formula": "y ~ x * z", "change": [0.0, 1.0]},
    "other-rows": {"formula": "y ~ x * z", "offset": "time", "averaging": "w", "newdata": True},
}


def _call(name: str, seed: int = 6) -> Values:
    data = cohort(seed, 50, missing=True, weighting="fractions")
    call = model(data=data, **{"family": "binomial"} | _CALLS[name])
    call["data"] = call["data"].assign(w=data["w"])
    call["foreign"] = name.startswith("foreign")
    if "newdata" in call:
        call["newdata"] = call["data"].sort_values("x").tail(9).reset_index(drop=True)
    return call


def _cases() -> dict[str, Values]:
    doubled = "treat ~ age + I(age^2) + race"
    return {name: _call(name) for name in _CALLS} | {"lalonde": model(doubled, LALONDE, "binomial")}


def _errors(r: Values) -> Any:
    return np.sqrt(np.diagonal(np.atleast_2d(r["covariance"])))


_DIFFERENCES = "R takes extrapolated differences, good to about 1e-9 of a standard error"

PAIRS = [
    Pair(
        "margins/definition",
        _effects,
        tool("exact_margins", "glm.R", "formula.R", "formula_changes.R", "margins_exact.R"),
        {
            "counts": Exact(),
            "covariance": Close(
                1e-7, reason=_DIFFERENCES, scale=lambda r: np.outer(_errors(r), _errors(r))
            ),
            "*": Close(1e-7, reason=_DIFFERENCES, scale=_errors),
        },
        cases=_cases,
        strategy=st.builds(_call, st.sampled_from(["offset", "offset-contrast"]), seeds()),
        recorded_examples=0,
        r_call='weighted.mean(fit$family$mu.eta(predict(fit)) * coef(fit)[["x"]], w)',
        python_call='pi.margins(fit, variables="x", weights="w")',
        packages=["splines"],
    )
]
