"""The simulated cohorts of the triangulation paper, drawn as its authors' code draws them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.estimates import Floats
from pyimpl.models.links import LOGIT, inverse_link
from pyimpl.rng.binomial import fill_bernoulli
from pyimpl.rng.normal import fill_normal
from pyimpl.rng.stream import RStream, Seed, as_stream
from pyimpl.triangulation.cohort import Cohort

EFFECT = 0.1
SEEDS = dict(enumerate((6015, 17170, 9511, 22107, 985, 4575, 25709, 19871), start=1))
"""The authors' seed for each scenario, in either section."""


@dataclass(frozen=True)
class Scenario:
    """The coefficients that differ between scenarios, each named ``cause_on_effect``.

    ``noise`` adds the three N(4, 1) terms of section 3. ``logistic=False`` makes the chance of
    treatment linear in its causes, as the paper's appendix prints it.
    """

    prior_risk: float
    u_on_y0: float
    u_on_x: float
    u_on_y1: float
    y0_on_x: float
    z_on_y1: float
    y0_z_on_x: float = 0.0
    y0_on_y1: float = 0.0
    noise: bool = False
    logistic: bool = True


def _section_3(number: int) -> Scenario:
    confounded, invalid, reactive = number > 4, number in (3, 4, 7, 8), number % 2 == 0
    on_outcomes = 0.04 * confounded
    return Scenario(
        0.2, on_outcomes, 1.5 * confounded, on_outcomes, 1.5 * reactive, 0.1 * invalid, noise=True
    )


def _section_4(number: int) -> Scenario:
    return Scenario(0.3, 0.04 * (number == 3), 1.5, 0.04, 1.5, 0.1, 2.5, 0.1 * (number == 2))


SCENARIOS = {
    3: {number: _section_3(number) for number in range(1, 9)},
    4: {number: _section_4(number) for number in range(1, 4)},
}


class Patients(NamedTuple):
    """What an analyst sees. The confounder U is not among it."""

    z: Floats
    w0: Floats
    w1: Floats
    y0: Floats
    x: Floats
    y1: Floats

    def cohort(self) -> Cohort:
        w1 = self.w1[None]
        return Cohort(self.y1, self.x, w1, self.w0[None], w1, self.z, self.y0)


def find_scenario(section: int, number: int) -> Scenario:
    known = SCENARIOS[checks.choice(section, "section", SCENARIOS)]
    return known[checks.choice(number, "scenario", known)]


def draw_patients(
    scenario: Scenario, effect: float, stream: RStream, practices: int = 50, patients: int = 100
) -> Patients:
    n, s = practices * patients, scenario
    z = np.repeat(_events(stream, np.full(practices, 0.5)), patients)
    normals = np.empty((6 if s.noise else 3, n))
    fill_normal(stream.state, normals.reshape(-1))
    u, w0, w1 = normals[:3]
    w1 += 1.3 * w0
    if not s.noise:
        stream.skip(6 * n)  # The authors draw the noise even where they do not use it.
    e0, ex, e1 = normals[3:] + 4 if s.noise else (0.0, 0.0, 0.0)
    y0 = _events(stream, s.prior_risk + s.u_on_y0 * u + 0.03 * w0 + 0.05 * e0)
    leaning = 1 + 2.5 * z + s.u_on_x * u + 1.5 * (w1 + w0) + 0.25 * ex
    leaning += (s.y0_on_x + s.y0_z_on_x * z) * y0
    x = _events(stream, inverse_link(LOGIT, leaning)[0] if s.logistic else leaning)
    risk = 0.3 + s.u_on_y1 * u + effect * x + 0.01 * (w1 + e1) + s.z_on_y1 * z + s.y0_on_y1 * y0
    return Patients(z, w0, w1, y0, x, _events(stream, risk))


def triangulation_cohort(
    *,
    section: int = 3,
    scenario: int = 1,
    effect: float = EFFECT,
    practices: int = 50,
    patients: int = 100,
    seed: Seed = None,
) -> pd.DataFrame:
    """A cohort from section 3 (scenarios 1 to 8) or 4 (1 to 3) of the triangulation paper.

    Each practice has a preference ``z`` and ``patients`` patients. Each patient has a covariate
    and a binary outcome before treatment (``w0``, ``y0``) and after it (``w1``, ``y1``). The
    treatment ``x`` raises the risk of ``y1`` by ``effect``.

    >>> triangulation_cohort(seed=6015)[["z", "y0", "x", "y1"]].sum().tolist()
    [2100.0, 1931.0, 3759.0, 2092.0]
    """
    practices = checks.count(practices, "practices", maximum=10**5)
    patients = checks.count(patients, "patients", maximum=10**8 // practices)
    effect = checks.number(effect, "effect", low=-1, high=1)
    drawn = draw_patients(
        find_scenario(section, scenario), effect, as_stream(seed), practices, patients
    )
    practice = np.repeat(np.arange(1, practices + 1), patients)
    return pd.DataFrame({"practice": practice, **drawn._asdict()})


def _events(stream: RStream, chances: Floats) -> Floats:
    events = np.empty(len(chances))
    fill_bernoulli(stream.state, chances.clip(0, 1, out=chances), events)
    return events
