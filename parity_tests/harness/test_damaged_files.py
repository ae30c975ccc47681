"""A damaged or oversized file loads or is refused by name, and never runs code."""

import datetime as dt
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from r_reference import ledger, recordings
from r_reference.errors import StoredFileError
from r_reference.files import MAX_BYTES, sealed
from r_reference.pairs import Case, Outcome
from r_reference.results import Check, Comparison, Run, Verdict

INPUTS = {
    "data": pd.DataFrame(
        {
            "x": [1.5, np.nan],
            "n": pd.array([1, None], "Int32"),
            "group": pd.Categorical(["a", "b"]),
            "when": pd.to_datetime(["2020-01-01", "2020-06-01"], utc=True),
        }
    ),
    "named": pd.Series({"a": 1, "b": 2}),
    "matrix": np.eye(2),
    "options": {"day": dt.date(2020, 1, 1), "range": (0, np.inf)},
}
LEDGER = """format = 1
[[discrepancy]]
id = "divisor"
target = "sd"
outputs = ["value"]
witness = "primes"
cases = ["small-*"]
when = "few"
by_rounding = false
cause = "It divides by n."
right = "reference"
bound = { relative = 0.2 }
"""
LOADERS = {"recording": recordings.load, "ledger": ledger.load, "result": Run.load}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a sound file of each kind."""
    folder = tmp_path_factory.mktemp("stored")
    cases = [(Case("one", INPUTS), Outcome({"value": 2.0}, ("careful",)))]
    recording = recordings.Recording("sd", "code", {"R": "4.5.3"}, {}, cases)
    recordings.save(recording, folder / "recording")
    (folder / "ledger").write_text(LEDGER)
    comparisons = [Comparison("one", "value", Verdict.AGREES, 1, 12.5)]
    Run("verify", [Check("sd", comparisons=comparisons, faults=["stale"])]).save(folder / "result")
    for kind, load in LOADERS.items():
        assert load(folder / kind)
    return folder


def loaded(kind, folder, content):
    """What the content loads as, or None if it is refused by name."""
    path = folder / "damaged"
    path.write_bytes(content)
    try:
        return LOADERS[kind](path)
    except StoredFileError as error:
        assert str(path) in str(error)
        return None
    finally:
        assert not (folder / "ran").exists()


def odd_values(folder):
    """Values of every JSON type, with text that would leave a file if it were run or unpickled."""
    mark = str(folder / "ran")
    code = [f"open({mark!r}, 'w')", f"cbuiltins\nopen\n(V{mark}\nVw\ntR."]
    words = ["", "object", "O", "V8", "i4,(", "category", "frame", "array", "time", "NA"]
    plain = [None, True, -1, 0, 0.5, 10**12, 10**30, [], {}, [[]], [None], {"type": "pickle"}]
    return [*plain, *words, *code]


def slots(node):
    """Each (container, key) of a document."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


@pytest.mark.parametrize("kind", LOADERS)
@seed(1)
@settings(max_examples=150)
@given(data=st.data())
def test_damaged_bytes(folder, kind, data):
    sound = (folder / kind).read_bytes()
    start = data.draw(st.integers(0, len(sound)))
    lost = data.draw(st.sampled_from([0, 1, 2, 20, len(sound)]))
    junk = data.draw(st.binary(max_size=3) | st.sampled_from([b"7", b" ", b"x", b'"', b"[", b"\n"]))
    content = sound[:start] + junk + sound[start + lost :]
    if loaded(kind, folder, content) and kind != "ledger":  # People edit a ledger.
        assert json.loads(content) == json.loads(sound)


@pytest.mark.parametrize("kind", ["recording", "result"])
@seed(2)
@settings(max_examples=300)
@given(data=st.data())
def test_a_wrong_value_even_under_a_matching_checksum(folder, kind, data):
    sound = json.loads((folder / kind).read_text())
    body = json.loads(json.dumps(sound))
    del body["format"], body["checksum"]
    places = list(slots(body))
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    container[key] = data.draw(st.sampled_from(odd_values(folder)))
    if sound | body != sound:
        assert loaded(kind, folder, json.dumps(sound | body).encode()) is None
    loaded(kind, folder, json.dumps(sealed(body, 1)).encode())


