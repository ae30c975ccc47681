"""Small, awkward cohorts for any pair: built from a seed, so that examples are cheap to draw."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from numpy.typing import NDArray

# The centre and spread of the covariate ``x``.
SCALINGS = {"standard": (0.0, 1.0), "income": (4e4, 1.5e4), "year": (2005, 6.0), "tiny": (0, 1e-3)}
WEIGHTINGS = ("unit", "counts", "fractions", "skewed")


def seeds() -> st.SearchStrategy[int]:
    """Seeds that both R and NumPy accept."""
    return st.integers(0, 2**31 - 1)


def cohort(
    seed: int,
    n: int = 80,
    *,
    scaling: str = "standard",
    ties: bool = False,
    rare_level: bool = False,
    missing: bool = False,
    weighting: str = "unit",
) -> pd.DataFrame:
    """A confounded study, the same on every platform.

    Covariates: ``x`` (on the chosen scale), ``z`` (standard), ``age`` (whole years), ``flag``
    (logical), ``group`` (a factor: low, mid, high, and with ``rare_level`` three rows of rare).
    Treatment: ``treat`` (0/1, both present). Outcomes: ``y`` (0/1, both present), ``score``
    (continuous), ``count`` (over the follow-up ``time``). Also ``site`` (a cluster number) and
    ``w`` (positive weights). ``ties`` coarsens x and z; ``missing`` blanks some x and group.
    """
    random = np.random.RandomState(seed)
    x, z = np.round(random.normal(size=(2, n)), 0 if ties else 3) + 0.0
    age = random.randint(20, 81, n)
    flag = random.uniform(size=n) < 0.4
    level = random.permutation(np.arange(n) % 3)
    if rare_level:
        level[random.choice(n, min(3, n), replace=False)] = 3
    risk = 0.4 * x - 0.3 * z + (age - 50) / 80 + 0.25 * (level == 1) - 0.3 * flag
    treat = _both_values(random.logistic(size=n) < risk - 0.3, random)
    effect = 0.5 * treat + 0.8 * risk
    time = np.round(random.uniform(0.5, 3, n), 2)
    centre, spread = SCALINGS[scaling]
    labels = ["low", "mid", "high", "rare"][: 3 + rare_level]
    frame = pd.DataFrame(
        {
            "y": _both_values(random.logistic(size=n) < effect - 0.3, random),
            "score": np.round(effect + random.normal(size=n) * (1 + 0.5 * treat), 3),
            "count": random.poisson(time * np.exp(effect / 2)).astype(float),
            "treat": treat,
            "x": np.round(centre + spread * x, 6),
            "z": z,
            "age": age.astype(float),
            "flag": flag,
            "group": pd.Categorical.from_codes(level, labels),
            "site": random.permutation(np.arange(n) % max(n // 6, 2)) + 1.0,
            "time": time,
            "w": draw_weights(random, n, weighting),
        }
    )
    if missing:
        for name in ("x", "group"):
            frame.loc[random.choice(n, max(n // 25, 1), replace=False), name] = np.nan
    return frame


def draw_weights(random: np.random.RandomState, n: int, weighting: str) -> NDArray[np.float64]:
    """Weights of one of ``WEIGHTINGS``, or "zeros": counts of which a quarter are zero."""
    if weighting == "unit":
        return np.ones(n)
    if weighting in ("counts", "zeros"):
        return random.randint(int(weighting == "counts"), 4, n).astype(float)
    spread = {"fractions": 0.3, "skewed": 1.0}[weighting]
    return np.round(random.lognormal(0, spread, n) + 0.01, 2)


def cohorts(
    min_rows: int = 40,
    max_rows: int = 120,
    *,
    scalings: tuple[str, ...] = tuple(SCALINGS),
    weightings: tuple[str, ...] = WEIGHTINGS,
    missing: bool = True,
    rare_level: bool = True,
    ties: bool = True,
) -> st.SearchStrategy[pd.DataFrame]:
    """Cohorts with any mix of the awkward features that are not switched off."""
    return st.builds(
        cohort,
        seeds(),
        st.integers(min_rows, max_rows),
        scaling=st.sampled_from(scalings),
        weighting=st.sampled_from(weightings),
        missing=st.booleans() if missing else st.just(False),
        rare_level=st.booleans() if rare_level else st.just(False),
        ties=st.booleans() if ties else st.just(False),
    )


def wide_cohort(n: int, covariates: int = 10, seed: int = 1) -> pd.DataFrame:
    """For benchmarks: normal covariates x1, x2, ..., a 0/1 outcome ``y`` and a continuous one."""
    random = np.random.RandomState(seed)
    x = random.normal(size=(covariates, n))
    signal = np.linspace(-0.6, 0.6, covariates) @ x - 0.5
    outcomes = {"y": (random.logistic(size=n) < signal) * 1.0, "score": random.normal(signal)}
    return pd.DataFrame(outcomes | {f"x{j + 1}": column for j, column in enumerate(x)})


def _both_values(events: NDArray[np.bool_], random: np.random.RandomState) -> NDArray[np.float64]:
    values = events.astype(float)
    values[random.choice(len(values), 2, replace=False)] = 0, 1
    return values


def survival_cohort(
    seed: int, n: int = 80, *, tied_times: bool = False, late_entry: bool = False, **awkward: Any
) -> pd.DataFrame:
    """A ``cohort`` followed over (``start``, ``stop``], with a 0/1 ``event`` at ``stop``.

    ``tied_times`` counts in whole units; without ``late_entry`` everyone starts at 0.
    """
    frame = cohort(seed, n, **awkward)
    random = np.random.RandomState([seed, 1])
    waiting = random.exponential(8 / np.exp(0.5 * frame["treat"] - 0.3 * frame["z"]))
    censoring = random.uniform(0, 20, n)
    start = random.uniform(0, 4, n) * late_entry
    per_unit = 1 if tied_times else 1000
    entry = np.floor(start * per_unit)
    stop = entry + np.ceil(np.minimum(waiting, censoring) * per_unit)
    event = _both_values(waiting <= censoring, random)
    return frame.assign(start=entry / per_unit, stop=stop / per_unit, event=event)


def survival_cohorts(min_rows: int = 40, max_rows: int = 120) -> st.SearchStrategy[pd.DataFrame]:
    """Censored follow-up with any mix of tied times, late entry and a cohort's awkward features."""
    return st.builds(
        survival_cohort,
        seeds(),
        st.integers(min_rows, max_rows),
        scaling=st.sampled_from(tuple(SCALINGS)),
        weighting=st.sampled_from(WEIGHTINGS),
        **dict.fromkeys(["tied_times", "late_entry", "missing", "rare_level"], st.booleans()),
    )
