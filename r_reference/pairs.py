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

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and isinstance(self.inputs, Mapping)):
            raise UsageError(f"case {self.id!r} needs a text id and a dictionary of named inputs")


Cases = Sequence[Case] | Mapping[str, Values]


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

    @staticmethod
    def snippet(code: str) -> RFunction:
        """Any R code. It sees the inputs as variables; if it gives a function, that is called."""
        return RFunction(
            "function(...) {\n"
            f".value <- eval(quote({{\n{code}\n}}), list2env(list(...), parent = globalenv()))\n"
            "if (is.function(.value)) .value(...) else .value\n}"
        )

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
    compute more than a user's call would. ``prepare`` gives the port its inputs in another form,
    such as a polars frame, and is not timed. Where R would take too long, the size counts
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
    prepare: Callable[[Values], Values] = dict
    r_size: int | None = None
    peers: Mapping[str, Callable[..., Values] | RFunction] = field(default_factory=dict)


@dataclass(frozen=True)
class Pair:
    """A Python callable and an R function that must return the same named outputs.

    Attributes:
        r: An ``RFunction``, or as text any snippet of R.
        tolerances: One for all outputs, or one by output name or shell-style pattern, where the
            first that matches counts, unless a later one is narrower.
        cases: A list of ``Case``, a dictionary from ids to inputs, or a function that builds
            either. The inputs must be the same on every run and platform.
        strategy: A hypothesis strategy of input dictionaries.
        recorded_examples: How many of the strategy's examples ``record`` stores beside ``cases``.
        packages: R packages to attach; recordings keep their versions.
        conditions: Categories of warnings and refusals.
        context: Outputs of R alone, there for tolerances and situations to read.
        situations: Predicates of (inputs, R's outputs) that a ledger entry can name in ``when``.
        stages: Output patterns by stage of the computation, in order, for ``rparity explain``.
        timeout: Seconds that R may take on one case.
        r_call, python_call: The call as a user of each language writes it, for the phrasebook.
    """

    name: str
    python: Callable[..., Any]
    r: RFunction | str
    tolerances: Mapping[str, Tolerance] | Tolerance
    _: KW_ONLY
    cases: Cases | Callable[[], Cases] = ()
    strategy: SearchStrategy[Values] | None = None
    recorded_examples: int = 8
    packages: Sequence[str] = ()
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    context: Sequence[str] = ()
    situations: Mapping[str, Callable[[Values, Values], bool]] = field(default_factory=dict)
    benchmarks: Sequence[Benchmark] = ()
    stages: Mapping[str, Sequence[str]] = field(default_factory=dict)
    timeout: float = 300.0
    r_call: str = ""
    python_call: str = ""

    def __post_init__(self) -> None:
        check_name(self.name)
        if not callable(self.python):
            raise UsageError(f"pair {self.name} needs the Python function, not {self.python!r}")
        if isinstance(self.packages, str):
            raise UsageError(f"pair {self.name} needs a list of packages: [{self.packages!r}]")
        if isinstance(self.context, str):
            raise UsageError(f"pair {self.name} needs a list for context: [{self.context!r}]")
        if not isinstance(self.r, RFunction | str):
            raise UsageError(
                f"pair {self.name} needs R code; for a file, RFunction(name, files=[])"
            )
        if not all(isinstance(each, Tolerance) for each in self.tolerance_by_output.values()):
            raise UsageError(f"pair {self.name} needs tolerances such as Close(1e-10, reason=...)")

    @property
    def r_function(self) -> RFunction:
        return RFunction.snippet(self.r) if isinstance(self.r, str) else self.r

    @property
    def tolerance_by_output(self) -> Mapping[str, Tolerance]:
        return self.tolerances if isinstance(self.tolerances, Mapping) else {"*": self.tolerances}

    def named_cases(self) -> list[Case]:
        given = self.cases() if callable(self.cases) else self.cases
        cases = [Case(*item) for item in given.items()] if isinstance(given, Mapping) else [*given]
        if not all(isinstance(case, Case) for case in cases):
            raise UsageError(f"pair {self.name} needs cases with ids: {{'first': {{'x': ...}}}}")
        ids = [case.id for case in cases]
        if repeated := [case_id for case_id in ids if ids.count(case_id) > 1]:
            raise UsageError(f"pair {self.name} has two cases named {repeated[0]!r}")
        return cases
