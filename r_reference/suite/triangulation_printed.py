"""The triangulation paper's case study: its data are private, but its arithmetic can be checked."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from r_reference.published import read_published
from r_reference.suite.common import PAPERS
from r_reference.tables import Computed, Place, Table, TableRun, Unavailable
from r_reference.tolerances import Printed

FOLDER = PAPERS / "triangulation"
SOURCE = (
    "Güdemann and others, Triangulating Instrumental Variable, confounder adjustment and "
    "Difference-in-Difference methods for comparative effectiveness research in observational data"
)

Cells = dict[Place, Computed | Unavailable]

_PRIVATE = Unavailable("needs the patient records of the Clinical Practice Research Datalink")
# The paper drops trailing zeros: 3.2 stands for 3.20.
_TWO_DECIMALS = Printed(2)


def _from_rounded(
    formula: Callable[..., float],
    inputs: Sequence[float],
    rounding: float,
    printed: str,
    tolerance: Printed,
) -> Computed:
    """A monotone formula of rounded inputs, and how far rounding moves it towards ``printed``."""
    value = formula(*inputs)
    corners = product(*((number - rounding, number + rounding) for number in inputs))
    reach = [formula(*corner) for corner in corners]
    spread = max(reach) - value if float(printed) > value else value - min(reach)
    return Computed(value, tolerance, spread)


def rate_limits(runs: int) -> dict[Place, Computed]:
    """Table 3's Wald limits, from its printed rates."""
    from pyimpl.estimates import critical_value

    cells = {}
    for (row, column), printed in read_published(FOLDER / "3.csv").items():
        if column == "rejected":
            rate = float(printed)
            half_width = float(critical_value(0.95)) * math.sqrt(rate * (100 - rate) / runs)
            cells[row, "lower"] = Computed(rate - half_width, _TWO_DECIMALS)
            cells[row, "upper"] = Computed(rate + half_width, _TWO_DECIMALS)
    return cells


def _private(name: str, _: TableRun | None = None) -> Cells:
    return dict.fromkeys(read_published(FOLDER / f"{name}.csv"), _PRIVATE)


def _wald(quantity: str, estimate: float, std_error: float) -> float:
    from pyimpl.estimates import Estimates

    return Estimates(["effect"], [estimate], [[std_error**2]]).tidy()[quantity].item()


def _table_6(_: TableRun) -> Cells:
    published, cells = read_published(FOLDER / "6.csv"), _private("6")
    quantities = {"lower": "conf_low", "upper": "conf_high", "p-value": "p_value"}
    for (row, column), printed in published.items():
        if column in quantities:
            inputs = [float(published[row, name]) for name in ("estimate", "S.E.")]
            tolerance = Printed() if column == "p-value" else _TWO_DECIMALS
            formula = partial(_wald, quantities[column])
            cells[row, column] = _from_rounded(formula, inputs, 0.005, printed, tolerance)
    return cells


def _table_8(_: TableRun) -> Cells:
    from pyimpl.triangulation.heterogeneity import Heterogeneity

    def test(row: str, statistic: float) -> Heterogeneity:
        terms = tuple(row.split(", "))
        return Heterogeneity(terms, statistic, len(terms) - 1, math.inf, math.nan)

    def p_value(row: str, statistic: float) -> float:
        return test(row, statistic).p_value

    published, cells = read_published(FOLDER / "8.csv"), _private("8")
    for row in dict.fromkeys(row for row, _ in published):
        statistic = float(published[row, "Q"])
        found = test(row, statistic).tidy().iloc[0]
        cells[row, "critical value"] = Computed(found["critical_value"])
        cells[row, "df"] = Computed(float(found["df"]))
        cells[row, "p-value"] = _from_rounded(
            partial(p_value, row), [statistic], 0.0005, published[row, "p-value"], Printed()
        )
        cells[row, "decision"] = Computed("similar" if found["similar"] else "not similar")
    return cells


def _counts(_: TableRun) -> Cells:
    """From the counts in section 5 and Appendix 6."""
    patients = {"SGLT2i": 1966, "DPP4i": 4033}
    events = {"prior infections": (45, 106), "study infections": (96, 43)}
    everyone = sum(patients.values())
    cells: Cells = {("matched", "all"): Computed(100 * 2 * patients["SGLT2i"] / everyone)}
    for row, counts in events.items():
        cells[row, "all"] = Computed(100 * sum(counts) / everyone)
        for (arm, size), count in zip(patients.items(), counts, strict=True):
            cells[row, arm] = Computed(100 * count / size)
    return cells


TABLES = [
    Table(
        f"triangulation/{name}",
        title=title,
        source=SOURCE,
        published=FOLDER / f"{name}.csv",
        compute=compute,
    )
    for name, title, compute in (
        ("5", "Baseline data of the case study", partial(_private, "5")),
        ("6", "Estimates of the case study", _table_6),
        ("7", "Instrument strength in the case study", partial(_private, "7")),
        ("8", "Q tests of the case study", _table_8),
        ("counts", "Percentages in the text of the case study", _counts),
    )
]
