"""The L-table paper's whole analysis, on a user's cohort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames, tables
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Estimates, Inferential
from pyimpl.models.glm import glm
from pyimpl.propensity.samples import PropensityWeights
from pyimpl.propensity.survey import svyglm
from pyimpl.propensity.table_one import TableOne
from pyimpl.propensity.weighting import propensity_weights
from pyimpl.sensitivity.e_value import e_value
from pyimpl.sensitivity.l_table import l_table
from pyimpl.sensitivity.table import Located

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ConfoundingAnalysis(Inferential):
    """Terms are named ``outcome: crude``, ``outcome: weighted`` and ``outcome: L-table``.

    Covariances between terms are not estimated, and hold NaN.

    Attributes:
        located: Each outcome's look-up; its ``source`` is the whole L-table.
        n_dropped: For each outcome, the rows where it is missing.
    """

    estimates: Estimates
    sample: PropensityWeights
    located: Mapping[str, Located]
    rare: bool
    n_dropped: Mapping[str, int]

    @property
    def balance(self) -> TableOne:
        """The covariates by arm, before and after weighting."""
        return self.sample.table_one()

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        low, high = self.estimates.interval(level)
        low[2::3], high[2::3] = np.transpose(
            [each.interval(level) for each in self.located.values()]
        )
        return self.estimates.tidy(level, limits=(low, high))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each outcome, in the shape of the paper's Table 2."""
        rows = self.tidy()
        columns: dict[str, Any] = {"outcome": list(self.located)}
        for at, name in enumerate(["crude", "weighted", "l_table"]):
            part = rows.iloc[at::3]
            columns |= {
                f"{name}_{short}": part[long].to_numpy()
                for short, long in (("or", "estimate"), ("low", "conf_low"), ("high", "conf_high"))
            }
            if name != "l_table":
                columns[f"{name}_p"] = part["p_value"].to_numpy()
                columns[f"{name}_e_value"] = [
                    e_value(ratio, measure="OR", rare=self.rare).estimate
                    for ratio in part["estimate"]
                ]
        return pd.DataFrame(columns)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """A forest plot of the three odds ratios of each outcome."""
        from pyimpl.plots.forest import forest_plot

        return forest_plot(self.estimates, ax=ax, xlabel="Odds ratio")

    def _heading(self) -> str:
        return f"Odds ratios for {self.sample.treatment}: crude, weighted, and by the L-table"

    def _table(self) -> pd.DataFrame:
        return self.table

    def _notes(self) -> Sequence[str]:
        return [
            f"{name}: {count} rows dropped for a missing outcome"
            for name, count in self.n_dropped.items()
            if count
        ]


def confounding_analysis(
    formula: str,
    data: Any,
    *,
    outcomes: str | Sequence[str],
    rho_tu: float,
    rho_yu: float | Mapping[str, float],
    rare: bool = False,
    labels: str = "biserial",
) -> ConfoundingAnalysis:
    """Matching weights, balance, crude and weighted odds ratios, E-values and the L-table.

    The crude fit is R's ``glm(y ~ treat, binomial)`` and the weighted one ``svyglm``. The L-table
    starts from the weighted odds ratio and the weighted shares.

    Args:
        formula: The propensity model, ``treatment ~ covariates``.
        outcomes: Names of 0/1 columns.
        rho_tu, rho_yu: The unmeasured confounder's correlation with the treatment, and with every
            outcome or, as a dictionary, with each.
        rare: Take the odds ratios as risk ratios for the E-values, rather than their roots.

    >>> from pyimpl.datasets import load
    >>> assumed = {"rho_tu": 0.3, "rho_yu": 0.3}
    >>> found = confounding_analysis("smoke ~ age", load("birthwt"), outcomes="low", **assumed)
    >>> found.table["crude_or"].round(3).item()
    2.022
    """
    is_list = bool(checks.shape(outcomes, "outcomes"))
    names = [outcomes] if isinstance(outcomes, str) else list(outcomes) if is_list else []
    if not names or len(set(names)) < len(names):
        raise ArgumentError(f"outcomes must name one or more different columns; got {outcomes!r}")
    by_outcome = rho_yu if isinstance(rho_yu, Mapping) else dict.fromkeys(names, rho_yu)
    if set(by_outcome) != set(names):
        raise ArgumentError(
            f"rho_yu must have a correlation for each of {names}; got {list(by_outcome)}"
        )
    sample = propensity_weights(formula, data, estimand="ATM")
    assert sample.model is not None
    parts, located, n_dropped = [], {}, {}
    for name in names:
        if name in sample.model.design.data_variables:
            raise ArgumentError(f"the outcome {name} is also in the propensity model")
        y = frames.binary(name, "outcome", sample.data, missing=True)
        cells = np.bincount((2 * sample.treat + y)[~np.isnan(y)].astype(int), minlength=4)
        if not cells.all():
            raise DataError(f"in one arm {name} always or never occurs, so it has no odds ratio")
        frame = tables.table({"y": y, "treat": sample.treat})
        crude = glm("y ~ treat", frame, family="binomial")
        weighted = svyglm("y ~ treat", frame, weights=sample.weights, family="quasibinomial")
        table = l_table(weighted, term="treat", labels=labels)
        located[name], n_dropped[name] = (
            table.locate(rho_tu=rho_tu, rho_yu=by_outcome[name]),
            weighted.n_dropped,
        )
        parts += [
            crude.estimates.select(["treat"]),
            weighted.estimates.select(["treat"]),
            located[name].estimates,
        ]
    covariance = np.full((len(parts), len(parts)), np.nan)
    np.fill_diagonal(covariance, [part.covariance.item() for part in parts])
    estimates = Estimates(
        [f"{name}: {kind}" for name in names for kind in ("crude", "weighted", "L-table")],
        [part.estimate.item() for part in parts],
        covariance,
        df=[part.df.item() for part in parts],
        scale="log",
    )
    return ConfoundingAnalysis(estimates, sample, located, checks.flag(rare, "rare"), n_dropped)
