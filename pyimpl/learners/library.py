"""The learners by R's names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, UnsupportedError
from pyimpl.learners.foreign import fit_estimator
from pyimpl.learners.interface import Draws, Learner

_Check = Callable[[Any, str], Any]


@dataclass(frozen=True)
class _Entry:
    """Where a learner lives, so that only those in use are imported, and what it lets one set."""

    module: str
    function: str
    options: Mapping[str, _Check] = field(default_factory=dict)
    preset: Mapping[str, Any] = field(default_factory=dict)
    draws: Draws = "nothing"


_STEP: dict[str, _Check] = {"k": partial(checks.number, low=0)}
_GAM: dict[str, _Check] = {"deg_gam": partial(checks.number, low=1), "cts_num": checks.count}
_RPART: dict[str, _Check] = {
    "cp": partial(checks.number, low=0),
    "minsplit": checks.count,
    "minbucket": checks.count,
    "maxdepth": partial(checks.count, maximum=30),
    "like_r": checks.flag,
}
_FOREST: dict[str, _Check] = dict.fromkeys(["ntree", "mtry", "nodesize"], checks.count)
_LASSO: dict[str, _Check] = {
    "alpha": partial(checks.probability, strict=False),
    "nfolds": partial(checks.count, minimum=3),
    "nlambda": partial(checks.count, minimum=3, maximum=10_000),
    "usemin": checks.flag,
}
_BART: dict[str, _Check] = {
    "ntree": checks.count,
    "ndpost": checks.count,
    "nskip": partial(checks.count, minimum=0),
    "k": checks.positive,
    "power": checks.positive,
    "base": checks.probability,
    "sigest": checks.positive,
    "sigdf": checks.positive,
    "sigquant": checks.probability,
    "like_r": checks.flag,
}
_ENTRIES = {
    "SL.mean": _Entry("linear", "fit_mean"),
    "SL.glm": _Entry("linear", "fit_glm", preset={"products": False}),
    "SL.glm.interaction": _Entry("linear", "fit_glm", preset={"products": True}),
    "SL.step": _Entry("linear", "fit_step", _STEP, {"products": False}),
    "SL.step.interaction": _Entry("linear", "fit_step", _STEP, {"products": True}),
    "SL.gam": _Entry("additive", "fit_additive", _GAM),
    "SL.rpart": _Entry("cart", "fit_tree", _RPART),
    "SL.randomForest": _Entry("forest", "fit_forest", _FOREST, draws="as R"),
    "SL.glmnet": _Entry("lasso", "fit_lasso", _LASSO, draws="as R"),
    "tmle.SL.dbarts2": _Entry("bart", "fit_bart", _BART, {"k": 2.0}, "its own"),
    "tmle.SL.dbarts.k.5": _Entry("bart", "fit_bart", _BART, {"k": 0.5}, "its own"),
}
NAMES = tuple(_ENTRIES)


def learner(name: str, **options: Any) -> Learner:
    """One of R's Super Learner wrappers, with other settings than its defaults.

    Options are the wrapper's arguments, lower-cased and with underscores for dots. In R this is
    ``function(...) SL.randomForest(..., ntree = 50)``.

    >>> learner("SL.randomForest", ntree=50).name
    'SL.randomForest(ntree=50)'
    """
    entry = _ENTRIES[checks.choice(name, "learner", NAMES)]
    if unknown := [key for key in options if key not in entry.options]:
        raise UnsupportedError(
            f"{name} has no option {unknown[0]!r}; it takes {', '.join(entry.options) or 'none'}"
        )
    checked = {key: entry.options[key](value, key) for key, value in options.items()}
    module = import_module(f"pyimpl.learners.{entry.module}")
    fit = partial(getattr(module, entry.function), **{**entry.preset, **checked})
    settings = ", ".join(f"{key}={value}" for key, value in options.items())
    label = f"{name}({settings})" if options else name
    return Learner(label, fit, entry.draws, getattr(module, "draws_alone", None))


def as_learner(value: Any, *, like_r: bool = False) -> Learner:
    """A learner from R's name for it or from a scikit-learn estimator; or the learner itself."""
    if isinstance(value, Learner):
        return value
    if isinstance(value, str):
        if like_r and value in _ENTRIES and "like_r" in _ENTRIES[value].options:
            return replace(learner(value, like_r=True), name=value)
        return learner(value)
    if isinstance(value, type) or not all(hasattr(value, name) for name in ("fit", "get_params")):
        raise ArgumentError(
            "a learner is one of R's names, such as 'SL.glm', or an instance of a scikit-learn "
            f"estimator; got {value!r}"
        )
    return Learner(type(value).__name__, partial(fit_estimator, value))
