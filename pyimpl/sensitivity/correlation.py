"""A latent correlation as a result, and the maximum-likelihood search that its estimators share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from pyimpl.errors import FitError
from pyimpl.estimates import Estimates, Floats, Inferential, frozen

MAXCOR = 0.9999
"""polycor's largest size of an estimate."""

Likelihood = Callable[[Floats], tuple[float, Floats]]
"""From (rho, thresholds...) to the log-likelihood and its gradient; -inf outside their range."""


@dataclass(frozen=True, eq=False, repr=False)
class LatentCorrelation(Inferential):
    """One term, ``rho``. ``thresholds`` holds each ordinal variable's cuts on the normal scale."""

    estimates: Estimates
    kind: str
    thresholds: tuple[Floats, ...]
    n: float
    n_dropped: int

    @staticmethod
    def of(
        kind: str, rho: float, variance: float, cuts: Sequence[Floats], n: float, n_dropped: int
    ) -> LatentCorrelation:
        estimates = Estimates(["rho"], [rho], [[variance]], bounds=(-1, 1))
        return LatentCorrelation(estimates, kind, tuple(map(frozen, cuts)), n, n_dropped)

    @property
    def estimate(self) -> float:
        return float(self.estimates.estimate[0])

    @property
    def std_error(self) -> float:
        return float(self.estimates.std_error[0])

    def __float__(self) -> float:
        return self.estimate

    def _heading(self) -> str:
        return f"{self.kind.capitalize()} correlation"

    def _notes(self) -> Sequence[str]:
        return [f"{self.n:g} observations; {self.n_dropped} dropped for missing values"]


def cuts_of(counts: Floats) -> Floats:
    """The normal thresholds that give each category its share."""
    return special.ndtri(np.cumsum(counts)[:-1] / counts.sum())


def cut_influence(counts: Floats) -> Floats:
    """For each category (row), its effect on each cumulative share (column)."""
    below = np.arange(len(counts))[:, None] <= np.arange(len(counts) - 1)
    return below - np.cumsum(counts)[:-1] / counts.sum()


def information(likelihood: Likelihood, at: Floats, free: int) -> Floats:
    """The first ``free`` rows of minus the Hessian, by central differences of the gradient."""
    steps = np.eye(len(at))[:free] * 1e-5 * (1 - abs(at[0]))
    return np.array(
        [(likelihood(at - s)[1] - likelihood(at + s)[1]) / (2 * s.sum()) for s in steps]
    )


def maximise(likelihood: Likelihood, start: Floats, free: int) -> tuple[Floats, Floats]:
    """Newton's method on the first ``free`` parameters. Also returns their ``information``."""
    at = start.copy()
    value, gradient = likelihood(at)
    for _ in range(100 if math.isfinite(value) else 0):
        curvature = information(likelihood, at, free)
        if not np.isfinite(curvature).all():
            break
        # Far from the top the curvature may have the wrong sign; its size still sets the scale.
        sizes, directions = np.linalg.eigh(curvature[:, :free])
        step = np.zeros(len(at))
        step[:free] = directions @ (gradient[:free] @ directions / np.maximum(abs(sizes), 1e-12))
        if abs(step).max() < 1e-8 * (1 - abs(at[0])) and sizes[0] > 0:
            return at + step, curvature
        for _ in range(60):
            tried = likelihood(at + step)
            if tried[0] >= value - 1e-12 * abs(value):
                break
            step /= 2
        else:
            break
        at, (value, gradient) = at + step, tried
    raise FitError(
        "the likelihood has no maximum that can be found: the correlation is next to -1 or 1, "
        "or some observations are nearly impossible for a normal latent variable"
    )
