"""Properties of TMLE and the Super Learner, and how they meet bad input."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import nnls
from sklearn.linear_model import LinearRegression

import pyimpl as pi
from pyimpl.errors import (
    ArgumentError,
    DataError,
    DataWarning,
    FitError,
    PyimplError,
    SeparationWarning,
    UnsupportedError,
)
from pyimpl.learners.interface import Learner
from pyimpl.learners.super_learner_methods import nonnegative_least_squares
from r_reference.suite.tmle_calls import study

FORMULAS = {"qform": "Y ~ A + x", "gform": "A ~ x + z", "g_deltaform": "Delta ~ A + z"}
QUICK = {f"{model}_sl_library": ["SL.mean", "SL.glm"] for model in ("q", "g", "g_delta")}
DATA = study(1, 400, unobserved=0.2, weighting="fractions")
W = DATA[["x", "z", "group"]]


def fit(y=DATA["y"], a=DATA["treat"], w=W, **options):
    defaults = {"family": "binomial", "seed": 1, "gbound": 0.02, **FORMULAS}
    return pi.tmle(y, a, w, **defaults | options)


@pytest.mark.parametrize("target_gwt", [False, True])
def test_the_influence_curves_have_mean_zero(target_gwt):
    curves = fit(target_gwt=target_gwt, obsweights=DATA["w"]).influence()
    assert curves[["EY1", "EY0", "ATE", "RR", "OR"]].mean().abs().max() < 1e-7
    # The one-step path stops within a step of the solution.
    assert curves[["ATT", "ATC"]].mean().abs().max() < 1e-3


def test_the_covariance_carries_the_delta_method():
    covariance = fit().estimates.select(["EY1", "EY0", "ATE"]).covariance
    assert covariance[2, 2] == approx(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1])


def test_swapping_the_arms_swaps_the_effects():
    ours = fit().estimates.select(["EY1", "ATE", "OR", "ATT"])
    swapped = fit(a=1 - DATA["treat"]).estimates.select(["EY0", "ATE", "OR", "ATC"])
    assert swapped.estimate * [1, -1, -1, -1] == approx(ours.estimate, rel=1e-6)
    assert swapped.std_error == approx(ours.std_error, rel=1e-6)


def test_effects_follow_the_outcomes_units():
    effects = ["ATE", "ATT", "ATC"]
    ours = fit(DATA["score"], family="gaussian").estimates.select(effects)
    rescaled = fit(1e6 + 1000 * DATA["score"], family="gaussian").estimates.select(effects)
    assert rescaled.estimate == approx(1000 * ours.estimate)
    assert rescaled.std_error == approx(1000 * ours.std_error)


def test_repeating_every_row_within_its_cluster_adds_no_information():
    twice = pd.concat([DATA, DATA]).reset_index()
    columns = twice["y"], twice["treat"], twice[W.columns]
    doubled = fit(*columns, id=twice["index"], cvqinit=False)
    assert doubled.estimates.std_error == approx(fit(cvqinit=False).estimates.std_error, rel=1e-5)
    assert len(doubled.influence()) == len(DATA)


def test_its_own_predictions_give_back_the_same_estimates():
    first = fit(evalatt=False)
    predictions = {"q": first.qinit, "g1w": first.g, "pdelta1": first.g_delta}
    second = fit(evalatt=False, **{name: one.predictions for name, one in predictions.items()})
    assert second.estimates.estimate == approx(first.estimates.estimate)


def test_a_factor_can_be_named_whole_in_a_formula():
    whole = fit(qform="Y ~ A + group").estimates.estimate
    assert whole == approx(fit(qform="Y ~ A + groupmid + grouphigh").estimates.estimate)


def test_polars_and_arrays_give_the_same_answer_and_stay_unchanged():
    numbers = DATA[["x", "z"]]
    y, matrix = DATA["y"].to_numpy(copy=True), numbers.to_numpy(copy=True)
    options = {"family": "binomial", "seed": 2, "gbound": 0.02, "prescreenw_g": False, **QUICK}
    from_arrays = pi.tmle(y, DATA["treat"].to_numpy(), matrix, **options)
    foreign = pl.Series(y), pl.Series(DATA["treat"]), pl.from_pandas(numbers)
    pd.testing.assert_frame_equal(pi.tmle(*foreign, **options).tidy(), from_arrays.tidy())
    np.testing.assert_array_equal(y, DATA["y"])
    np.testing.assert_array_equal(matrix, numbers)
    assert from_arrays.ensemble_weights().sum().to_dict() == approx(
        {"Outcome": 1, "Treatment": 1, "Missingness": 1}
    )


def test_a_scikit_learn_estimator_stands_in_for_sl_glm():
    options = {"family": "gaussian", "qform": None}
    ours = fit(DATA["score"], **options, q_sl_library=["SL.glm"])
    foreign = fit(DATA["score"], **options, q_sl_library=[LinearRegression()])
    assert foreign.estimates.estimate == approx(ours.estimates.estimate)


def test_out_of_fold_propensities_do_not_know_the_rows_own_treatment():
    forest = {"gform": None, "g_sl_library": [pi.learner("SL.randomForest", ntree=20)], "v_g": 2}
    options = {"a": np.arange(400) % 2, "gbound": 1e-9, "evalatt": False, **forest}
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        fits = [fit(**options, cvginit=flag).g.predictions[:, 0] for flag in (False, True)]
    inside, outside = (np.corrcoef(scores, options["a"])[0, 1] for scores in fits)
    assert inside > 0.5
    assert abs(outside) < 0.2


def test_automate_chooses_the_documented_settings(monkeypatch):
    monkeypatch.setattr("pyimpl.targeted.options.Q_LIBRARY", ["SL.mean", "SL.glm"])
    chosen = {"v_q": 20, "v_g": 20, "v_delta": 20, "target_gwt": True, "prescreenw_g": False}
    spelt_out = fit(**dict.fromkeys([*FORMULAS, "gbound"]), **QUICK, **chosen)
    pd.testing.assert_frame_equal(fit(automate=True).tidy(), spelt_out.tidy())


def test_poor_overlap_is_reported_and_drawn():
    chance = np.where(np.arange(400) < 40, 0.005, 0.5)
    with pytest.warns(DataWarning, match="for 10% of subjects"):
        result = fit(g1w=chance, evalatt=False)
    assert result.positivity()["bounded"].tolist() == [0, 40]
    assert "40 for a = 1" in repr(result)
    legend = [text.get_text() for text in result.plot().get_legend().get_texts()]
    assert legend == ["a = 0: 0 below the bound", "a = 1: 40 below the bound"]


def test_an_arm_without_events_is_flagged():
    with pytest.warns(SeparationWarning, match="every observed outcome is 0 where a = 0"):
        fit(DATA["y"] * DATA["treat"], qform="Y ~ x")


def test_the_bootstrap_agrees_with_the_influence_curve():
    result = fit(b=300, evalatt=False)
    assert result.bootstrap()["std_error"].tolist() == approx(result.estimates.std_error, rel=0.15)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"a": DATA["treat"] + 1}, DataError, "coded 0/1"),
        ({"a": DATA["treat"].map({0: "no", 1: "yes"})}, DataError, "coded 0/1"),
        ({"a": 0 * DATA["treat"]}, DataError, "no treated rows"),
        ({"a": DATA["treat"][::-1]}, DataError, "does not line up"),
        ({"y": DATA["y"][:10]}, DataError, "numbers of rows differ"),
        ({"y": DATA["y"] + 1}, DataError, "between 0 and 1"),
        ({"y": DATA["y"] * 0}, DataError, "does not vary"),
        ({"y": DATA["y"] * np.nan}, DataError, "does not vary"),
        ({"y": DATA["y"].where(DATA["treat"] == 1)}, DataError, "no outcome is observed"),
        ({"delta": np.ones(400)}, DataError, "where delta is 1"),
        ({"w": W[:0]}, DataError, "no rows"),
        ({"w": W[["x", "x", "z"]]}, DataError, "more than one column"),
        ({"w": W.assign(x=np.inf)}, DataError, "infinite"),
        ({"w": W.assign(x=np.nan)}, DataError, "missing"),
        ({"w": W.assign(x=W["x"].astype(str))}, DataError, "numbers as text"),
        ({"w": W.assign(A=1.0)}, DataError, "formulas reserve"),
        ({"qform": "Y ~ A + xx"}, PyimplError, "xx"),
        ({"gform": "z ~ x"}, ArgumentError, "must begin with 'A ~'"),
        ({"obsweights": -DATA["w"]}, DataError, "negative"),
        ({"id": np.ones(400)}, DataError, "two clusters"),
        ({"id": np.arange(400) % 4}, DataError, "10 folds need"),
        ({"g1w": np.full(400, 1.2)}, DataError, "probabilities"),
        ({"g1w": np.zeros(400), "gbound": 0}, DataError, "no chance"),
        ({"q": np.zeros(400)}, ArgumentError, "2 columns"),
        ({"gbound": [0.1, 0.2, 0.3]}, ArgumentError, "two different numbers"),
        ({"fluctuation": "linear"}, UnsupportedError, "logistic"),
        ({"Qform": "Y ~ A"}, UnsupportedError, "Qform"),
        ({"qform": None, "q_sl_library": ["SL.gml"]}, ArgumentError, "SL.gml"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, error, message):
    with pytest.raises(error, match=message):
        fit(**arguments)


def _refuse(training, new_x, stream):
    raise FitError("no fit today")


def test_a_failed_learner_gets_no_weight_and_is_reported():
    broken = Learner("broken", _refuse)
    with pytest.warns(DataWarning, match="no fit today"):
        ensemble = pi.super_learner(DATA["age"], W, sl_library=[broken, "SL.glm"], seed=1)
    assert ensemble.coef.tolist() == [0, 1]
    assert ensemble.failures == {"broken_All": "no fit today"}
    assert np.isfinite(ensemble.predict(W[:3])).all()
    with pytest.raises(FitError, match="every learner failed"):
        pi.super_learner(DATA["age"], W, sl_library=[broken], seed=1)


def test_folds_keep_clusters_whole_and_can_be_supplied():
    options = {"sl_library": ["SL.mean", "SL.glm"]}
    first = pi.super_learner(DATA["treat"], W, **options, id=DATA["site"], seed=3)
    assert sum(DATA["site"][fold].nunique() for fold in first.valid_rows) == DATA["site"].nunique()
    again = pi.super_learner(DATA["treat"], W, **options, cvcontrol={"validrows": first.valid_rows})
    pd.testing.assert_frame_equal(again.tidy(), first.tidy())
    assert first.predict(W, discrete=True) == approx(first.library_predict[first.best])
    with pytest.raises(ArgumentError, match="each position"):
        pi.super_learner(DATA["treat"], W, **options, cvcontrol={"validrows": first.valid_rows[1:]})
    with pytest.raises(DataError, match="new level 'other'"):
        first.predict(W.assign(group="other"))


@settings(max_examples=100, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 8), st.booleans())
def test_the_weights_reach_scipys_least_squares(seed, rows, columns, twins):
    random = np.random.RandomState(seed)
    x, y = random.normal(1, size=(rows, columns)), random.normal(1, size=rows)
    found = nonnegative_least_squares(np.hstack([x, x]) if twins else x, y)
    assert found.min() >= 0
    residual = y - x @ found.reshape(-1, columns).sum(axis=0)
    assert np.linalg.norm(residual) == approx(nnls(x, y)[1], abs=1e-8)


ROLES = {"outcome": "y", "treatment": "treat", "covariates": ["x", "z", "group"]}
ONE_LIBRARY = {"TMLE": ["SL.mean", "SL.glm"]}


@pytest.mark.filterwarnings("ignore:positivity")
def test_the_comparison_pools_the_fits_to_each_imputation():
    data = study(2, 400, unobserved=0.2, missing=True)
    data.loc[:4, "treat"] = np.nan
    before = data.copy()
    compared = pi.compare_tmle(data, **ROLES, libraries=ONE_LIBRARY, m=3, seed=1)
    pd.testing.assert_frame_equal(data, before)
    assert (compared.m, compared.n, compared.n_dropped) == (3, 395, 5)
    fits = compared.tmle_fits["TMLE (IPW)"]
    assert [one.n_missing for one in fits] == [data["y"][5:].isna().sum()] * 3
    pooled = pi.pool([one.estimates.select(["OR"]) for one in fits]).tidy()
    assert compared.tidy().iloc[-1, 1:].tolist() == approx(pooled.iloc[0, 1:].tolist())
    assert compared.ensemble_weights().sum().tolist() == approx([1, 1, 1])
    labels = [label.get_text() for label in compared.plot().get_yticklabels()]
    assert labels == list(compared.estimates.names)


@pytest.mark.filterwarnings("ignore:positivity")
def test_regressions_odds_ratio_is_marginal_unless_as_published():
    model = pi.glm("y ~ treat + x + z + group", DATA, family="binomial")
    rows = DATA.dropna(subset="y")
    risk1, risk0 = (model.predict(rows.assign(treat=arm), type="response").mean() for arm in (1, 0))
    expected = {
        False: np.log(risk1 / (1 - risk1) * (1 - risk0) / risk0),
        True: model.estimates.estimate[1],
    }
    for as_published, value in expected.items():
        options = {"libraries": ONE_LIBRARY, "as_published": as_published, "seed": 1}
        assert pi.compare_tmle(DATA, **ROLES, **options).estimates.estimate[0] == approx(value)


@pytest.mark.parametrize(
    ("data", "roles", "message"),
    [
        (DATA, {"outcome": "yy"}, "did you mean 'y'"),
        (DATA, {"covariates": ["x", "treat"]}, "different columns"),
        (DATA, {"outcome": "score"}, "coded 0/1"),
        (DATA.assign(x=np.nan), {}, "'x' cannot be imputed"),
        (DATA.assign(y=DATA["y"] * DATA["treat"]), {}, "no odds ratio is finite"),
    ],
)
@pytest.mark.filterwarnings("ignore::pyimpl.errors.DataWarning")
def test_the_comparison_refuses_bad_input(data, roles, message):
    with pytest.raises(PyimplError, match=message):
        pi.compare_tmle(data, **ROLES | roles, libraries=ONE_LIBRARY, seed=1)


@pytest.mark.parametrize("control", [5, {"validrows": 3}])
def test_a_bare_number_does_not_describe_folds(control):
    with pytest.raises(ArgumentError, match=r"cvcontrol|validrows"):
        pi.super_learner(np.arange(20), np.arange(20), sl_library="SL.glm", cvcontrol=control)


def test_a_comparisons_library_may_be_one_name():
    roles = {"outcome": "low", "treatment": "smoke", "covariates": "lwt", "seed": 1}
    bare, listed = (
        pi.compare_tmle(pi.datasets.load("birthwt"), **roles, libraries={"T": library}).estimates
        for library in ("SL.glm", ["SL.glm"])
    )
    assert bare.estimate.tolist() == listed.estimate.tolist()


def test_covariates_may_be_a_dictionary_of_columns():
    births = pi.datasets.load("birthwt")
    y, a, w = births["low"], births["smoke"], births[["age", "lwt"]]
    options = {"qform": "Y ~ .", "gform": "A ~ .", "family": "binomial", "seed": 1}
    framed, listed = (pi.tmle(y, a, given, **options).tidy() for given in (w, dict(w)))
    pd.testing.assert_frame_equal(listed, framed)
    with pytest.raises(DataError, match="does not line up"):
        pi.tmle(y, a, dict(w[::-1]), **options)
