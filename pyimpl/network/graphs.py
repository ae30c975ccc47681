"""A network's structure, and the ways from an equivalence class to one graph and back."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.design.levels import collation_key
from pyimpl.errors import ArgumentError, DataWarning, FitError, LimitError
from pyimpl.estimates import Displayed, frozen
from pyimpl.network.patterns import Matrix, Pattern, equivalence_class, has_cycle, parents_first
from pyimpl.network.variables import MAX_NODES, position

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Learning:
    """How a network came about. Each test leaves out the rows that lack one of its columns."""

    algo: str
    test: str | None = None
    alpha: float | None = None
    ntests: int | None = None
    threshold: float | None = None
    n_incomplete: int = 0
    undirected: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Network(Displayed):
    """A graph. ``amat[i, j]`` is the arc from node i to node j; an undirected edge has both.

    ``illegal`` marks the arcs from continuous to discrete nodes, and ``forbidden`` adds those
    that the whitelist and blacklist rule out.
    """

    nodes: tuple[str, ...]
    amat: Matrix
    learning: Learning
    illegal: Matrix
    forbidden: Matrix

    def __post_init__(self) -> None:
        for name in ("amat", "illegal", "forbidden"):
            vars(self)[name] = frozen(getattr(self, name), bool)

    @property
    def arcs(self) -> pd.DataFrame:
        """Columns ``from`` and ``to``. An undirected edge has a row for each direction."""
        return arc_frame(self.nodes, self.amat)

    @cached_property
    def directed(self) -> bool:
        return not (self.amat & self.amat.T).any()

    @cached_property
    def acyclic(self) -> bool:
        """Whether the directed arcs form no cycle."""
        return not has_cycle(self.amat)

    def parents(self, node: str) -> tuple[str, ...]:
        return self._named(self._one_way[:, self._at(node)])

    def children(self, node: str) -> tuple[str, ...]:
        return self._named(self._one_way[self._at(node)])

    def nbr(self, node: str) -> tuple[str, ...]:
        """The adjacent nodes."""
        return self._named((self.amat | self.amat.T)[self._at(node)])

    def mb(self, node: str) -> tuple[str, ...]:
        """The Markov blanket: adjacent nodes, and the children's other parents."""
        at, one_way = self._at(node), self._one_way
        blanket = self.amat[at] | self.amat[:, at] | one_way[:, one_way[at]].any(axis=1)
        blanket[at] = False
        return self._named(blanket)

    def node_ordering(self) -> tuple[str, ...]:
        """The nodes, parents first."""
        _acyclic(self)
        return tuple(self.nodes[at] for at in parents_first(self.amat))

    def modelstring(self) -> str:
        """The graph as ``model2network`` reads it, such as ``[A][B|A]``."""
        require_dag(self)
        parents = {node: ":".join(self.parents(node)) for node in self.node_ordering()}
        return "".join(f"[{node}{'|' * bool(text)}{text}]" for node, text in parents.items())

    def set_arc(self, from_: str, to: str) -> Network:
        """A copy with this arc, in place of any other between the two nodes."""
        tail, head = self._at(from_), self._at(to)
        if self.illegal[tail, head] or tail == head:
            raise ArgumentError(f"the model allows no arc from {from_} to {to}")
        amat = self.amat.copy()
        amat[tail, head], amat[head, tail] = True, False
        return _acyclic(replace(self, amat=amat))

    def drop_arc(self, from_: str, to: str) -> Network:
        """A copy with no arc between the two nodes."""
        amat, tail, head = self.amat.copy(), self._at(from_), self._at(to)
        amat[tail, head] = amat[head, tail] = False
        return replace(self, amat=amat)

    def plot(self, *, highlight: str | Iterable[str] = (), ax: Axes | None = None) -> Axes:
        """Draw the graph, with the nodes of ``highlight`` filled."""
        from pyimpl.plots.network import plot_network

        names = [highlight] if isinstance(highlight, str) else highlight
        return plot_network(self, [self.nodes[self._at(name)] for name in names], None, ax)

    @cached_property
    def _one_way(self) -> Matrix:
        return self.amat & ~self.amat.T

    def _at(self, node: str) -> int:
        return position(node, self.nodes, "the argument")

    def _named(self, chosen: Matrix) -> tuple[str, ...]:
        return tuple(compress(self.nodes, chosen.tolist()))

    def _heading(self) -> str:
        return f"Network of {len(self.nodes)} nodes ({self.learning.algo})"

    def _table(self) -> pd.DataFrame:
        shown = self._one_way | np.triu(self.amat)
        table = arc_frame(self.nodes, shown)
        table.insert(1, "arc", np.where(self._one_way[shown], "->", "--"))
        return table

    def _notes(self) -> Sequence[str]:
        settings = [f"{key} = {value}" for key, value in vars(self.learning).items() if value]
        return [", ".join(settings[1:])] if settings[1:] else []


def arc_frame(nodes: Sequence[str], amat: Matrix, **columns: Any) -> pd.DataFrame:
    """A row for each arc, with its entry in each further matrix."""
    tails, heads = np.array(nodes, object)[np.argwhere(amat).T]
    return pd.DataFrame({"from": tails, "to": heads, **{k: v[amat] for k, v in columns.items()}})


