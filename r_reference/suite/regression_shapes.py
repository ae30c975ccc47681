"""The shapes of data on which the regressions are timed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from r_reference.pairs import Benchmark, Values
from r_reference.strategies import wide_cohort
from r_reference.suite.common import as_polars

# With fewer rows than these, the wide and many-level models have no finite fit.
SIZES = {
    "wide": (1000, 10_000),
    "many levels": (4000, 10_000),
    "ties": (200, 100_000),
    "rare outcome": (2000, 100_000),
    "missing values": (200, 100_000),
    "polars": (200, 100_000),
}
ANY_OUTCOME = {shape: rows for shape, rows in SIZES.items() if shape != "rare outcome"}
_LEVELS = 200


def shaped(shape: str, rows: int) -> tuple[str, pd.DataFrame]:
    """A formula's right side and its data, in one of the shapes of ``SIZES`` or else plain.

    The outcomes are ``y`` (0/1), ``score``, ``count``, ``cost`` (positive), ``dose`` (three
    classes), and ``event`` at ``stop``. ``site`` numbers clusters of 20 rows.
    """
    random = np.random.RandomState(2)
    data = wide_cohort(rows, {"wide": 120, "many levels": 4}.get(shape, 10))
    terms = [name for name in data if name.startswith("x")]
    signal = (data["score"] - data["score"].mean()).to_numpy() / data["score"].std()
    mean, waiting = np.exp(signal / 2), random.exponential(np.exp(-signal / 2))
    censoring = random.uniform(0, 0.02 if shape == "rare outcome" else 3, rows)
    leaning = signal + random.logistic(size=rows)
    more = {
        "count": random.poisson(mean).astype(float),
        "cost": random.gamma(3, mean / 3),
        "dose": pd.cut(leaning, [-np.inf, -1, 0.5, np.inf], labels=["none", "low", "high"]),
        "stop": np.minimum(waiting, censoring),
        "event": (waiting < censoring) * 1.0,
        "site": np.arange(rows) // 20.0,
    }
    if shape in ("many levels", "polars"):
        count = _LEVELS if shape == "many levels" else 3
        names = np.array([f"r{number:03}" for number in range(count)])
        more["region"] = names[random.permutation(rows) % count]
        terms.append("region")
    data = pd.concat([data, pd.DataFrame(more)], axis=1)
    if shape == "ties":
        data = data.assign(stop=np.ceil(data["stop"] * 4), **data[terms].round().astype(int))
    elif shape == "rare outcome":
        data["y"] = (leaning > np.quantile(leaning, 0.99)) * 1.0
    elif shape == "missing values":
        data[terms] = data[terms].mask(random.uniform(size=(rows, len(terms))) < 0.02)
    return " + ".join(terms), data


def shaped_model(left: str, shape: str, rows: int, **options: Any) -> Values:
    """A model's inputs, with the columns that it needs."""
    right, data = shaped(shape, rows)
    formula = f"{left} ~ {right}"
    words = {*"".join(c if c.isalnum() else " " for c in formula).split(), options.get("cluster")}
    return {"formula": formula, "data": data[[name for name in data if name in words]], **options}


def in_shapes(
    inputs: Callable[[str, int], Values],
    sizes: Mapping[str, Sequence[int]] = SIZES,
    **options: Any,
) -> list[Benchmark]:
    """A labelled benchmark for each shape in ``sizes``."""
    return [
        Benchmark(
            partial(inputs, shape),
            rows,
            label=shape,
            prepare=as_polars if shape == "polars" else dict,
            **options,
        )
        for shape, rows in sizes.items()
    ]
