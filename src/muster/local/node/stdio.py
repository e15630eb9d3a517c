"""The pipes or the terminal between the node and a process that somebody talks to."""

import contextlib
import os
import termios
from io import FileIO

from muster.kube import streams
from muster.kube.channels import Channel, Size


class Stdio:
    """With `logged`, the output goes to the shim, for the log, and `outputs` is empty."""

    def __init__(self, *, stdin: bool, tty: bool, logged: bool) -> None:
        self.tty = tty
        self.outputs: dict[Channel, FileIO] = {}
        self.for_shim: dict[str, int] = {}  # see `shim.py`
        self._input: FileIO | None = None
        if tty:
            ours, theirs = os.openpty()
            self._input = _own(ours, "w")
            self.for_shim["stdin"] = theirs
            if logged:
                self.for_shim |= {"output": os.dup(ours), "stdout": os.dup(theirs)}
            else:
                self.for_shim |= {"stdout": os.dup(theirs), "stderr": os.dup(theirs)}
                self.outputs[Channel.STDOUT] = _own(os.dup(ours), "r")
            return
        if stdin:
            self.for_shim["stdin"], ours = os.pipe()
            self._input = _own(ours, "w")
        for channel in () if logged else (Channel.STDOUT, Channel.STDERR):
            ours, self.for_shim[channel.name.lower()] = os.pipe()
            self.outputs[channel] = _own(ours, "r")

    async def write(self, data: bytes) -> None:
        if self._input:
            with contextlib.suppress(OSError, ValueError):  # one end or the other is closed
                await streams.write(self._input, data)

    def close_input(self) -> None:
        if self._input and not self.tty:
            self._input.close()

    def resize(self, size: Size) -> None:
        if self.tty and self._input and not self._input.closed:
            termios.tcsetwinsize(self._input, (size.height, size.width))

    def handed_over(self) -> None:
        """The shim has its copies now."""
        while self.for_shim:
            os.close(self.for_shim.popitem()[1])

    def close(self) -> None:
        self.handed_over()
        for file in filter(None, (self._input, *self.outputs.values())):
            file.close()


def _own(descriptor: int, mode: str) -> FileIO:
    os.set_blocking(descriptor, False)
    return FileIO(descriptor, mode)
