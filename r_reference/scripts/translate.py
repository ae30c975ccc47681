"""Run an R script unmodified, and repeat each of its calls to a ported function in Python."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from r_reference import codec
from r_reference.bridge import RSession
from r_reference.compare import compare_values
from r_reference.errors import NO_ANSWER, UsageError
from r_reference.pairs import RFunction, Values
from r_reference.results import Check, Comparison, Verdict, any_evidence
from r_reference.scripts.compare import WORKSPACE_R
from r_reference.sides import run_port
from r_reference.translations import (
    Printer,
    RCode,
    Result,
    Translation,
    UntranslatedError,
    evaluate,
    python_name,
    simplified,
)

# Of one call in a loop. Each run's data are held until the script ends.
MAX_RUNS = 1000
MAX_BYTES = 200_000_000
_INTERCEPT = RFunction(
    "intercepted_calls", files=[WORKSPACE_R, WORKSPACE_R.with_name("intercept.R")]
)


@dataclass(frozen=True)
class Repeated:
    """A call that Python could make: ``variable = source``, and R's outputs for it."""

    variable: str
    source: str
    r_call: str
    translation: Translation
    reference: Values


@dataclass
class TranslatedScript:
    """``checks`` has one for each place in the script that makes a call."""

    versions: dict[str, str]
    checks: list[Check] = field(default_factory=list)
    repeated: list[Repeated] = field(default_factory=list)
    inputs: dict[str, Any] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)


def translate(
    code: str,
    translations: Sequence[Translation],
    session: RSession,
    *,
    timeout: float = 3600.0,
    keep_going: bool = False,
    runs: int | None = None,
) -> TranslatedScript:
    """A call in a loop agrees only if all its runs do, or the first ``runs`` if that is given."""
    if not translations:
        raise UsageError("no suite declares any translations")
    packages = sorted({each.r.partition("::")[0] for each in translations})
    script = TranslatedScript(session.versions(packages))
    inputs = {
        "code": code,
        "keep_going": keep_going,
        "most": {"runs": runs or MAX_RUNS, "bytes": math.inf if runs else MAX_BYTES},
        "directory": str(Path.cwd()),
        "targets": [*map(_target, range(len(translations)), translations)],
    }
    try:
        reply = session.call(_INTERCEPT, inputs, timeout=timeout)
        log = reply.value or {"calls": [], "stopped": reply.error}
    except NO_ANSWER as error:
        log = {"calls": [], "stopped": str(error)}
    repeater = _Repeater(script)
    by_site: dict[str, list[Check]] = {}
    for number, call in enumerate(log["calls"], 1):
        check = repeater.repeat(number, call, translations[int(call["target"])])
        by_site.setdefault(call["site"], []).append(check)
    script.checks = [
        _merged(checks, int(dict(log["left"]).get(site, 0)), may_leave=runs is not None)
        for site, checks in by_site.items()
    ]
    if log["stopped"] is not None or not (by_site or keep_going):
        fault = (
            f"it stopped early: {log['stopped']}"
            if log["stopped"]
            else "it calls no ported function"
        )
        script.checks.append(Check("the script", "script", faults=[fault]))
    return script


def _target(index: int, translation: Translation) -> Values:
    package, _, name = translation.r.partition("::")
    fields = {key: getattr(translation, key) for key in ("formula", "random", "on", "r_inputs")}
    return fields | {
        "index": index,
        "package": package,
        "name": name,
        "files": replace(translation.r_outputs, code="").source,
        "outputs": translation.r_outputs.code,
        "columns": list(translation.columns),
        "quoted": list(translation.quoted),
    }


def _merged(checks: list[Check], left: int, *, may_leave: bool) -> Check:
    """One check for all the runs of a call, of which ``left`` more were not repeated."""
    times = len(checks) + left
    notes = [f"{len(checks)} of its {times} runs were repeated in Python"] if times > 1 else []
    unfinished = "" if may_leave or not left else "too many runs; --runs N judges by the first N"
    return replace(
        checks[0],
        comparisons=[found for check in checks for found in check.comparisons],
        faults=list(dict.fromkeys(fault for check in checks for fault in check.faults)),
        not_run=next((check.not_run for check in checks if check.not_run), unfinished),
        notes=notes,
    )


