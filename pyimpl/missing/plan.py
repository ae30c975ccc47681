"""Who is imputed, how, from what and in which order."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError, LimitError, UnsupportedError
from pyimpl.missing.variables import Variable, varies

METHODS = ("pmm", "norm", "logreg", "polyreg", "polr", "sample")
MOST_CLASSES = 50
MOST_COLUMNS = 2000
MOST_CELLS = 250_000_000

# fmt: off
_R_ONLY = (
    "2l.bin", "2l.lmer", "2l.norm", "2l.pan", "2lonly.mean", "2lonly.norm", "2lonly.pmm", "cart",
    "jomoImpute", "lasso.logreg", "lasso.norm", "lasso.select.logreg", "lasso.select.norm", "lda",
    "logreg.boot", "mean", "midastouch", "mnar.logreg", "mnar.norm", "mpmm", "norm.boot",
    "norm.nob", "norm.predict", "panImpute", "quadratic", "rf", "ri",
)
# fmt: on
_COLLINEAR = 0.999
_CONSTANT_IN_R = 1000 * 2.0**-52

Methods: TypeAlias = str | Sequence[str] | Mapping[Any, str] | pd.Series | None
VisitSequence = str | Sequence[Hashable] | None


class Event(NamedTuple):
    """A departure from the requested models. ``it`` and ``im`` are None before the first draw."""

    it: int | None
    im: int | None
    dep: Hashable
    meth: str
    out: str


@dataclass(frozen=True, eq=False)
class Plan:
    """Variables are known by position. Row i of ``predictors`` marks those that predict i."""

    methods: list[str]
    predictors: NDArray[np.bool_]
    visits: list[int]
    events: list[Event]


def make_plan(
    variables: list[Variable],
    method: Methods,
    default_method: Sequence[str],
    predictor_matrix: Any,
    visit_sequence: VisitSequence,
    *,
    maxit: int,
    like_r: bool,
) -> Plan:
    """Read the arguments, then set aside the variables that are constant or collinear."""
    names = [variable.name for variable in variables]
    visits = _visits(variables, visit_sequence)
    plan = Plan(
        _methods(variables, method, default_method),
        _predictors(names, predictor_matrix),
        visits,
        [],
    )
    if maxit == 1 and isinstance(visit_sequence, str) and visit_sequence == "monotone":
        for turn, at in enumerate(visits):
            plan.predictors[at, visits[turn:]] = False
    for at, variable in enumerate(variables):
        if _is_constant(variable, like_r):
            _set_aside(plan, at, variable, "constant")
    for at in _collinear(variables, np.flatnonzero(plan.predictors.any(axis=0))):
        _set_aside(plan, at, variables[at], "collinear")
    if plan.events and not plan.predictors.any():
        causes = ", ".join(f"{event.dep!r} is {event.meth}" for event in plan.events)
        raise DataError(f"no predictors are left: {causes}")
    _check_sizes(variables, plan)
    for variable, chosen in zip(variables, plan.methods, strict=True):
        _check_suits(variable, chosen)
    return plan


def _methods(variables: list[Variable], method: Methods, defaults: Sequence[str]) -> list[str]:
    if checks.shape(defaults, "default_method") != (4,):
        raise ArgumentError(
            "default_method must name four methods: for numbers, two classes, more classes, "
            f"and more ordered classes; got {defaults!r}"
        )
    names = [variable.name for variable in variables]
    chosen: dict[Hashable, Any] = {
        variable.name: defaults[_default_slot(variable)] for variable in variables
    }
    if isinstance(method, str):
        chosen = dict.fromkeys(names, method)
    elif isinstance(method, Mapping | pd.Series):
        _positions(list(method.keys()), names, "method")
        chosen |= dict(method)
    elif method is not None:
        if checks.shape(method, "method") != (len(names),):
            raise ArgumentError(f"method must name one method for each of {len(names)} columns")
        chosen = dict(zip(names, method, strict=True))
    for name in chosen.values():
        if str(name).startswith("~"):
            raise UnsupportedError(f"passive imputation, such as {name!r}, is not ported")
        checks.choice(name, "method", (*METHODS, ""), r_only=_R_ONLY)
    return [chosen[variable.name] if len(variable.missing) else "" for variable in variables]


def _default_slot(variable: Variable) -> int:
    if variable.classes > 2:
        return 3 if variable.kind == "ordered" else 2
    return int(variable.classes == 2)


def _check_suits(variable: Variable, method: str) -> None:
    is_binary = variable.classes == 2 or (
        method == "logreg"
        and variable.kind == "numeric"
        and np.isin(variable.values[variable.observed], (0, 1)).all()
    )
    needs = {
        "norm": (variable.kind == "numeric", "numbers"),
        "logreg": (is_binary, "two categories, logicals, or zeros and ones"),
        "polyreg": (variable.levels is not None, "categories"),
        "polr": (variable.kind == "ordered", "ordered categories"),
    }
    suits, wanted = needs.get(method, (True, ""))
    if not suits:
        raise DataError(f"method {method!r} needs {wanted}, unlike column {variable.name!r}")


def _check_sizes(variables: list[Variable], plan: Plan) -> None:
    is_imputed = np.array([bool(method) for method in plan.methods])
    columns = 0
    for at in np.flatnonzero(is_imputed | plan.predictors[is_imputed].any(axis=0)):
        variable = variables[at]
        is_limited = variable.kind == "text" or plan.methods[at] in ("polyreg", "polr")
        if is_limited and variable.classes > MOST_CLASSES:
            raise LimitError(
                f"column {variable.name!r} has {variable.classes} categories, and the limit is "
                f"{MOST_CLASSES}; if it is an identifier, make it the index"
            )
        columns += max(variable.classes - 1, 1)
    rows = len(variables[0].values)
    if columns > MOST_COLUMNS or columns * rows > MOST_CELLS:
        raise LimitError(
            f"the design would have {rows:,} rows and {columns:,} columns; the limits are "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells"
        )


def _predictors(names: list[Hashable], matrix: Any) -> NDArray[np.bool_]:
    others = ~np.eye(len(names), dtype=bool)
    if matrix is None:
        return others
    values = checks.rectangular(matrix, "predictor_matrix")
    if values.shape != others.shape or not np.isin(values, (0, 1)).all():
        raise ArgumentError(
            f"predictor_matrix must be {len(names)} by {len(names)}, and hold only 0 and 1"
        )
    if isinstance(matrix, pd.DataFrame):
        rows, columns = (_positions(list(axis), names, "predictor_matrix") for axis in matrix.axes)
        if len(set(rows)) + len(set(columns)) < 2 * len(names):
            raise ArgumentError("predictor_matrix must name each column once on each side")
        values = values[np.ix_(np.argsort(rows), np.argsort(columns))]
    return others & (values == 1)


def _visits(variables: list[Variable], sequence: VisitSequence) -> list[int]:
    if isinstance(sequence, Iterable) and not isinstance(sequence, str):
        return _positions(list(sequence), [each.name for each in variables], "visit_sequence")
    left_to_right = list(range(len(variables)))
    fewest_first = sorted(left_to_right, key=lambda at: len(variables[at].missing))
    orders = {
        "roman": left_to_right,
        "arabic": left_to_right[::-1],
        "monotone": fewest_first,
        "revmonotone": fewest_first[::-1],
    }
    return orders[checks.choice(sequence or "roman", "visit_sequence", orders)]


def _positions(wanted: list[Hashable], names: list[Hashable], argument: str) -> list[int]:
    for name in wanted:
        if name not in names:
            hint = checks.suggestion(name, names)
            raise ArgumentError(f"{argument} names {name!r}, which is not a column{hint}")
    return [names.index(name) for name in wanted]


def _is_constant(variable: Variable, like_r: bool) -> bool:
    seen = variable.values[variable.observed]
    if len(seen) < 2:
        return True
    if like_r:
        return variable.kind == "text" or bool(seen.var(ddof=1) < _CONSTANT_IN_R)
    return not varies(seen.var(), seen.mean())


def _collinear(variables: list[Variable], candidates: NDArray[np.intp]) -> list[int]:
    """Of two variables that all but determine each other, the less complete one."""
    order = sorted(candidates.tolist(), key=lambda at: len(variables[at].missing))
    if len(order) < 2:
        return []
    correlation = pd.DataFrame(np.array([variables[at].values for at in order]).T).corr()
    repeats = np.triu(np.abs(correlation.to_numpy()) >= _COLLINEAR, 1).any(axis=0)
    return [at for at, is_repeat in zip(order, repeats, strict=True) if is_repeat]


def _set_aside(plan: Plan, at: int, variable: Variable, cause: str) -> None:
    if plan.predictors[:, at].any() or plan.methods[at]:
        effect = "left unimputed" if plan.methods[at] else "not used as a predictor"
        plan.events.append(Event(None, None, variable.name, cause, effect))
    plan.predictors[:, at] = False
    if plan.methods[at]:
        plan.predictors[at] = False
        plan.methods[at] = ""
