"""What the paper's printed tables say of themselves."""

from math import hypot

from pytest import approx

from r_reference.published import read_published
from r_reference.suite.common import PAPERS


def test_table_2_is_consistent_with_its_own_parameter():
    cells = {place: float(text) for place, text in read_published(PAPERS / "msm/2.csv").items()}
    rows = {row for row, _ in cells}
    assert len(rows) == 12
    for row in rows:
        truth = cells[row, "parameter"]
        bias = cells[row, "mean"] - truth
        # Each input is rounded to 0.0005, which moves a percentage of 0.293 by up to 0.62.
        assert cells[row, "relative bias"] == approx(100 * bias / truth, abs=0.62)
        assert cells[row, "rMSE"] == approx(hypot(bias, cells[row, "MCSD"]), abs=0.002)
