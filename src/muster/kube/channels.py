"""The protocol of exec and attach: one WebSocket, in which a message's first byte names its stream.

The commands use it as clients, and the local cluster's nodes as servers.
"""

from collections.abc import AsyncIterator
from enum import IntEnum

import aiohttp
import msgspec

from muster.kube.errors import KubeError

PROTOCOL = "v5.channel.k8s.io"
_NON_ZERO_EXIT, _EXIT_CODE = "NonZeroExitCode", "ExitCode"


class Channel(IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    STATUS = 3  # how the command ended
    RESIZE = 4
    CLOSE = 255  # its data is the channel on which no more will come


class Size(msgspec.Struct, rename="pascal"):
    """A terminal's, in characters."""

    width: int
    height: int


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: tuple[_Cause, ...] = ()


class _Status(msgspec.Struct, omit_defaults=True):
    status: str = ""
    reason: str = ""
    message: str = ""
    details: _Details | None = None


def frame(channel: Channel, data: bytes) -> bytes:
    return bytes([channel]) + data


async def frames(socket: AsyncIterator[aiohttp.WSMessage]) -> AsyncIterator[tuple[int, bytes]]:
    """Each channel and its data, until the connection ends in whatever way."""
    async for message in socket:
        if message.type is aiohttp.WSMsgType.BINARY and len(message.data) > 1:
            yield message.data[0], message.data[1:]


def status(code: int, start_error: str = "") -> bytes:
    if start_error:
        return msgspec.json.encode(_Status("Failure", "InternalError", start_error))
    if not code:
        return msgspec.json.encode(_Status("Success"))
    details = _Details((_Cause(_EXIT_CODE, str(code)),))
    return msgspec.json.encode(_Status("Failure", _NON_ZERO_EXIT, f"exit code {code}", details))


def exit_code(data: bytes) -> int:
    """Read a status. Raises `KubeError` if the command did not run."""
    try:
        ended = msgspec.json.decode(data, type=_Status)
    except msgspec.DecodeError:
        raise KubeError(f"strange reply from the node: {data[:200]!r}") from None
    if ended.status == "Success":
        return 0
    for cause in ended.details.causes if ended.details else ():
        if (ended.reason, cause.reason) == (_NON_ZERO_EXIT, _EXIT_CODE):
            return int(cause.message)
    raise KubeError(ended.message)
