"""Strategies over MatchIt's options, and registry-like data for its benchmarks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import assume
from hypothesis import strategies as st

from r_reference.strategies import SCALINGS, WEIGHTINGS, cohort, seeds, wide_cohort

Inputs = dict[str, Any]
# An unnamed caliper has no key that both languages can carry.
ON_SCORE = ".score"
_COLUMNS = ["treat", "x", "z", "age", "flag", "group", "w"]
_EXACT = ["~ flag", "group", "~ group + flag"]


def study(seed: int, n: int = 40, **shape: Any) -> pd.DataFrame:
    return cohort(seed, n, **shape)[_COLUMNS]


def studies(smallest: int = 12, largest: int = 60, **fixed: Any) -> st.SearchStrategy[pd.DataFrame]:
    shape = {
        "scaling": st.sampled_from(list(SCALINGS)),
        "weighting": st.sampled_from(WEIGHTINGS),
        "ties": st.booleans(),
        "rare_level": st.booleans(),
    }
    shape |= {name: st.just(value) for name, value in fixed.items()}
    return st.builds(study, seeds(), st.integers(smallest, largest), **shape)


def some(**choices: list[Any]) -> st.SearchStrategy[Inputs]:
    """Any subset of the options, each with one of its values."""
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


def shared_scores(draw: st.DrawFn, data: pd.DataFrame) -> Any:
    """Scores that both sides are given: all distinct, or on a grid where distances tie too."""
    random = np.random.RandomState(draw(seeds()))
    score = random.beta(2 + data["treat"], 2.5)
    steps = draw(st.sampled_from([4, 10, 16, 2**20]))
    return np.round(score * steps) / steps


def _greedy_options(draw: st.DrawFn, orders: list[str]) -> Inputs:
    options = draw(some(estimand=["ATC"], ratio=[2, 3, 5], m_order=orders, exact=_EXACT))
    options |= draw(
        st.sampled_from([{}, {}, {"replace": True}, {"reuse_max": 2}, {"reuse_max": 6}])
    )
    return options | draw(
        st.sampled_from([{}, {}, {}, {"antiexact": "group"}, {"normalize": False}])
    )


@st.composite
def on_scores(draw: st.DrawFn) -> Inputs:
    data = draw(studies())
    orders = ["largest", "smallest", "data", "random", "closest", "farthest"]
    options = _greedy_options(draw, orders) | draw(some(discard=["both", "treated", "control"]))
    calipers: list[Inputs] = [
        {},
        {},
        {"caliper": 0.3},
        {"caliper": -0.2},
        {"caliper": 0.0},
        {"caliper": 0.25, "std_caliper": False},
        {"caliper": {ON_SCORE: 0.5, "age": 10}, "std_caliper": [True, False]},
        {"caliper": {"age": 0.7, "z": -0.3}},
    ]
    options |= draw(st.sampled_from(calipers))
    if draw(st.integers(0, 5)) == 5:
        fewest = draw(st.integers(1, 2))
        options |= {"ratio": fewest + 0.5, "min_controls": fewest, "max_controls": 5}
        options["like_r"] = fewest > 1
    options["distance"] = shared_scores(draw, data)
    return {"formula": "treat ~ x", "data": data, "options": options, "seed": draw(seeds())}


@st.composite
def on_covariates(draw: st.DrawFn) -> Inputs:
    """Ties come from repeated rows and whole-number distances, where rounding cannot break them."""
    data = draw(studies(20, 150, ties=False))
    options = _greedy_options(draw, ["data", "random", "closest", "farthest"])
    options |= draw(some(s_weights=["w"], caliper=[{"age": 0.8}, {"z": 1.0, "age": -0.2}]))
    random = np.random.RandomState(draw(seeds()))
    if draw(st.booleans()):
        options["discard"] = random.uniform(size=len(data)) < 0.1
    kind = draw(
        st.sampled_from(["mahalanobis", "scaled_euclidean", "euclidean", "table", "mahvars"])
    )
    terms = draw(st.sampled_from(["x", "x + z", "x + z + age + flag", "x * z"]))
    if kind == "euclidean":
        data = data.assign(x=random.randint(0, 4, len(data)), z=random.randint(0, 3, len(data)))
    else:
        rows = random.randint(0, len(data), len(data)) if draw(st.booleans()) else slice(None)
        data = data.assign(x=data["x"] * (1 + random.normal(size=len(data)) / 1e3))
        data = data.assign(z=random.normal(size=len(data)))
        data = data.iloc[rows].reset_index(drop=True).assign(treat=data["treat"])
    if kind == "mahvars":
        options |= {"distance": shared_scores(draw, data), "mahvars": f"~ {terms}"}
        options["caliper"] = {ON_SCORE: 0.8} | options.get("caliper", {})
    elif kind == "table":
        data = data.iloc[:40].assign(treat=np.arange(len(data[:40])) % 3 == 0)
        options.pop("discard", None)
        table = random.randint(0, 6, (data["treat"].sum(), (~data["treat"]).sum())).astype(float)
        options["distance"] = np.where(table == 5, np.inf, table)
    else:
        options["distance"] = kind
    options["like_r"] = "caliper" in options
    return {"formula": f"treat ~ {terms}", "data": data, "options": options, "seed": draw(seeds())}


@st.composite
def modelled(draw: st.DrawFn) -> Inputs:
    data = draw(studies(80, 140, rare_level=False))
    if draw(st.integers(0, 15)) == 15:
        data = data.assign(x=data["x"].mask(data.index == 3))
    links = ["probit", "cloglog", "linear.logit", "linear.probit"]
    options = draw(
        some(link=links, s_weights=["w"], discard=["both", "control"], reestimate=[True])
    )
    terms = draw(st.sampled_from(["x + z", "x + age + flag + group", "x + z + I(z^2)"]))
    return {"formula": f"treat ~ {terms}", "data": data, "options": options}


@st.composite
def subclassified(draw: st.DrawFn) -> Inputs:
    data = draw(studies(20, 80))
    options = draw(
        some(
            estimand=["ATC", "ATE"],
            subclass=[2, 4, 10, [0.2, 0.5], [0, 0.9, 0.3, 1]],
            min_n=[0, 2, 3],
            discard=["both", "treated", "control"],
        )
    )
    options |= {"method": "subclass", "distance": shared_scores(draw, data)}
    return {"formula": "treat ~ x", "data": data, "options": options}


@st.composite
def stratified(draw: st.DrawFn) -> Inputs:
    data = draw(studies(12, 90))
    options = draw(some(estimand=["ATC", "ATE"], normalize=[False]))
    terms = draw(st.sampled_from(["x", "x + z + flag", "group + x + age", "flag + group + x"]))
    method = draw(st.sampled_from(["exact", "cem", "cem"]))
    if method == "cem":
        rules = ["fd", "scott", "q3", "q5", 3, {"x": 0}, {"x": 1}, {"x": [-0.5, 0, 2005]}]
        options |= draw(some(cutpoints=rules))
        if "group" in terms and draw(st.booleans()):
            options["grouping"] = {"group": {"merged": ["low", "high"]}}
    return {"formula": f"treat ~ {terms}", "data": data, "options": options | {"method": method}}


@st.composite
def paired_within_strata(draw: st.DrawFn) -> Inputs:
    data = draw(studies(20, 90, ties=False))
    data = data.assign(z=np.random.RandomState(draw(seeds())).normal(size=len(data)))
    options = {"method": "cem", "k2k": True, "cutpoints": 3}
    options |= draw(some(k2k_method=["euclidean", "scaled_euclidean", None], s_weights=["w"]))
    orders = [{"m_order": order} for order in ("data", "random", "closest", "farthest")]
    options |= draw(st.sampled_from([*orders, {"estimand": "ATC"}]))
    return {"formula": "treat ~ x + z + flag", "data": data, "options": options, "seed": 5}


@st.composite
def optimised(draw: st.DrawFn) -> Inputs:
    data = draw(studies(12, 50))
    options = draw(some(estimand=["ATC"], ratio=[2, 3], exact=["~ flag"]))
    seeks = data["treat"] == ("estimand" not in options)
    for _, flags in seeks.groupby(data["flag"] & ("exact" in options)):
        # Where this rounds upwards optmatch solves another problem: see the ledger.
        seekers, controls = flags.sum(), (~flags).sum()
        assume(not seekers or controls / seekers * seekers <= controls)
    options["distance"] = draw(st.sampled_from([None, None, "mahalanobis", "scaled_euclidean"]))
    if options["distance"] is None:
        options["distance"] = shared_scores(draw, data)
    return {"formula": "treat ~ x + z + age", "data": data, "options": options}


@st.composite
def summarised(draw: st.DrawFn) -> Inputs:
    data = draw(studies(30, 80))
    score = {"distance": shared_scores(draw, data)}
    methods: list[Inputs] = [
        score,
        score | {"caliper": 0.2, "discard": "both", "estimand": "ATC"},
        score | {"ratio": 2, "replace": True, "exact": "flag"},
        score | {"ratio": 2, "caliper": 0.5},
        score | {"method": "subclass", "subclass": 3, "estimand": "ATE"},
        score | {"method": "subclass", "subclass": 3, "min_n": 0, "discard": "control"},
        score | {"method": None},
        {"method": "cem", "cutpoints": 2, "estimand": "ATE"},
    ]
    options = draw(st.sampled_from(methods)) | draw(some(s_weights=["w"]))
    summary = draw(some(addlvariables=["age", "~ log(age) + I(z > 0)"], un=[False]))
    if options.get("method") == "subclass":
        summary |= draw(st.sampled_from([{}, {"subclass": True}, {"interactions": True}]))
        summary |= draw(some(pair_dist=[True]))
    else:
        summary |= draw(some(interactions=[True], pair_dist=[False]))
    terms = draw(st.sampled_from(["x + z", "x + group", "z + flag + I(z^2)"]))
    summary["like_r"] = True
    return {"formula": f"treat ~ {terms}", "data": data, "options": options, "summary": summary}


@st.composite
def framed(draw: st.DrawFn) -> Inputs:
    data = draw(studies(12, 30))
    options = draw(
        some(estimand=["ATC"], ratio=[2], replace=[True], caliper=[0.5], s_weights=["w"])
    )
    options["distance"] = shared_scores(draw, data)
    group = draw(st.sampled_from(["all", "treated", "control"]))
    return {"formula": "treat ~ x", "data": data, "options": options, "group": group}


@st.composite
def measured(draw: st.DrawFn) -> Inputs:
    data = draw(studies(16, 22, rare_level=False))
    metrics = ["mahalanobis", "robust_mahalanobis", "scaled_euclidean", "euclidean"]
    metric = draw(st.sampled_from(metrics))
    flags = np.arange(len(data)) % 9 == 4
    options = {} if metric == "euclidean" else draw(some(s_weights=[data["w"].to_numpy()]))
    options |= {"discarded": flags} if metric != "euclidean" and draw(st.booleans()) else {}
    # MatchIt's Mahalanobis distance is wrong once two columns are redundant: see the ledger.
    last = "age * x" if "mahalanobis" in metric else "age * group"
    terms = draw(st.sampled_from(["x + age", "x + age + group", "age + flag", last]))
    return {"metric": metric, "formula": f"treat ~ {terms}", "data": data, "options": options}


def registry(n: int, covariates: int = 8, share: float = 0.7) -> pd.DataFrame:
    """Normal covariates x1, x2, ... and a 0/1 outcome. ``share`` thins out the treated."""
    data = wide_cohort(n, covariates).rename(columns={"y": "treat"})
    random = np.random.RandomState(2)
    data["treat"] *= random.uniform(size=n) < share
    data["y"] = (random.logistic(size=n) < data["score"] + 0.4 * data["treat"]) * 1.0
    return data.drop(columns="score")


def timed(
    covariates: int = 8, *, share: float = 0.7, also: str = "", **options: Any
) -> Callable[[int], Inputs]:
    """``also`` adds a factor of 200 levels to the formula; ``exact`` has a level for ten rows."""
    terms = [f"x{j + 1}" for j in range(covariates)] + [also] * bool(also)

    def given(n: int) -> Inputs:
        data = registry(n, covariates, share)
        for name, levels in (also, 200), (options.get("exact"), n // 10):
            if name:
                data[name] = pd.Categorical([f"L{row % levels:06}" for row in range(n)])
        return {"formula": "treat ~ " + " + ".join(terms), "data": data, "options": options}

    return given


def tied(**options: Any) -> Callable[[int], Inputs]:
    """Three 0/1 covariates, and unless there is another distance, a score of eight values."""

    def given(n: int) -> Inputs:
        data = (registry(n, 3) > 0) * 1.0
        score = {"distance": data[["x1", "x2", "x3"]].to_numpy() @ [-0.25, 0.125, 0.5]}
        return {"formula": "treat ~ x1 + x2 + x3", "data": data, "options": score | options}

    return given
