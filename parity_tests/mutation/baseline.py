"""What the unmutated code does on each pair: where it runs, for how long, and what it returns."""

from __future__ import annotations

import importlib
import pickle
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any

from parity_tests.mutation import ROOT
from parity_tests.mutation.dependents import Definition
from parity_tests.mutation.isolation import forget_pyimpl, in_child, watch_cache
from r_reference import recordings
from r_reference.fuzz import for_examples
from r_reference.pairs import Case, Pair
from r_reference.sides import run_port
from r_reference.suites import Suite, select
from r_reference.verify import verify

# ``record`` draws with seed 0, so these examples are new.
_EXAMPLE_SEED = 1
_EXAMPLE_SECONDS = 0.5


class BaselineError(Exception):
    """Nothing can be measured, since the unmutated code fails."""


@dataclass
class Reach:
    """The lines of pyimpl that ran, by file, and the kernels that Python called."""

    lines: dict[str, set[int]] = field(default_factory=dict)
    kernels: set[Definition] = field(default_factory=set)


@dataclass(frozen=True)
class PairRun:
    """``answers`` holds pickled cases with the port's outcomes: recorded ones, then examples."""

    name: str
    seconds: float
    verified: Reach
    explored: Reach
    answers: bytes


@dataclass(frozen=True)
class Baseline:
    imported: Reach
    pairs: list[PairRun]


def load_suite() -> Suite:
    return importlib.import_module("r_reference.suite").SUITE


def survey(patterns: Sequence[str], examples: int) -> Baseline:
    """Run each pair in a process of its own, so that no cached value hides what it needs."""
    messages, code = in_child(partial(_survey, patterns, examples))
    if code or isinstance(messages[-1], str):
        raise BaselineError(f"verify fails without any mutant: {code or messages[-1]}")
    return Baseline(messages[0], messages[1:])


def _survey(patterns: Sequence[str], examples: int) -> Iterator[Reach | PairRun | str]:
    forget_pyimpl()
    with _traced() as imported:
        suite = load_suite()
    yield imported
    for _, pair in select([suite], Pair, patterns):
        messages, code = in_child(partial(_run, suite, pair, examples))
        run = f"{pair.name} ends with exit code {code}" if code else messages[0]
        yield run
        if isinstance(run, str):
            return


def _run(suite: Suite, pair: Pair, examples: int) -> Iterator[PairRun | str]:
    with _traced() as verified:
        check = verify(suite, pair)
    if not check.passed:
        yield f"{pair.name}: {check.problems()[0]}"
        return
    started = time.process_time()
    cases = [case for case, _ in recordings.load(suite.recording_path(pair)).cases]
    answers = [(case, run_port(pair.python, suite.resolve(case.inputs))) for case in cases]
    seconds = time.process_time() - started
    drawn: list[Any] = []
    if pair.strategy is not None and examples:
        for_examples(pair, drawn.append, examples, _EXAMPLE_SEED)
    with _traced() as explored:
        stop = time.process_time() + _EXAMPLE_SECONDS
        for number, inputs in enumerate(reversed(drawn), 1):
            if time.process_time() > stop:
                break
            case = Case(f"unrecorded-{number}", inputs)
            answers.append((case, run_port(pair.python, suite.resolve(inputs))))
    yield PairRun(pair.name, seconds, verified, explored, pickle.dumps(answers))


@contextmanager
def _traced() -> Iterator[Reach]:
    reach, package = Reach(), str(ROOT / "pyimpl")

    def on_call(frame: FrameType, *_: Any) -> Any:
        if not frame.f_code.co_filename.startswith(package):
            return None
        lines = reach.lines.setdefault("pyimpl" + frame.f_code.co_filename[len(package) :], set())

        def on_line(frame: FrameType, kind: str, _: Any) -> Any:
            if kind == "line":
                lines.add(frame.f_lineno)
            return on_line

        return on_line

    def note(kernel: Definition) -> bool:
        reach.kernels.add(kernel)
        return True

    cache_class = watch_cache(note)
    sys.settrace(on_call)
    threading.settrace(on_call)
    try:
        yield reach
    finally:
        sys.settrace(None)
        threading.settrace(None)
        del cache_class.load_overload
