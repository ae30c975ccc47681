"""The tables of the paper on marked point process weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product
from pathlib import Path

from r_reference.published import read_published
from r_reference.suite.common import PAPERS
from r_reference.tables import Computed, Place, Table, TableBenchmark, TableRun, Workload
from r_reference.tolerances import MonteCarlo, Printed

_SOURCE = "Continuous-Time Causal Inference With Marked Point Process Weights"
_TABLE_2, _TABLE_3 = (PAPERS / "msm" / f"{number}.csv" for number in (2, 3))
_REPLICATES = 1000
_TRUTH_SUBJECTS_PER_REPLICATE = 1000
_SIMULATED = MonteCarlo(3.5, reason="the paper gives no seed, and 72 cells are compared")
_ARITHMETIC = Printed(reason="the data are private, so a cell is derived from its row's others")
_HALF_DIGIT = 0.0005
_Z = 1.959963984540054


def _printed(path: Path) -> dict[Place, float]:
    return {place: float(text) for place, text in read_published(path).items()}


def _simulation_study(run: TableRun) -> dict[Place, Computed]:
    from pyimpl.studies import msm

    printed, replicates = _printed(_TABLE_2), run.replicates or _REPLICATES
    seed = 1 if run.seed is None else run.seed
    subjects = min(max(replicates, 50), _REPLICATES) * _TRUTH_SUBJECTS_PER_REPLICATE
    truth = msm.large_sample_truth(subjects, seed=seed)
    run.note(
        f"The parameter comes from {subjects:,} unconfounded subjects. Bias, rMSE and coverage "
        "are measured from the printed parameter, as in the paper."
    )
    # The published value has Monte Carlo error too, from its 1,000 replicates.
    both = math.sqrt(1 + replicates / _REPLICATES)
    cells = {}
    for scenario in msm.CONFOUNDING:
        checkpoint = run.checkpoint and run.checkpoint / f"msm-2-scenario-{scenario}.zip"
        found = msm.simulation(
            scenario,
            replicates,
            seed=seed + scenario,
            jobs=run.jobs,
            checkpoint=checkpoint,
            progress=run.progress,
        )
        for note in found.failure_notes():
            run.note(f"Scenario {scenario}: {note}")
        rows = {term: f"Scenario {scenario} {term}" for term in found.names}
        stated = {term: printed[row, "parameter"] for term, row in rows.items()}
        measures = found.performance(stated)
        for term, row in rows.items():
            own = truth.select([msm.DOSES[term.partition(" ")[2]]])
            cells[row, "parameter"] = Computed(own.estimate[0], _SIMULATED, own.std_error[0])
            measure, percent = measures.loc[term], 100 / stated[term]
            share = printed[row, "coverage"]
            values = {
                "mean": (measure["mean"], measure["bias_mcse"]),
                "relative bias": (measure["bias"] * percent, measure["bias_mcse"] * abs(percent)),
                "MCSD": (measure["sd"], measure["sd_mcse"]),
                "rMSE": (measure["rmse"], measure["rmse_mcse"]),
                "coverage": (measure["coverage"], math.sqrt(share * (1 - share) / replicates)),
            }
            for column, (value, error) in values.items():
                cells[row, column] = Computed(value, _SIMULATED, error * both)
    return cells


def _cohorts_in_r(replicates: int) -> list[Workload]:
    """R makes four fits where a replicate has three, and is spared the large sample."""
    return [
        Workload("msm/replicate", {"scenario": k, "seed": k}, replicates * 3 / 4) for k in (1, 2)
    ]


def _derived(formula: Callable[..., float], *inputs: float) -> Computed:
    """A value from rounded inputs, and the most that their rounding can move it."""
    value = formula(*inputs)
    corners = product(*((each - _HALF_DIGIT, each + _HALF_DIGIT) for each in inputs))
    return Computed(value, _ARITHMETIC, max(abs(formula(*corner) - value) for corner in corners))


def _z(ratio: float, lower: float, upper: float) -> float:
    return math.log(ratio) / (math.log(upper / lower) / (2 * _Z))


def _application(run: TableRun) -> dict[Place, Computed]:
    from pyimpl.estimates import two_sided_p

    run.note("The cohort is private: this checks the printed arithmetic, not the analysis.")
    printed, cells = _printed(_TABLE_3), {}
    for row in dict.fromkeys(row for row, _ in printed):
        ratio, lower, upper, z = (
            printed[row, at] for at in ("hazard ratio", "lower", "upper", "z")
        )
        cells[row, "hazard ratio"] = _derived(lambda a, b: math.sqrt(a * b), lower, upper)
        cells[row, "lower"] = _derived(lambda centre, other: centre**2 / other, ratio, upper)
        cells[row, "upper"] = _derived(lambda centre, other: centre**2 / other, ratio, lower)
        cells[row, "z"] = _derived(_z, ratio, lower, upper)
        cells[row, "p"] = _derived(lambda statistic: float(two_sided_p(statistic)), z)
    return cells


TABLES = [
    Table(
        "msm/2",
        title="Unweighted, stabilised and optimised estimates in the simulation study",
        source=_SOURCE,
        published=_TABLE_2,
        compute=_simulation_study,
        simulated=True,
        benchmark=TableBenchmark([10, 100], _cohorts_in_r),
    ),
    Table(
        "msm/3",
        title="Hazard ratios for urinary tract infection: the printed arithmetic",
        source=_SOURCE,
        published=_TABLE_3,
        compute=_application,
    ),
]
