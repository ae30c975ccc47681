"""build_cohort against a diary kept day by day, and the records that it refuses."""

import numpy as np
import pandas as pd
import pytest

import pyimpl as pi
from pyimpl import errors


def records(seed, n=12):
    random = np.random.RandomState(seed)

    def table(size, column="time", **others):
        days = random.randint(-10, 70, size)
        return pd.DataFrame({"id": random.randint(0, n, size), column: days, **others})

    entry = random.randint(0, 20, n)
    return {
        "subjects": pd.DataFrame(
            {"id": random.permutation(n), "entry": entry, "exit": entry + 40, "bmi": 25.0}
        ),
        "prescriptions": table(
            50, "start", length=random.randint(1, 30, 50), dose=random.randint(1, 3, 50)
        ),
        "visits": table(40),
        "outcomes": table(50),
        "onsets": table(15, covariate="gout"),
        "measurements": table(30, bmi=random.randint(18, 40, 30)).drop_duplicates(["id", "time"]),
    }


def diary(own, entry, exit, overlap, washout):
    """For each day t, what holds during (t - 1, t] and what happens at t."""
    supplies = own["prescriptions"].assign(length=own["prescriptions"]["length"].clip(5, 20))
    supplies = sorted(supplies[["start", "dose", "length"]].to_numpy().tolist())
    outcomes, measured = set(own["outcomes"]["time"]), own["measurements"].sort_values("time")
    visits = outcomes | set(own["visits"]["time"]) | {start for start, *_ in supplies}
    for day in range(entry + 1, exit + 1):
        begun = [supply for supply in supplies if supply[0] < day]
        held = until = 0
        for start, dose, length in begun:
            is_refill = overlap == "extend" and dose == held
            held, until = dose, (max(until, start) if is_refill else start) + length
        held *= day <= until
        if overlap == "highest":
            held = max([dose for start, dose, length in begun if day <= start + length], default=0)
        at_risk = outcomes.isdisjoint(range(day - washout, day))
        bmi = [25, *measured.loc[measured["time"] < day, "bmi"]][-1]
        gout = (own["onsets"]["time"] < day).any()
        yield [held, at_risk, gout, bmi, day in visits, at_risk and day in outcomes]


@pytest.mark.parametrize("overlap", ["latest", "extend", "highest"])
@pytest.mark.parametrize(("seed", "washout"), [(1, 0), (2, 7)])
def test_rows_match_the_diary(seed, washout, overlap):
    tables = records(seed)
    options = {"washout": washout, "overlap": overlap, "min_length": 5, "max_length": 20}
    rows = pi.build_cohort(**tables, **options, outside="drop").rows
    for id, entry, exit in tables["subjects"][["id", "entry", "exit"]].to_numpy():
        found = [
            [row.dose, row.at_risk, row.gout, row.bmi]
            + [flag and day == row.stop for flag in (row.visit, row.event)]
            for row in rows[rows["id"] == id].itertuples()
            for day in range(int(row.start) + 1, int(row.stop) + 1)
        ]
        own = {name: table[table["id"] == id] for name, table in tables.items()}
        assert found == list(diary(own, entry, exit, overlap, washout))


def test_dates_and_numbers_give_the_same_rows():
    tables = records(3)

    def dated(table):
        columns = table.columns.intersection(["entry", "exit", "start", "time"])
        origin = pd.Timestamp("2020-03-01")
        return table.assign(
            **{c: (origin + pd.to_timedelta(table[c], "D")).dt.date for c in columns}
        )

    options = {"washout": 3, "outside": "drop", "time_scale": "follow_up"}
    numbered = pi.build_cohort(**tables, **options).rows
    from_dates = pi.build_cohort(**{name: dated(each) for name, each in tables.items()}, **options)
    pd.testing.assert_frame_equal(from_dates.rows, numbered)
    assert (numbered.groupby("id")["stop"].max() == 40).all()


def test_simulated_records_give_the_fit_of_the_simulated_rows():
    rows = pi.simulate_point_process(500, seed=2)
    treated = rows[rows["dose"] > 0]
    treated = treated[rows["visit"].shift()[treated.index] == 1].assign(stop=7.0)
    stops = rows[rows["visit"] == 1]
    next_visit = stops.groupby("id")["stop"].shift(-1).fillna(7.0)
    treated["stop"] = next_visit[treated.index - 1].to_numpy()
    onsets = rows[rows["x"] == 1].assign(covariate="x").rename(columns={"start": "time"})
    cohort = pi.build_cohort(
        pd.DataFrame({"id": range(1, 501), "entry": 0, "exit": 6}),
        prescriptions=treated,
        visits=stops.rename(columns={"stop": "time"}),
        outcomes=stops[stops["event"] == 1].rename(columns={"stop": "time"}),
        onsets=onsets,
    )
    direct, rebuilt = (pi.msm_coxph(given, confounders="x").tidy() for given in (rows, cohort))
    pd.testing.assert_frame_equal(rebuilt, direct, rtol=1e-8)


