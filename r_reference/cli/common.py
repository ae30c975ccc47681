"""The options and steps that commands share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

from r_reference.errors import UsageError

if TYPE_CHECKING:
    from r_reference.pairs import Pair
    from r_reference.results import Check
    from r_reference.suites import Suite

T = TypeVar("T")


def suite_option(default: str) -> Any:
    def or_from_environment(given: list[str] | None) -> list[str]:
        # Not typer's envvar, which would split a path at its spaces.
        return given or [*filter(None, [os.environ.get("RPARITY_SUITE")])]

    about = f"A test file, or module:NAME. Default: $RPARITY_SUITE, or {default}."
    return typer.Option("--suite", callback=or_from_environment, help=about)


Patterns = Annotated[
    list[str] | None, typer.Argument(help="Names, groups such as glm, or wildcards. Default: all.")
]
Without = Annotated[list[str] | None, typer.Option(help="Leave out what matches this pattern.")]
Suites = Annotated[list[str] | None, suite_option("pyproject.toml's, or else all installed")]
JsonFile = Annotated[
    Path | None, typer.Option("--json", dir_okay=False, help="Write the results to this file.")
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show every output's worst case.")]


def chosen_pairs(
    suites: Suites, patterns: Patterns, without: Without = None
) -> list[tuple[Suite, Pair]]:
    from r_reference.discovery import load_suites
    from r_reference.pairs import Pair
    from r_reference.suites import select

    return select(load_suites(suites or ()), Pair, patterns or (), without or ())


def one_pair(chosen: Sequence[tuple[Suite, Pair]], name: str) -> tuple[Suite, Pair]:
    """The pair of that name, even where the name is also a group's."""
    found, *more = [(suite, pair) for suite, pair in chosen if pair.name == name] or chosen
    if more:
        raise UsageError(f"{name!r} selects several pairs; name one, such as {found[1].name}")
    return found


def with_progress(items: Sequence[T], names: Sequence[str]) -> Iterator[T]:
    """Name each item on standard error while it runs, since compiling can take a while."""
    from rich.progress import (
        MofNCompleteColumn,
        Progress,
        SpinnerColumn,
        TextColumn,
        TimeElapsedColumn,
    )

    from r_reference.report.terminal import console

    errors = console(stderr=True)
    columns = (
        SpinnerColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=len(items))
        for item, name in zip(items, names, strict=True):
            bar.update(task, description=f"{name} (a method's first use compiles it)")
            yield item
            bar.advance(task)


def each_pair(chosen: Sequence[tuple[Suite, Pair]]) -> Iterator[tuple[Suite, Pair]]:
    return with_progress(chosen, [pair.name for _, pair in chosen])


def finish(command: str, checks: Sequence[Check], json_file: Path | None) -> NoReturn:
    from r_reference.results import Run

    run = Run(command, checks)
    if json_file is not None:
        run.save(json_file)
    raise typer.Exit(0 if run.passed else 1)
