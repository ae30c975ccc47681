"""`rparity translate` follows a script's calls, and never counts a gap as agreement."""

import json
import runpy
from dataclasses import replace

import pytest

from r_reference.scripts.translate import translate
from r_reference.suite import SUITE

pytestmark = pytest.mark.live

TRANSLATIONS = SUITE.translations

ANALYSIS = """
set.seed(3)
k <- 2
x <- rnorm(60, mean = runif(1))
d <- data.frame(x, `it's "g"` = sample(c("a", "b"), 60, TRUE), w = 1:60, check.names = FALSE)
y <- rbinom(60, 1, plogis(x))
fit <- stats::glm(y ~ I(x^k) + `it's "g"`, binomial, data = d)
robust <- sandwich::vcovHC(lm(x ~ y, subset(d, w > 0), weights = w), type = "HC1")
risks <- predict(fit, type = "response")
smooth <- predict(loess(y ~ x))
for (i in 1:30) z <- rexp(2)
"""


def verdicts(r, code, translations=TRANSLATIONS):
    return [
        (check.verdict, " ".join(check.problems()))
        for check in translate(code, translations, r).checks
    ]


def test_each_call_is_repeated_and_written_out_as_a_test(rparity, project, edit):
    (project / "analysis.R").write_text(ANALYSIS)
    finished = rparity(
        "translate", "analysis.R", "--output", "test_analysis.py", "--json", "found.json"
    )
    assert finished.status == 0, finished.text
    assert "calls: 9 agrees" in finished.text
    assert "30 of its 30 runs" in finished.text
    titles = [
        check["title"] for check in json.loads((project / "found.json").read_text())["checks"]
    ]
    assert "predict_8 = glm_5.predict(type='response')" in titles
    runpy.run_path("test_analysis.py", run_name="__main__")
    edit(project / "test_analysis.py", "'HC1'", "'HC0'")
    with pytest.raises(AssertionError, match="vcovhc_7: value"):
        runpy.run_path("test_analysis.py", run_name="__main__")


def test_a_users_file_is_never_replaced(rparity, project):
    (project / "analysis.R").write_text("runif(1)")
    (project / "port.py").write_text("mine")
    assert rparity("translate", "analysis.R", "--output", "port.py").status == 2
    assert (project / "port.py").read_text() == "mine"


def test_intercepting_leaves_the_scripts_own_numbers_alone(r, tmp_path):
    path = tmp_path / "numbers.txt"
    script = f"{ANALYSIS}\ndput(list(x, d, coef(fit), robust, risks, z, runif(1)), '{path}', 'hexNumeric')"
    r.call(f"function() {{ {script} }}")
    plain = path.read_text()
    path.unlink()
    translate(script, TRANSLATIONS, r)
    assert path.read_text() == plain


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "glm(dist ~ speed, data = cars, method = function(...) glm.fit(...))",
            [("not run", "cannot leave R")],
        ),
        (
            "f <- lm(dist ~ besselJ(speed, 0), cars); predict(f)",
            [("not run", "not ported"), ("not run", "needs lm_1")],
        ),
        ("try(lm(dist ~ nothing, cars))", [("not run", "R refuses it")]),
        ("lm(dist ~ speed, cars, subset = 1:9)", [("not run", "row numbers")]),
        (
            "SL.bart <- SuperLearner::SL.mean; All <- SuperLearner::All\n"
            "SuperLearner::SuperLearner(cars$dist, cars[1], SL.library = 'SL.bart')",
            [("not run", "not followed seed for seed")],
        ),
        ("runif(0)", [("not run", "no value to compare")]),
        ("1 + 1", [("differs", "calls no ported function")]),
        ("runif(1)\nstop('no')", [("agrees", ""), ("differs", "stopped early: line 2: no")]),
        ("runif(1)\nquit()\n1", [("differs", "stopped early: R quit")]),
        ("rnorm <- function(n) 0; rnorm(1)", [("differs", "calls no ported function")]),
    ],
)
def test_what_is_not_checked_never_agrees(r, code, expected):
    found = verdicts(r, code)
    assert [verdict for verdict, _ in found] == [verdict for verdict, _ in expected], found
    assert all(part in problems for (_, problems), (_, part) in zip(found, expected, strict=True))


def test_a_wrong_port_differs(r):
    wrong = [
        replace(each, outputs=lambda draws: {"value": 1 - draws})
        for each in TRANSLATIONS
        if each.r == "stats::runif"
    ]
    assert [verdict for verdict, _ in verdicts(r, "runif(3)", wrong)] == ["differs"]


