"""Propensity weights, Table 1 and marginal effects against survey, sandwich and marginaleffects."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Dataset, Exact, Pair
from r_reference.strategies import WEIGHTINGS, cohorts
from r_reference.suite.common import tool
from r_reference.suite.matchit import CONDITIONS
from r_reference.suite.matchit_cases import ALL, SCORE, STUDY, lalonde, studied
from r_reference.suite.matchit_inputs import Inputs, registry, shared_scores, some, timed
from r_reference.suite.restated import restatable

_ESTIMANDS = ["ATE", "ATT", "ATC", "ATM", "ATO"]
_AS_GLM = "the fit is R's own iteration, as in the glm pairs"
_SIZES = [200, 100_000]


def weigh_units(formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    sample = pi.propensity_weights(formula, data, **options)
    return {"weights": sample.weights, "ess": sample.ess.to_numpy(), "n_trimmed": sample.n_trimmed}


def _by_statsmodels(formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    from statsmodels.formula.api import logit

    score = logit(formula, data).fit(disp=False).predict()
    return {"weights": np.minimum(score, 1 - score) / np.where(data["treat"], score, 1 - score)}


def describe_groups(data: pd.DataFrame, variables: list[str], weights: str) -> Inputs:
    table: Any = pi.table_one(data, treatment="treat", variables=variables, weights=weights).after
    columns = {name: values.to_numpy() for name, values in table.items()}
    out = {}
    for name in variables:
        rows = np.flatnonzero(columns["variable"] == name)
        out[name] = {"smd": columns["smd"][rows[0]]} | {
            what: {arm: columns[f"{what}_{arm}"][rows] for arm in ("control", "treated")}
            for what in ("mean", "count" if columns["level"][rows[0]] else "sd")
        }
    return out


def _named(estimates: Any) -> Inputs:
    columns = {"estimate": estimates.estimate, "std_error": estimates.std_error}
    return {name: pd.Series(values, estimates.names) for name, values in columns.items()}


def _coefficient_table(estimates: Any) -> Inputs:
    low = pd.Series(estimates.interval()[0], estimates.names)
    return _named(estimates) | {"conf_low": low, "df": estimates.df[0]}


def survey_glm(formula: str, data: pd.DataFrame, family: str, cluster: str | None = None) -> Inputs:
    fit = pi.svyglm(formula, data, weights="w", cluster=cluster, family=family)
    return _coefficient_table(fit.estimates) | {"n_dropped": fit.n_dropped}


def _effect(
    formula: str,
    data: pd.DataFrame,
    outcome: str,
    matching: Inputs | None = None,
    weighting: Inputs | None = None,
    **options: Any,
) -> Any:
    adjust = pi.propensity_weights if matching is None else pi.matchit
    sample = adjust(formula, data, **(matching or weighting or {}))
    return pi.treatment_effect(sample, outcome, **options)


def marginal_effects(**given: Any) -> Inputs:
    effect = _effect(**given)
    conditional = _coefficient_table(effect.coefficients)
    limits = effect.tidy().set_index("term")[["conf_low", "conf_high"]]
    return {
        "marginal": _named(effect.estimates) | dict(limits.items()),
        "conditional": conditional,
        "vcov_cl": {"std_error": conditional["std_error"]},
    }


def average_comparisons(**given: Any) -> Inputs:
    return _named(_effect(**given).estimates.select(["RD", "RR", "OR"]))


def _only(*columns: str, rows: tuple[int, int] = (120, 180), **shape: Any) -> Any:
    return cohorts(*rows, **shape).map(lambda data: data[["treat", *columns]])


@st.composite
def _weighted(draw: st.DrawFn) -> Inputs:
    data = draw(_only("x", "z", "group", "w", missing=False, rare_level=False))
    options = draw(
        some(
            estimand=_ESTIMANDS,
            link=["probit"],
            trim=[0.9, [0.05, 0.99]],
            discard=[[0.21, 0.77]],
            s_weights=["w"],
        )
    )
    options["stabilize"] = options.get("estimand", "ATE") == "ATE" and draw(st.booleans())
    terms = draw(st.sampled_from(["x", "x + z + group"]))
    return {"formula": f"treat ~ {terms}", "data": data, "options": options}


_DESCRIBED = ["x", "age", "flag", "group", "y"]
_described = st.fixed_dictionaries(
    {
        "data": _only(*_DESCRIBED, "w", rows=(50, 90), weightings=(*WEIGHTINGS, "zeros")),
        "variables": st.just(_DESCRIBED),
        "weights": st.just("w"),
    }
)
_MODELS = [("y", "quasibinomial()"), ("score", "gaussian()"), ("count", "quasipoisson()")]


@st.composite
def _surveyed(draw: st.DrawFn) -> Inputs:
    outcome, family = draw(st.sampled_from([*_MODELS, ("y", "quasibinomial('probit')")]))
    weightings = (*WEIGHTINGS, "zeros")
    data = draw(_only(outcome, "x", "group", "site", "w", rare_level=False, weightings=weightings))
    terms = draw(st.sampled_from(["treat", "treat + x", "treat + x + group"]))
    given = {"formula": f"{outcome} ~ {terms}", "data": data, "family": family}
    return given | draw(some(cluster=["site"]))


@st.composite
def _effects(draw: st.DrawFn, models: int = len(_MODELS)) -> Inputs:
    outcome, family = draw(st.sampled_from(_MODELS[:models]))
    data = draw(_only(outcome, "x", "z", rows=(150, 200), missing=False, rare_level=False))
    terms = draw(st.sampled_from(["treat", "treat + x", "treat * z"]))
    given = {"formula": "treat ~ x + z", "data": data, "family": family}
    given["outcome"] = f"{outcome} ~ {terms}"
    if draw(st.booleans()):
        return given | {"weighting": {"estimand": draw(st.sampled_from(_ESTIMANDS))}}
    methods: list[Inputs] = [
        {"caliper": 1.0},
        {"ratio": 2, "estimand": "ATC"},
        {"replace": True, "ratio": 2},
        {"method": "subclass", "subclass": 3, "estimand": "ATE"},
    ]
    given["matching"] = draw(st.sampled_from(methods)) | {"distance": shared_scores(draw, data)}
    return given | (draw(some(adjust_for_score=[True])) if models > 1 else {})


def _employment(name: str, terms: str = "treat", **more: Any) -> Case:
    given = {"formula": ALL, "data": Dataset("lalonde"), "family": "quasibinomial()"}
    return Case(f"lalonde-{name}", given | {"outcome": f"I(re78 > 0) ~ {terms}"} | more)


def _timed_effect(n: int) -> Inputs:
    given = {"outcome": "y ~ treat + x1", "family": "quasibinomial()"}
    return {
        "formula": "treat ~ x1 + x2 + x3",
        "data": registry(n),
        "matching": {"caliper": 0.2},
    } | given


def _timed_survey(n: int) -> Inputs:
    data = registry(n).assign(w=1.0 + np.arange(n) % 7, site=np.arange(n) // 10)
    return {"formula": "y ~ treat + x1 + x2 + x3", "data": data, "family": "quasibinomial()"}


def _by_default(name: str, outcome: str, family: str, **more: Any) -> Case:
    """The port is given only the outcome's name."""
    data = STUDY[["treat", "x", "age"]].assign(old=STUDY["age"] > 30)
    given = {"formula": "treat ~ x", "data": data, "outcome": outcome}
    return Case(name, given | more | {"in_r": {"outcome": f"{outcome} ~ treat", "family": family}})


