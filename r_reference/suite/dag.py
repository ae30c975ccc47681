"""DAG simulation against simcausal, and against base R drawing node by node."""

from __future__ import annotations

from functools import partial
from typing import Any

import pyimpl as pi
from r_reference import Benchmark, Case, Close, Condition, Exact, Pair
from r_reference.suite import dag_inputs
from r_reference.suite.common import tool
from r_reference.suite.dag_inputs import Spec, intervention, listed, spec
from r_reference.tolerances import Tolerance


def _rshifted(stream: Any, n: int, shift: Any) -> Any:
    return shift + stream.rexp(n) - stream.runif(n)


def _nodes(specs: dict[str, Spec]) -> list[Any]:
    return [
        pi.node(
            each["name"],
            _rshifted if each["distr"] == "rshifted" else each["distr"],
            t=each["t"],
            efu=each["efu"],
            **each["parameters"],
        )
        for each in specs.values()
    ]


def _dag(nodes: dict[str, Spec], actions: Any, latent: str | None, like_r: bool = False) -> Any:
    interventions = [
        pi.action(name, _nodes(each["nodes"]), **(each["attributes"] or {}))
        for name, each in (actions or {}).items()
    ]
    return pi.DAG([*_nodes(nodes), *interventions], latent_v=latent or (), like_r=like_r)


def _simulate(nodes: Spec, actions: Any = None, latent: Any = None, **run: Any) -> Spec:
    dag = _dag(nodes, actions, latent, run.pop("like_r", False))
    worlds = {"observed": pi.sim(dag, **run), **pi.sim(dag, actions=dag.actions, **run)}
    return {
        name: {"columns": " ".join(frame), **{key: frame[key].to_numpy() for key in frame}}
        for name, frame in worlds.items()
    }


def _target(nodes: Spec, actions: Spec, target: Spec, latent: Any = None, **run: Any) -> Spec:
    is_model = "formula" in target
    set_target: Any = pi.set_target_msm if is_model else pi.set_target_e
    result = pi.eval_target(set_target(_dag(nodes, actions, latent), **target), **run)
    return {"coefficients" if is_model else "means": result.res}


def _papers_dag(n: int) -> Spec:
    from pyimpl.studies.tmle_dag import NODES

    nodes = [spec(each.name, str(each.distr), **each.parameters) for each in NODES]
    return {"nodes": listed(*nodes), "n": n, "rndseed": 7}


_SET_Z = {f"Z{z}": intervention(spec("Z", "rbern", prob=z)) for z in (1, 0)}
_EVERY_DISTRIBUTION = listed(
    spec("U", "runif", min=-1, max=2),
    spec("W", "rnorm", mean="U", sd="abs(U)"),
    spec("K", "rcat.b1", probs="c(0.2, 0.3)"),
    spec("J", "rcat.b0", probs="c(plogis(W) / 2, 0.25, 0.25)"),
    spec("B", "rbinom", size="K * 50", prob="plogis(U)"),
    spec("P", "rpois", lambda_="exp(1 + J)"),
    spec("G", "rgamma", shape=2, rate="K"),
    spec("E", "rexp", rate="G"),
    spec("S", "rshifted", shift="W"),
    spec("D", "rconst", const="ifelse(K == 1 & W > 0, B - P, S^2)"),
)
_NEAR_ONE_HALF = listed(
    spec("K", "rbinom", size=6, prob=0.5), spec("A", "rbern", prob="plogis(K * 2^-54)")
)
_TIMES = range(4)
_SURVIVAL = listed(
    spec("W", "rnorm", mean=0, sd=1),
    spec("V", "rbern", 0, prob=0.5),
    spec("L", "rnorm", _TIMES, mean="if (t == 0) {W} else {0.5 * L[t-1] - A[t-1]}", sd=1),
    spec("A", "rbern", _TIMES, prob="plogis(L[t] + V[0])"),
    spec("C", "rbern", _TIMES, True, prob=0.1),
    spec("Y", "rbern", _TIMES, True, prob="plogis(-1.5 + L[t] - sum(A[0:t]) / 4)"),
)
_UNCENSORED = spec("C", "rbern", _TIMES, prob=0)
_RULES = {
    f"above{cut}": intervention(
        spec("A", "rbern", _TIMES, prob="ifelse(L[t] >= theta, 1, 0)"), _UNCENSORED, theta=cut
    )
    for cut in (0, 1)
}
_REGIMENS = {
    f"from{start}": intervention(
        spec("A", "rbern", _TIMES, prob="abar[t]"),
        _UNCENSORED,
        abar=[int(t >= start) for t in _TIMES],
        start=start,
    )
    for start in (0, 2, 4)
}
_RUN = {"n": 25, "rndseed": 11}