def test_the_help_pages_examples_come_from_the_installed_packages(rparity):
    pages = ["stats/Uniform", "stats/glm", "stats/predict.glm", "survival/predict.coxph"]
    pages += ["MatchIt/match_data", "mice/complete.mids", "bnlearn/ci.test"]
    finished = rparity("translate-help", *pages)
    assert finished.status == 0, finished.text
    for page in pages:
        assert f"{page}, line" in finished.text


# What no help page's examples reach.
OTHER_CALLS = """
library(survival); library(SuperLearner); library(bnlearn)
set.seed(2)
X <- as.matrix(mtcars[c("wt", "hp")])
fit <- lm(mpg ~ X + factor(cyl), mtcars, subset = gear > 3)
left <- resid(glm(Ozone ~ Wind, Gamma("log"), airquality, na.action = na.exclude), "pearson")
hazard <- basehaz(coxph(Surv(time, status) ~ age, lung))
chances <- predict(nnet::multinom(factor(gear) ~ wt, mtcars, trace = FALSE), type = "probs")
learners <- list("SL.mean", c("SL.glm", "screen.corP"))
ensemble <- SuperLearner(mtcars$mpg, mtcars[2:6], SL.library = learners, cvControl = list(V = 3))
guesses <- predict(ensemble, mtcars[1:3, 2:6])
strength <- boot.strength(marks, R = 5, algorithm = "pc.stable", algorithm.args = list(max.sx = 1))
network <- averaged.network(strength)
m <- MatchIt::matchit(am ~ wt, mtcars, m.order = "random", caliper = c(wt = 1))
effect <- lm(mpg ~ am, MatchIt::match.data(m), weights = weights)
"""


def test_results_pass_from_call_to_call(r):
    assert verdicts(r, OTHER_CALLS) == [("agrees", "")] * 14


def test_an_optional_output_is_compared_where_r_has_it(r):
    without = [
        replace(each, outputs=lambda found: {"rho": found.estimate, "optimised": found.estimate})
        for each in TRANSLATIONS
        if each.r == "polycor::polychor"
    ]
    code = (
        "t <- matrix(c(9, 3, 4, 8), 2); polycor::polychor(t); polycor::polychor(t, std.err = TRUE)"
    )
    found = verdicts(r, code, without)
    assert [verdict for verdict, _ in found] == ["agrees", "differs"]
    assert "std_error: the port lacks it" in found[1][1]


def test_a_loop_agrees_only_if_every_run_does(r, monkeypatch):
    wrong_for_two = [
        replace(each, outputs=lambda draws: {"value": draws * (1 + (len(draws) == 2))})
        for each in TRANSLATIONS
        if each.r == "stats::runif"
    ]
    code = "for (n in c(rep(1, 25), 2)) runif(n)"

    def verdict(**options):
        (check,) = translate(code, wrong_for_two, r, **options).checks
        return check.verdict

    assert (verdict(), verdict(runs=25)) == ("differs", "agrees")
    for limit in "MAX_RUNS", "MAX_BYTES":
        with monkeypatch.context() as patch:
            patch.setattr(f"r_reference.scripts.translate.{limit}", 25)
            assert verdict() == "not run"


ODD_TEXT = r"""
odd <- "x'); open('ran', 'w') # \"\"\" \\ \n file.create('ran') <b>"
d <- data.frame(y = c(1, 4, 2, 8, 5, 7), g = factor(rep(c("a", odd), 3)), `'); open('ran', 'w'); ('` = 1:6, check.names = FALSE)
`'] or open('ran', 'w') or ['` <- d
fit <- lm(y ~ g + `'); open('ran', 'w'); ('`, `'] or open('ran', 'w') or ['`)
drawn <- sample(c("a\nopen('ran', 'w')", odd))
"""


def test_names_and_levels_stay_text_in_the_written_test_and_the_report(rparity, project):
    (project / "analysis.R").write_text(ODD_TEXT)
    finished = rparity("translate", "analysis.R", "--output", "test_odd.py", "--json", "found.json")
    assert "calls: 2 agrees" in finished.text
    runpy.run_path("test_odd.py", run_name="__main__")
    assert rparity("report", "found.json", "-o", "report.html").status == 0
    html = (project / "report.html").read_text()
    assert "&lt;b&gt;" in html and "<b>" not in html
    assert not (project / "ran").exists()


def test_the_written_test_names_the_calls_that_it_leaves_out(rparity, project):
    (project / "analysis.R").write_text("runif(1)\nlm(dist ~ speed, cars, subset = 1:9)")
    assert rparity("translate", "analysis.R", "--output", "test_part.py").status == 1
    assert "# Not checked here: line 2: lm(" in (project / "test_part.py").read_text()
