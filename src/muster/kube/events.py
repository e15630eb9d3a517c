"""Kubernetes Events: said once, sent when nothing more urgent waits, and never retried for ever."""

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
from muster.kube.pace import Pace
from muster.kube.resource import EVENTS

log = logging.getLogger(__name__)

BACKLOG = 50_000  # beyond this the oldest are dropped; from half of it, none gives way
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
    def __init__(self, client: Client, pace: Pace) -> None:
        self._client = client
        self._pace = pace
        self._unsent: deque[tuple[_Event, float]] = deque(maxlen=BACKLOG)
        self._latest: OrderedDict[str, tuple[_Event, float]] = OrderedDict()  # by subject
        self._stirred = asyncio.Event()

    def emit(self, subject: Subject, reason: str, message: str, *, warning: bool = False) -> None:
        event, now = _Event(subject, reason, message[:MESSAGE_LIMIT], warning), time.time()
        latest, said_at = self._latest.get(subject.uid, (None, 0.0))
        if event == latest and now < said_at + REPEAT_AFTER:
            return
        self._latest[subject.uid] = (event, now)
        self._latest.move_to_end(subject.uid)
        self._forget(before=now - REPEAT_AFTER)
        self._unsent.append((event, now))
        self._stirred.set()

    def _forget(self, before: float) -> None:
        """What would be said again anyway need not be remembered."""
        while len(self._latest) > REMEMBERED or next(iter(self._latest.values()))[1] < before:
            self._latest.popitem(last=False)

    async def run(self) -> NoReturn:
        clock = asyncio.get_running_loop().time
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            while self._unsent:
                began = clock()
                await self._send(*self._unsent.popleft())
                if self._gives_way():
                    await asyncio.sleep(self._pace.pause_after(clock() - began))

    def _gives_way(self) -> bool:
        if len(self._unsent) >= BACKLOG // 2:
            return False
        overdue = self._unsent and self._unsent[0][1] < time.time() - OVERDUE_AFTER
        return not overdue or self._pace.busy()

    async def _send(self, event: _Event, at: float) -> None:
        subject = event.subject
        stamp = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        # Named once, so that sending it again after a lost reply does not double it.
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
                await self._client.create(EVENTS, subject.namespace or "default", body)
            except KubeError as error:
                log.debug("cannot record the event %s of %s: %s", event.reason, subject.name, error)
                if not isinstance(error, ApiError) or error.code >= 500:
                    await asyncio.sleep(LONGEST)
                    continue
            return
