"""The engine gives one result however it is run: by any workers, in one go or resumed."""

import json
import os
import pickle
import signal
import subprocess
import sys
import warnings
import zipfile

import joblib
import numpy as np
import pytest

from pyimpl.errors import ArgumentError, DataWarning, FitError, LimitError, StorageError
from pyimpl.resampling import montecarlo
from pyimpl.resampling.bootstrap import bootstrap
from pyimpl.resampling.checkpoints import Checkpoint
from pyimpl.resampling.montecarlo import monte_carlo
from pyimpl.rng.stream import RStream


def study(own_streams):
    """Closures, so that workers need not import this file."""

    def draw(stream):
        # The number of draws varies, so no replicate's place in the stream is known beforehand.
        return stream.rnorm(int(stream.rpois(1, 20)[0]) + 2)

    def analyse(x):
        def fragile():
            if x[1] > 1:
                raise FitError("unlucky")
            return float(np.median(x))

        if x[0] > 1.5:
            raise FitError("very unlucky")
        if x[0] < -1:
            warnings.warn("low start", DataWarning, stacklevel=1)
        return {"mean": (x.mean(), x.std(ddof=1) / len(x) ** 0.5), "median": fragile}

    if own_streams:
        return {"analyse": lambda stream: analyse(draw(stream))}
    return {"analyse": analyse, "draw": draw}


def assert_same(one, other):
    assert (one.names, one.failures, one.warnings) == (other.names, other.failures, other.warnings)
    np.testing.assert_array_equal(one.values, other.values)


both_kinds = pytest.mark.parametrize("own_streams", [False, True])


def test_draws_continue_one_stream_and_leave_it_where_r_would():
    stream = RStream(1)
    run = monte_carlo(lambda u: u[0], 3, draw=lambda s: s.runif(2), seed=stream)
    expected = RStream(1).runif(7)
    assert run.estimate[:, 0].tolist() == expected[:6:2].tolist()
    assert stream.runif(1) == expected[6]


def test_listed_seeds_are_set_seed_for_each_replicate():
    run = monte_carlo(lambda stream: stream.runif(1)[0], 2, seed=[7, 3])
    assert run.estimate[:, 0].tolist() == [RStream(7).runif(1)[0], RStream(3).runif(1)[0]]


def test_neighbouring_seeds_share_no_replicate():
    one, two = (monte_carlo(lambda s: s.runif(1)[0], 50, seed=seed).estimate for seed in (1, 2))
    assert len(np.unique([one, two])) == 100


def test_failures_and_warnings_are_counted_and_shown():
    stream = RStream(4)
    samples = [study(False)["draw"](stream) for _ in range(200)]
    lost = [at for at, x in enumerate(samples) if x[0] > 1.5]
    fragile = [at for at, x in enumerate(samples) if x[0] <= 1.5 and x[1] > 1]
    run = monte_carlo(**study(False), replicates=200, seed=4)
    assert [f.replicate for f in run.failures if f.term == ""] == lost != []
    assert [f.replicate for f in run.failures if f.term == "median"] == fragile != []
    assert run.performance(0)["failed"].tolist() == [len(lost), len(lost) + len(fragile)]
    assert run.warnings == (("DataWarning: low start", sum(x[0] < -1 for x in samples)),)
    assert f"median failed in {len(fragile)} of 200 replicates: FitError: unlucky" in repr(run)


def test_infinite_and_absent_estimates_are_failures():
    results = iter([{"a": 1.0}, {"a": np.inf, "b": 2.0}, {"a": 3.0, "b": 4.0}])
    run = monte_carlo(lambda _: next(results), 3, seed=1)
    assert [(f.replicate, f.term) for f in run.failures] == [(0, "b"), (1, "a")]
    np.testing.assert_array_equal(run.estimate, [[1, np.nan], [np.nan, 2], [3, 4]])


