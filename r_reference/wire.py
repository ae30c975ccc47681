"""R vectors as bytes, in R's own little-endian serialisation format (version 2).

Numbers never pass through decimal text, which R does not always parse back to the same double.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from r_reference.errors import TransferError

NA_INTEGER = -(2**31)


class Kind(IntEnum):
    """R's numbers for its vector types."""

    LOGICAL = 10
    INTEGER = 13
    DOUBLE = 14
    CHARACTER = 16
    LIST = 19


@dataclass(frozen=True)
class RVector:
    """``data`` is a flat array of numbers, or a list of strings or vectors with None for NA."""

    kind: Kind
    data: Any
    attributes: dict[str, RVector] = field(default_factory=dict)


_SYMBOL, _PAIRLIST, _STRING, _NULL, _REFERENCE = 1, 2, 9, 254, 255
_IS_OBJECT, _HAS_ATTRIBUTES, _HAS_TAG, _UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 15
_HEADER = b"B\n" + struct.pack("<3i", 2, 0x040000, 0x020300)
_DTYPES = {Kind.LOGICAL: "<i4", Kind.INTEGER: "<i4", Kind.DOUBLE: "<f8"}
_one, _two = struct.Struct("<i"), struct.Struct("<2i")


def serialise(vector: RVector | None) -> bytes:
    parts: list[Any] = [_HEADER]
    _write(vector, parts)
    return b"".join(parts)


def _string(text: str | None) -> bytes:
    if text is None:
        return _two.pack(_STRING, -1)
    if "\0" in text:
        raise TransferError(f"R's strings cannot hold the NUL character in {text!r}")
    encoded = text.encode()
    return _two.pack(_STRING | _UTF8, len(encoded)) + encoded


def _write(vector: RVector | None, parts: list[Any]) -> None:
    if vector is None:
        parts.append(_one.pack(_NULL))
        return
    flags = vector.kind | (_HAS_ATTRIBUTES if vector.attributes else 0)
    flags |= _IS_OBJECT if "class" in vector.attributes else 0
    parts.append(_two.pack(flags, len(vector.data)))
    if vector.kind is Kind.LIST:
        for element in vector.data:
            _write(element, parts)
    elif vector.kind is Kind.CHARACTER:
        encoded = {text: _string(text) for text in set(vector.data)}
        parts += map(encoded.__getitem__, vector.data)
    else:
        parts.append(np.ascontiguousarray(vector.data, _DTYPES[vector.kind]).data)
    for name, value in vector.attributes.items():
        parts += [_two.pack(_PAIRLIST | _HAS_TAG, _SYMBOL), _string(name)]
        _write(value, parts)
    if vector.attributes:
        parts.append(_one.pack(_NULL))


def deserialise(payload: bytes) -> RVector | None:
    return _Reader(payload).vector()


class _Reader:
    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self.at = len(_HEADER)
        self.symbols: list[str] = []

    def integer(self) -> int:
        self.at += 4
        return int(_one.unpack_from(self.payload, self.at - 4)[0])

    def string(self) -> str | None:
        _, size = _two.unpack_from(self.payload, self.at)
        start = self.at + 8
        self.at = start + max(size, 0)
        return None if size < 0 else self.payload[start : self.at].decode(errors="backslashreplace")

    def symbol(self) -> str:
        flags = self.integer()
        if flags & 0xFF == _REFERENCE:
            return self.symbols[(flags >> 8) - 1]
        self.symbols.append(str(self.string()))
        return self.symbols[-1]

    def vector(self) -> RVector | None:
        flags = self.integer()
        if flags & 0xFF == _NULL:
            return None
        kind, size = Kind(flags & 0xFF), self.integer()
        data: Any
        if kind is Kind.LIST:
            data = [self.vector() for _ in range(size)]
        elif kind is Kind.CHARACTER:
            data = [self.string() for _ in range(size)]
        else:
            data = np.frombuffer(self.payload, _DTYPES[kind], size, self.at)
            self.at += data.nbytes
        attributes = {}
        while flags & _HAS_ATTRIBUTES and self.integer() & 0xFF != _NULL:
            name = self.symbol()
            if (value := self.vector()) is not None:
                attributes[name] = value
        return RVector(kind, data, attributes)
