"""What only the port's DAGs offer, against draws by hand: Python functions, and shared uniforms."""

from __future__ import annotations

from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Close, Pair
from r_reference.pairs import Values
from r_reference.suite.common import tool

_STANDARD = {"S1": "rnorm", "S2": "runif", "S3": "rexp"}


def _expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _risk(W: Any, A: Any, L: Any, t: int, slopes: Any, drift: float) -> Any:
    return _expit(W + slopes[1] * A + sum(L.values()) + drift * t)


def _dag() -> Any:
    dag = pi.DAG(constants={"slopes": [0.5, -2], "drift": -0.25, "odd": [1, 3]})
    for part in (
        pi.node("W", "rnorm", mean=1, sd=2),
        pi.node("U", "runif", min=-1, max=lambda W: 1 + abs(W)),
        pi.node("K", "rcat.b1", probs=[0.2, "plogis(W) / 2"]),
        pi.node("J", "rcat.b0", probs=lambda U: np.stack([_expit(U) / 2, 0 * U + 0.25], axis=1)),
        pi.node("A", "rbern", prob="plogis(slopes[1] * W)"),
        pi.node("B", "rbinom", size="3 * K", prob="0.3 + 0.4 * A"),
        pi.node("P", "rpois", lambda_="2 + (K %in% odd) * pi"),
        pi.node("G", "rgamma", shape="2 * J", rate="1 + A"),
        pi.node("E", "rexp", rate="1 + G"),
        [pi.node(name, distr) for name, distr in _STANDARD.items()],
        pi.node("S4", "rgamma", shape=2),
        pi.node("L", "rbern", t=[0, 1], prob=_risk),
        pi.action("off", pi.node("A", "rconst", const=False)),
        pi.action("on", pi.node("A", "rconst", const=0), dose=1),
        pi.action("on", pi.node("A", "rconst", const="dose")),
    ):
        dag += part
    return pi.set_target_e(dag, "L", t=[0, 1], param="on / (1 - on) / (off / (1 - off))")


def _summary(world: Any) -> Any:
    world = world.assign(S1=world.filter(regex="^S").sum(axis=1))
    kept = world.drop(columns=["ID", "dose", "S2", "S3", "S4"], errors="ignore").to_numpy(float)
    return np.vstack([kept[-8:], kept.mean(axis=0)])


def _drawn(**run: Any) -> Values:
    dag = _dag()
    worlds = pi.sim(dag, actions=["off", "on"], **run)
    return {
        "observed": _summary(pi.sim(dag, **run)),
        **{name: _summary(world) for name, world in worlds.items()},
        "target": pi.eval_target(dag, **run).tidy()["estimate"].to_numpy(),
        "from_data": pi.eval_target(dag, data=worlds).res.to_numpy(),
    }


def _run(n: int, rndseed: int, common: bool) -> Values:
    return {"n": n, "rndseed": rndseed, "common_random_numbers": common}


PAIRS = [
    Pair(
        "dag/python",
        _drawn,
        tool("hand_drawn_dag", "dag_python.R"),
        Close(1e-9, 1e-11, reason="the same uniforms, through other quantile functions"),
        cases={
            "several-blocks": _run(17_000, 1, False),
            "common-random-numbers": _run(300, 2, True),
        },
        strategy=st.builds(_run, st.integers(100, 300), st.integers(0, 10**6), st.booleans()),
        recorded_examples=0,
        r_call="set.seed(seed_of_node); qnorm(runif(n), mean, sd)",
        python_call='pi.sim(dag, n, actions=["off", "on"], common_random_numbers=True)',
    )
]
