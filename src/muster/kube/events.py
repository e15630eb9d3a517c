"""Recording Kubernetes Events: deduplicated, sent at low priority, and dropped after a few tries.

Each namespace has a backlog of its own, which is sent in order.
"""

import asyncio
import logging
import time
import uuid
from collections import OrderedDict, deque
from datetime import UTC, datetime
from typing import NamedTuple, NoReturn

from muster.kube.backoff import LONGEST
from muster.kube.client import Client
from muster.kube.errors import ApiError, KubeError
from muster.kube.resource import EVENTS
from muster.kube.throttle import Throttle
from muster.kube.workqueue import WorkQueue

log = logging.getLogger(__name__)

# Unsent Events in all. From half of this, sending is no longer throttled. Beyond it, the namespace
# with the longest backlog loses its oldest Event.
BACKLOG = 50_000
OVERDUE_AFTER = 10.0  # seconds; a steady trickle of urgent writes must not build a backlog
REMEMBERED = 10_000
REPEAT_AFTER = 1800.0  # within the hour for which the API server keeps an Event
MESSAGE_LIMIT = 1024


class Subject(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class _Event(NamedTuple):
    subject: Subject
    reason: str
    message: str
    warning: bool


class Events:
    def __init__(self, client: Client, throttle: Throttle) -> None:
        self._client = client
        self._throttle = throttle
        self._unsent: dict[str, deque[tuple[_Event, float]]] = {}  # by namespace; none is empty
        self._backlog = 0
        self._latest: OrderedDict[str, tuple[_Event, float]] = OrderedDict()  # by subject
        self._senders = WorkQueue[str](workers=1, namespace_of=lambda namespace: namespace)

    def emit(self, subject: Subject, reason: str, message: str, *, warning: bool = False) -> None:
        event, now = _Event(subject, reason, message[:MESSAGE_LIMIT], warning), time.time()
        latest, emitted_at = self._latest.get(subject.uid, (None, 0.0))
        if event == latest and now < emitted_at + REPEAT_AFTER:
            return
        self._latest[subject.uid] = (event, now)
        self._latest.move_to_end(subject.uid)
        self._forget(before=now - REPEAT_AFTER)
        namespace = subject.namespace or "default"
        self._unsent.setdefault(namespace, deque()).append((event, now))
        self._backlog += 1
        if self._backlog > BACKLOG:
            self._pop(max(self._unsent, key=lambda name: len(self._unsent[name])))
        self._senders.add(namespace)

    def _pop(self, namespace: str) -> tuple[_Event, float]:
        oldest = self._unsent[namespace].popleft()
        self._backlog -= 1
        if not self._unsent[namespace]:
            del self._unsent[namespace]
        return oldest

    def _forget(self, before: float) -> None:
        """Drop the entries that are too old to suppress a repeat, and those beyond the limit."""
        while len(self._latest) > REMEMBERED or next(iter(self._latest.values()))[1] < before:
            self._latest.popitem(last=False)

    async def run(self) -> NoReturn:
        await self._senders.run(self._send_next)

    async def _send_next(self, namespace: str) -> None:
        if namespace not in self._unsent:
            return
        self._senders.add(namespace)
        clock = asyncio.get_running_loop().time
        began = clock()
        await self._send(namespace, *self._pop(namespace))
        if self._is_throttled(namespace):
            await asyncio.sleep(self._throttle.pause_after(namespace, clock() - began))

    def _is_throttled(self, namespace: str) -> bool:
        if self._backlog >= BACKLOG // 2:
            return False
        unsent = self._unsent.get(namespace)
        overdue = unsent and unsent[0][1] < time.time() - OVERDUE_AFTER
        return not overdue or self._throttle.busy(namespace)

    async def _send(self, namespace: str, event: _Event, at: float) -> None:
        subject = event.subject
        stamp = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        # The name is fixed before the first try, so a retry after a lost reply makes no duplicate.
        name = f"{subject.name[:200].rstrip('.-')}.{int(at * 1e6):x}{uuid.uuid4().hex[:4]}"
        body = {
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": subject.api_version,
                "kind": subject.kind,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "muster"},
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }
        for _ in range(5):
            try:
                await self._client.create(EVENTS, namespace, body)
            except KubeError as error:
                log.debug("cannot record the event %s of %s: %s", event.reason, subject.name, error)
                if not isinstance(error, ApiError) or error.code >= 500:
                    await asyncio.sleep(LONGEST)
                    continue
            return
