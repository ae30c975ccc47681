"""The commands and the pytest plugin, as a new user meets them in an empty project."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.live


@pytest.fixture
def example(rparity, project):
    assert rparity("init").status == 0
    return project / "tests" / "test_parity.py"


@pytest.fixture
def recorded(rparity, example):
    assert "recorded 9 cases" in rparity("record").text
    return example


def run_pytest(*arguments, **variables):
    command = [sys.executable, "-B", "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_plugin_records_replays_without_r_and_catches_a_bug(example, edit):
    assert "no recording" in run_pytest().stdout
    assert "1 passed" in run_pytest("--parity=record").stdout
    assert "1 passed" in run_pytest("--parity=fuzz", "--parity-examples=5").stdout
    assert "1 passed" in run_pytest(RPARITY_PYTHON="absent").stdout
    assert "1 failed" in run_pytest("--parity=live", RPARITY_PYTHON="absent").stdout
    edit(example, "ddof=1", "ddof=0")
    failed = run_pytest(RPARITY_PYTHON="absent")
    assert failed.returncode == 1
    assert "primes: sd: 1.92" in failed.stdout


def test_help_and_the_plugin_load_no_numerical_library():
    code = (
        "import sys, r_reference.cli, r_reference.pytest_plugin\n"
        "print({'numpy', 'pandas', 'scipy', 'numba', 'hypothesis'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_init_keeps_what_the_project_has(rparity, project):
    (project / "pyproject.toml").write_text('[project]\nname = "mine"\n')
    assert rparity("init").status == 0
    assert (
        (project / "pyproject.toml")
        .read_text()
        .startswith('[project]\nname = "mine"\n\n[tool.rparity]')
    )
    assert rparity("init").status == 2


def test_exit_statuses(rparity, recorded, edit, monkeypatch):
    assert "spread" in rparity("list").text
    for command in ["verify", "-v"], ["verify", "--live"], ["fuzz", "--examples", "5"]:
        finished = rparity(*command)
        assert finished.status == 0
        assert "1 agrees, 0 known, 0 differs, 0 not run" in finished.text
    for command in (
        ["verify", "sprad"],
        ["verify", "--without", "*"],
        ["list", "x"],
        ["bench", "--growth"],
        ["verify", "--suite", "absent:SUITE"],
        ["reproduce", "spread"],
    ):
        assert rparity(*command).status == 2
    edit(recorded, "ddof=1", "ddof=0")
    assert rparity("verify").status == 1
    assert rparity("fuzz", "--reproducers", "found").status == 1
    (reproducer,) = recorded.parent.parent.glob("found/*.json")
    assert "recorded 10 cases" in rparity("record", "--add", reproducer).text


def test_a_missing_environment_is_named(rparity, monkeypatch, tmp_path):
    monkeypatch.delenv("RPARITY_PYTHON", raising=False)
    monkeypatch.setenv("RPARITY_HOME", str(tmp_path / "a b"))
    finished = rparity("doctor")
    assert finished.status == 2
    assert "run `rparity setup`" in finished.text
    assert "path with a space" in rparity("setup").text


def test_doctor_names_a_missing_extra_package(rparity, example, project, edit):
    assert rparity("doctor").status == 0
    edit(project / "pyproject.toml", "r-packages = []", 'r-packages = ["noSuchPackage"]')
    finished = rparity("doctor")
    assert finished.status == 2
    assert "missing" in next(line for line in finished.text.splitlines() if "noSuchPackage" in line)


def test_diff_tells_which_side_moved(rparity, recorded, edit):
    rparity("verify", "--json", "old.json")
    assert rparity("diff", "old.json", "old.json").status == 0

    def moved():
        rparity("record")
        rparity("verify", "--json", "new.json")
        finished = rparity("diff", "old.json", "new.json")
        assert finished.status == 1
        return [line.split()[2:4] for line in finished.text.splitlines() if "primes" in line]

    edit(recorded, "ddof=1", "ddof=0")
    assert moved() == [["sd", "Python"]]
    edit(recorded, "mean(x), sd", "median(x), sd")
    assert moved() == [["mean", "reference"], ["sd", "Python"]]
    assert (
        "cannot read the result file pyproject.toml"
        in rparity("diff", "old.json", "pyproject.toml").text
    )


def test_reports_show_the_difference_and_keep_text_as_text(rparity, example, project, edit):
    edit(example, '"primes"', '"<script>|[x](y)"')
    rparity("record")
    edit(example, "ddof=1", "ddof=0")
    assert (
        rparity("report", "-o", "r.html", "-o", "r.md", "-o", "r.xml", "-o", "r.json").status == 1
    )
    html, markdown = (project / "r.html").read_text(), (project / "r.md").read_text()
    assert "Something differs" in html
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert r"\<script>\|[x\](y)" in markdown
    assert "<script>" in ElementTree.parse(project / "r.xml").find(".//failure").text
    assert rparity("report", "r.json", "-o", "again.html").status == 1
    assert (project / "again.html").read_text() == html
    assert rparity("report", "-o", "r.pdf").status == 2


def test_stale_manual_pages_fail(rparity, example, project, edit):
    assert rparity("docs", "manual", "--check").status == 1
    assert rparity("docs", "manual").status == 0
    assert "| spread | base R | rtol 1e-12: `*` |" in (project / "manual" / "parity.md").read_text()
    assert rparity("docs", "manual", "--check").status == 0
    edit(example, "1e-12", "1e-11")
    assert rparity("docs", "manual", "--check").status == 1


EXPLAINED = """
import numpy as np
from r_reference import Close, Exact, Pair

