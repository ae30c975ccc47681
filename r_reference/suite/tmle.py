"""``tmle`` against R's package, one pair for each kind of initial fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from r_reference import Benchmark, Case, Close, Condition, Dataset, Exact, MonteCarlo, Pair
from r_reference.pairs import Values
from r_reference.strategies import SCALINGS, WEIGHTINGS, seeds
from r_reference.suite import tmle_calls as calls
from r_reference.suite.common import tool
from r_reference.suite.restated import restatable
from r_reference.suite.tmle_calls import SEVEN, THREE, case, inputs, libraries, study
from r_reference.suite.tmle_timings import (
    PAPER_FORMULAS,
    by_shape,
    of_tmle,
    on_papers_data,
    papers_data,
)
from r_reference.tolerances import Tolerance

LEGACY: dict[str, Any] = {
    "cvqinit": False, "v_q": 5, "v_g": 5, "v_delta": 5, "gbound": [0.025, 0.975], "alpha": 0.995,
    "prescreenw_g": False,
}  # fmt: skip
NUMBERS = ["x", "z", "age"]
BINARY = {"y": "y", "a": "treat", "delta": "seen"}
CONTINUOUS = {"y": "score", "a": "treat", "delta": "seen"}
FORMULAS: dict[str, Any] = {
    "qform": "Y ~ A + x + z",
    "gform": "A ~ x + z",
    "g_deltaform": "Delta ~ A + z",
}
BIRTHS = (Dataset("birthwt"), ["age", "lwt", "ht", "ui"], {"y": "low", "a": "smoke"})
EARNINGS = (Dataset("lalonde"), ["age", "educ", "race", "re74"], {"y": "re78", "a": "treat"})

CONDITIONS = {
    "positivity": Condition(python="positivity is doubtful", one_sided="R does not check it"),
    "separation": Condition(
        r="fitted probabilities numerically 0 or 1|algorithm did not converge",
        python="SeparationWarning|ConvergenceWarning",
        one_sided="R silences the warnings of most of its fits",
    ),
    "learners": Condition(
        python="DataWarning: .*weight zero", one_sided="R silences Super Learner's warnings"
    ),
    "one arm": Condition(python="a has one arm", one_sided="R does not mention it"),
    "log of a non-probability": Condition(
        r="NaNs produced", one_sided="the port's vectorised logarithm does not warn"
    ),
    "certainty": Condition(r="NA/NaN/Inf in 'y'", python="R cannot recalibrate"),
    "no fit to predict from": Condition(
        r="no applicable method for 'predict'", python="R cannot predict"
    ),
}


def _tolerances(digits: float, reason: str) -> dict[str, Tolerance]:
    def size(outputs: Values) -> float:
        return abs(outputs["estimate"]["EY1"]) + np.sqrt(outputs["variance"]["EY1"])

    return {
        "retained": Exact("the same covariates pass the lasso"),
        "next_uniform": Exact("the stream ends where R's does"),
        "variance.*": Close(digits, reason=reason),
        "g*": Close(digits, digits, reason=reason),
        "*": Close(digits, reason=f"{reason}; values near 0 take the outcome's size", scale=size),
    }


SAME_STEPS = _tolerances(1e-8, "the same iterations, so only rounding differs")


@st.composite
def _analyses(draw: st.DrawFn, sizes: tuple[int, int], *, plain: bool = False) -> dict[str, Any]:
    """Data and the options that every pair varies. ``plain`` avoids where R is wrong."""
    weighting = "unit" if plain else draw(st.sampled_from(WEIGHTINGS))
    unobserved = draw(st.sampled_from([0, 0.03, 0.25]))
    data = study(
        draw(seeds()),
        draw(st.integers(*sizes)),
        unobserved=unobserved,
        scaling=draw(st.sampled_from(list(SCALINGS))),
        ties=draw(st.booleans()),
        weighting=weighting,
    )
    binary = draw(st.booleans())
    columns = dict(BINARY if binary else CONTINUOUS)
    if weighting != "unit":
        columns["obsweights"] = "w"
    if not plain and draw(st.booleans()):
        columns["id"] = "site"
    optional = {
        "cvqinit": st.booleans(),
        "target_gwt": st.booleans(),
        "gbound": st.sampled_from([0.01, 0.2, [0.025, 0.975], [0.1, 0.6]]),
        "alpha": st.sampled_from([0.995, 0.9]),
        "alpha_sig": st.just(0.1),
        "evalatt": st.booleans(),
    }
    if not binary:
        optional["qbounds"] = st.sampled_from([[-1.5, 2.0], [-20.0, 20.0]])
    options = draw(st.fixed_dictionaries({}, optional=optional))
    options |= dict.fromkeys(["v_q", "v_g", "v_delta"], draw(st.integers(2, 3)))
    options["family"] = "binomial" if binary else "gaussian"
    if plain and unobserved:
        options["evalatt"] = False
    if plain:
        options["gbound"] = 1e-12
    return {"data": data, "columns": columns, "seed": draw(seeds()), **options}


@st.composite
def _with_formulas(draw: st.DrawFn, *, plain: bool = False, direct: bool = False) -> Values:
    given = draw(_analyses((150, 220) if direct else (80, 160), plain=plain))
    outcomes = ["Y ~ A + x + z", "Y ~ A * z + groupmid", "Y ~ .", "Y ~ A + poly(age, 2)", "Y ~ x"]
    given["qform"] = draw(st.sampled_from(["Y ~ A * Z + x", "Y ~ ."] if direct else outcomes))
    given["gform"] = draw(st.sampled_from(["A ~ x + z", "A ~ z + I(z^2) + age", "A ~ x"]))
    given["g_deltaform"] = draw(st.sampled_from(["Delta ~ A + z", "Delta ~ A * z", "Delta ~ 1"]))
    if direct:
        given["columns"]["z"], given["g_zform"] = "m", "Z ~ A + z"
    elif not plain and draw(st.integers(0, 7)) == 7:
        given["b"] = 4
    return inputs(covariates=[*NUMBERS, "group"], **given)


@st.composite
def _with_learners(draw: st.DrawFn, learners: Sequence[str], *, prescreen: bool = False) -> Values:
    given = draw(_analyses((100, 160)))
    chosen = st.lists(st.sampled_from(learners), min_size=1, max_size=2, unique=True)
    for model in ("q", "g", "g_delta"):
        given[f"{model}_sl_library"] = ["SL.glm", *draw(chosen)]
    given["g_discretesl"] = given["g_delta_discretesl"] = draw(st.booleans())
    # R fails when a discrete outcome model is not cross-validated.
    given["q_discretesl"] = given.get("cvqinit", True) and draw(st.booleans())
    given["prescreenw_g"] = prescreen and draw(st.booleans())
    if given["prescreenw_g"]:
        given["min_retain"] = 2
    if "SL.rpart" in learners and given.get("evalatt", True):
        # ATT may train trees on the propensity itself, whose last bit must then be R's.
        given["data"]["g"] = np.clip(0.42 + given["data"]["z"] / -8, 0.05, 0.95).round(2)
        given["data"]["d0"], given["data"]["d1"] = 0.9, 0.7
        given["columns"]["g1w"] = "g"
        if not given["data"]["seen"].all():
            given["columns"]["pdelta1"] = ["d0", "d1"]
    return inputs(covariates=NUMBERS, **given)


def _formula_cases() -> list[Case]:
    data = study(3, 120, unobserved=0.25, weighting="fractions")
    data["q0"], data["q1"] = (0.3 + 0.05 * data["z"]).round(2), (0.5 + 0.1 * data["z"]).round(2)
    data["g"], data["d0"], data["d1"] = (0.4 - 0.05 * data["z"]).round(2), 0.8, 0.65
    supplied = {"q": ["q0", "q1"], "g1w": "g", "pdelta1": ["d0", "d1"]}
    whole = study(4, 100)
    kinds = whole.assign(group=whole["group"].cat.as_ordered(), row=np.arange(100.0, 0, -1))
    births = {"qform": "Y ~ A + age + lwt + ht", "gform": "A ~ age + lwt", "family": "binomial"}
    earnings = {"qform": "Y ~ A * educ + re74", "gform": "A ~ age + raceblack + re74"}
    binary = {"family": "binomial", **FORMULAS}
    linear = {"fluctuation": "linear", **FORMULAS}
    return [
        case("birthwt", *BIRTHS, **births),
        case("birthwt-bootstrap", *BIRTHS, **births, b=20, cvqinit=False),
        case("lalonde-poor-overlap", *EARNINGS, **earnings),
        case("lalonde-dots", *EARNINGS, qform="Y ~ .", gform="A ~ .", target_gwt=True),
        case("missing", data, NUMBERS, BINARY, **binary),
        case(
            "weights-clusters", data, NUMBERS, BINARY | {"id": "site", "obsweights": "w"}, **binary
        ),
        case("supplied", data, ["z"], BINARY | supplied, family="binomial", gform="A ~ z"),
        case("mean-outcome", data, NUMBERS, {"y": "score", "delta": "seen"}, **FORMULAS),
        case(
            "offsets",
            data,
            NUMBERS,
            CONTINUOUS,
            **FORMULAS
            | {"qform": "Y ~ A + offset(0.1 * A * z)", "gform": "A ~ z + offset(0.01 * age)"},
        ),
        case(
            "ordered-and-logical",
            kinds,
            ["flag", "z", "group"],
            CONTINUOUS | {"id": "row"},
            qform="Y ~ A + group.L + flagTRUE",
            gform="A ~ z + group.Q",
        ),
        case(
            "array-bootstrap",
            whole.rename(columns={"x": "W1", "z": "W2"}),
            ["W1", "W2"],
            CONTINUOUS | {"id": "site"},
            qform="Y ~ A + W1",
            gform="A ~ W2",
            b=8,
            alpha_sig=0.2,
        ),
        case("one-arm", data.assign(treat=1.0), NUMBERS, BINARY, **binary),
        case("linear", whole, NUMBERS, CONTINUOUS, **linear),
        case(
            "poisson",
            whole,
            NUMBERS,
            BINARY | {"y": "count"},
            **linear,
            family="poisson",
            evalatt=False,
        ),
    ]


def _table_of_counts(**cells: tuple[int, int, int]) -> pd.DataFrame:
    """From the counts of ones, zeros and missing outcomes in the arms a0 and a1."""
    y = np.concatenate([np.repeat([1, 0, np.nan], cells[arm]) for arm in ("a0", "a1")])
    treat = np.repeat([0.0, 1.0], [sum(cells["a0"]), sum(cells["a1"])])
    return pd.DataFrame(
        {"y": y, "treat": treat, "seen": 1.0 - np.isnan(y), "x": np.arange(len(y)) % 2.0}
    )


def _witnesses() -> list[Case]:
    """Saturated models, whose answers parity_tests/by_hand/test_tmle.py works out."""
    exact: dict[str, Any] = {
        "qform": "Y ~ A",
        "gform": "A ~ 1",
        "g_deltaform": "Delta ~ A",
        "gbound": 0.001,
    }
    exact |= {"cvqinit": False, "family": "binomial"}
    lost = _table_of_counts(a0=(18, 54, 8), a1=(4, 4, 12))
    whole = _table_of_counts(a0=(10, 30, 0), a1=(15, 5, 0))
    whole["w"] = 1 + 2 * whole["treat"]
    whole["site"] = np.where(whole["y"] == 1, np.arange(60) // 5, 100 + np.arange(60)) * 1.0
    linear = exact | {"family": "gaussian", "fluctuation": "linear"}
    given = {"q": ["q0", "q1"], "g1w": "g"}
    tilt = exact | {"family": "gaussian", "target_gwt": True, "evalatt": False}
    unflagged = {"y": "y", "a": "treat"}
    certain = whole.assign(g=np.where(np.arange(60) == 59, 1, 1 / 3))
    one_lost = _table_of_counts(a0=(10, 30, 1), a1=(15, 5, 0)).assign(v=np.arange(61.0))
    discrete = {"q_sl_library": ["SL.mean", "SL.glm"], "q_discretesl": True, "qform": None}
    lasso = {"g_delta_sl_library": ["SL.mean", "SL.glmnet"], "g_deltaform": None, "evalatt": False}
    rare = _table_of_counts(a0=(98, 294, 0), a1=(6, 2, 0))
    return [
        case("rare-treatment", rare, ["x"], BINARY, **exact | {"gbound": 0.04}),
        case("barely-bounded", rare, ["x"], BINARY, **exact | {"gbound": 0.0215, "evalatt": False}),
        case("outcomes-lost-by-arm", lost, ["x"], BINARY, **exact),
        case("weights-by-arm", whole, ["x"], BINARY | {"obsweights": "w"}, **exact),
        case("unequal-clusters", whole, ["x"], BINARY | {"id": "site"}, **exact),
        case("linear-fluctuation", whole, ["x"], BINARY, **linear),
        case("missing-without-delta", lost, ["x"], unflagged, **exact, evalatt=False),
        case("runaway-tilt", whole.assign(q0=0.5, q1=0.5, g=0.01), ["x"], BINARY | given, **tilt),
        case("propensity-of-one", certain, ["x"], BINARY | {"g1w": "g"}, **exact),
        case("discrete-outcome-model", whole, ["x"], BINARY, **exact | discrete),
        case("failed-missingness-learner", one_lost, ["x", "v"], BINARY, **exact | lasso),
        case("birthwt", *BIRTHS, family="binomial", qform="Y ~ .", gform="A ~ ."),
    ]


def _learner_cases(library: Sequence[str], *, prescreen: bool = False) -> list[Case]:
    data = study(5, 150, unobserved=0.25)
    chosen = libraries(library) | {"prescreenw_g": prescreen, "v_q": 3, "v_g": 3, "v_delta": 3}
    screen = {"min_retain": 2} if prescreen else {}
    return [
        case("birthwt", *BIRTHS, family="binomial", **chosen, **screen),
        case("lalonde", *EARNINGS, **chosen, **screen),
        case(
            "missing-legacy",
            data,
            NUMBERS,
            BINARY,
            family="binomial",
            **libraries(library),
            **LEGACY,
        ),
    ]


def _tree_cases() -> list[Case]:
    data = study(8, 120)
    data["stage"] = pd.Categorical.from_codes(
        (data["age"] // 4 % 4).astype(int), list("abcd"), True
    )
    chosen: dict[str, Any] = libraries(["SL.smallForest"]) | LEGACY | {"evalatt": False}
    ordered = case("ordered-factor", data, ["z", "group", "stage"], CONTINUOUS, **chosen)
    # The tabulated contrasts of four levels, which R's own miss in their last bits.
    table = np.array([[-3, 1, -1], [-1, -1, 3], [1, -1, -3], [3, 1, 1]])
    contrasts = np.sign(table) * np.sqrt(table**2 / [20, 4, 20])
    names = ["stage.L", "stage.Q", "stage.C"]
    data[names] = contrasts[data["stage"].cat.codes]
    exact = inputs(data, ["z", "group", *names], CONTINUOUS, **chosen)
    restated = Case("ordered-factor-restated", {**ordered.inputs, "in_r": exact})
    return [*_learner_cases(_TREES), ordered, restated]


def _gam_on_few_missing(given: Values, _outputs: Values) -> bool:
    lost = (given["data"]["seen"] == 0).sum() if "delta" in given["columns"] else 0
    return bool(0 < lost < 10) and "SL.gam" in given["options"]["g_delta_sl_library"]


def _bart_case(name: str, *data: Any, **options: Any) -> Case:
    chosen: dict[str, Any] = libraries(["SL.glm", "SL.shortBart"]) | {
        "v_q": 2,
        "v_g": 2,
        "prescreenw_g": False,
    }
    given = dict(case(name, *data, **chosen, **options, evalatt=False).inputs)
    del given["seed"]
    return Case(name, given | {"seeds": np.arange(1.0, 13)})


def _bart_inputs(seed: int, binary: bool) -> Values:
    columns, family = (BINARY, "binomial") if binary else (CONTINUOUS, "gaussian")
    return _bart_case("drawn", study(seed, 120), NUMBERS, columns, family=family).inputs


def _larger(columns: Values, n: int, **options: Any) -> Values:
    return inputs(study(1, n), NUMBERS, {**CONTINUOUS, **columns}, **FORMULAS, **options)


def _pair(name: str, call: str, **parts: Any) -> Pair:
    defaults: dict[str, Any] = {
        "python": calls.tmle_in_full,
        "r": tool("tmle_in_full", "tmle.R"),
        "tolerances": SAME_STEPS,
        "packages": ["tmle", "SuperLearner"],
        "conditions": CONDITIONS,
        "recorded_examples": 4,
    }
    r_names = {"qform": "Qform", "q_sl_library": "Q.SL.library", "z=": "Z="}
    r_call = call.replace("[", "c(").replace("]", ")")
    for ours, theirs in r_names.items():
        r_call = r_call.replace(ours, theirs)
    return Pair(
        f"tmle/{name}",
        **(defaults | parts),
        r_call=f"set.seed(1); tmle(y, a, w, {r_call.replace('=', ' = ')})",
        python_call=f"pi.tmle(y, a, w, {call}, seed=1)",
    )


_QUICKEST = {"cvqinit": False, "evalatt": False}
_SHAPES = {"wide": (1000, 5000), "many levels": (2000, 4000)} | dict.fromkeys(
    ["ties", "rare outcome", "polars"], (200, 50_000)
)
_TREES = ["SL.glm", "SL.rpart", "SL.smallForest"]

PAIRS = [
    _pair(
        "formulas",
        'qform="Y ~ A + x", gform="A ~ x"',
        cases=_formula_cases,
        strategy=_with_formulas(),
        recorded_examples=10,
        benchmarks=[
            on_papers_data("formulas", (200, 100_000), 25, **PAPER_FORMULAS, **_QUICKEST),
            on_papers_data("formulas, folds and ATT", (200, 20_000), **PAPER_FORMULAS),
            *by_shape(
                of_tmle, _SHAPES, {"y": "y", "a": "a"}, qform="Y ~ .", gform="A ~ .", **_QUICKEST
            ),
        ],
    ),
    _pair(
        "corrections",
        'qform="Y ~ .", gform="A ~ ."',
        python=calls.tmle_estimates,
        r=tool("tmle_estimates", "tmle.R"),
        cases=_witnesses,
        strategy=_with_formulas(plain=True),
        benchmarks=[Benchmark(partial(_larger, {}, gbound=1e-12), (200, 20_000))],
    ),
    _pair(
        "direct-effect",
        'z=z, qform="Y ~ A * Z + x"',
        python=calls.tmle_direct,
        r=tool("tmle_direct", "tmle.R"),
        tolerances={
            "next_uniform": SAME_STEPS["next_uniform"],
            "variance.*": SAME_STEPS["variance.*"],
            "estimate.*": Close(1e-8, 1e-8, reason="the same iterations, on outcomes of size 1"),
        },
        cases=lambda: [
            case(
                "ensembles",
                study(6, 200, unobserved=0.25),
                NUMBERS,
                CONTINUOUS | {"z": "m"},
                **libraries(["SL.glm", "SL.smallForest"]),
                **LEGACY,
            )
        ],
        strategy=_with_formulas(direct=True),
        recorded_examples=3,
        benchmarks=[Benchmark(partial(_larger, {"z": "m"}, g_zform="Z ~ A + z"), (200, 20_000))],
    ),
    _pair(
        "regressions",
        'q_sl_library=["SL.glm", "SL.step"]',
        cases=partial(_learner_cases, [*THREE, "SL.step.interaction"]),
        strategy=_with_learners(
            ["SL.mean", "SL.step", "SL.glm.interaction", "SL.glm screen.corRank"]
        ),
        benchmarks=[
            on_papers_data("three learners", (200, 1000), 40, **libraries(THREE), **LEGACY)
        ],
    ),
    restatable(
        _pair(
            "trees",
            'q_sl_library=["SL.rpart", "SL.randomForest"]',
            cases=_tree_cases,
            benchmarks=[
                on_papers_data("", (200, 5000), **libraries(_TREES), **LEGACY, evalatt=False)
            ],
            strategy=_with_learners(["SL.rpart", "SL.smallForest"]),
            packages=["tmle", "SuperLearner", "rpart", "randomForest"],
        )
    ),
    _pair(
        "smoothers",
        'q_sl_library=["SL.gam", "SL.glmnet"]',
        tolerances=_tolerances(1e-5, "backfitting and coordinate descent stop near 1e-7"),
        cases=partial(_learner_cases, ["SL.glm", "SL.gam", "SL.glmnet"], prescreen=True),
        strategy=_with_learners(["SL.gam", "SL.glmnet"], prescreen=True),
        packages=["tmle", "SuperLearner", "gam", "glmnet"],
        situations={"gam on a few missing outcomes": _gam_on_few_missing},
        benchmarks=[on_papers_data("seven learners", (200, 1000), 6, **libraries(SEVEN), **LEGACY)],
    ),
    _pair(
        "bart",
        'family="binomial"',
        python=calls.tmle_over_seeds,
        r=tool("tmle_over_seeds", "tmle.R"),
        tolerances={
            "mean": MonteCarlo(
                4,
                reason="BART draws its own numbers, so means over 12 seeds meet R's own spread",
                std_error=lambda outputs: outputs["error_of_difference"],
            )
        },
        context=["error_of_difference"],
        cases=lambda: [
            _bart_case("birthwt", *BIRTHS, family="binomial"),
            _bart_case("continuous", study(7, 150), NUMBERS, CONTINUOUS),
        ],
        strategy=st.builds(_bart_inputs, seeds(), st.booleans()),
        recorded_examples=0,
        packages=["tmle", "SuperLearner", "dbarts"],
        benchmarks=[
            Benchmark(
                papers_data,
                (1000,),
                target=5,
                label="defaults",
                python=calls.tmle_once,
                r=tool("tmle_once", "tmle.R"),
            )
        ],
    ),
]
