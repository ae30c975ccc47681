"""The balance summary of a matched or weighted sample."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, LimitError
from pyimpl.estimates import Displayed, Floats
from pyimpl.propensity import balance
from pyimpl.propensity.balance import STATISTICS, Column, Partners, Weighting
from pyimpl.propensity.covariates import expand, expanded, read_additional
from pyimpl.propensity.problem import arm_sizes
from pyimpl.propensity.sorting import Flags

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pyimpl.propensity.samples import AdjustedSample

MOST_PRODUCTS = 20_000
_HEADINGS, _GROUPS = pd.Index(STATISTICS), pd.Index(["Control", "Treated"])
_SIZES = pd.Index(["All (ESS)", "All", "Matched (ESS)", "Matched", "Unmatched", "Discarded"])

Columns = Callable[..., Iterator[tuple[str, Floats]]]


@dataclass(frozen=True, eq=False, repr=False)
class _Section(Displayed):
    heading: str
    table: pd.DataFrame

    def _heading(self) -> str:
        return self.heading

    def _table(self) -> pd.DataFrame:
        return self.table.dropna(axis=1, how="all").round(4).reset_index(names="")


@dataclass(frozen=True, eq=False, repr=False)
class BalanceSummary:
    """MatchIt's ``summary``, with its names for tables, rows and columns.

    Attributes:
        sum_all, sum_matched: Balance before and after matching or weighting.
        nn: Sample sizes, plain and effective.
        reduction: The percentage by which each statistic improved, if asked for.
        qn, sum_subclass: After subclassification, the sizes and the balance of each subclass.
    """

    adjustment: str
    sum_all: pd.DataFrame | None
    sum_matched: pd.DataFrame | None
    nn: pd.DataFrame
    reduction: pd.DataFrame | None
    qn: pd.DataFrame | None
    sum_subclass: dict[str, pd.DataFrame]

    @property
    def sum_across(self) -> pd.DataFrame | None:
        """R's name for ``sum_matched`` after subclassification."""
        return self.sum_matched

    def plot(
        self,
        *,
        abs: bool = True,
        var_order: str = "data",
        threshold: float | None = 0.1,
        ax: Axes | None = None,
    ) -> Axes:
        """A Love plot. ``var_order`` is data, unmatched, matched or alphabetical."""
        from pyimpl.plots.balance import love_plot

        return love_plot(self, absolute=abs, var_order=var_order, threshold=threshold, ax=ax)

    def _sections(self) -> list[_Section]:
        tables = {
            "Balance of all the data": self.sum_all,
            **self.sum_subclass,
            f"Balance of the {self.adjustment.lower()} data": self.sum_matched,
            "Percent improvement": self.reduction,
            "Sizes of the subclasses": self.qn,
            "Sample sizes": self.nn,
        }
        return [_Section(name, table) for name, table in tables.items() if table is not None]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._sections()))

    def _repr_html_(self) -> str:
        return "".join(section._repr_html_() for section in self._sections())


def summarise(
    sample: AdjustedSample,
    *,
    interactions: bool,
    addlvariables: Any,
    pair_dist: bool,
    un: bool,
    improvement: bool,
    subclass: bool | Sequence[int],
    like_r: bool,
) -> BalanceSummary:
    # Unless they are needed side by side, a factor's indicators are made one at a time.
    covariates = expand(sample.variables) if interactions or addlvariables is not None else {}
    if addlvariables is not None:
        covariates = read_additional(addlvariables, sample.data, covariates)
    if interactions and len(covariates) ** 2 > 2 * MOST_PRODUCTS:
        raise LimitError(f"{len(covariates)} columns have more than {MOST_PRODUCTS:,} products")

    def columns(keep_all: bool = False) -> Iterator[tuple[str, Floats]]:
        if sample.distance is not None:
            yield "distance", sample.distance
        yield from covariates.items() or expanded(sample.variables)
        if interactions:
            yield from balance.products(covariates, keep_all=keep_all)

    treated, adjusted = sample.treat == 1, sample.method is not None
    stratified = sample.method == "subclass"
    sampling = np.ones(len(treated)) if sample.s_weights is None else sample.s_weights
    weights = sample.weights * sampling
    with np.errstate(divide="ignore", invalid="ignore"):
        whole = Weighting(sampling, treated)
        partners = sample.partners() if pair_dist else None
        compare = partial(_before_and_after, columns, whole, Weighting(weights, treated), partners)
        names, before, after = compare(sample.estimand, like_r)
        if like_r and stratified and interactions:
            # Across subclasses, MatchIt standardises products as for the ATT.
            first = len(covariates) + 1
            after[first:] = compare("ATT", like_r)[2][first:]
        reduction = None
        if improvement and adjusted and un:
            percent = balance.percent_reduction(before, after, log_ratio=not stratified)
            reduction = pd.DataFrame(percent, names, _HEADINGS[2:])
        within = partial(_within, columns, whole, sampling, sample, like_r)
        by_subclass = {f"Subclass {k + 1}": within(k) for k in _chosen(subclass, sample)}
    return BalanceSummary(
        adjustment=sample.ADJUSTMENT,
        sum_all=pd.DataFrame(before, names, _HEADINGS) if un or not adjusted else None,
        sum_matched=pd.DataFrame(after, names, _HEADINGS) if adjusted else None,
        nn=sample_sizes(treated, weights, sampling, sample.discarded, sample.ADJUSTMENT),
        reduction=reduction,
        qn=_subclass_sizes(sample) if stratified else None,
        sum_subclass=by_subclass,
    )


