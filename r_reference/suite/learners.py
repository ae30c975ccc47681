"""Each learner against its Super Learner wrapper, so that a disagreement points to its cause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from pyimpl import datasets
from r_reference import Benchmark, Case, Close, Condition, Exact, MonteCarlo, Pair
from r_reference.pairs import Values
from r_reference.strategies import SCALINGS, WEIGHTINGS, cohort, seeds
from r_reference.suite.common import tool

Options = Mapping[str, Any]
Maker = Callable[[], Case]
FAMILIES = ("binomial", "gaussian")
_COVARIATES = ("treat", "x", "z", "age", "flag", "time")
_NEW_ROWS = 12
_EXTRAS = ("none", "constant", "copy")


def _inputs(
    name: str, y: Any, x: pd.DataFrame, family: str, options: Options, weights: Any = None
) -> dict[str, Any]:
    """Train on all but the first rows, and predict for those."""
    x = x.astype(float).reset_index(drop=True)
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    return {
        "name": name,
        "y": np.asarray(y, float)[_NEW_ROWS:],
        "x": x[_NEW_ROWS:].reset_index(drop=True),
        "newx": x[:_NEW_ROWS],
        "family": family,
        "weights": weights[_NEW_ROWS:],
        "seed": 1,
        "options": dict(options),
    }


def _simulated(
    name: str,
    seed: int,
    n: int,
    family: str,
    options: Options,
    *,
    columns: int = len(_COVARIATES),
    extra: str = "none",
    coarse: bool = False,
    **awkward: Any,
) -> Values:
    """``extra`` adds the constant column that tmle passes, a copy of another column, or factors.

    "factors" are common enough for a regression; "levels" are those of ``_awkward_factors``.
    ``coarse`` rounds a continuous outcome to whole numbers, so that many cuts tie.
    """
    data = cohort(seed, n + _NEW_ROWS, **awkward)
    x = data[list(_COVARIATES[:columns])].astype(float)
    y = data["y"] if family == "binomial" else data["score"] + np.abs(data["z"]) * data["treat"]
    is_constant_or_copy = extra in ("constant", "copy")
    if is_constant_or_copy:
        x.insert(0, "extra", 1.0 if extra == "constant" else 2 * x["treat"])
    inputs = _inputs(name, y.round() if coarse else y, x, family, options, data["w"])
    if is_constant_or_copy:
        inputs["newx"] = inputs["newx"].assign(extra=0.0)
    if extra == "factors":
        bands = 3 * data["z"].to_numpy().argsort(kind="stable").argsort() // len(data)
        for label, codes in (("band", bands), ("turn", np.arange(len(data)) % 3)):
            factor = pd.Categorical.from_codes(codes, ["b", "c", "a"])
            inputs["x"].insert(1, label, factor[_NEW_ROWS:])
            inputs["newx"].insert(1, label, factor[:_NEW_ROWS])
    if extra == "levels":
        for place, (label, factor) in enumerate(_awkward_factors(data, seed).items()):
            # R's regression forest fails on an ordered factor.
            if (label, name, family) != ("grade", *_FOREST, "gaussian"):
                inputs["x"].insert(min(place, 2), label, factor[_NEW_ROWS:])
                inputs["newx"].insert(min(place, 2), label, factor[:_NEW_ROWS])
    if extra == "levels" and name == "SL.rpart":
        # New combinations of values reach nodes that never saw their level.
        shifts = enumerate(inputs["x"].items())
        inputs["newx"] = pd.DataFrame({key: x.array[np.roll(x.index, j)] for j, (key, x) in shifts})
    return inputs | {"seed": seed}


def _awkward_factors(data: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Factors that go with the outcomes and each other, in an order that depends on the seed.

    ``town`` has 9 to 14 levels, some rare and one only among the new rows; ``grade`` is ordered.
    """
    random = np.random.RandomState(seed ^ 2)
    signal = data["score"].to_numpy() + 2 * data["y"].to_numpy()

    def graded(count: int, noise: float) -> Any:
        noisy = signal + noise * random.normal(size=len(data))
        return count * (noisy.argsort(kind="stable").argsort() / len(data)) ** 1.5 // 1

    count = 8 + seed % 6
    town = random.permutation(count)[graded(count, 1.5).astype(int)]
    town[:2] = count
    coded = {
        "town": (town, count + 1),
        "grade": (graded(7, 1.5), 7),
        "ward": (1 + graded(4, 1.0), 5),
        "sex": (graded(2, 3.0), 2),
    }
    factors: dict[str, Any] = {"lone": graded(2, 3.0) == 1}
    for label, (codes, size) in coded.items():
        levels = list(ascii_lowercase[:size])
        factors[label] = pd.Categorical.from_codes(codes.astype(int), levels, label == "grade")
    return {label: factors[label] for label in random.permutation(list(factors)).tolist()}


