"""Orthogonal polynomials: of a variable (``poly``), and of an ordered factor's levels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pyimpl.design.frames import Floats, is_moderate
from pyimpl.design.values import check_size
from pyimpl.errors import DataError

MAX_ORDERED_LEVELS = 95


@dataclass(frozen=True, eq=False)
class PolynomialBasis:
    """With u = x - centre: p[k + 1] = ((u - shifts[k]) p[k] - norms[k] p[k - 1]) / norms[k + 1].

    p[0] is the constant ``first``. Raw powers are the case of no shifts and no earlier term.
    """

    centre: float
    first: float
    shifts: Floats
    norms: Floats
    orthogonal: bool

    def __call__(self, x: Floats) -> Floats:
        return self._recur(x, None)[:, 2:]

    def slope(self, x: Floats) -> Floats:
        """The derivative of each column, which obeys the same recurrence plus p[k]."""
        return self._recur(x, self._recur(x, None))[:, 2:]

    def _recur(self, x: Floats, added: Floats | None) -> Floats:
        check_size(len(x), len(self.shifts))
        centred = x - self.centre
        out = np.zeros((len(x), len(self.shifts) + 2), order="F")
        out[:, 1] = self.first if added is None else 0
        for k, shift in enumerate(self.shifts):
            following = (centred - shift) * out[:, k + 1]
            if self.orthogonal:
                following -= self.norms[k] * out[:, k]
            if added is not None:
                following += added[:, k + 1]
            np.divide(following, self.norms[k + 1], out=out[:, k + 2])
        return out


def polynomial_basis(x: Floats, degree: int, *, raw: bool = False) -> PolynomialBasis:
    """Fit ``poly`` by Stieltjes's procedure: columns orthonormal over ``x``, and to a constant.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> polynomial_basis(x, 1)(x).ravel().round(4).tolist()
    [-0.7071, 0.0, 0.7071]
    """
    shifts, norms = np.zeros(degree), np.ones(degree + 1)
    if raw:
        return PolynomialBasis(0.0, 1.0, shifts, norms, orthogonal=False)
    if not (is_moderate(x) or np.isfinite(x).all()):
        raise DataError("missing and infinite values are not allowed in poly(); drop those rows")
    if degree >= len(set(x[:50].tolist())) and degree >= len(np.unique(x)):
        raise DataError("the degree of poly() must be less than the number of distinct values")
    centre, first = float(x.sum()) / len(x), len(x) ** -0.5
    centred = x - centre
    previous, current = np.zeros(len(x)), np.full(len(x), first)
    for k in range(degree):
        shifts[k] = (centred * current) @ current
        following = (centred - shifts[k]) * current - norms[k] * previous
        norms[k + 1] = np.sqrt(following @ following)
        previous, current = current, following / norms[k + 1]
    return PolynomialBasis(centre, first, shifts, norms, orthogonal=True)


@lru_cache(maxsize=32)
def polynomial_contrasts(count: int) -> tuple[Floats, tuple[str, ...]]:
    """R's ``contr.poly``: one row per level, and the columns' names.

    The discrete Chebyshev polynomials are found in whole numbers. Levels that share a value then
    share its last bit too, on every machine, so a tree cannot cut between them.
    """
    if count > MAX_ORDERED_LEVELS:
        raise DataError(f"an ordered factor may have {MAX_ORDERED_LEVELS} levels; got {count}")
    line = np.arange(1 - count, count, 2).astype(object)
    previous, current, table = line**0, line, np.empty((count - 1, count))
    for k, row in enumerate(table, 1):
        squares = current * current
        row[:] = np.sign(current) * np.sqrt((squares / squares.sum()).astype(np.float64))
        following = (2 * k + 1) * line * current - k * (count**2 - k**2) * previous
        previous, current = current, following // (k + 1)
    names = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count)))
    return table.T, names[: count - 1]
