"""By simulation: default intervals cover at 95%, and the default Q rejects at 5%.

Each limit is three Monte Carlo SEs. ``RPARITY_SIMULATION_SCALE=4 pytest -s`` runs and prints the
figures of the manual.
"""

import os
from functools import cache, partial

import numpy as np
import pytest
from scipy.special import expit

import pyimpl as pi
from pyimpl.estimates import Estimates

SCALE = int(os.environ.get("RPARITY_SIMULATION_SCALE", "1"))
analyse = partial(
    pi.triangulate,
    outcome="y1",
    treatment="x",
    covariates=["w1"],
    instrument="z",
    prior_outcome="y0",
    prior_covariates=["w0"],
    cluster="practice",
    replicates=0,
    methods=["CaT", "PSM", "IV", "CF", "DiD"],
)


def unequal_practices(practices, stream):
    """A continuous outcome, with practice effects on both it and the treatment."""
    practice = np.repeat(
        np.arange(practices), np.exp(stream.rnorm(practices, 3, 0.7)).astype(int) + 1
    )
    z = stream.rbinom(practices, 1, 0.5)[practice]
    lasting, later, leaning = (stream.rnorm(practices, 0, sd)[practice] for sd in (0.4, 0.3, 0.3))
    w, e0, e1 = stream.rnorm(3 * len(z)).reshape(3, -1)
    x = stream.rbinom(len(z), 1, expit(-1.5 + 2 * z + 0.5 * w + leaning))
    y0, y1 = 0.5 * w + lasting + e0, 0.1 * x + 0.5 * w + lasting + later + e1
    return {"practice": practice, "z": z, "w0": w, "w1": w, "y0": y0, "x": x, "y1": y1}


def paper(section, stream):
    return pi.triangulation_cohort(section=section, seed=stream)


def assert_near(shares, expected, runs):
    print("\n", {name: round(100 * float(share), 1) for name, share in shares.items()}, runs)
    limit = 3 * np.sqrt(expected * (1 - expected) / runs)
    assert dict(shares) == pytest.approx(dict.fromkeys(shares.keys(), expected), abs=limit)


COHORTS = {
    "section-3": partial(paper, 3),
    "50-unequal-practices": partial(unequal_practices, 50),
    "20-unequal-practices": partial(unequal_practices, 20),
}


@pytest.mark.parametrize("cohorts", [*COHORTS, "section-4"])
def test_default_intervals_cover(cohorts):
    is_augmented = cohorts == "section-4"
    found = (
        study(partial(paper, 4), ("POA-IV", "POA-CF")) if is_augmented else study(COHORTS[cohorts])
    )
    found = found.filter(regex="^[A-Z][^,]*$", axis=0)
    assert not found["failed"].any()
    assert_near(found["coverage"], 0.95, 250 * SCALE)


def test_published_intervals_do_not_cover_under_practice_effects():
    published = partial(analyse, as_published=True, methods=["CaT", "IV"])
    run = pi.monte_carlo(published, 250 * SCALE, draw=partial(unequal_practices, 50), seed=1)
    coverage = run.performance(0.1)["coverage"]
    print("\n", coverage.to_dict())
    assert (coverage < 0.85).all()


def test_q_holds_its_level_under_correlation_where_equation_9_does_not():
    root = np.linalg.cholesky([[1, 1.6, 0.9], [1.6, 4, 1.8], [0.9, 1.8, 2.25]])

    def rejections(stream):
        estimate, *resamples = stream.rnorm(63).reshape(21, 3) @ root.T
        noisy = Estimates(list("abc"), estimate, np.cov(np.transpose(resamples)), df=19)
        exact = Estimates(list("abc"), estimate, root @ root.T)
        return {
            "known": pi.heterogeneity(exact).p_value < 0.05,
            "estimated": pi.heterogeneity(noisy).p_value < 0.05,
            "equation 9": pi.heterogeneity(exact, as_published=True).p_value < 0.05,
        }

    rates = pi.monte_carlo(rejections, 2000, seed=1).performance(0)["mean"]
    assert_near(rates[["known", "estimated"]], 0.05, 2000)
    assert rates["equation 9"] > 0.05 + 3 * np.sqrt(0.05 * 0.95 / 2000)


def test_q_holds_its_level_through_the_cluster_bootstrap():
    def rejections(stream):
        data = unequal_practices(50, stream)
        result = analyse(data, methods=["CaT", "IV", "DiD"], replicates=40, seed=stream)
        return {"default": result.heterogeneity().p_value < 0.05}

    run = pi.monte_carlo(rejections, 250 * SCALE, seed=1)
    assert_near(run.performance(0)["mean"], 0.05, len(run))


def default_q_rejections(draw, methods):
    def rejections(stream):
        result = analyse(draw(stream), methods=methods, replicates=30, seed=stream)
        sets = {"default set": None, "CaT, PSM": ["CaT", "PSM"]}
        return {name: result.heterogeneity(each).p_value < 0.05 for name, each in sets.items()}

    return pi.monte_carlo(rejections, 250 * SCALE, seed=1).performance(0)["mean"]


def test_q_of_the_default_set_holds_its_level_on_the_papers_cohorts():
    methods = ["CaT", "PSM", "IV", "DiD", "POA-IV"]
    rates = default_q_rejections(lambda s: pi.triangulation_cohort(patients=30, seed=s), methods)
    assert_near(rates, 0.05, 250 * SCALE)


def test_q_stays_under_its_level_with_few_unequal_practices():
    rates = default_q_rejections(partial(unequal_practices, 20), ["CaT", "PSM", "IV", "DiD"])
    print("\n", rates.to_dict())
    assert (rates < 0.05).all()


def rejections(result):
    """A pair of twins has no test, and is left out."""
    sets = {"all": None} | {f"CaT, {other}": ["CaT", other] for other in ("PSM", "IV", "CF", "DiD")}
    if result.n_matched > 0.9 * result.n:
        del sets["CaT, PSM"]
    return {name: result.heterogeneity(methods).p_value < 0.05 for name, methods in sets.items()}


@cache
def study(draw, methods=("CaT", "PSM", "IV", "CF", "DiD")):
    def replicate(data):
        result = analyse(data, methods=methods)
        terms = {name: result.estimates.select([name]) for name in methods}
        return terms | (rejections(result) if "CaT" in methods else {})

    return pi.monte_carlo(replicate, 250 * SCALE, draw=draw, seed=1).performance(0.1)


@pytest.mark.parametrize("cohorts", COHORTS)
def test_q_holds_its_level_without_a_bootstrap(cohorts):
    found = study(COHORTS[cohorts]).filter(regex="all|,", axis=0)
    assert found.loc["all", "failed"] == 0
    print("\n", found["replicates"].to_dict())
    rates = found["mean"]
    if cohorts == "20-unequal-practices":
        # With so few clusters, Hotelling's allowance for four estimates errs on the safe side.
        print("all", rates["all"])
        assert 0 < rates.pop("all") < 0.05
    assert_near(rates, 0.05, found["replicates"].min())
