"""coxph against survival."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Dataset, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import survival_cohort, survival_cohorts
from r_reference.suite import regression_peers as peers
from r_reference.suite.common import tool
from r_reference.suite.glm import model, with_own_rows
from r_reference.suite.regression_shapes import SIZES, in_shapes, shaped, shaped_model

_RESIDUALS = ("martingale", "deviance", "score", "schoenfeld", "scaledsch", "dfbeta")
_RIGHT, _COUNTING = "Surv(stop, event) ~ ", "Surv(start, stop, event) ~ "
_PLAIN_TERMS = ("z", "treat + x", "x + z + group", "treat * z + age", "x + treat + strata(flag)")
_OFFSET_TERMS = ("treat + z + offset(log(time))", "x + strata(flag, treat) + offset(z / 4)")
_OTHER_TERMS = ("treat + z + I(2 * z - treat)", "z * strata(flag)", "ns(age, df = 2) + flag + x")
_COLUMNS = [
    "start",
    "stop",
    "event",
    "treat",
    "x",
    "z",
    "age",
    "flag",
    "group",
    "site",
    "time",
    "w",
]


def _if_finite(fit: Any, outputs: Values) -> Values:
    is_finite = fit.converged or fit.iterations <= 2
    return {"finite": True, **outputs} if is_finite else {"finite": False}


def _table(**call: Any) -> Values:
    return hazard_ratio_table(pi.coxph(**call))


def hazard_ratio_table(fit: Any) -> Values:
    """A fit's coefficients and standard errors, read from the table that a user would ask for."""
    table = fit.tidy()
    ratios, errors = (table[column].to_numpy() for column in ("estimate", "std_error"))
    return {"coefficients": np.log(ratios), "std_error": errors}


def _describe(like_r: bool = False, **call: Any) -> Values:
    fit = pi.coxph(**call)
    blank = 0 * fit.coefficients
    outputs = {
        "coefficients": fit.coefficients,
        "std_error": fit.estimates.std_error + blank,
        "naive_std_error": np.sqrt(fit.naive_var.diagonal()) + blank,
        "loglik": list(fit.loglik),
        "tests": fit.tests(like_r=like_r)["statistic"].to_numpy(),
        "concordance": list(fit.concordance),
        "counts": [fit.n, fit.nevent, fit.iterations],
        "robust": fit.robust,
    }
    return _if_finite(fit, outputs)


def _residuals(collapse: str, **call: Any) -> Values:
    fit = pi.coxph(**call)
    if not fit.converged:
        return {"finite": False}
    return {
        "finite": True,
        **{type: fit.residuals(type).ravel("F") for type in _RESIDUALS},
        "collapsed": fit.residuals("score", collapse=collapse, weighted=True).ravel("F"),
        "time": pi.basehaz(fit)["time"].to_numpy(),
        "hazard": pi.basehaz(fit)["hazard"].to_numpy(),
        "log_hazard_at_zero": np.log(pi.basehaz(fit, centered=False)["hazard"].max()),
    }


def _predictions(**call: Any) -> Values:
    names = ("newdata", "type", "reference", "se_fit", "like_r")
    options = {name: call.pop(name) for name in names if name in call}
    options.setdefault("se_fit", True)
    fit = pi.coxph(**call)
    predicted = fit.predict(**options)
    parts = predicted if options["se_fit"] else [predicted]
    flat = [np.ravel(part, "F") for part in parts]
    return _if_finite(fit, dict(zip(["fit", "se.fit"], flat, strict=False)))


@st.composite
def _calls(draw: Any, terms: tuple[str, ...], *, years: bool = True) -> dict[str, Any]:
    data = draw(survival_cohorts(60, 120))[_COLUMNS]
    if not years and 1900 < data["x"].median() < 2100:
        data = data.assign(x=data["x"] - 2000)
    if draw(st.booleans()):
        data = data.assign(stop=data["stop"] + np.arange(len(data)) % 3 * 1e-10)
    response = draw(st.sampled_from([_RIGHT, _COUNTING]))
    grouping = draw(st.sampled_from([{}, {"cluster": "site"}, {"id": "site"}]))
    return {
        "formula": response + draw(st.sampled_from(terms)),
        "data": data,
        "weights": "w",
        "ties": draw(st.sampled_from(["efron", "breslow"])),
        **grouping,
    }


