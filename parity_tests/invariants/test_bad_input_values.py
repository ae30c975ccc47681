"""Every public name that takes figures or earlier results, and a check that none is left out.

Each argument in turn is replaced by something that cannot stand for it. The call must raise a
pyimpl error, or give what the clean call gives.
"""

import inspect
import warnings
from functools import cache
from operator import attrgetter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pyimpl as pi
from parity_tests.invariants.bad_input_calls import ENTRIES
from parity_tests.invariants.bad_input_methods import fit
from parity_tests.invariants.bad_input_runs import histories, patients
from pyimpl.errors import PyimplError, PyimplWarning


def targeted():
    dag = pi.DAG([pi.node("Y", "rnorm"), pi.action("set", pi.node("Y", "rconst", const=1), k=1)])
    return pi.set_target_e(dag, "Y", param="set")


MADE = {
    "GlmFit": lambda: fit("glm"),
    "Design": lambda: fit("design"),
    "RStream": lambda: pi.RStream(1),
    "LTable": cache(lambda: pi.l_table(0.8, conf_int=(0.7, 0.9), p_treatment=0.4, p_outcome=0.3)),
    "PointProcessWeights": cache(lambda: pi.point_process_weights(histories(), confounders="x")),
    "Replicates": cache(lambda: pi.monte_carlo(lambda s: {"b": (s.rnorm(1)[0], 1)}, 5, seed=1)),
}
network = cache(lambda: pi.model2network("[A][B|A]"))
strengths = cache(lambda: pi.boot_strength(patients()[["x", "y"]], r=3, seed=1))
rhos = {"rho_tu": 0.2, "rho_yu": 0.3}

# An argument given as a function is made when the test runs.
CALLS = {
    "smd_from_means": {"mean1": 12.0, "sd1": 4.0, "mean0": 10.0, "sd0": 3.0},
    "smd_from_proportions": {"p1": 0.8, "p0": 0.2},
    "e_value": {"estimate": 2.0, "conf_int": [1.5, 3.0], "measure": "RR", "true": 1.1},
    "l_table": {"estimate": 0.8, "conf_int": [0.7, 0.9], "p_treatment": 0.4, "p_outcome": 0.3},
    "biserial_from_point_biserial": {"r": 0.3, "p": 0.4},
    "tetrachoric_from_odds_ratio": {"odds_ratio": 2.0, "p1": 0.4, "p2": 0.3},
    "normal_nodes": {"names": lambda: ["A", "B"], "mean": [0.0, 1.0], "sigma": lambda: np.eye(2)},
    "simulate_point_process": {"n": 5, "tau": 3.0, "seed": 1},
    "triangulation_cohort": {"practices": 4, "patients": 5, "seed": 1},
    "monte_carlo": {"analyse": lambda: lambda s: s.runif(1)[0], "replicates": 3, "seed": 1},
    "basehaz": {"fit": lambda: fit("cox")},
    "vcov_hc": {"fit": lambda: fit("glm")},
    "pool": {"fits": lambda: [fit("lm"), fit("lm")]},
    "heterogeneity": {"estimates": lambda: fit("lm").estimates},
    "forest_plot": {"estimates": lambda: fit("lm").estimates, "level": 0.9},
    "averaged_network": {"strength": strengths, "threshold": 0.5},
    "cextend": {"x": network},
    "cpdag": {"x": network},
    "pdag2dag": {"x": network, "ordering": lambda: ["A", "B"]},
    "model2network": {"string": "[A][B|A]"},
    "learner": {"name": "SL.glm"},
    "node": {"name": "A", "distr": "rnorm", "t": 1},
    "action": {"name": "set", "nodes": lambda: pi.node("A", "rconst", const=1)},
    "DAG": {"nodes": lambda: [pi.node("A", "rnorm")]},
    "sim": {"dag": targeted, "n": 5, "rndseed": 1},
    "set_target_e": {"dag": targeted, "outcome": "Y", "param": "set"},
    "set_target_msm": {"dag": targeted, "outcome": "Y", "formula": "Y ~ k"},
    "LTableGrid": {**rhos, "span": 0.1, "step": 0.05, "replicates": 3, "n": 100},
    "Estimates": {"names": lambda: ["a"], "estimate": [1.0], "covariance": lambda: [[1.0]]},
    "RStream": {"seed": 1},
    "RStream.set_seed": {"seed": 1},
    "RStream.skip": {"n": 2},
    "RStream.from_random_seed": {"random_seed": lambda: pi.RStream(1).random_seed},
    "RStream.runif": {"n": 2, "min": [0.0, 0.5], "max": 2.0},
    "RStream.rnorm": {"n": 2, "mean": [0.0, 0.5], "sd": 2.0},
    "RStream.rexp": {"n": 2, "rate": [1.0, 2.0]},
    "RStream.rgamma": {"n": 2, "shape": [1.0, 2.0], "scale": 2.0},
    "RStream.rchisq": {"n": 2, "df": [1.0, 2.0], "ncp": 2.0},
    "RStream.rpois": {"n": 2, "lambda_": [1.0, 2.0]},
    "RStream.rbinom": {"n": 2, "size": 3, "prob": [0.2, 0.5]},
    "RStream.sample": {"values": 2, "size": 1, "prob": [0.2, 0.8]},
    "RStream.sample_indices": {"n": 2, "size": 1, "prob": [0.2, 0.8]},
    "GlmFit.with_vcov": {"vcov": lambda: pi.vcov_hc(fit("glm"))},
    "LTable.evaluate": {"rho_tu": [0.1, 0.2], "rho_yu": 0.3},
    "LTable.locate": rhos,
    "LTable.plot": rhos,
    "LTable.null_boundary": {"rho_tu": [0.1, 0.2]},
    "LTable.plausible_range": {"rho_tu": [0.1, 0.2], "rho_yu": [0.1, 0.3]},
    "PointProcessWeights.at": {"time": 6.0},
    "PointProcessWeights.summary": {"times": [3.0, 6.0]},
    "Replicates.performance": {"truth": 0.0, "null": 0.5},
    "Replicates.plot": {"truth": 0.0},
}


