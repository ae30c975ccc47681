"""Polychoric and polyserial correlations against polycor and psych."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Pair
from r_reference.pairs import Values
from r_reference.strategies import SCALINGS, seeds
from r_reference.suite.common import tool
from r_reference.suite.tetrachoric import binary_items


def _latent(seed: int, n: int, rho: float, *levels: int) -> tuple[Any, list[Any]]:
    """A normal variable, and ranks cut from it and from its partner; every rank occurs."""
    random = np.random.RandomState(seed)
    x, noise = random.normal(size=(2, n))
    ranks = []
    for values, count in zip((x, rho * x + (1 - rho**2) ** 0.5 * noise), levels, strict=True):
        shares = np.cumsum(random.uniform(0.15, 1, count))
        ranks.append(np.searchsorted(np.quantile(values, shares[:-1] / shares[-1]), values))
    return x, ranks


def _counts(
    seed: int, n: int, rho: float, rows: int, columns: int, least: int = 0
) -> dict[str, Any]:
    counts = np.full((rows, columns), float(least))
    np.add.at(counts, tuple(_latent(seed, n, rho, rows, columns)[1]), 1)
    return {"counts": counts}


def _serial(
    seed: int, n: int, rho: float, levels: int, scaling: str = "standard", missing: bool = False
) -> dict[str, Any]:
    x, (_, y) = _latent(seed, n, rho, 2, levels)
    centre, spread = SCALINGS[scaling]
    x, y = centre + spread * np.round(x, 2), y * 10.0
    if missing:
        x[0] = y[1] = np.nan
    return {"x": x, "y": y}


def _tables(largest_rho: int, most_levels: int, least: int) -> st.SearchStrategy[Values]:
    levels, rho = (
        st.integers(2, most_levels),
        st.integers(-largest_rho, largest_rho).map(lambda r: r / 100),
    )
    return st.builds(
        _counts, seeds(), st.sampled_from([60, 300, 5000]), rho, levels, levels, st.just(least)
    )


def _serials(largest_rho: int, levels: int) -> st.SearchStrategy[Values]:
    rho = st.integers(-largest_rho, largest_rho).map(lambda r: r / 100)
    return st.builds(
        _serial,
        seeds(),
        st.integers(80, 200),
        rho,
        st.integers(2, levels),
        st.sampled_from(tuple(SCALINGS)),
        st.booleans(),
    )


def _in_full(found: Any) -> Values:
    return {
        "rho": found.estimate,
        "std_error": found.std_error,
        "thresholds": np.concatenate(found.thresholds),
    }


def _every_default(x: Any, y: Any, items: Any) -> Values:
    def both(found: Any) -> Any:
        return np.array([float(found), found.std_error])

    seen = ~np.isnan(x + y)
    high, thirds = y[seen] > y[seen].min(), np.digitize(x, [-0.5, 0.4]) + 0 * x
    counts = pd.crosstab(items[:, 0], items[:, 1]).to_numpy()
    (neither, second), (first, together) = counts / counts.sum()
    from_odds_ratio = np.nan
    if counts.all():
        ratio = neither * together / (first * second)
        from_odds_ratio = pi.tetrachoric_from_odds_ratio(ratio, first + together, second + together)
    pearson = np.corrcoef(x[seen], high)[0, 1]
    return {
        "polychor": both(pi.polychor(thirds, y)),
        "polyserial": both(pi.polyserial(x, y)),
        "biserial": both(pi.biserial(x[seen], high)),
        "from_pearson": pi.biserial_from_point_biserial(pearson, high.mean()),
        "tetrachoric": both(pi.tetrachoric(items[:, 0], items[:, 1])),
        "from_odds_ratio": from_odds_ratio,
        "matrix": pi.tetrachoric_matrix(items).to_numpy()[np.triu_indices(items.shape[1], 1)],
    }


def _mixed(seed: int, rho: float, levels: int = 3, empty_cell: bool = False) -> Values:
    items = binary_items(seed, 80, 0.1)["x"]
    if empty_cell:
        items[items[:, 0] == 1, 1] = 1
    return _serial(seed, 80, rho, levels, missing=True) | {"items": items}


def _birthwt(x: str, y: str) -> Values:
    data = pi.datasets.load("birthwt")
    return {"x": data[x].to_numpy(), "y": data[y].to_numpy()}


def _has_empty_corner(inputs: Values, _: Values) -> bool:
    """No two observations are discordant, or no two concordant."""
    rows, columns = np.nonzero(inputs["counts"])
    signs = np.subtract.outer(rows, rows) * np.subtract.outer(columns, columns)
    return not (signs.min() < 0 < signs.max())


_TABLES = [
    Case("two-by-two", {"counts": np.array([[40.0, 10], [20, 30]])}),
    Case("median-splits", {"counts": np.array([[40.0, 20], [20, 40]])}),
    Case("three-by-three", {"counts": np.array([[30.0, 10, 0], [10, 30, 10], [2, 10, 30]])}),
]
_FAR_STRAY = [[5000.0, 100, 0, 1], [100, 5000, 100, 0], [0, 100, 5000, 100], [0, 0, 100, 5000]]
_DOWN = [[0.0, 5, 9], [7, 4, 0]]
_LABELLED = pd.Categorical.from_codes([0, 2, 0, 1, 2], ["low", "middle", "high"])
_STRAYS = [
    Case("strays", {"counts": np.array([[500.0, 20, 1], [20, 500, 20], [1, 20, 500]])}),
    Case("far-stray", {"counts": np.array(_FAR_STRAY)}),
]
_EMPTY_CELL = Case("empty-cell", {"counts": np.array([[40.0, 0], [20, 30]])})
_EMPTY_ROW = Case("empty-row", {"counts": np.array([[9.0, 4], [0, 0], [3, 8]])})
_TABLE_CONDITIONS = {
    "empty margin": Condition(r="zero marginal", python="empty rows and columns"),
    "boundary": Condition(python="SeparationWarning", one_sided="R does not notice a maximum at 1"),
    "failed trial": Condition(
        r="NaNs produced|NA/(NaN/)?Inf replaced|NA/NaN replaced|Inf replaced",
        one_sided="R's search meets a cell of no chance, and goes on",
    ),
}
_CUT = {"cut": Condition(r="inadmissible", python="is cut to")}


def _searched(rtol: float, how: str) -> dict[str, Close]:
    return {
        "std_error": Close(
            2e-3,
            reason="R takes its Hessian by differences of the likelihood, at steps of up to 1e-3",
        ),
        "*": Close(
            rtol,
            reason=f"R's {how} uses only the likelihood's values, which are flat at the top",
            scale=lambda _: 1,
        ),
    }


def _by_categories(*sizes: int) -> list[Benchmark]:
    return [Benchmark(lambda k: _counts(1, 5000, 0.5, k, k), sizes, label="categories")]


PAIRS = [
    Pair(
        "polycor/polychor",
        lambda counts: {"rho": pi.polychor(counts).estimate},
        tool("polychor_default", "polycor.R"),
        Close(1e-7, reason="both sides seek the same maximum", scale=lambda _: 1),
        cases=[*_TABLES, *_STRAYS, _EMPTY_CELL, _EMPTY_ROW],
        strategy=_tables(90, 4, 0),
        packages=["polycor"],
        conditions=_TABLE_CONDITIONS,
        situations={
            "empty corner": _has_empty_corner,
            "inner maximum": lambda *both: not _has_empty_corner(*both),
        },
        benchmarks=_by_categories(3, 10),
        r_call="polycor::polychor(table)",
        python_call="pi.polychor(table).estimate",
    ),
    Pair(
        "polycor/polychor-like-r",
        lambda counts: {"rho": pi.polychor(counts, like_r=True).estimate},
        tool("polychor_default", "polycor.R"),
        Close(
            1e-9, reason="the same search, on cell chances that differ by 1e-16", scale=lambda _: 1
        ),
        cases=[*_TABLES, _EMPTY_ROW],
        strategy=_tables(70, 4, 1),
        packages=["polycor"],
        conditions=_TABLE_CONDITIONS,
        benchmarks=_by_categories(3, 10),
        r_call="polycor::polychor(table)",
        python_call="pi.polychor(table, like_r=True).estimate",
    ),
    Pair(
        "polycor/polychor-se",
        lambda counts: _in_full(pi.polychor(counts, std_err=True)),
        tool("polychor_two_step", "polycor.R"),
        _searched(1e-6, "quasi-Newton search"),
        cases=_TABLES,
        strategy=_tables(85, 3, 1),
        packages=["polycor"],
        conditions=_TABLE_CONDITIONS,
        benchmarks=_by_categories(3, 10),
        r_call="polycor::polychor(table, std.err = TRUE, control = list(reltol = 1e-16, ...))",
        python_call="pi.polychor(table, std_err=True)",
    ),
    Pair(
        "polycor/polychor-ml",
        lambda counts: _in_full(pi.polychor(counts, ml=True)),
        tool("polychor_ml", "polycor.R"),
        _searched(1e-5, "simplex search"),
        cases=_TABLES,
        strategy=_tables(80, 3, 1),
        packages=["polycor"],
        conditions=_TABLE_CONDITIONS,
        # With more categories R's simplex stops over 1e-5 short of the maximum.
        benchmarks=_by_categories(2, 3),
        r_call="polycor::polychor(table, ML = TRUE, control = list(reltol = 1e-16, ...), ...)",
        python_call="pi.polychor(table, ml=True)",
    ),
    Pair(
        "polycor/polyserial",
        lambda x, y: {"rho": pi.polyserial(x, y).estimate},
        tool("polyserial_default", "polycor.R"),
        Close(1e-12, reason="a closed form", scale=lambda _: 1),
        cases=lambda: [
            Case("birthwt", _birthwt("bwt", "ftv")),
            Case("unseen-level", {"x": [0.1, np.nan, 0.7, 0.2, 1.5, 0.4], "y": [0, 1, 2, 3, 3, 0]}),
            Case("labels", {"x": [0.1, 0.9, 0.7, 0.2, 1.5], "y": _LABELLED}),
            Case("cut", {"x": [0, 0, 1, 1.1], "y": [0, 0, 1, 1]}),
        ],
        strategy=_serials(99, 6),
        recorded_examples=4,
        packages=["polycor"],
        conditions=_CUT,
        benchmarks=[
            Benchmark(lambda n: _serial(1, n, 0.5, 4), [200, 200_000]),
            Benchmark(
                lambda n: _serial(1, n, 0.5, 4, missing=True),
                [200, 200_000],
                label="missing values",
            ),
            Benchmark(lambda n: _serial(1, n, 0.5, 100), [2000, 200_000], label="many levels"),
        ],
        r_call="polycor::polyserial(x, y)",
        python_call="pi.polyserial(x, y).estimate",
    ),
    Pair(
        "polycor/polyserial-se",
        lambda x, y, ml: _in_full(pi.polyserial(x, y, ml=ml, std_err=True)),
        tool("polyserial_likelihood", "polycor.R"),
        _searched(1e-5, "search"),
        cases=lambda: [
            Case(f"birthwt-{ml}", {**_birthwt("lwt", "race"), "ml": ml}) for ml in (False, True)
        ],
        strategy=st.builds(lambda inputs, ml: {**inputs, "ml": ml}, _serials(70, 4), st.booleans()),
        recorded_examples=4,
        packages=["polycor"],
        conditions={
            "fit test": Condition(
                r="NaNs produced|Chi-squared",
                one_sided="from R's test of normality, which is not ported",
            )
        },
        benchmarks=[
            Benchmark(lambda n: _serial(1, n, 0.5, 4) | {"ml": False}, [200, 50_000]),
            Benchmark(lambda n: _serial(1, n, 0.5, 4) | {"ml": True}, [200, 20_000], label="ML"),
        ],
        r_call="polycor::polyserial(x, y, ML = TRUE, control = list(reltol = 1e-16, ...), ...)",
        python_call="pi.polyserial(x, y, ml=True)",
    ),
    Pair(
        "polycor/polychor-integrated",
        lambda counts: {"rho": pi.polychor(counts).estimate},
        tool("integrated_polychor", "latent_delta.R"),
        Close(
            1e-7,
            reason="R's search uses only the likelihood's values, which are flat at the top",
            scale=lambda _: 1,
        ),
        cases=[*_STRAYS, _EMPTY_CELL, Case("staircase-down", {"counts": np.array(_DOWN)})],
        conditions=_TABLE_CONDITIONS,
        strategy=_tables(90, 4, 1),
        recorded_examples=0,
        r_call="optimize of a likelihood whose cells come from integrate",
        python_call="pi.polychor(table).estimate",
    ),
    Pair(
        "polycor/delta-method",
        _every_default,
        tool("latent_correlations", "latent_delta.R"),
        Close(1e-7, reason="R's side takes central differences", scale=lambda _: 0.1),
        cases=lambda: {"positive": _mixed(1, 0.5), "empty-cell": _mixed(2, -0.4, 4, True)},
        strategy=st.builds(_mixed, seeds(), st.sampled_from([-0.4, 0.0, 0.3])),
        recorded_examples=0,
        r_call="uniroot of the score, and its numerical derivative in each count",
        python_call="pi.polychor(x, y).std_error",
    ),
    Pair(
        "psych/binary",
        lambda x, y, counts: {
            "biserial": pi.biserial(x, y).estimate,
            "tetrachoric": pi.tetrachoric(counts).estimate,
        },
        tool("psych_binary", "polycor.R"),
        {
            "biserial": Close(1e-12, reason="a closed form", scale=lambda _: 1),
            "tetrachoric": Close(
                1e-7, reason="both sides seek the same maximum", scale=lambda _: 1
            ),
        },
        cases=lambda: [
            Case(case.id, {**case.inputs, **_birthwt("lwt", "low")})
            for case in (_TABLES[1], _EMPTY_CELL)
        ],
        strategy=st.builds(
            lambda serial, table: {**serial, **table}, _serials(70, 2), _tables(90, 2, 0)
        ),
        recorded_examples=4,
        packages=["psych"],
        benchmarks=[
            Benchmark(lambda n: _serial(1, n, 0.5, 2) | _counts(1, n, 0.5, 2, 2), [200, 200_000])
        ],
        r_call="psych::biserial(x, y); psych::tetrachoric(table)",
        python_call="pi.biserial(x, y); pi.tetrachoric(table)",
    ),
]
