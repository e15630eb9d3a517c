"""Keeping an informer current: list, watch from there, and list again if the watch expires."""

import asyncio
import logging
import random
import time
from contextlib import aclosing
from typing import Generic, NoReturn

import msgspec

from muster import nesting
from muster.kube.backoff import backoff
from muster.kube.client import Client, Query
from muster.kube.errors import Expired, Forbidden, KubeError, api_error
from muster.kube.informer import Informer, T

log = logging.getLogger(__name__)

HEALTHY_AFTER = 0.5  # seconds


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


_decode_event = msgspec.json.Decoder(_Event).decode


class Watch(Generic[T]):
    """Feeds one informer. Await `relist()` for the first snapshot, then keep `follow()` running.

    The server is asked to end each watch within `span` seconds. A connection that is silent for
    longer than that is dead, whatever TCP believes, and is replaced.
    """

    def __init__(
        self,
        client: Client,
        informer: Informer[T],
        namespace: str = "",
        selectors: Query | None = None,
        span: int = 30,
    ) -> None:
        self.informer = informer
        self.error = ""  # why the informer is falling behind, if it is
        self._client = client
        self._namespace = namespace
        self._selectors = selectors or {}
        self._span = span
        self._listed = False

    async def relist(self, not_before: int = 0, *, cached: bool = False) -> None:
        """The informer changes only once every page has come, so it never shows half a snapshot.

        `not_before` is a version that the caller knows to be as good as the present. A `cached`
        list comes from the API server's memory, in a sixth of the time. It may be a little old,
        until the watch has caught up.
        """
        informer, listed, version = self.informer, list[T](), 0
        informer.begin_list()
        at_least = {"resourceVersion": str(not_before), "resourceVersionMatch": "NotOlderThan"}
        query = {**self._selectors, **(at_least if not_before else {})}
        query |= {"resourceVersion": "0"} if cached else {}
        pages = self._client.pages(
            informer.resource, msgspec.Raw, self._namespace, query, intact=True
        )
        async for page in pages:
            version = int(page.metadata.resource_version)
            decoded = (informer.decode(bytes(item)) for item in page.items or ())
            listed += (stored for stored in decoded if stored is not None)
        informer.replace(listed, version)
        self._listed = True

    async def follow(self) -> NoReturn:
        failures = 0
        while True:
            try:
                if not self._listed:
                    await self.relist()
                started = time.monotonic()
                healed = asyncio.get_running_loop().call_later(HEALTHY_AFTER, self._heal)
                try:
                    await self._stream()
                finally:
                    healed.cancel()
                    # Only a watch that lasts is a success, or one that fails at once would spin.
                    if time.monotonic() - started > HEALTHY_AFTER:
                        failures = 0
            except Expired:
                log.info("the watch of %s has expired; listing again", self.informer.resource)
                self._listed = False
            except (KubeError, msgspec.DecodeError) as error:
                if isinstance(error, Forbidden):
                    self._listed = False  # a user who may list but not watch still sees changes
                    self._heal()
                elif failures >= 2:
                    self.error = str(error)
                if failures >= 2 and failures.bit_count() == 1:  # not for one dropped connection
                    log.warning("cannot watch %s: %s", self.informer.resource, error)
            failures += 1
            await asyncio.sleep(backoff(failures) * random.uniform(0.5, 1))

    def _heal(self) -> None:
        self.error = ""

    async def _stream(self) -> None:
        query = {
            **self._selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self.informer.position),
            "timeoutSeconds": str(self._span),
        }
        path = self.informer.resource.path(self._namespace)
        async with aclosing(self._client.lines(path, query, self._span * 1.2 + 1)) as lines:
            async for line in lines:
                event = nesting.decode(_decode_event, line)
                if event.type == "ERROR":
                    raise api_error(bytes(event.object))
                self.informer.observe(event.type, bytes(event.object))
