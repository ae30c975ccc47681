"""``super_learner`` against R's SuperLearner: the folds, the risks and the weights."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from r_reference import Benchmark, Case, Close, Condition, Dataset, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import cohort, cohorts, seeds, wide_cohort
from r_reference.suite import tmle_calls as calls
from r_reference.suite.common import tool
from r_reference.suite.tmle_calls import THREE, case, inputs
from r_reference.suite.tmle_timings import by_shape
from r_reference.tolerances import Tolerance

_BIRTHS = (Dataset("birthwt"), ["age", "lwt", "smoke", "ht", "ui"], {"y": "low"})
_NUMBERS = ["x", "z", "age", "treat"]
_LEARNERS = [
    "SL.mean", "SL.step", "SL.glm.interaction", "SL.rpart", "SL.smallForest",
    "SL.glm screen.corP screen.corRank",
]  # fmt: skip

_CONDITIONS = {
    "zero weights": Condition(
        r="have zero weight|coefficients are zero", python="all learners have weight zero"
    ),
    "failed learner": Condition(
        r="Error in algorithm|already 0 for all failed", python="learner that failed"
    ),
    "screened factor": Condition(r="failed screening algorithm", python="screens cannot judge"),
    "a learner's own": Condition(
        r="glm.fit:|non-integer #successes|rank-deficient|less than minscreen"
        "|five or fewer unique|NaNs produced",
        one_sided="the port's learners never warn",
    ),
}
_SHARED: dict[str, Tolerance] = {
    "first_fold": Exact("the same shuffle"),
    "next_uniform": Exact("the stream ends where R's does"),
    "cv_risk": Close(1e-8, reason="the same fits, so only rounding differs"),
    "library_*": Close(1e-8, 1e-8, reason="the same fits, so only rounding differs"),
}


@st.composite
def _ensembles(draw: st.DrawFn, *, likelihood: bool = False) -> Values:
    data = draw(cohorts(80, 140, missing=False, rare_level=False))
    binary = likelihood or draw(st.booleans())
    columns = {"y": "y" if binary else "score", "obsweights": "w"}
    control = {"v": draw(st.integers(2, 4)), "shuffle": draw(st.booleans())}
    grouping = draw(st.sampled_from(["rows", "clusters", "strata"]))
    if grouping == "clusters":
        columns["id"] = "site"
    control["stratifycv"] = binary and grouping == "strata"
    pool = st.sampled_from(["SL.mean", "SL.glm screen.corRank"] if likelihood else _LEARNERS)
    return inputs(
        data,
        _NUMBERS,
        columns,
        draw(seeds()),
        family="binomial" if binary else "gaussian",
        method="method.NNloglik" if likelihood else "method.NNLS",
        sl_library=["SL.glm", *draw(st.lists(pool, min_size=1, max_size=3, unique=True))],
        cvcontrol=control,
    )


def _cases() -> list[Case]:
    # Leaving out a high value lowers the mean, so out-of-fold means run against a centred outcome.
    centred = pd.DataFrame({"y": np.arange(-4.5, 6), "x": np.arange(11.0) % 2})
    zero_weights = inputs(centred, ["x"], {"y": "y"}, sl_library=["SL.mean"])
    factors = (Dataset("lalonde"), ["age", "race", "re74"], {"y": "re78"})
    small = cohort(4, 70, weighting="fractions")
    one_event = cohort(2, 40).assign(y=np.eye(40)[0])
    return [
        case(
            "birthwt",
            *_BIRTHS,
            family="binomial",
            sl_library=[*THREE, "SL.rpart", "SL.smallForest"],
        ),
        case("birthwt-screens", *_BIRTHS, family="binomial", sl_library=_LEARNERS[-1:] + THREE),
        case("lalonde-factor", *factors, sl_library=["SL.mean", "SL.glm", "SL.glm.interaction"]),
        case(
            "lalonde-factor-whole",
            *factors,
            sl_library=["SL.step.interaction", "SL.glmnet"],
            cvcontrol={"v": 3},
        ),
        case(
            "failed-learner",
            one_event,
            ["z"],
            {"y": "y"},
            family="binomial",
            sl_library=["SL.smallForest", "SL.mean"],
        ),
        case(
            "tree-factors",
            small,
            ["z", "group", "flag"],
            {"y": "score"},
            sl_library=["SL.rpart", "SL.smallForest", "SL.glm screen.corP"],
        ),
        case(
            "screened-logical",
            small,
            ["x", "z", "flag", "age"],
            {"y": "score", "fold": "site"},
            sl_library=["SL.mean", "SL.glmnet screen.corP", "SL.rpart screen.corRank"],
        ),
        case(
            "strata-from-a-matrix",
            small,
            _NUMBERS,
            {"y": "y", "obsweights": "w"},
            family="binomial",
            sl_library=["SL.mean", "SL.glm"],
            cvcontrol={"v": 4, "stratifycv": True},
            as_matrix=True,
        ),
        Case("zero-weights", zero_weights),
        Case("zero-weights-by-default", zero_weights | {"like_r": False}),
    ]


def _timed(n: int, **options: Any) -> Values:
    covariates = [f"x{j}" for j in range(1, 7)]
    return inputs(wide_cohort(n, 6), covariates, {"y": "y"}, family="binomial", **options)


_benchmark = partial(Benchmark, python=calls.ensemble_weights, r=tool("ensemble_weights", "tmle.R"))
_SHAPES = {"wide": (1000, 3000), "many levels": (2000, 3000)} | dict.fromkeys(
    ["ties", "rare outcome", "polars"], (200, 10_000)
)

PAIRS = [
    Pair(
        "superlearner/nnls",
        calls.ensemble,
        tool("ensemble", "tmle.R"),
        _SHARED | {"*": Close(1e-8, 1e-8, reason="one least-squares problem; weights sum to 1")},
        cases=_cases,
        strategy=_ensembles(),
        recorded_examples=5,
        packages=["SuperLearner", "rpart", "randomForest", "glmnet"],
        conditions=_CONDITIONS,
        benchmarks=[
            _benchmark(partial(_timed, sl_library=THREE), (200, 5000)),
            *by_shape(
                _benchmark,
                _SHAPES,
                {"y": "y"},
                sl_library=["SL.mean", "SL.glm", "SL.rpart"],
                cvcontrol={"v": 5},
            ),
        ],
        r_call='set.seed(1); SuperLearner(y, x, SL.library = c("SL.glm", "SL.rpart"))',
        python_call='pi.super_learner(y, x, sl_library=["SL.glm", "SL.rpart"], seed=1)',
    ),
    Pair(
        "superlearner/nnloglik",
        calls.ensemble,
        tool("ensemble", "tmle.R"),
        _SHARED
        | {"*": Close(0, 2e-3, reason="R's optimiser stops at a change of 2e-9 in deviance")},
        cases=[
            case(
                "birthwt",
                *_BIRTHS,
                family="binomial",
                method="method.NNloglik",
                sl_library=["SL.mean", *THREE[::2]],
            ),
            case(
                "leaves-of-ones",
                cohort(3, 120).assign(y=lambda rows: np.maximum(rows["y"], rows["z"] > 0)),
                ["x", "z"],
                {"y": "y"},
                family="binomial",
                method="method.NNloglik",
                sl_library=["SL.glm", "SL.rpart"],
            ),
        ],
        strategy=_ensembles(likelihood=True),
        recorded_examples=2,
        benchmarks=[
            _benchmark(
                partial(_timed, sl_library=["SL.mean", "SL.glm"], method="method.NNloglik"),
                (200, 20_000),
            )
        ],
        packages=["SuperLearner", "rpart"],
        conditions=_CONDITIONS,
        r_call="SuperLearner(y, x, family = binomial, SL.library = lib, "
        'method = "method.NNloglik")',
        python_call='pi.super_learner(y, x, family="binomial", sl_library=lib, '
        'method="method.NNloglik")',
    ),
]
