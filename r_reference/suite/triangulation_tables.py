"""The simulated tables of the triangulation paper, and the effect of each departure in them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from r_reference.published import read_published
from r_reference.suite.triangulation_printed import FOLDER, SOURCE, rate_limits
from r_reference.suite.triangulation_study import replicates_call, resamples_call
from r_reference.tables import Computed, Place, Table, TableBenchmark, TableRun, Workload
from r_reference.tolerances import MonteCarlo, Printed

if TYPE_CHECKING:
    import pandas as pd

    from pyimpl.resampling.replicates import Replicates
    from pyimpl.studies.triangulation.performance import Running

_PERFORMANCE = ("bias", "S.E.", "MSE", "coverage", "T1E")
_ERRORS = ("MCSE(bias)", "MCSE(MSE)", "MCSE(coverage)", "MCSE(T1E)")
_REPLICATES, _RUNS, _RESAMPLES = 1000, 500, 500
_Z = 4.5
_BY_CHANCE = MonteCarlo(
    _Z, reason="other replicates; one of 450 cells strays so far in 1 run of 300"
)

Measure = tuple[float, float]
"""A value, and the SE of its difference from one measured on the paper's replicates."""

# Tables 2 and 9 summarise the same replicates, and so do 4 and 10. Each leaves them for the other.
_left_for: dict[tuple[object, ...], dict[int, tuple[Replicates, Replicates]]] = {}


def _running(run: TableRun) -> Running:
    from pyimpl.studies.triangulation.performance import Running

    return Running(run.jobs, run.checkpoint, run.progress)


def _size(run: TableRun, in_paper: int) -> tuple[int, bool]:
    """How many replicates to run, and whether they are the paper's own."""
    size = in_paper if run.replicates is None else run.replicates
    return size, size == in_paper and run.seed is None


def _printed(measure: str, value: float) -> Printed:
    """The paper drops trailing zeros, so its cells do not show their own precision."""
    if measure.startswith("MCSE") or not value:
        return Printed(4, reason="four decimals")
    decimals = min(4, 2 - math.floor(math.log10(abs(value))))
    return Printed(decimals, reason="three significant digits, and at most four decimals")


def _share(share: float, size: int, in_paper: int) -> Measure:
    """Two more successes and two more failures keep a short run's SE honest near 0 and 1."""
    steadied = (share * size + 2) / (size + 4)
    return share, math.sqrt(steadied * (1 - steadied) * (1 / size + 1 / in_paper))


def _error_of_share(share: float, spread: float) -> Measure:
    def error(rate: float) -> float:
        return math.sqrt(max(rate * (1 - rate), 0) / _REPLICATES)

    low, high = share - _Z * spread, share + _Z * spread
    reach = [error(rate) for rate in (low, high, min(max(0.5, low), high))]
    return error(share), max(abs(far - error(share)) for far in reach) / _Z


def _measures(found: pd.Series, null: pd.Series, mse_spread: float) -> dict[str, Measure]:
    """One method's cells before scaling by 100. Each MCSE is that of 1,000 replicates."""
    from scipy import special

    size, sd, bias, mse = int(found["replicates"]), found["sd"], found["bias"], found["mse"]
    # The spread is itself estimated, so a short run needs Student's quantile.
    noise = special.stdtrit(size - 1, special.ndtr(_Z)) / _Z * math.sqrt(1 / size + 1 / _REPLICATES)

    def positive(value: float, relative_sd: float) -> Measure:
        return value, value * math.expm1(min(_Z * relative_sd * noise, 20)) / _Z

    coverage = _share(found["coverage"], size, _REPLICATES)
    rejection = _share(null["rejection"], int(null["replicates"]), _REPLICATES)
    error_of_bias = positive(sd / math.sqrt(_REPLICATES), math.sqrt(0.5))
    return {
        "bias": (bias, sd * noise),
        "S.E.": error_of_bias,
        # For normal estimates, these are the relative SDs of one replicate's contribution.
        "MSE": positive(mse, math.sqrt(2 * sd**4 + 4 * (bias * sd) ** 2) / mse),
        "coverage": coverage,
        "T1E": rejection,
        "MCSE(bias)": error_of_bias,
        "MCSE(MSE)": positive(mse_spread / math.sqrt(_REPLICATES), 2),
        "MCSE(coverage)": _error_of_share(*coverage),
        "MCSE(T1E)": _error_of_share(*rejection),
    }


def _by_method(with_effect: Replicates, without: Replicates) -> dict[str, dict[str, Measure]]:
    from pyimpl.studies.triangulation.cohorts import EFFECT
    from pyimpl.studies.triangulation.performance import authors_mse_spread

    found, null = with_effect.performance(EFFECT), without.performance(0.0)
    spreads = authors_mse_spread(with_effect.estimate)
    return {
        name: _measures(found.loc[name], null.loc[name], spread)
        for name, spread in zip(with_effect.names, spreads, strict=True)
    }


def _report(run: TableRun, label: str, *runs: Replicates) -> None:
    for replicates in runs:
        for line in replicates.failure_notes():
            run.note(f"{label}: {line}")


