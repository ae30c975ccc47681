"""The algebra of a formula's operators (Wilkinson and Rogers 1973), with R's order of terms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from pyimpl.design.syntax import Node, parse, shortened, symbol
from pyimpl.errors import FormulaError, LimitError, UnsupportedError

MAX_TERMS = 10_000
MAX_PRODUCTS = 1_000_000

# A term is a set of variables, held as the bits of an integer.
_Terms = list[int]


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula multiplied out.

    ``variables`` are the expressions on the right, by label, in order of appearance. As in R they
    include offsets and those that ``-`` removed. A term lists its variables' labels in that order.
    ``symbols`` are the names that either side reads.
    """

    text: str
    response: Node | None
    variables: dict[str, Node]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    offsets: tuple[str, ...]
    symbols: tuple[str, ...]


def expand(formula: str, columns: Iterable[str] = ()) -> Formula:
    """Multiply a formula out; ``.`` stands for the ``columns`` that the response does not use.

    >>> [":".join(term) for term in expand("y ~ (a + b + c)^2 - a:c").terms]
    ['a', 'b', 'c', 'a:b', 'b:c']
    """
    tree = parse(formula)
    if not tree.calls("~"):
        raise FormulaError(f"a formula needs a ~, as in 'y ~ x'; got {shortened(formula)!r}")
    return _expanded(tree, tuple(columns) if "." in tree.symbols else ())


@lru_cache(maxsize=256)
def _expanded(tree: Node, columns: tuple[str, ...]) -> Formula:
    response = tree.arguments[0] if len(tree.arguments) == 2 else None
    used = set(response.symbols if response else ())
    algebra = _Algebra([symbol(name) for name in columns if name not in used])
    if response and response.calls("offset"):
        raise FormulaError("an offset belongs on the right of the ~")
    if response:
        algebra.variable(response)
    masks = algebra.terms(tree.arguments[-1], adding=True)
    labels = list(algebra.nodes)
    offsets = tuple(label for label, node in algebra.nodes.items() if node.calls("offset"))
    terms = [_members(mask, labels) for mask in sorted(masks, key=int.bit_count)]
    terms = [term for term in terms if set(term).isdisjoint(offsets)]
    variables = dict(algebra.nodes)
    if response and not any(response.text in term for term in terms):
        del variables[response.text]
    symbols = tuple({name: None for node in algebra.nodes.values() for name in node.symbols})
    return Formula(
        tree.text, response, variables, tuple(terms), algebra.intercept, offsets, symbols
    )


def _members(mask: int, labels: list[str]) -> tuple[str, ...]:
    members = []
    while mask:
        members.append(labels[(mask & -mask).bit_length() - 1])
        mask &= mask - 1
    return tuple(members)


class _Algebra:
    def __init__(self, dot: list[Node]) -> None:
        self.dot = dot
        self.nodes: dict[str, Node] = {}
        self.bits: dict[str, int] = {}
        self.intercept = True
        self.work = 0

    def variable(self, node: Node) -> int:
        self.nodes.setdefault(node.text, node)
        return self.bits.setdefault(node.text, 1 << len(self.bits))

    def terms(self, node: Node, *, adding: bool) -> _Terms:
        """``adding`` is false under an odd number of minus signs, where 0 and 1 swap meanings."""
        if node.kind == "sum":
            return self._sum(node, adding)
        if node.kind == "name" and node.head == ".":
            self._spend(len(self.dot))
            return _distinct(map(self.variable, self.dot))
        if node.kind in ("number", "string", "constant"):
            if node.text not in ("0", "1", "FALSE", "TRUE", "NULL"):
                raise FormulaError(f"{node.text} is not a term; arithmetic goes inside I()")
            if node.text != "NULL":
                self.intercept = adding == (node.text in ("1", "TRUE"))
            return []
        if node.calls("(", "+", "-"):
            inner = self.terms(node.arguments[0], adding=adding != (node.head == "-"))
            return [] if node.head == "-" else inner
        if node.calls("|", "||"):
            raise UnsupportedError(
                f"random effects such as ({shortened(node.text)}) are not supported; "
                "for a logical 'or', wrap it in I()"
            )
        if node.calls("^"):
            return self._power(node, adding)
        if not node.calls(":", "*", "/", "%in%"):
            return [self.variable(node)]
        left, right = (self.terms(side, adding=adding) for side in node.arguments)
        if node.head == ":":
            return self._products(left, right)
        if node.head == "%in%":
            return self._products(left, [_union(right)])
        if not left:
            return []
        if node.head == "/":
            return _distinct(left + self._products([_union(left)], right))
        return _distinct(left + right + self._products(left, right))

    def _sum(self, node: Node, adding: bool) -> _Terms:
        kept: dict[int, None] = {}
        for sign, part in zip(node.tags, node.arguments, strict=True):
            for term in self.terms(part, adding=adding == (sign == "+")):
                if sign == "+":
                    kept[term] = None
                else:
                    kept.pop(term, None)
        return _distinct(kept)

    def _power(self, node: Node, adding: bool) -> _Terms:
        base, exponent = node.arguments
        if exponent.kind != "number" or not 2 <= float(exponent.head) < 2**31:
            raise FormulaError(
                f"the power in {shortened(node.text)} must be a number of 2 or more; "
                "arithmetic goes inside I()"
            )
        crossed = factors = self.terms(base, adding=adding)
        for _ in range(int(float(exponent.head)) - 1):
            previous, crossed = crossed, self._products(factors, crossed)
            if crossed == previous:
                break
        return crossed

    def _products(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        return _distinct(first | second for first in left for second in right)

    def _spend(self, products: int) -> None:
        self.work += products
        if self.work > MAX_PRODUCTS:
            raise LimitError(f"a formula may take {MAX_PRODUCTS:,} products to multiply out")


def _union(terms: _Terms) -> int:
    union = 0
    for term in terms:
        union |= term
    return union


def _distinct(terms: Iterable[int]) -> _Terms:
    kept: dict[int, None] = {}
    for term in terms:
        kept[term] = None
        if len(kept) > MAX_TERMS:
            raise LimitError(f"a formula may have {MAX_TERMS:,} terms; this one has more")
    return list(kept)
