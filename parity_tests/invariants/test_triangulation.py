"""What must hold of triangulation on any cohort, and how it meets bad input."""

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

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
from pyimpl.estimates import Estimates

ROLES = {
    "outcome": "y1",
    "treatment": "x",
    "covariates": ["w1"],
    "instrument": "z",
    "prior_outcome": "y0",
    "prior_covariates": ["w0"],
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def data():
    return pi.triangulation_cohort(section=4, patients=60, seed=1)


def run(data, **changes):
    return pi.triangulate(data, **{**ROLES, "replicates": 0, **changes})


def assert_same(one, other, rel=1e-6):
    assert one.estimates.estimate == approx(other.estimates.estimate, rel=rel)
    assert one.estimates.covariance == approx(other.estimates.covariance, rel=rel)


@pytest.mark.parametrize(
    ("absent", "methods"),
    [
        ([], "CaT PSM IV CF DiD POA-IV POA-CF"),
        (["instrument"], "CaT PSM DiD"),
        (["prior_outcome", "prior_covariates"], "CaT PSM IV CF"),
        (["instrument", "prior_outcome", "covariates", "prior_covariates"], "CaT"),
    ],
)
def test_it_runs_what_the_columns_allow(data, absent, methods):
    assert run(data, **dict.fromkeys(absent)).tidy()["term"].tolist() == methods.split()


def test_each_estimator_alone_equals_its_row(data):
    roles = {"outcome": "y1", "treatment": "x", "covariates": ["w1"], "cluster": "practice"}
    z, y0 = {"instrument": "z"}, {"prior_outcome": "y0"}
    alone = [
        pi.corrected_as_treated(data, **roles, **z, **y0),
        pi.matched_as_treated(data, **roles, **z, **y0),
        pi.instrumental_variable(data, **roles, **z, **y0),
        pi.control_function(data, **roles, **z, **y0),
        pi.difference_in_differences(data, **roles, **z, **y0, prior_covariates=["w0"]),
        pi.poa_iv(data, **roles, **z, **y0),
        pi.poa_cf(data, **roles, **z, **y0),
    ]
    joint = run(data, cluster="practice", adjust_for_instrument=True, adjust_for_prior_outcome=True)
    pd.testing.assert_frame_equal(
        pd.concat([r.tidy() for r in alone], ignore_index=True), joint.tidy()
    )
    with pytest.raises(UnsupportedError, match="aT does not support 'covariates'"):
        pi.as_treated(data, **roles)


def test_units_order_and_redundant_columns_change_nothing(data):
    changed = data.assign(w1=2005 + data["w1"] / 100, w0=-4e4 * data["w0"], z=7 - 3 * data["z"])
    changed = changed.assign(twice=2 * changed["w1"], constant=0.1).sample(frac=1, random_state=1)
    found = run(changed, covariates=["w1", "twice", "constant"], cluster="practice")
    assert_same(found, run(data, cluster="practice"))


def test_swapping_the_arms_or_the_outcome_changes_only_the_sign(data):
    expected = run(data).estimates
    for swapped in (["x"], ["y0", "y1"]):
        found = run(data.assign(**{name: 1 - data[name] for name in swapped})).estimates
        assert found.estimate == approx(-expected.estimate, rel=1e-6)
        assert found.covariance == approx(expected.covariance, rel=1e-6)


def test_other_ways_to_give_the_same_columns(data):
    before, expected = data.copy(), run(data)
    odd = "w 1`) + {x}"
    assert_same(run(pl.from_pandas(data)), expected)
    assert_same(run(data.rename(columns={"w1": odd}), covariates=[odd]), expected)
    assert_same(run(data, covariates="I(2 * w1)", outcome=data["y1"] == 1), expected)
    pd.testing.assert_frame_equal(data, before)


def test_rows_missing_in_any_column_are_dropped_for_all_and_counted(data):
    holed = data.copy()
    for row, name in enumerate(["y1", "x", "w1", "z", "y0", "w0"]):
        holed.loc[row, name] = np.nan
    result = run(holed, cluster="practice")
    assert (result.n, result.n_dropped) == (len(data) - 6, 6)
    assert "6 rows with missing values" in repr(result)
    assert_same(result, run(data[6:], cluster="practice"))


def test_copying_each_patient_within_a_cluster_adds_no_information(data):
    methods = ["CaT", "IV", "CF", "DiD", "POA-IV", "POA-CF"]
    doubled = pd.concat([data, data]).reset_index(names="patient")
    assert_same(run(doubled, cluster="patient", methods=methods), run(data, methods=methods), 2e-3)


def test_the_bootstrap_agrees_with_the_sandwich_and_not_with_the_workers(data):
    result = run(data, cluster="practice", replicates=300, seed=1)
    assert result.bootstrap.estimates.std_error == approx(result.estimates.std_error, rel=0.2)
    spread = result.estimates.std_error
    by_sandwich = result.estimates.covariance / np.outer(spread, spread)
    assert result.correlation().to_numpy() == approx(by_sandwich, abs=0.2)
    with joblib.parallel_config(backend="threading"):
        parallel = run(data, cluster="practice", replicates=20, seed=1, jobs=2)
    np.testing.assert_array_equal(parallel.bootstrap.draws(), result.bootstrap.draws()[:20])


def test_q_tells_the_biased_methods_from_the_valid_ones(data):
    result = run(data, cluster="practice", replicates=100, seed=1)
    assert result.heterogeneity().terms == ("CaT", "PSM", "IV", "DiD", "POA-IV")
    assert (
        result.heterogeneity().p_value < 1e-6 < 0.05 < result.heterogeneity(["CaT", "PSM"]).p_value
    )
    assert result.heterogeneity(as_published=True).df == 6
    for methods in (["CaT"], ["CaT", "CaT"], ["CaT", "aT"]):
        with pytest.raises(ArgumentError):
            result.heterogeneity(methods)
    assert result.heterogeneity(["IV", "CF"]).terms == ("IV", "CF")
    with pytest.raises(ArgumentError, match="joint bootstrap"):
        run(data).heterogeneity(as_published=True)


def test_without_a_bootstrap_q_refuses_twins(data):
    result = run(data)
    assert result.heterogeneity(["CaT", "CF"]).terms == ("CaT", "CF")
    with pytest.raises(ArgumentError, match="CF and IV share nearly all their noise"):
        result.heterogeneity(["CaT", "IV", "CF"])
    equal_arms = run(data.assign(x=np.arange(len(data)) % 2), methods=["CaT", "PSM", "DiD"])
    assert equal_arms.n_matched == equal_arms.n
    assert equal_arms.heterogeneity().terms == ("CaT", "DiD")


def test_a_weak_instrument_and_an_arm_without_events_are_announced(data):
    with pytest.warns(DataWarning, match="instrument of IV is weak"):
        result = run(data.assign(z=np.arange(len(data)) % 2), methods=["IV"])
    assert result.first_stage["weak"].item()
    with pytest.warns(SeparationWarning, match="CaT"):
        run(data.assign(y1=data["y1"] * data["x"]), methods=["CaT"])


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (lambda d: d[:0], {}, "no rows"),
        (lambda d: d, {"covariates": ["W1"]}, "did you mean 'w1'"),
        (lambda d: d, {"outcome": "y2"}, "no column 'y2'"),
        (lambda d: pd.concat([d, d["x"]], axis=1), {}, "more than one column"),
        (lambda d: d.assign(x=1), {}, "both groups"),
        (lambda d: d.assign(x=d["x"] + 1), {}, "coded 0/1"),
        (lambda d: d.assign(x=np.where(d["x"], "yes", "no")), {}, "coded 0/1"),
        (lambda d: d.assign(y1=d["y1"] + 1), {}, "unless family='gaussian'"),
        (lambda d: d.assign(y1=d["y1"].astype(str)), {}, "must be numeric"),
        (lambda d: d.assign(w1=d["w1"].astype(str)), {}, "w1"),
        (lambda d: d.assign(y1=0), {}, "outcome does not vary"),
        (lambda d: d.assign(z=1), {}, "instrument does not vary"),
        (lambda d: d.assign(y0=np.nan), {}, "only missing"),
        (lambda d: d.assign(w1=np.nan), {}, "missing"),
        (lambda d: d.assign(w1=d["w1"].where(d["x"] == 1)), {}, "treatment does not vary"),
        (lambda d: d.assign(w1=d["w1"].where(d.index != 3, np.inf)), {}, "infinit"),
        (lambda d: d.assign(y0=d["w0"]), {}, "prior_outcome of a binary outcome"),
        (lambda d: d.assign(w1=d["x"] * 2), {}, "determine the treatment"),
        (lambda d: d, {"covariates": "factor(practice)", "methods": ["IV"]}, "the instrument"),
        (lambda d: d[::100], {"covariates": "factor(w1)"}, "columns, but only 30 rows"),
        (lambda d: d, {"covariates": ["w1", "x"]}, "treatment 'x' is also among"),
        (lambda d: d, {"covariates": "."}, "is also among"),
        (lambda d: d, {"covariates": ["y0"]}, "adjust_for_prior_outcome=True"),
        (lambda d: d, {"instrument": "x"}, "both the treatment and the instrument"),
        (lambda d: d, {"outcome": pd.Series(np.arange(3000), range(1, 3001))}, "line up"),
        (lambda d: d.assign(practice=1), {"cluster": "practice"}, "one cluster holds"),
        (lambda d: d, {"cluster": "z"}, "one cluster holds"),
        (lambda d: d.assign(practice=np.nan), {"cluster": "practice"}, "missing"),
        (lambda d: d, {"instrument": None, "methods": ["IV"]}, "IV needs instrument"),
        (lambda d: d, {"instrument": None, "adjust_for_instrument": True}, "needs instrument"),
        (lambda d: d, {"prior_outcome": None}, "prior_covariates needs prior_outcome"),
        (lambda d: d, {"methods": ["TSLS"]}, "a method must be one of"),
        (lambda d: d, {"methods": 3}, "a method must be one of"),
        (lambda d: d, {"covariates": 3}, "must be column names"),
        (lambda d: d, {"outcome": None}, "outcome and treatment must"),
        (lambda d: d, {"link": "cloglog"}, "link must be"),
        (lambda d: d, {"as_published": "yes"}, "as_published must be"),
        (lambda d: d, {"replicates": 1}, "replicates must be"),
    ],
)
def test_bad_input_is_named(data, spoil, changes, message):
    with pytest.raises(PyimplError, match=message):
        run(spoil(data), **changes)


