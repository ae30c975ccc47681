"""Data drawn from random networks, and the calls that the bnlearn pairs make on them."""

from __future__ import annotations

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from r_reference.pairs import Values
from r_reference.strategies import seeds

TESTS = {
    "discrete": (None, "mi-adf", "mi-sh", "x2", "x2-adf"),
    "ordered": (None, "mi"),
    "continuous": (None, "zf", "mi-g"),
    "mixed": (None,),
}
_KINDS = st.sampled_from(["discrete", "continuous", "mixed", "mixed", "ordered"])


def network_data(
    seed: int, n: int, width: int, kind: str, *, missing: bool = False, awkward: bool = False
) -> pd.DataFrame:
    """Columns A, B, ... from a linear model with about two parents a node, some cut into levels.

    ``awkward`` gives the factors a rare level, and the numbers ties and units of their own.
    """
    random = np.random.RandomState(seed)
    values = np.empty((width, n))
    columns: list[Any] = []
    for at in range(width):
        slopes = random.uniform(0.4, 1, at) * random.choice([-1, 1], at)
        slopes *= random.uniform(size=at) < min(0.5, 3 / width)
        signal = sum(slope * values[parent] for parent, slope in enumerate(slopes) if slope)
        value = (signal + random.normal(size=n)) / np.sqrt(1 + (slopes**2).sum())
        absent = (random.uniform(size=n) < 0.06) & (missing and at % 2 == 0)
        if kind == "continuous" or (kind == "mixed" and at >= width // 2):
            values[at] = value = np.round(value, 1 if awkward and at % 3 == 0 else 3)
            unit, origin = (10.0 ** random.randint(-1, 3), 50 * (at % 2)) if awkward else (1, 0)
            columns.append(np.where(absent, np.nan, (value + origin) * unit))
        else:
            cuts = [[0.1], [-0.5, 1.7 if awkward else 0.5]][random.randint(2)]
            codes = np.digitize(value, cuts)
            values[at] = 2 * codes / len(cuts) - 1
            levels = pd.Index(list("abc"[: len(cuts) + 1]))
            codes = np.where(absent, -1, codes)
            columns.append(pd.Categorical.from_codes(codes, levels, kind == "ordered"))
    names = [chr(ord("A") + at) if width <= 26 else f"V{at:03}" for at in range(width)]
    return pd.DataFrame(
        {name: columns[at] for name, at in zip(names, random.permutation(width), strict=True)}
    )


def random_model(seed: int, data: pd.DataFrame, density: float = 0.45) -> str:
    """The model string of a DAG on the columns, with the discrete ones first."""
    random = np.random.RandomState(seed)
    shuffled = [data.columns[at] for at in random.permutation(data.shape[1])]
    order = sorted(shuffled, key=lambda name: data[name].dtype != "category")
    parents = [
        ":".join(name for name in order[:at] if random.uniform() < density)
        for at in range(len(order))
    ]
    return "".join(
        f"[{name}{'|' * bool(text)}{text}]" for name, text in zip(order, parents, strict=True)
    )


@st.composite
def _samples(draw: st.DrawFn, widest: int, fewest: int = 40) -> tuple[str, pd.DataFrame]:
    kind, n, width = draw(_KINDS), draw(st.integers(fewest, 250)), draw(st.integers(3, widest))
    flags = {"missing": draw(st.integers(0, 3)) == 3, "awkward": draw(st.booleans())}
    return kind, network_data(draw(seeds()), n, width, kind, **flags)


def _arcs(pairs: list[tuple[str, ...]]) -> pd.DataFrame | None:
    return pd.DataFrame(pairs, columns=["from", "to"]) if pairs else None


@st.composite
def _options(draw: st.DrawFn, kind: str, data: pd.DataFrame) -> Values:
    options = {
        "test": draw(st.sampled_from(TESTS[kind])),
        "alpha": draw(st.sampled_from([0.05, 0.01, 0.2, 0.5])),
        "max_sx": draw(st.sampled_from([None, None, 1, 2])),
        "undirected": draw(st.integers(0, 9)) == 9,
    }
    if draw(st.booleans()):
        pairs = st.sampled_from(list(permutations(data.columns, 2)))
        both_ways = draw(st.lists(pairs, max_size=1))
        banned = draw(st.lists(pairs, max_size=3)) + both_ways + [each[::-1] for each in both_ways]
        options["blacklist"] = _arcs(sorted(set(banned)))
        options["whitelist"] = _arcs(draw(st.lists(pairs, max_size=3, unique=True)))
    return options


@st.composite
def independence_calls(draw: st.DrawFn) -> Values:
    kind, data = draw(_samples(5))
    columns = list(data.columns[: draw(st.integers(2, data.shape[1]))])
    test = draw(st.sampled_from(TESTS[kind]))
    return {"data": data[columns], "columns": columns, "test": test, "like_r": True}


@st.composite
def learning_calls(draw: st.DrawFn) -> Values:
    kind, data = draw(_samples(8))
    return {"data": data, "options": draw(_options(kind, data)), "like_r": True}


@st.composite
def bootstrap_calls(draw: st.DrawFn) -> Values:
    kind, data = draw(_samples(6, fewest=80))
    return {
        "data": data,
        "options": draw(_options(kind, data)),
        "r": draw(st.integers(1, 8)),
        "m": len(data) + draw(st.sampled_from([0, 0, -20, 50])),
        "cpdag": draw(st.booleans()),
        "shuffle": draw(st.booleans()),
        "threshold": draw(st.sampled_from([None, 0.0, 0.5, 0.85])),
        "seed": draw(seeds()),
        "like_r": True,
    }


@st.composite
def graph_calls(draw: st.DrawFn) -> Values:
    names = list("ABCDEFGHI"[: draw(st.integers(2, 9))])
    model = random_model(draw(seeds()), pd.DataFrame(columns=names), draw(st.floats(0.1, 0.8)))
    edges: Any = st.lists(st.sampled_from(list(permutations(names, 2))), max_size=3)
    return {"model": model, "edges": _arcs(draw(edges))}


@st.composite
def fit_calls(draw: st.DrawFn) -> Values:
    kind, data = draw(_samples(6, fewest=15))
    options: Values = {"replace_unidentifiable": draw(st.booleans())}
    if kind in ("discrete", "ordered") and draw(st.booleans()):
        options = {"method": "bayes", "iss": draw(st.sampled_from([None, 2.5, 10]))}
    return {"data": data, "model": random_model(draw(seeds()), data), "options": options}
