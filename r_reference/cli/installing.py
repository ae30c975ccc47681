"""Commands that create and inspect the R environment."""

from __future__ import annotations

from functools import partial
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def setup(
    package: Annotated[
        list[str] | None, typer.Option(help="A further R package from conda-forge.")
    ] = None,
    channel: Annotated[str, typer.Option(help="Or the URL of its mirror.")] = "conda-forge",
    cran: Annotated[
        bool, typer.Option("--cran", help="Also install simcausal, from CRAN.")
    ] = False,
    mirror: Annotated[str, typer.Option(help="The CRAN mirror.")] = "https://cloud.r-project.org",
) -> None:
    """Create the pinned R environment in the cache folder. Safe to rerun or interrupt."""
    from r_reference import environment
    from r_reference.bridge import shared_session
    from r_reference.cran import install
    from r_reference.project import settings

    say = partial(print, flush=True)
    environment.create([*(package or ()), *settings().r_packages], channel=channel, say=say)
    session = shared_session()
    if cran:
        install(list(environment.PINS["cran"]), mirror, session, say)
    say(f"R {session.versions()['R']} answers, from {environment.find().origin}.")


@commands.command()
def doctor() -> None:
    """Say what is installed, what is missing, and how to get it."""
    from r_reference import environment
    from r_reference.bridge import shared_session
    from r_reference.project import settings
    from r_reference.report.terminal import console, grid
    from r_reference.results import python_versions

    out = console()
    out.print(", ".join(f"{name} {version}" for name, version in python_versions().items()))
    out.print("verify, reproduce and list need no R.")
    runtime = environment.find()
    pins = environment.PINS
    wanted = {"R": pins["runtime"]["r-base"], **pins["packages"], **pins["cran"]}
    extra = [name for name in settings().r_packages if name not in wanted]
    wanted |= dict.fromkeys(extra, "")
    found = shared_session().versions(list(wanted)[1:])
    out.print(f"R runs under {runtime.python} (from {runtime.origin}).\n")
    rows = []
    for name, pin in wanted.items():
        pin = pin.replace("_", "-")
        if name not in found:
            state = "missing: run `rparity setup" + (" --cran`" if name in pins["cran"] else "`")
        else:
            same = not pin or found[name].replace("-", ".") == pin.replace("-", ".")
            state = "ok" if same else "another version: live results may drift"
        rows.append([name, pin, found.get(name, "-"), state])
    out.print(grid(["package", "pinned", "found", "state"], rows))
    raise typer.Exit(0 if {*pins["packages"], *extra} <= found.keys() else 2)
