"""Visits, doses, a covariate and recurrent outcomes that drive one another in continuous time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.design.tables import table
from pyimpl.errors import ArgumentError, LimitError
from pyimpl.estimates import Floats
from pyimpl.rng.stream import Seed, as_stream
from pyimpl.simulate.visits import COLUMNS, follow

MAX_ROWS = 100_000_000
_BLOCK_ROWS = 250_000


def simulate_point_process(
    n: int,
    *,
    eta: Sequence[float] = (-3.0, 1.0, 0.5, 0.5),
    phi0: Sequence[float] = (0.0, 0.0),
    phi1: Sequence[float] = (1.0, 1.0),
    zeta: Sequence[float] = (-1.0, 0.1, 0.1),
    theta: Sequence[float] = (0.0, -0.25, -0.5, 1.0),
    tau: float = 6.0,
    latency: float = 0.0,
    max_visits: int = 100,
    seed: Seed = None,
) -> pd.DataFrame:
    """Simulate the counting-process rows of ``n`` subjects, who start with x = 0 on dose 0.

    This is section 3.1 of "Continuous-Time Causal Inference With Marked Point Process Weights",
    and the defaults are its scenario 2. With K active doses, and d = 1 ... K:

    - visits come at rate exp(eta[0] + eta[1] x + eta[1 + d]);
    - x turns to 1, once, at rate exp(zeta[0] + zeta[d]);
    - a visit sets dose d with odds exp(phi0[d - 1] + phi1[d - 1] x) against dose 0;
    - a visit finds the outcome with log odds theta[0] + Σ theta[d] A_d + theta[-1] x, where A_d
      is the time spent on dose d up to ``latency`` ago.

    Follow-up ends at ``tau``, or at visit number ``max_visits``. ``x`` and ``dose`` hold during
    a row; ``visit``, ``new_dose`` and ``event`` happen at its end.

    >>> simulate_point_process(200, seed=1).columns.tolist()
    ['id', 'start', 'stop', 'x', 'dose', 'visit', 'new_dose', 'event']
    """
    n = checks.count(n, "n")
    if n > MAX_ROWS:
        raise LimitError(f"at most {MAX_ROWS:,} rows can be simulated; n is {n:,}")
    limits = (
        checks.positive(tau, "tau"),
        checks.number(latency, "latency", low=0),
        checks.count(max_visits, "max_visits", maximum=1_000_000),
    )
    tables = _tables(eta=eta, phi0=phi0, phi1=phi1, zeta=zeta, theta=theta)
    state = as_stream(seed).state
    blocks, subject, total = [], 0, 0
    while subject < n:
        block = np.empty((len(COLUMNS), min(4 * n, _BLOCK_ROWS) + 2 * limits[2] + 2))
        subject, filled = follow(state, subject, n, *tables, *limits, block)
        blocks.append(block[:, :filled])
        total += filled
        if total * n > MAX_ROWS * subject:
            raise LimitError(f"at most {MAX_ROWS:,} rows can be simulated; these rates give more")
    columns = {
        name: np.concatenate(
            [block[at] for block in blocks],
            dtype=np.float64 if name in ("start", "stop") else np.int64,
            casting="unsafe",
        )
        for at, name in enumerate(COLUMNS)
    }
    return table(columns)


def _tables(**given: Sequence[float]) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Rates and probabilities by covariate and dose."""
    values = {
        name: frames.numeric(checks.rectangular(value, name), name) for name, value in given.items()
    }
    doses = len(values["phi0"])
    for name, extra in (("eta", 2), ("phi1", 0), ("zeta", 1), ("theta", 2)):
        if len(values[name]) != doses + extra:
            raise ArgumentError(
                f"phi0 gives {doses} active doses, so {name} needs {doses + extra} values; "
                f"got {len(values[name])}"
            )
    eta, phi0, phi1, zeta, theta = values.values()
    x = np.array([[0.0], [1.0]])
    with np.errstate(over="ignore"):
        visit_rate = np.exp(eta[0] + eta[1] * x + np.append(0.0, eta[2:]))
        onset_rate = np.exp(zeta[0] + np.append(0.0, zeta[1:]))
        odds = np.exp(np.append(0.0, phi0) + np.append(0.0, phi1) * x)
    if not np.isfinite(visit_rate.sum() + onset_rate.sum() + odds.sum()):
        raise ArgumentError("eta, zeta, phi0 and phi1 are logarithms; these overflow")
    dose_bounds = odds.cumsum(axis=1) / odds.sum(axis=1, keepdims=True)
    outcome_logit = theta[0] + theta[-1] * x[:, 0]
    return visit_rate, (1 - x) * onset_rate, dose_bounds, outcome_logit, np.append(0.0, theta[1:-1])
