"""Ordinal variables as ranks, and two of them as a table of counts."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.elementwise import parsed_number
from pyimpl.design.levels import as_factor, coded
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError
from pyimpl.estimates import Floats

MOST_CATEGORIES = 100


def ordinal_codes(values: Any, name: str) -> Any:
    """Each value's rank among the categories, in R's order of levels; -1 where it is missing."""
    values = frames.vector(values, name)
    if len(values) == 0:
        raise DataError(f"{name} has no rows")
    if isinstance(values, pd.Categorical):
        factor = as_factor(values)
        codes, levels = factor.codes, factor.categories.tolist()
    else:
        codes, levels = coded(values)
    if len(levels) > MOST_CATEGORIES:
        raise LimitError(f"{name} has {len(levels)} categories; the limit is {MOST_CATEGORIES}")
    if math.inf in levels or -math.inf in levels:
        raise DataError(f"{name} has infinite values")
    if not isinstance(values, pd.Categorical) and all(isinstance(each, str) for each in levels):
        spelt = np.array([parsed_number(level) for level in levels])
        # Text sorts "10" before "2".
        if np.isfinite(spelt).all() and (np.diff(spelt) <= 0).any():
            raise DataError(f"{name} holds numbers as text, which sort out of order; convert it")
    return codes.astype(np.int64, copy=False)


def read_table(x: Any, y: Any) -> tuple[Floats, int]:
    if y is None:
        if len(checks.shape(x, "x")) != 2:
            raise ArgumentError("x must be a two-way table of counts, or y must be given")
        if max(np.shape(x)) > MOST_CATEGORIES:
            raise LimitError(
                f"a table has at most {MOST_CATEGORIES} rows and columns; got {np.shape(x)}"
            )
        counts, n_dropped = frames.weights(np.ravel(x), "the table").reshape(np.shape(x)), 0
    else:
        frames.aligned(x=x, y=y)
        rows, columns = ordinal_codes(x, "x"), ordinal_codes(y, "y")
        seen = (rows >= 0) & (columns >= 0)
        shape = rows.max(initial=0) + 1, columns.max(initial=0) + 1
        flat = np.bincount((rows * shape[1] + columns)[seen], minlength=shape[0] * shape[1])
        counts, n_dropped = flat.reshape(shape).astype(float), int((~seen).sum())
    kept = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(kept.shape) < 2:
        raise DataError("each variable needs at least 2 categories with observations")
    if y is None and kept.shape != counts.shape:
        warnings.warn("the table's empty rows and columns are left out", DataWarning, stacklevel=3)
    return kept, n_dropped
