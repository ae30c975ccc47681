"""pyimpl's pairs and paper tables: each module's ``PAIRS``, ``TABLES`` and ``TRANSLATIONS``."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from pyimpl import datasets
from r_reference.suites import Suite

_FIRST_USE = """
import pyimpl as pi
fit = pi.glm("low ~ smoke * lwt + factor(race)", pi.datasets.load("birthwt"), family="binomial")
print(pi.margins(fit))
"""


@cache
def _collect() -> Suite:
    modules = [
        importlib.import_module(found.name)
        for found in pkgutil.iter_modules(__path__, f"{__name__}.")
    ]
    return Suite(
        datasets.FIXTURES,
        pairs=[pair for module in modules for pair in getattr(module, "PAIRS", ())],
        tables=[table for module in modules for table in getattr(module, "TABLES", ())],
        translations=[each for module in modules for each in getattr(module, "TRANSLATIONS", ())],
        datasets=datasets.load,
        first_use=_FIRST_USE,
    )


def __getattr__(name: str) -> Suite:
    # Collected on demand, so that importing one module does not import them all.
    if name == "SUITE":
        return _collect()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
