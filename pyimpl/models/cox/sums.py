"""The loops of Cox's partial likelihood. Tables have a row per filed range, or per event time.

At an event time with d tied cases, Efron's approximation takes d steps. Step j = 0 ... d - 1
has the cases' mean weight, and leaves a share j / d of each case out of the risk set.
Breslow's is one step with their total weight.

The steps' mean columns lie on a line: at ``means[t] + g * gaps[t]``, where g averages zero.
So a few sums over each time's steps stand in for the steps themselves.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.design.frames import Floats, Integers
from pyimpl.models.cox.anchors import Filing, add_to_positions, sum_over_ranges
from pyimpl.models.elementary import exp
from pyimpl.models.triangles import add_cross_products

# Each step's rise in the baseline hazard, summed: alone; times g; times the share of the cases
# left out; times both; and over the total risk. Then the sum of the steps' weights times g².
RISE, TILTED_RISE, SPARED, TILTED_SPARED, NOISE, SCATTER = range(6)
_BLOCK = 256


class Rows(NamedTuple):
    """The data in filed order. The first column of ``x`` is 1, and the others are standardised.

    ``cases`` lists the rows that end in an event. ``offset`` may be empty. ``steps`` and
    ``step_weights`` give each event time's number of steps and their total weight.
    """

    x: Floats
    weights: Floats
    offset: Floats
    cases: Integers
    steps: Integers
    step_weights: Floats


class Sums(NamedTuple):
    """What given coefficients imply: ``risk`` and ``exposure`` by row, the others by time."""

    risk: Floats
    exposure: Floats
    means: Floats
    gaps: Floats
    rates: Floats


@kernel(reorder=True)
def centre_and_spread(columns: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, with 1 in place of a deviation of zero."""
    centre, spread = np.empty(len(columns)), np.empty(len(columns))
    for j in range(len(columns)):
        total = square = 0.0
        # Measured from its first value, a constant column has an exact mean.
        for i in range(columns.shape[1]):
            total += columns[j, i] - columns[j, 0]
        mean = columns[j, 0] + total / columns.shape[1]
        for i in range(columns.shape[1]):
            square += (columns[j, i] - mean) * (columns[j, i] - mean)
        centre[j], spread[j] = mean, math.sqrt(square / columns.shape[1]) if square else 1.0
    return centre, spread


@kernel(allocates=False)
def file_columns(
    columns: Floats, centre: Floats, spread: Floats, places: Integers, x: Floats
) -> None:
    """Write ``Rows.x``."""
    for i in range(len(places)):
        j = np.uint64(places[i])
        x[j, 0] = 1.0
        for q in range(len(columns)):
            x[j, q + 1] = (columns[q, i] - centre[q]) / spread[q]


@kernel
def expand(
    filing: Filing, rows: Rows, coefficients: Floats, sums: Sums, spare: Floats
) -> tuple[float, Floats, Floats, Floats]:
    """Fill ``sums``, whose tables by time hold zeros; return the fields of an ``Expansion``.

    The information is Σ_rows w r Λ x x' - Σ_steps w m m', where m is the mean x at risk.
    ``spare`` is scratch space with a value for each row.
    """
    x, weights, cases, last = rows.x, rows.weights, rows.cases, filing.ends[:, 1]
    risk, exposure, means, gaps, rates = sums
    width = x.shape[1]
    for j in range(len(x)):
        predictor = rows.offset[j] if len(rows.offset) else 0.0
        for q in range(width - 1):
            predictor += coefficients[q] * x[j, q + 1]
        exposure[j] = predictor
    for j in range(len(x)):
        risk[j] = exp(exposure[j])
        spare[j] = risk[j] * weights[j]
    add_to_positions(filing, x, spare, means, gaps)
    loglik, observed = 0.0, np.zeros(width)
    for case in range(len(cases)):
        j = cases[case]
        time, weight, weighted_risk = last[j], weights[j], spare[j]
        loglik += weight * exposure[j]
        for q in range(width):
            observed[q] += weight * x[j, q]
            gaps[time, q] += weighted_risk * x[j, q]
    loglik -= _take_steps(rows.steps, rows.step_weights, means, gaps, rates)

    rises = rates[RISE].reshape(-1, 1)
    sum_over_ranges(filing, rises, exposure.reshape(-1, 1), np.empty_like(rises))
    for case in range(len(cases)):
        exposure[cases[case]] -= rates[SPARED, last[cases[case]]]
    for j in range(len(x)):
        spare[j] *= exposure[j]
    raw, between = np.zeros((width - 1, width)), np.zeros((width - 1, width))
    _add_outer_products(raw, x, spare)
    _add_outer_products(between, means, rows.step_weights)
    if rates[SCATTER].any():
        _add_outer_products(between, gaps, rates[SCATTER])
    score, magnitude = np.empty(width - 1), np.empty(width - 1)
    information = np.empty((width - 1, width - 1))
    for q in range(width - 1):
        score[q], magnitude[q] = observed[q + 1] - between[q, width - 1], raw[q, q]
        for k in range(q, width - 1):
            information[q, k] = information[k, q] = raw[q, k] - between[q, k]
    return loglik, score, information, magnitude


