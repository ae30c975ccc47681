"""Editing a network and drawing from it, and the port's own answers where bnlearn's are wrong."""

from __future__ import annotations

from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Exact, Pair
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.common import tool
from r_reference.suite.network import CYCLE, SQUARES, SUMS, arc_text
from r_reference.suite.network_inputs import network_data, random_model

_FILES = ("bnlearn.R", "bnlearn_uses.R")


def _edited(model: str, added: list[str], dropped: list[str], ordering: list[str]) -> Values:
    graph = pi.cpdag(pi.model2network(model)).drop_arc(*dropped).set_arc(*added)
    around = {
        kind: {node: " ".join(getattr(graph, kind)(node)) for node in graph.nodes}
        for kind in ("parents", "children", "nbr")
    }
    return around | {
        "arcs": " ".join(map(">".join, graph.arcs.to_numpy())),
        "directed": graph.directed,
        "acyclic": graph.acyclic,
        "dag": arc_text(pi.pdag2dag(graph, ordering)),
        "model": pi.model2network(model, ordering=ordering).modelstring(),
    }


def _edit(seed: int) -> Values:
    random, names = np.random.RandomState(seed), list("ABCDEF")
    added, dropped, ordering = (random.permutation(names)[:size].tolist() for size in (2, 2, 6))
    model = random_model(seed, pd.DataFrame(columns=names), 0.35)
    return {"model": model, "added": added, "dropped": dropped, "ordering": ordering}


def _simulated(data: pd.DataFrame, model: str, n: int, seed: int, options: Any = None) -> Values:
    fit = pi.bn_fit(pi.model2network(model), data, **options or {})
    tables = {}
    for name in fit:
        cells, factors = fit[name].to_frame().to_numpy(), len(fit[name].parent_levels)
        keys = [" ".join(row) for row in cells[:, :factors]]
        tables[name] = {"keys": keys, "values": cells[:, factors:].astype(float)}
        tables[name]["n_dropped"] = fit[name].n_dropped
    drawn = {name: np.asarray(values) for name, values in fit.simulate(n, seed=seed).items()}
    coded = pi.sim(fit.to_dag(), n, rndseed=seed)[list(fit.network.node_ordering())]
    return {"drawn": drawn, "coded": coded.to_numpy(float), "tables": tables}


def _time_simulation(data: pd.DataFrame, model: str, n: int, seed: int) -> Values:
    drawn = pi.bn_fit(pi.model2network(model), data).simulate(n, seed=seed)
    return {"last": drawn[model.rpartition("[")[2][0]].to_numpy()}


def _to_simulate(seed: int, kind: str, n: int = 25, missing: bool = False) -> Values:
    data = network_data(seed, 90, 5, kind, missing=missing)
    return {"data": data, "model": random_model(seed, data, 0.7), "n": n, "seed": seed}


def _two_factors(data: pd.DataFrame) -> Values:
    x, y, *given = sorted(data, key=lambda name: data[name].dtype != "category")
    found = pi.ci_test(x, y, given, data=data)
    return {"statistic": found.statistic, "df": found.df}


def _factors_and_numbers(seed: int, factors: int, numbers: int) -> Values:
    """Every cell has at least eight rows."""
    random = np.random.RandomState(seed)
    shape = (3, 2, 2)[:factors]
    cells = np.repeat(np.arange(np.prod(shape)), random.randint(8, 13, np.prod(shape)))
    codes = np.unravel_index(cells, shape)
    values = random.normal(size=(numbers, len(cells))).cumsum(axis=0) + codes[0] * codes[1] / 2
    columns = [pd.Categorical(np.array(list("abc"))[each]) for each in codes]
    return {"data": pd.DataFrame(dict(zip("ABCDEF", [*columns, *values.round(3)], strict=False)))}


def _averaged(strength: np.ndarray, direction: np.ndarray, threshold: float) -> Values:
    from pyimpl.network.strength import ArcStrengths

    nodes = tuple(ascii_uppercase[: len(strength)])
    found = ArcStrengths(nodes, strength, direction, threshold, 1, 0, 0, strength < 0, False)
    return {"arcs": arc_text(pi.averaged_network(found))}


def _strengths(seed: int) -> Values:
    strength, direction = np.triu(np.random.RandomState(seed).rand(2, 6, 6), 1)
    direction += np.tril(1 - direction.T, -1)
    return {"strength": strength + strength.T, "direction": direction, "threshold": 0.2}


PAIRS = [
    Pair(
        "bnlearn/editing",
        _edited,
        tool("edited", *_FILES),
        Exact(),
        cases=lambda: [Case(f"random-{seed}", _edit(seed)) for seed in range(10)],
        strategy=st.builds(_edit, seeds()),
        recorded_examples=2,
        packages=["bnlearn"],
        conditions={"cycle": CYCLE},
        r_call='pdag2dag(set.arc(network, "A", "B"), ordering)',
        python_call='pi.pdag2dag(network.set_arc("A", "B"), ordering)',
    ),
    Pair(
        "network/simulation",
        _simulated,
        tool("simulated", *_FILES),
        Close(1e-8, 1e-9, reason=SQUARES),
        cases=lambda: [
            Case("mixed", _to_simulate(1, "mixed", missing=True)),
            Case("ordered", {**_to_simulate(2, "ordered"), "options": {"method": "bayes"}}),
        ],
        strategy=st.builds(_to_simulate, seeds(), st.sampled_from(["continuous", "mixed"])),
        recorded_examples=2,
        packages=["bnlearn"],
        conditions={"unseen": Condition(r="no fitted row", python="no fitted row")},
        benchmarks=[
            Benchmark(
                lambda n: _to_simulate(1, "mixed", n),
                [200, 200_000],
                python=_time_simulation,
                r=tool("time_simulation", *_FILES),
            )
        ],
        r_call="rnorm(n, x %*% coef(fit$A), sigma(fit$A))",
        python_call="fit.simulate(n, seed=1)",
    ),
    Pair(
        "network/two-factors",
        _two_factors,
        tool("two_factors", *_FILES),
        {"statistic": Close(1e-8, reason=SUMS, scale=lambda r: 1.0), "df": Exact()},
        cases=lambda: [Case("in-strata", _factors_and_numbers(1, 3, 2))],
        strategy=st.builds(_factors_and_numbers, seeds(), st.integers(2, 3), st.integers(1, 3)),
        recorded_examples=2,
        packages=["bnlearn"],
        r_call="ci.test(factors)$statistic + 2 * (logLik(xy) - logLik(x) - logLik(y) + logLik(z))",
        python_call='pi.ci_test("smoke", "race", "bwt", data=births)',
    ),
    Pair(
        "network/averaging",
        _averaged,
        tool("strongest_first", *_FILES),
        Exact(),
        cases=lambda: [Case("cycles", _strengths(1))],
        strategy=st.builds(_strengths, seeds()),
        recorded_examples=3,
        packages=["bnlearn"],
        conditions={"dropped": Condition(r="would close a cycle", python="would close a cycle")},
        r_call="for (i in order(-strength)) network <- set.arc(network, from[i], to[i])",
        python_call="pi.averaged_network(strength)",
    ),
]
