"""Distance matrices between units, to inspect or to hand to ``matchit``."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.design.matrix import build_design
from pyimpl.errors import ArgumentError, LimitError
from pyimpl.estimates import Floats
from pyimpl.propensity.coordinates import measurable, transform, whiten
from pyimpl.propensity.covariates import MOST_CELLS, distance_columns


def mahalanobis_dist(
    formula: str, data: Any, *, s_weights: Any = None, var: Any = None, discarded: Any = None
) -> Floats:
    """√((x − y)′ S⁻¹ (x − y)); R's ``MatchIt::mahalanobis_dist``.

    With a treatment on the left of the formula, rows are treated units, columns are controls, and
    S is pooled within groups. Without one, every unit is compared with every other. Units flagged
    in ``discarded`` do not count towards S. ``var`` gives S itself, or its diagonal.

    >>> mahalanobis_dist("~ x", {"x": [0, 2, 4]})[0].round(12).tolist()
    [0.0, 1.0, 2.0]
    """
    return _distances("mahalanobis", formula, data, s_weights, discarded, var)


def robust_mahalanobis_dist(
    formula: str, data: Any, *, s_weights: Any = None, discarded: Any = None
) -> Floats:
    """``mahalanobis_dist`` on ranks (Rosenbaum, Design of Observational Studies).

    >>> robust_mahalanobis_dist("~ x", {"x": [0, 2, 400]})[0].round(12).tolist()
    [0.0, 1.0, 2.0]
    """
    return _distances("robust_mahalanobis", formula, data, s_weights, discarded)


def scaled_euclidean_dist(
    formula: str, data: Any, *, s_weights: Any = None, var: Any = None, discarded: Any = None
) -> Floats:
    """``mahalanobis_dist`` with only the diagonal of S.

    >>> scaled_euclidean_dist("~ x", {"x": [0, 2, 4]})[0].tolist()
    [0.0, 1.0, 2.0]
    """
    return _distances("scaled_euclidean", formula, data, s_weights, discarded, var)


def euclidean_dist(formula: str, data: Any) -> Floats:
    """``mahalanobis_dist`` with the identity for S.

    >>> euclidean_dist("t ~ x + y", {"t": [1, 0], "x": [0, 3], "y": [0, 4]}).tolist()
    [[5.0]]
    """
    return _distances("euclidean", formula, data, None, None)


def _distances(
    metric: str, formula: str, data: Any, s_weights: Any, discarded: Any, var: Any = None
) -> Floats:
    from scipy.spatial.distance import cdist

    design = build_design(formula, data, na_action="fail")
    everyone = np.ones(len(design.x), bool)
    treated = None if design.response is None else frames.binary(design.response, "treatment") == 1
    rows, columns = (everyone, everyone) if treated is None else (treated, ~treated)
    if int(rows.sum()) * int(columns.sum()) > MOST_CELLS:
        raise LimitError(
            f"the matrix would have more than {MOST_CELLS:,} cells; "
            f"matchit(distance={metric!r}) needs no matrix"
        )
    weights = None if s_weights is None else frames.weights(s_weights, "s_weights", design.data)
    dropped = ~everyone
    if discarded is not None:
        dropped = frames.binary(discarded, "discarded", design.data, both=False) == 1
    x = distance_columns(design)
    if var is None:
        points = transform(x, metric, treated, weights, dropped)
    elif s_weights is None and discarded is None:
        covariance = _given_covariance(var, x.shape[1])
        spread = np.sqrt(covariance.diagonal())
        points = measurable(x / spread)
        if metric == "mahalanobis":
            points = whiten(points, covariance / np.outer(spread, spread))
    else:
        raise ArgumentError("s_weights and discarded serve to estimate var; give them or it")
    return cdist(points[rows], points[columns])


def _given_covariance(var: Any, columns: int) -> Floats:
    if checks.shape(var, "var") not in ((columns,), (columns, columns)):
        raise ArgumentError(
            f"var must hold {columns} variances, or be a square matrix of that size"
        )
    given = frames.numeric(np.ravel(var), "var").reshape(np.shape(var))
    covariance = np.diag(given) if given.ndim == 1 else given
    if (covariance.diagonal() > 0).all():
        scaled = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        if np.allclose(scaled, scaled.T) and np.linalg.eigvalsh(scaled)[0] > -1e-8:
            return covariance
    raise ArgumentError("var must be a covariance: symmetric, and with positive variances")
