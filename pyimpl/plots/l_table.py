"""Contours of an L-table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pyimpl.errors import ArgumentError
from pyimpl.plots.style import INK, axes

if TYPE_CHECKING:
    from pyimpl.sensitivity.table import Located, LTable

_POINTS = 61
_RATIOS = np.array(
    [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 3, 5, 10, 20]
)


def contour_plot(table: LTable, mark: Located | None = None, *, ax: Axes | None = None) -> Axes:
    """The adjusted effect by the two correlations. The heavy line is where it vanishes."""
    tu, yu = table.rho_tu, table.rho_yu
    if min(len(tu), len(yu)) < 2:
        raise ArgumentError("a contour plot needs at least two values of rho_tu and of rho_yu")
    if table.simulated is None:
        tu, yu = np.linspace(tu[0], tu[-1], _POINTS), np.linspace(yu[0], yu[-1], _POINTS)
        values = table.evaluate(tu, yu)
    else:
        values = table.table.to_numpy()
    # The effect runs away at the edge of the feasible region, so the middle sets the levels.
    low, high = np.nanquantile(values, [0.08, 0.92])
    levels = _RATIOS[(low <= _RATIOS) & (high >= _RATIOS)]
    if not table.null or len(levels) < 5:
        levels = np.asarray(MaxNLocator(10).tick_values(low, high))
        levels = levels[levels > 0] if table.null else levels
    scaled, steps = (np.log(values), np.log(levels)) if table.null else (values, levels)
    ax = axes(ax, size=(6.0, 5.2))
    # The end bands are held to the last levels, so that their labels stay readable.
    colours = colormaps["RdBu_r"](
        0.5 + 0.35 * np.r_[steps[0], (steps[1:] + steps[:-1]) / 2, steps[-1]] / abs(steps).max()
    )
    ax.contourf(tu, yu, scaled, steps, colors=colours, extend="both")
    widths = np.where(np.isclose(levels, table.null), 1.8, 0.5).tolist()
    lines = ax.contour(tu, yu, scaled, steps, colors=INK, linewidths=widths, linestyles="solid")
    ax.clabel(lines, fmt=dict(zip(steps, map("{:.3g}".format, levels), strict=True)), fontsize=8)
    if mark is not None:
        point = mark.rho_tu, mark.rho_yu
        ax.plot(*point, "o", color=INK, markeredgecolor="white", markersize=9)
        box = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.2"}
        ax.annotate(
            f"{mark.estimate:.3g}",
            point,
            (-10, 0),
            textcoords="offset points",
            ha="right",
            va="center",
            bbox=box,
        )
    ax.set(
        xlabel=f"Confounder's {table.labels} correlation with treatment",
        ylabel="Confounder's correlation with outcome",
        title=f"Adjusted {table.measure} (observed {table.observed[0]:.3g})",
    )
    return ax
