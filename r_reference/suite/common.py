"""What the suite's modules share."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from pyimpl.datasets import FIXTURES
from r_reference.pairs import RFunction, Values

PAPERS = FIXTURES / "papers"
_TOOLS = Path(__file__).parent.parent / "tools"


def tool(function: str, *files: str) -> RFunction:
    """A function that the named files of ``r_reference/tools`` define."""
    return RFunction(function, files=[_TOOLS / file for file in files])


def as_polars(inputs: Values) -> Values:
    """The inputs with each frame in polars, and its factors' levels kept; for a benchmark."""
    import polars

    def converted(frame: pd.DataFrame) -> polars.DataFrame:
        factors = frame.select_dtypes("category")
        levels = {name: polars.Enum([*map(str, factors[name].cat.categories)]) for name in factors}
        return polars.from_pandas(frame).cast(levels)

    return {k: converted(v) if isinstance(v, pd.DataFrame) else v for k, v in inputs.items()}
