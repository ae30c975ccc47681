"""Every published table through the ledger; a simulated one as a quick run."""

import pytest

from r_reference import TableRun, Verdict
from r_reference.reproduce import reproduce
from r_reference.suite import SUITE

REPLICATES = {"msm/2": 100, "triangulation/3": 5, "triangulation/3-text": 5}
PRIVATE = {"triangulation/5", "triangulation/7"}


@pytest.mark.parametrize("table", SUITE.tables, ids=lambda table: table.name)
def test_the_table_reproduces_but_for_the_ledger(table):
    run = TableRun(replicates=REPLICATES.get(table.name, 20) if table.simulated else None)
    check = reproduce(SUITE, table, run)
    assert check.problems() == []
    assert (check.verdict is Verdict.NOT_RUN) == (table.name in PRIVATE)
