"""Saturated models, where TMLE is a difference of means and every variance has a closed form."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi
from pyimpl.errors import DataWarning
from pyimpl.learners.super_learner_methods import nonnegative_least_squares

SATURATED = {
    "qform": "Y ~ A", "gform": "A ~ 1", "g_deltaform": "Delta ~ A", "gbound": 0.001,
    "cvqinit": False, "family": "binomial",
}  # fmt: skip


def arms(controls, treated):
    """y, a and a covariate, from each arm's counts of ones, zeros and missing outcomes."""
    y = np.concatenate([np.repeat([1, 0, np.nan], counts) for counts in (controls, treated)])
    return y, np.repeat([0, 1], [sum(controls), sum(treated)]), np.arange(len(y)) % 2


def table(fit):
    return fit.tidy().set_index("term").assign(variance=fit.estimates.covariance.diagonal())


def test_a_two_by_two_table_gives_woolfs_variance():
    found = table(pi.tmle(*arms((10, 30, 0), (15, 5, 0)), **SATURATED))
    assert found["estimate"].tolist() == approx([0.75, 0.25, 0.5, 0.5, 0.5, 3, 9], rel=1e-7)
    small_sample = 60 / 59
    difference = (0.75 * 0.25 / 20 + 0.25 * 0.75 / 40) * small_sample
    assert found.loc[["ATE", "ATT", "ATC"], "variance"].tolist() == approx([difference] * 3)
    assert found.loc["RR", "variance"] == approx((1 / 15 - 1 / 20 + 1 / 10 - 1 / 40) * small_sample)
    assert found.loc["OR", "variance"] == approx((1 / 10 + 1 / 30 + 1 / 15 + 1 / 5) * small_sample)


def test_targeting_repairs_an_outcome_model_that_ignores_everything():
    # Stratum 0: 2/10 of the treated and 3/30 of the controls. Stratum 1: 24/30 and 5/10.
    ones, sizes = np.array([2, 3, 24, 5]), np.array([10, 30, 30, 10])
    y = np.concatenate([np.arange(size) < one for one, size in zip(ones, sizes, strict=True)])
    a, w = np.repeat([1, 0, 1, 0], sizes), np.repeat([0, 0, 1, 1], sizes)
    fit = pi.tmle(y, a, w, **SATURATED | {"qform": "Y ~ 1", "gform": "A ~ W"}, target_gwt=True)
    means = table(fit).loc[["EY1", "EY0"], "estimate"]
    assert means.tolist() == approx([(0.2 + 0.8) / 2, (0.1 + 0.5) / 2], rel=1e-7)


def test_with_outcomes_lost_by_arm_all_three_effects_have_the_observed_rows_variance():
    data = arms((18, 54, 8), (4, 4, 12))
    exact = (0.5 * 0.5 / 8 + 0.25 * 0.75 / 72) * 100 / 99
    found = table(pi.tmle(*data, **SATURATED))
    assert found.loc[["ATE", "ATT", "ATC"], "variance"].tolist() == approx([exact] * 3)
    assert (
        table(pi.tmle(*data, **SATURATED, delta=~np.isnan(data[0]), like_r=True)).loc[
            "ATT", "variance"
        ]
        < exact / 2
    )


@pytest.mark.filterwarnings("ignore:positivity is doubtful")
@pytest.mark.parametrize(("term", "order"), [("ATT", 1), ("ATC", -1)])
def test_the_bound_does_not_inflate_the_effect_on_a_rare_arm(term, order):
    data = arms(*[(98, 294, 0), (6, 2, 0)][::order])
    options = SATURATED | {"gbound": 0.04}
    found = table(pi.tmle(*data, **options)).loc[term]
    assert found["estimate"] == approx(0.5 * order)
    assert found["variance"] == approx(0.75 * 0.25 * (1 / 8 + 1 / 392) * 400 / 399)
    assert table(pi.tmle(*data, **options, like_r=True)).loc[term, "estimate"] == approx(order)


@pytest.mark.filterwarnings("ignore:positivity is doubtful")
@pytest.mark.parametrize("target_gwt", [False, True])
@pytest.mark.parametrize("treated", [(6, 2, 0), (6, 2, 392)], ids=["few treated", "few seen"])
def test_the_bound_does_not_shrink_the_variance_of_eight_outcomes(treated, target_gwt):
    data = arms((98, 294, 0), treated)
    options = SATURATED | {"gbound": 0.04, "target_gwt": target_gwt}
    small_sample = len(data[0]) / (len(data[0]) - 1)
    of_mean, of_difference = 0.75 * 0.25 * np.array([1 / 8, 1 / 8 + 1 / 392]) * small_sample
    found = table(pi.tmle(*data, **options))["variance"]
    assert found["EY1"] == approx(of_mean)
    assert found[["ATE", "ATT", "ATC"]].tolist() == approx([of_difference] * 3)
    as_r = table(pi.tmle(*data, **options, adjust_for_bound=False))["variance"]
    assert as_r["EY1"] == approx(of_mean * (8 / len(data[0]) / 0.04) ** 2)


