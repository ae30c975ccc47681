"""A picture of a DAG: causes on the left, each node one step right of its last parent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from pyimpl.plots import style
from pyimpl.simulate.dag import DAG
from pyimpl.simulate.nodes import column_name

Places = Mapping[str, tuple[float, float]]

# In the units of the layout, where neighbouring nodes are one apart.
_CLEARANCE = 0.3
_BENDS = (0.0, 0.12, -0.12, 0.22, -0.22, 0.35, -0.35)


class Vertex(NamedTuple):
    """A labelled box. One of a later ``time`` stands right of all those of earlier times."""

    name: str
    parents: Sequence[str]
    time: int | None = None
    is_filled: bool = False
    is_dashed: bool = False


def plot_dag(dag: DAG, action: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the observed graph, or the one under an action."""
    steps = [step for step in dag.steps(action) if not step.is_attribute]
    replaced = dag.actions[action].nodes if action else ()
    is_set = {column_name(each.name, time) for each in replaced for time in each.times}
    vertices = [
        Vertex(step.column, step.parents, step.time, step.column in is_set, dag.is_latent(step))
        for step in steps
    ]
    return draw_graph(vertices, ax)


def draw_graph(
    vertices: Sequence[Vertex],
    ax: Axes | None,
    arrow_options: Callable[[str, str], Mapping[str, Any]] = lambda parent, child: {},
) -> Axes:
    """Draw vertices that are listed parents first. ``arrow_options`` restyles each arrow."""
    places = _layout(vertices)
    width, height = np.ptp(list(places.values()), axis=0) + 1.2
    inches = min(0.7 + 0.1 * max(map(len, places)), 24 / max(width, height))
    ax = style.axes(ax, size=(width * inches, height * inches))
    boxes = {}
    for vertex in vertices:
        box = {
            "boxstyle": "round,pad=0.45,rounding_size=0.8",
            "facecolor": style.PALETTE[4] if vertex.is_filled else "white",
            "edgecolor": style.MUTED if vertex.is_dashed else style.PALETTE[0],
            "linestyle": "--" if vertex.is_dashed else "-",
        }
        label = style.plain(vertex.name)
        text = ax.text(*places[vertex.name], label, ha="center", va="center", bbox=box, zorder=3)
        boxes[vertex.name] = text.get_bbox_patch()
    for child, parents, *_ in vertices:
        for parent in filter(places.__contains__, parents):
            arrow = {
                "arrowstyle": "-|>",
                "color": style.INK,
                "linewidth": 0.8,
                "patchA": boxes[parent],
                "patchB": boxes[child],
                "connectionstyle": f"arc3,rad={_bend(parent, child, places)}",
                **arrow_options(parent, child),
            }
            # Drawn after the labels, whose boxes get their size only then.
            ax.annotate("", places[child], places[parent], arrowprops=arrow, zorder=4)
    ax.set(xlim=(-0.6, width - 0.6), ylim=(-height / 2, height / 2), aspect="equal")
    ax.set_axis_off()
    return ax


def _layout(vertices: Sequence[Vertex]) -> Places:
    depths: dict[str, int] = {}
    first_depth: dict[int | None, int] = {}
    for vertex in vertices:
        first_depth.setdefault(vertex.time, max(depths.values(), default=-1) + 1)
        after = [depths[parent] + 1 for parent in vertex.parents if parent in depths]
        depths[vertex.name] = max([first_depth[vertex.time], *after])
    places: dict[str, tuple[float, float]] = {}
    for depth in sorted(set(depths.values())):
        pulls = {
            vertex.name: fmean([places[p][1] for p in vertex.parents if p in places] or [0])
            for vertex in vertices
            if depths[vertex.name] == depth
        }
        # Lone nodes zigzag, so that arrows which skip one do not run through it.
        middle = (len(pulls) - 1) / 2 if len(pulls) > 1 else 0.4 * (-1) ** depth
        for rank, column in enumerate(sorted(pulls, key=lambda name: -pulls[name])):
            places[column] = (depth, middle - rank)
    centre = (max(y for _, y in places.values()) + min(y for _, y in places.values())) / 2
    return {column: (x, y - centre) for column, (x, y) in places.items()}


def _bend(parent: str, child: str, places: Places) -> float:
    """The least curvature that keeps an arrow clear of the other nodes."""
    start, end = complex(*places[parent]), complex(*places[child])
    others = np.array([complex(*xy) for name, xy in places.items() if name not in (parent, child)])
    along = np.linspace(0, 1, 25)[:, None]

    def clearance(bend: float) -> float:
        curve = start + (end - start) * (along - 2j * bend * along * (1 - along))
        return float(np.abs(curve - others).min(initial=_CLEARANCE))

    return max(_BENDS, key=clearance)
