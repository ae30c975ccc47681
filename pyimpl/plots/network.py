"""A picture of a learned network: that of a DAG, where undirected edges have no arrowhead."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from matplotlib.axes import Axes

from pyimpl.design.syntax import quoted
from pyimpl.estimates import Floats
from pyimpl.network.graphs import Network
from pyimpl.plots import style
from pyimpl.plots.dag import plot_dag
from pyimpl.simulate.dag import DAG
from pyimpl.simulate.nodes import node


def plot_network(
    network: Network, highlight: Collection[str], strength: Floats | None, ax: Axes | None
) -> Axes:
    """Fill the nodes of ``highlight``, and widen arcs in proportion to ``strength``."""
    order = network.node_ordering()
    earlier = {
        name: [other for other in network.nbr(name) if other in order[:rank]]
        for rank, name in enumerate(order)
    }
    stand_ins = [node(name, "rconst", const=[0, *map(quoted, earlier[name])]) for name in order]
    dag = DAG(stand_ins)
    existing = 0 if ax is None else len(ax.texts)
    ax = plot_dag(dag, None, ax)
    # The labels come first, then the arrows, both in the order of the nodes.
    drawn: list[Any] = list(ax.texts)[existing:]
    for name, text in zip(order, drawn, strict=False):
        if name in highlight:
            text.get_bbox_patch().set_facecolor(style.PALETTE[4])
    arcs = [(tail, head) for head, tails in dag.parents().items() for tail in tails]
    for arc, arrow in zip(arcs, drawn[len(order) :], strict=True):
        tail, head = map(network.nodes.index, arc)
        if network.amat[head, tail]:
            arrow.arrow_patch.set_arrowstyle("-")
        if strength is not None:
            arrow.arrow_patch.set_linewidth(0.3 + 2.2 * strength[tail, head])
    return ax
