"""R's random stream: every family of draws, ``sample``, and ``.Random.seed``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Condition, Pair, Values
from r_reference.suite.common import tool
from r_reference.tolerances import Exact

_BIT_FOR_BIT = {"*": Exact("the same arithmetic on the same words gives the same bits")}
_SEEDS = st.integers(-(2**31) + 1, 2**31 - 1)
_KINDS = st.sampled_from(["Rejection", "Rounding"])
# The stream works in blocks of 624 words, and tabulates a distribution for over 300 draws.
_LENGTHS = st.one_of(st.integers(0, 40), st.sampled_from([312, 313, 623, 624, 625, 3000]))


def _summarised(draws: np.ndarray, stream: pi.RStream) -> Values:
    values = draws.astype(float)
    stored = values.astype("<f8" if (values == np.floor(values)).all() else "<f4")
    octets = stored.view(np.uint8).astype(np.int64)
    return {
        "head": values[:40],
        "tail": values[-5:],
        "checksum": octets @ (np.arange(1, len(octets) + 1) % 1009 + 1),
        "following": stream.runif(1),
    }


def _draw(stream: pi.RStream, family: str, n: int, parameters: Values, **options: Any) -> Any:
    named = {{"lambda": "lambda_"}.get(name, name): value for name, value in parameters.items()}
    return getattr(stream, family)(n, **named, **options)


def _draw_summary(seed: int, **call: Any) -> Values:
    stream = pi.RStream(seed)
    return _summarised(_draw(stream, **call), stream)


def _draw_last(seed: int, **call: Any) -> Values:
    return {"tail": _draw(pi.RStream(seed), **call)[-5:]}


def _pick(stream: pi.RStream, n: int, size: int, replace: bool, prob: Any = None) -> Any:
    weights = None if prob is None else np.resize(prob, n)
    return stream.sample(n, size, replace=replace, prob=weights)


def _sample_summary(seed: int, sample_kind: Any, **call: Any) -> Values:
    stream = pi.RStream(seed, sample_kind=sample_kind)
    return _summarised(_pick(stream, **call), stream)


def _sample_last(seed: int, sample_kind: Any, **call: Any) -> Values:
    return {"tail": _pick(pi.RStream(seed, sample_kind=sample_kind), **call)[-5:]}


def _resume(seed: int, sample_kind: Any, skipped: int) -> Values:
    stream = pi.RStream(seed, sample_kind=sample_kind)
    stream.skip(skipped)
    words = stream.random_seed.astype(float)
    resumed = pi.RStream.from_random_seed(words)
    return {
        "state": words[[0, 1, 2, 3, -1]],
        "state_total": words.sum(),
        "resumed": np.concatenate([resumed.rnorm(2), resumed.sample(1000, 2)]),
    }


def _vectors(low: float, high: float, *edges: float) -> st.SearchStrategy[np.ndarray]:
    """A parameter to recycle, often at an edge where R changes algorithm or draws nothing."""
    values = st.one_of(st.sampled_from(edges), st.floats(low, high, allow_subnormal=False))
    return _recycled(values)


def _recycled(values: st.SearchStrategy[Any]) -> st.SearchStrategy[np.ndarray]:
    lists = st.one_of(
        st.lists(values, min_size=1, max_size=1), st.lists(values, min_size=2, max_size=5)
    )
    return lists.map(lambda each: np.array(each, dtype=float))


def _family(
    family: str,
    parameters: st.SearchStrategy[Any],
    cases: dict[str, Values],
    *,
    timed: Values,
    also_timed: Sequence[str] = (),
    more_cases: tuple[Case, ...] = (),
) -> Pair:
    arguments = ", ".join(["100", *(str(value) for value in timed.values())])
    return Pair(
        f"rng/{family}",
        _draw_summary,
        tool("draw_summary", "rng.R"),
        _BIT_FOR_BIT,
        cases=[
            *(_case(name, family, 50_000, values) for name, values in cases.items()),
            *more_cases,
        ],
        strategy=st.fixed_dictionaries(
            {"seed": _SEEDS, "family": st.just(family), "n": _LENGTHS, "parameters": parameters}
        ),
        recorded_examples=4,
        benchmarks=[
            Benchmark(
                partial(_call, family, parameters=cases.get(label, timed)),
                [10_000, 2_000_000],
                label=label,
                python=_draw_last,
                r=tool("draw_last", "rng.R"),
            )
            for label in ("", *also_timed)
        ],
        r_call=f"set.seed(1); {family}({arguments})",
        python_call=f"pi.RStream(1).{family}({arguments})",
    )


def _sampling(
    n: int,
    size: int,
    replace: bool,
    prob: Any = None,
    sample_kind: str = "Rejection",
    seed: int = 1,
) -> Values:
    weights = None if prob is None else np.array(prob, dtype=float)
    call = {"n": n, "size": size, "replace": replace, "prob": weights}
    return {"seed": seed, "sample_kind": sample_kind, **call}


def _sample_cases() -> list[Case]:
    tied = [3, 1, 0, 3, 2, 1]
    calls: dict[str, Any] = {
        "permutation": (10, 10, False),
        "long-permutation": (70_000, 70_000, False),
        "bootstrap": (5000, 5000, True),
        "one-word": (2**15, 1000, True),
        "two-words": (2**15 + 1, 1000, True),
        "hashed": (10**7 + 1, 30_000, False),
        "past-32-bits": (10**12, 100, False),
        "tied-weights": (50, 2000, True, tied),
        "tied-weights-distinct": (50, 40, False, tied),
        "before-alias": (240, 2000, True, tied),
        "alias": (241, 2000, True, tied),
        "one-of-many": (500, 1, False, tied),
        "more-than-there-are": (5, 6, False),
    }
    return [
        Case(f"{name}-{kind.lower()}", _sampling(*call, sample_kind=kind))  # type: ignore[misc]
        for name, call in calls.items()
        for kind in ("Rejection", "Rounding")
    ]


@st.composite
def _samplings(draw: Callable[..., Any]) -> Values:
    prob = draw(st.none() | _vectors(1e-6, 100, 0, 1, 1, 2))
    edges = [2**15, 2**16, 2**16 + 1, 10**7 + 1, 2**31 - 1, 2**31, 2**32, 4 * 10**15]
    n = draw(
        st.integers(1, 700) if prob is not None else st.integers(1, 700) | st.sampled_from(edges)
    )
    replace = draw(st.booleans())
    size = draw(_LENGTHS if replace or n > 700 else st.integers(0, n))
    return _sampling(n, size, replace, prob, draw(_KINDS), draw(_SEEDS))


def _sample_benchmark(label: str, inputs: Callable[[int], Values]) -> Benchmark:
    r = tool("sample_last", "rng.R")
    return Benchmark(inputs, [10_000, 2_000_000], label=label, python=_sample_last, r=r)


def _case(name: str, family: str, n: int, parameters: Values, **options: bool) -> Case:
    return Case(name, _call(family, n, parameters) | options)


def _call(family: str, n: int, parameters: Values) -> dict[str, Any]:
    arrays = {name: np.array(value, dtype=float, ndmin=1) for name, value in parameters.items()}
    return {"seed": 1, "family": family, "n": n, "parameters": arrays}


# The last resorts of a rejection method decide few draws, so some cases are this long.
_LONG = 500_000
_POSITIVE = _vectors(1e-8, 1e8, 1, 0.5)

PAIRS = [
    _family(
        "runif",
        st.fixed_dictionaries({"min": _vectors(-1e9, 0, 0), "max": _vectors(0, 1e9, 0, 1)}),
        {
            "standard": {"min": 0},
            "default": {},
            "empty-ranges": {"min": [0, 2, -1], "max": [2, 3.5]},
            "from-one": {"min": 1, "max": 3},
        },
        timed={"min": 0, "max": 1},
    ),
    _family(
        "rnorm",
        st.fixed_dictionaries({"mean": _vectors(-1e9, 1e9, 0), "sd": _vectors(0, 1e6, 0, 1)}),
        {
            "standard": {"mean": 0},
            "default": {},
            "zero-sd": {"mean": [50, -1], "sd": [10, 0, 0.1]},
            "around-one": {"mean": 1, "sd": 2},
            "first-is-standard": {"mean": [0, 3], "sd": [1, 2]},
        },
        timed={"mean": 0, "sd": 1},
    ),
    _family(
        "rbinom",
        st.fixed_dictionaries(
            {
                "size": _recycled(
                    st.integers(0, 10**8) | st.sampled_from([0, 1, 1, 60, 300, 2**31 - 1])
                ),
                "prob": _vectors(1e-9, 1, 0, 0.1, 0.5, 1),
            }
        ),
        {
            "bernoulli": {"size": 1, "prob": [0.3, 0.5, 0.9]},
            "certain": {"size": 1, "prob": [0.2, 0, 0.7, 1]},
            "inversion": {"size": [0, 5, 59, 2e9], "prob": [0.5, 0.9, 0.5, 1e-8]},
            "tabulated": {"size": 40, "prob": 0.7},
            "small-sizes": {"size": [3, 10, 20], "prob": [0.2, 0.5, 0.65, 0.9]},
            "one-wide": {"size": 200, "prob": 0.3},
            "rejection": {"size": [60, 200, 1000, 1e5, 1e8], "prob": [0.5, 0.3, 0.93]},
        },
        timed={"size": 10, "prob": 0.3},
        also_timed=["bernoulli", "small-sizes", "inversion", "one-wide", "rejection"],
        more_cases=(
            _case("past-32-bits", "rbinom", 2000, {"size": 2e10, "prob": 0.3}),
            _case("overflow", "rbinom", 2000, {"size": 2e9, "prob": 0.5}),
            _case("overflow-like-r", "rbinom", 2000, {"size": 2e9, "prob": 0.5}, like_r=True),
            _case("long", "rbinom", _LONG, {"size": [300, 450, 700], "prob": [0.5, 0.2]}),
            _case("many-trials", "rbinom", 2000, {"size": 20_000, "prob": [1e-3, 0.9999, 0, 1]}),
        ),
    ),
    _family(
        "rexp",
        st.fixed_dictionaries({"rate": _POSITIVE}),
        {"standard": {"rate": 1}, "default": {}, "rates": {"rate": [0.1, 3]}},
        timed={"rate": 2},
    ),
    _family(
        "rgamma",
        st.one_of(
            [
                st.fixed_dictionaries(
                    {"shape": _vectors(1e-3, 30, 0, 1, 3.686, 13.022, 1e6), name: values}
                )
                for name, values in (("rate", _POSITIVE), ("scale", _vectors(1e-8, 1e8, 0, 1)))
            ]
        ),
        {
            "small-shapes": {"shape": [0, 0.01, 0.5, 0.99], "rate": 3},
            "large-shapes": {"shape": [1, 1.5, 3.6, 3.7, 13, 14, 500], "scale": [2, 0.3]},
            "one-shape": {"shape": 2.5},
            "zero-scales": {"shape": 1.5, "scale": [2, 0, 1]},
        },
        timed={"shape": 2.5, "rate": 2},
        also_timed=["small-shapes", "large-shapes"],
    ),
    _family(
        "rchisq",
        st.fixed_dictionaries(
            {"df": _vectors(0.01, 1e4, 0, 1, 2)}, optional={"ncp": _vectors(0.01, 100, 0, 20)}
        ),
        {
            "whole-df": {"df": [1, 2, 7, 1000]},
            "noncentral": {"df": [0, 0.5, 3], "ncp": [0, 2, 50, 1]},
        },
        timed={"df": 5},
    ),
    _family(
        "rpois",
        st.fixed_dictionaries({"lambda": _vectors(0, 40, 0, 10, 1e3, 1e6, 1e11)}),
        {
            "inversion": {"lambda": [0, 0.1, 3, 9.99]},
            "tabulated": {"lambda": 3.3},
            "one-large": {"lambda": 30},
            "rejection": {"lambda": [10, 12.5, 30, 1000, 1e11]},
        },
        timed={"lambda": 3},
        also_timed=["inversion", "one-large", "rejection"],
        more_cases=(_case("long", "rpois", _LONG, {"lambda": [10, 11.5, 16]}),),
    ),
    Pair(
        "rng/sample",
        _sample_summary,
        tool("sample_summary", "rng.R"),
        _BIT_FOR_BIT,
        cases=_sample_cases,
        strategy=_samplings(),
        conditions={
            "too few": Condition(
                r="larger than the population|positive probabilities",
                python="cannot draw|too few to draw",
            )
        },
        benchmarks=[
            _sample_benchmark("bootstrap", lambda n: _sampling(n, n, True)),
            _sample_benchmark("permutation", lambda n: _sampling(n, n, False)),
            _sample_benchmark("weighted", lambda n: _sampling(6, n, True, [3, 1, 2])),
        ],
        r_call="set.seed(1); sample(10, 4)",
        python_call="pi.RStream(1).sample(10, 4)",
    ),
    Pair(
        "rng/random-seed",
        _resume,
        tool("resume", "rng.R"),
        _BIT_FOR_BIT,
        cases=[
            Case(f"after-{skipped}", {"seed": 6015, "sample_kind": "Rejection", "skipped": skipped})
            for skipped in (0, 1, 624, 625, 1_000_000)
        ],
        strategy=st.fixed_dictionaries(
            {"seed": _SEEDS, "sample_kind": _KINDS, "skipped": _LENGTHS}
        ),
        recorded_examples=4,
        r_call=".Random.seed",
        python_call="stream.random_seed",
    ),
]