def _every_distribution(n: int) -> Spec:
    return {"nodes": _EVERY_DISTRIBUTION, "n": n, "rndseed": 1}


def _static_cases() -> list[Case]:
    return [
        Case("tmle-paper", {**_papers_dag(60), "actions": _SET_Z}),
        Case("near-one-half", {"nodes": _NEAR_ONE_HALF, **_RUN}),
        Case("every-distribution", {"nodes": _EVERY_DISTRIBUTION, "latent": "U", **_RUN}),
    ]


_FOLLOW_UP = Case("dynamic-rules", {"nodes": _SURVIVAL, "actions": _RULES, **_RUN})
_CENSORING = {"half": intervention(spec("C", "rbern", _TIMES, prob=0.5))}
_LAGGED = listed(spec("L", "runif", [0, 1], min="ifelse(t == 0, 0, L[t-1])", max=1))
_COUNTED = listed(
    spec("L", "rbern", _TIMES, prob=0.5),
    spec("N", "rconst", _TIMES, const="sum(I(L[0:t] == rep(0, t + 1)))"),
)
_LONGITUDINAL_CASES = [
    _FOLLOW_UP,
    Case("repeated-constants", {"nodes": _COUNTED, **_RUN}),
    Case("ifelse-on-time", {"nodes": _LAGGED, **_RUN}),
    Case("ifelse-on-time-like-r", {"nodes": _LAGGED, "like_r": True, **_RUN}),
    Case("static-regimens", {"nodes": _SURVIVAL, "actions": _REGIMENS, **_RUN}),
    Case("action-keeps-efu", {"nodes": _SURVIVAL, "actions": _CENSORING, **_RUN}),
    Case("carried-forward", {**_FOLLOW_UP.inputs, "ltcf": "Y"}),
    Case("long", {"nodes": _SURVIVAL, "actions": _REGIMENS, "wide": False, **_RUN}),
    Case("long-carried", {**_FOLLOW_UP.inputs, "wide": False, "ltcf": "Y", "latent": "W"}),
]


def _target_cases() -> list[Case]:
    point = {**_papers_dag(2000), "actions": _SET_Z}
    rules = {"nodes": _SURVIVAL, "actions": _RULES, "n": 500, "rndseed": 3}
    regimens = {**rules, "actions": _REGIMENS}
    outcome = spec("Y", "rbern", _TIMES, True, prob="0.2 * (1 - A[t])")
    protected = {**regimens, "nodes": {**_SURVIVAL, "node05": outcome}}
    over_time = {"outcome": "Y", "t": list(_TIMES)}
    targets: dict[str, tuple[Spec, Spec]] = {
        "mean": (point, {"outcome": "Y", "param": "Z1"}),
        "ratio": (point, {"outcome": "Y", "param": "Z1/Z0"}),
        "point-model": (point, {"outcome": "Y", "formula": "Y ~ Z + W4", "family": "binomial"}),
        "risk-differences": (rules, {**over_time, "param": "above1 - above0"}),
        "hazard-model": (rules, {**over_time, "formula": "Y ~ theta * t", "hazard": True}),
        "risk-model": (rules, {**over_time, "formula": "Y ~ theta + factor(t)", "hazard": False}),
        "no-events": (protected, {**over_time, "formula": "Y ~ start + t", "hazard": False}),
        "summary-model": (
            regimens,
            {
                "outcome": "Y",
                "t": [1, 2, 3],
                "formula": "Y ~ t + S(mean(abar[0:t]))",
                "hazard": True,
            },
        ),
    }
    return [Case(key, {**inputs, "target": target}) for key, (inputs, target) in targets.items()]


def _first_action_has_no_events(inputs: Any, _: Any) -> bool:
    dag, first = _dag(inputs["nodes"], inputs["actions"], None), next(iter(inputs["actions"]))
    data = pi.sim(dag, inputs["n"], actions=first, rndseed=inputs["rndseed"])[first]
    return inputs["target"].get("hazard") is False and not data.filter(regex="^Y_").any(axis=None)