def sample_sizes(
    treated: Flags, weights: Floats, sampling: Floats, discarded: Flags, adjustment: str
) -> pd.DataFrame:
    ess, counts = balance.effective_sample_size, []
    for arm in (~treated, treated):
        size, kept = np.count_nonzero(arm), np.count_nonzero(arm & (weights > 0))
        dropped = np.count_nonzero(arm & discarded)
        effective = ess(sampling * arm), ess(weights * arm)
        counts.append([effective[0], size, effective[1], kept, size - kept - dropped, dropped])
    table = pd.DataFrame(np.array(counts).T, _SIZES, _GROUPS)
    if adjustment == "Matched":
        return table
    return table.drop("Unmatched").rename(index=lambda name: name.replace("Matched", adjustment))


def _before_and_after(
    columns: Columns,
    whole: Weighting,
    adjusted: Weighting,
    partners: Partners | None,
    estimand: str,
    like_r: bool,
) -> tuple[pd.Index, Floats, Floats]:
    """Both tables divide by the SD before adjustment, so that they are on one scale."""
    names, before, after = [], [], []
    for name, values in columns():
        column = Column(values)
        arms = whole.arms(column)
        sd = balance.standard_deviation(column, arms, estimand, (whole, column), like_r)
        apart = partners.mean_distance(column) if partners else math.nan
        names.append(name)
        before.append(balance.compare(column, whole, arms, sd, math.nan, like_r))
        after.append(balance.compare(column, adjusted, adjusted.arms(column), sd, apart, like_r))
    shape = (len(names), len(STATISTICS))
    return pd.Index(names), np.reshape(before, shape), np.reshape(after, shape)


def _within(
    columns: Columns,
    whole: Weighting,
    sampling: Floats,
    sample: AdjustedSample,
    like_r: bool,
    number: int,
) -> pd.DataFrame:
    """One subclass. An ATT or ATC divides by that subclass's own SD, as in MatchIt."""
    rows = np.flatnonzero(sample.partners().sets == number)
    treated = sample.treat[rows] == 1
    weighting = Weighting(sampling[rows], treated)
    if like_r:
        # MatchIt leaves the sampling weights out of these eCDFs.
        weighting.coded = Weighting(np.ones(len(rows)), treated).coded
    names, table = [], []
    for name, values in columns(keep_all=True):
        everyone = Column(values)
        column = Column(values[rows], everyone.binary)
        arms = weighting.arms(column)
        basis = whole.arms(everyone) if sample.estimand == "ATE" else arms
        sd = balance.standard_deviation(column, basis, sample.estimand, (whole, everyone), like_r)
        names.append(name)
        table.append(balance.compare(column, weighting, arms, sd, math.nan, like_r)[:-1])
        x = column.values
        if like_r and not (column.binary or weighting.too_small) and {*np.unique(x)} == {0, 1}:
            # Here MatchIt sets the first unit's group against everyone but that unit.
            table[-1][4:] = [abs(x[treated == treated[0]].mean() - x[1:].mean())] * 2
    return pd.DataFrame(table, names, _HEADINGS[:-1])


def _chosen(subclass: bool | Sequence[int], sample: AdjustedSample) -> list[int]:
    if subclass is False:
        return []
    sets = sample.partners().sets
    if sample.method != "subclass" or sets is None:
        raise ArgumentError("subclass= needs a sample from method='subclass'")
    size = int(sets.max()) + 1
    labels = range(1, size + 1) if subclass is True else np.ravel(subclass)
    return [checks.count(label, "subclass", maximum=size) - 1 for label in labels]


def _subclass_sizes(sample: AdjustedSample) -> pd.DataFrame:
    sets, treated = sample.partners().sets, sample.treat == 1
    assert sets is not None
    counts = {str(k + 1): pair for k, pair in enumerate(arm_sizes(sets, treated).T)}
    left_out = {"Unmatched": (sets < 0) & ~sample.discarded, "Discarded": sample.discarded}
    for name, rows in left_out.items():
        if rows.any():
            counts[name] = np.bincount(treated[rows], minlength=2)
    table = np.column_stack([*counts.values(), sum(counts.values())])
    return pd.DataFrame(
        np.vstack([table, table.sum(axis=0)]), [*_GROUPS, "Total"], [*counts, "All"]
    )
