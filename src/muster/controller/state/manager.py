"""The parts that all reconcilers share, and where an integration registers its own."""

from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

from muster.api.k8s.meta import Object
from muster.api.k8s.pod import Pod
from muster.controller.state.informers import Informers
from muster.controller.state.pod_shapes import PodShapes
from muster.controller.state.scale_ups import ScaleUpSync
from muster.controller.state.tracebacks import Tracebacks
from muster.controller.state.workloads import WorkloadSync
from muster.controller.state.writer import Writer
from muster.core.lifecycle.state import UserCommand
from muster.core.workload.info import WorkloadInfo
from muster.integrations.managed.job import ManagedJob
from muster.kube.client import Client
from muster.kube.events import Events
from muster.kube.throttle import Throttle
from muster.kube.workqueue import WorkQueue

Controllers = dict[WorkQueue[Any], Callable[[Any], Awaitable[None]]]  # each with its reconciler
_Key = TypeVar("_Key", bound=Hashable)


class QueueKey(NamedTuple):
    kind: type[Object]
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.KIND} {self.namespace}/{self.name}".replace(" /", " ")


class QueueReconciler(Protocol):
    """Keeps the status of one API's queues current. All of them share one work queue."""

    @property
    def kinds(self) -> tuple[type[Object], ...]: ...

    def required(self) -> Iterable[QueueKey]:
        """Those to reconcile even if they do not exist, so that they are created."""

    def affected_by(self, info: WorkloadInfo) -> Iterable[QueueKey]:
        """Those whose status counts this Workload."""

    async def reconcile(self, key: QueueKey) -> None: ...


class Manager:
    """As in controller-runtime. There is one for each leader session; its informers have synced."""

    def __init__(
        self, client: Client, informers: Informers, shapes: PodShapes, clock: Callable[[], float]
    ) -> None:
        self.client = client
        self.informers = informers
        self.clock = clock
        self.writer = Writer(client, informers)
        self.throttle = Throttle()
        self.events = Events(client, self.throttle)
        self.workloads = WorkloadSync(informers, shapes, clock)
        self.scale_ups = ScaleUpSync(informers, self.workloads)
        self.tracebacks = Tracebacks(client, informers)

        self.controllers: Controllers = {}
        self.queue_reconcilers: list[QueueReconciler] = []
        # By kind: what finds the command that a user has given to a job, such as "abort".
        self.command_sources: dict[type, Callable[[Any], UserCommand | None]] = {}
        # Until when a job's pods are not to be deleted, because their logs are being opened.
        self.hold_for_logs: Callable[[str, Collection[Pod]], float | None] = lambda job, pods: None

    def add_controller(
        self, work: WorkQueue[_Key], reconcile: Callable[[_Key], Awaitable[None]]
    ) -> None:
        """It runs for as long as the session lasts."""
        self.controllers[work] = reconcile

    def enqueue_job(self, uid: str) -> None:
        self.workloads.on_job(uid)

    def command_for(self, job: ManagedJob) -> UserCommand | None:
        source = self.command_sources.get(type(job))
        return source(job) if source else None
