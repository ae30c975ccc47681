"""Benchmarks as tables for the terminal."""

from __future__ import annotations

from collections.abc import Sequence

from r_reference.bench.timings import Growth, Timing, Wait
from r_reference.report.terminal import console, grid

_MET = {True: "yes", False: "no", None: ""}


def show_timings(timings: Sequence[Timing]) -> None:
    out = console()
    headings = ["benchmark", ">size", ">R s", ">port s", ">R MB", ">port MB", ">ratio", ">target"]
    out.print(grid([*headings, "fastest peer", "met"], map(_timing_row, timings)))
    for timing in timings:
        place = timing.name if timing.size is None else f"{timing.name} at {timing.size:,}"
        for line in filter(None, [timing.problem, *timing.notes]):
            out.print(f"{place}: {line}")


def show_growth(growths: Sequence[Growth]) -> None:
    headings = ["benchmark", ">size", ">port s", ">time at 10x", ">memory at 10x", "met"]
    rows = (
        [g.name, f"{g.size:,}", f"{g.seconds:.4g}", f"{g.time:.1f}", f"{g.memory:.1f}", _MET[g.met]]
        for g in growths
    )
    console().print(grid(headings, rows))


def show_waits(waits: Sequence[Wait]) -> None:
    console().print(grid(["job", ">wall s"], ([w.name, f"{w.seconds:.3g}"] for w in waits)))


def _timing_row(timing: Timing) -> list[object]:
    def shown(number: float | None, spec: str, unit: float = 1) -> str:
        return "-" if number is None else format(number / unit, spec)

    peer, absent = timing.fastest_peer, timing.peers_not_run
    return [
        timing.name,
        shown(timing.size, ",.0f"),
        shown(timing.r_seconds, ".4g"),
        shown(timing.python_seconds, ".4g"),
        shown(timing.r_peak_bytes, ".1f", 1e6),
        shown(timing.python_peak_bytes, ".1f", 1e6),
        shown(timing.ratio, ".1f"),
        shown(timing.target, "g"),
        f"{peer[1]:.1f}x {peer[0]}" if peer else "",
        _MET[timing.met] + (", but a peer did not run" if timing.met and absent else ""),
    ]
