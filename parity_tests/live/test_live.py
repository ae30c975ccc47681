"""Every pair against R now, on hypothesis inputs that are not in its recording."""

import pytest

from r_reference import environment
from r_reference.fuzz import fuzz
from r_reference.suite import SUITE

pytestmark = pytest.mark.live

EXAMPLES = 10
# Fixed, so that a change is not failed by a rare example of another pair; `rparity fuzz` explores.
SEED = 1


@pytest.mark.parametrize("pair", SUITE.pairs, ids=lambda pair: pair.name)
def test_the_port_agrees_with_r_on_generated_inputs(r, pair):
    absent = set(pair.packages) - set(r.versions(pair.packages))
    assert absent <= set(environment.PINS["cran"]), "run `rparity setup`"
    if absent:
        pytest.skip(f"not run: {', '.join(absent)} needs `rparity setup --cran`")
    check = fuzz(
        SUITE, pair, r, examples=EXAMPLES, seed=SEED, reproducers=environment.reproducer_folder()
    )
    assert check.passed, "\n".join([*check.problems(), *check.notes])
