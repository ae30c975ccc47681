"""The inverse of an information matrix that may be singular."""

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats


@kernel
def invert(information: Floats, floor: Floats) -> Floats:
    """Invert by sweeping the columns in order. One whose pivot is at most its floor gets zeros."""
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
