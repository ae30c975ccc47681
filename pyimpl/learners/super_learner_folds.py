"""Validation folds, dealt as R's ``CVFolds`` deals them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pyimpl.design.frames import Integers
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Floats
from pyimpl.rng.stream import RStream

Folds = list[Integers]


def deal_rows(rows: Integers, count: int, stream: RStream | None) -> Folds:
    """Deal rows to the folds in turn, like cards; with a stream, shuffle them first."""
    if len(rows) < count:
        raise DataError(f"{count} folds need at least {count} rows or clusters; got {len(rows)}")
    if stream is not None:
        rows = rows[stream.sample_indices(len(rows), len(rows))]
    return [rows[first::count] for first in range(count)]


def deal_clusters(clusters: Integers, count: int, stream: RStream | None) -> Folds:
    """Deal whole clusters, numbered as they first appear. Each fold's rows ascend."""
    codes, distinct = pd.factorize(clusters)
    fold_of = np.empty(len(distinct), dtype=np.int64)
    for fold, members in enumerate(deal_rows(np.arange(len(distinct)), count, stream)):
        fold_of[members] = fold
    by_row = fold_of[codes]
    return [np.flatnonzero(by_row == fold) for fold in range(count)]


def deal_strata(y: Floats, count: int, stream: RStream | None) -> Folds:
    """Deal the zeros and then the ones, so that each fold has its share of both."""
    strata = [np.flatnonzero(y == value) for value in (0, 1)]
    if sum(map(len, strata)) < len(y):
        raise DataError("stratified folds need an outcome coded 0 or 1")
    if min(map(len, strata)) < count:
        raise DataError(f"{count} stratified folds need at least {count} of each outcome class")
    zeros, ones = (deal_rows(rows, count, stream) for rows in strata)
    return [np.concatenate(parts) for parts in zip(zeros, ones, strict=True)]


def checked_folds(folds: Iterable[ArrayLike], n_rows: int) -> Folds:
    """A user's folds, which must hold every 0-based row position once."""
    given = [np.ravel(fold) for fold in folds] if np.iterable(folds) else []
    usable = len(given) > 1 and all(map(len, given))
    if not usable or not np.array_equal(np.sort(np.concatenate(given)), np.arange(n_rows)):
        raise ArgumentError(
            f"validrows needs two or more folds that hold each position, 0 to {n_rows - 1}, once"
        )
    return [fold.astype(np.int64) for fold in given]


def outside(fold: Integers, n_rows: int) -> NDArray[np.bool_]:
    """The mask of the rows that train for a fold."""
    mask = np.ones(n_rows, dtype=bool)
    mask[fold] = False
    return mask
