"""A client of ClearML's API. A call that may have been applied is never sent again."""

import asyncio
import base64
import contextlib
import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Self, TypeVar

import aiohttp
import msgspec
from msgspec.structs import replace

from muster.integrations.clearml import replies
from muster.integrations.clearml.controllers.connection import Connection
from muster.integrations.clearml.task import PROGRESS_FIELDS, SERVERS_FIELDS, Entry, Task

log = logging.getLogger(__name__)

TIMEOUT = 30.0
PAGE = 500
MOST_BYTES = 4 * 2**20  # of a reply. A page of tasks that has more is asked for in halves
MOST_BYTES_OF_A_QUEUE = 16 * 2**20  # room for 100,000 entries
OLDEST_API = (2, 31)  # of server 1.17.0, where `tasks.enqueue` gained `update_execution_queue`
# Subcodes of a 400.
UNKNOWN_QUEUE = 701
_NO_TASK = "0" * 32
_BAD_KEYS = "it does not accept the credentials; check CLEARML_API_ACCESS_KEY and its secret"
_T = TypeVar("_T")


class Unavailable(Exception):
    """The server is down, slow or will not let us in. A call may or may not have applied."""


class CallFailed(Exception):
    """The server answers, and this one call went wrong. Others may still work."""


class Refused(CallFailed):
    """The server refused the call, so it has not been applied."""

    def __init__(self, subcode: int, message: str) -> None:
        super().__init__(message)
        self.subcode = subcode


class Unreadable(CallFailed):
    """The reply is too large, or malformed."""


