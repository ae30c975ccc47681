"""What the results of ``glm``, ``lm`` and ``coxph`` share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import tables
from pyimpl.design.matrix import Design
from pyimpl.estimates import Floats, Inferential


class Prediction(NamedTuple):
    """Predictions and their standard errors."""

    fit: Any
    se_fit: Floats


class Regression(Inferential):
    """A fit with one coefficient for each column of its ``design``.

    ``chosen`` flags the data's rows in the ``subset``, and ``pads`` says that ``na_action`` was
    exclude.
    """

    design: Design
    chosen: NDArray[np.bool_] | None
    pads: bool

    @property
    def coefficients(self) -> pd.Series:
        """On the scale of the linear predictor: log hazard ratios, for a Cox model."""
        return pd.Series(self.estimates.estimate, tables.labels(self.estimates.names), copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        return tables.square(self.estimates.covariance, self.estimates.names)

    @property
    def n_dropped(self) -> int:
        asked = len(self.design.data) if self.chosen is None else int(self.chosen.sum())
        return asked - len(self.design.rows)

    def padded(self, values: Floats) -> Floats:
        """Under ``na_action="exclude"``, values for all rows of the subset."""
        if not self.pads:
            return values
        full = np.full((len(self.design.data), *values.shape[1:]), np.nan)
        full[self.design.rows] = values
        return full if self.chosen is None else full[self.chosen]
