"""``multinom``: multinomial logistic regression from a formula."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.levels import as_factor, label
from pyimpl.design.matrix import Design, build_design
from pyimpl.design.terms import expand
from pyimpl.errors import (
    ArgumentError,
    ConvergenceWarning,
    DataError,
    FormulaError,
    LimitError,
    SeparationWarning,
    UnsupportedError,
)
from pyimpl.estimates import Estimates, Floats, Inferential, frozen, zeroed
from pyimpl.models.bfgs import minimize_bfgs
from pyimpl.models.multinomial import (
    Multinomial,
    class_counts,
    class_probabilities,
    fit_multinomial,
)
from pyimpl.models.newton import Maximum

MAX_COEFFICIENTS = 2000
_R_SINGULAR_VALUES = 2.0**-26


@dataclass(frozen=True, eq=False, repr=False)
class MultinomFit(Inferential):
    """The result of ``multinom``. Terms are named ``class:column``, as in R's ``vcov``."""

    estimates: Estimates
    design: Design
    classes: tuple[str, ...]
    deviance: float
    edf: int
    converged: bool
    separated: bool

    @property
    def coefficients(self) -> pd.DataFrame:
        """Log odds against the first class: classes by columns."""
        return self._by_class(self.estimates.estimate)

    @property
    def standard_errors(self) -> pd.DataFrame:
        return self._by_class(self.estimates.std_error)

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.edf

    @property
    def n_dropped(self) -> int:
        return self.design.n_dropped

    @property
    def fitted_values(self) -> Floats:
        """Probabilities, rows by classes."""
        return frozen(self._probabilities(self.design))

    def predict(self, newdata: Any = None, *, type: str = "class") -> Any:
        """The likeliest class, the first where they tie; or with ``"probs"``, a column for each."""
        checks.choice(type, "type", ("class", "probs"))
        design = self.design if newdata is None else self.design.rebuild(newdata)
        chances = self._probabilities(design)
        if type == "probs":
            return pd.DataFrame(chances, index=design.data.index[design.rows], columns=self.classes)
        likeliest = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        return pd.Categorical.from_codes(likeliest, list(self.classes))

    def _probabilities(self, design: Design) -> Floats:
        offset = None if design.offset is None else design.offset[:, None]
        return class_probabilities(zeroed(self.estimates.estimate), design.x, offset)

    def _by_class(self, values: Floats) -> pd.DataFrame:
        table = values.reshape(len(self.classes) - 1, -1)
        return pd.DataFrame(table, index=self.classes[1:], columns=self.design.names, copy=True)

    def _heading(self) -> str:
        return f"Multinomial model, log odds against {self.classes[0]}: {self.design.formula}"

    def _notes(self) -> Sequence[str]:
        rows = f"{len(self.design.rows):,} rows, {self.n_dropped:,} dropped for missing values"
        notes = [f"{rows}; deviance {self.deviance:.6g}, AIC {self.aic:.6g}"]
        return notes + ["The fit did not reach a finite maximum"] * (
            self.separated or not self.converged
        )


