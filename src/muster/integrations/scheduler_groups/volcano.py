"""Pods that name Volcano's scheduler, and their PodGroups, as Spark and KubeRay make them."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from muster.api.errors import BadField
from muster.api.k8s.memo import per_version
from muster.api.k8s.pod import Pod
from muster.api.k8s.quantity import Quantity
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.queue_names import VOLCANO
from muster.api.kueue.workload import PodSet
from muster.api.network_topology import NetworkTopology
from muster.api.podspec.pod_info import role_of
from muster.core import reasons
from muster.core.model.wait_reason import WaitReason
from muster.integrations.composed.composition import Composition
from muster.integrations.composed.headcount import Headcount, has_succeeded, is_staying
from muster.integrations.composed.roles import role_by_shape
from muster.integrations.integration import Claim, NewPod
from muster.integrations.interface import Partitions
from muster.integrations.pods.group import group_name
from muster.integrations.scheduler_groups.job import GroupJob
from muster.integrations.scheduler_groups.subgroups import Subgroups, check_policies
from muster.integrations.volcano import names
from muster.integrations.volcano.job import annotations as hints
from muster.integrations.volcano.pod_group import PodGroup, PodGroupSpec

SCHEDULER = "volcano"
GROUP_NAME = "scheduling.k8s.io/group-name"
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
STRANDED = (
    f"only Volcano would bind this pod, since it was created with the scheduler {SCHEDULER} while"
    " muster did not stand in for that; delete the pod, and create it again"
)
_IMPLICIT = "podgroup-"  # and the UID of its pods' owner
_TASK = "volcano.sh/task-spec"
_INHERITED = (grants.VOLCANO_QUEUE_ANNOTATION, MIN_MEMBER)


class VolcanoGroup(GroupJob):
    API_VERSION = PodGroup.API_VERSION
    COMPOSITION = "volcano"
    REFERENCE = GROUP_NAME

    def min_member(self) -> int | None:
        """The pods of one owner that name no PodGroup have their minimum in an annotation."""
        text = self.metadata.annotations.get(MIN_MEMBER)
        if text and self.key.name.startswith(_IMPLICIT):
            return _whole_number(text) or 1
        return self._subgroups().minimum(self._spec().min_member) if self.parent else None

    def stated_resources(self) -> dict[str, Quantity]:
        return self._spec().min_resources

    def validate(self) -> None:
        super().validate()
        text = self.metadata.annotations.get(MIN_MEMBER)
        if text and _whole_number(text) is None:
            raise BadField(f"the annotation {MIN_MEMBER} is {text[:20]!r}; write a whole number")
        check_policies(self._spec().sub_group_policy)

    def named_queue(self) -> str:
        """A pod's label comes after the PodGroup's queue, since it may be only a default."""
        label = self.parent.metadata.labels.get(kueue.QUEUE) if self.parent else ""
        if not label and self._spec().queue not in ("", names.DEFAULT_QUEUE):
            return names.queue_name(self._spec().queue[: grants.LONGEST_NAME])
        annotated = grants.volcano_queue(self.metadata.annotations)
        return self.queue_label() or annotated or names.queue_name("")

    def priority_class(self) -> str:
        return self._spec().priority_class_name

    def preemptable(self) -> bool:
        """As for a Volcano Job, the annotation counts only in a Volcano Queue."""
        metas = (each.metadata for each in (self, self.parent) if each)
        return not self.queue_name().startswith(VOLCANO) or hints.all_preemptable(metas)

    def network_topology(self, pod_sets: Iterable[PodSet]) -> NetworkTopology | None:
        return self._spec().network_topology or super().network_topology(pod_sets)

    def partitions(self) -> Mapping[str, Partitions]:
        return self._subgroups().partitions

    def subgroups(self) -> Mapping[str, str | None]:
        return self._subgroups().by_pod

    def fields_without_effect(self) -> list[str]:
        return [*super().fields_without_effect(), *self._subgroups().not_acted_on]

    def pods_by_need(self) -> Sequence[Pod]:
        return self._subgroups().pods

    def headcount(self) -> Headcount:
        heads = super().headcount()
        if not (vacant := self._subgroups().vacancies()):
            return heads
        counts = heads.counts | (Counter(map(role_of, heads.members)) + vacant)
        return heads._replace(counts=counts, optional=counts.total() - heads.counts.total())

    def wait_reason(self) -> WaitReason | None:
        if not self.is_admitted() and (reason := self._subgroups().wait_reason()):
            return reason
        if (reason := super().wait_reason()) or self.is_admitted():
            return reason
        _, lacking = self._for_tasks()
        return reasons.incomplete_task(*min(lacking.items())) if lacking else None

    @per_version
    def _subgroups(self) -> Subgroups:
        needed, _ = self._for_tasks()
        first = {pod.metadata.uid for pod in needed}
        pods = [*needed, *(pod for pod in self.pods if pod.metadata.uid not in first)]
        return Subgroups(self._spec().sub_group_policy, pods)

    def _for_tasks(self) -> tuple[list[Pod], Counter[str]]:
        """The oldest pods that meet `minTaskMember`, and how many each task lacks."""
        spec, needed = self._spec(), []
        lacking = +Counter(spec.min_task_member if spec.has_task_minimums() else {})
        for pod in self.pods if lacking else ():
            if lacking[task := _task_of(pod)] > 0 and (is_staying(pod) or has_succeeded(pod)):
                lacking[task] -= 1
                needed.append(pod)
        return needed, +lacking

    def _spec(self) -> PodGroupSpec:
        return self.parent.spec if isinstance(self.parent, PodGroup) else PodGroupSpec()


def claim(new: NewPod) -> Claim | None:
    """A pod that names no PodGroup is a job by itself, unless its owner asks for a minimum."""
    pod, owner = new.pod, new.pod.metadata.controller
    if pod.spec.scheduler_name != SCHEDULER or new.queues.volcano_runs or group_name(pod):
        return None
    name, annotations = pod.metadata.annotations.get(GROUP_NAME), dict[str, str]()
    if not name:
        for each in (*reversed(new.owners), pod):
            own = each.metadata.annotations
            annotations |= {key: own[key] for key in _INHERITED if own.get(key)}
        least = _whole_number(annotations.get(MIN_MEMBER, "1"))
        if owner and (least is None or least > 1):  # as a group, it reports a malformed one
            name = annotations[GROUP_NAME] = _IMPLICIT + owner.uid
    queues = filter(None, (each.metadata.labels.get(kueue.QUEUE) for each in (pod, *new.owners)))
    queue = next(queues, "")
    if queue and not name:
        return None  # it is queued as it would be with any scheduler
    marks = VolcanoGroup.mark(name) if name else {}
    return Claim(
        {kueue.QUEUE: queue} if queue else {}, annotations | marks, {"schedulerName": None}
    )


def is_stranded(pod: Pod) -> bool:
    """Whether it waits for Volcano's scheduler, which it can no longer be taken from."""
    return pod.spec.scheduler_name == SCHEDULER and not pod.spec.node_name and is_staying(pod)


def _role_of(pod: Pod) -> str:
    """Tasks of one shape are kept apart, so that each gets its own minimum."""
    task = _task_of(pod).encode(errors="replace")
    suffix = f"-{hashlib.blake2s(task, digest_size=3).hexdigest()}" if task else ""
    return role_by_shape(pod) + suffix


def _task_of(pod: Pod) -> str:
    return pod.metadata.annotations.get(_TASK) or pod.metadata.labels.get(_TASK, "")


def _whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,9}\s*", text, re.ASCII) else None


COMPOSITION = Composition(
    kind=VolcanoGroup,
    key_of=VolcanoGroup.key_of,
    compose=VolcanoGroup.compose,
    parent=PodGroup,
    role_of=_role_of,
)
