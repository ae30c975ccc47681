"""A fitted statsmodels formula model, in the shape that ``margins`` works on.

Its own formula engine rebuilds the design. The columns' derivatives are therefore numerical, but
exact for polynomials up to the fourth degree; the link's part stays analytic.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import frames
from pyimpl.design.matrix import Change
from pyimpl.errors import DataError, UnsupportedError
from pyimpl.estimates import Estimates, Floats
from pyimpl.marginal.scenes import Model
from pyimpl.models.families import LINKS

_LINK_OF_MODEL = {
    "OLS": "identity",
    "WLS": "identity",
    "GLS": "identity",
    "Logit": "logit",
    "Probit": "probit",
    "Poisson": "log",
}
# A quoted or backticked name, or a bare one that is not a function's or a keyword argument's.
_NAME = re.compile(
    r"""Q\(\s*(["'])(.*?)\1\s*\)|`(.*?)`|(?<![\w.'"])(\w+)\b(?!\s*(?:\(|\.|=[^=]))"""
)
_FIVE_POINT = np.array([48, -36, 16, -3]) / 12
_FOURTH_DIFFERENCE = np.array([-4, 6, -4, 1])


@dataclass(frozen=True)
class _Columns:
    """The part of ``Design`` that ``margins`` uses."""

    spec: Any
    data: pd.DataFrame
    rows: NDArray[np.int64]
    frame: pd.DataFrame
    x: Floats
    data_variables: tuple[str, ...]
    levels: Mapping[str, list[Any]]
    offset: None = None

    @property
    def n_dropped(self) -> int:
        return len(self.data) - len(self.rows)

    def values(self, name: str) -> Any:
        return frames.vector(name, name, self.frame)

    def discrete_levels(self, name: str) -> list[Any] | None:
        return self.levels.get(name)

    def rebuild(
        self, frame: pd.DataFrame | None, *, at: Mapping[str, Any], like_r: bool = False
    ) -> _Columns:
        """``like_r`` changes nothing: the engine decides what it remembers of the data."""
        source = self.frame if frame is None else frame
        changed = pd.DataFrame({name: frames.column(source, name) for name in self.data_variables})
        for name, value in at.items():
            changed[name] = value
            if isinstance(self.frame[name].dtype, pd.CategoricalDtype):
                changed[name] = changed[name].astype(self.frame[name].dtype)
        return replace(self, frame=changed, x=_matrix(self.spec, changed, self.x.shape[1]))

    def changed(self, name: str, value: Any) -> Change:
        x = self.rebuild(None, at={name: value}).x
        columns = np.flatnonzero((x != self.x).any(axis=0))
        return Change(columns, x[:, columns], None)

    def derivative(self, name: str) -> Change:
        values = frames.numeric(name, name, self.frame)
        spread = values.std() or max(abs(values[0]), 1)
        # Steps shrink near zero for the sake of logs and roots, and point away from a spline's end.
        step = 1e-3 * (np.minimum(spread, values) if values.min() > 0 else spread)
        step = np.where(values > values.mean(), -1, 1) * 2 ** np.floor(np.log2(step))
        total, roughness = np.zeros_like(self.x), np.zeros_like(self.x)
        for k in range(4):
            rise = self.rebuild(None, at={name: values + (k + 1) * step}).x - self.x
            total += _FIVE_POINT[k] * rise
            roughness += _FOURTH_DIFFERENCE[k] * rise
        if (np.abs(roughness) > 0.01 * np.abs(self.x).max(axis=0).clip(1e-8)).any():
            raise UnsupportedError(f"the model jumps as {name} changes; give change two values")
        columns = np.flatnonzero(total.any(axis=0))
        return Change(columns, total[:, columns] / step[:, None], None)


def from_statsmodels(result: Any) -> Model:
    """Read a fit of ols, wls, gls, glm, gee, logit, probit or poisson."""
    model: Any = getattr(result, "model", None)
    if not hasattr(result, "params") or getattr(model, "formula", None) is None:
        raise UnsupportedError("margins needs a statsmodels model that was fitted from a formula")
    kind = type(model).__name__
    link = type(model.family.link).__name__.lower() if kind in ("GLM", "GEE") else None
    if (link := link or _LINK_OF_MODEL.get(kind, "")) not in LINKS:
        raise UnsupportedError(f"margins does not support statsmodels' {kind} {link}".strip())
    x = np.asfortranarray(model.exog, dtype=np.float64)
    if np.linalg.matrix_rank(x / np.linalg.norm(x, axis=0).clip(1e-300)) < x.shape[1]:
        raise DataError("the statsmodels fit has aliased columns, so no unique coefficients")

    spec = getattr(model.data, "model_spec", None) or model.data.design_info
    data = frames.as_frame(model.data.frame)
    rows = _fitted_rows(data, model)
    variables, levels = _variables(spec, data.iloc[rows])
    design = _Columns(spec, data, rows, data.iloc[rows], x, variables, levels)
    rebuilt = design.rebuild(None, at={}).x if variables else x
    if not np.allclose(rebuilt, x, rtol=1e-9, atol=1e-12 * np.abs(x).max()):
        raise DataError("the data no longer give the statsmodels fit's design; fit it again")
    # statsmodels stores the log of the exposure.
    parts = [getattr(model, name, None) for name in ("offset", "exposure")]
    offsets = [np.asarray(part, dtype=np.float64) for part in parts if part is not None]

    def extra_offset(frame: pd.DataFrame | None) -> Any:
        if offsets and frame is not None:
            raise UnsupportedError("a statsmodels offset or exposure does not carry to other data")
        return sum(offsets) if offsets else None

    priors = ("freq_weights", "var_weights") if kind == "GLM" else ("weights",)
    weighted = any(np.ptp(w) for name in priors if (w := getattr(model, name, None)) is not None)
    estimates = Estimates(model.exog_names, result.params, result.cov_params())
    return Model(design, estimates, LINKS[link], extra_offset, weighted)


def _fitted_rows(data: pd.DataFrame, model: Any) -> NDArray[np.int64]:
    rows = np.delete(np.arange(len(data)), getattr(model.data, "missing_row_idx", []))
    if len(rows) == len(model.exog):
        return rows
    if not data.index.is_unique:
        raise DataError("cannot tell which rows statsmodels fitted: the data's index has repeats")
    return data.index.get_indexer(model.data.row_labels).astype(np.int64)


def _variables(spec: Any, frame: pd.DataFrame) -> tuple[tuple[str, ...], dict[str, list[Any]]]:
    """The data's columns that the formula uses, and the levels of those it treats as discrete."""
    variables, levels = [], {}
    for code, categories in _factors(spec).items():
        found = [code] if code in frame else ["".join(parts[1:]) for parts in _NAME.findall(code)]
        for name in (name for name in found if name in frame):
            variables.append(name)
            seen = set(frame[name].unique())
            if frame[name].dtype.kind == "b":
                levels[name] = [False, True]
            elif categories is not None and seen <= set(categories):
                levels[name] = [level for level in categories if level in seen]
            elif frame[name].dtype.kind not in "fiu":
                levels.setdefault(name, sorted(seen))
    return tuple(dict.fromkeys(variables)), levels


def _factors(spec: Any) -> dict[str, Any]:
    """Each factor's code, with its categories if it has any; from patsy or from formulaic."""
    if hasattr(spec, "factor_infos"):
        factors = (factor for term in spec.terms for factor in term.factors)
        return {factor.name(): spec.factor_infos[factor].categories for factor in factors}
    codes = (factor.expr for term in spec.terms for factor in term.factors)
    return {code: spec.encoder_state.get(code, ("", {}))[1].get("categories") for code in codes}


def _matrix(spec: Any, frame: pd.DataFrame, width: int) -> Floats:
    """The design on a frame, with NaN in the rows that the engine drops."""
    numbered = frame.reset_index(drop=True)
    try:
        if hasattr(spec, "factor_infos"):
            from patsy import build_design_matrices

            (built,) = build_design_matrices([spec], numbered, return_type="dataframe")
        else:
            built = spec.get_model_matrix(numbered, output="pandas")
    except Exception as error:
        raise DataError(f"the statsmodels formula fails on the changed data: {error}") from error
    x = np.full((len(frame), width), np.nan, order="F")
    x[built.index] = built.to_numpy(dtype=np.float64)
    return x
