"""Joining this process's standard streams, and its terminal, to a command in a pod."""

import asyncio
import contextlib
import os
import signal
import termios
import tty
from collections.abc import Iterator, Sequence
from io import FileIO

from muster.api.k8s.pod import Pod
from muster.cli.tasks import background
from muster.kube import remote_command, streams
from muster.kube.channels import Channel, Size
from muster.kube.client import Client
from muster.kube.informer import key_of
from muster.kube.remote_command import RemoteCommand

_STDIN, _STDOUT, _STDERR = 0, 1, 2


def has_terminal() -> bool:
    """A terminal would merge the outputs and alter their bytes, so none may be redirected."""
    return all(map(os.isatty, (_STDIN, _STDOUT, _STDERR)))


async def run(
    client: Client, pod: Pod, container: str, command: Sequence[str], *, terminal: bool
) -> int:
    """Run the command in the container, and return its exit code."""
    outputs: dict[int, FileIO] = {
        Channel.STDOUT: FileIO(_STDOUT, "w", closefd=False),
        Channel.STDERR: FileIO(_STDERR, "w", closefd=False),
    }
    connection = remote_command.connect(client, key_of(pod), container, command, tty=terminal)
    async with connection as remote, background() as spawn:
        with _raw_mode() if terminal else contextlib.nullcontext():
            if terminal:
                spawn(_send_sizes(remote))
            spawn(_send_input(remote))
            return await remote.wait(lambda channel, data: streams.write(outputs[channel], data))


@contextlib.contextmanager
def _raw_mode() -> Iterator[None]:
    """Every key, Ctrl-C too, is passed on to the remote terminal."""
    before = termios.tcgetattr(_STDIN)
    try:
        tty.setraw(_STDIN, termios.TCSANOW)  # which keeps what has been typed ahead
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)


async def _send_input(remote: RemoteCommand) -> None:
    source = FileIO(_STDIN, closefd=False)
    while data := await streams.read(source):
        await remote.write(data)
    await remote.close_input()


async def _send_sizes(remote: RemoteCommand) -> None:
    loop, resized = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGWINCH, resized.set)
    try:
        while True:
            resized.clear()
            await remote.resize(Size(*os.get_terminal_size(_STDOUT)))
            await resized.wait()
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
