"""psych's tetrachoric on shares, tables and columns of items, stopping where R's search does."""

from __future__ import annotations

from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Close, Condition, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds


def _correlations(x: Any) -> Values:
    if np.size(x) <= 4:
        return {"rho": pi.tetrachoric(x, like_r=True).estimate}
    return {"rho": pi.tetrachoric_matrix(x, like_r=True).to_numpy()}


def binary_items(
    seed: int, n: int, missing: float, loading: float = 0.7, columns: int = 3
) -> Values:
    random = np.random.RandomState(seed)
    latent = loading * random.normal(size=(n, 1)) + random.normal(size=(n, columns))
    items = latent > random.uniform(-0.4, 0.4, columns)
    return {"x": np.where(random.uniform(size=items.shape) < missing, np.nan, items)}


PAIRS = [
    Pair(
        "psych/tetrachoric",
        _correlations,
        "options(mc.cores = 1); list(rho = unname(psych::tetrachoric(x)$rho))",
        Close(1e-9, reason="the same search, on nearly the same cell chances", scale=lambda _: 1),
        cases=lambda: {
            "shares": {"x": np.array([0.2, 0.15, 0.1])},
            "cells": {"x": np.array([40.0, 20, 0, 30])},
            "items": binary_items(1, 60, 0),
            "items-with-gaps": binary_items(2, 60, 0.2),
            "smoothed": binary_items(3, 25, 0.1, loading=1.5, columns=7),
        },
        strategy=st.builds(binary_items, seeds(), st.integers(80, 150), st.sampled_from([0, 0.1])),
        recorded_examples=1,
        packages=["psych"],
        conditions={"smoothing": Condition(r="smoothing was done", python="is smoothed")},
        benchmarks=[
            Benchmark(lambda n: binary_items(1, n, 0, columns=5), [200, 100_000]),
            Benchmark(lambda n: binary_items(1, n, 0.1, columns=40), [200, 2000], label="wide"),
        ],
        r_call="psych::tetrachoric(items)$rho",
        python_call="pi.tetrachoric_matrix(items, like_r=True)",
    )
]
