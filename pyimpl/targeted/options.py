"""The checked settings of a targeted analysis, with the defaults that depend on the data."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Floats
from pyimpl.learners.super_learner_library import as_library
from pyimpl.targeted.fluctuation import Bounds
from pyimpl.targeted.regression import Model
from pyimpl.targeted.sample import Sample

Q_LIBRARY = ("SL.glm", "tmle.SL.dbarts2", "SL.glmnet")
G_LIBRARY = ("SL.glm", "tmle.SL.dbarts.k.5", "SL.gam")
ALPHA = 0.9995


@dataclass(frozen=True, eq=False)
class Options:
    """``tmle``'s arguments. ``floor`` is the lower bound on probabilities for ATT and ATC."""

    q: Model
    g: Model
    g_z: Model | None
    g_delta: Model
    family: str
    logistic: bool
    qbounds: Bounds | None
    alpha: float
    gbound: Bounds
    floor: float
    prescreen: bool
    min_retain: int
    target_gwt: bool
    adjust_for_bound: bool
    evalatt: bool
    b: int
    like_r: bool

    def automated(self, sample: Sample) -> Options:
        """R's ``automate = TRUE``: one library for all, and settings from the effective sizes."""
        observed = sample.y[sample.delta == 1]
        library = as_library(Q_LIBRARY, "the library", self.like_r)

        def chosen(model: Model, size: int, discrete: bool = False) -> Model:
            return replace(
                model, formula=None, library=library, folds=folds_for(size), discrete=discrete
            )

        size = effective_size(observed) if self.family == "binomial" else len(observed)
        gbound, floor = probability_bounds(None, sample)
        return replace(
            self,
            q=replace(chosen(self.q, size), out_of_fold=True),
            g=chosen(self.g, effective_size(sample.a)),
            g_z=self.g_z and replace(self.g_z, formula=None, library=library, discrete=False),
            g_delta=chosen(self.g_delta, effective_size(sample.delta), self.g_delta.discrete),
            alpha=ALPHA,
            gbound=gbound,
            floor=floor,
            prescreen=len(sample.names) >= math.ceil(effective_size(sample.contrast) / 4),
            target_gwt=True,
        )


def effective_size(binary: Floats) -> int:
    """Five times the smaller class, or the number of rows if that is less."""
    ones = int(np.count_nonzero(binary != 0))
    return min(5 * min(ones, len(binary) - ones), len(binary)) or len(binary)


def folds_for(size: int) -> int:
    """More folds for less data, down to leaving out one row."""
    steps = ((30, size), (500, 20), (1000, 10), (10_000, 5))
    return next((folds for most, folds in steps if size <= most), 2)


def probability_bounds(gbound: Any, sample: Sample) -> tuple[Bounds, float]:
    """The bounds on g, and the floor for ATT and ATC. The default is 5 / (sqrt(n) log n)."""
    if gbound is None:
        observed = sample.delta.sum()
        gbound = 5 / math.sqrt(observed) / math.log(observed)
        if gbound >= 1:
            raise DataError(f"{observed:.0f} observed outcomes are too few for the default gbound")
    if len(checks.shape(gbound, "gbound")) == 0:
        low = checks.probability(gbound, "gbound", strict=False)
        return (low, 1.0), min(low, 1 - low)
    low, high = (checks.probability(end, "gbound", strict=False) for end in pair(gbound, "gbound"))
    return (low, high), low


def pair(value: Any, name: str) -> Bounds:
    """Two different numbers, the smaller first."""
    if checks.shape(value, name) == (2,):
        low, high = sorted(
            end if end in (-np.inf, np.inf) else checks.number(end, name) for end in value
        )
        if low < high:
            return low, high
    raise ArgumentError(f"{name} must be two different numbers; got {value!r}")


def supplied(values: Any, name: str, columns: int, y: Any, *, probabilities: bool) -> Floats | None:
    """A user's predictions, as an n by ``columns`` matrix."""
    if values is None:
        return None
    frames.aligned(**{"y": y, name: values})
    matrix = checks.rectangular(values, name).reshape(len(values), -1)
    if matrix.shape[1] != columns:
        raise ArgumentError(f"{name} must have {columns} columns; got {matrix.shape[1]}")
    matrix = np.array([frames.numeric(column, name) for column in matrix.T]).T
    if probabilities and not 0 <= matrix.min() <= matrix.max() <= 1:
        raise DataError(f"{name} must hold probabilities, from 0 to 1")
    return matrix
