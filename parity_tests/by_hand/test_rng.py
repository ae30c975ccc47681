"""The stream against other implementations of its parts, and against exact distributions."""

from statistics import NormalDist

import numpy as np
import pytest
from scipy import stats

from pyimpl import RStream
from pyimpl.rng import normal, twister


def stream_about_to_give(*words):
    stream = RStream(1)
    stream.state[twister.BLOCK : twister.BLOCK + len(words)] = words
    stream.state[twister.POSITION] = 0
    return stream


def test_uniforms_are_numpys_twister_seeded_by_the_congruence():
    value, words = 2024, []
    for _ in range(51 + 624):
        value = (69069 * value + 1) % 2**32
        words.append(value)
    generator = np.random.MT19937()
    generator.state = {"bit_generator": "MT19937", "state": {"key": words[51:], "pos": 624}}
    assert np.array_equal(RStream(2024).runif(2000), generator.random_raw(2000) / 2**32)


@pytest.mark.parametrize("p", [1e-18, 1e-12, 1e-10, 0.074, 0.076, 0.5, 0.8, 0.99, 1 - 1e-13])
def test_the_quantile_is_the_standard_librarys_in_each_region(p):
    assert normal.normal_quantile(p) == pytest.approx(NormalDist().inv_cdf(p), rel=1e-15)


def test_a_zero_word_is_no_zero_uniform():
    smallest = 0.5 / (2**32 - 1)
    assert stream_about_to_give(0).runif(1)[0] == pytest.approx(smallest, rel=1e-15, abs=0)
    assert stream_about_to_give(0).rexp(1)[0] == pytest.approx(32 * np.log(2))
    assert stream_about_to_give(0, 0).rnorm(1)[0] == pytest.approx(
        NormalDist().inv_cdf(smallest / 2**27)
    )


def test_rejection_keeps_the_low_bits_of_the_top_half():
    # Of five items, 0b110 and 0b101 are too large; 0b1011 leaves 0b011.
    stream = stream_about_to_give(0b110 << 16, 0b101 << 16, 0b1011 << 16)
    assert stream.sample_indices(5, 1).tolist() == [3]


def test_the_rarer_outcome_takes_the_top_of_the_uniform():
    high, low = int(0.9 * 2**32), int(0.1 * 2**32)
    draws = stream_about_to_give(high, low, high, low).rbinom(4, 1, [0.2, 0.2, 0.8, 0.8])
    assert draws.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("family", "parameters", "law"),
    [
        ("rnorm", (1, 2), stats.norm(1, 2)),
        ("rexp", (2,), stats.expon(scale=0.5)),
        ("rgamma", (0.3, 2), stats.gamma(0.3, scale=0.5)),
        ("rchisq", (3,), stats.chi2(3)),
        ("rbinom", (12, 0.8), stats.binom(12, 0.8)),
        ("rbinom", (500, 0.3), stats.binom(500, 0.3)),
        ("rpois", (4,), stats.poisson(4)),
        ("rpois", (11,), stats.poisson(11)),
    ],
)
def test_draws_follow_their_distribution(family, parameters, law):
    n = 200_000
    draws = np.sort(getattr(RStream(1), family)(n, *parameters))
    points = law.ppf(np.linspace(0.01, 0.99, 50))
    # By the Dvoretzky-Kiefer-Wolfowitz bound, a gap of 2 / sqrt(n) has a chance below 0.001.
    assert np.abs(np.searchsorted(draws, points, "right") / n - law.cdf(points)).max() < 2 / n**0.5


def test_a_wide_binomial_has_variance_npq_where_rs_has_not():
    def variance_ratio(**options):
        return RStream(1).rbinom(200_000, 2e9, 0.5, **options).var() / 5e8

    assert variance_ratio() == pytest.approx(1, abs=0.01)
    assert variance_ratio(like_r=True) > 1.1
