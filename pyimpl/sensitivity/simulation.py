"""The L-table as published: a simulated grid, a window on it, an interpolation and a frame."""

from __future__ import annotations

import itertools
import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError, LimitError
from pyimpl.estimates import Floats
from pyimpl.rng.stream import Seed, as_stream
from pyimpl.sensitivity.bivariate import biserial_factor
from pyimpl.sensitivity.correlation import MAXCOR
from pyimpl.sensitivity.samples import fit_samples

_MOST_STEPS = 50
# LAPACK's eigenvectors change sign with the processor, and the draws with them. So each is turned
# towards this direction, to which no matrix of round numbers has one at right angles.
_TOWARDS = np.sqrt([1, 2, 5])


@dataclass(frozen=True)
class LTableGrid:
    """The settings of the published procedure, with the paper's defaults.

    Each latent correlation runs ``span`` either side of its centre by ``step``; ``rho_yt`` is by
    default the observed effect's. Each matrix gives ``replicates`` samples of ``n``. Those whose
    mean crude odds ratio is within ``window`` of the observed one are interpolated on ``nodes``
    by ``nodes`` points.
    """

    _: KW_ONLY
    rho_tu: float
    rho_yu: float
    rho_yt: float | None = None
    span: float = 0.3
    step: float = 0.05
    replicates: int = 100
    n: int = 1000
    window: float = 0.1
    nodes: int = 40

    def __post_init__(self) -> None:
        for name in ("rho_tu", "rho_yu", *(["rho_yt"] if self.rho_yt is not None else [])):
            checks.number(getattr(self, name), name, low=-1, high=1)
        for name in ("span", "step", "window"):
            checks.positive(getattr(self, name), name)
        for name, least, most in ("replicates", 1, 1e7), ("n", 10, 1e8), ("nodes", 2, 2000):
            vars(self)[name] = checks.count(getattr(self, name), name, minimum=least, maximum=most)
        if self.span / self.step > _MOST_STEPS:
            raise LimitError(
                f"span may hold at most {_MOST_STEPS} steps; got {self.span / self.step:g}"
            )


def simulate_grid(
    grid: LTableGrid, rho_yt: float, p_treatment: float, p_outcome: float, seed: Seed
) -> pd.DataFrame:
    """One row of means for each positive-definite matrix, in the order of R's ``expand.grid``."""
    state = as_stream(seed).state
    steps = math.floor(grid.span / grid.step + 1e-10)
    offsets = grid.step * np.arange(-steps, steps + 1)
    cut_y, cut_t = special.ndtri([1 - p_outcome, 1 - p_treatment])
    fits, rows = np.empty((grid.replicates, 6)), []
    for tu, yu, yt in itertools.product(
        grid.rho_tu + offsets, grid.rho_yu + offsets, rho_yt + offsets
    ):
        sizes, directions = np.linalg.eigh([[1, yt, yu], [yt, 1, tu], [yu, tu, 1]])
        if sizes[0] > 1e-8:
            root = np.ascontiguousarray(
                (directions * np.sign(_TOWARDS @ directions) * np.sqrt(sizes))[:, ::-1]
            )
            fit_samples(state, root, cut_y, cut_t, grid.n, fits)
            if not ((fits[:, 4:] > 0) & (fits[:, 4:] < 1)).all():
                raise DataError(
                    f"a sample of {grid.n} has one arm or one outcome only; raise the grid's n"
                )
            biserial = np.clip(fits[:, 2:4] * biserial_factor(fits[:, 4:]), -MAXCOR, MAXCOR)
            rows.append([yt, yu, tu, *fits[:, :4].mean(axis=0), *biserial.mean(axis=0)])
    if not rows:
        raise ArgumentError("no correlation matrix on the grid is positive definite")
    labels = [f"{kind} {pair}" for kind in ("point-biserial", "biserial") for pair in ("tu", "yu")]
    return pd.DataFrame(rows, columns=["rho_yt", "rho_yu", "rho_tu", "crude", "adjusted", *labels])


@dataclass(frozen=True)
class InterpolatedSurface:
    """``values[i, j]`` is the adjusted odds ratio at ``rho_yu[i]`` and ``rho_tu[j]``."""

    rho_tu: Floats
    rho_yu: Floats
    values: Floats

    @staticmethod
    def around(
        odds_ratio: float, simulated: pd.DataFrame, grid: LTableGrid, labels: str
    ) -> InterpolatedSurface:
        from scipy.interpolate import LinearNDInterpolator

        kept = simulated[abs(simulated["crude"] - odds_ratio) <= grid.window]
        if len(kept) < 4:
            raise DataError(
                f"{len(kept)} simulated crude odds ratios are within {grid.window:g} of "
                f"{odds_ratio:g}; widen the grid's window or span"
            )
        points = kept[[f"{labels} tu", f"{labels} yu"]].to_numpy()
        rho_tu, rho_yu = (np.linspace(axis.min(), axis.max(), grid.nodes) for axis in points.T)
        surface = LinearNDInterpolator(points, kept["adjusted"].to_numpy())
        return InterpolatedSurface(rho_tu, rho_yu, surface(*np.meshgrid(rho_tu, rho_yu)))

    def __call__(self, rho_tu: float, rho_yu: float) -> float:
        """The mean of the four cells that frame a look-up; NaN outside the simulated region."""
        column, row = (
            np.searchsorted(self.rho_tu, rho_tu, "right"),
            np.searchsorted(self.rho_yu, rho_yu, "right"),
        )
        if not (0 < column < len(self.rho_tu) and 0 < row < len(self.rho_yu)):
            return math.nan
        return float(self.values[row - 1 : row + 1, column - 1 : column + 1].mean())
