"""A structural equation model: nodes in the order they are drawn, with actions and a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, FormulaError, LimitError, PyimplError
from pyimpl.estimates import Displayed
from pyimpl.simulate.equations import Context, Equation, equation
from pyimpl.simulate.nodes import (
    MAX_COLUMNS,
    Action,
    Joint,
    Node,
    column_name,
    node,
    number_vectors,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# By column: the node that defines it, and the time point.
_Slots = dict[str, tuple[Node, int | None]]


@dataclass(frozen=True, eq=False)
class Step:
    """The drawing of one column."""

    column: str
    name: str
    time: int | None
    distr: str | Callable[..., Any]
    parameters: dict[str, Equation]
    efu: Equation | None
    is_attribute: bool
    joint: Joint | None = None

    @property
    def parents(self) -> tuple[str, ...]:
        read = (name for each in self.parameters.values() for name in each.parents)
        return tuple(dict.fromkeys(read))


@contextmanager
def naming(column: str) -> Iterator[None]:
    """Errors inside say which node they belong to."""
    try:
        yield
    except PyimplError as error:
        raise type(error)(f"node {column}: {error}") from None


@dataclass(frozen=True, eq=False, repr=False, init=False)
class DAG(Displayed):
    """Structural equations to simulate from: simcausal's ``set.DAG(DAG.empty() + node(...))``.

    Nodes are drawn by time, then in the order listed. ``latent_v`` names nodes that are left out
    of the data. ``constants`` are numbers or vectors that expressions may read, as they would
    from R's workspace. ``dag + node(...)`` and ``dag + action(...)`` give a new DAG; a node added
    under an existing name and time takes its place.

    In R, ``ifelse(t == 0, 0, L[t-1])`` gives every subject the first subject's ``L``. Here each
    gets their own, unless ``like_r`` is set.

    >>> dag = DAG([node("W", "rnorm"), node("A", "rbern", prob="plogis(W / 2)")])
    >>> dag.parents()
    {'W': (), 'A': ('W',)}
    """

    latent_v: tuple[str, ...]
    constants: Mapping[str, tuple[float, ...]]
    actions: Mapping[str, Action]
    like_r: bool
    target: Any
    _slots: _Slots
    _plans: dict[str | None, tuple[Step, ...]]

    def __init__(
        self,
        nodes: Iterable[Node | list[Node] | Action] = (),
        *,
        latent_v: str | Iterable[str] = (),
        constants: Mapping[str, Any] | None = None,
        like_r: bool = False,
    ) -> None:
        vars(self).update(
            latent_v=(latent_v,) if isinstance(latent_v, str) else tuple(latent_v),
            constants=number_vectors(constants or {}, "constant"),
            like_r=checks.flag(like_r, "like_r"),
            actions={},
            target=None,
            _slots={},
            _plans={},
        )
        for part in nodes if isinstance(nodes, Iterable) else [nodes]:
            self._take(part, may_replace=False)
        if self._slots:
            for name in (None, *self.actions):
                self.steps(name)

    def __add__(self, part: Node | list[Node] | Action) -> DAG:
        # A node may read one that is added later, so the checks wait for the first use.
        grown = self.with_target(self.target)
        vars(grown).update(actions=dict(self.actions), _slots=dict(self._slots), _plans={})
        grown._take(part, may_replace=True)
        if isinstance(part, Action):
            grown.steps(part.name)
        return grown

    def with_target(self, target: Any) -> DAG:
        changed = copy(self)
        vars(changed)["target"] = target
        return changed

    def steps(self, action: str | None = None) -> tuple[Step, ...]:
        """The columns in the order they are drawn, observed or under an action."""
        if action not in self._plans:
            if action is not None and action not in self.actions:
                hint = checks.suggestion(action, self.actions)
                raise ArgumentError(f"the DAG has no action {action!r}{hint}")
            self._plans[action] = self._plan(None if action is None else self.actions[action])
        return self._plans[action]

    def parents(self, action: str | None = None) -> dict[str, tuple[str, ...]]:
        """For each column, those that its equation reads."""
        return {step.column: step.parents for step in self.steps(action)}

    def is_latent(self, step: Step) -> bool:
        return step.name in self.latent_v or step.column in self.latent_v

    def plot(self, action: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the graph. Latent nodes are dashed, and those that ``action`` sets are filled."""
        from pyimpl.plots.dag import plot_dag

        return plot_dag(self, action, ax)

    def _take(self, part: Node | list[Node] | Action, *, may_replace: bool) -> None:
        if isinstance(part, Action):
            if earlier := self.actions.get(part.name):
                attributes = {**earlier.attributes, **part.attributes}
                part = Action(part.name, earlier.nodes + part.nodes, attributes)
            vars(self)["actions"][part.name] = part
            return
        if isinstance(part, list) and all(isinstance(each, Node) for each in part):
            for each in part:
                self._take(each, may_replace=may_replace)
            return
        if not isinstance(part, Node):
            raise ArgumentError(f"a DAG is made of node() and action(); got {part!r:.60}")
        for column, slot in _slots_of([part]).items():
            if column in self._slots and not (may_replace and self._slots[column][1] == slot[1]):
                raise ArgumentError(f"node {column} is defined twice")
            self._slots[column] = _replacing(self._slots.get(column), slot)
        if len(self._slots) > MAX_COLUMNS:
            raise LimitError(f"a DAG may have {MAX_COLUMNS:,} columns")

    def _plan(self, action: Action | None) -> tuple[Step, ...]:
        if not self._slots:
            raise ArgumentError("the DAG has no nodes")
        by_time = sorted(self._slots.items(), key=lambda s: -1 if s[1][1] is None else s[1][1])
        slots = dict(by_time)
        attributes: _Slots = {}
        if action:
            attributes = _attribute_slots(action)
            slots = attributes | self._intervened(slots, action)
        times = _times_by_name(slots)
        if strays := [name for name in self.latent_v if name not in times and name not in slots]:
            raise ArgumentError(
                f"no node is named {strays[0]!r}{checks.suggestion(strays[0], times)}"
            )
        steps: dict[str, Step] = {}
        for column, (source, time) in slots.items():
            context = Context(time, self.constants, times, self.like_r)
            with naming(column):
                is_named = isinstance(source.distr, str)
                parameters = {
                    k: equation(v, context, steps, by_category=is_named and k == "probs")
                    for k, v in source.parameters.items()
                }
                efu = equation(source.efu, context, steps) if source.efu else None
            steps[column] = Step(
                column,
                source.name,
                time,
                source.distr,
                parameters,
                efu,
                column in attributes,
                source.joint,
            )
        _check_order(steps)
        return tuple(steps.values())

    def _intervened(self, slots: _Slots, action: Action) -> _Slots:
        names = {source.name for source, _ in slots.values()}
        if clash := [name for name in action.attributes if name in names or name in slots]:
            raise ArgumentError(f"action {action.name}: the attribute {clash[0]} is a node's name")
        for column, slot in _slots_of(action.nodes).items():
            if column not in slots:
                hint = checks.suggestion(column, slots)
                raise ArgumentError(f"action {action.name}: the DAG has no node {column}{hint}")
            if column in self.latent_v or slot[0].name in self.latent_v:
                raise ArgumentError(f"action {action.name}: node {column} is latent")
            slots[column] = _replacing(slots[column], slot)
        return slots

    def _heading(self) -> str:
        return f"DAG of {len(self._slots)} nodes"

    def _table(self) -> pd.DataFrame:
        rows = [
            (
                column,
                "rmvnorm" if source.joint else getattr(source.distr, "__name__", source.distr),
                ", ".join(
                    f"{k} = {getattr(v, '__name__', v)}" for k, v in source.parameters.items()
                ),
            )
            for column, (source, _) in self._slots.items()
        ]
        return pd.DataFrame(rows, columns=["node", "distribution", "parameters"])

    def _notes(self) -> Sequence[str]:
        listed = {"Latent": self.latent_v, "Actions": self.actions}
        return [f"{title}: {', '.join(names)}" for title, names in listed.items() if names]


