"""Compiled kernels: when their cache is used, and what a first call says."""

import subprocess
import sys

import pytest

RUN = """
import pyimpl
pyimpl.__path__.append({folder!r})
from pyimpl.caller import outer
print(outer(), sum(outer.stats.cache_hits.values()))
"""
KERNEL = "from pyimpl.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "caller.py").write_text(
        KERNEL.format("from pyimpl.callee import inner", "outer", "inner()")
    )
    (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", "1"))

    def in_a_new_process(prelude=""):
        command = [sys.executable, "-B", "-c", prelude + RUN.format(folder=str(tmp_path))]
        return subprocess.run(command, text=True, capture_output=True, check=True)

    return in_a_new_process


def test_compiling_is_announced_once_and_a_cached_call_is_silent(run):
    assert run().stderr.count("first use") == 1
    assert run().stderr == ""


def test_a_full_disk_loses_only_the_cache(run):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
    assert run(no_room).stdout.split() == ["1", "0"]
    assert run().stdout.split() == ["1", "0"]
    assert run().stdout.split() == ["1", "1"]


def test_a_changed_callee_is_not_served_from_the_cache(run, tmp_path):
    def value_and_cache_hits():
        return run().stdout.split()

    assert value_and_cache_hits() == ["1", "0"]
    assert value_and_cache_hits() == ["1", "1"]
    (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", "2"))
    assert value_and_cache_hits() == ["2", "0"]
