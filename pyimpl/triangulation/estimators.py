"""Each estimator of ``triangulate`` alone.

Y is the outcome, X the treatment, W the covariates, Z the instrument and Y₀ the prior outcome.
Equation numbers are those of Güdemann and others, "Triangulating Instrumental Variable, confounder
adjustment and Difference-in-Difference methods". The options are those of ``triangulate``.
"""

from __future__ import annotations

from typing import Any

from pyimpl.design import checks
from pyimpl.triangulation.analysis import triangulate
from pyimpl.triangulation.cohort import Covariates
from pyimpl.triangulation.results import Triangulation

_ALWAYS = ("outcome", "treatment", "cluster", "family", "link", "as_published")
_ADJUSTED = {"instrument": "adjust_for_instrument", "prior_outcome": "adjust_for_prior_outcome"}


def as_treated(data: Any, *, outcome: Any, treatment: Any, **options: Any) -> Triangulation:
    """The crude difference E[Y | X = 1] − E[Y | X = 0]; in R, ``lm(y ~ x)``.

    >>> as_treated({"y": [1, 1, 0, 1, 0, 0], "x": [1, 1, 1, 0, 0, 0]}, outcome="y", treatment="x"
    ...     ).estimates.estimate.round(4)
    array([0.3333])
    """
    return _alone("aT", data, options, outcome=outcome, treatment=treatment)


def corrected_as_treated(
    data: Any, *, outcome: Any, treatment: Any, covariates: Covariates | None = None, **options: Any
) -> Triangulation:
    """CaT: the mean of E[Y | X = 1, W] − E[Y | X = 0, W] over all patients (equation 2).

    In R, ``margins(glm(y ~ x + w, binomial), variables = "x", change = c(0, 1))``. It assumes no
    unmeasured confounder.

    >>> from pyimpl.datasets import load
    >>> corrected_as_treated(load("birthwt"), outcome="low", treatment="smoke", covariates=["age"]
    ...     ).estimates.estimate.round(2)
    array([0.15])
    """
    given = {"outcome": outcome, "treatment": treatment, "covariates": covariates}
    return _alone("CaT", data, options, *_ADJUSTED, **given)


def matched_as_treated(
    data: Any, *, outcome: Any, treatment: Any, covariates: Covariates, **options: Any
) -> Triangulation:
    """PSM: CaT after 1:1 nearest-neighbour matching on the propensity score (section 5).

    In R, ``matchit(x ~ w)``, then CaT on ``match.data``. The effect is that in the treated, or
    in the untreated if they are fewer. ``matching_covariates`` gives the score other covariates.

    >>> from pyimpl.datasets import load
    >>> matched_as_treated(load("lalonde"), outcome="re78", treatment="treat",
    ...     covariates=["age", "race", "re75"]).populations
    ('treated',)
    """
    given = {"outcome": outcome, "treatment": treatment, "covariates": covariates}
    return _alone("PSM", data, options, *_ADJUSTED, "matching_covariates", **given)


def instrumental_variable(
    data: Any, *, outcome: Any, treatment: Any, instrument: Any, **options: Any
) -> Triangulation:
    """IV: the coefficient of X̂ in a linear model of Y on X̂ and W (equations 4 and 5).

    X̂ is the fitted mean of ``glm(x ~ w + z, binomial)``. Z must affect Y only through X.

    >>> from pyimpl.studies.triangulation.cohorts import triangulation_cohort
    >>> instrumental_variable(triangulation_cohort(seed=6015), outcome="y1", treatment="x",
    ...     instrument="z", covariates=["w1"]).estimates.estimate.round(4)
    array([0.0722])
    """
    given = {"outcome": outcome, "treatment": treatment, "instrument": instrument}
    return _alone("IV", data, options, "covariates", "prior_outcome", **given)


