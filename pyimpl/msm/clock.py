"""Columns of dates or of numbers, on one numeric time axis."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from pyimpl.design import frames
from pyimpl.errors import DataError
from pyimpl.estimates import Floats

DAYS_PER_YEAR = 365.25
_DATE_KINDS = {"datetime64", "datetime", "date"}


@dataclass(frozen=True)
class Clock:
    """Dates become days since ``origin``. Without an origin, times are numbers and stay so.

    Dates that have a time zone are read on the wall clock of ``zone``.
    """

    origin: pd.Timestamp | None
    zone: tzinfo | None = None

    @classmethod
    def starting_at(cls, table: pd.DataFrame, column: str) -> Clock:
        """The clock whose origin is the column's earliest date, if it holds dates."""
        values = frames.column(table, column)
        if not _holds_dates(values):
            return cls(None)
        zone = pd.to_datetime(values).dt.tz
        return cls(_dates(values, zone).min(), zone)

    @property
    def exposure_unit(self) -> float:
        """The time that counts as one unit of cumulative exposure."""
        return 1.0 if self.origin is None else DAYS_PER_YEAR

    def read(self, table: pd.DataFrame, column: str, name: str, *, missing: bool = False) -> Floats:
        """A column of the table called ``name``. With ``missing``, gaps pass as NaN."""
        values, described = frames.column(table, column), f"{column!r} in {name}"
        if _holds_dates(values) != (self.origin is not None) and values.notna().any():
            wanted = "numbers" if self.origin is None else "dates (see pandas.to_datetime)"
            raise DataError(f"all times must be of one kind: {described} must hold {wanted}")
        if self.origin is not None:
            values = (_dates(values, self.zone) - self.origin) / pd.Timedelta(days=1)
        elif not frames.holds_numbers(frames.unwrapped(values)):
            raise DataError(f"{described} must hold numbers or dates (see pandas.to_datetime)")
        return frames.numeric(values, described, missing=missing)

    def show(self, time: float) -> str:
        """A time as the user wrote it."""
        if self.origin is None:
            return f"{time:.13g}"
        return str((self.origin + pd.Timedelta(days=time)).round("s")).removesuffix(" 00:00:00")


def rounded(times: Floats, scale: float) -> Floats:
    """Times to 12 digits of ``scale``, so that 0.1 + 0.2 is the same moment as 0.3."""
    return np.round(times, 12 - math.ceil(math.log10(scale)))


def _holds_dates(values: pd.Series) -> bool:
    return pd.api.types.infer_dtype(values, skipna=True) in _DATE_KINDS


def _dates(values: pd.Series, zone: tzinfo | None) -> pd.Series:
    dates = pd.to_datetime(values)
    if zone is not None and dates.dt.tz is not None:
        dates = dates.dt.tz_convert(zone)
    return dates.dt.tz_localize(None)
