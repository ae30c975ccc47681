"""``coxph``: from a formula and data to a fitted Cox model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.frames import Floats, Integers
from pyimpl.design.matrix import Design
from pyimpl.design.subsets import design_of_subset
from pyimpl.design.terms import expand
from pyimpl.errors import (
    ArgumentError,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FormulaError,
    SeparationWarning,
    UnsupportedError,
)
from pyimpl.estimates import Estimates
from pyimpl.models.cox.fit import CoxFit
from pyimpl.models.cox.likelihood import PartialLikelihood
from pyimpl.models.cox.risk_sets import RiskSets
from pyimpl.models.newton import EPS, TOLER_CHOL, Maximum
from pyimpl.models.sandwich import outer_sum

_SPECIALS = ("strata", "cluster")


def coxph(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    na_action: str = "omit",
    init: Sequence[float] | None = None,
    ties: str = "efron",
    singular_ok: bool = True,
    robust: bool | None = None,
    id: Any = None,
    cluster: Any = None,
    eps: float = EPS,
    toler_chol: float = TOLER_CHOL,
    iter_max: int = 20,
    timefix: bool = True,
    **others: Any,
) -> CoxFit:
    """Cox's (1972) model, hazard = λ₀(t) exp(x'β), as R's ``survival::coxph`` fits it.

    The response is ``Surv(time, event)`` or ``Surv(start, stop, event)``, and the formula may
    hold ``strata()``, ``cluster()`` and ``offset()``. ``subset`` is a mask or an R expression.
    With ``na_action="exclude"``, residuals and predictions hold NaN for the dropped rows.

    The variance is Lin and Wei's sandwich when there is a ``cluster``, a fractional weight, or an
    ``id`` with several events; ``robust`` overrides that. ``tidy()`` reports hazard ratios.

    >>> data = {"time": [1, 1, 6, 6, 8, 9], "status": [1, 0, 1, 1, 0, 1], "x": [1, 1, 1, 0, 0, 0]}
    >>> coxph("Surv(time, status) ~ x", data).coefficients.round(4).to_dict()
    {'x': 1.6769}
    """
    checks.no_others("coxph", others)
    checks.choice(ties, "ties", ("efron", "breslow"), r_only=["exact"])
    checks.choice(na_action, "na_action", ("omit", "exclude", "fail"))
    control = {
        "eps": checks.positive(eps, "eps"),
        "toler_inf": math.sqrt(eps),
        "toler_chol": checks.positive(toler_chol, "toler_chol"),
        "iter_max": checks.count(iter_max, "iter_max", minimum=0),
    }
    design, chosen = _design(
        formula, data, subset, na_action, weights=weights, id=id, cluster=cluster
    )
    frames.refuse_huge(design.x, design.names)
    *times, status = design.response.T
    event = status == 1
    if not event.any():
        raise DataError("there are no events, so a Cox model cannot be fitted")
    prior = design.extras.get("weights")
    if prior is not None and not (prior > 0).all():
        raise DataError(f"weights must be above zero; {(prior <= 0).sum()} are not")
    strata = crossed_strata(design.specials["strata"])
    risk_sets = RiskSets(
        times[0] if len(times) == 2 else None,
        times[-1],
        event,
        None if strata is None else strata.codes.astype(np.int64),
        timefix=checks.flag(timefix, "timefix"),
    )
    likelihood = PartialLikelihood(
        risk_sets, design.x.T, prior, design.offset, efron=ties == "efron"
    )
    start = _start(init, design)
    maximum = likelihood.maximize(start, **control)
    if not checks.flag(singular_ok, "singular_ok") and maximum.aliased.any():
        raise DataError(f"the design is singular: {_named(design.names, maximum.aliased)}")
    if iter_max > 1:
        warn_of_trouble(maximum, design.names, "the Cox model")

    is_robust, groups = _clustering(design, event, robust)
    covariance = maximum.covariance
    if is_robust:
        scores = likelihood.hazard(maximum.coefficients).score_residuals(prior, groups)
        covariance = outer_sum(covariance @ scores)
    return CoxFit(
        estimates=hazard_ratios(design.names, maximum, covariance, likelihood.spread),
        design=design,
        ties=ties,
        robust=is_robust,
        strata=strata,
        clusters=groups,
        chosen=chosen,
        pads=na_action == "exclude",
        likelihood=likelihood,
        maximum=maximum,
        start=start * likelihood.spread,
    )


def hazard_ratios(
    names: Sequence[str], maximum: Maximum, covariance: Floats, spread: Floats
) -> Estimates:
    """Standardised coefficients and their covariance on the data's scale, NaN where aliased."""
    scale = np.where(maximum.aliased, np.nan, 1 / spread)
    return Estimates(
        names, maximum.coefficients * scale, covariance * scale * scale[:, None], scale="log"
    )


