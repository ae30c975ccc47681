"""What a DAG is declared from: nodes and actions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, UnsupportedError
from pyimpl.simulate.distributions import DISTRIBUTIONS

MAX_COLUMNS = 10_000


class Joint(NamedTuple):
    """Normal noise that the nodes of a ``group`` share, and this node's ``loadings`` on it."""

    group: str
    loadings: Any


@dataclass(frozen=True, eq=False)
class Node:
    """One variable's structural equation, at each of ``times``; (None,) if it has no time."""

    name: str
    distr: str | Callable[..., Any]
    parameters: Mapping[str, Any]
    times: tuple[int | None, ...]
    efu: bool | str | None
    joint: Joint | None = None


@dataclass(frozen=True, eq=False)
class Action:
    """An intervention: the nodes that it replaces, and the attributes that they may read."""

    name: str
    nodes: tuple[Node, ...]
    attributes: Mapping[str, Any]


def node(
    name: str,
    distr: str | Callable[..., Any],
    *,
    t: int | Iterable[int] | None = None,
    efu: bool | str | None = None,
    **parameters: Any,
) -> Node:
    """A variable drawn from ``distr`` given earlier ones: simcausal's ``node``.

    Args:
        distr: ``rbern``, ``rnorm``, ``runif``, ``rbinom``, ``rpois``, ``rexp``, ``rgamma``,
            ``rconst``, ``rcat.b0``, ``rcat.b1``, or a function ``(stream, n, **parameters)``.
        t: The time points. The columns are ``name_t``, and expressions read them as ``name[t]``.
        efu: Whether a value of 1 ends follow-up; may be an R expression.
        parameters: Each is a number, an R expression in a string, a list of those (for
            ``probs``), or a function whose arguments are named after the nodes that it reads.
            A time-varying node arrives as a dictionary by time, and ``t`` is the current time.

    >>> node("L", "rnorm", t=range(1, 4), mean="0.5 * L[t-1]").times
    (1, 2, 3)
    """
    if not isinstance(name, str) or name in ("", "ID"):
        raise ArgumentError(f"a node's name must be text other than 'ID'; got {name!r}")
    if not isinstance(efu, str | None):
        efu = checks.flag(efu, f"efu of node {name}")
    if "lambda" in parameters:
        parameters["lambda_"] = parameters.pop("lambda")
    if not callable(distr):
        defaults = DISTRIBUTIONS[
            checks.choice(distr, f"distr of node {name}", DISTRIBUTIONS)
        ].defaults
        if unknown := [key for key in parameters if key not in defaults]:
            hint = checks.suggestion(unknown[0], [*defaults, "efu"])
            raise UnsupportedError(f"node {name}: {distr} has no parameter {unknown[0]!r}{hint}")
        parameters = {**defaults, **parameters}
    if absent := [key for key, value in parameters.items() if value is None]:
        raise ArgumentError(f"node {name} needs the parameter {absent[0]}")
    return Node(name, distr, parameters, _times(t, name), efu)


def action(name: str, nodes: Node | Iterable[Node], **attributes: Any) -> Action:
    """An intervention that replaces nodes of the same name and time: simcausal's ``action``.

    An attribute is a number, or one number per time point of the nodes. It becomes a column of
    the simulated data, which the nodes and a marginal structural model can read.

    >>> action("treat_above", node("A", "rconst", const="W > theta"), theta=0.5).name
    'treat_above'
    """
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"an action's name must be text; got {name!r}")
    replacements = tuple(nodes) if isinstance(nodes, Iterable) else (nodes,)
    if not replacements or not all(isinstance(each, Node) for each in replacements):
        raise ArgumentError(f"action {name} needs one or more nodes, made by node()")
    return Action(name, replacements, number_vectors(attributes, f"attribute of action {name}"))


def number_vectors(values: Mapping[str, Any], role: str) -> dict[str, tuple[float, ...]]:
    """Named numbers or lists of numbers, each as a tuple."""
    if not isinstance(values, Mapping):
        raise ArgumentError(f"each {role} needs a name, as in a dictionary; got {values!r:.60}")
    return {
        key: tuple(
            checks.number(each, f"{key} ({role})")
            for each in checks.rectangular(value, key).ravel().tolist()
        )
        for key, value in values.items()
    }


def column_name(name: str, time: int | None) -> str:
    return name if time is None else f"{name}_{time}"


def _times(t: Any, name: str) -> tuple[int | None, ...]:
    if t is None:
        return (None,)
    times: dict[int, None] = {}
    for time in t if isinstance(t, Iterable) else [t]:
        time = checks.count(time, f"t of node {name}", minimum=0)
        if time in times or len(times) == MAX_COLUMNS:
            raise ArgumentError(f"t of node {name} must hold up to {MAX_COLUMNS:,} distinct times")
        times[time] = None
    if not times:
        raise ArgumentError(f"t of node {name} is empty")
    return tuple(times)
