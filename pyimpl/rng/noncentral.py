"""Noncentral chi-squared draws, as a Poisson mixture of central ones."""

from __future__ import annotations

from pyimpl.compiled import kernel
from pyimpl.rng.gamma import Floats, gamma
from pyimpl.rng.poisson import poisson
from pyimpl.rng.twister import Words


@kernel(allocates=False)
def fill_chi_squared(state: Words, df: Floats, ncp: Floats, out: Floats) -> None:
    """``rchisq(len(out), df, ncp)``: chi-squared on 2 K + df, for K Poisson with mean ncp / 2."""
    for i in range(len(out)):
        mixed = gamma(state, float(poisson(state, ncp[i] / 2)), 2.0)
        out[i] = mixed + gamma(state, df[i] / 2, 2.0)
