"""The harness can fail: each planted fault is caught, against recordings made by R."""

import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from r_reference import Case, Close, Condition, Dataset, Pair, RFunction, Suite, Verdict, recordings
from r_reference.errors import StoredFileError
from r_reference.fuzz import fuzz
from r_reference.record import record
from r_reference.verify import verify

pytestmark = pytest.mark.live

R_CODE = """function(x) {
  if (length(x) < 2) stop("too few values")
  if (anyDuplicated(x)) warning("there are ties")
  list(sd = sd(x), ends = c(low = min(x), high = max(x)), p = 1e-12 * length(x))
}"""


def port(x):
    if len(x) < 2:
        raise ValueError("at least two values are needed")
    if len(set(x)) < len(x):
        warnings.warn("tied values", stacklevel=2)
    ends = pd.Series({"high": max(x), "low": min(x)})
    return {"sd": np.std(x, ddof=1), "ends": ends, "p": 1e-12 * len(x)}


PAIR = Pair(
    "toy/summary",
    port,
    RFunction(R_CODE),
    {"*": Close(1e-12, reason="a few roundings")},
    cases=[
        Case("plain", {"x": [1.0, 2.0, 4.0]}),
        Case("tied", {"x": [1.0, 1.0, 3.0]}),
        Case("short", {"x": [1.0]}),
        Case("stored", {"x": Dataset("primes")}),
    ],
    strategy=st.fixed_dictionaries({"x": st.lists(st.integers(0, 99), min_size=2, max_size=9)}),
    recorded_examples=2,
    conditions={
        "short": Condition(r="too few", python="at least two"),
        "ties": Condition(r="ties", python="tied"),
    },
    situations={"always": lambda inputs, outputs: True},
)
DATASETS = {"primes": np.array([2.0, 3.0, 5.0])}


@pytest.fixture(scope="module")
def recorded_folder(r, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    record(Suite(folder, pairs=[PAIR], datasets=DATASETS.get), PAIR, r)
    return folder


@pytest.fixture
def suite(recorded_folder, tmp_path):
    shutil.copytree(recorded_folder, tmp_path, dirs_exist_ok=True)
    return Suite(tmp_path, pairs=[PAIR], datasets=DATASETS.get)


def altered(change):
    return replace(PAIR, python=lambda x: change(port(x), x))


WRONG_DIVISOR = altered(lambda out, x: out | {"sd": np.std(x)})


def write_ledger(suite, **changes):
    entry = {
        "id": '"divisor"', "target": '"toy/summary"', "outputs": '["sd"]', "witness": '"plain"',
        "when": '"always"', "cause": '"n for n - 1"', "right": '"reference"', "bound": "{ relative = 0.3 }",
    } | changes  # fmt: skip
    lines = [f"{key} = {value}" for key, value in entry.items() if value]
    (suite.folder / "ledger.toml").write_text("\n".join(["format = 1", "[[discrepancy]]", *lines]))


def assert_caught(check, message):
    assert check.verdict is Verdict.DIFFERS
    assert message in "\n".join(check.problems())


def test_the_right_port_agrees(suite, r):
    for check in verify(suite, PAIR), verify(suite, PAIR, r), fuzz(suite, PAIR, r, examples=20):
        assert check.verdict is Verdict.AGREES, check.problems()
        assert check.digits > 14
        assert not check.drift


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        (WRONG_DIVISOR, "plain: sd: 1.247"),
        (altered(lambda out, x: out | {"ends": out["ends"].set_axis(["low", "high"])}), "at [low]"),
        (altered(lambda out, x: out | {"ends": out["ends"].drop("low")}), "lacks ['low']"),
        (altered(lambda out, x: {"sd": out["sd"], "ends": out["ends"]}), "p: the port lacks it"),
        (altered(lambda out, x: out | {"extra": 1}), "extra: the reference lacks it"),
        (altered(lambda out, x: out | {"sd": np.nan}), "sd: nan against 1.52"),
        (altered(lambda out, x: out | {"sd": np.inf}), "sd: inf against"),
        (altered(lambda out, x: out | {"sd": str(out["sd"])}), "sd: '1.52"),
        (altered(lambda out, x: out | {"sd": [out["sd"]] * 2}), "shape is (2,)"),
        (altered(lambda out, x: out | {"sd": None}), "shape is (0,)"),
        (altered(lambda out, x: out | {"p": 5e-9}), "p: 5e-09 against"),
        (altered(lambda out, x: 1 / 0), "only the port refuses: ZeroDivisionError"),
        (
            altered(lambda out, x: warnings.warn("odd", stacklevel=1) or out),
            "no condition covers the port's warning",
        ),
        (replace(PAIR, python=lambda x: port([*x, 7.0] if len(x) < 2 else x)), "only R refuses"),
        (
            replace(PAIR, python=lambda x: port(x) if x[1] else None),
            "short: error: no one condition",
        ),
        (replace(PAIR, python=lambda x: port(list(set(x)))), "only R warns of ties"),
        (replace(PAIR, tolerances={"sd": PAIR.tolerances["*"]}), "p: it has no tolerance"),
        (replace(PAIR, r=RFunction(R_CODE.replace("sd(x)", "var(x)"))), "the R code has changed"),
        (replace(PAIR, packages=["MASS"]), "the R packages have changed"),
        (replace(PAIR, cases=[*PAIR.cases, Case("new", {"x": [1, 2]})]), "case new is not in it"),
        (replace(PAIR, cases=PAIR.cases[1:]), "case plain is no longer declared"),
        (
            replace(PAIR, cases=[Case("plain", {"x": [1.0, 2.0, 4.1]}), *PAIR.cases[1:]]),
            "inputs of case plain",
        ),
    ],
)
def test_a_planted_fault_is_caught(suite, pair, message):
    assert_caught(verify(suite, pair), message)


