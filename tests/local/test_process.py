"""The shim, both in a sandbox and where the machine allows none."""

import asyncio
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from muster.local.node import sandbox
from muster.local.node.process import Exit, Launch, Process
from tests.local.harness import FOR_EVER, eventually, mentioning

NOBODY = 65534


@pytest.fixture(params=["sandboxed", "bare"])
def process(request: pytest.FixtureRequest, tmp_path: Path):
    wrapper = []
    if request.param == "sandboxed":
        wrapper = sandbox.command(request.getfixturevalue("bwrap"), "pod", [], tmp_path)

    def make(*command: str) -> Process:
        env, log = {"PATH": os.defpath}, str(tmp_path / "log")
        return Process(Launch(list(command), env, str(tmp_path), wrapper, 0o022, log))

    return make


def with_a_daemon(mark: str, rest: str) -> str:
    daemon = f"(setsid sh -c 'trap \"\" TERM; touch born; {FOR_EVER}' {mark} &)"
    return f"{daemon}; until [ -e born ]; do sleep 0.01; done; {rest}"


async def test_no_descendant_survives(process):
    mark = secrets.token_hex()
    assert await process("sh", "-c", with_a_daemon(mark, "exit 7")).run(lambda: None) == Exit(7)
    assert not mentioning(mark)


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
async def test_signals(process, tmp_path: Path, signum):
    running = process("sh", "-c", with_a_daemon(mark := secrets.token_hex(), FOR_EVER))
    outcome = asyncio.create_task(running.run(lambda: None))
    await eventually((tmp_path / "born").exists)
    running.send(signum)
    assert await outcome == Exit(128 + signum)
    assert not mentioning(mark)


async def test_a_signal_may_come_before_the_start(process):
    running = process("sleep", "600")
    running.send(signal.SIGTERM)
    assert await running.run(lambda: None) == Exit(143)


@pytest.mark.parametrize("program", ["no-such-program", "/etc/passwd", "nul\0"])
async def test_what_cannot_start_is_never_running(process, program):
    outcome = await process(program).run(lambda: pytest.fail("it was reported as started"))
    assert outcome.code == 128
    assert outcome.start_error


def test_mounts_need_no_root(bwrap: Path):
    with tempfile.TemporaryDirectory() as name:
        # The copy is for a user who cannot enter root's folders.
        (folder := Path(name)).chmod(0o755)
        (folder / "bin").mkdir()
        (folder / "lib").mkdir()
        shutil.copy(bwrap, folder / "bin")
        for library in bwrap.parent.parent.glob("lib/libcap.so.?"):
            shutil.copy(library, folder / "lib")
        (folder / "note").write_text("seen")
        points = [Path("/not-here/note"), Path("/usr/not-here"), Path("/var/run/not/here")]
        mounts = [sandbox.Mount(folder / "note", point) for point in points]
        wrapper = sandbox.command(folder / "bin" / "bwrap", "pod", mounts, Path("/nor-here"))
        user = NOBODY if os.geteuid() == 0 else None
        done = subprocess.run([*wrapper, "cat", *points], user=user, capture_output=True, cwd="/")
    assert (done.stdout, done.stderr) == (b"seen" * 3, b"")
    assert not any(map(os.path.lexists, [*points, "/nor-here"]))
