"""One step of a chain: a variable, the rows to fill, and the predictors fit to use."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyimpl.estimates import Floats
from pyimpl.missing.variables import Variable, varies
from pyimpl.rng.stream import RStream

_LEAST_VARIANCE_IN_R = 1e-4
_LEAST_EIGENVALUE_RATIO = 1e-4
_MOST_CORRELATION = 0.99


@dataclass(frozen=True, eq=False)
class Task:
    """Designs are transposed, and their first row is the intercept.

    Attributes:
        latest: The variable's latest imputations.
        design, rows: Every predictor on every row of the data, and those that this model uses.
        known, y: The design and the variable on the rows that the model is fitted to.
        wanted: The design on the rows to impute.
    """

    variable: Variable
    latest: Floats
    design: Floats
    rows: NDArray[np.int64]
    known: Floats
    y: Floats
    wanted: Floats
    stream: RStream
    donors: int
    like_r: bool


def usable_predictors(xt: Floats, y: Floats, centred: Floats, like_r: bool) -> NDArray[np.bool_]:
    """Those that vary, are no stand-in for ``y``, and are not nearly collinear.

    While the correlation matrix is nearly singular, the predictor that weighs most in its weakest
    direction goes. R calls any variance below 1e-4 nothing, whatever the units.
    ``centred`` is room to work in, with one row more than ``xt``.
    """
    means = np.append(xt.mean(axis=1), y.mean())
    np.subtract(xt, means[:-1, None], out=centred[:-1])
    np.subtract(y, means[-1], out=centred[-1])
    covariance = centred @ centred.T / (len(y) - 1)
    variance = covariance.diagonal()
    spread = variance > _LEAST_VARIANCE_IN_R if like_r else varies(variance, means)
    sd = np.sqrt(np.where(spread, variance, 1.0))
    correlation = covariance / sd / sd[:, None]
    usable = spread[:-1] & spread[-1] & (correlation[-1, :-1] < _MOST_CORRELATION)
    while len(left := np.flatnonzero(usable)) > 1:
        strengths, directions = np.linalg.eigh(correlation[left[:, None], left])
        if strengths[0] >= _LEAST_EIGENVALUE_RATIO * strengths[-1]:
            break
        weight = np.abs(directions[:, 0])
        # Twins weigh the same. The last goes, so that rounding does not choose.
        usable[left[weight > (1 - 1e-9) * weight.max()][-1]] = False
    return usable


def draw_noise(root: Floats, stream: RStream) -> Floats:
    """A normal vector of covariance V = A A', as V's lower Cholesky factor times standard normals.

    The factor comes from A itself, whose condition number is the root of V's.
    """
    upper = np.asarray(np.linalg.qr(root.T, mode="r"))
    return (stream.rnorm(len(upper)) * np.sign(upper.diagonal())) @ upper
