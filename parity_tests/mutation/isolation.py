"""A forked process that imports pyimpl afresh, with a mutant in memory. No source is written."""

from __future__ import annotations

import ast
import contextlib
import importlib
import logging
import multiprocessing
import os
import re
import resource
import signal
import sys
from collections.abc import Callable, Collection, Iterator
from functools import cache
from importlib.machinery import SourceFileLoader
from typing import Any

import numba
from numba.core import event

from parity_tests.mutation import ROOT, scope
from parity_tests.mutation.dependents import Definition, module_of
from parity_tests.mutation.mutants import Mutant

_IMPORTED_AFRESH = re.compile(r"(pyimpl|r_reference\.suite)(\..+)?")
_MEMORY_BYTES = 8 * 2**30
_COMPILE_SECONDS = 300
_LIBRARIES = {"hypothesis", "lark", "narwhals", "pandas", "scipy"}


def in_child(work: Callable[[], Iterator[Any]]) -> tuple[list[Any], int]:
    """All that ``work`` yields before its process ends, and that process's exit code."""
    _warm_up()
    forking = multiprocessing.get_context("fork")
    receiver, sender = forking.Pipe(duplex=False)

    def run() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
        logging.disable()
        for message in work():
            sender.send(message)
        os._exit(0)

    child = forking.Process(target=run)
    child.start()
    sender.close()
    messages = []
    with receiver, contextlib.suppress(EOFError):
        while True:
            messages.append(receiver.recv())
    child.join()
    return messages, child.exitcode or 0


@cache
def _warm_up() -> None:
    """Load the libraries and start the compiler once, for all children."""
    for path in scope.source_files():
        for node in ast.parse((ROOT / path).read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module in _LIBRARIES:
                exec(ast.unparse(node), {})
    for library in _LIBRARIES:
        importlib.import_module(library)
    numba.njit(lambda: 0)()


def forget_pyimpl() -> None:
    """Drop what the parent had imported, such as pytest on collecting other tests."""
    for name in list(filter(_IMPORTED_AFRESH.fullmatch, sys.modules)):
        del sys.modules[name]


def plant(mutant: Mutant, stale: Collection[Definition]) -> None:
    """Have the next import read the mutant, and compile the ``stale`` kernels anew."""
    forget_pyimpl()
    read_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if name != module_of(mutant.path):
            return read_code(loader, name)
        source = mutant.applied_to((ROOT / mutant.path).read_text(encoding="utf-8"))
        return compile(source, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    watch_cache(lambda kernel: kernel not in stale).save_overload = lambda *_: None


def watch_cache(may_load: Callable[[Definition], bool]) -> Any:
    """Ask ``may_load`` whenever a kernel is first needed. Returns the class of the cache."""
    cache_class = importlib.import_module("pyimpl.compiled")._CalleeAwareCache
    load = cache_class.load_overload

    def load_overload(self: Any, *arguments: Any) -> Any:
        kernel = self._py_func.__module__, self._py_func.__qualname__.partition(".")[0]
        return load(self, *arguments) if may_load(kernel) else None

    cache_class.load_overload = load_overload
    return cache_class


class Watchdog(event.Listener):
    """Ends the process by SIGPROF once its CPU time is up. Compiling does not count."""

    def __init__(self) -> None:
        self._left: list[float] = []
        event.register("numba:compile", self)

    def allow(self, seconds: float) -> float:
        return signal.setitimer(signal.ITIMER_PROF, seconds)[0]

    def on_start(self, _: Any) -> None:
        self._left.append(self.allow(_COMPILE_SECONDS))

    def on_end(self, _: Any) -> None:
        self.allow(self._left.pop())
