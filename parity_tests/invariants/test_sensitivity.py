"""The L-table against simulation, standard errors against their spread, and bad input."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pyimpl as pi
from pyimpl.errors import DataWarning, PyimplError

SHARES = {"p_treatment": 0.457, "p_outcome": 0.251}
EXAMPLE = {"conf_int": (0.707, 0.814), **SHARES}


def latent_sample(n, rho_yt, rho_tu, rho_yu, seed=1):
    matrix = [[1, rho_yt, rho_yu], [rho_yt, 1, rho_tu], [rho_yu, rho_tu, 1]]
    return np.linalg.cholesky(matrix) @ pi.RStream(seed).rnorm(3 * n).reshape(3, n)


@pytest.mark.parametrize(
    ("model", "estimate", "p_treatment", "p_outcome", "rho_tu", "rho_yu"),
    [
        ("logistic", 0.759, 0.457, 0.251, 0.586, 0.055),
        ("logistic", 2.0, 0.3, 0.1, 0.4, 0.3),
        ("logistic", 1.5, 0.5, 0.4, 0.99, 0.2),
        ("probit", -0.3, 0.2, 0.5, -0.5, 0.7),
        ("linear", 0.1, 0.6, 0.3, 0.7, -0.2),
    ],
)
def test_the_exact_form_is_the_limit_of_a_large_simulation(
    model, estimate, p_treatment, p_outcome, rho_tu, rho_yu
):
    table = pi.l_table(estimate, p_treatment=p_treatment, p_outcome=p_outcome, model=model)
    y, t, u = latent_sample(2_000_000, table.rho_yt, rho_tu, rho_yu)
    data = {
        "y": (y > stats.norm.isf(p_outcome)) * 1.0,
        "t": (t > stats.norm.isf(p_treatment)) * 1.0,
        "u": u,
    }
    options = (
        {"family": "binomial", "link": "logit" if model == "logistic" else model}
        if model != "linear"
        else {}
    )
    for formula, exact in (
        ("y ~ t", estimate),
        ("y ~ t + u", table.locate(rho_tu=rho_tu, rho_yu=rho_yu).estimate),
    ):
        fit = pi.glm(formula, data, **options).estimates
        assert (
            abs(fit.estimate[1] - (np.log(exact) if model == "logistic" else exact))
            < 4 * fit.std_error[1]
        )


def test_swapping_the_arms_inverts_the_odds_ratio():
    found = pi.l_table(0.759, **EXAMPLE).locate(rho_tu=0.586, rho_yu=0.055)
    swapped = pi.l_table(
        1 / 0.759, conf_int=(1 / 0.814, 1 / 0.707), p_treatment=0.543, p_outcome=0.251
    )
    other = swapped.locate(rho_tu=-0.586, rho_yu=0.055)
    assert [other.estimate, *other.conf_int] == pytest.approx(
        1 / np.array([found.estimate, *found.conf_int[::-1]]), rel=1e-10
    )
    assert found.tidy().loc[0, ["conf_low", "conf_high"]].tolist() == list(found.conf_int)


def test_infeasible_cells_are_exactly_those_without_a_correlation_matrix():
    table = pi.l_table(0.759, **EXAMPLE)
    tu, yu = np.meshgrid(table.rho_tu, table.rho_yu)
    determinant = 1 - table.rho_yt**2 - tu**2 - yu**2 + 2 * table.rho_yt * tu * yu
    assert (table.table.isna().to_numpy() == (determinant <= 0)).all()
    assert table.table.loc[0.0, 0.0] == pytest.approx(0.759, rel=1e-12)
    assert "nan" not in repr(table).lower()
    with pytest.warns(DataWarning, match="confidence limit"):
        assert np.isnan(table.locate(rho_tu=0.99, rho_yu=0.03).conf_int[0])


def test_the_range_finds_an_extreme_that_is_not_at_a_corner():
    table = pi.l_table(0.759, **EXAMPLE)
    found = table.plausible_range(rho_tu=(0, 0.01), rho_yu=(-0.3, 0.3))
    dense = table.evaluate([0, 0.005, 0.01], np.linspace(-0.3, 0.3, 61))
    assert found.loc["lowest", "estimate"] == pytest.approx(dense.min())
    assert dense.max() <= found.loc["highest", "estimate"] < dense.max() + 1e-5
    assert abs(found.loc["highest", "rho_yu"]) < 0.2


def test_the_effect_vanishes_on_the_boundary():
    table = pi.l_table(0.759, **EXAMPLE)
    boundary = table.null_boundary([-0.99, -0.5, 0.0, 0.2])
    assert boundary["rho_yu"].isna().tolist() == [False, False, True, False]
    for row in boundary.dropna().itertuples():
        assert table.locate(rho_tu=row.rho_tu, rho_yu=row.rho_yu).estimate == pytest.approx(1)
        assert table.locate(rho_tu=row.rho_tu, rho_yu=row.rho_yu_limit).conf_int[
            1
        ] == pytest.approx(1)


def test_a_fitted_result_gives_what_its_numbers_give():
    data = pi.datasets.load("birthwt")
    fit = pi.glm("low ~ smoke", data, family="binomial")
    ratio, *limits = np.exp(
        fit.tidy().loc[1, ["estimate", "conf_low", "conf_high"]].to_numpy(float)
    )
    by_numbers = pi.l_table(
        ratio, conf_int=limits, p_treatment=data.smoke.mean(), p_outcome=data.low.mean()
    )
    at = {"rho_tu": 0.3, "rho_yu": 0.2}
    pd.testing.assert_frame_equal(
        pi.l_table(fit, term="smoke").locate(**at).tidy(), by_numbers.locate(**at).tidy()
    )
    assert pi.e_value(fit, term="smoke", rare=True).limit == pytest.approx(
        pi.e_value(ratio, limits).limit
    )

    analysis = pi.confounding_analysis("smoke ~ age + lwt", data, outcomes=["low", "ui"], **at)
    effect = pi.treatment_effect(analysis.sample, "ui")
    assert pi.l_table(effect).locate(**at).estimate == pytest.approx(
        analysis.table["l_table_or"][1]
    )
    assert pi.l_table(effect, term="RD").measure == "difference"
    assert analysis.balance.after["smd"].max() < 0.05


@pytest.mark.parametrize("estimator", ["polychor", "polyserial"])
def test_default_standard_errors_match_the_spread_of_the_estimates(estimator):
    def analyse(stream):
        x, noise = stream.rnorm(1200).reshape(2, 600)
        y = np.searchsorted([0.3, 1.1], 0.6 * x + 0.8 * noise)
        return getattr(pi, estimator)(x if estimator == "polyserial" else x > -0.7, y)

    found = pi.monte_carlo(analyse, 500, seed=1).performance(0.6).loc["rho"]
    assert abs(found["model_se"] - found["sd"]) < 3 * found["sd_mcse"]


def test_the_two_step_error_of_a_two_by_two_table_is_that_of_full_likelihood():
    table = [[70, 10], [25, 15]]
    assert pi.polychor(table).std_error == pytest.approx(
        pi.polychor(table, ml=True).std_error, rel=1e-7
    )


def test_raw_data_give_their_tables_correlation():
    data = pi.datasets.load("birthwt")
    race = data.race.where(data.index > 0)
    found = pi.polychor(race, data.smoke)
    assert found.estimate == pi.polychor(pd.crosstab(race, data.smoke)).estimate
    assert (found.n, found.n_dropped) == (188, 1)


def test_a_stray_observation_far_from_the_diagonal_keeps_its_digits():
    counts = np.array(
        [[5000, 100, 0, 1], [100, 5000, 100, 0], [0, 100, 5000, 100], [0, 0, 100, 5000]]
    )
    found = pi.polychor(counts)
    rows, columns = ([-9, *cuts, 9] for cuts in found.thresholds)

    def log_likelihood(rho):
        total, spread = 0, np.sqrt(1 - rho**2)
        for i, j in zip(*np.nonzero(counts), strict=True):
            x = np.linspace(rows[i], rows[i + 1], 100_001)
            low, high = ((cut - rho * x) / spread for cut in columns[j : j + 2])
            inside = special.ndtr(-low) - special.ndtr(-high)
            total += counts[i, j] * np.log(np.trapezoid(stats.norm.pdf(x) * inside, x))
        return total

    below, at, above = (log_likelihood(found.estimate + shift) for shift in (-1e-5, 0, 1e-5))
    assert below < at > above


def test_a_tiny_odds_ratio_mirrors_its_inverse():
    tiny = pi.tetrachoric_from_odds_ratio(1e-7, 0.7, 0.7)
    assert tiny == pytest.approx(-pi.tetrachoric_from_odds_ratio(1e7, 0.3, 0.7), abs=1e-9)
    assert -1 <= pi.tetrachoric_from_odds_ratio(1e-18, 0.7, 0.7) < tiny


def test_an_impossible_confidence_limit_is_left_missing():
    given = {"model": "linear", "p_treatment": 0.3, "p_outcome": 0.1}
    with pytest.warns(DataWarning, match="confidence limit"):
        found = pi.l_table(0.05, conf_int=(-0.2, 0.3), **given).locate(rho_tu=0.1, rho_yu=0.1)
    alone = [pi.l_table(effect, **given).evaluate(0.1, 0.1).item() for effect in (0.05, 0.3)]
    assert np.isnan(found.conf_int[0])
    assert [found.estimate, found.conf_int[1]] == alone


def logistic(formula):
    return pi.glm(formula, pi.datasets.load("birthwt"), family="binomial")


def test_plots_mark_the_look_up():
    grid = pi.LTableGrid(rho_tu=0.625, rho_yu=0.062, replicates=2, step=0.1)
    for options in {}, {"as_published": True, "grid": grid, "seed": 1}:
        ax = pi.l_table(0.759, **SHARES, **options).locate(rho_tu=0.586, rho_yu=0.055).plot()
        assert ax.lines[-1].get_xydata().tolist() == [[0.586, 0.055]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: pi.l_table(0.759, **SHARES).locate(rho_tu=0.9, rho_yu=0.9), "is infeasible"),
        (
            lambda: pi.l_table(0.759, **SHARES).plausible_range(rho_tu=(0, 0.9), rho_yu=(0, 0.9)),
            "is infeasible",
        ),
        (lambda: pi.l_table(-0.2, **SHARES), "estimate"),
        (lambda: pi.l_table(0.9, conf_int=(0.7, 0.8), **SHARES), "must hold the estimate"),
        (lambda: pi.l_table(0.7, p_treatment=45.7, p_outcome=0.2), "p_treatment"),
        (lambda: pi.l_table(0.7, p_treatment=0.5), "p_outcome or sd_outcome"),
        (lambda: pi.l_table(0.9, model="linear", **SHARES), "impossible"),
        (lambda: pi.l_table(0.7, seed=1, **SHARES), "as_published"),
        (lambda: pi.l_table(0.7, as_published=True, **SHARES), "LTableGrid"),
        (lambda: pi.LTableGrid(rho_tu=0, rho_yu=0, step=1e-6), "at most 50 steps"),
        (
            lambda: pi.l_table(
                pi.glm("ftv ~ smoke", pi.datasets.load("birthwt"), family="poisson"), term="smoke"
            ),
            "no odds ratio",
        ),
        (
            lambda: pi.l_table(pi.lm("bwt ~ age", pi.datasets.load("birthwt")), term="age"),
            "treatment age",
        ),
        (lambda: pi.l_table(logistic("low ~ smoke * age"), term="smoke"), "has smoke:age"),
        (lambda: pi.l_table(logistic("low ~ 0 + factor(ui)"), term="factor(ui)1"), "not an effect"),
        (lambda: pi.e_value(logistic("low ~ ui"), term="(Intercept)", rare=True), "not an effect"),
        (lambda: pi.e_value(2, term="smoke"), "is a number"),
        (lambda: pi.l_table(0.7, **SHARES).evaluate([50], [0.1]), "from -1 to 1"),
        (
            lambda: pi.confounding_analysis(
                "smoke ~ factor(ui)", pi.datasets.load("birthwt"), outcomes="ui", rho_tu=0, rho_yu=0
            ),
            "also in the propensity model",
        ),
        (lambda: pi.e_value(2, measure="OR"), "rare=True or rare=False"),
        (
            lambda: pi.e_value(pi.lm("bwt ~ smoke", pi.datasets.load("birthwt")), term="smoke"),
            "no known ratio",
        ),
        (lambda: pi.polychor([[1, -2], [3, 4]]), "negative"),
        (lambda: pi.polychor([1, 2, 3], [1, 1, 1]), "at least 2 categories"),
        (lambda: pi.polychor(np.arange(500), np.arange(500) % 2), "limit is 100"),
        (lambda: pi.tetrachoric([[5, 2, 3], [3, 4, 9]]), "2 by 2"),
        (lambda: pi.polyserial([1, 1, 1], [0, 1, 0]), "constant"),
        (lambda: pi.polyserial([1, 2, 3, 4], [0, 0, 1, 1], ml=True), "separates"),
        (
            lambda: pi.polyserial(pd.Series([1, 2, 4]), pd.Series([0, 1, 0], index=[2, 1, 0])),
            "index",
        ),
        (lambda: pi.biserial_from_point_biserial(0.9, 0.5), "at most 0.7979"),
        (
            lambda: pi.confounding_analysis(
                "smoke ~ age", pi.datasets.load("birthwt"), outcomes="race", rho_tu=0, rho_yu=0
            ),
            "race",
        ),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(PyimplError, match=cause):
        call()