def test_a_checkpoint_belongs_to_its_cohort(data, tmp_path):
    options = {"methods": ["CaT", "IV"], "replicates": 3, "seed": 1, "checkpoint": tmp_path / "run"}
    first = run(data, **options).bootstrap.draws()
    assert (run(data, **options).bootstrap.draws() == first).all()
    with pytest.raises(PyimplError, match="another input"):
        run(data.assign(y1=data["y1"].where(data.index > 0, 1 - data["y1"])), **options)


def test_an_estimate_that_rests_on_one_cluster_gets_no_interval(data):
    few = data[data["practice"] <= 10]
    lone = few.loc[few["z"] == 1, "practice"].min()
    few = few.assign(y0=few["y0"].where((few["z"] == 0) | (few["practice"] == lone), 0))
    with pytest.warns(DataWarning, match="weak"), pytest.raises(FitError, match="on one cluster"):
        run(few, cluster="practice", methods=["POA-IV"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"day": ["2/1/20", "10/1/20", "3/1/20"]}, "numbers or dates"),
        ({"day": [1, None, 2]}, "1 missing"),
        ({"gp": [1, 2, 3]}, "only one patient"),
        ({"preference": [0, 0, 0]}, "already have"),
    ],
)
def test_bad_prescriptions_are_named(change, message):
    rows = {"gp": [1, 1, 1], "day": [1, 2, 3], "x": [0, 1, 1]} | change
    with pytest.raises((DataError, ArgumentError), match=message):
        pi.preference_instrument(rows, treatment="x", cluster="gp", time="day")


