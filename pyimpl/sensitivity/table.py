"""An L-table as a result: look-ups, ranges and the boundary where the effect vanishes."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError, DataWarning
from pyimpl.estimates import Displayed, Estimates, Floats, Inferential, critical_value
from pyimpl.sensitivity.simulation import InterpolatedSurface

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Surface = Callable[[float, float], float]
"""The adjusted effect at (rho_tu, rho_yu), or NaN."""

_SCAN = 41


@dataclass(frozen=True, eq=False, repr=False)
class Located(Inferential):
    """An adjusted effect. Its limits are the observed limits, each adjusted in the same way.

    The standard error is the one that their width implies. The correlations count as known.
    """

    estimates: Estimates
    conf_int: tuple[float, float]
    rho_tu: float
    rho_yu: float
    source: LTable

    @property
    def estimate(self) -> float:
        return float(self.estimates.reported(self.estimates.estimate)[0])

    def interval(self, level: float | None = None) -> tuple[float, float]:
        """At the observed interval's level, the adjusted limits; at any other, Wald's."""
        if level is None or level == self.source.level:
            return self.conf_int
        low, high = self.estimates.interval(level)
        return low.item(), high.item()

    def tidy(self, level: float | None = None) -> pd.DataFrame:
        return self.estimates.tidy(limits=self.interval(level))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The contour plot, with this look-up marked."""
        return self.source.plot(rho_tu=self.rho_tu, rho_yu=self.rho_yu, ax=ax)

    def _heading(self) -> str:
        return f"Adjusted for a confounder with rho_tu = {self.rho_tu:g}, rho_yu = {self.rho_yu:g}"

    def _notes(self) -> Sequence[str]:
        has_limits = len(self.source.observed) > 1
        return [f"The limits are those of a {100 * self.source.level:g}% interval"] * has_limits


