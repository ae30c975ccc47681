"""What the suite's modules share."""

from __future__ import annotations

from pathlib import Path

from pyimpl.datasets import FIXTURES
from r_reference.pairs import RFunction

PAPERS = FIXTURES / "papers"
_TOOLS = Path(__file__).parent.parent / "tools"


def tool(function: str, *files: str) -> RFunction:
    """A function that the named files of ``r_reference/tools`` define."""
    return RFunction(function, files=[_TOOLS / file for file in files])
