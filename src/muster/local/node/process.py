"""One run of one container. It starts a shim (`shim.py`), and talks to it through pipes."""

import asyncio
import contextlib
import json
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from muster.local.node import shim


@dataclass(frozen=True)
class Launch:
    """What the shim is to run. The fields are the keys of the JSON that it reads."""

    command: list[str]
    env: dict[str, str]
    folder: str
    sandbox: list[str]  # empty where there can be none
    umask: int
    log: str


class Exit(NamedTuple):
    code: int
    start_error: str = ""


class Process:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._unsent = json.dumps(asdict(launch)).encode() + b"\n"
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
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", shim.__file__),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
            )
        except OSError as error:
            return Exit(128, str(error))
        assert child.stdin is not None
        assert child.stdout is not None
        self._input = child.stdin
        outcome = Exit(128 + signal.SIGKILL)  # if the shim itself is killed
        with contextlib.closing(child.stdin):
            child.stdin.write(self._unsent)
            async for line in child.stdout:
                match json.loads(line):
                    case {"pid": _}:
                        on_start()
                    case {"exit": code}:
                        outcome = Exit(code)
                    case {"error": cause}:
                        outcome = Exit(128, cause)
        await child.wait()
        return outcome
