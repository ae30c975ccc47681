"""Commands that create and inspect the R environment."""

from __future__ import annotations

from typing import Annotated

import typer

from r_reference.errors import MissingEnvironmentError

commands = typer.Typer()

_INSTALL_FROM_CRAN = """function(packages, mirror) {
  utils::install.packages(packages, repos = mirror, quiet = TRUE)
}"""


@commands.command()
def setup(
    package: Annotated[
        list[str] | None, typer.Option(help="A further R package from conda-forge.")
    ] = None,
    cran: Annotated[
        bool, typer.Option("--cran", help="Also install simcausal, from CRAN.")
    ] = False,
    mirror: Annotated[str, typer.Option(help="The CRAN mirror.")] = "https://cloud.r-project.org",
) -> None:
    """Create the pinned R environment in the cache folder. Safe to rerun or interrupt."""
    from r_reference import environment
    from r_reference.bridge import shared_session
    from r_reference.project import settings

    environment.create(
        [*(package or ()), *settings().r_packages], say=lambda line: print(line, flush=True)
    )
    session = shared_session()
    wanted = list(environment.PINS["cran"]) if cran else []
    if lacking := [name for name in wanted if name not in session.versions(wanted)]:
        print(f"Installing {', '.join(lacking)} from CRAN ...", flush=True)
        reply = session.call(
            _INSTALL_FROM_CRAN, {"packages": lacking, "mirror": mirror}, timeout=1800
        )
        if not set(lacking) <= set(session.versions(lacking)):
            said = " ".join(filter(None, [reply.error, *reply.warnings]))
            raise MissingEnvironmentError(f"CRAN did not supply {', '.join(lacking)}: {said}")
    print(f"R {session.versions()['R']} answers.")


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
