"""The effects on the treated and on the controls, by van der Laan and Gruber's one-step TMLE."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from pyimpl.design.frames import Integers
from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.learners.super_learner_library import Mask
from pyimpl.models import irls
from pyimpl.targeted.fluctuation import Outcome, bound_stretch
from pyimpl.targeted.sample import Sample
from pyimpl.targeted.treated_path import STEP, walk

_FEWEST_COMPARATORS = 11
_SHARE_TO_RECALIBRATE = 0.9
_NEARLY_COMPLETE = 0.95
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Population:
    """The subjects with ``a == arm``, the rows that overlap with them, and the propensity there."""

    arm: int
    rows: Integers
    g1: Floats


@dataclass(frozen=True, eq=False)
class SubgroupEffect:
    """An estimate, its influence curve on the rows used, and whether the bound stretched that."""

    estimate: float
    curve: Floats
    converged: bool
    stretched: bool = False


def populations(
    sample: Sample, g1: Floats, refit: Callable[[Mask], Floats], like_r: bool
) -> dict[str, Population]:
    """Drop comparators beyond the last propensity of the arm of interest, and fit g to the rest."""
    treated = sample.a == 1
    overlap = {1: g1 >= g1[treated].min(), 0: g1 <= g1[~treated].max()}
    comparators = {1: ~treated, 0: treated}
    left = {arm: np.count_nonzero(overlap[arm] & comparators[arm]) for arm in overlap}
    found = {}
    for name, arm in (("ATT", 1), ("ATC", 0)):
        rows, scores = np.flatnonzero(overlap[arm]), g1
        if min(left.values()) < _FEWEST_COMPARATORS:
            rows = np.arange(len(sample))
        elif left[arm] >= _SHARE_TO_RECALIBRATE * comparators[arm].sum():
            weights = None if like_r else sample.weights[rows]
            scores = _recalibrated(g1, rows, sample.a[rows], weights)
        else:
            scores = refit(overlap[arm])
        found[name] = Population(arm, rows, scores)
    return found


def _recalibrated(p: Floats, rows: Integers | slice, y: Floats, weights: Floats | None) -> Floats:
    """Shift the logits until the mean probability on ``rows`` is that of y. R has no weights."""
    if weights is None and np.isin(p[rows], (0, 1)).any():
        raise FitError("R cannot recalibrate a probability of 0 or 1 for ATT and ATC")
    logits = special.logit(np.clip(p, _EPSILON, 1 - _EPSILON))
    fit = irls.fit_arrays(np.ones((1, len(y))), y, weights=weights, offset=logits[rows])
    return special.expit(logits + fit.coefficients[0])


@dataclass(frozen=True, eq=False)
class OneStep:
    """The initial fits, on the unit interval. ``q`` and ``seen`` hold a row for each arm."""

    sample: Sample
    outcome: Outcome
    q: Floats
    seen: Floats
    floor: float
    adjust_for_bound: bool
    like_r: bool

    def effect(self, population: Population, rows: Integers) -> SubgroupEffect:
        """The effect from ``rows``: the population's own, or a resample of them."""
        sample, flip = self.sample, population.arm == 0
        a, g1, q = sample.a[rows], population.g1[rows], self.q[:, rows]
        chance = self._observation_probabilities(population, rows)
        if flip:
            a, g1, q = 1 - a, 1 - g1, q[::-1]
            chance = chance if self.like_r else chance[::-1]
        seen = np.maximum(chance, self.floor)
        # The effect is a mean weighted by g1, and nothing divides by g1. R bounds it all the same,
        # which inflates the effect on a rare arm.
        own_floor = self.floor if self.like_r else _EPSILON
        g1 = np.clip(g1, own_floor, 1 - _EPSILON)
        state = np.array([q[0], q[1], g1, np.maximum(1 - g1, self.floor)])
        y, weights = self.outcome.y[rows], sample.weights[rows]
        if np.isnan(seen).any() or not weights @ a:
            return SubgroupEffect(np.nan, np.full(len(rows), np.nan), False)
        weights = weights / (weights @ a)
        observed = sample.delta[rows] / np.where(a == 1, seen[1], seen[0])

        def curve(state: Floats, effect: float) -> Floats:
            q0, q1, g1, g0 = state
            residual = np.where(a == 1, y - q1, (q0 - y) * g1 / g0)
            return len(y) * weights * (observed * residual + a * (q1 - q0 - effect))

        effect = float(weights @ ((q[1] - q[0]) * g1))
        step = STEP if curve(state, effect).sum() > 0 else -STEP
        # The clever covariate already divides by the chance of being observed. R divides the loss
        # by it too, and so stops where the influence curve's mean is not zero.
        counted = observed if self.like_r else sample.delta[rows]
        state, effect, converged = walk(
            state, y, a, counted, weights, np.array(seen[0]), np.exp(-step / seen[1]),
            step, effect, (own_floor, self.floor), *self.outcome.limits,
        )  # fmt: skip
        stretch = np.ones(2)
        if self.adjust_for_bound:
            q, (g1, g0) = state[:2], state[2:]
            chance = chance * [1 - g1, np.ones(len(rows))]
            bounded = seen * [g0, np.ones(len(rows))]
            pull = sample.weights[rows] * g1 * q * (1 - q) / bounded
            pull[0] *= g1
            stretch = bound_stretch(pull, chance, bounded)
            observed *= stretch[a.astype(np.int64)]
        scale = -self.outcome.width if flip else self.outcome.width
        stretched = bool((stretch != 1).any())
        return SubgroupEffect(scale * effect, scale * curve(state, effect), converged, stretched)

    def _observation_probabilities(self, population: Population, rows: Integers) -> Floats:
        """P(observed | arm, W), recalibrated on the rows in use."""
        sample, seen = self.sample, self.seen[:, rows]
        delta, a = sample.delta[rows], sample.a[rows]
        nearly_complete = sample.delta[population.rows].mean() > _NEARLY_COMPLETE
        for arm in (0, 1):
            if self.like_r and nearly_complete:
                # R indexes all rows by the arms of the kept ones: recycled, or past the end.
                share = sample.delta[np.resize(a == arm, len(sample))].mean()
                seen[arm] = np.nan if (a[len(sample) :] == arm).any() else share
            elif self.like_r:
                # R calibrates each arm's probabilities to the outcomes of both arms.
                seen[arm] = _recalibrated(seen[arm], slice(None), delta, None)
            elif (weights := sample.weights[rows] * (a == arm)).any():
                share = weights @ delta / weights.sum()
                flat = nearly_complete or not weights @ (1 - delta)
                seen[arm] = share if flat else _recalibrated(seen[arm], slice(None), delta, weights)
        return seen
