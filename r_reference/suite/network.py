"""Structure learning, bootstrap strengths and parameters against bnlearn."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import pyimpl as pi
from pyimpl.datasets import load
from r_reference import Benchmark, Case, Close, Condition, Dataset, Exact, Pair
from r_reference.pairs import Values
from r_reference.suite import network_inputs as inputs
from r_reference.suite.common import tool
from r_reference.suite.network_inputs import network_data, random_model
from r_reference.suite.restated import restatable


def arc_text(network: Any) -> str:
    return " ".join(f"{network.nodes[a]}>{network.nodes[b]}" for a, b in np.argwhere(network.amat))


def _one_test(data: pd.DataFrame, columns: list[str], copies: int = 1, **options: Any) -> Values:
    data = data if copies == 1 else pd.concat([data] * copies)
    x, y, *z = columns
    result = pi.ci_test(x, y, z, data=data, **options)
    return {name: getattr(result, name) for name in ("statistic", "df", "p_value", "n_dropped")}


def _learned(data: pd.DataFrame, options: Values | None = None, **like_r: Any) -> Values:
    network = pi.pc_stable(data, **options or {}, **like_r)
    found = {"arcs": arc_text(network), "n_incomplete": network.learning.n_incomplete}
    return found | ({"ntests": network.learning.ntests} if like_r.get("like_r") else {})


def _reoriented(model: str, edges: pd.DataFrame | None = None) -> Values:
    dag = pi.model2network(model)
    graph = pi.cpdag(dag)
    amat = graph.amat.copy()
    for ends in [] if edges is None else edges.to_numpy():
        a, b = map(graph.nodes.index, ends)
        amat[a, b] = amat[b, a] = True
    graph = replace(graph, amat=amat)
    return {
        "modelstring": dag.modelstring(),
        "cpdag": arc_text(pi.cpdag(graph)),
        "constrained": arc_text(pi.cpdag(dag, wlbl=True)),
        "cextend": arc_text(pi.cextend(graph, strict=False)),
        "blankets": {node: " ".join(graph.mb(node)) for node in graph.nodes},
    }


def _bootstrapped(
    seed: int, options: Values | None = None, threshold: float | None = None, **call: Any
) -> Values:
    stream = pi.RStream(seed)
    strength = pi.boot_strength(algorithm_args=options, seed=stream, **call)
    table = strength.to_frame()
    return {
        "strength": table["strength"].to_numpy(),
        "direction": table["direction"].to_numpy(),
        "threshold": strength.threshold,
        "averaged": arc_text(pi.averaged_network(strength, threshold=threshold)),
        "next_uniform": stream.runif(1),
    }


def _fitted(data: pd.DataFrame, model: str, options: Values | None = None) -> Values:
    fit = pi.bn_fit(pi.model2network(model), data, **options or {})
    fields = ("prob", "coefficients", "sd")
    return {"nparams": fit.nparams} | {
        name: {key: value.ravel("F") for key, value in vars(fit[name]).items() if key in fields}
        for name in fit
    }


def _births() -> pd.DataFrame:
    """Mixed data, in which few mothers have hypertension."""
    data = load("birthwt")[["age", "lwt", "race", "smoke", "ht", "ui", "bwt"]]
    return data.assign(
        **{k: pd.Categorical(data[k].astype(str)) for k in ("race", "smoke", "ht", "ui")}
    )


def _lost_separator() -> pd.DataFrame:
    """x -> a <- b, a -> y <- b: only the set of a and b separates x from y."""
    x, b, noise_a, noise_y = np.random.RandomState(2).normal(size=(4, 200)).round(2)
    a = x + b + noise_a
    return pd.DataFrame({"x": x, "y": a + 2 * b + noise_y, "a": a, "b": b}).round(2)


def _triangle() -> pd.DataFrame:
    """Three measures of one hidden cause, beside d -> f <- e."""
    hidden, a, b, c, d, e, f = np.random.RandomState(1).normal(size=(7, 600))
    columns = {"a": hidden + a, "b": hidden + b, "c": hidden + c, "d": d, "e": e, "f": d + e + f}
    return pd.DataFrame(columns).round(1)


def _test_cases() -> list[Case]:
    def case(name: str, data: Any, columns: str, **options: Any) -> Case:
        names = columns.split(",")
        kept = data if isinstance(data, Dataset) else data[names]
        return Case(name, {"data": kept, "columns": names, **options})

    marks, coronary, births = Dataset("marks"), Dataset("coronary"), _births()
    ordered, mixed = network_data(3, 30, 4, "ordered"), network_data(1, 100, 4, "mixed")
    wide_units = load("marks") * 1000.0
    cell_size = births.groupby(["ht", "race", "smoke"], observed=True)["bwt"].transform("size")
    even = pd.DataFrame(
        {"a": list("uvuv" * 5 + "u"), "b": list("xxyy" * 5 + "x")}, dtype="category"
    )
    faults = [
        ("large-units", wide_units, "MECH,VECT,ALG"),
        ("small-units", wide_units * 1e-10, "MECH,VECT"),
        ("sparse-cell", births, "ht,bwt,race,smoke,lwt"),
        ("factors-given-number", births, "smoke,ui,bwt"),
        ("stratum-of-two", ordered, "A,B,C,D"),
    ]
    return [
        *(case(f"marks-{t}", marks, "MECH,VECT,ALG,STAT", test=t) for t in ("cor", "zf", "mi-g")),
        *(
            case(f"coronary-{test}", coronary, "Smoking,Pressure,M. Work,Family", test=test)
            for test in ("mi", "mi-adf", "mi-sh", "x2", "x2-adf")
        ),
        case("airquality", Dataset("airquality"), "Ozone,Solar.R,Temp"),
        case("births-factor-and-number", births, "smoke,bwt,race,lwt"),
        case("births-numbers", births, "lwt,bwt,smoke,age"),
        case("births-marginal", births, "bwt,race"),
        case("ordered", ordered, "A,B"),
        case("few-rows", load("marks")[:5], "MECH,VECT,ALG,STAT", test="zf"),
        case("no-df", load("marks")[:4], "MECH,VECT,ALG,STAT"),
        case("all-but-uniform", even, "a,b", test="mi-sh"),
        case("shrunk-to-uniform", network_data(2, 12, 4, "discrete"), "A,B,C", test="mi-sh"),
        case("large-units-restated", wide_units, "MECH,VECT,ALG", in_r={"data": load("marks")}),
        case(
            "sparse-cell-restated",
            births,
            "ht,bwt,race,smoke,lwt",
            in_r={"data": births[cell_size > 2]},
        ),
        case("many-rows-like-r", births, "smoke,ui,bwt", copies=174, like_r=True),
        case("fewer-rows-like-r", births, "smoke,ui,bwt", copies=173, like_r=True),
        case("unsuited", mixed, "A,B,C,D", test="cor"),
        *(case(name, data, columns) for name, data, columns in faults),
        *(case(f"{name}-like-r", data, columns, like_r=True) for name, data, columns in faults),
    ]


def _learning_cases() -> list[Case]:
    lists = {
        "whitelist": pd.DataFrame({"from": ["Family"], "to": ["Pressure"]}),
        "blacklist": pd.DataFrame({"from": ["M. Work", "Proteins"], "to": ["Smoking", "Smoking"]}),
    }
    apart = pd.DataFrame({"from": ["x", "y"], "to": ["y", "x"]})
    parted = pd.DataFrame({"from": list("deab"), "to": list("edba")})
    calls: dict[str, dict[str, Any]] = {
        "marks": {"data": Dataset("marks")},
        "marks-zf": {"data": Dataset("marks"), "options": {"test": "zf", "alpha": 0.01}},
        "coronary": {"data": Dataset("coronary")},
        "coronary-lists": {"data": Dataset("coronary"), "options": lists},
        "coronary-skeleton": {"data": Dataset("coronary"), "options": {"undirected": True}},
        "births": {"data": _births()},
        "airquality": {"data": Dataset("airquality")},
        "lost-separator": {"data": _lost_separator()},
        "parted-and-separated": {"data": _lost_separator(), "options": {"blacklist": apart}},
        "parted-untested": {"data": _triangle()[:150], "options": {"blacklist": parted}},
    }
    return [
        *(Case(name, call) for name, call in calls.items()),
        *(Case(f"{name}-like-r", call | {"like_r": True}) for name, call in calls.items()),
    ]


def _bootstrap_cases() -> list[Case]:
    marks = {"data": Dataset("marks"), "r": 100, "seed": 1}
    coronary = {"data": Dataset("coronary"), "r": 20, "seed": 2}
    faults = {
        "threshold": {"data": network_data(1, 120, 5, "continuous")},
        "share-at-threshold": {"data": network_data(54, 120, 5, "continuous"), "threshold": 0.95},
        "triangle": {"data": _triangle(), "options": {"alpha": 1e-6}, "threshold": 0.5},
    }
    short = {"r": 20, "seed": 1}
    return [
        *(Case(name, call | short) for name, call in faults.items()),
        *(Case(f"{name}-like-r", call | short | {"like_r": True}) for name, call in faults.items()),
        Case("default", short | {"data": network_data(3, 120, 5, "continuous")}),
        Case(
            "200-samples",
            {"data": _lost_separator()[["x", "a", "b"]][:15], "seed": 1, "like_r": True},
        ),
        Case("marks-like-r", marks | {"like_r": True}),
        Case("coronary-like-r", coronary | {"like_r": True}),
        Case("births-like-r", marks | {"data": _births(), "threshold": 0.95, "like_r": True}),
    ]


def _fit_cases() -> list[Case]:
    heart = "[Smoking][Family][M. Work|Smoking:Family][Pressure|Smoking:M. Work]"
    births = "[race][ht][smoke|race][age][lwt|age:race][bwt|age:lwt:race:smoke:ht]"
    marks = load("marks")
    copied = {
        "data": marks.assign(TWICE=2 * marks["ALG"]),
        "model": "[ALG][TWICE|ALG][ANL|ALG:TWICE]",
    }
    return [
        Case(
            "marks", {"data": Dataset("marks"), "model": "[ALG][ANL|ALG][VECT][STAT|ALG:ANL:VECT]"}
        ),
        Case("coronary", {"data": Dataset("coronary"), "model": heart}),
        Case(
            "coronary-bayes",
            {
                "data": Dataset("coronary"),
                "model": heart,
                "options": {"method": "bayes", "iss": 10},
            },
        ),
        Case(
            "airquality", {"data": Dataset("airquality"), "model": "[Temp][Wind][Ozone|Temp:Wind]"}
        ),
        Case("births", {"data": _births(), "model": births}),
        Case("aliased", copied),
        Case(
            "replaced",
            {"data": _births(), "model": births, "options": {"replace_unidentifiable": True}},
        ),
        Case("illegal", {"data": _births()[["age", "smoke"]], "model": "[age][smoke|age]"}),
    ]


_KINDS = ("discrete", "continuous", "mixed")


def _to_test(kind: str, size: int) -> Values:
    return {"data": network_data(7, size, 4, kind), "columns": list("ACBD"), "like_r": True}


def _to_learn(kind: str, size: int, width: int = 0, missing: bool = False) -> Values:
    data = network_data(7, size, width or (8 if size < 1000 else 20), kind, missing=missing)
    return {"data": data, "like_r": True}


def _to_orient(nodes: int) -> Values:
    names = [f"V{at:03}" for at in range(nodes)]
    return {"model": random_model(7, pd.DataFrame(columns=names), 3 / nodes)}


def _to_bootstrap(size: int) -> Values:
    return {
        "data": network_data(7, size, 7, "mixed"),
        "r": 100 if size < 1000 else 10,
        "seed": 1,
        "like_r": True,
    }


def _to_fit(size: int) -> Values:
    data = network_data(7, size, 10, "mixed")
    return {"data": data, "model": random_model(7, data)}


SUMS = "sums over rows, in another order; a likelihood ratio is a difference of such sums"
SQUARES = "R solves by QR or from covariances, the port from centred cross-products"
_UNUSED = Condition(
    r="levels that are not observed",
    python="DataWarning: .* levels that no row takes",
    one_sided="R does not look for unused levels in mixed data",
)
_ILLEGAL = Condition(
    r="^arc .* violates the assumptions", python="ArgumentError: .* continuous node"
)
CYCLE = Condition(r="contains cycles|not (allow an )?acyclic", python="ArgumentError: .* a cycle")
_EMPTY_ROWS = Condition(r="contain only missing values", one_sided="the result counts such rows")
_LISTS = {
    "empty": _EMPTY_ROWS,
    "illegal": _ILLEGAL,
    "cycle": CYCLE,
    "unused": _UNUSED,
    "one-way": Condition(r="^the direction .* will be ignored", one_sided="the other one is kept"),
}

_PAIRS = [
    Pair(
        "bnlearn/ci-test",
        _one_test,
        tool("one_test", "bnlearn.R"),
        {
            "statistic": Close(1e-8, reason=SUMS, scale=lambda r: 1.0),
            "df": Exact(),
            "n_dropped": Exact(),
            "p_value": Close(1e-6, reason="a far tail magnifies the statistic's rounding error"),
        },
        cases=_test_cases,
        strategy=inputs.independence_calls(),
        benchmarks=[
            Benchmark(partial(_to_test, kind), [200, 200_000], label=kind) for kind in _KINDS
        ],
        packages=["bnlearn"],
        conditions={
            "unused": _UNUSED,
            "empty": _EMPTY_ROWS,
            "no df": Condition(r="zero degrees of freedom", one_sided="the result shows its df"),
            "unsuited": Condition(r="may only be used", python="ArgumentError: .* may not be used"),
        },
        r_call='ci.test("MECH", "STAT", "ALG", data = marks, test = "zf")',
        python_call='pi.ci_test("MECH", "STAT", "ALG", data=marks, test="zf")',
    ),
    Pair(
        "bnlearn/pc-stable",
        _learned,
        tool("learned", "bnlearn.R"),
        Exact(),
        cases=_learning_cases,
        strategy=inputs.learning_calls(),
        recorded_examples=16,
        packages=["bnlearn"],
        conditions=_LISTS
        | {"conflict": Condition(r="is not applicable", python="DataWarning: v-structures")},
        benchmarks=[
            *(Benchmark(partial(_to_learn, kind), [200, 20_000], label=kind) for kind in _KINDS),
            Benchmark(partial(_to_learn, "continuous", width=40), [200, 2000], label="40 nodes"),
            Benchmark(
                partial(_to_learn, "continuous", missing=True),
                [200, 4000],
                label="missing values",
            ),
        ],
        r_call="pc.stable(data, alpha = 0.01, blacklist = banned, max.sx = 3)",
        python_call="pi.pc_stable(data, alpha=0.01, blacklist=banned, max_sx=3)",
    ),
    Pair(
        "bnlearn/orientation",
        _reoriented,
        tool("reoriented", "bnlearn.R"),
        Exact(),
        cases=[
            Case("asia", {"model": "[A][S][T|A][L|S][B|S][D|B:E][E|T:L][X|E]"}),
            Case("diamond", {"model": "[A][B|A][C|A][D|A:B:C]"}),
            Case(
                "chordless",
                {
                    "model": "[A][B|A][C|B][D|C]",
                    "edges": pd.DataFrame({"from": ["A"], "to": ["D"]}),
                },
            ),
        ],
        strategy=inputs.graph_calls(),
        benchmarks=[Benchmark(_to_orient, [10, 200], label="nodes")],
        recorded_examples=40,
        packages=["bnlearn"],
        conditions={
            "none": Condition(r="no consistent extension", python="no consistent extension")
        },
        r_call='cextend(cpdag(model2network("[A][B|A]")))',
        python_call='pi.cextend(pi.cpdag(pi.model2network("[A][B|A]")))',
    ),
    Pair(
        "bnlearn/boot-strength",
        _bootstrapped,
        tool("bootstrapped", "bnlearn.R"),
        {
            "averaged": Exact(),
            "next_uniform": Exact(),
            "*": Close(1e-15, reason="ratios of the same counts, rounded at different steps"),
        },
        cases=_bootstrap_cases,
        strategy=inputs.bootstrap_calls(),
        packages=["bnlearn"],
        conditions=_LISTS
        | {"dropped": Condition(r="would introduce cycles", python="would close a cycle")},
        benchmarks=[Benchmark(_to_bootstrap, [200, 20_000])],
        r_call='averaged.network(boot.strength(data, R = 100, algorithm = "pc.stable"), 0.95)',
        python_call="pi.averaged_network(pi.boot_strength(data, r=100, seed=1), threshold=0.95)",
    ),
    Pair(
        "bnlearn/bn-fit",
        _fitted,
        tool("fitted_parameters", "bnlearn.R"),
        {
            "nparams": Exact(),
            "*.prob": Close(1e-14, reason="ratios of the same counts"),
            "*": Close(1e-8, 1e-9, reason=SQUARES),
        },
        cases=_fit_cases,
        strategy=inputs.fit_calls(),
        packages=["bnlearn"],
        conditions={"illegal": _ILLEGAL, "unused": _UNUSED, "empty": _EMPTY_ROWS},
        benchmarks=[Benchmark(_to_fit, [200, 200_000])],
        r_call="bn.fit(cextend(network), data)",
        python_call="pi.bn_fit(pi.cextend(network), data)",
    ),
]
PAIRS = [restatable(pair) for pair in _PAIRS]
