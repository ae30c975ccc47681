"""R's ``subset=``: terms are evaluated on all rows, and only then are rows chosen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import frames
from pyimpl.design.evaluate import evaluate
from pyimpl.design.matrix import Design, build_design
from pyimpl.errors import DataError


def design_of_subset(
    formula: str,
    frame: pd.DataFrame,
    subset: Any,
    *,
    extras: Mapping[str, Any],
    na_action: str,
    **options: Any,
) -> tuple[Design, NDArray[np.bool_] | None]:
    """``build_design`` for a mask or an R expression; and the rows that it chose, if given."""
    if subset is None:
        policy = "fail" if na_action == "fail" else "omit"
        return build_design(formula, frame, extras=extras, na_action=policy, **options), None
    mask = evaluate(subset, frame) if isinstance(subset, str) else subset
    flags = frames.binary(mask, "subset", frame, missing=True, both=False)
    if not (flags == 1).any():
        raise DataError("subset selects no row")
    marked = {**extras, "subset": np.where(flags == 1, 1.0, np.nan)}
    design = build_design(formula, frame, extras=marked, **options)
    # As in R, a row whose flag is missing counts as chosen and incomplete.
    chosen = flags != 0
    chosen.flags.writeable = False
    if na_action == "fail" and (incomplete := chosen.sum() - len(design.rows)):
        raise DataError(f"{incomplete} rows of the subset have missing values")
    return design, chosen
