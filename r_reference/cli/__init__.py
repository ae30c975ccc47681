"""The ``rparity`` command. Commands import what they need when run, so that help is instant."""

from __future__ import annotations

import sys

import typer

from r_reference.cli import checking, installing, porting, reporting, timing
from r_reference.errors import ParityError

app = typer.Typer(
    help="Prove that a Python port gives R's numbers.",
    epilog="Exit status: 0 if nothing differs; 1 if something differs or could not run; "
    "2 for bad usage or a missing environment.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (checking, porting, reporting, timing, installing):
    app.add_typer(_module.commands)


def main() -> None:
    try:
        app()
    except (ParityError, OSError) as error:
        print(f"rparity: {error}", file=sys.stderr)
        sys.exit(2)
