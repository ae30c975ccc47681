"""Properties of simulated data, the picture, and bad DAGs."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import special, stats

import pyimpl as pi
from pyimpl import DAG, action, node, sim
from pyimpl.errors import PyimplError
from pyimpl.studies import tmle_dag

W = node("W", "rnorm")


def test_blocks_of_rows_continue_one_stream():
    n, stream = 40_000, pi.RStream(5)
    dag = DAG([W, node("C", "rbern", prob=0.1, efu=True), node("P", "rpois", lambda_="exp(W)")])
    data = sim(dag, n, rndseed=5)
    w, followed = stream.rnorm(n), stream.rbinom(n, 1, 0.1) == 0
    assert_array_equal(data["P"][followed], stream.rpois(followed.sum(), np.exp(w[followed])))
    assert data["P"][~followed].isna().all()


def test_functions_and_expressions_give_the_same_data():
    def history(mean, probs):
        lagged = node("L", "rnorm", t=range(3), mean=mean)
        return sim(DAG([W, lagged, node("K", "rcat.b1", t=2, probs=probs)]), 50, rndseed=1)

    pd.testing.assert_frame_equal(
        history("if (t == 0) W else L[t-1] / 2", ["plogis(W) / 2", 0.3]),
        history(
            lambda W, L, t: L[t - 1] / 2 if t else W,
            lambda W: np.column_stack([special.expit(W) / 2, np.full(len(W), 0.3)]),
        ),
    )


def test_common_random_numbers_make_rows_counterfactual():
    run = {"n": 2000, "rndseed": 1, "common_random_numbers": True}
    dag = tmle_dag.MODEL + node("M", "rnorm", mean="Z")
    observed, worlds = sim(dag, **run), sim(dag, actions=["Z0", "Z1"], **run)
    for z, world in enumerate(worlds.values()):
        assert_array_equal(observed[observed["Z"] == z], world[observed["Z"] == z])
    assert set(worlds["Z1"]["Y"] - worlds["Z0"]["Y"]) == {0, 1}


@pytest.mark.parametrize(
    ("distr", "parameters"),
    [
        ("rbern", {"prob": 0.3}),
        ("rnorm", {"mean": 2, "sd": 3}),
        ("runif", {"min": -1, "max": 4}),
        ("rbinom", {"size": 9, "prob": 0.3}),
        ("rpois", {"lambda_": 4}),
        ("rexp", {"rate": 3}),
        ("rgamma", {"shape": 2, "rate": 3}),
        ("rcat.b1", {"probs": [0.2, 0.5]}),
    ],
)
def test_common_random_numbers_keep_each_distribution(distr, parameters):
    dag = DAG([node("X", distr, **parameters)])
    draws = [sim(dag, 20_000, rndseed=1, common_random_numbers=flag)["X"] for flag in (True, False)]
    assert stats.ks_2samp(*draws).pvalue > 0.001


def test_papers_odds_ratio_from_five_million_rows():
    tracemalloc.start()
    simulated = tmle_dag.simulated_odds_ratio(5_000_000, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert round(simulated, 2) == round(tmle_dag.true_odds_ratio(), 2) == 1.66
    assert peak < 500e6


def test_adding_leaves_the_original_alone_and_may_refer_ahead():
    first = DAG() + node("L", "rconst", t=[0, 1], const="if (t == 0) 1 else A[t-1]")
    second = first + node("A", "rconst", t=[0, 1], const="L[t] + 1")
    assert sim(second, 1).iloc[0].to_dict() == {"ID": 1, "L_0": 1, "A_0": 2, "L_1": 2, "A_1": 3}
    with pytest.raises(PyimplError, match="node L_1"):
        sim(first, 1)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("A", "rnorm", mean="B"), node("B", "rnorm", mean="A")], "cycle: A -> B -> A"),
        ([node("A", "rnorm", mean="W"), W], "node A reads W, which is drawn after it"),
        ([W, node("A", "rnorm", mean="w")], "node A reads w, .* did you mean 'W'"),
        ([W, node("A", "rnorm", mean=lambda w: w)], "node A reads w"),
        ([node("L", "rnorm", t=0, mean="L[t-1]")], "node L_0 reads L_-1"),
        ([node("L", "rnorm", t=[0, 1], mean="L")], "node L_0: L varies over time"),
        ([W, node("A", "rbern", prob="W")], r"node A: prob must .* \[0, 1\]"),
        ([W, node("A", "rcat.b0", probs=[0.5, -0.1])], "node A: probs must"),
        ([W, node("A", "rnorm", sd="log(W)")], "node A: sd must"),
        ([W, node("A", "rnorm", mean="c(W, 1)")], "node A: mean needs one value per subject"),
        ([W, node("A", "rnorm", mean="scale(W)")], "node A: scale cannot be used"),
        ([W, node("A", "rnorm", mean="if (W > 0) 1 else 0")], "node A: .* use ifelse"),
        ([W, node("A", lambda stream, n: [1])], "node A: its distribution must return 50"),
        ([node("A", "rconst", const="c()")], "node A: .* needs an argument"),
        ([W, W], "node W is defined twice"),
        ([W, action("a", node("V", "rnorm"))], "action a: the DAG has no node V"),
    ],
)
@pytest.mark.parametrize("common", [False, True])
def test_bad_dags_name_the_node(nodes, message, common):
    with pytest.raises(PyimplError, match=message):
        sim(DAG(nodes), 50, rndseed=1, common_random_numbers=common)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: node("A", "rbern", p=0.5), "no parameter 'p'"),
        (lambda: node("A", "rbern"), "needs the parameter prob"),
        (lambda: sim(tmle_dag.MODEL, 1e12), "cells"),
        (lambda: sim(tmle_dag.MODEL, 5, actions="z1"), "did you mean 'Z1'"),
        (lambda: sim(tmle_dag.MODEL, 5, ltcf="Y"), "ends follow-up"),
        (lambda: pi.eval_target(tmle_dag.MODEL, 5), "no target"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(PyimplError, match=message):
        call()


def test_a_censored_outcome_has_no_mean():
    dag = DAG([W, node("C", "rbern", prob=0.5, efu=True), node("Y", "rnorm"), action("a", W)])
    with pytest.raises(PyimplError, match="set the censoring nodes"):
        pi.eval_target(pi.set_target_e(dag, "Y", param="a"), 50, rndseed=1)


@pytest.mark.parametrize(("chosen", "arrows"), [(None, 11), ("Z1", 8)])
def test_the_picture_has_every_node_and_arrow(chosen, arrows):
    ax = tmle_dag.MODEL.plot(chosen)
    ax.figure.canvas.draw()
    labels = [text.get_text() for text in ax.texts]
    plt.close(ax.figure)
    assert labels == [*tmle_dag.MODEL.parents(), *[""] * arrows]


@pytest.mark.parametrize(
    "call", [lambda: DAG(5), lambda: action("a", 5), lambda: DAG([W], constants=[1])]
)
def test_a_number_is_neither_a_node_nor_a_named_constant(call):
    with pytest.raises(PyimplError, match=r"node\(\)|needs a name"):
        call()
