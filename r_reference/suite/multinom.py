"""multinom against nnet."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Dataset, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import cohort, cohorts, seeds, wide_cohort
from r_reference.suite import regression_peers as peers
from r_reference.suite.common import tool
from r_reference.suite.regression_shapes import in_shapes, shaped_model

_COLUMNS = ["y", "treat", "x", "z", "age", "flag", "group", "w", "count"]
_GENTLE_FORMULAS = ("group ~ x + z", "group ~ z + flag", "y ~ x + z", "group ~ 1")
_FORMULAS = (
    *_GENTLE_FORMULAS,
    "group ~ bs(age, df = 4) + x",
    "group ~ ns(age, df = 2) + treat * z",
    "group ~ x + z + I(2 * z)",
    "factor(pmin(count, 3)) ~ x + age",
)


def _outputs(fit: Any) -> Values:
    return {
        "coefficients": fit.estimates.estimate,
        "std_error": fit.estimates.std_error,
        "probabilities": fit.fitted_values.ravel("F"),
        "deviance": fit.deviance,
        "edf": fit.edf,
    }


def _maximum(**call: Any) -> Values:
    fit = pi.multinom(**call)
    if fit.separated or _largest_logit_variance(fit) > 100:
        return {"determined": False}
    return {"determined": True, **_outputs(fit)}


def _largest_logit_variance(fit: Any) -> float:
    """The covariance's largest eigenvalue, were the columns orthonormal under the weights."""
    weights = fit.design.extras.get("weights", np.ones(len(fit.design.x)))
    triangle = np.linalg.qr(fit.design.x * np.sqrt(weights / weights.sum())[:, None], mode="r")
    root = np.kron(np.eye(len(fit.classes) - 1), triangle)
    return float(np.linalg.eigvalsh(root @ np.nan_to_num(fit.estimates.covariance) @ root.T)[-1])


def _as_called(**call: Any) -> Values:
    return _outputs(pi.multinom(**call))


def _result(newdata: Any, **call: Any) -> Values:
    fit = pi.multinom(**call)
    outputs = {
        "coefficients": fit.coefficients.to_numpy(),
        "std_error": fit.standard_errors.to_numpy(),
        "aic": fit.aic,
        "dropped": fit.n_dropped,
        "converged": fit.converged,
    }
    if fit.design.offset is not None:
        return outputs | {"probabilities": fit.predict(type="probs").to_numpy()}
    codes = fit.predict(newdata).codes
    return outputs | {
        "probabilities": fit.predict(newdata, type="probs").to_numpy(),
        "classes": np.where(codes < 0, np.nan, codes + 1),
    }


_REPORTED: dict[str, dict[str, Any]] = {
    "classes": {"formula": "group ~ x + z", "weights": "w"},
    "offset": {"formula": "y ~ x + offset(z)"},
    "decay": {"formula": "group ~ x + z", "decay": 0.5},
    "decay-aliased": {"formula": "group ~ x + I(2 * x)", "decay": 0.5},
    "decay-like-r": {"formula": "y ~ x + offset(z)", "decay": 0.5, "like_r": True},
    "few-steps": {"formula": "group ~ x + z", "maxit": 3, "like_r": True},
    "loose": {"formula": "group ~ x + z", "reltol": 1e-3, "like_r": True},
    "low-enough": {"formula": "group ~ x + z", "abstol": 42.8, "like_r": True},
    "saturated-steps": {"formula": "y ~ I(9 * z)", "like_r": True},
}


def _reported(name: str, seed: int = 1) -> Values:
    data = cohort(seed, 40, missing=True, weighting="fractions")[["y", "group", "x", "z", "w"]]
    newdata = pd.DataFrame({"x": [-2, 0.1, np.nan, 3], "z": [2.0, 0, 1, -1]})
    return {"data": data, "newdata": newdata, "like_r": False} | _REPORTED[name]


def _calls(formulas: tuple[str, ...], data: Any, **options: Any) -> Any:
    return st.fixed_dictionaries(
        {
            "formula": st.sampled_from(formulas),
            "data": data.map(lambda frame: frame[_COLUMNS]),
            "weights": st.just("w"),
            **options,
        }
    )


def _benchmark_inputs(size: int) -> Values:
    data = wide_cohort(size, 5)
    data["dose"] = pd.cut(data["score"], [-np.inf, -1, 0, np.inf], labels=["none", "low", "high"])
    return {"formula": "dose ~ x1 + x2 + x3 + x4 + x5", "data": data, "like_r": True}


def _table(**call: Any) -> Values:
    table = pi.multinom(**call).tidy()
    return {
        "coefficients": table["estimate"].to_numpy(),
        "std_error": table["std_error"].to_numpy(),
    }


