"""What moved between two runs, and whether R or Python moved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from r_reference.results import Check, Comparison, Run, Verdict, format_digits


@dataclass(frozen=True)
class Change:
    """``moved`` is "Python", "reference", "both", "verdict", "tolerance", "added" or "removed".

    What is new and does not pass is a change of verdict, so that "added" is always harmless.
    """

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
            moved = "added" if after[name].passed else "verdict"
            found.append(Change(name, "", "", moved, "", _standing(after[name])))
    return found


def _by_name(run: Run) -> dict[str, Check]:
    """Two suites, or two joined runs, may use one name; neither check may hide the other."""
    seen: Counter[str] = Counter()
    checks = {}
    for check in run.checks:
        seen[check.name] += 1
        checks[check.name + (f" ({seen[check.name]})" if seen[check.name] > 1 else "")] = check
    return checks


def _standing(check: Check) -> str:
    why = "; ".join(filter(None, [*check.faults, check.not_run]))
    return f"{check.verdict} {why}".strip()


def _within(old: Check, new: Check) -> Iterator[Change]:
    if _standing(old) != _standing(new):
        yield Change(new.name, "", "", "verdict", _standing(old), _standing(new))
    if not (old.comparisons and new.comparisons):
        return
    before, after = ({(c.case, c.output): c for c in check.comparisons} for check in (old, new))
    for key in before | after:
        was, now = before.get(key), after.get(key)
        if moved := _moved(was, now):
            yield Change(new.name, *key, moved, _state(was), _state(now))
        if was and now and was.tolerance and now.tolerance and was.tolerance != now.tolerance:
            yield Change(new.name, *key, "tolerance", was.tolerance, now.tolerance)


def _moved(was: Comparison | None, now: Comparison | None) -> str:
    if now is None:
        return "removed"
    if was is None:
        return "verdict" if now.verdict is Verdict.DIFFERS else "added"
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
