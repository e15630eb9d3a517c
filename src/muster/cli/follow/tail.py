"""One container's log, across its restarts and across broken connections."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from muster.api.k8s.pod import ContainerStatus, Pod
from muster.cli.follow.cursor import Cursor
from muster.cli.follow.output import Writer
from muster.cli.follow.tracker import TrackedJob
from muster.cli.terminal import warn
from muster.kube.backoff import backoff
from muster.kube.client import Client
from muster.kube.errors import Forbidden, Invalid, KubeError, NotFound, Unreachable
from muster.kube.resource import PODS
from muster.view.pods import sidecars, statuses

WARN_AFTER = 6  # failures in a row


@dataclass
class Tail:
    client: Client
    tracked: TrackedJob
    pod: Pod
    container: str
    writer: Writer
    after: "Tail | None" = None  # the init container whose log comes first
    _lines: int | None = None
    _cursor: Cursor = field(default_factory=Cursor)
    _done: asyncio.Event = field(default_factory=asyncio.Event)

    def __str__(self) -> str:
        return f"the log of {self.container} in pod {self.pod.metadata.name}"

    async def follow(self, lines: int | None = None) -> None:
        """From the start, or from that many lines before the present end."""
        self._lines = lines
        if self.after:
            await self.after._done.wait()
        try:
            await self._follow()
        except Forbidden as error:
            warn(f"cannot read {self}: {error}")
        self.writer.close()
        self._done.set()

    async def _follow(self) -> None:
        """A broken stream can look complete, so the last read starts after the container ends."""
        failures = 0
        while status := self._status():
            final = self._is_final(status)
            try:
                await self._read(follow=not final)
            except Forbidden:
                raise
            except KubeError as error:
                failures += 1
                if failures == WARN_AFTER and not isinstance(error, Unreachable):
                    warn(f"cannot read {self}: {error}")
                    if final:
                        return
                await asyncio.sleep(backoff(failures))
                continue
            if final:
                return
            failures = 0
            if self._status() == status:
                await self.tracked.change(within=1 if status.state.running else 30)

    async def _read(self, *, follow: bool) -> None:
        """Write whatever is new, including the end of the container's previous run."""
        # The previous run is read after the present one is opened, so that no restart is missed.
        look_back = self.pod.spec.restart_policy != "Never" or self.container in sidecars(self.pod)
        with contextlib.suppress(Invalid, NotFound):  # it never started, or it is gone
            async with aclosing(self._open(follow=follow)) as chunks:
                first = await anext(chunks, b"")
                if look_back and (self._lines is None or self._cursor.since):
                    await self._read_previous()
                self._cursor.rewind()
                self.writer.write(self._cursor.feed(first))
                async for chunk in chunks:
                    self.writer.write(self._cursor.feed(chunk))

    async def _read_previous(self) -> None:
        self._cursor.rewind()
        with contextlib.suppress(Invalid, NotFound):
            async with aclosing(self._open(previous=True)) as chunks:
                async for chunk in chunks:
                    self.writer.write(self._cursor.feed(chunk))

    def _open(self, **options: bool) -> AsyncGenerator[bytes, None]:
        query = {"container": self.container, "timestamps": "true"}
        query |= {name: "true" for name, wanted in options.items() if wanted}
        if self._cursor.since:
            query["sinceTime"] = self._cursor.since
        elif self._lines is not None:
            query["tailLines"] = str(self._lines)
        meta = self.pod.metadata
        return self.client.chunks(PODS.path(meta.namespace, meta.name, "log"), query)

    def _status(self) -> ContainerStatus | None:
        """None once the pod is gone, since another pod may have its name by now."""
        pod = self.tracked.pods.get(self.pod.metadata.uid)
        return next((s for s in statuses(pod) if s.name == self.container), None) if pod else None

    def _is_final(self, status: ContainerStatus) -> bool:
        pod, end = self.tracked.pods[self.pod.metadata.uid], status.state.terminated
        if not pod.live:
            return True
        if end is None or self.container in sidecars(pod):
            return False
        return end.exit_code == 0 or pod.spec.restart_policy == "Never"
