"""Muster as a user installs it, away from the checkout."""

import asyncio
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from muster import __version__
from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.cli.shell import ROOT, SAVES, SMALL, Shell, environment
from tests.support.kubectl import Kubectl


def call(*command, cwd=None):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def install(requirement: str, folder: Path) -> tuple[str]:
    """In a new environment, which borrows our dependencies but cannot see the checkout."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    call(folder / "bin" / "python", "-m", "pip", "install", "--no-compile", *options, requirement)
    assert (packages / "muster" / "cli").is_dir()
    return (str(folder / "bin" / "muster"),)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def from_git(source, tmp_path):
    git = (
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    )
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        call(*git, *arguments, cwd=source)
    return install(f"git+{source.as_uri()}", tmp_path / "venv")


@pytest.fixture
async def from_wheel(source, programs, tmp_path):
    build = (sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    await asyncio.to_thread(call, *build)
    program = install(str(next(source.glob("dist/*.whl"))), tmp_path / "venv")
    env = environment(tmp_path, programs)
    del env["PYTHONPATH"]
    shell = Shell(env, tmp_path, program=program)
    yield shell
    await shell.close()
    await shell.ok("down", "--delete")


async def test_from_a_git_url(from_git, muster):
    muster.program = from_git
    assert (await muster.ok("--version")).out == f"muster {__version__}\n"
    assert (await muster.ok("run", *SMALL, "echo", "hello")).out == "hello\n"


async def test_from_a_wheel_through_the_local_clusters_whole_life(from_wheel):
    muster = from_wheel

    async def gpu_quota():
        quotas = (await muster.listed("queues"))["default"]["quotas"]
        return next(quota["nominal"] for quota in quotas if quota["resource"] == "nvidia.com/gpu")

    shutil.copy(ROOT / "examples" / "fit_line.py", muster.folder)
    first = await muster.ok("run", "--local", "--nodes", 2, "--", "python", "fit_line.py")
    assert "[1] result: y = 3.0x + 2.0" in first.out
    assert "images are not pulled" in first.err
    assert await gpu_quota() == 0

    following = await muster.start("run", "--name", "ended", "sh", "-c", SAVES)
    await following.shows("begun")
    await muster.ok("down")
    assert (await following.ended()).code == 1
    (await muster("jobs")).refused("no cluster")

    assert "export KUBECONFIG=" in (await muster.ok("up", "--nodes", 3, "--gpus-per-node", 1)).err
    assert await gpu_quota() == 3
    name = next(name for name in await muster.listed() if name.startswith("fit-line"))
    assert sorted((await muster.ok("logs", name)).out.split("\n")) == sorted(first.out.split("\n"))
    await muster.ok("cancel", "ended")
    assert (await muster.ok("logs", "ended", "--attempt", 1)).out == "begun\nsaved\n"

    async with Client(kubeconfig.load([Path(muster.env["MUSTER_HOME"], "kubeconfig")])) as client:
        kubectl = Kubectl(client, "default", None)
        spec = (await kubectl.get("ClusterQueue", "default"))["spec"]
        spec["resourceGroups"][0]["flavors"][0]["resources"][-1]["nominalQuota"] = 1
        await kubectl.patch("ClusterQueue", "default", spec=spec)
    await muster.ok("down")
    assert "was edited" in (await muster.ok("up", "--gpus-per-node", 2)).err
    assert await gpu_quota() == 1
