"""The simulation model of Sciannameo and others (2022), on TMLE with missing outcomes."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.rng.stream import Seed
from pyimpl.simulate.dag import DAG
from pyimpl.simulate.nodes import action, node
from pyimpl.simulate.sampling import sim
from pyimpl.simulate.targets import eval_target, set_target_e

NODES = (
    node("W1", "rbern", prob=0.6),
    node("W2", "rnorm", mean=60, sd=8),
    node("W3", "rnorm", mean=35, sd=6),
    node("W4", "rnorm", mean="97 - 7 * W1", sd=30),
    node("W5", "rbern", prob="plogis(-2 + 0.05 * W2)"),
    node("W6", "rbern", prob="plogis(-12 + 0.5 * W3 - W1)"),
    node("Z", "rbern", prob="plogis(-2 + 0.05 * W3 - 0.2 * W5 + 0.1 * W6)"),
    node("Y", "rbern", prob="plogis(-3 + Z - 0.05 * W2 + 0.05 * W4 - 0.8 * W1 - 0.2 * W1 * W2)"),
)
MODEL = DAG([*NODES, *(action(f"Z{z}", node("Z", "rbern", prob=z)) for z in (1, 0))])


def draw_cohort(n: int, seed: Seed = None) -> pd.DataFrame:
    """Covariates W1 to W6, the treatment Z and the outcome Y of ``n`` subjects."""
    cohort: pd.DataFrame = sim(MODEL, n, rndseed=seed)
    del cohort["ID"]
    return cohort


def simulated_odds_ratio(n: int = 5_000_000, seed: Seed = 1) -> float:
    """The marginal odds ratio as the paper finds it, from ``n`` subjects under each treatment."""
    target = set_target_e(MODEL, "Y", param="Z1 / (1 - Z1) / (Z0 / (1 - Z0))")
    return float(eval_target(target, n, rndseed=seed).values[0])


def true_odds_ratio() -> float:
    """The marginal odds ratio by quadrature: given W1 and Z, the logit of Y is normal."""
    points, weights = np.polynomial.hermite_e.hermegauss(80)
    w1, share = np.array([0, 1]), np.array([0.4, 0.6])
    slope = -0.05 - 0.2 * w1
    mean = -3 + slope * 60 + 0.05 * (97 - 7 * w1) - 0.8 * w1
    logits = mean[:, None] + np.hypot(slope * 8, 0.05 * 30)[:, None] * points
    risks = [share @ special.expit(logits + z) @ weights / weights.sum() for z in (0, 1)]
    return float(np.exp(special.logit(risks[1]) - special.logit(risks[0])))
