"""The verdicts of a run, and the JSON file that keeps them."""

from __future__ import annotations

import json
import math
import platform
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from importlib import metadata
from pathlib import Path
from typing import Any

from r_reference.files import reading, sealed, unsealed, write_atomically

FORMAT = 1
ALL_DIGITS = 17.0
"""The digits of agreement of identical values."""


class Verdict(StrEnum):
    AGREES = "agrees"
    KNOWN = "known"
    DIFFERS = "differs"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Comparison:
    """One output of one case. In a table, ``case`` is the row and ``output`` the column.

    Attributes:
        compared: How many values were compared, not counting those missing on both sides.
        digits: Significant digits of agreement at the worst element.
        place, port, reference: The worst element and its two values.
        absolute, relative: The largest errors among the numbers outside the tolerance.
        mismatch: A difference that has no size, such as a missing term or NaN for a number.
        discrepancies: The ledger entries that explain a known difference.
        port_checksum, reference_checksum: Tell which side moved between two runs.
    """

    case: str
    output: str
    verdict: Verdict
    compared: int = 0
    digits: float | None = None
    place: str = ""
    port: str = ""
    reference: str = ""
    absolute: float = 0.0
    relative: float = 0.0
    mismatch: str = ""
    tolerance: str = ""
    reason: str = ""
    discrepancies: tuple[str, ...] = ()
    port_checksum: str = ""
    reference_checksum: str = ""

    @property
    def remark(self) -> str:
        """Why it is known, was not run, or has no size."""
        if self.verdict is Verdict.NOT_RUN:
            return self.reason
        return ", ".join(self.discrepancies) or self.mismatch

    def describe(self) -> str:
        """The difference in words."""
        if not self.absolute:
            return self.mismatch
        where = f" at {self.place}" if self.place else ""
        numbers = (
            f"{self.port} against {self.reference}{where} (largest error {self.absolute:.2g}, "
            f"relative {self.relative:.2g}; allowed: {self.tolerance})"
        )
        return f"{self.mismatch}; {numbers}" if self.mismatch else numbers


@dataclass(frozen=True)
class Check:
    """All that was found for one pair or table.

    Attributes:
        faults: What fails it besides its comparisons, such as a stale recording.
        not_run: Why it could not run.
        drift: Where R now differs from its own recording.
        versions: Those of R and its packages.
        ledger: The ledger's entries about it, so that a result file stands alone.
    """

    name: str
    kind: str = "pair"
    comparisons: Sequence[Comparison] = ()
    faults: Sequence[str] = ()
    not_run: str = ""
    notes: Sequence[str] = ()
    drift: Sequence[Comparison] = ()
    versions: dict[str, str] = field(default_factory=dict)
    title: str = ""
    ledger: Sequence[dict[str, Any]] = ()

    @property
    def verdict(self) -> Verdict:
        found = {comparison.verdict for comparison in self.comparisons}
        if self.faults or Verdict.DIFFERS in found:
            return Verdict.DIFFERS
        if self.not_run or found <= {Verdict.NOT_RUN}:
            return Verdict.NOT_RUN
        return Verdict.KNOWN if Verdict.KNOWN in found else Verdict.AGREES

    @property
    def passed(self) -> bool:
        return self.verdict in {Verdict.AGREES, Verdict.KNOWN}

    @property
    def digits(self) -> float | None:
        """The fewest digits among the outputs that agree."""
        return min(
            (c.digits for c in self.having(Verdict.AGREES) if c.digits is not None), default=None
        )

    @property
    def case_count(self) -> int:
        return len({comparison.case for comparison in self.comparisons})

    @property
    def value_count(self) -> int:
        return sum(comparison.compared for comparison in self.comparisons)

    def having(self, verdict: Verdict) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if comparison.verdict is verdict]

    def worst_by_output(self) -> list[Comparison]:
        """For each output and verdict, the comparison with the fewest digits."""
        worst: dict[tuple[str, Verdict], Comparison] = {}
        for found in self.comparisons:
            key = found.output, found.verdict
            worst[key] = min(worst.get(key, found), found, key=_digits_or_more)
        return list(worst.values())

    def problems(self) -> list[str]:
        """A line for each reason why the check has not passed."""
        differences = [
            f"{c.case}: {c.output}: {c.describe()}" for c in self.having(Verdict.DIFFERS)
        ]
        return [*self.faults, *differences, *filter(None, [self.not_run])]


def any_evidence(comparisons: Iterable[Comparison]) -> bool:
    """Refusals and missing values can agree, but they prove nothing about the numbers."""
    return any(found.compared or found.verdict is Verdict.DIFFERS for found in comparisons)


def _digits_or_more(comparison: Comparison) -> float:
    return math.inf if comparison.digits is None else comparison.digits


def python_versions() -> dict[str, str]:
    versions = {"Python": platform.python_version(), "platform": platform.platform()}
    return versions | {
        name: metadata.version(name) for name in ("rparity", "numpy", "pandas", "scipy")
    }


@dataclass(frozen=True)
class Run:
    """The checks of one command."""

    command: str
    checks: Sequence[Check]
    versions: dict[str, str] = field(default_factory=python_versions)

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)

    def all_versions(self) -> dict[str, str]:
        """Python's side and R's. A package that checks saw in several versions lists them all."""
        found = {name: {version} for name, version in self.versions.items()}
        for check in self.checks:
            for name, version in check.versions.items():
                found.setdefault(name, set()).add(version)
        return {name: ", ".join(sorted(versions)) for name, versions in found.items()}

    def save(self, path: Path) -> None:
        document = asdict(self)
        for check, written in zip(self.checks, document["checks"], strict=True):
            written["verdict"] = check.verdict
        text = json.dumps(sealed(document, FORMAT), indent=1, allow_nan=False)
        write_atomically(path, text + "\n")

    @staticmethod
    def joined(runs: Sequence[Run]) -> Run:
        """Several runs as one, each check keeping the versions that it ran with."""
        checks = [
            replace(check, versions=run.versions | check.versions)
            for run in runs
            for check in run.checks
        ]
        return Run(", ".join(dict.fromkeys(run.command for run in runs)), checks, {})

    @staticmethod
    def load(path: Path) -> Run:
        with reading(Path(path), "result file") as text:
            document = unsealed(text, FORMAT, "the run that wrote it; run that again")
            return Run(
                document["command"], [*map(_check, document["checks"])], document["versions"]
            )


def _check(written: dict[str, Any]) -> Check:
    del written["verdict"]
    for name in ("comparisons", "drift"):
        written[name] = [
            Comparison(
                **c | {"verdict": Verdict(c["verdict"]), "discrepancies": (*c["discrepancies"],)}
            )
            for c in written[name]
        ]
    return Check(**written)


def tally(verdicts: Iterable[Verdict]) -> str:
    """Every verdict's count, zeros included, so that what did not run always shows."""
    counts = Counter(verdicts)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)


def format_digits(digits: float | None) -> str:
    if digits is None:
        return "-"
    return "all" if digits == ALL_DIGITS else f"{math.floor(digits * 10) / 10:.1f}"


def format_number(shown: str) -> str:
    """A comparison's value in six digits, if it is a number."""
    try:
        return f"{float(shown):.6g}"
    except ValueError:
        return shown
