"""What a learner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyimpl.errors import FitError
from pyimpl.estimates import Floats

if TYPE_CHECKING:
    from pyimpl.rng.stream import RStream

Family = Literal["binomial", "gaussian"]
Kind = Literal["unordered", "ordered", "logical", "text"]


class Factor(NamedTuple):
    """A column that holds each row's level, as a number from 0 to ``levels`` - 1."""

    column: int
    levels: int
    kind: Kind


@dataclass(frozen=True, eq=False)
class Training:
    """Rows to learn from, already checked: finite float64, and no negative weight.

    ``x`` is n by p, in either layout, with one column a covariate and none for the intercept.
    """

    x: Floats
    y: Floats
    weights: Floats
    family: Family
    factors: tuple[Factor, ...] = ()

    def rows(self, chosen: NDArray[np.bool_] | NDArray[np.int64]) -> Training:
        """The chosen rows, by mask or by position."""
        return replace(self, x=self.x[chosen], y=self.y[chosen], weights=self.weights[chosen])

    def columns(self, kept: NDArray[np.bool_]) -> Training:
        """The covariates that a mask keeps."""
        places = (np.cumsum(kept) - 1).tolist()
        factors = [
            one._replace(column=places[one.column]) for one in self.factors if kept[one.column]
        ]
        return replace(self, x=self.x[:, kept], factors=tuple(factors))

    def level_counts(self, *kinds: Kind) -> NDArray[np.int64]:
        """Each column's number of levels if it is a factor of one of these kinds, and else 0."""
        counts = np.zeros(self.x.shape[1], np.int64)
        for column, levels, kind in self.factors:
            counts[column] = levels if kind in kinds and levels > 1 else 0
        return counts

    @property
    def is_binomial(self) -> bool:
        return self.family == "binomial"

    def require_weight(self, method: str) -> None:
        if not self.weights.any():
            raise FitError(f"{method} needs a row with a positive weight")

    def require_two_classes(self, method: str, at_least: int = 1) -> None:
        """Refuse an outcome that a classifier cannot learn from."""
        ones, zeros = np.count_nonzero(self.y == 1), np.count_nonzero(self.y == 0)
        if ones + zeros < len(self.y):
            raise FitError(f"{method} needs a binomial outcome coded 0 or 1")
        if min(ones, zeros) < at_least:
            raise FitError(
                f"{method} needs at least {at_least} of each outcome class; "
                f"got {zeros} zeros and {ones} ones"
            )


Model = Callable[[Floats], Floats]
Draws = Literal["nothing", "as R", "its own"]


@dataclass(frozen=True, eq=False)
class Fitted:
    """Predicted means for the rows asked about, and the model that predicts for other rows."""

    predictions: Floats
    predict: Model

    @classmethod
    def at(cls, new_x: Floats, predict: Model) -> Fitted:
        return cls(predict(new_x), predict)


@dataclass(frozen=True)
class Learner:
    """``fit(training, new_x, stream)`` trains and predicts in one call, as R's wrappers do.

    The two cannot be parted, because how far R's forest moves the stream depends on ``new_x``.
    ``fit`` raises ``FitError`` where there is no usable fit, and never warns. ``draws`` says what
    it takes from the stream; ``draws_alone`` makes R's draws without fitting, where that can be.
    """

    name: str
    fit: Callable[[Training, Floats, RStream], Fitted]
    draws: Draws = "its own"
    draws_alone: Callable[[Training, RStream], object] | None = None

    def skip(self, training: Training, new_x: Floats, stream: RStream) -> None:
        """Keep the stream in step with R, at the least cost, over a fit that R throws away."""
        if self.draws_alone is not None:
            self.draws_alone(training, stream)
        elif self.draws == "as R":
            with suppress(FitError):
                self.fit(training, new_x, stream)


def varying_columns(x: Floats) -> NDArray[np.int64]:
    """The positions of the columns that are not constant."""
    return np.flatnonzero((by_column(x) != x[0][:, None]).any(axis=1))


def by_column(x: Floats) -> Floats:
    """A writable copy with one row per column, which is what the kernels take."""
    return np.array(x.T, dtype=np.float64, order="C")