def _slots_of(nodes: Iterable[Node]) -> _Slots:
    return {column_name(each.name, time): (each, time) for each in nodes for time in each.times}


def _replacing(old: Any, new: tuple[Node, int | None]) -> tuple[Node, int | None]:
    """A replacement that does not mention the end of follow-up keeps the old node's."""
    return (replace(new[0], efu=old[0].efu), new[1]) if old and new[0].efu is None else new


def _attribute_slots(action: Action) -> _Slots:
    times = sorted({time for each in action.nodes for time in each.times if time is not None})
    nodes = []
    # simcausal puts each attribute in front of the one before.
    for name, values in reversed(list(action.attributes.items())):
        if len(values) != 1 and (len(values) != len(times) or not values):
            raise ArgumentError(
                f"action {action.name}: {name} needs one value, or one for each of "
                f"{len(times)} time points; got {len(values)}"
            )
        when: Sequence[int | None] = [None] if len(values) == 1 else times
        nodes += [node(name, "rconst", t=t, const=v) for t, v in zip(when, values, strict=True)]
    return _slots_of(nodes)


def _times_by_name(slots: _Slots) -> dict[str, list[int | None]]:
    times: dict[str, list[int | None]] = {}
    for source, time in slots.values():
        times.setdefault(source.name, []).append(time)
    for name, when in times.items():
        if None in when and len(when) > 1:
            raise ArgumentError(f"node {name} is defined both with and without time points")
    if "t" in times and any(when != [None] for when in times.values()):
        raise ArgumentError("no node can be named t where others vary over time")
    return times


def _check_order(steps: Mapping[str, Step]) -> None:
    drawn: set[str] = set()
    for column, step in steps.items():
        ending = [name for name in step.efu.parents if name != column] if step.efu else []
        for parent in (*step.parents, *ending):
            if parent not in steps:
                hint = checks.suggestion(parent, steps)
                raise FormulaError(f"node {column} reads {parent}, which is not a node{hint}")
            if parent not in drawn:
                _refuse_cycle(steps)
                raise FormulaError(f"node {column} reads {parent}, which is drawn after it")
        drawn.add(column)


def _refuse_cycle(steps: Mapping[str, Step]) -> None:
    try:
        TopologicalSorter({column: step.parents for column, step in steps.items()}).prepare()
    except CycleError as error:
        raise FormulaError(f"the nodes form a cycle: {' -> '.join(error.args[1])}") from None
