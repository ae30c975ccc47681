"""Named cases for the pairs that compare matches, a function for each pair."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from r_reference import Case, Dataset
from r_reference.suite import matchit_inputs as inputs
from r_reference.suite.matchit_inputs import ON_SCORE, Inputs

ALL = "treat ~ age + educ + race + nodegree + married + re74 + re75"
FEW = "treat ~ age + race + married + educ"
# A year older and a year younger are equally far away, and rounding picks between them. Bending
# the two scales removes such ties and keeps the repeated rows.
BENT = "~ I(age^1.1) + I(educ^1.1) + re74 + re75"
BENT_ALL = f"treat {BENT} + race + nodegree + married"
_WHOLE = "treat ~ age + educ"
LINE = {"treat": [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0], "x": [9, 5, 2, 1, 2, 3, 4, 5, 6, 7, 8]}
GRID = {
    "treat": [1, 0, 0, 0, 1, 1, 0, 0],
    "x": [21, 23, 30, 44, 32, 42, 57, 19],
    "z": [1, 1, 4, 2, 5, 2, 3, 9],
    "site": [1, 1, 2, 3, 2, 3, 3, 1],
}
_SITES = {
    "treat": [1, 1, 1, 0, 0, 0] + [1] * 6 + [0] * 6,
    "site": [1] * 6 + [2] * 12,
    "x": [1, 2, 3, 1, 2, 4, *range(6), *range(10, 16)],
}
_TINY = {"treat": [1, 1, 0, 0], "x": [1e-10, 9e-10, 8e-10, 2e-10], "z": [1, 4, 2, 3]}
_CROWDED = {"treat": [1] * 11 + [0] * 25, "x": [*range(10), 99.0, *(np.arange(25) % 10)]}
_AT_LEAST_TWO: Inputs = {"distance": LINE["x"], "ratio": 2.4, "min_controls": 2, "max_controls": 4}
_NONE_OVER: Inputs = {**_AT_LEAST_TWO, "ratio": 2.6, "like_r": True}
_BY_SITE: Inputs = {
    "distance": "scaled_euclidean",
    "exact": "site",
    "caliper": {"x": 3},
    "std_caliper": False,
}
_CEM: Inputs = {
    "method": "cem",
    "cutpoints": {"educ": 5},
    "grouping": {"race": {"a": ["white", "hispan"], "b": ["black"]}},
}
STUDY = inputs.study(1, 40, weighting="counts")
SCORE = np.round(np.random.RandomState(1).beta(2 + STUDY["treat"], 2.5), 4)
STEPS = np.round(SCORE * 8) / 8
_ON_TABLES: dict[str, tuple[tuple[int, int], Inputs]] = {
    "in-reach": ((0, 1), {"caliper": 1, "std_caliper": False, "ratio": 2, "antiexact": "flag"}),
    "apart": ((0, 1), {"caliper": -2, "std_caliper": False, "m_order": "closest"}),
    "reused": ((0, 1), {"replace": True, "ratio": 5}),
    "square": ((2, 2), {"estimand": "ATC", "exact": "flag", "reuse_max": 2}),
}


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


def studied(
    name: str, formula: str = "treat ~ x", more: Inputs | None = None, **options: Any
) -> Case:
    return Case(name, {"formula": formula, "data": STUDY, "options": options} | (more or {}))


def _table(rows: int, columns: int) -> Any:
    """Tied distances between the study's treated (0), controls (1) or all units (2)."""
    sizes = [int(STUDY["treat"].sum()), int((1 - STUDY["treat"]).sum()), len(STUDY)]
    return np.random.RandomState(2).randint(0, 7, (sizes[rows], sizes[columns])).astype(float)


def _in_r(columns: Inputs, **changed: Any) -> Inputs:
    return {"in_r": {"data": pd.DataFrame(columns | changed, dtype=float)}}


def scores() -> list[Case]:
    return [
        lalonde("logit"),
        lalonde("refitted", link="linear.probit", discard="both", reestimate=True),
        studied(
            "sampled",
            "treat ~ x + z",
            link="cloglog",
            s_weights="~ w",
            discard="treated",
            reestimate=True,
        ),
    ]