def _strategy(
    names: Sequence[str],
    options: st.SearchStrategy[Options] | None = None,
    rows: tuple[int, int] = (50, 130),
    weightings: Sequence[str] = (*WEIGHTINGS, "zeros"),
    extras: Sequence[str] = _EXTRAS,
) -> st.SearchStrategy[Values]:
    return st.builds(
        _simulated,
        st.sampled_from(names),
        seeds(),
        st.integers(*rows),
        st.sampled_from(FAMILIES),
        st.just({}) if options is None else options,
        columns=st.integers(2, len(_COVARIATES)),
        extra=st.sampled_from(extras),
        coarse=st.booleans(),
        scaling=st.sampled_from(list(SCALINGS)),
        ties=st.booleans(),
        weighting=st.sampled_from(weightings),
    )


def _cases(names: Sequence[str], options: Options, *more: Callable[[], Case]) -> list[Case]:
    births = datasets.load("birthwt").sample(frac=1, random_state=np.random.RandomState(1))
    mothers = births[["age", "lwt", "smoke", "ptl", "ht", "ui"]]
    air = datasets.load("airquality").dropna()
    cases = [make() for make in more]
    for name in names:
        inputs = {
            "birthwt": _inputs(name, births["low"], mothers, "binomial", options),
            "ozone": _inputs(name, air["Ozone"], air.iloc[:, 1:5], "gaussian", options, air["Day"]),
            "weighted": _simulated(
                name, 3, 120, "binomial", options, extra="constant", weighting="skewed"
            ),
        }
        suffix = f"-{name}" if len(names) > 1 else ""
        cases += [Case(label + suffix, values) for label, values in inputs.items()]
    return cases


def _varied(id: str, name: str, family: str, **options: Any) -> Callable[[], Case]:
    return lambda: Case(id, _simulated(name, 5, 150, family, options))


def _proportions(name: str) -> Callable[[], Case]:
    def make() -> Case:
        inputs = _simulated(name, 8, 90, "gaussian", {})
        return Case(
            "proportions", {**inputs, "y": 1 / (1 + 9 ** -inputs["y"]), "family": "binomial"}
        )

    return make


def _light_weights() -> Case:
    inputs = _simulated("SL.rpart", 2, 100, "binomial", {})
    return Case("weights-sum-to-one", {**inputs, "weights": inputs["weights"] / 100})


def _diverging() -> Case:
    return Case(
        "diverging", _simulated("SL.glm.interaction", 46, 50, "binomial", {}, weighting="skewed")
    )


def _knife_edge() -> Case:
    awkward: Options = {"columns": 2, "scaling": "year", "ties": True, "weighting": "zeros"}
    return Case("knife-edge", _simulated("SL.gam", 4908187, 50, "gaussian", {}, **awkward))


def _copied_column() -> Case:
    return Case("copied-column", _simulated("SL.glmnet", 53, 50, "gaussian", {}, extra="copy"))


def _with_factors(name: str, **options: Any) -> Case:
    return Case(
        "factors", _simulated(name, 1, 150, "gaussian", options, columns=2, extra="factors")
    )


def _with_levels(name: str, options: Options, *variants: tuple[int, str, str]) -> list[Maker]:
    """A case of ``_awkward_factors`` for each seed, family and weighting."""

    def make(seed: int, family: str, weighting: str) -> Case:
        shape: Options = {"columns": 2, "extra": "levels", "weighting": weighting}
        inputs = _simulated(name, seed, 100, family, options, **shape)
        return Case(f"levels-{family}-{seed}", inputs)

    return [partial(make, *variant) for variant in variants]


