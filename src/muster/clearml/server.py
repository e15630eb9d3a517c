"""The calls that muster makes to a ClearML server. None is repeated once it may have applied."""

import base64
import re
import time
from collections.abc import Sequence
from typing import Self

import aiohttp
import msgspec
from msgspec import Struct

from muster.clearml.connection import Connection
from muster.formats.clearml.task import FIELDS, Entry, Task

TIMEOUT = 30.0
PAGE = 500
# Subcodes of a 400.
UNKNOWN_QUEUE = 701


class Unavailable(Exception):
    """The server is down, slow or will not let us in. A call may or may not have applied."""


class Refused(Exception):
    """The server has turned down this one call."""

    def __init__(self, subcode: int, message: str) -> None:
        super().__init__(message)
        self.subcode = subcode


class _Meta(Struct):
    result_subcode: int = 0
    result_msg: str = ""


class _Reply(Struct):
    meta: _Meta
    data: msgspec.Raw = msgspec.Raw(b"{}")


class _Queue(Struct):
    id: str = ""
    name: str = ""
    entries: list[Entry] = []


class _Data(Struct):
    token: str = ""
    id: str = ""
    queue: _Queue = msgspec.field(default_factory=_Queue)
    queues: list[_Queue] = []
    tasks: list[msgspec.Raw] = []


class Server:
    def __init__(self, connection: Connection, timeout: float = TIMEOUT) -> None:
        self._connection = connection
        self._token = ""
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
        """The queue is made if there is none."""
        pattern = f"^{re.escape(name)}$"
        found = await self._call(
            "queues.get_all", name=pattern, only_fields=["id", "name"], search_hidden=True
        )
        exact = [queue.id for queue in found.queues if queue.name == name]
        return exact[0] if exact else (await self._call("queues.create", name=name)).id

    async def entries(self, queue: str) -> list[Entry]:
        return (await self._call("queues.get_by_id", queue=queue)).queue.entries

    async def tasks(self, ids: Sequence[str]) -> dict[str, Task]:
        """Those that exist."""
        tasks: list[Task] = []
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            found = await self._call(
                "tasks.get_all", id=page, only_fields=FIELDS, search_hidden=True
            )
            tasks += map(_read_task, found.tasks)
        return {task.id: task for task in tasks}

    async def move(self, task: str, status: str, reason: str, message: str = "") -> None:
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

    async def tell(self, task: str, message: str) -> None:
        await self._call("tasks.update", task=task, status_message=message)

    async def log(self, task: str, message: str) -> None:
        event = {
            "type": "log",
            "level": "info",
            "task": task,
            "worker": "muster",
            "msg": f"muster: {message}",
        }
        body = msgspec.json.encode(event | {"timestamp": int(time.time() * 1000)}) + b"\n"
        await self._authorised("events.add_batch", body, "application/json-lines")

    async def _call(self, action: str, **body: object) -> _Data:
        return await self._authorised(action, msgspec.json.encode(body), "application/json")

    async def _authorised(self, action: str, body: bytes, content_type: str) -> _Data:
        if self._token and (
            data := await self._post(action, body, content_type, f"Bearer {self._token}")
        ):
            return data
        keys = f"{self._connection.access_key}:{self._connection.secret_key}".encode()
        login = await self._post(
            "auth.login", b"{}", "application/json", f"Basic {base64.b64encode(keys).decode()}"
        )
        self._token = login.token if login else ""
        if login and (
            data := await self._post(action, body, content_type, f"Bearer {self._token}")
        ):
            return data
        raise Unavailable(
            "it does not accept the credentials; check CLEARML_API_ACCESS_KEY and its secret"
        )

    async def _post(
        self, action: str, body: bytes, content_type: str, authorization: str
    ) -> _Data | None:
        """None if the server does not know who we are, and so has done nothing."""
        url, headers = (
            f"{self._connection.url}/{action}",
            {"Authorization": authorization, "Content-Type": content_type},
        )
        try:
            async with self._session.post(
                url, data=body, headers=headers, allow_redirects=False
            ) as response:
                status, text = response.status, await response.read()
            if status == 401:
                return None
            reply = msgspec.json.decode(text, type=_Reply)
            if status == 200:
                return msgspec.json.decode(reply.data, type=_Data)
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(
                f"{action}: {type(error).__name__}: {str(error) or 'no answer in time'}"
            ) from None
        except (msgspec.DecodeError, UnicodeError):
            raise Unavailable(
                f"{action}: HTTP {status}, and not from a ClearML API server"
            ) from None
        if status in (400, 403):
            raise Refused(reply.meta.result_subcode, f"{action}: {reply.meta.result_msg}")
        raise Unavailable(f"{action}: HTTP {status}: {reply.meta.result_msg}")


def _read_task(body: msgspec.Raw) -> Task:
    """A task whose container is malformed runs as one that names none."""
    try:
        return msgspec.json.decode(body, type=Task)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(body, type=dict[str, object])
        return msgspec.convert({k: v for k, v in fields.items() if k != "container" and v}, Task)
