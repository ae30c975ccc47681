"""Run one replicate, and turn whatever happens into data."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.errors import ArgumentError, DataError, FitError
from pyimpl.estimates import Estimates

# What unlucky data can cause. Any other exception is a mistake in the analysis, and stops the run.
FAILURES = (FitError, DataError, np.linalg.LinAlgError)

FIELDS = ("estimate", "std_error", "df", "is_log", "lowest", "highest")
Term = tuple[float, float, float, float, float, float]
"""One estimate on its working scale, laid out as ``FIELDS``."""

EVERY_TERM = ""


@dataclass
class Attempt:
    """The terms that a replicate gave, why the others failed, and its distinct warnings."""

    terms: dict[str, Term | None] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def attempt(analyse: Callable[[Any], Any], given: Any) -> Attempt:
    """Call ``analyse(given)``. Warnings are collected only inside ``collecting_warnings``."""
    made = Attempt()
    outer, _current.attempt = getattr(_current, "attempt", None), made
    try:
        _read(analyse(given), made)
    except FAILURES as error:
        made.failures[EVERY_TERM] = _describe(error)
    finally:
        _current.attempt = outer
    return made


def as_estimates(result: Any) -> Estimates:
    """What a statistic returned, as estimates without a covariance."""
    made = Attempt()
    _read(result, made)
    if made.failures:
        name, reason = next(iter(made.failures.items()))
        raise FitError(f"{name} fails on the original data: {reason}")
    table = np.array(list(made.terms.values())).reshape(-1, len(FIELDS))
    return Estimates(
        list(made.terms),
        table[:, 0],
        np.full((len(table), len(table)), np.nan),
        scale=["log" if is_log else "identity" for is_log in table[:, 3]],
        bounds=table[:, 4:],
    )


def _read(result: Any, made: Attempt) -> None:
    if isinstance(result, pd.Series):
        if not result.index.is_unique:
            raise ArgumentError(
                f"a replicate's terms need distinct names; got {list(result.index)}"
            )
        result = result.to_dict()
    result = getattr(result, "estimates", result)
    if isinstance(result, Estimates):
        if len(set(result.names)) < len(result.names):
            raise ArgumentError(f"a replicate's terms need distinct names; got {result.names}")
        for name, term in zip(result.names, _terms(result), strict=True):
            _keep(name, term, made)
        return
    if isinstance(result, Real):
        result = {"estimate": result}
    if not isinstance(result, Mapping) or not result:
        raise ArgumentError(
            "a replicate must return a result with estimates, a number, or a dict of them by name; "
            f"got {type(result).__name__}"
        )
    for name, value in result.items():
        try:
            _keep(str(name), _term(name, value() if callable(value) else value), made)
        except FAILURES as error:
            made.terms[str(name)] = None
            made.failures[str(name)] = _describe(error)


def _keep(name: str, term: Term, made: Attempt) -> None:
    if math.isfinite(term[0]):
        made.terms[name] = term
    else:
        made.terms[name] = None
        made.failures[name] = "the estimate is not finite"


def _term(name: object, value: Any) -> Term:
    if isinstance(value, tuple) and len(value) == 2:
        if not all(isinstance(part, Real) for part in value) or value[1] < 0:
            raise ArgumentError(f"{name!r} needs two numbers, the second not negative; got {value}")
        return float(value[0]), float(value[1]), math.inf, 0.0, -math.inf, math.inf
    if isinstance(value, Real | np.bool_):
        return float(value), math.nan, math.inf, 0.0, -math.inf, math.inf
    estimates = getattr(value, "estimates", value)
    if not isinstance(estimates, Estimates) or len(estimates.names) != 1:
        raise ArgumentError(
            f"{name!r} must be a number, (estimate, std_error) or a result with one term; "
            f"got {type(value).__name__}. Choose a term with result.estimates.select([...])"
        )
    return _terms(estimates)[0]


def _terms(estimates: Estimates) -> list[Any]:
    is_log = [scale == "log" for scale in estimates.scale]
    columns = (estimates.estimate, estimates.std_error, estimates.df, is_log, estimates.bounds)
    return list(map(tuple, np.column_stack(columns).tolist()))


def _describe(problem: BaseException) -> str:
    return f"{type(problem).__name__}: {problem}"


_current = threading.local()
_lock = threading.Lock()
_collectors = 0
_installed = ExitStack()


@contextmanager
def collecting_warnings() -> Iterator[None]:
    """Hand each warning to the attempt running in its thread.

    ``warnings.catch_warnings`` changes the whole process, so concurrent threads share one.
    """
    global _collectors
    with _lock:
        if not _collectors:
            _install()
        _collectors += 1
    try:
        yield
    finally:
        with _lock:
            _collectors -= 1
            if not _collectors:
                _installed.close()


def _install() -> None:
    _installed.enter_context(warnings.catch_warnings())
    warnings.simplefilter("always", UserWarning)
    warnings.simplefilter("always", RuntimeWarning)
    show = warnings.showwarning

    def collect(message: Any, *details: Any, **options: Any) -> None:
        running = getattr(_current, "attempt", None)
        if running is None:
            show(message, *details, **options)
        elif (text := _describe(message)) not in running.warnings:
            running.warnings.append(text)

    warnings.showwarning = collect
