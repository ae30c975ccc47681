"""The bootstrap, against a loop over R's ``sample`` and ``glm``."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Dataset, Pair, Values
from r_reference.strategies import cohorts, seeds, wide_cohort
from r_reference.suite.common import tool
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


PAIRS = [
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
                [500, 20_000],
            )
        ],
        r_call="replicate(500, coef(glm(y ~ x, binomial, data[sample(n, replace = TRUE), ])))",
        python_call='pi.bootstrap(lambda rows: pi.glm("y ~ x", rows, family="binomial"), data)',
    )
]
