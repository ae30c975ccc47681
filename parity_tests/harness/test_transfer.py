"""Values cross to R and into recordings exactly."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal, assert_series_equal

from r_reference import NAN, codec, matrix
from r_reference.errors import RError, TransferError
from r_reference.values import is_r_nan

ECHO = "function(x) x"
live = pytest.mark.live


def awkward_frame():
    return pd.DataFrame(
        {
            "double": [0.1 + 0.2, np.nan, NAN, -np.inf],
            "integer": pd.array([1, None, -5, 2**31 - 1], dtype="Int32"),
            "logical": pd.array([True, None, False, True], dtype="boolean"),
            "âge (años)": ["é", None, "NA", "雪'\"\\"],
            "unused": pd.Categorical(["b", None, "b", "a"], ["z", "b", "a"]),
            "ordered": pd.Categorical(["lo", "hi", "lo", "lo"], ["lo", "hi"], ordered=True),
            "date": [dt.date(2020, 2, 29), None, dt.date(1900, 1, 1), dt.date(2100, 1, 1)],
            "time": np.array(
                ["2020-02-29T12:00:00.000001", "NaT", "1960-01-01", "2030-01-01"], "M8[us]"
            ),
            "zoned": pd.DatetimeIndex(["2020-06-01 12:00"] * 4, tz="Europe/Rome").as_unit("us"),
            "span": np.array([1, 86400_000_000, "NaT", -5], "m8[us]"),
        }
    )


def recorded(value):
    return codec.decode(json.loads(json.dumps(codec.encode(value), allow_nan=False)))


@live
def test_a_frame_returns_from_r_unchanged(r):
    back = r.value(ECHO, x=awkward_frame())
    assert_frame_equal(back, awkward_frame(), check_exact=True)
    assert is_r_nan(back["double"]).tolist() == [False, False, True, False]


@live
def test_r_sees_its_own_types(r):
    seen = r.value(
        """function(x) list(
          identical(x$double, c(0.1 + 0.2, NA, NaN, -Inf)),
          identical(x$integer, c(1L, NA, -5L, .Machine$integer.max)),
          identical(x$logical, c(TRUE, NA, FALSE, TRUE)),
          identical(x[["\\u00e2ge (a\\u00f1os)"]][1:3], c("\\u00e9", NA, "NA")),
          identical(x$unused, factor(c("b", NA, "b", "a"), c("z", "b", "a"))),
          identical(x$ordered, ordered(c("lo", "hi", "lo", "lo"), c("lo", "hi"))),
          identical(x$date, as.Date(c("2020-02-29", NA, "1900-01-01", "2100-01-01"))),
          format(x$zoned[1]) == "2020-06-01 12:00:00",
          nrow(x) == 4)""",
        x=awkward_frame(),
    )
    assert seen == [True] * 9


@live
def test_an_r_frame_returns_from_python_identical(r):
    make = """data.frame(a = c(1.5, NA, NaN), i = c(1L, NA, 3L), l = c(NA, TRUE, FALSE),
      f = factor(c("x", NA, "x"), c("y", "x")), s = c("\\u00fc", NA, ""),
      d = as.Date("2020-01-01") + c(0, NA, 2), row.names = c("p", "q", "r"))"""
    assert r.value(f"function(x) identical(x, {make})", x=r.value(f"function() {make}")) is True


@live
@pytest.mark.parametrize(
    ("value", "in_r"),
    [
        (np.array([50000, 2**53, -(2**40)]), "c(50000, 2^53, -2^40)"),
        (np.array([-(2**31), 1], np.int32), "c(-2^31, 1)"),
        (pd.Series([2**40, None], dtype="Int64"), "c(2^40, NA)"),
        (pd.arrays.FloatingArray(np.array([np.nan, 1.0]), np.array([False, True])), "c(NaN, NA)"),
        (pd.Series([True, np.nan], dtype=object), "c(TRUE, NA)"),
        (pd.Series(["a", None], dtype="string"), "c('a', NA)"),
        (pd.Categorical([2.5, 1.0]), "factor(c(2.5, 1))"),
        (pd.Series([1.0, 2.0], index=["a", "b"]), "c(a = 1, b = 2)"),
        (pd.Series([1.0, 2.0], index=[7, 7]), "c(1, 2)"),
        (np.arange(6.0).reshape(2, 3), "matrix(c(0, 1, 2, 3, 4, 5), 2, byrow = TRUE)"),
        (matrix(pd.DataFrame([[1.0, 2.0]], ["r"], ["a", "b"])), "rbind(r = c(a = 1, b = 2))"),
        (
            pd.DataFrame([[1.0, 2.0]], columns=["a", "a"]),
            "data.frame(a = 1, a = 2, check.names = FALSE)",
        ),
        (pd.DataFrame({"a": np.empty(0)}), "data.frame(a = numeric())"),
        (
            pl.DataFrame({"a": [1, None], "b": ["x", "y"]}),
            "data.frame(a = c(1, NA), b = c('x', 'y'))",
        ),
        (
            {"a": None, "b": [1, "x"], "c": [1, None]},
            "list(a = NULL, b = list(1, 'x'), c = c(1, NA))",
        ),
        (dt.date(2020, 3, 1), "as.Date('2020-03-01')"),
        (float("nan"), "NA_real_"),
        ('"); quit("no', "'\"); quit(\"no'"),
    ],
)
def test_python_values_in_r(r, value, in_r):
    assert r.value(f"function(x) identical(x, {in_r})", x=value) is True


@live
def test_names_and_dimnames_return(r):
    found = r.value(
        """function() list(v = c(a = 1, b = 2), m = rbind(r = c(a = 1, b = 2)), t = table(c("x", "x")),
        cube = array(1:8, c(2, 2, 2), list(c("a", "b"), c("c", "d"), c("e", "f"))))"""
    )
    assert found["v"].to_dict() == {"a": 1, "b": 2}
    assert found["m"].loc["r", "b"] == 2
    assert found["t"].to_dict() == {"x": 2}
    assert found["cube"]["b", "c", "f"] == 6


@live
def test_doubles_keep_every_bit(r):
    numbers = np.random.RandomState(1).randint(0, 2**64, 100_000, np.uint64).view(np.float64)
    numbers = np.append(numbers[np.isfinite(numbers)], [-0.0, 5e-324])
    assert r.value(ECHO, x=numbers).tobytes() == numbers.tobytes()
    assert recorded(numbers).tobytes() == numbers.tobytes()


@live
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (pd.DataFrame({"id": [2**53 + 1]}), "id: no double equals"),
        (10**400, "no double equals"),
        (pd.DataFrame({"m": [1, "a"]}), "m: a column of int and str"),
        ("a\0b", "NUL"),
        (object(), "no form in R"),
    ],
)
def test_what_cannot_cross_exactly_is_refused(r, value, cause):
    with pytest.raises(TransferError, match=cause):
        r.value(ECHO, x=value)


@live
def test_an_r_result_without_a_python_form_names_its_place(r):
    with pytest.raises(RError, match=r"\$fit\$f is of class function"):
        r.call("function() list(fit = list(f = sum))")


def test_a_recorded_frame_is_unchanged():
    frame = awkward_frame().assign(big=[2**62 + 1, 0, 1, 2], nullable=pd.array([1.5, None, 2, 3]))
    frame.index = [9, 3, 3, 1]
    assert_frame_equal(recorded(frame), frame, check_exact=True)
    assert is_r_nan(recorded(frame)["double"]).tolist() == [False, False, True, False]
    named = pd.Series([1.0, 2.0], index=["b", "a"])
    assert_series_equal(recorded(named), named)


@settings(max_examples=60)
@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False)
        | st.text()
        | st.dates(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_recorded_plain_values_are_unchanged(value):
    assert repr(recorded(value)) == repr(value)


@pytest.mark.live
def test_names_levels_and_labels_stay_text_in_r(r, tmp_path):
    code = f"`); file.create('{tmp_path / 'ran'}'); c(\" \\ \n"
    frame = pd.DataFrame({code: pd.Categorical([code])}, index=[code])
    seen = r.call(
        "function(...) { d <- ..1; c(...names(), names(d), rownames(d), levels(d[[1]])) }",
        {code: frame},
    )
    assert list(seen.value) == [code] * 4
    assert list(tmp_path.iterdir()) == []
