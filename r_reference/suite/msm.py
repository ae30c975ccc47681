"""The marginal structural pipeline against survival and nnet, and optimal weights against CVXR."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool
from r_reference.suite.cox import hazard_ratio_table

_TOOLS = ("nnet.R", "point_process.R")


def histories(
    seed: int,
    n: int = 50,
    *,
    doses: int = 2,
    tied: bool = False,
    late_entry: bool = False,
    pauses: bool = False,
) -> pd.DataFrame:
    """Rows with about three visits a subject, a continuous confounder z, and age and sex.

    ``tied`` counts time in quarters; ``pauses`` takes some rows out of the outcome's risk sets.
    """
    rows = pi.simulate_point_process(
        n,
        eta=[-1.1, 0.5, *[0.2] * doses],
        phi0=[0.0] * doses,
        phi1=[0.5] * doses,
        zeta=[-1.0, *[0.1] * doses],
        theta=[0.0, *[-0.1] * doses, 0.5],
        seed=seed,
    )
    random, subject = np.random.RandomState(seed), rows["id"].to_numpy() - 1
    per_unit = 4 if tied else 1024
    length = np.ceil((rows["stop"] - rows["start"]) * per_unit)
    entry = late_entry * random.randint(0, 2 * per_unit, n)[subject]
    stop = length.groupby(subject).cumsum() + entry
    rows = rows.assign(
        start=(stop - length) / per_unit,
        stop=stop / per_unit,
        z=np.round(random.normal(size=len(rows)), 2),
        age=random.randint(40, 80, n)[subject],
        sex=pd.Categorical.from_codes(subject % 2, ["female", "male"]),
    )
    if pauses:
        rows["at_risk"] = np.maximum(rows["event"], random.uniform(size=len(rows)) < 0.8)
    return rows


def _pipeline(rows: Any, **options: Any) -> Values:
    fit = pi.msm_coxph(rows, **options)
    return {**hazard_ratio_table(fit), "mean_weights": fit.mean_weights}


@st.composite
def _pipeline_calls(draw: Any) -> Values:
    shape = {name: draw(st.booleans()) for name in ("tied", "late_entry", "pauses")}
    doses = draw(st.integers(1, 3))
    call = {
        "rows": histories(draw(seeds()), draw(st.integers(45, 60)), doses=doses, **shape),
        "confounders": draw(st.sampled_from(["x", "x + z", "x * z"])),
        "baseline": draw(st.sampled_from([None, "sex", "age + sex"])),
        "latency": draw(st.sampled_from([0.0, 0.25, 0.6])),
        "weighting": draw(st.sampled_from(["stabilized", "truncated", "projected", "none"])),
        "dose_terms": draw(st.sampled_from([None, "ns(stop, df = 2)"])),
        "as_published": draw(st.booleans()),
    }
    if call["weighting"] in ("truncated", "projected"):
        call |= {"xi": draw(st.sampled_from([0.001, 1.0])), "per_risk_set": draw(st.booleans())}
    return call


def _pipeline_cases() -> list[Case]:
    paper = {"rows": pi.simulate_point_process(120, seed=1), "confounders": "x"}
    mixed = {
        "rows": histories(1, doses=3, tied=True, late_entry=True, pauses=True),
        "confounders": "x + z",
        "baseline": "age + sex",
        "latency": 0.25,
    }
    return [
        Case("scenario-2", paper | {"as_published": True}),
        Case("scenario-2-truncated", paper | {"as_published": True, "weighting": "truncated"}),
        Case("every-feature", mixed | {"dose_terms": "bs(stop, df = 3)"}),
        Case("truncated-per-risk-set", mixed | {"weighting": "truncated", "per_risk_set": True}),
        Case("projected", mixed | {"weighting": "projected", "xi": 50.0}),
        Case(
            "projected-per-risk-set",
            mixed | {"weighting": "projected", "xi": 1, "per_risk_set": True},
        ),
    ]


def _simulated(**call: Any) -> Values:
    return {name: column.to_numpy() for name, column in pi.simulate_point_process(**call).items()}


@st.composite
def _simulation_calls(draw: Any) -> Values:
    doses, random = draw(st.integers(1, 4)), np.random.RandomState(draw(seeds()))
    sizes = {"eta": doses + 2, "phi0": doses, "phi1": doses, "zeta": doses + 1, "theta": doses + 2}
    call = {name: np.round(random.uniform(-1, 0.6, size), 2) for name, size in sizes.items()}
    return {name: values.tolist() for name, values in call.items()} | {
        "n": draw(st.integers(1, 12)),
        "tau": draw(st.sampled_from([1.0, 6.0])),
        "latency": draw(st.sampled_from([0.0, 0.5])),
        "max_visits": draw(st.sampled_from([2, 100])),
        "seed": draw(seeds()),
    }


_SCENARIO_2 = {
    "eta": [-3.0, 1.0, 0.5, 0.5],
    "phi0": [0.0, 0.0],
    "phi1": [1.0, 1.0],
    "zeta": [-1.0, 0.1, 0.1],
    "theta": [0.0, -0.25, -0.5, 1.0],
    "tau": 6.0,
    "latency": 0.0,
    "max_visits": 100,
    "seed": 1,
}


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
_DOSE_MODEL = "R's multinom stops within about 1e-7 of each dose probability"
_PIPELINE_CONDITIONS = {
    "positivity": Condition(python="positivity fails", one_sided="R has no such check"),
    "mean weight": Condition(python="the mean weight is", one_sided="R has no such check"),
    "coefficient near zero": Condition(
        r="may be infinite", one_sided="the coefficients themselves are compared"
    ),
}

PAIRS = [
    Pair(
        "msm/pipeline",
        _pipeline,
        tool("marginal_structural_fit", *_TOOLS),
        {
            "coefficients": Close(1e-6, reason=_DOSE_MODEL, scale=lambda r: r["std_error"]),
            "*": Close(1e-6, reason=_DOSE_MODEL),
        },
        cases=_pipeline_cases,
        strategy=_pipeline_calls(),
        recorded_examples=6,
        packages=["survival", "nnet", "splines"],
        conditions=_PIPELINE_CONDITIONS,
        benchmarks=[
            Benchmark(
                lambda size: {"rows": pi.simulate_point_process(size, seed=3), "confounders": "x"},
                [200, 1550],
                target=100,
                label="subjects (1,550 split into a million rows); R does the outcome fit alone",
                python=lambda rows, **options: hazard_ratio_table(pi.msm_coxph(rows, **options)),
                r=tool("outcome_fit_alone", *_TOOLS),
            )
        ],
        r_call="coxph(Surv(start, stop, event) ~ a1 + a2, split_rows, weights = w, cluster = id)",
        python_call='pi.msm_coxph(cohort, confounders="x")',
    ),
    Pair(
        "msm/simulate",
        _simulated,
        tool("simulate_histories", "point_process.R"),
        {
            "st*": Close(1e-13, reason="R multiplies by a scale where the port divides"),
            "*": Exact(),
        },
        cases=[Case("scenario-2", _SCENARIO_2 | {"n": 100})],
        strategy=_simulation_calls(),
        benchmarks=[Benchmark(lambda size: _SCENARIO_2 | {"n": size}, [200, 20_000])],
        r_call="a loop of rexp() and runif() over each subject's events",
        python_call="pi.simulate_point_process(200, seed=1)",
    ),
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
]
