"""Iteratively reweighted least squares on arrays, step for step as R's ``glm.fit``.

Each iteration is one sweep over blocks of rows that stay in cache. It solves for the change in
the coefficients, so that the next iteration corrects this one's rounding.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyimpl.compiled import kernel
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Floats, read_only
from pyimpl.models.elementary import intrinsic
from pyimpl.models.links import (
    BINOMIAL,
    GAMMA,
    GAUSSIAN,
    IDENTITY,
    INVERSE,
    INVERSE_GAUSSIAN,
    INVERSE_SQUARE,
    LOG,
    LOGIT,
    POISSON,
    fill_means,
    fill_start,
    fill_unit_deviances,
    fill_working,
)
from pyimpl.models.triangles import (
    add_cross_products,
    cholesky,
    dot,
    drop_aliased,
    invert,
    reflect_in,
)

CONVERGED, NOT_CONVERGED, FAILED = range(3)
NONE = np.empty(0)
"""No offset, or no starting values."""

_ABSENT = read_only(NONE)
_CANONICAL = {
    GAUSSIAN: IDENTITY,
    BINOMIAL: LOGIT,
    POISSON: LOG,
    GAMMA: INVERSE,
    INVERSE_GAUSSIAN: INVERSE_SQUARE,
}
_BLOCK = 512
# Cross-products lose this factor of precision; past it, reflections take over.
_MOST_INFLATION = 1e4
_DEVIANCE_ONLY, _CROSS_PRODUCTS, _REFLECTIONS = range(3)


class IrlsFit(NamedTuple):
    """A fit. Aliased columns hold NaN, and so does every column when ``status`` is FAILED.

    As in R, ``covariance`` (before scaling by the dispersion) and ``working_weights`` are those
    that entered the last iteration. ``halved`` says that a step was cut to keep the means valid.
    ``root @ root.T`` is the covariance, with zeros for aliased columns; quadratic forms taken
    through it keep their precision when columns are nearly collinear.
    """

    coefficients: Floats
    covariance: Floats
    eta: Floats
    working_weights: Floats
    deviance: float
    rank: int
    iterations: int
    status: int
    halved: bool
    root: Floats


@kernel
def _sweep(
    xt: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    columns: NDArray[np.int64],
    beta: Floats,
    family: int,
    link: int,
    binary: bool,
    repeats: bool,
    from_response: bool,
    method: int,
    eta: Floats,
    working: Floats,
    triangle: Floats,
    block: Floats,
) -> float:
    """The deviance at ``beta``, or at R's start; and the least-squares problem of the next step."""
    size = len(columns)
    for j in range(size if method != _DEVIANCE_ONLY else 0):
        for k in range(size + 1):
            triangle[j, k] = 0.0
    score, mu, slope = block[size], block[size + 1], block[size + 2]
    deviance = 0.0
    for low in range(0, len(y), _BLOCK):
        high = min(low + _BLOCK, len(y))
        rows = high - low
        y_here, weights_here, offset_here = y[low:high], weights[low:high], offset[low:high]
        eta_here, working_here = eta[low:high], working[low:high]
        for i in range(rows):
            mu[i] = 0.0
        for i in range(len(offset_here)):
            mu[i] = offset_here[i]
        for j in range(size):
            column, coefficient = xt[columns[j]][low:high], beta[j]
            for i in range(rows):
                block[j, i] = column[i]
                mu[i] += coefficient * column[i]
        if from_response:
            fill_start(family, link, repeats, y_here, weights_here, eta_here)
        else:
            for i in range(rows):
                eta_here[i] = mu[i]
        fill_means(link, eta_here, mu, slope)
        fill_unit_deviances(family, binary, y_here, mu, score)
        deviance += dot(weights_here, score)
        if method == _DEVIANCE_ONLY:
            continue
        fill_working(family, y_here, weights_here, mu, slope, working_here, score)
        if from_response:
            for i in range(rows):
                score[i] += working_here[i] * eta_here[i]
            for i in range(len(offset_here)):
                score[i] -= working_here[i] * offset_here[i]
        if method == _CROSS_PRODUCTS:
            add_cross_products(triangle, block, working_here)
            continue
        for i in range(rows):
            slope[i] = math.sqrt(working_here[i])
            score[i] = score[i] / slope[i] if slope[i] > 0 else 0.0
        for j in range(size):
            for i in range(rows):
                block[j, i] *= slope[i]
        reflect_in(triangle, block, rows)
    return deviance


