"""The parts of the kubelet's API that the nodes serve: logs, exec and attach."""

import asyncio
import contextlib
import ssl
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from aiohttp import web

from muster.local.node import logs, remote_command
from muster.local.node.agent import Agent
from muster.local.node.logs import LogReader
from muster.local.node.pod import ContainerStatus, Pod
from muster.local.ports import LOOPBACK, Port

FOLLOW_EVERY = 0.05
LONGEST_URL = 2**20  # the API server's own limit; an exec's command is in its URL


@contextlib.asynccontextmanager
async def serve(agent: Agent, port: Port, tls: ssl.SSLContext) -> AsyncIterator[None]:
    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", partial(_logs, agent))
    for verb, handler in (("exec", remote_command.execute), ("attach", remote_command.attach)):
        path = f"/{verb}/{{namespace}}/{{pod}}/{{container}}"
        app.router.add_route("*", path, partial(handler, agent))
    app.router.add_route("*", "/{rest:.*}", _unsupported)
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.1,
        max_line_size=LONGEST_URL,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, port.number, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


async def _unsupported(request: web.Request) -> web.StreamResponse:
    raise remote_command.refusal(
        "the local cluster has no port-forward: its pods are processes on this machine, and their "
        "ports are on 127.0.0.1"
    )


async def _logs(agent: Agent, request: web.Request) -> web.StreamResponse:
    where, query = request.match_info, request.query
    pod, container = agent.pods.get(where["namespace"], where["pod"]), where["container"]
    if pod is None or all(container != known.name for known in pod.all_containers):
        raise web.HTTPNotFound(text=f"there is no container {container} in a pod {where['pod']}")
    folder = agent.host.logs(pod.metadata.uid, container)
    path = _choose(folder, pod, container, previous=query.get("previous") == "true")

    def growing() -> bool:
        worker = agent.workers.get(pod.metadata.uid)
        process = worker.processes.get(container) if worker else None
        return query.get("follow") == "true" and bool(process and process.launch.log == str(path))

    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    reader = LogReader(path, timestamps=query.get("timestamps") == "true", since=_since(query))
    with contextlib.closing(reader), contextlib.suppress(ConnectionError):
        if "tailLines" in query:
            reader.keep_last(int(query["tailLines"]))
        await response.prepare(request)
        await _copy(reader, response, int(query.get("limitBytes", sys.maxsize)), growing)
    return response


def _choose(folder: Path, pod: Pod, container: str, *, previous: bool) -> Path:
    statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    status = next((s for s in statuses if s.name == container), ContainerStatus(container))
    waiting = status.state.get("waiting")
    # As for a kubelet, a run counts once the pod's status shows it.
    runs = [run for run in logs.runs(folder) if int(run.stem) <= status.restart_count]
    which = f'container "{container}" in pod "{pod.metadata.name}"'
    if previous:
        # Between two runs, the one that has just ended is both the latest and the previous.
        if not (runs := runs if waiting else runs[:-1]):
            raise web.HTTPBadRequest(text=f"previous terminated {which} not found")
    elif not runs and pod.ended:
        raise web.HTTPBadRequest(text=f"{which} is terminated")
    elif not runs:
        reason = waiting["reason"] if waiting else "ContainerCreating"
        raise web.HTTPBadRequest(text=f"{which} is waiting to start: {reason}")
    return runs[-1]


def _since(query: Mapping[str, str]) -> str:
    if "sinceTime" in query:
        since = datetime.fromisoformat(query["sinceTime"]).astimezone(UTC)
    elif "sinceSeconds" in query:
        since = datetime.now(UTC) - timedelta(seconds=min(int(query["sinceSeconds"]), 10**9))
    else:
        return ""
    return since.strftime("%Y-%m-%dT%H:%M:%S")


async def _copy(
    reader: LogReader, response: web.StreamResponse, room: int, growing: Callable[[], bool]
) -> None:
    while room > 0:
        more_to_come = growing()  # asked before reading, so that the last lines are not missed
        if (data := reader.read()) is not None:
            await response.write(data[:room])
            room -= len(data)
        elif not more_to_come:
            return
        await asyncio.sleep(FOLLOW_EVERY if data is None else 0)