def _nearly_certain(name: str, outcome: str) -> Case:
    """Seven of eight in each arm, so that confidence limits reach the ends of their ranges."""
    row = np.arange(16)
    data = pd.DataFrame({"treat": 1.0 * (row < 8), "x": row % 5.0, "y": 1.0 * (row % 8 > 0)})
    given = {"formula": "treat ~ x", "data": data, "weighting": {"estimand": "ATE"}}
    return Case(name, given | {"outcome": f"I({outcome}) ~ treat", "family": "quasibinomial()"})


def _score_beside_a_namesake() -> Case:
    data = STUDY[["treat", "x", "flag"]]
    given = {"formula": "treat ~ x", "outcome": "flag ~ treat", "family": "quasibinomial()"}
    ours = {"data": data.assign(distance=1.0), "adjust_for_score": True}
    in_r = {"data": data, "outcome": "flag ~ treat + distance"}
    return Case("own-distance", given | ours | {"weighting": {"estimand": "ATC"}, "in_r": in_r})


def _estimates(part: str = "") -> Inputs:
    in_errors = Close(1e-9, reason=_AS_GLM, scale=lambda r: (r[part] if part else r)["std_error"])
    prefix = part and f"{part}."
    return {f"{prefix}estimate": in_errors, f"{prefix}conf_*": in_errors}


_CONDITIONS = CONDITIONS | {
    "zero weights": Condition(
        r="zero weight not used", one_sided="it concerns a dispersion that svyglm does not use"
    )
}
_EDUCATED = {"data": Dataset("lalonde"), "weights": "educ"}

