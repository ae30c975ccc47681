"""Multiple imputation by chained equations."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.errors import DataWarning
from pyimpl.estimates import Floats, frozen
from pyimpl.missing.chains import Chains
from pyimpl.missing.imputed import Imputed
from pyimpl.missing.plan import Methods, VisitSequence, make_plan
from pyimpl.missing.variables import Variable, read_variables
from pyimpl.rng.stream import Seed, as_stream

_MOST_IMPUTATIONS = 10_000
_MOST_ITERATIONS = 100_000


def mice(
    data: Any,
    m: int = 5,
    *,
    method: Methods = None,
    predictor_matrix: Any = None,
    visit_sequence: VisitSequence = None,
    default_method: Sequence[str] = ("pmm", "logreg", "polyreg", "polr"),
    maxit: int = 5,
    donors: int = 5,
    print_flag: bool = False,
    seed: Seed = None,
    like_r: bool = False,
    **others: Any,
) -> Imputed:
    """Fill the gaps in ``data``, ``m`` times over: R's ``mice(data, m, seed = seed)``.

    In each of ``maxit`` passes, every incomplete variable Y_j is redrawn from a model of
    P(Y_j | Y_-j), fitted to the rows where it is observed. Van Buuren and Groothuis-Oudshoorn
    (2011), "mice: Multivariate Imputation by Chained Equations in R".

    Args:
        method: One of pmm, norm, logreg, polyreg, polr and sample for all columns, a list with
            one for each, or a mapping for some. ``""`` leaves a column as it is.
        predictor_matrix: A square frame or array of 0 and 1; a row marks a variable's predictors.
        visit_sequence: Column names, or roman, arabic, monotone or revmonotone.
        default_method: For numbers, two classes, more classes, and more ordered classes.
        donors: How many of the nearest rows pmm chooses from.
        like_r: Ignore text columns, and let the data's units sway the models as they do in R.

    >>> import pyimpl as pi
    >>> imputed = mice(pi.datasets.load("airquality"), seed=1)
    >>> imputed.imp["Ozone"].iloc[0].tolist()
    [6.0, 19.0, 14.0, 8.0, 14.0]
    """
    checks.no_others("mice", others)
    checks.choice(checks.flag(print_flag, "print_flag"), "print_flag", [False], r_only=[True])
    m = checks.count(m, "m", maximum=_MOST_IMPUTATIONS)
    maxit = checks.count(maxit, "maxit", minimum=0, maximum=_MOST_ITERATIONS)
    donors, like_r = checks.count(donors, "donors"), checks.flag(like_r, "like_r")
    frame = frames.as_frame(data).copy()
    variables = read_variables(frame)
    plan = make_plan(
        variables, method, default_method, predictor_matrix, visit_sequence,
        maxit=maxit, like_r=like_r,
    )  # fmt: skip

    chains = Chains(variables, plan, m, as_stream(seed), donors=donors, like_r=like_r)
    history = {at: np.empty((2, maxit, m)) for at in sorted(chains.draws)}
    for iteration in range(maxit):
        chains.advance(iteration)
        for at, moments in history.items():
            moments[:, iteration] = _moments(variables[at], chains.draws[at])

    imputed = Imputed(
        m,
        maxit,
        dict(zip(frame.columns, plan.methods, strict=True)),
        {variables[at].name: frozen(each[0]) for at, each in history.items()},
        {variables[at].name: frozen(each[1]) for at, each in history.items()},
        frame,
        variables,
        chains.draws,
        plan.predictors,
        chains.events,
    )
    if chains.events:
        first = chains.events[0]
        warnings.warn(
            f"logged_events has {len(chains.events)} entries, the first for {first.dep!r} "
            f"({first.meth}): {first.out}",
            DataWarning,
            stacklevel=2,
        )
    if stuck := [name for name in imputed.unimputed if name in imputed.chain_mean]:
        warnings.warn(
            f"{stuck[0]!r} keeps missing values in the rows where a predictor is left unimputed",
            DataWarning,
            stacklevel=2,
        )
    return imputed


def _moments(variable: Variable, draws: Floats) -> tuple[Floats, Floats]:
    """Each chain's mean and variance, over the values that it filled."""
    filled = ~np.isnan(draws)
    count = filled.sum(axis=1)
    mean = draws.sum(axis=1, where=filled) / np.where(count > 0, count, np.nan)
    squares = ((draws - mean[:, None]) ** 2).sum(axis=1, where=filled)
    return mean + (variable.levels is not None), squares / np.where(count > 1, count - 1, np.nan)
