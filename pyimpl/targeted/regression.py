"""One regression behind TMLE, from a formula or a Super Learner library."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.design.frames import Integers
from pyimpl.design.matrix import Design, build_design
from pyimpl.design.tables import labels, table
from pyimpl.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    FitError,
    FormulaError,
    UnsupportedError,
)
from pyimpl.estimates import Displayed, Floats, frozen
from pyimpl.learners.interface import Family, Training
from pyimpl.learners.super_learner_folds import Folds, deal_clusters, outside
from pyimpl.learners.super_learner_library import Library, Mask
from pyimpl.learners.super_learner_stack import Stack, fit_library, skip_cross_validation, stack
from pyimpl.models import irls, links
from pyimpl.models.glm import climb, ran_away
from pyimpl.models.means import means as inverse_link
from pyimpl.rng.stream import RStream
from pyimpl.targeted.sample import Sample

_CERTAIN_LOGIT = 30
FAMILIES = {
    "gaussian": (links.GAUSSIAN, links.IDENTITY),
    "binomial": (links.BINOMIAL, links.LOGIT),
    "poisson": (links.POISSON, links.LOG),
}


@dataclass(frozen=True, eq=False, repr=False)
class NuisanceFit(Displayed):
    """A fitted outcome, treatment or missingness model.

    Attributes:
        kind: How it was fitted.
        predictions: One row a subject, and one column for each setting of the treatment.
        coef: A formula's coefficients, or an ensemble's weights.
        cv_risk: Each learner's cross-validated squared error.
        failures: Why learners failed, by name.
    """

    kind: str
    predictions: Floats
    coef: pd.Series | None = None
    cv_risk: pd.Series | None = None
    failures: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.predictions.flags.writeable = False

    def _heading(self) -> str:
        return self.kind

    def _table(self) -> pd.DataFrame:
        if self.coef is None:
            return pd.DataFrame(self.predictions).describe().reset_index(names="")
        columns = {"term": self.coef.index, "coef": self.coef.to_numpy()}
        risks = {} if self.cv_risk is None else {"cv_risk": self.cv_risk.to_numpy()}
        return pd.DataFrame(columns | risks)


@dataclass(frozen=True, eq=False)
class Model:
    """What the user asked for: given predictions, or else a formula, or else the library.

    With ``out_of_fold``, each row's predictions come from a fit that left its fold out.
    """

    given: Floats | None
    formula: str | None
    library: Library
    folds: int
    discrete: bool
    out_of_fold: bool


@dataclass(frozen=True, eq=False)
class Regression:
    """A response, on ``leading`` columns such as A and then the chosen ``covariates``.

    It trains on ``rows`` and predicts for all, once for each of ``settings``, which fix some of
    the leading columns.
    """

    sample: Sample
    name: str
    response: Floats
    family: str
    leading: Mapping[str, Floats]
    covariates: Integers | slice
    settings: Sequence[Mapping[str, float]]
    rows: Mask | None = None

    def fit(self, model: Model, stream: RStream, like_r: bool) -> NuisanceFit:
        if model.given is not None:
            return NuisanceFit("supplied values", model.given)
        outer = deal_clusters(self.sample.units, model.folds, stream) if model.out_of_fold else None
        if model.formula is not None:
            return self._fit_formula(model.formula, outer, like_r)
        return self._fit_library(model, stream, like_r, outer)

    def _fit_formula(self, formula: str, outer: Folds | None, like_r: bool) -> NuisanceFit:
        design = self._design(formula)
        weights = self.sample.weights if self.rows is None else self.sample.weights * self.rows
        family, link = FAMILIES[self.family]
        shifts = [_shift(design, setting) for setting in self.settings]
        eta = np.empty((len(shifts), len(weights)))
        folds: Sequence[Integers | slice] = outer or [slice(None)]
        for fold in folds:
            kept = weights if isinstance(fold, slice) else weights * outside(fold, len(weights))
            fit = fit_canonical(design.x.T, self.response, family, kept, design.offset, like_r)
            if fit.status == irls.FAILED or not kept.any():
                raise FitError(f"the model {formula!r} could not be fitted")
            if fit.status == irls.NOT_CONVERGED:
                warnings.warn(f"the model {formula!r} did not converge", ConvergenceWarning, 2)
            beta = np.where(np.isnan(fit.coefficients), 0.0, fit.coefficients)
            for row, (columns, change, offset) in zip(eta, shifts, strict=True):
                row[fold] = fit.eta[fold]
                for slope, values in zip(beta[columns], change.T, strict=True):
                    row[fold] += slope * values[fold]
                if offset is not None:
                    row[fold] += offset[fold]
        means = inverse_link(link, eta.ravel()).reshape(eta.shape).T
        if outer:
            return NuisanceFit(f"cross-validated glm, {formula}", means)
        return NuisanceFit(f"glm, {formula}", means, _named(fit.coefficients, design.names))

    def _design(self, formula: str) -> Design:
        sample = self.sample
        own: dict[str, Any] = {self.name: self.response, **self.leading}
        if sample.z is None:
            own.pop("Z", None)
        if clashes := own.keys() & sample.names:
            raise DataError(f"w has a column named {clashes.pop()!r}, which formulas reserve")
        columns = own | dict(zip(sample.names, sample.w.T, strict=True))
        # A dot stands for the indicators, so the factors themselves are offered only by name.
        if "." not in _words(formula):
            columns = sample.factors | columns
        frame = table(columns)
        # R places the knots of a trimmed propensity model on the rows that it keeps.
        trimmed = self.name == "A" and self.rows is not None
        design = build_design(formula, frame[self.rows] if trimmed else frame, na_action="fail")
        if design.response_name != self.name:
            raise FormulaError(f"the formula {formula!r} must begin with '{self.name} ~'")
        return design.rebuild(frame) if trimmed else design

    def _fit_library(
        self, model: Model, stream: RStream, like_r: bool, outer: Folds | None
    ) -> NuisanceFit:
        if self.family == "poisson":
            raise UnsupportedError("learners are gaussian or binomial; give qform or q for poisson")
        sample = self.sample
        x = np.column_stack([*self.leading.values(), sample.w[:, self.covariates]])
        everyone = Training(x, self.response, sample.weights, cast(Family, self.family))
        rows = np.ones(len(x), dtype=bool) if self.rows is None else self.rows
        fixed = np.stack([self._fixed(x, setting) for setting in self.settings])
        # R hands the outcome's learners every setting, and the others only the observed rows.
        # A forest's draws depend on what it is handed.
        handed = np.concatenate([x[None], fixed]) if self.name == "Y" or outer else x[None]
        folds = deal_clusters(sample.units[rows], model.folds, stream)
        fit = stack(model.library, everyone.rows(rows), _flat(handed), folds, stream, like_r=like_r)
        fit = fit.discrete() if model.discrete else fit

        if outer:
            means: Floats = np.empty(fixed.shape[:2])
            for fold in outer:
                rest = rows & outside(fold, len(x))
                inner = deal_clusters(sample.units[rest], model.folds, stream)
                refitted = _refit(model, fit, everyone.rows(rest), handed[:, fold], inner, stream)
                means[:, fold] = refitted[1:]
        elif self.name == "Y" or not any(self.settings):
            means = fit.combine(fit.fit.predictions).reshape(-1, len(x))[-len(fixed) :]
        elif like_r and fit.fit.failures:
            raise FitError(
                f"R cannot predict {self.name} once a learner has failed on all the rows"
            )
        else:
            means = fit.predict(_flat(fixed)).reshape(-1, len(x))
        kind = f"{'discrete ' * model.discrete}Super Learner"
        return NuisanceFit(
            f"cross-validated {kind}" if outer else kind,
            frozen(means.T),
            _named(fit.weights, fit.names),
            _named(fit.risks, fit.names),
            {fit.names[place]: why for place, why in fit.failures.items()},
        )

    def _fixed(self, x: Floats, setting: Mapping[str, float]) -> Floats:
        changed = x.copy()
        for name, value in setting.items():
            changed[:, list(self.leading).index(name)] = value
        return changed


def fit_canonical(
    xt: Floats, y: Floats, family: int, weights: Floats, offset: Floats | None, like_r: bool
) -> irls.IrlsFit:
    """R's iteration; and unless ``like_r``, a careful one where large weights made it run away."""
    iterate = partial(irls.fit_arrays, xt, y, family=family, weights=weights, offset=offset)
    fit = iterate()
    if like_r or family != links.BINOMIAL or max(fit.eta.max(), -fit.eta.min()) < _CERTAIN_LOGIT:
        return fit
    return climb(iterate, fit) if ran_away(y, weights, special.expit(fit.eta)) else fit


