"""The steps of TMLE, from checked data and settings to a result."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from pyimpl.errors import ConvergenceWarning, DataError, DataWarning
from pyimpl.estimates import Floats, frozen
from pyimpl.rng.stream import RStream
from pyimpl.targeted.fluctuation import (
    Arms,
    Outcome,
    arm_curves,
    contrast_curves,
    contrasts,
    target,
)
from pyimpl.targeted.inference import RATIOS, Resampler, Term, influence_by_unit, wald_estimates
from pyimpl.targeted.nuisance import InitialFits, fit_initial, refit_propensity
from pyimpl.targeted.options import Options
from pyimpl.targeted.result import TmleResult
from pyimpl.targeted.sample import Sample
from pyimpl.targeted.treated import OneStep, Population, populations

Subgroup = tuple[OneStep, Population]

_EVERYONE = slice(None)
_WORRYING_SHARE = 0.05


def estimate(sample: Sample, options: Options, stream: RStream, alpha_sig: float) -> TmleResult:
    """Fit, target, and draw inference from the influence curves."""
    binary = options.family == "binomial"
    if options.logistic:
        outcome = Outcome.on_unit_interval(sample, options.qbounds, options.alpha)
    else:
        outcome = Outcome.as_measured(sample, options.qbounds, options.family)
    fits = fit_initial(sample, outcome, options, stream)
    groups, seen = _groups(sample)
    chances = fits.group_probabilities()
    shown = _EVERYONE if sample.has_two_arms else slice(1, 2)
    _check_positivity(groups[shown], chances[shown], options.gbound[0])
    # With one arm nobody is a control, and any positive chance will do.
    by_arm = chances if sample.has_two_arms else chances[[1, 1]]
    low, high = options.gbound
    bounded = by_arm if low <= by_arm.min() and by_arm.max() <= high else np.clip(by_arm, low, high)
    eta = outcome.link(fits.q.predictions.T)

    terms: dict[str, Term] = {}
    targeted = []
    for level in range(len(seen) // 2):
        pair = slice(2 * level, 2 * level + 2)
        arms = Arms(eta[pair], by_arm[pair], bounded[pair], seen[pair])
        # The scale of the weights moves only the start of the iteration; this is R's.
        gwt = options.target_gwt * (1.0 if sample.z is None else 2 * arms.seen.mean())
        fit = target(outcome, arms, sample.weights, gwt, options.like_r)
        targeted.append(fit)
        stretched = options.adjust_for_bound and bool((fit.stretch != 1).any())
        of_arms = arm_curves(outcome, arms, fit, sample.weights, stretched)
        curves = contrast_curves(
            of_arms, fit.means, binary, sample.weights if options.like_r else None
        )
        for name, value in contrasts(fit.means, binary).items():
            if sample.has_two_arms or name == "EY1":
                label = name if sample.z is None else f"{name}, z = {level}"
                terms[label] = Term(name, value, curves[name], stretched=stretched)

    subgroups = {}
    if options.evalatt and sample.has_two_arms and sample.z is None:
        subgroups = _subgroups(sample, outcome, fits, options, stream)
        terms |= {name: _subgroup_term(name, subgroup) for name, subgroup in subgroups.items()}
        terms = dict(sorted(terms.items(), key=lambda item: item[0] in RATIOS))

    influence = [influence_by_unit(term, sample, options.like_r) for term in terms.values()]
    estimates = wald_estimates(terms, influence, binary)
    replicates = None
    if options.b > 1:
        draws = _bootstrap(sample, outcome, arms, subgroups, options, stream)
        rows = [[draw[name] for name in terms] for draw in draws]
        replicates = frozen(np.vstack([rows, estimates.estimate]))
    qstar = fit.qstar if sample.z is None else np.concatenate([fit.qstar for fit in targeted])
    return TmleResult(
        estimates=estimates,
        alpha_sig=alpha_sig,
        n_missing=int(len(sample) - sample.delta.sum()),
        groups=groups[shown],
        qinit=replace(fits.q, predictions=outcome.original(fits.q.predictions)[:, shown]),
        g=fits.g,
        g_z=fits.g_z,
        g_delta=replace(fits.g_delta, predictions=fits.g_delta.predictions[:, shown]),
        qstar=_sealed(qstar[shown].T),
        epsilon=frozen(np.concatenate([fit.epsilon for fit in targeted])[shown]),
        g_total=_sealed(chances[shown].T),
        seen=_sealed(seen[shown].T),
        gbound=options.gbound,
        adjusted_for_bound=any(term.stretched for term in terms.values()),
        w_retained=tuple(np.array(sample.names)[fits.retained].tolist()),
        replicates=replicates,
        _influence=influence,
        _ids=sample.ids,
    )


def _groups(sample: Sample) -> tuple[tuple[str, ...], Floats]:
    """The groups' names, and for each a row that is 1 for its members with an outcome."""
    names, seen = ("a = 0", "a = 1"), np.empty((2, len(sample)))
    np.subtract(sample.delta, np.multiply(sample.a, sample.delta, out=seen[1]), out=seen[0])
    if sample.z is None:
        return names, seen
    crossed = tuple(f"{name}, z = {level}" for level in (0, 1) for name in names)
    return crossed, np.concatenate([seen * (1 - sample.z), seen * sample.z])


