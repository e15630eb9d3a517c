"""Asking a kubelet, through the API server, for the log of one run of a container."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from muster.api.logs.container_log import SHORTEST_LINE, first_time, last_bytes, may_be_an_error
from muster.integrations.workload.container_runs import Run
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.resource import PODS


class Tail:
    """The end of a stream. A kubelet's own `limitBytes` would keep the start."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._text = bytearray()
        self._seen = 0

    @property
    def lines(self) -> int:
        """How many to ask for: so many that, if there are more, these do not fit."""
        return self._most // SHORTEST_LINE + 1

    @property
    def cut(self) -> bool:
        return self._seen > self._most

    def add(self, chunk: bytes) -> None:
        self._text += chunk
        self._seen += len(chunk)
        if len(self._text) > self._most + self._most // 2:
            self._text[:] = self.text()

    def text(self) -> bytes:
        return last_bytes(bytes(self._text), self._most)


async def log_chunks(
    client: Client,
    run: Run,
    *,
    lines: int | None = None,
    follow: bool = False,
    on_open: Callable[[], None] = lambda: None,
) -> AsyncGenerator[bytes, None]:
    """Raises `NotFound` or `Invalid` if the kubelet no longer has the log."""
    log = run.log
    query = {"container": log.container, "timestamps": "true"}
    query |= {name: "true" for name, on in (("previous", run.previous), ("follow", follow)) if on}
    if lines is not None:
        query["tailLines"] = str(lines)
    path, start = PODS.path(log.namespace, log.pod, "log"), b""
    async with aclosing(client.chunks(path, query, on_open)) as chunks:
        while may_be_an_error(start):
            if (chunk := await anext(chunks, None)) is None:
                if start:
                    raise NotFound(404, "NotFound", "its node has deleted it")
                return
            start += chunk
        # A run cannot be asked for by its number, and its end is known to the second.
        if log.ended_at and first_time(start) > log.ended_at + 1:
            raise KubeError("its container has been started again")
        yield start
        async for chunk in chunks:
            yield chunk
