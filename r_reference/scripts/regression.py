"""A translated script as a test that needs no R: a Python file, and a recording beside it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from r_reference import recordings
from r_reference.discovery import load_translations
from r_reference.errors import UsageError
from r_reference.files import write_atomically
from r_reference.pairs import Case, Outcome
from r_reference.results import Check
from r_reference.scripts.translate import TranslatedScript, compare_result

_HEADER = '"""Written by `rparity translate`. R\'s answers are in the JSON file beside it."""'
_INPUTS = "inputs"


def check_target(path: Path) -> None:
    """Only a test that an earlier translation wrote may be replaced."""
    if path.suffix != ".py":
        raise UsageError(f"the test must be a .py file; got {path}")
    is_ours = path.exists() and path.read_bytes().startswith(_HEADER.encode())
    for taken in path, path.with_suffix(".json"):
        if taken.exists() and not is_ours:
            raise UsageError(f"{taken} exists already, and translate did not write it")


def write(script: TranslatedScript, path: Path, r_name: str, suites: Sequence[str]) -> None:
    cases = [(Case(_INPUTS, script.inputs), Outcome())]
    lines = [
        _HEADER,
        "",
        *sorted(script.imports),
        "from r_reference.scripts.regression import Answers",
    ]
    lines += ["", "", "def test_the_calls_give_the_answers_of_r():"]
    lines += [
        f"    answers = Answers(__file__, suites={list(suites)!r})",
        "    inputs = answers.inputs",
    ]
    for call in script.repeated:
        cases.append(
            (Case(call.variable, {"function": call.translation.key}), Outcome(call.reference))
        )
        lines += ["", _comment(call.r_call), f"    {call.variable} = {call.source}"]
        lines.append(f"    answers.check({call.variable!r}, {call.variable})")
    for check in script.checks:
        for gap in filter(None, [*check.faults, check.not_run]):
            lines += ["", _comment(f"Not checked here: {check.name}: {gap}")]
    lines += ["", "", 'if __name__ == "__main__":', "    test_the_calls_give_the_answers_of_r()"]
    write_atomically(path, "\n".join(lines) + "\n")
    recordings.save(
        recordings.Recording(r_name, "", script.versions, {}, cases), path.with_suffix(".json")
    )


def _comment(text: str) -> str:
    return "    # " + "".join(letter if letter.isprintable() else " " for letter in text)


class Answers:
    """What R passed to each call of a script, and what it got back."""

    def __init__(self, test_file: str, *, suites: Sequence[str] = ()) -> None:
        cases = recordings.load(Path(test_file).with_suffix(".json")).cases
        self._calls = {case.id: (case.inputs, outcome) for case, outcome in cases}
        self._translations = {each.key: each for each in load_translations(suites)}
        self.inputs = self._calls[_INPUTS][0]

    def check(self, variable: str, result: Any) -> None:
        """Raise ``AssertionError`` unless the result has R's outputs."""
        about, outcome = self._calls[variable]
        translation = self._translations[about["function"]]
        check = Check(
            variable, comparisons=compare_result(translation, result, outcome.values, variable)
        )
        if not check.passed:
            raise AssertionError("\n".join(check.problems()))
