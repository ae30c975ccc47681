"""The Monte Carlo engine and its performance measures, against a loop in R."""

from __future__ import annotations

import math
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Pair
from r_reference.pairs import Values
from r_reference.suite.common import tool

_TRUTH = {"mean": 0.3, "ratio": 1.09, "median": 0.25, "first": 0.35}


def _draw(stream: Any) -> Any:
    return stream.rnorm(6, 0.3)


def _analyse(x: Any) -> Values:
    """Every form of term, and every way to fail."""
    if x[0] > 1.8:
        raise pi.errors.DataError("an unlucky sample")
    n = len(x)

    def ratio() -> Any:
        if x[1] <= -0.5:
            raise pi.errors.FitError("an unlucky fit")
        return pi.Estimates(["ratio"], [math.log(x @ x / n)], [[2 / n]], scale="log")

    return {
        "mean": pi.Estimates(
            ["b"], [x.mean()], [[x.var(ddof=1) / n]], df=n - 1, bounds=(-0.75, 1.25)
        ),
        "ratio": ratio,
        "median": np.median(x) if x[2] < 1.5 else math.inf,
        "first": (x[0], 1.0) if x[3] > 0 else x[0],
    }


def _study(replicates: int, seed: int, streams: str, resumed: int = 0, **summary: Any) -> Values:
    """With ``resumed``, so many replicates come from an earlier run's checkpoint."""

    def run(count: int, **options: Any) -> Any:
        if streams == "one":
            return pi.monte_carlo(_analyse, count, draw=_draw, seed=seed, **options)
        seeds = range(seed + 1, seed + count + 1) if streams == "listed" else seed
        return pi.monte_carlo(lambda stream: _analyse(_draw(stream)), count, seed=seeds, **options)

    if resumed:
        with tempfile.TemporaryDirectory() as folder:
            saved = partial(run, checkpoint=Path(folder) / "study.zip")
            saved(resumed)
            found = saved(replicates)
    else:
        found = run(replicates)
    rows = found.to_frame(**{name: summary[name] for name in summary.keys() & {"level"}})
    return {
        "performance": found.performance(**summary).to_numpy(float),
        "rows": rows.drop(columns="term").to_numpy(float),
        "failures": len(found.failures),
    }


def _call(replicates: int, seed: int = 1, streams: str = "one", **options: Any) -> Values:
    return {"replicates": replicates, "seed": seed, "streams": streams, "truth": _TRUTH, **options}


PAIRS = [
    Pair(
        "monte-carlo/performance",
        _study,
        tool("simulation_study", "monte_carlo.R"),
        Close(1e-10, 1e-13, reason="the same draws, summed in another order"),
        cases={
            "defaults": _call(60),
            "own-streams-resumed": _call(30, 2, "own", resumed=7, level=0.6, log=True),
            "listed-seeds": _call(30, 3, "listed", level=0.8, null=0.9),
            "one-stream-resumed": _call(30, 4, resumed=20),
        },
        strategy=st.builds(
            _call,
            st.integers(30, 50),
            st.integers(0, 10**6),
            st.sampled_from(["one", "own", "listed"]),
            level=st.sampled_from([0.5, 0.9]),
            log=st.booleans(),
        ),
        recorded_examples=0,
        r_call="set.seed(1); colMeans(t(replicate(1000, analyse(draw()))) - truth)",
        python_call="pi.monte_carlo(analyse, 1000, draw=draw, seed=1).performance(truth)",
    )
]
