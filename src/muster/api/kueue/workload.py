"""The schema of the Workload. Where v1beta1 and v1beta2 differ, both spellings are here."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from muster import keys
from muster.api.k8s.conditions import find_condition
from muster.api.k8s.meta import Column, Model, moment, seconds
from muster.api.k8s.pod import Template
from muster.api.k8s.quantity import Quantity, format_all, parse_valid
from muster.api.k8s.selectors import Toleration
from muster.api.kueue import constants as kueue
from muster.api.kueue.admission_checks import AdmissionCheckState, PodSetUpdate
from muster.api.kueue.attempts import Attempt, EarlierAttempts
from muster.api.kueue.queues import Conditions, Int32, KueueObject
from muster.api.kueue.topology_assignment import TopologyAssignment
from muster.api.kueue.topology_request import TopologyRequest
from muster.api.schema.crd import WHOLE, keyed_by
from muster.core.model import device_charge, node_pools

Count = Annotated[int, Meta(ge=0, le=kueue.INT32_MAX)]
Positive = Annotated[int, Meta(ge=1, le=kueue.INT32_MAX)]
MAX_POD_SETS = 1024  # about as many small templates as etcd takes in one object


class PodSet(Model):
    RULES = (("!has(self.minCount) || self.minCount <= self.count", "minCount is above count"),)

    template: Annotated[Template, WHOLE]
    name: Annotated[str, Meta(max_length=63)] = kueue.MAIN
    count: Count = 1
    min_count: Count | None = None
    topology_request: Annotated[TopologyRequest, WHOLE] | None = None


class PriorityClassRef(Model):
    group: str
    kind: str
    name: str


class WorkloadSpec(Model):
    pod_sets: Annotated[tuple[PodSet, ...], Meta(max_length=MAX_POD_SETS), keyed_by("name")] = ()
    queue_name: str = ""
    priority: Int32 | None = None
    priority_class_ref: PriorityClassRef | None = None
    priority_class_name: str = ""
    priority_class_source: str = ""
    active: bool = True
    maximum_execution_time_seconds: Positive | None = None


class PodsOnNode(Model):
    node: str
    count: Count = 1


class DeviceCharge(Model):
    names: dict[str, str] = field(default_factory=dict)
    each: dict[str, Quantity] = field(default_factory=dict)
    shared: dict[str, Quantity] = field(default_factory=dict)

    def read(self) -> device_charge.DeviceCharge:
        names = tuple(sorted(self.names.items()))
        return device_charge.DeviceCharge(names, parse_valid(self.each), parse_valid(self.shared))

    @classmethod
    def render(cls, charge: device_charge.DeviceCharge) -> "DeviceCharge | None":
        amounts = format_all(charge.each), format_all(charge.shared)
        return cls(dict(charge.names), *amounts) if charge else None


class PodSetAssignment(Model):
    name: str = kueue.MAIN
    count: Count | None = None
    flavors: dict[str, str] = field(default_factory=dict)
    resource_usage: dict[str, Quantity] = field(default_factory=dict)
    # Muster's own fields. The flavors' labels and tolerations are copied here, so that editing a
    # flavor does not affect a job that is admitted and has no pods yet.
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: Annotated[tuple[Toleration, ...], Meta(max_length=128)] = ()
    nodes: tuple[PodsOnNode, ...] = ()
    pin: Literal["", "Name", "Hostname"] | None = None  # always written, so its loss shows
    ranks: tuple[str, ...] = ()  # the node of each rank, if pod affinity tells them apart
    order: tuple[int, ...] = ()  # likewise, if they were placed by topology; see rank_order.py
    topology_assignment: TopologyAssignment | None = None
    delayed_topology_request: Literal["Pending", "Ready"] | None = None  # with admission checks
    devices: DeviceCharge | None = None
    update: PodSetUpdate | None = None  # from all its admission checks, as they were when it passed


class Admission(Model):
    cluster_queue: str
    pod_set_assignments: Annotated[tuple[PodSetAssignment, ...], Meta(max_length=MAX_POD_SETS)] = ()
    preempted: bool = False
    awaits_nodes: bool = False
    domains: str = ""  # for people to read, such as "rack r3", if the job asks for a level


class RequeueState(Model):
    count: Count = 0
    requeue_at: datetime | None = None


class ReclaimablePods(Model):
    name: str
    count: Count


class PodSetRequest(Model):
    name: str
    resources: dict[str, Quantity] = field(default_factory=dict)


class EvictionCount(Model):
    reason: str
    underlying_cause: str
    count: Count


class SchedulingStats(Model):
    evictions: tuple[EvictionCount, ...] = ()


class ScaleUpRefusal(Model):
    pod_set: str
    count: Count
    message: str
    pools: str  # a hash of the node pools as they were then
    retry_at: datetime
    tries: Positive = 1
    flavors: tuple[str, ...] = ()

    def read(self) -> node_pools.ScaleUpRefusal:
        pods, retry_at = (self.pod_set, self.flavors, self.count), seconds(self.retry_at)
        return node_pools.ScaleUpRefusal(*pods, self.message, self.pools, retry_at, self.tries)

    @classmethod
    def render(cls, refusal: node_pools.ScaleUpRefusal) -> "ScaleUpRefusal":
        said = (refusal.role, refusal.count, refusal.text, refusal.pools)
        return cls(*said, moment(refusal.retry_at), refusal.tries, refusal.flavors)


class MusterStatus(Model):
    """`status.muster`: what muster stores about a Workload beyond Kueue's fields."""

    wait: str = ""  # a `WaitCode`
    reason: str = ""
    explained_at: datetime | None = None
    expected_start: datetime | None = None
    start_is_lower_bound: bool = False  # more jobs may be ahead of it than were counted
    reserved: bool = False  # whether it has a reservation
    reserved_domains: str = ""  # such as "rack r3"
    reserved_paths: tuple[tuple[str, ...], ...] = ()  # each one's name at every level down to it
    admitted_at: datetime | None = None  # to the microsecond; conditions have only seconds
    displaced_by: tuple[str, ...] = ()  # `Gang.preempted_by`
    withdrawals: int = 0
    # How many pods of each pod set its admission checks were last asked about.
    checked_counts: dict[str, Count] = field(default_factory=dict)
    local_queue: str = ""  # the queue that a default `spec.queueName` resolved to
    unbound_on: tuple[str, ...] = ()  # nodes that its pods were pinned to, and did not bind to
    scale_up_refusal: ScaleUpRefusal | None = None
    attempts: tuple[Attempt, ...] = ()  # oldest first
    earlier_attempts: EarlierAttempts = field(default_factory=EarlierAttempts)


