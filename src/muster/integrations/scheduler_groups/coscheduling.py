"""The PodGroup of the coscheduling plugin, whose CRD comes with that plugin."""

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.pod import DEFAULT_SCHEDULER, Pod
from muster.api.k8s.quantity import Quantity
from muster.integrations.composed.composition import Composition
from muster.integrations.integration import Claim, NewPod
from muster.integrations.pods.group import group_name
from muster.integrations.scheduler_groups.job import GroupJob

LABEL = "scheduling.x-k8s.io/pod-group"
SCHEDULER = "scheduler-plugins-scheduler"  # the name that its chart and KubeRay give it


class Spec(Model):
    min_member: int = 0
    min_resources: dict[str, Quantity] = field(default_factory=dict)
    schedule_timeout_seconds: int | None = None


class Status(Model):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0


class PodGroup(Object):
    API_VERSION = "scheduling.x-k8s.io/v1alpha1"
    KIND = "PodGroup"
    PLURAL = "podgroups"

    spec: Spec = field(default_factory=Spec)
    status: Status = field(default_factory=Status)

    def fields_without_effect(self) -> list[str]:
        return ["spec.scheduleTimeoutSeconds"] if self.spec.schedule_timeout_seconds else []


class CoschedulingGroup(GroupJob):
    API_VERSION = PodGroup.API_VERSION
    COMPOSITION = "coscheduling"
    REFERENCE = LABEL

    def min_member(self) -> int | None:
        return self.parent.spec.min_member if isinstance(self.parent, PodGroup) else None

    def stated_resources(self) -> dict[str, Quantity]:
        return self.parent.spec.min_resources if isinstance(self.parent, PodGroup) else {}


def kind_needed(pod: Pod) -> type[Object] | None:
    """Without the CRD no PodGroup can ever come, and the label means nothing."""
    return PodGroup if pod.metadata.labels.get(LABEL) else None


def claim(new: NewPod) -> Claim | None:
    """Muster does the plugin's work, so the pod does not depend on whether that still runs."""
    pod = new.pod
    if not (name := pod.metadata.labels.get(LABEL)) or group_name(pod):
        return None
    if pod.spec.scheduler_name not in (SCHEDULER, DEFAULT_SCHEDULER) and not new.queues.confines():
        return None  # the scheduler that it names starts it whole, and it needs no queue
    spec = {"schedulerName": None} if pod.spec.scheduler_name == SCHEDULER else {}
    return Claim(annotations=CoschedulingGroup.mark(name), spec=spec)


COMPOSITION = Composition(
    kind=CoschedulingGroup,
    key_of=CoschedulingGroup.key_of,
    compose=CoschedulingGroup.compose,
    parent=PodGroup,
)
