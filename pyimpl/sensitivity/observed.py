"""The observed effect that a sensitivity analysis starts from: published, or one of our results."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Estimates

Limits = tuple[float, float]


def published(
    estimate: Any, conf_int: Any, term: str | None, *, ratio: bool
) -> tuple[float, Limits | None]:
    check = checks.positive if ratio else checks.number
    value = check(estimate, "estimate")
    if term is not None:
        raise ArgumentError("term picks an effect of a fitted result, and the estimate is a number")
    if conf_int is None:
        return value, None
    if checks.shape(conf_int, "conf_int") != (2,):
        raise ArgumentError(f"conf_int must be a lower and an upper limit; got {conf_int!r}")
    low, high = (check(limit, "each limit of conf_int") for limit in conf_int)
    if not low <= value <= high:
        raise ArgumentError(f"conf_int, ({low:g}, {high:g}), must hold the estimate {value:g}")
    return value, (low, high)


def estimates_of(result: Any) -> Estimates | None:
    return result if isinstance(result, Estimates) else getattr(result, "estimates", None)


def one_term(estimates: Estimates, term: str | None, conf_int: Any, usual: str) -> Estimates:
    """The named term; without a name, the only one, or else the ``usual`` one."""
    if conf_int is not None:
        raise ArgumentError("a fitted result has its own interval, so it takes no conf_int")
    if term is None and len(estimates.names) > 1 and usual not in estimates.names:
        raise ArgumentError(f"name the treatment's effect with term=, one of {estimates.names}")
    chosen = estimates.select([term or (usual if usual in estimates.names else estimates.names[0])])
    if not np.isfinite([chosen.estimate, chosen.std_error]).all():
        raise DataError(f"{chosen.names[0]} has no finite estimate and standard error")
    return chosen


def model_of(result: Any) -> Any:
    """The regression whose coefficients a result's terms are, if it has one."""
    model = getattr(result, "model", result)
    return (
        model
        if hasattr(model, "design") and hasattr(getattr(model, "family", None), "link")
        else None
    )


def check_contrast(model: Any, name: str) -> None:
    """Refuse an intercept, and a level that stands in for one: neither compares two groups."""
    design = model.design
    at = design.names.index(name)
    own = [term.columns for term in design.terms if term.columns.start <= at < term.columns.stop]
    if not own or (design.x[:, own[0]].sum(axis=1) == 1).all():
        raise ArgumentError(
            f"{name} is one group's level, not an effect; name the treatment in a model "
            "with an intercept"
        )


def reported(chosen: Estimates, level: float, *, exponentiate: bool) -> tuple[float, Limits]:
    values = np.concatenate([chosen.reported(chosen.estimate), *chosen.interval(level)])
    value, low, high = (np.exp(values) if exponentiate else values).tolist()
    return value, (low, high)
