"""The one way to compile a hot loop: cached on disk, and releasing the GIL."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# Lets sums vectorise, without assuming away NaN or infinity.
REORDERED_SUMS = frozenset({"reassoc", "contract", "nsz"})


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, reorder: bool = False, inline: bool = False, allocates: bool = True
) -> Callable[[F], F]: ...
def kernel(
    function: Any = None, /, *, reorder: bool = False, inline: bool = False, allocates: bool = True
) -> Any:
    """Compile with numba. Arithmetic keeps its written order unless ``reorder`` is set.

    A kernel that creates no array, and calls none that does, may say ``allocates=False``. It then
    skips the atomic counting of references, which can cost more than a small kernel's work.
    """

    def compile_lazily(python_function: F) -> F:
        dispatcher = cast(Any, numba.njit)(
            nogil=True,
            error_model="numpy",
            fastmath=set(REORDERED_SUMS) if reorder else False,
            inline="always" if inline else "never",
            _nrt=allocates,
        )(python_function)
        # Where no folder is writable, numba has no place for a cache; each process then compiles.
        with contextlib.suppress(RuntimeError):
            dispatcher._cache = _CalleeAwareCache(python_function)
        return cast(F, dispatcher)

    return compile_lazily if function is None else compile_lazily(function)


class _FirstCompilation(event.Listener):
    """Says once why a call is slow, since seconds of silence look like a hang."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self.announced and str(module).startswith("pyimpl."):
            self.announced = True
            logging.getLogger("pyimpl").warning(
                "pyimpl compiles each method on its first use, which takes some seconds. "
                "Where it can store the result, later runs start at once."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


class _CalleeAwareCache(FunctionCache):
    """numba watches only a function's own file, though callees are compiled into it."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (*super()._index_key(sig, codegen), _fingerprint(self._py_func.__module__))

    def save_overload(self, sig: Any, data: Any) -> None:
        # A full disk costs the next process its compile time, not this one its result.
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


@cache
def _fingerprint(module_name: str) -> str:
    """Hash the source and constants of a module and of all whose compiled code it can reach."""
    reached, pending = {__name__}, [module_name]
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending += filter(None, map(_compiled_in, vars(sys.modules[name]).values()))
    digest = hashlib.sha256()
    for name in sorted(reached):
        module = sys.modules[name]
        digest.update(Path(str(module.__file__)).read_bytes())
        constants = [item for item in vars(module).items() if isinstance(item[1], int | float)]
        digest.update(repr(constants).encode())
    return digest.hexdigest()


def _compiled_in(value: object) -> str | None:
    if isinstance(value, ModuleType):
        name = value.__name__
    elif type(value).__module__.startswith("numba."):
        name = str(getattr(value, "__module__", ""))
    else:
        return None
    return name if name.startswith("pyimpl.") else None
