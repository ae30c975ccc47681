"""The L-table paper's tables, recomputed from the figures that it prints."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

import pyimpl as pi
from r_reference import Computed, MonteCarlo, Printed, Table, TableRun, Unavailable
from r_reference.published import read_published
from r_reference.suite.common import PAPERS
from r_reference.suite.l_table import paper_grid
from r_reference.tables import Place, TableBenchmark, Workload

Cells = dict[Place, Computed | Unavailable]

_FOLDER = PAPERS / "ltable"
_SOURCE = (
    "Duan et al., Addressing unmeasured confounding bias with a prior knowledge guided approach"
)
_PRIVATE = Unavailable("needs the private patient records")
_SUPPLEMENT = Unavailable(
    "needs this outcome's share and correlations, which only the supplement gives"
)
# The paper drops trailing zeros, so 0.14 stands for 0.140.
_THREE = Printed(3)
_EXAMPLE = "5 years, MACCE"
_LIMITS = ("OR", "lower", "upper")
_ARMS = ("CABG", "PCI")
_Z = 1.959963984540054
_SEEDS = 8
_MATRICES, _COARSE_MATRICES = 2141, 117


def _printed(name: str) -> dict[Place, str]:
    return read_published(_FOLDER / f"{name}.csv")


def _arm_sizes() -> list[float]:
    return [float(_printed("1-inputs")["All", f"{arm} n"]) for arm in _ARMS]


def _table_1(_: TableRun) -> Cells:
    given = {place: float(text) for place, text in _printed("1-inputs").items()}
    sizes = np.array(_arm_sizes())

    def counts(row: str) -> Any:
        return np.array([given[row, f"{arm} n"] for arm in _ARMS])

    def smd(row: str) -> float:
        if (row, "CABG mean") in given:
            return pi.smd_from_means(
                *(given[row, f"{a} {m}"] for a in _ARMS for m in ("mean", "SD"))
            )
        if (row, "CABG n") in given:
            return pi.smd_from_proportions(*counts(row) / sizes)
        levels = dict.fromkeys(level for level, _ in given if level.startswith(f"{row}: "))
        return pi.smd_from_counts(*np.array([counts(level) for level in levels]).T)

    def cell(row: str, column: str) -> Computed | Unavailable:
        if column.endswith("SMD"):
            return Computed(smd(row), _THREE) if column == "SMD" else _PRIVATE
        if column == "overall n":
            return Computed(counts(row).sum())
        arms = [column.startswith((arm, "overall")) for arm in _ARMS]
        return Computed(100 * counts(row)[arms].sum() / sizes[arms].sum())

    return {place: cell(*place) for place in _printed("1")}


def _odds_ratio(row: str, kind: str) -> list[float]:
    printed = _printed("2")
    return [float(printed[row, f"{kind} {column}"]) for column in _LIMITS]


def _log_se(low: float, high: float) -> float:
    return math.log(high / low) / (2 * _Z)


def _p_value(ratio: float, low: float, high: float) -> float:
    return math.erfc(abs(math.log(ratio)) / _log_se(low, high) / math.sqrt(2))


def _example(**options: Any) -> Any:
    from pyimpl.studies.l_table import worked_example

    estimate, low, high = _odds_ratio(_EXAMPLE, "weighted")
    return worked_example(estimate, (low, high), **options)


def _looked_up(table: Any, **correlations: float) -> list[float]:
    from pyimpl.studies.l_table import LOOK_UP

    found = table.locate(**correlations or LOOK_UP)
    return [found.estimate, *found.conf_int]


def _table_2(_: TableRun) -> Cells:
    printed = _printed("2")
    cells: Cells = {place: _SUPPLEMENT if "L-table" in place[1] else _PRIVATE for place in printed}
    for row, kind in itertools.product(
        dict.fromkeys(row for row, _ in printed), ("crude", "weighted")
    ):
        inputs = np.array(_odds_ratio(row, kind))
        cells[row, f"{kind} E-value"] = Computed(
            pi.e_value(inputs[0], measure="OR", rare=False).estimate, _THREE
        )
        extremes = [
            _p_value(*inputs + shift) for shift in itertools.product((-5e-4, 5e-4), repeat=3)
        ]
        p_value = _p_value(*inputs)
        # The rounding counts only on the side where the printed value lies.
        above = float(printed[row, f"{kind} p"].lstrip("<")) > p_value
        reach = max(extremes) - p_value if above else p_value - min(extremes)
        cells[row, f"{kind} p"] = Computed(p_value, _THREE, spread=reach)
    for column, value in zip(_LIMITS, _looked_up(_example()), strict=True):
        cells[_EXAMPLE, f"L-table {column}"] = Computed(value, _THREE)
    return cells


def _table_4(_: TableRun) -> Cells:
    from pyimpl.studies.l_table import GRID

    cells: Cells = dict.fromkeys(_printed("4"), _SUPPLEMENT)
    for rho_tu in 0.625, 0.5, 0.7:
        values = _looked_up(_example(), rho_tu=rho_tu, rho_yu=GRID.rho_yu)
        for column, value in zip(_LIMITS, values, strict=True):
            cells[_EXAMPLE, f"rho_tu {rho_tu} {column}"] = Computed(value, _THREE)
    return cells


def _text(_: TableRun) -> Cells:
    from pyimpl.studies.l_table import P_OUTCOME, P_TREATMENT

    treated, controls = _arm_sizes()
    share = treated / (treated + controls)
    crude = _odds_ratio(_EXAMPLE, "crude")[0]
    # With one score for everyone, the weights' effect on the share needs no covariates.
    arms = {"treat": np.repeat([1, 0], [int(treated), int(controls)])}
    sample = pi.propensity_weights("treat ~ 1", arms, estimand="ATM")
    least_se = 2 * math.sqrt(1 / treated + 1 / controls)
    suspect = "1 year, Repeat revascularization"
    others = [row for row in dict.fromkeys(row for row, _ in _printed("2")) if row != suspect]
    ratios = [
        _log_se(*_odds_ratio(row, "crude")[1:]) / _log_se(*_odds_ratio(row, "weighted")[1:])
        for row in others
    ]
    usual_se = float(np.median(ratios)) * _log_se(*_odds_ratio(suspect, "weighted")[1:])

    def tetrachoric(odds_ratio: float) -> float:
        return pi.tetrachoric_from_odds_ratio(odds_ratio, P_TREATMENT, P_OUTCOME)

    from_power = tetrachoric(crude ** math.sqrt(2))
    rounding = abs(tetrachoric((crude + 5e-4) ** math.sqrt(2)) - from_power)
    example = {
        "exact, point-biserial labels": Computed(_looked_up(_example(labels="point-biserial"))[0]),
        "tetrachoric of the weighted OR": Computed(_example().rho_yt),
        "tetrachoric of the crude OR to the power root 2": Computed(from_power, spread=rounding),
        "treated share without weights, %": Computed(100 * share),
        "treated share under matching weights, %": Computed(
            100 * np.average(sample.treat, weights=sample.weights)
        ),
    }
    return {
        **{("Worked example", column): cell for column, cell in example.items()},
        ("5 years, Stroke", "L-table OR cited from Table 2"): Computed(
            _odds_ratio("5 years, Stroke", "L-table")[0]
        ),
        (_EXAMPLE, "crude upper at the least SE that the arms allow"): Computed(
            crude * math.exp(_Z * least_se), _THREE
        ),
        (suspect, "crude lower at the usual ratio of SEs"): Computed(
            _odds_ratio(suspect, "crude")[0] * math.exp(-_Z * usual_se), _THREE
        ),
    }


def _simulation(run: TableRun) -> Cells:
    """The published procedure from several seeds, since the paper's own is not given."""
    from pyimpl.sensitivity.simulation import InterpolatedSurface
    from pyimpl.studies.l_table import GRID, LOOK_UP

    grid = replace(GRID, replicates=run.replicates or GRID.replicates)
    stream = pi.RStream(1 if run.seed is None else run.seed)
    found: dict[Place, list[float]] = {}
    for _ in range(_SEEDS):
        table = _example(as_published=True, grid=grid, seed=stream)
        for labels in "biserial", "point-biserial":
            for column, observed in zip(_LIMITS, table.observed, strict=True):
                surface = InterpolatedSurface.around(observed, table.simulated, grid, labels)
                found.setdefault((f"{labels} labels", column), []).append(surface(**LOOK_UP))
        crude = table.simulated["crude"]
        kept = crude[abs(crude - table.observed[0]) <= grid.window]
        found.setdefault(("window", "mean crude OR"), []).append(kept.mean())
    run.note(f"Means of {_SEEDS} runs, each with {grid.replicates} samples a matrix.")
    noise = MonteCarlo(3, reason=f"the paper prints one run; the spread is that of {_SEEDS}")
    return {
        place: Computed(
            float(np.mean(values)), noise, float(np.std(values, ddof=1)) * math.sqrt(1 + 1 / _SEEDS)
        )
        for place, values in found.items()
    }


def _samples_in_r(replicates: int) -> list[Workload]:
    """R fits 3 samples for each positive-definite matrix of a coarser grid."""
    coarse = paper_grid(step=0.15, replicates=3, nodes=10)
    times = _SEEDS * replicates * _MATRICES / (3 * _COARSE_MATRICES)
    return [Workload("ltable/as-published", coarse, times)]


TABLES = [
    Table(
        f"ltable/{name}",
        title=title,
        source=_SOURCE,
        published=_FOLDER / f"{name}.csv",
        compute=compute,
        simulated=name == "simulation",
        benchmark=TableBenchmark([1, 10], _samples_in_r, target=100)
        if name == "simulation"
        else None,
    )
    for name, title, compute in [
        ("1", "Table 1: percentages and SMDs, from its counts and means", _table_1),
        (
            "2",
            "Table 2: E-values and p-values from its odds ratios, and the exact L-table",
            _table_2,
        ),
        ("4", "Table 4: the exact L-table at three correlations with treatment", _table_4),
        ("text", "Figures in the text, and checks of Table 2 against itself", _text),
        ("simulation", "The worked example by the published simulation", _simulation),
    ]
]
