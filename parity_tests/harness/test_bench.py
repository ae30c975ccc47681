"""What ``rparity bench`` measures and refuses. No test here depends on how long anything takes."""

import json

import pytest

pytestmark = pytest.mark.live

SUITE = """
from pathlib import Path
import numpy as np
from hypothesis import strategies as st
from r_reference import *

HERE = Path(__file__).parent
CLOSE = Close(1e-12, reason="sums in another order")


def spread(x):
    return {"sd": np.std(x, ddof=1)}


def from_a_list(x):
    assert isinstance(x, list)
    return spread(x)


def counting(n):
    return {"x": np.arange(float(n))}


PEERS = {"wrong": lambda x: {"sd": 1.0}, "mute": lambda x: {}, "right": spread,
         "in R": RFunction("function(x) list(sd = sqrt(var(x)))")}
test_suite = Suite(
    HERE,
    pairs=[
        Pair("spread", spread, "list(sd = sd(x + 0))", CLOSE, cases={"few": counting(4)},
             strategy=st.integers(2, 200).map(counting),
             benchmarks=[
                 Benchmark(counting, [10, 100_000], peers=PEERS),
                 Benchmark(counting, [10], label="list", python=from_a_list,
                           prepare=lambda inputs: {"x": inputs["x"].tolist()}),
             ]),
        Pair("plain", spread, "list(sd = sd(x))", CLOSE,
             cases={"few": counting(4), "more": counting(40)}),
    ],
    tables=[
        Table("paper/1", title="", published=HERE / "1.csv", simulated=True,
              compute=lambda run: {("a", "sd"): Computed(spread([1, 2, 3])["sd"])},
              benchmark=TableBenchmark([2, 20], lambda n: [Workload("plain", counting(3), n)])),
        Table("paper/2", title="", published=HERE / "1.csv",
              compute=lambda run: {("a", "sd"): Computed(1.0)}),
    ],
    first_use="import statistics",
)
"""


@pytest.fixture
def suite(project):
    (project / "1.csv").write_text("row,column,published\na,sd,1.00\n")
    (project / "pyproject.toml").write_text('[tool.rparity]\nsuites = ["timed.py"]\n')
    (project / "timed.py").write_text(SUITE)
    return project / "timed.py"


@pytest.fixture
def bench(rparity, suite, project):
    def run(key, *arguments):
        finished = rparity("bench", *arguments, "--patience", "0.2", "--json", "times.json")
        return finished, json.loads((project / "times.json").read_text())[key]

    return run


def test_every_pair_and_table_is_timed_beside_r(bench):
    finished, timings = bench("timings")
    assert finished.status == 0
    assert [(t["name"], t["size"], t["r_seconds"] is not None) for t in timings] == [
        ("spread", 10, True),
        ("spread", 100_000, True),
        ("spread list", 10, True),
        ("plain case more", 40, True),
        ("paper/1", 2, True),
        ("paper/1", 20, True),
        ("paper/2", None, False),
    ]
    # Each side copies the 100,000 doubles at least once.
    assert timings[1]["python_peak_bytes"] >= 800_000
    assert timings[1]["r_peak_bytes"] >= 800_000


def test_only_peers_that_give_the_answer_count(bench):
    finished, (timing,) = bench("timings", "spread", "--small", "--label", "")
    assert list(timing["peer_seconds"]) == ["right", "in R"]
    assert "peer wrong is left out: sd differs" in finished.text
    assert timing["peers_not_run"] == ["mute"]


def test_two_missing_answers_are_not_timed(bench, suite, edit):
    edit(suite, "np.std(x, ddof=1)", "np.nan")
    edit(suite, 'sd(x))", CLOSE', 'NA_real_)", CLOSE')
    _, (timing,) = bench("timings", "plain")
    assert timing["problem"] == "no value was compared"


def test_a_wrong_answer_is_not_timed(bench, suite, edit):
    edit(suite, "ddof=1", "ddof=0")
    finished, timings = bench("timings", "--small", "--without", "paper/2")
    assert finished.status == 1
    assert len(timings) == 4
    assert all(t["problem"] and t["python_seconds"] is None for t in timings)


def test_growth_compares_ten_times_the_large_size(bench):
    _, (growth,) = bench("growth", "--growth", "--label", "")
    assert (growth["size"], round(growth["memory"])) == (100_000, 10)


def test_commands_are_timed_only_if_they_pass(bench, rparity, suite, edit):
    _, waits = bench("waits", "--harness", "spread", "paper/1")
    assert [wait["name"] for wait in waits] == [
        "fuzz spread --examples 100 --seed 1",
        "reproduce paper/1 --jobs 1",
        "reproduce paper/1 --jobs 2",
    ]
    unrecorded = rparity("bench", "--harness", "--patience", "0")
    assert unrecorded.status == 2
    assert "no recording" in unrecorded.text
