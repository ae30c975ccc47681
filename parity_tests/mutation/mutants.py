"""The faults that can be planted, and the draw among them."""

from __future__ import annotations

import ast
import copy
import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from parity_tests.mutation import ROOT, scope

_ARITHMETIC: dict[type, type] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.LShift: ast.RShift,
    ast.RShift: ast.LShift,
    ast.BitAnd: ast.BitOr,
    ast.BitOr: ast.BitAnd,
    ast.BitXor: ast.BitOr,
}
_COMPARISONS: dict[type, tuple[type, ...]] = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
}
_OPPOSITES = {
    "min": "max",
    "minimum": "maximum",
    "argmin": "argmax",
    "nanmin": "nanmax",
    "floor": "ceil",
    "any": "all",
}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
# Joining or repeating these is no arithmetic, and any other operator would just crash.
_COLLECTIONS = (
    ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.JoinedStr,
)  # fmt: skip


@dataclass(frozen=True)
class Mutant:
    """One fault. Its ``id`` holds no line number, so it outlasts edits elsewhere in the file.

    Attributes:
        within: The definitions around it, outermost first.
        span: First line and column, then last line and column, as ``ast`` counts them.
        lines: Those of its statement, less any block under it.
    """

    id: str
    path: str
    within: tuple[str, ...]
    span: tuple[int, int, int, int]
    lines: range
    operator: str
    before: str
    after: str
    is_statement: bool

    def applied_to(self, source: str) -> str:
        """The source with this fault, and every other line where it was."""
        first, start, last, stop = self.span
        lines = source.encode().splitlines(keepends=True)
        head = b"".join(lines[: first - 1]) + lines[first - 1][:start]
        tail = lines[last - 1][stop:] + b"".join(lines[last:])
        text = self.after + "\n" * (last - first)
        return head.decode() + (text if self.is_statement else f"({text})") + tail.decode()

    def __str__(self) -> str:
        where = f"{self.path}:{self.span[0]} {'.'.join(self.within)}"
        return f"{self.id} {where}: {self.before}  ->  {self.after}"


def every_place() -> list[list[Mutant]]:
    """For each place in the numerical code, the faults that it can take."""
    return [
        choices
        for path in scope.numerical_files()
        for choices in by_place(path, (ROOT / path).read_text(encoding="utf-8"))
    ]


def draw(places: list[list[Mutant]], seed: int, count: int) -> list[Mutant]:
    """Places uniformly without replacement, and one fault at each.

    Ranking by a hash makes a longer draw continue a shorter one.
    """
    ranked = sorted(places, key=lambda choices: _digest(seed, "place", choices[0].id))
    return [min(choices, key=lambda each: _digest(seed, each.id)) for choices in ranked[:count]]


def by_place(path: str, source: str) -> Iterator[list[Mutant]]:
    seen: Counter[str] = Counter()
    for node, statement, within in scope.places(source):
        choices = []
        for operator, changed in _changes(node):
            before, after = ast.unparse(node), ast.unparse(changed)
            key = _digest(path, within, ast.unparse(statement).partition("\n")[0], before, after)
            seen[key] += 1
            span = node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0
            choices.append(
                Mutant(
                    _digest(key, seen[key])[:8], path, within, span, _own_lines(statement),
                    operator, before, after, isinstance(node, ast.stmt),
                )
            )  # fmt: skip
        if choices:
            yield choices


def _changes(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    match node:
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _ARITHMETIC:
            if not (_is_collection(left) or _is_collection(right)):
                yield "arithmetic", _with(node, op=_ARITHMETIC[type(op)]())
        case ast.AugAssign(op=op, value=value):
            if type(op) in _ARITHMETIC and not _is_collection(value):
                yield "arithmetic", _with(node, op=_ARITHMETIC[type(op)]())
            yield "dropped statement", ast.Pass()
        case ast.Compare(ops=ops):
            for at, comparison in enumerate(ops):
                for other in _COMPARISONS.get(type(comparison), ()):
                    yield "comparison", _with(node, ops=[*ops[:at], other(), *ops[at + 1 :]])
        case ast.BoolOp(op=op):
            yield "boolean", _with(node, op=ast.Or() if isinstance(op, ast.And) else ast.And())
        case ast.Constant(value=bool(flag)):
            yield "boolean", ast.Constant(not flag)
        case ast.Constant(value=int(number) | float(number)):
            if number + 1 != number:
                yield "constant", ast.Constant(number + 1)
            if isinstance(number, float) and number:
                yield "constant", ast.Constant(number / 2)
        case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
            yield "boolean", operand
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            yield "sign", operand
        case ast.Call(func=ast.Name(id="abs") | ast.Attribute(attr="abs"), args=[operand]):
            yield "sign", operand
        case ast.Call(func=ast.Name(id=name)) if name in ("min", "max", "any", "all"):
            yield "opposite", _with(node, func=ast.Name(_OPPOSITES[name]))
        case ast.Attribute(attr=name) if name in _OPPOSITES:
            yield "opposite", _with(node, attr=_OPPOSITES[name])
        case ast.Assign(targets=[ast.Subscript()]) | ast.Expr(value=ast.Call()):
            yield "dropped statement", ast.Pass()
        case ast.Break() | ast.Continue():
            yield "dropped statement", ast.Pass()


def _is_collection(node: ast.expr) -> bool:
    return isinstance(node, _COLLECTIONS) or isinstance(getattr(node, "value", None), str)


def _with(node: ast.AST, **fields: Any) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _own_lines(statement: ast.stmt) -> range:
    block = getattr(statement, "body", None)
    last = block[0].lineno - 1 if block else statement.end_lineno or 0
    return range(statement.lineno, max(last, statement.lineno) + 1)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
