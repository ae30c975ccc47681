"""The instrument's strength, which the paper calls an F statistic, against its code's."""

from __future__ import annotations

import warnings
from typing import Any

from hypothesis import strategies as st

import pyimpl as pi
from r_reference import Case, Close, Pair, RFunction
from r_reference.pairs import Values
from r_reference.strategies import seeds
from r_reference.suite.triangulation_inputs import practice_cohort


def _strength(data: Any, as_published: bool) -> Values:
    roles = {"outcome": "y1", "treatment": "x", "instrument": "z", "covariates": "w1"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pi.errors.DataWarning)  # The other pairs compare it.
        found = pi.instrumental_variable(data, **roles, as_published=as_published)
    return {"f": found.first_stage["f_statistic"].item()}


def _inputs(seed: int, as_published: bool = True) -> Values:
    return {"data": practice_cohort(seed)[["y1", "x", "z", "w1"]], "as_published": as_published}


PAIRS = [
    Pair(
        "triangulate/strength",
        _strength,
        RFunction(
            "function(data, as_published) "
            "list(f = coef(summary(glm(x ~ w1 + z, binomial, data)))['z', 'z value']^2)"
        ),
        Close(1e-9, reason="the same iterations, summed in another order", scale=lambda _: 1),
        cases=lambda: [Case("published", _inputs(1)), Case("default", _inputs(1, False))],
        strategy=st.builds(_inputs, seeds()),
        recorded_examples=2,
        r_call='coef(summary(glm(x ~ w1 + z, binomial, d)))["z", "z value"]^2',
        python_call="pi.instrumental_variable(d, ..., as_published=True).first_stage",
    )
]