@pytest.mark.parametrize("key", tomllib.loads(LEDGER)["discrepancy"][0])
def test_a_ledger_value_of_the_wrong_type_is_refused(folder, key):
    sound = tomllib.loads(LEDGER)["discrepancy"][0][key]
    others = [line for line in LEDGER.splitlines() if not line.startswith(f"{key} =")]
    texts = [json.dumps(value) for value in odd_values(folder) if isinstance(value, str)]
    for written in ["true", "1", "nan", "[1]", "[[]]", "{ relative = true }", "2020-01-01", *texts]:
        entries = loaded("ledger", folder, "\n".join([*others, f"{key} = {written}"]).encode())
        if entries:
            assert type(getattr(entries[0], key)) is type(sound) in {str, bool}


CAPPED = """
import resource, sys
from pathlib import Path
import pandas as pd, psutil
from pyimpl import build_design
from pyimpl.errors import LimitError
from r_reference import ledger, recordings
from r_reference.errors import StoredFileError
from r_reference.results import Run

data = pd.DataFrame({name: range(2000) for name in "xyz"})
build_design("y ~ factor(x)", data)  # Loads the compiled code, which the cap leaves no room for.
process = psutil.Process()
resource.setrlimit(resource.RLIMIT_AS, (process.memory_info().vms + 2**27,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + 20,) * 2)
loaders = {".recording": recordings.load, ".ledger": ledger.load, ".result": Run.load}
loaders[".formula"] = lambda path: build_design(path.read_text(), data)
for path in map(Path, sys.argv[1:]):
    try:
        loaders[path.suffix](path)
        print("loaded")
    except (StoredFileError, LimitError) as error:
        print(error)
"""


def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory_and_time(project):
    deep = "[" * 200_000 + "]" * 200_000
    repeated = {"type": "series", "index": 10**12, "dtype": "int64", "values": 1}
    files = {
        "huge.recording": ("", "limit of 256 MiB"),
        "deep.recording": (deep, "nests too deeply"),
        "deep.result": (deep, "nests too deeply"),
        "deep.ledger": (f"format = {deep}", "nests too deeply"),
        "swelling.recording": ("[" + "[]," * 5_000_000 + "0]", "overfills the memory"),
        "repeating.recording": (
            json.dumps(sealed({"cases": [{"id": "one", "inputs": {"x": repeated}}]}, 1)),
            "must be a list",
        ),
        "long.formula": ("y ~ " + "x + " * 10**6 + "x", "100,000 characters"),
        "deep.formula": ("y ~ " + "log(" * 15_000 + "x" + ")" * 15_000, "50 levels"),
        "crossed.formula": ("y ~ " + "*".join(f"I(x + {n})" for n in range(40)), "10,000 terms"),
        "wide.formula": ("y ~ factor(x):factor(z)", "10,000 columns"),
        "sequence.formula": ("y ~ I(x %in% 1:1e12)", "100,000 elements"),
    }
    for name, (text, _) in files.items():
        Path(name).write_text(text)
    with Path("huge.recording").open("r+b") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    shown = subprocess.check_output([sys.executable, "-c", CAPPED, *files], text=True)
    for (name, (_, cause)), message in zip(files.items(), shown.splitlines(), strict=True):
        assert cause in message
        assert name in message or name.endswith(".formula")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1\n", "", "first line must be `format = 1`"),
        ("[[discrepancy]]", "[discrepancy]", "double brackets"),
        ('id = "divisor"\n', "", "in entry 1, id needs text"),
    ],
)
def test_a_slip_in_typing_a_ledger_is_named(tmp_path, old, new, cause):
    (tmp_path / "ledger.toml").write_text(LEDGER.replace(old, new))
    with pytest.raises(StoredFileError, match=cause):
        ledger.load(tmp_path / "ledger.toml")
