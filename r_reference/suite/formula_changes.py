"""A design's variables and derivatives, against R's model frames and their differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool
from r_reference.suite.formula_inputs import mixed_frame

_FILES = ("formula.R", "formula_changes.R")


def _changes(formula: str, data: pd.DataFrame, variable: str, value: float) -> Values:
    design = pi.build_design(formula, data)

    def applied(change: Any, x: Any) -> Any:
        x[:, change.columns] = change.values
        return np.column_stack([x, np.zeros(len(x)) if change.offset is None else change.offset])

    return {
        "slopes": applied(design.derivative(variable), np.zeros_like(design.x)),
        "changed": applied(design.changed(variable, value), design.x.copy()),
    }


# u lies between 0 and 1, off every step; it equals v in some rows, where pmin and abs have kinks.
_SLOPES = {
    "logarithms": "log(u) + log(u, 3) + log(dose, u + 1) + log2(u) + log10(u) + log1p(u)",
    "powers": "exp(u) + expm1(u) + sqrt(u) + I(u^3) + I(dose^u) + I(u^0) + I(u / (u + 1))",
    "angles": "sin(u) + cos(u) + tan(u) + asin(u) + atan(u) + tanh(u) + asinh(u)",
    "distributions": "plogis(u) + qlogis(u) + pnorm(u) + qnorm(u) + dnorm(u)",
    "sums": "I(-u) + I(+u) + I(x - u + u * dose - 2) + I(u %% 0.25) + I((dose + 0.1) %% (u + 4))",
    "steps": "floor(9 * u) + I(u * (u > 0.5)) + I(u %/% 0.2 + u) + I(sign(x) * round(u, 1)) + x",
    "kinks": "abs(u - v) + pmin(u, v) + pmax(2 * u, x, 0.9) + ifelse(x > 0, u^2, 3 * u)",
    "branches": "ifelse(x > 0, 1, log(u)) + I(if (2 > 1) u^2 else u) + as.numeric(u)",
    "bases": "poly(u, 3) + poly(log(u), 2, raw = TRUE) + scale(u^2) + poly(x, 2)",
    "splines": "ns(u, 3) + bs(sqrt(u), df = 5) + ns(u, 2, Boundary.knots = c(0.3, 0.7))",
    "products": "u:log(u):g + cbind(a = u^2, x, b = 1):dose + cbind(cbind(x, dose), u) "
    "+ I(u > 0.5):x",
    "groups": "u * cut(u, c(0, 0.5, 1)) + interaction(u > 0.3, g) + offset(u^2) + offset(x)",
}


def _moving(terms: str, seed: int = 1) -> Values:
    data = mixed_frame(seed, 10)[["y", "x", "dose", "g"]]
    data = data.assign(g=pd.Categorical([*"uv"] * 5), u=np.arange(10) * 0.083 + 0.1237)
    data["v"] = data["u"].where(np.arange(10) % 3 == 0, 0.45)
    return {"formula": f"y ~ {terms}", "data": data, "variable": "u", "value": 0.61}


def _masked(values: pd.Series) -> Any:
    return np.ma.masked_invalid(values.to_numpy()) if values.dtype == float else values


_STORAGES: dict[str, Callable[[pd.DataFrame], Any]] = {
    "series": lambda data: dict(data.items()),
    "lists": lambda data: {
        name: each.array
        if each.dtype == "category"
        else each.to_numpy(object, na_value=None).tolist()
        for name, each in data.items()
    },
    "masked": lambda data: {name: _masked(each) for name, each in data.items()},
    "nullable": lambda data: data.convert_dtypes(),
    "objects": lambda data: data.astype({"x": object, "k": np.uint8, "flag": object}),
    "numbered": lambda data: data.rename(columns={"dose": 1}),
}


def _variables(formula: str, data: pd.DataFrame, storage: str) -> Values:
    design = pi.build_design(formula, _STORAGES[storage](data))
    columns = [each for _, each in design.model_frame().items()]
    numbers = [each.cat.codes + 1 if each.dtype == "category" else each for each in columns]
    matrix = design.to_frame()
    return {
        "variables": np.concatenate(numbers, dtype=float),
        "logical": [each.dtype.kind == "b" for each in columns],
        "x": matrix.to_numpy(),
        "index": matrix.index.to_numpy(),
        "dropped": design.n_dropped,
    }


def _stored(storage: str, seed: int = 3) -> Values:
    data = mixed_frame(seed, 16, 0.06)[["y", "x", "z", "k", "dose", "g", "town", "flag"]]
    formula = "y ~ z + cbind(x, k) + g + town + I(flag | x > 0) + offset(k)"
    return {"formula": formula, "data": data, "storage": storage}


PAIRS = [
    Pair(
        "formula/derivatives",
        _changes,
        tool("matrix_changes", *_FILES),
        {
            "slopes": Close(
                1e-6,
                1e-10,
                reason="R takes differences, which err by the step squared at a spline's knots",
                scale=lambda r: r["sizes"],
            ),
            "changed": Close(1e-11, 1e-13, reason="bases come from another algorithm"),
        },
        cases=lambda: {name: _moving(terms) for name, terms in _SLOPES.items()},
        strategy=st.builds(
            _moving, st.sampled_from([_SLOPES[name] for name in ("powers", "bases")]), seeds()
        ),
        recorded_examples=0,
        packages=["splines"],
        context=["sizes"],
        r_call="(model.matrix(terms, transform(data, x = x + h)) - model.matrix(terms, data)) / h",
        python_call='design.derivative("x").values',
    ),
    Pair(
        "formula/frame",
        _variables,
        tool("frame_variables", *_FILES),
        Exact(),
        cases=lambda: {storage: _stored(storage) for storage in _STORAGES},
        strategy=st.builds(_stored, st.sampled_from(list(_STORAGES)), seeds()),
        recorded_examples=0,
        r_call="model.frame(y ~ x + group, data)",
        python_call='pi.build_design("y ~ x + group", data).model_frame()',
    ),
]
