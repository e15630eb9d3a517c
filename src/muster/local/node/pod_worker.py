"""Running one pod: its volumes, init containers, containers, restarts and termination."""

import asyncio
import logging
import math
import signal
import time
from collections.abc import Awaitable, Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from muster.kube.backoff import backoff
from muster.kube.errors import KubeError
from muster.kube.resource import Json
from muster.local.node import logs, status
from muster.local.node.pod import Container, Missing, Pod, PodRejected
from muster.local.node.process import Exit, Process
from muster.local.node.status import FailureReason
from muster.local.node.workspace import Workspace

log = logging.getLogger(__name__)
_T = TypeVar("_T")

HEALTHY_AFTER = 600.0  # a run this long resets the restart delay


class PodWorker:
    """Runs one pod. It keeps `state` current, and calls `changed` after each change."""

    def __init__(self, pod: Pod, workspace: Workspace, changed: Callable[[], None]) -> None:
        self.state = status.initial_state(pod, status.now())
        self.workspace = workspace
        self.began = time.monotonic()
        self.processes: dict[str, Process] = {}  # those that are running
        self.task: asyncio.Task[None] | None = None
        self._pod = pod
        self._changed = changed
        self._monitors: dict[str, asyncio.Task[Exit]] = {}
        self._started = {container.name: asyncio.Event() for container in pod.all_containers}
        self._stopping = asyncio.Event()
        self._kill_timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self.task = self.task or asyncio.create_task(self._run_pod())

    def stop(self, grace: float | None = None, failure: FailureReason | None = None) -> None:
        """Of several calls, the first one's `failure` and the earliest deadline apply."""
        if self.state.over:
            return
        if not self._stopping.is_set():
            self.state.failure = failure
            self._stopping.set()
        loop = asyncio.get_running_loop()
        grace = self._pod.spec.termination_grace_period_seconds if grace is None else grace
        if loop.time() + grace < (self._kill_timer.when() if self._kill_timer else math.inf):
            if self._kill_timer:
                self._kill_timer.cancel()
            self._kill_timer = loop.call_later(grace, self._kill)

    async def _run_pod(self) -> None:
        if not self._stopping.is_set():
            work = asyncio.create_task(self._start_containers())
            announcement = asyncio.create_task(self.workspace.announce())
            await self._stopping.wait()
            work.cancel()
            await asyncio.wait([work, announcement])
        sidecars = [c.name for c in self._pod.spec.init_containers if c.is_sidecar]
        await self._terminate(self.processes.keys() - sidecars)
        for sidecar in reversed(sidecars):
            await self._terminate([sidecar])
        if self._kill_timer:
            self._kill_timer.cancel()
        await self.workspace.close()
        self.state.over = True
        self._changed()

    async def _start_containers(self) -> None:
        """Everything that starts a process. Cancelling it leaves the processes running."""
        try:
            async with asyncio.TaskGroup() as tasks:
                await self._retry(self.workspace.create, self._cannot_mount)
                self.state.mounted = True
                tasks.create_task(self._refresh())
                if await self._initialize(tasks):
                    self.state.initialized = True
                    main = self._pod.spec.containers
                    await asyncio.wait(
                        [tasks.create_task(self._run_with_restarts(c)) for c in main]
                    )
                self.stop()
        except ExceptionGroup as group:
            error = group.exceptions[0]
            if not isinstance(error, PodRejected | OSError):
                log.exception("cannot run pod %s", self._pod.key)
            reason = error.reason if isinstance(error, PodRejected) else "SetupFailed"
            self.stop(failure=FailureReason(reason, str(error)))

    async def _refresh(self) -> None:
        while await self.workspace.stale.wait():
            self.workspace.stale.clear()
            try:
                await self._retry(self.workspace.refresh, self._cannot_mount)
            except OSError as error:  # the pod runs on, as it does under a kubelet
                await self._cannot_mount(str(error))

    async def _initialize(self, tasks: asyncio.TaskGroup) -> bool:
        for container in self._pod.spec.init_containers:
            if container.is_sidecar:
                tasks.create_task(self._run_with_restarts(container))
                await self._started[container.name].wait()
            elif await self._run_with_restarts(container) != 0:
                return False
        return True

    async def _run_with_restarts(self, container: Container) -> int:
        """Run a container, again and again if the policy says so. Returns its last exit code."""
        name, crashes, restarts = container.name, 0, 0
        while True:
            began = time.monotonic()
            code = await self._run_once(container, restarts)
            if not status.should_restart(self._pod, container, code):
                return code
            crashes = 1 if time.monotonic() - began > HEALTHY_AFTER else crashes + 1
            delay, restarts = status.restart_delay(crashes), restarts + 1
            self._update(name, last_state=self.state.containers[name].state)
            message = f"back-off {delay}s restarting failed container={name} pod={self._pod.key}"
            self._wait(name, "CrashLoopBackOff", message)
            await asyncio.sleep(delay)

    async def _run_once(self, container: Container, restarts: int) -> int:
        name = container.name

        async def cannot_configure(message: str) -> None:
            self._wait(name, "CreateContainerConfigError", message)

        launch = await self._retry(
            lambda: self.workspace.launch(container, restarts), cannot_configure
        )
        self.processes[name] = Process(launch)
        self._monitors[name] = asyncio.create_task(self._monitor(container, restarts))
        return (await asyncio.shield(self._monitors[name])).code

    async def _monitor(self, container: Container, restarts: int) -> Exit:
        name = container.name
        process, began = self.processes[name], status.now()

        def on_start() -> None:
            self._update(name, state={"running": {"startedAt": began}}, restart_count=restarts)
            self._started[name].set()

        outcome = await process.run(on_start)
        del self.processes[name]
        end: Json = {"exitCode": outcome.code, "startedAt": began, "finishedAt": status.now()}
        end["reason"] = "Error" if outcome.code else "Completed"
        if outcome.start_error:
            end["reason"] = "StartError"
            end["message"] = (
                f"cannot start {process.launch.command[0]!r}: {outcome.start_error}. The local "
                "cluster pulls no images, so the program must be on this machine."
            )
        elif outcome.code and container.termination_message_policy == "FallbackToLogsOnError":
            end["message"] = logs.termination_message(Path(process.launch.log))
        self._update(name, state={"terminated": end}, restart_count=restarts)
        return outcome

    async def _terminate(self, names: Iterable[str]) -> None:
        running = [name for name in names if name in self.processes]
        for name in running:
            self.processes[name].send(signal.SIGTERM)
        await asyncio.gather(*(self._monitors[name] for name in running))

    def _kill(self) -> None:
        for process in self.processes.values():
            process.send(signal.SIGKILL)

    async def _retry(
        self, attempt: Callable[[], Awaitable[_T]], report: Callable[[str], Awaitable[None]]
    ) -> _T:
        """Try until what the pod needs exists. Each new error message is passed to `report`."""
        last_message, failures = "", count(1)
        while True:
            try:
                return await attempt()
            except (Missing, KubeError) as error:
                if str(error) != last_message:
                    await report(last_message := str(error))
            await asyncio.sleep(backoff(next(failures)))

    async def _cannot_mount(self, message: str) -> None:
        await self.workspace.record("Warning", "FailedMount", message)

    def _wait(self, name: str, reason: str, message: str) -> None:
        self._update(name, state={"waiting": {"reason": reason, "message": message}})

    def _update(self, name: str, **changes: Any) -> None:
        self.state.containers[name] = replace(self.state.containers[name], **changes)
        self._changed()
