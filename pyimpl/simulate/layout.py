"""Simulated columns as a frame: one row per subject, or one per subject and time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design.tables import table
from pyimpl.errors import ArgumentError
from pyimpl.simulate.dag import Step
from pyimpl.simulate.equations import Data


def wide_frame(data: Data, steps: Sequence[Step]) -> pd.DataFrame:
    """``ID``, then the steps' columns."""
    columns = {step.column: data[step.column] for step in steps}
    return table({"ID": _identifiers(data), **columns})


def long_frame(data: Data, steps: Sequence[Step]) -> pd.DataFrame:
    """``ID``, the baseline columns, ``t``, then the time-varying ones, while any is observed.

    As in simcausal, a node that exists only at the first of several times counts as baseline.
    """
    times = sorted({step.time for step in steps if step.time is not None})
    if not times:
        raise ArgumentError("wide=False needs nodes that vary over time")
    by_name: dict[str, dict[Any, Step]] = {}
    for step in steps:
        by_name.setdefault(step.name, {})[step.time] = step
    identifiers = _identifiers(data)
    absent = np.full(len(identifiers), np.nan)
    observed = np.zeros((len(identifiers), len(times)), dtype=bool)
    baseline, varying = {"ID": identifiers}, {}
    for name, at in by_name.items():
        first = next(iter(at.values()))
        if None in at or (len(times) > 1 and list(at) == times[:1]):
            baseline[name] = data[first.column]
            continue
        varying[name] = np.column_stack([data[at[t].column] if t in at else absent for t in times])
        if not first.is_attribute:
            observed |= ~np.isnan(varying[name])
    subject, moment = np.nonzero(observed)
    columns = {name: values[subject] for name, values in baseline.items()}
    columns["t"] = np.array(times)[moment]
    return table(columns | {name: values[observed] for name, values in varying.items()})


def _identifiers(data: Data) -> Any:
    return np.arange(1, len(next(iter(data.values()))) + 1)
