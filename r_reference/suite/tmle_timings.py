"""Benchmarks of ``tmle`` and ``super_learner``: the paper's data, and data of other shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from r_reference import Benchmark
from r_reference.pairs import Values
from r_reference.strategies import wide_cohort
from r_reference.suite import tmle_calls as calls
from r_reference.suite.common import as_polars, tool

PAPER_FORMULAS: dict[str, Any] = {
    "qform": "Y ~ A + W3 + W4",
    "gform": "A ~ W2 + W6",
    "g_deltaform": "Delta ~ A + W2 + W3 + W4 + W6",
}


def papers_data(n: int, **options: Any) -> Values:
    """A fifth of the outcomes are missing."""
    from pyimpl.rng.stream import RStream
    from pyimpl.studies.tmle_study import COVARIATES, Scenario

    data = Scenario(n, 0.2).draw(RStream(1))
    data["seen"] = data["Y"].notna() * 1.0
    columns = {"y": "Y", "a": "Z", "delta": "seen"}
    return calls.inputs(data, COVARIATES, columns, family="binomial", **options)


def shaped_cohort(shape: str, n: int) -> tuple[pd.DataFrame, list[str]]:
    """Outcomes ``y`` and ``score``, a treatment ``a``, and the names of the covariates."""
    data, random = wide_cohort(n, 100 if shape == "wide" else 6), np.random.RandomState(2)
    covariates = [name for name in data.columns if name.startswith("x")]
    data = data.assign(a=1.0 * (random.logistic(size=n) < 0.5 * data["x1"]))
    if shape == "ties":
        data[covariates] = data[covariates].round() + 0.0
    if shape == "rare outcome":
        data["y"] = 1.0 * (random.logistic(size=n) < 0.5 * data["x1"] - 4)
    if shape == "many levels":
        codes = random.permutation(np.arange(n) % 200)
        data["site"] = pd.Categorical.from_codes(codes, [f"s{code:03}" for code in range(200)])
        data["score"] += np.sin(codes)
        covariates.append("site")
    return data, covariates


def _shaped(shape: str, n: int, columns: Values, **options: Any) -> Values:
    return calls.inputs(*shaped_cohort(shape, n), columns, family="binomial", **options)


def by_shape(
    make: Callable[..., Benchmark],
    sizes: Mapping[str, Sequence[int]],
    columns: Values,
    **options: Any,
) -> list[Benchmark]:
    """One benchmark for each shape that has ``sizes``."""
    return [
        make(
            partial(_shaped, shape, columns=columns, **options),
            counts,
            label=shape,
            **({"prepare": as_polars} if shape == "polars" else {}),
        )
        for shape, counts in sizes.items()
    ]


of_tmle = partial(
    Benchmark, python=partial(calls.tmle_estimates, like_r=True), r=tool("tmle_estimates", "tmle.R")
)


def on_papers_data(
    label: str, sizes: Sequence[int], target: float = 3, **options: Any
) -> Benchmark:
    return of_tmle(partial(papers_data, **options), sizes, target=target, label=label)