@kernel(allocates=False)
def _take_steps(
    steps: Integers, step_weights: Floats, means: Floats, gaps: Floats, rates: Floats
) -> float:
    """Turn the totals of those at risk and of the cases into ``means`` and ``gaps``.

    Returns the weighted sum of the logs of the steps' total risks.
    """
    logs = 0.0
    for t in range(len(steps)):
        total, weight = means[t, 0], step_weights[t] / steps[t]
        share = gaps[t, 0] / total
        # A step that leaves out f of each case has the risk total / (1 + h share), for
        # h = f / (1 - f share), and its mean moves by h times the gap.
        log_sum, rise = steps[t] * math.log(total), 1.0
        tilt = square = tilted = 0.0
        noise = kept = 1.0
        for step in range(1, steps[t]):
            left_out = step / steps[t]
            kept *= 1.0 - left_out * share
            if kept < 1e-200:
                log_sum, kept = log_sum + math.log(kept), 1.0
            inflation = 1.0 / (1.0 - left_out * share)
            h = left_out * inflation
            rise, tilt, square = rise + inflation, tilt + h, square + h * h
            tilted, noise = tilted + h * inflation, noise + inflation * inflation
        logs += weight * (log_sum + (math.log(kept) if steps[t] > 1 else 0.0))
        middle, unit = tilt / steps[t], weight / total
        rates[RISE, t], rates[TILTED_RISE, t] = unit * rise, unit * (tilted - middle * rise)
        rates[SPARED, t], rates[TILTED_SPARED, t] = unit * tilt, unit * (square - middle * tilt)
        rates[NOISE, t], rates[SCATTER, t] = unit * noise / total, weight * (square - middle * tilt)
        scale, means[t, 0], gaps[t, 0] = 1.0 / total, 1.0, 0.0
        for q in range(np.uint64(1), np.uint64(means.shape[1])):
            mean = means[t, q] * scale
            gaps[t, q] = gap = share * mean - gaps[t, q] * scale
            means[t, q] = mean + middle * gap
    return logs


@kernel
def _add_outer_products(gram: Floats, table: Floats, weights: Floats) -> None:
    """Add the later columns' weighted products: with each other, and last with the first."""
    size = len(gram)
    block = np.empty((size + 1, _BLOCK + 8))
    for low in range(0, len(table), _BLOCK):
        here, weights_here = table[low : low + _BLOCK], weights[low : low + _BLOCK]
        for i in range(len(here)):
            block[size, i] = weights_here[i] * here[i, 0]
            for q in range(size):
                block[q, i] = here[i, q + 1]
        add_cross_products(gram, block, weights_here)


@kernel
def fill_score_residuals(filing: Filing, rows: Rows, sums: Sums, residuals: Floats) -> None:
    """Write each row's integral of (x - mean x) against its martingale, shaped like ``x``."""
    x, cases, last = rows.x, rows.cases, filing.ends[:, 1]
    risk, exposure, means, gaps, rates = sums
    drift = np.empty_like(means)
    for t in range(len(means)):
        for q in range(x.shape[1]):
            drift[t, q] = rates[RISE, t] * means[t, q] + rates[TILTED_RISE, t] * gaps[t, q]
    sum_over_ranges(filing, drift, residuals, np.empty_like(means))
    for j in range(len(x)):
        for q in range(x.shape[1]):
            residuals[j, q] = risk[j] * (residuals[j, q] - x[j, q] * exposure[j])
    for case in range(len(cases)):
        j = cases[case]
        t = last[j]
        level, tilt = risk[j] * rates[SPARED, t], risk[j] * rates[TILTED_SPARED, t]
        for q in range(x.shape[1]):
            residuals[j, q] += x[j, q] - means[t, q] - (level * means[t, q] + tilt * gaps[t, q])


@kernel(allocates=False)
def add_by_group(
    table: Floats, weights: Floats, places: Integers, groups: Integers, totals: Floats
) -> None:
    """Add the weighted rows of a filed table to their groups, which are in the data's order."""
    for i in range(len(places)):
        j, group = np.uint64(places[i]), np.uint64(groups[i])
        for q in range(totals.shape[1]):
            totals[group, q] += weights[i] * table[j, q + 1]
