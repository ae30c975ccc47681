"""Making data incomplete with ``ampute``, and combining analyses with ``pool``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from pyimpl.estimates import Estimates
from r_reference.pairs import Benchmark, Case, Condition, Dataset, Pair, Values
from r_reference.strategies import SCALINGS, cohort, seeds
from r_reference.suite.common import tool
from r_reference.suite.mice import incomplete
from r_reference.suite.restated import restatable
from r_reference.tolerances import Close, Exact, Tolerance

_TYPES = ["RIGHT", "LEFT", "MID", "TAIL"]


def _amputation(data: pd.DataFrame, seed: int, **options: Any) -> Values:
    stream = pi.RStream(seed)
    amputed = pi.ampute(data, seed=stream, **options)
    return {
        "gaps": amputed.amp.isna().to_numpy() @ 2 ** np.arange(data.shape[1]),
        "pattern": amputed.cand + 1,
        "scores": amputed.scores,
        "prop": amputed.prop,
        "following": stream.runif(1),
    }


def _amputed_counts(data: pd.DataFrame, **options: Any) -> Values:
    return {"gaps": pi.ampute(data, **options).amp.isna().sum().to_numpy()}


def _amputation_cases() -> list[Case]:
    births, small = Dataset("birthwt"), incomplete(1, 40, ["number", "count", "binary"], share=0)
    two = np.array([[0, 1, 1], [1, 0, 0]])
    lone = pd.DataFrame({"a": [0.0] * 7, "b": np.arange(7.0)})
    lone_call = {"data": lone, "freq": np.array([0.85, 0.15]), "seed": 5}
    constant = small.assign(one=1.0, count1=100 * small["count1"])
    calls: dict[str, Values] = {
        "lalonde": {"data": Dataset("lalonde"), "like_r": True},
        "birthwt-mcar": {"data": births, "mech": "MCAR", "prop": 30},
        "birthwt-outcome": {
            "data": births, "mech": "MNAR", "prop": 0.4, "patterns": np.array([0] + [1] * 9),
        },
        **{name.lower(): {"data": small, "type": name, "prop": 0.3} for name in _TYPES},
        "weighted": {
            "data": small, "patterns": two, "freq": np.array([3, 1]), "type": ["TAIL", "LEFT"],
            "weights": np.array([[0, 2, -1], [0.5, 0, 0]]), "std": False,
        },
        "by-cells": {"data": small, "patterns": two, "prop": 0.2, "bycases": False},
        "out-of-reach": {"data": small, "prop": 0.0},
        "constant-column": {"data": constant},
        "constant-column-like-r": {"data": constant, "like_r": True},
        "constant-column-restated": {
            "data": constant, "patterns": np.array([0, 1, 1, 1]),
            "in_r": {"data": constant.assign(one=np.arange(40.0)), "weights": np.c_[0, 1, 1, 0]},
        },
        "labelled-patterns": {
            "data": small, "patterns": pd.DataFrame(two, columns=small.columns).iloc[:, [1, 2, 0]],
            "in_r": {"patterns": two},
        },
        "unused-pattern": {"data": small, "patterns": two, "freq": np.array([1, 1e-9])},
        "nearly-all": {"data": small, "prop": 1.0, "type": "MID"},
        "lone-zero-score": lone_call,
        "lone-zero-score-like-r": {**lone_call, "like_r": True},
    }  # fmt: skip
    return [Case(name, {"seed": 1, **call}) for name, call in calls.items()]


@st.composite
def _amputations(draw: Callable[..., Any]) -> Values:
    others = st.lists(
        st.sampled_from(["number", "count", "binary", "nominal"]), min_size=1, max_size=4
    )
    kinds = ["number", *draw(others)]
    scaling = draw(st.sampled_from(list(SCALINGS)))
    data = incomplete(draw(seeds()), draw(st.integers(6, 60)), kinds, share=0, scaling=scaling)
    random, count = np.random.RandomState(draw(seeds())), draw(st.integers(1, 3))
    mech = draw(st.sampled_from(["MAR", "MNAR", "MCAR"]))
    call = {
        "data": data,
        "seed": draw(seeds()),
        "mech": mech,
        "prop": draw(st.sampled_from([0.5, 0, 1, 25]) | st.floats(0, 1)),
        "std": draw(st.booleans()),
        "like_r": True,
    }
    if draw(st.booleans()):
        zeros = random.randint(1, len(kinds), (count, 1))
        order = random.uniform(size=(count, len(kinds))).argsort(axis=1)
        call |= {"patterns": 1.0 * (order >= zeros), "freq": random.randint(1, 4, count)}
        call["type"] = random.choice(_TYPES, count).tolist()
        if mech != "MCAR" and draw(st.booleans()):
            call["weights"] = random.normal(size=order.shape).round(3)
    return call


def _pooled(
    completed: Sequence[pd.DataFrame], formula: str, family: str, dfcom: Any = None
) -> Values:
    fits = [
        pi.coxph(formula, data) if family == "cox" else pi.glm(formula, data, family=family)
        for data in completed
    ]
    pooled = pi.pool(fits, dfcom=dfcom)
    # R's table keeps a ratio as its log.
    found = pooled.estimates
    unscaled = Estimates(found.names, found.estimate, found.covariance, df=found.df)
    tests = unscaled.tidy().set_index("term").drop(columns="statistic")
    variances = pooled.pooled.set_index("term").drop(columns=["m", "estimate"])
    return dict(tests.items()) | dict(variances.items())


def _imputed_and_pooled(data: pd.DataFrame, seed: int, formula: str, family: str) -> Values:
    return _pooled(list(pi.mice(data, seed=seed)), formula, family)


def _to_analyse(seed: int, n: int) -> Values:
    data = incomplete(seed, n, ["number"] * 3, complete=2)
    return {
        "data": data,
        "seed": seed,
        "formula": "number2 ~ number0 + number1",
        "family": "gaussian",
    }


def _versions(
    seed: int, n: int, m: int, share: float, scaling: str = "standard"
) -> list[pd.DataFrame]:
    """One cohort, in which each version refills a share of x from other rows."""
    data = cohort(seed, n, scaling=scaling)[["y", "score", "time", "treat", "x", "group"]]
    random = np.random.RandomState(seed)
    gaps = np.arange(n) < share * n
    return [data.assign(x=np.where(gaps, random.choice(data["x"], n), data["x"])) for _ in range(m)]


_ANALYSES: list[Values] = [
    {"formula": "score ~ treat + x + group", "family": "gaussian"},
    {"formula": "y ~ treat + x", "family": "binomial"},
    {"formula": "Surv(time, y) ~ treat + x", "family": "cox"},
]
_FIT = "the fits agree to this, and pooling is a few sums"
_POOLED_TOLERANCES: dict[str, Tolerance] = {
    **dict.fromkeys(
        ["estimate", "conf_*"], Close(1e-9, reason=_FIT, scale=lambda r: r["std_error"])
    ),
    "b": Close(1e-9, reason=_FIT, scale=lambda r: r["t"]),
    **dict.fromkeys(["riv", "lambda", "fmi"], Close(1e-9, 1e-9, reason=_FIT)),
    "dfcom": Exact(),
    "df": Close(1e-6, reason="it can grow as 1 / b^2, and b is a difference of near estimates"),
    "p_value": Close(1e-7, reason="a tail area magnifies its statistic's error by the square"),
    "*": Close(1e-9, reason=_FIT),
}


def _pool_cases() -> list[Case]:
    completed, (linear, logistic, _) = _versions(1, 40, 3, 0.3), _ANALYSES
    return [
        *(Case(each["family"], {"completed": completed, **each}) for each in _ANALYSES),
        Case("large-sample", {"completed": completed, **logistic, "dfcom": np.inf}),
        Case("nothing-missing", {"completed": _versions(1, 40, 2, 0), **linear}),
        Case("aliased", {"completed": completed, **linear, "formula": "score ~ x + I(2 * x)"}),
    ]


_PAIRS = [
    Pair(
        "mice/ampute",
        _amputation,
        tool("amputation", "mice.R"),
        {
            "scores": Close(1e-11, 1e-11, reason="centring a calendar year costs three digits"),
            "prop": Close(1e-15, reason="a sum of a few ratios"),
            "*": Exact(),
        },
        cases=_amputation_cases,
        strategy=_amputations(),
        recorded_examples=6,
        packages=["mice"],
        conditions={
            "made numeric": Condition(r="Data is made numeric", one_sided="it is documented"),
            "unused pattern": Condition(r="No records are assigned", python="no row was assigned"),
            "equal scores": Condition(r="only 1 candidate|are the same", python="score the same"),
            "out of reach": Condition(r="is too (small|large);", python="out of reach"),
        },
        benchmarks=[
            Benchmark(
                lambda n: {"data": incomplete(1, n, ["number"] * 8, share=0), "seed": 1},
                [200, 100_000],
                python=_amputed_counts,
                r=tool("amputed_counts", "mice.R"),
            )
        ],
        r_call='set.seed(1); mice::ampute(data, prop = 0.3, mech = "MNAR")$amp',
        python_call='pi.ampute(data, prop=0.3, mech="MNAR", seed=1).amp',
    ),
    Pair(
        "mice/pool",
        _pooled,
        tool("fit_and_pool", "mice.R"),
        _POOLED_TOLERANCES,
        cases=_pool_cases,
        strategy=st.builds(
            lambda completed, analysis, dfcom: {"completed": completed, **analysis, "dfcom": dfcom},
            st.builds(
                _versions,
                seeds(),
                st.integers(50, 80),
                st.integers(2, 4),
                st.sampled_from([0.1, 0.5, 0]),
                st.sampled_from(list(SCALINGS)),
            ),
            st.sampled_from(_ANALYSES),
            st.sampled_from([None, None, 5, np.inf]),
        ),
        recorded_examples=3,
        packages=["mice", "survival"],
        conditions={"large sample": Condition(r="Large sample", one_sided="dfcom shows it")},
        benchmarks=[
            Benchmark(
                lambda n: {"completed": _versions(1, n, 5, 0.2), **_ANALYSES[1]}, [200, 20_000]
            )
        ],
        r_call="summary(mice::pool(fits), conf.int = TRUE)",
        python_call="pi.pool(fits).tidy()",
    ),
    Pair(
        "mice/analysis",
        _imputed_and_pooled,
        tool("impute_and_pool", "mice.R"),
        _POOLED_TOLERANCES,
        cases=[
            Case(name, {"data": Dataset(name), "seed": 1, "formula": formula, "family": "gaussian"})
            for name, formula in (
                ("nhanes2", "chl ~ age + bmi"),
                ("airquality", "Ozone ~ Wind + Temp"),
            )
        ],
        strategy=st.builds(
            _to_analyse,
            seeds(),
            st.integers(30, 60),
        ),
        recorded_examples=2,
        benchmarks=[Benchmark(partial(_to_analyse, 1), [200, 20_000])],
        packages=["mice"],
        r_call="mice::pool(with(mice::mice(data, seed = 1), lm(y ~ x)))",
        python_call='pi.pool(pi.lm("y ~ x", each) for each in pi.mice(data, seed=1))',
    ),
]
PAIRS = [restatable(pair) for pair in _PAIRS]
