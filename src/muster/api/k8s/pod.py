"""Pods and pod templates."""

import json
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import field

from muster import keys
from muster.api import limits
from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, true_condition
from muster.api.k8s.malformed import DECODE_ERRORS
from muster.api.k8s.memo import per_text
from muster.api.k8s.meta import Json, Model, Object, seconds
from muster.api.k8s.quantity import Quantity
from muster.api.k8s.selectors import Affinity, LabelSelector, PodAffinityTerm, Toleration

BATCH_JOB_UID = "batch.kubernetes.io/controller-uid"
# Muster's own, and those that a pod gets which is queued in its own right, as under Kueue.
OUR_GATES = (keys.GATE, "kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology")
JOBSET_UID = "jobset.sigs.k8s.io/jobset-uid"
DEFAULT_SCHEDULER = "default-scheduler"
# Such an owner may be a job, but not of the pods that no gate has held, such as its older ones.
_HAVE_ONLY_MEMBERS = ("Pod", "StatefulSet")


class ResourceRequirements(Model):
    requests: dict[str, Quantity] | None = None
    limits: dict[str, Quantity] | None = None


class Port(Model):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class ClaimSource(Model):
    claim_name: str = ""


class Volume(Model):
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Json | None = None


class Spread(Model):
    topology_key: str = ""
    max_skew: int = 1
    min_domains: int = 1
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"

    @property
    def is_required(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"

    @property
    def term(self) -> PodAffinityTerm:
        """The pods that it counts, and the node label by which it counts them."""
        return PodAffinityTerm(
            self.topology_key, self.label_selector, match_label_keys=self.match_label_keys
        )


class SchedulingGate(Model):
    name: str = ""


class PodClaim(Model):
    """A claim for devices: one that exists, or one that is made for each pod from a template."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class Container(Model):
    name: str = ""
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)
    ports: tuple[Port, ...] | None = None
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        """Whether this init container keeps running beside the main containers."""
        return self.restart_policy == "Always"


class PodSpec(Model):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: dict[str, Quantity] | None = None
    runtime_class_name: str = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    restart_policy: str = "Always"
    scheduler_name: str = DEFAULT_SCHEDULER
    node_name: str = ""
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    volumes: tuple[Volume, ...] | None = None
    host_network: bool = False
    active_deadline_seconds: int | None = None
    topology_spread_constraints: tuple[Spread, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()

    @property
    def is_gated(self) -> bool:
        """Whether it has muster's gate."""
        return any(gate.name in OUR_GATES for gate in self.scheduling_gates)

    @property
    def other_gates(self) -> list[str]:
        return [gate.name for gate in self.scheduling_gates if gate.name not in OUR_GATES]

    @property
    def claim_names(self) -> list[str]:
        """The PersistentVolumeClaims that it names, without those of its ephemeral volumes."""
        sources = (volume.persistent_volume_claim for volume in self.volumes or ())
        return [source.claim_name for source in sources if source]

    @property
    def has_claims(self) -> bool:
        return any(each.persistent_volume_claim or each.ephemeral for each in self.volumes or ())


class TemplateMeta(Model):
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class Template(Model):
    """A pod template. Its spec stays raw JSON, and equal specs share one copy in memory."""

    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    spec: msgspec.Raw = msgspec.Raw(b"{}")

    def __post_init__(self) -> None:
        self.spec = _shared(bytes(self.spec))

    def pod_spec(self) -> PodSpec:
        """The fields that muster reads. Raises `BadField` if they are malformed or over a limit."""
        return parse_spec(bytes(self.spec))

    def whole_spec(self) -> Json:
        """The spec with every field, as a copy that the caller may change."""
        return msgspec.json.decode(self.spec, type=Json)

    def is_gated(self) -> bool:
        try:
            return self.pod_spec().is_gated
        except BadField:
            return False

    def as_pod(self) -> Json:
        return {"metadata": msgspec.to_builtins(self.metadata), "spec": self.whole_spec()}

    def with_spec(self, spec: Json) -> "Template":
        return Template(self.metadata, msgspec.Raw(msgspec.json.encode(spec)))


@per_text
def _shared(spec: bytes) -> msgspec.Raw:
    """Intern a spec, without nulls. Kubernetes takes a null, such as a bare `env:`, as left out."""
    if b"null" in spec:
        spec = msgspec.json.encode(json.loads(spec, object_hook=_without_nulls))
    return msgspec.Raw(spec)


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


@per_text
def parse_spec(spec: bytes) -> PodSpec:
    try:
        parsed = msgspec.json.decode(spec, type=PodSpec)
    except DECODE_ERRORS as error:
        raise BadField(f"its pod template is malformed: {error}; correct that field") from None
    _check_limits(parsed)
    return parsed


def _check_limits(spec: PodSpec) -> None:
    subject, containers = "its pod template has", spec.containers + spec.init_containers
    limits.require_at_most(limits.MOST_CONTAINERS, len(containers), subject, "containers")
    limits.require_at_most(limits.MOST_VOLUMES, len(spec.volumes or ()), subject, "volumes")
    stated = filter(None, (spec.resources, *(each.resources for each in containers)))
    names = {name for each in stated for name in (*(each.requests or ()), *(each.limits or ()))}
    names.update(spec.overhead or ())
    limits.require_at_most(limits.MOST_RESOURCES, len(names), subject, "kinds of resources")
    longest = max(map(len, names), default=0)
    what = "characters in the name of a resource"
    limits.require_at_most(limits.LONGEST_RESOURCE_NAME, longest, subject, what)


class ContainerState(Model):
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


class ContainerStates(Model):
    waiting: ContainerState | None = None
    running: ContainerState | None = None
    terminated: ContainerState | None = None


class ContainerStatus(Model):
    name: str
    state: ContainerStates = field(default_factory=ContainerStates)
    last_state: ContainerStates = field(default_factory=ContainerStates)
    restart_count: int = 0
    resources: ResourceRequirements | None = None  # what it runs with
    allocated_resources: dict[str, Quantity] | None = None  # what its kubelet has set aside


class PodStatus(Model):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    nominated_node_name: str = ""
    start_time: datetime | None = None  # when its kubelet took it on, by the node's clock
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()  # the claims made for it from templates


class Membership(NamedTuple):
    """A pod's place in a job that is made of pods. A gated pod cannot say so itself."""

    job: str  # its UID
    role: str
    key: tuple[str, ...] = ()


class Pod(Object):
    API_VERSION = "v1"
    KIND = "Pod"
    PLURAL = "pods"

    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)
    # Set where jobs are composed, and not part of the stored object.
    membership: Membership | None = field(default=None, name="muster/membership")

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def live(self) -> bool:
        """Whether the pod is using a node, or may yet use one."""
        only_finalizers_left = self.metadata.deletion_grace_period_seconds == 0
        return not (self.ended or only_finalizers_left)

    @property
    def was_disrupted(self) -> bool:
        """Whether it is going because of a preemption, an eviction or its node."""
        is_going = self.metadata.deleting or self.ended
        return is_going and bool(true_condition(self.status.conditions, "DisruptionTarget"))

    @property
    def has_identity(self) -> bool:
        """Whether its successor gets its name and its volumes, and must never run beside it."""
        owner = self.metadata.controller
        return owner is not None and (owner.api_version, owner.kind) == ("apps/v1", "StatefulSet")

    @property
    def grace_began_at(self) -> float:
        """When it was deleted. 0 if there is no telling, as after its kubelet's final deletion."""
        grace = self.metadata.deletion_grace_period_seconds
        return seconds(self.metadata.deletion_timestamp) - grace if grace else 0.0

    @property
    def job_uid(self) -> str | None:
        """The UID of the job that it was admitted for, even if another has adopted it since."""
        if self.membership:
            return self.membership.job
        labels, owner = self.metadata.labels, self.metadata.controller
        if owner is None or owner.kind in _HAVE_ONLY_MEMBERS:
            return labels.get(keys.JOB_UID) or labels.get(BATCH_JOB_UID)
        # The pods of a JobSet that Kueue started have no label of muster's.
        jobset = labels.get(JOBSET_UID) if owner.kind == "Job" else None
        return labels.get(keys.JOB_UID) or jobset or owner.uid
