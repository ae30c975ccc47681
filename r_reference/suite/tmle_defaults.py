"""``tmle`` where its defaults correct R's package, against the corrections written out in R."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from r_reference import Benchmark, Close, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite import tmle_calls as calls
from r_reference.suite.common import tool
from r_reference.suite.tmle import BINARY, CONDITIONS, CONTINUOUS, FORMULAS, LEGACY, NUMBERS


def _analysis(
    n: int,
    seed: int = 1,
    *,
    binary: bool = True,
    unobserved: float = 0.25,
    surveyed: bool = False,
    apart: bool = False,
    **options: Any,
) -> Values:
    """``surveyed`` adds weights and unequal clusters; ``apart`` makes the arms overlap poorly."""
    weighting = "fractions" if surveyed else "unit"
    data = calls.study(seed, n, unobserved=unobserved, weighting=weighting)
    data["site"] = np.sqrt(3 * np.arange(n, 0, -1)) // 1
    data["x"] = (data["x"] + 1.2 * apart * data["treat"]).round(3)
    columns = (BINARY if binary else CONTINUOUS) | (
        {"obsweights": "w", "id": "site"} if surveyed else {}
    )
    family = "binomial" if binary else "gaussian"
    return calls.inputs(data, NUMBERS[:2], columns, seed, family=family, **FORMULAS, **options)


_SPARSE: dict[str, Any] = {"binary": False, "unobserved": 0, "apart": True, "cvqinit": False}
_ONES = [0, 1, 7, 50, 93, 99, 100]


def _folds(sizes: Any, ones: Any) -> Values:
    from pyimpl.targeted.options import effective_size, folds_for

    return {
        "folds": [folds_for(int(size)) for size in sizes],
        "sizes": [effective_size(1.0 * (np.arange(100) < count)) for count in ones],
    }


def _choices(**given: Any) -> Values:
    fit = calls.fitted_tmle(**given, like_r=True)
    weights = fit.ensemble_weights().to_numpy().ravel(order="F")
    return {"retained": " ".join(fit.w_retained)} | ({"weights": weights} if len(weights) else {})


def _with_ensembles(n: int, seed: int = 1) -> Values:
    options = calls.libraries(["SL.mean", "SL.glm"]) | LEGACY | {"evalatt": False}
    return calls.inputs(calls.study(seed, n, unobserved=0.25), NUMBERS, CONTINUOUS, seed, **options)


def _automated(covariates: int) -> Values:
    """Eight treated rows count as 40, so prescreening starts at ten covariates."""
    names = [f"v{number}" for number in range(covariates)]
    data = pd.DataFrame(np.random.RandomState(1).normal(size=(60, covariates)), columns=names)
    data = data.assign(
        y=data["v0"] + np.cos(np.arange(60) ** 2), a=1.0 * (np.arange(60) < 8)
    ).round(2)
    columns = {"y": "y", "a": "a", "q": ["q0", "q1"], "g1w": "g"}
    data = data.assign(q0=0.0, q1=0.1, g=0.15)
    return calls.inputs(data, names, columns, automate=True, evalatt=False)


PAIRS = [
    Pair(
        "tmle/choices",
        _choices,
        tool(
            """function(...) {
              fit <- call_tmle(...)
              models <- Filter(function(model) grepl("SuperLearner", model$type),
                               fit[c("Qinit", "g", "g.Delta")])
              found <- list(retained = paste(fit$W.retained, collapse = " "))
              found$weights <- unname(unlist(lapply(models, `[[`, "coef")))
              found
            }""",
            "tmle.R",
        ),
        {
            "weights": Close(1e-8, 1e-8, reason="the same fits, and weights that sum to 1"),
            "retained": Exact("the same covariates pass the lasso"),
        },
        cases=lambda: {
            "ensembles": _with_ensembles(150),
            "nine-covariates": _automated(9),
            "ten-covariates": _automated(10),
        },
        strategy=st.builds(_with_ensembles, st.integers(120, 200), seeds()),
        recorded_examples=0,
        packages=["tmle", "SuperLearner", "glmnet"],
        conditions=CONDITIONS,
        r_call="fit <- tmle(y, a, w, ...); fit$g$coef; fit$W.retained",
        python_call="fit = pi.tmle(y, a, w); fit.ensemble_weights(); fit.w_retained",
    ),
    Pair(
        "tmle/automatic-folds",
        _folds,
        "list(folds = sapply(sizes, tmle:::.setV), "
        "sizes = sapply(ones, function(count) min(5 * table(1:100 <= count), 100)))",
        Exact("counts"),
        cases={
            "edges": {
                "sizes": np.add.outer([30.0, 500, 1000, 10_000], [-1, 0, 1]).ravel(),
                "ones": _ONES,
            }
        },
        strategy=st.builds(
            dict,
            sizes=st.lists(st.integers(2, 12_000), min_size=2, max_size=5),
            ones=st.just(_ONES),
        ),
        recorded_examples=0,
        packages=["tmle"],
        r_call="tmle:::.setV(size), and the effective size written out in R",
        python_call="folds_for(effective_size(a)), within pi.tmle(y, a, w, automate=True)",
    ),
    Pair(
        "tmle/defaults",
        calls.tmle_by_default,
        tool("tmle_corrected", "tmle.R", "tmle_defaults.R"),
        {
            "n_missing": Exact("a count"),
            "covariance": Close(
                1e-8, reason="the same fits", scale=lambda r: np.min(np.diag(r["covariance"]))
            ),
            "*": Close(1e-8, 1e-8, reason="the same fits, on outcomes of size 1"),
        },
        cases=lambda: {
            "plain": _analysis(120),
            "surveyed": _analysis(120, 2, surveyed=True, gbound=[0.2, 0.6]),
            "apart": _analysis(150, 3, binary=False, surveyed=True, apart=True),
            "tilt-by-weights": _analysis(120, 4, apart=True, target_gwt=True, unobserved=0.03),
            "seldom-seen": _analysis(150, 5, unobserved=0.5, gbound=0.4, cvqinit=False),
            "linear": _analysis(
                100, 6, binary=False, unobserved=0, fluctuation="linear", gbound=0.3
            ),
            "few-comparators": _analysis(32, 7, **_SPARSE),
            "ten-comparators": _analysis(36, 10, **_SPARSE),
            "eleven-comparators": _analysis(44, 1, **_SPARSE),
        },
        strategy=st.builds(
            _analysis,
            st.integers(120, 200),
            seeds(),
            unobserved=st.sampled_from([0, 0.03, 0.25]),
            **dict.fromkeys(["binary", "surveyed", "apart", "target_gwt"], st.booleans()),
        ),
        recorded_examples=0,
        packages=["tmle"],
        conditions=CONDITIONS,
        benchmarks=[Benchmark(_analysis, (200, 20_000))],
        r_call="tmle(y, a, w, ...), with its variances, ATT and ATC worked out again",
        python_call='pi.tmle(y, a, w, qform="Y ~ A + x", gform="A ~ x", obsweights=weights)',
    ),
]
