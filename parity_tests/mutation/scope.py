"""Which code counts as numerical: all of pyimpl, less what these rules leave out."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from parity_tests.mutation import ROOT

# Pictures, argument checks, and the handling of files, workers and the compiler.
_OTHER_FILES = re.compile(r"/plots/|/(checks|checkpoints|compiled|datasets|errors|workers)\.py")
_DISPLAYS = re.compile(r"__repr__|__str__|_repr_html_|_heading|_table|_notes|_?plot\w*")
_CHECKS = re.compile(r"(\w+\.)*_?(check|refuse|require|warn)\w*(\.\w+)?")
_NOT_COMPUTED = ("annotation", "returns", "decorator_list", "bases", "pattern")


class Place(NamedTuple):
    """A node, the statement that holds it, and the names of the definitions around that."""

    node: ast.expr | ast.stmt
    statement: ast.stmt
    within: tuple[str, ...]


def source_files() -> list[str]:
    return sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "pyimpl").rglob("*.py"))


def numerical_files() -> list[str]:
    return [path for path in source_files() if not _OTHER_FILES.search(path)]


def places(source: str) -> Iterator[Place]:
    for statement in ast.parse(source).body:
        yield from _walk(statement, statement, ())


def _walk(node: ast.AST, statement: ast.stmt, within: tuple[str, ...]) -> Iterator[Place]:
    if _is_left_out(node):
        return
    if isinstance(node, ast.stmt):
        statement = node
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        within = (*within, node.name)
    if isinstance(node, ast.expr | ast.stmt):
        yield Place(node, statement, within)
    for child in _computed_parts(node):
        yield from _walk(child, statement, within)


def _computed_parts(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.If) and _only_complains(node.body):
        return [*node.orelse]
    if isinstance(node, ast.Call) and re.fullmatch(r"isinstance|checks\.\w+", _called(node)):
        return [*node.args[:1]]
    if isinstance(node, ast.Call) and _called(node) == "zip":
        return [*node.args]
    fields = [value for name, value in ast.iter_fields(node) if name not in _NOT_COMPUTED]
    parts = [part for value in fields for part in (value if isinstance(value, list) else [value])]
    return [part for part in parts if isinstance(part, ast.AST)]


def _is_left_out(node: ast.AST) -> bool:
    match node:
        case ast.Raise() | ast.Assert() | ast.JoinedStr():
            return True
        case ast.Expr(value=ast.Call() as call):
            return bool(_CHECKS.fullmatch(_called(call)))
        case ast.Call(func=ast.Name(id="partial"), args=[function, *_]):
            return bool(_CHECKS.fullmatch(ast.unparse(function)))
        case ast.FunctionDef(name=name, returns=returns):
            gives = ast.unparse(returns) if returns else ""
            only_checks = gives == "None" and _CHECKS.fullmatch(name)
            return bool(gives == "str" or only_checks or _DISPLAYS.fullmatch(name))
        case ast.Assign(targets=[ast.Name(id=name)]):
            is_type = re.match(r"_?[A-Z][a-z]", name)
            return bool(is_type)
    return False


def _only_complains(body: list[ast.stmt]) -> bool:
    return (
        isinstance(body[-1], ast.Raise | ast.Expr)
        and _is_left_out(body[-1])
        and all(isinstance(statement, ast.Assign) for statement in body[:-1])
    )


def _called(call: ast.Call) -> str:
    return ast.unparse(call.func)
