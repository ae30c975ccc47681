"""The mutation tool itself: what it changes, and that it tells a fault from no fault."""

from dataclasses import replace

import pytest

from parity_tests.mutation import ROOT, baseline, mutants, tally
from parity_tests.mutation.dependents import Dependents
from parity_tests.mutation.trial import Fate, Finding, try_mutant

SOURCE = '''
Pair = int | float

def spread(x: Literal[1], names) -> float:
    """Of σ."""
    if len(x) < 2:
        raise ValueError(f"{len(x) + 1}")
    checks.count(x, minimum=3)
    names = names + ["σ"]; x *= (0.5
        )
    return -max(x)

def __repr__(self):
    return 7
'''
TWISTER = "pyimpl/rng/twister.py"


@pytest.fixture(scope="module")
def places():
    return list(mutants.by_place("example.py", SOURCE))


@pytest.fixture(scope="module")
def tried():
    """Try the first mutant of a piece of the twister, or put other text there, on one pair."""
    unmutated, dependents = baseline.survey(["rng/runif"], examples=3), Dependents()
    source = (ROOT / TWISTER).read_text(encoding="utf-8")

    def attempt(function, before, after=None):
        mutant = next(
            first
            for first, *_ in mutants.by_place(TWISTER, source)
            if first.within == (function,) and first.before == before
        )
        mutant = replace(mutant, after=after or mutant.after)
        return try_mutant(mutant, dependents.of(mutant), unmutated)

    return attempt


def test_only_numerical_code_is_mutated(places):
    assert [[mutant.after for mutant in choices] for choices in places] == [
        ["x /= 0.5", "pass"],
        ["1.5", "0.25"],
        ["max(x)"],
        ["min(x)"],
    ]


def test_a_mutant_changes_one_place_and_moves_no_line(places):
    assert places[1][1].applied_to(SOURCE) == SOURCE.replace("0.5", "(0.25)")
    dropped = SOURCE.replace("x *= (0.5\n        )", "pass\n")
    assert places[0][1].applied_to(SOURCE) == dropped


def test_a_draw_follows_its_seed_and_outlasts_other_edits(places):
    moved = list(mutants.by_place("example.py", "import math\n" + SOURCE))
    ids = [mutant.id for mutant in mutants.draw(places, 1, 4)]
    assert len(set(ids)) == 4
    assert [mutant.id for mutant in mutants.draw(moved, 1, 2)] == ids[:2]
    drawn = {mutants.draw(places, seed, 1)[0].id for seed in range(100)}
    assert drawn == {mutant.id for choices in places for mutant in choices}


def test_the_unmutated_code_survives(tried):
    assert tried("temper", "11", "11") == Finding(Fate.SURVIVES, "", reached=True)


def test_a_fault_is_caught_though_the_kernels_callers_are_cached(tried):
    found = tried("temper", "11")
    assert found.fate is Fate.DIFFERS
    assert found.evidence.startswith("rng/runif")
    assert tried("temper", "11", "11").fate is Fate.SURVIVES


def test_a_crash_is_told_from_a_wrong_number(tried):
    assert tried("temper", "11", "undefined").fate is Fate.CRASHES


def test_a_label_excuses_only_a_survivor_that_no_input_shows(places, tmp_path):
    path, drawn = tmp_path / "found.jsonl", [choices[0] for choices in places]
    survived = Finding(Fate.SURVIVES)
    findings = [survived, survived, Finding(Fate.SURVIVES, "an input"), survived]
    for mutant, finding in zip(drawn, findings, strict=True):
        tally.append(path, mutant, finding)
    tally.append(path, drawn[3], Finding(Fate.HANGS))
    labels, stored = {drawn[0].id: "speed", drawn[2].id: "speed"}, tally.read(path)
    outcomes = [tally.outcome(mutant, stored[mutant.id], labels) for mutant in drawn]
    assert tally.summary(outcomes).endswith("caught 1 of the 3 that change a result (33.3%)")
