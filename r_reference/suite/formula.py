"""Formulas against R's ``model.frame`` and ``model.matrix``."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Dataset, Exact, Pair
from r_reference.suite import formula_inputs
from r_reference.suite.common import tool
from r_reference.suite.formula_inputs import mixed_frame
from r_reference.tolerances import Tolerance


def _described(design: Any) -> dict[str, Any]:
    return {
        "x": design.x,
        "names": "\n".join(design.names),
        "terms": "\n".join(design.terms[k - 1].label if k else "1" for k in design.assign),
        "offset": np.zeros(len(design.x)) if design.offset is None else design.offset,
    }


def _matrix(formula: str, data: pd.DataFrame) -> dict[str, Any]:
    design = pi.build_design(formula, data)
    response = [] if design.response is None else design.response
    response = response.codes + 1 if isinstance(response, pd.Categorical) else response
    return {**_described(design), "rows": design.rows, "response": np.ravel(response, order="F")}


def _new_matrix(formula: str, data: Any, newdata: Any, like_r: bool) -> dict[str, Any]:
    return _described(pi.build_design(formula, data).rebuild(newdata, like_r=like_r))


def _expression(expression: str, data: pd.DataFrame) -> dict[str, Any]:
    from pyimpl.design.evaluate import evaluate
    from pyimpl.design.syntax import parse

    value = pd.Series(evaluate(expression, data))
    return {
        "value": np.broadcast_to(value.to_numpy(float, na_value=np.nan), len(data)),
        "logical": value.dtype.kind == "b",
        "text": parse(expression).text,
    }


def _levels(x: Any) -> dict[str, Any]:
    from pyimpl.design.values import labelled

    factor = labelled(pd.Series(x))
    return {"levels": list(factor.levels), "codes": factor.codes}


_ON_DATASETS = {
    "every-column": ("bwt ~ . - low", "birthwt"),
    "factor-response": ("wool ~ I(breaks > 26) * tension", "warpbreaks"),
    "cells-without-margins": ("breaks ~ wool:tension", "warpbreaks"),
    "nesting": ("breaks ~ 0 + wool/tension", "warpbreaks"),
    "within": ("breaks ~ wool + tension %in% wool", "warpbreaks"),
    "ordered": ("breaks ~ ordered(tension) * relevel(wool, 'B')", "warpbreaks"),
    "missing-rows": ("log(Ozone) ~ scale(Solar.R) + ns(Wind, 3) + factor(Month)", "airquality"),
    "removed-but-missing": ("Temp ~ . - Ozone", "airquality"),
    "missing-in-poly": ("Temp ~ poly(Ozone, 2)", "airquality"),
    "bases": ("low ~ poly(age, 3) + bs(lwt, df = 5):smoke + offset(log(bwt))", "birthwt"),
    "two-way": ("cbind(ptl, ftv) ~ (age + factor(race) + smoke)^2 - age:smoke", "birthwt"),
}
_ON_MIXED = {
    "collation-and-backticks": "y ~ town + `body mass`:flag + stage",
    "response-on-the-right": "y ~ y + x + y:g",
    "one-level": "y ~ x + factor(k > 9)",
    "infinite": "y ~ log(k)",
    "undefined": "y ~ sqrt(x)",
    "empty-crossing": "y ~ 1 * x + 1:z + k",
    "quantile-groups": "y ~ cut(x, quantile(x, 0:4 / 4), include.lowest = TRUE)",
    "labelled-groups": "y ~ cut(year, seq(1980, 2020, by = 20), labels = c('old', 'new'))",
    "summaries": "y ~ I((x - median(x)) / sd(x)) + I(k / max(k)) + rowMeans(cbind(x, k))",
    "ordered-comparison": "y ~ I(stage >= 'c') + I(town == 'Zug' | !flag) + as.character(g)",
    "spline-options": "y ~ 0 + ns(x, 3, intercept = TRUE) + bs(year, knots = c(2000, 2010))",
    "unnamed-columns": "y ~ cbind(x^2, x^3) + x:cbind(a = k, k^2)",
    "small-df": "y ~ bs(x, df = 2)",
    "scale-options": "y ~ scale(x, center = FALSE) + scale(year, 2000, 10)",
    "sequences": "y ~ cut(x, seq(-4, 4, length.out = 4)) + cut(k, 5:-1) "
    "+ cut(dose, seq(0, 10.1, 2.5))",
    "equal-intervals": "y ~ cut(year, 3, right = FALSE) + cut(x, 2) + cut(dose, 4, labels = FALSE)",
    "equal-intervals-in-full": "y ~ 0 + cut(year, 2, dig.lab = 8)",
    "closed-ends": "y ~ cut(k, 0:3, include.lowest = TRUE) + cut(k, c(0, 2, 3), right = FALSE, "
    "include.lowest = TRUE, ordered_result = TRUE)",
    "interval-labels": "y ~ 0 + cut(x, c(-Inf, 0, Inf)) + cut(year, c(1989, 2001.5, 2002, 2020)) "
    "+ cut(dose, c(0, 4.321, Inf), dig.lab = 2)",
    "close-breaks": "y ~ cut(k, c(-1, 1, 1 + 1e-14, 9))",
    "chosen-levels": "y ~ factor(k, levels = c(2, 0, 1, 3, 4)) + relevel(factor(town), 2) "
    "+ factor(flag, labels = c('no', 'yes')) + factor(g, labels = 'arm')",
    "conversions": "y ~ as.factor(stage) + as.factor(k) + as.ordered(g) "
    "+ factor(stage, ordered = F)",
    "numeric-levels": "y ~ 0 + factor(1e5 / (k > 0)) + factor(k * 5e4) + factor(-1 / (k > 1))",
    "crossed-factors": "y ~ interaction(g, flag) + interaction(k > 0, x > 0, g, sep = '_')",
    "text-by-condition": "y ~ ifelse(z > 0, 'High', 'low') + I(f %in% c('a', 'B')) + NULL",
    "text-or-number": "y ~ ifelse(x > 0, 'High', k) + ifelse(z > 0, 1, 'low')",
    "raw-powers": "y ~ poly(x, 3, raw = TRUE) + (k + g)^4 + stage:g",
    "moved-knots": "y ~ ns(k, 3) + bs(x, degree = 2, df = 5, intercept = TRUE)",
    "inner-boundary": "y ~ ns(x, df = 3, Boundary.knots = c(-1, 1)) + ns(dose, df = 1)",
    "quartiles": "y ~ cut(z, quantile(z, na.rm = TRUE), include.lowest = TRUE) "
    "+ rowSums(cbind(z, k), na.rm = TRUE) + rowMeans(cbind(z, k), na.rm = TRUE)",
    "removed-constant": "y ~ x - factor(k > 9)",
}


def _on_its_columns(text: str, data: pd.DataFrame, key: str = "formula") -> dict[str, Any]:
    return {key: text, "data": data[[name for name in data if re.search(rf"\b{name}\b", text)]]}


def _matrix_cases() -> list[Case]:
    data = mixed_frame(1, 24, 0.06)
    return [
        Case("lalonde", {"formula": "treat ~ race * I(age^2)", "data": Dataset("lalonde")}),
        *(Case(k, {"formula": f, "data": Dataset(d)}) for k, (f, d) in _ON_DATASETS.items()),
        *(Case(key, _on_its_columns(formula, data)) for key, formula in _ON_MIXED.items()),
        Case("numbers-as-text", {"formula": "y ~ as.character(k)", "data": data}),
    ]


def _prediction_cases() -> list[Case]:
    data = mixed_frame(2, 30)
    beyond = data[:6].assign(x=[-9, -3, 0, 1, 4, 9], z=[np.nan, 1, 2, 3, 4, 5])
    cases = {
        "fitted-bases": ("y ~ poly(x, 3) + scale(z) + ns(x, 4):g + bs(x, 5)", beyond, False),
        "removed": ("y ~ . - town", data[:4], False),
        "one-row": ("y ~ town * stage + factor(k) + flag + offset(x)", data[:1], False),
        "new-level": ("y ~ town", beyond.assign(town="Paris"), False),
        "centred": ("y ~ I(x - mean(x))", data[:3], False),
        "centred-like-r": ("y ~ I(x - mean(x)) + I(scale(z)^2)", data[:3], True),
    }
    return [
        Case(key, {"formula": formula, "data": data, "newdata": newdata, "like_r": like_r})
        for key, (formula, newdata, like_r) in cases.items()
    ]


def _expression_cases() -> list[Case]:
    expressions = {
        "precedence": "-x^2 + 2^-k * !flag == 0 & z > -1",
        "unknowns": "(flag & z > 0) | xor(flag, is.na(f))",
        "rounding": "round(x + 0.005, 2) + round(dose) + x %% -0.3 + ceiling(x) - trunc(x)",
        "logarithms": "log(dose, base = 2) + log10(dose) * log2(dose) - expm1(x) / asinh(dose)",
        "angles": "sin(x) + cos(pi * x) - tan(x / 9) + asin(x / 9)",
        "distributions": "qnorm(plogis(x)) + qlogis(pnorm(z)) * dnorm(x)",
        "comparisons": "(k < 1) + 2 * (k <= 1) + 4 * (k > 1) + 8 * (k >= 2) + 16 * (k != 1)",
        "labels": "(stage < 'c') + 2 * ('b' <= stage) + 4 * (town != 'Zug') + 8 * (f == town)",
        "membership": "(f %in% c('a', 'B')) + 2 * (z %in% c(NA, 1)) + 4 * (k %in% 1:2)",
        "unknown-condition": "ifelse(z > 0, x, k)",
        "logical-branches": "ifelse(flag, x > 0, z > 0)",
        "scalars": "if (TRUE && 2 < 1) x else if (FALSE || 1) k + (TRUE && TRUE) else z",
        "steps": "floor(x) + 3 * sign(z) + x %/% 0.3 + round(k + 0.5) + round(year + 5, -1)",
        "curves": "sqrt(dose) + exp(x) + log1p(k) + log(dose, 3) + atan(x) + tanh(x) + abs(z)^1.5",
        "extremes": "pmin(x, z, 0.5) - 2 * pmax(x, k) + as.logical(k) + as.numeric(stage)",
        "summaries": "x + mean(z, na.rm = TRUE) + sd(k) * median(dose) + max(k) + range(x)[1]",
        "text-as-numbers": "as.numeric(as.character(factor(dose))) + as.numeric(flag) + T + F",
        "spread": "var(x) + range(k)[2] - min(x, k) + sum(z, na.rm = TRUE) + as.integer(dose)",
    }
    data = mixed_frame(3, 16, 0.2)
    return [
        Case(key, _on_its_columns(text, data, "expression")) for key, text in expressions.items()
    ]


def _has_unused_constant(inputs: Any, _: Any) -> bool:
    """Whether a variable that is in no term is a factor of one level on the complete rows."""
    from pyimpl.design.evaluate import evaluate
    from pyimpl.design.terms import expand

    data = inputs["data"]
    model = expand(inputs["formula"], data)
    values = {label: evaluate(label, data) for label in model.variables}
    response = [evaluate(model.response.text, data)] if model.response else []
    complete = np.ones(len(data), dtype=bool)
    for each in [*values.values(), *response]:
        complete &= ~np.reshape(pd.isna(each), (len(data), -1)).any(axis=1)
    unused = [values[label] for label in set(values).difference(*model.terms)]
    return any(isinstance(each, pd.Categorical) and len(set(each[complete])) < 2 for each in unused)


def _timed_inputs(n: int) -> dict[str, Any]:
    formula = "y ~ x * f + z + I(x^2) + log(dose) + stage + town + poly(year, 2)"
    return {"formula": formula, "data": mixed_frame(4, n)}


def _timed_new_rows(n: int) -> dict[str, Any]:
    inputs = _timed_inputs(n)
    return inputs | {"newdata": inputs["data"].iloc[::-1].reset_index(drop=True)}


def _timed_splines(n: int) -> dict[str, Any]:
    return {"formula": "y ~ ns(x, 4) * g + bs(z, df = 6)", "data": mixed_frame(4, n)}


_TIMED: dict[str, Any] = {
    "python": lambda formula, data: {"x": pi.build_design(formula, data).x},
    "r": tool("timed_matrix", "regression_timings.R"),
}
_MATRIX_TOLERANCES: dict[str, Tolerance] = {
    "x": Close(
        1e-11,
        1e-14,
        reason="bases come from another algorithm; errors are relative to a column's largest value",
        scale=lambda r: r["sizes"],
    ),
    "offset": Close(1e-14, 1e-15, reason="logarithms may differ in the last bit"),
    "response": Close(1e-14, reason="logarithms may differ in the last bit"),
    "*": Exact(),
}
_CONDITIONS = {
    "one level": Condition(r="2 or more levels", python="at least two levels"),
    "no rows": Condition(r="no complete row", python="no complete row"),
    "infinite": Condition(r="infinite values", python="infinite values$"),
    "poly": Condition(r="'poly'|'degree' must", python=r"poly\(\)"),
    "new level": Condition(r="has new level", python="has the new level"),
    "unknown level": Condition(r="must be an existing level|must be in 1", python="ref must be"),
    "labels": Condition(r="invalid 'labels'", python="cannot take"),
    "boundary knots": Condition(r="all interior knots match", python="fall on a boundary"),
    "moved knots": Condition(r="shoving", python="were moved inside"),
    "small df": Condition(r="'df' was too small", python="df was too small"),
    "extrapolation": Condition(r="beyond boundary knots", python="beyond its boundary knots"),
    "response": Condition(r="response appeared|problem with term", python="right-hand side too"),
    "undefined": Condition(
        r="NaNs produced",
        python="is undefined in",
        one_sided="R drops the rows of an unlisted level silently",
    ),
}

PAIRS = [
    Pair(
        "formula/matrix",
        _matrix,
        tool("model_matrix", "formula.R"),
        _MATRIX_TOLERANCES,
        cases=_matrix_cases,
        strategy=formula_inputs.designs,
        packages=["splines"],
        conditions=_CONDITIONS,
        context=["sizes"],
        situations={"one-level-variable-in-no-term": _has_unused_constant},
        benchmarks=[
            Benchmark(_timed_inputs, [200, 200_000], **_TIMED),
            Benchmark(_timed_splines, [200, 200_000], label="splines", **_TIMED),
        ],
        r_call="model.matrix(y ~ x * group + ns(age, 3), droplevels(data))",
        python_call='pi.build_design("y ~ x * group + ns(age, 3)", data).x',
    ),
    Pair(
        "formula/predict",
        _new_matrix,
        tool("new_matrix", "formula.R"),
        _MATRIX_TOLERANCES,
        cases=_prediction_cases,
        strategy=formula_inputs.predictions(),
        packages=["splines"],
        conditions=_CONDITIONS,
        context=["sizes"],
        benchmarks=[
            Benchmark(
                _timed_new_rows,
                [200, 200_000],
                python=lambda newdata, **model: {"x": pi.build_design(**model).rebuild(newdata).x},
                r=tool("timed_new_matrix", "regression_timings.R"),
            )
        ],
        r_call="model.matrix(delete.response(terms(fit)), newdata, xlev = fit$xlevels)",
        python_call="design.rebuild(newdata).x",
    ),
    Pair(
        "formula/expressions",
        _expression,
        tool("evaluate_expression", "formula.R"),
        {
            "value": Close(1e-13, 1e-15, reason="elementary functions differ in the last bits"),
            "*": Exact(),
        },
        cases=_expression_cases,
        strategy=formula_inputs.expressions,
        r_call="with(data, ifelse(x > 0, log(x), 0))",
        python_call='pyimpl.design.evaluate.evaluate("ifelse(x > 0, log(x), 0)", data)',
    ),
    Pair(
        "formula/levels",
        _levels,
        tool("factor_levels", "formula.R"),
        {"*": Exact()},
        cases=[
            Case("case-and-accents", {"x": ["Yes", "no", "No", "été", "Ete", "<5", "5+", "≥5"]}),
            Case("numbers", {"x": [1e5, 0.1 + 0.2, 0.3, 123456.0, 1e-4, -2.5, 1 / 3]}),
        ],
        strategy=formula_inputs.level_sets,
        r_call="factor(x)",
        python_call="pyimpl.design.levels.as_factor(x)",
    ),
]
