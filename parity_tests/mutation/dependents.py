"""Which definitions build on a mutated one, and so must not come from the compile cache."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from parity_tests.mutation import ROOT, scope
from parity_tests.mutation.mutants import Mutant

Definition = tuple[str, str]
"""A module, and a name at its top level."""


def module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class Dependents:
    """Who mentions whom. A local name that shadows a definition only costs a compilation."""

    def __init__(self) -> None:
        self._users: dict[Definition, set[Definition]] = defaultdict(set)
        self._defined_at: dict[tuple[str, int], set[Definition]] = {}
        for path in scope.source_files():
            self._read(path)

    def of(self, mutant: Mutant) -> set[Definition]:
        found = set(self._defined_at[mutant.path, mutant.span[0]])
        pending = list(found)
        while pending:
            new = self._users[pending.pop()] - found
            found |= new
            pending += new
        return found

    def _read(self, path: str) -> None:
        module, tree = module_of(path), ast.parse((ROOT / path).read_text(encoding="utf-8"))
        origins = {
            alias.asname or alias.name: (node.module or "", alias.name)
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name, origin in origins.items():
            self._users[origin].add((module, name))
        for statement in tree.body:
            defined = {(module, name) for name in _names_defined(statement)}
            for line in range(statement.lineno, (statement.end_lineno or 0) + 1):
                self._defined_at[path, line] = defined
            for node in ast.walk(statement):
                match node:
                    case ast.Name(id=name):
                        self._users[module, name] |= defined
                    case ast.Attribute(value=ast.Name(id=name), attr=inner) if name in origins:
                        self._users[".".join(origins[name]), inner] |= defined


def _names_defined(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
        # ``@overload(f)`` is what a kernel gets when it calls f.
        for call in statement.decorator_list:
            yield from map(ast.unparse, getattr(call, "args", ()))
    else:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Store):
                yield ast.unparse(node).partition("[")[0]
