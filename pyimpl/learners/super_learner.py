"""The Super Learner: a weighted mean of learners, with weights chosen by cross-validation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError, UnsupportedError
from pyimpl.estimates import Displayed, Floats, frozen
from pyimpl.learners.interface import Family
from pyimpl.learners.single import as_training
from pyimpl.learners.super_learner_features import Features
from pyimpl.learners.super_learner_folds import (
    Folds,
    checked_folds,
    deal_clusters,
    deal_rows,
    deal_strata,
)
from pyimpl.learners.super_learner_library import as_library
from pyimpl.learners.super_learner_methods import METHODS
from pyimpl.learners.super_learner_stack import Stack, stack
from pyimpl.rng.stream import RStream, Seed, as_stream

_R_ONLY_METHODS = ("method.NNLS2", "method.CC_LS", "method.CC_nloglik", "method.AUC")


@dataclass(frozen=True, eq=False, repr=False)
class SuperLearner(Displayed):
    """A fitted ensemble. ``valid_rows`` holds each fold's row positions."""

    valid_rows: tuple[frames.Integers, ...]
    _stack: Stack
    _features: Features

    @property
    def coef(self) -> pd.Series:
        """Each learner's weight."""
        return pd.Series(self._stack.weights, self._stack.names, name="coef", copy=True)

    @property
    def cv_risk(self) -> pd.Series:
        """Each learner's mean loss on rows that it did not train on."""
        return pd.Series(self._stack.risks, self._stack.names, name="cv_risk", copy=True)

    @property
    def best(self) -> str:
        """The discrete choice: the learner with the lowest risk."""
        return self._stack.names[self._stack.best]

    @property
    def failures(self) -> dict[str, str]:
        """Why learners failed, by name."""
        return {self._stack.names[place]: why for place, why in self._stack.failures.items()}

    @property
    def z(self) -> pd.DataFrame:
        """Each learner's out-of-fold predictions for the training rows."""
        return pd.DataFrame(self._stack.cv_predictions, columns=self._stack.names, copy=True)

    @property
    def sl_predict(self) -> Floats:
        """The ensemble's predictions for ``newx``."""
        return self.predict()

    @property
    def library_predict(self) -> pd.DataFrame:
        """Each learner's predictions for ``newx``."""
        return pd.DataFrame(self._stack.fit.predictions, columns=self._stack.names, copy=True)

    def predict(self, newdata: Any = None, *, discrete: bool = False) -> Floats:
        """The ensemble's predictions, or with ``discrete`` those of the best learner alone."""
        chosen = self._stack.discrete() if checks.flag(discrete, "discrete") else self._stack
        predictions = chosen.fit.predictions
        if newdata is not None:
            x = self._features.new_matrix(newdata, "newdata")
            predictions = chosen.fit.predict(x, chosen.weights > 0)
        return predictions[:, chosen.best].copy() if discrete else chosen.combine(predictions)

    def tidy(self) -> pd.DataFrame:
        """One row for each learner, with its risk and weight."""
        fit = self._stack
        return pd.DataFrame({"learner": fit.names, "cv_risk": fit.risks, "coef": fit.weights})

    def _heading(self) -> str:
        return (
            f"Super Learner: {len(self._stack.cv_predictions)} rows, {len(self.valid_rows)} folds"
        )

    def _table(self) -> pd.DataFrame:
        return self.tidy()

    def _notes(self) -> Sequence[str]:
        failed = [f"{name} failed: {why}" for name, why in self.failures.items()]
        return [f"Lowest risk: {self.best}", *failed]


def super_learner(
    y: Any,
    x: Any,
    *,
    sl_library: Any,
    newx: Any = None,
    family: Family = "gaussian",
    method: str = "method.NNLS",
    id: Any = None,
    obsweights: Any = None,
    cvcontrol: Mapping[str, Any] | None = None,
    seed: Seed = None,
    like_r: bool = False,
    **others: Any,
) -> SuperLearner:
    """Combine learners by cross-validation, as R's ``SuperLearner(Y, X, SL.library = ...)``.

    With out-of-fold predictions Z, the weights minimise sum w (y - Z b)^2 over b >= 0, and are then
    scaled to sum to one (van der Laan, Polley and Hubbard's Super Learner). A learner that fails
    gets weight zero, with a warning.

    Args:
        y, x: The outcome, and the covariates as a frame or matrix.
        sl_library: Names such as ``"SL.glm"``, results of ``learner``, or scikit-learn estimators.
            A tuple such as ``("SL.glm", "screen.corP")`` puts a learner behind screens.
        newx: The rows to predict for; by default ``x``.
        method: ``"method.NNLS"``, or ``"method.NNloglik"`` for the binomial likelihood.
        id: Clusters, which are never split between folds.
        cvcontrol: ``v`` (10), ``shuffle`` (True), ``stratifycv`` (False), or ``validrows``.
        like_r: If all weights are zero, predict 0 as R does; the default uses the best learner.

    >>> x = np.arange(20.0)
    >>> fit = super_learner(1 + 2 * x, x, sl_library=["SL.mean", "SL.glm"], seed=1)
    >>> fit.best, fit.predict([30.0]).round(6)
    ('SL.glm_All', array([61.]))
    """
    checks.no_others("super_learner", others)
    checks.choice(method, "method", METHODS, r_only=_R_ONLY_METHODS)
    like_r = checks.flag(like_r, "like_r")
    library = as_library(sl_library, "sl_library", like_r)
    training, features = as_training(y, x, family, obsweights)
    frames.aligned(y=y, x=x, id=id)
    if method == "method.NNloglik":
        frames.binary(training.y, "y, under method.NNloglik,")
    new_x = training.x if newx is None else features.new_matrix(newx, "newx")

    stream = as_stream(seed)
    folds = _folds(training.y, id, stream, cvcontrol or {})
    fit = stack(library, training, new_x, folds, stream, method=METHODS[method], like_r=like_r)
    return SuperLearner(tuple(frozen(fold, np.int64) for fold in folds), fit, features)


def _folds(y: Floats, id: Any, stream: RStream, control: Mapping[str, Any]) -> Folds:
    if not isinstance(control, Mapping):
        raise ArgumentError(f"cvcontrol must be a dictionary, such as {{'v': 5}}; got {control!r}")
    options = {str(key).lower(): value for key, value in control.items()}
    for key in options:
        checks.choice(key, "a key of cvcontrol", ("v", "shuffle", "stratifycv", "validrows"))
    if options.get("validrows") is not None:
        folds = checked_folds(options["validrows"], len(y))
        if options.get("v", len(folds)) != len(folds):
            raise ArgumentError(f"v is {options['v']}, but validrows holds {len(folds)} folds")
        return folds
    count = checks.count(options.get("v", 10), "v", minimum=2)
    shuffler = stream if checks.flag(options.get("shuffle", True), "shuffle") else None
    if checks.flag(options.get("stratifycv", False), "stratifycv"):
        if id is not None:
            raise UnsupportedError("stratified folds cannot be combined with id")
        return deal_strata(y, count, shuffler)
    if id is None:
        return deal_rows(np.arange(len(y)), count, shuffler)
    return deal_clusters(frames.group_codes(id, "id")[0], count, shuffler)
