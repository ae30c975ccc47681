"""What the files beside this one were made from. Release 0.1.0 wrote them; never write them again.

There, `rparity record`, `rparity verify --json results.json` and `simulation(6, "checkpoint.zip")`
were run on this suite. `ledger.toml` was typed, as ledgers are. `tables/` holds checkpoints of
`rparity reproduce --replicates 4`.
"""

import datetime as dt
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pyimpl as pi
from r_reference import NAN, Close, Condition, Dataset, Pair, Suite, matrix

EVERY_TYPE = {
    "frame": pd.DataFrame(
        {
            "double": [0.1, -0.0, np.nan, NAN, -np.inf],
            "count": pd.array([1, None, 3, 4, 5], "Int32"),
            "flag": [True, False, True, True, False],
            "âge": pd.Categorical(["b", "a", None, "a", "b"], ["b", "a", "unused"], ordered=True),
            "when": pd.date_range("2020-03-28", periods=5, tz="Europe/Paris", unit="us"),
        },
        index=list("vwxyz"),
    ),
    "named": pd.Series({"a": 1, "b": 2**53}),
    "grid": matrix(pd.DataFrame([[1.5, 2.5]], ["r"], ["c", "d"])),
    "array": np.arange(4.0).reshape(2, 2),
    "plain": {"day": dt.date(2020, 1, 1), "range": (0, np.inf), "list": [None, "é", True]},
}


def spread(x, **_):
    if len(x) < 2:
        raise ValueError("too few")
    if min(x) < 0:
        warnings.warn("negative", stacklevel=1)
    return {"ends": pd.Series({"min": min(x), "max": max(x)}), "sd": np.std(x)}


PAIR = Pair(
    "spread",
    spread,
    """if (length(x) < 2) stop("too few")
    if (min(x) < 0) warning("negative")
    list(ends = c(min = min(x), max = max(x)), sd = sd(x))""",
    Close(1e-12, reason="sums in another order"),
    cases={
        "every-type": {"x": [2, 3, 5, 7], **EVERY_TYPE},
        "warned": {"x": Dataset("signed")},
        "refused": {"x": [1]},
    },
    conditions={name: Condition(r=name, python=name) for name in ("too few", "negative")},
    situations={"short": lambda inputs, _: len(inputs["x"]) < 4},
)
SUITE = Suite(Path(__file__).parent, pairs=[PAIR], datasets={"signed": [-1.0, 0.5, 4.0]}.get)


def simulation(replicates, checkpoint, seen=None):
    def analyse(x):
        if seen is not None:
            seen.append(x)
        if x[0] > 0.9:
            raise pi.errors.FitError("too large")
        if x[0] < 0.3:
            warnings.warn("small", pi.errors.DataWarning, stacklevel=1)
        return {"first": (x[0], x[1]), "second": x[1]}

    return pi.monte_carlo(
        analyse, replicates, draw=lambda stream: stream.runif(2), seed=1, checkpoint=checkpoint
    )
