"""The convergence plot of chained equations."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pyimpl.design import checks
from pyimpl.errors import DataError
from pyimpl.plots import style

if TYPE_CHECKING:
    from pyimpl.missing.imputed import Imputed


def plot_chains(imputed: Imputed, variables: Sequence[Hashable] | None = None) -> Figure:
    """One row a variable: the mean and the SD of its imputed values, with one line a chain."""
    chosen = [variables] if isinstance(variables, str) else variables
    names = list(imputed.chain_mean if chosen is None else chosen)
    for name in names:
        checks.choice(name, "variables", imputed.chain_mean)
    if not names or imputed.maxit == 0:
        raise DataError("there are no chains to plot: nothing was imputed, or maxit was 0")
    figure, grid = style.figure(len(names), 2, size=(7.0, 0.8 + 1.5 * len(names)), sharex=True)
    iterations = np.arange(1, imputed.maxit + 1)
    look = {"linewidth": 1.2, "marker": "." if imputed.maxit <= 10 else None}
    for name, (left, right) in zip(names, grid, strict=True):
        left.plot(iterations, imputed.chain_mean[name], **look)
        right.plot(iterations, np.sqrt(imputed.chain_var[name]), **look)
        left.set_ylabel(style.plain(name))
    for top, bottom, moment in zip(grid[0], grid[-1], ("Mean", "SD"), strict=True):
        top.set_title(f"{moment} of the imputed values", fontsize="medium")
        bottom.set_xlabel("Iteration")
        bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.align_ylabels()
    return figure
