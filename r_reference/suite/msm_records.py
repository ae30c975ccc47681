"""``build_cohort``, against a walk through each subject's days in R."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool

_TIMES = ["entry", "exit", "start", "stop", "time"]
_DOSES = ["none", "low", "high"]


def _dated(table: pd.DataFrame, zone: str) -> pd.DataFrame:
    """Days as London's midnights, across a change of its clocks, told in ``zone``."""

    def dates(days: pd.Series) -> pd.Series:
        wall = pd.Timestamp("2015-03-01") + pd.to_timedelta(days, unit="D")
        return wall.dt.tz_localize("Europe/London").dt.tz_convert(zone)

    return table.assign(**{name: dates(table[name]) for name in _TIMES if name in table})


def _cohort(latency: float = 0.0, dated: bool = False, **call: Any) -> Values:
    if dated:
        for name, table in call.items():
            if isinstance(table, pd.DataFrame):
                call[name] = _dated(table, "Europe/London" if name == "subjects" else "UTC")
        given = call["prescriptions"]
        call["prescriptions"] = given.assign(
            dose=np.take(_DOSES, given["dose"]), length=pd.to_timedelta(given["length"], unit="D")
        )
        call["doses"] = _DOSES
    given = {name: value for name, value in call.items() if not getattr(value, "empty", False)}
    if given["prescriptions"]["stop"].isna().all():
        given["prescriptions"] = given["prescriptions"].drop(columns="stop")
    cohort = pi.build_cohort(**given)
    rows = cohort.rows.assign(ill=0) if "onsets" not in given else cohort.rows
    rows = rows.assign(dose=cohort.dose, new_dose=rows["new_dose"].cat.codes)
    exposure = cohort.exposure(latency) if latency else cohort.exposure()
    return {
        "rows": np.column_stack([rows.to_numpy(float), exposure.iloc[:, 2:]]),
        "dropped": np.array(list(cohort.dropped.values())),
    }


def _records(seed: int, n: int = 6, **options: Any) -> Values:
    """Records crowd into two months, so that many coincide; some lie outside follow-up."""
    random = np.random.RandomState(seed)
    ids = random.permutation(n) + 11

    def table(each: int, when: str = "time") -> pd.DataFrame:
        return pd.DataFrame(
            {"id": random.choice(ids, each * n), when: random.randint(0, 60, each * n)}
        )

    entry = random.randint(2, 15, n)
    subjects = {"id": ids, "entry": entry, "exit": entry + random.randint(20, 45, n)}
    prescriptions = table(6, "start").assign(dose=1 + (random.permutation(6 * n) % 3 == 0))
    stop, length = random.randint(1, 20, (2, 6 * n)).astype(float)
    stop[::2] = np.nan
    length[:: 4 if "min_length" in options else 6 * n + 1] = (
        np.nan if "min_length" in options else 3
    )
    level = random.randint(0, 100, 4 * n) / 4
    level[::5] = np.nan
    return {
        "subjects": pd.DataFrame(subjects | {"level": -entry / 2, "age": ids * 3}),
        "prescriptions": prescriptions.assign(stop=prescriptions["start"] + stop, length=length),
        "outcomes": table(5),
        "visits": table(4),
        "onsets": table(2).assign(covariate="ill"),
        "measurements": table(4).assign(level=level),
        "outside": "drop",
        **options,
    }


def _bare(seed: int) -> Values:
    """Only the tables that are required, with prescriptions that never overlap."""
    full = _records(seed, overlap="error")
    apart = full["prescriptions"].assign(start=lambda rows: rows["start"] // 10 * 10)
    apart = apart.drop_duplicates(["id", "start"]).reset_index(drop=True)
    empty = {name: full[name].iloc[:0] for name in ("visits", "onsets", "measurements")}
    return {**full, **empty, "prescriptions": apart.assign(stop=np.nan, length=10.0)}


PAIRS = [
    Pair(
        "msm/records",
        _cohort,
        tool("cohort_by_day", "records.R"),
        Close(1e-13, 1e-13, reason="whole days, but for exposure in years"),
        cases=lambda: {
            "defaults": _records(1),
            "bare": _bare(6),
            "refills": _records(2, overlap="extend", washout=4, latency=3, min_length=5),
            "highest": _records(3, overlap="highest", max_length=9, outcomes_at_visits=False),
            "from-entry": _records(4, time_scale="follow_up", washout=7, outcomes_at_visits=False),
            "dates": _records(5, dated=True, washout=2, latency=10, min_length=4, max_length=12),
        },
        strategy=st.builds(
            _records,
            seeds(),
            st.integers(1, 4),
            overlap=st.sampled_from(["latest", "extend", "highest"]),
            washout=st.integers(0, 9),
            latency=st.integers(0, 9),
            min_length=st.integers(1, 8),
            time_scale=st.sampled_from(["calendar", "follow_up"]),
            outcomes_at_visits=st.booleans(),
            dated=st.booleans(),
        ),
        recorded_examples=2,
        r_call="a loop over each subject's days",
        python_call="pi.build_cohort(subjects, prescriptions=..., outcomes=...)",
    )
]
