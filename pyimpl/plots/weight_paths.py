"""The distribution of point process weights over time."""

from __future__ import annotations

import pandas as pd
from matplotlib.axes import Axes

from pyimpl.plots.style import INK, PALETTE, axes, reference_line

_BANDS = (
    ("min", "max", "Range", 0.12),
    ("q05", "q95", "5% to 95%", 0.25),
    ("q25", "q75", "Quartiles", 0.45),
)


def weights_over_time(summary: pd.DataFrame, ax: Axes | None = None, *, in_days: bool) -> Axes:
    """Bands of the weights' quantiles, with their median and mean, on a log scale."""
    ax, time = axes(ax), summary["time"]
    for low, high, name, alpha in _BANDS:
        ax.fill_between(
            time, summary[low], summary[high], color=PALETTE[0], alpha=alpha, lw=0, label=name
        )
    ax.plot(time, summary["median"], color=INK, linewidth=1, label="Median")
    ax.plot(time, summary["mean"], color=PALETTE[1], label="Mean")
    reference_line(ax, y=1)
    ax.set(xlabel="Days" if in_days else "Time", ylabel="Stabilised weight", yscale="log")
    ax.legend(frameon=False, ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize="small")
    return ax
