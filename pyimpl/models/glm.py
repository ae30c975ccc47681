"""Generalised linear and linear models from R's formulas."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyimpl.design import checks, frames
from pyimpl.design.matrix import Design
from pyimpl.design.subsets import design_of_subset
from pyimpl.errors import ConvergenceWarning, DataError, DataWarning, FitError, SeparationWarning
from pyimpl.estimates import Estimates, Floats, frozen
from pyimpl.models.families import Family, are_counts, are_whole, as_family, prepare_response
from pyimpl.models.fits import GlmFit, LmFit
from pyimpl.models.irls import CONVERGED, FAILED, NOT_CONVERGED, IrlsFit, fit_arrays
from pyimpl.models.links import (
    BINOMIAL,
    GAMMA,
    GAUSSIAN,
    IDENTITY,
    POISSON,
    fill_start,
    inverse_link,
)
from pyimpl.models.means import mean_slopes, means
from pyimpl.models.separation import unbounded_columns

Fit = TypeVar("Fit", bound=GlmFit)

# The epsilon at which the iteration drops aliased columns at lm's tolerance of 1e-7.
LM_EPSILON = 1e-4
_MOST_HALVED_STEPS = 200


def glm(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    start: ArrayLike | None = None,
    epsilon: float = 1e-8,
    maxit: int = 25,
    na_action: str = "omit",
    singular_ok: bool = True,
    like_r: bool = False,
    **others: Any,
) -> GlmFit:
    """Fit g(E y) = X b + offset by maximum likelihood; R's ``glm(formula, family, data)``.

    Each step solves (X'WX) b = X'Wz, with W = w g'(mu)^-2 / V(mu) and the working response z
    (McCullagh and Nelder, Generalized Linear Models). The start and stopping rule are R's.

    Args:
        family: gaussian, binomial, poisson, Gamma, inverse.gaussian, quasi, quasibinomial or
            quasipoisson; or R's call as text, such as ``"quasi(link = 'log', variance = 'mu^2')"``.
        link: identity, log, logit, probit, cloglog, inverse or 1/mu^2, in place of the default.
        subset: The rows to fit, as a mask or an R expression. Terms are evaluated on all rows.
        na_action: omit; fail; or exclude, which pads residuals and predictions with NaN.
        weights, offset: A column's name, or one value per row.
        start: One starting value for each column of the design.
        epsilon, maxit: Stop when the deviance changes by this share, or after so many steps.
        singular_ok: Leave aliased columns out; if false, refuse them.
        like_r: Keep R's result where its iteration runs away from the maximum.

    >>> from pyimpl.datasets import load
    >>> fit = glm("low ~ smoke + lwt", load("birthwt"), family="binomial")
    >>> fit.coefficients.round(4).tolist()
    [0.622, 0.6767, -0.0133]
    """
    checks.no_others("glm", others)
    chosen = as_family(family, link)
    design, asked = _design(formula, data, weights, offset, subset, na_action)
    fit: GlmFit = fit_design(
        design,
        family=chosen,
        weights=design.extras.get("weights"),
        offset=design.extras.get("offset"),
        offset_column=offset if isinstance(offset, str) else None,
        start=None if start is None else frames.numeric(start, "start"),
        epsilon=checks.positive(epsilon, "epsilon"),
        maxit=checks.count(maxit, "maxit"),
        like_r=checks.flag(like_r, "like_r"),
    )
    if chosen.fixed_dispersion and not _has_whole_counts(fit):
        warnings.warn(
            f"the counts are not whole numbers, so {chosen.name} standard errors may not apply; "
            f"consider quasi{chosen.name} or vcov_hc",
            DataWarning,
            stacklevel=2,
        )
    return _finished(fit, asked, singular_ok)


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    na_action: str = "omit",
    singular_ok: bool = True,
    **others: Any,
) -> LmFit:
    """Weighted least squares, b = (X'WX)^-1 X'W (y - offset); R's ``lm(formula, data)``.

    >>> from pyimpl.datasets import load
    >>> round(lm("breaks ~ wool * tension", load("warpbreaks")).r_squared, 4)
    0.3778
    """
    checks.no_others("lm", others)
    design, asked = _design(formula, data, weights, offset, subset, na_action)
    fit = fit_design(
        design,
        family=as_family("gaussian"),
        weights=design.extras.get("weights"),
        offset=design.extras.get("offset"),
        offset_column=offset if isinstance(offset, str) else None,
        epsilon=LM_EPSILON,
        result=LmFit,
    )
    return _finished(fit, asked, singular_ok)


def fit_design(
    design: Design,
    *,
    family: Family,
    weights: Floats | None = None,
    offset: Floats | None = None,
    offset_column: str | None = None,
    start: Floats | None = None,
    epsilon: float = 1e-8,
    maxit: int = 25,
    like_r: bool = False,
    result: type[Fit] = GlmFit,  # type: ignore[assignment]
) -> Fit:
    """``glm`` on a built design. ``weights`` and ``offset`` cover its rows and are not checked."""
    y, prior, trials = prepare_response(design, family, weights)
    # These are the design's own or new, unless they are the caller's weights.
    y, prior = y.view(), prior.copy() if prior is weights else prior
    y.flags.writeable = prior.flags.writeable = False
    offsets = [part for part in (design.offset, offset) if part is not None]
    total_offset = frozen(sum(offsets)) if offsets else None
    xt, code, link = design.x.T, family.code, family.link_code
    iterate = partial(
        fit_arrays, xt, y, family=code, link=link, weights=prior, offset=total_offset,
        epsilon=epsilon,
    )  # fmt: skip
    if start is None and trials is not None and not np.array_equal(trials, prior):
        # With weights on successes and failures, R takes its start from the unweighted counts.
        fit = _from_start_of(BINOMIAL, trials, iterate, family, maxit)
    elif start is None and family.name == "quasi" and code == POISSON:
        fit = _from_start_of(GAMMA, prior, iterate, family, maxit)
    else:
        fit = iterate(start=start, max_iterations=maxit)
    if fit.status == FAILED:
        raise FitError(
            f"found no valid coefficients for the {family.name} family with the {family.link} "
            "link; supply start, and check the scale of the columns"
        )
    _refuse_extreme_scales(design, np.isnan(fit.coefficients))
    mu = means(link, fit.eta)
    if code == BINOMIAL and ran_away(y, prior, mu) and (best := climb(iterate, fit)) is not fit:
        fit = fit._replace(status=NOT_CONVERGED) if like_r else best
        mu = means(link, fit.eta)

    nobs = len(y) if weights is None and trials is None else int(np.count_nonzero(prior > 0))
    dispersion, df = 1.0, np.inf
    if not family.fixed_dispersion:
        df = nobs - fit.rank
        if (code, link) == (GAUSSIAN, IDENTITY):
            if df == 0:
                # The fit passes through every point, and rounding must not give it a finite AIC.
                mu = np.where(prior > 0, y, mu)
                fit = fit._replace(eta=mu, deviance=0.0)
            pearson = fit.deviance
        else:
            residuals = (y - mu) / mean_slopes(link, fit.eta)
            pearson = float(fit.working_weights @ np.square(residuals, out=residuals))
        dispersion = pearson / df if df else np.nan
    unbounded = unbounded_columns(xt, y, prior, mu, fit, code, link, epsilon)
    for array in (fit.eta, mu, fit.working_weights, fit.root):
        array.flags.writeable = False
    model = result(
        estimates=Estimates(design.names, fit.coefficients, fit.covariance * dispersion, df=df),
        design=design,
        family=family,
        y=y,
        prior_weights=prior,
        trials=None if trials is None else frozen(trials),
        offset=total_offset,
        extra_offset=None if offset is None else frozen(offset),
        offset_column=offset_column,
        linear_predictors=fit.eta,
        fitted_values=mu,
        working_weights=fit.working_weights,
        root=fit.root,
        deviance=fit.deviance,
        dispersion=dispersion,
        rank=fit.rank,
        nobs=nobs,
        iterations=fit.iterations,
        converged=fit.status == CONVERGED,
        unbounded=tuple(design.names[j] for j in unbounded.nonzero()[0]),
    )
    _warn(model, fit.halved)
    return model


def _design(
    formula: str, data: Any, weights: Any, offset: Any, subset: Any, na_action: str
) -> tuple[Design, dict[str, Any]]:
    """The design, and the fit's fields that say which rows were asked for."""
    checks.choice(na_action, "na_action", ("omit", "exclude", "fail"), r_only=["pass"])
    asked: dict[str, Any] = {"pads": True} if na_action == "exclude" else {}
    frame, extras = frames.as_frame(data), {}
    if weights is not None:
        extras["weights"] = frames.weights(weights, "weights", frame, missing=True)
    if offset is not None:
        extras["offset"] = frames.numeric(offset, "offset", frame, missing=True)
    design, chosen = design_of_subset(formula, frame, subset, extras=extras, na_action=na_action)
    return design, asked | ({} if chosen is None else {"chosen": chosen})


def _finished(fit: Fit, asked: dict[str, Any], singular_ok: bool) -> Fit:
    if not checks.flag(singular_ok, "singular_ok") and fit.aliased.any():
        raise DataError(f"singular fit: {fit.design.names[fit.aliased.argmax()]} is aliased")
    return replace(fit, **asked) if asked else fit


def _from_start_of(
    starter: int, counts: Floats, iterate: partial[IrlsFit], family: Family, maxit: int
) -> IrlsFit:
    """Iterate from the start that the family ``starter`` has under the weights ``counts``."""
    xt, y = iterate.args
    link, weights, offset = (iterate.keywords[name] for name in ("link", "weights", "offset"))
    eta = np.empty(len(y))
    fill_start(starter, link, False, y, frozen(counts), eta)
    mu, slope = inverse_link(link, eta)
    working = weights * slope**2 / family.variance(mu)
    first = fit_arrays(xt, eta + (y - mu) / slope, family=GAUSSIAN, weights=working, offset=offset)
    fit = iterate(start=np.nan_to_num(first.coefficients), max_iterations=maxit - 1)
    if fit.iterations == 0:
        fit = first._replace(deviance=fit.deviance, status=fit.status, iterations=0)
    return fit._replace(iterations=fit.iterations + 1)


def _refuse_extreme_scales(design: Design, aliased: NDArray[np.bool_]) -> None:
    """A column whose square overflows or vanishes would pass for an aliased one."""
    for j in aliased.nonzero()[0]:
        size = np.abs(design.x[:, j]).max()
        if size and not 1e-120 < size < 1e120:
            raise DataError(f"{design.names[j]} has values of size {size:.0e}; rescale it")


def ran_away(y: Floats, weights: Floats, mu: Floats) -> bool:
    """Whether the fit calls an observed outcome impossible."""
    if 1e-15 < mu.min() <= mu.max() < 1 - 1e-15:
        return False
    impossible = ((mu < 1e-15) & (y > 0)) | ((mu > 1 - 1e-15) & (y < 1))
    return bool(impossible[weights > 0].any())


def climb(iterate: Callable[..., IrlsFit], runaway: IrlsFit) -> IrlsFit:
    """Start again with steps that are halved until the deviance falls; keep the better fit."""
    beta = np.zeros(len(runaway.coefficients))
    deviance = iterate(start=beta, max_iterations=0).deviance
    steps = 0
    while (steps := steps + 1) < _MOST_HALVED_STEPS:
        step = np.nan_to_num(iterate(start=beta, max_iterations=1).coefficients) - beta
        for share in 0.5 ** np.arange(30):
            lower = iterate(start=beta + share * step, max_iterations=0).deviance
            if lower < deviance:
                break
        else:
            break
        beta, fall, deviance = beta + share * step, deviance - lower, lower
        if fall < 1e-10 * (deviance + 0.1):
            break
    fit = iterate(start=beta, max_iterations=1)._replace(iterations=steps + 1)
    return fit if fit.status != FAILED and fit.deviance < runaway.deviance * 0.999 else runaway


def _has_whole_counts(fit: GlmFit) -> bool:
    if fit.family.code != BINOMIAL:
        return are_counts(fit.y)
    if fit.trials is not None:
        return are_whole(fit.design.response, 1e-3)
    if "weights" in fit.design.extras:
        return are_whole(fit.y * fit.prior_weights, 1e-3)
    return not ((fit.y > 1e-3) & (fit.y < 1 - 1e-3)).any()


def _warn(fit: GlmFit, halved: bool) -> None:
    if fit.separated:
        warnings.warn(
            f"separation: the likelihood has no maximum in {', '.join(fit.unbounded)}, so their "
            "estimates and standard errors are arbitrary",
            SeparationWarning,
            stacklevel=4,
        )
    if not fit.converged:
        message = f"the fit did not converge in {fit.iterations} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    if halved:
        message = "steps were cut to keep the means in range; the fit may lie on that boundary"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
