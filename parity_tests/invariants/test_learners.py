"""What holds for every learner, and how each refuses what it cannot use."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyimpl as pi
from pyimpl.errors import ArgumentError, DataError, FitError, LimitError, UnsupportedError
from pyimpl.learners.interface import Training
from pyimpl.learners.library import NAMES
from pyimpl.learners.orderings import quick_sort, sorted_keys

FAMILIES = ["binomial", "gaussian"]
every_learner = pytest.mark.parametrize("name", NAMES)
both_families = pytest.mark.parametrize("family", FAMILIES)


def quick(name):
    if "dbarts" in name:
        return pi.learner(name, ntree=20, ndpost=100, nskip=50)
    return pi.learner(name, ntree=40) if "Forest" in name else pi.learner(name)


def sample(family, n=150, seed=0):
    random = np.random.RandomState(seed)
    x = np.column_stack([random.normal(size=(n, 2)), random.randint(0, 2, n)])
    y = 2 * x[:, 0] - x[:, 2] + random.logistic(size=n)
    return (y > 0) * 1.0 if family == "binomial" else y, x


@every_learner
@both_families
def test_a_fit_is_repeatable_portable_and_leaves_its_inputs_alone(name, family):
    y, x = sample(family)
    weights = np.linspace(0.5, 2, len(y))
    for array in (y, x, weights):
        array.flags.writeable = False
    fit, again = (
        pi.fit_learner(quick(name), y, x, family=family, obsweights=weights, seed=3) for _ in "ab"
    )
    assert_array_equal(fit.predictions, again.predictions)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(x[:7]), fit.predictions[:7], atol=1e-12)
    assert fit.name in repr(fit)


@pytest.mark.parametrize("name", NAMES[1:])
@both_families
def test_every_learner_beats_the_mean_on_fresh_rows(name, family):
    (y, x), (new_y, new_x) = sample(family, 300), sample(family, 500, seed=1)
    predictions = pi.fit_learner(quick(name), y, x, newx=new_x, family=family, seed=1).predictions
    assert np.mean((new_y - predictions) ** 2) < 0.85 * new_y.var()
    assert family == "gaussian" or 0 <= predictions.min() <= predictions.max() <= 1


@pytest.mark.parametrize("name", [name for name in NAMES if "dbarts" not in name])
def test_skipping_a_fit_leaves_the_stream_where_fitting_does(name):
    y, x = sample("binomial")
    training, learner = Training(x, y, np.ones(len(y)), "binomial"), quick(name)
    fitted, skipped, unused = pi.RStream(1), pi.RStream(1), pi.RStream(1)
    learner.fit(training, x[:9], fitted)
    learner.skip(training, x[:9], skipped)
    after = fitted.runif(1)
    assert after == skipped.runif(1)
    assert (after == unused.runif(1)) == (learner.draws == "nothing")


@pytest.mark.parametrize("name", ["SL.mean", "SL.glm", "SL.glm.interaction"])
def test_whole_weights_equal_repeated_rows(name):
    y, x = sample("gaussian")
    counts = np.arange(len(y)) % 3
    weighted = pi.fit_learner(name, y, x, obsweights=counts)
    repeated = pi.fit_learner(name, y.repeat(counts), x.repeat(counts, axis=0), newx=x)
    assert_allclose(weighted.predictions, repeated.predictions)


def awkward_data(family):
    y, x = sample(family, 40)
    wide = np.random.RandomState(1).normal(size=(8, 12))
    yield from [(y[:1], x[:1]), (y[:2], x[:2]), (y[:8], wide), (0 * y, x), (y, 0 * x)]
    yield from [(y, x[:, :1]), (y, x * 1e-12), (y, x * 1e12), (y, x[:, [0, 0, 0]])]


@every_learner
@both_families
@pytest.mark.filterwarnings("error")
def test_degenerate_data_give_numbers_or_our_own_error(name, family):
    answered = 0
    for y, x in awkward_data(family):
        try:
            predictions = pi.fit_learner(quick(name), y, x, family=family, seed=1).predictions
        except FitError:
            continue
        answered += 1
        assert np.abs(predictions).max() <= 2 * np.abs(y).max() + 1
    assert answered >= 3


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"learner": "SL.glmm"}, ArgumentError, "SL.glm"),
        ({"learner": LinearRegression}, ArgumentError, "instance"),
        ({"y": [1, 2, 1, 2], "family": "binomial"}, DataError, "between 0 and 1"),
        ({"y": [0, 1, np.nan, 1]}, DataError, "missing"),
        ({"x": [1, 2, np.inf, 4]}, DataError, "infinit"),
        ({"obsweights": [1, -1, 1, 1]}, DataError, "negative"),
        ({"family": "poisson"}, UnsupportedError, "poisson"),
        ({"learner": "SL.rpart", "y": [0, 0.5, 1, 1], "family": "binomial"}, FitError, "0 or 1"),
        ({"learner": "SL.glmnet"}, FitError, "2 columns"),
        ({"learner": "SL.glm.interaction", "x": np.eye(4).repeat(30, 1)}, LimitError, "terms"),
    ],
)
def test_refusals_name_their_cause(change, error, message):
    with pytest.raises(error, match=message):
        pi.fit_learner(**{"learner": "SL.glm", "y": [0, 1, 0, 1], "x": [1, 2, 3, 4], **change})


def test_options_are_checked():
    with pytest.raises(UnsupportedError, match="maxnodes"):
        pi.learner("SL.randomForest", maxnodes=4)
    with pytest.raises(ArgumentError, match="ntree"):
        pi.learner("SL.randomForest", ntree=0)
    with pytest.raises(LimitError, match="ntree"):
        pi.fit_learner(pi.learner("SL.randomForest", ntree=10**9), [0, 1], [0, 1])


def test_factors_become_indicators():
    x = pd.DataFrame({"arm": ["a", "b", "c"] * 2})
    fit = pi.fit_learner("SL.glm", [1, 2, 4, 3, 4, 8], x, newx=x[2:4])
    assert_allclose(fit.predictions, [6, 2])


@pytest.mark.parametrize("name", ["SL.step", "SL.step.interaction", "SL.glmnet", "SL.rpart"])
def test_a_factors_reference_level_does_not_matter(name):
    stream = pi.RStream(1)
    level, z = np.arange(90) % 3, stream.rnorm(90)
    y = z + (level == 2) * (2 + z) + stream.rnorm(90)
    first, second = (
        pi.fit_learner(name, y, {"z": z, "level": pd.Categorical(level, order)}, seed=1)
        for order in ([0, 1, 2], [2, 0, 1])
    )
    assert_allclose(first.predictions, second.predictions, atol=0.01)


@every_learner
@both_families
def test_a_fit_to_factors_predicts_the_same_again(name, family):
    y, x = sample(family)
    frame = pd.DataFrame(
        {"one": pd.Categorical(["only"] * len(y)), "x": x[:, 0], "flag": x[:, 2] > 0}
    )
    frame["grade"] = pd.qcut(x[:, 1], 4, labels=list("wxyz"))
    frame["word"] = np.array(["p", "q", "r"])[np.arange(len(y)) % 3]
    fit = pi.fit_learner(quick(name), y, frame, family=family, seed=1)
    later = pickle.loads(pickle.dumps(fit)).predict(frame[1:2])
    assert_allclose(later, fit.predictions[1:2], atol=1e-12)


def test_a_forest_refuses_more_levels_than_r_takes():
    levels = {"site": pd.Categorical(np.arange(108) % 54)}
    with pytest.raises(FitError, match="up to 53 levels; got 54"):
        pi.fit_learner("SL.randomForest", np.arange(108), levels)


def test_a_pipeline_gets_the_weights_and_stays_unfitted():
    y, x = sample("gaussian")
    weights, pipeline = (
        np.linspace(0.1, 3, len(y)),
        make_pipeline(StandardScaler(), LinearRegression()),
    )
    theirs, ours = (pi.fit_learner(m, y, x, obsweights=weights) for m in (pipeline, "SL.glm"))
    assert_allclose(theirs.predictions, ours.predictions)
    assert not hasattr(pipeline[-1], "coef_")


def test_a_classifier_gives_probabilities():
    y, x = sample("binomial")
    unpenalised = LogisticRegression(C=1e12, tol=1e-10)
    theirs, ours = (pi.fit_learner(m, y, x, family="binomial") for m in (unpenalised, "SL.glm"))
    assert_allclose(theirs.predictions, ours.predictions, atol=1e-6)


def test_the_seed_reaches_an_estimator():
    y, x = sample("gaussian")
    a, b, c = (
        pi.fit_learner(RandomForestRegressor(3), y, x, seed=s).predictions for s in (1, 1, 2)
    )
    assert_array_equal(a, b)
    assert (a != c).any()


def test_an_estimator_never_ignores_weights():
    y, x = sample("gaussian")
    with pytest.raises(FitError, match="sample_weight"):
        pi.fit_learner(KNeighborsRegressor(), y, x, obsweights=np.linspace(1, 2, len(y)))


@pytest.mark.live
@pytest.mark.parametrize(("n", "levels"), [(2, 1), (11, 2), (12, 3), (500, 2), (5000, 40)])
def test_ties_end_up_where_r_puts_them(r, n, levels):
    values = np.random.RandomState(n).randint(0, levels, n) * 1.0
    keys = np.empty(n, np.uint64)
    sorted_keys(values, quick_sort, keys)
    order = r.value('function(x) sort.int(x, method = "quick", index.return = TRUE)$ix', x=values)
    assert_array_equal(keys.astype(np.uint32) + 1, order)
