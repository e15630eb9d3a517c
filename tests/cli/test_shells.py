"""`muster exec` and `muster run -it`."""

import asyncio
import contextlib
import os
import signal
import subprocess
import termios

import pytest

from muster.cli.shell import keeper
from tests.cli.shell import SMALL, gate
from tests.support import process
from tests.support.waiting import until


class Terminal:
    """`muster` with a terminal as all three of its streams."""

    def __init__(self, shell, *arguments):
        self.screen = ""
        self._keyboard, self._device = os.openpty()
        termios.tcsetwinsize(self._device, (30, 100))
        self._mode = termios.tcgetattr(self._device)
        with open(self._device, "r+b", buffering=0, closefd=False) as device:
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
            words = [*shell.options, *arguments]
            self.process = process.start(words, env=shell.env, cwd=shell.folder, **streams)
        asyncio.get_running_loop().add_reader(self._keyboard, self._read)

    def _read(self):
        self.screen += os.read(self._keyboard, 2**16).decode(errors="replace")

    async def shows(self, text, *, after=""):
        os.write(self._keyboard, after.encode())
        await until(lambda: text in self.screen, lambda: f"{text!r} in {self.screen}")

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._device, (rows, columns))
        self.process.send_signal(signal.SIGWINCH)

    async def exit_code(self):
        await until(lambda: self.process.poll() is not None, lambda: self.screen)
        assert termios.tcgetattr(self._device) == self._mode
        return self.process.poll()

    def close(self):
        self.process.kill()
        asyncio.get_running_loop().remove_reader(self._keyboard)
        os.close(self._keyboard)
        os.close(self._device)


@pytest.fixture
async def terminal(muster):
    with contextlib.ExitStack() as stack:
        yield lambda *words: stack.enter_context(contextlib.closing(Terminal(muster, *words)))


async def test_exec_runs_inside_the_rank(muster):
    script = f"echo ready$RANK; {gate('go')}"
    run = await muster.start("run", "--name", "two", "--nodes", 2, *SMALL, "sh", "-c", script)
    await run.shows("ready0")
    await run.shows("ready1")

    inside = "echo $RANK $PWD; uname -n >&2; exit 7"
    done = await muster("exec", "two", "--rank", 1, "--", "sh", "-c", inside)
    assert (done.code, done.out, done.err) == (7, f"1 {muster.folder}\n", "two-worker-1\n")
    text = "é\r\n\x03\x04" * 200_000
    assert (await muster.ok("exec", "two", "--", "cat", stdin=text)).out == text

    missing = await muster("exec", "two", "--", "no-such-program")
    assert (missing.code, "cannot start 'no-such-program'" in missing.err) == (127, True)
    (await muster("exec", "two", "--rank", 2, "--", "true")).refused("no running rank '2'", "0, 1")

    last = await muster("exec", "two", "--", "sh", "-c", "touch go; sleep 600")
    assert (last.code, (await run.ended()).code) == (137, 0)
    (await muster("exec", "two", "--", "true")).refused("no running pod", "succeeded")


async def test_a_shell_holds_its_gpu_only_while_its_user_is_there(muster, terminal):
    def shell(name):
        return terminal("run", "-it", "--name", name, "--gpus", 1, *SMALL, "--", "sh")

    first = shell("first")
    await first.shows("gpu=<", after="echo gpu=$(echo '<')$CUDA_VISIBLE_DEVICES\n")
    assert "gpu=<\r" not in first.screen
    await first.shows("30 100", after="stty size\n")
    first.resize(40, 120)
    await first.shows("sized", after="until stty size | grep 40; do :; done; echo siz''ed\n")
    await first.shows("asleep", after="sh -c 'echo asl\"\"eep; exec sleep 600'\n")
    await first.shows("^C", after="\x03")
    await first.shows("code 130", after="echo code $?\n")

    impatient, killed = shell("impatient"), shell("killed")
    await impatient.shows("is waiting")
    impatient.process.send_signal(signal.SIGINT)
    assert await impatient.exit_code() == 130
    await first.shows("first has ended", after="exit 3\n")
    assert await first.exit_code() == 3

    await killed.shows("in-2", after="echo in-$((1 + 1))\n")
    closed = shell("closed")
    killed.process.kill()
    await closed.shows("in-2", after="echo in-$((1 + 1))\n")
    closed.process.send_signal(signal.SIGHUP)
    assert await closed.exit_code() == -signal.SIGHUP

    held = shell("held")
    await held.shows("in-2", after="echo in-$((1 + 1))\n")
    await muster.ok("hold", "held")
    await held.shows("removed pytorchjob/held")
    assert await held.exit_code() == 137

    pair = ("run", "-i", "--name", "piped", "--nodes", 2, *SMALL)
    piped = await muster.ok(*pair, "cat", stdin="a")
    assert piped.out == "a"
    codes = {name: job["exitCode"] for name, job in (await muster.listed()).items()}
    assert codes == {"first": 3, "killed": 129, "piped": 0}


async def test_a_shell_takes_no_option_of_an_unattended_job(alone):
    (await alone("run", "-it", "--retries", 2)).refused("--retries", "muster exec")


@pytest.mark.parametrize("sh", ["sh", "bash"])
@pytest.mark.parametrize(("lines", "patience", "code"), [(b"\n\n5\n", 600, 5), (b"\n", 0.1, 129)])
def test_the_keeper_ends_when_it_is_told_to_or_hears_nothing(sh, lines, patience, code):
    _, *words = keeper.command(patience)
    with subprocess.Popen([sh, *words], stdin=subprocess.PIPE, start_new_session=True) as running:
        try:
            os.write(running.stdin.fileno(), lines)
            assert running.wait() == code
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)
