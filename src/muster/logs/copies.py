"""The places that can have a job's logs. Each lists its copies, whose text is read on demand."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from muster import keys
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.api.logs.container_log import ContainerLog
from muster.api.logs.kept_log import KeptLog
from muster.controller.log_keeping.stream import log_chunks
from muster.history.client import History, NoHistory
from muster.integrations.interface import GenericJob
from muster.integrations.workload.container_runs import Run, blank_log, runs_of
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.resource import PODS, resource_of
from muster.local import cluster
from muster.local.layout import Layout
from muster.local.node import logs as log_files
from muster.local.node.log_archive import LogArchive

LONGEST_SILENCE = 20.0  # seconds, of a kubelet


class Copy(NamedTuple):
    about: ContainerLog
    read: Callable[[int | None], Awaitable[ContainerLog]]  # at least that many of its last lines
    doubtful: bool = False  # its node may be lost, and asking it would take long


class Places:
    def __init__(
        self,
        client: Client,
        namespace: str,
        uid: str,
        job: GenericJob | None,
        workload: Workload | None,
    ) -> None:
        self._client = client
        self._namespace, self._uid = namespace, uid
        self._job, self._workload = job, workload
        self._labelled = f"{keys.JOB_UID}={uid}"
        self._silent_nodes = set[str]()

    async def pods(self) -> list[Copy]:
        query = {"labelSelector": self._job.pod_selector() if self._job else self._labelled}
        listed = await self._client.list(PODS, msgspec.Raw, self._namespace, query)
        return [
            Copy(run.log, partial(self._read_live, run), not (run.ended or _is_ready(pod)))
            for pod in map(reader(Pod), map(bytes, listed))
            for run in runs_of(pod, self._blank(pod))
        ]

    async def kept_logs(self) -> list[Copy]:
        query, kept = {"labelSelector": self._labelled}, []
        with contextlib.suppress(NotFound):  # the CRD is not installed
            kept = await self._client.list(resource_of(KeptLog), KeptLog, self._namespace, query)
        return [Copy(log, partial(_as_it_is, log)) for each in kept for log in each.logs()]

    async def history(self) -> list[Copy]:
        history = History(self._client)

        async def read(log: ContainerLog, lines: int | None) -> ContainerLog:
            if found := await history.log(self._namespace, self._uid, log.id):
                return found
            raise KubeError("the history no longer has it")

        try:
            logs = await history.logs(self._namespace, self._uid)
        except NoHistory:
            return []
        return [Copy(log, partial(read, log)) for log in logs]

    def local_files(self) -> Iterator[Copy]:
        if not cluster.serves(self._client.access):
            return
        for description, folder in LogArchive(Layout(cluster.home()).pods).pods_of(self._uid):
            pod = reader(Pod)(description)
            if pod.metadata.namespace != self._namespace:
                continue
            blank = self._blank(pod)
            known = {run.log.id: run.log for run in runs_of(pod, blank)}
            inits = {each.name for each in pod.spec.init_containers}
            for path in (path for each in folder.glob("*") for path in log_files.runs(each)):
                name = path.parent.name
                log = replace(blank, container=name, run=int(path.stem), init=name in inits)
                log = known.get(log.id, log)
                yield Copy(log, partial(_read_file, log, path))

    def _blank(self, pod: Pod) -> ContainerLog:
        return replace(blank_log(pod, self._job, self._workload), job_uid=self._uid)

    async def _read_live(self, run: Run, lines: int | None) -> ContainerLog:
        text, node = bytearray(), run.log.node
        if node not in self._silent_nodes:
            # One line more shows whether there are earlier ones.
            chunks = log_chunks(self._client, run, lines=None if lines is None else lines + 1)
            with contextlib.suppress(TimeoutError):
                async with contextlib.aclosing(chunks):
                    while chunk := await _next_chunk(chunks):
                        text += chunk
                return replace(run.log, text=bytes(text), final=True)
        self._silent_nodes.add(node)
        raise KubeError(f"its node, {node}, does not answer")


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    async with asyncio.timeout(LONGEST_SILENCE):
        return await anext(chunks, b"")


def _is_ready(pod: Pod) -> bool:
    return true_condition(pod.status.conditions, "Ready") is not None


async def _as_it_is(log: ContainerLog, lines: int | None) -> ContainerLog:
    return log


async def _read_file(log: ContainerLog, path: Path, lines: int | None) -> ContainerLog:
    return await asyncio.to_thread(_with_file_text, log, path, lines)


def _with_file_text(log: ContainerLog, path: Path, lines: int | None) -> ContainerLog:
    try:
        with contextlib.closing(log_files.LogReader(path, timestamps=True)) as file:
            if lines is not None:
                file.keep_last(lines + 1)
            text = b"".join(iter(file.read, None))
    except OSError as error:
        raise KubeError(f"cannot read {path}: {error.strerror or 'it is gone'}") from None
    return replace(log, text=text, cut=not path.exists(), final=True)
