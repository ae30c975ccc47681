"""The inner loop of Table 3, which refits CaT, CF and DiD a million times.

It cannot be ``triangulate``'s bootstrap, because the authors' resampled CF reads a column by its
position in the resample. With that switched off the two agree, and a test says so.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.models.irls import CONVERGED, irls
from pyimpl.models.links import BINOMIAL, GAUSSIAN, IDENTITY, LOGIT, inverse_link
from pyimpl.models.triangles import dot

ONE, Z, W0, W1, Y0, X, Y1 = range(7)
"""The rows of a cohort's table."""

_RESIDUAL_BY_Z, _RESIDUAL = Z, W0  # CF needs neither row, so it reuses them.


@kernel
def _logistic(
    table: Floats, response: int, counts: Floats, columns: NDArray[np.int64], start: Floats
) -> tuple[float, Floats, Floats]:
    """The last coefficient, the means and their slopes. ``start`` is used if it is known."""
    known = not np.isnan(start[0])
    fit = irls(
        table, table[response], counts, np.empty(0), columns, start[: len(start) * known],
        BINOMIAL, LOGIT, True, 1e-8, 25,
    )  # fmt: skip
    for j in range(0 if known else len(start)):
        start[j] = fit.coefficients[j]
    mean, slope = inverse_link(LOGIT, fit.eta)
    return fit.coefficients[-1] if fit.status == CONVERGED else np.nan, mean, slope


@kernel
def refit(
    table: Floats,
    picks: NDArray[np.uint16],
    first: NDArray[np.int64],
    study: NDArray[np.int64],
    prior: NDArray[np.int64],
    variants: NDArray[np.bool_],
) -> Floats:
    """For each row of ``picks``: CaT, DiD, then one CF for each variant.

    ``first``, ``study`` and ``prior`` list the regressors of the first stage and of each period.
    DiD's periods share no coefficient, so its study period is CaT's model. A variant says whether
    CF takes Z by position from the original sample, and whether it adjusts for Y0.
    """
    n = table.shape[1]
    estimates = np.empty((len(picks), 2 + len(variants)))
    starts = np.full((3, len(study)), np.nan)
    ones, design = np.ones(n), np.ones(table.shape)
    tally, kept, counts = np.empty(n, np.uint16), np.empty(n + 1, np.uint16), np.empty(n + 1)
    residual = np.empty(n)
    # Y0 is first, so that it can be left out.
    controls = np.array([Y0, ONE, W1, _RESIDUAL, _RESIDUAL_BY_Z, X])
    for at in range(len(picks)):
        picked = picks[at]
        for i in range(n):
            tally[i] = 0
        for i in range(n):
            tally[picked[i]] += 1
        size = 0
        for i in range(n):
            kept[np.uint64(size)], counts[np.uint64(size)] = i, tally[i]
            size += tally[i] > 0
        distinct, weights = np.empty((len(table), size)), counts[:size]
        for row in range(len(table)):
            for i in range(size):
                distinct[row, i] = table[row, kept[i]]

        after, _, slope = _logistic(distinct, Y1, weights, study, starts[0])
        study_slope = dot(weights, slope) / n
        before, _, slope = _logistic(distinct, Y0, weights, prior, starts[1])
        estimates[at, 0] = after * study_slope
        estimates[at, 1] = (after - before) * (study_slope + dot(weights, slope) / n) / 2

        relevance, fitted, _ = _logistic(distinct, X, weights, first, starts[2][: len(first)])
        for i in range(size):
            residual[kept[i]] = distinct[X, i] - fitted[i]
        for i in range(n):
            patient = picked[i]
            design[W1, i], design[Y0, i] = table[W1, patient], table[Y0, patient]
            design[X, i], design[Y1, i] = table[X, patient], table[Y1, patient]
            design[_RESIDUAL, i] = residual[patient]
        for variant in range(len(variants)):
            by_position, with_prior = variants[variant, 0], variants[variant, 1]
            for i in range(n):
                z = table[Z, i] if by_position else table[Z, picked[i]]
                design[_RESIDUAL_BY_Z, i] = design[_RESIDUAL, i] * z
            columns = controls[1 - with_prior :]
            fit = irls(
                design, design[Y1], ones, np.empty(0), columns, np.zeros(len(columns)),
                GAUSSIAN, IDENTITY, False, 1e-8, 1,
            )  # fmt: skip
            estimates[at, 2 + variant] = np.nan if np.isnan(relevance) else fit.coefficients[-1]
    return estimates
