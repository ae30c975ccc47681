"""A published table, and how to compute its cells."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from r_reference.pairs import Benchmark, Values, check_name
from r_reference.tolerances import Printed, Tolerance

Place = tuple[str, str]
"""A cell's row and column."""


@dataclass(frozen=True)
class Computed:
    """A recomputed cell.

    Under ``MonteCarlo``, ``spread`` is the standard error of the difference from the published
    value. Under ``Printed``, it is how far the rounding of printed inputs can move the value.
    """

    value: float | str
    tolerance: Tolerance = field(default_factory=Printed)
    spread: float = 0.0


@dataclass(frozen=True)
class Unavailable:
    """A cell that nobody can recompute, such as one that needs private data."""

    reason: str


@dataclass(frozen=True)
class TableRun:
    """The options of ``rparity reproduce``. ``None`` means as in the paper.

    ``note`` shows a line under the table, such as a count of failed replicates.
    """

    replicates: int | None = None
    seed: int | None = None
    jobs: int = 1
    checkpoint: Path | None = None
    progress: bool = False
    note: Callable[[str], None] = lambda _: None


@dataclass(frozen=True)
class Workload:
    """A part of a table's work in R: a pair's call on ``inputs``, ``times`` over."""

    pair: str
    inputs: Values
    times: float


@dataclass(frozen=True)
class TableBenchmark:
    """How to time a simulated table: at each count of ``replicates``, beside ``in_r(count)``.

    ``target`` is the wanted ratio of R's CPU time to the port's at the last count.
    """

    replicates: Sequence[int]
    in_r: Callable[[int], Sequence[Workload]]
    _: KW_ONLY
    target: float = Benchmark.DEFAULT_TARGET


@dataclass(frozen=True)
class Table:
    """Published cells beside the function that recomputes them.

    Attributes:
        published: A CSV file laid out as the table, or with columns ``row, column, published``.
            Each value stands as printed: ``0.050``, ``<0.001``, ``2.8e-8`` or text.
        compute: Gives every published cell. It may read printed inputs from ``published``.
        simulated: Whether it runs replicates; only then are ``replicates`` and ``seed`` taken.
    """

    name: str
    _: KW_ONLY
    title: str
    source: str = ""
    published: Path
    compute: Callable[[TableRun], Mapping[Place, Computed | Unavailable]]
    simulated: bool = False
    benchmark: TableBenchmark | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
