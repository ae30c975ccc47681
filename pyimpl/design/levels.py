"""R's factors: the order of levels, and the labels that numbers get."""

from __future__ import annotations

import math
import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.errors import DataError

_LONG = 100
# The first rows usually show every level.
_GLANCE = 2000
# What precedes the letters in the Unicode collation that R uses outside the C locale.
_BEFORE_LETTERS = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789"
_RANK: dict[str, float] = {character: rank for rank, character in enumerate(_BEFORE_LETTERS)}
_RANK |= dict.fromkeys("≤≥", _RANK["~"] + 0.5) | dict.fromkeys("–—", _RANK["-"] + 0.5)
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
_UNDECOMPOSED = str.maketrans({"ø": "o\u0338", "ł": "l\u0338", "æ": "a\u0363e", "œ": "o\u0363e"})


@lru_cache(maxsize=4096)
def collation_key(text: str) -> tuple[Any, ...]:
    """Sorts as R does: by letter, then by accent, then lower case first.

    >>> sorted(["Yes", "no", "No", "<5"], key=collation_key)
    ['<5', 'no', 'No', 'Yes']
    """
    letters: list[float] = []
    accents: list[int] = []
    for character in unicodedata.normalize("NFD", text.casefold()).translate(_UNDECOMPOSED):
        if unicodedata.combining(character) and accents:
            accents[-1] = _ACCENTS.find(character) + 1 or ord(character)
        else:
            letters.append(_RANK.get(character, len(_RANK) + ord(character)))
            accents.append(0)
    return tuple(letters), tuple(accents), tuple(map(str.isupper, text)), text


def number_label(value: float, digits: int = 15) -> str:
    """A number as R writes it: the fewest digits that hold it, in the shorter notation.

    >>> number_label(2.0), number_label(0.1 + 0.2), number_label(100000), number_label(0.0001)
    ('2', '0.3', '1e+05', '1e-04')
    """
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == int(value) and abs(value) < 1e5 and digits >= 5:
        return str(int(value))
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
    decimals = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    fixed, scientific = f"{value:.{decimals}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def label(value: object) -> str:
    """The text that R shows for a level."""
    if type(value) is str:
        return value
    if isinstance(value, (bool, np.bool_)):
        return "TRUE" if value else "FALSE"
    if isinstance(value, (float, np.floating)):
        return number_label(float(value))
    return str(value)


def as_factor(values: Any, *, drop: bool = True) -> pd.Categorical:
    """R's ``factor``: a categorical keeps its order, text is collated and numbers ascend.

    The categories keep their type; ``label`` gives R's text for each.

    >>> list(as_factor(["Yes", "no", None]).categories)
    ['no', 'Yes']
    """
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        factor = values if isinstance(values, pd.Categorical) else values.array
        is_complete = not drop or used_codes(factor.codes, len(factor.categories)).all()
        return factor if is_complete else factor.remove_unused_categories()
    codes, categories = coded(values if hasattr(values, "dtype") else pd.Series(values))
    return pd.Categorical.from_codes(codes, categories, validate=False)


def used_codes(codes: NDArray[Any], count: int) -> NDArray[np.bool_]:
    """Which of the codes 0 to ``count`` - 1 occur; -1 is missing."""
    used = np.zeros(count + 1, dtype=bool)
    used[codes[:_GLANCE]] = True
    if len(codes) > _GLANCE and not used[:-1].all():
        used[codes] = True
    return used[:-1]


def factorize(values: Any) -> tuple[NDArray[np.intp], Any]:
    """``pd.factorize``: codes in order of first appearance, -1 if missing; and the values."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu" and len(values) > _LONG:
        from pyimpl.design import groups

        return groups.factorize(values)
    return pd.factorize(values)


def coded(values: Any) -> tuple[NDArray[np.intp], list[Any]]:
    """Each element's position among the distinct values in R's order (-1 if missing), and those."""
    try:
        codes, distinct = factorize(values)
        is_text = isinstance(distinct.dtype, pd.StringDtype)
        found = (distinct if is_text else np.asarray(distinct, dtype=object)).tolist()
        keys = [collation_key(value) if isinstance(value, str) else value for value in found]
        order = sorted(range(len(found)), key=keys.__getitem__)
    except TypeError:
        kinds = " and ".join(sorted({type(value).__name__ for value in values}))
        raise DataError(f"a column of {kinds} cannot be sorted into levels") from None
    ranks = np.full(len(found) + 1, -1)
    ranks[order] = np.arange(len(found))
    return ranks.take(codes), [found[at] for at in order]
