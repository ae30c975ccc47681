"""Pictures of Monte Carlo and bootstrap replicates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pyimpl.estimates import Floats
from pyimpl.plots import style


def distribution_plot(
    names: Sequence[str], estimates: Floats, marks: Floats | None, *, ax: Axes | None = None
) -> Axes:
    """A box for each column of ``estimates``, with a dash at its true or original value."""
    ax = style.axes(ax, size=(6.4, min(1.1 + 0.45 * len(names), 40)))
    for row, column in enumerate(estimates.T):
        usable = column[np.isfinite(column)]
        if not len(usable):
            continue
        quartiles = np.quantile(usable, [0.25, 0.5, 0.75])
        reach = 1.5 * (quartiles[2] - quartiles[0])
        within = (usable >= quartiles[0] - reach) & (usable <= quartiles[2] + reach)
        ax.hlines(row, usable[within].min(), usable[within].max(), color=style.PALETTE[0])
        ax.hlines(row, quartiles[0], quartiles[2], color=style.PALETTE[0], linewidth=11)
        ax.plot(quartiles[1], row, "|", color="white", markersize=11, markeredgewidth=1.5)
        ax.plot(usable[~within], np.full((~within).sum(), row), ".", color=style.MUTED, ms=3)
    if marks is not None:
        rows = np.arange(len(names))
        ax.vlines(marks, rows - 0.5, rows + 0.5, color=style.PALETTE[1], linestyle="--", zorder=3)
    failed = np.isnan(estimates).sum(axis=0)
    labels = [f"{name} ({n} failed)" if n else name for name, n in zip(names, failed, strict=True)]
    style.label_rows(ax, labels)
    ax.set_xlabel(f"Estimate in {len(estimates):,} replicates")
    return ax


def correlation_plot(names: Sequence[str], correlation: Floats, *, ax: Axes | None = None) -> Axes:
    """The lower triangle of a correlation matrix, coloured and annotated."""
    size = len(names)
    ax = style.axes(ax, size=(2.6 + 0.5 * size, 1.6 + 0.5 * size))
    shown = np.where(np.tri(size, dtype=bool), correlation, np.nan)
    image = ax.imshow(shown, cmap="RdBu", vmin=-1, vmax=1)
    for row, column in np.argwhere(np.isfinite(shown)):
        value = shown[row, column]
        colour = "white" if abs(value) > 0.6 else style.INK
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=9)
    labels = [style.plain(name) for name in names]
    ax.set_xticks(range(size), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(size), labels)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Correlation of the estimates")
    return ax
