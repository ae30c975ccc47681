"""The replicates behind the triangulation paper's tables, against glm and margins on R's stream."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Case, Pair, Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool
from r_reference.tolerances import Close

_FILE = "triangulation_study.R"
_SCENARIOS = [(3, number) for number in range(1, 9)] + [(4, number) for number in (1, 2, 3)]
_ESTIMATE = Close(1e-7, 1e-9, reason="margins takes a central difference")


def _replicates(section: int, scenario: int, effect: float, replicates: int, seed: int) -> Values:
    from pyimpl.studies.triangulation.cohorts import draw_patients, find_scenario
    from pyimpl.studies.triangulation.performance import estimate_all, published_recipes

    run = pi.monte_carlo(
        partial(estimate_all, published_recipes(section, scenario)),
        replicates,
        draw=partial(draw_patients, find_scenario(section, scenario), effect),
        seed=seed,
    )
    return {"estimate": run.estimate.ravel(), "std_error": run.std_error.ravel()}


def _resamples(scenario: int, resamples: int, seed: int) -> Values:
    from pyimpl.studies.triangulation.similarity import draw_run, resampled

    drawn = draw_run(scenario, resamples, pi.RStream(seed))
    return {"estimate": resampled(scenario, *drawn, [(True, scenario != 2)])[0].ravel()}


def _section_start(section: int, replicates: int, seed: int | None = None) -> Values:
    from pyimpl.studies.triangulation import cohorts, performance

    found = performance.simulate_section(
        section, replicates, seed=seed, running=performance.Running()
    )
    estimates = [run.estimate for pair in found.values() for run in pair]
    start = cohorts.SEEDS[2] if seed is None else seed + 1
    return {
        "estimate": np.ravel(estimates),
        "mse_spread": performance.authors_mse_spread(estimates[0]),
        "first_cohort": pi.triangulation_cohort(section=section, scenario=2, seed=start)
        .sum()
        .to_numpy(),
    }


def _first_q(scenario: int, **options: Any) -> Values:
    from pyimpl.studies.triangulation.similarity import simulate_q

    return {"q": simulate_q(scenario, 1, **options).estimate[0]}


def _first_departures() -> Values:
    from pyimpl.studies.triangulation.departures import simulate_departures
    from pyimpl.studies.triangulation.performance import Running

    return {
        "estimate": np.concatenate([run.estimate[0] for run in simulate_departures(Running(), 1)])
    }


def replicates_call(
    place: tuple[int, int], seed: int, effect: float = 0.1, replicates: int = 1
) -> Values:
    names = ("section", "scenario", "effect", "replicates", "seed")
    return dict(zip(names, (*place, effect, replicates, seed), strict=True))


def resamples_call(scenario: int, seed: int, resamples: int) -> Values:
    return {"scenario": scenario, "resamples": resamples, "seed": seed}


PAIRS = [
    Pair(
        "triangulate/replicates",
        _replicates,
        tool("simulate_replicates", _FILE),
        {
            "estimate": _ESTIMATE,
            "std_error": Close(3e-5, reason="rounding in margins' Jacobian, whose step is 1e-7"),
        },
        cases=[
            Case("section-{}-scenario-{}".format(*place), replicates_call(place, seed))
            for seed, place in enumerate(_SCENARIOS)
        ]
        + [Case("first-of-table-2", replicates_call((3, 1), 6015, replicates=2))],
        strategy=st.builds(
            replicates_call, st.sampled_from(_SCENARIOS), seeds(), st.sampled_from([0.1, 0.0])
        ),
        recorded_examples=2,
        packages=["margins"],
        r_call="replicate(1000, analyse(draw()))",
        python_call="pi.monte_carlo(analyse, 1000, draw=draw, seed=1)",
    ),
    Pair(
        "triangulate/resamples",
        _resamples,
        tool("simulate_resamples", _FILE),
        {"estimate": Close(1e-7, 2e-8, reason="resamples start from the first one's fit")},
        cases=[Case(f"scenario-{k}", resamples_call(k, 6015, 2)) for k in (1, 2, 3, 5)],
        strategy=st.builds(resamples_call, st.sampled_from([1, 2, 3, 5]), seeds(), st.just(2)),
        recorded_examples=2,
        packages=["margins"],
        r_call="replicate(500, analyse(data[sample(5000, replace = TRUE), ]))",
        python_call="pi.bootstrap(analyse, data, replicates=500, seed=1)",
    ),
    Pair(
        "triangulate/sections",
        _section_start,
        tool("section_start", _FILE),
        {"*": _ESTIMATE},
        cases={
            "table-2": {"section": 3, "replicates": 2},
            "table-4-on-another-seed": {"section": 4, "replicates": 3, "seed": 5},
        },
        packages=["margins"],
        strategy=st.sampled_from([1, 2]).map(
            lambda seed: {"section": 3, "replicates": 2, "seed": seed}
        ),
        recorded_examples=0,
        r_call="the first replicates of each scenario, on the authors' streams",
        python_call="rparity reproduce triangulation/2",
    ),
    Pair(
        "triangulate/first-q",
        _first_q,
        tool("first_q", _FILE),
        Close(1e-5, 1e-6, reason="the resamples' error of 2e-8, over their spread of 0.02"),
        cases={
            "table-3": {"scenario": 2, "resamples": 4, "departures": False},
            "departures": {"scenario": 5, "resamples": 4, "departures": True},
        },
        packages=["margins"],
        strategy=st.sampled_from([1, 3]).map(
            lambda k: {"scenario": k, "resamples": 5, "departures": k > 1}
        ),
        recorded_examples=0,
        r_call="the first run of Table 3, with few resamples",
        python_call="rparity reproduce triangulation/3",
    ),
    Pair(
        "triangulate/departures",
        _first_departures,
        tool("first_departures", _FILE),
        {"estimate": _ESTIMATE},
        cases={"first-replicates": {}},
        packages=["margins", "MatchIt"],
        strategy=st.just({}),
        recorded_examples=0,
        r_call="the first replicate of each rerun with one thing changed",
        python_call="rparity reproduce triangulation/text",
    ),
]