def _recoded(id: str, name: str, recode: Callable[[pd.Series], pd.Series], **options: Any) -> Maker:
    """The case of ``_with_factors``, with its factor ``band`` in another form."""

    def make() -> Case:
        inputs = _simulated(name, 1, 60, "gaussian", options, columns=2, extra="factors")
        frames = {
            key: inputs[key].assign(band=recode(inputs[key]["band"])) for key in ("x", "newx")
        }
        return Case(id, {**inputs, **frames})

    return make


def _one_new_level(band: pd.Series) -> pd.Series:
    is_new = (band.index == 0) & (len(band) == _NEW_ROWS)
    return band.cat.add_categories("d").mask(is_new, "d")


def _one_word_among_new_rows(band: pd.Series) -> pd.Series:
    return pd.Series(["c"] * _NEW_ROWS) if len(band) == _NEW_ROWS else band.astype(str)


def _first_factor_is_binary(inputs: Values, _outputs: Values) -> bool:
    factors = inputs["x"].select_dtypes(["category", "bool"])
    return factors.shape[1] > 0 and factors.iloc[:, 0].nunique() == 2


def _few_values() -> Case:
    """Nodes of one value have no gainful cut, which is where R's forest takes in stray rows."""
    return Case("few-values", _simulated(*_FOREST, 6, 150, "gaussian", {"ntree": 200}, coarse=True))


def _fit(
    name: str, y: Any, x: Any, newx: Any, family: Any, weights: Any, seed: Any, options: Options
) -> Any:
    chosen = pi.learner(name, **(options or {}))
    return pi.fit_learner(chosen, y, x, newx=newx, family=family, obsweights=weights, seed=seed)


def _run(more: Callable[[Any, pd.DataFrame], Values] | None, seed: int, **inputs: Any) -> Values:
    stream = pi.RStream(int(seed))
    fit = _fit(seed=stream, **inputs)
    outputs = {"predictions": fit.predictions, "next_uniform": stream.runif(1)}
    return outputs | (dict(more(fit, inputs["x"])) if more else {})


def _later(fit: Any, x: pd.DataFrame) -> Values:
    return {"later": fit.predict(x.head(10))}


def _lasso_parts(fit: Any, x: pd.DataFrame) -> Values:
    lasso = fit.model
    effects = lasso.coefficients * lasso.coding(fit.features.matrix(x)).std(axis=0, ddof=1)
    return {"penalty": lasso.penalty, "least_risk": lasso.risks.min(), "effects": effects}


def _run_chains(seed: int, chains: int, **inputs: Any) -> Values:
    stream = pi.RStream(int(seed))
    each = [_fit(seed=stream, **inputs).predictions for _ in range(int(chains))]
    return {"predictions": np.mean(each, axis=0)}