def _performance(section: int, measures: tuple[str, ...], run: TableRun) -> dict[Place, Computed]:
    from pyimpl.studies.triangulation.performance import simulate_section

    size, papers_own = _size(run, _REPLICATES)
    if size != _REPLICATES:
        run.note("S.E. and MCSE cells are scaled to the paper's 1,000 replicates")
    finished = _left_for.pop((measures, section, size, run.seed), None)
    if finished is None or run.checkpoint:
        finished = simulate_section(section, size, seed=run.seed, running=_running(run))
        other = _ERRORS if measures == _PERFORMANCE else _PERFORMANCE
        _left_for[other, section, size, run.seed] = finished
    cells = {}
    for scenario, runs in finished.items():
        _report(run, f"Scenario {scenario}", *runs)
        for method, found in _by_method(*runs).items():
            for measure in measures:
                value, spread = (100 * part for part in found[measure])
                cells[f"Scenario {scenario} {measure}", method] = (
                    Computed(value, _printed(measure, value))
                    if papers_own
                    else Computed(value, _BY_CHANCE, spread)
                )
    return cells


def _departures(run: TableRun) -> dict[Place, Computed]:
    from pyimpl.studies.triangulation.cohorts import EFFECT
    from pyimpl.studies.triangulation.departures import simulate_departures

    found: dict[str, dict[str, float]] = {}
    for replicates in simulate_departures(_running(run)):
        _report(run, replicates.names[0], replicates)
        for name, measures in _by_method(replicates, replicates).items():
            found[name] = {measure: value for measure, (value, _) in measures.items()}
            if name == "mean model SE":
                found[name]["S.E."] = replicates.std_error[:, replicates.names.index(name)].mean()
            if name == "usual MCSE of the MSE":
                found[name]["MCSE(MSE)"] = replicates.performance(EFFECT).loc[name, "mse_mcse"]
    cells = {}
    for change, cell in read_published(FOLDER / "text.csv"):
        measure = cell.split()[-1]
        value = 100 * found[change][measure]
        cells[change, cell] = Computed(value, _printed(measure, value))
    return cells


def _rejection_rates(scenario: int, run: TableRun, *, departures: bool) -> dict[str, Computed]:
    from scipy import special

    from pyimpl.studies.triangulation.similarity import simulate_q

    size, papers_own = _size(run, _RUNS)
    runs = simulate_q(scenario, size, departures=departures, seed=run.seed, running=_running(run))
    _report(run, f"Scenario {scenario}", runs)
    rates = {}
    for name, statistics in zip(runs.names, runs.estimate.T, strict=True):
        usable = statistics[statistics >= 0]
        rate, spread = _share((usable > special.chdtri(1, 0.05)).mean(), len(usable), _RUNS)
        rates[name] = (
            Computed(100 * rate) if papers_own else Computed(100 * rate, _BY_CHANCE, 100 * spread)
        )
    return rates


def _table_3(run: TableRun) -> dict[Place, Computed]:
    from pyimpl.studies.triangulation.similarity import SCENARIOS

    run.note("The limits are computed from the printed rates")
    return rate_limits(_RUNS) | {
        (f"Scenario {scenario} {pair}", "rejected"): rate
        for scenario in SCENARIOS
        for pair, rate in _rejection_rates(scenario, run, departures=False).items()
    }


def _table_3_departures(run: TableRun) -> dict[Place, Computed]:
    cells = {}
    for scenario in (1, 5):
        for name, rate in _rejection_rates(scenario, run, departures=True).items():
            pair, _, change = name.partition("; ")
            if change:
                cells[change, f"Scenario {scenario} {pair}"] = rate
    return cells


def _cohorts_in_r(places: list[tuple[int, int]], each: int, replicates: int) -> list[Workload]:
    """Each place stands for ``each`` scenarios whose models have as many terms."""
    return [
        Workload("triangulate/replicates", replicates_call(place, 1), 2 * each * replicates)
        for place in places
    ]


def _resamples_in_r(scenarios: list[int], runs: int) -> list[Workload]:
    return [
        Workload("triangulate/resamples", resamples_call(scenario, 1, 4), runs * _RESAMPLES / 4)
        for scenario in scenarios
    ]


_SECTION_3 = TableBenchmark([20, 400], partial(_cohorts_in_r, [(3, 1), (3, 4)], 4), target=170)
_SECTION_4 = TableBenchmark([20, 500], partial(_cohorts_in_r, [(4, 1)], 3))
_Q = TableBenchmark([2, 15], partial(_resamples_in_r, [1, 2, 3, 5]), target=600)
_Q_DEPARTURES = TableBenchmark([2, 15], partial(_resamples_in_r, [1, 5]))


def _table(
    name: str,
    title: str,
    compute: Callable[[TableRun], dict[Place, Computed]],
    benchmark: TableBenchmark | None = None,
) -> Table:
    return Table(
        f"triangulation/{name}",
        title=title,
        source=SOURCE,
        published=FOLDER / f"{name}.csv",
        compute=compute,
        simulated=benchmark is not None,
        benchmark=benchmark,
    )


_TWO, _FOUR = partial(_performance, 3), partial(_performance, 4)

TABLES = [
    _table("2", "CaT, IV, CF and DiD in eight scenarios", partial(_TWO, _PERFORMANCE), _SECTION_3),
    _table("3", "Rejection rates of the Q test", _table_3, _Q),
    _table("4", "POA-IV and POA-CF in three scenarios", partial(_FOUR, _PERFORMANCE), _SECTION_4),
    _table("9", "Monte Carlo SEs of Table 2", partial(_TWO, _ERRORS), _SECTION_3),
    _table("10", "Monte Carlo SEs of Table 4", partial(_FOUR, _ERRORS), _SECTION_4),
    _table("text", "Cells recomputed where text, code and tables differ", _departures),
    _table(
        "3-text",
        "Table 3 recomputed where text and code differ",
        _table_3_departures,
        _Q_DEPARTURES,
    ),
]
