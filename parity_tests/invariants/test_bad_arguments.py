"""Ragged lists, covariates of extreme size, and arguments that could be read in two ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyimpl as pi
from parity_tests.invariants.bad_input_calls import ENTRIES, fitted
from parity_tests.invariants.bad_input_runs import Given, histories, patients
from pyimpl.errors import ArgumentError, DataError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RAGGED = [[1, 0], [1]]
RAGGED_CALLS = {
    "Estimates": lambda d: pi.Estimates(["a", "b"], [1, 2], RAGGED),
    "choice": lambda d: pi.optimal_weights([1, 2], method=RAGGED),
    "column": lambda d: pi.lm("y ~ x", {"y": [1, 2], "x": RAGGED}),
    "groups": lambda d: pi.optimal_weights([1, 2], by=RAGGED),
    "covariates": lambda d: pi.fit_learner("SL.glm", [1, 2], RAGGED),
    "table": lambda d: pi.polychor(RAGGED),
    "2 by 2": lambda d: pi.tetrachoric(RAGGED),
    "distance": lambda d: pi.matchit("a ~ x", d, distance=RAGGED),
    "exact": lambda d: pi.matchit("a ~ x", d, exact=RAGGED),
    "subclass": lambda d: pi.matchit("a ~ x", d, method="subclass", subclass=RAGGED),
    "cutpoints": lambda d: pi.matchit("a ~ x", d, method="cem", cutpoints={"x": RAGGED}),
    "trim": lambda d: pi.propensity_weights("a ~ x", d, trim=RAGGED),
    "var": lambda d: pi.mahalanobis_dist("a ~ x + u", d, var=RAGGED),
    "repweights": lambda d: pi.svyglm("y ~ x", d, weights="w", repweights=RAGGED, scale=1),
    "vcov": lambda d: pi.margins(fitted(), vcov=RAGGED),
    "change": lambda d: pi.margins(fitted(), change=RAGGED),
    "weights": lambda d: pi.margins(fitted(), weights=RAGGED * 60),
    "cluster": lambda d: pi.vcov_cl(fitted(), cluster=RAGGED * 60),
    "init": lambda d: pi.coxph("Surv(t, a) ~ x", d, init=RAGGED),
    "predictor_matrix": lambda d: pi.mice(d[["x", "u"]], predictor_matrix=RAGGED),
    "freq": lambda d: pi.ampute(d[["x", "u"]], freq=RAGGED),
    "gbound": lambda d: pi.tmle(d["y"], d["a"], d[["x"]], gbound=RAGGED),
    "doses": lambda d: pi.as_cohort(histories(), doses=RAGGED),
    "conf_int": lambda d: pi.e_value(2, RAGGED, measure="RR"),
    "sigma": lambda d: pi.normal_nodes(["A", "B"], sigma=RAGGED),
    "probs": lambda d: pi.DAG([pi.node("K", "rcat.b1", probs=RAGGED)]),
    "constants": lambda d: pi.DAG([pi.node("A", "rnorm")], constants={"k": RAGGED}),
    "eta": lambda d: pi.simulate_point_process(5, eta=RAGGED),
    "sample": lambda d: pi.RStream(1).sample(RAGGED),
    "mean": lambda d: pi.RStream(1).rnorm(2, RAGGED),
}


@pytest.mark.parametrize("name", RAGGED_CALLS)
def test_ragged_lists_are_refused(name):
    with pytest.raises(ArgumentError, match=r"is ragged|nested lists"):
        RAGGED_CALLS[name](patients())


@pytest.mark.parametrize("scale", [1e160, 1e307, 1e-170])
@pytest.mark.parametrize("metric", ["mahalanobis", "robust_mahalanobis", "scaled_euclidean"])
def test_scaled_distances_and_their_pairs_do_not_depend_on_units(metric, scale):
    both = patients(), patients().assign(x=patients()["x"] * scale)
    assert_allclose(*(getattr(pi, f"{metric}_dist")("a ~ x + u", data) for data in both))
    assert_array_equal(
        *(pi.matchit("a ~ x + u", data, distance=metric).match_matrix for data in both)
    )


@pytest.mark.parametrize("scale", [1e160, 1e-170])
def test_unscaled_distances_refuse_what_they_cannot_square(scale):
    data = patients().assign(x=patients()["x"] * scale)
    with pytest.raises(DataError, match="rescale"):
        pi.matchit("a ~ x", data, distance="euclidean")
    with pytest.raises(DataError, match="rescale"):
        pi.mahalanobis_dist("a ~ x", data, var=[1])


@pytest.mark.parametrize(
    ("name", "column"),
    [
        *((name, "x") for name in ("lm", "multinom", "coxph", "msm_coxph", "mice", "ampute")),
        *((name, "y") for name in ("super_learner", "tmle", "polyserial")),
        *((name, "w") for name in ("optimal_weights", "effective_sample_size")),
    ],
)
def test_a_column_whose_squares_overflow_is_refused(name, column):
    table = ENTRIES[name].table()
    with pytest.raises(DataError, match=r"of size .e\+160; rescale"):
        ENTRIES[name].call(Given(table.assign(**{column: table[column] * 1e160})))


def test_ordinal_numbers_as_text_are_refused_where_they_would_sort_wrongly():
    grade, other = patients()["grade"], patients()["a"]
    assert pi.polychor((grade - 8).map(str), other).estimate == pi.polychor(grade, other).estimate
    with pytest.raises(DataError, match="numbers as text"):
        pi.polychor(grade.map(str), other)


@pytest.mark.parametrize("actions", [5, [5], [["set"]]])
@pytest.mark.parametrize("function", [pi.sim, pi.eval_target])
def test_actions_are_names(function, actions):
    dag = pi.DAG([pi.node("Y", "rnorm"), pi.action("set", pi.node("Y", "rconst", const=1))])
    with pytest.raises(ArgumentError, match="actions must be names"):
        function(pi.set_target_e(dag, "Y", param="set"), 5, actions=actions)


@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_function_for_probs_means_the_same_for_any_number_of_subjects(n):
    def drawn(probs):
        dag = pi.DAG([pi.node("W", "rnorm"), pi.node("K", "rcat.b1", probs=probs)])
        return pi.sim(dag, n, rndseed=1)["K"].tolist()

    assert drawn(lambda: [0, 0, 1]) == [3] * n
    assert drawn(lambda W: np.tile([0, 0, 1], (len(W), 1))) == [3] * n
    with pytest.raises(ArgumentError, match="a column for each category"):
        drawn(lambda W: [0, 0, 1])
