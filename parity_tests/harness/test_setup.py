"""Creating the environment and writing files, when the work is cut short."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from r_reference import environment
from r_reference.errors import MissingEnvironmentError, UsageError
from r_reference.files import write_atomically


@pytest.fixture
def installs(monkeypatch, tmp_path):
    """Stands in for the download, which `rparity setup` does for real before the tests."""
    calls = []

    def install(specs, target, say):
        target.mkdir(exist_ok=True)
        calls.append(specs)

    monkeypatch.delenv("RPARITY_PYTHON", raising=False)
    monkeypatch.setenv("RPARITY_HOME", str(tmp_path))
    monkeypatch.setattr(environment, "_install", install)
    return calls


def test_an_interrupted_setup_is_not_used_and_starts_afresh(installs):
    debris = environment.prefix() / "half-linked"
    debris.mkdir(parents=True)
    with pytest.raises(MissingEnvironmentError):
        environment.find()
    environment.create()
    assert not debris.exists()
    assert environment.find().origin == "rparity setup"


def test_two_setups_at_once_install_once(installs):
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(lambda _: environment.create(), range(2)))) == 1
    assert len(installs) == 1


def test_extra_packages_add_up(installs):
    for packages in ["lme4"], ["Hmisc"], ["lme4"]:
        environment.create(packages)
    assert len(installs) == 2
    assert {"r-lme4", "r-hmisc", "r-base ==4.5.3"} <= set(installs[-1])
    with pytest.raises(UsageError, match="not the name of an R package"):
        environment.create(["other::lme4"])


@pytest.mark.live
def test_setup_installs_from_a_cran_mirror(r, rparity, project, monkeypatch):
    from r_reference import bridge

    contrib, library = project.parent / "cran" / "src" / "contrib", project.parent / "library"
    for folder in contrib, library, project.parent / "toy":
        folder.mkdir(parents=True)
    (project.parent / "toy" / "DESCRIPTION").write_text(
        "Package: toy\nVersion: 1.0\nLicense: CC0\n"
    )
    (project.parent / "toy" / "NAMESPACE").touch()
    pack = (
        "setwd(top); tar(file.path(to, 'toy_1.0.tar.gz'), 'toy', 'gzip'); tools::write_PACKAGES(to)"
    )
    r.value(f"function(top, to) {{ {pack} }}", top=str(project.parent), to=str(contrib))
    monkeypatch.setenv("R_LIBS", str(library))
    monkeypatch.setattr(environment, "create", lambda *_, **__: None)
    with bridge.RSession() as session:
        monkeypatch.setattr(bridge, "shared_session", lambda: session)
        for package, status in ("toy", 0), ("absent", 2):
            monkeypatch.setitem(environment.PINS, "cran", {package: "1.0"})
            assert (
                rparity("setup", "--cran", "--mirror", contrib.parents[1].as_uri()).status == status
            )
    assert (library / "toy").is_dir()


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "kept.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: .*kept\.json"):
        write_atomically(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