x = np.random.RandomState(1).lognormal(0, 3, 200)
close = Close(1e-10, reason="rounding")
test_pairs = [
    Pair("divisor", lambda x: {"estimate": x.std(), "covariance": x.var(), "coef": x.mean()},
         "list(estimate = sd(x), covariance = var(x), coef = mean(x))", close, cases={"x": {"x": x}}),
    Pair("order", lambda x: np.nextafter(x.cumsum()[-1], 0), "Reduce(`+`, x)", Exact(), cases={"x": {"x": x}}),
    Pair("seed", lambda seed: 0.5, "set.seed(seed); mean(runif(99))", close, cases={"x": {"seed": 1}}),
    Pair("rows", lambda x: 2 * x + 1, "2 * x", close, cases={"x": {"x": x}}),
    Pair("right", lambda x: 2 * x, "2 * x", close, cases={"x": {"x": x}}),
]
"""


@pytest.mark.parametrize(
    ("pair", "lines"),
    [
        (
            "divisor",
            ["first diverges in covariance", "Agreeing before it: coefficients", "not noise"],
        ),
        ("order", ["R moves as far when its rows are reordered"]),
        ("seed", ["within R's spread over seeds"]),
        ("rows", ["largest change 0\n", "not noise"]),
        ("right", ["no gap"]),
    ],
)
def test_explain_tells_a_bug_from_noise(rparity, project, pair, lines):
    (project / "gaps.py").write_text(EXPLAINED)
    finished = rparity("explain", pair, "--suite", "gaps.py")
    assert finished.status == (pair != "right")
    assert [line for line in lines if line not in finished.text] == []


PAIR = "from r_reference import *\npair = Pair('t', print, '', Exact())\ndef test_other(): pass\n"


def test_the_plugin_passes_over_no_pair_in_silence(project):
    files = {
        "nested": "test_pairs = {'a': [pair]}",
        "generator": "test_pairs = (each for each in [pair])",
        "mapped": "test_pairs = map(lambda each: each, [pair])",
        "values": "test_pairs = {'a': pair}.values()",
        "class": "class TestPort:\n test_pair = pair",
        "empty": "test_suite = Suite('folder')",
    }
    for name, code in files.items():
        (project / f"test_{name}.py").write_text(PAIR + code)
    shown = run_pytest("--continue-on-collection-errors").stdout
    for cause in "no recording", "make it a list", "not in a class", "has no pairs":
        assert cause in shown
    assert "2 failed" in shown and "4 errors" in shown
    (project / "misnamed.py").write_text(PAIR)
    assert "found no pair" in run_pytest("--parity=record", "misnamed.py").stderr


GROUP = """
from hypothesis import strategies as st
from r_reference import Exact, Pair

