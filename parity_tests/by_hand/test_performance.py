"""Performance measures and the bootstrap, on numbers small enough to follow."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pyimpl as pi
from pyimpl.errors import ArgumentError, DataError, DataWarning, FitError
from pyimpl.estimates import Estimates


def replay(*results):
    pending = iter(results)
    return pi.monte_carlo(lambda _: next(pending), len(results), seed=1)


def test_every_measure_and_its_monte_carlo_error():
    run = replay(*({"b": pair} for pair in [(0, 1), (1, 1), (np.nan, 1), (3, 1), (4, 3)]))
    # The errors about 1 are -1, 0, 2 and 3. Their squares have mean 3.5 and variance 49/3.
    sd = math.sqrt(10 / 3)
    assert run.performance(1).loc["b"].to_dict() == approx(
        {
            "replicates": 4,
            "failed": 1,
            "mean": 2,
            "mean_mcse": sd / 2,
            "bias": 1,
            "bias_mcse": sd / 2,
            "sd": sd,
            "sd_mcse": sd / math.sqrt(6),
            "mse": 3.5,
            "mse_mcse": 7 / math.sqrt(12),
            "rmse": math.sqrt(3.5),
            "rmse_mcse": 7 / math.sqrt(12) / (2 * math.sqrt(3.5)),
            "no_std_error": 0,
            "model_se": math.sqrt(3),
            "model_se_mcse": 1 / math.sqrt(3),
            "coverage": 0.75,
            "coverage_mcse": math.sqrt(3) / 8,
            "rejection": 0.25,
            "rejection_mcse": math.sqrt(3) / 8,
        }
    )
    assert run.performance(1, level=0.5).loc["b", "coverage"] == 0.25
    assert run.performance(1, null=2.5).loc["b", "rejection"] == 0.25


def test_ratios_are_summarised_as_ratios_or_as_logs():
    run = replay(*(Estimates(["OR"], [math.log(r)], [[0.04]], scale="log") for r in (1, 4)))
    assert run.performance(2).loc["OR", ["bias", "rejection"]].tolist() == approx([0.5, 0.5])
    assert run.performance({"OR": 2}, log=True).loc["OR", "bias"] == approx(0)
    assert run.to_frame()["conf_high"].tolist() == approx([1.47992, 4 * 1.47992], rel=1e-5)
    with pytest.raises(ArgumentError, match="no value for 'OR'"):
        run.performance({"RR": 2})


def test_an_estimate_without_a_standard_error_is_counted_apart():
    found = replay({"b": (0, 1)}, {"b": (9, np.nan)}).performance(0).loc["b"]
    assert found[["mean", "no_std_error", "coverage"]].tolist() == [4.5, 1, 1]


def test_intervals_use_each_replicates_degrees_of_freedom():
    run = replay(*(Estimates(["b"], [3], [[1]], df=df) for df in (1, np.inf)))
    assert run.performance(0).loc["b", "coverage"] == 0.5


def test_resamples_are_rs_and_clusters_stay_whole():
    data = pd.DataFrame({"site": list("babcc"), "x": [1, 10, 100, 1000, 10000]})
    result = pi.bootstrap(lambda d: d["x"].sum(), data, cluster="site", replicates=6, seed=1)
    picks = pi.RStream(1).sample_indices(3, 18, replace=True).reshape(6, 3)
    sums = np.array([101, 10, 11000])[picks].sum(axis=1)
    assert result.draws()[:, 0].tolist() == sums.tolist()
    assert result.tidy()[["estimate", "std_error"]].values[0] == approx([11111, sums.std(ddof=1)])
    assert result.estimates.df == 2
    assert result.percentile(0.5)["conf_low"].item() == approx(np.quantile(sums, 0.25))


def test_failed_resamples_are_announced():
    def needs_the_first_row(rows):
        if rows["x"].min() > 0:
            raise FitError("row lost")
        return rows["x"].mean()

    with pytest.warns(DataWarning, match=r"failed in \d+ of 50 replicates: FitError: row lost"):
        result = pi.bootstrap(needs_the_first_row, {"x": range(9)}, replicates=50, seed=1)
    assert result.estimates.std_error == approx(np.nanstd(result.draws(), ddof=1))
    assert "row lost" in repr(result)
    with pytest.raises(DataError, match="2 or more clusters"):
        pi.bootstrap(len, {"x": [1, 1]}, cluster="x")
