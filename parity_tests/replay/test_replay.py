"""Every pair against its recording, without R."""

import pytest

from r_reference.suite import SUITE
from r_reference.verify import verify


@pytest.mark.parametrize("pair", SUITE.pairs, ids=lambda pair: pair.name)
def test_the_port_gives_the_recorded_outcomes(pair):
    check = verify(SUITE, pair)
    assert check.passed, "\n".join(check.problems())


@pytest.mark.parametrize("pair", SUITE.pairs, ids=lambda pair: pair.name)
def test_the_pair_is_declared_in_full(pair):
    assert pair.strategy is not None
    assert pair.r_call
    assert pair.python_call


def test_no_recording_has_lost_its_pair():
    assert set((SUITE.folder / "recordings").rglob("*.json")) == set(
        map(SUITE.recording_path, SUITE.pairs)
    )


def test_the_fixtures_stay_small_enough_to_ship():
    assert sum(path.stat().st_size for path in SUITE.folder.rglob("*.*")) < 15e6
