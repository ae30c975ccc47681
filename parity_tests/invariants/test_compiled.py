"""A cached kernel is compiled again when a callee in another file changes."""

import subprocess
import sys

RUN = """
import pyimpl
pyimpl.__path__.append({folder!r})
from pyimpl.caller import outer
print(outer(), sum(outer.stats.cache_hits.values()))
"""
KERNEL = "from pyimpl.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_changed_callee_is_not_served_from_the_cache(tmp_path):
    def value_and_cache_hits():
        code = RUN.format(folder=str(tmp_path))
        return subprocess.check_output([sys.executable, "-B", "-c", code], text=True).split()

    (tmp_path / "caller.py").write_text(
        KERNEL.format("from pyimpl.callee import inner", "outer", "inner()")
    )
    (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", "1"))
    assert value_and_cache_hits() == ["1", "0"]
    assert value_and_cache_hits() == ["1", "1"]
    (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", "2"))
    assert value_and_cache_hits() == ["2", "0"]
