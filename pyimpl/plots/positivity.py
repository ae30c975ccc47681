"""How near the probabilities that TMLE divides by come to zero."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pyimpl.estimates import Floats
from pyimpl.plots import style

_BINS = np.linspace(0, 1, 51)


def positivity_plot(
    chances: Floats, groups: Sequence[str], bound: float, *, ax: Axes | None = None
) -> Axes:
    """One histogram for each column of ``chances``, with the region below ``bound`` shaded."""
    ax = style.axes(ax)
    for chance, group, colour in zip(chances.T, groups, style.PALETTE, strict=False):
        counts = np.histogram(chance, _BINS)[0]
        label = f"{group}: {np.count_nonzero(chance < bound)} below the bound"
        ax.stairs(counts, _BINS, color=colour, fill=True, alpha=0.2)
        ax.stairs(counts, _BINS, color=colour, linewidth=1.5, label=label)
    ax.axvspan(0, bound, color=style.GRID, zorder=0)
    style.reference_line(ax, x=bound)
    ax.set(xlim=(0, 1), ylabel="Subjects")
    ax.set_xlabel("Chance of being in the group with an observed outcome")
    ax.margins(y=0.2)
    ax.legend(frameon=False, loc="upper right")
    return ax
