"""The bad-input battery's clean data, one watched call, and the checks of what it returns."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyimpl as pi
from pyimpl.errors import PyimplError, PyimplWarning

GAPS = [3, 40, 77]


@cache
def patients(n=120):
    """Outcome y, treatment a, covariates x and u, weight w, instrument z, and prior outcome p."""
    random = np.random.RandomState(1)
    x, u, p, noise = random.normal(size=(4, n))
    z = random.binomial(1, 0.5, n)
    a = 1 * (x / 2 + z * (1.5 + p) + random.normal(size=n) > 1)
    y = a + x + u + p + noise
    columns = {"y": y, "a": a, "x": x, "u": u, "p": p, "z": z, "w": random.uniform(1, 3, n)}
    columns |= {"b": 1 * (y > 0), "grade": np.digitize(y, [-1, 1]) + 9, "g": np.arange(n) % 30}
    columns |= {"t": random.uniform(1, 9, n), "count": random.randint(1, 50, n)}
    records = {"id": np.arange(n), "entry": 0.0, "exit": 20.0, "start": columns["t"], "dose": 1}
    return pd.DataFrame(columns | records | {"length": columns["w"], "time": 10 + x})


@cache
def histories():
    rows = pi.simulate_point_process(300, seed=1)
    return rows.assign(u=np.random.RandomState(1).binomial(1, 0.5, len(rows)))


@dataclass
class Given:
    """One call's input. Whatever it hands out is kept beside a copy, to show any change."""

    table: pd.DataFrame
    covariates: tuple[str, ...] = ("x", "u")
    backwards: str | None = None
    handed: list = field(default_factory=list)

    @property
    def data(self):
        return self._hand(self.table)

    def only(self, *names):
        return self._hand(self.table.loc[:, self.table.columns.isin(names)])

    def beside(self, *names):
        return self.only(*names, *self.covariates)

    def __getitem__(self, name):
        return self._hand(self.table[name].iloc[:: -1 if name == self.backwards else 1])

    def model(self, start):
        return f"{start} {' + '.join(self.covariates)}"

    def _hand(self, value):
        self.handed.append((own := value.copy(), value))
        return own


def estimated(result):
    """Estimates and standard errors, without the terms that are reported as aliased."""
    found = result.estimates
    return np.array([found.estimate, found.std_error])[:, ~np.isnan(found.estimate)]


@dataclass(frozen=True)
class Entry:
    """``named`` columns are looked up in a frame, ``framed`` ones are all of one, and ``series``
    are passed apart. ``right`` replaces the usual check of a result, by fault or "fault in column".
    With ``beside_a_fit``, a series must line up with the rows of an earlier result.
    """

    call: Callable
    named: str = ""
    framed: str = ""
    series: str = ""
    numbers: Callable = estimated
    right: Mapping[str, Callable] = field(default_factory=dict)
    table: Callable = patients
    beside_a_fit: bool = False


@dataclass
class Run:
    entry: Entry
    given: Given
    result: object
    warned: set

    @property
    def numbers(self):
        return np.asarray(self.entry.numbers(self.result), dtype=float)


def run(entry, given):
    """The result, or the pyimpl error in its place."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = entry.call(given)
        except PyimplError as error:
            result = error
    assert not [
        str(each.message) for each in caught if not issubclass(each.category, PyimplWarning)
    ]
    for handed, original in given.handed:
        assert handed.equals(original), "the input was modified"
    return Run(entry, given, result, {each.category for each in caught})


def agrees(found, given):
    assert_allclose(found.numbers, run(found.entry, given).numbers, rtol=1e-6, atol=1e-9)


def as_clean(found):
    agrees(found, Given(found.entry.table()))


def as_logicals(name):
    """A flag that is 1 in every row is good data, which need only be read as such."""
    return lambda found: agrees(found, Given(found.entry.table().assign(**{name: True})))


def as_without_x(found):
    agrees(found, Given(found.entry.table(), covariates=("u",)))


def as_complete_rows(dropped=lambda result: result.n_dropped):
    def check(found):
        agrees(found, Given(found.entry.table().drop(GAPS)))
        assert dropped(found.result) == len(GAPS)

    return check


def counts_gaps(counted):
    return holds(lambda found: counted(found.result) == len(GAPS))


def no_answer(found):
    pytest.fail(f"no error, and warnings {found.warned}, for {found.numbers.ravel()[:6]}")


def equals(expected):
    return lambda found: assert_allclose(found.numbers, expected(found.given), atol=1e-7)


def holds(condition):
    def check(found):
        assert condition(found), found.result

    return check


def warns(category):
    return holds(lambda found: category in found.warned)


separates = warns(pi.errors.SeparationWarning)
does_not_converge = holds(
    lambda found: found.warned & {pi.errors.ConvergenceWarning, pi.errors.SeparationWarning}
)
has_no_errors = holds(lambda found: np.isnan(found.result.estimates.std_error).all())
