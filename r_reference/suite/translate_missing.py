"""Translations of mice's calls."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from r_reference import Close, Exact
from r_reference.pairs import Values
from r_reference.suite import missing
from r_reference.suite.common import tool
from r_reference.suite.translating import (
    SAME_STEPS,
    Arguments,
    function,
    leading,
    listed,
    tolerances_of,
)
from r_reference.tolerances import Tolerance
from r_reference.translations import Invoke, Module, Translation, UntranslatedError

_FILE = "translate_missing.R"
_COMPLETED: dict[str, Tolerance] = {
    "completed": Close(1e-9, reason=SAME_STEPS, scale=lambda r: _spreads(r["completed"])),
    "*": Exact(),
}


def _spreads(completed: Any) -> Any:
    return pd.DataFrame(completed).std().to_numpy()


def _numbers(frames: list[pd.DataFrame]) -> Any:
    def numbers(column: pd.Series) -> Any:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float, na_value=np.nan)
        return (column.astype("category").cat.codes + 1).replace(0, np.nan)

    return np.column_stack([numbers(column) for _, column in pd.concat(frames).items()])


def _mice(arguments: Arguments) -> Invoke:
    parted = {re.sub("(?<=[a-z])(?=[A-Z])", "_", name): value for name, value in arguments.items()}
    return function("mice", "data", unused=("print_Flag",), like_r=True)(parted)


def _imputed(imputed: Any) -> Values:
    return {
        "completed": _numbers(list(imputed)),
        "method": list(imputed.method.values()),
        "predictor_matrix": imputed.predictor_matrix.to_numpy(),
    }


def _complete(arguments: Arguments) -> Invoke | list[Invoke]:
    """R counts imputations from 1, and takes 0 for the incomplete data."""
    imputed, m = leading(arguments, "data", "m")
    action, include = arguments.pop("action", 1), arguments.pop("include", False)
    as_list = arguments.pop("mild", False) or (isinstance(action, str) and action == "all")
    if arguments:
        raise UntranslatedError(f"complete's {min(arguments)}")
    if isinstance(action, str) and not include and (action == "all" or not as_list):
        return Invoke(imputed, "complete", [action])
    if isinstance(action, str) and action != "all":
        raise UntranslatedError(f"complete's {action!r} with include or mild")
    numbers = list(range(1, m + 1)) if isinstance(action, str) else listed(action)
    frames = [
        Invoke(imputed, "complete", [int(number) - 1]) if number else Invoke(imputed, "data", None)
        for number in [0] * (include and 0 not in numbers) + numbers
    ]
    if as_list:
        return frames
    if len(frames) == 1:
        return frames[0]
    return Invoke(Module("pandas", "pd"), "concat", [frames], {"ignore_index": True})


def _completed(found: Any) -> Values:
    frames = found if isinstance(found, list) else [found]
    frames = [frame.drop(columns=".id", errors="ignore") for frame in frames]
    return {"frames": len(frames), "names": list(frames[0]), "completed": _numbers(frames)}


def _pooled(pooled: Any) -> Values:
    table = pooled.pooled.set_index("term").drop(columns="m")
    return dict(table.items()) | {"std_error": table["t"] ** 0.5}


TRANSLATIONS = [
    Translation(
        "mice::mice",
        _mice,
        tool("mice_outputs", _FILE),
        _imputed,
        _COMPLETED,
        r_inputs="mice_inputs",
        pages=["mice/mice", "mice/with.mids"],
        random=True,
    ),
    Translation(
        "mice::complete",
        _complete,
        tool("complete_outputs", _FILE),
        _completed,
        _COMPLETED,
        r_inputs="complete_inputs",
        on="mids",
    ),
    Translation(
        "mice::ampute",
        function("ampute", "data", like_r=True),
        tool("ampute_outputs", _FILE),
        lambda found: {
            "gaps": found.amp.isna().to_numpy(),
            "pattern": found.cand + 1,
            "prop": found.prop,
        },
        {"prop": Close(1e-15, reason="a sum of a few ratios"), "*": Exact()},
        random=True,
    ),
    Translation(
        "mice::pool",
        function("pool", "object"),
        tool("pool_outputs", _FILE),
        _pooled,
        tolerances_of(missing.PAIRS, "mice/pool"),
        r_inputs="pool_inputs",
    ),
]
