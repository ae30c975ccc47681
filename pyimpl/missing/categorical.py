"""Imputation of categories: ``logreg``, ``polyreg`` and ``polr``.

Each model is kept from perfect prediction by light pseudo-observations, after White, Daniel and
Royston (2010), "Avoiding bias due to perfect prediction in multiple imputation of incomplete
categorical variables".
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyimpl.errors import FitError
from pyimpl.estimates import Floats
from pyimpl.missing.loops import describe
from pyimpl.missing.task import Task, draw_noise
from pyimpl.models.bfgs import minimize_bfgs
from pyimpl.models.irls import fit_arrays
from pyimpl.models.multinomial import Multinomial, class_counts, class_probabilities
from pyimpl.models.polr import fit_proportional_odds

Codes = NDArray[np.int64]

# A predictor's units are awkward if its SD is this many times smaller than 1 or than its mean.
_AWKWARD = 30.0
# In log-likelihood. Sampling error alone is worth about 0.5 for each coefficient.
_NEGLIGIBLE_LOSS = 0.1


class _Sample(NamedTuple):
    """What a model is fitted to. ``classes`` lists the codes in the order that the model uses."""

    xt: Floats
    codes: Codes
    weights: Floats
    classes: Codes


class _Prediction(NamedTuple):
    """Cumulative probabilities for all ``classes`` but the last, and how well the model fits."""

    cumulative: Floats
    classes: Codes
    loss: float
    converged: bool


def impute_logreg(task: Task) -> Floats:
    """A Bernoulli draw, from coefficients drawn around those of a logistic regression."""
    sample = _augmented(task)
    fit = fit_arrays(sample.xt, sample.codes == sample.classes[1], weights=sample.weights)
    if fit.rank < len(sample.xt):
        raise FitError("the logistic regression is singular")
    drawn = fit.coefficients + draw_noise(fit.root, task.stream)
    chance = special.expit(drawn @ task.wanted)
    return np.where(task.stream.runif(len(chance)) <= chance, *sample.classes[::-1].astype(float))


def impute_polyreg(task: Task) -> Floats:
    """A draw from the probabilities of a multinomial logistic regression."""
    return _draw_class(task, _multinomial)


def impute_polr(task: Task) -> Floats:
    """A draw from a proportional-odds model, or from the multinomial one where that fails."""
    return _draw_class(task, _proportional_odds)


def _draw_class(task: Task, model: Callable[[_Sample, Floats], _Prediction]) -> Floats:
    sample = _augmented(task)
    found = model(sample, task.wanted)
    mean, sd = describe(sample.xt, np.arange(len(sample.xt)))[:2]
    mean[0], sd[0] = 0.0, 1.0
    is_awkward = ((sd < 1 / _AWKWARD) | (np.abs(mean) > _AWKWARD * sd)).any()
    if (is_awkward or not found.converged) and not task.like_r:
        # R's optimiser can stop far short in such units. Its answer stands unless it has.
        xt, wanted = ((each - mean[:, None]) / sd[:, None] for each in (sample.xt, task.wanted))
        standardised = model(sample._replace(xt=xt), wanted)
        if standardised.loss < found.loss - _NEGLIGIBLE_LOSS:
            found = standardised
    passed = task.stream.runif(task.wanted.shape[1]) > found.cumulative
    return found.classes[passed.sum(axis=0)].astype(np.float64)


def _proportional_odds(sample: _Sample, wanted: Floats) -> _Prediction:
    try:
        fit = fit_proportional_odds(sample.xt, sample.codes, len(sample.classes), sample.weights)
    except FitError:
        return _multinomial(sample, wanted)
    return _Prediction(fit.cumulative(wanted), sample.classes, fit.deviance / 2, fit.converged)


def _multinomial(sample: _Sample, wanted: Floats) -> _Prediction:
    counts = class_counts(sample.codes, sample.classes.max() + 1, sample.weights)
    classes = sample.classes[counts.sum(axis=0)[sample.classes] > 0]
    if len(classes) == 1:
        return _Prediction(np.ones((1, wanted.shape[1])), classes, 0.0, True)
    likelihood = Multinomial(sample.xt.T, counts[:, classes])
    found = minimize_bfgs(likelihood.nnet_loss, np.zeros(likelihood.size), reltol=1e-8, abstol=1e-4)
    cumulative = class_probabilities(found.parameters, wanted.T).T[:-1].cumsum(axis=0)
    return _Prediction(cumulative, classes, found.value, found.converged)


def _augmented(task: Task) -> _Sample:
    """For each predictor and class, two rows at the means with that predictor half an SD off.

    Together they weigh as much as one row for each coefficient. R adds none where there is no
    predictor, or only one row without an observed value.
    """
    variable, width = task.variable, len(task.rows) - 1
    codes, ones = task.y.astype(np.int64), np.ones(len(task.y))
    classes = np.arange(max(variable.classes, 2))
    if width == 0 or len(variable.values) - len(codes) == 1:
        return _Sample(task.known, codes, ones, classes)

    present = np.array([code for code in classes if code in variable.values or code in task.latest])
    if variable.kind in ("factor", "text"):
        # R rebuilds an unordered factor from its labels here, which sorts them.
        classes = variable.collated[np.isin(variable.collated, present)]
    mean, sd, least, greatest = describe(task.design, task.rows[1:])
    high, low = np.minimum(mean + 0.5 * sd, greatest), np.maximum(mean - 0.5 * sd, least)
    rows = np.empty((width + 1, width, len(present), 2))
    rows[0], rows[1:] = 1.0, mean[:, None, None, None]
    rows[np.arange(1, width + 1), np.arange(width)] = np.column_stack([high, low])[:, None, :]
    added = rows[0].size
    return _Sample(
        np.concatenate([task.known, rows.reshape(width + 1, added)], axis=1),
        np.concatenate([codes, np.tile(present.repeat(2), width)]),
        np.concatenate([ones, np.full(added, (width + 1) / added)]),
        classes,
    )
