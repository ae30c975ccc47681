"""The files that release 0.1.0 stored still open whole."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from parity_tests.harness.format_1 import source
from pyimpl.resampling.checkpoints import Checkpoint
from r_reference import Dataset, TableRun, recordings
from r_reference.reproduce import reproduce
from r_reference.results import Run
from r_reference.suite import SUITE
from r_reference.values import is_matrix, is_r_nan
from r_reference.verify import verify

STORED = Path(source.__file__).parent


def test_a_recording_gives_back_every_type_and_outcome():
    recording = recordings.load(STORED / "recordings" / "spread.json")
    assert (recording.pair, recording.versions) == ("spread", {"R": "4.5.3"})
    (typed, answer), (warned, warning), (_, refusal) = recording.cases
    found, written = typed.inputs, source.EVERY_TYPE
    for name in "frame", "grid":
        pd.testing.assert_frame_equal(found[name], written[name], check_exact=True)
    assert (
        found["frame"]["double"].to_numpy().tobytes()
        == written["frame"]["double"].to_numpy().tobytes()
    )
    assert is_r_nan(found["frame"]["double"]).sum() == 1 and is_matrix(found["grid"])
    pd.testing.assert_series_equal(found["named"], written["named"], check_exact=True)
    np.testing.assert_array_equal(found["array"], written["array"], strict=True)
    assert (found["plain"], warned.inputs) == (written["plain"], {"x": Dataset("signed")})
    assert answer.values["ends"].to_dict() == {"min": 2, "max": 7}
    assert answer.values["sd"] == pytest.approx(np.sqrt(59 / 12), rel=1e-15)
    assert (warning.warnings, refusal.error) == (("negative",), "too few")


def test_a_recording_and_its_ledger_give_the_verdicts_that_they_gave():
    (then,) = Run.load(STORED / "results.json").checks
    now = verify(source.SUITE, source.PAIR)
    assert (now.verdict, now.faults) == ("known", [])
    assert [(c.case, c.output, c.verdict) for c in now.comparisons] == [
        (c.case, c.output, c.verdict) for c in then.comparisons
    ]
    assert then.ledger[0].items() <= now.ledger[0].items()


def holds(now, then):
    """Whether all that was written is there. A later release may add keys."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_a_result_file_keeps_every_field_and_serves_report_and_diff(rparity, project):
    path = STORED / "results.json"
    written = json.loads(path.read_text("utf-8"))
    run = Run.load(path)
    assert [check.verdict for check in run.checks] == [c.pop("verdict") for c in written["checks"]]
    del written["format"], written["checksum"]
    assert holds(asdict(run), written)
    assert rparity("report", path, "-o", "report.md", "-o", "again.json").status == 0
    assert "R by n − 1" in (project / "report.md").read_text("utf-8")
    assert "0 moved or removed, 0 added" in rparity("diff", path, "again.json").text


def test_a_checkpoint_resumes_with_its_failures_warnings_and_stream(tmp_path):
    seen = []
    resumed = source.simulation(9, shutil.copy(STORED / "checkpoint.zip", tmp_path), seen)
    whole = source.simulation(9, None)
    assert len(seen) == 1 + 3  # One stored replicate is redone as a probe.
    np.testing.assert_array_equal(resumed.values, whole.values)
    assert (resumed.failures, resumed.warnings) == (whole.failures, whole.warnings)
    assert resumed.failures[0].replicate == 3 and resumed.warnings


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("msm/2", "msm-2-scenario-1.zip"),
        ("triangulation/2", "triangulation-section-3-scenario-1-effect-0.1.zip"),
    ],
)
def test_a_table_resumes_from_its_checkpoint(tmp_path, name, file):
    (table,) = [table for table in SUITE.tables if table.name == name]
    shutil.copy(STORED / "tables" / file, tmp_path)
    assert reproduce(SUITE, table, TableRun(replicates=5, checkpoint=tmp_path)).faults == []
    then, now = (
        Checkpoint(folder / file, {}).load().replicates for folder in (STORED / "tables", tmp_path)
    )
    assert (len(then), len(now)) == (4, 5)
    np.testing.assert_array_equal(now.values[:4], then.values)
