"""One learner on its own, from data in any form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.errors import DataError, FitError
from pyimpl.estimates import Displayed, Floats, frozen
from pyimpl.learners.interface import Family, Model, Training
from pyimpl.learners.library import as_learner
from pyimpl.learners.super_learner_features import Features, covariate_frame
from pyimpl.rng.stream import Seed, as_stream


@dataclass(frozen=True, eq=False, repr=False)
class LearnerFit(Displayed):
    """A learner's predicted means for ``newx``. ``model`` is the fitted learner itself."""

    name: str
    predictions: Floats
    model: Model
    features: Features

    def predict(self, newdata: Any) -> Floats:
        """Predicted means for other rows."""
        return self.model(self.features.new_matrix(newdata, "newdata"))

    def _heading(self) -> str:
        return f"{self.name}: predictions for {len(self.predictions):,} rows"

    def _table(self) -> pd.DataFrame:
        return pd.Series(self.predictions).describe().drop("count").to_frame().T


def fit_learner(
    learner: Any,
    y: Any,
    x: Any,
    *,
    newx: Any = None,
    family: Family = "gaussian",
    obsweights: Any = None,
    seed: Seed = None,
    like_r: bool = False,
) -> LearnerFit:
    """Estimate E[y | x] by one learner, as R's ``SL.rpart(Y, X, newX, family, obsWeights)``.

    Args:
        learner: A name such as ``"SL.rpart"``, a result of ``learner``, or a scikit-learn model.
        y, x: The outcome, and the covariates as a frame or matrix.
        newx: The rows to predict for; by default ``x``.
        like_r: Give R's answer even where it is wrong: for rpart and BART, in rare cases.

    >>> x = np.arange(40.0)
    >>> fit_learner("SL.rpart", 5.0 * (x > 12), x, newx=[3.0, 30.0]).predictions
    array([0., 5.])
    """
    chosen = as_learner(learner, like_r=checks.flag(like_r, "like_r"))
    training, features = as_training(y, x, family, obsweights)
    new_x = training.x if newx is None else features.new_matrix(newx, "newx")
    fitted = chosen.fit(training, new_x, as_stream(seed))
    if not np.isfinite(fitted.predictions).all():
        raise FitError(f"{chosen.name} gave predictions that are not finite; rescale the data")
    return LearnerFit(chosen.name, frozen(fitted.predictions), fitted.predict, features)


def as_training(y: Any, x: Any, family: Family, obsweights: Any) -> tuple[Training, Features]:
    """Checked arrays, and the coding of the covariates that new rows must follow."""
    checks.choice(family, "family", ("gaussian", "binomial"), r_only=("poisson",))
    frame = covariate_frame(x, "x")
    frames.aligned(y=y, x=x, obsweights=obsweights)
    features, outcome = Features.of(frame), frames.numeric(y, "y")
    frames.refuse_huge(outcome, ["y"])
    if family == "binomial" and not 0 <= outcome.min() <= outcome.max() <= 1:
        raise DataError("y must lie between 0 and 1 under family='binomial'")
    weights = np.ones(len(frame))
    if obsweights is not None:
        weights = frames.weights(obsweights, "obsweights")
    return Training(features.matrix(frame), outcome, weights, family, features.factors), features
