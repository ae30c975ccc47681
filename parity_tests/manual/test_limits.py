"""Each figure in the table of limits is a constant of the module that enforces it."""

import importlib
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
# In the table's order. A plus joins the modules of one row.
METHODS = """
    design.syntax design.terms design.builders design.splines design.polynomials design.values
    models.robust marginal.margins models.multinom propensity.covariates propensity.optimal
    propensity.coarsening propensity.summary plots.balance propensity.table_one
    learners.super_learner_features learners.linear learners.forest learners.bart missing.plan
    missing.mice network.variables network.skeleton simulate.nodes simulate.point_process
    msm.cohort msm.segments sensitivity.categories+sensitivity.tetrachoric sensitivity.simulation
    resampling.montecarlo
"""
MODULES = [[f"pyimpl.{name}" for name in row.split("+")] for row in METHODS.split()]
MODULES.append(["r_reference.files"])


def test_the_stated_limits_are_those_of_the_code():
    rows = re.findall(r"^\| (.+) \| (.+) \|$", PAGE.read_text("utf-8"), re.MULTILINE)[1:]
    for (what, limits), modules in zip(rows, MODULES, strict=True):
        stated = {int(figure.replace(",", "")) for figure in re.findall(r"\d[\d,]*", limits)}
        constants = [c for name in modules for c in vars(importlib.import_module(name)).values()]
        assert stated and stated <= {value for value in constants if type(value) is int}, what
