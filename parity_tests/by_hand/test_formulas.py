"""Model matrices and simulated data small enough to write out."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import pyimpl as pi
from pyimpl.design.polynomials import polynomial_contrasts

DATA = pd.DataFrame(
    {"y": [1, 0, 1, 0], "x": [1.0, 2, 3, 6], "g": ["Yes", "no", "Yes", "no"], "w": [1, None, 2, 3]}
)


def test_interaction_with_text_in_r_order():
    design = pi.build_design("y ~ x * g", DATA)
    assert design.names == ("(Intercept)", "x", "gYes", "x:gYes")
    assert_array_equal(design.x, [[1, 1, 1, 1], [1, 2, 0, 0], [1, 3, 1, 3], [1, 6, 0, 0]])
    assert design.x.flags.f_contiguous


def test_variables_are_evaluated_before_rows_drop():
    design = pi.build_design("y ~ 0 + scale(x, scale = FALSE)", DATA, extras={"weights": "w"})
    assert_array_equal(design.x[:, 0], [-2, 0, 3])
    assert (design.rows.tolist(), design.n_dropped) == ([0, 2, 3], 1)
    assert design.extras["weights"].tolist() == [1, 2, 3]


def test_new_data_keep_the_fitted_mean():
    design = pi.build_design("y ~ 0 + I(x - mean(x))", DATA)
    assert design.rebuild({"x": [10]}).x.item() == 7
    assert design.rebuild({"x": [10]}, like_r=True).x.item() == 0


def test_derivative_reaches_only_its_columns():
    change = pi.build_design("y ~ g + I(x^3):g + offset(log(x))", DATA).derivative("x")
    assert change.columns.tolist() == [2, 3]
    assert_allclose(change.values, [[0, 3], [12, 0], [0, 27], [108, 0]])
    assert_allclose(change.offset, 1 / DATA["x"])


def test_survival_terms():
    formula = "Surv(x, y + 1) ~ x:strata(y) + x + strata(y) + cluster(g)"
    design = pi.build_design(formula, DATA, specials=("strata", "cluster"), intercept=False)
    assert design.names == ("x", "x:strata(y)y=1")
    assert_array_equal(design.response, DATA[["x", "y"]])
    assert list(design.specials["cluster"][0]) == list(DATA["g"])


def test_polynomial_contrasts_are_the_tabulated_ones():
    table = np.array([[-3, -1, 1, 3], [1, -1, -1, 1], [-1, 3, -3, 1]]).T
    assert_allclose(polynomial_contrasts(4)[0], table / np.sqrt([20, 4, 20]))


def test_levels_that_share_a_polynomial_contrast_share_its_last_bit():
    cubic = polynomial_contrasts(7)[0][:, 2]
    assert_array_equal(cubic / cubic.max(), [-1, 1, 1, 0, -1, -1, 1])
    widest = polynomial_contrasts(95)[0]
    assert_array_equal(widest[::-1], widest * (-1) ** np.arange(1, 95))
    assert_allclose(widest.T @ widest, np.eye(94), atol=1e-14)


def test_b_splines_without_knots_are_bernstein_polynomials():
    assert_allclose(
        pi.build_design("~ 0 + bs(x, intercept = TRUE)", {"x": [0, 0.5, 1]}).x[1],
        np.array([1, 3, 3, 1]) / 8,
    )


def test_natural_splines_are_straight_beyond_the_boundary():
    formula = "~ 0 + ns(x, knots = c(1, 2), Boundary.knots = c(0, 4))"
    basis = pi.build_design(formula, {"x": [5, 6, 7, -3, -2, -1]}).x
    assert_allclose(np.diff(basis.reshape(2, 3, -1), 2, axis=1), 0, atol=1e-13)
    assert np.abs(np.diff(basis[:3], axis=0)).min() > 0.01
