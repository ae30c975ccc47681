"""Translate the help-page examples of every ported function, from the installed packages."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace

from r_reference.bridge import RSession
from r_reference.results import Check
from r_reference.scripts.translate import translate
from r_reference.translations import Translation

_EXAMPLES = """function(package, topic) {
  found <- if (nzchar(system.file(package = package))) utils::help((topic), (package))
  if (!length(found)) return(NULL)
  page <- tools::Rd_db(package)[[paste0(basename(found[[1]]), ".Rd")]]
  code <- utils::capture.output(tools::Rd2ex(page, commentDonttest = FALSE))
  list(page = basename(found[[1]]), code = paste(code, collapse = "\\n"))
}"""


def help_pages(topics: Iterable[str], session: RSession) -> dict[str, str | None]:
    """Each page's examples by ``package/page``; None where the package is not installed."""
    pages: dict[str, str | None] = {}
    for package, _, topic in (each.partition("/") for each in dict.fromkeys(topics)):
        found = session.value(_EXAMPLES, package=package, topic=topic)
        if found is None and package not in session.versions([package]):
            pages[f"{package}/{topic}"] = None
        elif found is not None and found["code"].strip():
            pages[f"{package}/{found['page']}"] = (
                f"library({package}); set.seed(1); {found['code']}"
            )
    return pages


def translate_page(
    name: str,
    code: str | None,
    translations: Sequence[Translation],
    session: RSession,
    *,
    timeout: float,
) -> list[Check]:
    """A check for each call. A statement that fails in R is passed over."""
    if code is None:
        return [Check(name, "page", not_run="R lacks its package")]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        script = translate(code, translations, session, timeout=timeout, keep_going=True)
    return [replace(check, name=f"{name}, {check.name}") for check in script.checks]
