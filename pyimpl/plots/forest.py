"""Estimates with their confidence intervals, one term a row."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from pyimpl.errors import ArgumentError
from pyimpl.estimates import Estimates, Inferential
from pyimpl.plots import style

Plottable = Estimates | Inferential


def forest_plot(
    estimates: Plottable | Mapping[str, Plottable],
    *,
    ax: Axes | None = None,
    level: float = 0.95,
    null: float | None = None,
    xlabel: str | None = None,
) -> Axes:
    """Draw a result, or several by label in different colours.

    Ratios get a logarithmic axis, so they cannot share a plot with differences. The dashed line
    is at ``null``: by default 0, or 1 for ratios. A term without an estimate keeps an empty row.

    >>> odds = Estimates(["crude", "adjusted"], [0.7, 0.4], np.eye(2) / 25, scale="log")
    >>> forest_plot(odds).get_xscale()
    'log'
    """
    given = estimates if isinstance(estimates, Mapping) else {"": estimates}
    groups = {label: _estimates_of(result) for label, result in given.items()}
    terms = list(dict.fromkeys(name for group in groups.values() for name in group.names))
    scales = {scale for group in groups.values() for scale in group.scale}
    if not terms:
        raise ArgumentError("there is no estimate to plot")
    if len(scales) > 1:
        raise ArgumentError(
            "ratios and differences cannot share an axis; plot result.estimates.select([...])"
        )
    ratios = scales == {"log"}
    intervals = [group.interval(level) for group in groups.values()]

    ax = style.axes(ax, size=(6.4, min(1.1 + len(terms) * (0.22 + 0.14 * len(groups)), 40)))
    spacing = min(0.25, 0.7 / len(groups))
    handles = []
    for place, (group, (low, high)) in enumerate(zip(groups.values(), intervals, strict=True)):
        rows = np.array([terms.index(name) for name in group.names], dtype=float)
        rows += (place - (len(groups) - 1) / 2) * spacing
        colour = style.PALETTE[place % len(style.PALETTE)]
        ax.hlines(rows, low, high, color=colour, linewidth=1.6)
        handles += ax.plot(group.reported(group.estimate), rows, "o", color=colour, markersize=5)
    style.label_rows(ax, terms)
    if ratios:
        _use_ratio_axis(ax)
    style.reference_line(ax, x=float(ratios) if null is None else null)
    default = f"{'Ratio' if ratios else 'Estimate'} ({100 * level:g}% confidence interval)"
    ax.set_xlabel(style.plain(default if xlabel is None else xlabel))
    if isinstance(estimates, Mapping):
        ax.legend(handles, [style.plain(label) for label in groups], frameon=False)
    return ax


def _estimates_of(result: object) -> Estimates:
    estimates = getattr(result, "estimates", result)
    if not isinstance(estimates, Estimates):
        raise ArgumentError(f"a forest plot needs estimates; got {type(result).__name__}")
    return estimates


def _use_ratio_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    span = max(high, 1) / min(low, 1)
    steps = (1, 1.5, 2, 3, 4, 5, 6, 7, 8) if span < 8 else (1, 2, 5) if span < 1e3 else (1,)
    ax.xaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
