"""``matchit`` against MatchIt: scores first, then matches on scores that both sides share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Exact, Pair
from r_reference.pairs import Dataset
from r_reference.suite import matchit_inputs as inputs
from r_reference.suite.common import tool
from r_reference.suite.matchit_inputs import ON_SCORE, Inputs, timed

ALL = "treat ~ age + educ + race + nodegree + married + re74 + re75"
FEW = "treat ~ age + race + married + educ"
# A year older and a year younger are equally far away, and rounding picks between them. Bending
# the two scales removes such ties and keeps the repeated rows.
BENT = "~ I(age^1.1) + I(educ^1.1) + re74 + re75"
BENT_ALL = f"treat {BENT} + race + nodegree + married"

CONDITIONS = {
    "too few controls": Condition(
        r=r"(?i)fewer (control|treated) units|not all \w+ units will get|not enough \w+ units for",
        python="too few (control|treated) units",
    ),
    "no match": Condition(
        r=r"(?i)no (exact )?matches were found|no (\w+ )?units were matched",
        python="no units were matched",
    ),
    "missing covariates": Condition(r="Missing and non-finite", python="DataError.*missing"),
    "one arm": Condition(r="must be a binary variable", python="needs both groups"),
    "fewer subclasses": Condition(r="fewer subclasses", python=r"only \d+ subclasses"),
    "thin subclasses": Condition(r="(?i)not enough units to fit", python="not enough units to put"),
    "separation": Condition(
        r="numerically 0 or 1",
        python="SeparationWarning",
        one_sided="R looks at the fitted values, and the port at the likelihood",
    ),
    "no convergence": Condition(r="did not converge", python="did not converge"),
}
_SUMS = "R sums in extended precision"
_SETS = {
    "weights": Close(1e-13, reason=_SUMS),
    "caliper": Close(1e-10, reason="a multiple of the SD of scores that agree to 1e-10"),
    "q_cut": Close(1e-10, reason="quantiles of scores that agree to 1e-10"),
    "*": Exact(),
}
_BALANCE = {
    "qn": Exact(),
    "reduction": Close(1e-9, 1e-9, reason="a percentage, from a difference of close statistics"),
    "*": Close(1e-10, 1e-12, reason=f"{_SUMS}; a difference of equal means is rounding alone"),
}


def call_matchit(formula: str, data: pd.DataFrame, options: Inputs, seed: float = 1) -> Any:
    options = dict(options)
    if isinstance(caliper := options.get("caliper"), dict):
        options["caliper"] = {"" if k == ON_SCORE else k: width for k, width in caliper.items()}
    if "grouping" in options:
        options["grouping"] = {k: list(sets.values()) for k, sets in options["grouping"].items()}
    return pi.matchit(formula, data, seed=int(seed), **options)


def _or_missing(positions: Any) -> Any:
    return np.where(positions < 0, np.nan, positions)


def match_units(**given: Any) -> Inputs:
    m = call_matchit(**given)
    out = {
        "weights": m.weights,
        "discarded": m.discarded,
        "match_matrix": None if m.match_matrix is None else _or_missing(m.match_matrix),
        "subclass": None if m.sets is None else np.asarray(m.subclass, float),
        "caliper": list(m.caliper.values()) or None,
        "q_cut": m.q_cut,
    }
    return {name: value for name, value in out.items() if value is not None}


def match_scores(formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    m = pi.matchit(formula, data, method=None, **options)
    return {"distance": m.distance, "discarded": m.discarded}


def _blanked(table: pd.DataFrame) -> pd.DataFrame:
    """Without the cells that are rounding noise in R, as on its side."""
    smd = table["Std. Mean Diff."]
    is_noise = smd.abs() < np.minimum(1e-14 * table["Means Treated"].abs(), 1e-8)
    return table.replace({"Var. Ratio": {np.inf: np.nan}}).assign(
        **{smd.name: smd.mask(is_noise, 0)}
    )


def match_summary(summary: Inputs | None = None, added_weights: Any = None, **given: Any) -> Inputs:
    m = call_matchit(**given)
    s = (m if added_weights is None else m.add_s_weights(added_weights)).summary(**summary or {})
    tables = {"sum_all": s.sum_all, "sum_matched": s.sum_matched}
    out: Inputs = {name: _blanked(table) for name, table in tables.items() if table is not None}
    out |= {"nn": s.nn, "reduction": s.reduction, "qn": s.qn}
    out["sum_subclass"] = {name: _blanked(table) for name, table in s.sum_subclass.items()} or None
    return {name: value for name, value in out.items() if value is not None}


def _time_match_and_summary(**given: Any) -> Inputs:
    s = call_matchit(**given).summary()
    return {"nn": s.nn, "sum_matched": s.sum_matched}


def match_frames(group: str = "all", **given: Any) -> Inputs:
    def plain(frame: pd.DataFrame) -> Inputs:
        shown = frame.columns.intersection(["id", "age", "distance", "weights", "subclass"])
        numbers = {name: np.asarray(frame[name], float) + (name == "id") for name in shown}
        return numbers | {"names": list(frame.columns)}

    m = call_matchit(**given)
    kept = m.match_data(group=group)
    out = {"match_data": plain(kept) | {"row": kept.index.to_numpy() + 1}}
    return out | ({} if m.match_matrix is None else {"get_matches": plain(m.get_matches())})


def distance_matrix(metric: str, formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    return {"distances": getattr(pi, f"{metric}_dist")(formula, data, **options)}


def match_optimally(formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    m = call_matchit(formula, data, options | {"method": "optimal"})
    seekers, places = np.nonzero(m.match_matrix >= 0)
    pairs = np.array([m.focal_rows[seekers], m.match_matrix[seekers, places]])
    if m.distance is None:
        table = distance_matrix(options["distance"], formula, data, {})["distances"]
        treated, control = pairs[:: -1 if m.estimand == "ATC" else 1]
        gaps = table[np.cumsum(m.treat)[treated] - 1, np.cumsum(1 - m.treat)[control] - 1]
    else:
        gaps = np.abs(np.subtract(*m.distance[pairs]))
    return {"total": gaps.sum(), "pairs": len(gaps), "sets": m.sets.max() + 1}


def lalonde(name: str, formula: str = ALL, more: Inputs | None = None, **options: Any) -> Case:
    given = {"formula": formula, "data": Dataset("lalonde"), "options": options}
    return Case(f"lalonde-{name}", given | (more or {}))


def small(
    name: str,
    columns: Inputs,
    formula: str = "treat ~ x",
    more: Inputs | None = None,
    **options: Any,
) -> Case:
    given = {"formula": formula, "data": pd.DataFrame(columns, dtype=float), "options": options}
    return Case(name, given | (more or {}))


def _pair(name: str, function: Any, tolerances: Inputs, call: str, **rest: Any) -> Pair:
    """``call`` holds the arguments after the data, as Python writes them."""
    r_call = call.replace("=", " = ").replace("True", "TRUE")
    usual: Inputs = {
        "packages": ["MatchIt"],
        "conditions": CONDITIONS,
        "recorded_examples": 6,
        "r_call": f"matchit(treat ~ age + race, data, {r_call})",
        "python_call": f'pi.matchit("treat ~ age + race", data, {call})',
    }
    r = tool(function.__name__, "matchit.R")
    return Pair(f"matchit/{name}", function, r, tolerances, **usual | rest)


_LINE = {"treat": [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0], "x": [9, 5, 2, 1, 2, 3, 4, 5, 6, 7, 8]}
_GRID = {
    "treat": [1, 0, 0, 0, 1, 1, 0, 0],
    "x": [21, 23, 30, 44, 32, 42, 57, 19],
    "z": [1, 1, 4, 2, 5, 2, 3, 9],
    "site": [1, 1, 2, 3, 2, 3, 3, 1],
}
_TINY = {"treat": [1, 1, 0, 0], "x": [1e-10, 9e-10, 8e-10, 2e-10], "z": [1, 4, 2, 3]}
_CROWDED = {"treat": [1] * 11 + [0] * 25, "x": [*range(10), 99.0, *(np.arange(25) % 10)]}
_AT_LEAST_TWO: Inputs = {"distance": _LINE["x"], "ratio": 2.4, "min_controls": 2, "max_controls": 4}
_BY_SITE: Inputs = {
    "distance": "scaled_euclidean",
    "exact": "site",
    "caliper": {"x": 3},
    "std_caliper": False,
}
_TWO_FACTORS = "~ x + factor(site) + factor(z %% 3)"
_CEM: Inputs = {
    "method": "cem",
    "cutpoints": {"educ": 5},
    "grouping": {"race": {"a": ["white", "hispan"], "b": ["black"]}},
}
_LIKE_R = {"summary": {"like_r": True}}
_BY_SUBCLASS = {"summary": {"subclass": True}, "added_weights": "educ"}
_SIZES = [1000, 200_000]
_SPREAD = {"x": [0, 1, 3, 7], "z": [2, 9, 4, 1]}

PAIRS = [
    _pair(
        "scores",
        match_scores,
        {"distance": Close(1e-10, 1e-12, reason="as the glm pairs"), "discarded": Exact()},
        'link="linear.logit", discard="both"',
        cases=[
            lalonde("logit"),
            lalonde("refitted", link="linear.probit", discard="both", reestimate=True),
        ],
        strategy=inputs.modelled(),
        recorded_examples=4,
    ),
    _pair(
        "nearest",
        match_units,
        _SETS,
        "caliper=0.2, ratio=2",
        cases=[
            lalonde("default"),
            lalonde("logit-caliper", link="linear.logit", caliper=0.2),
            lalonde("replace", replace=True, caliper=0.05, ratio=4),
            lalonde("variable-ratio", ratio=2, min_controls=1, max_controls=12),
            lalonde("random", m_order="random", exact="~ married", discard="both"),
            lalonde("closest", m_order="closest", reuse_max=2, antiexact="nodegree"),
            lalonde("controls", estimand="ATC", caliper={ON_SCORE: 0.1, "age": 0.5}),
            small("one-arm", {"treat": [1, 1, 1], "x": [1, 2, 3]}),
            small("missing-covariate", {"treat": [1, 0, 1, 0], "x": [1, 2, None, 4]}),
            small("none-in-reach", _LINE, distance=np.arange(11.0), caliper=0.01),
            small("fewest-controls", _LINE, **_AT_LEAST_TWO),
            small("like-r-fewest", _LINE, **_AT_LEAST_TWO, like_r=True),
        ],
        strategy=inputs.on_scores(),
        recorded_examples=25,
        benchmarks=[
            Benchmark(timed(ratio=2, replace=True), _SIZES, label="2:1 with replacement"),
            Benchmark(timed(m_order="closest", caliper=0.1), [1000, 30_000], label="closest first"),
        ],
    ),
    _pair(
        "mahalanobis",
        match_units,
        _SETS,
        'distance="mahalanobis", replace=True',
        cases=[
            lalonde("equidistant", distance="mahalanobis"),
            lalonde("default", BENT_ALL, distance="mahalanobis"),
            lalonde(
                "exact", BENT_ALL, distance="mahalanobis", replace=True, exact="~ married + race"
            ),
            lalonde("mahvars", link="probit", mahvars=BENT, caliper=0.1, ratio=2),
            lalonde("mahvars-replace", mahvars=BENT, caliper=0.02, ratio=3, replace=True),
            lalonde(
                "calipers",
                f"treat {BENT}",
                distance="mahalanobis",
                exact="~ married + race",
                caliper={"re74": 0.2, "re75": 0.15},
            ),
            lalonde("scaled", distance="scaled_euclidean", ratio=2),
            small("tiny-units", _TINY, "treat ~ x + z", distance="scaled_euclidean"),
            lalonde("robust", "treat ~ age + re74 + re75", distance="robust_mahalanobis"),
            small("caliper-in-strata", _GRID, "treat ~ x + z", **_BY_SITE),
            small("like-r-strata", _GRID, "treat ~ x + z", **_BY_SITE, like_r=True),
        ],
        strategy=inputs.on_covariates(),
        benchmarks=[Benchmark(timed(5, distance="mahalanobis"), [500, 10_000])],
    ),
    _pair(
        "subclass",
        match_units,
        _SETS,
        'method="subclass", subclass=10',
        cases=[
            lalonde("discard", method="subclass", discard="control", subclass=10),
            lalonde("topped-up", method="subclass", subclass=10, estimand="ATE", min_n=2),
        ],
        strategy=inputs.subclassified(),
        benchmarks=[Benchmark(timed(method="subclass"), _SIZES)],
    ),
    _pair(
        "strata",
        match_units,
        _SETS,
        'method="cem", cutpoints=5',
        cases=[
            lalonde("exact", FEW, method="exact"),
            lalonde("cem", method="cem", estimand="ATE"),
            lalonde("cem-grouped", FEW, **_CEM),
            lalonde("cem-paired", BENT_ALL, method="cem", cutpoints=3, k2k=True),
            lalonde("cem-equidistant", FEW, **_CEM, k2k=True),
            small("median-split", _LINE, method="cem", cutpoints="q2"),
            small("like-r-median", _LINE, method="cem", cutpoints="q2", like_r=True),
        ],
        strategy=st.one_of(inputs.stratified(), inputs.paired_within_strata()),
        benchmarks=[Benchmark(timed(4, method="cem"), _SIZES, label="cem")],
    ),
    _pair(
        "optimal",
        match_optimally,
        {
            "total": Close(1e-6, 1e-5, reason="optmatch rounds distances to whole numbers"),
            "*": Exact(),
        },
        'method="optimal", ratio=2',
        r_call='matchit(treat ~ age + race, data, method = "optimal", ratio = 2, tol = 1e-7)',
        packages=["MatchIt", "optmatch"],
        cases=[
            lalonde("default"),
            lalonde("exact", exact="~ race"),
            lalonde("scaled", ratio=2, distance="scaled_euclidean"),
            lalonde("variable-ratio", ratio=2, min_controls=1, max_controls=4),
            lalonde("antiexact", antiexact="nodegree", distance="mahalanobis"),
            small("eleven-and-25", _CROWDED, ratio=3, distance=np.array(_CROWDED["x"])),
        ],
        strategy=inputs.optimised(),
        benchmarks=[Benchmark(timed(), [300, 2000])],
    ),
    _pair(
        "summary",
        match_summary,
        _BALANCE,
        "",
        r_call="summary(matched, interactions = TRUE)",
        python_call="matched.summary(interactions=True)",
        cases=[
            lalonde("default", more={"summary": {"improvement": True}}),
            lalonde("caliper", more=_LIKE_R, caliper=0.2, ratio=2),
            lalonde(
                "products", FEW, {"summary": {"interactions": True, "like_r": True}}, replace=True
            ),
            lalonde("subclasses", more={"summary": {"subclass": True}}, method="subclass"),
            lalonde("sampled", more={"added_weights": "age"}),
            lalonde("exact", FEW, method="exact"),
            small(
                "equal-means",
                {"treat": [1, 1, 0, 0], "x": [0, 4, 3, 1]},
                distance=np.array([1.0, 5, 2, 6]),
            ),
            lalonde("sampled-subclasses", FEW, _BY_SUBCLASS, method="subclass", subclass=2),
            small(
                "two-values-in-a-subclass",
                {"treat": [1, 1, 0, 0] * 2, "x": [1, 1, 0, 0, 2, 5, 3, 7]},
                more={"summary": {"subclass": [1]}},
                method="subclass",
                subclass=2,
                estimand="ATE",
                distance=np.array([1.0, 3, 2, 5, 6, 9, 7, 11]),
            ),
            small(
                "products-across-subclasses",
                _LINE,
                more={"summary": {"interactions": True}},
                method="subclass",
                subclass=2,
                estimand="ATE",
            ),
            small("tiny-units", _LINE | {"x": np.array(_LINE["x"]) * 1e-9}, method=None),
        ],
        strategy=inputs.summarised(),
        benchmarks=[
            Benchmark(
                timed(caliper=0.2),
                _SIZES,
                target=10,
                label="caliper match and summary",
                python=_time_match_and_summary,
                r=tool("time_match_and_summary", "matchit.R"),
            )
        ],
    ),
    _pair(
        "data",
        match_frames,
        {"*.weights": _SETS["weights"], "*.distance": _SETS["q_cut"], "*": Exact()},
        "",
        r_call="match_data(matched); get_matches(matched)",
        python_call="matched.match_data(); matched.get_matches()",
        cases=[lalonde("replace", replace=True, caliper=0.005, ratio=2)],
        strategy=inputs.framed(),
        recorded_examples=4,
    ),
    _pair(
        "distances",
        distance_matrix,
        {
            "distances": Close(
                1e-8, 1e-7, reason="the root of a singular inverse keeps half the digits"
            )
        },
        "",
        r_call="mahalanobis_dist(treat ~ age + race, data)",
        python_call='pi.mahalanobis_dist("treat ~ age + race", data)',
        cases=[
            Case(
                "ranks-of-a-factor",
                {
                    "metric": "robust_mahalanobis",
                    "formula": "treat ~ x + age + group",
                    "data": inputs.study(0, 20),
                    "options": {"s_weights": np.ones(20)},
                },
            ),
            small("two-factors", _GRID, f"treat {_TWO_FACTORS}", {"metric": "mahalanobis"}),
            *(
                small(f"given-{metric}", _SPREAD, "~ x + z", {"metric": metric}, var=np.array(var))
                for metric, var in (("mahalanobis", [[2, 1], [1, 9]]), ("scaled_euclidean", [2, 9]))
            ),
            *(
                small(f"grid-{metric}", _GRID, "~ x + z", {"metric": metric})
                for metric in ("mahalanobis", "robust_mahalanobis", "scaled_euclidean", "euclidean")
            ),
        ],
        strategy=inputs.measured(),
    ),
]