@pytest.mark.filterwarnings("ignore:positivity")
@pytest.mark.parametrize(("gbound", "adjusted"), [(0.0218, False), (0.0222, True)])
def test_rs_variance_stands_until_the_bound_shrinks_residuals_by_a_tenth(gbound, adjusted):
    data = arms((98, 294, 0), (6, 2, 0))
    fit, as_r = (
        pi.tmle(*data, **SATURATED | {"gbound": gbound}, adjust_for_bound=choice)
        for choice in (True, False)
    )
    ratio = table(fit)["variance"] / table(as_r)["variance"]
    assert ratio["EY1"] == approx((gbound / 0.02) ** 2 if adjusted else 1)
    assert fit.adjusted_for_bound == ("allow for the bound" in repr(fit)) == adjusted


def test_a_missing_outcome_is_not_a_zero():
    fit = pi.tmle(*arms((18, 54, 8), (4, 4, 12)), **SATURATED)
    assert fit.n_missing == 20
    assert table(fit).loc["EY1", "estimate"] == approx(4 / 8)


def test_weights_that_are_constant_within_arms_change_nothing():
    y, a, w = arms((10, 30, 0), (15, 5, 0))
    plain = table(pi.tmle(y, a, w, **SATURATED))
    weighted = table(pi.tmle(y, a, w, **SATURATED, obsweights=1 + 2 * a))
    pd.testing.assert_frame_equal(weighted, plain, rtol=1e-6)
    as_r = table(pi.tmle(y, a, w, **SATURATED, obsweights=1 + 2 * a, like_r=True))
    assert as_r.loc["ATC", "estimate"] == approx(5 / 6)


def test_clusters_of_unequal_size_give_the_sandwich_variance():
    y, a, w = arms((10, 30, 0), (15, 5, 0))
    site = np.where(y == 1, np.arange(60) // 5, 100 + np.arange(60))
    # Among 40 clusters, the controls form two of five events, and thirty single non-events.
    exact = (2 * (5 * 0.75) ** 2 + 30 * 0.25**2) / 40**2 * 40 / 39
    assert table(pi.tmle(y, a, w, **SATURATED, id=site)).loc["EY0", "variance"] == approx(exact)


def test_a_linear_fluctuation_gives_the_difference_of_means_for_the_treated_too():
    options = SATURATED | {"family": "gaussian", "fluctuation": "linear"}
    found = table(pi.tmle(*arms((10, 30, 0), (15, 5, 0)), **options))
    assert found.loc[["ATE", "ATT", "ATC"], "estimate"].tolist() == approx([0.5] * 3)


def test_large_weights_do_not_send_the_tilt_to_infinity():
    given = {"q": np.full((60, 2), 0.5), "g1w": np.full(60, 0.01), "gbound": 0.001}
    fit = pi.tmle(
        *arms((10, 30, 0), (15, 5, 0)), **given, target_gwt=True, evalatt=False, prescreenw_g=False
    )
    assert fit.epsilon.tolist() == approx([-np.log(3), np.log(3)])


def test_the_direct_effect_is_the_difference_within_each_level_of_z():
    a, z = np.repeat([0, 1, 0, 1], 10), np.repeat([0, 0, 1, 1], 10)
    y = np.repeat([1.0, 2, 10, 15], 10) + np.tile([-1, 1], 20)
    formulas = {"qform": "Y ~ 1", "gform": "A ~ 1", "g_zform": "Z ~ A"}
    found = table(pi.tmle(y, a, np.arange(40), z, **formulas, cvqinit=False, gbound=0.01))
    assert found.loc[["ATE, z = 0", "ATE, z = 1"], "estimate"].tolist() == approx([1, 5])


def test_leave_one_out_risk_of_the_mean():
    y = np.array([1.0, 2, 3, 6])
    fit = pi.super_learner(y, [0, 1, 0, 1], sl_library=["SL.mean"], cvcontrol={"v": 4}, seed=1)
    assert fit.z.iloc[:, 0].tolist() == approx((12 - y) / 3)
    assert fit.cv_risk.item() == approx((4 / 3) ** 2 * y.var())
    assert fit.sl_predict.tolist() == approx([3] * 4)


def test_all_zero_weights_fall_back_to_the_best_learner():
    # Leaving out a high value lowers the mean, so predictions run against the outcome.
    y, options = np.arange(-5.0, 6) + 0.5, {"sl_library": ["SL.mean"], "cvcontrol": {"v": 11}}
    with pytest.warns(DataWarning, match="is used alone"):
        assert pi.super_learner(y, y, **options).sl_predict.tolist() == approx([0.5] * 11)
    with pytest.warns(DataWarning, match="every prediction is 0"):
        assert not pi.super_learner(y, y, **options, like_r=True).sl_predict.any()


def test_a_column_leaves_the_active_set():
    # The third column enters first, but the free solution is (2, 2, -1/3).
    x = np.array([[1.0, 0, 3], [0, 1, 3], [0, 0, 3]])
    assert nonnegative_least_squares(x, np.array([1.0, 1, -1])).tolist() == approx([1, 1, 0])