class WorkloadStatus(Model):
    conditions: Conditions = ()
    admission: Annotated[Admission, WHOLE] | None = None
    admission_checks: Annotated[tuple[AdmissionCheckState, ...], keyed_by("name")] = ()
    requeue_state: RequeueState | None = None
    reclaimable_pods: tuple[ReclaimablePods, ...] = ()
    resource_requests: tuple[PodSetRequest, ...] = ()
    accumulated_past_execution_time_seconds: int = 0
    accumulated_past_exexcution_time_seconds: int = 0  # v1beta1 misspells it
    scheduling_stats: SchedulingStats | None = None
    muster: Annotated[MusterStatus, WHOLE] = field(default_factory=MusterStatus)


class Workload(KueueObject):
    KIND = "Workload"
    PLURAL = "workloads"
    NAMESPACED = True
    SHORT_NAMES = ("wl", "kwl", "kueueworkload", "kueueworkloads")
    COLUMNS = (
        Column("Queue", ".spec.queueName"),
        Column("Reserved in", ".status.admission.clusterQueue"),
        Column("Admitted", ".status.conditions[?(@.type=='Admitted')].status"),
        Column("Finished", ".status.conditions[?(@.type=='Finished')].status"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Expected start", ".status.muster.expectedStart", wide=True),
        Column("Reason", ".status.muster.reason", wide=True),
    )

    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)

    @property
    def awaits_checks(self) -> bool:
        """Whether it holds quota and is not admitted yet.

        This goes by Kueue's fields alone, since a check's controller may drop any others.
        """
        if self.status.admission is None:
            return False
        admitted = find_condition(self.status.conditions, "Admitted")
        return not admitted.holds if admitted else bool(self.status.admission_checks)

    @property
    def is_admitted(self) -> bool:
        return self.status.admission is not None and not self.awaits_checks

    @property
    def job_name(self) -> str:
        return (self.metadata.controller or self.metadata).name

    @property
    def local_queue(self) -> str:
        return self.status.muster.local_queue or self.spec.queue_name

    @property
    def job_uid(self) -> str:
        """The UID of its job, even if the job is gone. A Workload with no job gives its own."""
        if owner := self.metadata.controller:
            return owner.uid
        labels = self.metadata.labels
        return labels.get(kueue.JOB_UID) or labels.get(keys.ADOPTED) or self.metadata.uid
