"""A project's pairs and tables, with the place of their recordings and ledger."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from r_reference import ledger
from r_reference.errors import StoredFileError, UsageError
from r_reference.pairs import Dataset, Pair, Values
from r_reference.results import Check
from r_reference.tables import Table
from r_reference.translations import Translation

Item = TypeVar("Item", bound=Pair | Table)


@dataclass(frozen=True)
class Suite:
    """``folder`` holds ``recordings/`` and, if any difference is known, ``ledger.toml``.

    ``datasets`` loads a ``Dataset`` by its name. ``translations`` serve ``rparity translate``.
    ``first_use`` is a small analysis as Python code, whose start-up ``rparity bench`` times.
    """

    folder: Path
    _: KW_ONLY
    pairs: Sequence[Pair] = ()
    tables: Sequence[Table] = ()
    translations: Sequence[Translation] = ()
    datasets: Callable[[str], Any] | None = None
    first_use: str = ""

    def __post_init__(self) -> None:
        names = [item.name.casefold() for item in self.items]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"two pairs or tables are named {repeated[0]!r}")

    @property
    def items(self) -> list[Pair | Table]:
        return [*self.pairs, *self.tables]

    def recording_path(self, pair: Pair) -> Path:
        return Path(self.folder, "recordings", f"{pair.name}.json")

    @cached_property
    def discrepancies(self) -> list[ledger.Discrepancy]:
        path = Path(self.folder, "ledger.toml")
        entries = ledger.load(path) if path.exists() else []
        targets = {item.name: item for item in self.items}
        for entry in entries:
            if entry.target not in targets:
                raise StoredFileError(
                    f"{path}: entry {entry.id} is about {entry.target!r}, which is no pair or table"
                )
            if entry.when and entry.when not in getattr(targets[entry.target], "situations", ()):
                raise StoredFileError(
                    f"{path}: entry {entry.id} names the situation {entry.when!r}, "
                    f"which {entry.target} lacks"
                )
        return entries

    def entries_for(self, item: Pair | Table) -> list[ledger.Discrepancy]:
        return [entry for entry in self.discrepancies if entry.target == item.name]

    def check(self, item: Pair | Table, **found: Any) -> Check:
        """What was found for a pair or table, with its title and ledger entries."""
        entries = [asdict(entry) for entry in self.entries_for(item)]
        if isinstance(item, Table):
            title = f"{item.title} ({item.source})" if item.source else item.title
            return Check(item.name, "table", title=title, ledger=entries, **found)
        return Check(item.name, title=item.r_call, ledger=entries, **found)

    def resolve(self, inputs: Values) -> Values:
        """The inputs with each ``Dataset`` loaded."""
        return {k: self.dataset(v.name) if isinstance(v, Dataset) else v for k, v in inputs.items()}

    def dataset(self, name: str) -> Any:
        if self.datasets is None:
            raise UsageError(f"the suite has no `datasets` function to load {name!r}")
        return self.datasets(name)


def select(
    suites: Sequence[Suite],
    kind: type[Item] | tuple[type[Item], ...],
    patterns: Sequence[str] = (),
    without: Sequence[str] = (),
) -> list[tuple[Suite, Item]]:
    """The pairs or tables that match."""
    found = [(suite, item) for suite in suites for item in suite.items if isinstance(item, kind)]
    kinds = kind if isinstance(kind, tuple) else (kind,)
    noun = " or ".join(each.__name__.lower() for each in kinds)
    names = selected([item.name for _, item in found], noun, patterns, without)
    return [(suite, item) for suite, item in found if item.name in names]


def selected(
    names: Sequence[str], noun: str, patterns: Sequence[str], without: Sequence[str] = ()
) -> list[str]:
    """The names that match; with no pattern, all. A pattern that selects nothing is an error."""
    for pattern in patterns:
        if not any(selects(pattern, name) for name in names):
            close = get_close_matches(pattern, names, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise UsageError(f"no {noun} matches {pattern!r}{hint}")
    chosen = [
        name
        for name in names
        if any(selects(pattern, name) for pattern in patterns or ["*"])
        and not any(selects(pattern, name) for pattern in without)
    ]
    if not chosen:
        raise UsageError(f"no {noun} is selected")
    return chosen


def selects(pattern: str, name: str) -> bool:
    """A pattern is a name, a group such as ``glm``, or has shell-style wildcards."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern.rstrip('/')}/*")
