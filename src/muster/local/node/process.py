"""One run of one container. It starts a shim (`shim.py`), and talks to it through pipes."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple
from weakref import WeakSet

from muster.local.node import enter, shim
from muster.local.node.stdio import Stdio


@dataclass(frozen=True)
class Launch:
    """What the shim is to run. The fields are the keys of the JSON that it reads."""

    command: list[str]
    env: dict[str, str]
    folder: str
    sandbox: list[str]  # empty where there can be none
    umask: int
    log: str
    stdin: bool = False  # these three are as in a container's spec
    stdin_once: bool = False
    tty: bool = False
    has_namespaces: bool = False


class Exit(NamedTuple):
    code: int
    start_error: str = ""


class Process:
    def __init__(self, launch: Launch, stdio: Stdio | None = None) -> None:
        """`stdio` is for a command whose output is not logged, and is the caller's to close."""
        self.launch = launch
        self.stdio = stdio or Stdio(stdin=launch.stdin, tty=launch.tty, logged=True)
        self.pid = 0  # while it runs
        self.execs = WeakSet[Process]()  # commands in this container, which end with it
        told = (
            replace(launch, command=_entering(launch.command, tty=True)) if launch.tty else launch
        )
        self._unsent = json.dumps(asdict(told) | {"stdio": self.stdio.for_shim}).encode() + b"\n"
        self._input: asyncio.StreamWriter | None = None

    def send(self, signum: signal.Signals) -> None:
        """SIGKILL is for the command and all its descendants, any other for the command alone."""
        if self._input is None:
            self._unsent += bytes([signum])
        elif not self._input.is_closing():
            self._input.write(bytes([signum]))

    async def run(self, on_start: Callable[[], None]) -> Exit:
        """Returns when the log is whole and every descendant is gone."""
        try:
            return await self._run(on_start)
        finally:
            self.pid = 0
            for command in self.execs:
                command.send(signal.SIGKILL)
            if not self.stdio.outputs:
                self.stdio.close()

    async def _run(self, on_start: Callable[[], None]) -> Exit:
        try:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", shim.__file__),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                pass_fds=list(self.stdio.for_shim.values()),
            )
        except OSError as error:
            return Exit(128, str(error))
        finally:
            self.stdio.handed_over()
        assert child.stdin is not None
        assert child.stdout is not None
        self._input = child.stdin
        outcome = Exit(128 + signal.SIGKILL)  # if the shim itself is killed
        with contextlib.closing(child.stdin):
            child.stdin.write(self._unsent)
            async for line in child.stdout:
                match json.loads(line):
                    case {"pid": pid}:
                        self.pid = pid
                        on_start()
                    case {"exit": code}:
                        outcome = Exit(code)
                    case {"error": cause}:
                        outcome = Exit(128, cause)
        await child.wait()
        return outcome


def within(container: Process, command: Sequence[str], *, tty: bool) -> Launch:
    """A further command in a running container, with its variables, folder and mounts.

    It joins the container's namespaces, and so sees its processes. Where the sandbox has none, it
    gets a sandbox like the container's.
    """
    launch = replace(container.launch, log=os.devnull, tty=False)
    env = {"TERM": "xterm", **launch.env} if tty else launch.env
    if not launch.has_namespaces:
        return replace(launch, command=_entering(command, tty=tty), env=env)
    words = _entering(command, container.pid, launch.folder, tty=tty)
    return replace(launch, command=words, env=env | {"PWD": launch.folder}, sandbox=[], folder="/")


def _entering(command: Sequence[str], pid: int = 0, folder: str = "", *, tty: bool) -> list[str]:
    script = (sys.executable, "-I", "-S", enter.__file__)
    return [*script, str(pid), folder, "tty" if tty else "-", *command]
