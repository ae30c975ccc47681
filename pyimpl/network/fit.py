"""Estimating each node's distribution given its parents."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, tables
from pyimpl.design.syntax import quoted
from pyimpl.errors import ArgumentError, LimitError
from pyimpl.estimates import Displayed, Floats, frozen
from pyimpl.network import sums
from pyimpl.network.distributions import DiscreteNode, GaussianNode
from pyimpl.network.graphs import Network, require_dag
from pyimpl.network.variables import Variables, position, read_variables
from pyimpl.rng.stream import Seed, as_stream
from pyimpl.simulate.dag import DAG
from pyimpl.simulate.nodes import node
from pyimpl.simulate.sampling import MAX_CELLS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_METHODS = {"discrete": ("mle", "bayes"), "continuous": ("mle-g",), "mixed": ("mle-cg",)}
_R_ONLY = ("hdir", "hard-em", "hard-em-g", "hard-em-cg")


@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit(Displayed):
    """A DAG with a distribution for each node; ``fit["name"]`` gives one."""

    network: Network
    distributions: Mapping[str, DiscreteNode | GaussianNode]
    method: str

    def __getitem__(self, name: str) -> DiscreteNode | GaussianNode:
        position(name, self.network.nodes, "the key")
        return self.distributions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.distributions)

    @property
    def nparams(self) -> int:
        """The number of free parameters."""
        return sum(each.nparams for each in self.distributions.values())

    def to_dag(self) -> DAG:
        """The model for ``sim``, to extend with nodes and actions. Levels are coded from 0."""
        nodes = []
        for name in self.network.node_ordering():
            parents: dict[str, Any] = {
                f"parent{at}": quoted(parent) for at, parent in enumerate(self[name].parents)
            }
            nodes.append(node(name, self[name].draw, **parents))
        return DAG(nodes)

    def simulate(self, n: int, *, seed: Seed = None) -> pd.DataFrame:
        """New rows like those that were fitted, with factors under their own labels.

        The draws are those of ``sim`` on ``to_dag()``.
        """
        n, stream = checks.count(n, "n"), as_stream(seed)
        if n * len(self.distributions) > MAX_CELLS:
            raise LimitError(f"simulated data may have {MAX_CELLS:,} cells; lower n")
        drawn: dict[str, Any] = {}
        for name in self.network.node_ordering():
            each = self.distributions[name]
            drawn[name] = each.drawn_given(stream, n, [drawn[parent] for parent in each.parents])
        return tables.table({name: self[name].labelled(drawn[name]) for name in self})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the graph."""
        return self.network.plot(ax=ax)

    def _heading(self) -> str:
        return f"Bayesian network of {len(self.distributions)} nodes, fitted by {self.method}"

    def _table(self) -> pd.DataFrame:
        rows = [
            (name, each.family, ", ".join(each.parents), each.nparams, each.n_dropped)
            for name, each in self.distributions.items()
        ]
        return pd.DataFrame(rows, columns=["node", "family", "parents", "nparams", "n_dropped"])


def bn_fit(
    x: Network,
    data: Any,
    *,
    method: str | None = None,
    iss: float | None = None,
    replace_unidentifiable: bool = False,
    **others: Any,
) -> NetworkFit:
    """Fit each node given its parents, on their complete rows: bnlearn's ``bn.fit(x, data)``.

    A factor gets a table of shares. A continuous node gets a least-squares regression on its
    continuous parents for each combination of its discrete ones (Lauritzen and Wermuth 1989).

    Args:
        method: ``mle``, ``mle-g`` or ``mle-cg``, as suits the data. For discrete data ``bayes``
            first spreads ``iss`` (1) imaginary rows evenly over each table.
        replace_unidentifiable: Where no row has the parents' levels, give equal probabilities, or
            coefficients and a deviation of zero, in place of NaN.

    >>> from pyimpl.datasets import load
    >>> from pyimpl.network.graphs import model2network
    >>> fit = bn_fit(model2network("[ALG][ANL|ALG]"), load("marks"))
    >>> fit["ANL"].coefficients.round(2).tolist()
    [[-3.57], [0.99]]
    """
    checks.no_others("bn_fit", others)
    require_dag(x)
    variables = read_variables(data, x.nodes)
    suited = _METHODS[variables.kind]
    method = suited[0] if method is None else method
    checks.choice(method, f"method for {variables.kind} data", suited, r_only=_R_ONLY)
    if iss is not None and method != "bayes":
        raise ArgumentError("iss is used only by method='bayes'")
    prior = checks.positive(1 if iss is None else iss, "iss") if method == "bayes" else 0.0
    replace = checks.flag(replace_unidentifiable, "replace_unidentifiable")
    if (illegal := x.amat & variables.illegal()).any():
        tail, head = np.argwhere(illegal)[0]
        raise ArgumentError(
            f"the arc {x.nodes[tail]} -> {x.nodes[head]} runs from a continuous node "
            "to a discrete one"
        )
    every_row = np.ones(variables.n)
    fitted: dict[str, DiscreteNode | GaussianNode] = {}
    for at, name in enumerate(x.nodes):
        parents = x.amat[:, at].nonzero()[0].tolist()
        weights = variables.complete([at, *parents], every_row)
        if variables.levels[at]:
            fitted[name] = _table(variables, at, parents, weights, prior, replace)
        else:
            fitted[name] = _regressions(variables, at, parents, weights, replace)
    return NetworkFit(x, fitted, method)


def _family(variables: Variables, at: int, parents: Sequence[int], used: Floats) -> dict[str, Any]:
    return {
        "name": variables.names[at],
        "parents": tuple(variables.names[parent] for parent in parents),
        "parent_levels": {
            variables.names[p]: variables.levels[p] for p in variables.split(parents)[0]
        },
        "n_dropped": variables.n - int(used.sum()) if variables.observed else 0,
    }


def _table(
    variables: Variables, at: int, parents: list[int], weights: Floats, prior: float, replace: bool
) -> DiscreteNode:
    counts = variables.counts([at, *parents], weights)
    shape = [len(variables.levels[factor]) for factor in (at, *parents)]
    cells = (counts + prior / len(counts)).reshape(shape, order="F")
    totals = cells.sum(axis=0)
    shares = np.full(shape, 1 / shape[0] if replace else np.nan)
    np.divide(cells, totals, out=shares, where=totals > 0)
    return DiscreteNode(
        **_family(variables, at, parents, counts),
        levels=variables.levels[at],
        ordered=variables.ordered[at],
        prob=frozen(shares),
    )


def _regressions(
    variables: Variables, at: int, parents: list[int], weights: Floats, replace: bool
) -> GaussianNode:
    factors, numbers = variables.split(parents)
    slots = variables.slots([*numbers, at])
    totals, means, products = variables.moments([*numbers, at], factors, weights)
    # As in R, an aliased parent is marked only where there is one regression.
    aliased = 0.0 if factors else np.nan
    coefficients, sd = sums.regressions(
        totals, means, products, variables.centre[slots], variables.scale[slots], aliased
    )
    if replace:
        coefficients, sd = np.nan_to_num(coefficients), np.nan_to_num(sd)
    return GaussianNode(
        **_family(variables, at, parents, totals), coefficients=frozen(coefficients), sd=frozen(sd)
    )