@st.composite
def _fit_calls(draw: Any) -> Values:
    call = draw(_calls(_PLAIN_TERMS + _OFFSET_TERMS + _OTHER_TERMS))
    return call | {"timefix": draw(st.booleans()), "like_r": "offset" in call["formula"]}


@st.composite
def _prediction_calls(draw: Any) -> Values:
    call = draw(_calls(_PLAIN_TERMS + _OFFSET_TERMS, years=False))
    type = draw(st.sampled_from(["lp", "risk", "expected", "survival", "terms"]))
    call |= {"type": type, "like_r": True}
    if type in ("lp", "risk", "terms"):
        call["reference"] = draw(st.sampled_from(["strata", "sample", "zero"]))
        call["se_fit"] = draw(st.booleans())
    elif call["formula"].startswith(_COUNTING):
        # R takes the root of a difference here, which may be negative.
        call["se_fit"] = False
    if draw(st.booleans()):
        rows = call["data"].dropna().iloc[::5]
        call["newdata"] = rows.assign(z=rows["z"] + 0.5, stop=rows["stop"] + 0.2503)
    return call


_LUNG = {"formula": "Surv(time, status) ~ age + ph.ecog + strata(inst)", "data": Dataset("lung")}
_HEART = {"formula": _COUNTING + "(age + surgery) * transplant", "data": Dataset("heart")}
_BLADDER = {
    "formula": _RIGHT + "(rx + size + number) * strata(enum)",
    "data": Dataset("bladder"),
    "cluster": "id",
}
_SIMPLE_LUNG = _LUNG | {"formula": "Surv(time, status) ~ age + sex + wt.loss"}


def _fit_cases() -> list[Case]:
    data = survival_cohort(1, 60, late_entry=True, tied_times=True, weighting="counts")[_COLUMNS]
    plain = {"formula": _COUNTING + "treat + z", "data": data}
    offset = plain | {"formula": _COUNTING + _OFFSET_TERMS[0], "cluster": "site"}
    nudged = data.assign(stop=data["stop"] + np.arange(60) % 2 * 1e-9)
    return [
        Case("lung", _LUNG),
        Case("lung-subset", _SIMPLE_LUNG | {"subset": "age > 55", "robust": True}),
        Case(
            "lung-subset-spline",
            _LUNG | {"formula": "Surv(time, status) ~ ns(age, df = 2)", "subset": "wt.loss > 0"},
        ),
        Case(
            "lung-empty-level",
            _LUNG | {"formula": "Surv(time, status) ~ factor(ph.ecog)", "subset": "ph.ecog > 0"},
        ),
        Case("lung-one-step", _SIMPLE_LUNG | {"init": [0.01, -0.2, 0.0], "iter_max": 1}),
        Case("lung-far-start", _SIMPLE_LUNG | {"init": [0.3, 2.0, 0.0]}),
        Case("heart", _HEART),
        Case("heart-two-steps", _HEART | {"iter_max": 2}),
        Case("heart-loose", _HEART | {"eps": 1e-3}),
        Case(
            "bladder-recurring", {"formula": _RIGHT + "rx", "data": Dataset("bladder"), "id": "id"}
        ),
        Case("heart-not-robust", _HEART | {"cluster": "id", "robust": False}),
        Case("heart-ids", _HEART | {"id": "id"}),
        Case("heart-breslow", _HEART | {"ties": "breslow", "cluster": "id"}),
        Case("bladder", _BLADDER),
        Case("cluster-term", plain | {"formula": _COUNTING + "treat + cluster(site)"}),
        Case("two-strata", plain | {"formula": _COUNTING + "z + strata(flag) + strata(treat)"}),
        Case("offset-robust", offset | {"like_r": True}),
        Case("offset-robust-default", offset),
        Case("near-ties", plain | {"data": nudged}),
        Case("near-ties-kept", plain | {"data": nudged, "timefix": False}),
        Case("empty-interval", plain | {"data": data.assign(stop=data["stop"] - 1)}),
        Case("zero-weight", plain | {"data": data.assign(w=data["w"] - 1), "weights": "w"}),
        Case("robust-without-id", plain | {"robust": True}),
        Case("no-finite-maximum", plain | {"data": data.assign(treat=data["event"])}),
    ]


