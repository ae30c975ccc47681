"""Matched and weighted samples: the results of ``matchit`` and ``propensity_weights``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Displayed, Floats, frozen
from pyimpl.models.fits import GlmFit
from pyimpl.propensity.balance import Partners, effective_sample_size
from pyimpl.propensity.covariates import Variables
from pyimpl.propensity.scores import read_sampling_weights
from pyimpl.propensity.sorting import Flags, Integers
from pyimpl.propensity.summary import BalanceSummary, sample_sizes, summarise
from pyimpl.propensity.table_one import TableOne, table_one

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class AdjustedSample(Displayed):
    """Weights that make two groups comparable. Arrays have one entry per row of ``data``.

    Attributes:
        treatment, treat: The treatment's name, and its values as 0 or 1.
        weights: Zero for a unit left out. They do not include ``s_weights``.
        distance, model: The score, and the fit that gave it, where there is one.
        variables: The covariates, by name.
    """

    ADJUSTMENT: ClassVar[str]

    data: pd.DataFrame
    treatment: str
    treat: Integers
    method: str | None
    estimand: str
    weights: Floats
    s_weights: Floats | None
    distance: Floats | None
    model: GlmFit | None
    discarded: Flags
    variables: Variables
    like_r: bool

    @property
    def total_weights(self) -> Floats:
        """``weights`` times ``s_weights``: what an analysis of outcomes uses."""
        return self.weights if self.s_weights is None else self.weights * self.s_weights

    @property
    def ess(self) -> pd.Series:
        """Each group's effective sample size, (Σw)² / Σw²."""
        sizes = [effective_sample_size(self.total_weights[self.treat == arm]) for arm in (0, 1)]
        return pd.Series(sizes, ["Control", "Treated"])

    def partners(self) -> Partners:
        return Partners(self.treat == 1, self.treat == (self.estimand != "ATC"), None, None)

    def summary(
        self,
        *,
        interactions: bool = False,
        addlvariables: Any = None,
        pair_dist: bool | None = None,
        un: bool = True,
        improvement: bool = False,
        subclass: bool | Sequence[int] = False,
        like_r: bool | None = None,
        **others: Any,
    ) -> BalanceSummary:
        """Balance before and after, and sample sizes; R's ``summary(m.out)``.

        Args:
            interactions: Add the covariates' squares and two-way products.
            addlvariables: More variables: names, a one-sided formula or a frame.
            pair_dist: Give the mean distance within sets. By default, all but subclasses do.
            un: Include the balance before adjustment.
            improvement: Include the percentage improvement of each statistic.
            subclass: True, or the labels of the subclasses to show one by one.
            like_r: Repeat MatchIt's slips; by default, as the sample was made.
        """
        checks.no_others("summary", others)
        pair_dist = self.method != "subclass" if pair_dist is None else pair_dist
        return summarise(
            self,
            interactions=checks.flag(interactions, "interactions"),
            addlvariables=addlvariables,
            pair_dist=checks.flag(pair_dist, "pair_dist"),
            un=checks.flag(un, "un"),
            improvement=checks.flag(improvement, "improvement"),
            subclass=subclass,
            like_r=checks.flag(self.like_r if like_r is None else like_r, "like_r"),
        )

    def table_one(self) -> TableOne:
        """Counts, means and SMDs of the covariates, before and after."""
        return table_one(
            pd.DataFrame(self.variables, pd.RangeIndex(len(self.treat))),
            treatment=self.treat,
            weights=self.weights,
            s_weights=self.s_weights,
        )

    def add_s_weights(self, s_weights: Any) -> Self:
        """The same sample with sampling weights, which summaries and effects then use."""
        weights = read_sampling_weights(s_weights, self.data, self.treat == 1)
        return replace(self, s_weights=None if weights is None else frozen(weights))

    def plot(self, type: str = "love", *, which_xs: Any = None, ax: Axes | None = None) -> Any:
        """A Love plot, the overlap of the scores (``histogram``), or eCDFs (``ecdf``).

        The eCDF plot has a panel for each of ``which_xs``, and returns its figure unless given
        ``ax``; the others return their axes.
        """
        from pyimpl.plots.balance import ecdf_plot, overlap_plot

        kinds = ("love", "histogram", "ecdf")
        checks.choice(type, "type", kinds, r_only=("qq", "density", "jitter"))
        if type == "ecdf":
            return ecdf_plot(self, which_xs, ax=ax)
        if which_xs is not None:
            raise ArgumentError("which_xs is for type='ecdf'")
        return self.summary().plot(ax=ax) if type == "love" else overlap_plot(self, ax=ax)

    def _table(self) -> pd.DataFrame:
        sampling = np.ones(len(self.treat)) if self.s_weights is None else self.s_weights
        treated, weights = self.treat == 1, self.total_weights
        sizes = sample_sizes(treated, weights, sampling, self.discarded, self.ADJUSTMENT)
        return sizes.round(2).reset_index(names="")

    def _notes(self) -> Sequence[str]:
        return [f"Covariates: {', '.join(self.variables) or 'none'}"]


