"""The port's side of the TMLE and Super Learner pairs, and the data that they share.

A case gives a frame, the names of its ``covariates``, the ``columns`` that fill arguments such as
``y`` and ``id``, the other ``options``, and a seed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

import pyimpl as pi
from r_reference.pairs import Case, Values
from r_reference.strategies import cohort

THREE = ["SL.glm", "SL.step", "SL.glm.interaction"]
SEVEN = [*THREE, "SL.step.interaction", "SL.gam", "SL.randomForest", "SL.rpart"]

_QUICK_LEARNERS: dict[str, tuple[str, dict[str, int]]] = {
    "SL.smallForest": ("SL.randomForest", {"ntree": 15}),
    "SL.shortBart": ("tmle.SL.dbarts2", {"ntree": 30, "ndpost": 150, "nskip": 50}),
}


def study(seed: int, n: int, *, unobserved: float = 0.0, **awkward: Any) -> pd.DataFrame:
    """A cohort with ``seen``, which depends on treatment and z, and an intermediate ``m``."""
    data = cohort(seed, n, **awkward)
    random = np.random.RandomState(seed ^ 1)
    risk = unobserved * (0.6 + 0.6 * data["treat"] + 0.3 * (data["z"] > 0))
    data["seen"] = (random.uniform(size=n) >= risk) * 1.0
    data["m"] = (random.uniform(size=n) < 0.4 + 0.2 * data["treat"]) * 1.0
    data.loc[data["seen"] == 0, ["y", "score", "count"]] = np.nan
    return data


def inputs(
    data: Any, covariates: Sequence[str], columns: Mapping[str, Any], seed: int = 1, **options: Any
) -> dict[str, Any]:
    """A case's inputs, with only the columns that it uses."""
    if isinstance(data, pd.DataFrame):
        used = dict.fromkeys([*covariates, *np.hstack(list(columns.values())).tolist()])
        data = data[list(used)]
    given = {"covariates": list(covariates), "columns": dict(columns), "options": options}
    return {"data": data, **given, "seed": seed}


def case(name: str, *arguments: Any, **options: Any) -> Case:
    return Case(name, inputs(*arguments, **options))


def libraries(library: Sequence[str]) -> dict[str, Any]:
    """One library for all three models."""
    return {f"{model}_sl_library": list(library) for model in ("q", "g", "g_delta")}


def _listed(values: Any) -> list[Any]:
    return np.atleast_1d(values).tolist()


def _entry(text: str) -> tuple[Any, ...]:
    name, *screens = text.split()
    if name not in _QUICK_LEARNERS:
        return name, *screens
    wrapper, settings = _QUICK_LEARNERS[name]
    return pi.learner(wrapper, **settings), *screens


def _arguments(data: pd.DataFrame, columns: Values, options: Values) -> dict[str, Any]:
    arguments = {
        key: data[name if isinstance(name, str) else _listed(name)] for key, name in columns.items()
    }
    for key, value in options.items():
        is_library = key.endswith("library")
        arguments[key] = [_entry(text) for text in _listed(value)] if is_library else value
    return arguments


def _as_r(like_r: bool) -> Values:
    """Nothing is passed for False, so that the default itself is checked."""
    return {"like_r": True} if like_r else {}


def fitted_tmle(
    data: pd.DataFrame, covariates: Any, columns: Values, options: Values, seed: Any, like_r: bool
) -> Any:
    arguments: dict[str, Any] = {"a": None} | _arguments(data, columns, options)
    w = data[_listed(covariates)]
    # Columns that bear an array's own names go in as an array.
    return pi.tmle(
        w=w.to_numpy() if _listed(covariates) == ["W1", "W2"] else w,
        **arguments,
        seed=seed,
        **_as_r(like_r),
    )


def _by_term(fit: Any, values: Any) -> dict[str, Any]:
    return dict(zip(fit.estimates.names, values, strict=True))


def _estimates(fit: Any) -> dict[str, Any]:
    return {
        "estimate": _by_term(fit, fit.estimates.estimate),
        "variance": _by_term(fit, fit.estimates.covariance.diagonal()),
    }


