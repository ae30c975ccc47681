"""Warnings and refusals side by side, by category."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from r_reference.pairs import Condition
from r_reference.results import Comparison, Verdict


def _category(conditions: Mapping[str, Condition], message: str, side: str) -> str | None:
    for name, condition in conditions.items():
        pattern = getattr(condition, side)
        if pattern is not None and re.search(pattern, message):
            return name
    return None


def compare_refusals(
    conditions: Mapping[str, Condition],
    case: str,
    port: str | None,
    reference: str | None,
    side: str,
) -> Comparison:
    found = Comparison(case, "error", Verdict.DIFFERS, port=port or "", reference=reference or "")
    if port is None:
        return replace(found, mismatch=f"only R refuses: {reference}")
    if reference is None:
        return replace(found, mismatch=f"only the port refuses: {port}")
    category = _category(conditions, reference, "r")
    if category is None or category != _category(conditions, port, side):
        return replace(
            found, mismatch=f"no one condition covers R's {reference!r} and the port's {port!r}"
        )
    return replace(found, verdict=Verdict.AGREES, tolerance="same category", reason=category)


def compare_warnings(
    conditions: Mapping[str, Condition],
    case: str,
    port: tuple[str, ...],
    reference: tuple[str, ...],
    side: str,
) -> Comparison:
    ours = {_category(conditions, message, side): message for message in port}
    theirs = {_category(conditions, message, "r"): message for message in reference}
    problems = [
        f"no condition covers {who}'s warning {message!r}"
        if category is None
        else f"only {who} warns of {category}: {message}"
        for who, own, other in (("R", theirs, ours), ("the port", ours, theirs))
        for category, message in own.items()
        if category is None or not (category in other or conditions[category].one_sided)
    ]
    return Comparison(
        case,
        "warnings",
        Verdict.DIFFERS if problems else Verdict.AGREES,
        port="; ".join(port),
        reference="; ".join(reference),
        mismatch="; ".join(problems),
        tolerance="same categories",
    )
