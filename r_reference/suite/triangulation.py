"""The triangulation estimators, their Q test and their joint bootstrap, against R."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Condition, Dataset, Pair, Values
from r_reference.strategies import SCALINGS, seeds
from r_reference.suite.common import as_polars, tool
from r_reference.suite.triangulation_inputs import METHODS, cohort_call, practice_cohort, timed_call
from r_reference.tolerances import Close, Exact

_PACKAGES = ("margins", "MatchIt", "sandwich")
_CONDITIONS = {
    "weak instrument": Condition(r="weak instrument", python="DataWarning: the instrument"),
    "too few controls": Condition(r="Fewer control units", python="DataWarning: there are fewer"),
    "fitted 0 or 1": Condition(
        r="fitted probabilities numerically 0 or 1",
        one_sided="an extreme fitted value harms no average",
    ),
}


@st.composite
def _calls(draw: st.DrawFn, conventions: list[Any]) -> Values:
    flag = partial(draw, st.booleans())
    data = practice_cohort(
        draw(seeds()),
        draw(st.integers(180, 260)),
        practices=draw(st.sampled_from([8, 55])),
        binary=not flag(),
        common=flag(),
        dose=flag(),
        scaling=draw(st.sampled_from(list(SCALINGS))),
        rare_level=flag(),
        missing=flag(),
    )
    return cohort_call(
        data,
        draw(st.lists(st.sampled_from(METHODS), min_size=1, max_size=2, unique=True)),
        covariates=draw(st.sampled_from([["w1"], ["w1", "group"], ["group", "w0", "w1"]])),
        prior_covariates=draw(st.sampled_from([["w0"], ["w0", "group"], ["w1"]])),
        cluster="practice" if flag() else None,
        link=draw(st.sampled_from(["logit", "probit"])),
        adjust_for_instrument=flag(),
        adjust_for_prior_outcome=flag(),
        as_published=draw(st.sampled_from(conventions)),
    )


def _cases(as_published: bool) -> list[Case]:
    call = partial(cohort_call, as_published=as_published)
    adjusted: dict[str, Any] = {"adjust_for_instrument": True, "adjust_for_prior_outcome": True}
    awkward = practice_cohort(4, common=True, scaling="year", rare_level=True, missing=True)
    real = {"as_published": as_published, "methods": ["aT", "CaT", "PSM"]}
    inputs = {
        "lalonde": real
        | {"data": Dataset("lalonde"), "outcome": "re78", "treatment": "treat"}
        | {"methods": ["aT", "CaT", "DiD"], "prior_outcome": "re75"}
        | {"covariates": ["age", "educ", "race", "married"]},
        "birthwt": real
        | {"data": Dataset("birthwt"), "outcome": "low", "treatment": "smoke"}
        | {"covariates": ["age", "lwt", "ftv"]},
        "binary": call(practice_cohort(1)),
        "probit-few-clusters": call(practice_cohort(2), link="probit", cluster="practice"),
        "continuous-dose": call(practice_cohort(3, binary=False, dose=True), **adjusted),
        "awkward": call(awkward, **adjusted),
        "many-clusters": call(practice_cohort(5, practices=55), cluster="practice"),
    }
    if as_published:
        inputs["application"] = call(practice_cohort(7), **adjusted, as_published="application")
    else:
        one_sided = practice_cohort(9).assign(x=lambda rows: rows["x"] * rows["z"])
        inputs |= {
            "default-methods": call(
                practice_cohort(6, common=True), METHODS[1:], family="gaussian"
            ),
            "other-score": call(practice_cohort(7), METHODS[1:4], matching_covariates=["w0", "w1"]),
            "no-prior-covariates": call(practice_cohort(7), ["DiD"], prior_covariates=[]),
            "instrument-fixes-treatment": call(one_sided, ["IV"]),
            "fifty-clusters": call(practice_cohort(8, practices=50), ["CaT"], cluster="practice"),
            "fewer-clusters": call(practice_cohort(8, practices=49), ["CaT"], cluster="practice"),
        }
    return [Case(name, given) for name, given in inputs.items()]


def _triangulate(methods: list[str], **call: Any) -> Values:
    """The methods go unnamed where they are the default ones."""
    result = pi.triangulate(
        **call, methods=None if methods == METHODS[1:] else methods, replicates=0
    )
    table = result.tidy().set_index("term")
    found = {"estimate": table["estimate"], "std_error": table["std_error"], "n": result.n}
    for _, instrument, f in result.strengths:
        found["f_instrument" if instrument == "Z" else "f_product"] = f
    if not result.as_published:
        spread = result.estimates.std_error
        found["correlation"] = result.estimates.covariance / np.outer(spread, spread)
        found["conf_high"] = table["conf_high"]
        with contextlib.suppress(pi.errors.ArgumentError):  # No two estimates but twins.
            test = result.heterogeneity()
            found |= {"q": test.statistic, "p_value": test.p_value}
    return found


def _each_alone(
    methods: list[str], data: Any, covariates: list[str], prior_covariates: list[str], **roles: Any
) -> Values:
    adjusted = {**roles, "covariates": "~ " + " + ".join(covariates)}
    calls = {
        "aT": partial(pi.as_treated, outcome=roles["outcome"], treatment=roles["treatment"]),
        "CaT": partial(pi.corrected_as_treated, **adjusted),
        "PSM": partial(pi.matched_as_treated, **adjusted),
        "IV": partial(pi.instrumental_variable, **adjusted),
        "CF": partial(pi.control_function, **adjusted),
        "DiD": partial(pi.difference_in_differences, **adjusted, prior_covariates=prior_covariates),
        "POA-IV": partial(pi.poa_iv, **adjusted),
        "POA-CF": partial(pi.poa_cf, **adjusted),
    }
    table = pd.concat(calls[method](data).tidy() for method in methods).set_index("term")
    return {"estimate": table["estimate"], "std_error": table["std_error"]}


def _joint_bootstrap(**call: Any) -> Values:
    result = pi.triangulate(**call)
    assert result.bootstrap is not None
    tests = {
        "equation_9": result.heterogeneity(as_published=True),
        "generalised": result.heterogeneity(as_published=False),
    }
    return {
        "draws": result.bootstrap.draws(),
        "correlation": result.correlation().to_numpy(),
        "q": pd.Series({name: test.statistic for name, test in tests.items()}),
        "p_value": pd.Series({name: test.p_value for name, test in tests.items()}),
    }


def _q_table(
    estimate: Any, covariance: Any, df: float, ratio: bool, as_published: bool, alpha: float
) -> Values:
    names = [f"b{at}" for at in range(len(estimate))]
    joint = pi.Estimates(names, estimate, covariance, df=df, scale="log" if ratio else "identity")
    test = pi.heterogeneity(joint, as_published=as_published)
    table = test.tidy() if alpha == 0.05 else test.tidy(alpha)
    return {**table.drop(columns="terms").iloc[0], "pooled": test.pooled}


def _q_call(
    seed: int, size: int, df: float, ratio: bool, as_published: bool, alpha: float = 0.05
) -> Values:
    random = np.random.RandomState(seed)
    root = random.randint(-4, 5, (size, size)) / 4
    joint = {
        "estimate": random.randint(-20, 20, size) / 8,
        "covariance": root @ root.T + np.eye(size),
    }
    return joint | {"df": df, "ratio": ratio, "as_published": as_published, "alpha": alpha}


@st.composite
def _bootstraps(draw: st.DrawFn) -> Values:
    flag = partial(draw, st.booleans())
    data = practice_cohort(
        draw(seeds()), 200, practices=40, binary=flag(), common=flag(), missing=flag()
    )
    return cohort_call(
        data,
        draw(st.lists(st.sampled_from(METHODS[1:6]), min_size=2, max_size=2, unique=True)),
        covariates=["w1"],
        cluster="practice" if flag() else None,
        as_published=flag(),
        replicates=draw(st.integers(4, 6)),
        seed=draw(seeds()),
    )


def _bootstrap_cases() -> list[Case]:
    call = partial(cohort_call, practice_cohort(8, 400, practices=40), replicates=20, seed=1)
    return [
        Case("every-method-by-practice", call(METHODS[1:], cluster="practice")),
        Case("equation-9", call(["CaT", "CF", "DiD"], as_published=True)),
        Case("twins-by-practice", call(METHODS[3:6], cluster="practice", as_published=True)),
    ]


def _prescriptions(seed: int, n: int, practices: int, days: int, dated: bool = False) -> Values:
    random = np.random.RandomState(seed)
    names = np.char.add("gp", random.randint(0, practices, n).astype(str)).astype(object)
    data = {"gp": names, "day": random.randint(0, days, n), "x": random.permutation(n) % 2}
    if dated:
        data["day"] = pd.to_datetime(data["day"], unit="D")
    return {"data": pd.DataFrame(data), "treatment": "x", "cluster": "gp", "time": "day"}


def _preference(**call: Any) -> Values:
    result = pi.preference_instrument(**call)
    return {"kept": result.index.to_numpy(), "preference": result["preference"].to_numpy()}


def _steepness(r: Values) -> Any:
    """The central difference of margins errs by 2e-8 times the squared coefficient.

    It is exact in a linear model. Only there is the slope over 0.4 of the coefficient.
    """
    is_curved = r["estimate"].abs() < r["coefficient"].abs() / 2
    growth = np.fmax(is_curved * r["coefficient"] ** 2, 1)
    return np.fmax(r["estimate"].abs(), r["std_error"]) * growth


def _estimator_pair(name: str, conventions: list[Any], tolerances: Any, **more: Any) -> Pair:
    return Pair(
        f"triangulate/{name}",
        _triangulate,
        tool("triangulate", "triangulation.R"),
        {**tolerances, "n": Exact()},
        cases=partial(_cases, conventions[0]),
        strategy=_calls(conventions),
        recorded_examples=6,
        packages=_PACKAGES,
        conditions=_CONDITIONS,
        context=["coefficient", "condition"],
        **more,
    )


def _shaped(sizes: dict[str, list[int]], **options: Any) -> list[Benchmark]:
    return [
        Benchmark(partial(timed_call, shape=shape, **options), each, label=shape)
        for shape, each in sizes.items()
    ]


def _q_tolerances(error: str, power: float) -> dict[str, Close]:
    def growth(r: Values) -> float:
        return r["condition"] ** power

    return {
        "q": Close(
            1e-6,
            reason=f"{error}, grown by inversion",
            scale=lambda r: np.fmax(r["q"], 1) * growth(r),
        ),
        "p_value": Close(1e-6, reason="follows from Q", scale=growth),
    }


_STACKED = "R's side differentiates the stacked equations numerically"
_DEFAULT = {
    "estimate": Close(1e-9, reason="the same iterations", scale=lambda r: r["std_error"]),
    "std_error": Close(1e-6, reason=_STACKED),
}

PAIRS = [
    _estimator_pair(
        "default",
        [False],
        {
            **_DEFAULT,
            "f_*": Close(1e-6, 1e-9, reason=_STACKED),
            "conf_high": Close(1e-5, reason=_STACKED, scale=lambda r: r["std_error"]),
            "correlation": Close(0, 1e-6, reason=_STACKED),
            **_q_tolerances("the covariance's error", 1),
        },
        benchmarks=[
            Benchmark(timed_call, [200, 20_000]),
            Benchmark(timed_call, [200, 20_000], label="polars", prepare=as_polars),
            *_shaped({"missing values": [200, 20_000], "rare outcome": [2000, 20_000]}),
            *_shaped({"few clusters": [400, 5000]}),
        ],
        r_call='margins(glm(y ~ x + w, binomial, data), variables = "x", change = c(0, 1))',
        python_call='pi.corrected_as_treated(data, outcome="y", treatment="x", covariates=["w"])',
    ),
    _estimator_pair(
        "published",
        [True, "application"],
        {
            "estimate": Close(1e-7, reason="margins takes a central difference", scale=_steepness),
            "std_error": Close(1e-4, reason="rounding in margins' Jacobian, whose step is 1e-7"),
            "f_*": Close(1e-9, 1e-12, reason="the same iterations"),
        },
        benchmarks=[
            Benchmark(partial(timed_call, as_published=True), [200, 20_000]),
            *_shaped({"wide": [500, 5000], "many levels": [2000, 4000]}, as_published=True),
        ],
        situations={"steep": lambda _, r: r["coefficient"].abs().max() > 20},
        r_call='margins(glm(y ~ xhat + w, data = data), variables = "xhat")',
        python_call='pi.instrumental_variable(data, outcome="y", treatment="x", instrument="z", '
        'covariates=["w"], as_published=True)',
    ),
    Pair(
        "triangulate/heterogeneity",
        _joint_bootstrap,
        tool("joint_bootstrap", "triangulation.R"),
        {
            "draws": Close(1e-6, 1e-9, reason="margins takes a central difference"),
            "correlation": Close(0, 1e-6, reason="follows from the draws"),
            **_q_tolerances("the draws' error", 0.5),
        },
        cases=_bootstrap_cases,
        strategy=_bootstraps(),
        recorded_examples=4,
        packages=_PACKAGES,
        conditions={
            "weak instrument": Condition(
                python="DataWarning: the instrument", one_sided="R's side measures no strength here"
            ),
            "too few controls": Condition(
                r="Fewer control units",
                python="DataWarning: there are fewer",
                one_sided="the port counts a resample's warnings in the result",
            ),
            "fitted 0 or 1": _CONDITIONS["fitted 0 or 1"],
        },
        context=["condition"],
        benchmarks=[
            Benchmark(partial(timed_call, cluster="practice", replicates=10, seed=1), [500, 5000])
        ],
        r_call="mahalanobis(estimates, centre, cov(draws))",
        python_call="pi.triangulate(data, ..., seed=1).heterogeneity()",
    ),
    Pair(
        "triangulate/alone",
        _each_alone,
        tool("each_alone", "triangulation.R"),
        _DEFAULT,
        cases=lambda: {"every-method": cohort_call(practice_cohort(10))},
        strategy=seeds().map(lambda seed: cohort_call(practice_cohort(seed), METHODS[:6])),
        recorded_examples=0,
        packages=_PACKAGES,
        conditions=_CONDITIONS,
        r_call="lm(y ~ period * (x + w), both_periods)",
        python_call='pi.difference_in_differences(data, outcome="y", prior_outcome="y0", ...)',
    ),
    Pair(
        "triangulate/q",
        _q_table,
        tool("q_table", "triangulation.R"),
        Close(1e-10, 1e-12, reason="closed forms, by other decompositions"),
        cases=lambda: {
            "known": _q_call(1, 4, np.inf, False, False),
            "estimated-ratios": _q_call(2, 3, 7.5, True, False, 0.2),
            "equation-9": _q_call(3, 3, 7.5, False, True, 0.6),
        },
        strategy=st.builds(
            _q_call,
            seeds(),
            st.integers(2, 6),
            st.sampled_from([6.0, 40.0, np.inf]),
            st.booleans(),
            st.booleans(),
        ),
        recorded_examples=2,
        r_call="mahalanobis(estimates, centre, covariance)",
        python_call="pi.heterogeneity(estimates).tidy()",
    ),
    Pair(
        "triangulate/preference",
        _preference,
        tool("preference_instrument", "triangulation.R"),
        {"*": Exact()},
        cases=lambda: [
            Case("tied-days", _prescriptions(1, 60, 6, 3)),
            Case("dates", _prescriptions(3, 40, 6, 9, dated=True)),
            Case("lone-patients", _prescriptions(2, 30, 25, 400)),
        ],
        strategy=st.builds(
            _prescriptions, seeds(), st.integers(13, 60), st.integers(1, 12), st.integers(1, 50)
        ),
        benchmarks=[Benchmark(lambda n: _prescriptions(1, n, n // 50, 1000), [200, 500_000])],
        r_call="ave(x[order(day)], gp[order(day)], FUN = function(x) tail(x, 1))",
        python_call='pi.preference_instrument(data, treatment="x", cluster="gp", time="day")',
    ),
]