def _prediction_cases() -> list[Case]:
    data = survival_cohort(2, 60)[_COLUMNS]
    offset = {"formula": _RIGHT + _OFFSET_TERMS[0], "data": data, "newdata": data.head(8)}
    few = data.head(30)
    shifted = model(_RIGHT + "z + strata(flag) + offset(time)", few, type="lp", se_fit=False)
    shifted |= {"newdata": shifted["data"].head(5), "like_r": False}
    partly_centred = model(_RIGHT + "z + treat + offset(time)", few, type="lp", se_fit=False)
    crossed = model(_RIGHT + "z + strata(flag) + strata(treat)", few, weights="w", like_r=True)
    crossed |= {"newdata": crossed["data"].head(8).assign(z=0.5)}
    lung = _LUNG | {"na_action": "exclude", "like_r": True}
    return [
        *(
            Case(f"lung-{type}", lung | {"type": type})
            for type in ("lp", "risk", "expected", "terms")
        ),
        Case("lung-survival-default", _LUNG | {"type": "survival", "like_r": False}),
        Case("lung-subset", lung | {"type": "lp", "subset": "wt.loss > 0"}),
        Case("heart-expected", _HEART | {"type": "expected", "like_r": True}),
        *(
            Case(f"offset-{reference}", shifted | {"reference": reference})
            for reference in ("strata", "sample", "zero")
        ),
        Case("offset-with-error", shifted | {"reference": "sample", "se_fit": True}),
        Case("offset-zero-with-indicator", partly_centred | {"reference": "zero"}),
        Case("offset-like-r", offset | {"type": "expected", "se_fit": False, "like_r": True}),
        Case("new-strata", crossed | {"type": "lp"}),
        Case("new-strata-expected", crossed | {"type": "expected"}),
        Case("risk-default", _SIMPLE_LUNG | {"type": "risk", "like_r": False}),
        Case("interval-default", _HEART | {"type": "expected", "like_r": False}),
        Case("offset-default", offset | {"type": "expected", "se_fit": False, "like_r": False}),
    ]


def _benchmark_inputs(response: str, size: int) -> Values:
    data = survival_cohort(7, size, late_entry=True, weighting="fractions")[_COLUMNS]
    formula = response + "treat + x + z + age + flag"
    return {"formula": formula, "data": data, "weights": "w", "cluster": "site"}


def _clustered(label: str, response: str) -> Benchmark:
    inputs, label = partial(_benchmark_inputs, response), f"{label}, weighted and clustered"
    return Benchmark(inputs, [200, 100_000], target=4, label=label, **_TIMED)


def _matched_sets(rows: int) -> Values:
    right, data = shaped("plain", rows)
    return {"formula": f"{_RIGHT}{right} + strata(site)", "data": data.drop(columns="dose")}


def _timed_residuals(**call: Any) -> Values:
    fit = pi.coxph(**call)
    residuals = {type: fit.residuals(type).ravel("F") for type in ("martingale", "dfbeta")}
    return residuals | {"hazard": pi.basehaz(fit)["hazard"].to_numpy()}


def _timed_predictions(newdata: Any, type: str, **call: Any) -> Values:
    predicted = pi.coxph(**call).predict(newdata, type=type, se_fit=True)
    return dict(zip(["fit", "se.fit"], predicted, strict=True))


_shaped = partial(shaped_model, "Surv(stop, event)")
_TIMED: dict[str, Any] = {
    "python": _table,
    "r": tool("cox_table", "survival.R"),
    "peers": {"survival": peers.survival_table},
}
_PLAIN = _TIMED | {"peers": _TIMED["peers"] | {"lifelines": peers.lifelines_table}}
# lifelines takes a second for 20,000 rows.
_SHAPES = {shape: (small, min(large, 20_000)) for shape, (small, large) in SIZES.items()}
_SAME_STEPS = "both take the same Newton steps, so only rounding differs"
_CONDITIONS = {
    "no finite maximum": Condition(
        r="may be infinite|Ran out of iterations",
        python="SeparationWarning|ConvergenceWarning",
        one_sided="R's test depends on the columns' units, and fires at coefficients near zero; "
        "the output 'finite' is compared instead",
    ),
    "empty interval": Condition(r="Stop time must be", python="Surv.* is undefined"),
    "zero weight": Condition(r="Invalid weights", python="weights must be above zero"),
    "robust without id": Condition(r="one of cluster or id", python="needs cluster or id"),
    "ignored cluster": Condition(r="cluster ignored", python="cluster is ignored"),
    "undefined error": Condition(r="NaNs produced", one_sided="the NaN itself is compared"),
}


