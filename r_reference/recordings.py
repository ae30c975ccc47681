"""A pair's cases and R's outcomes, stored as diffable JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r_reference import codec
from r_reference.errors import UsageError
from r_reference.files import MAX_BYTES, reading, sealed, unsealed, write_atomically
from r_reference.pairs import Case, Outcome, Values

FORMAT = 1
_INDENTED_DEPTH = 4


@dataclass(frozen=True)
class Recording:
    """``r_code`` and ``datasets`` hold the checksums that tell when it has gone stale."""

    pair: str
    r_code: str
    versions: Mapping[str, str]
    datasets: Mapping[str, str]
    cases: Sequence[tuple[Case, Outcome]]


def save(recording: Recording, path: Path) -> None:
    body = {
        "pair": recording.pair,
        "r_code": recording.r_code,
        "versions": dict(recording.versions),
        "datasets": dict(recording.datasets),
        "cases": [
            {
                "id": case.id,
                "inputs": _encode_each(case.inputs),
                "values": _encode_each(outcome.values),
                "warnings": list(outcome.warnings),
                "error": outcome.error,
            }
            for case, outcome in recording.cases
        ],
    }
    text = _layout(sealed(body, FORMAT)) + "\n"
    if len(text.encode()) > MAX_BYTES:
        raise UsageError(
            f"the recording of {recording.pair} would pass the limit of {MAX_BYTES // 2**20} MiB; "
            "refer to large inputs with Dataset(name)"
        )
    write_atomically(path, text)


def load(path: Path) -> Recording:
    with reading(Path(path), "recording") as text:
        body = unsealed(text, FORMAT, "R wrote it; record it again")
        cases = [
            (
                Case(case["id"], _decode_each(case["inputs"])),
                Outcome(_decode_each(case["values"]), tuple(case["warnings"]), case["error"]),
            )
            for case in body["cases"]
        ]
        return Recording(body["pair"], body["r_code"], body["versions"], body["datasets"], cases)


def as_replayed(inputs: Values) -> Values:
    """A private copy of inputs, exactly as a recording would give them back."""
    return _decode_each(_encode_each(inputs))


def _encode_each(named: Values) -> dict[str, Any]:
    return {name: codec.encode(value) for name, value in named.items()}


def _decode_each(named: Values) -> dict[str, Any]:
    return {name: codec.decode(value) for name, value in named.items()}


def _layout(node: Any, depth: int = 0) -> str:
    """JSON with a line for each input and each output."""
    if depth == _INDENTED_DEPTH or not node or not isinstance(node, dict | list):
        return json.dumps(node, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    if isinstance(node, dict):
        lines = [f"{json.dumps(key)}: {_layout(value, depth + 1)}" for key, value in node.items()]
    else:
        lines = [_layout(element, depth + 1) for element in node]
    opening, closing = "{}" if isinstance(node, dict) else "[]"
    indent = "\n" + " " * depth
    return f"{opening}{indent} " + f",{indent} ".join(lines) + indent + closing