def warn_of_trouble(maximum: Maximum, names: Sequence[str], model: str) -> None:
    """Warn the caller's caller when a partial likelihood has not reached a finite maximum."""
    if not maximum.converged:
        message = f"{model} did not converge in {maximum.iterations} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif maximum.infinite.any():
        message = f"in {model}, no finite coefficient fits {_named(names, maximum.infinite)}"
        warnings.warn(message, SeparationWarning, stacklevel=3)


def crossed_strata(factors: list[pd.Categorical]) -> pd.Categorical | None:
    """The combinations of several ``strata()`` terms that occur."""
    if len(factors) < 2:
        return factors[0] if factors else None
    present, codes = np.unique([each.codes for each in factors], axis=1, return_inverse=True)
    parts = [each.categories[at] for each, at in zip(factors, present, strict=True)]
    return pd.Categorical.from_codes(codes, list(map(", ".join, zip(*parts, strict=True))))


def _named(names: Sequence[str], chosen: Any) -> str:
    return ", ".join(name for name, is_chosen in zip(names, chosen, strict=True) if is_chosen)


def _design(
    formula: str, data: Any, subset: Any, na_action: str, **extras: Any
) -> tuple[Design, Any]:
    frame = frames.as_frame(data)
    model = expand(formula, frame.columns)
    if model.response is None or not model.response.calls("Surv"):
        raise FormulaError("the response must be Surv(time, event) or Surv(start, stop, event)")
    for label, node in model.variables.items():
        if node.calls("tt", "pspline", "frailty", "ridge"):
            raise UnsupportedError(f"{label} is not ported: no penalised or time-transformed terms")
    if extras["weights"] is not None:
        extras["weights"] = frames.numeric(extras["weights"], "weights", frame, missing=True)
    return design_of_subset(
        formula,
        frame,
        subset,
        extras=extras,
        na_action=na_action,
        specials=_SPECIALS,
        intercept=False,
    )


def _start(init: Sequence[float] | None, design: Design) -> Floats:
    if init is None:
        return np.zeros(len(design.names))
    start = frames.numeric(np.atleast_1d(checks.rectangular(init, "init")), "init")
    if len(start) != len(design.names):
        raise ArgumentError(f"init needs a value for each of {design.names}; got {len(start)}")
    return start


def _clustering(design: Design, event: Any, robust: bool | None) -> tuple[bool, Integers | None]:
    """Whether the variance is a sandwich, and its clusters if they are not the rows."""
    extras = design.extras
    clusters = [*design.specials["cluster"], *([extras["cluster"]] if "cluster" in extras else [])]
    if len(clusters) > 1:
        raise ArgumentError("give one cluster, as the argument or as a cluster() term")
    labels = clusters[0] if clusters else extras.get("id")
    groups = None if labels is None else frames.group_codes(labels, "cluster")[0]
    if robust is None:
        robust = bool(
            clusters
            or (groups is not None and np.bincount(groups[event]).max() > 1)
            or ("weights" in extras and (extras["weights"] != extras["weights"].round()).any())
        )
    elif checks.flag(robust, "robust") and groups is None and design.response.shape[1] == 3:
        raise ArgumentError("a robust variance of (start, stop] rows needs cluster or id")
    elif clusters and not robust:
        warnings.warn("robust=False, so the cluster is ignored", DataWarning, stacklevel=3)
    if robust and groups is not None and groups.max() == 0:
        raise DataError("a clustered variance needs two or more clusters")
    # R's error of the concordance uses a cluster even where the variance ignores it.
    return robust, groups if robust or clusters else None
