"""Partially directed graphs, and Meek's (1995) rules for the directions that others imply."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations, compress

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.bool_]


class Pattern:
    """A graph being oriented. An undirected edge is ``open``, or ``locked`` against the rules.

    Sampling error can make the rules contradict one another. Such an edge is locked; which one
    depends on the order of the visits, and that order is bnlearn's.
    """

    def __init__(self, amat: Matrix) -> None:
        self.nodes = range(len(amat))
        ends: list[list[set[int]]] = [[set() for _ in self.nodes] for _ in range(4)]
        self.parents, self.open, self.locked, self.adjacent = ends
        arcs = set(_arcs(amat))
        for tail, head in arcs:
            (self.open if (head, tail) in arcs else self.parents)[head].add(tail)
            self.adjacent[head].add(tail)
            self.adjacent[tail].add(head)

    def matrix(self) -> Matrix:
        amat = np.zeros((len(self.nodes), len(self.nodes)), bool)
        for head in self.nodes:
            for tail in self.parents[head] | self.undirected(head):
                amat[tail, head] = True
        return amat

    def undirected(self, node: int) -> set[int]:
        return self.open[node] | self.locked[node]

    def leads(self, start: int, end: int) -> bool:
        """Whether directed arcs lead from one node to the other."""
        reached: set[int] = set()
        pending = [end]
        while pending:
            fresh = self.parents[pending.pop()] - reached
            reached |= fresh
            pending += fresh
        return start in reached

    def direct(self, tail: int, head: int) -> None:
        self._clear(tail, head)
        self.parents[head].add(tail)

    def release(self, a: int, b: int) -> None:
        self._clear(a, b)
        self.open[a].add(b)
        self.open[b].add(a)

    def _lock(self, a: int, b: int) -> None:
        self._clear(a, b)
        self.locked[a].add(b)
        self.locked[b].add(a)

    def _clear(self, a: int, b: int) -> None:
        for ends in (self.parents, self.open, self.locked):
            ends[a].discard(b)
            ends[b].discard(a)

    def reduce(self, forbidden: Matrix, keep_arcs: bool) -> None:
        """Keep the directions of v-structures, and of arcs whose reverse is forbidden.

        Without ``keep_arcs``, the only other arc into a node is released before anything else.
        """
        colliders = [node for node in self.nodes if len(self.parents[node]) > 1]
        for head in self.nodes:
            if not keep_arcs and len(self.parents[head]) == 1:
                (tail,) = self.parents[head]
                if not forbidden[head, tail]:
                    self.release(tail, head)
        for head in colliders:
            for other in self.open[head].intersection(colliders):
                self._lock(head, other)
        for head in colliders:
            for tail in sorted(self.parents[head] | self.locked[head]):
                rivals = (self.parents[head] | self.locked[head]) - {tail}
                if rivals <= self.adjacent[tail] and not forbidden[head, tail]:
                    self.release(tail, head)

    def propagate(self) -> None:
        """Apply the four rules until none changes anything."""
        before = 0
        while before != (before := sum(map(len, self.open))) and before:
            self._avoid_cycles()
            self._avoid_colliders()
            self._direct_where(self._joins_two_paths)
            self._direct_where(self._spans_a_chain)

    def _open_edges(self) -> Iterator[tuple[int, int]]:
        return ((node, other) for node in self._loose() for other in sorted(self.open[node]))

    def _loose(self) -> Iterator[int]:
        """The nodes that have an open edge when their turn comes."""
        return compress(self.nodes, self.open)

    def _makes_collider(self, tail: int, head: int) -> bool:
        return not self.parents[head] <= self.adjacent[tail]

    def _avoid_cycles(self) -> None:
        for head, tail in self._open_edges():
            if self.leads(tail, head):
                (self._lock if self._makes_collider(tail, head) else self.direct)(tail, head)

    def _avoid_colliders(self) -> None:
        entered = {node: bool(self.parents[node] or self.locked[node]) for node in self._loose()}
        for tail, head in self._open_edges():
            if entered[tail] and self._makes_collider(head, tail):
                contested = entered[head] and self._makes_collider(tail, head)
                (self._lock if contested or self.leads(head, tail) else self.direct)(tail, head)

    def _direct_where(self, rule: Callable[[int, int], bool]) -> None:
        for tail in self._loose():
            for head in sorted(self.open[tail]):
                if self.parents[head] and rule(tail, head):
                    self.direct(tail, head)
                    break

    def _joins_two_paths(self, tail: int, head: int) -> bool:
        between = self.open[tail] & self.parents[head]
        return any(a not in self.adjacent[b] for a, b in combinations(between, 2))

    def _spans_a_chain(self, tail: int, head: int) -> bool:
        around = self.undirected(tail)
        starts = around - self.adjacent[head]
        return any(starts & self.parents[middle] for middle in around & self.parents[head])

    def extend(self) -> None:
        """Direct what edges it can with no new v-structure or cycle (Dor and Tarsi 1992)."""
        left, before = set(self.nodes), None
        while before != (before := len(left)):
            for node in sorted(left):
                around, loose = self.adjacent[node] & left, self.open[node] & left
                is_sink = around <= self.parents[node] | loose
                if is_sink and all(around - {other} <= self.adjacent[other] for other in loose):
                    for other in loose:
                        self.direct(other, node)
                    left.remove(node)


def equivalence_class(amat: Matrix, forbidden: Matrix) -> Matrix:
    """The completed pattern: an arc stays directed if every equivalent, allowed graph has it."""
    pattern = Pattern(amat)
    pattern.reduce(forbidden, keep_arcs=False)
    pattern.propagate()
    return pattern.matrix()


def has_cycle(amat: Matrix) -> bool:
    """Whether the directed arcs form a cycle."""
    return len(parents_first(amat)) < len(amat)


def parents_first(amat: Matrix) -> list[int]:
    """The nodes by generation, without those in or below a cycle of directed arcs."""
    waiting = [0] * len(amat)
    children: list[list[int]] = [[] for _ in waiting]
    for tail, head in _arcs(amat > amat.T):
        children[tail].append(head)
        waiting[head] += 1
    order, ready = [], [node for node, count in enumerate(waiting) if not count]
    while ready:
        order += ready
        reached = [head for tail in ready for head in children[tail]]
        for head in reached:
            waiting[head] -= 1
        ready = sorted({head for head in reached if not waiting[head]})
    return order


def _arcs(amat: Matrix) -> Iterator[tuple[int, int]]:
    tails, heads = np.divmod(amat.ravel().nonzero()[0], len(amat))
    return zip(tails.tolist(), heads.tolist(), strict=True)