def control_function(
    data: Any, *, outcome: Any, treatment: Any, instrument: Any, **options: Any
) -> Triangulation:
    """CF: CaT with the first stage's residual Δ = X − X̂, and Δ·Z, as covariates (equation 8).

    In R, ``margins(glm(y ~ x + w + delta + delta:z, binomial), "x", change = c(0, 1))``.

    >>> from pyimpl.studies.triangulation.cohorts import triangulation_cohort
    >>> control_function(triangulation_cohort(seed=6015), outcome="y1", treatment="x",
    ...     instrument="z", covariates=["w1"], as_published=True).estimates.estimate.round(4)
    array([0.0742])
    """
    given = {"outcome": outcome, "treatment": treatment, "instrument": instrument}
    return _alone("CF", data, options, "covariates", "prior_outcome", **given)


def difference_in_differences(
    data: Any, *, outcome: Any, treatment: Any, prior_outcome: Any, **options: Any
) -> Triangulation:
    """DiD: the adjusted difference between the arms in Y, less that in Y₀ (equations 6 and 7).

    In R, ``lm(y ~ period * (x + w))`` on both periods stacked. It is an effect in the treated,
    and assumes that confounding is constant in time and that Y₀ does not affect X.

    >>> rows = {"before": [1, 2, 3, 6], "after": [2, 3, 6, 11], "x": [0, 0, 1, 1]}
    >>> difference_in_differences(rows, outcome="after", treatment="x", prior_outcome="before"
    ...     ).estimates.estimate.round(9)
    array([3.])
    """
    given = {"outcome": outcome, "treatment": treatment, "prior_outcome": prior_outcome}
    return _alone("DiD", data, options, "covariates", "prior_covariates", "instrument", **given)


def poa_iv(
    data: Any, *, outcome: Any, treatment: Any, instrument: Any, prior_outcome: Any, **options: Any
) -> Triangulation:
    """POA-IV: IV with Y₀·Z as the instrument, adjusting for Z and Y₀ (equations 10 and 11).

    In R, ``lm(y ~ fitted(glm(x ~ w + y0 * z, binomial)) + w + z + y0)``. Z may affect Y, and Y₀
    may affect X, but neither may be confounded.

    >>> from pyimpl.studies.triangulation.cohorts import triangulation_cohort
    >>> poa_iv(triangulation_cohort(section=4, seed=1), outcome="y1", treatment="x", instrument="z",
    ...     prior_outcome="y0", covariates=["w1"]).estimates.names
    ('POA-IV',)
    """
    given = {"treatment": treatment, "instrument": instrument, "prior_outcome": prior_outcome}
    return _alone("POA-IV", data, options, "covariates", outcome=outcome, **given)


def poa_cf(
    data: Any, *, outcome: Any, treatment: Any, instrument: Any, prior_outcome: Any, **options: Any
) -> Triangulation:
    """POA-CF: the control function on POA-IV's first stage (equations 10 and 12).

    In R, ``margins(glm(y ~ x + w + z + y0 + delta + delta:z, binomial), "x", change = c(0, 1))``.

    >>> from pyimpl.studies.triangulation.cohorts import triangulation_cohort
    >>> poa_cf(triangulation_cohort(section=4, seed=1), outcome="y1", treatment="x", instrument="z",
    ...     prior_outcome="y0", covariates=["w1"]).estimates.names
    ('POA-CF',)
    """
    given = {"treatment": treatment, "instrument": instrument, "prior_outcome": prior_outcome}
    optional = ("covariates", "adjust_for_prior_outcome")
    return _alone("POA-CF", data, options, *optional, outcome=outcome, **given)


def _alone(
    method: str, data: Any, options: dict[str, Any], *optional: str, **given: Any
) -> Triangulation:
    """Refuse options that mean nothing to the method. An optional column is one to adjust for."""
    switches = {role: _ADJUSTED[role] for role in optional if role in _ADJUSTED}
    known = {*_ALWAYS, *optional, *switches.values()}
    checks.no_others(method, {key: value for key, value in options.items() if key not in known})
    implied: dict[str, Any] = {
        switch: options.get(role) is not None for role, switch in switches.items()
    }
    return triangulate(data, methods=[method], **given, **(implied | options))
