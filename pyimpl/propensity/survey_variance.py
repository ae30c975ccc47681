"""The covariance of a weighted fit, from the sampling design or from replicate weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError, DataError, FitError
from pyimpl.estimates import Floats
from pyimpl.models.fits import GlmFit
from pyimpl.models.irls import CONVERGED, fit_arrays
from pyimpl.models.sandwich import cluster_totals, outer_sum
from pyimpl.propensity.sorting import Integers


@dataclass(frozen=True, eq=False)
class Strata:
    """Each row's stratum; and each stratum's number of sampled units and unsampled share."""

    codes: Integers
    sampled: Floats
    unsampled: Floats

    def covariance(self, totals: Floats, of_unit: Integers) -> Floats:
        """Σ (1 − f) n / (n − 1) times each stratum's centred outer sum of its units' ``totals``.

        ``of_unit`` gives their strata. A sampled unit that is not among them has a total of zero.
        """
        factor = self.unsampled * self.sampled / np.maximum(self.sampled - 1, 1)
        means = cluster_totals(totals, of_unit)
        met = slice(means.shape[1])
        means /= self.sampled[met]
        absent = self.sampled[met] - np.bincount(of_unit)
        centred = (totals - means[:, of_unit]) * np.sqrt(factor[of_unit])
        return outer_sum(centred) + outer_sum(means * np.sqrt(factor[met] * absent))


def read_strata(frame: pd.DataFrame, units: Integers | None, strata: Any, fpc: Any) -> Strata:
    """``fpc`` is the stratum's population of units or, if never above 1, its sampled share."""
    rows = len(frame)
    codes = (
        np.zeros(rows, np.int64)
        if strata is None
        else frames.group_codes(strata, "strata", frame)[0]
    )
    of_unit = codes if units is None else _shared(codes, units, "a cluster lies in several strata")
    sampled = np.bincount(of_unit).astype(float)
    share = np.zeros(len(sampled))
    if fpc is not None:
        given = _shared(frames.weights(fpc, "fpc", frame), codes, "fpc varies within a stratum")
        if given.max() > 1 and (given < sampled).any():
            raise DataError("fpc gives a stratum fewer units than were sampled from it")
        share = sampled / given if given.max() > 1 else given
    if ((sampled == 1) & (share < 1)).any():
        raise DataError("a stratum has one sampled unit, so its variance is unknown; merge strata")
    return Strata(codes, sampled, 1 - share)


def _shared(values: Any, groups: Integers, fault: str) -> Any:
    """The one value that each group has."""
    by_group = np.empty(groups.max() + 1, values.dtype)
    by_group[groups] = values
    if (by_group[groups] != values).any():
        raise DataError(fault)
    return by_group


def read_replicates(frame: pd.DataFrame, repweights: Any) -> Floats:
    """One row for each replicate, from columns' names or from a matrix with a column for each."""
    if isinstance(repweights, pd.DataFrame):
        columns = [column for _, column in repweights.items()]
    elif len(checks.shape(repweights, "repweights")) == 2:
        columns = list(np.asarray(repweights).T)
    elif np.ndim(repweights) == 1 and all(isinstance(name, str) for name in repweights):
        columns = list(repweights)
    else:
        raise ArgumentError("repweights must be a list of columns' names, or a matrix")
    if len(columns) < 2:
        raise ArgumentError("repweights needs at least two replicates")
    return np.array([frames.weights(column, "repweights", frame) for column in columns])


def replicate_covariance(
    model: GlmFit, replicates: Floats, scale: Any, rscales: Any, mse: bool
) -> Floats:
    """scale Σ rscales (b − centre)(b − centre)′, over refits with each replicate's weights."""
    if scale is None:
        raise ArgumentError("repweights needs scale: for a jackknife of R replicates, (R - 1) / R")
    each = np.ones(len(replicates)) if rscales is None else frames.weights(rscales, "rscales")
    if len(each) != len(replicates):
        raise ArgumentError(f"rscales needs one value for each of {len(replicates)} replicates")
    if model.aliased.any():
        raise DataError("replicate weights need a model without aliased terms")
    full, refits = model.estimates.estimate, []
    for number, weights in enumerate(replicates[:, model.design.rows]):
        prior = weights * (1 if model.trials is None else model.trials)
        fit = fit_arrays(
            model.design.x.T, model.y, family=model.family.code, link=model.family.link_code,
            weights=prior / (prior.sum() or 1), offset=model.offset, start=full,
        )  # fmt: skip
        if fit.status != CONVERGED or fit.rank < model.rank:
            raise FitError(f"replicate {number} does not determine every coefficient")
        refits.append(fit.coefficients)
    estimates = np.array(refits)
    centre = full if checks.flag(mse, "mse") else estimates[each > 0].mean(axis=0)
    return checks.positive(scale, "scale") * outer_sum((estimates - centre).T * np.sqrt(each))
