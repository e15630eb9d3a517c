"""What `up` and the supervisor say to each other, as lines of JSON over a socket pair.

    up: Config     supervisor: REGISTERED
    up: PREPARED   supervisor: READY
    up: DETACH

Until DETACH, the supervisor stops as soon as the socket closes. So however `up` ends early, even by
kill -9, nothing is left running.
"""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from typing import Self, TypeVar

import msgspec

from muster.local.errors import LocalClusterError
from muster.local.node.sandbox import Sandbox

REGISTERED, PREPARED, READY, DETACH = "registered", "prepared", "ready", "stay"
_T = TypeVar("_T")


class Config(msgspec.Struct):
    """What the supervisor is to run."""

    home: str
    binaries: str
    nodes: dict[str, list[str]]  # each one's GPUs
    sandbox: Sandbox | None
    controller: list[str]


class Failure(msgspec.Struct):
    message: str


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._listening = asyncio.create_task(self._listen(reader))

    @classmethod
    async def over(cls, sock: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=sock, limit=2**24))

    def send(self, message: str | Config | Failure) -> None:
        self._writer.write(msgspec.json.encode(message) + b"\n")

    async def receive(self, into: type[_T]) -> _T:
        """Raises `EOFError` if the other side has gone."""
        if not (line := await self._lines.get()):
            raise EOFError
        with contextlib.suppress(msgspec.ValidationError):
            raise LocalClusterError(msgspec.json.decode(line, type=Failure).message)
        return msgspec.json.decode(line, type=into)

    async def expect(self, word: str) -> None:
        if (received := await self.receive(str)) != word:
            raise LocalClusterError(f"expected {word!r} from the other process, not {received!r}")

    def if_abandoned(self, callback: Callable[[], None]) -> None:
        """Call `callback` if the other side closes the socket before it has sent DETACH."""

        def check(listening: asyncio.Task[bytes]) -> None:
            if not listening.cancelled() and listening.result() != msgspec.json.encode(DETACH):
                callback()

        self._listening.add_done_callback(check)

    async def close(self) -> None:
        self._listening.cancel()
        self._writer.close()
        with contextlib.suppress(ConnectionError):
            await self._writer.wait_closed()

    async def _listen(self, reader: asyncio.StreamReader) -> bytes:
        """Queue each line, and return the last."""
        line = b""
        with contextlib.suppress(ConnectionError):
            async for line in reader:
                self._lines.put_nowait(line)
        self._lines.put_nowait(b"")
        return line.strip()
