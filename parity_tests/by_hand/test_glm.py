"""Models, sandwiches and marginal effects whose answers have a closed form."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyimpl as pi
from pyimpl.errors import SeparationWarning

# 2 events among 10 untreated, and 6 among 8 treated.
TABLE = pd.DataFrame({"t": [0.0] * 10 + [1.0] * 8, "y": [1] * 2 + [0] * 8 + [1] * 6 + [0] * 2})


def test_two_by_two_table_gives_the_log_odds_ratio_and_woolfs_variance():
    fit = pi.glm("y ~ t", TABLE, family="binomial", epsilon=1e-15)
    assert_allclose(fit.coefficients, np.log([2 / 8, 12]), rtol=1e-13)
    assert_allclose(fit.vcov.loc["t", "t"], 1 / 2 + 1 / 8 + 1 / 6 + 1 / 2, rtol=1e-7)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "identity"])
def test_a_saturated_contrast_is_the_risk_difference_under_any_link(link):
    fit = pi.glm("y ~ t", TABLE, family="binomial", link=link, epsilon=1e-15)
    effect = pi.margins(fit, change=(0, 1)).estimates
    assert_allclose(effect.estimate, 0.75 - 0.2, rtol=1e-12)
    assert_allclose(effect.covariance, 0.2 * 0.8 / 10 + 0.75 * 0.25 / 8, rtol=1e-7)


def test_a_numeric_treatment_gets_the_derivative():
    fit = pi.glm("y ~ t", TABLE, family="binomial", epsilon=1e-15)
    expected = np.log(12) * (10 * 0.2 * 0.8 + 8 * 0.75 * 0.25) / 18
    assert_allclose(pi.margins(fit).estimates.estimate, expected, rtol=1e-12)


def test_poisson_rates_and_their_effects_with_an_offset():
    data = {"events": [3, 5, 12], "years": [10.0, 30, 20], "arm": ["a", "a", "b"]}
    fit = pi.glm("events ~ arm + offset(log(years))", data, family="poisson", epsilon=1e-15)
    assert_allclose(np.exp(fit.coefficients), [8 / 40, 3], rtol=1e-12)
    effects = pi.margins(fit).tidy().set_index("term")["estimate"]
    assert_allclose(effects[["armb", "years"]], [20 * (0.6 - 0.2), (0.2 + 0.2 + 0.6) / 3])


def test_a_calendar_year_and_its_square_lose_no_more_than_they_must():
    year = np.arange(2000.0, 2021)
    cubic = (year - 2010) ** 3 - 65.8 * (year - 2010)  # orthogonal to 1, year and year^2
    data = {"year": year, "y": 5 * (year - 2010) ** 2 + np.round(5 * cubic)}
    fit = pi.lm("y ~ year + I(year^2)", data)
    assert_allclose(fit.coefficients, [5 * 2010**2, -5 * 4020, 5], rtol=1e-9)
    squares = [Fraction(k * k) for k in range(-10, 11)]
    spread = sum((square - sum(squares) / 21) ** 2 for square in squares)
    assert_allclose(fit.unscaled_covariance[2, 2], float(1 / spread), rtol=1e-10)


def test_sandwiches_of_two_means():
    fit = pi.lm("y ~ 0 + g", {"y": [1.0, 2, 6, 10, 14], "g": [*"aaabb"]})
    squares, sizes = np.array([14, 8]), np.array([3, 2])
    for type, divisor in {"HC0": sizes**2, "HC2": sizes * (sizes - 1)}.items():
        assert_allclose(np.diag(pi.vcov_hc(fit, type=type)), squares / divisor)
    assert_allclose(np.diag(pi.vcov_hc(fit)), squares / (sizes - 1) ** 2)


def test_clustered_variance_of_a_mean():
    fit = pi.lm("y ~ 1", {"y": [1.0, 2, 6, 7], "site": [1, 1, 2, 2]})
    assert_allclose(pi.vcov_cl(fit, cluster="site"), 2 * (5**2 + 5**2) / 4**2)


@pytest.mark.parametrize(
    ("formula", "y", "unbounded"),
    [
        ("y ~ g", [0, 1, 0, 1, 0, 0], ("gb",)),
        ("y ~ g", [0, 0, 0, 0, 1, 0], ("(Intercept)", "gb")),
        ("y ~ x", [0, 0, 0, 1, 1, 1], ("(Intercept)", "x")),
        ("y ~ I(x - 2)", [0, 0, 1, 0, 1, 1], ("I(x - 2)",)),
    ],
)
def test_separation_names_the_terms_without_a_finite_estimate(formula, y, unbounded):
    x = [0, 1, 2, 2, 4, 5] if "I(" in formula else range(6)
    with pytest.warns(SeparationWarning):
        fit = pi.glm(formula, {"y": y, "g": [*"aaaabb"], "x": list(x)}, family="binomial")
    assert fit.unbounded == unbounded


def test_an_extreme_fitted_value_is_not_separation():
    fit = pi.glm("y ~ x", {"y": [0, 1, 0, 1, 1], "x": [0, 1, 2, 3, 500]}, family="binomial")
    assert fit.fitted_values[-1] > 1 - 1e-15
    assert not fit.separated


def test_clustered_hc3_of_a_rate_is_its_jackknife():
    # The rate is 26 / 14; without each site in turn it is 18 / 9, 15 / 11 and 19 / 8.
    data = {"y": [1, 7, 2, 9, 4, 3], "t": [1, 4, 1, 2, 5, 1], "site": [1, 1, 2, 2, 3, 3]}
    fit = pi.glm("y ~ 0 + t", data, family="poisson", link="identity")
    moves = np.array([18 / 9, 15 / 11, 19 / 8]) - 26 / 14
    assert_allclose(pi.vcov_cl(fit, cluster="site", type="HC3"), [[moves @ moves]])


def test_a_line_through_two_points_leaves_no_residual():
    fit = pi.lm("y ~ x", {"x": [0.1, 0.7], "y": [0.3, 1.1]})
    assert (fit.deviance, fit.aic, fit.residuals().tolist()) == (0, -np.inf, [0, 0])
