"""Each learner against its Super Learner wrapper, so that a disagreement points to its cause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Exact, MonteCarlo, Pair
from r_reference.pairs import Values
from r_reference.strategies import WEIGHTINGS, seeds
from r_reference.suite import learner_inputs as given
from r_reference.suite.common import tool
from r_reference.suite.learner_inputs import EXTRAS, FAMILIES, Options
from r_reference.suite.tmle_timings import shaped_cohort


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
    inputs = given.simulated(name, 1, n, family, options)
    return {**inputs, "newx": given.simulated(name, 2, n // 4, family, options)["x"]}


def _shaped(name: str, family: str, shape: str, n: int, **options: Any) -> Values:
    data, covariates = shaped_cohort(shape, n)
    x, y = data[covariates], data["y" if family == "binomial" else "score"].to_numpy()
    return {
        **_timed(name, family, 20, **options),
        "y": y,
        "x": x,
        "newx": x[: n // 4],
        "weights": np.ones(n),
    }


def _by_scikit_learn(y: Any, x: Any, newx: Any, family: str, weights: Any, **_: Any) -> Values:
    from sklearn.linear_model import LinearRegression, LogisticRegression

    if family == "gaussian":
        return {"predictions": LinearRegression().fit(x, y, weights).predict(newx)}
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    return {"predictions": model.fit(x, y, weights).predict_proba(newx)[:, 1]}


def _benchmarks(
    names: Sequence[str], large: int, shapes: Mapping[str, int] | None = None, **options: Any
) -> list[Benchmark]:
    """Each learner in both families, and the first on data of other ``shapes`` and sizes."""
    timed = partial(Benchmark, python=partial(_run, None), r=tool("run_learner", "learners.R"))
    plain = [
        timed(
            partial(_timed, name, family, **options),
            (200, large),
            label=f"{name} {family}",
            peers={"scikit-learn": _by_scikit_learn} if name == "SL.glm" else {},
        )
        for name in names
        for family in FAMILIES
    ]
    return plain + [
        timed(
            partial(_shaped, names[0], FAMILIES[shape == "many levels"], shape, **options),
            (1000 if shape in ("wide", "many levels") else 200, size),
            label=shape,
        )
        for shape, size in (shapes or {}).items()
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
    mislabelled = {
        **given.simulated(_BART[0], 4, 80, "binomial", _SHORT_CHAINS),
        "family": "gaussian",
    }
    eventless = {**mislabelled, "y": 0 * mislabelled["y"], "family": "binomial"}
    cases = [*given.standard_cases(_BART, {"ndpost": 100}), Case("binary-as-gaussian", mislabelled)]
    cases += [
        make() for make in given.with_levels(_BART[0], _SHORT_CHAINS, (1, "gaussian", "unit"))
    ]
    priors = {**_SHORT_CHAINS, "k": 4.0, "power": 0.5, "base": 0.5, "sigdf": 40.0, "sigquant": 0.1}
    cases.append(given.varied("other-priors", _BART[0], "gaussian", {"n": 50}, **priors)())
    cases.append(Case("defaults", given.simulated(_BART[0], 7, 60, "binomial", {})))
    cases.append(Case("no-events", {**eventless, "options": {**_SHORT_CHAINS, "sigest": 0.1}}))
    return [Case(case.id, {**case.inputs, **_CHAINS}) for case in cases]


def _plain_chain(
    family: str, seed: int = 1, n: int = 70, columns: int = 2, **options: Any
) -> Values:
    chosen = {"ntree": 3, "ndpost": 100, "nskip": 10, **options}
    weighting = "zeros" if seed % 2 else "fractions"
    name = _BART[family == "binomial"]
    return given.simulated(name, seed, n, family, chosen, columns=columns, weighting=weighting)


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
            given.standard_cases,
            _GLM,
            {},
            given.proportions("SL.glm"),
            given.diverging,
            given.sparse_table,
            partial(given.empty_cell, _GLM[2]),
            given.recoded("new-level", "SL.glm", given.one_new_level),
            given.recoded("ordered", _GLM[2], lambda band: band.cat.as_ordered()),
        ),
        strategy=given.drawn(_GLM, extras=(*EXTRAS, "factors")),
        benchmarks=_benchmarks(_GLM[1:], 50_000, {"wide": 10_000, "many levels": 10_000}),
    ),
    _pair(
        "step",
        _STEP,
        {"predictions": _ROUNDING},
        "stats",
        cases=partial(
            given.standard_cases,
            _STEP,
            {},
            given.proportions("SL.step.interaction"),
            given.varied("lenient", _STEP[1], "binomial", {"n": 80}, k=0.7),
            partial(given.with_factors, _STEP[1]),
            partial(given.empty_cell, _STEP[1]),
        ),
        strategy=given.drawn(_STEP, _optional(k=[1.0, 4.0]), extras=(*EXTRAS, "factors")),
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
            given.standard_cases,
            _GAM,
            {},
            given.varied("four-df", *_GAM, "gaussian", deg_gam=4),
            given.varied("straight-age", *_GAM, "binomial", {"n": 70}, cts_num=50),
            given.many_values,
            given.knife_edge,
            partial(given.with_factors, *_GAM),
            given.recoded("five-levels", *_GAM, given.five_levels),
            given.recoded("five-ordered", *_GAM, given.five_ordered_levels_of_six),
            given.recoded("three-ordered", *_GAM, lambda band: band.cat.as_ordered()),
        ),
        strategy=given.drawn(_GAM, _optional(deg_gam=[3.0], cts_num=[6, 200])),
        benchmarks=_benchmarks(_GAM, 20_000, {"ties": 20_000}),
    ),
    _pair(
        "rpart",
        _RPART,
        {"predictions": _ROUNDING},
        "rpart",
        cases=partial(
            given.standard_cases,
            _RPART,
            {},
            given.light_weights,
            given.varied("shallow", *_RPART, "gaussian", {"n": 80}, minbucket=2, maxdepth=2),
            given.varied("pruned", *_RPART, "gaussian", {"coarse": True}, cp=0.015, minsplit=3),
            partial(given.with_factors, *_RPART),
            given.recoded("text", *_RPART, lambda band: band.astype(str), minsplit=5),
            given.varied("deep", *_RPART, "binomial", cp=0, minsplit=4),
            *given.with_levels(
                *_RPART,
                {"cp": 0, "minsplit": 5},
                (1, "binomial", "unit"),
                (2, "gaussian", "zeros"),
                (3, "binomial", "zeros"),
                (4, "gaussian", "fractions"),
            ),
        ),
        strategy=given.drawn(
            _RPART,
            _optional(cp=[0, 0.003, 0.05], minsplit=[3, 10], minbucket=[1, 4], maxdepth=[3]),
            extras=(*EXTRAS, "levels"),
        ),
        benchmarks=_benchmarks(
            _RPART, 50_000, {"wide": 10_000, "many levels": 50_000, "rare outcome": 50_000}
        ),
    ),
    _pair(
        "randomForest",
        _FOREST,
        {"predictions": _ROUNDING, "later": _ROUNDING},
        "randomForest",
        r="run_forest",
        outputs=_later,
        cases=partial(
            given.standard_cases,
            _FOREST,
            {},
            given.few_values,
            given.rare_class,
            given.varied(
                "large-leaves", *_FOREST, "binomial", {"n": 60}, ntree=20, mtry=4, nodesize=6
            ),
            partial(given.with_factors, *_FOREST, ntree=200),
            *given.with_levels(
                *_FOREST,
                {"ntree": 40},
                (1, "binomial", "unit"),
                (2, "binomial", "unit"),
                (3, "gaussian", "unit"),
            ),
            given.recoded("ordered", *_FOREST, lambda band: band.cat.as_ordered(), ntree=20),
            given.recoded("text", *_FOREST, lambda band: band.astype(str), ntree=20),
            given.recoded(
                "text-lacking-a-level", *_FOREST, given.one_word_among_new_rows, ntree=20
            ),
        ),
        strategy=given.drawn(
            _FOREST,
            _optional(mtry=[1, 2], nodesize=[1, 3, 10]).map(lambda chosen: {"ntree": 25, **chosen}),
            rows=(15, 130),
            extras=(*EXTRAS, "levels"),
        ),
        benchmarks=_benchmarks(_FOREST, 8_000, {"wide": 4_000, "ties": 8_000}, ntree=100),
    ),
    _pair(
        "glmnet",
        _LASSO,
        {"[pel]*": _near(1e-8, "the same coordinate updates and stops, so only rounding differs")},
        "glmnet",
        r="run_lasso",
        outputs=_lasso_parts,
        situations={"the first factor has two levels": given.first_factor_is_binary},
        cases=partial(
            given.standard_cases,
            _LASSO,
            {},
            given.varied("net", *_LASSO, "binomial", alpha=0.5),
            given.copied_column,
            given.beyond_strong_rule,
            given.varied("one-error", *_LASSO, "gaussian", {"weighting": "zeros"}, usemin=False),
            given.varied(
                "tiny-folds",
                *_LASSO,
                "binomial",
                {"n": 70, "weighting": "counts"},
                usemin=False,
                nfolds=25,
            ),
            given.varied("ridge", *_LASSO, "gaussian", {"n": 50}, alpha=0.0, nlambda=20, nfolds=4),
            *given.with_levels(
                *_LASSO,
                {},
                (1, "binomial", "unit"),
                (2, "gaussian", "counts"),
                (3, "binomial", "unit"),
            ),
        ),
        strategy=given.drawn(
            _LASSO,
            _optional(alpha=[0.0, 0.3], nfolds=[4, 25], nlambda=[20], usemin=[False]),
            extras=("none", "constant", "levels"),
        ),
        benchmarks=_benchmarks(_LASSO, 20_000, {"wide": 2_000, "many levels": 5_000}),
    ),
    Pair(
        "learner/bart-chain",
        partial(_run, None),
        tool("run_plain_chain", "bart_chain.R"),
        {"predictions": _near(1e-4, "the port's chain is in single precision"), **_STREAM},
        cases=lambda: {
            "gaussian": _plain_chain("gaussian"),
            "binomial": _plain_chain("binomial", 2, columns=4),
            "deep": _plain_chain("gaussian", 4, 140, ndpost=600, power=0.3, base=0.9, k=3.0),
            "one-column": _plain_chain("gaussian", 3, 60, 1, sigest=0.4, sigdf=9.0, sigquant=0.5),
        },
        strategy=st.builds(_plain_chain, st.sampled_from(FAMILIES), seeds(), st.integers(40, 80)),
        recorded_examples=0,
        context=["spread"],
        r_call="the port's sampler, written out in R",
        python_call='pi.fit_learner(pi.learner("tmle.SL.dbarts2", ntree=3), y, x, seed=1)',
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
        strategy=given.drawn(_BART, st.just(_SHORT_CHAINS), (30, 80), WEIGHTINGS).map(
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