def supply(**changes):
    return {"id": ["b"], "start": [1], "length": [5], "dose": [1]} | changes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcomes": {"id": ["b"], "time": [11]}}, r"subject b has an outcome at 11.*\(0, 10\]"),
        ({"outcomes": {"id": ["b"], "time": [0]}}, "subject b has an outcome at 0"),
        ({"visits": {"id": ["a"], "time": [-1]}}, "subject a has a visit at -1"),
        ({"visits": {"id": ["c"], "time": [1]}}, "subject c is in visits but not"),
        ({"visits": {"id": ["a"], "time": [pd.Timestamp("2020-01-01")]}}, "one kind"),
        ({"visits": {"id": ["a"], "date": [1]}}, "no column 'time'"),
        ({"subjects": {"id": ["b", "b"], "entry": [0, 5], "exit": [9, 12]}}, "subject b is listed"),
        ({"subjects": {"id": ["b"], "entry": [5], "exit": [5]}}, "subject b has no follow-up"),
        ({"prescriptions": supply(length=[-1])}, "subject b .* ends before"),
        ({"prescriptions": supply(length=[np.nan])}, "subject b .* no stop and no length"),
        ({"doses": [1, 2]}, "stands for no treatment"),
        ({"doses": [0, 2]}, "not among the doses"),
        ({"onsets": {"id": ["a"], "time": [1], "covariate": ["dose"]}}, "rename"),
        ({"min_length": 9, "max_length": 3}, "above max_length"),
        (
            {
                "prescriptions": supply(id=["b"] * 2, start=[1, 3], length=[5, 5], dose=[1, 1]),
                "overlap": "error",
            },
            "subject b .* overlaps",
        ),
        (
            {
                "prescriptions": supply(
                    id=["b"] * 2, start=[1, 3], length=[1, 1], dose=["low", "high"]
                )
            },
            "rising order",
        ),
    ],
)
def test_faulty_records_are_named(change, message):
    subjects = {"id": ["a", "b"], "entry": [0, 0], "exit": [10, 10]}
    with pytest.raises(errors.PyimplError, match=message):
        pi.build_cohort(
            **{"subjects": subjects, "prescriptions": supply(), "outcomes": None} | change
        )


def test_time_zones_are_read_on_the_clock_of_entry():
    entry, start, exit = pd.to_datetime(["2020-01-01", "2020-01-05", "2020-02-01"], utc=True)
    cohort = pi.build_cohort(
        {"id": ["b"], "entry": [entry], "exit": [exit]},
        prescriptions=supply(start=[start.tz_convert("Asia/Tokyo")]),
        outcomes=None,
    )
    assert cohort.rows["stop"].tolist() == [4, 9, 31]


def test_a_prescription_after_follow_up_is_counted():
    subjects = {"id": ["b"], "entry": [0], "exit": [10]}
    cohort = pi.build_cohort(subjects, prescriptions=supply(start=[11]), outcomes=None)
    assert cohort.dropped["prescriptions after follow-up"] == 1


def test_rows_that_meet_but_for_rounding_are_joined():
    rows = {"id": [1, 1], "start": [0, 0.1 + 0.2], "stop": [0.3, 1], "dose": [1, 0]}
    rows |= {"visit": [1, 0], "event": [0, 1]}
    assert pi.as_cohort(rows).start.tolist() == [0, 0.3]
    with pytest.raises(errors.DataError, match=r"gap between \(0, 0.3\] and \(0.30000001,"):
        pi.as_cohort(rows | {"start": [0, 0.30000001]})


def test_alphabetical_categories_do_not_choose_the_untreated():
    rows = {"id": [1, 2], "start": [0, 0], "stop": [1, 1], "visit": [0, 0], "event": [0, 1]}
    doses = ["placebo", "high"]
    with pytest.raises(errors.ArgumentError, match="is no treatment"):
        pi.as_cohort(rows | {"dose": pd.Categorical(doses)})
    assert pi.as_cohort(rows | {"dose": pd.Categorical(doses, doses)}).doses == tuple(doses)