_PAIRS = [
    Pair(
        "propensity/weights",
        weigh_units,
        tool("weigh_units", "survey.R"),
        {"*": Close(1e-10, reason=_AS_GLM)},
        cases=[
            lalonde("matching-weights", estimand="ATM"),
            lalonde("stabilised-and-trimmed", stabilize=True, trim=0.99),
            studied("own-scores", distance=SCORE, discard="both", estimand="ATT", trim=0.8),
            studied("controls", estimand="ATC", link="cloglog", trim=[0.1, 0.9]),
            studied("sampled", stabilize=True, s_weights="w", distance=SCORE, discard=[0.3, 0.8]),
        ],
        strategy=_weighted(),
        recorded_examples=5,
        packages=["MatchIt"],
        conditions=_CONDITIONS,
        benchmarks=[
            Benchmark(timed(estimand="ATM"), _SIZES, peers={"statsmodels": _by_statsmodels}),
            Benchmark(timed(100), [2000, 20_000], label="wide"),
        ],
        r_call="e <- fitted(glm(treat ~ age, binomial, data)); ifelse(data$treat, 1 - e, e)",
        python_call='pi.propensity_weights("treat ~ age", data, estimand="ATO")',
    ),
    Pair(
        "propensity/table-one",
        describe_groups,
        tool("describe_groups", "survey.R"),
        {
            "*.smd": Close(1e-10, 1e-10, reason="a difference of means can be rounding alone"),
            "*": Close(1e-10, 1e-15, reason="sums in another order"),
        },
        cases=[Case("lalonde", _EDUCATED | {"variables": ["age", "race", "married", "re74"]})],
        strategy=_described,
        recorded_examples=4,
        packages=["survey"],
        benchmarks=[
            Benchmark(
                lambda n: {
                    "data": registry(n, 3).assign(w=1 + np.arange(n) % 7),
                    "variables": ["x1", "x2", "x3", "y"],
                    "weights": "w",
                },
                _SIZES,
            )
        ],
        r_call="svyby(~age, ~treat, design, svymean); svyby(~age, ~treat, design, svyvar)",
        python_call='pi.table_one(data, treatment="treat", weights="w")',
    ),
    Pair(
        "propensity/svyglm",
        survey_glm,
        tool("survey_glm", "survey.R"),
        _estimates()
        | {"std_error": Close(1e-9, reason=_AS_GLM), "df": Exact(), "n_dropped": Exact()},
        cases=lambda: [
            Case(
                "births",
                {
                    "formula": "low ~ smoke + ht",
                    "data": pi.datasets.load("birthwt")[
                        ["low", "smoke", "ht", "age", "lwt"]
                    ].rename(columns={"lwt": "w"}),
                    "family": "quasibinomial()",
                    "cluster": "age",
                },
            )
        ],
        strategy=_surveyed(),
        benchmarks=[
            Benchmark(_timed_survey, _SIZES),
            Benchmark(lambda n: _timed_survey(n) | {"cluster": "site"}, _SIZES, label="clustered"),
        ],
        recorded_examples=5,
        packages=["survey"],
        conditions=_CONDITIONS,
        r_call="svyglm(y ~ treat, svydesign(~site, weights = ~w, data = data))",
        python_call='pi.svyglm("y ~ treat", data, weights="w", cluster="site")',
    ),
    Pair(
        "propensity/effects",
        marginal_effects,
        tool("marginal_effects", "survey.R"),
        _estimates("marginal")
        | _estimates("conditional")
        | {"*.std_error": Close(1e-9, reason=_AS_GLM), "*.df": Exact()},
        cases=[
            _employment("matching-weights", weighting={"estimand": "ATM"}),
            _employment("pairs", "treat * age + married", matching={"caliper": 0.2}),
            _employment("score-as-covariate", matching={"method": None}, adjust_for_score=True),
            _employment(
                "offset", "treat + offset(treat * educ / 20)", weighting={"estimand": "ATE"}
            ),
            _nearly_certain("nearly-all-gain", "y == treat"),
            _nearly_certain("nearly-all-lose", "y != treat"),
            _by_default("binary-by-name", "old", "quasibinomial()", weighting={"estimand": "ATE"}),
            _by_default(
                "number-by-name", "age", "gaussian()", matching={"estimand": "ATC", "replace": True}
            ),
            _employment(
                "counts",
                outcome="educ ~ treat * age",
                family="quasipoisson()",
                weighting={"estimand": "ATT"},
            ),
        ],
        strategy=_effects(),
        recorded_examples=5,
        packages=["MatchIt", "survey", "sandwich"],
        conditions=_CONDITIONS,
        benchmarks=[Benchmark(_timed_effect, [200, 20_000])],
        r_call="svyglm(y ~ treat, svydesign(~subclass, weights = ~weights, data = match_data(m)))",
        python_call='pi.treatment_effect(matched, "y")',
    ),
    Pair(
        "propensity/comparisons",
        average_comparisons,
        tool("average_comparisons", "survey.R"),
        _estimates()
        | {"std_error": Close(1e-4, reason="marginaleffects takes forward differences")},
        cases=[
            _employment("pairs", "treat * (age + married)", matching={"ratio": 2}),
            _employment("overlap-weights", "treat + educ", weighting={"estimand": "ATO"}),
            _employment(
                "aliased",
                "treat * age + I(2 * age)",
                weighting={"estimand": "ATT"},
                in_r={"outcome": "I(re78 > 0) ~ treat * age"},
            ),
            _score_beside_a_namesake(),
            _employment(
                "offset", "treat + offset(treat * educ / 20)", weighting={"estimand": "ATE"}
            ),
            _employment("no-events", matching={"ratio": 1}, outcome="I(re78 > 0 & !treat) ~ treat"),
        ],
        strategy=_effects(models=1),
        benchmarks=[Benchmark(_timed_effect, [200, 20_000])],
        recorded_examples=2,
        packages=["MatchIt", "survey", "marginaleffects"],
        conditions=_CONDITIONS,
        r_call='avg_comparisons(fit, variables = "treat", newdata = subset(treat == 1))',
        python_call='pi.treatment_effect(matched, "y ~ treat * age")',
    ),
]
PAIRS = [restatable(pair) for pair in _PAIRS]
