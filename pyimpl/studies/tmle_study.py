"""The simulation of Sciannameo et al. (2022): wrong models, and outcomes that go missing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from pyimpl.design import checks
from pyimpl.estimates import Estimates
from pyimpl.missing.ampute import ampute
from pyimpl.resampling.montecarlo import monte_carlo
from pyimpl.resampling.replicates import Replicates
from pyimpl.rng.stream import RStream, Seed
from pyimpl.studies.tmle_dag import draw_cohort
from pyimpl.targeted.rivals import LIBRARIES, Plan, Rivals

PLAN = Plan("Y", "Z", ["W3", "W4"], ["W2", "W6"], as_published=True)
COVARIATES = ["W2", "W3", "W4", "W6"]
METHODS = ("classical", *LIBRARIES)


@dataclass(frozen=True)
class Scenario:
    """``n`` subjects, of whom about the share ``missing`` lose their outcome.

    Under MNAR the chance of that rises with the outcome; under MAR, with the other columns' sum.
    """

    n: int
    missing: float
    mechanism: str = "MNAR"

    def __post_init__(self) -> None:
        checks.count(self.n, "n")
        checks.probability(self.missing, "missing")
        checks.choice(self.mechanism, "mechanism", ("MNAR", "MAR"))

    def draw(self, stream: RStream) -> pd.DataFrame:
        """One data set, with columns W1 to W6, the treatment Z and the outcome Y."""
        cohort = draw_cohort(self.n, stream)
        kept = [int(column != "Y") for column in cohort.columns]
        return ampute(cohort, self.missing, patterns=kept, mech=self.mechanism, seed=stream).amp


SCENARIOS = {
    1: Scenario(1000, 0.2),
    2: Scenario(1000, 0.4),
    3: Scenario(5000, 0.2),
    4: Scenario(5000, 0.4),
}


def analyse(
    data: pd.DataFrame, stream: RStream, methods: Sequence[str]
) -> Mapping[str, Callable[[], Estimates]]:
    """The odds ratio by each column of the paper's Table 3, computed when called."""
    rivals = Rivals(PLAN, data, stream)
    libraries = {name: library for name, library in LIBRARIES.items() if name in methods}
    return {**(rivals.classical() if "classical" in methods else {}), **rivals.targeted(libraries)}


def simulate(
    scenario: Scenario,
    replicates: int = 1000,
    *,
    methods: Sequence[str] = ("classical", "TMLE1"),
    seed: Seed | Sequence[int] = None,
    **engine: Any,
) -> Replicates:
    """Run a scenario. One seed gives the same data sets whatever the ``methods``.

    Args:
        methods: Any of ``"classical"`` (LR and the three propensity methods), ``"TMLE1"`` and
            ``"TMLE2"``.
        engine: ``jobs``, ``checkpoint`` and ``progress``, as in ``monte_carlo``.

    >>> simulate(Scenario(400, 0.2, "MAR"), 2, methods=["TMLE1"], seed=1).names
    ('TMLE1 (CC)', 'TMLE1 (IPW)')
    """
    chosen = [checks.choice(method, "methods", METHODS) for method in methods]
    label = f"n = {scenario.n}, {scenario.missing:.0%} {scenario.mechanism}: {', '.join(chosen)}"
    replicate = partial(_replicate, scenario, chosen)
    return monte_carlo(replicate, replicates, seed=seed, label=label, **engine)


def _replicate(scenario: Scenario, methods: Sequence[str], stream: RStream) -> Any:
    return analyse(scenario.draw(stream), stream, methods)
