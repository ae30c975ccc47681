"""The triangulation estimators, their joint bootstrap and the paper's simulations, against R."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Condition, Dataset, Pair, Values
from r_reference.strategies import SCALINGS, seeds
from r_reference.suite.common import tool
from r_reference.tolerances import Close, Exact

_METHODS = ["aT", "CaT", "PSM", "IV", "CF", "DiD", "POA-IV", "POA-CF"]
_ROLES = {"outcome": "y1", "treatment": "x", "instrument": "z", "prior_outcome": "y0"}
_PACKAGES = ("margins", "MatchIt", "sandwich")
_CONDITIONS = {
    "weak instrument": Condition(r="weak instrument", python="DataWarning: the instrument"),
    "too few controls": Condition(r="Fewer control units", python="DataWarning: there are fewer"),
    "fitted 0 or 1": Condition(
        r="fitted probabilities numerically 0 or 1",
        one_sided="an extreme fitted value harms no average",
    ),
}


def practice_cohort(
    seed: int,
    n: int = 200,
    *,
    practices: int = 8,
    binary: bool = True,
    common: bool = False,
    dose: bool = False,
    scaling: str = "standard",
    rare_level: bool = False,
    missing: bool = False,
) -> pd.DataFrame:
    """Practices of unequal size whose preference ``z`` is binary, or with ``dose`` has 4 values.

    ``common`` makes the treated the larger arm. ``w1`` has no ties, so matches are unambiguous.
    """
    random = np.random.RandomState(seed)
    practice = np.append(np.arange(n // 2) % practices, random.randint(0, practices, n - n // 2))
    z = practice % 4 / 2 if dose else practice % 2 * 1.0
    u, w0 = np.round(random.normal(size=(2, n)), 2)
    w1 = (random.permutation(n) + np.round(random.uniform(size=n), 3)) / n * 3 - 1.5
    level = random.permutation(np.arange(n) % 3)
    level[: 4 * rare_level] = 3

    def outcome(mean: Any) -> Any:
        noise = random.logistic(size=n)
        return (noise < mean) * 1.0 if binary else np.round(mean + noise / 2, 2)

    y0 = outcome(0.3 * (u + w0))
    leaning = 0.9 * common - 1.3 + 1.2 * z + 0.5 * z * (y0 > 0) + 0.4 * w1 + 0.3 * u
    x = (random.logistic(size=n) < leaning) * 1.0
    centre, spread = SCALINGS[scaling]
    frame = pd.DataFrame(
        {
            "practice": practice + 1.0,
            "z": z,
            "w0": w0,
            "w1": np.round(centre + spread * w1, 9),
            "group": pd.Categorical.from_codes(level, list("abcd"[: 3 + rare_level])),
            "y0": y0,
            "x": x,
            "y1": outcome(0.5 * x + 0.3 * (u + w1) + 0.2 * (level == 1) - 0.3),
        }
    )
    for name in ("w1", "y0", "z") * missing:
        frame.loc[random.choice(n, 3, replace=False), name] = np.nan
    return frame


def _call(data: Any, methods: list[str] = _METHODS, **options: Any) -> Values:
    covariates = {"covariates": ["w1", "group"], "prior_covariates": ["w0"]}
    return {"data": data, "methods": methods, **_ROLES, **covariates, **options}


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
    return _call(
        data,
        draw(st.lists(st.sampled_from(_METHODS), min_size=1, max_size=2, unique=True)),
        covariates=draw(st.sampled_from([["w1"], ["w1", "group"], ["group", "w0", "w1"]])),
        prior_covariates=draw(st.sampled_from([["w0"], ["w0", "group"], ["w1"]])),
        cluster="practice" if flag() else None,
        link=draw(st.sampled_from(["logit", "probit"])),
        adjust_for_instrument=flag(),
        adjust_for_prior_outcome=flag(),
        as_published=draw(st.sampled_from(conventions)),
    )


def _cases(as_published: bool) -> list[Case]:
    call = partial(_call, as_published=as_published)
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
    return [Case(name, given) for name, given in inputs.items()]


def _triangulate(**call: Any) -> Values:
    result = pi.triangulate(**call, replicates=0)
    table = result.tidy().set_index("term")
    strengths = {
        "f_instrument" if instrument == "Z" else "f_product": f
        for _, instrument, f in result.strengths
    }
    return {
        "estimate": table["estimate"],
        "std_error": table["std_error"],
        "n": result.n,
    } | strengths


def _joint_bootstrap(**call: Any) -> Values:
    result = pi.triangulate(**call)
    assert result.bootstrap is not None
    test = result.heterogeneity(call["methods"])
    return {
        "draws": result.bootstrap.draws(),
        "correlation": result.correlation().to_numpy(),
        "q": test.statistic,
        "p_value": test.p_value,
    }


@st.composite
def _bootstraps(draw: st.DrawFn) -> Values:
    flag = partial(draw, st.booleans())
    data = practice_cohort(
        draw(seeds()), 200, practices=40, binary=flag(), common=flag(), missing=flag()
    )
    return _call(
        data,
        draw(st.lists(st.sampled_from(_METHODS[1:6]), min_size=2, max_size=2, unique=True)),
        covariates=["w1"],
        cluster="practice" if flag() else None,
        as_published=flag(),
        replicates=draw(st.integers(4, 6)),
        seed=draw(seeds()),
    )


def _bootstrap_cases() -> list[Case]:
    call = partial(_call, practice_cohort(8, 400, practices=40), replicates=20, seed=1)
    return [
        Case("every-method-by-practice", call(_METHODS[1:], cluster="practice")),
        Case("equation-9", call(["CaT", "CF", "DiD"], as_published=True)),
    ]


def _wide_call(n: int, **options: Any) -> Values:
    return _call(practice_cohort(1, n, practices=max(n // 100, 50)), _METHODS[1:], **options)


def _prescriptions(seed: int, n: int, practices: int, days: int) -> Values:
    random = np.random.RandomState(seed)
    names = np.char.add("gp", random.randint(0, practices, n).astype(str)).astype(object)
    data = {"gp": names, "day": random.randint(0, days, n), "x": random.permutation(n) % 2}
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
        context=["coefficient"],
        benchmarks=[Benchmark(partial(_wide_call, as_published=conventions[0]), [500, 20_000])],
        **more,
    )


_STACKED = "R's side differentiates the stacked equations numerically"

PAIRS = [
    _estimator_pair(
        "default",
        [False],
        {
            "estimate": Close(1e-9, reason="the same iterations", scale=lambda r: r["std_error"]),
            "std_error": Close(1e-6, reason=_STACKED),
            "f_*": Close(1e-6, 1e-9, reason=_STACKED),
        },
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
            "q": Close(
                1e-6,
                reason="the draws' error, grown by inverting their covariance",
                scale=lambda r: max(r["q"], 1) * r["condition"] ** 0.5,
            ),
            "p_value": Close(1e-6, reason="follows from Q", scale=lambda r: r["condition"] ** 0.5),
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
            Benchmark(partial(_wide_call, cluster="practice", replicates=10, seed=1), [500, 5000])
        ],
        r_call="mahalanobis(estimates, centre, cov(draws))",
        python_call='pi.triangulate(data, ..., seed=1).heterogeneity(["CaT", "CF", "DiD"])',
    ),
    Pair(
        "triangulate/preference",
        _preference,
        tool("preference_instrument", "triangulation.R"),
        {"*": Exact()},
        cases=lambda: [
            Case("tied-days", _prescriptions(1, 60, 6, 3)),
            Case("lone-patients", _prescriptions(2, 30, 25, 400)),
        ],
        strategy=st.builds(
            _prescriptions, seeds(), st.integers(13, 60), st.integers(1, 12), st.integers(1, 50)
        ),
        benchmarks=[Benchmark(lambda n: _prescriptions(1, n, n // 50, 1000), [20_000, 500_000])],
        r_call="ave(x[order(day)], gp[order(day)], FUN = function(x) tail(x, 1))",
        python_call='pi.preference_instrument(data, treatment="x", cluster="gp", time="day")',
    ),
]
