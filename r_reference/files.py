"""Reading and writing the files that users keep."""

from __future__ import annotations

import csv
import hashlib
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from r_reference.errors import StoredFileError

MAX_BYTES = 256 * 2**20
_UNREADABLE = (
    OSError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    MemoryError,
    csv.Error,
    SyntaxError,  # numpy's answer to a malformed dtype
)


def write_atomically(path: Path, text: str) -> None:
    """Replace a file whole, so that a kill or a full disk leaves the old one."""
    if path.exists() and not path.is_file():  # A pipe or a device must stay one.
        path.write_text(text, encoding="utf-8", newline="")
        return
    target = Path(os.path.realpath(path))  # So must a link.
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("x", encoding="utf-8", newline="") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait for other runs that update a file, and clear away what a killed one left."""
    from filelock import FileLock

    target = Path(os.path.realpath(path))
    # Not beside the file, where the lock would be committed with it.
    name = f"rparity-{checksum([str(Path.home()), str(target)])[:16]}.lock"
    with FileLock(Path(tempfile.gettempdir(), name)):
        for partial in target.parent.glob(".*.partial"):
            if re.fullmatch(rf"\.{re.escape(target.name)}\.\w+\.partial", partial.name):
                partial.unlink()
        yield


@contextmanager
def reading(path: Path, kind: str) -> Iterator[str]:
    """Yield a file's text. Whatever goes wrong in reading or parsing it names the file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        yield path.read_text(encoding="utf-8-sig")
    except _UNREADABLE as error:
        raise StoredFileError(f"cannot read the {kind} {path}: {_cause(error)}") from error


def read_text(path: Path, kind: str) -> str:
    with reading(path, kind) as text:
        return text


def _cause(error: Exception) -> str:
    match error:
        case KeyError():
            return f"it lacks {error}"
        case RecursionError():
            return "it nests too deeply"
        case MemoryError():
            return "it overfills the memory"
        case UnicodeDecodeError():
            line = error.object.count(b"\n", 0, error.start) + 1
            return f"line {line} is not UTF-8 text; save the file as UTF-8"
        case OSError() if error.strerror:
            return error.strerror
    return str(error)


def check_format(document: Any, current: int) -> None:
    if (version := document["format"]) != current:
        raise ValueError(f"its format is {version!r}, and this release reads format {current}")


def checksum(encoded: Any) -> str:
    return hashlib.sha256(json.dumps(encoded, separators=(",", ":")).encode()).hexdigest()


def sealed(body: dict[str, Any], version: int) -> dict[str, Any]:
    """A JSON document headed by its format and a checksum of the rest."""
    return {"format": version, "checksum": checksum(body), **body}


def unsealed(text: str, version: int, origin: str) -> Any:
    """The body of a sealed document, provided that it is as it was written."""
    body = json.loads(text)
    check_format(body, version)
    del body["format"]
    if body.pop("checksum") != checksum(body):
        raise ValueError(f"it was edited or damaged after {origin}")
    return body