def _refit(
    model: Model, fit: Stack, training: Training, blocks: Floats, inner: Folds, stream: RStream
) -> Floats:
    """Retrain the learners that have weight, and combine them with the weights of the full fit."""
    used = np.flatnonzero(fit.weights > 0)
    if len(used) == 0:
        raise FitError("all the learners have weight zero")
    library = tuple(model.library[place] for place in used)
    # R cross-validates again here and ignores the result. Its draws matter only while the
    # stream is still R's.
    if all(candidate.learner.draws != "its own" for candidate in model.library):
        skip_cross_validation(library, training, inner, stream)
    refitted = fit_library(library, training, _flat(blocks), stream)
    weights = fit.weights[used]
    for place, why in refitted.failures.items():
        weights[place] = 0.0
        message = f"{library[place].name} failed in a fold: {why}"
        if not weights.any():
            raise FitError(message)
        warnings.warn(f"{message}; it gets weight zero there", DataWarning, 2)
    means = np.nan_to_num(refitted.predictions) @ weights / weights.sum()
    return means.reshape(len(blocks), -1)


def _shift(design: Design, setting: Mapping[str, float]) -> tuple[Integers, Floats, Floats | None]:
    """Which columns of the design a setting changes, by how much, and the change of the offset."""
    used = {name: value for name, value in setting.items() if name in design.data_variables}
    if not used:
        return np.empty(0, dtype=np.int64), np.empty((len(design.x), 0)), None
    if len(used) == 1:
        change = design.changed(*used.popitem())
        columns, values, offset = change.columns, change.values, change.offset
    else:
        rebuilt = design.rebuild(at=used)
        columns, values, offset = np.arange(design.x.shape[1]), rebuilt.x, rebuilt.offset
    return (
        columns,
        values - design.x[:, columns],
        None if offset is None or design.offset is None else offset - design.offset,
    )


def _named(values: Floats, names: Sequence[str]) -> pd.Series:
    return pd.Series(values, labels(names), copy=False)


def _flat(blocks: Floats) -> Floats:
    return blocks.reshape(-1, blocks.shape[-1])


def _words(formula: str) -> list[str]:
    return re.findall(r"`[^`]*`|[\w.]+", formula)
