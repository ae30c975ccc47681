"""A run's progress on disk: a zip archive of one JSON file and one block of doubles."""

from __future__ import annotations

import json
import os
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyimpl.errors import StorageError
from pyimpl.estimates import frozen
from pyimpl.resampling.attempts import FIELDS
from pyimpl.resampling.replicates import Failure, Replicates
from pyimpl.rng.stream import RStream

FORMAT = 1
_KIND = "pyimpl Monte Carlo checkpoint"
_DAMAGE = (zipfile.BadZipFile, LookupError, TypeError, ValueError, EOFError, RuntimeError)


@dataclass(frozen=True)
class Progress:
    """The finished replicates, and the shared stream as the last of them left it."""

    replicates: Replicates
    stream: RStream | None


@dataclass(frozen=True)
class Checkpoint:
    """The file of the run that ``identity`` describes."""

    path: Path
    identity: dict[str, str]

    def save(self, progress: Progress) -> None:
        """Replace the file in one step, so that it is whole whenever the process dies."""
        done, stream = progress.replicates, progress.stream
        header = {
            "kind": _KIND,
            "format": FORMAT,
            "identity": self.identity,
            "replicates": len(done),
            "names": done.names,
            "failures": done.failures,
            "warnings": done.warnings,
            "stream": None if stream is None else [int(word) for word in stream.random_seed],
        }
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".partial-") as folder:
                partial = Path(folder) / "checkpoint"
                with partial.open("wb") as file:
                    with zipfile.ZipFile(file, "w") as archive:
                        archive.writestr("run.json", json.dumps(header))
                        archive.writestr("values.f64", done.values.astype("<f8").tobytes())
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(self.path)
        except OSError as error:
            raise StorageError(f"cannot write the checkpoint {self.path}: {error}") from error

    def load(self) -> Progress | None:
        """What the file holds, or None if there is no file yet."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                if any(item.compress_type != zipfile.ZIP_STORED for item in archive.infolist()):
                    raise ValueError("it is compressed")
                header = json.loads(archive.read("run.json"))
                self._check(header)
                return _progress(header, archive.read("values.f64"))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(f"cannot read the checkpoint {self.path}: {error}") from error
        except _DAMAGE as error:
            raise self.refusal(f"is damaged or is no checkpoint ({error})") from error

    def refusal(self, fault: str) -> StorageError:
        return StorageError(f"{self.path} {fault}. Delete it, or choose another checkpoint")

    def _check(self, header: dict[str, Any]) -> None:
        if header["kind"] != _KIND:
            raise ValueError("it holds something else")
        if header["format"] != FORMAT:
            raise self.refusal(f"has format {header['format']!r}; this release reads {FORMAT}")
        for key, value in self.identity.items():
            if header["identity"][key] != value:
                raise self.refusal(f"belongs to a run with another {key}")


def _progress(header: dict[str, Any], block: bytes) -> Progress:
    names = tuple(map(str, header["names"]))
    values = np.frombuffer(block, "<f8").reshape(header["replicates"], len(names), len(FIELDS))
    failures = tuple(Failure(int(at), str(term), str(why)) for at, term, why in header["failures"])
    warned = tuple((str(text), int(count)) for text, count in header["warnings"])
    stream = None if header["stream"] is None else RStream.from_random_seed(header["stream"])
    return Progress(Replicates(names, frozen(values), failures, warned), stream)
