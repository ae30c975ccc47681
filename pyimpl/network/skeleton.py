"""Which pairs of nodes no set of their neighbours makes independent."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from pyimpl.errors import LimitError
from pyimpl.network.independence import Tester
from pyimpl.network.patterns import Matrix

MAX_TESTS = 10_000_000


class Separation(NamedTuple):
    """How a search ended: the last p-value, the largest one, and the set that separates, if any."""

    p_value: float
    largest: float
    given: tuple[int, ...] | None


@dataclass
class Search:
    """Tests between nodes, where node i is column ``order[i]`` of the tester's data."""

    tester: Tester
    order: Sequence[int]
    alpha: float
    max_sx: int
    ntests: int = 0

    def separate(
        self, x: int, y: int, pool: Sequence[int], sizes: Iterable[int], fixed: tuple[int, ...] = ()
    ) -> Separation:
        """Try the subsets of ``pool`` in order, each with ``fixed``, until one separates."""
        order, tester = self.order, self.tester
        # With gaps in Gaussian data, R heeds only the last subset and forgets which it was.
        heeds_last = (
            tester.like_r
            and tester.variables.kind == "continuous"
            and any(order[node] in tester.variables.observed for node in (x, y, *fixed, *pool))
        )
        p_value = largest = 0.0
        for size in sizes:
            for subset in combinations(pool, size):
                # R counts a test twice when the subset is empty.
                self.ntests += 1 + (tester.like_r and not size)
                if self.ntests > MAX_TESTS:
                    raise LimitError(f"the search needs over {MAX_TESTS:,} tests; lower max_sx")
                given = fixed + subset
                p_value = tester(order[x], order[y], [order[node] for node in given])[2]
                largest = max(largest, p_value)
                if p_value > self.alpha and not (heeds_last and size):
                    return Separation(p_value, largest, given)
        return Separation(p_value, largest, () if p_value > self.alpha else None)


def find_skeleton(
    search: Search, required: Matrix, excluded: Matrix
) -> tuple[list[list[int]], dict[tuple[int, int], Separation]]:
    """Each node's neighbours, and for each pair (x < y) that a test separated, how.

    Neighbours are updated only between sizes of the conditioning set, which makes the result
    independent of the order of the nodes (Colombo and Maathuis 2014).
    """
    nodes = range(len(required))
    linked = required | ~excluded
    pending = [pair for pair in combinations(nodes, 2) if linked[pair] and not required[pair]]
    separations = {}
    for size in range(min(search.max_sx, len(nodes) - 2) + 1):
        neighbours, unsettled = _neighbours(linked), []
        for x, y in pending:
            near_x = [node for node in neighbours[x] if node != y]
            near_y = [node for node in neighbours[y] if node != x]
            only_y = [node for node in near_y if node not in near_x] if size == 1 else near_y
            found = search.separate(x, y, near_x, [size])
            if found.given is None and size and only_y != near_x:
                found = search.separate(y, x, only_y, [size])
            if found.given is not None:
                separations[x, y] = found
                linked[x, y] = linked[y, x] = False
            # R counts y's neighbours without the shared ones, and so gives up on some pairs early.
            elif max(len(near_x), len(only_y if search.tester.like_r else near_y)) > size:
                unsettled.append((x, y))
        if not (pending := unsettled):
            break
    return _neighbours(linked), separations


def _neighbours(linked: Matrix) -> list[list[int]]:
    rows = enumerate(linked.tolist())
    return [
        [other for other, edge in enumerate(row) if edge and other != node] for node, row in rows
    ]
