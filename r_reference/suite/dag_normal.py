"""Correlated normal nodes against mvtnorm, which simcausal calls for them."""

from __future__ import annotations

from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Close, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds

_IN_R = """
set.seed(seed)
left <- rbinom(n, 1, 0.2) == 0
draws <- matrix(NA_real_, n, length(mean) + 1)
draws[left, ] <- cbind(mvtnorm::rmvnorm(sum(left), mean, sigma), runif(sum(left)))
list(draws = draws)
"""


def _draws(seed: int, n: int, mean: Any, sigma: Any) -> Values:
    """Some subjects leave before the nodes are drawn, and one more node follows them."""
    names = [f"X{j}" for j in range(len(mean))]
    together = pi.normal_nodes(names, mean=list(mean) if mean.any() else None, sigma=sigma)
    dag = pi.DAG([pi.node("C", "rbern", prob=0.2, efu=True), together, pi.node("U", "runif")])
    return {"draws": pi.sim(dag, n, rndseed=seed).iloc[:, 2:].to_numpy()}


def _inputs(seed: int, size: int) -> dict[str, Any]:
    random = np.random.RandomState(seed)
    root = random.randint(-4, 5, (size, size)) / 4
    sigma = root @ root.T + np.eye(size) / 8
    return {"seed": seed % 1000, "n": 20, "mean": np.arange(size) / 2, "sigma": sigma}


PAIRS = [
    Pair(
        "dag/normal-nodes",
        _draws,
        _IN_R,
        Close(1e-12, 1e-12, reason="the same normals, times a root from another decomposition"),
        cases=lambda: {"three": _inputs(1, 3), "centred": _inputs(2, 2) | {"mean": np.zeros(2)}},
        strategy=st.builds(_inputs, seeds(), st.integers(2, 5)),
        recorded_examples=1,
        packages=["mvtnorm"],
        benchmarks=[Benchmark(lambda n: _inputs(1, 5) | {"n": n}, [200, 500_000])],
        r_call='node(c("X1", "X2"), distr = "mvtnorm::rmvnorm", asis.params = list(sigma = "S"))',
        python_call='pi.normal_nodes(["X1", "X2"], sigma=S)',
    )
]
