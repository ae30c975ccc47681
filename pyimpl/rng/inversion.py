"""Many counts at once by inversion, each from its own binomial or Poisson distribution.

In both, P(k) / P(k - 1) = a / k - b. Walking up all distributions together vectorises, and spares
each draw a loop whose length no processor can predict.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel

CHUNK = 256
LARGEST_INVERTED = 111


@kernel(allocates=False)
def invert_together(pending: NDArray[np.float64], size: int) -> None:
    """The rows are the uniform, P(0), a, b and the count, which is set in ``size`` columns."""
    left, mass, a, b, count = pending[0], pending[1], pending[2], pending[3], pending[4]
    for i in range(size):
        count[i] = 0.0
    for k in range(1, LARGEST_INVERTED + 1):
        going = 0
        for i in range(size):
            left[i] -= abs(mass[i])
            mass[i] *= a[i] / k - b[i]
        for i in range(size):
            count[i] += left[i] >= 0.0
            going += left[i] >= 0.0
        if not going:
            return