def nearest() -> list[Case]:
    return [
        lalonde("default"),
        lalonde("logit-caliper", link="linear.logit", caliper=0.2),
        lalonde("replace", replace=True, caliper=0.05, ratio=4),
        lalonde("variable-ratio", ratio=2, min_controls=1, max_controls=12),
        lalonde("random", m_order="random", exact="~ married", discard="both"),
        lalonde("closest", m_order="closest", reuse_max=2, antiexact="nodegree"),
        lalonde("controls", estimand="ATC", caliper={ON_SCORE: 0.1, "age": 0.5}),
        small("one-arm", {"treat": [1, 1, 1], "x": [1, 2, 3]}),
        small("missing-covariate", {"treat": [1, 0, 1, 0], "x": [1, 2, None, 4]}),
        small("none-in-reach", LINE, distance=np.arange(11.0), caliper=0.01),
        small("fewest-controls", LINE, **_AT_LEAST_TWO),
        small("like-r-none-over", LINE, **_NONE_OVER),
        small("like-r-fewest", LINE, **_AT_LEAST_TWO, like_r=True),
        lalonde("far-apart", caliper=-1.5, ratio=2),
        lalonde("unlike-race", antiexact="race", m_order="smallest", reuse_max=2, ratio=2),
        lalonde("same-age", caliper={"age": 0, "educ": 1}, std_caliper=False, m_order="farthest"),
        studied("raw-weights", distance=STEPS, ratio=3, replace=True, normalize=False),
        studied(
            "variable-for-controls",
            distance=-STEPS,
            ratio=1.3,
            max_controls=3,
            reuse_max=4,
            estimand="ATC",
        ),
        studied("short-and-closest", distance=STEPS, ratio=3, m_order="closest", caliper=0.4),
        *(
            studied(f"table-{name}", distance=_table(*shape), **options)
            for name, (shape, options) in _ON_TABLES.items()
        ),
        *(
            small(
                f"like-r-linear-{name}",
                LINE,
                distance=slope * np.array(LINE["x"]),
                caliper=caliper,
                std_caliper=False,
                ratio=2,
                like_r=True,
            )
            for name, slope, caliper in (
                ("rising", 0.5, {"x": 1.0}),
                ("falling", -0.5, {"x": 3.0}),
                ("and-score", -2.0, {ON_SCORE: 4.0, "x": 1.0}),
                ("apart", 2.0, {ON_SCORE: 12.0, "x": -2.0}),
            )
        ),
    ]


def mahalanobis() -> list[Case]:
    return [
        lalonde("equidistant", distance="mahalanobis"),
        lalonde("default", BENT_ALL, distance="mahalanobis"),
        lalonde("exact", BENT_ALL, distance="mahalanobis", replace=True, exact="~ married + race"),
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
        small("caliper-in-strata", GRID, "treat ~ x + z", **_BY_SITE),
        small("like-r-strata", GRID, "treat ~ x + z", **_BY_SITE, like_r=True),
        small(
            "tiny-units-restated",
            _TINY,
            "treat ~ x + z",
            _in_r(_TINY, x=[1, 9, 8, 2]),
            distance="scaled_euclidean",
        ),
        small(
            "huge-units-restated",
            GRID | {"x": np.array(GRID["x"]) * 1e200},
            "treat ~ z",
            _in_r(GRID),
            distance=np.zeros(8),
            mahvars="~ x + z",
        ),
        lalonde("tied", _WHOLE, distance="euclidean", ratio=2),
        lalonde(
            "tied-reused", _WHOLE, distance="euclidean", ratio=3, replace=True, antiexact="married"
        ),
        lalonde(
            "tied-closest", "treat ~ married + nodegree", distance="euclidean", m_order="closest"
        ),
        lalonde(
            "tied-apart",
            _WHOLE,
            distance="euclidean",
            caliper={"re74": -0.5, "re75": 0.3},
            exact="married",
        ),
        small(
            "lone-seekers",
            GRID,
            "treat ~ x + z",
            distance="euclidean",
            exact="z",
            m_order="random",
        ),
        studied(
            "shuffled-strata",
            "treat ~ x + z",
            distance="mahalanobis",
            exact="~ group + flag",
            m_order="random",
            discard=np.arange(40) % 3 == 0,
            s_weights="w",
        ),
        small(
            "one-seeker-left",
            _SITES,
            distance="euclidean",
            exact="site",
            m_order="random",
            discard=np.arange(18) < 2,
        ),
        small(
            "caliper-in-lonely-strata",
            GRID,
            "treat ~ x + z",
            distance="euclidean",
            exact="z",
            caliper={"site": 1, "x": 3},
            std_caliper=False,
            like_r=True,
        ),
        small("constant", LINE | {"x": [1] * 11}, distance="mahalanobis", ratio=2),
    ]


