"""Joint nodes, survey designs and tetrachoric inputs: their properties and their refusals."""

import numpy as np
import pytest

import pyimpl as pi
from pyimpl.errors import ArgumentError, DataError, FitError

BIRTHS = pi.datasets.load("birthwt")
SIGMA = [[1, 0.8], [0.8, 4]]


@pytest.mark.parametrize("common", [False, True])
def test_normal_nodes_have_their_covariance_and_an_action_sets_only_one(common):
    dag = pi.DAG([pi.normal_nodes(["X", "Y"], sigma=SIGMA), pi.node("Z", "rnorm")])
    dag += pi.action("fixed", pi.node("X", "rconst", const=0))
    run = {"n": 20_000, "rndseed": 1, "common_random_numbers": common}
    observed, fixed = pi.sim(dag, **run), pi.sim(dag, actions="fixed", **run)["fixed"]
    expected = [[1, 0.8, 0], [0.8, 4, 0], [0, 0, 1]]
    np.testing.assert_allclose(observed[["X", "Y", "Z"]].cov(), expected, atol=0.15)
    assert not fixed["X"].any()
    assert fixed[["Y", "Z"]].equals(observed[["Y", "Z"]])


def test_a_target_in_given_data_is_the_target_in_the_same_draws():
    dag = pi.DAG([pi.node("A", "rbern", prob=0.5), pi.node("Y", "rnorm", mean="A")])
    dag = pi.set_target_e(dag + pi.action("all", pi.node("A", "rconst", const=1)), "Y", param="all")
    data = pi.sim(dag, 50, actions="all", rndseed=1)
    assert pi.eval_target(dag, data=data).res.equals(pi.eval_target(dag, 50, rndseed=1).res)


def test_one_stratum_changes_nothing_and_a_half_sample_halves_the_variance():
    plain = pi.svyglm("bwt ~ smoke", BIRTHS, weights="lwt", cluster="age")
    halved = pi.svyglm("bwt ~ smoke", BIRTHS, weights="lwt", cluster="age", fpc=np.full(189, 0.5))
    np.testing.assert_allclose(2 * halved.estimates.covariance, plain.estimates.covariance)


def survey(**options):
    return pi.svyglm("bwt ~ smoke", BIRTHS, weights="lwt", **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: survey(cluster="age", strata="race"), DataError, "several strata"),
        (lambda: survey(strata="race", fpc="bwt"), DataError, "varies within"),
        (lambda: survey(fpc=np.full(189, 100)), DataError, "fewer units"),
        (lambda: survey(repweights=["age", "lwt"]), ArgumentError, "needs scale"),
        (lambda: survey(repweights=["age", "smoke"], scale=1), FitError, "replicate 1"),
        (lambda: survey(scale=1), ArgumentError, "go with repweights"),
        (
            lambda: pi.normal_nodes(["X", "Y"], sigma=[[1, 2], [2, 1]]),
            ArgumentError,
            "semidefinite",
        ),
        (lambda: pi.normal_nodes("XY"), ArgumentError, "distinct names"),
        (lambda: pi.tetrachoric([0.2, 0.1, 0.3]), DataError, "no table has"),
        (lambda: pi.tetrachoric_matrix(BIRTHS[["low", "race"]]), DataError, "2 by 2"),
        (lambda: pi.mahalanobis_dist("~ age + lwt", BIRTHS, var=[1, 0]), ArgumentError, "positive"),
    ],
)
def test_bad_input_is_refused_by_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
