"""Properties of designs, the parser under random input, limits and bad data."""

import contextlib
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pyimpl as pi
from pyimpl.design import checks, frames
from pyimpl.design.builders import BUILDERS, SUMMARIES
from pyimpl.design.elementwise import ARITHMETIC, GENERIC
from pyimpl.design.syntax import parse, quoted
from pyimpl.design.transforms import TRANSFORMS
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError, PyimplError
from r_reference.suite.formula_inputs import mixed_frame

DATA = mixed_frame(0, 40)
UNARY = [name for name, rules in ARITHMETIC.items() if name.isalnum() and len(rules) > 1]
SMOOTH = [
    *(f"{name}(plogis(x))" for name in UNARY),
    "x * f + I(x^3):stage + x:exp(x):z",
    "I(-x / (2 + x^2)) + I(2^x - +x) + I(x %% 0.777 + 7 %% (x + 9.001)) + log(dose, x + 9)",
    "poly(x, 4):g + poly(x / 2, 3, raw = TRUE) + scale(x):year + I(scale(exp(x))^2)",
    "ns(x, 4) + ns(x, knots = 0.1234, Boundary.knots = c(-1, 1)):flag",
    "bs(x, df = 6, Boundary.knots = c(-9, 9)) + I((x - mean(x))^2)",
    "ifelse(x > 0.005, log(x), x^2) + pmax(x, 0.005) + pmin(x, 0.505, 9) + x:I(x > 0.005)",
    "cbind(x^2, k) + as.numeric(x) + I(if (TRUE) x else 0) + floor(x + 0.005)",
]


@pytest.mark.parametrize("terms", SMOOTH)
def test_derivative_matches_central_differences(terms):
    design = pi.build_design(f"y ~ {terms} + k + offset(x^2)", DATA)
    above, below = (design.rebuild(at={"x": DATA["x"] + step}) for step in (1e-6, -1e-6))
    change, exact = design.derivative("x"), np.zeros_like(design.x)
    exact[:, change.columns] = change.values
    assert_allclose(exact, (above.x - below.x) / 2e-6, rtol=1e-6, atol=1e-6)
    assert_allclose(change.offset, 2 * DATA["x"])


@pytest.mark.parametrize(("name", "value"), [("x", 0.3), ("k", 2), ("town", "Zug"), ("flag", 1)])
def test_setting_a_variable_equals_rebuilding_on_edited_data(name, value):
    design = pi.build_design("y ~ ns(x, 2) * relevel(factor(k), '1') + town:flag", DATA)
    edited = design.rebuild(DATA.assign(**{name: value})).x
    change, patched = design.changed(name, value), design.x.copy()
    patched[:, change.columns] = change.values
    assert_array_equal(patched, edited)
    assert_array_equal(design.rebuild(at={name: value}).x, edited)
    assert not np.array_equal(edited, design.x)


def test_one_old_row_rebuilds_to_itself():
    formula = "y ~ cut(x, 3) + I(z / sd(z)) + as.numeric(factor(town)) + factor(flag, labels = 1:2)"
    design = pi.build_design(formula, DATA)
    assert_array_equal(design.rebuild(DATA[7:8]).x, design.x[7:8])


def test_polars_arrow_and_dictionaries_give_the_same_design():
    data = mixed_frame(1, 40, 0.1)
    expected = pi.build_design("y ~ . - stage", data).to_frame()
    native = pl.from_pandas(data).with_columns(
        pl.col("f").cast(pl.Enum(list(data["f"].cat.categories)))
    )
    native = native.with_columns(pl.col("town").cast(pl.Categorical))
    for other in (native, native.lazy(), pa.table(data), dict(data.items())):
        pd.testing.assert_frame_equal(pi.build_design("y ~ . - stage", other).to_frame(), expected)


def test_polars_needs_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import polars as pl, pyimpl as pi\n"
        "print(*pi.build_design('~ g + x', pl.DataFrame({'g': ['b', 'a'], 'x': [1, 2]})).names)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["(Intercept)", "gb", "x"]


def test_later_edits_of_the_data_do_not_reach_the_design():
    data = DATA.copy()
    design = pi.build_design("y ~ x:z", data)
    pd.testing.assert_frame_equal(data, DATA)
    data.loc[:, "z"] = 0.0
    assert_array_equal(design.derivative("x").values[:, 0], DATA["z"])


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ Year", DATA, "did you mean 'year'"),
        ("y ~ x", DATA[:0], "no rows"),
        ("y ~ x", DATA[["y", "x", "x"]], "more than one column named 'x'"),
        ("y ~ x", DATA.assign(x=np.nan), "no complete row: x has 40"),
        ("y ~ x", DATA.assign(x=None), "no complete row: x has 40"),
        ("y ~ x", DATA.assign(x=np.inf), "x has 40 infinite"),
        ("y ~ x", DATA.astype({"x": str}), "numbers as text"),
        ("y ~ x", DATA.assign(x=[1, "a"] * 20), "int and str"),
        ("y ~ x", DATA.assign(x=pd.Timestamp("2020-01-01")), "convert it"),
        ("y ~ factor(k)", DATA.assign(k=2**60 + np.arange(40)), "over 15 digits"),
        ("offset(x) ~ x", DATA, "on the right"),
        ("y ~ g", DATA.assign(g="u"), "g needs at least two levels"),
        ("y ~ g + gv", DATA.assign(gv=1), "named 'gv'"),
        ("y ~ log(town)", DATA, r"in log\(town\): numbers are needed, not text"),
        ("y ~ lg(x)", DATA, "did you mean 'log'"),
        ("y ~ ns(x, dof = 3)", DATA, "argument 'dof'"),
        ("y ~ x + (1 | g)", DATA, "random effects"),
        ("y ~ 2 * x", DATA, r"inside I\(\)"),
        ("y ~ x +", DATA, "ends too soon"),
        ("y + x", DATA, "needs a ~"),
        ("y ~ __import__('os')", DATA, "cannot read"),
        ("y ~ x", [1, 2], "must be a pandas"),
    ],
)
def test_bad_input_names_its_cause(formula, data, message):
    with pytest.raises(PyimplError, match=message):
        pi.build_design(formula, data)