def subclass() -> list[Case]:
    return [
        lalonde("discard", method="subclass", discard="control", subclass=10),
        lalonde("topped-up", method="subclass", subclass=10, estimand="ATE", min_n=2),
        studied(
            "at-quantiles", method="subclass", distance=STEPS, subclass=[0.5, 0.2], estimand="ATC"
        ),
        studied(
            "thin-ones-dropped",
            method="subclass",
            distance=SCORE,
            subclass=12,
            min_n=0,
            estimand="ATE",
        ),
        studied(
            "borrowing",
            method="subclass",
            distance=SCORE + STUDY["treat"].to_numpy() / 3,
            subclass=5,
            min_n=3,
            estimand="ATE",
        ),
        studied("tied-scores", method="subclass", distance=STEPS, subclass=10),
    ]


def strata() -> list[Case]:
    return [
        lalonde("exact", FEW, method="exact"),
        lalonde("cem", method="cem", estimand="ATE"),
        lalonde("cem-grouped", FEW, **_CEM),
        lalonde("cem-paired", BENT_ALL, method="cem", cutpoints=3, k2k=True),
        lalonde("cem-equidistant", FEW, **_CEM, k2k=True),
        small("median-split", LINE, method="cem", cutpoints="q2"),
        small("like-r-median", LINE, method="cem", cutpoints="q2", like_r=True),
        small(
            "median-split-restated",
            LINE,
            more={"in_r": {"options": {"method": "cem", "cutpoints": {"x": [0, 5, 10]}}}},
            method="cem",
            cutpoints="q2",
        ),
        *(
            lalonde(
                f"cem-{name}", f"treat ~ {name.partition('-')[0]}", method="cem", cutpoints=rule
            )
            for name, rule in (("re78-scott", "scott"), ("re78-fd", "fd"), ("age-quintiles", "q5"))
        ),
        small(
            "fd-tied-quartiles",
            {"treat": [1, 0] * 20, "x": [0] * 32 + [1, 1.1, 2, 2.4, 4, 4.1, 7, 9]},
            method="cem",
            cutpoints="fd",
        ),
        small(
            "fd-on-five-digits",
            {"treat": [1, 0] * 10, "x": 1e4 + np.arange(20) ** 2 / 100},
            method="cem",
            cutpoints="fd",
        ),
        studied(
            "given-cuts",
            "treat ~ age + x + flag",
            method="cem",
            cutpoints={"age": [60, 35], "x": 1},
            estimand="ATC",
        ),
        studied("unbinned", "treat ~ I(age %/% 20) + ordered(group)", method="cem", cutpoints=0),
        studied("ordered-levels", "treat ~ ordered(age %/% 10)", method="cem", cutpoints=2),
        studied(
            "paired-blindly", method="cem", cutpoints=2, k2k=True, k2k_method=None, m_order="random"
        ),
        studied(
            "paired-closest",
            "treat ~ x + group",
            method="cem",
            cutpoints=2,
            k2k=True,
            k2k_method="scaled_euclidean",
            m_order="closest",
            s_weights="w",
        ),
        small(
            "many-columns",
            GRID,
            "treat ~ " + " + ".join(f"I(z %% 4 + {k})" for k in range(34)) + " + site",
            method="exact",
        ),
    ]


def optimal() -> list[Case]:
    return [
        lalonde("default"),
        lalonde("exact", exact="~ race"),
        lalonde("scaled", ratio=2, distance="scaled_euclidean"),
        lalonde("variable-ratio", ratio=2, min_controls=1, max_controls=4),
        lalonde("antiexact", antiexact="nodegree", distance="mahalanobis"),
        small("eleven-and-25", _CROWDED, ratio=3, distance=np.array(_CROWDED["x"])),
        studied("by-table", distance=_table(0, 1) + 0.5, exact="group"),
        studied("by-table-for-controls", distance=_table(0, 1) + 0.5, estimand="ATC"),
        studied("lonely-strata", distance=SCORE, exact="~ I(age %/% 6)", discard="both"),
        studied("variable", distance=SCORE, ratio=1.2, max_controls=3),
    ]
