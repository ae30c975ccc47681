"""Tables 2, 4, 9 and 10 in full, Table 3's first run, and that a quick run can fail."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import joblib
import numpy as np
import pytest
from pytest import approx

import pyimpl as pi
from pyimpl.studies.triangulation import performance, similarity
from pyimpl.studies.triangulation.cohorts import SEEDS
from r_reference.reproduce import reproduce
from r_reference.results import Verdict
from r_reference.suite import triangulation_tables
from r_reference.suites import Suite
from r_reference.tables import TableRun

TABLES = {table.name.split("/")[1]: table for table in triangulation_tables.TABLES}


@pytest.fixture
def verdicts(tmp_path):
    """Judged without a ledger."""

    def judge(name, **options):
        check = reproduce(Suite(tmp_path), TABLES[name], TableRun(**options))
        assert not check.faults
        return Counter(cell.verdict for cell in check.comparisons)

    return judge


@pytest.mark.parametrize("cells", [{"2": 160, "9": 128}, {"4": 90, "10": 72}], ids=str)
def test_every_cell_matches_to_the_printed_digit(verdicts, cells):
    for name, count in cells.items():
        assert verdicts(name) == {Verdict.AGREES: count}


def test_a_quick_run_passes_on_another_seed_and_catches_a_wrong_model(verdicts, monkeypatch):
    assert verdicts("2", replicates=30, seed=1) == {Verdict.AGREES: 160}
    right = performance.published_recipes

    def unadjusted(*scenario):
        recipes = right(*scenario)
        return recipes | {"CaT": replace(recipes["CaT"], terms=("treatment",))}

    monkeypatch.setattr(performance, "published_recipes", unadjusted)
    monkeypatch.setattr(triangulation_tables, "_left_for", {})
    assert verdicts("2", replicates=30, seed=1)[Verdict.DIFFERS] >= 8


def test_the_first_run_of_table_3_gives_the_authors_statistics():
    # From the authors' code under R 4.5.3.
    assert similarity.simulate_q(1, 1).estimate[0] == approx([1.7314, 0.7459, 2.2912], abs=5e-5)


@pytest.mark.parametrize("scenario", [1, 3])
def test_table_3s_loop_is_triangulates_bootstrap_but_for_the_authors_slips(scenario):
    stream = pi.RStream(SEEDS[scenario])
    result = pi.triangulate(
        pi.triangulation_cohort(scenario=scenario, seed=stream),
        outcome="y1",
        treatment="x",
        covariates="w1",
        instrument="z",
        prior_outcome="y0",
        prior_covariates="w0",
        methods=similarity.METHODS,
        adjust_for_instrument=scenario == 3,
        as_published=True,
        replicates=5,
        seed=stream,
    )
    drawn = similarity.draw_run(scenario, 5, pi.RStream(SEEDS[scenario]))
    plain, slipped = similarity.resampled(scenario, *drawn, [(False, False), (True, True)])
    assert plain == approx(result.bootstrap.draws(), abs=1e-8)
    assert np.abs(slipped - plain)[:, 1].min() > 1e-6


def test_a_table_resumes_from_its_folder_with_other_workers(tmp_path):
    def run(**running):
        found = performance.simulate_section(4, 6, seed=1, running=performance.Running(**running))
        return [replicates.values for pair in found.values() for replicates in pair]

    # Beside another thread, the runs go to joblib's workers instead of forked ones.
    with ThreadPoolExecutor(1) as threads, joblib.parallel_config(backend="threading"):
        threads.submit(int).result()
        np.testing.assert_array_equal(run(jobs=2, checkpoints=tmp_path), expected := run())
    assert len(list(tmp_path.iterdir())) == 6
    np.testing.assert_array_equal(run(checkpoints=tmp_path), expected)


FORKED = """
import os, signal, time
from functools import partial
from pyimpl.resampling.whole_runs import in_workers
from pyimpl.studies.triangulation.performance import Running, simulate_section

one, two = (simulate_section(4, 3, seed=1, running=Running(jobs)) for jobs in (1, 2))
print(all((a.values == b.values).all() for k in one for a, b in zip(one[k], two[k])), flush=True)
with in_workers([os.getpid, partial(time.sleep, 600)], 2) as results:
    print(next(results) != os.getpid(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_workers_give_the_same_runs_and_end_with_their_parent():
    # The output ends only when no worker holds the pipe.
    ran = subprocess.run(
        [sys.executable, "-c", FORKED], capture_output=True, text=True, timeout=300
    )
    assert ran.stdout.split() == ["True", "True"]
