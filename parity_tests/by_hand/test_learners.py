"""Learners on problems whose answers need no R."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pyimpl as pi
from pyimpl.learners.smoother import Smoother, six_digits
from pyimpl.models.irls import fit_arrays
from pyimpl.models.links import BINOMIAL, GAUSSIAN
from pyimpl.models.stepwise import select_by_aic


def test_mean_is_weighted():
    fit = pi.fit_learner("SL.mean", [1.0, 2.0, 6.0], [0.0, 1.0, 2.0], obsweights=[2, 1, 1])
    assert_allclose(fit.predictions, 2.5)


def test_products_of_two_flags_give_the_cell_means():
    cells = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    y = [1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 0]
    x = cells.repeat(4, axis=0)
    fit = pi.fit_learner("SL.glm.interaction", y, x, newx=cells, family="binomial")
    assert_allclose(fit.predictions, [0.25, 0.5, 0.75, 0.25], atol=1e-9)


def plain_stepwise(xt, y, family, model, margins):
    """Fits every neighbour at every step."""

    def aic(columns):
        deviance = fit_arrays(xt, y, family=family, columns=sorted(columns)).deviance
        return (deviance if family == BINOMIAL else len(y) * np.log(deviance)) + 2 * len(columns)

    while True:
        moves = [model ^ {j} for j in range(1, len(xt))]
        allowed = [m for m in moves if all(m.issuperset(margins[j]) for j in m)]
        best = min([model, *allowed], key=aic)
        if best == model:
            return model
        model = best


@pytest.mark.parametrize("family", [BINOMIAL, GAUSSIAN])
def test_bounds_never_cost_stepwise_search_a_move(family):
    pairs = list(combinations(range(1, 6), 2))
    margins = [()] * 6 + pairs
    found = set()
    for seed in range(40):
        random = np.random.RandomState(seed)
        mains = np.vstack([np.ones(150), random.standard_t(4, (5, 150))])
        xt = np.vstack([mains, *(mains[a] * mains[b] for a, b in pairs)])
        y = 0.12 * random.normal(size=16) @ xt + random.logistic(size=150)
        y = (y > 0) * 1.0 if family == BINOMIAL else y
        chosen, _ = select_by_aic(xt, y, family, tuple(range(6)), margins)
        assert set(chosen) == plain_stepwise(xt, y, family, set(range(6)), margins)
        found.add(chosen)
    assert len(found) > 20


def test_a_tree_cuts_midway_and_sends_the_midpoint_up():
    x = np.arange(40.0)
    fit = pi.fit_learner("SL.rpart", 5.0 * (x > 12), x, newx=[12.49, 12.5])
    assert fit.predictions.tolist() == [0, 5]


def test_one_cut_parts_any_two_sets_of_levels():
    town = pd.Categorical(list("abcd") * 10)
    stump = pi.learner("SL.rpart", maxdepth=1)
    fit = pi.fit_learner(stump, [0.0, 5, 0, 5] * 10, {"town": town})
    assert fit.predictions[:4].tolist() == [0, 5, 0, 5]


def test_a_level_that_a_node_never_saw_follows_a_surrogate_or_the_majority():
    town = pd.Categorical(["a"] * 20 + ["b"] * 30, categories=list("abc"))
    x = pd.DataFrame({"town": town, "age": np.arange(50.0)})
    new = pd.DataFrame({"town": ["c", "c"], "age": [3.0, 40.0]})
    y = 5.0 * (town == "b")
    assert pi.fit_learner("SL.rpart", y, x, newx=new).predictions.tolist() == [0, 5]
    assert pi.fit_learner("SL.rpart", y, x[["town"]], newx=new).predictions.tolist() == [5, 5]


@pytest.mark.parametrize(("like_r", "share"), [(False, 0.25), (True, 0.1)])
def test_class_shares_when_weights_sum_to_one(like_r, share):
    # R multiplies the shares 3/4 and 1/4 by themselves: 1 / (9 + 1).
    data = {"y": [0, 0, 0, 1], "x": np.arange(4.0), "obsweights": np.full(4, 0.25)}
    fit = pi.fit_learner("SL.rpart", **data, family="binomial", like_r=like_r)
    assert_allclose(fit.predictions, share)


def test_lasso_soft_thresholds_orthogonal_columns():
    x = np.tile([[1.0, 1], [1, -1], [-1, 1], [-1, -1]], (15, 1))
    y = 3 + 2 * x[:, 0] + 0.02 * x[:, 1] + 2 * x[:, 0] * x[:, 1]
    lasso = pi.fit_learner(pi.learner("SL.glmnet", usemin=False), y, x, seed=1).model
    assert lasso.penalties[0] == pytest.approx(2)
    assert 0.02 < lasso.penalty < 2
    assert_allclose([lasso.intercept, *lasso.coefficients], [3, 2 - lasso.penalty, 0])


def test_gam_reproduces_a_plane_and_extends_it():
    x = np.random.RandomState(0).randint(0, 30, (80, 2)) * 1.0
    fit = pi.fit_learner("SL.gam", 1 + x @ [2.0, -1.0], x, newx=[[50.0, -10.0]])
    assert_allclose(fit.predictions, 111, rtol=1e-7)


def test_a_smoother_has_the_degrees_of_freedom_asked_for():
    random = np.random.RandomState(0)
    x = random.uniform(size=60)
    smoother = Smoother(x, 2.0)
    smoother.weigh(random.uniform(0.5, 2, 60))
    trace = sum(smoother.spline(unit)(x) @ unit for unit in np.eye(60))
    assert trace == pytest.approx(3, abs=1e-3)


def test_six_digits():
    rounded = six_digits(np.array([0, 1234567.8, -0.000123456789, 2.5]))
    assert rounded.tolist() == [0, 1234570, -0.000123457, 2.5]


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_a_forest_is_unanimous_about_separate_groups(family):
    x = np.repeat([0.0, 10.0], 30)
    forest = pi.learner("SL.randomForest", ntree=50)
    fit = pi.fit_learner(forest, x / 10, x, newx=[5.0, 5.1], family=family, seed=1)
    assert_allclose(fit.predictions, [0, 1], atol=1e-12)


def test_bart_with_one_flag_approaches_the_two_shares():
    x = np.repeat([0.0, 1.0], 500)
    y = np.arange(1000) % 10 < np.where(x, 8, 3)
    bart = pi.learner("tmle.SL.dbarts2", ntree=20)
    fit = pi.fit_learner(bart, y, x, newx=[0.0, 1.0], family="binomial", seed=1)
    assert_allclose(fit.predictions, [0.3, 0.8], atol=0.01)


@pytest.mark.parametrize(("like_r", "expected"), [(False, 0.0), (True, special.ndtr(0))])
def test_bart_without_events(like_r, expected):
    bart = pi.learner("tmle.SL.dbarts2", ntree=10, ndpost=100, like_r=like_r)
    fit = pi.fit_learner(bart, np.zeros(30), np.arange(30.0), family="binomial", seed=1)
    assert_allclose(fit.predictions, expected, atol=0.01)
