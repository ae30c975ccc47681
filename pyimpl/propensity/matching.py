"""``matchit``: reads the arguments, measures the distances and calls one matching method."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.matrix import Design
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Floats, frozen
from pyimpl.propensity import scores
from pyimpl.propensity.calipers import Calipers, read_calipers
from pyimpl.propensity.coordinates import METRICS
from pyimpl.propensity.covariates import Variables, one_sided, variables_of
from pyimpl.propensity.nearest import match_nearest
from pyimpl.propensity.optimal import match_optimal
from pyimpl.propensity.problem import Grouping, Problem, weights_of
from pyimpl.propensity.samples import MatchedSample
from pyimpl.propensity.sorting import Flags
from pyimpl.propensity.strata import match_cem, match_exact
from pyimpl.propensity.subclasses import match_subclass
from pyimpl.rng.stream import Seed

_METHODS: dict[str | None, Callable[..., Grouping]] = {
    "nearest": match_nearest,
    "optimal": match_optimal,
    "subclass": match_subclass,
    "exact": match_exact,
    "cem": match_cem,
    None: lambda problem: Grouping(None),
}
_R_ONLY_METHODS = ("full", "genetic", "cardinality", "quick")
_R_ONLY_DISTANCES = (
    "gam", "gbm", "lasso", "ridge", "elasticnet", "rpart", "randomforest", "nnet", "cbps", "bart",
)  # fmt: skip


def matchit(
    formula: str,
    data: Any,
    *,
    method: str | None = "nearest",
    distance: Any = "glm",
    link: str = "logit",
    estimand: str = "ATT",
    exact: str | Sequence[str] | None = None,
    mahvars: str | Sequence[str] | None = None,
    antiexact: str | Sequence[str] | None = None,
    discard: Any = "none",
    reestimate: bool = False,
    s_weights: Any = None,
    replace: bool = False,
    reuse_max: int | None = None,
    m_order: str | None = None,
    caliper: float | Mapping[str, float] | None = None,
    std_caliper: bool | Sequence[bool] = True,
    ratio: float = 1,
    min_controls: int | None = None,
    max_controls: int | None = None,
    subclass: int | Sequence[float] = 6,
    min_n: int = 1,
    cutpoints: Any = "sturges",
    grouping: Mapping[str, Sequence[Any]] | None = None,
    k2k: bool = False,
    k2k_method: str | None = "mahalanobis",
    normalize: bool = True,
    seed: Seed = None,
    like_r: bool = False,
    **others: Any,
) -> MatchedSample:
    """Match treated units and controls on ``treatment ~ covariates``; R's ``MatchIt::matchit``.

    Ho, Imai, King and Stuart (2011), "MatchIt: nonparametric preprocessing for parametric causal
    inference". For the ATT, a control weighs Σ 1/k over its sets of k controls each. An argument
    that the method does not use raises.

    Args:
        method: nearest, optimal, subclass, exact, cem, or None to only assess balance.
        distance: glm, mahalanobis, robust_mahalanobis, scaled_euclidean or euclidean; or a score
            per row; or a matrix, treated by control or all by all.
        link: logit, probit, cloglog or log; ``linear.logit`` and the like use the link's scale.
        estimand: ATT or ATC; subclass, exact and cem also take ATE.
        exact, antiexact: Variables that partners must share, or differ in: names, or ``"~ a + b"``.
        mahvars: Match on these variables' Mahalanobis distance; the score then serves the caliper.
        discard: treated, control or both, for units beyond the other group's scores; or a flag
            per row. With ``reestimate``, the model is refitted without them.
        s_weights: Sampling weights, for the model, the scaling, the summary and effects.
        replace, reuse_max: Let a control be used again, without limit or so many times.
        m_order: Who chooses first: largest, smallest, data, random (from ``seed``), closest or
            farthest.
        caliper: The largest difference in score; or by name, ``{"": 0.1, "age": 2}``, where ``""``
            is the score. In SDs unless ``std_caliper`` says not. A negative one is a minimum.
        ratio, min_controls, max_controls: Controls per unit; with limits, on average.
        subclass, min_n: The number of subclasses, or the quantiles between them; and the fewest
            units of each group in each.
        cutpoints, grouping: For cem, how numbers are binned and which levels are merged.
        k2k, k2k_method: For cem, pair units off within strata by this distance.
        normalize: Scale each group's positive weights to a mean of 1.
        like_r: Repeat the slips of MatchIt that the manual lists.

    >>> from pyimpl.datasets import load
    >>> matched = matchit("treat ~ age + educ + race + re74", load("lalonde"), caliper=0.2)
    >>> matched.summary().nn.loc["Matched"].tolist()
    [117.0, 117.0]
    """
    arguments = locals()
    checks.no_others("matchit", others)
    method = checks.choice(method, "method", _METHODS, r_only=_R_ONLY_METHODS)
    given = {
        name: arguments[name]
        for name, default in _DEFAULTS.items()
        if arguments[name] is not default and not _is_default(arguments[name], default)
    }
    _refuse_unused(given, method, distance)
    estimands = ("ATT", "ATC") if method in ("nearest", "optimal") else ("ATT", "ATC", "ATE")
    estimand = checks.choice(str(estimand).upper(), "estimand", estimands)
    like_r = checks.flag(like_r, "like_r")

    design, treated = scores.read_treatment(formula, data)
    sampling = scores.read_sampling_weights(s_weights, design.data, treated)
    score, metric, table, fitted = None, None, None, None
    if isinstance(distance, str):
        checks.choice(distance, "distance", ("glm", *METRICS), r_only=_R_ONLY_DISTANCES)
        metric = distance if distance in METRICS else None
        if distance == "glm" and method not in ("exact", "cem"):
            links = scores.LINKS + scores.LINEAR_LINKS
            checks.choice(link, "link", links, r_only=("cauchit", "linear.cauchit"))
            fitted = scores.fit_scores(design, link, sampling, like_r)
            score = fitted.values
    elif len(checks.shape(distance, "distance")) == 2:
        table = _read_table(distance, treated, design.data.index)
    elif distance is not None or method is not None:
        score = frames.numeric(distance, "distance", design.data)
    discarded = scores.find_discarded(discard, score, treated, design)
    if discarded[treated].all() or discarded[~treated].all():
        raise DataError("no units were matched: discard leaves no treated units, or no controls")
    if checks.flag(reestimate, "reestimate") and fitted and discarded.any():
        fitted = scores.refit_scores(design, fitted, ~discarded, link, sampling, like_r)
        score = fitted.values

    problem = Problem(
        design, variables_of(design), treated, estimand, score, metric, table, discarded,
        sampling, seed, like_r,
    )  # fmt: skip
    options = {name: value for name, value in given.items() if name in _options_of(method)}
    calipers = read_calipers(caliper, std_caliper, problem)
    variables = _resolve(options, calipers, problem)
    found = _METHODS[method](problem, **options)
    weights = weights_of(found, problem)
    for arm in (treated, ~treated) if checks.flag(normalize, "normalize") else ():
        own = weights * arm
        np.divide(np.count_nonzero(own) * weights, own.sum(), out=weights, where=arm)

    return MatchedSample(
        data=design.data,
        treatment=scores.treatment_name(design),
        treat=frozen(treated, np.int64),
        method=method,
        estimand=estimand,
        weights=frozen(weights),
        s_weights=_frozen(sampling),
        distance=_frozen(score),
        model=fitted.model if fitted else None,
        discarded=frozen(discarded, bool),
        variables=variables,
        like_r=like_r,
        match_matrix=_frozen(found.matches),
        sets=_frozen(found.sets),
        caliper=calipers.widths,
        q_cut=_frozen(found.q_cut),
    )


_DEFAULTS: dict[str, Any] = dict(matchit.__kwdefaults__ or {})
_ALWAYS_USED = {"method", "estimand", "s_weights", "normalize", "seed", "like_r"}


def _options_of(method: str | None) -> Mapping[str, Any]:
    return _METHODS[method].__kwdefaults__ or {}


def _is_default(value: object, default: object) -> bool:
    return np.isscalar(value) and value == default


def _refuse_unused(given: Mapping[str, Any], method: str | None, distance: Any) -> None:
    used = _ALWAYS_USED | set(_options_of(method))
    if method not in ("exact", "cem"):
        used |= {"distance", "discard", "link", "reestimate"}
    if method == "nearest":
        used.add("std_caliper")
    if unused := [name for name in given if name not in used]:
        raise ArgumentError(f"method={method!r} does not use {', '.join(unused)}")
    if "distance" in given:
        pointless = [
            "link",
            "reestimate",
            *(["mahvars"] if len(checks.shape(distance, "distance")) != 1 else []),
        ]
        if unused := [name for name in pointless if name in given]:
            raise ArgumentError(f"{', '.join(unused)} is for a score, as from distance='glm'")


def _resolve(options: dict[str, Any], calipers: Calipers, problem: Problem) -> Variables:
    """Evaluate the options that name variables, in place, and gather all such variables."""
    designs: dict[str, Design] = {
        name: one_sided(options[name], name, problem.design.data)
        for name in ("exact", "mahvars", "antiexact")
        if name in options
    }
    named = {name: variables_of(design) for name, design in designs.items()}
    options.update(named)
    if "mahvars" in options:
        options["mahvars"] = designs["mahvars"]
    if "caliper" in options:
        options["caliper"] = calipers
    variables = dict(problem.variables)
    limited = {name: frozen(values) for name, values in calipers.values.items()}
    for more in (named.get("exact"), named.get("mahvars"), limited, named.get("antiexact")):
        variables |= {name: x for name, x in (more or {}).items() if name not in variables}
    return variables


def _read_table(distance: Any, treated: Flags, labels: pd.Index) -> Floats:
    table, n, n1 = np.asarray(distance), len(treated), int(treated.sum())
    if table.shape not in ((n, n), (n1, n - n1)):
        raise DataError(f"a distance matrix is {n1} by {n - n1}, or {n} by {n}; got {table.shape}")
    if isinstance(distance, pd.DataFrame):
        expected = [labels] * 2 if len(table) == n else [labels[treated], labels[~treated]]
        for given, own in zip(distance.axes, expected, strict=True):
            if not (given.equals(own) or given.equals(pd.RangeIndex(len(own)))) and {*given} == {
                *own
            }:
                raise DataError("the distance matrix has the data's row labels in another order")
    if table.dtype.kind not in "fiu" or not (table >= 0).all():
        raise DataError("a distance matrix holds numbers that are neither missing nor negative")
    return np.asarray(table[np.ix_(treated, ~treated)] if len(table) == n else table, float)


def _frozen(values: Any) -> Any:
    return None if values is None else frozen(values, values.dtype)
