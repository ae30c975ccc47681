import os
import sys
from dataclasses import dataclass

import pytest

from r_reference.cli import main


@dataclass
class Finished:
    status: int
    text: str


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project as the working folder, with a space and an accent in its path."""
    folder = tmp_path / "mon étude"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("RPARITY_SUITE", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return folder


@pytest.fixture
def rparity(project, monkeypatch, capsys):
    """Runs the command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rparity", *map(os.fspath, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code, "".join(capsys.readouterr()))

    return run


@pytest.fixture
def edit():
    def replace_in(path, old, new):
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    return replace_in
