"""A fitted model placed on the rows that its effects are averaged over."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.errors import DataError, UnsupportedError
from pyimpl.estimates import Estimates, Floats, read_only, zeroed
from pyimpl.marginal.averages import average_prediction, average_slope
from pyimpl.models.fits import GlmFit, without_aliased
from pyimpl.models.irls import NONE
from pyimpl.models.links import inverse_link

Effect = tuple[float, Floats]
"""An average effect, and its gradient in the coefficients."""


@dataclass(frozen=True)
class Model:
    """What ``margins`` needs of a fit. ``design`` is a ``Design``, or behaves as one.

    ``extra_offset(None)`` is the offset that came as an argument, on the fitted rows;
    ``extra_offset(frame)`` is the same on other data. ``fit`` is there for our own models.
    """

    design: Any
    estimates: Estimates
    link: int
    extra_offset: Callable[[pd.DataFrame | None], Floats | None]
    weighted: bool
    fit: GlmFit | None = None
    cautions: Sequence[str] = field(default=())

    @classmethod
    def of(cls, fit: GlmFit) -> Model:
        if fit.offset_column in fit.design.data_variables:
            raise UnsupportedError(
                f"{fit.offset_column!r} is both a variable and the offset argument; "
                "write the offset in the formula as offset(...)"
            )
        return cls(
            fit.design,
            fit.estimates,
            fit.family.link_code,
            lambda frame: fit.extra_offset if frame is None else fit.extra_offset_for(frame),
            bool(np.ptp(fit.prior_weights)),
            fit,
            fit.cautions(),
        )

    def covariance_of(self, gradients: Floats) -> Floats:
        """The delta method."""
        if self.fit is None:
            return gradients @ without_aliased(self.estimates) @ gradients.T
        left, right = self.fit.quadratic_halves(gradients)
        return left @ right.T


@dataclass(frozen=True)
class Scene:
    """Complete rows of a design, with their linear predictors and averaging weights."""

    design: Any
    beta: Floats
    eta: Floats
    weights: Floats
    link: int

    @classmethod
    def of(
        cls,
        model: Model,
        frame: pd.DataFrame | None,
        at: Mapping[str, Any],
        weights: Floats | None,
        link: int,
        like_r: bool,
    ) -> Scene:
        """The model on ``frame``, or on its own rows, with the variables of ``at`` set."""
        beta = zeroed(model.estimates.estimate)
        design = model.design
        if frame is not None or at:
            design = design.rebuild(frame, at=at, like_r=like_r)
        if design is model.design and model.fit is not None:
            eta = model.fit.linear_predictors
        else:
            eta = design.x @ beta
            for part in (design.offset, model.extra_offset(frame)):
                eta += 0 if part is None else part
            eta.flags.writeable = False
        weights = np.ones(len(eta)) if weights is None else np.array(weights)
        complete = np.isfinite(eta)
        if complete.all():
            return cls(design, beta, eta, weights, link)
        if frame is None or not weights[complete].any():
            cause = f" at {dict(at)}" if at else ": each has a missing value, or no weight"
            raise DataError(f"the model gives no prediction for these rows{cause}")
        return cls.of(model, frame[complete], at, weights[complete], link, like_r)

    def slope(self, variable: str) -> Effect:
        """The exact average derivative."""
        change = self.design.derivative(variable)
        values = as_kernel_values(change.values).T
        if change.offset is None and all(column.min() == column.max() for column in values.T):
            # A variable that enters linearly only rescales what all such variables share.
            rate = float(values[0] @ self.beta[change.columns])
            average, shared = self._slope_in_eta
            gradient = rate * shared
            gradient[change.columns] += average * values[0]
            return rate * average, gradient
        return self._average(average_slope, change.columns, values, change.offset)

    def contrasts(self, variable: str, low: Any, highs: Iterable[Any]) -> Iterator[Effect]:
        """The average change in the mean when every row's variable goes from low to each high."""
        base, base_gradient = self._average(average_prediction, *self._changed(variable, low))
        for high in highs:
            average, gradient = self._average(average_prediction, *self._changed(variable, high))
            yield average - base, gradient - base_gradient

    def differenced_slope(self, variable: str, eps: float) -> Effect:
        """R's derivative: a central difference over a step that grows with the largest value."""
        values = np.asarray(self.design.values(variable), dtype=np.float64)
        step = values + max(np.abs(values).max(), 1) * np.sqrt(eps) - values
        low, high = values - step, values + step
        return self.differenced(variable, low, high, eps, high - low)

    def differenced(
        self, variable: str, low: Any, high: Any, eps: float, width: Floats | float = 1.0
    ) -> Effect:
        """R's contrast, whose gradient is a forward difference of ``eps`` in each coefficient."""
        ends = []
        for value in (low, high):
            columns, values, shift = self._changed(variable, value)
            x = np.array(self.design.x, order="F")
            x[:, columns] = values
            moved = (values - self.design.x[:, columns]) @ self.beta[columns]
            ends.append((x, self.eta + moved + (0 if shift is None else shift)))
        # A step can leave a transform's domain; R then averages over the other rows.
        usable = np.isfinite(ends[0][1] + ends[1][1])

        def average(j: int, nudge: float) -> float:
            first, second = (inverse_link(self.link, eta + nudge * x[:, j])[0] for x, eta in ends)
            effects = ((second - first) / width)[usable]
            return float(np.sum(effects * self.weights[usable]) / self.weights[usable].sum())

        estimate = average(0, 0.0)
        return estimate, (np.array([average(j, eps) for j in self._columns]) - estimate) / eps

    @cached_property
    def _columns(self) -> NDArray[np.int64]:
        return np.arange(len(self.beta))

    @cached_property
    def _slope_in_eta(self) -> Effect:
        no_values = np.empty((len(self.eta), 0))
        return self._average(average_slope, self._columns[:0], no_values, np.ones(len(self.eta)))

    def _changed(self, variable: str, value: Any) -> tuple[Any, Floats, Floats | None]:
        change = self.design.changed(variable, value)
        shift = None if change.offset is None else change.offset - self.design.offset
        return change.columns, change.values, shift

    def _average(
        self, kernel: Callable[..., Effect], positions: Any, values: Floats, shift: Floats | None
    ) -> Effect:
        return kernel(
            read_only(self.design.x.T), self._columns, self.beta, self.eta, self.weights, self.link,
            np.array(positions, dtype=np.int64), as_kernel_values(values),
            read_only(NONE if shift is None else shift),
        )  # fmt: skip


def as_kernel_values(values: Floats) -> Floats:
    """A ``Change``'s values as the averages take them: transposed, and only once if broadcast."""
    return read_only((values[:1] if values.strides[0] == 0 else values).T)
