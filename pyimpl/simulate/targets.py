"""True values of causal parameters, from data simulated under a DAG's actions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.evaluate import Scope
from pyimpl.design.syntax import Node, parse, quoted, symbol
from pyimpl.errors import ArgumentError, DataError, FormulaError, UnsupportedError
from pyimpl.estimates import Displayed, frozen
from pyimpl.rng.stream import Seed
from pyimpl.simulate.dag import DAG, Step, naming
from pyimpl.simulate.equations import Context, equation
from pyimpl.simulate.layout import long_frame, wide_frame
from pyimpl.simulate.nodes import column_name, node
from pyimpl.simulate.sampling import Columns, action_names, draw_actions


@dataclass(frozen=True, eq=False)
class _Target:
    """``expression`` combines the actions' means, or with a ``family`` is a model's formula."""

    outcome: str
    steps: tuple[Step, ...]
    expression: Node
    family: str | None = None
    carry_forward: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class TargetValue(Displayed):
    """A causal parameter's value in ``n`` subjects per action. It has Monte Carlo error."""

    description: str
    n: int
    names: tuple[str, ...]
    values: np.ndarray[Any, Any]

    @property
    def res(self) -> pd.Series:
        """The means, contrasts or coefficients, under simcausal's names."""
        return pd.Series(self.values, index=list(self.names))

    def tidy(self) -> pd.DataFrame:
        return pd.DataFrame({"term": list(self.names), "estimate": self.values})

    def _heading(self) -> str:
        return f"{self.description}, from {self.n:,} subjects per action"

    def _table(self) -> pd.DataFrame:
        return self.tidy()


def set_target_e(dag: DAG, outcome: str, *, param: str, t: Any = None) -> DAG:
    """The DAG with a target of counterfactual means: simcausal's ``set.targetE``.

    ``param`` is an action's name, ``"A1 - A0"``, ``"A1 / A0"``, or any R expression in the
    actions' means, such as an odds ratio. An outcome that ends follow-up is carried forward, so
    its mean is the cumulative risk. See ``eval_target`` for an example.
    """
    steps = _outcome_steps(dag, outcome, t)
    if not isinstance(param, str):
        raise ArgumentError(f"param must be text, such as 'A1 - A0'; got {type(param).__name__}")
    expression = symbol(param) if param in dag.actions else parse(param)
    if not expression.symbols:
        raise ArgumentError(f"param must name an action; got {param!r}")
    for name in expression.symbols:
        dag.steps(name)
    return dag.with_target(_Target(outcome, steps, expression))


def set_target_msm(
    dag: DAG,
    outcome: str,
    *,
    formula: str,
    t: Any = None,
    family: str = "quasibinomial",
    hazard: bool | None = None,
) -> DAG:
    """The DAG with a working marginal structural model as target: simcausal's ``set.targetMSM``.

    The target is the coefficients of ``glm(formula)`` on all actions' data in long form.
    ``S(...)`` in the formula holds an expression as a node's would be, such as
    ``S(mean(A[0:t]))``. An outcome that ends follow-up needs ``hazard``: true models the hazard,
    and false carries the outcome forward to model the cumulative risk.
    See ``eval_target`` for an example.
    """
    steps, tree = _outcome_steps(dag, outcome, t), parse(formula)
    if not tree.calls("~") or outcome not in tree.arguments[0].symbols or len(tree.arguments) < 2:
        raise FormulaError(f"the formula must have {outcome} on the left of a ~; got {formula!r}")
    if hazard is not None or any(step.efu for step in steps):
        hazard = checks.flag(hazard, "hazard")
    return dag.with_target(_Target(outcome, steps, tree, family, carry_forward=not hazard))


def eval_target(
    dag: DAG,
    n: int | None = None,
    *,
    data: Mapping[str, Any] | None = None,
    actions: Iterable[str] | None = None,
    rndseed: Seed = None,
    common_random_numbers: bool = False,
    **others: Any,
) -> TargetValue:
    """The value of the DAG's target in ``n`` subjects per action: simcausal's ``eval.target``.

    Means need only one action's data in memory at a time. The options are those of ``sim``.
    In place of ``n``, ``data`` may hold the wide frames that ``sim`` gave for the actions.

    >>> from pyimpl import action
    >>> dag = DAG([node("A", "rbern", prob=0.5), node("Y", "rnorm", mean="3 * A")])
    >>> for dose in (0, 1):
    ...     dag += action(f"A{dose}", node("A", "rconst", const="dose"), dose=dose)
    >>> eval_target(set_target_e(dag, "Y", param="A1 - A0"), 100, rndseed=1).res.round(6).to_dict()
    {'Diff_Y': 3.0}
    >>> model = set_target_msm(dag, "Y", formula="Y ~ dose", family="gaussian")
    >>> eval_target(model, 100, rndseed=1).res.round(4).to_dict()
    {'(Intercept)': 0.1089, 'dose': 3.0}
    """
    checks.no_others("eval_target", others)
    target = getattr(dag, "target", None)
    if target is None:
        raise ArgumentError("the DAG has no target; call set_target_e or set_target_msm first")
    if not isinstance(data, Mapping | None):
        raise ArgumentError(f"data must map actions' names to frames; got {type(data).__name__}")
    names = ([] if actions is None else action_names(actions)) or list(data or dag.actions)
    if target.family is None:
        if absent := [name for name in target.expression.symbols if name not in names]:
            raise ArgumentError(f"the target needs the action {absent[0]}")
        # A seed restarts each action, so the others need not be drawn at all.
        if isinstance(rndseed, int | None):
            names = list(target.expression.symbols)
    if not names:
        raise ArgumentError("the DAG has no actions")
    is_carried = target.carry_forward and any(step.efu for step in target.steps)
    ltcf = target.outcome if is_carried else None
    if data is None:
        n = checks.count(n, "n")
        worlds = draw_actions(dag, n, names, ltcf, rndseed, common_random_numbers)
    elif n is not None or rndseed is not None or common_random_numbers:
        raise ArgumentError("data takes the place of n, rndseed and common_random_numbers")
    else:
        given = {name: _given_world(dag, data, name, ltcf) for name in names}
        n = min(len(columns[target.steps[0].column]) for columns in given.values())
        worlds = iter(given.items())
    values = _means(target, worlds) if target.family is None else _coefficients(dag, target, worlds)
    description = f"Target {target.expression.text}"
    return TargetValue(description, int(n), tuple(values), frozen(list(values.values())))


