"""The PC-stable algorithm."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError, DataWarning
from pyimpl.estimates import Floats
from pyimpl.network.graphs import Learning, Network, arc_matrix
from pyimpl.network.independence import Tester, choose_test
from pyimpl.network.patterns import Matrix, Pattern, has_cycle
from pyimpl.network.skeleton import Search, Separation, find_skeleton
from pyimpl.network.variables import MAX_NODES, Variables, read_variables

Collider = tuple[int, int, int]

_SCREENED_ROWS = 64


def pc_stable(
    x: Any,
    *,
    whitelist: Any = None,
    blacklist: Any = None,
    test: str | None = None,
    alpha: float = 0.05,
    max_sx: float | None = None,
    undirected: bool = False,
    like_r: bool = False,
    **others: Any,
) -> Network:
    """Learn a network's equivalence class from a frame: bnlearn's ``pc.stable(x)``.

    An edge goes once some set of its ends' neighbours makes them independent at level ``alpha``.
    a - c - b becomes a -> c <- b if c is not in the set that separated a from b, and Meek's rules
    direct what follows (Colombo and Maathuis 2014, Order-independent constraint-based causal
    structure learning).

    Args:
        whitelist: Arcs that must be present: (from, to) pairs, or a frame of two columns. List
            both directions to leave the choice to the data.
        blacklist: Arcs that must be absent. The whitelist overrules it.
        test: See ``ci_test``.
        max_sx: The size of the largest conditioning set.
        undirected: Stop at the skeleton.
        like_r: Reproduce bnlearn's faults too; the manual lists them.

    >>> from pyimpl.datasets import load
    >>> pc_stable(load("marks")).nbr("ALG")
    ('MECH', 'VECT', 'ANL', 'STAT')
    """
    checks.no_others("pc_stable", others)
    variables = read_variables(x)
    learner = prepare(variables, whitelist, blacklist, test, alpha, max_sx, undirected, like_r)
    amat, ntests, refused = learner.learn(np.ones(variables.n), range(len(variables.names)))
    if refused:
        shown = ("{} -> {} <- {}".format(*(variables.names[at] for at in each)) for each in refused)
        message = f"v-structures that contradict earlier ones were left out: {'; '.join(shown)}"
        warnings.warn(message, DataWarning, stacklevel=2)
    learning = Learning(
        "PC-stable",
        test=learner.test,
        alpha=learner.alpha,
        ntests=ntests,
        n_incomplete=variables.n_incomplete,
        undirected=learner.undirected,
    )
    return Network(variables.names, amat, learning, variables.illegal(), learner.forbidden)


@dataclass(frozen=True, eq=False)
class Learner:
    """The algorithm with its options checked, to run on any weighting and order of the data."""

    variables: Variables
    required: Matrix
    forbidden: Matrix
    constrained: bool
    test: str
    alpha: float
    max_sx: int
    undirected: bool
    like_r: bool

    def learn(self, weights: Floats, order: Sequence[int]) -> tuple[Matrix, int, list[Collider]]:
        """The graph on the columns in ``order``, the number of tests, and refused v-structures."""
        tester = Tester(self.variables, self.test, weights, self.like_r)
        search = Search(tester, order, self.alpha, self.max_sx)
        required, forbidden = (
            m.take(order, 0).take(order, 1) for m in (self.required, self.forbidden)
        )
        neighbours, separations = find_skeleton(
            search, required | required.T, forbidden & forbidden.T
        )
        amat = np.zeros_like(required)
        for node, near in enumerate(neighbours):
            amat[node, near] = True
        if self.undirected:
            return amat, search.ntests, []
        pattern = Pattern(amat & ~forbidden)
        colliders = _colliders(pattern, search, neighbours, separations)
        refused = [each for each in colliders if not _apply(pattern, *each)]
        if self.constrained:
            pattern.reduce(forbidden, keep_arcs=True)
        pattern.propagate()
        return pattern.matrix(), search.ntests, refused


def prepare(
    variables: Variables,
    whitelist: Any = None,
    blacklist: Any = None,
    test: str | None = None,
    alpha: float = 0.05,
    max_sx: float | None = None,
    undirected: bool = False,
    like_r: bool = False,
) -> Learner:
    """Check the options of ``pc_stable`` against the data."""
    names, illegal = variables.names, variables.illegal()
    if len(names) < 2 or variables.n < 4:
        raise DataError("learning a network needs at least 2 columns and 4 rows")
    _warn_of_copies(variables)
    required = arc_matrix(whitelist, names, "whitelist")
    one_way = required & ~required.T
    for tail, head in np.argwhere(one_way & illegal):
        raise ArgumentError(
            f"the whitelist's arc {names[tail]} -> {names[head]} runs from a continuous node "
            "to a discrete one"
        )
    if has_cycle(required):
        raise ArgumentError("the whitelist holds a cycle")
    forbidden = (arc_matrix(blacklist, names, "blacklist") | one_way.T) & ~required | illegal
    unlimited = max_sx is None or max_sx == math.inf
    return Learner(
        variables,
        required,
        forbidden,
        bool(required.any() or forbidden.any()),
        choose_test(test, variables),
        checks.probability(alpha, "alpha"),
        MAX_NODES if unlimited else checks.count(max_sx, "max_sx"),
        checks.flag(undirected, "undirected"),
        checks.flag(like_r, "like_r"),
    )


def _warn_of_copies(variables: Variables) -> None:
    """Either of two copies makes the other independent of the rest, so both lose their edges."""
    numbers = variables.split(range(len(variables.names)))[1]
    values, ends = variables.values, np.abs(variables.values[:, :_SCREENED_ROWS]).round(9)
    first_with: dict[bytes, int] = {}
    for slot, column in enumerate(numbers):
        other = first_with.setdefault(ends[slot].tobytes(), slot)
        if other == slot or not values[slot].any():
            continue
        if any(np.allclose(values[slot], sign * values[other]) for sign in (1, -1)):
            names = f"{variables.names[numbers[other]]} and {variables.names[column]}"
            message = f"{names} differ only in units, which hides their other arcs; drop one"
            warnings.warn(message, DataWarning, stacklevel=4)


def _colliders(
    pattern: Pattern,
    search: Search,
    neighbours: list[list[int]],
    separations: dict[tuple[int, int], Separation],
) -> list[Collider]:
    """The v-structures, by rising p-value of their ends' test, as bnlearn applies them."""
    found = {}
    for middle in pattern.nodes:
        for a, b in combinations(sorted(pattern.parents[middle] | pattern.open[middle]), 2):
            if a in pattern.adjacent[b]:
                continue
            if separation := separations.get((a, b)):
                if middle not in (separation.given or ()):
                    found[a, middle, b] = separation.p_value
                continue
            # The blacklist parted them untested. They collide if every set with the middle fails.
            pool = [node for node in min(neighbours[b], neighbours[a], key=len) if node != middle]
            sizes = range(min(search.max_sx, len(pool)) + 1)
            attempt = search.separate(a, b, pool, sizes, (middle,))
            if attempt.given is None:
                found[a, middle, b] = attempt.largest
    return sorted(found, key=found.__getitem__)


def _apply(pattern: Pattern, a: int, middle: int, b: int) -> bool:
    if pattern.leads(middle, a) or pattern.leads(middle, b):
        return False
    pattern.direct(a, middle)
    pattern.direct(b, middle)
    return True
