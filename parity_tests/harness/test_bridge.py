"""The worker survives what R can do to it, and leaves nothing behind."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from r_reference import RSession
from r_reference.errors import MissingEnvironmentError, RError, WorkerError

pytestmark = pytest.mark.live

DRAW = "function(seed) { set.seed(seed); Sys.sleep(0.001); runif(1) }"
WHERE = "function() list(Sys.getpid(), tempdir())"


def is_gone(pid):
    try:
        for _ in range(300):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
            psutil.wait_procs([psutil.Process(pid)], timeout=0.1)
    except psutil.NoSuchProcess:
        return True
    return False


def test_errors_and_warnings_come_back_as_data(r):
    reply = r.call("function() { cat('noise'); message('more'); warning('première'); stop('no') }")
    assert (reply.value, reply.warnings, reply.error) == (None, ("première",), "no")
    assert r.call("function() 1").warnings == ()


@pytest.mark.parametrize("code", ["function( {", "42", "stop('while loading')"])
def test_broken_code_is_a_fault_and_not_a_refusal(r, code):
    with pytest.raises(RError):
        r.call(code)


@pytest.mark.parametrize(
    ("code", "timeout", "message"),
    [
        ("quit(save = 'no')", 300, r"R quit \(status 0\)"),
        ("tools::pskill(Sys.getpid(), tools::SIGKILL)", 300, "R crashed"),
        ("repeat try(repeat {})", 0.5, "did not finish within 0.5 s"),
    ],
)
def test_a_dead_r_fails_its_call_and_the_next_one_runs(r, code, timeout, message):
    pid, _ = r.value(WHERE)
    with pytest.raises(WorkerError, match=message):
        r.call(f"function() {code}", timeout=timeout)
    assert is_gone(pid)
    assert r.value("function() 1 + 1") == 2


def test_no_state_leaks_between_calls(r):
    r.call(
        """function() {
          RNGkind(sample.kind = "Rounding"); options(contrasts = c("contr.sum", "contr.poly"))
          Sys.setlocale("LC_COLLATE", "C"); library(splines); leak <<- 1; sum <<- stop
        }"""
    )
    found = r.value(
        """function() list(RNGkind()[3], getOption("contrasts")[[1]], sort(c("Yes", "no"))[1],
          exists("ns"), exists("leak"))"""
    )
    assert found == ["Rejection", "contr.treatment", "no", False, False]


def test_threads_get_their_own_seeds_draws(r):
    expected = [r.value(DRAW, seed=seed) for seed in range(40)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda seed: r.value(DRAW, seed=seed), range(40))) == expected


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_its_own_worker(r):
    pid, _ = r.value(WHERE)
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(r.value(WHERE)[0]))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert answers.get() != pid
    assert r.value(WHERE)[0] == pid


def test_closing_leaves_no_process_and_no_files():
    with RSession() as session:
        pid, folder = session.value(WHERE)
    assert is_gone(pid)
    assert not Path(folder).parent.exists()


def test_a_looping_worker_dies_with_its_killed_parent():
    script = (
        "from r_reference import RSession; r = RSession()\n"
        "print(r.value('function() Sys.getpid()'), flush=True); r.call('function() repeat {}')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        psutil.wait_procs([psutil.Process(pid)], timeout=0.3)
        parent.kill()
    assert is_gone(pid)


def test_a_python_without_rpy2_is_a_missing_environment(monkeypatch, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("RPARITY_PYTHON", str(python))
    with pytest.raises(MissingEnvironmentError, match="No module named 'rpy2'"):
        RSession().value("function() 1")
