"""Cases that put one problem to R in other words.

Where R is wrong, the ledger only bounds the difference. A case's ``in_r`` replaces some inputs on
R's side by equivalent ones that avoid the fault, such as other units. That pins the answer.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from r_reference.pairs import Pair, RFunction, Values


def restatable(pair: Pair) -> Pair:
    """The pair, with the optional input ``in_r``."""

    def python(in_r: Values | None = None, **inputs: Any) -> Any:
        return pair.python(**inputs)

    r = pair.r_function
    code = (
        "function(..., in_r = list()) "
        f"do.call({r.code}, replace(list(...), names(in_r), in_r), quote = TRUE)"
    )
    return replace(pair, python=python, r=RFunction(code, files=r.files))