@dataclass(frozen=True, eq=False, repr=False)
class PropensityWeights(AdjustedSample):
    """The result of ``propensity_weights``. ``n_trimmed`` counts the weights that were capped."""

    ADJUSTMENT = "Weighted"

    n_trimmed: int

    def _heading(self) -> str:
        return f"Propensity weights for the {self.estimand} of {self.treatment}"

    def _notes(self) -> Sequence[str]:
        kept = self.weights[self.weights > 0]
        span = f"Weights run from {kept.min():.4g} to {kept.max():.4g}; {self.n_trimmed} trimmed"
        return [*super()._notes(), span]


@dataclass(frozen=True, eq=False, repr=False)
class MatchedSample(AdjustedSample):
    """The result of ``matchit``.

    Attributes:
        match_matrix: For each row in ``focal_rows``, its partners' row positions, padded with -1.
            None for methods that only stratify.
        sets: Each unit's matched set from 0, or -1. None when units are reused.
        caliper: The widths in each variable's units; the score's is under ``""``.
        q_cut: The scores that bound the subclasses.
    """

    ADJUSTMENT = "Matched"

    match_matrix: Integers | None
    sets: Integers | None
    caliper: dict[str, float]
    q_cut: Floats | None

    @property
    def focal_rows(self) -> Integers:
        """The rows that sought partners: the treated, or the controls for the ATC."""
        return np.flatnonzero(self.partners().focal)

    @property
    def subclass(self) -> pd.Categorical | None:
        """``sets`` as R's factor: labelled from 1, and missing for the unmatched."""
        return None if self.sets is None else _labelled(self.sets)

    def partners(self) -> Partners:
        sets = None if self.sets is None else self.sets.copy()
        return replace(super().partners(), sets=sets, matches=self.match_matrix)

    def match_data(
        self,
        *,
        group: str = "all",
        distance: str = "distance",
        weights: str = "weights",
        subclass: str = "subclass",
        include_s_weights: bool = True,
        drop_unmatched: bool = True,
    ) -> pd.DataFrame:
        """The data with score, weight and subclass columns of these names; R's ``match_data``."""
        group = checks.choice(group, "group", ("all", "treated", "control"))
        keep = (self.weights > 0) | (not checks.flag(drop_unmatched, "drop_unmatched"))
        if group != "all":
            keep &= self.treat == (group == "treated")
        sampled = checks.flag(include_s_weights, "include_s_weights")
        total = self.total_weights if sampled else self.weights
        added = [(distance, self.distance), (weights, total), (subclass, self.subclass)]
        rows = np.flatnonzero(keep)
        return self._extended(rows, [(name, x[rows]) for name, x in added if x is not None])

    def get_matches(
        self,
        *,
        distance: str = "distance",
        weights: str = "weights",
        subclass: str = "subclass",
        id: str = "id",
        include_s_weights: bool = True,
    ) -> pd.DataFrame:
        """A row per unit per matched set, so a reused control repeats; R's ``get_matches``.

        ``id`` holds the unit's label in the data's index.
        """
        if self.match_matrix is None:
            raise ArgumentError(f"method={self.method!r} makes no pairs; use match_data")
        members = np.column_stack([self.focal_rows, self.match_matrix])
        members = members[members[:, 1] >= 0]
        sets, places = np.nonzero(members >= 0)
        rows = members[sets, places]
        # As in R, a set lists its treated first, and reused units in the order of their first use.
        order = np.lexsort((pd.factorize(rows)[0], -self.treat[rows], sets))
        sets, places, rows = sets[order], places[order], rows[order]
        share = np.where(places == 0, 1, 1 / (np.bincount(sets) - 1)[sets])
        if checks.flag(include_s_weights, "include_s_weights") and self.s_weights is not None:
            share = share * self.s_weights[rows]
        added = [(id, self.data.index[rows]), (subclass, _labelled(sets)), (weights, share)]
        added += [] if self.distance is None else [(distance, self.distance[rows])]
        frame = self._extended(rows, added, leading=3)
        frame.index = pd.RangeIndex(len(rows))
        return frame

    def _extended(
        self, rows: Integers, added: Sequence[tuple[str, Any]], leading: int = 0
    ) -> pd.DataFrame:
        """The data's rows, with the first ``leading`` of the new columns before their own."""
        frame = self.data.take(rows)
        for at, (name, values) in enumerate(added):
            if name in frame.columns:
                raise DataError(
                    f"the data already have a column {name!r}; name the new one otherwise, "
                    "as in match_data(weights='match_weight')"
                )
            frame.insert(at if at < leading else frame.shape[1], name, values)
        return frame

    def _heading(self) -> str:
        method = "No matching" if self.method is None else f"Matching by method {self.method!r}"
        return f"{method}, for the {self.estimand} of {self.treatment}"

    def _notes(self) -> Sequence[str]:
        widths = [f"{name or 'distance'} {width:.4g}" for name, width in self.caliper.items()]
        return [*super()._notes(), *([f"Calipers: {', '.join(widths)}"] if widths else [])]


def _labelled(sets: Integers) -> pd.Categorical:
    return pd.Categorical.from_codes(sets, pd.RangeIndex(1, sets.max() + 2), validate=False)
