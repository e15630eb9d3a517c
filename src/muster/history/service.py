"""The history as a part of the controller: every replica can read it, and the leader writes it."""

import time
from collections.abc import Iterator
from typing import NoReturn

from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from muster.controller.state.manager import Manager
from muster.history.database.engine import Database
from muster.history.routes import api_group
from muster.history.store import Store
from muster.history.sync.mirror import Mirror
from muster.history.sync.outbox import Outbox


class History(Collector):
    """The controller's `Extension`. Making one connects to nothing, and so cannot fail."""

    def __init__(self, url: str, retention: float) -> None:
        self._database = Database(url)
        self._retention = retention
        self._outbox = Outbox()
        self._mirror: Mirror | None = None
        self.store = self.log_sink = Store(self._database)
        self.api = api_group(self.store)
        self.metrics = self

    async def lead(self, manager: Manager) -> NoReturn:
        self._mirror = Mirror(manager, self._database, self._outbox, self._retention)
        try:
            await self._mirror.run()
        finally:
            self._mirror = None

    def collect(self) -> Iterator[Metric]:
        if mirror := self._mirror:
            now, waiting = time.time(), mirror.waiting_since()
            lag = now - min(waiting, default=now)
            yield Gauge("muster_history_up", "Whether the history is written", int(mirror.up))
            yield Gauge("muster_history_pending_jobs", "Jobs yet to be written", len(waiting))
            yield Gauge("muster_history_lag_seconds", "How long the oldest has waited", lag)
            yield CounterMetricFamily("muster_history_dropped", "Changes lost", mirror.dropped)
