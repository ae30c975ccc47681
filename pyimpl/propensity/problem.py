"""What every matching method is given, and what it hands back."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyimpl.design.matrix import Design
from pyimpl.errors import DataError, DataWarning
from pyimpl.estimates import Floats
from pyimpl.propensity.coordinates import transform
from pyimpl.propensity.covariates import Variables, distance_columns
from pyimpl.propensity.sorting import Flags, Integers
from pyimpl.rng.stream import Seed


@dataclass(frozen=True)
class Problem:
    """The units, and how far apart they are: by ``score``, by ``metric`` or by ``table``.

    ``table`` has a row per treated unit and a column per control.
    """

    design: Design
    variables: Variables
    treated: Flags
    estimand: str
    score: Floats | None
    metric: str | None
    table: Floats | None
    discarded: Flags
    s_weights: Floats | None
    seed: Seed
    like_r: bool

    @property
    def focal(self) -> Flags:
        """The units that seek partners."""
        return ~self.treated if self.estimand == "ATC" else self.treated

    @property
    def focal_table(self) -> Floats | None:
        """``table`` with a row per focal unit."""
        return self.table.T if self.table is not None and self.estimand == "ATC" else self.table

    def coordinates(self, mahvars: Design | None) -> Floats | None:
        """Points whose Euclidean distances are to be matched on, if there are any."""
        if mahvars is None and self.metric is None:
            return None
        return transform(
            distance_columns(mahvars or self.design),
            self.metric or "mahalanobis",
            self.treated,
            self.s_weights,
            self.discarded,
            like_r=self.like_r,
        )

    def shared_strata(self, stratum: Integers) -> Flags:
        """Which strata hold both groups. Refuses if none does."""
        sizes = arm_sizes(stratum, self.treated)
        shared = sizes.min(axis=0) > 0
        if not shared.any():
            raise DataError(
                "no units were matched: no stratum holds both a treated unit and a control; "
                "match exactly on fewer or coarser variables"
            )
        return shared

    def warn_if_short(self, supply: Floats, demand: Floats, ratio: float) -> None:
        """Both count units by stratum."""
        if (supply < ratio * demand).any():
            seekers, partners = ("treated", "control")[:: -1 if self.estimand == "ATC" else 1]
            where = " in some exact strata" if len(supply) > 1 else ""
            warnings.warn(
                f"there are too few {partners} units{where} to give every {seekers} unit {ratio:g}",
                DataWarning,
                stacklevel=4,
            )


class Grouping(NamedTuple):
    """Each unit's matched set from 0, or -1; and for each focal unit its partners' rows.

    Sets are None when units are reused, and matches are None when units are only stratified.
    """

    sets: Integers | None
    matches: Integers | None = None
    q_cut: Floats | None = None


def arm_sizes(sets: Integers, treated: Flags) -> Integers:
    """The numbers of controls (row 0) and of treated units (row 1) in each set."""
    cells = np.bincount(2 * (sets + 1) + treated, minlength=2 * (sets.max() + 2))
    return cells.reshape(-1, 2)[1:].T


def sets_of(matches: Integers, focal: Flags) -> Integers:
    """Number the matched sets in the row order of their focal units."""
    matched = matches[:, 0] >= 0
    numbers = np.where(matched, np.cumsum(matched) - 1, -1)
    # The extra last entry takes what the padding of -1 writes.
    sets = np.full(len(focal) + 1, -1)
    sets[np.flatnonzero(focal)] = numbers
    sets[matches] = numbers[:, None]
    return sets[:-1]


def weights_of(grouping: Grouping, problem: Problem) -> Floats:
    """Within each set, both groups carry the weight of the set's share of the target population."""
    sets, matches, _ = grouping
    if sets is None and matches is None:
        weights = np.where(problem.discarded, 0.0, 1.0)
    elif matches is not None:
        used = matches >= 0
        counts = used.sum(axis=1)
        shares = np.repeat(1 / np.maximum(counts, 1), counts)
        weights = np.bincount(matches[used], shares, len(problem.treated)).astype(float)
        weights[problem.focal] = counts > 0
    else:
        assert sets is not None
        sizes = arm_sizes(sets, problem.treated)
        target = {"ATC": sizes[0], "ATT": sizes[1], "ATE": sizes.sum(axis=0)}[problem.estimand]
        by_cell = np.column_stack([target / np.maximum(sizes, 1), [0, 0]])
        weights = by_cell[problem.treated.astype(np.intp), sets]
    if not (weights[problem.treated].any() and weights[~problem.treated].any()):
        raise DataError(
            "no units were matched: no treated unit and control satisfy the calipers, "
            "exact, antiexact and discard together; relax one of them"
        )
    return weights
