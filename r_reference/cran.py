"""Install the R packages that conda-forge lacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from r_reference import environment
from r_reference.bridge import RSession
from r_reference.errors import MissingEnvironmentError

# R refuses to install a package while the lock of a killed installation is there.
_INSTALL = """function(packages, mirror) {
  unlink(file.path(.libPaths()[1], paste0("00LOCK-", packages)), recursive = TRUE)
  utils::install.packages(packages, repos = mirror, quiet = TRUE)
}"""


def install(
    packages: Sequence[str], mirror: str, session: RSession, say: Callable[[str], None]
) -> None:
    """Install those of the packages that R lacks. Safe to rerun and to interrupt."""
    with environment.sole_installer():
        present = session.versions(packages)
        if lacking := [name for name in packages if name not in present]:
            say(f"Installing {', '.join(lacking)} from CRAN ...")
            reply = session.call(_INSTALL, {"packages": lacking, "mirror": mirror}, timeout=1800)
            if not set(lacking) <= set(session.versions(lacking)):
                said = " ".join(filter(None, [reply.error, *reply.warnings]))
                raise MissingEnvironmentError(f"CRAN did not supply {', '.join(lacking)}: {said}")
