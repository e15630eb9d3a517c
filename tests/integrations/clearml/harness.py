"""The people around the bridge: a ClearML user, the agents in pods, and a flaky network."""

import asyncio
import base64
import json
import time

import aiohttp
from aiohttp import web

from tests.support.waiting import until


class Gateway:
    """Between muster and the server, whether that is real or not."""

    def __init__(self, session, upstream):
        self.calls = []
        self.down = False
        self.refused = set()
        self.before = None  # awaited with each call's action, before the server gets it
        self.stale_tokens = set()
        self.open = asyncio.Event()
        self.open.set()
        self._session, self._upstream, self._tokens = session, upstream, set()

    def app(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/{action}", self._handle)
        return app

    def expire_tokens(self):
        self.stale_tokens |= self._tokens

    def logged(self, task):
        events = [json.loads(body) for action, body in self.calls if action == "events.add_batch"]
        return "\n".join(event["msg"] for event in events if event["task"] == task)

    async def _handle(self, request):
        action, body = request.match_info["action"], await request.read()
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        self.calls.append((action, body))
        await self.open.wait()
        if self.down:
            return web.Response(status=502, text="<html>Bad gateway</html>")
        if action in self.refused:
            return web.json_response(
                {"meta": {"result_subcode": 12, "result_msg": "no"}}, status=400
            )
        if action == "auth.login":
            self.stale_tokens.clear()  # a real server may give out the same token twice in a second
        elif headers["Authorization"] in self.stale_tokens:
            return web.json_response({"meta": {"result_subcode": 30}}, status=401)
        if self.before:
            await self.before(action)
        self._tokens.add(headers["Authorization"])
        async with self._session.post(
            f"{self._upstream}/{action}", data=body, headers=headers
        ) as reply:
            return web.Response(status=reply.status, body=await reply.read())


class ClearML:
    def __init__(self, session: aiohttp.ClientSession, url, keys):
        self.url, self.keys = url, keys
        self.runs = []  # the tasks that an agent has begun, once for each time
        self._session, self._token = session, None

    async def call(self, action, **body):
        if self._token is None:
            basic = base64.b64encode(":".join(self.keys).encode()).decode()
            self._token = (await self._post("auth.login", {}, f"Basic {basic}"))["token"]
        return await self._post(action, body, f"Bearer {self._token}")

    async def login_with(self, token):
        """As an agent does that is given one."""
        return (await self._post("auth.login", {}, f"Bearer {token}"))["token"]

    async def _post(self, action, body, authorization):
        headers = {"Authorization": authorization}
        async with self._session.post(f"{self.url}/{action}", json=body, headers=headers) as reply:
            answer = await reply.json()
        assert reply.status == 200, (action, answer["meta"])
        return answer["data"]

    async def queue(self, name):
        return (await self.call("queues.create", name=name))["id"]

    async def enqueue(self, queue, **container):
        task = (
            await self.call("tasks.create", name="a task", type="training", container=container)
        )["id"]
        await self.call("tasks.enqueue", task=task, queue=queue)
        return task

    async def entries(self, queue):
        found = (await self.call("queues.get_by_id", queue=queue))["queue"]
        return [entry["task"] for entry in found["entries"]]

    async def task(self, task):
        return (await self.call("tasks.get_by_id", task=task))["task"]

    async def until(self, task, status, saying=""):
        latest = {}

        async def probe():
            latest.update(await self.task(task))
            words = f"{latest.get('status_reason')} {latest.get('status_message')}"
            return latest["status"] == status and saying in words and words

        return await until(probe, lambda: f"{status} {saying!r}: {latest}")

    async def begin(self, task):
        """What `clearml-agent execute --require-queue` does first."""
        if taken := (await self.call("tasks.dequeue", task=task, new_status="in_progress"))[
            "updated"
        ]:
            await self.call("tasks.started", task=task, force=True)
            stamp = int(time.time() * 1000)
            await self.call(
                "workers.status_report", worker=f"agent:{task}", task=task, timestamp=stamp
            )
            self.runs.append(task)
        return bool(taken)
