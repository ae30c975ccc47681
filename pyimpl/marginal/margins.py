"""Average marginal effects with delta-method standard errors, as R's margins package."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.levels import label
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError
from pyimpl.estimates import Estimates, Floats, Inferential, frozen
from pyimpl.marginal.scenes import Effect, Model, Scene
from pyimpl.models.fits import Covariance, GlmFit, aligned_covariance
from pyimpl.models.links import IDENTITY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_EFFECTS = 5000
"""Their covariance is kept in full."""


@dataclass(frozen=True, eq=False, repr=False)
class Margins(Inferential):
    """The result of ``margins``: for each effect, its ``terms`` entry and its ``settings`` of the
    ``at`` variables. ``jacobian`` holds the effects' gradients in the model's coefficients.
    """

    estimates: Estimates
    terms: tuple[str, ...]
    at: tuple[str, ...]
    settings: tuple[tuple[Any, ...], ...]
    jacobian: Floats
    type: str
    nobs: int
    n_dropped: int
    notes: tuple[str, ...]

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row per effect. Each ``at`` variable adds a column after ``term``."""
        table = self.estimates.tidy(level)
        if self.at:
            table["term"] = list(self.terms)
        for j, name in enumerate(self.at):
            heading = f"at {name}" if name in table else name
            table.insert(j + 1, heading, [setting[j] for setting in self.settings])
        return table

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """The effects with confidence intervals; as curves along a single numeric ``at``."""
        from pyimpl.plots.margins import margins_plot

        return margins_plot(self, ax=ax, level=level)

    def _heading(self) -> str:
        return f"Average marginal effects on the {self.type} scale"

    def _notes(self) -> Sequence[str]:
        dropped = f" ({self.n_dropped} dropped for missing values)" if self.n_dropped else ""
        return [f"Averaged over {self.nobs} rows{dropped}", *self.notes]


def margins(
    model: Any,
    data: Any = None,
    *,
    variables: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    type: str = "response",
    change: str | Sequence[float] = "dydx",
    vcov: Covariance | None = None,
    vce: str = "delta",
    weights: Any = None,
    eps: float = 1e-7,
    like_r: bool = False,
    **others: Any,
) -> Margins:
    """Average marginal effects; R's ``summary(margins::margins(model))``.

    A numeric variable, 0/1 included, gets the mean of d E(y) / dx through all its transforms and
    interactions. A factor or logical gets the mean change in E(y) from its first level to each
    other. The covariance is J V J', for the effects' Jacobian J in the coefficients.

    Args:
        model: A result of ``glm`` or ``lm``, or a fitted statsmodels formula model.
        data: The rows to average over; by default those of the fit.
        variables: The variables wanted; by default all.
        at: Values to give every row, by variable; each combination is reported.
        type: The scale: response or link.
        change: For numeric variables, a contrast in place of the derivative: two values, or
            minmax, iqr, or sd (the mean less and plus one standard deviation).
        vcov: The coefficients' covariance, or a function of the model such as ``vcov_hc``.
        vce: delta, or none for no standard errors.
        weights: For the average. As in R, the fit's own weights are not used there.
        like_r: Use R's finite differences, with steps set by ``eps``, for exact derivatives.

    >>> from pyimpl.datasets import load
    >>> from pyimpl.models.glm import glm
    >>> fit = glm("low ~ smoke + lwt", load("birthwt"), family="binomial")
    >>> margins(fit, variables="smoke", change=(0, 1)).tidy()["estimate"].round(3).item()
    0.143
    """
    checks.no_others("margins", others)
    checks.choice(type, "type", ("response", "link"))
    checks.choice(vce, "vce", ("delta", "none"), r_only=("simulation", "bootstrap"))
    eps, change = checks.positive(eps, "eps"), _checked_change(change)
    fitted = _as_model(model, vcov)
    design = fitted.design
    frame = None if data is None else frames.as_frame(data)
    names = _checked_variables(design, variables)
    averaging = None if weights is None else _averaging_weights(design, frame, weights)
    link = fitted.link if type == "response" else IDENTITY
    place = partial(Scene.of, fitted, frame, weights=averaging, link=link, like_r=like_r)
    step = eps if checks.flag(like_r, "like_r") else None

    terms, settings, effects, nobs = [], [], [], 0
    levels = {name: design.discrete_levels(name) for name in names}
    per_setting = sum(1 if each is None else len(each) - 1 for each in levels.values())
    for setting in _grid(design, frame, {} if at is None else at, per_setting):
        scene = place(setting)
        nobs = len(scene.eta)
        for name in names:
            found = _effects(scene, place, frame, setting, name, levels[name], change, step)
            for term, effect in found:
                terms.append(term)
                settings.append(setting)
                effects.append(effect)
    if not effects:
        raise DataError("the model has no variable that can change")

    labels = [_labelled(term, setting) for term, setting in zip(terms, settings, strict=True)]
    estimate, jacobian = (np.array(part) for part in zip(*effects, strict=True))
    unknown = _without_estimate(fitted, labels, estimate, jacobian, like_r)
    estimate[unknown] = jacobian[unknown] = np.nan
    covariance = fitted.covariance_of(jacobian)
    if vce == "none" or (like_r and np.isnan(fitted.estimates.estimate).any()):
        covariance[:] = np.nan
    notes = [f"In the model: {caution}" for caution in fitted.cautions]
    if fitted.weighted and weights is None:
        notes.append("Every row counts equally in the average; pass weights to weight it")
    return Margins(
        Estimates(labels, estimate, covariance),
        tuple(terms),
        tuple(settings[0]),
        tuple(tuple(setting.values()) for setting in settings),
        frozen(jacobian),
        type,
        nobs,
        (fitted.fit or design).n_dropped if frame is None else len(frame) - nobs,
        tuple(notes),
    )


