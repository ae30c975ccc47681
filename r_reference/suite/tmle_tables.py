"""Table 3 of Sciannameo et al. (2022), and its comparison of estimators against R."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from r_reference import Benchmark, Close, Condition, Exact, MonteCarlo, Pair
from r_reference.errors import UsageError
from r_reference.pairs import Values
from r_reference.published import read_published
from r_reference.strategies import seeds
from r_reference.suite.common import PAPERS, tool
from r_reference.suite.tmle import CONDITIONS
from r_reference.suite.tmle_calls import study
from r_reference.tables import (
    Computed,
    Place,
    Table,
    TableBenchmark,
    TableRun,
    Unavailable,
    Workload,
)

_PUBLISHED = PAPERS / "tmle" / "3.csv"
_PAPERS_REPLICATES = 1000
_SEED = 2022
_BY_CHANCE = MonteCarlo(3.5, reason="other replicates; one of 96 strays so far in 1 run of 20")
_ROWS = {"OR": "mean", "Bias": "bias", "SE": "sd", "95% NCI": "coverage"}

_TMLE2_COUNT = "RPARITY_TMLE2_REPLICATES"
# A replicate of TMLE2 grows 30,000 trees, and costs as much as a hundred of the other columns.
_REPLICATES_PER_TMLE2 = 40
_FEWEST_COMPARED = 5


def _errors(printed: Mapping[str, float], count: int) -> dict[str, float]:
    """Each row's SE of the difference between a run of ``count`` and the paper's.

    They come from the printed cells, so that a wild run cannot widen its own tolerance. The SE of
    an SD needs the kurtosis, which is taken as that of a lognormal odds ratio.
    """
    runs = math.sqrt(1 / count + 1 / _PAPERS_REPLICATES)
    spread, covered = printed["SE"], printed["95% NCI"]
    omega = 1 + (spread / printed["OR"]) ** 2
    kurtosis = omega**4 + 2 * omega**3 + 3 * omega**2 - 3
    return {
        "OR": spread * runs,
        "Bias": spread * runs,
        "SE": spread * math.sqrt(kurtosis - 1) / 2 * runs,
        "95% NCI": math.sqrt(covered * (100 - covered)) * runs,
    }


def _tmle2_replicates(replicates: int) -> int:
    """At n = 1000. The scenarios with five times the rows run a fifth as many."""
    text = os.environ.get(_TMLE2_COUNT, str(replicates // _REPLICATES_PER_TMLE2))
    if not text.isdecimal():
        raise UsageError(f"{_TMLE2_COUNT} must be a whole number; got {text!r}")
    return int(text)


def _cells(number: int, performance: pd.DataFrame) -> Iterator[tuple[Place, Computed]]:
    published = read_published(_PUBLISHED)
    performance = performance.assign(coverage=100 * performance["coverage"])
    for method, found in performance.iterrows():
        places = {row: (f"Scenario {number}: {row}", str(method)) for row in _ROWS}
        printed = {row: float(published[place]) for row, place in places.items()}
        errors = _errors(printed, max(found["replicates"], 1))
        for row, measure in _ROWS.items():
            yield places[row], Computed(found[measure], _BY_CHANCE, errors[row])


def _table_3(run: TableRun) -> dict[Place, Computed | Unavailable]:
    from pyimpl.studies.tmle_dag import true_odds_ratio
    from pyimpl.studies.tmle_study import SCENARIOS, simulate

    replicates = run.replicates or _PAPERS_REPLICATES
    costly = _tmle2_replicates(replicates)
    too_few = Unavailable(f"TMLE2 needs {_FEWEST_COMPARED} replicates or more; set {_TMLE2_COUNT}")
    cells: dict[Place, Computed | Unavailable] = {
        place: too_few for place in read_published(_PUBLISHED) if place[1].startswith("TMLE2")
    }
    for methods in (["classical", "TMLE1"], ["TMLE2"]):
        for number, scenario in SCENARIOS.items():
            count = costly * 1000 // scenario.n if "TMLE2" in methods else replicates
            if "TMLE2" in methods and count < _FEWEST_COMPARED:
                continue
            file = f"tmle-3-scenario-{number}-{methods[-1].lower()}.zip"
            result = simulate(
                scenario,
                count,
                methods=methods,
                seed=(_SEED if run.seed is None else run.seed) + number,
                jobs=run.jobs,
                checkpoint=run.checkpoint and run.checkpoint / file,
                progress=run.progress,
            )
            cells.update(_cells(number, result.performance(true_odds_ratio())))
            run.note(f"Scenario {number}, {' and '.join(methods)}: {count} replicates")
            for note in result.failure_notes():
                run.note(f"  {note}")
    return cells


def _replicate(scenario: int, mechanism: str, seed: int) -> Values:
    from pyimpl.studies.tmle_dag import true_odds_ratio
    from pyimpl.studies.tmle_study import SCENARIOS, simulate

    chosen = SCENARIOS[int(scenario)]
    run = simulate(replace(chosen, mechanism=mechanism), 1, seed=[int(seed)])
    return {
        "log_odds_ratio": pd.Series(np.log(run.estimate[0]), run.names),
        "std_error": pd.Series(run.std_error[0], run.names),
        "truth": true_odds_ratio(),
    }


def _scenario(number: int, mechanism: str = "MNAR", seed: int = 1) -> Values:
    return {"scenario": number, "mechanism": mechanism, "seed": seed}


def _table_3_in_r(replicates: int) -> list[Workload]:
    return [Workload("tmle/study", _scenario(number), replicates) for number in range(1, 5)]


def _compare(
    data: pd.DataFrame, for_outcome: Any, for_score: Any, library: Any, options: Values, seed: int
) -> Values:
    import pyimpl as pi

    compared = pi.compare_tmle(
        data,
        outcome="Y",
        treatment="Z",
        covariates=for_outcome if isinstance(for_outcome, str) else list(for_outcome),
        treatment_covariates=list(for_score),
        libraries={"TMLE": list(library)},
        seed=int(seed),
        **(options or {}),
    )
    found = compared.estimates
    return {
        "log_odds_ratio": pd.Series(found.estimate, found.names),
        "std_error": pd.Series(found.std_error, found.names),
        "counts": [compared.m, compared.n, compared.n_missing, compared.n_dropped],
    }


def _to_compare(n: int, seed: int = 1, gaps: Values | None = None, **options: Any) -> Values:
    """``gaps`` gives, for some columns, how many rows of every ten are missing."""
    data = study(seed, n, unobserved=0.2).rename(columns={"y": "Y", "treat": "Z"})
    # On a grid, rounding error would choose between equal matches.
    data["z"] += np.sin(np.arange(n) ** 2).round(7) / 1000
    for place, (name, tenths) in enumerate((gaps or {}).items()):
        data.loc[(np.arange(n) + 3 * place) % 10 < tenths, name] = np.nan
    roles = {"for_outcome": ["x", "age"], "for_score": ["x", "z"], "library": ["SL.mean", "SL.glm"]}
    return {"data": data[["x", "age", "z", "Z", "Y"]], **roles, "options": options, "seed": seed}


TABLES = [
    Table(
        "tmle/3",
        title="Odds ratios with outcomes missing not at random",
        source="Sciannameo et al. (2022), Table 3",
        published=_PUBLISHED,
        compute=_table_3,
        simulated=True,
        benchmark=TableBenchmark([10, 40], _table_3_in_r),
    )
]

_SAME_FITS = Close(1e-8, reason="the same fits and matches", scale=lambda r: r["std_error"])
_SHARED: dict[str, Any] = {
    "recorded_examples": 0,
    "packages": ["tmle", "SuperLearner", "MatchIt", "survey", "mice"],
    "conditions": {
        "positivity": CONDITIONS["positivity"],
        "few controls": Condition(r="Fewer control units", python="[Ff]ewer control"),
    },
}

PAIRS = [
    Pair(
        "tmle/study",
        _replicate,
        tool("study_replicate", "tmle_study.R"),
        {"truth": Close(1e-9, reason="two rules of quadrature"), "*": _SAME_FITS},
        cases={f"scenario-{number}": _scenario(number) for number in range(1, 5)}
        | {"at-random": _scenario(1, "MAR"), "wild-replicate": _scenario(2, seed=1705377702)},
        strategy=st.builds(_scenario, st.just(1), st.sampled_from(["MNAR", "MAR"]), seeds()),
        r_call="rbinom, rnorm, ampute, glm, matchit, svyglm and tmle, one after another",
        python_call="pyimpl.studies.tmle_study.simulate(SCENARIOS[1], seed=1)",
        **_SHARED,
    ),
    Pair(
        "tmle/comparison",
        _compare,
        tool("comparison", "tmle_defaults.R", "tmle_study.R"),
        {"counts": Exact("counts"), "*": _SAME_FITS},
        cases=lambda: {
            "complete": _to_compare(150),
            "one-name": {**_to_compare(150, 4), "for_outcome": "age"},
            "imputed": _to_compare(150, 2, {"x": 1, "age": 4, "Z": 1}, m=2, caliper=0.3),
            "as-published": _to_compare(150, 3, {"age": 3}, as_published=True),
        },
        strategy=st.builds(_to_compare, st.integers(200, 300), seeds(), as_published=st.booleans()),
        benchmarks=[Benchmark(partial(_to_compare, gaps={"x": 1}, m=2), (200, 2000))],
        r_call="mice, matchit, svyglm and tmle, pooled by Rubin's rules",
        python_call='pi.compare_tmle(data, outcome="Y", treatment="Z", covariates=["W3", "W4"])',
        **_SHARED,
    ),
]
