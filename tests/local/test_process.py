"""The shim, in each kind of sandbox and where the machine allows none."""

import asyncio
import contextlib
import os
import secrets
import signal
from pathlib import Path

import pytest

from muster.kube.channels import Channel
from muster.local.node import sandbox
from muster.local.node.process import Exit, Launch, Process, within
from muster.local.node.stdio import Stdio
from tests.local.harness import FOR_EVER, mentioning
from tests.support.waiting import until


@pytest.fixture(params=["namespaces", "tracing", "bare"])
def process(request: pytest.FixtureRequest, tmp_path: Path):
    wrapper = []
    if request.param == "namespaces":
        bwrap = sandbox.Bubblewrap(str(request.getfixturevalue("bwrap")))
        wrapper = bwrap.command("pod", [], tmp_path)
    elif request.param == "tracing":
        wrapper = sandbox.Tracer().command("pod", [], tmp_path)

    def make(*command: str) -> Process:
        env, log = {"PATH": os.defpath}, str(tmp_path / "log")
        return Process(
            Launch(
                list(command),
                env,
                str(tmp_path),
                wrapper,
                0o022,
                log,
                has_namespaces=request.param == "namespaces",
            )
        )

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
    await until((tmp_path / "born").exists)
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


async def test_a_further_command_sees_the_first_and_has_its_own_terminal(process, tmp_path: Path):
    first = process("sh", "-c", f"echo $$ >new; mv new pid; {FOR_EVER}")
    outcome = asyncio.create_task(first.run(lambda: None))
    await until(lambda: first.pid and (tmp_path / "pid").exists())
    script = "kill -0 $(cat pid) && echo $TERM >/dev/tty; exit 7"
    with contextlib.closing(Stdio(stdin=True, tty=True, logged=False)) as stdio:
        further = Process(within(first, ["sh", "-c", script], tty=True), stdio)
        assert await further.run(lambda: None) == Exit(7)
        assert stdio.outputs[Channel.STDOUT].read(100) == b"xterm\r\n"
    first.send(signal.SIGKILL)
    await outcome
