"""The kernel of the published L-table: draw samples from one correlation matrix, and fit them."""

from __future__ import annotations

import math

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.models.irls import irls
from pyimpl.models.links import BINOMIAL, LOGIT
from pyimpl.models.triangles import dot
from pyimpl.rng.normal import fill_normal
from pyimpl.rng.twister import Words


@kernel
def fit_samples(
    state: Words, root: Floats, cut_y: float, cut_t: float, n: int, out: Floats
) -> None:
    """Draw (Y*, T*, U) as ``MASS::mvrnorm`` does, for each row of ``out``.

    A row gets the crude and the adjusted odds ratio, U's correlations with T and with Y, and the
    means of T and Y.
    """
    draws, y, ones = np.empty(3 * n), np.empty(n), np.ones(n)
    design, cells = np.ones((3, n)), np.ones((2, 4))
    cell_y, counts, none = np.zeros(4), np.empty(4), np.empty(0)
    cells[1, 0] = cells[1, 1] = 0.0
    cell_y[1] = cell_y[3] = 1.0
    t, u, columns = design[1], design[2], np.arange(3)
    first, second, third = draws[:n], draws[n : 2 * n], draws[2 * n :]
    (y1, y2, y3), (t1, t2, t3), (u1, u2, u3) = root[0], root[1], root[2]
    for row in range(len(out)):
        fill_normal(state, draws)
        for i in range(n):
            y[i] = y1 * first[i] + y2 * second[i] + y3 * third[i] > cut_y
        for i in range(n):
            t[i] = t1 * first[i] + t2 * second[i] + t3 * third[i] > cut_t
        for i in range(n):
            u[i] = u1 * first[i] + u2 * second[i] + u3 * third[i]
        treated, events, both = dot(t, t), dot(y, y), dot(t, y)
        counts[0], counts[1] = n - treated - events + both, events - both
        counts[2], counts[3] = treated - both, both
        # An empty cell has a finite odds ratio in R, which only its iteration gives.
        crude = irls(
            cells, cell_y, counts, none, columns[:2], none, BINOMIAL, LOGIT, True, 1e-8, 25
        )
        full = irls(design, y, ones, none, columns, none, BINOMIAL, LOGIT, False, 1e-8, 25)
        out[row, 0], out[row, 1] = math.exp(crude.coefficients[1]), math.exp(full.coefficients[1])
        mean = dot(u, ones) / n
        squares = dot(u, u) - n * mean * mean
        out[row, 2] = (dot(u, t) - mean * treated) / math.sqrt(
            squares * treated * (1 - treated / n)
        )
        out[row, 3] = (dot(u, y) - mean * events) / math.sqrt(squares * events * (1 - events / n))
        out[row, 4], out[row, 5] = treated / n, events / n
