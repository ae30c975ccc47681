"""Latent correlations, E-values and L-tables on cases with closed forms."""

import math

import numpy as np
import pytest
from scipy import stats

import pyimpl as pi
from pyimpl.errors import SeparationWarning
from pyimpl.sensitivity.bivariate import joint_cdf


@pytest.mark.parametrize("rho", [-0.99, -0.3, 0.0, 0.5, 0.999])
def test_the_quadrant_follows_sheppards_formula(rho):
    assert joint_cdf(0.0, 0.0, rho) == pytest.approx(
        0.25 + math.asin(rho) / (2 * math.pi), abs=1e-15
    )


def test_median_splits_give_the_sine_of_the_concordant_share():
    # Both median splits: rho = sin(2 pi (p11 - 1/4)), and p11 = 1/3.
    table = [[40, 20], [20, 40]]
    # rho = -cos(pi c) for the concordant share c = 2/3, a binomial proportion of 120.
    std_error = math.pi * math.sin(2 * math.pi / 3) * math.sqrt(2 / 9 / 120)
    for found in pi.polychor(table), pi.polychor(table, ml=True), pi.tetrachoric(table):
        assert found.estimate == pytest.approx(0.5, abs=1e-14)
        assert found.std_error == pytest.approx(std_error, rel=1e-8)
    assert pi.tetrachoric_from_odds_ratio(4, 0.5, 0.5) == pytest.approx(0.5, abs=1e-14)


def test_an_empty_corner_puts_the_maximum_at_one():
    with pytest.warns(SeparationWarning, match="correct=0.5"):
        found = pi.polychor([[0, 40], [30, 20]])
    assert found.estimate == -0.9999
    assert math.isnan(found.std_error)


def test_a_median_split_has_the_point_biserial_times_root_half_pi():
    x, y = [1, 2, 3, 4], [0, 1, 0, 1]
    expected = math.sqrt(1 / 5) * math.sqrt(math.pi / 2)
    assert pi.polyserial(x, y).estimate == pytest.approx(expected, rel=1e-14)
    assert pi.biserial_from_point_biserial(math.sqrt(1 / 5), 0.5) == pytest.approx(
        expected, rel=1e-14
    )


@pytest.mark.parametrize(
    ("arguments", "options", "estimate", "limit"),
    [
        ((9 / 8, (1, 2)), {}, 1.5, 1),
        ((1 / 2, (1 / 4, 8 / 9)), {}, 2 + math.sqrt(2), 1.5),
        ((4, (81 / 64, 9)), {"measure": "OR", "rare": False}, 2 + math.sqrt(2), 1.5),
        ((2, (0.5, 8)), {"measure": "OR", "rare": True}, 2 + math.sqrt(2), 1),
        ((4, (2.25, 8)), {"true": 2}, 2 + math.sqrt(2), 1.5),
    ],
)
def test_e_values(arguments, options, estimate, limit):
    found = pi.e_value(*arguments, **options)
    assert (found.estimate, found.limit) == pytest.approx((estimate, limit), rel=1e-14)


def test_a_common_outcomes_hazard_ratio():
    found = pi.e_value(4, measure="HR", rare=False)
    assert found.risk_ratio == pytest.approx(0.75 / (1 - math.sqrt(0.5)), rel=1e-14)


def test_a_linear_model_follows_the_omitted_variable_formula():
    # Half are treated: var(T) = 1/4, and cov(T, U) = rho_tu / sqrt(2 pi) = 1/4 here.
    rho_tu = math.sqrt(2 * math.pi) / 4
    table = pi.l_table(1.0, p_treatment=0.5, sd_outcome=2.0, model="linear")
    assert table.locate(rho_tu=rho_tu, rho_yu=0.25).estimate == pytest.approx(
        (1 / 4 - 0.5 / 4) / (1 / 4 - 1 / 16)
    )
    assert table.null_boundary(rho_tu)["rho_yu"].item() == pytest.approx(0.5)


@pytest.mark.parametrize(("model", "null"), [("logistic", 1), ("probit", 0), ("linear", 0)])
def test_no_effect_and_no_path_to_the_outcome_leave_nothing_to_adjust(model, null):
    table = pi.l_table(null, p_treatment=0.3, p_outcome=0.1, model=model)
    assert table.locate(rho_tu=0.99, rho_yu=0).estimate == pytest.approx(null, abs=1e-10)


def test_a_probit_is_exact_when_the_latent_errors_are_independent():
    # At rho_yt = rho_tu rho_yu the outcome's probit in U is exact, with no term for treatment.
    rho_tu, rho_yu, cuts = 0.99, 0.6, stats.norm.ppf([0.4, 0.2])
    both = joint_cdf(*cuts, rho_tu * rho_yu)
    observed = stats.norm.ppf(both / 0.4) - stats.norm.ppf((0.2 - both) / 0.6)
    table = pi.l_table(float(observed), p_treatment=0.4, p_outcome=0.2, model="probit")
    assert table.locate(rho_tu=rho_tu, rho_yu=rho_yu).estimate == pytest.approx(0, abs=1e-9)
    assert np.isnan(table.table.loc[-0.9, 0.9])