@dataclass(frozen=True, eq=False, repr=False)
class LTable(Displayed):
    """The effect adjusted for a confounder U, by U's correlations with treatment and outcome.

    Attributes:
        surfaces: For the observed estimate, then for each confidence limit if there are any.
        rho_tu, rho_yu: The labels of ``table``'s columns and rows.
        rho_yt: The latent correlation of treatment and outcome that the estimate implies.
        simulated: Under ``as_published``, the means for each matrix of the grid.
    """

    measure: str
    observed: tuple[float, ...]
    level: float
    labels: str
    rho_yt: float
    rho_tu: Floats
    rho_yu: Floats
    surfaces: tuple[Surface, ...]
    simulated: pd.DataFrame | None = None

    @property
    def null(self) -> float:
        return float(self.measure == "OR")

    @cached_property
    def _cells(self) -> Floats:
        if isinstance(surface := self.surfaces[0], InterpolatedSurface):
            return surface.values
        return self._grid(self.rho_tu, self.rho_yu)

    @property
    def table(self) -> pd.DataFrame:
        """Rows are ``rho_yu`` and columns ``rho_tu``. Infeasible cells hold NaN."""
        rows, columns = pd.Index(self.rho_yu, name="rho_yu"), pd.Index(self.rho_tu, name="rho_tu")
        return pd.DataFrame(self._cells, rows, columns, copy=True)

    def evaluate(self, rho_tu: Any, rho_yu: Any) -> Floats:
        """The adjusted estimate for each of ``rho_yu`` (rows) and ``rho_tu`` (columns)."""
        return self._grid(correlations(rho_tu, "rho_tu"), correlations(rho_yu, "rho_yu"))

    def _grid(self, rho_tu: Floats, rho_yu: Floats) -> Floats:
        return np.array([[self.surfaces[0](tu, yu) for tu in rho_tu] for yu in rho_yu])

    def locate(self, *, rho_tu: float, rho_yu: float) -> Located:
        """The adjusted effect and its confidence limits at these correlations."""
        rho_tu, rho_yu = (
            checks.number(r, name, low=-1, high=1)
            for r, name in ((rho_tu, "rho_tu"), (rho_yu, "rho_yu"))
        )
        estimate, *limits = (surface(rho_tu, rho_yu) for surface in self.surfaces)
        if math.isnan(estimate):
            raise ArgumentError(self._infeasible(rho_tu, rho_yu))
        if any(map(math.isnan, limits)):
            warnings.warn(
                "these correlations are infeasible at a confidence limit, which is left missing",
                DataWarning,
                stacklevel=2,
            )
        low, high = limits or (math.nan, math.nan)
        working = np.log([estimate, low, high]) if self.null else np.array([estimate, low, high])
        std_error = (working[2] - working[1]) / (2 * critical_value(self.level))
        estimates = Estimates(
            [self.measure], working[:1], [[std_error**2]], scale="log" if self.null else "identity"
        )
        return Located(estimates, (low, high), rho_tu, rho_yu, self)

    def plausible_range(self, *, rho_tu: Any, rho_yu: Any) -> pd.DataFrame:
        """The lowest and highest adjusted effect over a rectangle, each given as (low, high).

        The extremes need not be at the corners: a confounder of one side alone moves an odds ratio.
        """
        box = np.array([_interval(rho_tu, "rho_tu"), _interval(rho_yu, "rho_yu")])
        rows = {}
        for name, sign in ("lowest", 1), ("highest", -1):
            tu, yu = self._extreme(box, sign)
            found = self.locate(rho_tu=tu, rho_yu=yu)
            rows[name] = [tu, yu, found.estimate, *found.conf_int]
        return pd.DataFrame.from_dict(
            rows, orient="index", columns=["rho_tu", "rho_yu", "estimate", "conf_low", "conf_high"]
        )

    def _extreme(self, box: Floats, sign: int) -> tuple[float, float]:
        """Search a grid, then ever finer ones around its best point."""
        around, points = box, 11
        for _ in range(12):
            tu, yu = (np.linspace(low, high, points) for low, high in around)
            values = sign * self._grid(tu, yu)
            row, column = np.unravel_index(values.argmin(), values.shape)
            best = np.array([tu[column], yu[row]])
            if np.isnan(values[row, column]):
                raise ArgumentError(self._infeasible(*best))
            step = np.diff(around) / (points - 1)
            around, points = np.clip(best[:, None] + step * [-1, 1], box[:, :1], box[:, 1:]), 5
        return float(best[0]), float(best[1])

    def null_boundary(self, rho_tu: Any = None) -> pd.DataFrame:
        """For each ``rho_tu``, the ``rho_yu`` nearest zero at which the effect vanishes.

        ``rho_yu_limit`` is where the confidence limit nearer the null reaches it. NaN means that
        no feasible correlation does.
        """
        given = self.rho_tu if rho_tu is None else correlations(rho_tu, "rho_tu")
        found = {"rho_tu": given, "rho_yu": [self._root(self.surfaces[0], tu) for tu in given]}
        if len(self.surfaces) > 1:
            nearer = self.surfaces[2 if self.observed[0] < self.null else 1]
            found["rho_yu_limit"] = [self._root(nearer, tu) for tu in given]
        return pd.DataFrame(found)

    def _root(self, surface: Surface, rho_tu: float) -> float:
        from scipy.optimize import brentq

        def excess(rho_yu: float) -> float:
            return surface(rho_tu, rho_yu) - self.null

        scanned = [(yu, excess(yu)) for yu in np.linspace(-1, 1, _SCAN)]
        roots = []
        for (a, at_a), (b, at_b) in itertools.pairwise(scanned):
            if math.isnan(at_a) != math.isnan(at_b):
                (a, at_a), (b, at_b) = _towards_edge(
                    excess, *((b, a) if math.isnan(at_a) else (a, b))
                )
            if at_a * at_b <= 0:
                roots.append(brentq(excess, a, b, xtol=1e-12))
        return float(min(roots, key=abs, default=math.nan))

    def plot(
        self, *, rho_tu: float | None = None, rho_yu: float | None = None, ax: Axes | None = None
    ) -> Axes:
        """Contours of the adjusted effect. Given both correlations, it marks their look-up."""
        from pyimpl.plots.l_table import contour_plot

        if (rho_tu is None) != (rho_yu is None):
            raise ArgumentError("a look-up needs both rho_tu and rho_yu")
        mark = (
            None if rho_tu is None or rho_yu is None else self.locate(rho_tu=rho_tu, rho_yu=rho_yu)
        )
        return contour_plot(self, mark, ax=ax)

    def _infeasible(self, rho_tu: float, rho_yu: float) -> str:
        where = f"rho_tu = {rho_tu:g} with rho_yu = {rho_yu:g}"
        if self.simulated is not None:
            return (
                f"{where} lies outside the simulated region; move the grid, or use the exact form"
            )
        return (
            f"{where} is infeasible, or too near the edge to have a finite effect: the observed "
            f"effect gives treatment and outcome a latent correlation of {self.rho_yt:.3f}, and "
            "the three must form a correlation matrix"
        )

    def _heading(self) -> str:
        return (
            f"L-table for an observed {self.measure} of {self.observed[0]:g} ({self.labels} labels)"
        )

    def _table(self) -> pd.DataFrame:
        shown = self.table.map(lambda value: "" if math.isnan(value) else f"{value:.3g}")
        shown = shown.rename(index="{:.3g}".format, columns="{:.3g}".format)
        return shown.rename_axis(columns=None).reset_index()

    def _notes(self) -> Sequence[str]:
        return ["Columns are rho_tu. A blank cell is infeasible."]


def correlations(values: Any, name: str) -> Floats:
    """One correlation or several, as a vector."""
    found = frames.numeric(np.atleast_1d(checks.rectangular(values, name)), name)
    if abs(found).max() > 1:
        raise ArgumentError(f"{name} must hold correlations, from -1 to 1; got {values!r}")
    return found


def _interval(value: Any, name: str) -> tuple[float, float]:
    ends = correlations(value, name)
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ArgumentError(
            f"{name} must be one correlation, or a low and a high one; got {value!r}"
        )
    return ends[0], ends[-1]


def _towards_edge(
    excess: Callable[[float], float], inside: float, outside: float
) -> list[tuple[float, float]]:
    """A feasible point, and one next to the edge of the feasible region, each with its value."""
    ends = [(inside, excess(inside))] * 2
    for _ in range(12):
        middle = (ends[1][0] + outside) / 2
        if math.isnan(value := excess(middle)):
            outside = middle
            continue
        ends[1] = middle, value
        if value * ends[0][1] <= 0:
            break
    return ends