def _as_model(model: Any, vcov: Covariance | None) -> Model:
    if isinstance(model, GlmFit):
        return Model.of(model if vcov is None else model.with_vcov(vcov))
    if not model.__class__.__module__.startswith("statsmodels."):
        raise ArgumentError(
            f"model must come from glm, lm or statsmodels; got {model.__class__.__name__}"
        )
    from pyimpl.marginal.statsmodels_fits import from_statsmodels

    fitted = from_statsmodels(model)
    if vcov is None:
        return fitted
    old = fitted.estimates
    matrix = aligned_covariance(vcov(model) if callable(vcov) else vcov, old)
    return replace(fitted, estimates=Estimates(old.names, old.estimate, matrix))


def _effects(
    scene: Scene,
    place: Any,
    frame: pd.DataFrame | None,
    setting: Mapping[str, Any],
    name: str,
    levels: list[Any] | None,
    change: str | tuple[float, ...],
    eps: float | None,
) -> Iterator[tuple[str, Effect]]:
    """One variable's effects; by R's finite differences if there is an ``eps``."""
    if levels is None and change == "dydx":
        yield name, scene.slope(name) if eps is None else scene.differenced_slope(name, eps)
        return
    if levels is None:
        source = None if name in setting else frame
        low, high = _ends(_numbers(scene.design, source, name), change)
        targets = {name: high}
    else:
        low, logical = levels[0], isinstance(levels[0], bool | np.bool_)
        targets = {name if logical else name + label(level): level for level in levels[1:]}
    if frame is not None and frame[name].isna().any():
        # A row that lacks only this variable has a contrast all the same.
        scene = place({**setting, name: low})
    if eps is None:
        yield from zip(targets, scene.contrasts(name, low, targets.values()), strict=True)
    else:
        yield from (
            (term, scene.differenced(name, low, high, eps)) for term, high in targets.items()
        )


def _numbers(design: Any, frame: pd.DataFrame | None, name: str) -> Floats:
    values = design.values(name) if frame is None else name
    numbers = frames.numeric(values, name, frame, missing=True)
    return numbers[~np.isnan(numbers)]


def _ends(values: Floats, change: str | tuple[float, ...]) -> tuple[float, float]:
    if not isinstance(change, str):
        return change[0], change[1]
    if change == "minmax":
        return values.min(), values.max()
    if change == "sd":
        spread = values.std(ddof=1) if len(values) > 1 else 0.0
        return values.mean() - spread, values.mean() + spread
    # Tukey's hinges: the medians of the two halves, which share the middle value if there is one.
    ordered, half = np.sort(values), (len(values) + 1) // 2
    return float(np.median(ordered[:half])), float(np.median(ordered[-half:]))


