"""A picture of a learned network: that of a DAG, where undirected edges have no arrowhead."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from matplotlib.axes import Axes

from pyimpl.estimates import Floats
from pyimpl.network.graphs import Network
from pyimpl.plots.dag import Vertex, draw_graph


def plot_network(
    network: Network, highlight: Collection[str], strength: Floats | None, ax: Axes | None
) -> Axes:
    """Fill the nodes of ``highlight``, and widen arcs in proportion to ``strength``."""
    order = network.node_ordering()
    vertices = []
    for rank, name in enumerate(order):
        earlier = [other for other in network.nbr(name) if other in order[:rank]]
        vertices.append(Vertex(name, earlier, is_filled=name in highlight))

    def arrow_options(parent: str, child: str) -> dict[str, Any]:
        tail, head = network.nodes.index(parent), network.nodes.index(child)
        options: dict[str, Any] = {"arrowstyle": "-"} if network.amat[head, tail] else {}
        if strength is not None:
            options["linewidth"] = 0.3 + 2.2 * strength[tail, head]
        return options

    return draw_graph(vertices, ax, arrow_options)
