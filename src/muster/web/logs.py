"""The end of a container's log, read with the user's own credentials."""

import asyncio
from contextlib import aclosing

from msgspec import Struct

from muster.api.k8s.pod import Pod
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import PODS
from muster.view.logs import LogLine, log_lines

MOST_LINES = 1000
MOST_BYTES = 2**20
TIMEOUT = 5.0  # seconds


class LogQuery(Struct, frozen=True):
    pod: str  # its UID
    container: str
    previous: bool = False


class Log(Struct, frozen=True):
    lines: list[LogLine]
    cut: bool = False  # there may be earlier lines
    problem: str | None = None


async def read_log(client: Client, pod: Pod, wanted: LogQuery) -> Log:
    path = PODS.path(pod.metadata.namespace, pod.metadata.name, "log")
    query = {"container": wanted.container, "timestamps": "true", "tailLines": str(MOST_LINES)}
    if wanted.previous:
        query["previous"] = "true"
    kept, cut = bytearray(), False
    try:
        async with asyncio.timeout(TIMEOUT), aclosing(client.chunks(path, query)) as chunks:
            async for chunk in chunks:  # `limitBytes` would keep the start, and lose the end
                kept += chunk
                cut = cut or len(kept) > MOST_BYTES
                del kept[:-MOST_BYTES]
    except (KubeError, TimeoutError) as error:
        return Log([], problem=str(error) or "its node did not send it in time")
    lines = log_lines(bytes(kept))
    return Log(lines, cut or len(lines) >= MOST_LINES)