def _largest(output: str) -> Close:
    """For values that are differences, and so may be near zero."""
    return Close(1e-9, reason=_SAME_STEPS, scale=lambda r: np.nanmax(np.abs(r[output])))


PAIRS = [
    Pair(
        "coxph/fit",
        _describe,
        tool("describe_cox", "survival.R"),
        {
            "coefficients": Close(1e-9, reason=_SAME_STEPS, scale=lambda r: r["std_error"]),
            "*std_error": Close(1e-9, reason=_SAME_STEPS),
            "loglik": Close(1e-11, reason=_SAME_STEPS),
            "tests": Close(
                1e-8, 1e-9, reason="a difference of likelihoods, or an inverse variance"
            ),
            "concordance": Close(1e-10, reason="sums of the same pairs' weights"),
            **dict.fromkeys(["counts", "robust", "finite"], Exact()),
        },
        cases=_fit_cases,
        strategy=_fit_calls(),
        packages=["survival", "splines"],
        conditions=_CONDITIONS,
        situations={"the model has a spline": lambda given, _: "ns(" in given["formula"]},
        benchmarks=[
            _clustered("right-censored", _RIGHT),
            _clustered("(start, stop]", _COUNTING),
            Benchmark(partial(_shaped, "plain"), [200, 20_000], label="distinct times", **_PLAIN),
            *in_shapes(_shaped, _SHAPES, **_PLAIN),
            Benchmark(_matched_sets, [200, 100_000], label="many strata", **_TIMED),
        ],
        r_call="coxph(Surv(start, stop, event) ~ dose, rows, weights = w, cluster = id)",
        python_call='pi.coxph("Surv(start, stop, event) ~ dose", rows, weights="w", cluster="id")',
    ),
    Pair(
        "coxph/residuals",
        _residuals,
        tool("cox_residuals", "survival.R"),
        {
            **{output: _largest(output) for output in (*_RESIDUALS, "collapsed")},
            "hazard": Close(1e-9, reason=_SAME_STEPS),
            "log_hazard_at_zero": Close(1e-9, 1e-9, reason=_SAME_STEPS),
            **dict.fromkeys(["time", "finite"], Exact()),
        },
        cases=[
            Case("heart", _HEART | {"collapse": "id"}),
            Case("lung", _LUNG | {"collapse": "sex"}),
        ],
        strategy=_calls(_PLAIN_TERMS + _OFFSET_TERMS, years=False).map(
            lambda call: call | {"collapse": "site"}
        ),
        recorded_examples=6,
        packages=["survival"],
        conditions=_CONDITIONS,
        benchmarks=[
            Benchmark(
                partial(_shaped, "ties"),
                [200, 20_000],
                python=_timed_residuals,
                r=tool("timed_cox_residuals", "regression_timings.R"),
            )
        ],
        r_call='residuals(fit, "score", collapse = rows$id); basehaz(fit, centered = FALSE)',
        python_call='fit.residuals("score", collapse="id"); pi.basehaz(fit, centered=False)',
    ),
    Pair(
        "coxph/predict",
        _predictions,
        tool("cox_predictions", "survival.R"),
        {
            "finite": Exact(),
            "*fit": Close(1e-8, 1e-10, reason=_SAME_STEPS + "; exp magnifies it"),
        },
        cases=_prediction_cases,
        strategy=_prediction_calls(),
        recorded_examples=12,
        packages=["survival"],
        conditions=_CONDITIONS,
        benchmarks=[
            Benchmark(
                partial(with_own_rows, "Surv(stop, event)", type="expected"),
                [200, 50_000],
                python=_timed_predictions,
                r=tool("timed_cox_predict", "regression_timings.R"),
            )
        ],
        r_call='predict(fit, newdata, type = "expected", se.fit = TRUE)',
        python_call='fit.predict(newdata, type="expected", se_fit=True)',
    ),
]
