"""Weighted sums between pieces of follow-up and outcome times, one piece at a time.

``spans`` holds each piece's first time, last time and dose; ``lines`` its level, r_O and -r_E.
``curves`` holds Λ_O, Λ_E, limit, scale and floor, by times.
"""

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.design.frames import Floats, Integers
from pyimpl.models.elementary import exp
from pyimpl.models.triangles import dot


@kernel(inline=True)
def _weigh(spans: Integers, lines: Floats, piece: int, curves: Floats, weights: Floats) -> None:
    level, observed, experimental = lines[0, piece], lines[1, piece], lines[2, piece]
    for k in range(np.uint64(spans[0, piece]), np.uint64(spans[1, piece])):
        weight = exp(level + observed * curves[0, k] + experimental * curves[1, k])
        limit = curves[2, k]
        weights[k] = curves[4, k] + curves[3, k] * (limit if weight > limit else weight)


@kernel
def add_to_times(
    spans: Integers, lines: Floats, curves: Floats, values: Floats, totals: Floats
) -> None:
    """Add weight × ``values[:, piece]`` to ``totals[dose, :, time]``."""
    weights = np.empty(curves.shape[1])
    for piece in range(spans.shape[1]):
        _weigh(spans, lines, piece, curves, weights)
        dose = np.uint64(spans[2, piece])
        for q in range(len(values)):
            value = values[q, piece]
            for k in range(np.uint64(spans[0, piece]), np.uint64(spans[1, piece])):
                totals[dose, q, k] += value * weights[k]


@kernel
def sum_over_times(
    spans: Integers, lines: Floats, curves: Floats, values: Floats, totals: Floats
) -> None:
    """Set ``totals[:, piece]`` to the sum of weight × ``values[dose, :, time]``."""
    weights = np.empty(curves.shape[1])
    for piece in range(spans.shape[1]):
        _weigh(spans, lines, piece, curves, weights)
        first, last, dose = spans[0, piece], spans[1, piece], spans[2, piece]
        for q in range(len(totals)):
            totals[q, piece] = dot(weights[first:last], values[dose, q, first:last])
