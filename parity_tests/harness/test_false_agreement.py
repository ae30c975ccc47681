"""Ways in which a wrong port could slip through, and files could be harmed. None needs R."""

import os
import stat
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from r_reference import Case, Close, Exact, Pair, Suite, Verdict
from r_reference.changes import changes
from r_reference.compare import compare_outcomes, compare_values
from r_reference.errors import UsageError
from r_reference.files import write_atomically
from r_reference.pairs import Outcome
from r_reference.recordings import as_replayed
from r_reference.results import Check, Run
from r_reference.sides import judge

LOOSE = Close(0.5, reason="a rough figure")


def verdicts(comparisons):
    return {c.output: c.verdict for c in comparisons}


@pytest.mark.parametrize(
    "tolerances",
    [
        {"*": LOOSE, "df.residual": Exact()},
        {"*": LOOSE, "df.res*": Exact()},
        {"df": LOOSE, "df.residual": Exact()},
        {"df": LOOSE, "*": Exact()},
        {"df": LOOSE},
    ],
)
def test_a_loose_tolerance_does_not_spill_over(tolerances):
    found = compare_values({"df": 11, "df.residual": 11}, {"df": 10, "df.residual": 10}, tolerances)
    assert verdicts(found) == {"df": "agrees", "df.residual": "differs"}


def test_a_tolerance_covers_the_parts_of_a_list():
    ours, theirs = ({"fit": {"a": n, "b": n}} for n in (11, 10))
    found = compare_values(ours, theirs, {"fit": LOOSE, "fit.b": Exact()})
    assert verdicts(found) == {"fit.a": "agrees", "fit.b": "differs"}


def test_a_ledger_entry_does_not_spill_over(tmp_path):
    (tmp_path / "ledger.toml").write_text(
        'format = 1\n[[discrepancy]]\nid = "d"\ntarget = "t"\noutputs = ["df"]\nwitness = "c"\n'
        'cause = "rounding"\nright = "python"\nbound = { relative = 0.5 }'
    )
    pair = Pair("t", lambda: {"df": 11, "df.residual": 11}, "", Exact())
    in_r = Outcome({"df": 10, "df.residual": 10})
    found = judge(Suite(tmp_path, pairs=[pair]), pair, Case("c", {}), in_r)
    assert verdicts(found) == {"df": "known", "df.residual": "differs"}


def test_context_that_the_port_returns_is_compared():
    pair = Pair("t", print, "", Exact(), context=["se"])
    in_r = Outcome({"b": 1, "se": 1})
    assert verdicts(compare_outcomes(pair, "c", Outcome({"b": 1}), in_r)) == {"b": "agrees"}
    assert (
        verdicts(compare_outcomes(pair, "c", Outcome({"b": 1, "se": 2}), in_r))["se"] == "differs"
    )


@pytest.mark.parametrize(
    ("keys", "names"),
    [([8, 4], ["4", "8"]), ([2.0, 0.5], ["0.5", "2"]), ([True, False], ["FALSE", "TRUE"])],
)
@pytest.mark.parametrize("form", [pd.Series, pd.DataFrame])
def test_groups_that_are_numbers_align_by_name(keys, names, form):
    def verdict(counts):
        in_r = pd.Series([11, 14], names)
        return compare_values({"n": form(counts, keys)}, {"n": in_r}, {"n": Exact()})[0].verdict

    assert (verdict([14, 11]), verdict([11, 14])) == ("agrees", "differs")


def test_row_numbers_from_zero_stay_positions():
    ours, theirs = pd.Series([5, 6, 7], [0, 1, 3]), pd.Series([5, 6, 7], ["1", "2", "4"])
    assert compare_values({"x": ours}, {"x": theirs}, {"x": Exact()})[0].verdict == "agrees"


def test_a_scale_that_fails_is_a_difference(tmp_path):
    pair = Pair("t", lambda: 2.0, "", replace(LOOSE, scale=lambda r: r.value))
    (found,) = judge(Suite(tmp_path), pair, Case("c", {}), Outcome({"value": 1.0}))
    assert found.verdict is Verdict.DIFFERS
    assert "AttributeError" in found.mismatch


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"context": "se"}, "a list for context"), ({"r": print}, "R code"), ({"cases": [{}]}, "ids")],
)
def test_a_misdeclared_pair_is_refused(change, cause):
    with pytest.raises(UsageError, match=cause):
        replace(Pair("t", print, "", Exact()), **change).named_cases()


def test_diff_sees_both_checks_of_one_name():
    same, broken = Check("t"), Check("t", faults=["stale"])
    (change,) = changes(Run("verify", [same, same]), Run("verify", [broken, same]))
    assert change.after == "differs stale"


def test_a_listed_file_without_pairs_is_refused(rparity, project):
    (project / "a.py").write_text(
        "import r_reference as r\npair = r.Pair('t', print, '', r.Exact())"
    )
    finished = rparity("list", "--suite", "a.py")
    assert finished.status == 2
    assert "begins with `test`" in finished.text


def test_writing_keeps_links_permissions_and_pipes(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    write_atomically(link, "new")
    assert (link.is_symlink(), real.read_text()) == (True, "new")
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically(pipe, "new")
        assert reader.read() == "new"


@pytest.mark.parametrize(("b", "verdict"), [(2.0, "known"), (9.0, "differs")])
@pytest.mark.parametrize("others", [{}, {"a": 1.0, "extra": 0.0}])
def test_an_entry_for_a_missing_term_excuses_no_other_term(tmp_path, others, b, verdict):
    (tmp_path / "ledger.toml").write_text(
        'format = 1\n[[discrepancy]]\nid = "d"\ntarget = "t"\noutputs = ["value"]\nwitness = "c"\n'
        'cause = "The terms are not the same."\nright = "python"'
    )
    pair = Pair("t", lambda: pd.Series({"b": b} | others), "", Exact())
    in_r = Outcome({"value": pd.Series({"a": 1.0, "b": 2.0})})
    (found,) = judge(Suite(tmp_path, pairs=[pair]), pair, Case("c", {}), in_r)
    assert found.verdict == verdict


def test_a_masked_cell_is_missing_wherever_it_goes():
    masked = np.ma.array([1, 2], mask=[False, True])
    np.testing.assert_array_equal(as_replayed({"x": masked})["x"], [1, np.nan])
    assert verdicts(compare_values({"x": masked}, {"x": [1, 2]}, {"x": Exact()})) == {
        "x": "differs"
    }


def test_diff_passes_nothing_new_that_fails_and_no_wider_tolerance():
    def moved(old, new):
        return [change.moved for change in changes(Run("verify", old), Run("verify", new))]

    def check(tolerance, port=1.0):
        return Check("t", comparisons=compare_values({"x": port}, {"x": 1.0}, {"x": tolerance}))

    assert moved([], [check(Exact())]) == ["added"]
    assert moved([], [check(Exact(), port=2.0)]) == ["verdict"]
    assert moved([check(Exact())], [check(LOOSE)]) == ["tolerance"]
    assert moved([check(Exact(), port=2.0)], [Check("t", faults=["stale"])]) == ["verdict"]


def test_an_inner_project_without_settings_does_not_hide_the_suite(rparity, project, monkeypatch):
    assert "using those installed: pyimpl" in rparity("list", "rng/runif").text
    rparity("init")
    (project / "inner").mkdir()
    (project / "inner" / "pyproject.toml").write_text('[project]\nname = "inner"')
    monkeypatch.chdir(project / "inner")
    assert "did you mean 'spread'?" in rparity("list", "spread", "sprad").text