def each_figure(change):
    return lambda value: (
        [change(value[0]), *value[1:]] if isinstance(value, list) else change(value)
    )


SPOILERS = {
    "missing": each_figure(lambda _: np.nan),
    "infinite": each_figure(lambda _: np.inf),
    "text": each_figure(lambda value: "?" if isinstance(value, str) else str(value)),
    "frame": lambda _: pd.DataFrame({"a": [1, 2], "b": ["c", "d"]}),
}
# Spoilt arguments that have a meaning of their own.
MEANINGFUL = {
    ("action", "name", "text"),
    ("node", "name", "text"),
    ("normal_nodes", "mean", "text"),
}
MEANINGFUL |= {("Estimates", "estimate", "missing"), ("Estimates", "estimate", "infinite")}


def call(name, /, **changes):
    owner, _, method = name.rpartition(".")
    function = getattr(MADE[owner]() if owner else pi, method)
    arguments = {key: value() if callable(value) else value for key, value in CALLS[name].items()}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", PyimplWarning)
        result = function(**arguments | changes)
    plt.close("all")
    return result


@pytest.mark.parametrize(
    ("name", "argument"), [(name, argument) for name in CALLS for argument in CALLS[name]]
)
def test_a_spoilt_argument_is_refused_or_read_as_the_clean_one(name, argument):
    clean, value = call(name), CALLS[name][argument]
    for kind, spoil in SPOILERS.items():
        if (name, argument, kind) not in MEANINGFUL:
            try:
                found = call(name, **{argument: spoil("?" if callable(value) else value)})
            except PyimplError:
                continue
            assert kind == "text" and repr(found) == repr(clean), (kind, found)


# Arguments that set an option, or name a part of the result itself.
OPTIONS = """
    self level alpha ax digits type like_r as_published centered abs var_order threshold highlight
    action step node from_ to name names method methods variables which_xs group distance weights
    subclass id include_s_weights drop_unmatched n seed latency limits
"""
# Steps of our own methods, which see only what those have checked.
INNER_STEPS = """
    Cohort.exposure_within Cohort.sum_of_earlier CoxFit.padded DAG.with_target Design.changed
    Estimates.reported GlmFit.blanked GlmFit.extra_offset_for GlmFit.labelled
    GlmFit.quadratic_halves GlmFit.undetermined LatentCorrelation.of RStream.from_state
"""


def public_callables():
    """The functions; and the methods, each under the first class to have it."""
    found = {name: getattr(pi, name) for name in sorted(pi.__all__)}
    methods = {}
    for owner, each in found.items():
        for name, member in inspect.getmembers(each) if inspect.isclass(each) else ():
            if callable(member) and not name.startswith("_"):
                methods.setdefault(getattr(member, "__func__", member), f"{owner}.{name}")
    functions = [name for name, each in found.items() if inspect.isroutine(each)]
    return functions, list(methods.values())


def test_every_public_name_is_in_a_battery_or_takes_no_data():
    functions, methods = public_callables()
    tried = {name.split()[0] for name in ENTRIES} | CALLS.keys()
    excused = tried | set(INNER_STEPS.split())
    assert set(functions) - tried == set()
    unknown = {
        name: others
        for name in methods
        if name not in excused
        and (others := inspect.signature(attrgetter(name)(pi)).parameters.keys() - OPTIONS.split())
    }
    assert unknown == {}
    with_data = [
        name for name in CALLS if "data" in inspect.signature(attrgetter(name)(pi)).parameters
    ]
    assert with_data == []
