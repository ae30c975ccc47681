"""The look that every picture shares. Global matplotlib settings are never changed."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
INK = "#222222"
MUTED = "#8A8A8A"
GRID = "#E6E6E6"


def figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (6.4, 4.0), **options: Any
) -> tuple[Figure, NDArray[np.object_]]:
    """A new figure of ``size`` inches and its grid of styled axes."""
    made, grid = plt.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, **options
    )
    for ax in grid.flat:
        ax.set_prop_cycle(color=PALETTE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(MUTED)
        ax.tick_params(color=MUTED, labelcolor=INK)
        ax.set_axisbelow(True)
    return made, grid


def axes(ax: Axes | None = None, *, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The user's axes as they are, or the axes of a new figure."""
    return figure(size=size)[1][0, 0] if ax is None else ax


def plain(text: object) -> str:
    """A label that is drawn as written: matplotlib reads ``$...$`` as mathematics."""
    return str(text).replace("$", r"\$")


def reference_line(ax: Axes, x: float | None = None, y: float | None = None) -> None:
    """A dashed line behind the data, at a null or true value."""
    look: dict[str, Any] = {"color": MUTED, "linestyle": "--", "linewidth": 1, "zorder": 1}
    if x is not None:
        ax.axvline(x, **look)
    if y is not None:
        ax.axhline(y, **look)


def label_rows(ax: Axes, names: list[str] | tuple[str, ...]) -> None:
    """Name the rows at y = 0, 1, ..., with the first on top."""
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color=GRID)