def tmle_estimates(like_r: bool = False, **given: Any) -> Values:
    """The call as a user makes it, down to the table."""
    fit = fitted_tmle(**given, like_r=like_r)
    fit.tidy()
    return _estimates(fit)


def tmle_in_full(seed: int, **given: Any) -> Values:
    stream = pi.RStream(int(seed))
    fit = fitted_tmle(**given, seed=stream, like_r=True)
    limits = ["conf_low", "conf_high"]
    found = {
        "limits": _by_term(fit, fit.tidy()[limits].to_numpy()),
        "qinit": fit.qinit.predictions[:4],
        "qstar": fit.qstar[:4],
        "g": fit.g.predictions[:4],
        "g_delta": fit.g_delta.predictions[:4],
        "epsilon": fit.epsilon,
        "retained": " ".join(fit.w_retained),
        "next_uniform": stream.runif(1)[0],
    }
    if "b" in given["options"]:
        alpha = given["options"].get("alpha_sig")
        table = fit.bootstrap() if alpha is None else fit.bootstrap(level=1 - alpha)
        found["bootstrap_error"] = _by_term(fit, table["std_error"])
        found["bootstrap_limits"] = _by_term(fit, table[limits].to_numpy())
    return _estimates(fit) | found


def tmle_by_default(**given: Any) -> Values:
    fit = fitted_tmle(**given, like_r=False)
    return {
        "estimate": _estimates(fit)["estimate"],
        "covariance": fit.estimates.covariance,
        "influence": np.nan_to_num(fit.influence().to_numpy()[:6]),
        "n_missing": fit.n_missing,
        "positivity": fit.positivity().drop(columns="group").to_numpy(float),
    }


def tmle_direct(seed: int, **given: Any) -> Values:
    stream = pi.RStream(int(seed))
    fit = fitted_tmle(**given, seed=stream, like_r=True)
    return _estimates(fit) | {"next_uniform": stream.runif(1)[0]}


def tmle_over_seeds(seeds: Any, **given: Any) -> Values:
    runs = [fitted_tmle(**given, seed=int(seed), like_r=True).estimates for seed in seeds]
    names = [*runs[0].names, *(f"SE of {name}" for name in runs[0].names)]
    means = np.mean([[*run.estimate, *run.std_error] for run in runs], axis=0)
    return {"mean": pd.Series(means, names)}


def tmle_once(**given: Any) -> Values:
    return {"mean": pd.Series(tmle_estimates(like_r=True, **given)["estimate"])}


def _ensemble(data: Any, covariates: Any, columns: Values, options: Values, **more: Any) -> Any:
    x, arguments = data[_listed(covariates)], _arguments(data, columns, options)
    if arguments.pop("as_matrix", False):
        x = x.to_numpy()
    if "fold" in arguments:
        folds = arguments.pop("fold")
        arguments["cvcontrol"] = {"validrows": [np.flatnonzero(folds == k) for k in folds.unique()]}
    return pi.super_learner(x=x, newx=x[:6], **arguments, **more), x


def ensemble_weights(**given: Any) -> Values:
    """The call as a user makes it, down to the table."""
    fit, _ = _ensemble(**given)
    return {"coef": fit.tidy()["coef"].to_numpy(), "predictions": fit.sl_predict}


def ensemble(seed: int, like_r: bool = True, **given: Any) -> Values:
    stream = pi.RStream(int(seed))
    fit, x = _ensemble(**given, seed=stream, **_as_r(like_r))
    return {
        "coef": fit.coef.to_numpy(),
        "cv_risk": fit.tidy()["cv_risk"].to_numpy(),
        "predictions": fit.predict(x[:6]) if isinstance(x, np.ndarray) else fit.sl_predict,
        "library_predict": fit.library_predict.to_numpy(),
        "library_out_of_fold": np.nan_to_num(fit.z.to_numpy()[:4]),
        "library_best": fit.predict(x[:6], discrete=True),
        "first_fold": fit.valid_rows[0],
        "next_uniform": stream.runif(1)[0],
    }
