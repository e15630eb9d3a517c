"""A connection to a process in a pod, as `kubectl exec` and `kubectl attach` make."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import aiohttp
import msgspec

from muster.kube import channels
from muster.kube.channels import Channel, Size
from muster.kube.client import Client
from muster.kube.errors import LostReply
from muster.kube.resource import PODS, Key

PING_EVERY = 20.0  # seconds; load balancers drop a connection that is idle for a minute


class RemoteCommand:
    """What is sent on a lost connection is dropped. `wait` reports the loss."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def write(self, data: bytes) -> None:
        await self._send(Channel.STDIN, data)

    async def close_input(self) -> None:
        await self._send(Channel.CLOSE, bytes([Channel.STDIN]))

    async def resize(self, size: Size) -> None:
        await self._send(Channel.RESIZE, msgspec.json.encode(size))

    async def wait(self, output: Callable[[int, bytes], Awaitable[None]]) -> int:
        """Pass on its output with the channel, and return its exit code."""
        status = b""
        async for channel, data in channels.frames(self._socket):
            if channel == Channel.STATUS:
                status += data
            elif channel in (Channel.STDOUT, Channel.STDERR):
                await output(channel, data)
        if not status:
            raise LostReply("the connection was lost before the command ended")
        return channels.exit_code(status)

    async def _send(self, channel: Channel, data: bytes) -> None:
        with contextlib.suppress(OSError):
            await self._socket.send_bytes(channels.frame(channel, data))


@contextlib.asynccontextmanager
async def connect(
    client: Client, pod: Key, container: str, command: Sequence[str], *, tty: bool = False
) -> AsyncIterator[RemoteCommand]:
    """Start `command` in the container. With none, attach to the container's own process."""
    streams = ("stdin", "stdout", "tty" if tty else "stderr")  # a terminal has one output
    query = [
        ("container", container),
        *((stream, "true") for stream in streams),
        *(("command", word) for word in command),
    ]
    path = PODS.path(*pod, "exec" if command else "attach")
    async with await client.websocket(path, query, channels.PROTOCOL) as socket:
        pings = asyncio.create_task(_ping(socket))
        try:
            yield RemoteCommand(socket)
        finally:
            pings.cancel()


async def _ping(socket: aiohttp.ClientWebSocketResponse) -> None:
    """No answer is expected, since none comes while the process leaves its input unread."""
    with contextlib.suppress(OSError):
        while True:
            await asyncio.sleep(PING_EVERY)
            await socket.ping()
