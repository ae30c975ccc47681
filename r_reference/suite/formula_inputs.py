"""Random formulas, expressions and frames for the formula pairs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

_NUMBERS = ["x", "z", "year", "`body mass`", "k", "log(dose)", "I(x^2)", "I(z / 1e5)", "sqrt(k)"]
_FACTORS = ["f", "g", "stage", "town", "flag", "factor(k)", "I(x > 0)", "ordered(g)"]
_TRANSFORMED = [
    "poly(x, 2)",
    "poly(year, 3)",
    "poly(z, degree = 2, raw = TRUE)",
    "poly(k,1)",
    "scale(z)",
    "scale(year, scale = FALSE)",
    "ns(z, 3)",
    "ns(year, df = 4)",
    "ns(k, 3)",
    "ns(x, df = 1)",
    "splines::ns(x, knots = c(-0.2, 0.3), Boundary.knots = c(-1, 1))",
    "bs(x, df = 5)",
    "bs(k, df = 5)",
    "bs(year, degree = 1, df = 3)",
    "bs(z, degree = 2, intercept = TRUE)",
    "relevel(g, ref = 'v')",
    "relevel(factor(town), 2)",
    "factor(k, levels = c(2, 0, 1))",
    "factor(flag, labels = c('no', 'yes'))",
    "cut(x, c(-Inf, -0.5, 0.25, Inf))",
    "cut(year, 3, right = FALSE)",
    "interaction(g, flag)",
    "I(x - mean(x))",
    "I(scale(year)^2)",
    "ifelse(z > 0, 'High', 'low')",
    "I(f %in% c('a', 'B'))",
    "pmax(x, z)",
    "as.numeric(stage)",
    "cbind(x, k)",
]
_variables = st.sampled_from(_NUMBERS) | st.sampled_from(_FACTORS) | st.sampled_from(_TRANSFORMED)


def _joined(parts: st.SearchStrategy[str], *templates: str) -> st.SearchStrategy[str]:
    return st.builds(str.format, st.sampled_from(templates), parts, parts)


_crossings = st.recursive(
    _variables,
    lambda parts: _joined(
        parts, "{}:{}", "{} * {}", "{} + {}", "({} + {})", "{}/{}", "{} %in% {}", "({} + {})^2"
    ),
    max_leaves=4,
)
_RESPONSES = ["y", "log(abs(y) + 1)", "cbind(y, 1 - y)", "y > 0", ""]
_EXTRAS = [" - 1", " + 0", " + 1", " - 0", " + offset(log(dose))", " + offset(x)"]


def _formulas(starts: list[str], signs: str) -> st.SearchStrategy[str]:
    signed = st.builds(" {} {}".format, st.sampled_from(signs), _crossings)
    return st.builds(
        lambda response, first, rest: f"{response} ~ {first}{''.join(rest)}",
        st.sampled_from(_RESPONSES),
        _crossings | st.sampled_from(starts),
        st.lists(signed | st.sampled_from(_EXTRAS), max_size=3),
    )


def mixed_frame(seed: int, n: int, gaps: float = 0.0, unit: float = 1.0) -> pd.DataFrame:
    """Columns of every kind, with ties, an unused level, a rare level and missing values."""
    random = np.random.RandomState(seed)
    towns = np.array(["york", "Zug", "Århus", "aachen", "10 km"], dtype=object)
    frame = pd.DataFrame(
        {
            "y": random.normal(size=n).round(2),
            "x": random.normal(size=n).round(2),
            "z": random.normal(size=n).round(3) * unit,
            "year": random.randint(1990, 2020, n).astype(float),
            "body mass": random.gamma(9, 3, n).round(1),
            "dose": random.randint(1, 40, n) / 4,
            "k": random.binomial(4, 0.3, n).astype(float),
            "f": pd.Categorical.from_codes(
                random.choice(4, n, p=[0.5, 0, 0.45, 0.05]), ["c", "unused", "a", "B"]
            ),
            "g": pd.Categorical.from_codes(random.randint(2, size=n), ["u", "v"]),
            "stage": pd.Categorical.from_codes(random.randint(5, size=n), list("edcba"), True),
            "town": towns[random.randint(5, size=n)],
            "flag": pd.array(random.rand(n) < 0.4, dtype="boolean"),
        }
    )
    for name in ("y", "z", "f", "town", "flag"):
        frame[name] = frame[name].mask(random.rand(n) < gaps)
    return frame


_seeds = st.integers(0, 2**31 - 1)
_frames = st.builds(
    mixed_frame,
    _seeds,
    st.integers(16, 30),
    st.sampled_from([0.0, 0.06]),
    st.sampled_from([1.0, 1e6, 1e-4]),
)
designs = st.fixed_dictionaries(
    {
        "formula": _formulas([".", "(. - town - stage)^2", "x * .", "-1", "1"], "++-"),
        "data": _frames,
    }
)
# On new data R also evaluates the variables that "-" removed, and the port does not.
_fits = st.fixed_dictionaries({"formula": _formulas([".", "x * .", "1"], "+"), "data": _frames})


@st.composite
def predictions(draw: st.DrawFn) -> dict[str, Any]:
    """New rows are shuffled old ones, stretched beyond the range of the fit."""
    inputs = draw(_fits)
    random = np.random.RandomState(draw(_seeds))
    newdata = inputs["data"].sample(12, random_state=random).reset_index(drop=True)
    newdata[["x", "z"]] *= draw(st.sampled_from([1.0, 1.5]))
    return {**inputs, "newdata": newdata, "like_r": True}


# Every value is a small multiple of a power of two, so both sides round alike and a step
# function cannot land on different sides.
_expressions = st.recursive(
    st.sampled_from(["a", "b", "flag", "2", ".5", "1e1", "TRUE", "NA", "(g == 'u')", "is.na(a)"]),
    lambda parts: _joined(
        parts,
        *[f"{{}}{operator}{{}}" for operator in ("+", " - ", "*", "&", " | ")],
        "({} %in% c(0, 1, NA))",
        *[f"(({{}}) {operator} ({{}}))" for operator in ("<", ">=", "==", "!=")],
        *["-{}", "!{}", "({})", "{}/4", "({})^2", "-2**2*{}", "{} %% 3", "{}%/%2", "abs({})"],
        *["round({})", "floor({})", "sign({})", "pmin({}, {}, 1)", "xor({}, {})"],
        "ifelse(flag, no = 0 + {}, yes = 0 + {})",
    ),
    max_leaves=7,
)
_OUTER = ["{}", "{}", "plogis({})", "exp(-abs({}))", "log(abs({}) + 1, 3)", "pnorm({})"]
_OUTER += ["round(({}) * 0.15, 1)", "sqrt(abs({}))", "tanh({})", "log1p(abs({}))", "atan({})"]


def _dyadic_frame(seed: int) -> pd.DataFrame:
    frame = mixed_frame(seed, 12, 0.2)
    return frame[["flag", "g"]].assign(a=(frame["z"] * 4).round() / 4, b=frame["k"] - 2)


expressions = st.fixed_dictionaries(
    {
        "expression": st.builds(str.format, st.sampled_from(_OUTER), _expressions),
        "data": _seeds.map(_dyadic_frame),
    }
)
_words = st.text("aAbBeEzZéÉèöñçåøß019 _-.,:/()<>=+%&'≥", min_size=1, max_size=4)
_measures = st.builds(lambda m, e: m * 10.0**e, st.integers(-1200, 1200), st.integers(-9, 11))
level_sets = st.fixed_dictionaries(
    {"x": st.lists(_words, min_size=2, max_size=9) | st.lists(_measures, min_size=2, max_size=9)}
)
