"""Pictures of balance: the Love plot, the overlap of scores, and eCDFs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, LimitError
from pyimpl.estimates import Floats
from pyimpl.plots import style
from pyimpl.propensity.covariates import expand, read_additional

if TYPE_CHECKING:
    from pyimpl.propensity.samples import AdjustedSample
    from pyimpl.propensity.summary import BalanceSummary

MOST_PANELS = 60
_GROUPS = ((1, "Treated", style.PALETTE[1]), (0, "Control", style.PALETTE[0]))
_MOST_STEPS = 2000
_BINS = 30


def love_plot(
    summary: BalanceSummary,
    *,
    absolute: bool = True,
    var_order: str = "data",
    threshold: float | None = 0.1,
    ax: Axes | None = None,
) -> Axes:
    """Each covariate's standardised mean difference, before and after."""
    checks.choice(var_order, "var_order", ("data", "unmatched", "matched", "alphabetical"))
    tables = {"All": summary.sum_all, summary.adjustment: summary.sum_matched}
    series = {name: table["Std. Mean Diff."] for name, table in tables.items() if table is not None}
    if checks.flag(absolute, "abs"):
        series = {name: values.abs() for name, values in series.items()}
    key = list(series.values())[-1 if var_order == "matched" else 0]
    if var_order == "alphabetical":
        key = key.sort_index()
    elif var_order != "data":
        key = key.sort_values(ascending=False, kind="stable")

    ax = style.axes(ax, size=(6.4, 1.3 + 0.28 * len(key)))
    places = np.arange(len(key))
    points = {name: values[key.index].to_numpy() for name, values in series.items()}
    if len(points) == 2:
        ax.hlines(places, *points.values(), color=style.GRID, linewidth=2, zorder=1)
    for at, (name, table) in enumerate(summary.sum_subclass.items()):
        within = table["Std. Mean Diff."].reindex(key.index)
        label = "Subclasses" if at == 0 else f"_{name}"
        within = within.abs() if absolute else within
        ax.scatter(within, places, s=30, color=style.MUTED, marker="|", label=label)
    for name, values in points.items():
        face, edge = ("white", style.INK) if name == "All" else (style.PALETTE[0],) * 2
        ax.scatter(values, places, facecolor=face, edgecolor=edge, zorder=3, label=name)
    ax.axvline(0, color=style.MUTED, linewidth=1, zorder=1)
    if threshold is not None:
        for sign in (1,) if absolute else (1, -1):
            style.reference_line(ax, x=sign * checks.positive(threshold, "threshold"))
    style.label_rows(ax, list(key.index))
    ax.set_xlabel(f"{'Absolute s' if absolute else 'S'}tandardised mean difference")
    ax.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def overlap_plot(sample: AdjustedSample, *, ax: Axes | None = None) -> Axes:
    """Mirrored histograms of the score: outlines for everyone, filled bars after adjustment."""
    if sample.distance is None:
        raise ArgumentError("this sample has no scores to plot; try type='ecdf'")
    ax = style.axes(ax)
    edges = np.histogram_bin_edges(sample.distance, _BINS)
    for arm, group, colour in _GROUPS:
        rows = sample.treat == arm
        for stage, weights in _stages(sample).items():
            shares = np.histogram(sample.distance[rows], edges, weights=weights[rows])[0]
            look: dict[str, Any] = (
                {"linewidth": 1.3} if stage == "all" else {"fill": True, "alpha": 0.4}
            )
            heights = (2 * arm - 1) * shares / shares.sum()
            ax.stairs(heights, edges, color=colour, label=f"{group}, {stage}", **look)
    ax.axhline(0, color=style.MUTED, linewidth=1)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{abs(share) * 100:g}%"))
    is_probability = 0 <= sample.distance.min() <= sample.distance.max() <= 1
    ax.set(xlabel="Propensity score" if is_probability else "Score", ylabel="Share of the group")
    ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def ecdf_plot(
    sample: AdjustedSample, which_xs: Any = None, *, ax: Axes | None = None
) -> Figure | Axes:
    """Each group's eCDF, dotted for everyone and solid after adjustment.

    By default there is a panel for each covariate with more than two values.
    """
    if which_xs is None:
        columns = expand(sample.variables)
        columns = {name: x for name, x in columns.items() if len(np.unique(x)) > 2} or columns
    else:
        columns = read_additional(which_xs, sample.data, {})
    if not columns or (ax is not None and len(columns) > 1):
        raise ArgumentError("name the covariates to plot in which_xs; with ax, exactly one")
    if len(columns) > MOST_PANELS:
        raise LimitError(f"the limit is {MOST_PANELS} panels; choose covariates with which_xs")
    if ax is not None:
        _ecdf_panel(ax, sample, *columns.popitem())
        ax.legend(frameon=False)
        return ax
    across = 2 if len(columns) == 4 else min(len(columns), 3)
    down = -(-len(columns) // across)
    size = (max(3.0 * across, 4.8), 0.6 + 2.3 * down)
    figure, grid = style.figure(down, across, size=size, sharey=True)
    for panel, (name, values) in zip(grid.ravel().tolist(), columns.items(), strict=False):
        _ecdf_panel(panel, sample, name, values)
        panel.yaxis.label.set_visible(panel in grid[:, 0])
    for panel in grid.flat[len(columns) :]:
        panel.remove()
    entries = grid[0, 0].get_legend_handles_labels()
    figure.legend(*entries, frameon=False, ncols=2, loc="outside upper right")
    return figure


def _stages(sample: AdjustedSample) -> dict[str, Floats]:
    stages = {"all": np.ones(len(sample.treat)) if sample.s_weights is None else sample.s_weights}
    return stages | ({sample.ADJUSTMENT.lower(): sample.total_weights} if sample.method else {})


def _ecdf_panel(ax: Axes, sample: AdjustedSample, name: str, values: Floats) -> None:
    steps = np.unique(values)
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_STEPS).round().astype(int))]
    places = np.searchsorted(steps, values)
    for arm, group, colour in _GROUPS:
        for stage, weights in _stages(sample).items():
            mass = np.cumsum(np.bincount(places, weights * (sample.treat == arm)))
            ax.step(
                np.r_[steps[0], steps],
                np.r_[0, mass / mass[-1]],
                where="post",
                color=colour,
                linestyle=":" if stage == "all" else "-",
                linewidth=1.3,
                label=f"{group}, {stage}",
            )
    ax.locator_params(axis="x", nbins=4)
    ax.set(xlabel=style.plain(name), ylabel="Cumulative share")