def _checked_change(change: str | Sequence[float]) -> str | tuple[float, ...]:
    if isinstance(change, str):
        return checks.choice(change, "change", ("dydx", "minmax", "iqr", "sd"))
    if checks.shape(change, "change") != (2,):
        raise ArgumentError(f"change must be a name or two numbers, from and to; got {change!r}")
    return tuple(checks.number(end, "change") for end in change)


def _checked_variables(design: Any, variables: Any) -> list[str]:
    known = list(design.data_variables)
    if variables is None:
        return known
    wanted = list(dict.fromkeys(np.atleast_1d(np.asarray(variables, dtype=object))))
    if not wanted:
        raise ArgumentError("variables is empty; leave it out to get every variable")
    for name in wanted:
        if name not in known:
            raise ArgumentError(
                f"the model has no variable {name!r}{checks.suggestion(name, known)}"
            )
    return wanted


def _grid(
    design: Any, frame: pd.DataFrame | None, at: Mapping[str, Any], per_setting: int
) -> list[dict[str, Any]]:
    """Every combination of the ``at`` values, the first variable changing fastest."""
    if not isinstance(at, Mapping):
        raise ArgumentError(f"at must map variables to values, as {{'age': [30, 50]}}; got {at!r}")
    choices = {}
    for name, given in at.items():
        _checked_variables(design, [name])
        values = list(dict.fromkeys(np.ravel(np.asarray(given, dtype=object))))
        if not values:
            raise ArgumentError(f"at gives no value for {name!r}")
        if (levels := design.discrete_levels(name)) is not None:
            by_label = {label(level): level for level in levels}
            texts = (label(levels[levels.index(v)] if v in levels else v) for v in values)
            values = [by_label[checks.choice(text, f"at[{name!r}]", by_label)] for text in texts]
        else:
            values = [checks.number(value, f"at[{name!r}]") for value in values]
            seen = _numbers(design, frame, name)
            if len(seen) and not seen.min() <= min(values) <= max(values) <= seen.max():
                warnings.warn(
                    f"at puts {name} outside its range in the data, {seen.min():g} to "
                    f"{seen.max():g}",
                    DataWarning,
                    stacklevel=3,
                )
        choices[name] = values
    if (count := math.prod(map(len, choices.values())) * per_setting) > MOST_EFFECTS:
        raise LimitError(f"that is {count} effects; the limit is {MOST_EFFECTS}")
    combinations = itertools.product(*reversed(choices.values()))
    return [dict(zip(choices, reversed(values), strict=True)) for values in combinations]


def _averaging_weights(design: Any, frame: pd.DataFrame | None, weights: Any) -> Floats:
    if frame is not None:
        return frames.weights(weights, "weights", frame)
    return frames.weights(frames.on_rows(weights, "weights", design.data, design.rows))


def _labelled(term: str, setting: Mapping[str, Any]) -> str:
    where = ", ".join(f"{name} = {label(value)}" for name, value in setting.items())
    return f"{term} at {where}" if where else term


def _without_estimate(
    model: Model, labels: list[str], estimate: Floats, jacobian: Floats, like_r: bool
) -> Any:
    """Warn of the effects that the model cannot give, and mark them."""
    infinite = ~np.isfinite(estimate if like_r else estimate + jacobian.sum(axis=1))
    aliased = np.zeros(len(labels), dtype=bool)
    if model.fit is not None and not like_r:
        aliased[~infinite] = model.fit.undetermined(jacobian[~infinite])
    flat = ~jacobian.any(axis=1) & (estimate == 0)
    for marked, reason in (
        (infinite, "a transform has no finite value or derivative in some rows"),
        (aliased, "aliased terms leave the effect undetermined"),
        (flat, "the change moves nothing in the model; give change two values that do"),
    ):
        if marked.any():
            listed = ", ".join(itertools.islice(itertools.compress(labels, marked), 10))
            warnings.warn(f"{listed}: {reason}", DataWarning, stacklevel=3)
    return infinite | aliased
