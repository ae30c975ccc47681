"""What a check is made of: a port, the R code it must equal, and the inputs to try."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r_reference.errors import UsageError
from r_reference.tolerances import Tolerance

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Values = Mapping[str, Any]

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


def check_name(name: str) -> None:
    """Names become file paths, so they are words joined by slashes."""
    if not _NAME.fullmatch(name):
        raise UsageError(f"{name!r} is no valid name: use letters, digits and _ . - joined by /")


@dataclass(frozen=True)
class Dataset:
    """An input that a recording stores by name and checksum; the suite's ``datasets`` loads it."""

    name: str


@dataclass(frozen=True)
class Case:
    """Named inputs. Both sides receive them as keyword arguments."""

    id: str
    inputs: Values


@dataclass(frozen=True)
class Outcome:
    """What one side did with a case."""

    values: Values = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class RFunction:
    """R code whose last expression is a function, evaluated after the ``files`` that it needs.

    ``RFunction("function(x) list(sd = sd(x))")``, or ``RFunction("fit_glm", files=[path])``.
    """

    code: str
    _: KW_ONLY
    files: Sequence[Path] = ()

    @property
    def source(self) -> str:
        texts = [Path(path).read_text(encoding="utf-8-sig") for path in self.files]
        return "\n".join([*texts, self.code])

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()


@dataclass(frozen=True)
class Condition:
    """A category of warning or refusal, as a regular expression for each side's message.

    The port's message reads ``ClassName: text``. Both sides must raise the same categories, and
    an error outside every category never agrees. ``one_sided`` gives the reason why a warning
    need not appear on both sides.
    """

    _: KW_ONLY
    r: str | None = None
    python: str | None = None
    one_sided: str | None = None


@dataclass(frozen=True)
class Benchmark:
    """How to time a pair: ``inputs(size)`` for each of ``sizes``.

    ``target`` is the wanted ratio of R's CPU time to the port's at the last size; the other
    sizes must reach ``DEFAULT_TARGET``. ``python`` and ``r`` replace the pair's sides where those
    compute more than a user's call would. Where R would take too long, the size counts
    replicates: R runs ``r_size`` of them, and its time is scaled. A peer takes the same inputs
    and returns some of the same outputs.
    """

    DEFAULT_TARGET = 3.0

    inputs: Callable[[int], Values]
    sizes: Sequence[int]
    _: KW_ONLY
    target: float = DEFAULT_TARGET
    label: str = ""
    python: Callable[..., Values] | None = None
    r: RFunction | None = None
    r_size: int | None = None
    peers: Mapping[str, Callable[..., Values] | RFunction] = field(default_factory=dict)


@dataclass(frozen=True)
class Pair:
    """A Python callable and an R function that must return the same named outputs.

    Attributes:
        tolerances: By output name or shell-style pattern; the first that matches counts.
        cases: Named cases, or a function that builds them. Their inputs must be the same on
            every run and platform.
        strategy: A hypothesis strategy of input dictionaries.
        recorded_examples: How many of the strategy's examples ``record`` stores beside ``cases``.
        packages: R packages to attach; recordings keep their versions.
        conditions: Categories of warnings and refusals.
        context: Outputs of R alone, there for tolerances and situations to read.
        situations: Predicates of (inputs, R's outputs) that a ledger entry can name in ``when``.
        timeout: Seconds that R may take on one case.
        r_call, python_call: The call as a user of each language writes it, for the phrasebook.
    """

    name: str
    python: Callable[..., Any]
    r: RFunction
    tolerances: Mapping[str, Tolerance]
    _: KW_ONLY
    cases: Sequence[Case] | Callable[[], Sequence[Case]] = ()
    strategy: SearchStrategy[Values] | None = None
    recorded_examples: int = 8
    packages: Sequence[str] = ()
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    context: Sequence[str] = ()
    situations: Mapping[str, Callable[[Values, Values], bool]] = field(default_factory=dict)
    benchmarks: Sequence[Benchmark] = ()
    timeout: float = 300.0
    r_call: str = ""
    python_call: str = ""

    def __post_init__(self) -> None:
        check_name(self.name)

    def named_cases(self) -> list[Case]:
        cases = list(self.cases() if callable(self.cases) else self.cases)
        ids = [case.id for case in cases]
        if repeated := [case_id for case_id in ids if ids.count(case_id) > 1]:
            raise UsageError(f"pair {self.name} has two cases named {repeated[0]!r}")
        return cases
