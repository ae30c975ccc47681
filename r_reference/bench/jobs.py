"""Which measurements a choice of pairs and tables asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from r_reference.bench.pairs import (
    AnswersDifferError,
    benchmarks_of,
    label,
    measure_growth,
    time_pair,
)
from r_reference.bench.tables import time_table
from r_reference.bench.timings import Growth, Timing
from r_reference.bridge import RSession
from r_reference.errors import NO_ANSWER, MissingPackageError
from r_reference.pairs import Benchmark, Pair
from r_reference.suites import Suite
from r_reference.tables import Table


@dataclass(frozen=True)
class Choice:
    """The options of ``rparity bench``."""

    items: Sequence[tuple[Suite, Pair | Table]]
    label: str
    small: bool
    size: int | None
    patience: float

    def sizes(self, declared: Sequence[int]) -> Sequence[int]:
        return [self.size] if self.size else declared[:1] if self.small else declared

    def labelled(self, benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
        return [each for each in benchmarks if fnmatchcase(each.label, self.label)]


def timing_jobs(choice: Choice) -> Iterator[tuple[str, Callable[[], Timing]]]:
    def job(
        name: str, size: int | None, measure: Callable[..., Timing], packages: Sequence[str] = ()
    ) -> tuple[str, Callable[[], Timing]]:
        def guarded() -> Timing:
            try:
                return measure(size, _session_for(*packages), choice.patience)
            except AnswersDifferError as error:
                return Timing(name, size, None, problem=str(error))
            except (MissingPackageError, ImportError, *NO_ANSWER) as error:
                return Timing(name, size, None, problem=f"not run: {error}")

        return name, guarded

    for suite, item in choice.items:
        if isinstance(item, Pair):
            for benchmark in choice.labelled(benchmarks_of(suite, item)):
                # A named case has only its own size.
                for size in choice.sizes(benchmark.sizes) if item.benchmarks else benchmark.sizes:
                    measure = partial(time_pair, suite, item, benchmark)
                    yield job(label(item, benchmark), size, measure, item.packages)
        elif choice.label == "*":
            for count in choice.sizes(item.benchmark.replicates) if item.benchmark else [None]:
                yield job(item.name, count, partial(time_table, suite, item))


@lru_cache(maxsize=1)
def _session_for(*packages: str) -> RSession:
    """A fresh R for other packages, since all that is loaded slows its garbage collector."""
    return RSession()


def growth_jobs(choice: Choice) -> Iterator[tuple[str, Callable[[], Growth]]]:
    for suite, item in choice.items:
        if isinstance(item, Pair):
            for benchmark in choice.labelled(item.benchmarks):
                size = choice.sizes(benchmark.sizes)[-1]
                measure = partial(measure_growth, suite, item, benchmark, size, choice.patience)
                yield label(item, benchmark), measure
