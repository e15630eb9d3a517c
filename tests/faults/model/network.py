"""The network between one process and the API server, under the real client and its retries."""

import asyncio
import contextlib
import contextvars
import math
from collections import defaultdict
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

from muster.kube import client
from muster.kube.errors import LostReply, NotFound, Unreachable
from muster.kube.transport import Transport
from tests.faults.model.server import failure, route

LATEST_LANDING = 1.0  # seconds for which the server may go on with a write whose sender has gone


@dataclass
class FaultRates:
    """How likely each thing is to happen to a request."""

    refused: float = 0
    slow: float = 0
    lost_reply: float = 0
    crash: float = 0  # just before a write lands, or just after


class Network(Transport):
    def __init__(self, server, chance, fault_rates=None):
        self.fault_rates = fault_rates or FaultRates()
        self.on_crash = lambda: None
        self.on_write = lambda request: None
        self.cut_until = 0.0
        self.stale_until = defaultdict(float)  # by kind
        self.missed = set()  # kinds whose watch will expire in place of catching up
        self._api, self._chance, self._url = server, chance, "the model"
        self._credentials = SimpleNamespace(abandon_connections=lambda _: None)

    def connect(self):
        with mock.patch.object(client, "Transport", return_value=self):
            return client.Client(SimpleNamespace(server=SimpleNamespace(server=self._url)))

    async def log_in(self):
        return None

    async def _send(self, request, credential, allowed):
        loop, fault_rates, chance = asyncio.get_running_loop(), self.fault_rates, self._chance
        if loop.time() < self.cut_until:
            await asyncio.sleep(min(self.cut_until - loop.time(), 5))
            raise Unreachable("the network is down")
        if chance.random() < fault_rates.refused:
            code = chance.choice((429, 500, 503))
            return _Reply(code, failure(code, "the server is in trouble"))
        there = chance.uniform(0, 3 if chance.random() < fault_rates.slow else 0.01)
        lost = chance.random() < fault_rates.lost_reply
        crash = request.writes and chance.random() < fault_rates.crash
        if lost or crash:
            there = chance.uniform(0, LATEST_LANDING) if chance.random() < 0.5 else 0
        arrival = loop.create_future()
        if there < allowed:  # the server has been told the deadline
            loop.call_later(there, self._arrive, request, arrival, context=_NOBODYS)
        if crash:
            self.on_crash()
        if lost or crash:
            await asyncio.sleep(0.005)
            raise LostReply("the connection broke")
        answer = await arrival
        if chance.random() < fault_rates.slow:
            await asyncio.sleep(chance.uniform(0, 3))
        return _Reply(*answer)

    def _arrive(self, request, arrival):
        is_question = request.method == "POST" and "dryRun" in request.query
        if request.writes and not is_question:
            self.on_write(request)
        answer = self._api.answer(request)
        if not arrival.done():
            arrival.set_result(answer)

    async def chunks(self, request, silence):
        """A watch. The model's containers write no logs."""
        loop, (kind, _, part) = asyncio.get_running_loop(), route(request.path)
        if part == "log":
            await asyncio.sleep(self._chance.choice((0.01, 0.01, 0.01, 60)))
            raise NotFound(404, "NotFound", "it has no log")
        version = int(request.query["resourceVersion"])
        while True:
            await self._api.news(kind, version)
            await asyncio.sleep(self._chance.uniform(0, 0.02))
            if (wait := max(self.stale_until[kind], self.cut_until) - loop.time()) > 0:
                await asyncio.sleep(min(wait, 1e6))
                continue
            if kind in self.missed:
                self.missed.remove(kind)
                yield b'{"type":"ERROR","object":%s}\n' % failure(410, "too old resource version")
            lines, version = self._api.events(kind, version, request.query)
            yield lines

    def unplug(self):
        self.cut_until = math.inf


class _Reply(contextlib.nullcontext):
    def __init__(self, status, body):
        super().__init__()
        self.status, self.headers, self._body = status, {}, body

    async def read(self):
        return self._body


_NOBODYS = contextvars.Context()  # the server does not freeze with the sender
