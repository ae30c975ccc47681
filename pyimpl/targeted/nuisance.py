"""TMLE's initial fits. They run in R's order, which is the order of their random draws."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyimpl.design.frames import Integers
from pyimpl.errors import FitError, UnsupportedError
from pyimpl.estimates import Floats
from pyimpl.learners.interface import Training
from pyimpl.learners.super_learner_library import Mask, correlations
from pyimpl.rng.stream import RStream
from pyimpl.targeted.fluctuation import Outcome
from pyimpl.targeted.options import Options
from pyimpl.targeted.regression import NuisanceFit, Regression
from pyimpl.targeted.sample import Sample

_ARMS = ({"A": 0.0}, {"A": 1.0})


@dataclass(frozen=True, eq=False)
class InitialFits:
    """The fits, with ``q`` bounded and on the working scale.

    A column of predictions stands for a group: A = 0 and A = 1, at Z = 0 and then at Z = 1.
    """

    q: NuisanceFit
    g: NuisanceFit
    g_z: NuisanceFit | None
    g_delta: NuisanceFit
    retained: Integers | slice

    def group_probabilities(self) -> Floats:
        """The chance of falling in each group and being observed: one row a group."""
        treated = self.g.predictions[:, 0]
        chances = np.array([treated, treated])
        np.subtract(1, treated, out=chances[0])
        if self.g_z is not None:
            high = self.g_z.predictions.T
            chances = np.concatenate([chances * (1 - high), chances * high])
        return np.multiply(chances, self.g_delta.predictions.T, out=chances)


def fit_initial(sample: Sample, outcome: Outcome, options: Options, stream: RStream) -> InitialFits:
    """Fit the outcome, screen the covariates, then fit treatment, intermediate and missingness."""
    like_r, everyone = options.like_r, slice(None)
    # Without an intermediate variable R still hands the learners a constant Z, and a forest
    # counts it among the columns to draw from.
    leading = {
        "Z": np.broadcast_to(1.0, len(sample)) if sample.z is None else sample.z,
        "A": sample.a,
    }
    groups = _ARMS if sample.z is None else [{"Z": z, **arm} for z in (0, 1) for arm in _ARMS]

    model = options.q
    if model.given is not None:
        model = replace(model, given=outcome.working(model.given))
    observed = None if sample.is_complete else sample.delta == 1
    q = Regression(sample, "Y", outcome.y, options.family, leading, everyone, groups, observed).fit(
        model, stream, like_r
    )
    q = replace(q, predictions=np.clip(q.predictions, *outcome.limits))

    retained = _prescreen(sample, outcome, options, stream)
    g = NuisanceFit("one arm", np.broadcast_to(1.0, (len(sample), 1)))
    if sample.has_two_arms or options.g.given is not None:
        regression = Regression(sample, "A", sample.a, "binomial", {}, retained, [{}])
        g = regression.fit(options.g, stream, like_r)
    g_z = None
    if sample.z is not None and options.g_z is not None:
        regression = Regression(sample, "Z", sample.z, "binomial", {"A": sample.a}, retained, _ARMS)
        g_z = regression.fit(options.g_z, stream, like_r)
    g_delta = NuisanceFit("no missing outcomes", np.broadcast_to(1.0, (len(sample), len(groups))))
    if not sample.is_complete or options.g_delta.given is not None:
        regression = Regression(
            sample, "Delta", sample.delta, "binomial", leading, retained, groups
        )
        g_delta = regression.fit(options.g_delta, stream, like_r)
    return InitialFits(q, g, g_z, g_delta, retained)


def refit_propensity(
    sample: Sample, fits: InitialFits, options: Options, stream: RStream, rows: Mask
) -> Floats:
    """The propensity, trained again on some rows with the first fit as one more covariate."""
    first = {"g.g1W": fits.g.predictions[:, 0]}
    regression = Regression(sample, "A", sample.a, "binomial", first, fits.retained, [{}], rows)
    return regression.fit(replace(options.g, given=None), stream, options.like_r).predictions[:, 0]


def _prescreen(
    sample: Sample, outcome: Outcome, options: Options, stream: RStream
) -> Integers | slice:
    """The covariates that a lasso of the outcome keeps, then those least tied to the treatment."""
    formulas = [model.formula for model in (options.g, options.g_z, options.g_delta) if model]
    if not options.prescreen or any(formulas) or len(sample.names) <= options.min_retain:
        return slice(None)
    if options.family == "poisson":
        raise UnsupportedError("a poisson outcome cannot be prescreened; pass prescreenw_g=False")
    from pyimpl.learners.lasso import cross_validated_lasso

    training = Training(sample.w, outcome.y, sample.weights, options.family)  # type: ignore[arg-type]
    try:
        lasso = cross_validated_lasso(training.rows(sample.delta == 1), stream)
    except FitError as error:
        raise FitError(f"prescreening failed, and prescreenw_g=False skips it: {error}") from None
    kept = np.flatnonzero(lasso.coefficients)
    weakest = np.argsort(np.abs(correlations(sample.w, sample.contrast)), kind="stable")
    added = weakest[~np.isin(weakest, kept)][: max(options.min_retain - len(kept), 0)]
    return np.concatenate([kept, added])
