"""The bootstrap, against a loop over R's ``sample`` and ``glm``."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Condition, Dataset, Pair, Values
from r_reference.strategies import cohorts, seeds, wide_cohort
from r_reference.suite.common import as_polars, tool
from r_reference.tolerances import Close

_REASON = "the same resamples, and the same iterations in each"
_LIMIT = Close(1e-8, reason=_REASON, scale=lambda r: r["std_error"])


def _bootstrap(formula: str, data: Any, family: str, **options: Any) -> Values:
    result = pi.bootstrap(partial(pi.glm, formula, family=family), data, **options)
    limits = result.percentile().set_index("term")
    return {
        "std_error": result.tidy().set_index("term")["std_error"],
        "correlation": np.corrcoef(result.draws().T),
        "conf_low": limits["conf_low"],
        "conf_high": limits["conf_high"],
    }


def _call(
    formula: str, data: Any, family: str, seed: int, replicates: int, cluster: str | None = None
) -> Values:
    model = {"formula": formula, "data": data, "family": family}
    return model | {"replicates": replicates, "seed": seed, "cluster": cluster}


def _clustered(n: int) -> Values:
    data = wide_cohort(n, 4).assign(site=np.arange(n) % (n // 10))
    return _call("score ~ x1 + x2 + x3 + x4", data, "gaussian", 1, 30, "site")


def _statistics(data: Any, level: float, **options: Any) -> Values:
    def statistic(rows: pd.DataFrame) -> Values:
        x = rows["x"].to_numpy()
        ratio = pi.Estimates(["ratio"], [np.log(x @ x / len(x))], [[1.0]], scale="log")
        return {
            "mean": x.mean(),
            "ratio": ratio,
            "median": np.median(x) if x.max() == top else np.nan,
        }

    top = data["x"].max()
    result = pi.bootstrap(statistic, data, **options)
    tables = result.tidy(level), result.percentile(level)
    limits = [table[end] for table in tables for end in ("conf_low", "conf_high")]
    return {"covariance": result.estimates.covariance, "limits": np.column_stack(limits)}


def _sample(seed: int, level: float, cluster: str | None = None) -> Values:
    x = np.random.RandomState(seed).permutation(30) ** 2 / 64
    data = pd.DataFrame({"x": x, "site": np.sqrt(np.arange(30)).astype(int)})
    return {"data": data, "replicates": 30, "seed": seed, "level": level, "cluster": cluster}


PAIRS = [
    Pair(
        "bootstrap/statistics",
        _statistics,
        tool("bootstrap_statistics", "bootstrap.R"),
        Close(1e-11, 1e-11, reason="the same resamples, summed in another order"),
        cases=lambda: {"rows": _sample(1, 0.8), "clusters": _sample(2, 0.9, "site")},
        strategy=st.builds(_sample, seeds(), st.just(0.95), st.sampled_from([None, "site"])),
        recorded_examples=0,
        conditions={"failures": Condition(r="failed resamples", python="failed resamples")},
        r_call="apply(draws, 2, quantile, c(0.1, 0.9), na.rm = TRUE)",
        python_call="pi.bootstrap(statistic, data, seed=1).percentile(0.8)",
    ),
    Pair(
        "bootstrap/glm",
        _bootstrap,
        tool("bootstrap_glm", "bootstrap.R"),
        {
            "std_error": Close(1e-8, reason=_REASON),
            "correlation": Close(0, 1e-8, reason=_REASON),
            "conf_*": _LIMIT,
        },
        cases=[
            Case("birthwt", _call("low ~ smoke + lwt", Dataset("birthwt"), "binomial", 1, 40)),
            Case(
                "airquality-by-day",
                _call("Ozone ~ Temp + Wind", Dataset("airquality"), "gaussian", 2, 40, "Day"),
            ),
        ],
        strategy=st.builds(
            _call,
            st.sampled_from(["score ~ treat + x", "score ~ age + z * x"]),
            cohorts(60, 90),
            st.just("gaussian"),
            seeds(),
            st.integers(3, 10),
            st.sampled_from([None, "site"]),
        ),
        recorded_examples=4,
        benchmarks=[
            Benchmark(
                lambda n: _call("y ~ x1 + x2 + x3 + x4", wide_cohort(n, 4), "binomial", 1, 30),
                [200, 20_000],
            ),
            Benchmark(_clustered, [200, 20_000], label="many clusters"),
            Benchmark(_clustered, [200, 20_000], label="polars", prepare=as_polars),
        ],
        r_call="replicate(500, coef(glm(y ~ x, binomial, data[sample(n, replace = TRUE), ])))",
        python_call='pi.bootstrap(lambda rows: pi.glm("y ~ x", rows, family="binomial"), data)',
    ),
]
