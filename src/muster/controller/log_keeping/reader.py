"""The leader's connections to kubelets: how many there are, and how long each may take."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from enum import Enum, auto

from msgspec.structs import replace

from muster.api.k8s.pod import Pod
from muster.api.logs.container_log import ContainerLog, last_stamp
from muster.controller.log_keeping.pod_logs import PodLogs
from muster.controller.log_keeping.stream import Tail, log_chunks
from muster.controller.state.informers import Informers
from muster.integrations.workload.container_runs import Run, runs_of
from muster.kube.client import Client
from muster.kube.errors import Forbidden, Invalid, KubeError, NotFound
from muster.kube.fairqueue import FairSemaphore
from muster.kube.informer import key_of
from muster.kube.resource import PODS

OPENING_AT_ONCE = 32
MOST_STREAMS, MOST_STREAMS_OF_A_NAMESPACE = 512, 384  # each is a connection; the other runs poll
ANSWERS_WITHIN = 30.0  # seconds for a kubelet to answer, and again to send what is there
POLL_EVERY = 2.0


class Result(Enum):
    READ = auto()  # as far as the kubelet sent it
    FAILED = auto()
    MISSING = auto()  # and asking again would not help


class LogReader:
    """Shares the connections to kubelets among namespaces."""

    def __init__(self, client: Client, informers: Informers) -> None:
        self._client = client
        self._pods = informers.pods
        self._opening = FairSemaphore(OPENING_AT_ONCE)
        self._streams = Counter[str]()

    async def read(
        self,
        pod: PodLogs,
        run: Run,
        most: int,
        on_open: Callable[[], None] = lambda: None,
        follow_while: Callable[[], bool] | None = None,
    ) -> tuple[Result, bool]:
        """Read into `pod.tails`. Also returns whether it followed the run."""
        tail, opened, namespace = Tail(most), asyncio.Event(), run.log.namespace
        with self._stream(namespace, wanted=follow_while is not None) as follow:
            async with asyncio.TaskGroup() as tasks:
                async with self._opening.hold(namespace):
                    copying = tasks.create_task(self._copy(run, tail, opened, follow=follow))
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(ANSWERS_WITHIN):
                            await opened.wait()
                on_open()
                named = self._pods.get(namespace, run.log.pod)
                if named and named.metadata.uid != run.log.pod_uid:  # a log is asked for by name
                    copying.cancel()
                    return Result.MISSING, False
                while follow and follow_while and follow_while() and not copying.done():
                    await asyncio.wait([copying], timeout=POLL_EVERY)
                if opened.is_set() and not follow:
                    await asyncio.wait([copying], timeout=ANSWERS_WITHIN)
                copying.cancel()
        if run.ended and pod.may_restart(run) and not await self._is_asked_for_alike(pod, run):
            return Result.FAILED, False
        read = replace(run.log, text=tail.text(), cut=tail.cut)
        result = Result.FAILED if copying.cancelled() else copying.result()
        if run.previous and result is Result.READ and read.text:
            pod.tails.pop(read.id, None)  # one that was asked for as it ended may be the next run's
        pod.tails[read.id] = max(read, pod.tails.get(read.id, read).last_bytes(most), key=_reach)
        return result, follow

    async def _is_asked_for_alike(self, pod: PodLogs, run: Run) -> bool:
        """If the container has restarted since the informer's news, another run has been read."""
        try:
            present = await self._client.get(PODS, key_of(pod.pod), Pod)
        except KubeError as error:
            return isinstance(error, NotFound)
        runs = runs_of(present, pod.blank)
        return (run.log.id, run.previous) in ((each.log.id, each.previous) for each in runs)

    async def _copy(self, run: Run, tail: Tail, opened: asyncio.Event, *, follow: bool) -> Result:
        chunks = log_chunks(self._client, run, lines=tail.lines, follow=follow, on_open=opened.set)
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    tail.add(chunk)
        except (NotFound, Invalid, Forbidden):
            return Result.MISSING
        except KubeError:
            return Result.FAILED
        finally:
            opened.set()
        return Result.READ

    @contextlib.contextmanager
    def _stream(self, namespace: str, *, wanted: bool) -> Iterator[bool]:
        has_room = (
            self._streams.total() < MOST_STREAMS
            and self._streams[namespace] < MOST_STREAMS_OF_A_NAMESPACE
        )
        taken = Counter({namespace: int(wanted and has_room)})
        self._streams += taken
        try:
            yield wanted and has_room
        finally:
            self._streams -= taken


def _reach(log: ContainerLog) -> tuple[bytes, int]:
    """A later read can have less: it may break off, or come just after a rotation."""
    return last_stamp(log.text), len(log.text)
