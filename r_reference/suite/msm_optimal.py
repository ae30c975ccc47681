"""Optimal weights against CVXR's solvers, and within groups against their closed form."""

from __future__ import annotations

from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool


def _optimal(weights: Any, xi: float, method: str = "projection", **for_solver: Any) -> Values:
    return {"weights": pi.optimal_weights(weights, xi=xi, method=method)}


def _weights(seed: int, n: int, spread: float = 0.5, decimals: int = 4) -> Any:
    return np.round(np.random.RandomState(seed).lognormal(0, spread, n), decimals)


def _optimal_calls(solver: str, **options: Any) -> Any:
    weights = st.builds(
        _weights, seeds(), st.integers(5, 40), st.sampled_from([0.2, 1.0]), st.sampled_from([1, 4])
    )
    return st.fixed_dictionaries({"weights": weights, "solver": st.just(solver), **options})


def _optimal_cases(solver: str) -> list[Case]:
    call = {"weights": _weights(1, 200), "xi": 0.001, "solver": solver}
    return [
        Case("eleven", call | {"weights": _weights(1, 11, 1.0)}),
        Case("two-hundred", call),
        Case("deciles", call | {"method": "deciles"}),
        Case("loose", call | {"weights": _weights(2, 11), "xi": 1.0}),
        Case("not-binding", call | {"weights": _weights(2, 11), "xi": 100.0}),
    ]


def _misses_constraint(call: Values, r: Values) -> bool:
    """Whether R's solution is outside the constraint, or inside one that must bind."""
    weights, share = call["weights"], r["spread"] / call["xi"]
    binds = call.get("method") != "deciles" and len(weights) * np.var(weights) > call["xi"]
    return bool(share > 1.001 or (binds and share < 0.999))


_SOLVER_REPORT = ["status", "spread"]
# The objective is flat along the constraint: a gap g leaves the weights free by √(2 g √ξ), and
# g is relative once the objective passes 1. At ECOS's default of 1e-8, which the named cases keep,
# the largest error in 3,600 random problems was 1.1e-4. At this gap it was 1.8e-6.
_ECOS_GAP = 1e-12


def _pooled_ranks(logs: Any, times: int, ranks: Any) -> Values:
    """Each subject keeps one weight through all the risk sets."""
    from pyimpl.msm.paths import Stretches
    from pyimpl.msm.tempering import _order_statistics

    rows = np.arange(len(logs))
    first, last = np.zeros_like(rows), np.full_like(rows, times)
    stretches = Stretches(np.zeros(times), np.ones((1, times)), rows, first, last, logs[None])
    return {"logs": _order_statistics(stretches, np.asarray(ranks, np.int64))}


def _to_rank(seed: int, decimals: int) -> Values:
    logs = np.random.RandomState(seed).normal(size=200).round(decimals)
    return {"logs": logs, "times": 6000, "ranks": np.arange(0.0, 1_200_000, 5999)}


def _grouped(seed: int, n: int, **options: Any) -> Values:
    by = np.random.RandomState(seed).randint(0, max(n // 20, 1), n)
    return {"weights": _weights(seed, n), "by": by, **options}


PAIRS = [
    Pair(
        "optimal-weights/ecos",
        _optimal,
        tool("solve_for_weights", "cvxr.R"),
        {
            "weights": Close(
                0,
                1e-4,
                reason="ECOS's gap in the objective, at most 1e-8, leaves its root in the weights",
            )
        },
        cases=lambda: _optimal_cases("ECOS"),
        strategy=_optimal_calls(
            "ECOS",
            xi=st.sampled_from([0.001, 0.1, 5.0]),
            method=st.sampled_from(["projection", "deciles"]),
            abstol=st.just(_ECOS_GAP),
            reltol=st.just(_ECOS_GAP),
        ),
        packages=["CVXR"],
        context=_SOLVER_REPORT,
        benchmarks=[
            Benchmark(
                lambda size: {
                    "weights": _weights(5, size),
                    "xi": 0.001,
                    "solver": "ECOS",
                    "squared": False,
                },
                [100, 10_000],
                target=1000,
                label="the constraint as a norm, since ECOS misses its square at this size",
            )
        ],
        r_call="solve(Problem(Minimize(p_norm(w - u, 2)), list(sum_squares(u - mean(w)) <= xi, "
        'u >= 0)), solver = "ECOS")',
        python_call="pi.optimal_weights(w, xi=0.001)",
    ),
    Pair(
        "optimal-weights/scs",
        _optimal,
        tool("solve_for_weights", "cvxr.R"),
        {
            "weights": Close(
                1e-3, 1e-3, reason="SCS is a first-order method, which ends at residuals of 1e-4"
            )
        },
        cases=lambda: _optimal_cases("SCS"),
        strategy=_optimal_calls("SCS", xi=st.sampled_from([0.001, 0.1, 5.0])),
        packages=["CVXR"],
        context=_SOLVER_REPORT,
        situations={"SCS misses the constraint": _misses_constraint},
        r_call="solve(Problem(Minimize(p_norm(w - u, 2)), list(sum_squares(u - mean(w)) <= xi, "
        'u >= 0)), solver = "SCS")',
        python_call="pi.optimal_weights(w, xi=0.001)",
    ),
    Pair(
        "optimal-weights/pooled-ranks",
        _pooled_ranks,
        "list(logs = sort(rep(logs, times))[ranks + 1])",
        Exact("values are chosen, not computed"),
        cases=lambda: {"tied": _to_rank(1, 1), "distinct": _to_rank(2, 4)},
        strategy=st.builds(_to_rank, seeds(), st.integers(0, 4)),
        recorded_examples=0,
        r_call="sort(weights)[ranks], over more than a million weights",
        python_call='the deciles within pi.msm_coxph(rows, confounders="x", weighting="truncated")',
    ),
    Pair(
        "optimal-weights/grouped",
        lambda **call: {"weights": pi.optimal_weights(**call)},
        tool("grouped_weights", "point_process.R"),
        Close(1e-13, reason="a closed form"),
        cases=lambda: {
            "defaults": _grouped(1, 60),
            "partly-binding": _grouped(2, 80, xi=5.0),
            "deciles": _grouped(3, 60, xi=0.5, method="deciles"),
        },
        strategy=st.builds(
            _grouped,
            seeds(),
            st.integers(2, 80),
            xi=st.sampled_from([0.001, 5.0]),
            method=st.sampled_from(["projection", "deciles"]),
        ),
        recorded_examples=0,
        benchmarks=[
            Benchmark(lambda n: _grouped(1, n), [200, 200_000]),
            Benchmark(lambda n: _grouped(1, n, method="deciles"), [200, 200_000], label="deciles"),
        ],
        r_call="ave(w, group, FUN = function(w) mean(w) + shrinkage(w) * (w - mean(w)))",
        python_call="pi.optimal_weights(w, by=group)",
    ),
]
