"""The inverse of an information matrix that may be singular."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

_LARGE = 40


def invert(information: Floats, floor: Floats) -> Floats:
    """Invert, taking the columns in order. One whose pivot is at most its floor gets zeros."""
    if (triangle := _cholesky(information, floor)) is None:
        return _swept(information, floor)
    root = _lapack().dtrtri(triangle, overwrite_c=True)[0]
    return np.asarray(root @ root.T)


def solve(information: Floats, floor: Floats, score: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """``invert(information, floor) @ score``, and the columns that get zeros."""
    if (triangle := _cholesky(information, floor)) is None:
        inverse = _swept(information, floor)
        return inverse @ score, inverse.diagonal() == 0
    return _lapack().dpotrs(triangle, score)[0], np.zeros(len(score), dtype=bool)


def _cholesky(information: Floats, floor: Floats) -> Floats | None:
    """The triangle of a matrix that is large enough to gain by it, and has no small pivot."""
    if len(floor) <= _LARGE:
        return None
    triangle, failed = _lapack().dpotrf(information.T)
    return triangle if not failed and (triangle.diagonal() ** 2 > floor).all() else None


def _lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


@kernel
def _swept(information: Floats, floor: Floats) -> Floats:
    size = len(floor)
    swept = information.copy()
    kept = np.zeros(size)
    for k in range(size):
        pivot = swept[k, k]
        if pivot > floor[k]:
            kept[k] = 1.0
            for i in range(size):
                if i != k:
                    ratio = swept[i, k] / pivot
                    for j in range(size):
                        swept[i, j] -= ratio * swept[k, j]
            for i in range(size):
                swept[i, k] = swept[k, i] = swept[k, i] / pivot
            swept[k, k] = -1.0 / pivot
    for i in range(size):
        for j in range(i + 1):
            swept[i, j] = swept[j, i] = -swept[j, i] if kept[i] * kept[j] else 0.0
    return swept
