"""The answers to the page's questions."""

import time
from collections.abc import Awaitable
from typing import TypeVar

import msgspec
from aiohttp import web

from muster.kube.errors import KubeError
from muster.view.search import Lookup, Search, find
from muster.web.cluster_cache import ClusterCache, ConnectionStatus
from muster.web.first_page import first_page
from muster.web.logs import LogQuery, LogReader, Subject
from muster.web.past import HistorySearch, Past, UsageSearch
from muster.web.queries import Answer, read_query
from muster.web.view_cache import ViewCache

_T = TypeVar("_T")


class Status(msgspec.Struct, frozen=True, rename="camel"):
    contact: ConnectionStatus
    queues: list[str]  # the oldest first
    link_port: int


class Pages:
    def __init__(self, cache: ClusterCache, link_port: int) -> None:
        self._cache = cache
        self._link_port = link_port
        self._views = ViewCache(cache)
        self._has_listed = False
        self._past = Past(cache)
        self._logs = LogReader(cache.client)

    async def status(self, request: web.Request) -> web.Response:
        contact = self._cache.connection_status()
        queues = self._views.queue_names() if contact.ready else []
        return json_reply(Status(contact, queues, self._link_port))

    async def overview(self, request: web.Request) -> web.Response:
        return json_reply(self._views.overview(time.time()))

    async def jobs(self, request: web.Request) -> web.Response:
        """The only page that is asked for before the cache is ready. Null means not yet."""
        search, ignored = _query(request, Search)
        is_ready = self._cache.connection_status().ready
        if not (is_ready and self._has_listed):
            early = await first_page(self._cache, search)
            self._has_listed = self._has_listed or is_ready or early is not None
            if early or not is_ready:
                return json_reply(early and Answer(early, ignored))
        return json_reply(Answer(find(self._views.summaries().values(), search), ignored))

    async def job(self, request: web.Request) -> web.Response:
        """An unknown job is no error, since every job is deleted in the end."""
        lookup, ignored = _query(request, Lookup)
        if ignored or not (lookup.uid or lookup.name):
            return json_reply(Answer(None, ignored))
        if detail := self._views.job_detail(lookup, time.time()):
            return json_reply(Answer(detail))
        return await _from_history(self._past.job(lookup))

    async def history(self, request: web.Request) -> web.Response:
        search, ignored = _query(request, HistorySearch)
        return await _from_history(self._past.jobs(search, time.time()), ignored)

    async def usage(self, request: web.Request) -> web.Response:
        search, ignored = _query(request, UsageSearch)
        return await _from_history(self._past.usage(search, time.time()), ignored)

    async def log(self, request: web.Request) -> web.Response:
        wanted, _ = _query(request, LogQuery, "namespace", "uid")
        if (subject := self._views.log_subject(wanted.namespace, wanted.uid)) is None:
            try:
                deleted = await self._past.job(Lookup(wanted.namespace, uid=wanted.uid))
            except KubeError:  # reading the log will say why
                deleted = None
            subject = Subject(None, None, deleted.attempts if deleted else ())
        return json_reply(await self._logs.read(wanted, subject))


def json_reply(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


async def _from_history(reading: Awaitable[object], ignored: tuple[str, ...] = ()) -> web.Response:
    try:
        return json_reply(Answer(await reading, ignored))
    except KubeError as error:
        return json_reply(Answer(None, ignored, str(error)))


def _query(request: web.Request, into: type[_T], *required: str) -> tuple[_T, tuple[str, ...]]:
    try:
        return read_query(dict(request.query), into, required)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
