import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from muster.local import binaries
from muster.local.errors import LocalClusterError
from muster.local.ports import Port


@pytest.fixture(autouse=True)
def empty_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("MUSTER_BINARIES", raising=False)


def fill(folder: Path, names=binaries.PROGRAMS) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).touch(0o755)


def test_a_named_folder_must_be_whole(tmp_path: Path, monkeypatch: pytest.MonkeyPatch):
    fill(tmp_path, set(binaries.PROGRAMS) - {"etcd", "bwrap"})
    monkeypatch.setenv("MUSTER_BINARIES", str(tmp_path))
    with pytest.raises(LocalClusterError, match=r"lacks etcd, bwrap\."):
        binaries.ensure()
    fill(tmp_path)
    assert binaries.ensure() == tmp_path


def test_installs_once_and_not_by_halves(monkeypatch: pytest.MonkeyPatch):
    downloads = []

    def download(staging: Path) -> None:
        fill(staging / "prefix" / "bin")
        downloads.append(staging)
        if len(downloads) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(binaries, "_download", download)
    with pytest.raises(KeyboardInterrupt):
        binaries.ensure()
    with ThreadPoolExecutor() as pool:
        [folder] = set(pool.map(binaries.ensure, [None] * 4))
    assert len(downloads) == 2
    assert {path.name for path in folder.iterdir()} == set(binaries.PROGRAMS)


def test_no_network(monkeypatch: pytest.MonkeyPatch):
    closed = Port()
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://{closed}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(LocalClusterError, match=r"(?s)Check the network.*kind create cluster"):
        binaries.ensure()
    closed.release()


def test_another_system(monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(LocalClusterError, match=r"needs Linux.*kind create cluster"):
        binaries.ensure()
