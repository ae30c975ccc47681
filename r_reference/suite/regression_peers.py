"""Other Python libraries on the regressions' benchmarks, from the same frame and formula.

Each must give four right digits. None is a dependency.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from r_reference.pairs import Values


def _as_in_r(name: str) -> str:
    return "(Intercept)" if name == "Intercept" else re.sub(r"\[T\.(.*)\]", r"\1", name)


def _statsmodels_fit(
    formula: str, data: Any, family: str | None = None, link: str | None = None, **options: Any
) -> Any:
    import statsmodels.formula.api as smf
    from statsmodels.genmod import families

    if family in (None, "gaussian"):
        return smf.ols(formula, data).fit(**options)
    if family in ("binomial", "poisson"):
        name = "poisson" if family == "poisson" else link or "logit"
        return getattr(smf, name)(formula, data).fit(disp=0, **options)
    kind = families.Gamma if family == "Gamma" else families.Poisson
    return smf.glm(formula, data, family=kind(families.links.Log())).fit(scale="X2", **options)


def statsmodels_table(**model: Any) -> Values:
    fit = _statsmodels_fit(**model)
    return {"coefficients": fit.params.rename(_as_in_r), "std_error": fit.bse.rename(_as_in_r)}


def statsmodels_margins(**model: Any) -> Values:
    table = _statsmodels_fit(**model).get_margeff().summary_frame()
    return {"estimate": table["dy/dx"], "std_error": table["Std. Err."]}


def statsmodels_sandwich(data: Any, cluster: str | None = None, **model: Any) -> Values:
    """HC3, which statsmodels has for ``lm`` alone; or clustered HC0, times G / (G - 1)."""
    options: dict[str, Any] = {"cov_type": "HC3"}
    factor = 1.0
    if cluster is not None:
        codes, groups = pd.factorize(data[cluster])
        options = {"cov_type": "cluster", "cov_kwds": {"groups": codes, "use_correction": False}}
        factor = len(groups) / (len(groups) - 1)
    covariance = _statsmodels_fit(data=data, **model, **options).cov_params() * factor
    return {"covariance": covariance.rename(index=_as_in_r, columns=_as_in_r)}


def _columns(formula: str, data: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The complete rows, and the columns of a formula that only adds variables."""
    complete = data.dropna()
    x = complete[formula.partition(" ~ ")[2].split(" + ")]
    if "region" in x:
        x = pd.get_dummies(x, prefix_sep="", drop_first=True, dtype=float)
    return complete, x


def _scikit_learn(solver: str, tol: float, formula: str, data: Any, **_: Any) -> Values:
    """It gives no standard errors, so it does less than the others."""
    from sklearn.linear_model import LogisticRegression

    complete, x = _columns(formula, data)
    y = complete[formula.partition(" ~ ")[0]]
    fit = LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000).fit(
        x.to_numpy(float), y.cat.codes if y.dtype == "category" else y
    )
    found = np.column_stack([fit.intercept_, fit.coef_])
    if len(found) > 1:
        return {"coefficients": (found[1:] - found[0]).ravel()}
    return {"coefficients": dict(zip(["(Intercept)", *x], found[0].tolist(), strict=True))}


# The loose tolerance is quicker, and right to four digits in only some of the shapes.
SCIKIT_LEARN = {
    "scikit-learn loose lbfgs": partial(_scikit_learn, "lbfgs", 1e-6),
    "scikit-learn lbfgs": partial(_scikit_learn, "lbfgs", 1e-8),
    "scikit-learn newton-cholesky": partial(_scikit_learn, "newton-cholesky", 1e-7),
}


def statsmodels_multinomial(formula: str, data: Any) -> Values:
    from statsmodels.discrete.discrete_model import MNLogit

    complete, x = _columns(formula, data)
    codes = complete[formula.partition(" ~ ")[0]].cat.codes.to_numpy()
    fit = MNLogit(codes, np.column_stack([np.ones(len(x)), x])).fit(disp=0)
    return {"coefficients": fit.params.T.ravel(), "std_error": fit.bse.T.ravel()}


def lifelines_table(formula: str, data: Any) -> Values:
    """Without clusters: its robust errors are not R's where times tie."""
    from lifelines import CoxPHFitter

    complete, x = _columns(formula, data)
    frame = pd.concat([x, complete[["stop", "event"]]], axis=1)
    fit = CoxPHFitter().fit(frame, "stop", "event", fit_options={"r_precision": 1e-11})
    return {"coefficients": fit.params_.to_numpy(), "std_error": fit.standard_errors_.to_numpy()}


def survival_table(**call: Any) -> Values:
    """The package ``survival`` on PyPI."""
    import survival

    fit = survival.coxph(**call)
    return {"coefficients": fit.coefficients, "std_error": np.sqrt(np.diagonal(fit.var))}