def test_a_changed_data_set_is_caught(suite):
    assert_caught(verify(replace(suite, datasets=lambda _: np.ones(3)), PAIR), "primes has changed")


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:-40], lambda text: text.replace("4.0", "4.5"), lambda _: "[" * 10**6],
)
def test_a_damaged_recording_is_refused_by_name(suite, r, damage):
    path = suite.recording_path(PAIR)
    path.write_text(damage(path.read_text()))
    assert_caught(verify(suite, PAIR), f"cannot read the recording {path}")
    with pytest.raises(StoredFileError, match="Restore or delete"):
        record(suite, PAIR, r)


def test_a_recording_survives_a_windows_checkout(suite):
    path = suite.recording_path(PAIR)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert verify(suite, PAIR).passed


def test_what_cannot_run_does_not_pass(suite, r):
    suite.recording_path(PAIR).unlink()
    lacking = replace(PAIR, packages=["noSuchPackage"])
    for check in (
        verify(suite, PAIR),
        verify(suite, lacking, r),
        fuzz(suite, replace(PAIR, strategy=None), r),
    ):
        assert check.verdict is Verdict.NOT_RUN
        assert not check.passed


def test_refusals_alone_prove_nothing(suite, r):
    pair = replace(PAIR, strategy=st.just({"x": [1.0]}))
    assert_caught(fuzz(suite, pair, r), "no value was compared")


def test_r_quitting_fails_the_check(suite, r):
    pair = replace(
        PAIR, name="toy/quit", r=RFunction("function(x) quit('no')"), cases=PAIR.cases[:1]
    )
    assert_caught(verify(suite, pair, r), "R quit")
    assert_caught(fuzz(suite, pair, r), "R quit")


def test_r_drifting_from_its_recording_is_reported(suite, r, tmp_path):
    setting = tmp_path / "setting.txt"
    pair = Pair(
        "toy/drift",
        lambda path: 2.0,
        RFunction("function(path) scan(path)"),
        PAIR.tolerances,
        cases=[Case("only", {"path": str(setting)})],
    )
    setting.write_text("1\n")
    record(suite, pair, r)
    setting.write_text("2\n")
    check = verify(suite, pair, r)
    assert check.verdict is Verdict.AGREES
    assert [(c.port, c.reference) for c in check.drift] == [("2.0", "1.0")]


def test_fuzzing_shrinks_a_failure_and_recording_keeps_it(suite, r, tmp_path):
    pair = altered(lambda out, x: out | {"p": 0.0} if max(x) > 50 else out)
    check = fuzz(suite, pair, r, seed=1, reproducers=tmp_path / "found")
    assert_caught(check, "p: 0.0 against")
    ((case, _),) = recordings.load(next((tmp_path / "found").iterdir())).cases
    assert sorted(case.inputs["x"]) == [0, 51]
    record(suite, pair, r, add=[case])
    record(suite, pair, r)
    assert_caught(verify(suite, pair), case.id)


def test_a_pair_has_no_long_run_to_excuse_its_witness(suite):
    write_ledger(suite, in_long_run="true")
    assert_caught(verify(suite, PAIR), "no longer differs")


def test_a_witness_that_turns_on_rounding_may_agree_but_not_go(suite):
    write_ledger(suite, by_rounding="true")
    assert verify(suite, PAIR).verdict is Verdict.AGREES
    write_ledger(suite, by_rounding="true", witness='"gone"')
    assert_caught(verify(replace(suite), PAIR), "there is no witness")


def test_a_ledger_entry_makes_a_difference_known(suite, r):
    write_ledger(suite)
    assert verify(suite, WRONG_DIVISOR).verdict is Verdict.KNOWN
    assert fuzz(suite, WRONG_DIVISOR, r, examples=20).verdict is Verdict.KNOWN


@pytest.mark.parametrize(
    ("changes", "pair", "message"),
    [
        ({}, PAIR, "its witness 'plain' no longer differs"),
        ({"witness": '"gone"'}, WRONG_DIVISOR, "there is no witness 'gone'"),
        ({"bound": "{ relative = 0.01 }"}, WRONG_DIVISOR, "beyond ledger entry divisor"),
        ({"bound": ""}, WRONG_DIVISOR, "beyond ledger entry divisor"),
        ({"when": ""}, WRONG_DIVISOR, "tied: sd:"),
        ({}, altered(lambda out, x: out | {"sd": np.nan}), "beyond ledger entry divisor"),
        ({}, altered(lambda out, x: out | {"sd": np.std(x), "p": 0}), "plain: p:"),
    ],
)
def test_a_ledger_entry_covers_no_more_than_it_says(suite, changes, pair, message):
    write_ledger(suite, **changes)
    assert_caught(verify(suite, pair), message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": '"toy/gone"'}, "no pair or table"),
        ({"when": '"never"'}, "situation 'never'"),
        ({"cause": ""}, "cause needs text"),
        ({"bound": "{ relative = inf }"}, "finite limit"),
        ({"bund": "1"}, "unknown: bund"),
        ({"outputs": '"sd"'}, "list of text"),
    ],
)
def test_a_faulty_ledger_is_refused(suite, changes, message):
    write_ledger(suite, **changes)
    with pytest.raises(StoredFileError, match=message):
        verify(suite, PAIR)