def _timed(name: str, family: str, n: int, **options: Any) -> Values:
    """n rows to train on, and a quarter as many to predict for."""
    inputs = _simulated(name, 1, n, family, options)
    return {**inputs, "newx": _simulated(name, 2, n // 4, family, options)["x"]}


def _benchmarks(names: Sequence[str], large: int, **options: Any) -> list[Benchmark]:
    return [
        Benchmark(
            partial(_timed, name, family, **options),
            (800, large),
            label=f"{name} {family}",
            python=partial(_run, None),
            r=tool("run_learner", "learners.R"),
        )
        for name in names
        for family in FAMILIES
    ]


def _near(digits: float, reason: str) -> Close:
    return Close(digits, reason=reason, scale=lambda r: r["spread"])


def _unsteady(beyond: float) -> dict[str, Callable[[Values, Values], bool]]:
    return {"unsteady-in-r": lambda _, r: bool(r["wobble"] > beyond * r["spread"])}


_CONDITIONS = {
    "advice": Condition(
        r="non-integer #successes|rank-deficient|fitted probabilities numerically|did not converge"
        "|five or fewer unique|dangerous ground|grouped=FALSE enforced|Convergence for"
        "|ignored for test data",
        one_sided="a learner is judged by its cross-validated risk, so the port's never warn",
    ),
}
_ROUNDING = _near(1e-8, "the same steps, so only rounding differs")
_STREAM = {"next_uniform": Exact("the stream must stand where R's does")}


def _pair(
    label: str,
    names: Sequence[str],
    tolerances: Mapping[str, Any],
    package: str,
    *,
    r: str = "run_learner",
    outputs: Callable[[Any, pd.DataFrame], Values] | None = None,
    **details: Any,
) -> Pair:
    return Pair(
        f"learner/{label}",
        partial(_run, outputs),
        tool(r, "learners.R"),
        {**tolerances, **_STREAM},
        packages=["SuperLearner", package],
        conditions=_CONDITIONS,
        context=["spread", "wobble"] if r == "run_nudged" else ["spread"],
        recorded_examples=4,
        r_call=f"{names[-1]}(y, x, x, binomial(), obsWeights = w)",
        python_call=f'pi.fit_learner("{names[-1]}", y, x, family="binomial", obsweights=w)',
        **details,
    )


def _optional(**choices: Sequence[Any]) -> st.SearchStrategy[Options]:
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


_GLM = ("SL.mean", "SL.glm", "SL.glm.interaction")
_STEP = ("SL.step", "SL.step.interaction")
_GAM, _RPART, _FOREST, _LASSO = ("SL.gam",), ("SL.rpart",), ("SL.randomForest",), ("SL.glmnet",)
_BART = ("tmle.SL.dbarts2", "tmle.SL.dbarts.k.5")
_SHORT_CHAINS = {"ntree": 20, "ndpost": 150, "nskip": 50}
_CHAINS = {"chains": 12}


def _chain_error(r: Values) -> Any:
    """A row's own spread is estimated from few chains, so the typical row's is its floor."""
    between = np.asarray(r["between"])
    return np.maximum(between, np.sqrt(np.mean(between**2))) * np.sqrt(2 / r["chains"])


def _bart_cases() -> list[Case]:
    mislabelled = {**_simulated(_BART[0], 4, 80, "binomial", _SHORT_CHAINS), "family": "gaussian"}
    eventless = {**mislabelled, "y": 0 * mislabelled["y"], "family": "binomial"}
    cases = [*_cases(_BART, {"ndpost": 100}), Case("binary-as-gaussian", mislabelled)]
    cases += [make() for make in _with_levels(_BART[0], _SHORT_CHAINS, (1, "gaussian", "unit"))]
    cases.append(Case("defaults", _simulated(_BART[0], 7, 60, "binomial", {})))
    cases.append(Case("no-events", {**eventless, "options": {**_SHORT_CHAINS, "sigest": 0.1}}))
    return [Case(case.id, {**case.inputs, **_CHAINS}) for case in cases]


def _chain_benchmarks() -> list[Benchmark]:
    def inputs(family: str, n: int) -> Values:
        return {**_timed(_BART[0], family, n, ndpost=100), "chains": 6}

    return [Benchmark(partial(inputs, family), (200, 2_000), label=family) for family in FAMILIES]


PAIRS = [
    _pair(
        "glm",
        _GLM,
        {"predictions": _ROUNDING},
        "stats",
        r="run_nudged",
        situations=_unsteady(1e-9),
        cases=partial(
            _cases,
            _GLM,
            {},
            _proportions("SL.glm"),
            _diverging,
            _recoded("new-level", "SL.glm", _one_new_level),
            _recoded("ordered", _GLM[2], lambda band: band.cat.as_ordered()),
        ),
        strategy=_strategy(_GLM, extras=(*_EXTRAS, "factors")),
        benchmarks=_benchmarks(_GLM[1:], 50_000),
    ),
    _pair(
        "step",
        _STEP,
        {"predictions": _ROUNDING},
        "stats",
        cases=partial(
            _cases, _STEP, {}, _proportions("SL.step.interaction"), partial(_with_factors, _STEP[1])
        ),
        strategy=_strategy(_STEP, _optional(k=[1.0, 4.0]), extras=(*_EXTRAS, "factors")),
        benchmarks=_benchmarks(_STEP, 8_000),
    ),
    _pair(
        "gam",
        _GAM,
        {"predictions": _near(1e-5, "the search for each penalty amplifies rounding in a trace")},
        "gam",
        r="run_nudged",
        situations=_unsteady(1e-6),
        cases=partial(
            _cases, _GAM, {}, _varied("four-df", *_GAM, "gaussian", deg_gam=4), _knife_edge
        ),
        strategy=_strategy(_GAM, _optional(deg_gam=[3.0], cts_num=[6, 200])),
        benchmarks=_benchmarks(_GAM, 20_000),
    ),
    _pair(
        "rpart",
        _RPART,
        {"predictions": _ROUNDING},
        "rpart",
        cases=partial(
            _cases,
            _RPART,
            {},
            _light_weights,
            partial(_with_factors, *_RPART),
            _recoded("text", *_RPART, lambda band: band.astype(str), minsplit=5),
            _varied("deep", *_RPART, "binomial", cp=0, minsplit=4),
            *_with_levels(
                *_RPART,
                {"cp": 0, "minsplit": 5},
                (1, "binomial", "unit"),
                (2, "gaussian", "zeros"),
                (3, "binomial", "zeros"),
                (4, "gaussian", "fractions"),
            ),
        ),
        strategy=_strategy(
            _RPART,
            _optional(cp=[0, 0.003, 0.05], minsplit=[3, 10], minbucket=[1, 4], maxdepth=[3]),
            extras=(*_EXTRAS, "levels"),
        ),
        benchmarks=_benchmarks(_RPART, 50_000),
    ),
    _pair(
        "randomForest",
        _FOREST,
        {"predictions": _ROUNDING, "later": _ROUNDING},
        "randomForest",
        r="run_forest",
        outputs=_later,
        cases=partial(
            _cases,
            _FOREST,
            {},
            _few_values,
            partial(_with_factors, *_FOREST, ntree=200),
            *_with_levels(
                *_FOREST,
                {"ntree": 40},
                (1, "binomial", "unit"),
                (2, "binomial", "unit"),
                (3, "gaussian", "unit"),
            ),
            _recoded("ordered", *_FOREST, lambda band: band.cat.as_ordered(), ntree=20),
            _recoded("text", *_FOREST, lambda band: band.astype(str), ntree=20),
            _recoded("text-lacking-a-level", *_FOREST, _one_word_among_new_rows, ntree=20),
        ),
        strategy=_strategy(
            _FOREST,
            _optional(mtry=[1, 2], nodesize=[1, 3, 10]).map(lambda chosen: {"ntree": 25, **chosen}),
            rows=(15, 130),
            extras=(*_EXTRAS, "levels"),
        ),
        benchmarks=_benchmarks(_FOREST, 8_000, ntree=100),
    ),
    _pair(
        "glmnet",
        _LASSO,
        {"[pel]*": _near(1e-8, "the same coordinate updates and stops, so only rounding differs")},
        "glmnet",
        r="run_lasso",
        outputs=_lasso_parts,
        situations={"the first factor has two levels": _first_factor_is_binary},
        cases=partial(
            _cases,
            _LASSO,
            {},
            _varied("net", *_LASSO, "binomial", alpha=0.5),
            _copied_column,
            *_with_levels(
                *_LASSO,
                {},
                (1, "binomial", "unit"),
                (2, "gaussian", "counts"),
                (3, "binomial", "unit"),
            ),
        ),
        strategy=_strategy(
            _LASSO,
            _optional(alpha=[0.0, 0.3], nfolds=[4, 25], nlambda=[20], usemin=[False]),
            extras=("none", "constant", "levels"),
        ),
        benchmarks=_benchmarks(_LASSO, 20_000),
    ),
    Pair(
        "learner/dbarts",
        _run_chains,
        tool("run_chains", "learners.R"),
        {
            "predictions": MonteCarlo(
                6, reason="other draws from the same chain", std_error=_chain_error
            )
        },
        cases=_bart_cases,
        strategy=_strategy(_BART, st.just(_SHORT_CHAINS), (30, 80), WEIGHTINGS).map(
            lambda inputs: {**inputs, **_CHAINS}
        ),
        recorded_examples=4,
        packages=["tmle", "dbarts"],
        conditions=_CONDITIONS,
        benchmarks=_chain_benchmarks(),
        context=["between", "chains"],
        r_call="tmle.SL.dbarts2(y, x, x, binomial(), obsWeights = w)",
        python_call='pi.fit_learner("tmle.SL.dbarts2", y, x, family="binomial", obsweights=w)',
    ),
]
