"""Translations of MatchIt's calls."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from r_reference import Close, Exact
from r_reference.pairs import RFunction, Values
from r_reference.suite import matchit
from r_reference.suite.common import tool
from r_reference.suite.translating import (
    PI,
    Arguments,
    function,
    keywords,
    leading,
    method,
    tolerances_of,
)
from r_reference.translations import Invoke, Translation

_METHOD_PAGES = [f"method_{name}" for name in ("nearest", "optimal", "exact", "cem", "subclass")]
_SCORES = Close(1e-10, 1e-12, reason="as the glm pairs")
_MATCHES = {"distance": _SCORES, **tolerances_of(matchit.PAIRS, "matchit/nearest")}


def _r(name: str) -> RFunction:
    return tool(name, "matchit.R", "translate_matching.R")


def _matchit(arguments: Arguments) -> Invoke:
    if arguments.get("m.order") != "random":
        del arguments[".Random.seed"]
    for name in ("caliper", "cutpoints"):
        if isinstance(arguments.get(name), pd.Series):
            arguments[name] = arguments[name].to_dict()
    # NULL is a method of its own: scores, and no matching.
    unmatched = {"method": None} if arguments.get("method", "") is None else {}
    silent = ("verbose", "include.obj")
    return function("matchit", "formula", "data", unused=silent, like_r=True, **unmatched)(
        arguments
    )


def _matches(matched: Any) -> Values:
    found = {
        name: getattr(matched, name)
        for name in ("distance", "weights", "s_weights", "discarded", "q_cut")
    }
    if (partners := matched.match_matrix) is not None:
        found["match_matrix"] = np.where(partners < 0, np.nan, partners)
    if matched.sets is not None:
        found["subclass"] = np.asarray(matched.subclass, float)
    return found | {"caliper": list(matched.caliper.values()) or None}


def _balance(summary: Any) -> Values:
    tables = {
        name: getattr(summary, name) for name in ("nn", "qn", "sum_all", "sum_matched", "reduction")
    }
    return tables | {"sum_subclass": summary.sum_subclass or None}


def _add_weights(arguments: Arguments) -> Invoke:
    matched, weights = leading(arguments, "m", "s.weights")
    return Invoke(matched, "add_s_weights", [weights], keywords(arguments, "data"))


def _frame(name: str, arguments: Arguments) -> Invoke:
    # The older name, match.data, takes everything through its dots.
    return method(name, "object" if "object" in arguments else "..1", "data")(arguments)


def _columns(frame: pd.DataFrame) -> Values:
    def plain(column: pd.Series) -> Any:
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        return np.asarray(column.cat.rename_categories(str) if is_factor else column)

    return {"names": list(frame), "columns": {name: plain(frame[name]) for name in frame}}


def _distances(name: str, arguments: Arguments) -> Invoke:
    formula = arguments.pop("formula", None) or "~ ."
    return Invoke(PI, name, [formula, *leading(arguments, "data")], keywords(arguments))


TRANSLATIONS = [
    Translation(
        "MatchIt::matchit",
        _matchit,
        _r("matchit_outputs"),
        _matches,
        _MATCHES,
        pages=[f"MatchIt/{topic}" for topic in ("matchit", "distance", *_METHOD_PAGES)],
        formula=True,
        random=True,
    ),
    Translation("MatchIt::add_s.weights", _add_weights, _r("matchit_outputs"), _matches, _MATCHES),
    Translation(
        "base::summary",
        method("summary", "object", "data"),
        _r("summary_outputs"),
        _balance,
        tolerances_of(matchit.PAIRS, "matchit/summary"),
        on="matchit",
        pages=["MatchIt/summary.matchit"],
    ),
    *(
        Translation(
            f"MatchIt::{name}",
            partial(_frame, name.replace(".", "_")),
            _r("frame_outputs"),
            _columns,
            {"names": Exact(), "columns": _SCORES},
        )
        for name in ("match_data", "match.data", "get_matches")
    ),
    *(
        Translation(
            f"MatchIt::{metric}_dist",
            partial(_distances, f"{metric}_dist"),
            _r("distance_outputs"),
            lambda found: {"distances": found},
            {
                "distances": Close(
                    1e-8, 1e-7, reason="the root of a singular inverse keeps half the digits"
                )
            },
            formula=True,
        )
        for metric in ("mahalanobis", "robust_mahalanobis", "scaled_euclidean", "euclidean")
    ),
]
