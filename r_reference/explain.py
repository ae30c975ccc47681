"""Why a pair differs: the first stage that diverges, and R's own spread beside the gap."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from r_reference import recordings
from r_reference.bridge import RSession
from r_reference.compare import compare_outcomes, matches
from r_reference.errors import UsageError
from r_reference.pairs import Case, Outcome, Pair, Values
from r_reference.results import Comparison, Verdict
from r_reference.sides import judge, r_versions, run_r
from r_reference.suites import Suite
from r_reference.tolerances import Exact

STAGES: Mapping[str, Sequence[str]] = {
    "design": ["design*", "model_matrix", "x", "columns", "terms", "rows"],
    "coefficients": ["coef*", "beta*", "params"],
    "covariance": ["cov*", "vcov*"],
    "estimate": ["*"],
}
_SEED_NAMES = ("seed", "rndseed")


@dataclass(frozen=True)
class Gap:
    """One differing output. ``spread`` is R's largest absolute change, by what was varied."""

    stage: str
    comparison: Comparison
    spread: Mapping[str, float]

    @property
    def reading(self) -> str:
        if self.comparison.mismatch:
            return "not noise: the outputs do not line up"
        if self.spread.get("row orders", 0) >= self.comparison.absolute:
            return "noise: R moves as far when its rows are reordered"
        if self.spread.get("seeds", 0) >= self.comparison.absolute:
            return "within R's spread over seeds: noise, unless the port must match seed for seed"
        return (
            "not noise: larger than R's own spread"
            if self.spread
            else "R's spread is not measured: no rows or seed to vary"
        )


@dataclass(frozen=True)
class Explanation:
    """``gaps`` come in the order of their stages."""

    case: str
    agreeing_stages: Sequence[str]
    gaps: Sequence[Gap]


def explain(
    suite: Suite,
    pair: Pair,
    session: RSession,
    *,
    case: Case | str | None = None,
    repeats: int = 10,
) -> Explanation | None:
    """Explain a case, by default the first that differs from R now. None if there is no gap."""
    r_versions(session, pair)
    found = []
    for each in [case] if isinstance(case, Case) else _cases(suite, pair, case):
        reference = run_r(session, pair, suite.resolve(each.inputs))
        comparisons = judge(suite, pair, each, reference)
        verdicts = {comparison.verdict for comparison in comparisons}
        if verdicts != {Verdict.AGREES}:
            found.append((each, reference, comparisons))
        if Verdict.DIFFERS in verdicts:
            del found[:-1]  # An unexplained difference comes before known ones.
            break
    if not found:
        return None
    chosen, reference, comparisons = found[0]
    spread = _spread(pair, suite.resolve(chosen.inputs), reference, session, repeats)
    stages = {**(pair.stages or STAGES), "other outputs": ["*"]}
    by_stage: dict[str, list[Comparison]] = {stage: [] for stage in stages}
    for c in comparisons:
        by_stage[
            next(s for s, names in stages.items() if any(matches(c.output, n) for n in names))
        ].append(c)
    gaps = [
        Gap(stage, c, {varied: moves.get(c.output, 0.0) for varied, moves in spread.items()})
        for stage, members in by_stage.items()
        for c in members
        if c.verdict is not Verdict.AGREES
    ]
    earlier = list(stages)[: list(stages).index(gaps[0].stage)]
    return Explanation(chosen.id, [stage for stage in earlier if by_stage[stage]], gaps)


def _cases(suite: Suite, pair: Pair, wanted: str | None) -> list[Case]:
    path = suite.recording_path(pair)
    recorded = [case for case, _ in recordings.load(path).cases] if path.exists() else []
    by_id = {case.id: case for case in [*recorded, *pair.named_cases()]}
    if not by_id or (wanted is not None and wanted not in by_id):
        raise UsageError(f"{pair.name} has no such case; its cases are {list(by_id)}")
    return list(by_id.values()) if wanted is None else [by_id[wanted]]


def _spread(
    pair: Pair, inputs: Values, reference: Outcome, session: RSession, repeats: int
) -> dict[str, dict[str, float]]:
    exact = replace(pair, tolerances=Exact())
    spread: dict[str, dict[str, float]] = {}
    for varied, changed, restore in _variations(inputs, repeats):
        outcome = run_r(session, pair, changed)
        outcome = replace(outcome, values=restore(outcome.values))
        moves = spread.setdefault(varied, {})
        for c in compare_outcomes(exact, "", outcome, reference, port_is_r=True):
            moves[c.output] = max(moves.get(c.output, 0.0), c.absolute)
    return spread


def _variations(inputs: Values, repeats: int) -> Iterator[tuple[str, Values, Callable[[Any], Any]]]:
    """Changed inputs, each with what puts R's row-wise outputs back in the first order."""
    random = np.random.RandomState(0)
    rows = max(map(_row_count, inputs.values()), default=0)
    for _ in range(repeats if rows > 1 else 0):
        order = random.permutation(rows)
        yield "row orders", _reordered(inputs, order), partial(_reordered, order=np.argsort(order))
    seeds = [name for name in _SEED_NAMES if isinstance(inputs.get(name), int)]
    for _ in range(repeats if seeds else 0):
        yield "seeds", {**inputs, **dict.fromkeys(seeds, random.randint(2**31 - 1))}, lambda x: x


def _row_count(value: Any) -> int:
    """Rows are counted where they are positions; a named vector's elements are not rows."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return len(value) if isinstance(value, pd.DataFrame) or _is_numbered(value) else 0
    return (
        len(value) if isinstance(value, list | np.ndarray) and getattr(value, "shape", True) else 0
    )


def _is_numbered(value: pd.Series | pd.DataFrame) -> bool:
    return all(str(label).isdigit() for label in value.index)


def _reordered(value: Any, order: np.ndarray) -> Any:
    if isinstance(value, Mapping):
        return {name: _reordered(part, order) for name, part in value.items()}
    if _row_count(value) != len(order):
        return value
    if isinstance(value, pd.Series | pd.DataFrame):
        moved = value.iloc[order]
        return moved.set_axis(value.index) if _is_numbered(value) else moved
    return value[order] if isinstance(value, np.ndarray) else [value[at] for at in order]
