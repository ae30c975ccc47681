"""The result of a targeted analysis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Estimates, Floats, Inferential
from pyimpl.targeted.regression import NuisanceFit


@dataclass(frozen=True, eq=False, repr=False)
class TmleResult(Inferential):
    """Targeted estimates, and all that went into them.

    Matrices have one row a subject, and one column for each of ``groups``.

    Attributes:
        qinit, g, g_z, g_delta: The fits for the outcome, treatment, intermediate variable and
            missingness. ``g`` has one column, the propensity.
        qstar, epsilon: The targeted predictions, and each group's tilt.
        g_total: The chance of falling in a group with an observed outcome, before ``gbound``.
        seen: Whether the subject did.
        adjusted_for_bound: Whether ``gbound`` mattered enough for some variances to allow for it.
        w_retained: The covariates that prescreening kept.
        replicates: For ``b`` over 1, the bootstrap estimates; the last row is the estimate itself.
    """

    estimates: Estimates
    alpha_sig: float
    n_missing: int
    groups: tuple[str, ...]
    qinit: NuisanceFit
    g: NuisanceFit
    g_z: NuisanceFit | None
    g_delta: NuisanceFit
    qstar: Floats
    epsilon: Floats
    g_total: Floats
    seen: Floats
    gbound: tuple[float, float]
    adjusted_for_bound: bool
    w_retained: tuple[str, ...]
    replicates: Floats | None
    _influence: Sequence[Floats]
    _ids: pd.Index

    def tidy(self, level: float | None = None) -> pd.DataFrame:
        """The estimates with influence-curve inference, by default at level 1 - ``alpha_sig``."""
        return self.estimates.tidy(1 - self.alpha_sig if level is None else level)

    def influence(self) -> pd.DataFrame:
        """The influence curves, one row a cluster or subject. Those of ratios are for their logs.

        Subjects that ATT or ATC trims away hold NaN.
        """
        return pd.DataFrame(np.array(self._influence).T, self._ids, self.estimates.names)

    def ensemble_weights(self) -> pd.DataFrame:
        """Each learner's weight, with one column for each model that a Super Learner fitted."""
        weights = {
            name: fit.coef.groupby(level=0, sort=False).sum()
            for name, fit in self._fits().items()
            if fit.coef is not None and fit.cv_risk is not None
        }
        return pd.concat(weights, axis="columns", sort=False) if weights else pd.DataFrame()

    def positivity(self) -> pd.DataFrame:
        """For each group: the least chance of being seen in it, and what ``gbound`` had to do.

        ``bounded`` counts the subjects whose chance was raised to the lower bound, and
        ``largest_weight`` is the largest inverse of a bounded chance among those seen.
        """
        inverse = self.seen / np.clip(self.g_total, *self.gbound)
        bounded = (self.g_total < self.gbound[0]).sum(axis=0)
        return pd.DataFrame(
            {
                "group": self.groups,
                "observed": self.seen.sum(axis=0).astype(np.int64),
                "smallest": self.g_total.min(axis=0),
                "bounded": bounded,
                "share_bounded": bounded / len(self.g_total),
                "largest_weight": inverse.max(axis=0),
            }
        )

    def bootstrap(self, level: float | None = None) -> pd.DataFrame:
        """The bootstrap's standard errors (of the log, for ratios) and percentile limits."""
        if self.replicates is None:
            raise ArgumentError("there is no bootstrap; call tmle with b above 1")
        tail = (self.alpha_sig if level is None else 1 - checks.probability(level, "level")) / 2
        limits = np.nanquantile(self.replicates, [tail, 1 - tail], axis=0)
        low, high = map(self.estimates.reported, limits)
        table = self.tidy()[["term", "estimate"]]
        return table.assign(
            std_error=self.replicates.std(axis=0, ddof=1), conf_low=low, conf_high=high
        )

    def plot(self, ax: Any = None) -> Any:
        """Histograms of each group's chance of being seen, against the lower bound."""
        from pyimpl.plots.positivity import positivity_plot

        return positivity_plot(self.g_total, self.groups, self.gbound[0], ax=ax)

    def _fits(self) -> dict[str, NuisanceFit]:
        fits = (self.qinit, self.g, self.g_z, self.g_delta)
        names = ("Outcome", "Treatment", "Intermediate", "Missingness")
        return {name: fit for name, fit in zip(names, fits, strict=True) if fit is not None}

    def _heading(self) -> str:
        return (
            f"TMLE: {len(self.qstar)} rows, {self.n_missing} outcomes missing, "
            f"{100 * (1 - self.alpha_sig):g}% intervals"
        )

    def _notes(self) -> Sequence[str]:
        notes = [f"{name}: {fit.kind}" for name, fit in self._fits().items()]
        for name, fit in self._fits().items():
            notes += [f"{name}: {learner} failed: {why}" for learner, why in fit.failures.items()]
        counts = ", ".join(
            f"{row.bounded} for {row.group}" for row in self.positivity().itertuples()
        )
        notes.append(f"Probabilities raised to the bound {self.gbound[0]:.3g}: {counts}")
        if self.adjusted_for_bound:
            notes.append("The variances allow for the bound; adjust_for_bound=False gives R's")
        return notes