_TIMED: dict[str, Any] = {
    "python": _table,
    "r": tool("timed_multinom", "regression_timings.R"),
    "peers": {"statsmodels": peers.statsmodels_multinomial} | peers.SCIKIT_LEARN,
}
_SHAPES = {
    "wide": (1000, 3000),
    "many levels": (6000,),
    "missing values": (200, 50_000),
    "polars": (200, 50_000),
}
_RACE = {"formula": "factor(race) ~ age + lwt + smoke", "data": Dataset("birthwt")}
_EARNINGS = {"formula": "race ~ age + educ + re74", "data": Dataset("lalonde")}
_COUNTS = {"formula": "cbind(a, b, c) ~ dose"}
_TABLE = pd.DataFrame({"dose": [0.0, 1, 2], "a": [9.0, 5, 2], "b": [4.0, 6, 5], "c": [1.0, 3, 8]})
_SHORT = "R's optimiser compares values of the loss, which cannot place a maximum closer than 1e-7"
_SAME_STEPS = (
    "both take the same steps, but rounding decides whether the last lowers the loss; "
    "in 400 examples, reversing the rows moved R's own coefficients by up to 5.1e-7 of their "
    "size or standard error, and the port is allowed ten times that"
)
_SEPARATION = Condition(python="SeparationWarning", one_sided="nnet never warns; see 'determined'")

PAIRS = [
    Pair(
        "multinom/maximum",
        _maximum,
        tool("multinom_maximum", "nnet.R"),
        {
            "coefficients": Close(1e-5, reason=_SHORT, scale=lambda r: r["std_error"]),
            "std_error": Close(1e-5, reason=_SHORT),
            "probabilities": Close(0, 2e-6, reason=_SHORT),
            "deviance": Close(1e-11, reason="flat at the maximum, so only rounding differs"),
            **dict.fromkeys(["edf", "determined"], Exact()),
        },
        cases=lambda: [
            Case("birthwt", _RACE),
            Case("birthwt-spline", _RACE | {"formula": "factor(race) ~ bs(lwt, df = 4) + smoke"}),
            Case("lalonde", _EARNINGS),
            Case("counts", _COUNTS | {"data": _TABLE}),
            Case("separated", {"formula": "y ~ I(y + z / 9)", "data": cohort(1, 30)[["y", "z"]]}),
        ],
        strategy=_calls(_FORMULAS, cohorts(80, 140)),
        recorded_examples=6,
        packages=["nnet", "splines"],
        conditions={"separation": _SEPARATION},
        benchmarks=[
            Benchmark(partial(shaped_model, "dose", "plain"), [200, 50_000], **_TIMED),
            *in_shapes(partial(shaped_model, "dose"), _SHAPES, **_TIMED),
        ],
        r_call="multinom(dose ~ bs(age, df = 4) + x, visits, reltol = 1e-16, maxit = 5000)",
        python_call='pi.multinom("dose ~ bs(age, df = 4) + x", visits)',
    ),
    Pair(
        "multinom/like-r",
        _as_called,
        tool("multinom_as_called", "nnet.R"),
        {
            "coefficients": Close(5e-6, reason=_SAME_STEPS, scale=lambda r: r["std_error"]),
            "std_error": Close(1e-6, reason=_SAME_STEPS),
            "probabilities": Close(0, 1e-6, reason=_SAME_STEPS),
            "deviance": Close(1e-9, reason=_SAME_STEPS),
            "edf": Exact(),
        },
        cases=lambda: [
            Case("birthwt", _RACE | {"like_r": True}),
            Case("birthwt-binary", _RACE | {"formula": "low ~ age + smoke + ht", "like_r": True}),
            Case("counts", _COUNTS | {"data": _TABLE, "like_r": True}),
            Case("counts-default", _COUNTS | {"data": _TABLE, "like_r": False}),
            Case("earnings-default", _EARNINGS | {"like_r": False}),
        ],
        strategy=_calls(
            _GENTLE_FORMULAS,
            cohorts(60, 120, scalings=("standard",), rare_level=False),
            decay=st.sampled_from([0.0, 0.1]),
            like_r=st.just(True),
        ),
        recorded_examples=6,
        packages=["nnet"],
        benchmarks=[Benchmark(_benchmark_inputs, [200, 100_000])],
        r_call="multinom(dose ~ age + x, visits, Hess = TRUE)",
        python_call='pi.multinom("dose ~ age + x", visits, like_r=True)',
    ),
    Pair(
        "multinom/result",
        _result,
        tool("multinom_result", "nnet.R", "nnet_results.R"),
        {
            "coefficients": Close(1e-5, reason=_SHORT, scale=lambda r: r["std_error"]),
            "std_error": Close(1e-5, reason=_SHORT),
            "probabilities": Close(0, 2e-6, reason=_SHORT),
            "aic": Close(1e-9, reason=_SAME_STEPS),
            "*": Exact(),
        },
        cases=lambda: {name: _reported(name) for name in _REPORTED},
        strategy=st.builds(_reported, st.sampled_from(["classes", "decay"]), seeds()),
        recorded_examples=0,
        packages=["nnet"],
        conditions={
            "no convergence": Condition(
                python="did not converge", one_sided="nnet never warns; see 'converged'"
            )
        },
        r_call='coef(fit); AIC(fit); predict(fit, newdata, type = "probs")',
        python_call='fit.coefficients; fit.aic; fit.predict(newdata, type="probs")',
    ),
]
