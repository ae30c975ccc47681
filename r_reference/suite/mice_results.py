"""The tables of an imputation, and the scores by which ``pmm`` matches classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Case, Close, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool
from r_reference.suite.mice import CONDITIONS, incomplete

_FILES = ("mice.R", "mice_results.R")


def _event_as_in_r(it: Any, im: Any, dep: str, meth: str, out: str) -> str:
    if it is pd.NA:
        return f"0 0  {meth} {dep}"
    return f"{it + 1} {im + 1} {dep} {meth} {out.removeprefix('without ')}"


def _tables(data: pd.DataFrame, **options: Any) -> Values:
    imputed = pi.mice(data, **options)
    long, gaps = imputed.complete("long"), imputed.imp
    events = imputed.logged_events.itertuples(index=False)
    return {
        "long": {name: x.to_numpy(float) + (name in (".imp", ".id")) for name, x in long.items()},
        "first": imputed.complete().to_numpy(float),
        "last": imputed.complete("all")[-1].to_numpy(float),
        "imp": {name: table.to_numpy() for name, table in gaps.items()},
        "rows": {name: table.index.to_numpy() + 1 for name, table in gaps.items()},
        "unimputed": [imputed.unimputed.get(name, 0) for name in data],
        "events": "; ".join(_event_as_in_r(*event) for event in events),
    }


def _table_cases() -> list[Case]:
    plain = incomplete(1, 30, ["number"] * 4, complete=1)
    near = plain["number1"].fillna(0) + 0.1 * plain["number0"]
    calls: dict[str, Values] = {
        "set-aside": {"data": plain.assign(one=1.0, none=np.nan, double=2 * plain["number1"])},
        "stand-in": {"data": plain.assign(near=near)},
        "left-alone": {"data": plain, "method": ["", "", "pmm", "sample"]},
    }
    return [Case(name, {"seed": 1, "m": 2, "maxit": 2, **call}) for name, call in calls.items()]


def _class_scores(codes: np.ndarray, x: np.ndarray) -> Values:
    from pyimpl.missing.linear import class_scores

    scores = class_scores(codes, np.vstack([np.ones(len(codes)), x.T]))
    return {"scores": scores * np.sign(scores[0])}


def _classes(seed: int, classes: int, columns: int) -> Values:
    random, codes = np.random.RandomState(seed), np.arange(30) % classes
    x = random.normal(size=(classes, columns))[codes] + random.normal(size=(30, columns))
    return {"codes": codes * 1.0, "x": x.round(3)}


PAIRS = [
    Pair(
        "mice/tables",
        _tables,
        tool("imputation_tables", *_FILES),
        Exact(),
        cases=_table_cases,
        strategy=st.builds(
            lambda seed: {"data": incomplete(seed, 30, ["number"] * 3), "seed": seed}, seeds()
        ),
        recorded_examples=1,
        packages=["mice"],
        conditions=CONDITIONS,
        r_call='mice::complete(imputed, "long"); imputed$imp; imputed$loggedEvents',
        python_call='imputed.complete("long"); imputed.imp; imputed.logged_events',
    ),
    Pair(
        "mice/class-scores",
        _class_scores,
        tool("class_scores", *_FILES),
        Close(1e-10, 1e-10, reason="a singular vector, whose sign both sides fix alike here"),
        cases=lambda: [Case("four-classes", _classes(1, 4, 3))],
        strategy=st.builds(_classes, seeds(), st.integers(2, 5), st.integers(1, 4)),
        recorded_examples=3,
        packages=["mice"],
        r_call='mice::mice(data, method = "pmm")',
        python_call='pi.mice(data, method="pmm")',
    ),
]
