"""A kill, a full disk, a second run or a read-only install loses nothing, and a rerun succeeds."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import pytest

from pyimpl.resampling.checkpoints import Checkpoint
from r_reference import recordings
from r_reference.discovery import load_suites
from r_reference.pairs import Case, Outcome
from r_reference.record import record

ROOT = Path(__file__).parents[2]
SUITE = '''
from r_reference import Exact, Pair

HELD = """hold <- Sys.getenv("HOLD")
if (nzchar(hold) && x == 5) { file.create(hold); while (file.exists(hold)) Sys.sleep(0.02) }
2 * x"""
test_double = Pair("double", lambda x: 2 * x, HELD, Exact(), cases={"one": {"x": 1}})
'''
ADD = ["record", "--add", "found.json"]
DIES_WHILE_WRITING = """
import itertools, os, signal
writes = itertools.count(1)
os.fsync = lambda _: next(writes) == {} and os.kill(os.getpid(), signal.SIGKILL)
"""
# The system then refuses every byte of a file past the 200th, as a disk does that fills up.
NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"


def run_after(prelude, *arguments):
    """The command, in a process of its own."""
    code = f"from r_reference.cli import main\n{prelude}\nmain()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


@pytest.fixture
def recording(rparity, project, monkeypatch):
    """A stored recording, and a reproducer that is yet to join it."""
    (project / "double.py").write_text(SUITE)
    monkeypatch.setenv("RPARITY_SUITE", "double.py")
    assert rparity("record").status == 0
    found = [(Case("fuzz-first", {"x": 5}), Outcome({"value": 10.0}))]
    recordings.save(recordings.Recording("double", "", {}, {}, found), project / "found.json")
    return project / "parity" / "double" / "recordings" / "double.json"


@contextmanager
def held_in_r(hold):
    """A `record --add` in another process, which waits in R until `hold` is deleted."""
    command = [sys.executable, "-m", "r_reference", *ADD]
    with subprocess.Popen(command, env=os.environ | {"HOLD": str(hold)}) as process:
        try:
            deadline = time.monotonic() + 120
            while not hold.exists():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def case_ids(path):
    return {case.id for case, _ in recordings.load(path).cases}


@pytest.mark.live
@pytest.mark.parametrize("moment", ["in R", "while writing"])
def test_a_killed_record_leaves_the_old_recording(rparity, recording, tmp_path, moment):
    before = recording.read_bytes()
    if moment == "in R":
        with held_in_r(tmp_path / "hold") as process:
            process.kill()
    else:
        process = run_after(DIES_WHILE_WRITING.format(1), *ADD)
        assert list(recording.parent.glob(".*.partial"))
    assert process.returncode == -signal.SIGKILL
    assert recording.read_bytes() == before
    assert rparity(*ADD).status == 0
    assert case_ids(recording) == {"one", "fuzz-first"}
    assert list(recording.parent.iterdir()) == [recording]


@pytest.mark.live
def test_two_records_at_once_keep_the_cases_of_both(r, rparity, recording, tmp_path):
    (suite,) = load_suites(["double.py"])
    hold = tmp_path / "hold"
    with ThreadPoolExecutor() as pool, held_in_r(hold) as first:
        second = pool.submit(record, suite, suite.pairs[0], r, add=[Case("fuzz-second", {"x": 7})])
        wait([second], timeout=1)  # Time enough to overtake the first, unless it waits its turn.
        hold.unlink()
        assert first.wait(60) == 0
        second.result(120)
    assert case_ids(recording) == {"one", "fuzz-first", "fuzz-second"}
    assert rparity("verify").status == 0


@pytest.mark.live
def test_a_full_disk_leaves_the_old_recording(rparity, recording):
    before = recording.read_bytes()
    start_r = "from r_reference.bridge import shared_session; shared_session().versions()\n"
    finished = run_after(start_r + NO_ROOM, *ADD)
    assert (finished.returncode, recording.name in finished.stderr) == (2, True)
    assert [path.read_bytes() for path in recording.parent.iterdir()] == [before]
    assert rparity(*ADD).status == 0


# Each of its scenarios has a checkpoint, which is saved before and after its replicates.
REPRODUCE = ["reproduce", "msm/2", "--replicates", "4", "--csv", "cells.csv"]
RESUMING = [*REPRODUCE, "--checkpoint", "kept"]


@pytest.fixture
def cells(rparity, project):
    """The file of a run that nothing disturbed."""
    rparity(*REPRODUCE)
    assert "agrees" in (project / "cells.csv").read_text()
    return (project / "cells.csv").read_bytes()


def checkpoints():
    return {path.name: path.read_bytes() for path in Path("kept").glob("*.zip")}


def test_a_killed_reproduce_keeps_what_it_had_and_resumes_to_the_same_cells(rparity, cells):
    assert run_after(DIES_WHILE_WRITING.format(3), *RESUMING).returncode == -signal.SIGKILL
    assert Path("cells.csv").read_bytes() == cells
    (first,) = checkpoints()
    assert len(Checkpoint(Path("kept", first), {}).load().replicates) > 0
    Path("cells.csv").unlink()
    rparity(*RESUMING)
    assert Path("cells.csv").read_bytes() == cells


def test_a_full_disk_leaves_the_old_checkpoints_and_cells(rparity, cells):
    rparity(*RESUMING)
    before = checkpoints()
    for command, file in (RESUMING, min(before)), (REPRODUCE, "cells.csv"):
        finished = run_after(NO_ROOM, *command)
        assert (finished.returncode, file in finished.stderr) == (2, True), finished.stdout
        assert (checkpoints(), Path("cells.csv").read_bytes()) == (before, cells)
    Path("cells.csv").unlink()
    rparity(*RESUMING)
    assert Path("cells.csv").read_bytes() == cells


def test_two_reproductions_at_once_may_share_their_checkpoints(rparity, cells):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: run_after("", *RESUMING, "--csv", name), ["a.csv", "b.csv"]))
    rparity(*RESUMING, "--csv", "c.csv")
    assert [Path(f"{name}.csv").read_bytes() for name in "abc"] == [cells] * 3


READ_ONLY = """
import ctypes, os, sys
from pathlib import Path

