"""The real `muster controller`, as a process."""

import contextlib
import json
import os
import re
import signal
import sys
import tempfile
from pathlib import Path

import aiohttp

from muster.local.ports import Port
from tests.support import process
from tests.support.waiting import until


class Controller:
    def __init__(self, kubeconfig, folder, name="controller", admin=None):
        self._admin = admin or kubeconfig
        self.kubeconfig = kubeconfig
        self.program = None  # see `process.start`
        self.flags = ["--no-leader-elect"]
        self.settings = {}
        self.process = None
        self._excused = range(0)  # the positions in the log at which a 403 is no fault
        self._port = Port()
        self._log = folder / f"{name}.log"
        self._config = folder / f"{name}.yaml"

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    @property
    def forbidden(self):
        """The lines of the log that tell of a right that the controller lacks."""
        found = re.finditer(r"(?m)^.*is forbidden: User.*", self.log)
        return [line[0] for line in found if line.start() not in self._excused]

    @contextlib.contextmanager
    def excusing_forbidden(self):
        """What is logged during this block does not count as `forbidden`."""
        start = len(self.log)
        yield
        self._excused = range(start, len(self.log))

    def launch(self):
        self._config.write_text(json.dumps(self.settings))
        words = [
            "controller",
            *self.flags,
            f"--kubeconfig={self.kubeconfig}",
            f"--config={self._config}",
            f"--listen={self._port}",
        ]
        with self._log.open("a") as log:
            self.process = self._start(words, log)

    async def start(self, **settings):
        self.settings |= settings
        self.launch()
        await until(self.is_ready, lambda: f"the controller, which says: {self.log}")
        return self

    async def command(self, *words):
        """The output of another muster command, run by an admin of the same cluster."""
        with tempfile.TemporaryFile("w+") as output:
            words = [f"--kubeconfig={self._admin}", *words]
            await process.exit_code(self._start(words, output, errors=sys.__stderr__))
            output.seek(0)
            return output.read()

    def _start(self, words, output, errors=None):
        with Path(os.devnull).open() as nothing:
            return process.start(
                words,
                env=os.environ | process.NO_AUTHORITIES,
                stdin=nothing,
                stdout=output,
                stderr=errors or output,
                program=self.program,
            )

    async def is_ready(self):
        assert self.running, self.log
        return await self.get("readyz") == "ok"

    async def get(self, path):
        try:
            async with aiohttp.request("GET", f"http://{self._port}/{path}") as reply:
                return await reply.text()
        except aiohttp.ClientError:
            return None

    async def stop(self, signum=signal.SIGTERM):
        if self.running:
            self.process.send_signal(signum)
        return await process.exit_code(self.process) if self.process else None

    async def kill(self):
        await self.stop(signal.SIGKILL)
