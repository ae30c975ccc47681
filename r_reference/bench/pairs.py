"""Time a port beside R and its peers, after checking that all give the same answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from r_reference.bench.clocks import RCall, one_quiet_thread, python_peak_bytes, python_seconds
from r_reference.bench.timings import GROWTH_FACTOR, Growth, Timing
from r_reference.bridge import RSession
from r_reference.compare import compare_values
from r_reference.errors import ParityError
from r_reference.pairs import Benchmark, Case, Pair, RFunction, Values
from r_reference.results import Verdict, any_evidence
from r_reference.sides import judge, r_versions, run_port
from r_reference.suites import Suite

# A peer need only be right, not repeat R's rounding.
_PEER_DIGITS = 4
# Below this, a peak is the interpreter's bookkeeping and says nothing about growth.
_NOTABLE_BYTES = 100_000


class AnswersDifferError(ParityError):
    """There is no use in timing a wrong answer."""


def benchmarks_of(suite: Suite, pair: Pair) -> Sequence[Benchmark]:
    """A pair that declares no benchmark is timed on its longest case that the port answers.

    That has no target, since the sides of a case may compute more than a user's call does.
    """
    if pair.benchmarks:
        return pair.benchmarks
    cases = [Case(case.id, suite.resolve(case.inputs)) for case in pair.named_cases()]
    cases.sort(key=_length, reverse=True)
    longest = next((c for c in cases if run_port(pair.python, c.inputs).error is None), None)
    if longest is None:
        return []
    return [Benchmark(lambda _: longest.inputs, [_length(longest)], label=f"case {longest.id}")]


def label(pair: Pair, benchmark: Benchmark) -> str:
    return f"{pair.name} {benchmark.label}".strip()


def time_pair(
    suite: Suite, pair: Pair, benchmark: Benchmark, size: int, session: RSession, patience: float
) -> Timing:
    """Time one size. No side is repeated once it has taken ``patience`` seconds in all."""
    port = benchmark.python or pair.python
    checked = replace(
        pair,
        python=lambda **inputs: port(**benchmark.prepare(inputs)),
        r=benchmark.r or pair.r_function,
    )
    r_size = min(size, benchmark.r_size or size)
    scale = size / r_size
    notes = [] if r_size == size else [f"R ran {r_size} of {size}, and its time is scaled"]
    peers, absent = {}, []
    with one_quiet_thread():
        in_r = agreeing_call(suite, checked, benchmark.inputs(r_size), session)
        r_seconds = in_r.seconds(patience)
        call = _port_call(suite, pair, benchmark, size, in_r.inputs if r_size == size else None)
        seconds = python_seconds(call, patience)
        for name, peer in benchmark.peers.items():
            try:
                peers[name] = _peer_seconds(peer, pair, in_r, patience) * scale
            except AnswersDifferError as error:
                notes.append(f"peer {name} is left out: {error}")
            except ParityError as error:
                notes.append(f"peer {name} did not run: {error}")
                absent.append(name)
        large = size >= benchmark.sizes[-1]
        target = benchmark.target if large else Benchmark.DEFAULT_TARGET
        r_fits = large and r_size == size and r_seconds < patience
        return Timing(
            label(pair, benchmark),
            size,
            target if pair.benchmarks else None,
            python_seconds=seconds,
            r_seconds=r_seconds * scale,
            python_peak_bytes=python_peak_bytes(call) if large and seconds < patience else None,
            r_peak_bytes=in_r.peak_bytes() if r_fits else None,
            peer_seconds=peers,
            peers_not_run=absent,
            notes=notes,
        )


def measure_growth(
    suite: Suite, pair: Pair, benchmark: Benchmark, size: int, patience: float
) -> Growth:
    """The port alone, since R may not fit or finish at ten times the size."""

    def measured(at: int) -> tuple[float, int]:
        call = _port_call(suite, pair, benchmark, at)
        return python_seconds(call, patience), max(python_peak_bytes(call), _NOTABLE_BYTES)

    with one_quiet_thread():
        _port_call(suite, pair, benchmark, benchmark.sizes[0])()  # Compiling is not growth.
        seconds, peak = measured(size)
        grown_seconds, grown_peak = measured(size * GROWTH_FACTOR)
    return Growth(label(pair, benchmark), size, seconds, grown_seconds / seconds, grown_peak / peak)


def agreeing_call(suite: Suite, pair: Pair, inputs: Values, session: RSession) -> RCall:
    """R's call on these inputs, once the port has given the same answer."""
    r_versions(session, pair)
    in_r = RCall(session, pair.r_function, suite.resolve(inputs), pair.packages)
    comparisons = judge(suite, pair, Case("benchmark", in_r.inputs), in_r.outcome)
    for found in comparisons:
        if found.verdict is Verdict.DIFFERS:
            raise AnswersDifferError(f"{found.output} differs: {found.describe()}")
    if not any_evidence(comparisons):
        raise AnswersDifferError("no value was compared")
    return in_r


def _port_call(
    suite: Suite, pair: Pair, benchmark: Benchmark, size: int, built: Values | None = None
) -> Callable[[], object]:
    inputs = suite.resolve(benchmark.inputs(size)) if built is None else built
    return partial(benchmark.python or pair.python, **benchmark.prepare(inputs))


def _peer_seconds(
    peer: Callable[..., Any] | RFunction, pair: Pair, in_r: RCall, patience: float
) -> float:
    if isinstance(peer, RFunction):
        peer_in_r = replace(in_r, function=peer)
        outcome, seconds = peer_in_r.outcome, peer_in_r.seconds
    else:
        outcome = run_port(peer, in_r.inputs)
        seconds = partial(python_seconds, partial(peer, **in_r.inputs))
    if outcome.error is not None:
        raise ParityError(outcome.error)
    reference = in_r.outcome.values
    shared = {name: value for name, value in reference.items() if name in outcome.values}
    if not shared:
        raise ParityError("it gives none of R's outputs")
    for found in compare_values(
        outcome.values, shared, pair.tolerance_by_output, context=reference
    ):
        if found.verdict is Verdict.DIFFERS and (found.digits or 0) < _PEER_DIGITS:
            raise AnswersDifferError(f"{found.output} differs: {found.describe()}")
    return seconds(patience)


def _length(case: Case) -> int:
    shapes = [getattr(value, "shape", ()) for value in case.inputs.values()]
    return max((shape[0] for shape in shapes if shape), default=1)
