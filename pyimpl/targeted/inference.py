"""From influence curves to a covariance, and the rows of bootstrap resamples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pyimpl.design.frames import Integers
from pyimpl.estimates import Estimates, Floats
from pyimpl.rng.stream import RStream
from pyimpl.targeted.sample import Sample

RATIOS = ("RR", "OR")
_BLOCK = 4096
_LIMITS_IF_BINARY = {"EY1": (0.0, 1.0), "EY0": (0.0, 1.0), "ATE": (-1.0, 1.0)}


@dataclass(frozen=True, eq=False)
class Term:
    """An estimate of a ``parameter``, and its influence curve on ``rows``, which default to all.

    ``stretched`` says that the curve allows for the bound on g.
    """

    parameter: str
    estimate: float
    curve: Floats
    rows: Integers | None = None
    stretched: bool = False


def influence_by_unit(term: Term, sample: Sample, like_r: bool) -> Floats:
    """One value for each cluster or row; NaN for those that the term does not use.

    The estimate is a mean over rows, so a cluster counts by its total over the mean size.
    R takes each cluster's own mean, which is the same only where the sizes are equal.
    """
    if term.rows is None and sample.clusters is None:
        return term.curve
    units = sample.units if term.rows is None else sample.units[term.rows]
    sizes = np.bincount(units, minlength=len(sample.ids))
    totals = np.bincount(units, term.curve, minlength=len(sample.ids))
    divisor = sizes if like_r else sizes[sizes > 0].mean()
    return np.divide(totals, divisor, out=np.full(len(sizes), np.nan), where=sizes > 0)


def wald_estimates(
    terms: Mapping[str, Term], influence: Sequence[Floats], binary: bool
) -> Estimates:
    """Each variance is that of the term's curve, over its number of units."""
    trimmed = any(term.rows is not None for term in terms.values())
    used = [curve[~np.isnan(curve)] for curve in influence] if trimmed else influence
    counts = np.array([len(curve) for curve in used], np.float64)
    covariance = np.zeros((len(terms), len(terms)))
    with np.errstate(divide="ignore", invalid="ignore"):
        centres = np.array([curve.sum() for curve in used]) / counts
        for start in range(0, len(influence[0]), _BLOCK):
            scores = np.array([curve[start : start + _BLOCK] for curve in influence])
            scores -= centres[:, None]
            if trimmed:
                scores[np.isnan(scores) & np.isfinite(centres)[:, None]] = 0.0
            covariance += scores @ scores.T
        root = np.sqrt(counts * (counts - 1))
        covariance /= np.outer(root, root)
    limits = _LIMITS_IF_BINARY if binary else {}
    return Estimates(
        list(terms),
        [term.estimate for term in terms.values()],
        covariance,
        scale=["log" if term.parameter in RATIOS else "identity" for term in terms.values()],
        bounds=[limits.get(term.parameter, (-np.inf, np.inf)) for term in terms.values()],
    )


class Resampler:
    """Draws, with replacement, the units that have any of ``rows``, and gives all their rows."""

    def __init__(self, sample: Sample, rows: Integers | slice) -> None:
        units = sample.units[rows]
        self._units = units[np.sort(np.unique(units, return_index=True)[1])]
        self._sorted_rows = np.argsort(sample.units, kind="stable")
        self._sizes = np.bincount(sample.units)
        self._ends = np.cumsum(self._sizes)

    def draw(self, stream: RStream) -> Integers:
        count = len(self._units)
        drawn = self._units[stream.sample_indices(count, count, replace=True)]
        sizes = self._sizes[drawn]
        shifts = np.repeat(self._ends[drawn] - np.cumsum(sizes), sizes)
        return self._sorted_rows[shifts + np.arange(len(shifts))]
