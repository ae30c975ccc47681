"""A weighted sample's balance, Table 1 as it is printed, and SMDs from printed figures."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Exact, Pair
from r_reference.strategies import cohort, seeds
from r_reference.suite.common import tool
from r_reference.suite.matchit_cases import SCORE, studied
from r_reference.suite.matchit_inputs import Inputs, registry, some, study, timed

_FILES = ("survey.R", "balance_tables.R")


def weighted_balance(formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    sample = pi.propensity_weights(formula, data, **options)
    s, table = sample.summary(), sample.table_one().after
    assert table is not None
    smd = table["smd"][~table["variable"].duplicated()].to_numpy()[1:]
    return {"sum_all": s.sum_all, "sum_matched": s.sum_across, "nn": s.nn, "smd": smd}


def printed_table(data: pd.DataFrame, digits: int | None = None, **options: Any) -> Inputs:
    table = pi.table_one(data, treatment="treat", weights="w", **options)
    printed = table.formatted() if digits is None else table.formatted(digits)
    return {str(name): column.tolist() for name, column in printed.items()}


def printed_differences(means: Any, sds: Any, proportions: Any, **counts: Any) -> Inputs:
    return {
        "means": pi.smd_from_means(means[0], sds[0], means[1], sds[1]),
        "proportions": pi.smd_from_proportions(*proportions),
        "counts": pi.smd_from_counts(**counts),
    }


def _to_print(seed: int, *more: str, **shape: Any) -> pd.DataFrame:
    return cohort(seed, 50, **shape)[["treat", "age", "group", "y", "w", *more]]


def _printing_cases() -> list[Case]:
    gappy = _to_print(2, "x", "z", "time", missing=True, ties=True, weighting="skewed")
    gappy["y"] = gappy["y"].mask(gappy.index % 17 == 0)
    text = gappy.assign(group=gappy["group"].astype(object))
    return [
        Case("defaults", {"data": _to_print(1, "flag", weighting="counts")}),
        Case("options", {"data": text, "factors": ["z"], "s_weights": "time", "digits": 6}),
    ]


def _figures(seed: int, **fixed: Any) -> Inputs:
    random = np.random.RandomState(seed)
    figures = dict(zip(("means", "sds", "proportions"), random.rand(3, 2).round(3), strict=True))
    figures |= dict(zip(("counts1", "counts0"), random.randint(1, 90, (2, 4)) * 1.0, strict=True))
    return figures | {name: np.array(values, float) for name, values in fixed.items()}


def _gappy_registry(n: int) -> Inputs:
    data = registry(n, 3).assign(w=1.0 + np.arange(n) % 7)
    return {"data": data.assign(x1=data["x1"].mask(data.index % 9 == 0))}


PAIRS = [
    Pair(
        "propensity/balance",
        weighted_balance,
        tool("weighted_balance", *_FILES),
        {"*": Close(1e-9, 1e-11, reason="the scores are glm's; a gap can be rounding alone")},
        cases=[
            studied("defaults", "treat ~ x + group"),
            studied("sampled", estimand="ATT", s_weights="w", distance=SCORE, discard="both"),
        ],
        strategy=st.fixed_dictionaries(
            {
                "formula": st.just("treat ~ age + x"),
                "data": st.builds(study, seeds(), st.just(70), weighting=st.just("fractions")),
                "options": some(estimand=["ATT", "ATC", "ATM"], s_weights=["w"], trim=[0.9]),
            }
        ),
        recorded_examples=1,
        packages=["MatchIt", "survey"],
        benchmarks=[Benchmark(timed(3), [200, 20_000])],
        r_call="matched$weights <- weights; summary(matched)",
        python_call="weighted.summary()",
    ),
    Pair(
        "propensity/printed-table",
        printed_table,
        tool("printed_table", *_FILES),
        Exact(),
        cases=_printing_cases,
        # At so many digits, no mean of these whole numbers lies halfway between two printed values.
        strategy=st.builds(
            lambda seed: {"data": _to_print(seed, weighting="counts"), "digits": 8}, seeds()
        ),
        recorded_examples=1,
        packages=["survey"],
        benchmarks=[Benchmark(_gappy_registry, [200, 20_000], label="missing values")],
        r_call='sprintf("%.1f (%.1f)", svymean(~age, design), sqrt(svyvar(~age, design)))',
        python_call='pi.table_one(data, treatment="treat", weights="w").formatted()',
    ),
    Pair(
        "propensity/differences",
        printed_differences,
        tool("printed_differences", *_FILES),
        Close(1e-12, reason="R solves a system where the port has a closed form"),
        cases=lambda: [
            Case("no-spread", _figures(1, sds=[0, 0], proportions=[1, 1])),
            Case("empty-levels", _figures(2, counts1=[5, 0, 0, 9], counts0=[7, 0, 2, 1])),
        ],
        strategy=st.builds(_figures, seeds()),
        recorded_examples=2,
        r_call="abs(mean1 - mean0) / sqrt((sd1^2 + sd0^2) / 2)",
        python_call="pi.smd_from_means(mean1, sd1, mean0, sd0)",
    ),
]
