"""The discrepancy ledger: differences that are understood, bounded and witnessed."""

from __future__ import annotations

import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from r_reference.compare import matches
from r_reference.files import check_format, reading
from r_reference.results import Comparison, Verdict

FORMAT = 1
_SIDES = ("python", "reference", "neither", "unknown")


@dataclass(frozen=True)
class Discrepancy:
    """One known difference.

    It covers ``outputs`` in the ``witness`` case, in ``cases``, and wherever the pair's situation
    ``when`` holds. With a ``bound`` it covers numbers that differ by no more than that; without
    one, only differences that have no size. In a table, outputs and witness are cells, written
    ``row | column``. ``by_rounding`` says that last bits decide whether the witness differs, so
    that on another processor it may agree. ``in_long_run`` says that only a longer run of a table
    than its default shows the difference.
    """

    id: str
    target: str
    outputs: Sequence[str]
    witness: str
    cause: str
    right: str
    bound: dict[str, float] = field(default_factory=dict)
    cases: Sequence[str] = ()
    when: str = ""
    by_rounding: bool = False
    in_long_run: bool = False

    def concerns(
        self, comparison: Comparison, *, in_table: bool, beside: Collection[str] = ()
    ) -> bool:
        """``beside`` names the case's other outputs."""
        if in_table:
            name = cell_name(comparison)
            return any(name == pattern or fnmatchcase(name, pattern) for pattern in self.outputs)
        return any(matches(comparison.output, pattern, beside) for pattern in self.outputs)

    def lists(self, case: str) -> bool:
        return case == self.witness or any(fnmatchcase(case, pattern) for pattern in self.cases)

    def bounds(self, comparison: Comparison) -> bool:
        limits = self.bound.items()
        return bool(limits) and all(getattr(comparison, kind) <= limit for kind, limit in limits)


def cell_name(comparison: Comparison) -> str:
    return f"{comparison.case} | {comparison.output}"


def is_witness(witness: str, comparison: Comparison, *, in_table: bool) -> bool:
    return witness == (cell_name(comparison) if in_table else comparison.case)


def load(path: Path) -> list[Discrepancy]:
    with reading(path, "ledger") as text:
        document = tomllib.loads(text)
        if "format" not in document:
            raise ValueError(f"its first line must be `format = {FORMAT}`")
        check_format(document, FORMAT)
        if isinstance(document.get("discrepancy"), dict):
            raise ValueError("an entry begins with [[discrepancy]], in double brackets")
        if unknown := document.keys() - {"format", "discrepancy"}:
            raise ValueError(f"{min(unknown)!r} is unknown; an entry begins with [[discrepancy]]")
        entries = [_entry(*each) for each in enumerate(document.get("discrepancy", []), 1)]
        ids = Counter(entry.id for entry in entries)
        if repeated := [name for name, count in ids.items() if count > 1]:
            raise ValueError(f"two entries have the id {repeated[0]!r}")
        return entries


def _entry(number: int, written: dict[str, Any]) -> Discrepancy:
    def refuse_unless(holds: object, rule: str) -> None:
        if not holds:
            raise ValueError(f"in entry {written.get('id') or number!r}, {rule}")

    unknown = written.keys() - {item.name for item in fields(Discrepancy)}
    refuse_unless(not unknown, f"these keys are unknown: {', '.join(sorted(unknown))}")
    for key in ("id", "target", "witness", "cause"):
        refuse_unless(
            isinstance(written.get(key), str) and written[key].strip(), f"{key} needs text"
        )
    for key in ("outputs", "cases"):
        names = written.get(key, [])
        refuse_unless(
            isinstance(names, list) and all(isinstance(n, str) for n in names),
            f"{key} must be a list of text",
        )
    refuse_unless(written.get("outputs"), "outputs must name at least one output")
    refuse_unless(written.get("right") in _SIDES, f"right must be one of {', '.join(_SIDES)}")
    for key in ("by_rounding", "in_long_run"):
        refuse_unless(isinstance(written.get(key, False), bool), f"{key} is true or false")
    refuse_unless(isinstance(written.get("when", ""), str), "when must name one situation")
    bound = written.get("bound", {})
    refuse_unless(
        isinstance(bound, dict)
        and bound.keys() <= {"absolute", "relative"}
        and all(
            type(limit) in {int, float} and 0 < limit < float("inf") for limit in bound.values()
        ),
        "bound must read { relative = 1e-3 } or { absolute = 0.05 }, with a finite limit",
    )
    return replace(Discrepancy(**written), cause=" ".join(written["cause"].split()))


def explain(
    comparison: Comparison,
    entries: Sequence[Discrepancy],
    *,
    holds: Callable[[str], bool] = lambda _: False,
    in_table: bool = False,
    beside: Collection[str] = (),
) -> Comparison:
    """Mark a difference as known if entries cover all of it. ``holds`` tests a situation."""
    if comparison.verdict is not Verdict.DIFFERS:
        return comparison
    covering = [
        entry
        for entry in entries
        if entry.concerns(comparison, in_table=in_table, beside=beside)
        and (in_table or entry.lists(comparison.case) or (entry.when and holds(entry.when)))
    ]
    sized = [entry for entry in covering if comparison.absolute and entry.bounds(comparison)]
    unsized = [entry for entry in covering if comparison.mismatch and not entry.bound]
    if bool(sized) == bool(comparison.absolute) and bool(unsized) == bool(comparison.mismatch):
        ids = tuple(entry.id for entry in sized + unsized)
        return replace(comparison, verdict=Verdict.KNOWN, discrepancies=ids)
    if covering:
        beyond = f"beyond ledger entry {', '.join(entry.id for entry in covering)}"
        return replace(comparison, mismatch="; ".join(filter(None, [comparison.mismatch, beyond])))
    return comparison


def unwitnessed(
    entries: Sequence[Discrepancy], comparisons: Sequence[Comparison], *, in_table: bool = False
) -> list[str]:
    """A fault for each entry whose witness is gone or no longer shows its difference."""
    faults = []
    for entry in entries:
        witnesses = [c for c in comparisons if is_witness(entry.witness, c, in_table=in_table)]
        if not witnesses:
            faults.append(f"ledger entry {entry.id}: there is no witness {entry.witness!r}")
        elif not (entry.by_rounding or (in_table and entry.in_long_run)) and not any(
            entry.id in c.discrepancies
            or (c.verdict is Verdict.DIFFERS and entry.concerns(c, in_table=in_table))
            for c in witnesses
        ):
            faults.append(
                f"ledger entry {entry.id}: its witness {entry.witness!r} no longer differs"
            )
    return faults