if os.geteuid() == 0:  # Without its capabilities, root too obeys a file's mode.
    version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(version_3, none) == 0
try:
    Path("pyimpl", "probe").touch()
except PermissionError:
    pass
else:
    sys.exit("the install is writable")

import pyimpl, r_reference.cli
from r_reference.suite import SUITE

assert all(Path(p).resolve().is_relative_to(Path.cwd()) for p in (pyimpl.__file__, SUITE.folder))
print(pyimpl.RStream(1).runif(1)[0])
r_reference.cli.main()
"""


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_verifies_and_caches_elsewhere_if_it_can(tmp_path, home_is_writable):
    install, home = tmp_path / "install", tmp_path / "home"
    for name in ("pyimpl", "r_reference", "fixtures"):
        shutil.copytree(ROOT / name, install / name, ignore=shutil.ignore_patterns("__pycache__"))
    home.mkdir(0o755 if home_is_writable else 0o555)
    unset = {"NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "RPARITY_SUITE", "RPARITY_HOME"}
    variables = {name: value for name, value in os.environ.items() if name not in unset}
    subprocess.run(["chmod", "-R", "a-w", install], check=True)
    try:
        finished = subprocess.run(
            [sys.executable, "-c", READ_ONLY, "verify", "rng/runif"],
            cwd=install,
            env=variables | {"HOME": str(home)},
            capture_output=True,
            text=True,
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", install], check=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert finished.stdout.startswith("0.265508663")  # set.seed(1); runif(1)
    assert "0 differs, 0 not run" in finished.stdout
    assert bool(list(tmp_path.rglob("*.nbi"))) == home_is_writable
