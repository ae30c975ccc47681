"""Positions drawn with unequal probabilities, as R's ``sample(prob = )`` draws them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.rng.indices import Positions, index
from pyimpl.rng.twister import ROUNDING, Words, as_uniform, next_words, uniform


@kernel
def descending_order(p: NDArray[np.float64]) -> Positions:
    """Heapsort. It is not stable, and the order that it gives to ties decides R's draws."""
    order = np.arange(len(p))
    for root in range(len(p) // 2 - 1, -1, -1):
        _sink(p, order, root, len(p))
    for end in range(len(p) - 1, 0, -1):
        order[0], order[end] = order[end], order[0]
        _sink(p, order, np.int64(0), end)  # type: ignore[arg-type]
    return order


@kernel(allocates=False)
def _sink(p: NDArray[np.float64], heap: Positions, at: int, end: int) -> None:
    while 2 * at + 1 < end:
        child = 2 * at + 1
        if child + 1 < end and p[heap[child + 1]] < p[heap[child]]:
            child += 1
        if p[heap[at]] <= p[heap[child]]:
            return
        heap[at], heap[child] = heap[child], heap[at]
        at = child


@kernel
def fill_weighted_distinct(state: Words, p: NDArray[np.float64], out: Positions) -> None:
    """Invert the distribution of the items left, taken from the most likely down."""
    order = descending_order(p)
    mass_left = 1.0
    for draw in range(len(out)):
        target, cumulative = mass_left * uniform(state), 0.0
        # The items left are order[draw:].
        at = draw
        while at < len(p) - 1:
            cumulative += p[order[at]]
            if target <= cumulative:
                break
            at += 1
        out[draw] = order[at]
        mass_left -= p[order[at]]
        for i in range(at, draw, -1):
            order[i] = order[i - 1]


@kernel
def fill_by_inversion(state: Words, cumulative: NDArray[np.float64], out: Positions) -> None:
    """The first position whose cumulative probability reaches a uniform, redrawn if none does.

    The top bits of the uniform say where to start looking (Chen and Asau, 1974).
    """
    n, at = len(cumulative), 0
    guide = np.empty(256, np.int64)
    for top in range(256):
        while at < n and cumulative[at] < top / 256:
            at += 1
        guide[top] = at
    done = 0
    while done < len(out):
        words = next_words(state, len(out) - done)
        for i in range(len(words)):
            u, at = as_uniform(words[i]), guide[words[i] >> 24]
            while at < n and cumulative[at] < u:
                at += 1
            out[done] = at
            done += at < n


@kernel
def fill_by_alias(state: Words, p: NDArray[np.float64], out: Positions) -> None:
    """Walker's (1977) method: pick a cell, then its own item or the one that tops it up."""
    n = len(p)
    own_share, alias = _alias_table(p)
    for draw in range(len(out)):
        if state[ROUNDING]:
            point = uniform(state) * n
            cell = int(point)
            is_own = point < own_share[cell] + cell
        else:
            cell = index(state, n)
            is_own = uniform(state) < own_share[cell]
        out[draw] = cell if is_own else alias[cell]


@kernel
def _alias_table(p: NDArray[np.float64]) -> tuple[NDArray[np.float64], Positions]:
    n = len(p)
    share, alias, queue = np.empty(n), np.arange(n), np.empty(n, np.int64)
    # Short cells queue first. A donor that runs short is then already in its place behind them.
    short, donor = 0, n
    for i in range(n):
        share[i] = p[i] * n
        if share[i] < 1.0:
            queue[short] = i
            short += 1
        else:
            donor -= 1
            queue[donor] = i
    for turn in range(n - 1):
        if short == 0 or donor == n:
            break
        alias[queue[turn]] = queue[donor]
        share[queue[donor]] += share[queue[turn]] - 1.0
        donor += share[queue[donor]] < 1.0
    return share, alias
