"""``svyglm`` on stratified designs and on replicate weights, against the survey package."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import cohort, seeds
from r_reference.suite.common import tool
from r_reference.suite.matchit_inputs import registry
from r_reference.suite.restated import restatable
from r_reference.suite.translating import SAME_STEPS, coefficients, largest
from r_reference.tolerances import Tolerance

_RESPONSES = {"gaussian()": "score", "quasibinomial()": "y", "quasipoisson()": "count"}
_TOLERANCES: dict[str, Tolerance] = {
    "coefficients": Close(1e-9, reason=SAME_STEPS, scale=lambda r: r["std_error"]),
    "df": Exact(),
    "fit": largest("fit", 1e-9),
    "*": Close(1e-9, reason=SAME_STEPS),
}


def _table(newdata: pd.DataFrame, total: float | None = None, **call: Any) -> Values:
    fit = pi.svyglm(weights="w", **call)
    predicted = fit.predict(newdata, type="response", total=total)
    return coefficients(fit) | predicted._asdict() | {"df": fit.estimates.df[0]}


def _stratified(clustered: bool, finite: bool, **call: Any) -> Values:
    design: Values = {
        "cluster": "unit" if clustered else None,
        "fpc": "population" if finite else None,
    }
    return _table(strata="stratum", **design, **call)


def _survey(seed: int, family: str, gaps: bool = False) -> dict[str, Any]:
    """Three strata of unequal size; with ``gaps``, one whole cluster lacks a covariate."""
    data = cohort(seed, 72)[[_RESPONSES[family], "x", "z"]]
    unit = np.arange(72) // 4
    stratum = np.searchsorted([4, 9], unit, "right")
    data = data.assign(unit=unit, stratum=stratum, population=50 + 30 * stratum, w=1 + unit % 3 / 2)
    data["z"] = data["z"].mask(gaps & (unit == seed % 18))
    call = {"formula": f"{_RESPONSES[family]} ~ x + z", "family": family, "data": data}
    total = {"total": 500} if family == "gaussian()" else {}
    return call | total | {"newdata": pd.DataFrame({"x": [0.5, -1], "z": [1.0, 0]})}


def _with_design(seed: int, family: str, gaps: bool, clustered: bool, finite: bool) -> Values:
    return _survey(seed, family, gaps) | {"clustered": clustered, "finite": finite}


def _with_replicates(seed: int, family: str, gaps: bool, mse: bool) -> Values:
    call = _survey(seed, family, gaps)
    factors = np.random.RandomState(seed).randint(2, 7, (72, 8)) / 4
    repweights = call["data"][["w"]].to_numpy() * factors
    rscales = np.arange(8) / 4
    return call | {"repweights": repweights, "scale": 0.5, "rscales": rscales, "mse": mse}


def _design_cases() -> list[Case]:
    lonely, shares = (_with_design(1, "gaussian()", False, True, True) for _ in range(2))
    lonely["data"].loc[:3, "stratum"] = 7
    shares["data"]["population"] /= 200
    return [
        Case("clustered", _with_design(1, "quasibinomial()", True, True, False)),
        Case("finite", _with_design(2, "gaussian()", False, False, True)),
        Case("sampled-shares", shares),
        Case("lonely-unit", lonely),
    ]


def _replicate_cases() -> list[Case]:
    linear = _with_replicates(1, "gaussian()", True, False)
    table = pd.DataFrame(linear["repweights"]).add_prefix("r")
    named = {"data": linear["data"].join(table), "repweights": list(table), "rscales": None}
    return [
        Case("linear", linear),
        Case("logistic-mse", _with_replicates(2, "quasibinomial()", False, True)),
        Case("frame", {**linear, "repweights": table, "degf": 5}),
        Case("named", {**linear, **named, "in_r": {"repweights": table, "rscales": np.ones(8)}}),
    ]


def _timed(n: int) -> dict[str, Any]:
    data = registry(n, 2).rename(columns={"x1": "x", "x2": "z"})
    unit = np.arange(n) // 4
    data = data.assign(unit=unit, stratum=unit // 10, population=50.0, w=1 + unit % 3 / 2)
    call = {"formula": "y ~ x + z", "family": "quasibinomial()", "data": data}
    return call | {"newdata": data[["x", "z"]][:2]}


def _timed_replicates(n: int) -> Values:
    call, factors = _timed(n), np.random.RandomState(1).randint(2, 7, (n, 40)) / 4
    repweights = call["data"][["w"]].to_numpy() * factors
    return call | {"repweights": repweights, "scale": 0.5, "rscales": np.ones(40), "mse": False}


_FAMILIES, _FLAG = st.sampled_from(list(_RESPONSES)), st.booleans()

_PAIRS = [
    Pair(
        "survey/strata",
        _stratified,
        tool("stratified_glm", "survey_designs.R"),
        _TOLERANCES,
        cases=_design_cases,
        benchmarks=[
            Benchmark(lambda n: _timed(n) | {"clustered": True, "finite": True}, [200, 20_000])
        ],
        strategy=st.builds(_with_design, seeds(), _FAMILIES, _FLAG, _FLAG, _FLAG),
        recorded_examples=2,
        packages=["survey"],
        conditions={"lonely unit": Condition(r="only one PSU", python="one sampled unit")},
        r_call="svyglm(y ~ x, svydesign(~unit, strata = ~s, weights = ~w, fpc = ~N, data = data))",
        python_call='pi.svyglm("y ~ x", data, weights="w", cluster="unit", strata="s", fpc="N")',
    ),
    Pair(
        "survey/replicates",
        _table,
        tool("replicated_glm", "survey_designs.R"),
        _TOLERANCES,
        cases=_replicate_cases,
        benchmarks=[Benchmark(_timed_replicates, [200, 20_000])],
        strategy=st.builds(_with_replicates, seeds(), _FAMILIES, _FLAG, _FLAG),
        recorded_examples=1,
        packages=["survey"],
        r_call="svyglm(y ~ x, svrepdesign(data = data, repweights = W, weights = ~w, ...))",
        python_call='pi.svyglm("y ~ x", data, weights="w", repweights=W, scale=0.9)',
    ),
]
PAIRS = [restatable(pair) for pair in _PAIRS]
