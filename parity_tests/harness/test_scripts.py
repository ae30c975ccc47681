"""`rparity compare` on scripts as people write them."""

import json

import pytest

pytestmark = pytest.mark.live

ANALYSIS = """
d <- read.csv("données.csv")
helper <- function(x) x
n.rows <- nrow(d)
age_sd <- sd(d$age)
d$z <- (d$age - mean(d$age)) / age_sd
fit <- lm(y ~ z * group, d)
totals <- list(y = sum(d$y), by_group = tapply(d$y, d$group, sum))
model <- y ~ z
only_here <- 1
quit(save = "no")
"""
PORT = """
import sys
import pandas as pd
import statsmodels.formula.api as smf

d = pd.read_csv("données.csv")
n_rows = len(d)
age_sd = d.age.std()
d["z"] = (d.age - d.age.mean()) / age_sd
fit = smf.ols("y ~ group * z", d).fit()
totals = {"y": d.y.sum(), "by_group": d.groupby("group").y.sum()}
model = "y ~ z"
sys.exit(0)
"""


@pytest.fixture
def compare(rparity, project):
    rows = [f"{age},{'ab'[age % 2]},{age * age % 17 + 1}" for age in range(30, 50)]
    (project / "données.csv").write_text("\n".join(["age,group,y", *rows]))

    def run(r_code, python_code, *options):
        (project / "analysis.R").write_text(r_code, encoding="utf-8-sig", newline="\r\n")
        (project / "port.py").write_text(python_code, encoding="utf-8-sig", newline="\r\n")
        return rparity("compare", "analysis.R", "port.py", *options)

    return run


def test_a_faithful_port_agrees_and_the_rest_is_listed(compare, project):
    finished = compare(ANALYSIS, PORT, "--json", "found.json")
    assert finished.status == 0, finished.text
    (check,) = json.loads((project / "found.json").read_text())["checks"]
    agreeing = [
        "n.rows",
        "age_sd",
        "d.age",
        "d.group",
        "d.y",
        "d.z",
        "fit.coefficients",
        "fit.std_error",
        "totals.y",
        "totals.by_group",
    ]
    expected = [(name, "agrees") for name in agreeing] + [
        ("model", "not run"),
        ("only_here", "not run"),
    ]
    assert [(c["output"], c["verdict"]) for c in check["comparisons"]] == expected


def test_the_first_variable_to_diverge_leads(compare):
    finished = compare(ANALYSIS, PORT.replace(".std()", ".std(ddof=0)"))
    assert finished.status == 1
    assert finished.text.startswith("First to diverge: age_sd (R's line 5)")


@pytest.mark.parametrize(
    ("r_code", "python_code", "message"),
    [
        ("a <- 1", "b = 1", "nothing was compared"),
        ("a <- NA", "a = float('nan')", "nothing was compared"),
        ("get <- function(...) 1; a <- 2", "a = 1", "First to diverge: a"),
        ("a <- 1e-12", "a = 5e-9", "First to diverge: a"),
        ("a <- c(x = 1, y = 2)", "a = {'y': 1, 'x': 2}", "First to diverge: a"),
        ("a <- 1\nstop('no')", "a = 1", "analysis.R stopped early: line 2: no"),
        ("a <- 1\nquit()\nb <- 2", "a = 1", "analysis.R stopped early: R quit"),
        ("a <- 1\nb <- (", "a = 1", "analysis.R stopped early"),
        ("a <- 1", "a = 1\n1 / 0", "port.py stopped early: line 2: ZeroDivisionError"),
        ("a <- 1", "a = 1\nraise SystemExit\nb = 2", "it exits on line 2"),
        ("a <- 1", "import os\na = 1\nos._exit(0)", "Python quit (status 0)"),
        ("a <- 1", "if True:\n a = 1\n raise SystemExit\n a = 2", "it exits on line 3"),
        ("a <- 1", "for a in 1, 2:\n raise SystemExit", "it exits on line 2"),
        ("a <- 1\nquit('no', 3)", "a = 1", "line 2: it quits with status 3"),
        ("a <- list(1:2, 3:4)", "a = [[1, 2]]", "1 elements against 2"),
        ("n <- 1; a <- data.frame(b = 1)", "n = 1; a = {'c': 2}", "First to diverge: a"),
        ("n <- 1; a <- list(b = 1)", "n = 1; a = {'c': 2}", "no name in common"),
    ],
)
def test_what_proves_nothing_fails(compare, r_code, python_code, message):
    finished = compare(r_code, python_code)
    assert finished.status == 1
    assert message in finished.text


def test_a_scaled_column_and_a_closing_exit_are_compared(compare):
    finished = compare(
        "d <- data.frame(x = 1:3); d$z <- scale(d$x); quit(status = 0)",
        "import sys, pandas as pd\nif __name__ == '__main__':\n"
        " d = pd.DataFrame({'x': [1, 2, 3], 'z': [-1, 0, 1]})\n sys.exit()",
    )
    assert finished.status == 0
    assert "2 agrees" in finished.text


@pytest.mark.parametrize(
    ("r_column", "python_column"), [("list(1, 2)", "[1, 2]"), ("cut(d$x, 2)", "pd.cut(d.x, 2)")]
)
def test_an_odd_column_does_not_hide_the_rest_of_its_frame(compare, r_column, python_column):
    finished = compare(
        f"n <- 2; d <- data.frame(x = 1:2); d$odd <- {r_column}",
        f"import pandas as pd\nn = 2\nd = pd.DataFrame({{'x': [1, 3]}})\nd['odd'] = {python_column}",
    )
    assert finished.text.startswith("First to diverge: d.x")


@pytest.mark.parametrize(
    ("r_code", "python_code"),
    [
        ("result <- t.test(1:5)", "result = (9.0, 0.5)"),
        ("result <- lm(dist ~ speed, cars)", "result = object()"),
        ("result <- list(n = 5, half = 0.5)", "result = {'n': 5, 'half': {0.7}}"),
    ],
)
def test_numbers_of_one_name_that_go_unchecked_do_not_pass(compare, r_code, python_code):
    scripts = f"n <- 5; {r_code}", f"n = 5; {python_code}"
    finished = compare(*scripts)
    assert (finished.status, "numbers went unchecked in result" in finished.text) == (1, True)
    finished = compare(*scripts, "--without", "result")
    assert (finished.status, "left out by --without" in finished.text) == (0, True)


@pytest.mark.parametrize(("half", "status"), [("n / 2", 0), ("n // 2", 1)])
def test_results_inside_main_are_compared(compare, half, status):
    port = (
        f"n = 5\ndef main():\n half = {half}\nif __name__ == '__main__':\n raise SystemExit(main())"
    )
    finished = compare("n <- 5; half <- n / 2", port)
    assert (finished.status, "0 not run" in finished.text) == (status, True)


def test_a_variable_inside_main_does_not_stand_in_for_a_wrong_result(compare):
    port = "def main():\n    total = 3\n    return total + 1\n\ntotal = main()"
    finished = compare("total <- 3", port)
    assert (finished.status, "First to diverge: total" in finished.text) == (1, True)
