"""Running the real command, as a user would."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import process
from tests.support.waiting import PATIENCE, until

ROOT = Path(__file__).parents[2]
SAVES = 'trap "echo saved; exit" TERM; echo begun; sleep 1000 & wait'  # a script
SMALL = ("--cpu", "10m")
COMMAND_PATIENCE = 3 * PATIENCE  # one command may start a cluster, or run a job several times


def environment(home: Path, binaries: Path | None = None) -> dict[str, str]:
    """Nothing of the user's: no kubeconfig, no service account and no GPU."""
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "PYTHONPATH": str(process.SOURCE),  # this checkout, whichever is installed
        "HOME": str(home),
        "MUSTER_HOME": str(home / "muster"),
        "MUSTER_BINARIES": str(binaries or home / "no-binaries"),
        "CUDA_VISIBLE_DEVICES": "",
        **process.NO_AUTHORITIES,
    }


def gate(path: Path | str) -> str:
    """A line of shell that waits until the test creates the file."""
    return f"until [ -e {path} ]; do sleep 0.05; done"


def job(name, script, *, spec=None, pod=None, labels=None):
    container = {"name": "main", "image": "unused", "command": ["sh", "-c", script]}
    container["resources"] = {"requests": {"cpu": "10m"}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container], **(pod or {})}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"backoffLimit": 0, "template": template, **(spec or {})},
    }


def pipe():
    """Its two ends, as files."""
    reader, writer = os.pipe()
    return os.fdopen(reader, "rb"), os.fdopen(writer, "wb")


class Command:
    def __init__(self, started, out, err):
        self.process = started
        self._out, self._err = bytearray(), bytearray()
        self._reading = asyncio.gather(self._read(out, self._out), self._read(err, self._err))

    @property
    def out(self) -> str:
        return self._out.decode()

    @property
    def err(self) -> str:
        return self._err.decode()

    @property
    def code(self) -> int | None:
        return self.process.poll()

    def __repr__(self) -> str:
        return f"exit code {self.code}\n{self.out[-2000:]}\n{self.err}"

    async def shows(self, text: str) -> None:
        await until(lambda: text in self.out + self.err, lambda: f"{text!r} in {self}")

    async def ended(self, timeout: float = COMMAND_PATIENCE) -> "Command":
        await until(lambda: self._reading.done() and self.code is not None, self.__repr__, timeout)
        assert "Traceback" not in self.err, self
        return self

    async def interrupted(self) -> "Command":
        self.process.send_signal(signal.SIGINT)
        return await self.ended()

    def refused(self, *words: str) -> None:
        """With one message, which has these words."""
        assert (self.code, self.out, self.err.count("error:")) == (1, "", 1), self
        assert [word for word in words if word not in self.err] == [], self

    @staticmethod
    async def _read(pipe, into):
        stream = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(stream)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
        with contextlib.closing(transport):
            while data := await stream.read(2**16):
                into += data


@dataclass
class Shell:
    env: dict[str, str]
    folder: Path
    options: tuple[str, ...] = ()
    program: tuple[str, ...] | None = None  # see `process.start`
    _started: list[Command] = field(default_factory=list)

    async def start(self, *arguments, stdin: str = "", stdout=None) -> Command:
        """With a file as `stdout`, the command's `out` stays empty."""
        (out, to_out), (err, to_err) = pipe(), pipe()
        with tempfile.TemporaryFile() as given, to_out, to_err:
            os.pwrite(given.fileno(), stdin.encode(), 0)
            started = process.start(
                [*self.options, *arguments],
                env=self.env,
                cwd=self.folder,
                stdin=given,
                stdout=stdout or to_out,
                stderr=to_err,
                program=self.program,
            )
        self._started.append(Command(started, out, err))
        return self._started[-1]

    async def __call__(self, *arguments, **streams) -> Command:
        return await (await self.start(*arguments, **streams)).ended()

    async def ok(self, *arguments, **streams) -> Command:
        command = await self(*arguments, **streams)
        assert command.code == 0, command
        return command

    async def listed(self, what: str = "jobs") -> dict[str, dict]:
        items = json.loads((await self.ok(what, "-o", "json")).out)["items"]
        return {item["name"]: item for item in items if item["namespace"]}

    def manifest(self, *documents) -> Path:
        path = self.folder / "manifest.yaml"
        path.write_text("\n---\n".join(map(json.dumps, documents)))
        return path

    async def close(self) -> None:
        for command in self._started:
            if command.code is None:
                command.process.kill()
                await process.exit_code(command.process)
