"""How the bad-input battery calls each method of a result that takes data."""

from functools import cache

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import pyimpl as pi
from parity_tests.invariants.bad_input_runs import GAPS, Entry, Given, holds, patients, run

FITS = {
    "design": lambda d: pi.build_design("~ x + scale(u)", d),
    "glm": lambda d: pi.glm("b ~ x + scale(u)", d, family="binomial"),
    "lm": lambda d: pi.lm("y ~ x + scale(u)", d),
    "cox": lambda d: pi.coxph("Surv(t, a) ~ x + scale(u)", d),
    "multinom": lambda d: pi.multinom("grade ~ x + scale(u)", d),
    "survey": lambda d: pi.svyglm("y ~ x + scale(u)", d, weights="w"),
    "offset": lambda d: pi.glm("count ~ x", d, family="poisson", offset=d["p"].to_numpy()),
    "learner": lambda d: pi.fit_learner("SL.glm", d["y"], d[["x", "u"]]),
    "ensemble": lambda d: pi.super_learner(
        d["y"], d[["x", "u"]], sl_library=["SL.mean", "SL.glm"], seed=1
    ),
    "matched": lambda d: pi.matchit("a ~ p", d),
}


@cache
def fit(name):
    return FITS[name](patients())


def as_among_clean_rows(found):
    """A row's prediction owes nothing to the rows beside it, nor to columns that no term names."""
    rows, clean = found.given.table, patients()
    together = pd.concat([rows[clean.columns], clean], ignore_index=True)
    assert_allclose(found.numbers, run(found.entry, Given(together)).numbers[: len(rows)])


def blank_in(rows):
    def check(found):
        numbers, clean = found.numbers, run(found.entry, Given(patients())).numbers
        assert numbers.shape == clean.shape and np.isnan(numbers[rows]).all()
        numbers[rows] = clean[rows]
        assert_allclose(numbers, clean)

    return check


def by_row(call, numbers=np.asarray, named="x", series=""):
    """A method that answers for each new row. ``numbers`` has a row for each."""
    right = dict.fromkeys(["constant", "wide", "one arm"], as_among_clean_rows)
    right |= {"gaps": blank_in(GAPS), "all missing": blank_in(slice(None))}
    right["no rows"] = holds(lambda found: len(found.numbers) == 0)
    return Entry(call, named, series=series, numbers=lambda r: np.array(numbers(r)), right=right)


def with_errors(prediction):
    return np.column_stack(prediction)


def mean_differences(summary):
    return summary.sum_matched.iloc[:, :2]


METHODS = {
    "Design.rebuild": by_row(lambda d: fit("design").rebuild(d.data), lambda new: new.x[:, 1]),
    "GlmFit.predict": by_row(
        lambda d: fit("glm").predict(d.data, type="response", se_fit=True), with_errors
    ),
    "GlmFit.predict with an offset": by_row(
        lambda d: fit("offset").predict(d.data, offset=d["p"]), series="p"
    ),
    "LmFit.predict": by_row(
        lambda d: fit("lm").predict(d.data, interval="prediction", weights=d["w"]),
        lambda table: table[["lwr", "upr"]],
        series="w",
    ),
    "CoxFit.predict": by_row(
        lambda d: fit("cox").predict(d.data, type="risk", se_fit=True), with_errors
    ),
    "CoxFit.predict of survival": by_row(
        lambda d: fit("cox").predict(d.data, type="survival", se_fit=True), with_errors, "x t"
    ),
    "MultinomFit.predict": by_row(lambda d: fit("multinom").predict(d.data, type="probs")),
    "SurveyFit.predict": by_row(lambda d: fit("survey").predict(d.data), with_errors),
    "SurveyFit.predict of totals": by_row(
        lambda d: fit("survey").predict(d.data, total=50), with_errors
    ),
    "LearnerFit.predict": by_row(lambda d: fit("learner").predict(d.beside())),
    "SuperLearner.predict": by_row(lambda d: fit("ensemble").predict(d.beside())),
    "CoxFit.residuals": Entry(
        lambda d: fit("cox").residuals(collapse=d["g"]), series="g", numbers=np.sort
    ),
    "MatchedSample.add_s_weights": Entry(
        lambda d: fit("matched").add_s_weights(d["w"]).summary(),
        series="w",
        numbers=mean_differences,
        beside_a_fit=True,
    ),
    "MatchedSample.summary": Entry(
        lambda d: fit("matched").summary(addlvariables=d.only("y")),
        framed="y",
        numbers=mean_differences,
        beside_a_fit=True,
    ),
}
