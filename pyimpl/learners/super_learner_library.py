"""A library: learners, each behind a screen that picks its columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyimpl.design import checks
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Floats
from pyimpl.learners.interface import Learner, Training
from pyimpl.learners.library import as_learner

Mask = NDArray[np.bool_]

_FEWEST_KEPT = 2
_LARGEST_P_VALUE = 0.1
_R_ONLY = ("screen.glmnet", "screen.randomForest", "screen.SIS", "screen.ttest")


@dataclass(frozen=True)
class Candidate:
    """A learner and its screen, under R's name for the two, such as ``SL.glm_All``."""

    name: str
    learner: Learner
    screen: Callable[[Training], Mask] | None

    def screened(self, training: Training) -> tuple[Mask | slice, Training]:
        """The columns that pass the screen, and the training rows with only those."""
        if self.screen is None or defeats_screens(training):
            return slice(None), training
        columns = self.screen(training)
        return columns, training.columns(columns)


Library = tuple[Candidate, ...]


def defeats_screens(training: Training) -> bool:
    """A factor has no correlation. As in R, a screen that meets one keeps every column."""
    return any(factor.kind != "logical" for factor in training.factors)


def as_library(entries: Any, name: str, like_r: bool) -> Library:
    """From a list whose entries are a learner, or a tuple of a learner and its screens."""
    if isinstance(entries, np.ndarray):
        entries = entries.tolist()
    candidates = []
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        parts = list(entry) if isinstance(entry, list | tuple) else [entry]
        learner = as_learner(parts[0] if parts else None, like_r=like_r)
        for screen in parts[1:] or ["All"]:
            checks.choice(screen, f"a screen in {name}", _SCREENS, r_only=_R_ONLY)
            candidates.append(Candidate(f"{learner.name}_{screen}", learner, _SCREENS[screen]))
    if not candidates:
        raise ArgumentError(f"{name} must hold at least one learner")
    return tuple(candidates)


def correlations(x: Floats, y: Floats) -> Floats:
    """Pearson's correlation of each column with y; NaN for a constant one."""
    centred, y = x - x.mean(axis=0), y - y.mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        values = y @ centred / np.sqrt((centred**2).sum(axis=0) * (y @ y))
    return np.where(np.ptp(x, axis=0) > 0, values, np.nan)


def _p_values(training: Training) -> Floats:
    """Of the t test of no correlation, through the beta distribution of 1 - r^2."""
    squares = np.minimum(correlations(training.x, training.y) ** 2, 1)
    return np.nan_to_num(special.betainc((len(training.y) - 2) / 2, 0.5, 1 - squares), nan=1.0)


def _smallest(values: Floats) -> Mask:
    """Those whose rank is at most two, where ties share their mean rank."""
    ordered = np.sort(values)
    below, up_to = np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right")
    return (below + 1 + up_to) / 2 <= _FEWEST_KEPT


def _by_p_value(training: Training) -> Mask:
    p_values = _p_values(training)
    kept = p_values <= _LARGEST_P_VALUE
    return kept if kept.sum() >= _FEWEST_KEPT else kept | _smallest(p_values)


def _by_rank(training: Training) -> Mask:
    return _smallest(_p_values(training))


_SCREENS = {"All": None, "screen.corP": _by_p_value, "screen.corRank": _by_rank}
