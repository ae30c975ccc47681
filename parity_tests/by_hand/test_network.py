"""Tests, graphs, averages and fits that are small enough to solve by hand."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.linalg import hadamard

import pyimpl as pi
from pyimpl.datasets import load
from pyimpl.errors import DataWarning, FitError

# Columns with mean 0 that are exactly orthogonal, so that sample correlations are the model's.
NOISE = hadamard(256)[1:].astype(float)


def arcs(network):
    return {f"{a}>{b}" for a, b in network.arcs.to_numpy()}


def two_by_two():
    return pd.DataFrame({"x": list("a" * 40 + "b" * 40), "y": list("u" * 30 + "v" * 40 + "u" * 10)})


def test_a_table_of_30_10_10_30_expects_20_in_each_cell():
    deviance = pi.ci_test("x", "y", data=two_by_two())
    assert deviance.statistic == approx(2 * (60 * math.log(1.5) + 20 * math.log(0.5)))
    pearson = pi.ci_test("x", "y", data=two_by_two(), test="x2")
    assert (pearson.statistic, pearson.df) == (approx(4 * 100 / 20), 1)
    assert pearson.p_value == approx(math.erfc(math.sqrt(10)))


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_conditioning_on_a_sum_gives_a_correlation_of_minus_one_half_in_any_unit(unit):
    a, b, e = NOISE[:3]
    data = pd.DataFrame({"a": a, "b": b, "sum": a + b + e}) * unit
    assert pi.ci_test("a", "b", "sum", data=data).statistic == approx(-0.5)
    fisher = pi.ci_test("a", "b", "sum", data=data, test="zf")
    assert fisher.statistic == approx(-math.log(3) / 2 * math.sqrt(256 - 4))


def test_four_concordant_strata_of_two_rows_give_z_of_two():
    data = pd.DataFrame({"x": [0, 1] * 4, "y": [0, 1] * 4, "z": np.repeat(range(4), 2)})
    ordered = data.apply(lambda column: pd.Categorical(column, ordered=True))
    assert pi.ci_test("x", "y", "z", data=ordered).statistic == approx(4 * 0.5 / math.sqrt(4 / 4))


def test_a_factor_that_only_labels_two_copies_of_the_data_is_independent_of_everything():
    half = pd.DataFrame({"y": NOISE[0] > 0, "g": 2 * NOISE[0] + NOISE[1]})
    data = pd.concat([half.assign(x="first"), half.assign(x="second")], ignore_index=True)
    assert pi.ci_test("x", "y", "g", data=data).p_value > 0.999
    assert pi.ci_test("x", "y", "g", data=data, like_r=True).p_value < 1e-100


def test_one_row_in_a_level_of_its_own_decides_nothing():
    data = pd.DataFrame({"x": NOISE[0], "y": NOISE[0] + NOISE[1], "z": ["rare"] + ["usual"] * 255})
    assert pi.ci_test("x", "y", "z", data=data).p_value < 1e-30
    assert pi.ci_test("x", "y", "z", data=data, like_r=True).p_value == 1
    assert pi.ci_test("x", "z", data=data).p_value > 0.9
    assert pi.ci_test("x", "z", data=data, like_r=True).p_value == 0


def test_a_dose_that_is_zero_for_all_the_untreated_depends_on_treatment():
    treated = NOISE[0] > 0
    data = pd.DataFrame({"treated": treated, "dose": treated * (5 + NOISE[1])})
    assert pi.ci_test("treated", "dose", data=data).p_value == 0


def test_a_collider_is_directed_and_so_is_its_child_but_not_a_chain():
    a, b, c, d, e, f, g = NOISE[:7]
    data = pd.DataFrame({"a": a, "b": b, "c": a + b + c, "d": a + b + c + d})
    assert arcs(pi.pc_stable(data)) == {"a>c", "b>c", "c>d"}
    chain = pd.DataFrame({"e": e, "f": e + f, "g": e + f + g})
    assert arcs(pi.pc_stable(chain)) == {"e>f", "f>e", "f>g", "g>f"}
    assert arcs(pi.pc_stable(chain, whitelist=("e", "f"))) == {"e>f", "f>g"}
    assert arcs(pi.pc_stable(chain, blacklist=[("f", "g")])) == {"g>f", "f>e"}
    gap = chain.assign(e=np.r_[np.nan, e[1:]])
    assert arcs(pi.pc_stable(gap)) == arcs(pi.pc_stable(chain))
    assert arcs(pi.pc_stable(gap, like_r=True)) == {"e>f", "g>f"}


def test_a_pair_that_only_a_shared_and_an_unshared_neighbour_separate():
    x, b, u, v = NOISE[:4]
    data = pd.DataFrame({"x": x, "y": (x + b + u) + 2 * b + v, "a": x + b + u, "b": b})
    assert arcs(pi.pc_stable(data)) == {"x>a", "b>a", "a>y", "b>y"}
    assert "y" in pi.pc_stable(data, like_r=True).nbr("x")
    assert "y" in pi.pc_stable(data, max_sx=1).nbr("x")


def test_a_square_of_undirected_edges_has_no_extension():
    path = pi.model2network("[A][B|A][C|B][D|C:A]")
    square = replace(path, amat=path.amat | path.amat.T)
    with pytest.raises(FitError, match="no consistent extension"):
        pi.cextend(square)
    assert arcs(pi.pdag2dag(square, list("ABCD"))) == arcs(path)


def test_a_cycle_loses_its_weakest_arc():
    template = pi.boot_strength(pd.DataFrame(NOISE[:3].T, columns=list("abc")), r=1, seed=1)
    shares = np.array([[0, 0.9, 0], [0, 0, 0.8], [0.7, 0, 0]])
    cycle = replace(template, strength=shares + shares.T, direction=np.sign(shares))
    with pytest.warns(DataWarning, match="c -> a"):
        assert arcs(pi.averaged_network(cycle, threshold=0.5)) == {"a>b", "b>c"}
    assert arcs(pi.averaged_network(cycle, threshold=0.8)) == {"a>b"}


def test_the_threshold_is_the_quantile_at_the_best_of_all_shares():
    data = load("marks")
    for seed in range(3):
        result = pi.boot_strength(data, r=25, seed=seed)
        strengths = np.sort(result.to_frame()["strength"])
        steps = (strengths <= np.linspace(0, 1, 1000, endpoint=False)[:, None] + 5e-4).mean(axis=1)
        best = min(range(1, 21), key=lambda k: np.abs(steps - k / 20).sum())
        assert result.threshold == strengths[best - 1]


def test_tables_are_shares_and_a_prior_spreads_its_rows_over_the_cells():
    dag = pi.model2network("[x][y|x]")
    assert pi.bn_fit(dag, two_by_two())["y"].prob.tolist() == [[0.75, 0.25], [0.25, 0.75]]
    smoothed = pi.bn_fit(dag, two_by_two(), method="bayes", iss=8)
    assert smoothed["y"].prob[0] == approx([32 / 44, 12 / 44])
    assert smoothed.nparams == 3


def test_each_level_gets_its_own_line_and_deviation():
    rows = [
        (level, x, intercept + slope * x + noise * sd)
        for level, intercept, slope, sd in (("a", 1, 2, 1), ("b", 10, -1, 3))
        for x, noise in product((0, 1), (-1, 1))
    ]
    data = pd.DataFrame(rows, columns=["g", "x", "y"])
    fitted = pi.bn_fit(pi.model2network("[g][x][y|g:x]"), data)["y"]
    assert fitted.coefficients == approx(np.array([[1, 10], [2, -1]]))
    assert fitted.sd == approx(np.array([1, 3]) * math.sqrt(4 / 2))
    assert list(fitted.to_frame()) == ["g", "(Intercept)", "x", "sd"]
