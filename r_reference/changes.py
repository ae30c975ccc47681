"""What moved between two runs, and whether R or Python moved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from r_reference.results import Check, Comparison, Run, format_digits


@dataclass(frozen=True)
class Change:
    """``moved`` is "Python", "reference", "both", "verdict", "added" or "removed"."""

    check: str
    case: str
    output: str
    moved: str
    before: str
    after: str


def version_changes(old: Run, new: Run) -> dict[str, tuple[str, str]]:
    before, after = old.all_versions(), new.all_versions()
    pairs = {name: (before.get(name, "-"), after.get(name, "-")) for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def changes(old: Run, new: Run) -> list[Change]:
    before, after = _by_name(old), _by_name(new)
    found: list[Change] = []
    for name in before | after:
        if name in before and name in after:
            found += _within(before[name], after[name])
        elif name in before:
            found.append(Change(name, "", "", "removed", before[name].verdict, ""))
        else:
            found.append(Change(name, "", "", "added", "", after[name].verdict))
    return found


def _by_name(run: Run) -> dict[str, Check]:
    """Two suites, or two joined runs, may use one name; neither check may hide the other."""
    seen: Counter[str] = Counter()
    checks = {}
    for check in run.checks:
        seen[check.name] += 1
        checks[check.name + (f" ({seen[check.name]})" if seen[check.name] > 1 else "")] = check
    return checks


def _within(old: Check, new: Check) -> Iterator[Change]:
    if old.verdict != new.verdict:
        why = "; ".join(filter(None, [*new.faults, new.not_run]))
        yield Change(new.name, "", "", "verdict", old.verdict, f"{new.verdict} {why}".strip())
    if not (old.comparisons and new.comparisons):
        return
    before, after = ({(c.case, c.output): c for c in check.comparisons} for check in (old, new))
    for key in before | after:
        was, now = before.get(key), after.get(key)
        if moved := _moved(was, now):
            yield Change(new.name, *key, moved, _state(was), _state(now))


def _moved(was: Comparison | None, now: Comparison | None) -> str:
    if was is None or now is None:
        return "added" if was is None else "removed"
    if was.port_checksum and now.port_checksum:
        port = was.port_checksum != now.port_checksum
        reference = was.reference_checksum != now.reference_checksum
    elif was.port_checksum or now.port_checksum:
        port = reference = False  # One run could not align the sides, and kept no values.
    else:
        port, reference = was.port != now.port, was.reference != now.reference
    if port or reference:
        return "both" if port and reference else "Python" if port else "reference"
    return "verdict" if was.verdict != now.verdict else ""


def _state(found: Comparison | None) -> str:
    if found is None:
        return ""
    if found.digits is None:
        return f"{found.verdict} {found.mismatch}".strip()
    values = f"{found.port} against {found.reference} {found.place}".strip()
    return f"{found.verdict}, {format_digits(found.digits)} digits: {values}"
