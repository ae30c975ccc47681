"""The replicates behind the triangulation paper's tables, against glm and margins on R's stream."""

from __future__ import annotations

from functools import partial

from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Pair, Values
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


def _run(place: tuple[int, int], seed: int, effect: float = 0.1, replicates: int = 1) -> Values:
    names = ("section", "scenario", "effect", "replicates", "seed")
    return dict(zip(names, (*place, effect, replicates, seed), strict=True))


def _resampling(scenario: int, seed: int, resamples: int) -> Values:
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
            Case("section-{}-scenario-{}".format(*place), _run(place, seed))
            for seed, place in enumerate(_SCENARIOS)
        ]
        + [Case("first-of-table-2", _run((3, 1), 6015, replicates=2))],
        strategy=st.builds(_run, st.sampled_from(_SCENARIOS), seeds(), st.sampled_from([0.1, 0.0])),
        recorded_examples=2,
        packages=["margins"],
        benchmarks=[
            Benchmark(
                partial(_run, (3, 4), 1, 0.1), [1, 1000], target=170, r_size=3, label="Table 2"
            )
        ],
        r_call="replicate(1000, analyse(draw()))",
        python_call="pi.monte_carlo(analyse, 1000, draw=draw, seed=1)",
    ),
    Pair(
        "triangulate/resamples",
        _resamples,
        tool("simulate_resamples", _FILE),
        {"estimate": Close(1e-7, 2e-8, reason="resamples start from the first one's fit")},
        cases=[Case(f"scenario-{k}", _resampling(k, 6015, 2)) for k in (1, 2, 3, 5)],
        strategy=st.builds(_resampling, st.sampled_from([1, 2, 3, 5]), seeds(), st.just(2)),
        recorded_examples=2,
        packages=["margins"],
        benchmarks=[
            Benchmark(partial(_resampling, 3, 1), [2, 500], target=600, r_size=4, label="Table 3")
        ],
        r_call="replicate(500, analyse(data[sample(5000, replace = TRUE), ]))",
        python_call="pi.bootstrap(analyse, data, replicates=500, seed=1)",
    ),
]
