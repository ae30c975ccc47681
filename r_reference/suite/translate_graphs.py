"""Translations of simcausal's simulations and bnlearn's networks.

A DAG is built up in many calls that compute nothing, so it is translated where it is first used.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from r_reference import Close, Exact
from r_reference.pairs import RFunction, Values
from r_reference.suite.common import tool
from r_reference.suite.translating import (
    PI,
    SAME_STEPS,
    Arguments,
    function,
    keywords,
    leading,
    listed,
    stream,
)
from r_reference.tolerances import Tolerance
from r_reference.translations import Invoke, Translation

_FLAGS = {"TRUE": True, "FALSE": False}
_DRAWS: dict[str, Tolerance] = {
    "*.columns": Exact(),
    "*": Close(1e-11, 1e-11, reason="the same uniforms; last bits pass from parent to child"),
}


def _r(name: str) -> RFunction:
    return tool(name, "simcausal.R", "translate_graphs.R")


def _node(node: Arguments) -> Invoke:
    efu = _FLAGS.get(node["efu"], node["efu"])
    options = {name: value for name, value in (("t", node["t"]), ("efu", efu)) if value is not None}
    options |= keywords(dict(node["parameters"]))
    if node["distr"] == "mvtnorm::rmvnorm":
        return Invoke(PI, "normal_nodes", [listed(node["name"])], options)
    return Invoke(PI, "node", [node["name"], node["distr"]], options)


def _dag(arguments: Arguments) -> Invoke:
    (dag,) = leading(arguments, "DAG")
    actions = [
        Invoke(PI, "action", [name, [*map(_node, each["nodes"])]], dict(each["attributes"] or {}))
        for name, each in dict(dag["actions"]).items()
    ]
    options = {"latent_v": dag["latent"], "constants": dag["constants"], "like_r": True}
    parts = [*map(_node, dag["nodes"]), *actions]
    return Invoke(PI, "DAG", [parts], {name: value for name, value in options.items() if value})


def _simulation(name: str, dag: Invoke, arguments: Arguments) -> Invoke:
    state = stream(arguments)
    if arguments.get("rndseed") is None:
        arguments["rndseed"] = state
    return Invoke(PI, name, [dag, *leading(arguments, "n")], keywords(arguments, "verbose"))


def _worlds(found: Any) -> Values:
    return {
        name: {"columns": " ".join(frame), **{key: frame[key].to_numpy() for key in frame}}
        for name, frame in (found if isinstance(found, dict) else {"observed": found}).items()
    }


def _target(arguments: Arguments) -> Invoke:
    (target,) = leading(arguments, "target")
    setter = "set_target_msm" if "formula" in target else "set_target_e"
    dag = Invoke(PI, setter, [_dag(arguments), target.pop("outcome")], keywords(target))
    if "data" in arguments:
        return Invoke(PI, "eval_target", [dag], {"data": arguments["data"]})
    return _simulation("eval_target", dag, arguments)


def _on_network(name: str, arguments: Arguments) -> Invoke:
    if isinstance(graph := arguments.get("x"), dict):
        ordering = {"ordering": listed(graph["nodes"])}
        arguments["x"] = Invoke(PI, "model2network", [graph["model"]], ordering)
    return function(name, "x", unused=("debug",))(arguments)


def _boot_strength(arguments: Arguments) -> Invoke:

    if arguments.get("algorithm.args"):
        arguments["algorithm.args"] = keywords(arguments["algorithm.args"])
    return function("boot_strength", "data", unused=("debug",), like_r=True)(arguments)


def _strengths(found: Any) -> Values:
    table = found.to_frame()
    shares = {name: table[name].to_numpy() for name in ("strength", "direction")}
    return shares | {"threshold": found.threshold}


def _parameters(fit: Any) -> Values:
    fields = ("prob", "coefficients", "sd")
    return {
        name: {key: value.ravel("F") for key, value in vars(fit[name]).items() if key in fields}
        for name in fit
    }


_NETWORKS: dict[str, Callable[[Arguments], Invoke]] = {
    "pc.stable": function("pc_stable", "x", unused=("debug",), like_r=True),
    "model2network": function("model2network", "string", unused=("debug",)),
    "averaged.network": function("averaged_network", "strength"),
    **{name: partial(_on_network, name) for name in ("cpdag", "cextend", "pdag2dag")},
}

TRANSLATIONS = [
    *(
        Translation(
            f"simcausal::{name}",
            lambda arguments: _simulation("sim", _dag(arguments), arguments),
            _r("sim_outputs"),
            _worlds,
            _DRAWS,
            r_inputs="sim_inputs",
            pages=[f"simcausal/{topic}" for topic in (name, "node", "set.DAG", "action")],
            random=True,
        )
        for name in ("sim", "simobs", "simfull")
    ),
    Translation(
        "simcausal::eval.target",
        _target,
        _r("target_outputs"),
        lambda found: {"value": found.res},
        {"value": Close(1e-9, 1e-11, reason="means of, or glm on, the same draws")},
        r_inputs="target_inputs",
        pages=[f"simcausal/{topic}" for topic in ("eval.target", "set.targetE", "set.targetMSM")],
        random=True,
    ),
    *(
        Translation(
            f"bnlearn::{name}",
            call,
            _r("network_outputs"),
            lambda found: {"nodes": list(found.nodes), "arcs": found.amat},
            {"*": Exact()},
            r_inputs="network_inputs",
        )
        for name, call in _NETWORKS.items()
    ),
    Translation(
        "bnlearn::ci.test",
        function("ci_test", "x", "y", unused=("debug",), like_r=True),
        _r("test_outputs"),
        lambda found: {name: getattr(found, name) for name in ("statistic", "df", "p_value")},
        {
            "statistic": Close(1e-8, reason=SAME_STEPS, scale=lambda _: 1),
            "df": Exact(),
            "p_value": Close(1e-6, reason="a far tail magnifies the statistic's rounding error"),
        },
        r_inputs="test_inputs",
    ),
    Translation(
        "bnlearn::boot.strength",
        _boot_strength,
        _r("strength_outputs"),
        _strengths,
        {"*": Close(1e-15, reason="ratios of the same counts, rounded at different steps")},
        random=True,
    ),
    Translation(
        "bnlearn::bn.fit",
        partial(_on_network, "bn_fit"),
        _r("parameter_outputs"),
        _parameters,
        {
            "*.prob": Close(1e-14, reason="ratios of the same counts"),
            "*": Close(1e-8, 1e-9, reason="least squares by different decompositions"),
        },
        r_inputs="network_inputs",
    ),
]
