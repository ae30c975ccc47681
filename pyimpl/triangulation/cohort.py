"""A cohort as arrays: read from a frame once, then resampled at will."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import frames
from pyimpl.design.matrix import Design, build_design
from pyimpl.design.syntax import quoted
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Floats

Covariates = str | Sequence[str]
"""Column names, or the right-hand side of an R formula."""

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Cohort:
    """Patients run along the last axis. The covariates have one row per column of their design."""

    outcome: Floats
    treatment: Floats
    covariates: Floats
    prior_covariates: Floats
    matching_covariates: Floats
    instrument: Floats | None = None
    prior_outcome: Floats | None = None

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, rows: Rows) -> Cohort:
        """The patients at these positions, repeats included."""
        arrays = [getattr(self, field.name) for field in fields(self)]
        distinct = {id(array): array for array in arrays if array is not None}
        taken = {key: array.take(rows, axis=-1) for key, array in distinct.items()}
        return Cohort(*(taken.get(id(array)) for array in arrays))  # type: ignore[arg-type]


def read_cohort(
    data: pd.DataFrame, roles: dict[str, Any], covariates: dict[str, Covariates | None]
) -> tuple[Cohort, Rows]:
    """The patients who are complete in every column given, and their positions.

    Both dicts are keyed by ``Cohort``'s fields. The other covariates default to ``covariates``.
    """
    given = {role: value for role, value in roles.items() if value is not None}
    vectors = {
        role: (frames.binary if role == "treatment" else frames.numeric)(
            value, role, data, missing=True
        )
        for role, value in given.items()
    }
    for role, values in vectors.items():
        if np.isnan(values).all():
            raise DataError(f"{role} has only missing values")
    designs = {
        role: _design(terms, role, data, vectors)
        for role, terms in covariates.items()
        if terms is not None and (not isinstance(terms, Sized) or len(terms))
    }
    _refuse_double_roles(given, designs)
    complete = np.logical_and.reduce([~np.isnan(values) for values in vectors.values()])
    for design in designs.values():
        complete &= np.bincount(design.rows, minlength=len(data)) > 0
    rows = np.flatnonzero(complete)

    vectors = {role: values[rows] for role, values in vectors.items()}
    for role, values in vectors.items():
        if not len(values) or values.min() == values.max():
            raise DataError(f"{role} does not vary among the {len(rows)} complete rows")
    blocks = {role: _centred(design, complete) for role, design in designs.items()}
    nothing = np.empty((0, len(rows)))
    main = blocks.setdefault("covariates", nothing)
    for role in ("prior_covariates", "matching_covariates"):
        blocks.setdefault(role, main if covariates.get(role) is None else nothing)
    return Cohort(**vectors, **blocks), rows


def _design(terms: Covariates, role: str, data: pd.DataFrame, vectors: dict[str, Floats]) -> Design:
    if isinstance(terms, str) and terms not in data.columns:
        formula = "~ " + terms.strip().removeprefix("~")
    else:
        names: list[Any] = list(terms) if pd.api.types.is_list_like(terms) else [terms]
        if isinstance(terms, pd.DataFrame) or not all(isinstance(name, str) for name in names):
            raise ArgumentError(f"{role} must be column names, or a formula such as 'age + sex'")
        for name in names:
            frames.column(data, name)
        formula = "~ " + " + ".join(map(quoted, names))
    design = build_design(formula, data, extras=vectors, intercept=False)
    if design.response is not None or design.offset is not None:
        raise ArgumentError(f"{role} can hold no response and no offset; got {terms!r}")
    return design


def _refuse_double_roles(given: dict[str, Any], designs: dict[str, Design]) -> None:
    names = {role: value for role, value in given.items() if isinstance(value, str)}
    for role, name in names.items():
        if others := [other for other in names if other != role and names[other] == name]:
            raise ArgumentError(f"{name!r} is both the {role} and the {others[0]}")
        for group, design in designs.items():
            harmless = group == "matching_covariates" and role in ("instrument", "prior_outcome")
            if name in design.data_variables and not harmless:
                hint = "" if role in ("outcome", "treatment") else f"; use adjust_for_{role}=True"
                raise ArgumentError(f"the {role} {name!r} is also among the {group}{hint}")


def _centred(design: Design, complete: NDArray[np.bool_]) -> Floats:
    """Every model has an intercept, so centring changes no estimate and keeps fits accurate."""
    columns = design.x.T.compress(complete[design.rows], axis=1)
    return columns - columns.mean(axis=1, keepdims=True)
