"""The file of findings, a JSON line for each mutant, and the figure that it gives."""

from __future__ import annotations

import json
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from parity_tests.mutation.mutants import Mutant
from parity_tests.mutation.trial import Fate, Finding


def read(path: Path) -> dict[str, Finding]:
    """By mutant; a later line replaces an earlier one."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {
        row["id"]: Finding(Fate(row["fate"]), row["evidence"], row["reached"])
        for row in map(json.loads, lines)
    }


def append(path: Path, mutant: Mutant, finding: Finding) -> None:
    row = {"id": mutant.id, **finding._asdict(), "mutant": str(mutant)}
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")


def harmless_labels() -> dict[str, str]:
    """For each survivor that was read and found to change no result, the kind of reason."""
    kinds = tomllib.loads(Path(__file__).with_name("harmless.toml").read_text(encoding="utf-8"))
    return {mutant: kind for kind, reasons in kinds.items() for mutant in reasons}


def outcome(mutant: Mutant, finding: Finding, labels: Mapping[str, str]) -> str:
    """A survivor is a miss unless it has a label, and an input that shows it overrules that."""
    if finding.fate is not Fate.SURVIVES:
        return f"caught: {finding.fate}"
    if finding.evidence:
        return "missed: an input shows it"
    if mutant.id in labels:
        return f"harmless: {labels[mutant.id]}"
    return "missed: reached" if finding.reached else "missed: never run"


def summary(outcomes: Sequence[str]) -> str:
    groups = Counter(each.partition(":")[0] for each in outcomes)
    caught, changing = groups["caught"], groups["caught"] + groups["missed"]
    lines = [f"{count:5}  {name}" for name, count in sorted(Counter(outcomes).items())]
    share = f" ({caught / changing:.1%})" if changing else ""
    return "\n".join([*lines, f"caught {caught} of the {changing} that change a result{share}"])
