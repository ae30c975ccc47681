"""Find the Python that can run R, or create it from conda-forge."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import re
import shutil
import sys
import tomllib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from r_reference.errors import MissingEnvironmentError, UsageError
from r_reference.files import write_atomically

PINS: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
)
_COMPLETE = "rparity-complete.json"


@dataclass(frozen=True)
class Runtime:
    """A Python that has rpy2, and where it came from."""

    python: Path
    origin: str

    def variables(self) -> dict[str, str]:
        """The worker's environment: English messages, UTF-8, UTC and one thread."""
        variables = dict(os.environ)
        variables |= {"LANGUAGE": "en", "TZ": "UTC"}
        variables["LC_ALL"] = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        variables |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        variables["PATH"] = os.pathsep.join([str(self.python.parent), variables.get("PATH", "")])
        if (r_home := self.python.parent.parent / "lib" / "R").is_dir():
            # A self-contained environment: the user's own libraries were built for another.
            variables |= {"R_HOME": str(r_home), "R_LIBS_USER": "NULL", "PYTHONNOUSERSITE": "1"}
            for name in ("PYTHONPATH", "PYTHONHOME"):
                variables.pop(name, None)
        return variables


def cache_folder() -> Path:
    return Path(os.environ.get("RPARITY_HOME") or platformdirs.user_cache_dir("rparity")).resolve()


def reproducer_folder() -> Path:
    return cache_folder() / "reproducers"


def prefix() -> Path:
    """Where the pinned environment lives. Other pins get another folder."""
    digest = hashlib.sha256(" ".join(_pinned_specs()).encode()).hexdigest()
    return cache_folder() / f"r-{digest[:10]}"


def find() -> Runtime:
    """``RPARITY_PYTHON`` if set; else the pinned environment; else this Python, if it has rpy2."""
    if os.name != "posix":
        raise MissingEnvironmentError("running R needs Linux, macOS or WSL; replay works anywhere")
    if chosen := os.environ.get("RPARITY_PYTHON"):
        if not (python := shutil.which(chosen)):
            raise MissingEnvironmentError(f"RPARITY_PYTHON names {chosen}, which is no program")
        return Runtime(Path(python).absolute(), "RPARITY_PYTHON")
    if (prefix() / _COMPLETE).exists():
        return Runtime(prefix() / "bin" / "python", "rparity setup")
    if importlib.util.find_spec("rpy2"):
        return Runtime(Path(sys.executable), "this Python's rpy2")
    raise MissingEnvironmentError("R is not set up; run `rparity setup`")


def create(
    extra_packages: Sequence[str] = (),
    *,
    channel: str = "conda-forge",
    say: Callable[[str], None] = print,
) -> Path:
    """Create the pinned environment, or add R packages to it. Safe to rerun and to interrupt."""
    target = prefix()
    if re.search(r"\s", str(target)):
        raise UsageError(
            f"R cannot run from a path with a space, as {target} has; set RPARITY_HOME"
        )
    # Conda environments cannot be moved, so a marker written last stands in for a rename.
    marker = target / _COMPLETE
    with sole_installer():
        had = json.loads(marker.read_text(encoding="utf-8")) if marker.exists() else []
        wanted = sorted({*had, *map(_conda_name, extra_packages)})
        if marker.exists() and wanted == had:
            say(f"R is already set up in {target}")
            return target
        if not marker.exists():
            shutil.rmtree(target, ignore_errors=True)
        _install([*_pinned_specs(), *wanted], target, channel, say)
        write_atomically(marker, json.dumps(wanted))
    say(f"R is set up in {target}")
    return target


def sole_installer() -> AbstractContextManager[object]:
    """Wait for other runs that change the environment."""
    from filelock import FileLock

    cache_folder().mkdir(parents=True, exist_ok=True)
    return FileLock(prefix().with_suffix(".lock"))


def _conda_name(package: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9.]*", package):
        raise UsageError(f"{package!r} is not the name of an R package")
    return f"r-{package.lower()}"


def _pinned_specs() -> list[str]:
    pins = PINS["runtime"] | {_conda_name(name): pin for name, pin in PINS["packages"].items()}
    return [f"{name} =={pin}" for name, pin in pins.items()]


def _install(specs: list[str], target: Path, channel: str, say: Callable[[str], None]) -> None:
    import asyncio

    import rattler

    async def solve_and_link() -> None:
        say(f"Resolving R and its packages on {channel} ...")
        # Adding a package leaves the others as they are, so that R still runs if it is cut short.
        installed = [*map(rattler.PrefixRecord.from_path, target.glob("conda-meta/*.json"))]
        records = await rattler.solve(
            [channel],
            specs,
            locked_packages=installed,
            gateway=rattler.Gateway(cache_dir=cache_folder() / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        present = {record.file_name for record in installed}
        sizes = [record.size or 0 for record in records if record.file_name not in present]
        say(f"Installing {len(sizes)} packages ({sum(sizes) / 1e6:.0f} MB to download) ...")
        await rattler.install(records, target, cache_dir=cache_folder() / "packages")

    try:
        asyncio.run(solve_and_link())
    except Exception as error:  # rattler's errors share no base class
        raise MissingEnvironmentError(f"the R environment was not created: {error}") from error