def _check_positivity(groups: tuple[str, ...], chances: Floats, bound: float) -> None:
    for group, chance in zip(groups, chances, strict=True):
        if bound == 0 and not chance.all():
            raise DataError(
                f"some subjects have no chance of being seen with {group}; raise gbound"
            )
        if (share := np.count_nonzero(chance < bound) / len(chance)) > _WORRYING_SHARE:
            message = (
                f"positivity is doubtful: for {share:.0%} of subjects, the chance of being seen "
                f"with {group} is below gbound, {bound:.3g}; see .positivity() and .plot()"
            )
            warnings.warn(message, DataWarning, 4)


def _subgroups(
    sample: Sample, outcome: Outcome, fits: InitialFits, options: Options, stream: RStream
) -> dict[str, Subgroup]:
    """The one-step path tilts logits, so a linear analysis moves to the unit interval for it."""
    q = fits.q.predictions.T
    if not options.logistic and options.like_r:
        # R reads predictions on the link's scale as if they were logits.
        q = special.expit(outcome.link(q))
    elif not options.logistic:
        outcome = Outcome.on_unit_interval(sample, options.qbounds, options.alpha)
        q = np.clip(outcome.working(q), *outcome.limits)
    one_step = OneStep(
        sample,
        outcome,
        q,
        fits.g_delta.predictions.T,
        options.floor,
        options.adjust_for_bound,
        options.like_r,
    )
    refit = partial(refit_propensity, sample, fits, options, stream)
    found = populations(sample, fits.g.predictions[:, 0], refit, options.like_r)
    return {name: (one_step, population) for name, population in found.items()}


def _subgroup_term(name: str, subgroup: Subgroup) -> Term:
    one_step, population = subgroup
    effect = one_step.effect(population, population.rows)
    if not effect.converged:
        warnings.warn(f"the one-step path for {name} did not converge", ConvergenceWarning, 4)
    return Term(name, effect.estimate, effect.curve, population.rows, effect.stretched)


def _bootstrap(
    sample: Sample,
    outcome: Outcome,
    arms: Arms,
    subgroups: Mapping[str, Subgroup],
    options: Options,
    stream: RStream,
) -> Iterator[dict[str, float]]:
    """Repeat the targeting, but not the initial fits, on resampled clusters."""
    whole = Resampler(sample, _EVERYONE)
    parts = {name: Resampler(sample, group.rows) for name, (_, group) in subgroups.items()}
    for _ in range(options.b - 1):
        rows = whole.draw(stream)
        weights = sample.weights[rows] / sample.weights[rows].mean()
        resampled = replace(outcome, y=outcome.y[rows])
        fit = target(resampled, arms.take(rows), weights, options.target_gwt, options.like_r)
        values = contrasts(fit.means, options.family == "binomial")
        for name, (one_step, population) in subgroups.items():
            values[name] = one_step.effect(population, parts[name].draw(stream)).estimate
        yield values


def _sealed(array: Floats) -> Floats:
    array.flags.writeable = False
    return array
