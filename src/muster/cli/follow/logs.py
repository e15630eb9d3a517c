"""Copying the logs of all a job's containers, from their first lines."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import ContainerStatus, Pod
from muster.cli.follow.output import Output
from muster.cli.follow.tail import Tail
from muster.cli.follow.tracker import TrackedJob
from muster.cli.tasks import background
from muster.cli.terminal import warn
from muster.integrations.workload.container_runs import blank_log
from muster.kube.client import Client
from muster.logs.choice import of_rank
from muster.view.pods import sidecars, statuses

DRAIN_TIMEOUT = 20.0  # seconds without output after which an ended job's logs are given up


@dataclass(frozen=True)
class Selection:
    rank: str | None = None
    tail: int | None = None  # how many of the lines that each container has written so far


class Logs:
    def __init__(
        self, client: Client, tracked: TrackedJob, output: Output, title: str, wanted: Selection
    ) -> None:
        self._client = client
        self._tracked = tracked
        self._output = output
        self._title = title  # the job's name, if several jobs share the output
        self._wanted = wanted
        self._tails: dict[tuple[str, str], Tail] = {}

    @contextlib.asynccontextmanager
    async def streaming(self) -> AsyncIterator[None]:
        """Copy logs as they are written. If the job has ended, leaving waits for the last line."""
        tasks: list[asyncio.Task[None]] = []
        async with background() as spawn:

            def attach(lines: int | None = None) -> None:
                tasks.extend(spawn(tail.follow(lines)) for tail in self._new_tails())

            async def attach_as_they_start() -> None:
                while True:
                    attach()
                    await self._tracked.change()

            attach(self._wanted.tail)
            spawn(attach_as_they_start())
            yield
            if self._tracked.gone or self._tracked.view().ended:
                attach()
                await self._drain(tasks)

    async def _drain(self, tasks: list[asyncio.Task[None]]) -> None:
        began = time.monotonic()
        while waiting := [task for task in tasks if not task.done()]:
            left = max(began, self._output.last_write) + DRAIN_TIMEOUT - time.monotonic()
            if left <= 0:
                warn("the end of some logs did not come; `muster logs` tries again")
                return
            await asyncio.wait(waiting, timeout=left)

    def _new_tails(self) -> Iterator[Tail]:
        job, pods = self._tracked.job, list(self._tracked.pods.values())
        if (rank := self._wanted.rank) is not None:
            chosen = {log.pod_uid for log in of_rank([blank_log(p, job, None) for p in pods], rank)}
            pods = [pod for pod in pods if pod.metadata.uid in chosen]
        ranks = {pod.metadata.uid: job.rank_of(pod) for pod in pods}
        several: bool | None = None

        def order(pod: Pod) -> tuple[int, str, float]:
            rank = ranks[pod.metadata.uid]
            return len(rank), rank, seconds(pod.metadata.creation_timestamp)

        for pod in sorted(pods, key=order):
            before: Tail | None = None
            for status in filter(_has_run, statuses(pod)):
                key = pod.metadata.uid, status.name
                if key not in self._tails:
                    if several is None:
                        wanted = self._tracked.view().pods.wanted
                        several = rank is None and (len(pods) > 1 or wanted > 1)
                    writer = self._output.writer(self._label(pod, status.name, several))
                    self._tails[key] = Tail(
                        self._client, self._tracked, pod, status.name, writer, before
                    )
                    yield self._tails[key]
                is_init = status in pod.status.init_container_statuses
                if is_init and status.name not in sidecars(pod):
                    before = self._tails[key]

    def _label(self, pod: Pod, container: str, several: bool) -> str:
        rank = self._tracked.job.rank_of(pod) or pod.metadata.name.rpartition("-")[2]
        is_only = [each.name for each in pod.spec.containers] == [container]
        return "/".join(filter(None, (self._title, rank * several, container * (not is_only))))


def _has_run(status: ContainerStatus) -> bool:
    return bool(status.state.running or status.state.terminated or status.last_state.terminated)
