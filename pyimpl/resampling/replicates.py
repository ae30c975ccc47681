"""The outcome of a Monte Carlo run, and the performance measures that summarise it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from pyimpl.design.tables import table
from pyimpl.errors import ArgumentError
from pyimpl.estimates import Displayed, Floats, critical_value, frozen
from pyimpl.resampling.attempts import EVERY_TERM, FIELDS, Attempt

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PerTerm = float | Mapping[str, float]
_SHOWN_REASONS = 8


class Failure(NamedTuple):
    """Why a replicate (0-based) has no estimate of a term. An empty ``term`` means all."""

    replicate: int
    term: str
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Replicates(Displayed):
    """Every replicate's estimates, with NaN where it failed.

    Attributes:
        values: Replicates by terms by ``attempts.FIELDS``; ratios are held as logs.
        failures: One for each missing estimate, or for each replicate that failed as a whole.
        warnings: Each warning, and in how many replicates it was raised.
    """

    names: tuple[str, ...]
    values: Floats
    failures: tuple[Failure, ...]
    warnings: tuple[tuple[str, int], ...]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def working(self) -> Floats:
        """Replicates by terms, with ratios as logs."""
        return self.values[..., 0]

    @property
    def estimate(self) -> Floats:
        """Replicates by terms, with ratios as ratios."""
        return self._reported(self.working)

    @property
    def std_error(self) -> Floats:
        """Replicates by terms. A ratio's is that of its log."""
        return self.values[..., 1]

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Each replicate's Wald limits."""
        half_width = critical_value(level, self.values[..., 2]) * self.std_error
        lowest, highest = self.values[..., 4], self.values[..., 5]
        return (
            np.clip(self._reported(self.working - half_width), lowest, highest),
            np.clip(self._reported(self.working + half_width), lowest, highest),
        )

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row per replicate and term."""
        low, high = self.interval(level)
        return table(
            {
                "replicate": np.repeat(np.arange(len(self)), len(self.names)),
                "term": list(self.names) * len(self),
                "estimate": self.estimate.ravel(),
                "std_error": self.std_error.flatten(),
                "conf_low": low.ravel(),
                "conf_high": high.ravel(),
            }
        )

    def performance(
        self, truth: PerTerm, *, level: float = 0.95, null: PerTerm | None = None, log: bool = False
    ) -> pd.DataFrame:
        """Performance measures by term, each beside its Monte Carlo SE (``*_mcse``).

        With S successful replicates of an estimate b of θ (Morris, White and Crowther, "Using
        simulation studies to evaluate statistical methods"):

        - ``bias`` = mean(b) − θ, with MCSE sd(b)/√S;
        - ``sd``, with MCSE sd(b)/√(2(S − 1));
        - ``mse`` = mean((b − θ)²), with MCSE sd((b − θ)²)/√S, and its root ``rmse``;
        - ``model_se``, the root mean square of the standard errors;
        - ``coverage`` of θ, and ``rejection`` of ``null`` (by default 0, or 1 for a ratio), which
          is the type 1 error when θ is the null; a share r has MCSE √(r(1 − r)/S).

        ``failed`` counts the replicates left out. The last three measures also leave out those
        without a standard error, which ``no_std_error`` counts. Give a ratio's ``truth`` as a
        ratio; under ``log``, its mean, bias, SD and MSE are those of the log.
        """
        is_log = (self.values[..., 3] == 1).any(axis=0)
        truths = self._per_term(truth, "truth")
        nulls = is_log.astype(float) if null is None else self._per_term(null, "null")
        if log and (truths[is_log] <= 0).any():
            raise ArgumentError("the truth of a ratio must be positive")
        centres = np.log(truths, out=truths.copy(), where=is_log & log)
        estimate = self.working if log else self.estimate
        low, high = self.interval(level)
        rows = []
        for at in range(len(self.names)):
            usable = ~np.isnan(estimate[:, at])
            tested = usable & ~np.isnan(self.std_error[:, at])
            lows, highs = low[tested, at], high[tested, at]
            rows.append(
                {
                    "replicates": int(usable.sum()),
                    "failed": int((~usable).sum()),
                    **_accuracy(estimate[usable, at], centres[at]),
                    "no_std_error": int((usable & ~tested).sum()),
                    **_root_mean("model_se", self.std_error[tested, at] ** 2),
                    **_share("coverage", (lows <= truths[at]) & (truths[at] <= highs)),
                    **_share("rejection", (nulls[at] < lows) | (highs < nulls[at])),
                }
            )
        return pd.DataFrame(rows, index=pd.Index(self.names, name="term"))

    def failure_notes(self) -> list[str]:
        """Lines that count the failures and warnings, the commonest first."""
        reasons = Counter((failure.term, failure.reason) for failure in self.failures)
        failed = [
            f"{term or 'Every term'} failed in {count} of {len(self)} replicates: {reason}"
            for (term, reason), count in reasons.most_common()
        ]
        warned = [
            f"{count} of {len(self)} replicates warned: {text}"
            for text, count in Counter(dict(self.warnings)).most_common()
        ]
        return _shorten(failed, "failure") + _shorten(warned, "warning")

    def plot(self, truth: PerTerm | None = None, *, ax: Axes | None = None) -> Axes:
        """The distribution of each term's estimates, with a dash at the ``truth``."""
        from pyimpl.plots.replicates import distribution_plot

        marks = None if truth is None else self._per_term(truth, "truth")
        return distribution_plot(self.names, self.estimate, marks, ax=ax)

    def _reported(self, working: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(working, out=np.array(working), where=self.values[..., 3] == 1)

    def _per_term(self, given: PerTerm, argument: str) -> Floats:
        by_name = (
            given if isinstance(given, Mapping | pd.Series) else dict.fromkeys(self.names, given)
        )
        if absent := [name for name in self.names if name not in by_name]:
            raise ArgumentError(f"{argument} has no value for {absent[0]!r}")
        values = np.array([by_name[name] for name in self.names])
        if values.dtype.kind not in "iuf" or values.ndim != 1 or not np.isfinite(values).all():
            raise ArgumentError(f"{argument} must be a finite number for each term; got {given!r}")
        return values.astype(float)

    def _heading(self) -> str:
        return f"{len(self):,} replicates"

    def _table(self) -> pd.DataFrame:
        shown = self.performance(0.0)[["replicates", "failed", "mean", "sd", "model_se"]]
        return shown.reset_index()

    def _notes(self) -> Sequence[str]:
        return self.failure_notes()


class Tally:
    """Replicates so far, in order."""

    def __init__(self, start: Replicates | None = None) -> None:
        self.names = list(start.names) if start else []
        self.rows: list[Floats] = list(start.values) if start else []
        self.failures = list(start.failures) if start else []
        self.warnings = Counter(dict(start.warnings) if start else {})

    def add(self, attempt: Attempt) -> None:
        self.names += [name for name in attempt.terms if name not in self.names]
        self.failures += [Failure(len(self.rows), *item) for item in attempt.failures.items()]
        self.warnings.update(attempt.warnings)
        self.rows.append(np.array([attempt.terms.get(name) or _NO_TERM for name in self.names]))

    def result(self) -> Replicates:
        values = np.full((len(self.rows), len(self.names), len(FIELDS)), np.nan)
        for target, row in zip(values, self.rows, strict=True):
            if len(row):
                target[: len(row)] = row
        explained = {(failure.replicate, failure.term) for failure in self.failures}
        absent = [
            Failure(replicate, self.names[at], "the replicate has no such term")
            for replicate, at in np.argwhere(np.isnan(values[..., 0])).tolist()
            if explained.isdisjoint([(replicate, EVERY_TERM), (replicate, self.names[at])])
        ]
        failures = tuple(sorted(self.failures + absent))
        return Replicates(tuple(self.names), frozen(values), failures, tuple(self.warnings.items()))


_NO_TERM = (np.nan,) * len(FIELDS)


def _shorten(lines: list[str], kind: str) -> list[str]:
    hidden = len(lines) - _SHOWN_REASONS
    return lines if hidden <= 0 else [*lines[:_SHOWN_REASONS], f"and {hidden} other {kind} texts"]


def _mean(values: Floats) -> tuple[float, float]:
    """A mean and its Monte Carlo SE."""
    count = len(values)
    mean = values.mean() if count else np.nan
    return mean, values.std(ddof=1) / np.sqrt(count) if count > 1 else np.nan


def _accuracy(estimates: Floats, truth: float) -> dict[str, float]:
    count = len(estimates)
    mean, mcse = _mean(estimates)
    sd = mcse * np.sqrt(count)
    squared_errors = (estimates - truth) ** 2
    mse, mse_mcse = _mean(squared_errors)
    return {
        "mean": mean,
        "mean_mcse": mcse,
        "bias": mean - truth,
        "bias_mcse": mcse,
        "sd": sd,
        "sd_mcse": sd / np.sqrt(2 * (count - 1)) if count > 1 else np.nan,
        "mse": mse,
        "mse_mcse": mse_mcse,
        **_root_mean("rmse", squared_errors),
    }


def _root_mean(name: str, squares: Floats) -> dict[str, float]:
    mean, mcse = _mean(squares)
    root = np.sqrt(mean)
    return {name: root, f"{name}_mcse": mcse / (2 * root) if root else mcse}


def _share(name: str, happened: np.ndarray) -> dict[str, float]:
    if not len(happened):
        return {name: np.nan, f"{name}_mcse": np.nan}
    share = happened.mean()
    return {name: share, f"{name}_mcse": np.sqrt(share * (1 - share) / len(happened))}
