"""Two outcomes side by side: every output by name, element by element."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from r_reference import values
from r_reference.conditions import compare_refusals, compare_warnings
from r_reference.errors import UsageError
from r_reference.grids import Grid, MismatchError, aligned, as_grid
from r_reference.pairs import Outcome, Pair, Values
from r_reference.results import ALL_DIGITS, Comparison, Verdict
from r_reference.tolerances import Close, Exact, Magnitude, MonteCarlo, Printed, Tolerance

_ABSENT = object()


def matches(name: str, pattern: str, outputs: Collection[str] = ()) -> bool:
    """Whether a pattern covers an output, or the list or frame that holds it.

    R's names have dots too: where ``p`` is itself among the ``outputs``, it holds no ``p.value``.
    """
    if pattern in outputs:
        return name == pattern
    return (
        f"{name}.".startswith(f"{pattern}.")
        or fnmatchcase(name, pattern)
        or fnmatchcase(name, f"{pattern}.*")
    )


def compare_outcomes(
    pair: Pair, case: str, port: Outcome, reference: Outcome, *, port_is_r: bool = False
) -> list[Comparison]:
    """Compare refusals, or else values and warnings. ``port_is_r`` compares R with itself."""
    side = "r" if port_is_r else "python"
    if port.error is not None or reference.error is not None:
        return [compare_refusals(pair.conditions, case, port.error, reference.error, side)]
    unpaired = {name for name in pair.context if port_is_r or name not in port.values}
    ours, theirs = (
        {name: value for name, value in outcome.values.items() if name not in unpaired}
        for outcome in (port, reference)
    )
    comparisons = compare_values(
        ours, theirs, pair.tolerance_by_output, case=case, context=reference.values
    )
    if port.warnings or reference.warnings:
        comparisons.append(
            compare_warnings(pair.conditions, case, port.warnings, reference.warnings, side)
        )
    return comparisons


def compare_values(
    port: Values,
    reference: Values,
    tolerances: Mapping[str, Tolerance],
    *,
    case: str = "",
    context: Values | None = None,
) -> list[Comparison]:
    """Compare named outputs. One that a side lacks, or that has no tolerance, differs."""
    comparisons = []
    leaves = list(_leaves("", port, reference, tolerances))
    outputs = {name for name, _, _ in leaves}
    for name, ours, theirs in leaves:
        tolerance = _tolerance(name, tolerances, outputs)
        try:
            if ours is _ABSENT or theirs is _ABSENT:
                raise MismatchError(f"the {'port' if ours is _ABSENT else 'reference'} lacks it")
            if tolerance is None:
                raise MismatchError("it has no tolerance")
            comparison = _compare_output(ours, theirs, tolerance, context or reference)
        except MismatchError as error:
            comparison = Comparison("", "", Verdict.DIFFERS, mismatch=str(error))
        comparisons.append(replace(comparison, case=case, output=name))
    return comparisons or [Comparison(case, "outputs", Verdict.DIFFERS, mismatch="there are none")]


def _tolerance(
    name: str, tolerances: Mapping[str, Tolerance], outputs: Collection[str]
) -> Tolerance | None:
    """That of the first pattern to match, unless a later one names a part of what it covers."""
    chosen = None
    for pattern in tolerances:
        if matches(name, pattern, outputs) and (chosen is None or matches(pattern, chosen)):
            chosen = pattern
    return None if chosen is None else tolerances[chosen]


def _leaves(
    name: str, port: Any, reference: Any, tolerances: Mapping[str, Tolerance]
) -> Iterator[tuple[str, Any, Any]]:
    """Walk lists and mixed frames in step, down to the arrays."""
    sides = values.native(port), values.native(reference)
    by_column = all(
        isinstance(side, pd.DataFrame) and side.columns.is_unique for side in sides
    ) and (
        any(pattern.startswith(f"{name}.") for pattern in tolerances)
        or any(dtype.kind not in "biuf" for side in sides for dtype in side.dtypes)
    )
    nested = any(map(_is_nested, sides)) and all(
        isinstance(s, Mapping | list | tuple) for s in sides
    )
    if not (by_column or nested):
        yield name, *sides
        return
    ours, theirs = (
        {str(k): v for k, v in (side.items() if hasattr(side, "items") else enumerate(side))}
        for side in sides
    )
    for key in theirs | ours:
        inner = f"{name}.{key}" if name else key
        yield from _leaves(inner, ours.get(key, _ABSENT), theirs.get(key, _ABSENT), tolerances)


def _is_nested(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not all(map(values.is_scalar, value))
    return isinstance(value, Mapping)


def _compare_output(port: Any, reference: Any, tolerance: Tolerance, context: Values) -> Comparison:
    """Compare one output; raises ``MismatchError`` if the two cannot be aligned."""
    theirs = as_grid(pd.Series(reference) if isinstance(reference, dict) else reference)
    ours = aligned(as_grid(pd.Series(port) if isinstance(port, dict) else port), theirs)
    found = _elements(ours, theirs, tolerance, context)
    if not ours.mismatch:
        return found
    mismatch = "; ".join(filter(None, [ours.mismatch, found.mismatch]))
    return replace(found, verdict=Verdict.DIFFERS, digits=0.0, mismatch=mismatch)


def _elements(ours: Grid, theirs: Grid, tolerance: Tolerance, context: Values) -> Comparison:
    present = ~(ours.missing & theirs.missing | ours.lacking).ravel()
    found = Comparison(
        "",
        "",
        Verdict.AGREES,
        compared=int(present.sum()),
        tolerance=str(tolerance),
        reason=tolerance.reason,
        port_checksum=_checksum(ours),
        reference_checksum=_checksum(theirs),
    )
    if not found.compared:
        return found
    unequal = present & (ours.cells != theirs.cells).ravel()
    if not unequal.any():
        return _at(replace(found, digits=ALL_DIGITS), int(present.argmax()), ours, theirs)
    sized = np.zeros_like(unequal)
    if not (ours.is_text or theirs.is_text):
        sized = (np.isfinite(ours.cells) & np.isfinite(theirs.cells)).ravel()
    if (unequal & sized).any():
        found = _numbers(found, np.flatnonzero(unequal & sized), ours, theirs, tolerance, context)
    if (unsized := unequal & ~sized).any():
        first = _at(found, int(unsized.argmax()), ours, theirs)
        mismatch = f"{first.port} against {first.reference} {first.place}".strip()
        if unsized.sum() > 1:
            mismatch += f", and {unsized.sum() - 1} more"
        found = found if found.absolute else first
        return replace(found, verdict=Verdict.DIFFERS, digits=0.0, mismatch=mismatch)
    return found


def _at(found: Comparison, position: int, ours: Grid, theirs: Grid) -> Comparison:
    shown = ours.show(position), theirs.show(position)
    return replace(found, place=theirs.place(position), port=shown[0], reference=shown[1])


def _numbers(
    found: Comparison,
    at: NDArray[np.intp],
    ours: Grid,
    theirs: Grid,
    tolerance: Tolerance,
    context: Values,
) -> Comparison:
    allowed, size = (part.ravel()[at] for part in _allowance(tolerance, theirs, context))
    with np.errstate(divide="ignore", over="ignore"):
        error = np.minimum(
            abs(ours.cells.ravel()[at] - theirs.cells.ravel()[at]), sys.float_info.max
        )
        relative = np.minimum(error / size, sys.float_info.max)
        digits = float(np.clip(-np.log10(relative.max()), 0, 16))
    outside = ~(error <= allowed)
    if outside.any():
        found = replace(
            found,
            verdict=Verdict.DIFFERS,
            absolute=float(error[outside].max()),
            relative=float(relative[outside].max()),
        )
        relative = np.where(outside, relative, -1)
    return _at(replace(found, digits=digits + 0.0), int(at[relative.argmax()]), ours, theirs)


def _allowance(tolerance: Tolerance, reference: Grid, context: Values) -> tuple[Any, Any]:
    """The error allowed in each element, and the size that its digits are counted against."""
    size = abs(reference.cells)
    match tolerance:
        case Exact():
            return np.zeros_like(size), size
        case Close(rtol=rtol, atol=atol, scale=scale):
            if scale is not None:
                size = np.maximum(size, _magnitude(scale, reference, context))
            allowed = atol + rtol * size
            # Below its floor a number has no significant digits to agree in.
            largest = np.max(size, where=np.isfinite(size), initial=atol)
            return allowed, np.maximum(
                size, min(atol / rtol, largest) if rtol else largest * bool(atol)
            )
        case MonteCarlo(z=z, std_error=std_error) if std_error is not None:
            return z * _magnitude(std_error, reference, context), size
        case Printed(decimals=int(decimals)):
            return 0.5 * 10.0**-decimals + 4 * np.spacing(size), size
    raise UsageError("outside a table, MonteCarlo needs std_error and Printed needs decimals")


def _magnitude(read: Magnitude, reference: Grid, context: Values) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        value = read(context)
    grid = as_grid(values.native(value))
    if grid.labels[0] and grid.cells.shape == reference.cells.shape:
        grid = aligned(grid, reference)
        if grid.mismatch:
            raise MismatchError("the tolerance's scale has other names than the output")
    # An infinite or missing scale must not let everything pass.
    cells = np.nan_to_num(abs(grid.cells), nan=0.0, posinf=0.0)
    return np.broadcast_to(cells, reference.cells.shape)


def _checksum(grid: Grid) -> str:
    if grid.is_text:
        content = repr(grid.cells.tolist()).encode()
    else:
        content = np.where(grid.missing, np.nan, grid.cells).tobytes()
    return hashlib.sha256(content).hexdigest()[:16]
