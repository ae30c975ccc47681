"""`rparity setup` from a channel and a CRAN mirror of toy packages, when the work is cut short."""

import hashlib
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from r_reference import environment
from r_reference.errors import MissingEnvironmentError, UsageError

PINS = {"runtime": {"r-base": "1.0"}, "packages": {"first": "1.0"}, "cran": {"toy": "1.0"}}
PRELUDE = f"""
import os, resource, signal, sys
from r_reference import cli, environment
environment.PINS.update({PINS})
"""
CREATE = "environment.create(sys.argv[2:], channel=sys.argv[1])"
PAYLOAD = 50_000


def pack(path, files, mode):
    with tarfile.open(path, mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))


class Channel(ThreadingHTTPServer):
    """Serves conda packages. It stalls halfway through ``held`` until ``released`` is set."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}/toys"
        self.folder, self.records, self.sent, self.held = folder / "toys" / "noarch", {}, [], None
        self.stalled, self.released = threading.Event(), threading.Event()
        self.folder.mkdir(parents=True)

    def offer(self, name, version="1.0", depends=()):
        index = {"name": name, "version": version, "build": "0", "build_number": 0}
        index |= {"depends": list(depends), "subdir": "noarch", "noarch": "generic"}
        paths = {"paths_version": 1, "paths": [{"_path": name, "path_type": "hardlink"}]}
        files = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths)}
        path = self.folder / f"{name}-{version}-0.tar.bz2"
        pack(path, files | {name: version.ljust(PAYLOAD)}, "w:bz2")
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self.records[path.name] = index | {"sha256": digest, "size": path.stat().st_size}
        (self.folder / "repodata.json").write_text(json.dumps({"packages": self.records}))


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, outputfile):
        content, channel = source.read(), self.server
        channel.sent.append(self.path.rpartition("/")[2])
        if channel.held and channel.held in self.path:
            channel.held = None
            outputfile.write(content[: len(content) // 2])
            content = content[len(content) // 2 :]
            channel.stalled.set()
            channel.released.wait(120)
        with suppress(ConnectionError):
            outputfile.write(content)

    def send_header(self, keyword, value):
        if keyword != "Last-Modified":  # Whole seconds would hide a change of the index.
            super().send_header(keyword, value)

    def log_message(self, *_):
        pass


@pytest.fixture
def channel(monkeypatch, tmp_path):
    monkeypatch.delenv("RPARITY_PYTHON", raising=False)
    monkeypatch.setenv("RPARITY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(environment, "PINS", PINS)
    with Channel(tmp_path) as server:
        for name in "r-base", "r-second", "r-third", "runtime":
            server.offer(name)
        server.offer("r-first", depends=["runtime"])
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@contextmanager
def started(code, *arguments, **options):
    with subprocess.Popen([sys.executable, "-c", PRELUDE + code, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def installed():
    """The version of each whole package in the environment, provided that it is used."""
    assert environment.find().origin == "rparity setup"
    files = [path for path in environment.prefix().iterdir() if path.stat().st_size == PAYLOAD]
    return {path.name: path.read_text().strip() for path in files}


PINNED = dict.fromkeys(["r-base", "r-first", "runtime"], "1.0")
CUTS = {
    "killed in a download": "",
    "killed at the end": "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n",
    "no room": f"resource.setrlimit(resource.RLIMIT_FSIZE, ({PAYLOAD // 2},) * 2)\n",
}


def cut_short(channel, how, package, *extra):
    channel.held = package if how == "killed in a download" else None
    with started(CUTS[how] + CREATE, channel.url, *extra, stderr=subprocess.PIPE) as process:
        if how == "killed in a download":
            assert channel.stalled.wait(120)
            process.kill()
        said = process.communicate(timeout=120)[1].decode()
    if how == "no room":
        assert "the R environment was not created" in said and "too large" in said
    else:
        assert process.returncode == -signal.SIGKILL, said


@pytest.mark.parametrize("how", CUTS)
def test_an_unfinished_environment_is_not_used_and_a_rerun_completes_it(channel, how):
    cut_short(channel, how, "r-first")
    with pytest.raises(MissingEnvironmentError, match="rparity setup"):
        environment.find()
    environment.create(channel=channel.url)
    assert installed() == PINNED


@pytest.mark.parametrize("how", CUTS)
def test_an_unfinished_addition_harms_nothing_that_was_there(channel, how):
    environment.create(["second"], channel=channel.url)
    channel.offer("runtime", "2.0")
    cut_short(channel, how, "r-third", "third")
    before = PINNED | {"r-second": "1.0"}
    assert installed().items() >= before.items()
    environment.create(["third"], channel=channel.url)
    assert installed() == before | {"r-third": "1.0"}


def test_two_setups_at_once_install_once(channel):
    channel.held = "r-first"
    with started(CREATE, channel.url) as first:
        assert channel.stalled.wait(120)
        with started("print(flush=True)\n" + CREATE, channel.url, stdout=subprocess.PIPE) as second:
            second.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                second.wait(1)
            channel.released.set()
            assert b"already set up" in second.stdout.read()
            assert (first.wait(120), second.wait(120)) == (0, 0)
    assert installed() == PINNED
    assert channel.sent.count("r-base-1.0-0.tar.bz2") == 1


def test_a_package_that_cannot_be_had_is_named_and_then_forgotten(channel):
    environment.create(channel=channel.url)
    with pytest.raises(UsageError, match="not the name of an R package"):
        environment.create(["other::second"], channel=channel.url)
    with pytest.raises(MissingEnvironmentError, match="r-absent"):
        environment.create(["absent"], channel=channel.url)
    environment.create(["Second"], channel=channel.url)
    assert installed() == PINNED | {"r-second": "1.0"}


@pytest.fixture
def real_r():
    return environment.find().python


@pytest.mark.live
def test_setup_installs_from_a_cran_mirror_after_a_kill(real_r, channel, tmp_path, monkeypatch):
    contrib, library, hold = tmp_path / "cran/src/contrib", tmp_path / "library", tmp_path / "hold"
    contrib.mkdir(parents=True)
    library.mkdir()
    description = "Package: toy\nVersion: 1.0\nLicense: CC0\n"
    stall_once = f"#!/bin/sh\n[ -e '{hold}' ] || {{ touch '{hold}'; sleep 120; }}\n"
    files = {"toy/DESCRIPTION": description, "toy/NAMESPACE": "", "toy/configure": stall_once}
    pack(contrib / "toy_1.0.tar.gz", files, "w:gz")
    (contrib / "PACKAGES").write_text(description)
    monkeypatch.setenv("RPARITY_PYTHON", os.fspath(real_r))
    monkeypatch.setenv("R_LIBS", os.fspath(library))
    setup = ["setup", "--channel", channel.url, "--cran", "--mirror", contrib.parents[1].as_uri()]
    with started("cli.main()", *setup) as process:
        while not hold.exists():
            assert process.poll() is None
            time.sleep(0.02)
    assert (library / "00LOCK-toy").exists()
    for change, status in ("", 0), ("environment.PINS['cran'] = {'absent': '1'}\n", 2):
        with started(change + "cli.main()", *setup) as process:
            assert process.wait(300) == status
    assert (library / "toy" / "Meta" / "package.rds").exists()
