"""A long-running child process that cannot outlive its parent."""

import asyncio
import ctypes
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from muster.local import rotation
from muster.local.errors import LocalClusterError

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> Callable[[], None]:
    """A `preexec_fn`. The kernel ties the child to the *thread* that starts it."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def set_death_signal() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    return set_death_signal


class Child:
    """A child process with a log file. It uses no event loop, so any loop may start or stop it."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path,
        env: Mapping[str, str] | None = None,
        *,
        rotate: bool = False,
    ) -> None:
        """With `rotate`, a thread of this process copies the output and rotates the log."""
        self.name = name
        self.log = log
        self._command = command
        self._env = env
        self._rotate = rotate
        self._process: subprocess.Popen[bytes] | None = None
        self._log_thread: threading.Thread | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def died(self) -> bool:
        """Whether it has exited without being asked to."""
        return self._process is not None and self._process.poll() is not None

    def start(self) -> None:
        """Does nothing if it is running."""
        if self._process and not self.died:
            return
        self._finish_log()
        try:
            with self.log.open("ab") as log:
                self._process = subprocess.Popen(
                    self._command,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE if self._rotate else log,
                    stderr=subprocess.STDOUT,
                    umask=0o077,
                    start_new_session=True,  # Ctrl-C is for the parent, which stops things in order
                    preexec_fn=die_with_parent(),
                )
        except OSError as error:
            raise LocalClusterError(f"cannot run {self._command[0]}: {error.strerror}") from None
        if self._process.stdout:
            self._log_thread = rotation.copy(self._process.stdout, self.log)

    async def stop(self, grace: float = 0) -> None:
        """SIGTERM, and SIGKILL after `grace` seconds. With no grace, SIGKILL alone."""
        process, self._process = self._process, None
        if process is None:
            return
        deadline = time.monotonic() + grace
        try:
            if grace:
                process.terminate()
            while process.poll() is None and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        finally:
            process.kill()
            process.wait()
            self._finish_log()

    def _finish_log(self) -> None:
        if self._log_thread:
            self._log_thread.join(1)  # a descendant may still hold the pipe open

    def log_tail(self) -> str:
        self._finish_log()
        lines = self.log.read_bytes()[-4096:].decode(errors="replace").splitlines()[-5:]
        return "\n  ".join([f"The end of {self.log}:", *lines])
