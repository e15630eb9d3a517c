"""The real `muster controller`, as a process."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import aiohttp

from muster.local.child import Port, die_with_parent
from tests.support.waiting import until

# Loading the public authorities takes each process 0.1 s, and no test is to trust them.
NO_AUTHORITIES = {"SSL_CERT_FILE": os.devnull}


class Controller:
    def __init__(self, kubeconfig, folder, name="controller", admin=None):
        self._admin = admin or kubeconfig
        self.kubeconfig = kubeconfig
        self.module = "muster"
        self.flags = ["--no-leader-elect"]
        self.settings = {}
        self.process = None
        self.may_be_forbidden = False
        self._port = Port()
        self._log = folder / f"{name}.log"
        self._config = folder / f"{name}.yaml"

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def launch(self):
        self._config.write_text(json.dumps(self.settings))
        command = [sys.executable, "-m", self.module, "controller", *self.flags]
        command += [
            f"--kubeconfig={self.kubeconfig}",
            f"--config={self._config}",
            f"--listen={self._port}",
        ]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | NO_AUTHORITIES, stderr=log, preexec_fn=die_with_parent()
            )

    async def start(self, **settings):
        self.settings |= settings
        self.launch()
        await until(self.is_ready, lambda: f"the controller, which says: {self.log}")
        return self

    async def command(self, *words):
        """The output of another muster command, run by an admin of the same cluster."""
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-m",
            "muster",
            f"--kubeconfig={self._admin}",
            *words,
            stdout=subprocess.PIPE,
        )
        return (await process.communicate())[0].decode()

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
        return await asyncio.to_thread(self.process.wait) if self.process else None

    async def kill(self):
        await self.stop(signal.SIGKILL)