def arc_matrix(arcs: Any, nodes: Sequence[str], role: str) -> Matrix:
    """From None, one (from, to) pair, several, or a frame of two columns."""
    amat = np.zeros((len(nodes), len(nodes)), bool)
    pairs = np.array([] if arcs is None else [*arcs] if isinstance(arcs, set) else arcs, object)
    if pairs.size and (pairs.ndim not in (1, 2) or pairs.shape[-1] != 2):
        raise ArgumentError(f"{role} must hold (from, to) pairs, or be a frame of two columns")
    for tail, head in pairs.reshape(-1, 2).tolist():
        amat[position(tail, nodes, role), position(head, nodes, role)] = True
    if role == "blacklist":
        np.fill_diagonal(amat, False)
    if amat.diagonal().any():
        raise ArgumentError(f"{role} has an arc from a node to itself")
    return amat


def model2network(string: str, *, ordering: Sequence[str] | None = None) -> Network:
    """A graph from text that gives each node's parents: bnlearn's ``model2network``.

    >>> model2network("[A][B][C|A:B]").parents("C")
    ('A', 'B')
    """
    if not isinstance(string, str) or not re.fullmatch(r"(\[[^\[\]|:]+(\|[^\[\]|]+)?\])+", string):
        raise ArgumentError(f"string must look like '[A][B][C|A:B]'; got {string!r:.80}")
    families = [part.partition("|")[::2] for part in string[1:-1].split("][")]
    if len(families) > MAX_NODES:
        raise LimitError(f"a network may have {MAX_NODES:,} nodes; got {len(families):,}")
    names = sorted((name for name, _ in families), key=collation_key)
    if len(set(names)) < len(names):
        raise ArgumentError("string lists a node twice")
    nodes = tuple(names) if ordering is None else _every_node(ordering, names)
    arcs = [(parent, name) for name, text in families if text for parent in text.split(":")]
    amat = arc_matrix(arcs, nodes, "string")
    if (amat & amat.T).any():
        raise ArgumentError("the graph contains a cycle")
    none = np.zeros_like(amat)
    return _acyclic(Network(nodes, amat, Learning("as given"), none, none))


def cextend(x: Network, *, strict: bool = True) -> Network:
    """One DAG of an equivalence class: bnlearn's ``cextend(x)``, by Dor and Tarsi (1992).

    Edges get directions that add no v-structure and no cycle. If there are none, ``strict=False``
    warns and directs what it can.

    >>> cextend(cpdag(model2network("[A][B|A]"))).modelstring()
    '[B][A|B]'
    """
    _acyclic(as_network(x))
    if x.learning.undirected:
        message = "this is just a skeleton, so the directions say nothing about the data"
        warnings.warn(message, DataWarning, stacklevel=2)
    pattern = Pattern(x.amat)
    pattern.extend()
    extended = replace(x, amat=pattern.matrix())
    message = "the network has no consistent extension; direct its edges by set_arc or pdag2dag"
    if checks.flag(strict, "strict") and not extended.directed:
        raise FitError(message)
    if not extended.directed:
        warnings.warn(message, DataWarning, stacklevel=2)
    return extended


def cpdag(x: Network, *, wlbl: bool = False) -> Network:
    """A graph's equivalence class: bnlearn's ``cpdag(x)``, by the rules of Meek (1995).

    With ``wlbl``, arcs that the whitelist or blacklist directed stay directed.

    >>> cpdag(model2network("[A][B|A][C|B]")).directed
    False
    """
    _acyclic(as_network(x))
    forbidden = x.forbidden if checks.flag(wlbl, "wlbl") else x.illegal
    if (x.amat & forbidden).any():
        raise ArgumentError("the graph has arcs that are illegal or blacklisted")
    return replace(x, amat=equivalence_class(x.amat, forbidden))


def pdag2dag(x: Network, ordering: Sequence[str]) -> Network:
    """Direct each undirected edge from the earlier node to the later: bnlearn's ``pdag2dag``.

    >>> pdag2dag(cpdag(model2network("[A][B|A]")), ["A", "B"]).modelstring()
    '[A][B|A]'
    """
    ordered = _every_node(ordering, as_network(x).nodes)
    rank = np.array([ordered.index(node) for node in x.nodes])
    amat = x.amat & ~(x.amat.T & (rank[:, None] > rank))
    return _acyclic(replace(x, amat=amat))


def as_network(x: Any) -> Network:
    if not isinstance(x, Network):
        raise ArgumentError(f"x must be a network, as from pc_stable; got {type(x).__name__}")
    return x


def require_dag(x: Network) -> None:
    if not as_network(x).directed:
        raise ArgumentError("the graph is only partially directed; use cextend or set_arc first")
    _acyclic(x)


def _every_node(ordering: Sequence[str], nodes: Sequence[str]) -> tuple[str, ...]:
    ordering = list(ordering) if isinstance(ordering, Iterable) else []
    if sorted(position(name, nodes, "ordering") for name in ordering) != list(range(len(nodes))):
        raise ArgumentError("ordering must list every node once")
    return tuple(ordering)


def _acyclic(x: Network) -> Network:
    if not x.acyclic:
        raise ArgumentError("the graph contains a cycle")
    return x
