"""Run one side of a pair on one case, and judge the two outcomes."""

from __future__ import annotations

import copy
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from r_reference import ledger
from r_reference.bridge import RSession
from r_reference.compare import compare_outcomes
from r_reference.errors import MissingPackageError, UsageError, described
from r_reference.pairs import Case, Outcome, Pair, Values
from r_reference.results import Check, Comparison, Verdict, any_evidence
from r_reference.suites import Suite

# These concern the code or the interpreter, not the analysis.
_HOUSEKEEPING = (
    DeprecationWarning,
    PendingDeprecationWarning,
    FutureWarning,
    ImportWarning,
    ResourceWarning,
)
# Python's warning filters belong to the whole process.
_WARNING_FILTERS = threading.RLock()


def named(value: Any) -> Values:
    """A side that returns one bare value has one output, ``value``."""
    return {str(k): v for k, v in value.items()} if isinstance(value, Mapping) else {"value": value}


def run_port(port: Callable[..., Any], inputs: Values) -> Outcome:
    with _WARNING_FILTERS, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = port(**copy.deepcopy(dict(inputs)))
        except (Exception, SystemExit) as error:
            return Outcome(error=described(error))
    messages = [
        f"{warning.category.__name__}: {warning.message}"
        for warning in caught
        if not issubclass(warning.category, _HOUSEKEEPING)
    ]
    return Outcome(named(value), tuple(dict.fromkeys(messages)))


def run_r(session: RSession, pair: Pair, inputs: Values) -> Outcome:
    reply = session.call(pair.r_function, inputs, packages=pair.packages, timeout=pair.timeout)
    return Outcome(named(reply.value) if reply.error is None else {}, reply.warnings, reply.error)


def r_versions(session: RSession, pair: Pair) -> dict[str, str]:
    versions = session.versions(pair.packages)
    if lacking := [package for package in pair.packages if package not in versions]:
        raise MissingPackageError(
            f"R lacks the package {', '.join(lacking)}; `rparity doctor` shows how to get it, "
            "once it is listed under r-packages in [tool.rparity]"
        )
    return versions


def judge(suite: Suite, pair: Pair, case: Case, reference: Outcome) -> list[Comparison]:
    """Run the port on a case and compare it with R's outcome, in the light of the ledger."""
    inputs = suite.resolve(case.inputs)
    port = run_port(pair.python, inputs)
    entries = suite.entries_for(pair)

    def holds(situation: str) -> bool:
        return bool(pair.situations[situation](inputs, reference.values))

    try:
        comparisons = compare_outcomes(pair, case.id, port, reference)
        outputs = {comparison.output for comparison in comparisons}
        return [ledger.explain(c, entries, holds=holds, beside=outputs) for c in comparisons]
    except Exception as error:  # Scales and situations are the user's code.
        cause = str(error) if isinstance(error, UsageError) else described(error)
        mismatch = f"a tolerance or situation could not be evaluated: {cause}"
        return [Comparison(case.id, "comparison", Verdict.DIFFERS, mismatch=mismatch)]


def concluded(
    suite: Suite, pair: Pair, comparisons: list[Comparison], faults: Sequence[str], **more: Any
) -> Check:
    """A pair's check. Unless the pair is about refusals alone, it must have compared a value."""
    if not faults and pair.tolerance_by_output and not any_evidence(comparisons):
        faults = ["no value was compared: every case was refused, empty or missing"]
    return suite.check(pair, comparisons=comparisons, faults=faults, **more)
