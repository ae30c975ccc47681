"""Brent's (1973) search for a minimum on an interval, trying the points that R tries."""

from __future__ import annotations

import math
from collections.abc import Callable

_GOLDEN = (3 - math.sqrt(5)) / 2


def minimize_on_interval(
    function: Callable[[float], float], low: float, high: float, *, absolute: float, relative: float
) -> float:
    """The best point tried: by parabolas through the best three, or else by golden section.

    It stops once the minimum is bracketed to about ``absolute + 3 relative |x|``.

    >>> round(minimize_on_interval(math.cos, 0, 5, absolute=1e-6, relative=2e-8), 5)
    3.14159
    """
    start = low + _GOLDEN * (high - low)
    best = second = third = start, function(start)
    step = earlier_step = 0.0
    while True:
        x, middle = best[0], (low + high) / 2
        least = relative * abs(x) + absolute / 3
        if abs(x - middle) <= 2 * least - (high - low) / 2:
            return x
        jump = _to_vertex(best, second, third) if abs(earlier_step) > least else math.inf
        if abs(jump) < abs(earlier_step) / 2 and low < x + jump < high:
            near_end = min(x + jump - low, high - x - jump) < 2 * least
            earlier_step, step = step, math.copysign(least, middle - x) if near_end else jump
        else:
            earlier_step = (low if x >= middle else high) - x
            step = _GOLDEN * earlier_step
        point = x + math.copysign(max(abs(step), least), step)
        tried = point, function(point)
        if tried[1] <= best[1]:
            low, high = (x, high) if point >= x else (low, x)
            best, second, third = tried, best, second
            continue
        low, high = (point, high) if point < x else (low, point)
        if tried[1] <= second[1] or second[0] == x:
            second, third = tried, second
        elif tried[1] <= third[1] or third[0] in (x, second[0]):
            third = tried


def _to_vertex(*points: tuple[float, float]) -> float:
    """The way from the first point to the vertex of the parabola through all three."""
    (x, at_x), (a, at_a), (b, at_b) = points
    near, far = (x - a) * (at_x - at_b), (x - b) * (at_x - at_a)
    return math.inf if near == far else ((x - a) * near - (x - b) * far) / (2 * (far - near))