def _last_rows(nodes: Spec, **run: Any) -> Spec:
    """Enough to show the same draws, without sending millions of rows back from R."""
    data = pi.sim(_dag(nodes, None, None), **run)
    return {"last": data.iloc[-100:].to_numpy(float)}


def _followed(n: int, times: int = 4, **options: Any) -> Spec:
    nodes = {
        key: each | {"t": list(range(times))} if isinstance(each["t"], list) else each
        for key, each in _SURVIVAL.items()
    }
    return {"nodes": nodes, "n": n, "rndseed": 1, **options}


def _timed(label: str, inputs: Any, sizes: list[int], **options: Any) -> Benchmark:
    r = tool(_LAST_ROWS, "simcausal.R")
    return Benchmark(inputs, sizes, label=label, python=_last_rows, r=r, **options)


def _timed_target(label: str, **target: Any) -> Benchmark:
    given: Spec = {"actions": _RULES, "target": {"outcome": "Y", "t": list(_TIMES), **target}}
    return Benchmark(partial(_followed, **given), [200, 100_000], label=label)


_LAST_ROWS = """function(nodes, ...) {
  data <- suppressMessages(simcausal::sim(as_dag(nodes, NULL, NULL), ...))
  list(last = unname(sapply(data, tail, 100)))
}"""
_DRAWS: dict[str, Tolerance] = {
    "*.columns": Exact(),
    "*": Close(
        1e-11,
        1e-11,
        reason="the same uniforms; last-bit differences in exp and sin pass from parent to child",
    ),
}
_EXCESS = listed(spec("K", "rcat.b1", probs="c(0.9, 0.6, 0.5)"))
_SIM_CALLS = {
    "r_call": "sim(dag, n = 1000, rndseed = 7)",
    "python_call": "pi.sim(dag, 1000, rndseed=7)",
}


def _draws(name: str, cases: Any, strategy: Any, **others: Any) -> Pair:
    is_base = name.startswith("dag/")
    r = tool("draw_dag", "dag.R") if is_base else tool("simulate_dag", "simcausal.R")
    packages = [] if is_base else ["simcausal"]
    options = {**_SIM_CALLS, "recorded_examples": 4, **others}
    return Pair(
        name, _simulate, r, _DRAWS, cases=cases, strategy=strategy, packages=packages, **options
    )


PAIRS = [
    _draws(
        "dag/static",
        _static_cases,
        dag_inputs.static_dags(),
        benchmarks=[Benchmark(_papers_dag, [200, 500_000])],
    ),
    _draws(
        "dag/longitudinal",
        [_FOLLOW_UP],
        dag_inputs.longitudinal_dags(),
        benchmarks=[Benchmark(_followed, [200, 200_000])],
    ),
    _draws(
        "simcausal/static",
        lambda: [*_static_cases(), Case("excess-probability", {"nodes": _EXCESS, **_RUN})],
        dag_inputs.static_dags(),
        conditions={"excess": Condition(r="add up to more than 1", python="add up to more than 1")},
        benchmarks=[
            _timed("", _papers_dag, [200, 5_000_000], target=8),
            _timed("every distribution", _every_distribution, [200, 500_000]),
        ],
    ),
    _draws(
        "simcausal/longitudinal",
        _LONGITUDINAL_CASES,
        dag_inputs.reshaped_dags(),
        benchmarks=[
            _timed("", _followed, [200, 500_000]),
            _timed("wide", partial(_followed, times=30), [200, 50_000]),
            _timed("long form", partial(_followed, wide=False), [200, 200_000]),
        ],
    ),
    Pair(
        "simcausal/targets",
        _target,
        tool("evaluate_target", "simcausal.R"),
        {
            "means": Close(1e-13, 1e-15, reason="means of the same draws"),
            "coefficients": Close(1e-9, 1e-11, reason="glm on the same draws"),
        },
        cases=_target_cases,
        strategy=dag_inputs.targets(),
        situations={"first-action-has-no-events": _first_action_has_no_events},
        packages=["simcausal"],
        benchmarks=[
            _timed_target("means", param="above1 - above0"),
            _timed_target("hazard model", formula="Y ~ theta * t", hazard=True),
        ],
        r_call='eval.target(set.targetE(dag, "Y", param = "A1-A0"), n = 1e5, rndseed = 1)',
        python_call='pi.eval_target(pi.set_target_e(dag, "Y", param="A1-A0"), 1e5, rndseed=1)',
    ),
]