class ClearmlClient:
    def __init__(self, connection: Connection, timeout: float = TIMEOUT) -> None:
        self._connection = connection
        self._token = ""
        self._warned_of: set[str] = set()  # queues
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=connection.verify()),
            timeout=aiohttp.ClientTimeout(total=timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._session.close()

    async def queue_id(self, name: str) -> str:
        """Creates the queue if it does not exist."""
        pattern = f"^{re.escape(name)}$"
        found = await self._call(
            "queues.get_all", name=pattern, only_fields=["id", "name"], search_hidden=True
        )
        if known := _read(replies.find_queue, found, name):
            return known
        return _read(replies.read_new_queue, await self._call("queues.create", name=name))

    async def entries(self, queue: str) -> list[Entry]:
        data = await self._call("queues.get_by_id", queue=queue)
        entries, malformed = _read(replies.read_entries, data)
        if malformed and queue not in self._warned_of:
            self._warned_of.add(queue)
            log.warning("ClearML queue %s has %d malformed entries; remove them", queue, malformed)
        return entries

    async def tasks(
        self, ids: Sequence[str], fields: Sequence[str] = PROGRESS_FIELDS
    ) -> dict[str, Task]:
        """Those that exist. A task that cannot be read gets a `flaw`, and the rest are read."""
        tasks: list[Task] = []
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            try:
                tasks += await self._page(page, fields)
            except CallFailed:
                await self._page([_NO_TASK], fields)  # raises if the fault is not one task's
                tasks += await self._in_halves(page, fields)
        return {task.id: task for task in tasks}

    async def _in_halves(self, ids: Sequence[str], fields: Sequence[str]) -> list[Task]:
        tasks: list[Task] = []
        for half in filter(None, (ids[: len(ids) // 2], ids[len(ids) // 2 :])):
            try:
                tasks += await self._page(half, fields)
            except CallFailed as error:
                if len(half) > 1:
                    tasks += await self._in_halves(half, fields)
                else:
                    tasks += await self._in_part(half[0], error)
        return tasks

    async def _in_part(self, task: str, error: CallFailed) -> list[Task]:
        """Read only the fields that the server writes, of a task that cannot be read whole.

        After an error of the server's, which may pass, the task has no status, so nothing is done
        to it.
        """
        flaw = f"it cannot be read ({error}); shorten or correct its name, container or tags"
        if isinstance(error, Unreadable):
            with contextlib.suppress(CallFailed):
                return [replace(t, flaw=flaw) for t in await self._page([task], SERVERS_FIELDS)]
        return [Task(task, flaw=flaw)]

    async def _page(self, ids: Sequence[str], fields: Sequence[str]) -> list[Task]:
        data = await self._call("tasks.get_all", id=ids, only_fields=fields, search_hidden=True)
        return _read(replies.read_tasks, data)

    async def set_status(self, task: str, status: str, reason: str, message: str = "") -> None:
        """Take a task out of its queue and set its status, if it is queued or running.

        This is the one call that leaves a task alone which has ended meanwhile, as by an abort.
        """
        await self._call(
            "tasks.dequeue",
            task=task,
            new_status=status,
            status_reason=reason,
            status_message=message,
        )

    async def enqueue(self, task: str, queue: str, reason: str, *, only_if_queued: bool) -> None:
        await self._call(
            "tasks.enqueue",
            task=task,
            queue=queue,
            status_reason=reason,
            update_execution_queue=not only_if_queued,
        )

    async def remove_entry(self, queue: str, task: str) -> None:
        await self._call("queues.remove_task", queue=queue, task=task)

    async def set_message(self, task: str, message: str) -> None:
        await self._call("tasks.update", task=task, status_message=message)

    async def set_system_tags(self, task: str, tags: Sequence[str]) -> None:
        await self._call("tasks.update", task=task, system_tags=tags)

    async def set_properties(self, task: str, properties: Mapping[str, str]) -> None:
        items = [{"section": "properties", "name": n, "value": v} for n, v in properties.items()]
        await self._call("tasks.edit_hyper_params", task=task, hyperparams=items)

    async def update_runtime(self, task: str, properties: Mapping[str, str]) -> None:
        """Only for a task that has no agent: before API 2.34, a write replaces them all."""
        data = await self._call(
            "tasks.get_all", id=[task], only_fields=["runtime"], search_hidden=True
        )
        runtime = {**_read(replies.read_runtime, data), **properties}
        await self._call("tasks.edit", task=task, runtime=runtime, force=True)

    async def log(self, task: str, message: str) -> None:
        event = {
            "type": "log",
            "level": "info",
            "task": task,
            "worker": "muster",
            "msg": f"muster: {message}"[: replies.LONGEST_TEXT],
        }
        body = msgspec.json.encode(event | {"timestamp": int(time.time() * 1000)}) + b"\n"
        await self._authorised("events.add_batch", body, "application/json-lines")

    async def log_in(self, lasting: int | None = None) -> str:
        """A new token, for that many seconds or the server's default."""
        keys = f"{self._connection.access_key}:{self._connection.secret_key}".encode()
        body = msgspec.json.encode({"expiration_sec": lasting} if lasting else {})
        basic = f"Basic {base64.b64encode(keys).decode()}"
        try:
            if (data := await self._post("auth.login", body, "application/json", basic)) is None:
                raise Unavailable(_BAD_KEYS)
            return _read(replies.read_token, data)
        except CallFailed as error:
            raise Unavailable(f"cannot log in: {error}") from None

    async def _call(self, action: str, **body: object) -> bytes:
        return await self._authorised(action, msgspec.json.encode(body), "application/json")

    async def _authorised(self, action: str, body: bytes, content_type: str) -> bytes:
        async def post() -> bytes | None:
            return await self._post(action, body, content_type, f"Bearer {self._token}")

        if self._token and (data := await post()):
            return data
        is_first, self._token = not self._token, await self.log_in()
        if is_first and (replies.api_version_in(self._token) or OLDEST_API) < OLDEST_API:
            log.error("the ClearML server is older than 1.17.0, and may lose tasks; upgrade it")
        if data := await post():
            return data
        raise Unavailable(_BAD_KEYS)

    async def _post(
        self, action: str, body: bytes, content_type: str, authorization: str
    ) -> bytes | None:
        """None if the server does not know who we are, and so has done nothing."""
        url = f"{self._connection.url}/{action}"
        headers = {"Authorization": authorization, "Content-Type": content_type}
        most = MOST_BYTES_OF_A_QUEUE if action == "queues.get_by_id" else MOST_BYTES
        try:
            async with self._session.post(
                url, data=body, headers=headers, allow_redirects=False
            ) as response:
                status, text = response.status, await _body(response, most)
        except (aiohttp.ClientError, OSError) as error:
            detail = str(error) or "no answer in time"
            raise Unavailable(f"{action}: {type(error).__name__}: {detail}") from None
        if status == 401:
            return None
        try:
            if len(text) > most:
                raise replies.Malformed(f"it has over {most >> 20} MiB")
            reply = replies.read_reply(text)
        except replies.Malformed as error:
            if status == 200 and text.startswith(b"{"):
                raise Unreadable(f"the reply to {action}: {error}") from None
            raise Unavailable(
                f"{action}: HTTP {status}, and not from a ClearML API server"
            ) from None
        if status == 200:
            return reply.data
        if status in (400, 403):
            raise Refused(reply.subcode, f"{action}: {reply.message}")
        failure = CallFailed if status == 500 else Unavailable
        raise failure(f"{action}: HTTP {status}: {reply.message}")


async def _body(response: aiohttp.ClientResponse, most: int) -> bytes:
    """It stops at one byte more than `most`."""
    try:
        return await response.content.readexactly(most + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


def _read(reader: Callable[..., _T], *arguments: object) -> _T:
    try:
        return reader(*arguments)
    except replies.Malformed as error:
        raise Unreadable(f"a malformed reply: {error}") from None
