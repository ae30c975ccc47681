"""Named cases for MatchIt's summaries, matched frames and distance matrices."""

from __future__ import annotations

import numpy as np

from r_reference import Case, Dataset
from r_reference.suite import matchit_inputs as inputs
from r_reference.suite.matchit_cases import (
    FEW,
    GRID,
    LINE,
    SCORE,
    STEPS,
    STUDY,
    lalonde,
    small,
    studied,
)

_TWO_FACTORS = "~ x + factor(site) + factor(z %% 3)"
_OLDER = GRID | {"x": [24, *GRID["x"][1:]]}
_DUMMIES = "treat ~ x + I(site == 2) + I(site == 3) + I(z %% 3 == 1) + I(z %% 3 == 2)"
_LIKE_R = {"summary": {"like_r": True}}
_BY_SUBCLASS = {"summary": {"subclass": True}, "added_weights": "educ"}
_SPREAD = {"x": [0, 1, 3, 7], "z": [2, 9, 4, 1]}
_LAST_TWO = np.arange(8) > 5


def summary() -> list[Case]:
    return [
        lalonde("default", more={"summary": {"improvement": True}}),
        lalonde("caliper", more=_LIKE_R, caliper=0.2, ratio=2),
        lalonde("products", FEW, {"summary": {"interactions": True, "like_r": True}}, replace=True),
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
            LINE,
            more={"summary": {"interactions": True}},
            method="subclass",
            subclass=2,
            estimand="ATE",
        ),
        small("tiny-units", LINE | {"x": np.array(LINE["x"]) * 1e-9}, method=None),
        lalonde(
            "sampled-subclasses-like-r",
            FEW,
            _BY_SUBCLASS | {"summary": {"subclass": True, "like_r": True}},
            method="subclass",
            subclass=2,
        ),
        small(
            "two-values-like-r",
            {"treat": [1, 1, 0, 0] * 2, "x": [1, 1, 0, 0, 2, 5, 3, 7]},
            more={"summary": {"subclass": [1], "like_r": True}},
            method="subclass",
            subclass=2,
            estimand="ATE",
            distance=np.array([1.0, 3, 2, 5, 6, 9, 7, 11]),
        ),
        small(
            "products-like-r",
            LINE,
            more={"summary": {"interactions": True, "like_r": True}},
            method="subclass",
            subclass=2,
            estimand="ATE",
        ),
        small(
            "tiny-units-like-r",
            LINE | {"x": np.array(LINE["x"]) * 1e-9},
            more=_LIKE_R,
            method=None,
        ),
        studied(
            "left-out",
            "treat ~ x + flag",
            {"summary": {"improvement": True, "pair_dist": True}},
            method="subclass",
            distance=SCORE,
            subclass=12,
            min_n=0,
            discard="both",
            estimand="ATE",
        ),
        studied(
            "added-frame",
            more={"summary": {"addlvariables": STUDY[["z", "group"]], "like_r": True}},
            distance=SCORE,
            estimand="ATC",
            replace=True,
        ),
        studied(
            "added-terms",
            more={"summary": {"addlvariables": "~ poly(z, 2) + age:flag"}},
            distance=SCORE,
        ),
        studied(
            "constant-among-treated",
            "treat ~ I(z * (1 - treat)) + I((1 - treat) * flag)",
            distance=SCORE,
            s_weights="w",
        ),
        small(
            "one-pair",
            LINE,
            more=_LIKE_R,
            distance=np.array([20, 30, 0.9, 1, 2, 3, 4, 5, 6, 7, 8]),
            caliper=0.1,
        ),
        Case(
            "long",
            {
                "formula": "I(Family == 'pos') ~ Smoking + Pressure",
                "data": Dataset("coronary"),
                "options": {
                    "distance": np.arange(1841) * 37 % 101 + np.arange(1841) // 20 + 0.0,
                    "ratio": 2,
                },
            },
        ),
    ]


def data() -> list[Case]:
    return [
        lalonde("replace", replace=True, caliper=0.005, ratio=2),
        studied(
            "sampled-controls",
            more={"group": "control"},
            distance=STEPS,
            ratio=2,
            caliper=0.5,
            s_weights="w",
        ),
        studied(
            "for-controls",
            more={"group": "treated"},
            distance=STEPS,
            estimand="ATC",
            replace=True,
            ratio=2,
        ),
        studied("strata", method="cem", cutpoints=3),
    ]


def distances() -> list[Case]:
    return [
        Case(
            "ranks-of-a-factor",
            {
                "metric": "robust_mahalanobis",
                "formula": "treat ~ x + age + group",
                "data": inputs.study(0, 20),
                "options": {"s_weights": np.ones(20)},
            },
        ),
        small("two-factors", _OLDER, f"treat {_TWO_FACTORS}", {"metric": "mahalanobis"}),
        *(
            small(f"given-{metric}", _SPREAD, "~ x + z", {"metric": metric}, var=np.array(var))
            for metric, var in (("mahalanobis", [[2, 1], [1, 9]]), ("scaled_euclidean", [2, 9]))
        ),
        *(
            small(f"grid-{metric}", GRID, "~ x + z", {"metric": metric})
            for metric in ("mahalanobis", "robust_mahalanobis", "scaled_euclidean", "euclidean")
        ),
        small(
            "two-factors-restated",
            _OLDER,
            f"treat {_TWO_FACTORS}",
            {
                "metric": "mahalanobis",
                "in_r": {"formula": _DUMMIES},
            },
        ),
        small("discarded", GRID, "~ x + z", {"metric": "mahalanobis"}, discarded=_LAST_TWO),
        small(
            "discarded-restated",
            GRID,
            "~ x + z",
            {
                "metric": "mahalanobis",
                "in_r": {"options": {"discarded": _LAST_TWO, "s_weights": np.ones(8)}},
            },
            discarded=_LAST_TWO,
        ),
        *(
            small(
                f"sampled-{metric}",
                GRID,
                "treat ~ x + z + I(site == 1)",
                {"metric": metric},
                discarded=np.arange(8) == 2,
                s_weights=np.arange(1, 9.0),
            )
            for metric in ("mahalanobis", "robust_mahalanobis", "scaled_euclidean")
        ),
        small(
            "nested-terms",
            GRID,
            "treat ~ x:factor(site) + z:I(z > 2) + poly(z, 2)",
            {"metric": "euclidean"},
        ),
    ]
