"""Draw a DAG's columns, node by node, on R's random stream."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.values import MAX_CELLS
from pyimpl.errors import ArgumentError, DataWarning, LimitError
from pyimpl.rng.stream import RStream, Seed, as_stream
from pyimpl.simulate.dag import DAG, Step, naming
from pyimpl.simulate.distributions import DISTRIBUTIONS, SUM_TOLERANCE
from pyimpl.simulate.equations import Data, Expression, Reader, Rows
from pyimpl.simulate.layout import long_frame, wide_frame
from pyimpl.simulate.nodes import column_name

# Parameters are worked out for this many rows at a time, which keeps them in the processor's cache.
_BLOCK = 16_000
_SEEDS = 2**31 - 1

Columns = dict[str, NDArray[Any]]
Followed = NDArray[np.intp] | None


def sim(
    dag: DAG,
    n: int,
    *,
    actions: str | Iterable[str] | None = None,
    wide: bool = True,
    ltcf: str | None = None,
    rndseed: Seed = None,
    common_random_numbers: bool = False,
    **others: Any,
) -> Any:
    """Simulate ``n`` subjects: the data of ``simcausal::sim(dag, n = n, rndseed = rndseed)``.

    Returns a frame; with ``actions``, a dictionary of frames by action.

    Args:
        wide: One row per subject, or if false one per subject and time while followed.
        ltcf: A node that ends follow-up. After it is 1, the last values are carried forward.
        rndseed: An integer restarts the stream for each action, as in R; an ``RStream`` goes on.
        common_random_numbers: Give each subject the same uniform for each node under every
            action, so that rows are true counterfactuals. These are not R's draws: there a node
            set to 0 or 1 draws nothing, which shifts the numbers of all later nodes.

    Source: Sofrygin, van der Laan and Neugebauer (2017), "simcausal R package".

    >>> from pyimpl import node
    >>> dag = DAG([node("W", "rnorm"), node("A", "rbern", prob="plogis(W / 2)")])
    >>> sim(dag, n=2, rndseed=1).round(4).to_dict("list")
    {'ID': [1, 2], 'W': [-0.6265, 0.1836], 'A': [0, 0]}
    """
    checks.no_others("sim", others)
    shape = wide_frame if checks.flag(wide, "wide") else long_frame
    names: Sequence[Any] = [None] if actions is None else action_names(actions)
    drawn = {
        name: shape(columns, [step for step in dag.steps(name) if not dag.is_latent(step)])
        for name, columns in draw_actions(dag, n, names, ltcf, rndseed, common_random_numbers)
    }
    return drawn[None] if actions is None else drawn


def action_names(actions: Any) -> list[str]:
    """One action's name, or several, as a list."""
    names = list(actions) if np.iterable(actions) and not isinstance(actions, str) else [actions]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"actions must be names of the DAG's actions; got {actions!r:.60}")
    return names


def draw_actions(
    dag: DAG, n: int, actions: Sequence[Any], ltcf: str | None, rndseed: Seed, common: bool
) -> Iterator[tuple[Any, Columns]]:
    """Every column, latent ones too, under each action in turn; None is the observed world."""
    if not isinstance(dag, DAG):
        raise ArgumentError(f"dag must be a DAG; got {type(dag).__name__}")
    n = checks.count(n, "n")
    plans = {name: dag.steps(name) for name in actions}
    if n * max(map(len, plans.values()), default=0) > MAX_CELLS:
        raise LimitError(f"simulated data may have {MAX_CELLS:,} cells; lower n")
    enders = dict.fromkeys(step.name for steps in plans.values() for step in steps if step.efu)
    if ltcf is not None and ltcf not in enders:
        hint = checks.suggestion(ltcf, enders)
        raise ArgumentError(f"ltcf must name a node that ends follow-up; got {ltcf!r}{hint}")
    seeds = {}
    if checks.flag(common, "common_random_numbers"):
        columns = [step.column for step in dag.steps()]
        seeds = dict(zip(columns, as_stream(rndseed).sample(_SEEDS, len(columns)), strict=True))
    for name, steps in plans.items():
        yield name, _draw_all(steps, n, ltcf, as_stream(rndseed), seeds)