def multinom(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    na_action: str = "omit",
    decay: float = 0.0,
    maxit: int = 100,
    reltol: float | None = None,
    abstol: float | None = None,
    hess: bool = False,
    trace: bool = False,
    like_r: bool = False,
    **others: Any,
) -> MultinomFit:
    """Fit log(P(class k) / P(first class)) = x'β_k, as R's ``nnet::multinom`` does.

    The response is a factor, or ``cbind`` of counts. ``decay`` adds that multiple of Σβ² to the
    negative log-likelihood. The covariance is always computed, whatever ``hess`` says.

    The default is the exact maximum, with NaN for aliased columns. ``like_r=True`` follows R's
    optimiser, which stops short by ``reltol`` (1e-8) and ``abstol`` (1e-4), and takes R's
    pseudo-inverse for the covariance.

    >>> fit = multinom("dose ~ 1", {"dose": ["a", "b", "b", "c"]})
    >>> fit.fitted_values[0].round(6).tolist()
    [0.25, 0.5, 0.25]
    """
    checks.no_others("multinom", others | ({"trace": 0} if checks.flag(trace, "trace") else {}))
    checks.flag(hess, "hess")
    decay, maxit = checks.number(decay, "decay", low=0), checks.count(maxit, "maxit")
    stopping = {
        "reltol": 1e-8 if reltol is None else checks.number(reltol, "reltol", low=0),
        "abstol": 1e-4 if abstol is None else checks.number(abstol, "abstol"),
    }
    if not checks.flag(like_r, "like_r") and (reltol, abstol) != (None, None):
        raise ArgumentError("reltol and abstol steer R's optimiser, so they need like_r=True")
    frame = frames.as_frame(data)
    prior = None if weights is None else frames.weights(weights, "weights", frame, missing=True)
    policy = checks.choice(na_action, "na_action", ("omit", "fail"), r_only=["exclude"])
    design = build_design(formula, frame, extras={"weights": prior}, na_action=policy)
    frames.refuse_huge(design.x, design.names)
    classes, counts = _response(design)
    if design.offset is not None and (len(classes) > 2 or design.response.ndim > 1):
        raise UnsupportedError("an offset is ported only for a response of two classes")
    offset = None if design.offset is None else design.offset[:, None]

    exact = fit_multinomial(design.x, counts, decay=decay, offset=offset, maxit=max(maxit, 100))
    estimates = class_estimates(classes, design.names, exact)
    loss, converged = -exact.loglik, exact.converged
    if decay:
        estimates = Estimates(estimates.names, exact.coefficients, exact.covariance)
    if like_r:
        likelihood = Multinomial(design.x, counts, decay=decay, offset=offset)
        objective = likelihood.nnet_loss if design.response.ndim == 1 else likelihood.loss
        found = minimize_bfgs(objective, np.zeros(likelihood.size), maxit=maxit, **stopping)
        likelihood.decay = 0.0
        unpenalised = likelihood.expand(found.parameters)
        covariance = np.linalg.pinv(unpenalised.information, _R_SINGULAR_VALUES, hermitian=True)
        estimates = Estimates(estimates.names, found.parameters, covariance)
        loss, converged = found.value, found.converged
    if separated := bool(exact.infinite.any()):
        message = "the terms separate some classes, so some coefficients have no finite value"
        warnings.warn(message, SeparationWarning, stacklevel=2)
    elif not converged:
        warnings.warn("multinom did not converge; raise maxit", ConvergenceWarning, stacklevel=2)
    edf = int((~exact.aliased).sum())
    return MultinomFit(estimates, design, classes, 2 * loss, edf, converged, separated)


def class_estimates(classes: Sequence[str], columns: Sequence[str], maximum: Maximum) -> Estimates:
    """A multinomial maximum under the names ``class:column``, NaN where aliased."""
    names = [f"{name}:{column}" for name in classes[1:] for column in columns]
    known = np.where(maximum.aliased, np.nan, 1.0)
    covariance = maximum.covariance * known * known[:, None]
    return Estimates(names, maximum.coefficients * known, covariance)


def _response(design: Design) -> tuple[tuple[str, ...], Floats]:
    """The classes, and the weighted counts by rows and classes."""
    node = expand(design.formula, design.data.columns).response
    if node is None or not design.names:
        raise FormulaError("multinom needs a response and at least one column, as in 'y ~ 1'")
    response, prior = design.response, design.extras.get("weights")
    is_counts = response.ndim == 2
    factor = None if is_counts else as_factor(response)
    labels = [part.text for part in node.arguments] if factor is None else factor.categories
    classes = tuple(map(label, labels))
    if len(classes) < 2:
        raise DataError("multinom needs two or more classes")
    if (size := (len(classes) - 1) * len(design.names)) > MAX_COEFFICIENTS:
        raise LimitError(
            f"{len(classes)} classes need {size:,} coefficients, past {MAX_COEFFICIENTS}"
        )
    if factor is not None:
        counts = class_counts(factor.codes, len(classes), prior)
    elif response.shape[1] != len(classes) or (response < 0).any():
        raise DataError("a matrix response is cbind() of one count per class, none negative")
    else:
        counts = response if prior is None else response * prior[:, None]
    used = counts.any(axis=1)
    if not any(column[used].any() for column in design.x.T):
        raise DataError("no row is left with a positive weight and a column that is not zero")
    return classes, counts
