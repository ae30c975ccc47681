"""``matchit`` against MatchIt: scores first, then matches on scores that both sides share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Close, Condition, Exact, Pair
from r_reference.suite import matchit_cases as cases
from r_reference.suite import matchit_inputs as inputs
from r_reference.suite import matchit_result_cases as result_cases
from r_reference.suite.common import as_polars, tool
from r_reference.suite.matchit_inputs import ON_SCORE, Inputs, timed
from r_reference.suite.restated import restatable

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


def _time_frames(**given: Any) -> Inputs:
    m = call_matchit(**given)
    return {"shapes": [*m.match_data().shape, *m.get_matches().shape]}


def distance_matrix(metric: str, formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    return {"distances": getattr(pi, f"{metric}_dist")(formula, data, **options)}


def match_optimally(formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    m = call_matchit(formula, data, options | {"method": "optimal"})
    seekers, places = np.nonzero(m.match_matrix >= 0)
    pairs = np.array([m.focal_rows[seekers], m.match_matrix[seekers, places]])
    if m.distance is None:
        table = options["distance"]
        if isinstance(table, str):
            table = distance_matrix(table, formula, data, {})["distances"]
        treated, control = pairs[:: -1 if m.estimand == "ATC" else 1]
        gaps = table[np.cumsum(m.treat)[treated] - 1, np.cumsum(1 - m.treat)[control] - 1]
    else:
        gaps = np.abs(np.subtract(*m.distance[pairs]))
    return {"total": gaps.sum(), "pairs": len(gaps), "sets": m.sets.max() + 1}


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
    return restatable(Pair(f"matchit/{name}", function, r, tolerances, **usual | rest))


def _by_scikit_learn(formula: str, data: pd.DataFrame, options: Inputs) -> Inputs:
    from sklearn.neighbors import NearestNeighbors

    x, treated = data[formula.partition(" ~ ")[2].split(" + ")].to_numpy(), data["treat"] == 1
    within = np.vstack([x[arm] - x[arm].mean(axis=0) for arm in (treated, ~treated)])
    points = x @ np.linalg.cholesky(np.linalg.inv(within.T @ within))
    nearest = NearestNeighbors(n_neighbors=1).fit(points[~treated]).kneighbors(points[treated])[1]
    return {"match_matrix": np.flatnonzero(~treated)[nearest]}


def _summarised(label: str, given: Any, sizes: list[int], **rest: Any) -> Benchmark:
    r = tool("time_match_and_summary", "matchit.R")
    return Benchmark(given, sizes, label=label, python=_time_match_and_summary, r=r, **rest)


_SIZES = [200, 200_000]

PAIRS = [
    _pair(
        "scores",
        match_scores,
        {"distance": Close(1e-10, 1e-12, reason="as the glm pairs"), "discarded": Exact()},
        'link="linear.logit", discard="both"',
        cases=cases.scores,
        strategy=inputs.modelled(),
        benchmarks=[Benchmark(timed(discard="both"), _SIZES)],
        recorded_examples=4,
    ),
    _pair(
        "nearest",
        match_units,
        _SETS,
        "caliper=0.2, ratio=2",
        cases=cases.nearest,
        strategy=inputs.on_scores(),
        recorded_examples=25,
        benchmarks=[
            Benchmark(timed(ratio=2, replace=True), _SIZES, label="2:1 with replacement"),
            Benchmark(timed(m_order="closest", caliper=0.1), [200, 30_000], label="closest first"),
            Benchmark(inputs.tied(ratio=2), _SIZES, label="ties"),
            Benchmark(timed(share=0.02, ratio=10), [2000, 200_000], label="rare treatment"),
            Benchmark(timed(exact="household"), [200, 50_000], label="many levels, exact"),
            Benchmark(timed(caliper={"x8": 0.05}), [200, 50_000], label="covariate's caliper"),
        ],
    ),
    _pair(
        "mahalanobis",
        match_units,
        _SETS,
        'distance="mahalanobis", replace=True',
        cases=cases.mahalanobis,
        strategy=inputs.on_covariates(),
        benchmarks=[
            Benchmark(timed(5, distance="mahalanobis"), [200, 10_000]),
            Benchmark(
                timed(5, distance="mahalanobis", replace=True),
                [200, 10_000],
                label="with replacement",
                peers={"scikit-learn": _by_scikit_learn},
            ),
            Benchmark(timed(100, distance="mahalanobis"), [500, 3000], label="wide"),
            Benchmark(inputs.tied(distance="euclidean"), [200, 10_000], label="ties"),
        ],
    ),
    _pair(
        "subclass",
        match_units,
        _SETS,
        'method="subclass", subclass=10',
        cases=cases.subclass,
        strategy=inputs.subclassified(),
        benchmarks=[Benchmark(timed(method="subclass"), _SIZES)],
    ),
    _pair(
        "strata",
        match_units,
        _SETS,
        'method="cem", cutpoints=5',
        cases=cases.strata,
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
        cases=cases.optimal,
        strategy=inputs.optimised(),
        benchmarks=[Benchmark(timed(), [200, 2000])],
    ),
    _pair(
        "summary",
        match_summary,
        _BALANCE,
        "",
        r_call="summary(matched, interactions = TRUE)",
        python_call="matched.summary(interactions=True)",
        cases=result_cases.summary,
        strategy=inputs.summarised(),
        benchmarks=[
            _summarised("caliper match and summary", timed(caliper=0.2), _SIZES, target=10),
            _summarised("polars", timed(caliper=0.2), _SIZES, prepare=as_polars),
            _summarised("wide", timed(100, caliper=0.2), [2000, 20_000]),
            _summarised(
                "many levels", timed(2, also="site", caliper=0.2, like_r=True), [5000, 10_000]
            ),
        ],
    ),
    _pair(
        "data",
        match_frames,
        {"*.weights": _SETS["weights"], "*.distance": _SETS["q_cut"], "*": Exact()},
        "",
        r_call="match_data(matched); get_matches(matched)",
        python_call="matched.match_data(); matched.get_matches()",
        cases=result_cases.data,
        strategy=inputs.framed(),
        benchmarks=[
            Benchmark(
                timed(ratio=2),
                [200, 50_000],
                python=_time_frames,
                r=tool("time_frames", "matchit.R"),
            )
        ],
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
        cases=result_cases.distances,
        strategy=inputs.measured(),
        benchmarks=[Benchmark(lambda n: timed()(n) | {"metric": "mahalanobis"}, [200, 4000])],
    ),
]