def compare_result(
    translation: Translation, result: Any, reference: Values, case: str
) -> list[Comparison]:
    """A Python result's outputs against R's."""
    port = run_port(lambda: translation.outputs(result), {})
    if port.error is not None:
        return [
            Comparison(
                case, "error", Verdict.DIFFERS, mismatch=f"only the port fails: {port.error}"
            )
        ]
    ignored = [*translation.context, *(n for n in translation.optional if reference.get(n) is None)]
    ours, theirs = (
        {name: value for name, value in side.items() if value is not None and name not in ignored}
        for side in (port.values, reference)
    )
    return compare_values(ours, theirs, translation.tolerances, case=case, context=reference)


class _Repeater:
    """Keeps the Python results that later calls refer to, and the inputs that calls share."""

    def __init__(self, script: TranslatedScript) -> None:
        self.script = script
        self.variables: dict[int, str] = {}
        self.results: dict[str, Any] = {}
        self.names_by_checksum: dict[str, str] = {}
        self.symbols: dict[int, str] = {}

    def repeat(self, number: int, call: Values, translation: Translation) -> Check:
        check = Check(f"line {call['line']}: {call['text']}", "call", versions=self.script.versions)
        variable = self.variables[number] = (
            f"{python_name(translation.r.partition('::')[2])}_{number}"
        )
        if "problem" in call:
            return replace(check, not_run=call["problem"])
        arguments = {name: self._argument(value) for name, value in dict(call["arguments"]).items()}
        self.symbols = {
            id(value): dict(call["symbols"]).get(name, name) for name, value in arguments.items()
        }
        if translation.random:
            arguments[".Random.seed"] = call["random_seed"]
            self.symbols[id(call["random_seed"])] = ".Random.seed"
        printer = Printer(self._name_input)
        try:
            invocation = translation.python(arguments)
            source = printer.source(invocation)
        except UntranslatedError as error:
            return replace(check, not_run=f"not ported: {error}")
        check = replace(check, title=f"{variable} = {source}")
        if lacking := printer.needs - self.results.keys():
            return replace(check, not_run=f"it needs {min(lacking)}, which did not run")
        made = run_port(lambda: {"result": evaluate(invocation, self.results)}, {})
        if made.error is not None:
            if re.search(translation.unsupported, made.error):
                return replace(check, not_run=f"not ported: {made.error}")
            return replace(check, faults=[f"only the port refuses: {made.error}"])
        self.results[variable] = made.values["result"]
        self.script.imports |= printer.imports
        self.script.repeated.append(
            Repeated(variable, source, check.name, translation, call["outputs"])
        )
        comparisons = compare_result(translation, made.values["result"], call["outputs"], variable)
        if not any_evidence(comparisons):
            check = replace(check, not_run="its result holds no value to compare")
        return replace(check, comparisons=comparisons)

    def _argument(self, described: Values) -> Any:
        if "result" in described:
            return Result(self.variables[described["result"]])
        if "code" in described:
            return RCode(described["code"], described["class"])
        if "data" in described:
            return simplified(described["data"])
        parts = described["parts"]
        if isinstance(parts, dict):
            return {name: self._argument(part) for name, part in parts.items()}
        return [self._argument(part) for part in parts]

    def _name_input(self, value: Any, hint: str) -> str:
        checksum = codec.checksum(value)
        if checksum not in self.names_by_checksum:
            name = self.symbols.get(id(value), hint)
            if name in self.script.inputs:
                name = f"{name} {len(self.script.inputs) + 1}"
            self.names_by_checksum[checksum], self.script.inputs[name] = name, value
        return f"inputs[{self.names_by_checksum[checksum]!r}]"
