"""Bins for coarsened exact matching.

Iacus, King and Porro (2012), "Causal inference without balance checking: coarsened exact matching".
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.levels import as_factor, label
from pyimpl.design.splines import quantiles
from pyimpl.errors import ArgumentError, DataError, LimitError
from pyimpl.estimates import Floats
from pyimpl.propensity.covariates import Variables

MOST_BINS = 10_000_000


def coarsen(
    variables: Variables, cutpoints: Any, grouping: Mapping[str, Sequence[Any]], *, like_r: bool
) -> Variables:
    """Each variable as the code of its bin. ``cutpoints`` is one rule for all, or rules by name."""
    by_name = isinstance(cutpoints, Mapping)
    if not isinstance(grouping, Mapping):
        raise ArgumentError("grouping must map a covariate's name to lists of values to merge")
    for name in [*(cutpoints if by_name else ()), *grouping]:
        if name not in variables:
            hint = checks.suggestion(name, variables)
            raise ArgumentError(f"cutpoints or grouping names {name!r}, not a covariate{hint}")
    binned = {}
    for name, values in variables.items():
        if isinstance(values, pd.Categorical) and values.ordered:
            values = values.codes + 1.0
        if name in grouping or values.dtype.kind != "f":
            if by_name and name in cutpoints:
                raise ArgumentError(
                    f"{name} is not numeric or is grouped, so it takes no cutpoints"
                )
            original = variables[name]
            binned[name] = _merge(original, grouping[name], name) if name in grouping else original
        else:
            rule = cutpoints.get(name) if by_name else cutpoints
            cuts = _cuts(values, "sturges" if rule is None else rule, like_r)
            binned[name] = values if cuts is None else np.searchsorted(cuts, values, side="right")
    return binned


def _merge(values: Any, groups: Sequence[Any], name: str) -> Any:
    factor = as_factor(values)
    labels = np.array([label(level) for level in factor.categories], dtype=object)
    known = list(labels)
    for group in groups:
        members = [
            label(member)
            for member in ([group] if len(checks.shape(group, "grouping")) == 0 else group)
        ]
        if unknown := [member for member in members if member not in known]:
            hint = checks.suggestion(unknown[0], known)
            raise DataError(f"grouping lists {unknown[0]!r}, which {name} never takes{hint}")
        labels[np.isin(labels, members)] = members[0]
    return pd.factorize(labels)[0][factor.codes]


def _cuts(values: Floats, rule: Any, like_r: bool) -> Floats | None:
    """The inner edges of the bins, or None to match on the values themselves."""
    if checks.rectangular(rule, "cutpoints").size > 1:
        return np.unique(frames.numeric(rule, "cutpoints"))
    if np.ndim(rule):
        raise ArgumentError(
            f"cutpoints {rule!r} could be one cut or a number of bins; "
            "give the number alone, or repeat the cut"
        )
    if isinstance(rule, str) and rule[:1] == "q" and rule[1:].isdecimal():
        parts = checks.count(int(rule[1:]), "the number of quantile bins", minimum=2, maximum=1e6)
        cuts = quantiles(
            values, np.minimum(1 / parts + np.arange(parts - 1) * (1 / parts), 1 - 1 / parts)
        )
        if not (like_r and parts == 2):
            return np.sort(cuts)
        # MatchIt takes the lone cut, the median, for a number of bins.
        rule = cuts[0]
    if isinstance(rule, str):
        bins = _RULES[checks.choice(rule, "cutpoints", _RULES)](values)
    else:
        bins = checks.count(rule, "cutpoints", minimum=0)
    if bins > MOST_BINS:
        raise LimitError(f"cutpoints={rule!r} asks for {bins:,} bins; the limit is {MOST_BINS:,}")
    return np.linspace(values.min(), values.max(), bins + 1)[1:-1] if bins else None


def _sturges(values: Floats) -> int:
    return math.ceil(math.log2(len(values)) + 1)


def _scott(values: Floats) -> int:
    width = 3.5 * values.std(ddof=1) * len(values) ** (-1 / 3)
    return max(math.ceil(np.ptp(values) / width), 1) if width > 0 else 1


def _freedman_diaconis(values: Floats) -> int:
    """As R: on five significant digits, and with wider ranges where the quartiles coincide."""
    scale = 10 ** (4 - np.floor(np.log10(np.abs(np.where(values == 0, 1, values)))))
    tails = 0.5 ** np.arange(2, 10)
    low, high = quantiles(np.round(values * scale) / scale, np.array([tails, 1 - tails]))
    spreads = np.append((high - low) / (1 - 2 * tails), 3.5 * values.std(ddof=1))
    if not spreads.any():
        return 1
    return max(math.ceil(np.ptp(values) / spreads[spreads > 0][0] * len(values) ** (1 / 3)), 1)


_RULES = {"sturges": _sturges, "scott": _scott, "fd": _freedman_diaconis}
