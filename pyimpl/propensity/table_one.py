"""The "Table 1" of a study: each group's counts, means and standardised differences."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames, tables
from pyimpl.design.levels import as_factor, label
from pyimpl.design.modelframe import refuse_numbers_as_text
from pyimpl.design.values import Factor
from pyimpl.errors import ArgumentError, DataError, LimitError
from pyimpl.estimates import Displayed, Floats, read_only
from pyimpl.propensity.differences import smd_from_counts, smd_from_means
from pyimpl.propensity.moments import arm_moments, signed_shares
from pyimpl.propensity.sorting import Flags

MOST_LEVELS = 1000
_ARMS = ("control", "treated")
_NUMBERS = [f"{what}_{arm}" for arm in _ARMS for what in ("count", "mean", "sd")] + ["smd"]


@dataclass(frozen=True, eq=False, repr=False)
class TableOne(Displayed):
    """``before`` and ``after`` have a row for the sample, each number, and each level of a factor.

    Their columns are variable, level, missing, then count, mean and sd for each group, and smd.
    A count is a sum of weights, and a level's mean is its proportion.
    """

    before: pd.DataFrame
    after: pd.DataFrame | None

    def formatted(self, digits: int = 1) -> pd.DataFrame:
        """As a paper prints it: mean (SD) or count (%), and one SMD for each variable."""
        digits = checks.count(digits, "digits", minimum=0, maximum=17)
        rows = self.before
        # The first row is the sample's size, whose label a variable may share.
        first = ~rows["variable"].where(rows.index > 0).duplicated()
        printed = {"Variable": rows["variable"].where(first, ""), "Level": rows["level"]}
        for suffix, table in (("", self.before), (", weighted", self.after)):
            if table is not None:
                for arm in _ARMS:
                    printed[arm.capitalize() + suffix] = list(_cells(table, arm, digits))
                smd = table["smd"].map("{:.3f}".format)
                printed["SMD" + suffix] = smd.where(first & table["smd"].notna(), "")
        if rows["missing"].any():
            printed["Missing"] = rows["missing"].astype(str).where(first, "")
        return pd.DataFrame(printed)

    def _heading(self) -> str:
        return "Mean (SD) or count (%), by group"

    def _table(self) -> pd.DataFrame:
        return self.formatted()


def table_one(
    data: Any,
    *,
    treatment: Any,
    variables: Sequence[str] | None = None,
    factors: Sequence[str] = (),
    weights: Any = None,
    s_weights: Any = None,
) -> TableOne:
    """Describe two groups before and after ``weights``; in R, ``svymean`` and ``svyvar`` by group.

    The SMDs are those of ``smd_from_means`` and ``smd_from_counts``. A weighted variance is
    n / (n − 1) · Σw(x − mean)² / Σw. Each variable's missing values are left out and counted.

    Args:
        variables: The columns to describe; by default, all that no other argument names.
        factors: Numeric columns to count by level. Text, logicals and 0/1 columns always are.
        s_weights: Sampling weights, which apply both before and after.

    >>> from pyimpl.datasets import load
    >>> table = table_one(load("lalonde"), treatment="treat", variables=["age", "race"])
    >>> table.formatted()["SMD"].tolist()
    ['', '0.242', '1.701', '', '']
    """
    frame = frames.as_frame(data)
    treated = frames.binary(treatment, "treatment", frame) == 1
    named = [value for value in (treatment, weights, s_weights) if isinstance(value, str)]
    others = [name for name in frame.columns if name not in named]
    names = others if variables is None else _listed(variables)
    if unknown := [name for name in _listed(factors) if name not in names]:
        raise ArgumentError(f"factors names {unknown[0]!r}, which is not among the variables")
    columns = {name: _read(frame, name, name in _listed(factors)) for name in names}
    base = (
        np.ones(len(frame)) if s_weights is None else frames.weights(s_weights, "s_weights", frame)
    )
    after = None if weights is None else base * frames.weights(weights, "weights", frame)
    return TableOne(
        _describe(columns, treated, base),
        None if after is None else _describe(columns, treated, after),
    )


def _listed(names: Any) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _read(frame: pd.DataFrame, name: str, as_levels: bool) -> Floats | pd.Categorical:
    values = frames.unwrapped(frames.column(frame, name))
    if not as_levels and values.dtype.kind != "b" and frames.holds_numbers(values):
        numbers = frames.numeric(values, str(name), missing=True)
        absent = np.isnan(numbers)
        if absent.all() or not (absent | (numbers == 0) | (numbers == 1)).all():
            return numbers
        return pd.Categorical.from_codes(np.where(absent, -1, numbers).astype(np.int8), [0, 1])
    factor = as_factor(values)
    if not as_levels and pd.api.types.infer_dtype(values) == "string":
        text = Factor(factor.codes, tuple(factor.categories), is_text=True)
        refuse_numbers_as_text(str(name), text, remedy="convert it, or list it in factors")
    if len(factor.categories) > MOST_LEVELS:
        raise LimitError(
            f"{name} has {len(factor.categories)} levels, and the limit is {MOST_LEVELS}; "
            "convert it to numbers, or leave it out of variables"
        )
    return factor if len(factor.categories) else np.full(len(frame), np.nan)


def _describe(columns: dict[str, Any], treated: Flags, weights: Floats) -> pd.DataFrame:
    by_arm = [weights * ~treated, weights * treated]
    if not all(arm.any() for arm in by_arm):
        raise DataError("the weights are zero throughout one of the two groups")
    nan = math.nan
    labels = [("n", "", 0)]
    numbers = [[by_arm[0].sum(), nan, nan, by_arm[1].sum(), nan, nan, nan]]
    for name, values in columns.items():
        if isinstance(values, pd.Categorical):
            missing = int(np.count_nonzero(values.codes < 0))
            labels += [(name, label(level) or '""', missing) for level in values.categories]
            numbers += _by_level(values, by_arm)
        else:
            labels.append((name, "", int(np.count_nonzero(np.isnan(values)))))
            numbers.append(_by_mean(values, weights, treated))
    variable, level, gaps = zip(*labels, strict=True)
    named = {"variable": pd.Index(variable).values, "level": level, "missing": np.array(gaps)}
    return tables.table(named | dict(zip(_NUMBERS, np.array(numbers).T, strict=True)))


def _by_level(factor: pd.Categorical, by_arm: list[Floats]) -> list[list[float]]:
    size, codes = len(factor.categories), factor.codes.astype(np.intp) + 1
    control, treated = (np.bincount(codes, arm, size + 1)[1:] for arm in by_arm)
    smd = smd_from_counts(treated, control) if control.any() and treated.any() else math.nan
    blank = np.full(size, math.nan)
    with np.errstate(invalid="ignore"):
        parts = [part for n in (control, treated) for part in (n, n / n.sum(), blank)]
    return np.column_stack([*parts, np.full(size, smd)]).tolist()


def _by_mean(values: Floats, weights: Floats, treated: Flags) -> list[float]:
    signed, totals = signed_shares(weights * ~np.isnan(values), treated)
    moments, row = arm_moments(read_only(values), signed), []
    for arm, n in (1, np.count_nonzero(signed < 0)), (0, np.count_nonzero(signed > 0)):
        mean, spread = moments[arm]
        row += [totals[arm], mean, math.sqrt(spread * n / (n - 1)) if n > 1 else math.nan]
    return [*row, math.nan if np.isnan(row).any() else smd_from_means(*row[4:], *row[1:3])]


def _cells(table: pd.DataFrame, arm: str, digits: int) -> Iterator[str]:
    counts = table[f"count_{arm}"]
    places = 0 if (counts == counts.round()).all() else digits
    yield f"{counts[0]:.{places}f}"
    rows = zip(table["level"], counts, table[f"mean_{arm}"], table[f"sd_{arm}"], strict=True)
    for level, count, mean, sd in list(rows)[1:]:
        if level == "":
            yield f"{mean:.{digits}f} ({sd:.{digits}f})"
        else:
            yield f"{count:.{places}f} ({100 * mean:.{digits}f})"
