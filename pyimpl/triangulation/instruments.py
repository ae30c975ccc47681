"""Build an instrument from prescribing preference, and measure an instrument's strength."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import frames
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Floats
from pyimpl.triangulation.cohort import Rows
from pyimpl.triangulation.influence import clustered_variance, coefficient_influence
from pyimpl.triangulation.stages import Stage, fit_stage

WEAK_BELOW = 10.0


def preference_instrument(
    data: Any, *, treatment: Any, cluster: Any, time: Any, name: str = "preference"
) -> pd.DataFrame:
    """Add each practice's last prescription as a column, and drop the patient who received it.

    This is the instrument of Güdemann and others, "Triangulating Instrumental Variable,
    confounder adjustment and Difference-in-Difference methods", section 5.1. ``cluster`` is the
    practice, and ``time`` holds numbers or dates. Of prescriptions that tie for last, the one in
    the later row counts. The result keeps the rows' order and index, and ``attrs["n_dropped"]``
    counts the patients dropped: one for each practice.

    >>> rows = {"gp": ["a", "a", "b", "b"], "day": [2, 1, 1, 2], "x": [1, 0, 1, 0]}
    >>> preference_instrument(rows, treatment="x", cluster="gp", time="day")
      gp  day  x  preference
    1  a    1  0           1
    2  b    1  1           0
    """
    frame = frames.as_frame(data)
    if name in frame.columns:
        raise ArgumentError(f"the data already have a column {name!r}; choose another name=")
    prescribed = frames.binary(treatment, "treatment", frame)
    practices, count = frames.group_codes(cluster, "cluster", frame)
    if count == len(frame):
        raise DataError("every practice has only one patient, so none would be left")
    times = _sortable(frames.vector(time, "time", frame))
    latest, last = np.full(count, -np.inf), np.zeros(count, np.int64)
    np.maximum.at(latest, practices, times)
    tied = np.flatnonzero(times == latest[practices])
    np.maximum.at(last, practices[tied], tied)
    kept = np.delete(np.arange(len(frame)), last)
    result = frame.take(kept)
    result.insert(result.shape[1], name, prescribed[last].astype(np.int64)[practices[kept]])
    result.attrs["n_dropped"] = count
    return result


def _sortable(times: Any) -> Floats:
    kind = pd.api.types.infer_dtype(times, skipna=True)
    in_order = kind.startswith(("date", "timedelta", "period")) or getattr(times, "ordered", False)
    if not (in_order or frames.holds_numbers(times)):
        raise DataError(f"time must hold numbers or dates, not {kind} values; see pd.to_datetime")
    # Doubles cannot tell the largest integers apart.
    if not in_order and np.abs(numbers := frames.numeric(times, "time")).max() < 2**53:
        return numbers
    ranks = pd.factorize(times, sort=True)[0]
    if (ranks < 0).any():
        raise DataError(f"time has {(ranks < 0).sum()} missing values")
    return ranks.astype(np.float64)


def first_stage_f(first: Stage, clusters: Rows | None, *, published: bool) -> float:
    """The squared Wald statistic of the first stage's last column.

    Its variance is the sandwich's, or as published the model's. When the instrument fixes some
    patients' treatment, the coefficient is infinite and the two Wald statistics tend to infinity
    and to zero, however strong the instrument is. The default is then the likelihood ratio's.
    """
    fit = first.fit
    if published:
        return float(fit.coefficients[-1] ** 2 / fit.covariance[-1, -1])
    if first.last_is_infinite():
        without = fit_stage(first.xt[:-1], first.y, first.link, "the model without the instrument")
        return without.fit.deviance - fit.deviance
    variance = clustered_variance(coefficient_influence(first), clusters)
    return float(fit.coefficients[-1] ** 2 / variance) if variance else math.inf
