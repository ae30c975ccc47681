"""Stacking on arrays: cross-validate a library, weigh its learners, and refit them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pyimpl.errors import DataWarning, FitError
from pyimpl.estimates import Floats
from pyimpl.learners.interface import Fitted, Training
from pyimpl.learners.super_learner_folds import Folds, outside
from pyimpl.learners.super_learner_library import Library, Mask, defeats_screens
from pyimpl.learners.super_learner_methods import METHODS, Method
from pyimpl.rng.stream import RStream


@dataclass(frozen=True, eq=False)
class LibraryFit:
    """Each candidate, trained once. One that failed has NaN predictions, and its reason."""

    predictions: Floats
    fits: Mapping[int, tuple[Mask | slice, Fitted]]
    failures: Mapping[int, str]

    def predict(self, x: Floats, wanted: Mask) -> Floats:
        """One column for each candidate; NaN for one that failed or is not wanted."""
        predictions = np.full((len(x), self.predictions.shape[1]), np.nan)
        for place, (columns, fitted) in self.fits.items():
            if wanted[place]:
                predictions[:, place] = fitted.predict(x[:, columns])
        return predictions


def fit_library(library: Library, training: Training, new_x: Floats, stream: RStream) -> LibraryFit:
    """Train the candidates in order, which is the order of their random draws."""
    predictions = np.full((len(new_x), len(library)), np.nan)
    fits: dict[int, tuple[Mask | slice, Fitted]] = {}
    failures = {}
    for place, candidate in enumerate(library):
        columns, screened = candidate.screened(training)
        try:
            fitted = candidate.learner.fit(screened, new_x[:, columns], stream)
            if not np.isfinite(fitted.predictions).all():
                raise FitError("some of its predictions are not finite")
        except FitError as error:
            failures[place] = str(error)
        else:
            predictions[:, place] = fitted.predictions
            fits[place] = (columns, fitted)
    return LibraryFit(predictions, fits, failures)


def cross_validate(
    library: Library, training: Training, folds: Folds, stream: RStream
) -> tuple[Floats, dict[int, str]]:
    """Out-of-fold predictions, and why candidates failed."""
    predictions = np.empty((len(training.y), len(library)))
    failures: dict[int, str] = {}
    for fold in folds:
        rest = training.rows(outside(fold, len(training.y)))
        fit = fit_library(library, rest, training.x[fold], stream)
        predictions[fold] = fit.predictions
        failures = {**fit.failures, **failures}
    return predictions, failures


def skip_cross_validation(
    library: Library, training: Training, folds: Folds, stream: RStream
) -> None:
    """Make only the random draws of ``cross_validate``, where R runs one and discards it."""
    random = [candidate for candidate in library if candidate.learner.draws == "as R"]
    for fold in folds if random else ():
        rest = training.rows(outside(fold, len(training.y)))
        for candidate in random:
            columns, screened = candidate.screened(rest)
            candidate.learner.skip(screened, training.x[fold][:, columns], stream)


@dataclass(frozen=True, eq=False)
class Stack:
    """A trained library with its weights and cross-validated risks."""

    names: tuple[str, ...]
    weights: Floats
    risks: Floats
    cv_predictions: Floats
    fit: LibraryFit
    failures: Mapping[int, str]
    method: Method

    @property
    def best(self) -> int:
        """The first usable candidate whose risk is the lowest, rounding apart."""
        usable = [place for place in range(len(self.names)) if place not in self.failures]
        risks = self.risks[usable]
        return usable[int(np.argmax(risks <= risks.min() * (1 + 1e-12)))]

    def discrete(self) -> Stack:
        """With all the weight on the best candidate."""
        return replace(self, weights=np.eye(len(self.names))[self.best])

    def combine(self, predictions: Floats) -> Floats:
        """The ensemble, from one column of predictions for each candidate."""
        used = self.weights > 0
        if not used.any():
            return np.zeros(len(predictions))
        return self.method.combine(predictions[:, used], self.weights[used])

    def predict(self, x: Floats) -> Floats:
        return self.combine(self.fit.predict(x, self.weights > 0))


def stack(
    library: Library,
    training: Training,
    new_x: Floats,
    folds: Folds,
    stream: RStream,
    *,
    method: Method = METHODS["method.NNLS"],
    like_r: bool = False,
) -> Stack:
    """The Super Learner. It warns of failed candidates, and of weights that are all zero."""
    if defeats_screens(training) and any(candidate.screen for candidate in library):
        warnings.warn("screens cannot judge factors, so they keep every column", DataWarning, 3)
    cv_predictions, failures = cross_validate(library, training, folds, stream)
    fit = fit_library(library, training, new_x, stream)
    failures = {**fit.failures, **failures}
    names = tuple(candidate.name for candidate in library)
    reasons = "; ".join(f"{names[place]}: {failures[place]}" for place in sorted(failures))
    if len(failures) == len(library):
        raise FitError(f"every learner failed ({reasons})")
    if failures:
        warnings.warn(f"a learner that failed gets weight zero ({reasons})", DataWarning, 3)

    usable = [place for place in range(len(library)) if place not in failures]
    weights = np.zeros(len(library))
    weights[usable] = method.solve(cv_predictions[:, usable], training.y, training.weights)
    risks = training.weights @ method.loss(cv_predictions, training.y) / len(training.y)
    result = Stack(names, weights, risks, cv_predictions, fit, failures, method)
    if weights.any():
        return replace(result, weights=weights / weights.sum())
    instead = (
        "every prediction is 0" if like_r else f"the best, {names[result.best]}, is used alone"
    )
    warnings.warn(f"all learners have weight zero, so {instead}", DataWarning, 3)
    return result if like_r else result.discrete()
