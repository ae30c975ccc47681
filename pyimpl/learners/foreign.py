"""Any scikit-learn estimator as a learner."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.learners.codings import Coding
from pyimpl.learners.interface import Fitted, Training
from pyimpl.rng.stream import RStream


@dataclass(frozen=True, eq=False)
class _Estimator:
    fitted: Any
    is_classifier: bool

    def __call__(self, x: Floats) -> Floats:
        if len(x) == 0:
            return np.empty(0)
        if self.is_classifier:
            return self.fitted.predict_proba(x)[:, 1].astype(np.float64)
        return np.asarray(self.fitted.predict(x), dtype=np.float64).reshape(len(x))


def fit_estimator(estimator: Any, training: Training, new_x: Floats, stream: RStream) -> Fitted:
    """Fit a copy. Any ``random_state`` that is unset is drawn from the stream."""
    from sklearn.base import clone, is_classifier

    copy, name = clone(estimator), type(estimator).__name__
    classifies = is_classifier(copy)
    if classifies:
        training.require_two_classes(name)
    coding = Coding.with_intercept(training.factors)
    unseeded = [
        key
        for key, value in copy.get_params().items()
        if key.rpartition("__")[2] == "random_state" and value is None
    ]
    copy.set_params(**{key: int(stream.runif(1)[0] * 2**31) for key in unseeded})
    weighted = {} if np.ptp(training.weights) == 0 else {_weight_key(copy): training.weights}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            copy.fit(coding(training.x), training.y, **weighted)
            return Fitted.at(new_x, coding.before(_Estimator(copy, classifies)))
    except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise FitError(f"{name} failed: {error}") from error


def _weight_key(estimator: Any) -> str:
    """A pipeline hands weights to its last step only when they are addressed to it."""
    if steps := getattr(estimator, "steps", None):
        name, last = steps[-1]
        return f"{name}__{_weight_key(last)}"
    return "sample_weight"