def test_pictures_draw_the_numbers(data):
    result = run(data, replicates=10, seed=1)
    table, forest = result.tidy(0.8), result.plot(level=0.8)
    assert [label.get_text() for label in forest.get_yticklabels()] == table["term"].tolist()
    assert forest.lines[0].get_xdata() == approx(table["estimate"])
    ends = np.array(forest.collections[0].get_segments())[..., 0]
    assert ends == approx(table[["conf_low", "conf_high"]].to_numpy())
    drawn = result.plot_correlation().images[0].get_array()
    assert drawn[4, 1] == result.correlation().loc["DiD", "PSM"]
    marks = np.array(result.bootstrap.plot().collections[-1].get_segments())[:, 0, 0]
    assert marks == approx(table["estimate"])
    plt.close("all")


def test_a_forest_of_ratios_keeps_labels_as_text():
    odds = Estimates(["$\\bad{$", "aliased"], [0.5, np.nan], np.eye(2), scale="log")
    ax = pi.forest_plot({"$\\worse{$": odds, "_other": odds.select(["aliased"])})
    ax.figure.canvas.draw()
    assert (ax.get_xscale(), ax.lines[-1].get_xdata()[0]) == ("log", 1)
    assert len(ax.get_legend().get_texts()) == 2
    with pytest.raises(ArgumentError, match="cannot share an axis"):
        pi.forest_plot({"a": odds, "b": Estimates(["RD"], [0], [[1]])})
    plt.close("all")
