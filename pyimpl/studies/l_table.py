"""The inputs of the L-table paper's worked example: major adverse events at five years."""

from __future__ import annotations

from typing import Any

from pyimpl.sensitivity.l_table import l_table
from pyimpl.sensitivity.simulation import LTableGrid
from pyimpl.sensitivity.table import LTable

P_TREATMENT, P_OUTCOME = 0.457, 0.251
LOOK_UP = {"rho_tu": 0.586, "rho_yu": 0.055}
GRID = LTableGrid(rho_yt=-0.047, rho_yu=0.062, rho_tu=0.625)


def worked_example(estimate: float, conf_int: tuple[float, float], **options: Any) -> LTable:
    """The L-table of an observed odds ratio, at the example's shares."""
    return l_table(
        estimate, conf_int=conf_int, p_treatment=P_TREATMENT, p_outcome=P_OUTCOME, **options
    )
