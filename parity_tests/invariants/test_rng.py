"""Every route through the stream gives the same draws, and bad arguments are refused."""

import copy
import pickle

import numpy as np
import pytest

from pyimpl import RStream
from pyimpl.errors import ArgumentError
from pyimpl.rng import binomial, indices, normal, twister
from pyimpl.rng.stream import as_stream

KINDS = ["Rejection", "Rounding"]


def same_place(one, other):
    return np.array_equal(one.random_seed, other.random_seed)


@pytest.mark.parametrize(
    ("family", "parameters"),
    [("runif", ()), ("rnorm", ()), ("rbinom", (1, 0.3)), ("rbinom", (9, 0.6)), ("rpois", (2,))],
)
def test_how_a_run_is_split_does_not_matter(family, parameters):
    whole, parts = RStream(3), RStream(3)
    pieces = [getattr(parts, family)(n, *parameters) for n in (1, 0, 299, 7, 700, 293)]
    assert np.array_equal(getattr(whole, family)(1300, *parameters), np.concatenate(pieces))
    assert same_place(whole, parts)


def test_scalar_kernels_draw_as_the_methods_do():
    bulk, state = RStream(3), RStream(3).state
    chances = np.resize([0.2, 1, 0.5, 0, 0.9], 700)
    assert bulk.runif(700).tolist() == [twister.uniform(state) for _ in chances]
    assert bulk.rnorm(700).tolist() == [normal.normal(state) for _ in chances]
    assert bulk.rbinom(700, 1, chances).tolist() == [binomial.bernoulli(state, p) for p in chances]
    assert bulk.rbinom(700, 90, chances).tolist() == [
        binomial.binomial(state, 90, p) for p in chances
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [1, 2, 1000, 2**15, 2**15 + 1])
def test_counts_and_single_indices_agree_with_sample(kind, n):
    listed, counted, singly = (RStream(5, sample_kind=kind) for _ in range(3))
    rows, counts = listed.sample_indices(n, 1500, replace=True), np.full(n, np.nan)
    indices.fill_counts(counted.state, 1500, counts)
    assert np.array_equal(counts, np.bincount(rows, minlength=n))
    assert rows.tolist() == [indices.index(singly.state, n) for _ in rows]
    assert same_place(listed, counted) and same_place(listed, singly)


@pytest.mark.parametrize("n", [0, 1, 621, 622, 1245, 100_000])
def test_skipping_is_drawing(n):
    drawn, skipped = RStream(1), RStream(1)
    drawn.runif(3 + n)
    skipped.runif(3)
    skipped.skip(n)
    assert np.array_equal(drawn.runif(700), skipped.runif(700))


@pytest.mark.parametrize(
    "duplicate",
    [
        RStream.copy,
        copy.copy,
        lambda stream: pickle.loads(pickle.dumps(stream)),
        lambda stream: RStream.from_random_seed(stream.random_seed),
    ],
)
def test_a_duplicate_continues_on_its_own(duplicate):
    stream = RStream(1, sample_kind="Rounding")
    stream.runif(10)
    twin = duplicate(stream)
    assert np.array_equal(twin.sample(50), stream.sample(50))


def test_seeds_start_streams_and_streams_continue():
    stream = RStream(7, sample_kind="Rounding")
    assert as_stream(stream) is stream
    assert same_place(as_stream(np.int64(7)), RStream(7.0))
    assert not same_place(as_stream(None), as_stream(None))
    stream.set_seed(1)
    repr(stream)
    assert same_place(stream, RStream(1, sample_kind="Rounding"))


def test_a_sequence_of_one_is_not_a_range():
    assert RStream(1).sample([7], 3, replace=True).tolist() == [7, 7, 7]
    assert sorted(RStream(1).sample(["b", "c", "a"])) == ["a", "b", "c"]


def test_parameters_are_not_modified():
    mean, sd = np.array([1.0, 2.0]), np.array([0.0, 1.0])
    assert RStream(1).rnorm(2, mean, sd).tolist() == [1, 2 + RStream(1).rnorm(1)[0]]
    assert mean.tolist() == [1, 2] and sd.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: RStream(1.5), "seed must"),
        (lambda s: RStream("1"), "seed must"),
        (lambda s: RStream(2**31), "seed must"),
        (lambda s: RStream(1, sample_kind="round"), "sample_kind"),
        (lambda s: RStream.from_random_seed([10407, 1, 2]), "626 integers"),
        (lambda s: RStream.from_random_seed([10403, 624] + [0] * 624), "not all of them zero"),
        (lambda s: RStream.from_random_seed([10403, 625] + [1] * 624), "position"),
        (lambda s: s.runif(-1), "n must"),
        (lambda s: s.runif(2, 1, 0), "max - min"),
        (lambda s: s.rnorm(2, [0, np.nan]), "mean must"),
        (lambda s: s.rnorm(2, sd=-1), "sd must"),
        (lambda s: s.rnorm(2, sd="1"), "sd must"),
        (lambda s: s.rnorm(2, sd=[]), "sd is empty"),
        (lambda s: s.rbinom(2, 1, 1.1), "prob must"),
        (lambda s: s.rbinom(2, 2.5, 0.5), "whole numbers"),
        (lambda s: s.rexp(2, 0), "rate must"),
        (lambda s: s.rgamma(2, 1, 2, scale=2), "not both"),
        (lambda s: s.rpois(2, np.inf), "lambda_ must"),
        (lambda s: s.sample(3, 4), "cannot draw 4 of 3"),
        (lambda s: s.sample([], 1, replace=True), "cannot draw 1 of 0"),
        (lambda s: s.sample(3, 2, replace="FALSE"), "replace must"),
        (lambda s: s.sample(3, 2, prob=[1, 1]), "one value for each"),
        (lambda s: s.sample(3, 2, prob=[1, 0, 0]), "too few"),
        (lambda s: s.sample(3, 2, prob=[1, -1, 1]), "prob must"),
    ],
)
def test_bad_arguments_are_named_and_draw_nothing(call, cause):
    stream = RStream(1)
    with pytest.raises(ArgumentError, match=cause):
        call(stream)
    assert same_place(stream, RStream(1))


@pytest.mark.live
def test_long_runs_equal_rs_to_the_last_bit(r):
    expected = r.value("function() { set.seed(1); c(rnorm(2e5), rgamma(2e5, c(0.4, 1, 5, 20))) }")
    stream = RStream(1)
    drawn = [stream.rnorm(200_000), stream.rgamma(200_000, [0.4, 1, 5, 20])]
    assert np.array_equal(np.concatenate(drawn), expected)
