"""Table 3 of Sciannameo et al. (2022), and one of its replicates against R."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from hypothesis import strategies as st

from r_reference import Case, Close, Condition, MonteCarlo, Pair
from r_reference.errors import UsageError
from r_reference.pairs import Values
from r_reference.published import read_published
from r_reference.strategies import seeds
from r_reference.suite.common import PAPERS, tool
from r_reference.tables import Computed, Place, Table, TableRun, Unavailable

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


def _replicate(n: int, missing: float, mechanism: str, data_seed: int) -> Values:
    from pyimpl.rng.stream import RStream
    from pyimpl.studies.tmle_study import COVARIATES, Scenario

    data = Scenario(n, missing, mechanism).draw(RStream(data_seed))
    # Unrounded, as in the study: on a grid, rounding error would choose between equal matches.
    return {"data": data[[*COVARIATES, "Z", "Y"]], "seed": data_seed}


def _odds_ratios(data: pd.DataFrame, seed: int) -> dict[str, Any]:
    from pyimpl.rng.stream import RStream
    from pyimpl.studies.tmle_study import analyse

    methods = analyse(data, RStream(int(seed)), ["classical", "TMLE1"])
    found = {name: method() for name, method in methods.items()}
    return {
        "log_odds_ratio": pd.Series({name: one.estimate.item() for name, one in found.items()}),
        "std_error": pd.Series({name: one.std_error.item() for name, one in found.items()}),
    }


TABLES = [
    Table(
        "tmle/3",
        title="Odds ratios with outcomes missing not at random",
        source="Sciannameo et al. (2022), Table 3",
        published=_PUBLISHED,
        compute=_table_3,
        simulated=True,
    )
]

PAIRS = [
    Pair(
        "tmle/study",
        _odds_ratios,
        tool("study_replicate", "tmle_study.R"),
        {"*": Close(1e-8, reason="the same fits and matches", scale=lambda r: r["std_error"])},
        cases=lambda: [Case("scenario-1", _replicate(1000, 0.2, "MNAR", 1))],
        strategy=st.builds(
            _replicate,
            st.just(1000),
            st.sampled_from([0.2, 0.3]),
            st.sampled_from(["MNAR", "MAR"]),
            seeds(),
        ),
        recorded_examples=0,
        packages=["tmle", "SuperLearner", "MatchIt", "survey"],
        conditions={
            "positivity": Condition(
                python="positivity is doubtful", one_sided="R does not check it"
            ),
            "few controls": Condition(r="Fewer control units", python="[Ff]ewer control"),
        },
        r_call="glm, matchit, svyglm and tmle, one after another",
        python_call='pi.compare_tmle(data, outcome="Y", treatment="Z", covariates=["W3", "W4"], '
        'treatment_covariates=["W2", "W6"], as_published=True)',
    )
]
