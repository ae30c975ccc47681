"""R's expression syntax: text becomes a tree whose every node knows how R would print it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from pyimpl.design.levels import number_label
from pyimpl.errors import FormulaError, LimitError

MAX_CHARACTERS = 100_000
MAX_NESTING = 50

# From the loosest operator to the tightest. `!` and `if` may start any operand and reach as far
# right as they can, which is how an LALR parser settles the conflict.
_GRAMMAR = r"""
start: expression | [expression] "~" expression -> formula
?expression: conjunction | expression OR conjunction -> binary
?conjunction: comparison | conjunction AND comparison -> binary
?comparison: sum | sum COMPARE sum -> binary
?sum: product (SIGN product)*
?product: special | product TIMES special -> binary
?special: sequence | special PERCENT sequence -> binary
?sequence: prefixed | sequence COLON prefixed -> binary
?prefixed: power
    | SIGN prefixed -> unary
    | NOT comparison -> unary
    | "if" "(" expression ")" expression "else" expression -> branch
?power: atom | atom POWER prefixed -> binary
?atom: NUMBER -> number
    | STRING -> string
    | NAME -> name
    | "(" expression ")" -> parentheses
    | "{" expression "}" -> braces
    | [NAME "::"] NAME "(" (argument ("," argument)*)? ")" -> call
    | atom "[" expression "]" -> index