test_pairs = [
    Pair("a", lambda x: 0, "x", Exact(), cases={"example-1": {"x": 0}},
         strategy=st.just({"x": 1}), recorded_examples=1),
    Pair("a/b", lambda y: y, "y", Exact(), cases={"one": {"y": 1}}),
    Pair("typo", lambda y: y, "meen(y)", Exact(), cases={"one": {"y": 1}}),
    Pair("bare", lambda y: y, "y", Exact(), strategy=st.integers()),
]
"""


def test_recording_mixes_up_no_cases_and_names_what_is_wrong(rparity, project, monkeypatch):
    (project / "group.py").write_text(GROUP)
    monkeypatch.setenv("RPARITY_SUITE", "group.py")
    assert rparity("record", "a").status == 0
    assert rparity("verify", "a").status == 0
    assert rparity("fuzz", "a", "--reproducers", "found").status == 1
    (reproducer,) = project.glob("found/*.json")
    added = rparity("record", "--add", reproducer)
    assert added.text.splitlines() == ["a: recorded 2 cases, of which R refused 0"]
    assert "a, case fuzz-" in rparity("explain", "a").text
    typo = rparity("record", "typo")
    assert (typo.status, 'could not find function "meen"' in typo.text) == (1, True)
    assert "dictionaries of named inputs" in rparity("record", "bare").text


SOURCING = """
from r_reference import Exact, Pair
test_scaled = Pair("scaled", lambda x: 2 * x, 'source("R/model.R"); k * x', Exact(), cases={"one": {"x": 1}})
"""


@pytest.mark.parametrize(
    ("file", "old", "new"), [("R/model.R", "$k", "$k + 1"), ("k.csv", "2", "3")]
)
def test_a_file_that_the_r_code_reads_makes_the_recording_stale(
    rparity, project, edit, monkeypatch, file, old, new
):
    (project / "R").mkdir()
    (project / "R" / "model.R").write_text("k <- read.csv(file = 'k.csv')$k\n")
    (project / "k.csv").write_text("k\n2\n")
    (project / "scaled.py").write_text(SOURCING)
    monkeypatch.setenv("RPARITY_SUITE", str(project / "scaled.py"))
    assert run_pytest("--parity=record", "scaled.py").returncode == 0
    monkeypatch.chdir(project / "R")
    (project / "k.csv").write_text("k\n2\n", newline="\r\n")
    assert rparity("verify").status == 0
    edit(project / file, old, new)
    assert "which the R code reads, has changed" in rparity("verify").text
    (project / file).unlink()
    assert rparity("verify").status == 0


READING = '''
from r_reference import Exact, Pair
CODE = """
# source("old.R")
writeLines("2", "scratch.txt")
if (FALSE) read.csv(text = "%s")
k <- read.csv(comment.char = "#", file = "Ann's.csv")$k
k * x + 0 * length(readLines("scratch.txt"))
""" % ("\\u00e9" * 200)
test_scaled = Pair("scaled", lambda x: 2 * x, CODE, Exact(), cases={"one": {"x": 1}})
'''


def test_only_the_files_that_the_r_code_takes_in_are_watched(rparity, project):
    for name in ("old.R", "scratch.txt", "Ann's.csv"):
        (project / name).write_text("k\n2\n")
    (project / "scaled.py").write_text(READING)
    assert run_pytest("--parity=record", "scaled.py").returncode == 0
    for name, status in ("old.R", 0), ("scratch.txt", 0), ("Ann's.csv", 1):
        (project / name).write_text("k\n3\n")
        assert rparity("verify", "--suite", "scaled.py").status == status, name
