"""Targeted maximum likelihood estimation for a binary treatment, with missing outcomes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, UnsupportedError
from pyimpl.estimates import Floats
from pyimpl.learners.super_learner_library import as_library
from pyimpl.rng.stream import Seed, as_stream
from pyimpl.targeted.estimator import estimate
from pyimpl.targeted.options import (
    ALPHA,
    G_LIBRARY,
    Q_LIBRARY,
    Options,
    effective_size,
    folds_for,
    pair,
    probability_bounds,
    supplied,
)
from pyimpl.targeted.regression import FAMILIES, Model
from pyimpl.targeted.result import TmleResult
from pyimpl.targeted.sample import check_groups, read_sample


def tmle(
    y: Any,
    a: Any,
    w: Any,
    z: Any = None,
    *,
    delta: Any = None,
    q: Any = None,
    q_z1: Any = None,
    qform: str | None = None,
    qbounds: Any = None,
    q_sl_library: Any = Q_LIBRARY,
    cvqinit: bool = True,
    cvginit: bool = False,
    g1w: Any = None,
    gform: str | None = None,
    gbound: Any = None,
    adjust_for_bound: bool = True,
    pz1: Any = None,
    g_zform: str | None = None,
    pdelta1: Any = None,
    g_deltaform: str | None = None,
    g_sl_library: Any = G_LIBRARY,
    g_delta_sl_library: Any = G_LIBRARY,
    family: str = "gaussian",
    fluctuation: str = "logistic",
    alpha: float = ALPHA,
    id: Any = None,
    v_q: int = 10,
    v_g: int = 10,
    v_delta: int = 10,
    q_discretesl: bool = False,
    g_discretesl: bool = False,
    g_delta_discretesl: bool = False,
    prescreenw_g: bool = True,
    min_retain: int | None = None,
    target_gwt: bool = False,
    automate: bool = False,
    obsweights: Any = None,
    alpha_sig: float = 0.05,
    b: int = 1,
    evalatt: bool = True,
    seed: Seed = None,
    like_r: bool = False,
    **others: Any,
) -> TmleResult:
    """Estimate the effects of a binary treatment, as R's ``tmle(Y, A, W, ...)`` in tmle 2.1.1.

    An initial outcome model Q(a, W) is tilted along H_a = 1(A = a) Delta / g_a(W), where g_a is the
    chance of being in arm a with an observed outcome. EYa is the mean of the tilted Q*(a, W), and
    its influence curve is H_a (Y - Q*) + Q*(a, W) - EYa. The estimate is consistent if either Q or
    g is (Gruber and van der Laan's R package tmle). The terms are EY1, EY0, ATE, ATT, ATC, and for
    a binary outcome RR and OR.

    Args:
        y, a, w: The outcome, the 0/1 treatment (None for the mean outcome alone), the covariates.
        z: A 0/1 intermediate variable, for the controlled direct effect at each of its values.
        delta: 1 where the outcome is observed; by default, where ``y`` is not missing.
        q, q_z1, g1w, pz1, pdelta1: Predictions made elsewhere. ``g1w`` is P(A = 1 | W); the others
            have a column for A = 0 and one for A = 1.
        qform, gform, g_zform, g_deltaform: Formulas in ``Y``, ``A``, ``Z``, ``Delta`` and the
            columns of ``w``. A model with neither predictions nor a formula uses its library.
        cvqinit: Whether the initial outcome predictions are out-of-fold.
        cvginit: The same for the other models, which R does not offer. Forests need it.
        qbounds, alpha: The range of the outcome, and the bound on predictions once it is [0, 1].
        gbound: The lower bound on g_a, or both bounds; by default 5 / (sqrt(n) log n).
        adjust_for_bound: Whether variances allow for ``gbound`` where it shrinks an arm's
            residuals by over a tenth. R's do not.
        prescreenw_g, min_retain: Whether a lasso of the outcome chooses the covariates of g, and
            how many it keeps at least.
        target_gwt: Whether 1 / g_a is a weight in the tilt, not part of its covariate.
        id, obsweights: Clusters and sampling weights.
        b: Above 1, the size of a bootstrap of the targeting step.
        like_r: Repeat R's errors in ATT and ATC with missing outcomes or weights, and in variances
            with weights, clusters of unequal size or a bound that is met. See the manual.

    >>> y, a = [0, 1, 0, 0, 1, 1, 1, 0] * 5, [0, 0, 0, 0, 1, 1, 1, 1] * 5
    >>> models = {"qform": "Y ~ 1", "gform": "A ~ 1", "cvqinit": False}
    >>> fit = tmle(y, a, np.arange(40), family="binomial", **models)
    >>> fit.tidy().set_index("term")["estimate"][["ATE", "RR", "OR"]].round(6).tolist()
    [0.5, 3.0, 9.0]
    """
    checks.no_others("tmle", others)
    checks.choice(family, "family", FAMILIES)
    logistic = checks.choice(fluctuation, "fluctuation", ("logistic", "linear")) == "logistic"
    if family == "binomial" and not logistic:
        raise UnsupportedError("a binomial outcome needs fluctuation='logistic'")
    like_r = checks.flag(like_r, "like_r")
    b = checks.count(b, "b")
    if z is None and any(value is not None for value in (q_z1, pz1, g_zform)):
        raise ArgumentError("q_z1, pz1 and g_zform need z")
    if z is not None and (q is None) != (q_z1 is None):
        raise ArgumentError("with z, q and q_z1 must be given together")
    if z is not None and (b > 1 or (like_r and q is not None)):
        raise UnsupportedError("z cannot be combined with b, nor with q under like_r")
    sample = read_sample(y, a, w, z=z, delta=delta, id=id, obsweights=obsweights, like_r=like_r)
    check_groups(sample, family)

    given_q = supplied(q, "q", 2, y, probabilities=False)
    given_q_z1 = supplied(q_z1, "q_z1", 2, y, probabilities=False)
    if given_q is not None and given_q_z1 is not None:
        given_q = np.hstack([given_q, given_q_z1])
    given_g = supplied(g1w, "g1w", 1, y, probabilities=True)
    given_z = supplied(pz1, "pz1", 2, y, probabilities=True)
    given_delta = supplied(pdelta1, "pdelta1", 2 if z is None else 4, y, probabilities=True)
    if min_retain is None:
        min_retain = math.ceil(effective_size(sample.contrast) / 20)
    if family == "binomial":
        qbounds = (0, 1)
    bounds, floor = probability_bounds(gbound, sample)
    model = partial(_model, like_r=like_r, out_of_fold=checks.flag(cvginit, "cvginit"))
    cvqinit = checks.flag(cvqinit, "cvqinit")
    g_z = None
    if sample.z is not None:
        folds = folds_for(effective_size(sample.z))
        g_z = model("g_z", given_z, g_zform, g_sl_library, folds, g_discretesl)
    options = Options(
        q=model("q", given_q, qform, q_sl_library, v_q, q_discretesl, out_of_fold=cvqinit),
        g=model("g", given_g, gform, g_sl_library, v_g, g_discretesl),
        g_z=g_z,
        g_delta=model(
            "g_delta", given_delta, g_deltaform, g_delta_sl_library, v_delta, g_delta_discretesl
        ),
        family=family,
        logistic=logistic,
        qbounds=None if qbounds is None else pair(qbounds, "qbounds"),
        alpha=checks.probability(alpha, "alpha"),
        gbound=bounds,
        floor=floor,
        prescreen=checks.flag(prescreenw_g, "prescreenw_g"),
        min_retain=checks.count(min_retain, "min_retain"),
        target_gwt=checks.flag(target_gwt, "target_gwt"),
        adjust_for_bound=checks.flag(adjust_for_bound, "adjust_for_bound") and not like_r,
        evalatt=checks.flag(evalatt, "evalatt"),
        b=b,
        like_r=like_r,
    )
    if checks.flag(automate, "automate"):
        options = options.automated(sample)
    return estimate(sample, options, as_stream(seed), checks.probability(alpha_sig, "alpha_sig"))


def _model(
    name: str,
    given: Floats | None,
    formula: Any,
    library: Any,
    folds: int,
    discrete: bool,
    like_r: bool,
    out_of_fold: bool,
) -> Model:
    if not (formula is None or isinstance(formula, str)):
        raise ArgumentError(f"{name}form must be a formula, as text; got {formula!r}")
    return Model(
        given,
        formula,
        as_library(library, f"{name}_sl_library", like_r) if formula is None else (),
        checks.count(folds, f"v_{name.removeprefix('g_')}", minimum=2),
        checks.flag(discrete, f"{name}_discretesl"),
        out_of_fold,
    )
