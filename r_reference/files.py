"""Reading and writing the files that users keep."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from r_reference.errors import StoredFileError

MAX_BYTES = 256 * 2**20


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
def reading(path: Path, kind: str) -> Iterator[str]:
    """Yield a file's text. Whatever goes wrong in reading or parsing it names the file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        yield path.read_text(encoding="utf-8-sig")
    except KeyError as error:
        raise StoredFileError(f"cannot read the {kind} {path}: it lacks {error}") from error
    except RecursionError:
        raise StoredFileError(f"cannot read the {kind} {path}: it nests too deeply") from None
    except (OSError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise StoredFileError(f"cannot read the {kind} {path}: {error}") from error


def check_format(document: Any, current: int) -> None:
    if (version := document["format"]) != current:
        raise ValueError(f"its format is {version!r}, and this release reads format {current}")