def test_rows_lost_to_an_undefined_value_are_announced():
    with pytest.warns(DataWarning, match=f"undefined in {(DATA['x'] < 0).sum()} rows"):
        pi.build_design("y ~ sqrt(x)", DATA)


def test_new_data_of_another_kind_are_refused():
    with pytest.raises(DataError, match="fitted as numbers, but is now text"):
        pi.build_design("y ~ x", DATA).rebuild({"x": ["1"]})


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda: frames.numeric(DATA["x"][::-1], "weights", DATA), "does not line up"),
        (lambda: frames.numeric([1, 2], "weights", DATA), "weights has 2"),
        (lambda: frames.numeric([1, None], "y"), "1 missing"),
        (lambda: frames.numeric(["1", "2"], "y"), "must be numeric"),
        (lambda: frames.binary([1, 2], "a"), "coded 0/1"),
        (lambda: frames.binary(["yes", "no"], "a"), "coded 0/1"),
        (lambda: frames.binary([1, 1], "a"), "both groups"),
        (lambda: frames.weights([1, -1]), "1 negative"),
        (lambda: frames.group_codes(["a", None], "cluster"), "1 missing"),
        (lambda: checks.count(2.5, "m"), "whole number"),
        (lambda: checks.flag("FALSE", "replace"), "True or False"),
        (lambda: checks.probability(1, "level"), "below 1"),
    ],
)
def test_columns_and_arguments_are_checked(check, message):
    with pytest.raises((ArgumentError, DataError), match=message):
        check()


def _group(letter, count):
    return "(" + "+".join(f"{letter}{number}" for number in range(count)) + ")"


PAST_LIMITS = {
    "length": "y ~ " + "x + " * 30_000 + "x",
    "parentheses": "y ~ " + "(" * 40_000 + "x" + ")" * 40_000,
    "signs": "y ~ " + "-" * 90_000 + "x",
    "crossing": "y ~ " + "*".join(f"x{number}" for number in range(40)),
    "power": f"y ~ {_group('x', 60)}^50",
    "work": "y ~ " + "+".join([f"{_group('x', 12)}^12"] * 999),
    "columns": "y ~ factor(x):factor(z):factor(y):factor(year)",
    "sequence": "y ~ I(x %in% 1:1e12)",
}


@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_limits(limit):
    with pytest.raises(LimitError):
        pi.build_design(PAST_LIMITS[limit], DATA)


def test_a_long_formula_is_not_a_deep_one():
    data = pd.DataFrame(np.eye(3, 1500)).add_prefix("x")
    assert_array_equal(pi.build_design("~ 0 + " + " + ".join(data), data).x, data)


ATOMS = ["x", "k", "f", "town", "stage", "flag", ".", "0", "1", "2", "-1", "1e400", "'a'"]
ATOMS += ["NA", "NULL", "TRUE", "c()", "c(1, 2)", "poly(x, 2)", "pi"]
OPERATORS = ["+", "-", "*", "/", "^", ":", "%in%", "%%", "%o%", "<", "==", "&", "||", "~"]
FUNCTIONS = [*ARITHMETIC, *GENERIC, *BUILDERS, *SUMMARIES, *TRANSFORMS, "cbind", "strata"]
soups = st.lists(st.sampled_from([*ATOMS, *OPERATORS, *"()[]{},=!`'\\# é", "if", "else", "log("]))
trees = st.recursive(
    st.sampled_from(ATOMS),
    lambda parts: st.one_of(
        st.builds("{} {} {}".format, parts, st.sampled_from(OPERATORS), parts),
        st.builds("({})[{}]".format, parts, parts),
        st.builds(
            lambda name, arguments: f"{name}({', '.join(arguments)})",
            st.sampled_from([name for name in FUNCTIONS if name[0].isalpha()]),
            st.lists(parts, max_size=3),
        ),
    ),
    max_leaves=5,
)


@seed(1)
@settings(max_examples=600, deadline=None, database=None)
@given(st.text() | soups.map("".join) | trees | trees.map("I({})".format))
def test_any_text_gives_a_finite_design_or_our_own_error(text):
    with contextlib.suppress(PyimplError), warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DataWarning)
        design = pi.build_design(f"y ~ {text}", DATA)
        assert design.x.shape == (len(design.rows), len(design.names))
        assert np.isfinite(design.x).all()
        design.derivative("x")


@seed(2)
@settings(max_examples=200, deadline=None, database=None)
@given(trees.filter(lambda text: not set("~<=") & set(text)))
def test_printing_and_reading_again_changes_nothing(text):
    first = parse(text.replace("1e400", "1e5"))
    assert [node.text for node in parse(first.text).walk()] == [node.text for node in first.walk()]


@seed(3)
@settings(max_examples=200, deadline=None, database=None)
@given(st.text(min_size=1).filter(lambda name: name != "."))
def test_any_column_name_can_be_quoted(name):
    assert pi.build_design(f"~ 0 + {quoted(name)}", {name: [3.0]}).x.item() == 3
