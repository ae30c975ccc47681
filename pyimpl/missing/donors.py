"""The loops of predictive mean matching."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats

Positions = NDArray[np.int64]


@kernel
def predict(xt: Floats, coefficients: Floats) -> Floats:
    """x'b, with the same arithmetic for every row. BLAS would split the ties of equal rows."""
    out = np.zeros(xt.shape[1])
    for j in range(len(xt)):
        for i in range(len(out)):
            out[i] += coefficients[j] * xt[j, i]
    return out


@kernel
def walk_outwards(donors: Floats, targets: Floats, ranks: Positions, at: Positions) -> None:
    """Move ``at`` from where each target would sort in to its donor of that rank in nearness.

    ``donors`` ascend, ranks count from 0, and of two equally near donors the higher is first.
    """
    for i in range(len(targets)):
        below, above = at[i] - 1, at[i]
        for _ in range(ranks[i] + 1):
            if above == len(donors) or (
                below >= 0 and targets[i] - donors[below] < donors[above] - targets[i]
            ):
                at[i] = below
                below -= 1
            else:
                at[i] = above
                above += 1
