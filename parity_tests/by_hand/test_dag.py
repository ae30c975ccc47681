"""DAGs whose data are known without drawing."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import pyimpl as pi

# Subject i has X = i, and fails at time i - 1.
FAILURES = pi.DAG(
    [
        pi.node("X", lambda stream, n: np.arange(1, n + 1)),
        pi.node("L", "rconst", t=range(3), const="if (t == 0) X else L[t-1] + step[t]"),
        pi.node("Y", "rbern", t=range(3), prob="X == t + 1", efu=True),
        pi.action("never", pi.node("Y", "rbern", t=range(3), prob=0)),
        pi.action("usual", pi.node("Y", "rbern", t=range(3), prob="X == t + 1")),
    ],
    constants={"step": [10, 100]},
)


def test_follow_up_ends_at_the_event():
    assert_array_equal(pi.sim(FAILURES, 4)["L_2"], [np.nan, np.nan, 113, 114])
    assert_array_equal(pi.sim(FAILURES, 4, ltcf="Y")["L_2"], [1, 12, 113, 114])


def test_long_form_has_a_row_for_each_time_followed():
    rows = pi.sim(FAILURES, 2, wide=False)
    assert rows.columns.tolist() == ["ID", "X", "t", "L", "Y"]
    assert rows.to_numpy().tolist() == [[1, 1, 0, 1, 1], [2, 2, 0, 2, 0], [2, 2, 1, 12, 1]]


def test_means_are_cumulative_risks():
    target = pi.set_target_e(FAILURES, "Y", t=range(3), param="usual - never")
    assert pi.eval_target(target, 4).res.to_dict() == {
        "Diff_Y_0": 0.25,
        "Diff_Y_1": 0.5,
        "Diff_Y_2": 0.75,
    }


def test_a_saturated_model_gives_the_hazards():
    target = pi.set_target_msm(
        FAILURES, "Y", t=range(3), formula="Y ~ 0 + factor(t)", family="gaussian", hazard=True
    )
    assert_allclose(pi.eval_target(target, 4, actions=["usual"]).values, [1 / 4, 1 / 3, 1 / 2])


def test_reductions_work_across_times_within_a_subject():
    summary = "sum(L[0:2] > 10) + 1000 * max(L[0:1], 11.5) + (X %in% c(2, 9)) / 2"
    dag = FAILURES + pi.node("S", "rconst", t=3, const=summary)
    assert pi.sim(dag, 2, actions="never")["never"]["S_3"].tolist() == [11502, 12002.5]
