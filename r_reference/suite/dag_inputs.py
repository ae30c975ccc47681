"""DAGs as plain dictionaries, which both languages can build from."""

from __future__ import annotations

from typing import Any

from hypothesis import strategies as st

Spec = dict[str, Any]


def spec(name: str, distr: str, t: Any = None, efu: Any = None, **parameters: Any) -> Spec:
    """The arguments of one ``node``."""
    named = {key.rstrip("_"): value for key, value in parameters.items()}
    times = t if t is None or isinstance(t, int) else list(t)
    return {"name": name, "distr": distr, "t": times, "efu": efu, "parameters": named}


def listed(*nodes: Spec) -> dict[str, Spec]:
    return {f"node{at:02}": each for at, each in enumerate(nodes)}


def intervention(*nodes: Spec, **attributes: Any) -> Spec:
    return {"nodes": listed(*nodes), "attributes": attributes or None}


@st.composite
def _linear(draw: st.DrawFn, parents: list[str]) -> str:
    """Bounded, so that no chain of nodes can overflow."""
    shapes = st.sampled_from(["{}", "({} > 0.5)", "abs({})", "ifelse({} == 1, 2, -1)"])
    slopes = st.sampled_from(["+ 0.5", "- 0.3", "+ 2"])
    chosen = draw(st.lists(st.sampled_from(parents), max_size=3)) if parents else []
    terms = "".join(f" {draw(slopes)} * {draw(shapes).format(parent)}" for parent in chosen)
    return f"3 * sin({draw(st.sampled_from(['0.1', '-0.4', '1']))}{terms})"


# Parameters of 0 or 1 draw nothing, and large ones switch to other algorithms.
_EQUATIONS = [
    ("rbern", {"prob": "plogis({0})"}),
    ("rbern", {"prob": "ifelse({0} > 1, 1, 0.5) * ({1} < 1)"}),
    ("rnorm", {"mean": "{0}", "sd": "0.5"}),
    ("rnorm", {"mean": "{0}", "sd": "1 * ({1} > 0)"}),
    ("runif", {"min": "{0}", "max": "4"}),
    ("rbinom", {"size": "ifelse({0} > 0, 200, 3)", "prob": "plogis({1})"}),
    ("rpois", {"lambda_": "exp({0})"}),
    ("rexp", {"rate": "exp({0} / 3)"}),
    ("rgamma", {"shape": "ifelse({0} > 0, 0.5, 4)", "rate": "exp({1} / 3)"}),
    ("rconst", {"const": "{0}"}),
    ("rcat.b0", {"probs": "c(0.2, plogis({0}) / 2)"}),
    ("rcat.b1", {"probs": "c(plogis({0}), 0, 1 - plogis({0}))"}),
    ("rshifted", {"shift": "{0}"}),
]


@st.composite
def _node(draw: st.DrawFn, name: str, parents: list[str], t: Any = None) -> Spec:
    distr, templates = draw(st.sampled_from(_EQUATIONS))
    linear = draw(_linear(parents)), draw(_linear(parents))
    return spec(name, distr, t, **{key: text.format(*linear) for key, text in templates.items()})


_runs = st.fixed_dictionaries({"n": st.integers(2, 25), "rndseed": st.integers(0, 2**31 - 1)})


@st.composite
def static_dags(draw: st.DrawFn) -> Spec:
    names = [f"V{number}" for number in range(draw(st.integers(2, 5)))]
    nodes = [draw(_node(name, names[:at])) for at, name in enumerate(names)]
    at = draw(st.integers(1, len(names) - 1))
    actions = {
        "fixed": intervention(spec(names[at], "rbern", prob=draw(st.sampled_from([0, 1])))),
        "rule": intervention(draw(_node(names[at], [*names[:at], "theta"])), theta=0.7),
    }
    latent = draw(st.sampled_from([None, names[0]]))
    return {"nodes": listed(*nodes), "actions": actions, "latent": latent, **draw(_runs)}


@st.composite
def longitudinal_dags(draw: st.DrawFn) -> Spec:
    last = draw(st.integers(1, 3))
    every, later = range(last + 1), range(1, last + 1)
    past = ["W", "t", "L[t-1]", "A[t-1]", "sum(A[0:(t-1)])"]
    present = ["W", "L[t]", "A[t]", "mean(A[0:t])", "L[0]"]
    ending = draw(st.sampled_from([True, "W > 0", False]))
    nodes = [
        draw(_node("W", [])),
        draw(_node("L", ["W"], 0)),
        draw(_node("L", past, later)),
        spec("A", "rbern", every, prob=f"if (t == 0) 0.5 else plogis({draw(_linear(past))})"),
        spec("C", "rbern", every, True, prob=draw(st.sampled_from([0, 0.2]))),
        spec("Y", "rbern", every, ending, prob=f"plogis({draw(_linear(present))} - 2)"),
    ]
    uncensored = spec("C", "rbern", every, prob=0)
    rule = spec("A", "rbern", every, prob="1 * (L[t] >= theta)")
    actions = {
        "always": intervention(spec("A", "rbern", every, prob="theta"), uncensored, theta=1),
        "rule": intervention(rule, uncensored, theta=0.5),
    }
    return {"nodes": listed(*nodes), "actions": actions, **draw(_runs)}


@st.composite
def reshaped_dags(draw: st.DrawFn) -> Spec:
    inputs = draw(longitudinal_dags())
    ltcf = draw(st.sampled_from([None, "Y"])) if inputs["nodes"]["node05"]["efu"] else None
    return {**inputs, "wide": draw(st.booleans()), "ltcf": ltcf}


@st.composite
def targets(draw: st.DrawFn) -> Spec:
    inputs = draw(longitudinal_dags())
    outcome = inputs["nodes"]["node05"]
    outcome["efu"] = True
    target = {"outcome": "Y", "t": outcome["t"]}
    if draw(st.booleans()):
        target["param"] = draw(st.sampled_from(["rule", "always - rule", "always/rule"]))
    else:
        formula = draw(st.sampled_from(["Y ~ theta + t", "Y ~ S(mean(A[0:t]))"]))
        target |= {"formula": formula, "family": "gaussian", "hazard": draw(st.booleans())}
    return {**inputs, "n": inputs["n"] + 60, "target": target}