@kernel
def _iterate(
    xt: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    columns: NDArray[np.int64],
    start: Floats,
    family: int,
    link: int,
    repeats: bool,
    epsilon: float,
    max_iterations: int,
    eta: Floats,
    working: Floats,
    spare: Floats,
) -> IrlsFit:
    n, size = len(y), len(columns)
    beta, previous = np.empty(size), np.empty(size)
    triangle, inverse = np.empty((size, size + 1)), np.zeros((size, size))
    # Rows that start on a cache line load twice as fast.
    width = (min(n, _BLOCK) + 15) // 8 * 8
    memory = np.empty((size + 3) * width + 8)
    skip = -np.int64(memory.ctypes.data) % 64 // 8
    block = memory[skip : skip + (size + 3) * width].reshape((size + 3, width))
    for j in range(size):
        beta[j] = previous[j] = start[j] if len(start) else 0.0
    fractions = 0
    for i in range(n):
        fractions += (y[i] != 0) & (y[i] != 1)
    # R lets a small epsilon shrink this below rounding error, and then misses aliased columns.
    tolerance = max(min(1e-7, epsilon / 1000), 1e-11)

    from_response = len(start) == 0 and size > 0
    solver = method = int(np.int64(_CROSS_PRODUCTS))
    status, iterations, halvings, halved, judged = NOT_CONVERGED, 0, 0, False, False
    deviance = np.nan
    while True:
        latest = _sweep(
            xt, y, weights, offset, columns, beta, family, link, fractions == 0, repeats,
            from_response, method, eta, spare, triangle, block,
        )  # fmt: skip
        if not math.isfinite(latest):
            halvings += 1
            if iterations <= (len(start) == 0) or halvings > max_iterations:
                status = FAILED
                break
            halved = True
            for j in range(size):
                beta[j] = (beta[j] + previous[j]) / 2
            continue
        if not judged:
            change, deviance, judged = abs(latest - deviance), latest, True
            # A linear model's second step only polishes the first.
            linear = family == GAUSSIAN and link == IDENTITY
            if change / (abs(deviance) + 0.1) < epsilon or (linear and iterations == 2):
                status = CONVERGED
            if status == CONVERGED or iterations == max_iterations:
                break
        if method == _DEVIANCE_ONLY:
            method = solver
            continue
        if method == _CROSS_PRODUCTS:
            cholesky(triangle)
        else:
            drop_aliased(triangle, beta, tolerance, block)
        if not invert(triangle, inverse) < _MOST_INFLATION and method == _CROSS_PRODUCTS:
            solver = method = _REFLECTIONS
            continue
        expected_fall = 0.0
        for j in range(size):
            step = 0.0
            for k in range(j, size):
                step += inverse[j, k] * triangle[k, size]
            previous[j] = beta[j]
            beta[j] = beta[j] + step if inverse[j, j] != 0 else 0.0
            expected_fall += triangle[j, size] * triangle[j, size]
        working, spare = spare, working
        iterations, halvings, judged, from_response = iterations + 1, 0, False, False
        # What is likely to be the last sweep need not prepare another step.
        if expected_fall < epsilon * (abs(deviance) + 0.1) or iterations == max_iterations:
            method = _DEVIANCE_ONLY

    covariance = np.empty((size, size))
    rank = 0
    for j in range(size):
        kept = status != FAILED and inverse[j, j] != 0
        rank += kept
        beta[j] = beta[j] if kept else np.nan
        for k in range(j + 1):
            total = 0.0 if kept and inverse[k, k] != 0 else np.nan
            for i in range(j, size):
                total += inverse[j, i] * inverse[k, i]
            covariance[j, k] = covariance[k, j] = total
    return IrlsFit(
        beta, covariance, eta, working, deviance, rank, iterations, status, halved, inverse
    )


@intrinsic
def _readonly(_typing: Any, array: Any) -> Any:
    """The same array, typed as read-only, so that all callers share one compiled iteration."""

    def share(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, signature.return_type, arguments[0])
        return arguments[0]

    return array.copy(readonly=True)(array), share


@kernel
def irls(
    xt: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    columns: NDArray[np.int64],
    start: Floats,
    family: int,
    link: int,
    repeats: bool,
    epsilon: float,
    max_iterations: int,
) -> IrlsFit:
    """Fit a generalised linear model, from Python or from inside a kernel. Nothing is checked.

    Args:
        xt: The design, transposed and C-contiguous: one row per column of the model.
        y, weights: The response and the prior weights.
        offset: One value per observation, or an empty array.
        columns: The rows of ``xt`` to use.
        start: One value per used column, or an empty array for R's start from the response.
        family, link: Codes from ``pyimpl.models.links``.
        repeats: The weights count repeated rows, so the start is that of unweighted rows.
        epsilon, max_iterations: As in ``glm.control``, whose defaults are 1e-8 and 25.
            With no iterations, only the deviance and ``eta`` at the start are found.
    """
    # Without the casts, numba would compile again for each caller's literal values.
    return _iterate(
        _readonly(xt), _readonly(y), _readonly(weights), _readonly(offset), _readonly(columns),
        _readonly(start), int(np.int64(family)), int(np.int64(link)), bool(repeats), float(epsilon),
        int(np.int64(max_iterations)), np.empty(len(y)), np.empty(len(y)), np.empty(len(y)),
    )  # fmt: skip


def fit_arrays(
    xt: ArrayLike,
    y: ArrayLike,
    *,
    family: int = BINOMIAL,
    link: int | None = None,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    columns: ArrayLike | None = None,
    start: ArrayLike | None = None,
    repeats: bool = False,
    epsilon: float = 1e-8,
    max_iterations: int = 25,
) -> IrlsFit:
    """``irls`` with R's defaults, for arrays of any type and layout.

    >>> fit_arrays([[1, 1, 1, 1]], [0, 1, 1, 1]).coefficients.round(6).item()  # log 3
    1.098612
    """
    design, response = read_only(xt), read_only(y)
    prior = read_only(np.ones(len(response)) if weights is None else weights)
    used = read_only(np.arange(len(design)) if columns is None else columns, np.int64)
    shift, first = (_ABSENT if each is None else read_only(each) for each in (offset, start))
    if not design.shape[1:] == response.shape == prior.shape or len(shift) not in (0, len(prior)):
        raise ArgumentError("the design, response, weights and offset must cover the same rows")
    if len(first) not in (0, len(used)):
        raise ArgumentError(f"start must hold {len(used)} values, one a column; got {len(first)}")
    link = _CANONICAL[family] if link is None else link
    # NumPy's buffers get huge pages, which a kernel's own do not.
    return _iterate(
        design, response, prior, shift, used, first, int(family), int(link), bool(repeats),
        float(epsilon), int(max_iterations), np.empty(len(prior)), np.empty(len(prior)),
        np.empty(len(prior)),
    )  # fmt: skip