def test_mistakes_and_total_failure_stop_the_run():
    def hopeless(_):
        raise FitError("never works")

    with pytest.raises(KeyError):
        monte_carlo(lambda _: {}["typo"], 3, seed=1)
    with pytest.raises(FitError, match=r"all 3 replicates failed.*never works"):
        monte_carlo(hopeless, 3, seed=1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"replicates": 0}, ArgumentError, "replicates"),
        ({"replicates": 10**9}, LimitError, "at most"),
        ({"jobs": 0}, ArgumentError, "jobs"),
        ({"seed": [1, 1, 2]}, ArgumentError, "distinct seeds"),
        ({"seed": None, "checkpoint": "never-written"}, ArgumentError, "needs a seed"),
        ({"analyse": lambda _: "text"}, ArgumentError, "must return"),
        ({"analyse": lambda _: {"a": [1, 2, 3]}}, ArgumentError, "'a' must be a number"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        monte_carlo(**{"analyse": lambda _: 1.0, "replicates": 3, "seed": 1, **options})


@both_kinds
@pytest.mark.parametrize("threads", [False, True])
def test_workers_do_not_change_the_result(own_streams, threads):
    options = {**study(own_streams), "replicates": 300, "seed": 2}
    assert_same(monte_carlo(**options), monte_carlo(**options, jobs=2, threads=threads))


def test_a_dask_cluster_gives_the_same_result():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    # The scheduler serves HTTP even without a dashboard; this keeps that on loopback too.
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        with joblib.parallel_config(backend="dask"):
            where = monte_carlo(lambda _: os.getpid(), 6, seed=1, jobs=-1)
            runs = [monte_carlo(**study(own), replicates=60, seed=2, jobs=-1) for own in (0, 1)]
    assert set(where.estimate[1:, 0]) == workers != {os.getpid()}
    for own, run in enumerate(runs):
        assert_same(run, monte_carlo(**study(own), replicates=60, seed=2))


@both_kinds
@pytest.mark.parametrize("jobs", [1, 2])
def test_every_save_resumes_to_the_same_result(own_streams, jobs, tmp_path, monkeypatch):
    path, saves, save = tmp_path / "é d" / "run", [], Checkpoint.save
    options = {**study(own_streams), "replicates": 25, "checkpoint": path}
    with monkeypatch.context() as patch:
        patch.setattr(montecarlo, "_SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(montecarlo, "_WORK_PER_SAVE", 0)
        patch.setattr(Checkpoint, "save", lambda *a: save(*a) or saves.append(path.read_bytes()))
        expected = monte_carlo(**options, seed=(whole := RStream(3)), jobs=jobs, threads=True)
    assert len(saves) > 5
    for content in saves[::3]:
        path.write_bytes(content)
        assert_same(monte_carlo(**options, seed=(stream := RStream(3))), expected)
        assert stream.runif(1) == whole.copy().runif(1)


def test_a_killed_process_resumes_to_the_same_result(tmp_path):
    script = f"""
import os, signal
from pyimpl.resampling import montecarlo
montecarlo._SECONDS_BETWEEN_SAVES = montecarlo._WORK_PER_SAVE = 0
def analyse(u):
    if u[0] > 0.99:
        os.kill(os.getpid(), signal.SIGKILL)
    return u[0]
montecarlo.monte_carlo(
    analyse, 40, draw=lambda s: s.runif(1), seed=1, checkpoint={str(tmp_path / "run")!r}
)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    seen = []
    run = monte_carlo(
        lambda u: seen.append(u) or u[0],
        40,
        draw=lambda s: s.runif(1),
        seed=1,
        checkpoint=tmp_path / "run",
    )
    expected = RStream(1).runif(40)
    assert run.estimate[:, 0].tolist() == expected.tolist()
    assert len(seen) == 1 + 40 - np.argmax(expected > 0.99) < 30


@pytest.fixture
def saved(tmp_path):
    options = {**study(False), "replicates": 20, "seed": 3, "checkpoint": tmp_path / "run.zip"}
    monte_carlo(**options)
    return options


def test_a_finished_run_can_be_extended(saved):
    longer = {**saved, "replicates": 35}
    assert_same(monte_carlo(**longer), monte_carlo(**{**longer, "checkpoint": None}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 4}, "another seed"),
        ({"label": "other"}, "another label"),
        ({"replicates": 10}, "holds 20 replicates"),
        ({"analyse": lambda x: {"mean": 1.0, "median": 2.0}}, "another analysis"),
        ({"draw": lambda stream: stream.rnorm(30) / 9}, "another analysis"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(saved, change, message):
    before = saved["checkpoint"].read_bytes()
    with pytest.raises(StorageError, match=rf"run\.zip .*{message}"):
        monte_carlo(**{**saved, **change})
    assert saved["checkpoint"].read_bytes() == before


def test_a_bootstrap_does_not_resume_on_data_that_differ_in_any_row(tmp_path):
    def run(x, cluster=None):
        options = {"replicates": 5, "seed": 1, "checkpoint": tmp_path / "run", "cluster": cluster}
        return bootstrap(lambda rows: rows.median(), {"x": x}, **options).replicates

    x = np.arange(10.0)
    assert_same(run(x), run(x.copy()))
    for row in range(10):
        with pytest.raises(StorageError, match="another input"):
            run(x + 0.1 * (x == row))
    with pytest.raises(StorageError, match="another input"):
        run(x, cluster=x // 2)


@pytest.mark.parametrize("pair", [(1.0, -1.0), (1.0, None)])
def test_a_standard_error_is_a_number_that_is_not_negative(pair):
    with pytest.raises(ArgumentError, match="'a' needs two numbers"):
        monte_carlo(lambda _: {"a": pair}, 2, seed=1)


def test_a_damaged_checkpoint_is_refused_or_harmless(saved):
    path, expected = saved["checkpoint"], monte_carlo(**saved)
    whole = path.read_bytes()
    for size in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(StorageError, match=r"run\.zip is damaged"):
            monte_carlo(**saved)
    refused = 0
    for at in [*range(0, len(whole), 199), *range(len(whole) - 140, len(whole), 3)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            assert_same(monte_carlo(**saved), expected)
        except StorageError:
            refused += 1
    assert refused >= len(whole) // 199


def test_loading_runs_no_code_and_refuses_newer_formats(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with zipfile.ZipFile(saved["checkpoint"]) as archive:
        header = json.loads(archive.read("run.json"))
    with zipfile.ZipFile(saved["checkpoint"], "w") as archive:
        archive.writestr("run.json", json.dumps({**header, "format": 2}))
    with pytest.raises(StorageError, match="has format 2"):
        monte_carlo(**saved)
    saved["checkpoint"].write_bytes(pickle.dumps(Trap()))
    with pytest.raises(StorageError, match="no checkpoint"):
        monte_carlo(**saved)
    assert not (tmp_path / "sprung").exists()


def test_a_full_disk_leaves_the_last_checkpoint_whole(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = saved["checkpoint"].read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        monte_carlo(**{**saved, "replicates": 30})
    assert saved["checkpoint"].read_bytes() == before
    assert list(saved["checkpoint"].parent.iterdir()) == [saved["checkpoint"]]


def test_the_progress_bar_counts_replicates_and_failures(capsys):
    run = monte_carlo(**study(False), replicates=50, seed=1, progress=True, label="[b]Mine")
    shown = capsys.readouterr()
    assert all(text in shown.err for text in ("[b]Mine", "50/50", f"{len(run.failures)} failures"))
    assert shown.out == ""
