"""One test of conditional independence."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Displayed
from pyimpl.network.independence import Tester, choose_test
from pyimpl.network.variables import read_variables


@dataclass(frozen=True, eq=False, repr=False)
class IndependenceTest(Displayed):
    """``df`` is NaN for ``jt``. ``n_dropped`` counts the incomplete rows."""

    columns: tuple[str, ...]
    test: str
    statistic: float
    df: float
    p_value: float
    n_dropped: int

    def _heading(self) -> str:
        x, y, *given = self.columns
        return f"Independence of {x} and {y}" + bool(given) * f" given {', '.join(given)}"

    def _table(self) -> pd.DataFrame:
        shown = ("test", "statistic", "df", "p_value", "n_dropped")
        return pd.DataFrame({name: [getattr(self, name)] for name in shown})


def ci_test(
    x: str,
    y: str,
    z: str | Iterable[str] = (),
    *,
    data: Any,
    test: str | None = None,
    like_r: bool = False,
    **others: Any,
) -> IndependenceTest:
    """Test whether columns x and y are independent given z: bnlearn's ``ci.test(x, y, z, data)``.

    Args:
        test: For factors ``mi`` (G² = 2 Σ O log(O / E), the default), ``x2``, ``mi-adf``,
            ``x2-adf``, ``mi-sh``, and ``jt`` (the default if all are ordered). For numbers ``cor``
            (the partial correlation's t test, the default), ``zf`` and ``mi-g``. For both,
            ``mi-cg``.
        like_r: Reproduce bnlearn's faults too; the manual lists them.

    >>> from pyimpl.datasets import load
    >>> round(ci_test("MECH", "STAT", "ALG", data=load("marks")).statistic, 3)
    0.041
    """
    checks.no_others("ci_test", others)
    columns = (x, y, *([z] if isinstance(z, str) else z))
    if not all(isinstance(name, str) for name in columns) or len(set(columns)) < len(columns):
        raise ArgumentError("x, y and z must be names of different columns")
    variables = read_variables(data, columns)
    test = choose_test(test, variables)
    tester = Tester(variables, test, np.ones(variables.n), checks.flag(like_r, "like_r"))
    if (dropped := variables.n_incomplete) == variables.n:
        raise DataError(f"no row has all of {', '.join(columns)}")
    if variables.kind == "continuous" and variables.n - dropped < len(columns) and not like_r:
        raise DataError(
            f"the test has {len(columns)} columns, but only {variables.n - dropped} rows"
        )
    statistic, df, p_value = tester(0, 1, range(2, len(columns)))
    return IndependenceTest(columns, test, statistic, float(df), p_value, dropped)
