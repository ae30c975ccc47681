"""Collects a test file's ``test_*`` variables that hold pairs, tables or suites.

pytest loads this file in every project, so it imports the harness only when a test file has.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from r_reference.pairs import Pair
    from r_reference.results import Check
    from r_reference.suites import Suite
    from r_reference.tables import Table

_SUITES = pytest.StashKey["list[Suite]"]()
_COLLECTED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rparity")
    group.addoption(
        "--parity",
        choices=["replay", "record", "live", "fuzz"],
        default="replay",
        help="replay: against the recordings, without R (default); record: store R's outcomes, "
        "then replay; live: against R now; fuzz: live, then fresh examples of each strategy",
    )
    group.addoption("--parity-examples", type=int, default=100, help="examples a pair under fuzz")


def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> Any:
    if not (name.startswith("test") and "r_reference.pairs" in sys.modules):
        return None
    from r_reference.errors import UsageError

    try:
        return _items(collector, name, obj)
    except UsageError as error:
        raise collector.CollectError(f"{name}: {error}") from None


def pytest_itemcollected(item: pytest.Item) -> None:
    if isinstance(item, ParityItem):
        item.config.stash[_COLLECTED] = True


def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config) -> None:
    mode = config.getoption("--parity")
    if mode != "replay" and _COLLECTED not in config.stash and not session.testsfailed:
        raise pytest.UsageError(
            f"--parity={mode} found no pair: put each in a variable whose name begins with `test`"
        )


def _items(collector: pytest.Collector, name: str, obj: object) -> list[ParityItem] | None:
    from r_reference.discovery import declared_in, suites_in
    from r_reference.errors import UsageError
    from r_reference.suites import Suite

    if not (declared := declared_in(obj)):
        return None
    if not isinstance(collector, pytest.Module):
        raise UsageError("a pair belongs at the top level of its file, not in a class")
    if _SUITES not in collector.stash:
        collector.stash[_SUITES] = suites_in(vars(collector.obj), collector.path)
    suites = [each if isinstance(each, Suite) else collector.stash[_SUITES][0] for each in declared]
    return [
        ParityItem.from_parent(collector, name=f"{name}[{item.name}]", suite=suite, item=item)
        for suite, each in zip(suites, declared, strict=True)
        for item in (each.items if isinstance(each, Suite) else [each])
    ]


class ParityItem(pytest.Item):
    """One pair or table. What could not run fails, and is never skipped."""

    def __init__(self, *, suite: Suite, item: Pair | Table, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.suite, self.item = suite, item

    def runtest(self) -> None:
        from r_reference.errors import ParityError

        try:
            checks = self._checks()
        except ParityError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        for check in checks:
            if not check.passed:
                lines = [f"{check.name}: {check.verdict}", *check.problems(), *check.notes]
                pytest.fail("\n".join(lines), pytrace=False)

    def _checks(self) -> list[Check]:
        from r_reference import bridge, environment, fuzz, record, reproduce, tables, verify

        suite, item, mode = self.suite, self.item, self.config.getoption("--parity")
        if isinstance(item, tables.Table):
            return [reproduce.reproduce(suite, item)]
        session = bridge.shared_session()
        if mode == "record":
            record.record(suite, item, session)
        checks = [verify.verify(suite, item, session if mode in {"live", "fuzz"} else None)]
        if mode == "fuzz" and item.strategy is not None:
            examples = self.config.getoption("--parity-examples")
            folder = environment.reproducer_folder()
            checks.append(fuzz.fuzz(suite, item, session, examples=examples, reproducers=folder))
        return checks

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name
