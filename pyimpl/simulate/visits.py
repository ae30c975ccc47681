"""The event-by-event loop of the point-process simulator."""

from __future__ import annotations

import math

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats
from pyimpl.rng.gamma import exponential
from pyimpl.rng.twister import Words, uniform

COLUMNS = ("id", "start", "stop", "x", "dose", "visit", "new_dose", "event")


@kernel
def follow(
    state: Words,
    subject: int,
    subjects: int,
    visit_rate: Floats,
    onset_rate: Floats,
    dose_bounds: Floats,
    outcome_logit: Floats,
    dose_effect: Floats,
    tau: float,
    latency: float,
    max_visits: int,
    rows: Floats,
) -> tuple[int, int]:
    """Fill ``rows`` (``COLUMNS`` by rows) from ``subject`` on, while a whole history would fit.

    The tables are indexed by covariate, then dose. Returns the next subject and the rows filled.
    """
    row = 0
    while subject < subjects and row + max_visits + 2 <= rows.shape[1]:
        subject += 1
        own_first, time, x, dose, visits = row, 0.0, 0, 0, 0
        while time < tau and visits < max_visits:
            rows[0, row], rows[1, row], rows[3, row], rows[4, row] = subject, time, x, dose
            rows[5, row] = rows[7, row] = 0.0
            total_rate = visit_rate[x, dose] + onset_rate[x, dose]
            rows[2, row] = time = min(tau, time + exponential(state) / total_rate)
            if time < tau:
                if uniform(state) < onset_rate[x, dose] / total_rate:
                    x = 1
                else:
                    visits += 1
                    draw, dose = uniform(state), 0
                    while dose + 1 < len(dose_effect) and draw >= dose_bounds[x, dose]:
                        dose += 1
                    logit = outcome_logit[x]
                    for past in range(own_first, row + 1):
                        held = min(rows[2, past], time - latency) - rows[1, past]
                        logit += dose_effect[int(rows[4, past])] * max(held, 0.0)
                    rows[5, row] = 1.0
                    rows[7, row] = uniform(state) < 1 / (1 + math.exp(-logit))
            rows[6, row] = dose
            row += 1
    return subject, row
