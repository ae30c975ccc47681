"""The marginal structural pipeline and its simulator, against survival and nnet."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import as_polars, tool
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


def _pipeline(rows: Any, in_steps: str | None = None, **options: Any) -> Values:
    """``in_steps`` gives the rows in another order with named doses, and fits the weights first."""
    if isinstance(rows, int):
        rows = pi.simulate_point_process(rows, seed=3)
    if in_steps:
        names = pd.CategoricalDtype(["off", "low", "high"])
        for column in ("dose", "new_dose"):
            rows = rows.assign(**{column: pd.Categorical.from_codes(rows[column], dtype=names)})
        terms = options.pop("confounders").split(" + ")
        rows = rows.iloc[::-1] if in_steps == "reversed" else rows.sort_values("start")
        rows = pi.point_process_weights(pi.as_cohort(rows), confounders=terms)
    fit = pi.msm_coxph(rows, **options)
    means = {"mean_weights": fit.mean_weights, "mean_weight": fit.mean_weight}
    return {**hazard_ratio_table(fit), **means}


def _weight_paths(rows: Any, times: Any = None, **terms: Any) -> Values:
    """The doses that visits set are left for the port to read from the next rows."""
    weights = pi.point_process_weights(rows.drop(columns="new_dose"), **terms)
    visits = weights.models["visit, observed"]
    return {
        "ends": weights.to_frame().to_numpy(),
        "spread": (weights.summary() if times is None else weights.summary(times)).to_numpy(),
        "visit_model": np.column_stack([visits.estimate, visits.std_error]),
    }


def _replicate(scenario: int, seed: int) -> Values:
    from pyimpl.studies import msm

    run = msm.simulation(scenario, 1, seed=[seed])
    truth = msm.large_sample_truth(msm.SUBJECTS, seed=seed)
    return {
        "coefficients": np.append(run.estimate, truth.estimate),
        "std_error": np.append(run.std_error, truth.std_error),
    }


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
        Case(
            "a-million-weights",
            {"rows": 1650, "confounders": "x", "weighting": "truncated", "xi": 1},
        ),
        *(
            Case(name, {"rows": histories(4), "confounders": "x + z", "in_steps": order})
            for name, order in [("in-steps", "reversed"), ("subjects-interleaved", "by time")]
        ),
        Case("every-feature", mixed | {"dose_terms": "bs(stop, df = 3)"}),
        Case("truncated-per-risk-set", mixed | {"weighting": "truncated", "per_risk_set": True}),
        Case("projected", mixed | {"weighting": "projected", "xi": 50.0}),
        Case(
            "projected-per-risk-set",
            mixed | {"weighting": "projected", "xi": 1, "per_risk_set": True},
        ),
    ]


def _simulated(n: int, seed: int, **call: Any) -> Values:
    """Arguments at the values of scenario 2 are left to their defaults."""
    given = {
        name: value for name, value in call.items() if not np.array_equal(value, _SCENARIO_2[name])
    }
    rows = pi.simulate_point_process(n, seed=seed, **given)
    return {name: column.to_numpy() for name, column in rows.items()}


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


_SCENARIO_2: dict[str, Any] = {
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


def _timed(label: str, shape: Values, largest: int = 400, **options: Any) -> Benchmark:
    return Benchmark(
        lambda n: {"rows": histories(1, n, **shape), **options}, [200, largest], label=label
    )


_DOSE_MODEL = "R's multinom stops within about 1e-7 of each dose probability"
_FIT = {
    "coefficients": Close(1e-6, reason=_DOSE_MODEL, scale=lambda r: r["std_error"]),
    "*": Close(1e-6, reason=_DOSE_MODEL),
}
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
        _FIT,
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
            ),
            _timed("continuous confounder", {}, confounders="x + z", baseline="age + sex"),
            replace(_timed("polars", {}, confounders="x"), prepare=as_polars),
            _timed("ties", {"tied": True, "late_entry": True}, 2000, confounders="x + z"),
            _timed("many doses", {"doses": 8}, confounders="x", latency=0.25),
            _timed("truncated", {}, confounders="x", weighting="truncated"),
            _timed("projected", {}, confounders="x", weighting="projected", per_risk_set=True),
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
        "msm/weights",
        _weight_paths,
        tool("weight_paths", *_TOOLS),
        Close(1e-6, reason=_DOSE_MODEL),
        cases=lambda: {
            "defaults": {"rows": histories(2, 30, late_entry=True), "confounders": "x"},
            "at-visits": {"rows": histories(3, 30, tied=True), "confounders": "x + z"}
            | {"baseline": "sex", "times": np.array([0.25, 2, 3.1])},
        },
        strategy=seeds().map(lambda seed: {"rows": histories(seed), "confounders": "x + z"}),
        recorded_examples=0,
        packages=["survival", "nnet"],
        conditions=_PIPELINE_CONDITIONS,
        r_call="coxph, basehaz and multinom, multiplied up over each subject's visits",
        python_call='pi.point_process_weights(cohort, confounders="x").summary()',
    ),
    Pair(
        "msm/replicate",
        _replicate,
        tool("study_replicate", *_TOOLS),
        _FIT,
        cases={f"scenario-{k}": {"scenario": k, "seed": k} for k in (1, 2)}
        | {"separated": {"scenario": 1, "seed": 3}, "runaway": {"scenario": 1, "seed": 2662}},
        situations={"a coefficient runs off": lambda _, r: np.abs(r["coefficients"]).max() > 100},
        strategy=st.fixed_dictionaries({"scenario": st.sampled_from([1, 2]), "seed": seeds()}),
        recorded_examples=0,
        packages=["survival", "nnet"],
        conditions=_PIPELINE_CONDITIONS,
        r_call="one replicate of the paper's simulation",
        python_call="pyimpl.studies.msm.simulation(2, 1, seed=[1])",
    ),
]
