"""Properties of the marginal structural pipeline, and what it refuses."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi
from pyimpl import errors
from pyimpl.msm import segments, tempering
from pyimpl.studies import msm as study
from r_reference.suite.msm import histories

ROWS = histories(5, 120, late_entry=True)


def peak_megabytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_default_weights_recover_the_truth_and_no_weights_do_not():
    truth, rows = study.large_sample_truth(600_000, seed=11), study.confounded(2, 400_000, seed=12)
    weighted, megabytes = peak_megabytes(lambda: pi.msm_coxph(rows, confounders="x"))

    def z_scores(fit):
        error = np.hypot(fit.estimates.std_error, truth.std_error)
        return np.abs(fit.estimates.estimate - truth.estimate) / error

    assert z_scores(weighted).max() < 3
    assert z_scores(pi.msm_coxph(rows, weighting="none")).min() > 10
    assert np.abs(weighted.mean_weights - 1).max() < 0.01
    assert megabytes < 1500


def test_truncating_continuous_weights_builds_no_table_of_subjects_by_times():
    rows = study.confounded(2, 10_000, seed=1)
    rows["z"] = np.random.RandomState(1).normal(size=len(rows))
    fit, megabytes = peak_megabytes(
        lambda: pi.msm_coxph(rows, confounders="x + z", weighting="truncated")
    )
    assert megabytes < fit.at_risk.sum() * 8 / 1e6 / 4


def on_split_rows(weights, change=lambda split: split["w"], latency=0.0):
    """The plain way: one row for each subject at each outcome time."""
    rows = weights.cohort.rows
    parts = []
    for time in np.unique(rows.loc[rows["event"] == 1, "stop"]):
        held = (np.minimum(rows["stop"], time - latency) - rows["start"]).clip(lower=0)
        columns = {f"a{dose}": held * (rows["dose"] == dose) for dose in (1, 2)}
        part = pd.DataFrame(columns | {"event": rows["event"] * (rows["stop"] == time)})
        w = weights.at(time)
        parts.append(part.groupby(rows["id"]).sum().loc[w.index].assign(w=w, time=time, id=w.index))
    split = pd.concat(parts, ignore_index=True)
    formula = "Surv(time, event) ~ a1 + a2 + strata(time)"
    return pi.coxph(formula, split, weights=change(split), cluster="id", ties="breslow").estimates


@pytest.mark.filterwarnings("ignore:the mean weight")
def test_sums_stay_exact_when_visits_are_frequent():
    rows = pi.simulate_point_process(
        30, eta=[3, 1, 0, 0], theta=[-6, 0, 0, 1], zeta=[-1, 0, 0], max_visits=1000, seed=1
    )
    weights = pi.point_process_weights(rows, confounders="x")
    assert np.ptp(weights.paths.lines[0]) > 100
    plain, fit = on_split_rows(weights, latency=0.3), pi.msm_coxph(weights, latency=0.3).estimates
    assert fit.estimate == approx(plain.estimate)
    assert fit.std_error == approx(plain.std_error)


@pytest.mark.parametrize("confounders", ["x", "x + z"])
@pytest.mark.parametrize("per_risk_set", [False, True])
@pytest.mark.parametrize(
    ("weighting", "method"), [("truncated", "deciles"), ("projected", "projection")]
)
def test_blocks_give_the_optimal_weights_of_the_whole_table(
    monkeypatch, confounders, per_risk_set, weighting, method
):
    monkeypatch.setattr(tempering, "BLOCK_SIZE", 400)
    monkeypatch.setattr(tempering, "_SKETCH_STRIDE", 8)
    weights = pi.point_process_weights(histories(2, 70, tied=True), confounders=confounders)

    def optimal(split):
        by = split["time"] if per_risk_set else None
        return pi.optimal_weights(split["w"], xi=2, method=method, by=by)

    fit = pi.msm_coxph(weights, weighting=weighting, xi=2, per_risk_set=per_risk_set)
    assert fit.estimates.estimate == approx(on_split_rows(weights, optimal).estimate)


def test_order_labels_and_dates_change_only_names_and_units():
    days = ROWS.assign(start=ROWS["start"] * 1024, stop=ROWS["stop"] * 1024)
    labels = np.array(["none", "a", "b"])
    dated = days.assign(
        id="p" + days["id"].astype(str),
        **{
            end: pd.Timestamp("2010-01-01") + pd.to_timedelta(days[end], "D")
            for end in ("start", "stop")
        },
        **{name: labels[days[name]] for name in ("dose", "new_dose")},
    ).sample(frac=1, random_state=1)
    before = dated.copy()
    plain, other = (pi.msm_coxph(rows, confounders="x", latency=90) for rows in (days, dated))
    assert other.estimates.names == ("cumulative_a", "cumulative_b")
    assert other.estimates.estimate == approx(plain.estimates.estimate * 365.25)
    assert "90 days" in repr(other)
    pd.testing.assert_frame_equal(dated, before)


def test_optimal_weights_meet_the_constraint_and_keep_the_mean():
    weights = np.random.RandomState(0).lognormal(0, 3, 500)
    optimal = pi.optimal_weights(weights, xi=0.3)
    assert ((optimal - weights.mean()) ** 2).sum() == approx(0.3)
    assert optimal.mean() == approx(weights.mean())


def test_a_dose_without_outcomes_is_never_given_an_estimate():
    exposed = pi.as_cohort(ROWS).exposure()["cumulative_2"] > 0
    rows = histories(5, 120, tied=True).assign(event=ROWS["event"] * ~exposed)
    with pytest.warns(errors.SeparationWarning, match="cumulative_2"):
        fit = pi.msm_coxph(rows, weighting="none")
    assert fit.coefficients.isna().tolist() == [False, True]
    assert not fit.converged


def test_warnings_about_the_design_of_the_study():
    with pytest.warns(errors.DataWarning, match="x changes within subjects"):
        pi.msm_coxph(ROWS, baseline="x", weighting="none")
    with pytest.warns(errors.DataWarning, match="starts treatment without a visit"):
        pi.as_cohort(ROWS.assign(visit=0))
    never = pi.simulate_point_process(300, eta=[-1, 0, 0, 0], phi1=[0, -50], seed=1)
    with pytest.warns(errors.DataWarning, match="positivity fails: dose 2"):
        pi.point_process_weights(never, confounders="x")


def test_plots_and_summaries():
    fit = pi.msm_coxph(ROWS, confounders="x", baseline=["age", "sex"])
    mean = next(line for line in fit.weights.plot().lines if line.get_label() == "Mean")
    assert mean.get_ydata()[30] == approx(fit.weights.at(mean.get_xdata()[30]).mean())
    assert len(fit.plot().get_yticklabels()) == 4
    assert fit.weights.summary([3, 99])["subjects"].tolist() == [120, 0]
    assert "120 subjects" in repr(fit.weights) and "person_time" in repr(fit.cohort)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"start": ROWS["start"] - 0.001}, {}, "subject 1 has the overlapping"),
        ({"stop": ROWS["stop"] - 0.0001}, {}, "subject 1 has a gap"),
        ({"stop": ROWS["start"]}, {}, "subject 1 has the empty"),
        ({"new_dose": ROWS["dose"]}, {}, "contradicts"),
        ({"at_risk": 0}, {}, "not at risk"),
        ({"stop": ROWS["stop"].astype(str)}, {}, "numbers or dates"),
        ({"event": ROWS["event"] + 1}, {}, "coded 0/1"),
        ({"event": 0}, {}, "at least one outcome"),
        ({"dose": 0, "new_dose": 0}, {}, "distinct levels"),
        ({"dose": "yes", "new_dose": "no"}, {}, "no treatment"),
        ({"x": ROWS["x"].where(ROWS["z"] > 0)}, {}, "missing"),
        ({}, {"confounders": "xx"}, "xx"),
        ({}, {"confounders": "x + event"}, "cannot use 'event'"),
        ({}, {"baseline": "strata(sex)"}, "cannot hold"),
        ({}, {"confounders": None}, "name the confounders"),
        ({}, {"confounders": 3}, "must be terms"),
        ({}, {"latency": 100}, "exposure never differs"),
        ({}, {"latency": -1}, "latency"),
        ({}, {"xi": 1}, "need weighting"),
    ],
)
def test_the_fit_names_what_is_wrong(change, options, message):
    with pytest.raises(errors.PyimplError, match=message):
        pi.msm_coxph(ROWS.assign(**change), **{"confounders": "x"} | options)


def test_too_much_work_is_refused(monkeypatch):
    monkeypatch.setattr(segments, "MAX_WEIGHTS", 100)
    with pytest.raises(errors.LimitError, match="round the times"):
        pi.msm_coxph(ROWS, confounders="z")


@pytest.mark.parametrize("options", [{"eta": [0]}, {"zeta": [1e4, 0, 0]}, {"tau": 0}, {"n": 1e9}])
def test_the_simulator_refuses(options):
    with pytest.raises(errors.PyimplError, match=next(iter(options))):
        pi.simulate_point_process(**{"n": 5} | options)
