"""The nonparametric bootstrap, of rows or of whole clusters, on R's stream."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyimpl.design import checks, frames
from pyimpl.design.tables import table
from pyimpl.errors import DataError, DataWarning, FitError
from pyimpl.estimates import Estimates, Floats, Inferential
from pyimpl.resampling.attempts import as_estimates
from pyimpl.resampling.montecarlo import monte_carlo
from pyimpl.resampling.replicates import Replicates
from pyimpl.rng.stream import RStream, Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Inferential):
    """The original sample's estimates, with the covariance of the resamples' estimates.

    Each variance uses the resamples in which its term succeeded, and each covariance those in
    which both did. ``clusters`` counts the clusters, if those were resampled; intervals then use
    t with one degree of freedom fewer.
    """

    estimates: Estimates
    replicates: Replicates
    clusters: int | None

    def draws(self, names: Sequence[str] | None = None) -> Floats:
        """Resamples by terms, with ratios as logs and NaN for failures."""
        return _draws(self.replicates, self.estimates.names if names is None else names)

    def percentile(self, level: float = 0.95) -> pd.DataFrame:
        """Percentile intervals, from R's default ``quantile``."""
        tail = (1 - checks.probability(level, "level")) / 2
        draws, found = self.draws(), self.estimates
        with warnings.catch_warnings(action="ignore"):  # An aliased term has no draws.
            quantile = np.nanquantile if np.isnan(draws).any() else np.quantile
            low, high = quantile(draws, [tail, 1 - tail], axis=0)
        values = {"estimate": found.estimate, "conf_low": low, "conf_high": high}
        return table({"term": found.names} | {k: found.reported(v) for k, v in values.items()})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The distribution of the resamples' estimates, with a dash at the original one."""
        from pyimpl.plots.replicates import distribution_plot

        reported = self.estimates.reported
        draws = np.array([reported(row) for row in self.draws()])
        return distribution_plot(
            self.estimates.names, draws, reported(self.estimates.estimate), ax=ax
        )

    def _heading(self) -> str:
        units = "rows" if self.clusters is None else f"{self.clusters:,} clusters"
        return f"Bootstrap of {units}, {len(self.replicates):,} resamples"

    def _notes(self) -> Sequence[str]:
        return self.replicates.failure_notes()


def bootstrap(
    statistic: Callable[[pd.DataFrame], Any],
    data: Any,
    *,
    replicates: int = 500,
    cluster: Any = None,
    seed: Seed = None,
    jobs: int = 1,
    checkpoint: Path | str | None = None,
    progress: bool = False,
) -> Bootstrap:
    """Resample rows, or whole clusters, and repeat ``statistic`` on each resample.

    The resamples are those of R's ``replicate(B, statistic(data[sample(n, replace = TRUE), ]))``.
    Clusters are numbered as they first appear, and one drawn twice keeps its label in both
    copies. ``statistic`` returns what ``monte_carlo`` takes, and the other options are its.

    >>> data = pd.DataFrame({"x": np.arange(100.0)})
    >>> result = bootstrap(lambda rows: {"mean": rows["x"].mean()}, data, seed=1)
    >>> result.estimates.std_error.round().item()
    3.0
    """
    frame = frames.as_frame(data)
    values = (
        []
        if checkpoint is None
        else [pd.util.hash_pandas_object(frame, index=False, categorize=False)]
    )
    return bootstrap_rows(
        partial(_on_frame, statistic, frame),
        len(frame),
        replicates=replicates,
        clusters=None if cluster is None else frames.group_codes(cluster, "cluster", frame)[0],
        data=values,
        seed=seed,
        jobs=jobs,
        checkpoint=checkpoint,
        progress=progress,
    )


def bootstrap_rows(
    statistic: Callable[[Rows], Any],
    n: int,
    *,
    replicates: int = 500,
    clusters: Rows | None = None,
    original: Estimates | None = None,
    data: Sequence[Any] = (),
    label: str = "Bootstrap",
    **options: Any,
) -> Bootstrap:
    """``bootstrap`` for a statistic of row positions. ``clusters`` holds codes from 0, all used.

    ``original`` spares the call on the original sample. ``data`` lists the numeric arrays that
    the statistic reads, to tie a checkpoint to them. ``options`` go to ``monte_carlo``.
    """
    replicates = checks.count(replicates, "replicates", minimum=2)
    units = n if clusters is None else int(clusters.max()) + 1
    if units < 2:
        raise DataError(f"a bootstrap needs 2 or more {'rows' if clusters is None else 'clusters'}")
    found = as_estimates(statistic(np.arange(n))) if original is None else original
    analyse = statistic if clusters is None else _OfClusters(statistic, clusters)
    if options.get("checkpoint") is not None:
        # The engine redoes one resample on resuming, but that misses a third of the rows.
        options["depends_on"] = _checksum([*data, [n] if clusters is None else clusters])
    run = monte_carlo(analyse, replicates, draw=partial(_pick, units), label=label, **options)
    draws = _draws(run, found.names)
    successes = np.isfinite(draws).sum(axis=0)
    if ((successes < 2) & np.isfinite(found.estimate)).any():
        raise FitError("too few resamples succeeded. " + ". ".join(run.failure_notes()))
    if run.failures:
        message = "the bootstrap leaves out failed resamples. " + run.failure_notes()[0]
        warnings.warn(message, DataWarning, stacklevel=3)
    estimates = Estimates(
        found.names,
        found.estimate,
        pd.DataFrame(draws).cov() if run.failures else np.atleast_2d(np.cov(draws.T)),
        df=np.inf if clusters is None else units - 1,
        scale=found.scale,
        bounds=found.bounds,
    )
    return Bootstrap(estimates, run, None if clusters is None else units)


def _checksum(arrays: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()


def _draws(run: Replicates, names: Sequence[str]) -> Floats:
    """A term that no resample has is all NaN."""
    places = {name: at for at, name in enumerate(run.names)}
    padded = np.column_stack([run.working, np.full(len(run), np.nan)])
    return padded[:, [places.get(name, -1) for name in names]]


def _pick(units: int, stream: RStream) -> Rows:
    return stream.sample_indices(units, replace=True)


def _on_frame(statistic: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, rows: Rows) -> Any:
    resample = frame.take(rows)
    resample.index = pd.RangeIndex(len(rows))
    return statistic(resample)


class _OfClusters:
    """Turns a statistic of rows into one of picked clusters."""

    def __init__(self, statistic: Callable[[Rows], Any], codes: Rows) -> None:
        self.statistic = statistic
        self.order = np.argsort(codes, kind="stable")
        self.sizes = np.bincount(codes)
        self.ends = np.cumsum(self.sizes)

    def __call__(self, picked: Rows) -> Any:
        sizes = self.sizes[picked]
        ends = np.cumsum(sizes)
        places = np.arange(ends[-1]) + np.repeat(self.ends[picked] - ends, sizes)
        return self.statistic(self.order[places])
