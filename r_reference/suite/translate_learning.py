"""Translations of tmle and SuperLearner."""

from __future__ import annotations

from typing import Any

import pandas as pd

from r_reference import Close
from r_reference.pairs import RFunction, Values
from r_reference.suite.common import tool
from r_reference.suite.translating import SAME_STEPS, Arguments, function, keywords, method
from r_reference.translations import Invoke, Translation

_WRAPPERS = [
    f"SL.{name}" for name in ("mean", "glm", "step", "gam", "rpart", "randomForest", "glmnet")
]
_SAME_FITS = Close(1e-8, 1e-8, reason="the same fits, so only rounding differs")


def _r(name: str) -> RFunction:
    return tool(name, "tmle.R", "translate_learning.R")


def _tmle(arguments: Arguments) -> Invoke:
    arguments.setdefault("A", None)
    return function("tmle", "Y", "A", "W", unused=("verbose",), like_r=True)(arguments)


def _effects(fit: Any) -> Values:
    found = fit.estimates
    return {
        name: pd.Series(getattr(found, name), found.names) for name in ("estimate", "std_error")
    }


def _super_learner(arguments: Arguments) -> Invoke:
    if arguments.get("cvControl"):
        arguments["cvControl"] = keywords(arguments["cvControl"])
    return function("super_learner", "Y", "X", unused=("verbose",), like_r=True)(arguments)


def _ensemble(fit: Any) -> Values:
    return {
        "coef": fit.coef,
        "cv_risk": fit.cv_risk,
        "predictions": fit.sl_predict,
        "library_predict": fit.library_predict.to_numpy(),
    }


TRANSLATIONS = [
    Translation(
        "tmle::tmle",
        _tmle,
        _r("tmle_outputs"),
        _effects,
        {
            "estimate": Close(1e-8, reason=SAME_STEPS, scale=lambda r: r["std_error"]),
            "std_error": Close(1e-8, reason=SAME_STEPS),
        },
        r_inputs="tmle_inputs",
        random=True,
    ),
    Translation(
        "SuperLearner::SuperLearner",
        _super_learner,
        _r("ensemble_outputs"),
        _ensemble,
        {"*": _SAME_FITS},
        r_inputs="ensemble_inputs",
        pages=[f"SuperLearner/{topic}" for topic in ("SuperLearner", *_WRAPPERS)],
        random=True,
    ),
    Translation(
        "stats::predict",
        method("predict", "object", "onlySL", "X", "Y"),
        _r("ensemble_prediction_outputs"),
        lambda found: {"predictions": found},
        {"predictions": _SAME_FITS},
        on="SuperLearner",
        pages=["SuperLearner/predict.SuperLearner"],
    ),
]
