"""Calls to R, served by a worker process that is replaced when it dies."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from r_reference import environment, wire, worker
from r_reference.errors import MissingEnvironmentError, RError, WorkerError
from r_reference.from_r import from_r
from r_reference.pairs import RFunction, Values
from r_reference.to_r import to_r

_VERSIONS = RFunction(
    """function(packages) {
      found <- Filter(function(name) nzchar(system.file(package = name)), unlist(packages))
      versions <- sapply(found, utils::packageDescription, fields = "Version", simplify = FALSE)
      c(list(R = as.character(getRversion())), versions)
    }"""
)


@dataclass(frozen=True)
class Reply:
    """What an R function returned, warned of, or refused with."""

    value: Any
    warnings: tuple[str, ...]
    error: str | None
    cpu_seconds: float


class RSession:
    """One R process, started on first use. Threads take turns; a forked child starts its own.

    Each call begins with an empty workspace, R's default generators, Unicode collation, the
    options of a fresh session and only its own packages attached.
    """

    def __init__(self) -> None:
        self._forget_worker()

    def _forget_worker(self) -> None:
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._worker: _Worker | None = None

    def call(
        self,
        function: RFunction | str,
        inputs: Values | None = None,
        *,
        packages: Sequence[str] = (),
        timeout: float = 300.0,
    ) -> Reply:
        """Call an R function with named inputs. Its errors and warnings come back as data.

        Raises ``WorkerError`` if R quits, crashes or exceeds ``timeout`` seconds, and ``RError``
        if the code does not load or its result has no form in Python.
        """
        source = function if isinstance(function, str) else function.source
        request = {"source": source, "packages": list(packages), "arguments": inputs or {}}
        payload = wire.serialise(to_r(request))
        if self._owner != os.getpid():
            self._forget_worker()
        with self._lock:
            if self._worker is None or not self._worker.is_alive():
                self._worker = _Worker()
            answer, seconds = self._worker.exchange(payload, timeout)
        reply = from_r(wire.deserialise(answer))
        if reply["broken"]:
            raise RError(reply["error"])
        return Reply(reply["value"], tuple(reply["warnings"]), reply["error"], seconds)

    def value(self, function: RFunction | str, /, **inputs: Any) -> Any:
        """The function's value; an error in R raises ``RError``."""
        reply = self.call(function, inputs)
        if reply.error is not None:
            raise RError(reply.error)
        return reply.value

    def versions(self, packages: Sequence[str] = ()) -> dict[str, str]:
        """The version of R, and of each of the packages that is installed."""
        return dict(self.value(_VERSIONS, packages=list(packages)))

    def close(self) -> None:
        with self._lock:
            if self._worker is not None:
                self._worker.stop()

    def __enter__(self) -> RSession:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@cache
def shared_session() -> RSession:
    """The session that this process's checks share."""
    return RSession()


class _Worker:
    def __init__(self) -> None:
        runtime = environment.find()
        scratch = tempfile.mkdtemp(prefix="rparity-")
        self._log = Path(scratch, "console.log")
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [runtime.python, "-u", worker.__file__, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=runtime.variables() | {"TMPDIR": scratch},
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _stop, self._process, scratch, os.getpid())
        try:
            self.exchange(wire.serialise(None), timeout=300.0)
        except WorkerError as error:
            raise MissingEnvironmentError(
                f"{runtime.python} cannot start R through rpy2; run `rparity setup`. {error}"
            ) from None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def exchange(self, payload: bytes, timeout: float) -> tuple[bytes, float]:
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            _kill(self._process)

        # Only a kill is sure: R's try() swallows interrupts and time limits.
        timer = threading.Timer(timeout, expire)
        timer.start()
        try:
            if (reply := self._send_and_receive(payload)) is None:
                raise WorkerError(
                    f"R did not finish within {timeout:g} s" if expired.is_set() else self._death()
                )
        except BaseException:
            self.stop()
            raise
        finally:
            timer.cancel()
        return reply

    def _send_and_receive(self, payload: bytes) -> tuple[bytes, float] | None:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        os.truncate(self._log, 0)
        with contextlib.suppress(BrokenPipeError):
            requests.write(worker.REQUEST_HEADER.pack(len(payload)))
            requests.write(payload)
            requests.flush()
        if len(header := replies.read(worker.REPLY_HEADER.size)) < worker.REPLY_HEADER.size:
            return None
        size, seconds = worker.REPLY_HEADER.unpack(header)
        answer = replies.read(size)
        return (answer, seconds) if len(answer) == size else None

    def _death(self) -> str:
        status = self._process.wait()
        how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"quit (status {status})"
        output = self._log.read_text(encoding="utf-8", errors="replace").strip()[-500:]
        return f"R {how}" + (f"; its last output was: {output}" if output else "")


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kill the worker and whatever R has started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _stop(process: subprocess.Popen[bytes], scratch: str, owner: int) -> None:
    if os.getpid() == owner:
        _kill(process)
        with contextlib.suppress(BrokenPipeError), process:
            pass  # Leaving the block closes the pipes and reaps the process.
        shutil.rmtree(scratch, ignore_errors=True)
