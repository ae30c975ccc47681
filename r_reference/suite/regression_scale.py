"""The regressions where they work in blocks, and on wide or sparse columns.

Both sides draw the data from R's stream, so the recordings hold only a seed and the sizes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy import special

import pyimpl as pi
from r_reference import Close, Pair
from r_reference.pairs import Values
from r_reference.suite.common import tool
from r_reference.suite.glm import CONDITIONS


def _drawn_rows(seed: int, rows: int, columns: int, levels: int) -> pd.DataFrame:
    stream = pi.RStream(int(seed))
    rows, columns = int(rows), int(columns)
    normal = stream.rnorm(rows * columns).reshape(columns, rows)
    region, ward, u, noise = stream.runif(4 * rows).reshape(4, rows)
    return pd.DataFrame(
        {f"V{j + 1}": column for j, column in enumerate(normal)}
        | {"region": np.floor(region * levels), "ward": np.floor(ward * levels) - 7, "u": u}
        | {"latent": 2 * normal[0] - normal[1] + special.logit(noise), "row": np.arange(rows) + 1}
    )


def _at_scale(model: str, formula: str, **sizes: Any) -> Values:
    data = _drawn_rows(**sizes)
    if model == "coxph":
        cox = pi.coxph(formula, data, cluster="ward")
        return _table(cox) | {"loglik": list(cox.loglik)}
    if model == "multinom":
        classes = pi.multinom(formula, data)
        rough = {f"rough_{name}": values for name, values in _table(classes).items()}
        return rough | {"loglik": -classes.deviance / 2}
    fit = pi.glm(formula, data, family="binomial")
    slope, contrast = (
        pi.margins(fit, variables="V2", change=change).estimates.estimate[0]
        for change in ("dydx", (0, 1))
    )
    return _table(fit) | {
        "robust": fit.with_vcov(pi.vcov_hc).estimates.std_error,
        "clustered": fit.with_vcov(pi.vcov_cl(fit, cluster="ward")).estimates.std_error,
        "predicted": np.array(fit.predict(data, type="response", se_fit=True))
        @ data["u"].to_numpy(),
        "slope": slope,
        "contrast": contrast,
    }


def _table(fit: Any) -> dict[str, Any]:
    return {"estimate": fit.estimates.estimate, "std_error": fit.estimates.std_error}


def _call(model: str, left: str, columns: int, more: str = "", **sizes: int) -> Values:
    right = " + ".join(f"V{j + 1}" for j in range(columns)) + more
    sizes = {"seed": 1, "rows": 5000, "levels": 60} | sizes
    return {"model": model, "formula": f"{left} ~ {right}", "columns": columns, **sizes}


_BINARY, _CLASSES = "I(latent > 0)", "cut(latent, c(-Inf, -1, 0, 1, Inf))"
_TIMES = "Surv(exp(-latent / 4), u < 0.7)"
_CASES = {
    "logistic": _call("glm", _BINARY, 3, " + I(u > 0.9995 | V3 > 2.9)", rows=30_000),
    "logistic-wide": _call("glm", _BINARY, 29),
    "logistic-sparse": _call("glm", _BINARY, 2, " + factor(region) + pmax(u - 0.98, 0) + u"),
    "logistic-off-centre": _call("glm", _BINARY, 2, " + I(u + 50) + factor(region > 5)"),
    "logistic-late-level": _call(
        "glm", _BINARY, 2, " + cut(row, c(0, 9e2, 4e3, 5e3)) + factor(floor(u * 3) / 2)"
    ),
    "cox-wide": _call("coxph", _TIMES, 43, rows=1500),
    "cox-strata": _call("coxph", _TIMES, 2, " + strata(region, u > 0.3)"),
    "cox-heavy-ties": _call("coxph", "Surv(1 + (latent < 0), u < 0.95)", 2),
    "cox-split-rows": _call("coxph", "Surv(region, region + 1 + (V1 > 0) * 9, latent > 1)", 2),
    "multinomial": _call("multinom", _CLASSES, 2, rows=1500),
    "multinomial-wide": _call("multinom", _CLASSES, 26, rows=1500),
}
_SAME = "the same iteration, so only rounding differs"
_SHORT = "R's optimiser compares values of the loss, which cannot place a maximum closer"

PAIRS = [
    Pair(
        "regression/at-scale",
        _at_scale,
        tool("at_scale", "nnet.R", "regression_scale.R"),
        {
            "estimate": Close(1e-9, reason=_SAME, scale=lambda r: r["std_error"]),
            "rough_estimate": Close(1e-5, reason=_SHORT, scale=lambda r: r["rough_std_error"]),
            "rough_std_error": Close(1e-5, reason=_SHORT),
            "*": Close(1e-9, reason=_SAME),
        },
        cases=_CASES,
        strategy=st.builds(
            lambda name, seed: _CASES[name] | {"seed": seed},  # type: ignore[operator]
            st.sampled_from(["logistic-wide", "logistic-sparse", "cox-strata", "cox-heavy-ties"]),
            st.integers(1, 10**6),
        ),
        recorded_examples=0,
        r_call="glm(y ~ x + factor(region), binomial, data)",
        python_call='pi.glm("y ~ x + factor(region)", data, family="binomial")',
        packages=["survival", "nnet", "sandwich"],
        conditions=CONDITIONS,
    )
]