argument: [NAME "="] expression
OR: "||" | "|"
AND: "&&" | "&"
COMPARE: "==" | "!=" | "<=" | ">=" | /<(?!-)/ | ">"
SIGN: "+" | "-"
TIMES: /\*(?!\*)/ | "/"
PERCENT: /%[^%\n]*%/
COLON: ":"
NOT: "!"
POWER: "^" | "**"
NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?/
STRING: /"([^"\\]|\\["'\\nt])*"/ | /'([^'\\]|\\["'\\nt])*'/
NAME: /([^\W\d_]|\.)[\w.]*/ | /`([^`\\]|\\[`\\nt])+`/
%ignore /\s+/
%ignore /#[^\n]*/
"""
_PLAIN_NAME = re.compile(r"([^\W\d_]|\.(?!\d))[\w.]*")
_CONSTANTS = {"TRUE", "FALSE", "NA", "NULL", "Inf", "NaN"}
_RESERVED = _CONSTANTS | {"if", "else", "for", "in", "while", "repeat", "function", "next", "break"}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}

Kind = Literal["number", "string", "constant", "name", "call", "sum"]


@dataclass(frozen=True, eq=False)
class Node:
    """A piece of an expression.

    ``head`` is the literal, the name or the function; operators are calls. A run of ``+`` and
    ``-`` is one flat ``sum``, so that a long formula is not a deep one. ``tags`` holds the name
    of each argument of a call, or the sign before each part of a sum. ``symbols`` are the names
    that the expression reads, in order.
    """

    kind: Kind
    head: str
    text: str
    arguments: tuple[Node, ...] = ()
    tags: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    depth: int = 0

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.head in functions

    def walk(self) -> Iterator[Node]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()


def quoted(name: object) -> str:
    """A column's name as a formula spells it.

    >>> quoted("age"), quoted("body mass")
    ('age', '`body mass`')
    """
    text = str(name)
    return text if _PLAIN_NAME.fullmatch(text) and text not in _RESERVED else _enclosed(text, "`")


def symbol(name: str) -> Node:
    """The node that reads a column."""
    return Node("name", name, quoted(name), symbols=(name,))


def parse(text: str) -> Node:
    """Read an expression, or a formula, which is a call to ``~``.

    >>> parse("y~I( x**2/1e5 )+log(z,base=2)").text
    'y ~ I(x^2/1e+05) + log(z, base = 2)'
    """
    if not isinstance(text, str):
        raise FormulaError(f"a formula or expression must be a string; got {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"a formula may have {MAX_CHARACTERS:,} characters; got {len(text):,}")
    return _parsed(text)


def shortened(text: str) -> str:
    """Enough of an expression to recognise it in a message."""
    return text if len(text) <= 120 else f"{text[:117]}..."


@lru_cache(maxsize=512)
def _parsed(text: str) -> Node:
    try:
        node: Any = _parser().parse(text)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        at = error.pos_in_stream or 0
        cause = "it ends too soon" if ended else f"unexpected {text[at : at + 12]!r}"
        where = "" if ended else f" at character {at + 1}"
        raise FormulaError(f"cannot read {shortened(text)!r}: {cause}{where}") from None
    return node


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


def _enclosed(text: str, quote: str) -> str:
    escaped = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
    return quote + escaped.replace("\n", "\\n").replace("\t", "\\t") + quote


def _bare(token: str) -> str:
    if token[0] not in "`'\"":
        return str(token)
    return re.sub(r"\\(.)", lambda hit: {"n": "\n", "t": "\t"}.get(hit[1], hit[1]), token[1:-1])


def branching(
    head: str, text: str, arguments: Sequence[Node], tags: Sequence[str] = (), kind: Kind = "call"
) -> Node:
    """A node with arguments, refused if it nests too deeply."""
    depth = 1 + max((argument.depth for argument in arguments), default=0)
    if depth > MAX_NESTING:
        raise LimitError(f"an expression may nest {MAX_NESTING} levels deep; this one goes deeper")
    symbols = tuple(dict.fromkeys(name for argument in arguments for name in argument.symbols))
    tags = tuple(tags) or ("",) * len(arguments)
    return Node(kind, head, text, tuple(arguments), tags, symbols, depth)


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    """One method per rule of the grammar."""

    def start(self, node: Node) -> Node:
        return node

    def formula(self, left: Node | None, right: Node) -> Node:
        return self.unary("~", right) if left is None else self.binary(left, "~", right)

    def number(self, token: str) -> Node:
        digits = token.removesuffix("L")
        return Node("number", digits, number_label(float(digits)))

    def string(self, token: str) -> Node:
        return Node("string", _bare(token), _enclosed(_bare(token), '"'))

    def name(self, token: str) -> Node:
        text = str(token)
        return Node("constant", text, text) if text in _CONSTANTS else symbol(_bare(text))

    def unary(self, operator: str, operand: Node) -> Node:
        return branching(str(operator), operator + operand.text, [operand])

    def binary(self, left: Node, operator: str, right: Node) -> Node:
        head = "^" if operator == "**" else str(operator)
        shown = head if head in _UNSPACED else f" {head} "
        return branching(head, left.text + shown + right.text, [left, right])

    def sum(self, *pieces: Any) -> Node:
        text = " ".join(getattr(piece, "text", piece) for piece in pieces)
        return branching("+", text, pieces[::2], ["+", *map(str, pieces[1::2])], "sum")

    def parentheses(self, inner: Node) -> Node:
        return branching("(", f"({inner.text})", [inner])

    def braces(self, inner: Node) -> Node:
        return branching("(", f"{{{inner.text}}}", [inner])

    def branch(self, test: Node, yes: Node, no: Node) -> Node:
        return branching("if", f"if ({test.text}) {yes.text} else {no.text}", [test, yes, no])

    def index(self, target: Node, at: Node) -> Node:
        return branching("[", f"{target.text}[{at.text}]", [target, at])

    def argument(self, tag: str | None, node: Node) -> tuple[str, Node]:
        return _bare(tag) if tag else "", node

    def call(self, package: str | None, function: str, *arguments: tuple[str, Node]) -> Node:
        if not _PLAIN_NAME.fullmatch(head := _bare(function)) or head in _RESERVED:
            raise FormulaError(f"{function} cannot be called as a function")
        shown = ", ".join(f"{quoted(tag)} = " * bool(tag) + node.text for tag, node in arguments)
        text = f"{package}::" * bool(package) + f"{head}({shown})"
        return branching(head, text, [node for _, node in arguments], [t for t, _ in arguments])
