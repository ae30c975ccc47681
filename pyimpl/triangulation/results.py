"""What ``triangulate`` and the single estimators return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, FitError
from pyimpl.estimates import Estimates, Inferential
from pyimpl.resampling.bootstrap import Bootstrap
from pyimpl.triangulation.cohort import Rows
from pyimpl.triangulation.heterogeneity import Heterogeneity, chosen_terms, heterogeneity
from pyimpl.triangulation.influence import effective_clusters
from pyimpl.triangulation.instruments import WEAK_BELOW

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TWINS = {"CF": "IV", "POA-CF": "POA-IV"}
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Triangulation(Inferential):
    """Estimates of one treatment effect by several methods, on the same patients.

    Attributes:
        populations: For each estimate, whose average effect it is: "all", "treated",
            "untreated" or "matched".
        strengths: For each first stage, its methods, its instrument and its F statistic.
        bootstrap: The joint bootstrap behind Q and the correlations, if one was run.
        n, n_dropped: Patients analysed, and those left out for missing values.
        n_matched: Patients in PSM's pairs; 0 without PSM.
        cluster_sizes: Patients in each cluster, if any were given.
    """

    estimates: Estimates
    populations: tuple[str, ...]
    strengths: tuple[tuple[str, str, float], ...]
    bootstrap: Bootstrap | None
    n: int
    n_dropped: int
    n_matched: int
    cluster_sizes: Rows | None
    binary: bool
    as_published: bool

    @property
    def first_stage(self) -> pd.DataFrame:
        """The strength of each instrument; one with F below 10 counts as weak."""
        table = pd.DataFrame(self.strengths, columns=["methods", "instrument", "f_statistic"])
        return table.assign(weak=table["f_statistic"] < WEAK_BELOW)

    def heterogeneity(
        self, methods: Sequence[str] | None = None, *, as_published: bool | None = None
    ) -> Heterogeneity:
        """Q for any of the estimates, with their covariance in the joint bootstrap.

        By default Q compares assumptions, so it leaves out a control function whose IV estimate
        is present. Those two share their assumptions and nearly all their noise: between them,
        Q detects the least difference of functional form.

        Without a bootstrap, Q takes the covariance behind the standard errors. That cannot compare
        such twins, nor PSM with CaT if over 90% of patients are matched.

        ``as_published`` chooses equation 9, and by default follows the analysis.
        """
        published = checks.flag(
            self.as_published if as_published is None else as_published, "as_published"
        )
        resampled = published or self.as_published or self.bootstrap is not None
        twins = _TWINS
        if not resampled and self.n_matched > _NEARLY_ALL * self.n:
            twins = twins | {"PSM": "CaT"}
        names = chosen_terms(self.estimates, methods)
        distinct = [name for name in names if twins.get(name) not in names]
        if methods is None and not published and len(distinct) > 1:
            names = distinct
        if resampled:
            joint = self._with_bootstrap_covariance(names, published)
            return heterogeneity(joint, as_published=published)
        if twin := next((name for name in names if name not in distinct), None):
            raise ArgumentError(
                f"{twin} and {twins[twin]} share nearly all their noise, so comparing them needs "
                "the joint bootstrap; pass replicates to triangulate"
            )
        return heterogeneity(self.estimates, names)

    def correlation(self) -> pd.DataFrame:
        """The correlations of the estimates in the joint bootstrap."""
        return pd.DataFrame(self._bootstrap().draws(), columns=self.estimates.names).corr()

    def plot(self, *, ax: Axes | None = None, level: float = 0.95) -> Axes:
        """A forest plot."""
        from pyimpl.plots.forest import forest_plot

        xlabel = f"{self._measure} ({100 * level:g}% confidence interval)"
        return forest_plot(self, ax=ax, level=level, xlabel=xlabel)

    def plot_correlation(self, *, ax: Axes | None = None) -> Axes:
        """A heat map of ``correlation()``."""
        from pyimpl.plots.replicates import correlation_plot

        return correlation_plot(self.estimates.names, self.correlation().to_numpy(), ax=ax)

    @property
    def _measure(self) -> str:
        return "Risk difference" if self.binary else "Mean difference"

    def _with_bootstrap_covariance(self, names: Sequence[str], published: bool) -> Estimates:
        draws = self._bootstrap().draws(names)
        draws = draws[np.isfinite(draws).all(axis=1)]
        if len(draws) <= len(names):
            raise FitError(f"{len(draws)} usable resamples cannot compare {len(names)} estimates")
        covariance, noise = np.cov(draws.T), 1 / (len(draws) - 1)
        if self.cluster_sizes is not None and not published:
            effective = effective_clusters(self.cluster_sizes)
            covariance *= effective / (effective - 1)
            noise += 1 / (effective - 1)
        return Estimates(names, self.estimates.select(names).estimate, covariance, df=1 / noise)

    def _bootstrap(self) -> Bootstrap:
        if self.bootstrap is None:
            raise ArgumentError(
                "this needs a joint bootstrap: triangulate two or more methods, with replicates > 0"
            )
        return self.bootstrap

    def _heading(self) -> str:
        sizes = self.cluster_sizes
        clusters = "" if sizes is None else f" in {len(sizes):,} clusters"
        return f"{self._measure}, {self.n:,} patients{clusters}"

    def _table(self) -> pd.DataFrame:
        return self.tidy().assign(population=self.populations)

    def _notes(self) -> Sequence[str]:
        notes = [
            f"First stage of {methods}: F = {f:.4g} for {instrument}{' (weak)' * (f < WEAK_BELOW)}"
            for methods, instrument, f in self.strengths
        ]
        if self.n_dropped:
            notes.append(f"{self.n_dropped:,} rows with missing values were left out")
        if self.as_published:
            notes.append("As published: the SEs ignore first stages, pairing and clusters")
        return notes + (self.bootstrap.replicates.failure_notes() if self.bootstrap else [])