def _given_world(dag: DAG, data: Mapping[str, Any], action: str, ltcf: str | None) -> Columns:
    if action not in data:
        raise ArgumentError(f"data has no frame for the action {action}")
    frame = frames.as_frame(data[action])
    steps = [step for step in dag.steps(action) if not dag.is_latent(step)]
    columns = {
        each.column: frames.numeric(each.column, "data", frame, missing=True) for each in steps
    }
    if any(np.isnan(columns[each.column]).any() for each in steps if each.name == ltcf):
        raise UnsupportedError(f"{ltcf} has gaps in data; simulate with ltcf={ltcf!r}")
    return columns


def _outcome_steps(dag: DAG, outcome: str, t: Any) -> tuple[Step, ...]:
    if not isinstance(dag, DAG):
        raise ArgumentError(f"dag must be a DAG; got {type(dag).__name__}")
    steps = {step.column: step for step in dag.steps()}
    wanted = [column_name(outcome, time) for time in node(outcome, "rnorm", t=t).times]
    if absent := [column for column in wanted if column not in steps]:
        raise ArgumentError(f"the DAG has no node {absent[0]}{checks.suggestion(absent[0], steps)}")
    return tuple(steps[column] for column in wanted)


def _refuse_censored(values: Any, outcome: str, action: str) -> None:
    if np.isnan(values).any():
        raise DataError(
            f"under action {action}, follow-up ends before {outcome} for some subjects, so it is "
            "missing; the action must also set the censoring nodes to 0"
        )


def _means(target: _Target, worlds: Iterator[tuple[str, Columns]]) -> dict[str, float]:
    means, tree = {}, target.expression
    for name, data in worlds:
        means[name] = np.array([data[step.column].mean() for step in target.steps])
        data.clear()
        if name in tree.symbols:
            _refuse_censored(means[name], target.outcome, name)
    is_plain = all(argument.kind == "name" for argument in tree.arguments)
    kinds = {"Mean": tree.kind == "name", "Ratio": tree.calls("/"), "Diff": tree.tags == ("+", "-")}
    kind = next((kind for kind, holds in kinds.items() if holds and is_plain), "Value")
    values = Scope(means.__getitem__).evaluate(tree)
    return {f"{kind}_{step.column}": v for step, v in zip(target.steps, values, strict=True)}


def _coefficients(
    dag: DAG, target: _Target, worlds: Iterator[tuple[str, Columns]]
) -> dict[str, float]:
    from pyimpl.models.glm import glm

    summaries = {each.text: each for each in target.expression.walk() if each.calls("S")}
    times = [step.time for step in target.steps]
    parts = []
    for name, data in worlds:
        steps = [step for step in dag.steps(name) if not dag.is_latent(step)]
        frame = wide_frame(data, steps) if times == [None] else long_frame(data, steps)
        frame = frame if times == [None] else frame[frame["t"].isin(times)].copy()
        _refuse_censored(frame[target.outcome].to_numpy(), target.outcome, name)
        for text, call in summaries.items():
            frame[text] = _summary(call, dag, steps, data, frame, times)
        parts.append(frame)
    formula = target.expression.text
    for text in summaries:
        formula = formula.replace(text, quoted(text))
    fit = glm(formula, pd.concat(parts, ignore_index=True), family=str(target.family)).estimates
    labels = list(fit.names)
    for text in summaries:
        labels = [label.replace(quoted(text), text) for label in labels]
    return dict(zip(labels, fit.estimate, strict=True))


def _summary(
    call: Node,
    dag: DAG,
    steps: Sequence[Step],
    data: Columns,
    frame: pd.DataFrame,
    times: list[Any],
) -> Any:
    """An ``S(...)`` term on each row of the frame."""
    known: dict[str, list[int | None]] = {}
    for step in steps:
        known.setdefault(step.name, []).append(step.time)
    values, subjects = np.empty(len(frame)), frame["ID"].to_numpy() - 1
    for time in times:
        rows = slice(None) if time is None else frame["t"].to_numpy() == time
        with naming(call.text):
            found = equation(
                call.text.removeprefix("S"), Context(time, dag.constants, known, dag.like_r), data
            )
            if absent := [name for name in found.parents if name not in data]:
                raise FormulaError(f"{absent[0]} is not a node{checks.suggestion(absent[0], data)}")
            value = found.reader(data, len(frame))(subjects[rows])
            if value.ndim > 1:
                raise FormulaError("it needs one value per subject")
        values[rows] = value
    return values
