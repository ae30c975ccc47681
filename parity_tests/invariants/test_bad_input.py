"""Every public function and method that takes data, on every kind of spoilt input.

A call must raise a pyimpl error that names the cause, or pass the fault's check of its result.
Either way it leaves its input as it was, and lets no other library's warning through.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from parity_tests.invariants.bad_input_calls import ENTRIES
from parity_tests.invariants.bad_input_runs import (
    GAPS,
    Given,
    as_clean,
    as_complete_rows,
    as_without_x,
    no_answer,
    run,
)
from pyimpl.errors import PyimplError

BINARY = {"a", "b", "event", "visit"}
WEIGHTS = {"w", "count"}
LABELS = {"g"}


def changed(change):
    return lambda table, name: Given(table.assign(**{name: change(table[name])}))


def in_gaps(value):
    return changed(lambda column: column.astype(float).mask(column.index.isin(GAPS), value))


def wide(table, name):
    """Eight rows, four of each arm where there are arms, and twelve covariates."""
    rows = table.groupby("a").head(4) if "a" in table else table.head(8)
    more = {f"x{j}": np.random.RandomState(10 + j).normal(size=8) for j in range(10)}
    return Given(rows.assign(**more), covariates=("x", "u", *more))


def named(entry):
    return entry.named.split()


def in_frames(entry):
    return named(entry) + entry.framed.split()


def every(entry):
    return in_frames(entry) + entry.series.split()


def among(names):
    return lambda entry: [name for name in every(entry) if name in names]


def numeric(entry):
    return [name for name in every(entry) if name not in LABELS]


def paired(entry):
    """A series that has nothing beside it cannot be out of line."""
    has_company = entry.beside_a_fit or len(every(entry)) > 1
    return [name for name in entry.series.split() if has_company or name in LABELS]


@dataclass(frozen=True)
class Fault:
    """``spoil`` is tried on each of ``columns``; an error's message must match ``cause``."""

    kind: str
    columns: Callable
    spoil: Callable
    cause: str
    check: Callable = no_answer
    variant: str = ""


ONE_ARM = "both groups|one arm|no treated|does not vary|(two|2|two or more) (categories|classes|levels)|no (events|visits)|at least one outcome"
MISSING = "missing|no length"
WIDE = r"columns, but only|columns for \d+ weighted rows|folds need at least|not identified"
CODING = "0/1|0 and 1|numeric|text"
FAULTS = [
    Fault(
        "misspelt",
        named,
        lambda table, name: Given(table.rename(columns={name: name + "_"})),
        "(no|needs a) column .*'{name}'",
    ),
    Fault(
        "duplicate",
        in_frames,
        lambda table, name: Given(pd.concat([table, table[name] + 1], axis=1)),
        "more than one column named '{name}'",
    ),
    Fault(
        "no rows",
        lambda entry: every(entry)[:1],
        lambda table, _: Given(table.head(0)),
        "no rows|has 0$",
    ),
    Fault("one arm", among(BINARY), changed(lambda _: 0), ONE_ARM, variant="zeros"),
    Fault("one arm", among(BINARY), changed(lambda _: 1), ONE_ARM, variant="ones"),
    Fault("constant", among({"x"}), changed(lambda _: 2.0), "constant|does not vary", as_without_x),
    Fault("all missing", every, changed(lambda _: np.nan), f"{MISSING}|observ|empty"),
    Fault("gaps", every, in_gaps(np.nan), MISSING, as_complete_rows()),
    Fault("infinite", numeric, in_gaps(np.inf), "finite|0/1"),
    Fault("text", every, changed(lambda column: column.map(str)), f"{CODING}|numbers", as_clean),
    Fault("1 or 2", among(BINARY), changed(lambda column: column + 1), CODING, as_clean),
    Fault(
        "yes or no",
        among(BINARY),
        changed(lambda column: column.map({0: "no", 1: "yes"})),
        CODING,
        as_clean,
    ),
    Fault("negative", among(WEIGHTS), in_gaps(-1.0), "negative|above zero"),
    Fault("wide", among({"x"}), wide, WIDE),
    Fault(
        "out of line",
        paired,
        lambda table, name: Given(table, backwards=name),
        "does not line up",
        as_clean,
    ),
]

CASES = [
    pytest.param(
        name, fault, column, id="-".join(filter(None, [name, fault.kind, fault.variant, column]))
    )
    for name, entry in ENTRIES.items()
    for fault in FAULTS
    for column in fault.columns(entry)
]


@pytest.mark.parametrize("name", ENTRIES)
def test_the_clean_call_gives_finite_numbers(name):
    found = run(ENTRIES[name], Given(ENTRIES[name].table()))
    assert not isinstance(found.result, PyimplError), found.result
    assert found.numbers.size and np.isfinite(found.numbers).all()
    assert {key.partition(" in ")[0] for key in found.entry.right} <= {
        fault.kind for fault in FAULTS
    }


@pytest.mark.parametrize(("name", "fault", "column"), CASES)
def test_spoilt_input_gets_the_right_result_or_a_named_cause(name, fault, column):
    entry = ENTRIES[name]
    found = run(entry, fault.spoil(entry.table(), column))
    if isinstance(found.result, PyimplError):
        assert re.search(fault.cause.format(name=column), str(found.result)), str(found.result)
    else:
        usual = entry.right.get(fault.kind, fault.check)
        entry.right.get(f"{fault.kind} in {column}", usual)(found)