def _draw_all(
    steps: Sequence[Step], n: int, ltcf: str | None, stream: RStream, seeds: Mapping[str, int]
) -> Columns:
    data: Columns = {}
    followed: Followed = None
    carried = np.empty(0, dtype=np.intp)
    noises: Columns = {}
    for step in steps:
        with naming(step.column):
            common = step.column in seeds
            values = _draw(
                step, data, n, followed, RStream(seeds[step.column]) if common else stream, common
            )
            if followed is not None:
                drawn, values = values, np.full(n, np.nan)
                values[followed] = drawn
            if step.joint:
                group, loadings = column_name(step.joint.group, step.time), step.joint.loadings
                if group not in noises:
                    source, rows = (RStream(seeds[group]), None) if common else (stream, followed)
                    noises[group] = _shared_noise(source, n, rows, len(loadings))
                values = values + noises[group] @ loadings
            before = column_name(step.name, (step.time or 0) - 1)
            if len(carried) and before in data:
                values[carried] = data[before][carried]
            data[step.column] = values
            if step.efu:
                rows = np.arange(n) if followed is None else followed
                ends = (values[rows] == 1) & (step.efu.reader(data, n)(rows) == 1)
                followed = rows[~ends]
                carried = np.append(carried, rows[ends]) if step.name == ltcf else carried
    return data


def _draw(
    step: Step, data: Data, n: int, followed: Followed, stream: RStream, invert: bool
) -> NDArray[Any]:
    """A node's values for the subjects still followed."""
    size = n if followed is None else len(followed)
    if not size:
        return np.empty(0)
    readers = {key: each.reader(data, n) for key, each in step.parameters.items()}
    if callable(step.distr):
        return _draw_own(step, readers, stream, n, followed)
    distribution = DISTRIBUTIONS[step.distr]
    uniforms = stream.runif(n) if invert else None
    fixed = {
        k: readers.pop(k)(slice(0, n))
        for k, v in step.parameters.items()
        if isinstance(v, Expression) and not v.parents
    }
    out = np.empty(0)
    has_excess = False
    for start in range(0, size, _BLOCK):
        stop = min(start + _BLOCK, size)
        rows: Rows = slice(start, stop) if followed is None else followed[start:stop]
        parameters = fixed | {key: read(rows) for key, read in readers.items()}
        has_excess |= _check_shapes(parameters)
        if uniforms is None:
            block = distribution.draw(stream, stop - start, **parameters)
        else:
            block = _inverted(step, uniforms[rows], parameters)
        # A logical constant turns into numbers at the first block with a missing value.
        out = (
            out.astype(np.result_type(out, block), copy=False)
            if start
            else np.empty(size, block.dtype)
        )
        out[start:stop] = block
    if has_excess:
        message = f"node {step.column}: probabilities that add up to more than 1 were scaled down"
        warnings.warn(message, DataWarning, stacklevel=5)
    return out


def _shared_noise(stream: RStream, n: int, followed: Followed, width: int) -> NDArray[Any]:
    """Standard normals, subject after subject."""
    noise = np.full((n, width), np.nan)
    rows = np.arange(n) if followed is None else followed
    noise[rows] = stream.rnorm(len(rows) * width).reshape(-1, width)
    return noise


def _check_shapes(parameters: Columns) -> bool:
    """Only ``probs`` has columns. Returns whether they add up to more than one."""
    for key, value in parameters.items():
        if value.ndim > 1 + (key == "probs"):
            raise ArgumentError(f"{key} needs one value per subject; got {value.shape[1]} columns")
    probs = parameters.get("probs")
    if probs is None or probs.ndim == 1 or not np.isfinite(probs).all():
        return False
    return bool(probs.sum(axis=1).max() > 1 + SUM_TOLERANCE)


def _inverted(step: Step, uniforms: NDArray[Any], parameters: Columns) -> NDArray[Any]:
    if step.distr == "rconst":
        return DISTRIBUTIONS["rconst"].invert(uniforms, **parameters)
    floats = {key: value.astype(np.float64, copy=False) for key, value in parameters.items()}
    with np.errstate(all="ignore"):
        values = DISTRIBUTIONS[str(step.distr)].invert(uniforms, **floats)
    if not np.isfinite(values).all():
        raise ArgumentError(f"a parameter of {step.distr} is missing or outside its range")
    return values


def _draw_own(
    step: Step, readers: Mapping[str, Reader], stream: RStream, n: int, followed: Followed
) -> NDArray[Any]:
    """A user's distribution gets one call, with a value of each parameter for every subject."""
    size = n if followed is None else len(followed)
    values = {k: read(slice(0, n) if followed is None else followed) for k, read in readers.items()}
    parameters = {k: np.broadcast_to(v, (size, *v.shape[1:])) for k, v in values.items()}
    drawn = step.distr(stream, size, **parameters)  # type: ignore[operator]
    drawn = checks.rectangular(drawn, "what its distribution returns").copy()
    if drawn.shape != (size,) or not frames.holds_numbers(drawn):
        raise ArgumentError(
            f"its distribution must return {size} numbers; got {drawn.dtype} of shape {drawn.shape}"
        )
    return drawn if drawn.dtype.kind in "bi" else frames.as_floats(drawn)
