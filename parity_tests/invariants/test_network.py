"""Properties of learned networks, simulation from their fits, pictures and bad input."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi
from pyimpl.datasets import load
from pyimpl.errors import (
    ArgumentError,
    DataError,
    DataWarning,
    FitError,
    LimitError,
    UnsupportedError,
)
from r_reference.suite.network_inputs import network_data, random_model

KINDS = ["discrete", "ordered", "continuous", "mixed"]
MARKS = load("marks")
MIXED = network_data(5, 400, 5, "mixed")


def edges(network):
    return {frozenset(arc) for arc in network.arcs.to_numpy()}


@pytest.mark.parametrize("kind", KINDS)
def test_the_skeleton_ignores_the_order_of_rows_and_columns(kind):
    for seed in range(15):
        data = network_data(seed, 300, 7, kind, missing=seed % 3 == 0)
        first, second = (pi.pc_stable(d, undirected=True) for d in (data, data.iloc[::-1, ::-1]))
        assert edges(first) == edges(second) != set()


@pytest.mark.parametrize("kind", KINDS)
def test_one_bootstrap_sample_is_the_network_of_the_resampled_rows(kind):
    data = network_data(2, 300, 5, kind, missing=True)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        direct = pi.pc_stable(data.iloc[pi.RStream(4).sample_indices(300, 300, replace=True)])
    strength = pi.boot_strength(data, r=1, shuffle=False, cpdag=False, seed=4)
    assert (strength.direction > 0).tolist() == direct.amat.tolist()


def test_an_extension_belongs_to_the_class_that_it_extends():
    for seed in range(100):
        dag = pi.model2network(random_model(seed, pd.DataFrame(columns=list("ABCDEFG"))))
        pattern = pi.cpdag(dag)
        assert (pattern.amat >= dag.amat).all()
        assert (pi.cpdag(pi.cextend(pattern)).amat == pattern.amat).all()
        assert (pi.model2network(dag.modelstring()).amat == dag.amat).all()


@pytest.mark.parametrize("columns", ["abg", "agb", "agh", "gha", "agbh"])
def test_the_mixed_test_rejects_about_one_true_null_in_twenty(columns):
    random, rejected = np.random.RandomState(1), 0
    for _ in range(300):
        a, b, g, h = random.normal(size=(4, 400))
        x, y, *z = columns
        data = {"a": a > 0, "b": b > 0, "g": g, "h": h}
        # The first column is independent of the rest, which depend on one another.
        if y in "gh":
            data[y] = data[y] + data[z[0]]
        else:
            data[z[0]] = data[z[0]] + data[y]
        rejected += pi.ci_test(x, y, z, data=data).p_value < 0.05
    assert 5 <= rejected <= 28


def test_simulated_rows_give_back_the_fit_and_its_graph():
    data = MIXED.rename(columns={"A": "odd `name` $1"})
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        dag = pi.cextend(pi.pc_stable(data))
    fit = pi.bn_fit(dag, data)
    simulated = fit.simulate(200_000, seed=1)
    assert simulated.dtypes.equals(data.dtypes)
    again = pi.bn_fit(dag, simulated)
    for name in fit:
        first, second = (each[name].to_frame().select_dtypes(float) for each in (fit, again))
        assert second.to_numpy() == approx(first.to_numpy(), abs=0.02)
    assert (pi.pc_stable(simulated, alpha=1e-4).amat == pi.cpdag(dag).amat).all()


def test_the_dag_takes_further_nodes_and_actions():
    fit = pi.bn_fit(pi.model2network("[ALG][ANL|ALG]"), MARKS)
    dag = fit.to_dag() + pi.node("passed", "rconst", const="ANL > 50")
    dag += pi.action("tutored", pi.node("ALG", "rconst", const=80))
    drawn = pi.sim(dag, 1000, actions="tutored", rndseed=3)["tutored"]
    (intercept,), (slope,) = fit["ANL"].coefficients
    expected = pi.RStream(3).rnorm(1000, intercept + 80 * slope, fit["ANL"].sd[0])
    assert drawn["ANL"].to_numpy() == approx(expected)
    assert (drawn["passed"] == (expected > 50)).all()


def test_drawing_where_nothing_was_fitted_names_the_levels():
    data = pd.DataFrame({"a": list("uuvv") * 5, "b": list("xyxx") * 5, "c": list("pq") * 10})
    dag = pi.model2network("[a][b][c|a:b]")
    with pytest.raises(FitError, match=r"row of c .*'a': 'v', 'b': 'y'"):
        pi.bn_fit(dag, data).simulate(500, seed=1)
    smoothed = pi.bn_fit(dag, data, method="bayes")
    assert smoothed.simulate(500, seed=1).notna().all(axis=None)
    miscoded = smoothed.to_dag() + pi.node("a", "rconst", const=2)
    with pytest.raises(ArgumentError, match="parent a must be coded 0 to 1"):
        pi.sim(miscoded, 5)


def test_inputs_are_kept_results_are_frozen_and_gaps_are_counted():
    data = load("airquality")[["Ozone", "Temp", "Wind"]]
    before = data.copy()
    network = pi.pc_stable(data)
    fit = pi.bn_fit(pi.model2network("[Temp][Ozone|Temp]"), data)
    assert network.learning.n_incomplete == fit["Ozone"].n_dropped == 37
    assert pi.ci_test("Ozone", "Temp", data=data).n_dropped == 37
    assert fit["Temp"].n_dropped == 0
    assert data.equals(before)
    assert not network.amat.flags.writeable
    assert "n_incomplete = 37" in repr(network)


def test_a_constant_is_isolated_and_more_columns_than_rows_are_allowed():
    assert pi.pc_stable(MIXED.assign(same=0.1), undirected=True).nbr("same") == ()
    assert pi.pc_stable(MARKS.assign(same=0.1), undirected=True).nbr("same") == ()
    wide = network_data(1, 8, 20, "continuous")
    assert 0 < len(edges(pi.pc_stable(wide, undirected=True))) < 20


def test_a_copied_column_is_linked_to_its_original_and_reported():
    with pytest.warns(DataWarning, match="ALG and copy"):
        network = pi.pc_stable(MARKS.assign(copy=MARKS["ALG"] / 100), undirected=True)
    assert "ALG" in network.nbr("copy")


def test_the_picture_takes_any_name_and_fills_the_highlighted_node():
    ax = pi.model2network("[ID][t|ID][Y|t]").plot(highlight="t")
    fills = {text.get_text(): text.get_bbox_patch().get_facecolor() for text in ax.texts[:3]}
    plt.close(ax.figure)
    assert fills["ID"] == fills["Y"] != fills["t"]


def test_the_picture_has_heads_only_on_directed_arcs():
    network = pi.pc_stable(MARKS)
    ax = network.plot(highlight="ALG")
    styles = [type(text.arrow_patch.get_arrowstyle()).__name__ for text in ax.texts[5:]]
    undirected = (network.amat & network.amat.T).sum() // 2
    assert (len(styles), styles.count("Curve")) == (len(edges(network)), undirected)
    ax = pi.boot_strength(MARKS, r=20, seed=1).plot(0.3)
    assert len({text.arrow_patch.get_linewidth() for text in ax.texts[5:]}) > 1
    plt.close("all")


@pytest.mark.parametrize("learn", [pi.pc_stable, pi.boot_strength])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (MARKS[:0], "no rows"),
        (MARKS[:3], "4 rows"),
        (MARKS[["ALG"]], "2 columns"),
        (MARKS[["ALG", "ALG"]], "ALG"),
        (MARKS.assign(ALG=np.nan), "ALG has no observed"),
        (MARKS.assign(ALG=np.inf), "ALG holds an infinite"),
        (MARKS.assign(ALG="same"), "two levels"),
        (MARKS.astype({"ALG": str}), "numbers as text"),
        (MARKS.assign(day=pd.Timestamp("2020-01-01")), "day holds datetime"),
    ],
)
def test_unusable_data_are_refused_by_name(learn, data, message):
    with pytest.raises(DataError, match=message):
        learn(data)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pi.pc_stable(MARKS, whitelist=("alg", "ANL")), ArgumentError, "did you mean"),
        (lambda: pi.pc_stable(MARKS, blacklist=["ALG"]), ArgumentError, "pairs"),
        (lambda: pi.pc_stable(MARKS, alpha=5), ArgumentError, "alpha"),
        (lambda: pi.pc_stable(MARKS, max_sx=0), ArgumentError, "max_sx"),
        (lambda: pi.pc_stable(MARKS, test="mi"), ArgumentError, "continuous data"),
        (lambda: pi.pc_stable(MARKS, test="mc-cor"), UnsupportedError, "not ported"),
        (lambda: pi.pc_stable(MARKS, cluster=2), UnsupportedError, "cluster"),
        (lambda: pi.boot_strength(MARKS, algorithm="hc"), UnsupportedError, "not ported"),
        (lambda: pi.boot_strength(MARKS, algorithm_args={"b": 1}), UnsupportedError, "'b'"),
        (lambda: pi.ci_test("ALG", "ALG", data=MARKS), ArgumentError, "different"),
        (lambda: pi.averaged_network(MARKS), ArgumentError, "boot_strength"),
        (lambda: pi.bn_fit(pi.pc_stable(MARKS), MARKS), ArgumentError, "partially directed"),
        (lambda: pi.bn_fit(pi.model2network("[ALGE]"), MARKS), DataError, "ALGE"),
        (lambda: pi.bn_fit(pi.model2network("[ALG]"), MARKS, iss=2), ArgumentError, "iss"),
        (lambda: pi.model2network("[A|B][B|A]"), ArgumentError, "cycle"),
        (lambda: pi.model2network("[A|B]"), ArgumentError, "no node"),
        (lambda: pi.model2network("A -> B"), ArgumentError, "must look like"),
        (lambda: pi.model2network("[A][B|A][C|B]").set_arc("C", "A"), ArgumentError, "cycle"),
        (
            lambda: pi.pc_stable({k: [f"id{i}" for i in range(5000)] for k in "ab"}),
            LimitError,
            "cells",
        ),
    ],
)
def test_bad_calls_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
