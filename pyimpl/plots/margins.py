"""Average marginal effects: as a forest plot, or as curves along the variable that was set."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from pyimpl.plots import style
from pyimpl.plots.forest import forest_plot

if TYPE_CHECKING:
    from pyimpl.marginal.margins import Margins

_FEWEST_POINTS_ON_A_CURVE = 4


def margins_plot(effects: Margins, *, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """Draw each effect with its confidence interval."""
    title = f"Average marginal effect ({100 * level:g}% confidence interval)"
    along = [setting[0] for setting in effects.settings if len(setting) == 1]
    if len(set(along)) < _FEWEST_POINTS_ON_A_CURVE or not isinstance(along[0], float):
        return forest_plot(effects, ax=ax, level=level, xlabel=title)

    low, high = effects.estimates.interval(level)
    ax = style.axes(ax)
    x, terms = np.array(along), list(dict.fromkeys(effects.terms))
    lines = []
    for place, term in enumerate(terms):
        rows = np.flatnonzero(np.array(effects.terms) == term)
        rows = rows[np.argsort(x[rows])]
        colour = style.PALETTE[place % len(style.PALETTE)]
        ax.fill_between(x[rows], low[rows], high[rows], color=colour, alpha=0.18, linewidth=0)
        lines += ax.plot(x[rows], effects.estimates.estimate[rows], color=colour)
    style.reference_line(ax, y=0)
    ax.set(xlabel=style.plain(effects.at[0]), ylabel=title.replace(" (", "\n("))
    ax.legend(lines, [style.plain(term) for term in terms], frameon=False)
    return ax
