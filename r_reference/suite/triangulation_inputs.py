"""Cohorts of practices, and calls of ``triangulate`` on them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from r_reference.pairs import Values
from r_reference.strategies import SCALINGS

METHODS = ["aT", "CaT", "PSM", "IV", "CF", "DiD", "POA-IV", "POA-CF"]
ROLES = {"outcome": "y1", "treatment": "x", "instrument": "z", "prior_outcome": "y0"}


def practice_cohort(
    seed: int,
    n: int = 200,
    *,
    practices: int = 8,
    binary: bool = True,
    common: bool = False,
    dose: bool = False,
    scaling: str = "standard",
    rare_level: bool = False,
    missing: bool = False,
) -> pd.DataFrame:
    """Practices of unequal size whose preference ``z`` is binary, or with ``dose`` has 4 values.

    ``common`` makes the treated the larger arm. ``w1`` has no ties, so matches are unambiguous.
    """
    random = np.random.RandomState(seed)
    practice = np.append(np.arange(n // 2) % practices, random.randint(0, practices, n - n // 2))
    z = practice % 4 / 2 if dose else practice % 2 * 1.0
    u, w0 = np.round(random.normal(size=(2, n)), 2)
    w1 = (random.permutation(n) + np.round(random.uniform(size=n), 3)) / n * 3 - 1.5
    level = random.permutation(np.arange(n) % 3)
    level[: 4 * rare_level] = 3

    def outcome(mean: Any) -> Any:
        noise = random.logistic(size=n)
        return (noise < mean) * 1.0 if binary else np.round(mean + noise / 2, 2)

    y0 = outcome(0.3 * (u + w0))
    leaning = 0.9 * common - 1.3 + 1.2 * z + 0.5 * z * (y0 > 0) + 0.4 * w1 + 0.3 * u
    x = (random.logistic(size=n) < leaning) * 1.0
    centre, spread = SCALINGS[scaling]
    frame = pd.DataFrame(
        {
            "practice": practice + 1.0,
            "z": z,
            "w0": w0,
            "w1": np.round(centre + spread * w1, 9),
            "group": pd.Categorical.from_codes(level, list("abcd"[: 3 + rare_level])),
            "y0": y0,
            "x": x,
            "y1": outcome(0.5 * x + 0.3 * (u + w1) + 0.2 * (level == 1) - 0.3),
        }
    )
    for name in ("w1", "y0", "z") * missing:
        frame.loc[random.choice(n, 3, replace=False), name] = np.nan
    return frame


def cohort_call(data: Any, methods: list[str] = METHODS, **options: Any) -> Values:
    covariates = {"covariates": ["w1", "group"], "prior_covariates": ["w0"]}
    return {"data": data, "methods": methods, **ROLES, **covariates, **options}


def timed_call(n: int, shape: str = "", **options: Any) -> Values:
    """A call on a cohort of the named shape."""
    practices = 20 if shape == "few clusters" else max(n // 100, 50)
    data = practice_cohort(1, n, practices=practices, missing=shape == "missing values")
    random = np.random.RandomState(2)
    if shape == "wide":
        more = pd.DataFrame(random.normal(size=(n, 100))).add_prefix("v")
        data, options["covariates"] = data.join(more), ["w1", *more]
    elif shape == "many levels":
        data["group"] = pd.Categorical(np.char.add("g", (random.permutation(n) % 200).astype(str)))
    elif shape == "rare outcome":
        data[["y0", "y1"]] *= random.uniform(size=(n, 2)) < 0.05
    elif shape == "few clusters":
        options["cluster"] = "practice"
    # margins takes R several seconds for each method with over a hundred coefficients.
    methods = ["CF"] if shape in ("wide", "many levels") else METHODS[1:]
    return cohort_call(data, methods, **options)
