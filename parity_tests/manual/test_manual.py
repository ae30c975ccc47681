"""The manual's examples run, its links lead somewhere, and its generated pages are current.

A page's blocks run in order, in one empty folder. A `python` block is executed; a block whose
fence says `title="path"` is saved there; in a `console` block each `$` line is run, and must
print the lines below it and exit with 0, or as its comment says. The examples must save each
picture that the page shows.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from r_reference.report.documents import manual_pages
from r_reference.suite import SUITE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PROGRAMS = {"rparity": "r_reference", "pytest": "pytest"}


def name(page):
    return page.relative_to(ROOT).as_posix()


def with_examples():
    for page in PAGES:
        languages = {language for language, _, _ in BLOCK.findall(page.read_text("utf-8"))}
        if languages & {"python", "console"}:
            yield pytest.param(
                page, id=name(page), marks=[pytest.mark.live] if "console" in languages else []
            )


def run_console(block):
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        line, *shown = step.splitlines()
        program, *arguments = shlex.split(line, comments=True)
        finished = subprocess.run(
            [sys.executable, "-m", PROGRAMS[program], *arguments],
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
        )
        printed = " ".join((finished.stdout + finished.stderr).split())
        assert finished.returncode == int(line.partition("# exits ")[2] or 0), printed
        for part in (part for expected in shown for part in expected.split("...")):
            assert " ".join(part.split()) in printed


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RPARITY_SUITE", raising=False)
    namespace = {"__name__": "__main__"}
    for language, title, block in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(block, "utf-8")
        elif language == "python":
            exec(compile(block, name(page), "exec"), namespace)
        elif language == "console":
            run_console(block)
    plt.close("all")
    pictures = re.findall(r"!\[.*\]\(.*images/(.+)\)", page.read_text("utf-8"))
    assert [picture for picture in pictures if not Path(picture).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    targets = re.findall(r"(?<!\\)\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_prose_names_each_file_to_save(page):
    """A rendered page does not show a fence's title."""
    text = page.read_text("utf-8")
    prose = BLOCK.sub("", text)
    assert [title for _, title, _ in BLOCK.findall(text) if title and title not in prose] == []


def test_the_generated_pages_are_current():
    stale = [
        page
        for page, text in manual_pages([SUITE]).items()
        if (ROOT / "docs" / page).read_text("utf-8") != text
    ]
    assert not stale, "run `rparity docs docs`"
