"""The quick routes through pandas and through sums equal the plain ones."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyimpl as pi
from pyimpl.design import frames, levels, tables
from pyimpl.errors import DataError
from pyimpl.models import sweep, triangles

RANDOM = np.random.RandomState(0)


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_table_is_the_frame_that_pandas_would_build(rows):
    columns = {
        "term": [f"t{row}" for row in range(rows)],
        "a": np.arange(rows) / 2,
        "n": np.arange(rows),
        "group": pd.Categorical(["u"] * rows),
        "b": np.ones(rows),
    }
    pd.testing.assert_frame_equal(tables.table(columns), pd.DataFrame(columns))


def test_editing_a_table_leaves_the_fit_and_later_tables_alone():
    fit = pi.lm("breaks ~ wool", pi.datasets.load("warpbreaks"))
    before, vcov = fit.tidy().copy(deep=True), fit.vcov
    table = fit.tidy()
    table.loc[0, ["term", "estimate", "std_error"]] = ["edited", 0.0, 0.0]
    table.columns.name = vcov.index.name = "edited"
    assert fit.tidy().to_dict() == before.to_dict()
    assert fit.tidy().columns.name is fit.vcov.index.name is vcov.columns.name is None


def test_editing_labels_leaves_later_results_alone():
    data = pi.datasets.load("warpbreaks")
    fit = pi.lm("breaks ~ wool", data)
    terms = pd.DataFrame(fit.coefficients.index)
    terms.iloc[0, 0] = "edited"
    pi.build_design("~ wool", data).model_frame()["wool"].cat.categories.name = "edited"
    assert pi.lm("breaks ~ wool", data).tidy()["term"].tolist() == ["(Intercept)", "woolB"]
    assert pi.build_design("~ wool", data).model_frame()["wool"].cat.categories.name is None


def test_a_fit_on_many_numeric_columns_ignores_later_edits_of_the_data():
    data = pd.DataFrame(RANDOM.normal(size=(50, 12)), columns=[*"abcdefghijky"])
    fit = pi.lm("y ~ .", data)
    y = data["y"].to_numpy().copy()
    data.iloc[:, :] = 0.0
    assert_array_equal(fit.y, y)


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.randint(-5, 50, 500),
        RANDOM.randint(-100, 100, 500).astype(np.int8),
        RANDOM.randint(0, 50, 500) / 2,
        RANDOM.randint(0, 50, 500) + 0.5,
        RANDOM.randint(0, 50, 500) + 2**60,
        RANDOM.choice([1.0, 2.0, np.nan, np.inf], 500),
        RANDOM.choice([-1e-20, 0.0, 1.0], 500),
        RANDOM.randint(0, 50, 500).astype(np.float16),
    ],
)
def test_numbers_are_numbered_as_pandas_numbers_them(values):
    for ours, theirs in zip(levels.factorize(values), pd.factorize(values), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["no", "Yes"])])
def test_foreign_labels_keep_their_missing_values(kind):
    native = pl.DataFrame(
        {"y": [1.0, 2, 3, 4], "g": pl.Series(["Yes", None, "no", "Yes"], dtype=kind)}
    )
    for data in (native, pa.table({"y": [1.0, 2, 3, 4], "g": ["Yes", None, "no", "Yes"]})):
        design = pi.build_design("y ~ g", data)
        assert (design.names[1], design.x[:, 1].tolist()) == ("gYes", [1, 0, 1])
    assert pd.isna(frames.vector(native["g"], "g")).tolist() == [False, True, False, False]


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option is deprecated")
def test_missing_text_from_polars_is_no_level_under_the_legacy_strings_of_pandas():
    with pd.option_context("future.infer_string", False):
        design = pi.build_design("~ g", pl.DataFrame({"g": ["a", None, "b"]}))
    assert (design.levels, design.n_dropped) == ({"g": ("a", "b")}, 1)


@pytest.mark.parametrize("nested", [pl.Series([{"a": 1, "b": 2}] * 3), pl.Series(np.eye(3))])
def test_a_nested_polars_column_is_refused_only_where_it_is_read(nested):
    data = pl.DataFrame({"x": [1.0, 2, 4], "nested": nested})
    assert pi.build_design("~ x", data).x[:, 1].tolist() == [1, 2, 4]
    with pytest.raises(DataError, match="column 'nested' holds"):
        pi.build_design("~ nested", data)


@pytest.mark.parametrize("size", [5, 25, 62])
@pytest.mark.parametrize("filled", [0.0, 0.02, 1.0])
def test_cross_products_of_dense_and_sparse_columns(size, filled):
    block, weights = RANDOM.normal(size=(size + 1, 300)), RANDOM.uniform(size=290)
    block[1:size:2] *= RANDOM.uniform(size=block[1:size:2].shape) < filled
    gram = np.zeros((size, size + 1))
    triangles.add_cross_products(gram, block, weights)
    x = block[:size, :290]
    assert_allclose(np.triu(gram[:, :-1]), np.triu(x * weights @ x.T), atol=1e-11)
    assert_allclose(gram[:, -1], x @ block[size, :290], atol=1e-11)


def test_a_large_information_matrix_may_be_singular():
    x = RANDOM.normal(size=(200, 50))
    x[:, 30] = x[:, 3] - x[:, 7]
    information, kept = x.T @ x, np.arange(50) != 30
    inverse = sweep.invert(information, 1e-12 * information.diagonal())
    assert not inverse[30].any()
    assert_allclose(inverse[kept][:, kept], np.linalg.inv(information[kept][:, kept]), atol=1e-12)
