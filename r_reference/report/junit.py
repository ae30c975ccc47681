"""A run as JUnit XML. What could not run is an error, so that CI never passes over it."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from r_reference.results import Run, Verdict

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_junit(run: Run) -> str:
    verdicts = [check.verdict for check in run.checks]
    counts = {
        "tests": len(verdicts),
        "failures": verdicts.count(Verdict.DIFFERS),
        "errors": verdicts.count(Verdict.NOT_RUN),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {"name": "rparity", **{k: str(n) for k, n in counts.items()}}
    )
    for check in run.checks:
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"rparity.{check.kind}", name=check.name
        )
        if not check.passed:
            tag = "failure" if check.verdict is Verdict.DIFFERS else "error"
            ElementTree.SubElement(case, tag, message=check.verdict.value).text = "\n".join(
                check.problems()
            )
    ElementTree.indent(root)
    return _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode")) + "\n"
