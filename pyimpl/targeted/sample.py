"""The checked data of a targeted analysis."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import frames
from pyimpl.design.frames import Integers
from pyimpl.design.levels import label
from pyimpl.design.polynomials import polynomial_contrasts
from pyimpl.errors import ArgumentError, DataError, DataWarning, SeparationWarning
from pyimpl.estimates import Floats
from pyimpl.learners.codings import Coding
from pyimpl.learners.super_learner_features import Features, covariate_frame


@dataclass(frozen=True, eq=False)
class Sample:
    """One row a subject. ``y`` may be NaN only where ``delta`` is 0, and the weights average 1.

    ``z`` is None without an intermediate variable. ``clusters`` is None where every row is its
    own; otherwise it numbers the ``ids`` as they first appear.
    """

    y: Floats
    a: Floats
    z: Floats | None
    delta: Floats
    w: Floats
    names: tuple[str, ...]
    factors: dict[str, Any]
    weights: Floats
    clusters: Integers | None
    ids: pd.Index

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def has_two_arms(self) -> bool:
        return not self.a.all()

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.delta.all())

    @property
    def contrast(self) -> Floats:
        """The treatment; or, where there is one arm, whether the outcome is observed."""
        return self.a if self.has_two_arms else self.delta

    @cached_property
    def units(self) -> Integers:
        """Each row's independent unit: its cluster, or itself."""
        return np.arange(len(self)) if self.clusters is None else self.clusters


def read_sample(
    y: Any, a: Any, w: Any, *, z: Any, delta: Any, id: Any, obsweights: Any, like_r: bool
) -> Sample:
    """Check the data. Without ``delta``, an outcome is observed unless it is missing."""
    frame = covariate_frame(w, "w")
    frames.aligned(y=y, a=a, w=w, z=z, delta=delta, id=id, obsweights=obsweights)
    outcome = frames.numeric(y, "y", missing=True)
    frames.refuse_huge(outcome, ["y"])
    known = ~np.isnan(outcome)
    if delta is None and not like_r:
        observed = known.astype(np.float64)
    else:
        observed = frames.binary(
            np.ones(len(known)) if delta is None else delta, "delta", both=False
        )
        if unknown := np.count_nonzero(observed > known):
            raise DataError(f"y is missing in {unknown} rows where delta is 1")
    seen = outcome if observed.all() else outcome.compress(observed == 1)
    if len(seen) == 0 or seen.min() == seen.max():
        raise DataError(f"y does not vary among its {len(seen)} observed values")

    features = Features.of(frame)
    names = _expanded_names(features)
    if len(set(names)) < len(names):
        raise DataError(f"the names in w clash once factors are expanded: {names}")
    weights = np.ones(len(outcome))
    if obsweights is not None:
        weights = frames.weights(obsweights, "obsweights")
        weights = weights / weights.sum() * len(weights)
    clusters, ids = None, frame.index
    if id is not None:
        codes, count = frames.group_codes(id, "id")
        if count < 2:
            raise DataError("id must hold at least two clusters")
        if count < len(codes):
            clusters, ids = codes, pd.Index(pd.unique(frames.vector(id, "id")))
    return Sample(
        y=outcome,
        a=_treatment(a, len(outcome), like_r),
        z=None if z is None else frames.binary(z, "z"),
        delta=observed,
        w=Coding.without_intercept(features.factors)(features.matrix(frame)),
        names=names,
        factors={str(name): frames.unwrapped(frame[name]) for name in features.levels},
        weights=weights,
        clusters=clusters,
        ids=ids,
    )


def _expanded_names(features: Features) -> tuple[str, ...]:
    """R's names for the columns of ``~ . - 1``."""
    endings: list[Sequence[str]] = [[""]] * len(features.columns)
    for later, (column, count, kind) in enumerate(features.factors):
        labels = [label(level) for level in features.levels[features.columns[column]]]
        endings[column] = labels[1:] if later else labels
        if later and kind == "ordered" and count > 1:
            endings[column] = polynomial_contrasts(count)[1]
    pairs = zip(features.columns, endings, strict=True)
    return tuple(f"{name}{ending}" for name, own in pairs for ending in own)


def check_groups(sample: Sample, family: str) -> None:
    """Every compared group needs observed outcomes, which must suit the family."""
    low, high = np.nanmin(sample.y), np.nanmax(sample.y)
    if family == "binomial" and not 0 <= low <= high <= 1:
        raise DataError(
            f"y must lie between 0 and 1 under family='binomial'; it spans {low:g} to {high:g}"
        )
    if family == "poisson" and low < 0:
        raise DataError("y must not be negative under family='poisson'")
    if sample.z is not None and not sample.has_two_arms:
        raise ArgumentError("z needs a treatment with two arms")
    counted = (sample.delta == 1) & (sample.weights > 0)
    groups = {f"a = {arm}": sample.a == arm for arm in (0, 1) if arm or sample.has_two_arms}
    if sample.z is not None:
        groups = {
            f"{name} and z = {level}": rows & (sample.z == level)
            for name, rows in groups.items()
            for level in (0, 1)
        }
    for name, rows in groups.items():
        members = rows & counted
        if not members.any():
            raise DataError(f"no outcome is observed, with a positive weight, where {name}")
        for end in (0, 1) if family == "binomial" else ():
            if not (members & (sample.y != end)).any():
                message = f"every observed outcome is {end} where {name}, so ratios are arbitrary"
                warnings.warn(message, SeparationWarning, 3)


def _treatment(a: Any, n_rows: int, like_r: bool) -> Floats:
    if a is None:
        return np.ones(n_rows)
    treated = frames.binary(a, "a", both=False)
    if treated.any() and not treated.all():
        return treated
    if not (treated.any() or like_r):
        raise DataError("a has no treated rows; pass a=None for the mean outcome")
    warnings.warn("a has one arm, so only the mean outcome, EY1, is estimated", DataWarning, 4)
    return np.ones(n_rows)
