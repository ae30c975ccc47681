"""The L-table, exact and as published, against the same steps in R."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Dataset, Pair
from r_reference.pairs import Values
from r_reference.strategies import cohorts, seeds, wide_cohort
from r_reference.suite.common import tool

_EXAMPLE = {"estimate": 0.759, "p_treatment": 0.457, "p_outcome": 0.251}
_COMMON = {"estimate": 0.2, "p_treatment": 0.8, "p_outcome": 0.7, "model": "logistic"}
_CENTRE = {"rho_yt": -0.047, "rho_yu": 0.062, "rho_tu": 0.625}
_PAPER_GRID = _CENTRE | {
    "span": 0.3,
    "step": 0.05,
    "replicates": 100,
    "n": 1000,
    "window": 0.1,
    "nodes": 40,
}
_SMALL = {"span": 0.1, "step": 0.1, "replicates": 1, "n": 300, "window": 5.0, "nodes": 8}


def _published(estimate: float, grid: Values, **options: Any) -> Values:
    """Settings at the paper's values are left to the worked example's grid."""
    from pyimpl.studies.l_table import GRID

    changed = {name: value for name, value in grid.items() if value != _PAPER_GRID[name]}
    found = pi.l_table(estimate, as_published=True, grid=replace(GRID, **changed), **options)
    return {
        "simulated": found.simulated,
        "rho_tu": found.rho_tu,
        "rho_yu": found.rho_yu,
        "table": found.table.to_numpy(),
        "framed": found.evaluate([found.rho_tu.mean()], [found.rho_yu.mean()]).item(),
    }


def _drawn_grid(seed: int, labels: str) -> Values:
    random = np.random.RandomState(seed)
    centre = dict(zip(_CENTRE, random.uniform([-0.3, -0.4, -0.65], [0.3, 0.4, 0.65]), strict=True))
    shares = dict(zip(["p_treatment", "p_outcome"], random.uniform(0.2, 0.8, 2), strict=True))
    return {"estimate": 1.0, **shares, "labels": labels, "grid": centre | _SMALL, "seed": seed}


def paper_grid(**changes: float | None) -> Values:
    return {**_EXAMPLE, "labels": "biserial", "grid": _PAPER_GRID | changes, "seed": 1}


def _keeps_few(call: Values, r: Values) -> bool:
    kept = abs(r["simulated"]["crude"] - call["estimate"]) <= call["grid"]["window"]
    return bool(kept.sum() < 10)


def _exact(estimate: float, rho_tu: float, rho_yu: float, **options: Any) -> Values:
    found = pi.l_table(estimate, **options)
    return {"rho_yt": found.rho_yt, "adjusted": found.locate(rho_tu=rho_tu, rho_yu=rho_yu).estimate}


def _drawn_exact(seed: int, model: str, rho_tu: int, rho_yu: int) -> Values:
    random = np.random.RandomState(seed)
    p_treatment, p_outcome = random.uniform([0.15, 0.05], [0.85, 0.6])
    size = random.uniform(-1, 1)
    estimate = {"logistic": np.exp(size), "probit": size / 2, "linear": size * p_outcome / 2}[model]
    shares = {"p_treatment": p_treatment, "p_outcome": p_outcome}
    return {
        "estimate": estimate,
        **shares,
        "model": model,
        "rho_tu": rho_tu / 100,
        "rho_yu": rho_yu / 100,
    }


def _odds_ratios(formula: str, data: Any, outcome: str) -> Values:
    rows = pi.confounding_analysis(formula, data, outcomes=outcome, rho_tu=0.2, rho_yu=0.2).tidy()
    crude, weighted, _ = rows[["estimate", "conf_low", "conf_high"]].to_numpy()
    return {"crude": crude, "weighted": weighted}


def _has_all_cells(data: Any) -> bool:
    return len(data.groupby(["treat", "y"])) == 4


def _wide(n: int) -> Values:
    data = wide_cohort(n)
    formula = "y ~ " + " + ".join(data.columns[2:])
    return {
        "formula": formula,
        "data": data.assign(event=(data["score"] > 0) * 1.0),
        "outcome": "event",
    }


_FITTED = Condition(
    r="fitted probabilities numerically|did not converge",
    one_sided="about single simulated samples, whose odds ratios are compared",
)

PAIRS = [
    Pair(
        "ltable/exact",
        _exact,
        tool("exact_l_table", "l_table.R"),
        {
            "rho_yt": Close(1e-12, reason="the root of one smooth equation", scale=lambda _: 1),
            "adjusted": Close(
                1e-6,
                reason="R's glm stops on the deviance, which leaves a probit half its digits",
                scale=lambda _: 1,
            ),
        },
        cases=[
            Case(name, {**_EXAMPLE, "model": "logistic", "rho_tu": tu, "rho_yu": yu})
            for name, tu, yu in [
                ("paper", 0.586, 0.055),
                ("near-one", 0.99, -0.1),
                ("outcome-near-one", -0.1, 0.99),
                ("barely-feasible", 0.4, -0.951),
                ("infeasible", 0.9, 0.9),
            ]
        ]
        + [Case("common-and-protective", _COMMON | {"rho_tu": 0.3, "rho_yu": -0.5})],
        strategy=st.builds(
            _drawn_exact,
            seeds(),
            st.sampled_from(["logistic", "probit", "linear"]),
            st.integers(-99, 99),
            st.integers(-80, 80),
        ),
        conditions={"infeasible": Condition(r="not a correlation matrix", python="is infeasible")},
        r_call="glm(y ~ t + u, quasibinomial, weights = cell_chances)",
        python_call="pi.l_table(0.76, ...).locate(rho_tu=0.6, rho_yu=0.1)",
    ),
    Pair(
        "ltable/as-published",
        _published,
        tool("published_l_table", "l_table.R"),
        Close(
            1e-9,
            reason="the same draws and iterations, summed in another order",
            scale=lambda _: 0.1,
        ),
        cases=[
            Case("paper-coarse", paper_grid(step=0.15, replicates=3, nodes=10)),
            Case("paper-nodes", paper_grid(span=0.1, replicates=2, rho_yt=None)),
            Case("nine-points", paper_grid(span=0.05, n=200, nodes=10)),
        ],
        strategy=st.builds(_drawn_grid, seeds(), st.sampled_from(["biserial", "point-biserial"])),
        recorded_examples=3,
        packages=["MASS", "polycor", "akima"],
        conditions={"fitted": _FITTED},
        situations={"under ten points": _keeps_few},
        benchmarks=[
            Benchmark(
                lambda replicates: paper_grid(replicates=replicates),
                [100],
                target=100,
                r_size=2,
                label="samples a matrix",
            )
        ],
        r_call="MASS::mvrnorm, glm, polycor::polyserial, akima::interp",
        python_call="pi.l_table(0.76, ..., as_published=True, grid=pi.LTableGrid(...), seed=1)",
    ),
    Pair(
        "ltable/odds-ratios",
        _odds_ratios,
        tool("weighted_odds_ratios", "l_table.R"),
        Close(1e-9, reason="the same iterations, summed in another order"),
        cases=[
            Case(
                "birthwt",
                {
                    "formula": "smoke ~ age + lwt + factor(race)",
                    "data": Dataset("birthwt"),
                    "outcome": "low",
                },
            )
        ],
        strategy=st.fixed_dictionaries(
            {
                "formula": st.just("treat ~ x + z + age"),
                "data": cohorts(100, 200, missing=False)
                .filter(_has_all_cells)
                .map(lambda data: data[["y", "treat", "x", "z", "age"]]),
                "outcome": st.just("y"),
            }
        ),
        recorded_examples=3,
        packages=["survey"],
        benchmarks=[Benchmark(_wide, [200, 200_000])],
        r_call="svyglm(y ~ treat, svydesign(~1, weights = ~w, data = d), quasibinomial())",
        python_call='pi.confounding_analysis("treat ~ x", d, outcomes="y", rho_tu=0.2, rho_yu=0.2)',
    ),
]
