"""R's families: their names, the responses they accept and their likelihoods."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataError
from pyimpl.estimates import Floats
from pyimpl.models import links

if TYPE_CHECKING:
    from pyimpl.design.matrix import Design

LINKS = {
    "identity": links.IDENTITY,
    "log": links.LOG,
    "logit": links.LOGIT,
    "probit": links.PROBIT,
    "cloglog": links.CLOGLOG,
    "inverse": links.INVERSE,
    "1/mu^2": links.INVERSE_SQUARE,
}
_VARIANCES = {
    "gaussian": links.GAUSSIAN,
    "binomial": links.BINOMIAL,
    "poisson": links.POISSON,
    "Gamma": links.GAMMA,
    "inverse.gaussian": links.INVERSE_GAUSSIAN,
    "quasi": links.GAUSSIAN,
    "quasibinomial": links.BINOMIAL,
    "quasipoisson": links.POISSON,
}
_QUASI_VARIANCES = {
    "constant": links.GAUSSIAN,
    "mu": links.POISSON,
    "mu^2": links.GAMMA,
    "mu^3": links.INVERSE_GAUSSIAN,
}
# The default comes first.
_ALLOWED_LINKS = {
    links.GAUSSIAN: ("identity", "log", "inverse"),
    links.BINOMIAL: ("logit", "probit", "cloglog", "log", "identity"),
    links.POISSON: ("log", "identity"),
    links.GAMMA: ("inverse", "log", "identity"),
    links.INVERSE_GAUSSIAN: ("1/mu^2", "inverse", "log", "identity"),
}
_CALL = re.compile(
    r"""([\w.]+) *\( *(?:(?:link *= *)?["']?([\w/^]+)["']?)?"""
    r"""(?:,? *(?<!\w)variance *= *["']([^"']+)["'])? *\)"""
)


@dataclass(frozen=True)
class Family:
    """A variance function and a link, by R's names."""

    name: str
    link: str
    quasi_variance: str = field(default="constant", repr=False)

    @property
    def code(self) -> int:
        is_quasi = self.name == "quasi"
        return _QUASI_VARIANCES[self.quasi_variance] if is_quasi else _VARIANCES[self.name]

    @property
    def link_code(self) -> int:
        return LINKS[self.link]

    @property
    def fixed_dispersion(self) -> bool:
        return self.name in ("binomial", "poisson")

    def variance(self, mu: Floats) -> Floats:
        """V(mu)."""
        if self.code == links.BINOMIAL:
            return mu * (1 - mu)
        return mu ** list(_QUASI_VARIANCES.values()).index(self.code)


def as_family(family: str | Family, link: str | None = None) -> Family:
    """A family from its name, or from R's call as text.

    >>> as_family('binomial(link = "probit")')
    Family(name='binomial', link='probit')
    """
    named = variance = None
    if isinstance(family, Family):
        named, variance, family = family.link, family.quasi_variance, family.name
    elif isinstance(family, str) and (call := _CALL.fullmatch(family)):
        family, named, variance = call.groups()
    if named and link and named != link:
        raise ArgumentError(f"family has the link {named!r}, but link is {link!r}")
    name = checks.choice(family, "family", _VARIANCES)
    variances = _QUASI_VARIANCES if name == "quasi" else ["constant"]
    variance = checks.choice(variance or "constant", "variance", variances, r_only=["mu(1-mu)"])
    allowed = _ALLOWED_LINKS[_VARIANCES[name]]
    link = (named or allowed[0]) if link is None else link
    link = checks.choice(link, "link", allowed, r_only=("inverse", "1/mu^2", "sqrt", "cauchit"))
    return Family(name, link, variance)


def prepare_response(
    design: Design, family: Family, weights: Floats | None = None
) -> tuple[Floats, Floats, Floats | None]:
    """The response as numbers, the prior weights, and the trials of a two-column response.

    A factor's first level is failure. Successes and failures become a proportion, and their sum
    multiplies the weights.
    """
    response, name, trials = design.response, design.response_name, None
    if response is None:
        raise ArgumentError(f"the formula {design.formula!r} needs a response to the left of ~")
    is_weighted = weights is not None
    weights = np.ones(len(response)) if weights is None else np.ascontiguousarray(weights)
    binomial = family.code == links.BINOMIAL
    if isinstance(response, pd.Categorical):
        if not binomial:
            raise DataError(f"the response {name} is a factor or text; {family.name} needs numbers")
        if len(response.categories) < 2:
            raise DataError(f"the response {name} has one level, so neither outcome is a success")
        is_text = name in design.data and design.data[name].dtype != "category"
        if is_text and len(response.categories) > 2:
            raise DataError(
                f"the response {name} is text with {len(response.categories)} values; recode it, "
                "or make it a factor whose first level is failure"
            )
        y = (response.codes > 0).astype(np.float64)
    elif response.ndim == 2:
        if not binomial or response.shape[1] != 2:
            raise DataError(
                f"the response {name} has {response.shape[1]} columns; only the binomial "
                "families take a matrix, of successes and failures"
            )
        if (response < 0).any():
            raise DataError(f"the response {name} has negative counts")
        trials = response.sum(axis=1)
        y, weights = response[:, 0] / np.where(trials > 0, trials, 1), weights * trials
    else:
        y = np.ascontiguousarray(response)
    if is_weighted or trials is not None:
        used = weights > 0
        if not used.any():
            raise DataError("no complete row has a positive weight")
        if binomial and not used.all():
            y = np.where(used, y, 0.0)
    if binomial and not 0 <= y.min() <= y.max() <= 1:
        raise DataError(
            f"a binomial response lies between 0 and 1; {name} runs from {y.min():g} to {y.max():g}"
        )
    if family.code == links.POISSON and y.min() < 0:
        raise DataError(f"a {family.name} response is never negative; {name} reaches {y.min():g}")
    if family.code in (links.GAMMA, links.INVERSE_GAUSSIAN) and y.min() <= 0:
        raise DataError(f"a {family.name} response is above zero; {name} reaches {y.min():g}")
    return y, weights, trials


def log_likelihood(
    family: Family, y: Floats, mu: Floats, weights: Floats, trials: Floats | None = None
) -> float:
    """The log-likelihood as R's ``logLik`` has it; NaN for a quasi family."""
    used = weights > 0
    y, mu, weights = y[used], mu[used], weights[used]
    if family.name == "gaussian":
        with np.errstate(divide="ignore"):
            spread = np.log(2 * np.pi * np.mean(weights * (y - mu) ** 2))
        return float(np.log(weights).sum() - len(y) * (spread + 1)) / 2
    if family.name == "poisson":
        if not are_counts(y):
            return -np.inf
        y = np.rint(y)
        return float(weights @ (special.xlogy(y, mu) - mu - special.gammaln(y + 1)))
    if family.name in ("Gamma", "inverse.gaussian"):
        return _positive_log_likelihood(family.code, y, mu, weights)
    if family.name != "binomial":
        return np.nan
    size = trials[used] if trials is not None and (trials > 1).any() else weights
    successes = np.round(size * y)
    failures = np.round(size) - successes
    ways = -np.log1p(successes + failures) - special.betaln(successes + 1, failures + 1)
    terms = ways + special.xlogy(successes, mu) + special.xlog1py(failures, -mu)
    return float((weights / size) @ terms)


def _positive_log_likelihood(code: int, y: Floats, mu: Floats, weights: Floats) -> float:
    """As in R, the dispersion is the deviance over the sum of the weights."""
    unit = np.empty(len(y))
    links.fill_unit_deviances(code, False, y, mu, unit)
    dispersion = np.average(unit, weights=weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        if code == links.INVERSE_GAUSSIAN:
            return float(weights @ (np.log(2 * np.pi * dispersion) + 3 * np.log(y) + 1)) / -2
        scaled, shape = y / (mu * dispersion), 1 / dispersion
        return float(
            weights @ (shape * np.log(scaled) - scaled - np.log(y) - special.gammaln(shape))
        )


def are_counts(values: Floats) -> bool:
    """Whether every value is whole as R's ``dpois`` judges it, to nine digits."""
    return are_whole(values, 0.0) or bool(
        (np.abs(values - np.rint(values)) <= 1e-9 * np.maximum(values, 1)).all()
    )


def are_whole(values: Floats, tolerance: float) -> bool:
    """Whether every value is within ``tolerance`` of a whole number."""
    whole = np.rint(values)
    return bool((values == whole).all() or np.abs(values - whole).max() <= tolerance)
