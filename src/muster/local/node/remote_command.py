"""Serving exec and attach.

By default an API server turns a client's WebSocket into SPDY, which no Python library speaks. With
`API_SERVER_FLAGS` it passes the WebSocket on as it is.
"""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator
from io import FileIO
from pathlib import Path

import msgspec
from aiohttp import web

from muster.kube import channels, streams
from muster.kube.channels import Channel, Size
from muster.local.node.agent import Agent
from muster.local.node.logs import LogReader
from muster.local.node.process import Process, within
from muster.local.node.stdio import Stdio

API_SERVER_FLAGS = ("--feature-gates=TranslateStreamCloseWebsocketRequests=false",)
FOLLOW_EVERY = 0.02


def refusal(message: str) -> web.HTTPBadRequest:
    failure = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 400}
    text = msgspec.json.encode({**failure, "reason": "BadRequest", "message": message}).decode()
    return web.HTTPBadRequest(text=text, content_type="application/json")


async def execute(agent: Agent, request: web.Request) -> web.StreamResponse:
    """The command ends with its connection, or with its container."""
    container = _running(agent, request)
    if not (command := request.query.getall("command", [])):
        raise refusal("name a command to run")
    stdin, tty = (request.query.get(name) == "1" for name in ("input", "tty"))
    with contextlib.closing(Stdio(stdin=stdin, tty=tty, logged=False)) as stdio:
        process = Process(within(container, command, tty=tty), stdio)
        container.execs.add(process)  # before any wait, in which the container could end
        async with _accepted(request, stdio) as socket:
            running = asyncio.create_task(process.run(lambda: None))
            try:
                await asyncio.gather(
                    *(_copy(file, to, socket, running) for to, file in stdio.outputs.items())
                )
                await _send(socket, Channel.STATUS, channels.status(*await asyncio.shield(running)))
            finally:
                process.send(signal.SIGKILL)
                await asyncio.shield(running)
    return socket


async def attach(agent: Agent, request: web.Request) -> web.StreamResponse:
    """Both of the container's outputs come as one, from its log."""
    container = _running(agent, request)
    once = container.launch.stdin_once and request.query.get("input") == "1"
    with contextlib.closing(LogReader(Path(container.launch.log))) as log:
        log.keep_last(0)
        try:
            async with _accepted(request, container.stdio, may_close=once) as socket:
                while (data := log.read()) is not None or container.pid:
                    if data and request.query.get("output") == "1":
                        await _send(socket, Channel.STDOUT, data)
                    await asyncio.sleep(FOLLOW_EVERY if data is None else 0)
                await _send(socket, Channel.STATUS, channels.status(0))
        finally:
            if once:
                container.stdio.close_input()
    return socket


def _running(agent: Agent, request: web.Request) -> Process:
    where = request.match_info
    pod = agent.pods.get(where["namespace"], where["pod"])
    worker = agent.workers.get(pod.metadata.uid) if pod else None
    process = worker.processes.get(where["container"]) if worker else None
    if not (process and process.pid):
        raise refusal(f"container {where['container']} of pod {where['pod']} is not running")
    return process


@contextlib.asynccontextmanager
async def _accepted(
    request: web.Request, stdio: Stdio, *, may_close: bool = True
) -> AsyncIterator[web.WebSocketResponse]:
    """The client's input goes to `stdio`. The block is cancelled if the client leaves."""
    socket = web.WebSocketResponse(protocols=[channels.PROTOCOL], compress=False)
    if not socket.can_prepare(request).protocol:
        raise refusal(
            f"the local cluster speaks only {channels.PROTOCOL}; use kubectl 1.30 or later"
        )
    await socket.prepare(request)

    async def receive(block: asyncio.Timeout) -> None:
        async for channel, data in channels.frames(socket):
            if channel == Channel.STDIN:
                await stdio.write(data)
            elif channel == Channel.RESIZE:
                stdio.resize(msgspec.json.decode(data, type=Size))
            elif channel == Channel.CLOSE and may_close:
                stdio.close_input()
        block.reschedule(0)

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as block:
            receiving = asyncio.create_task(receive(block))
            try:
                yield socket
            finally:
                receiving.cancel()
    await socket.close()


async def _copy(
    source: FileIO, channel: Channel, socket: web.WebSocketResponse, running: asyncio.Task[object]
) -> None:
    """Until the command has ended, even if what it left running keeps its output open."""
    while not source.closed:
        ended = running.done()  # asked before reading, so that the last bytes are not missed
        if data := streams.read_now(source):
            await _send(socket, channel, data)
            await asyncio.sleep(0)
        elif ended or data is not None:
            return
        else:
            readable = asyncio.create_task(streams.ready(source))
            try:
                await asyncio.wait([readable, running], return_when=asyncio.FIRST_COMPLETED)
            finally:
                readable.cancel()


async def _send(socket: web.WebSocketResponse, channel: Channel, data: bytes) -> None:
    with contextlib.suppress(ConnectionError):
        await socket.send_bytes(channels.frame(channel, data))
